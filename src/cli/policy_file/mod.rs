//! Reads policies from a file as people save them, for `plan -f`.
//!
//! The file is parsed into `Node`s, which remember their lines. `conform` checks each policy against the CRD's schema,
//! as the API server would. One that passes becomes a `FilePolicy`.

mod conform;
mod node;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde_json::{Value, json};

use crate::api::{API_VERSION, POLICY_KIND, PolicySpec};
use crate::text::excerpt;
use conform::{SchemaError, conform};
use node::Node;

const LARGEST_FILE: u64 = 4 << 20;

/// A RolloutPolicy as a file gives it.
#[derive(Debug)]
pub struct FilePolicy {
    pub name: String,
    pub namespace: Option<String>,
    pub spec: PolicySpec,
}

/// Why a file gives no policy.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("{file}: {error}")]
    Unreadable { file: String, error: io::Error },
    /// The error may quote the file, so it is cut short and made printable.
    #[error("{file}: {}", excerpt(&.error.to_string(), 400))]
    Invalid { file: String, error: ParseError },
    #[error("{file} holds no RolloutPolicy")]
    NoPolicy { file: String },
}

/// What is wrong with a file's content.
#[derive(Debug, thiserror::Error)]
pub enum ParseError {
    #[error("it is larger than {} MiB", LARGEST_FILE >> 20)]
    TooLarge,
    #[error("it is not text in UTF-8 or UTF-16")]
    NotText,
    #[error("it is not valid YAML or JSON: {0}")]
    Syntax(String),
    #[error(transparent)]
    Schema(#[from] SchemaError),
    #[error("line {line}: policy {name}: {error}")]
    Spec { line: u64, name: String, error: serde_json::Error },
}

/// The policies of a file, of which there is at least one. The path `-` is standard input.
pub fn load(path: &Path) -> Result<Vec<FilePolicy>, LoadError> {
    let file = if is_stdin(path) { "standard input".into() } else { path.display().to_string() };
    let bytes = match read_bytes(path) {
        Ok(bytes) => bytes,
        Err(error) => return Err(LoadError::Unreadable { file, error }),
    };
    match parse(&bytes) {
        Ok(policies) if policies.is_empty() => Err(LoadError::NoPolicy { file }),
        Ok(policies) => Ok(policies),
        Err(error) => Err(LoadError::Invalid { file, error }),
    }
}

fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

/// Reads one byte past the limit at most, which is enough to tell that a file is too large.
fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    let reader: Box<dyn Read> = if is_stdin(path) { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes: Vec<u8> = Vec::new();
    reader.take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Objects of other kinds are passed over.
fn parse(bytes: &[u8]) -> Result<Vec<FilePolicy>, ParseError> {
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(ParseError::TooLarge);
    }
    let text = decode(bytes).ok_or(ParseError::NotText)?;
    let documents: Vec<Node> =
        serde_saphyr::from_multiple(&text).map_err(|error| ParseError::Syntax(error.without_snippet().to_string()))?;
    documents.iter().flat_map(objects).filter(|object| is_meant_as_policy(object)).map(to_policy).collect()
}

/// Windows tools write a byte-order mark, and some write UTF-16.
fn decode(bytes: &[u8]) -> Option<String> {
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => decode_utf16(rest, u16::from_le_bytes)?,
        [0xfe, 0xff, rest @ ..] => decode_utf16(rest, u16::from_be_bytes)?,
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8(rest.to_vec()).ok()?,
    };
    if text.contains('\0') { None } else { Some(text) }
}

fn decode_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Option<String> {
    let (pairs, odd) = bytes.as_chunks::<2>();
    if !odd.is_empty() {
        return None;
    }
    let units: Vec<u16> = pairs.iter().copied().map(unit).collect();
    String::from_utf16(&units).ok()
}

/// A document is one object, a list of them, or a `List` with `items`.
fn objects(document: &Node) -> &[Node] {
    match document.field("items").unwrap_or(document) {
        Node::List(items) => items,
        _ => std::slice::from_ref(document),
    }
}

fn is_meant_as_policy(object: &Node) -> bool {
    object.text("kind") == Some(POLICY_KIND)
        || object.text("apiVersion").is_some_and(|version| version.starts_with("ondelete.dev"))
}

fn to_policy(object: &Node) -> Result<FilePolicy, ParseError> {
    let line = object.first_line().unwrap_or(1);
    conform(object, &schema(), "", line)?;
    let metadata = |field: &str| object.field("metadata")?.text(field).map(str::to_owned);
    let name = metadata("name").unwrap_or("unnamed".into());
    let namespace = metadata("namespace");
    match serde_json::from_value(object.to_value()["spec"].take()) {
        Ok(spec) => Ok(FilePolicy { name, namespace, spec }),
        Err(error) => Err(ParseError::Spec { line, name, error }),
    }
}

/// The CRD's schema of the spec, within an object whose metadata and status may be anything.
fn schema() -> Value {
    let spec = crate::api::crd()["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"].take();
    json!({
        "type": "object",
        "required": ["apiVersion", "kind", "spec"],
        "properties": {
            "apiVersion": {"enum": [API_VERSION]},
            "kind": {"enum": [POLICY_KIND]},
            "metadata": {},
            "status": {},
            "spec": spec,
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Order;

    const POLICY: &str = "# ours\napiVersion: ondelete.dev/v1\nkind: RolloutPolicy\nmetadata: {name: db}\nspec:\n  \
                          targetRef:\n    name: db # the set\n  order: Ascending\n  release:\n";

    fn policies(bytes: &[u8]) -> Result<Vec<FilePolicy>, String> {
        parse(bytes).map_err(|error| error.to_string())
    }

    #[test]
    fn a_policy_is_read_however_it_was_saved() {
        let json = json!({"apiVersion": API_VERSION, "kind": POLICY_KIND, "spec": {"targetRef": {"name": "db"}, "order": "Ascending"}});
        let utf16 = [0xfeff].into_iter().chain(POLICY.encode_utf16()).flat_map(u16::to_le_bytes).collect();
        let texts = [
            POLICY.to_owned(),
            POLICY.replace('\n', "\r\n"),
            format!("\u{feff}{POLICY}"),
            format!("---\n---\nkind: Service\nspec: {{ports: &p [1], 80: *p}}\n---\n{POLICY}---\n# the end\n"),
            format!("{json:#}").replace("  ", "\t"),
            json!({"kind": "List", "items": [{"kind": "Service"}, json]}).to_string(),
        ];
        for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
            let read = policies(&bytes).unwrap_or_else(|error| panic!("{error}: {}", String::from_utf8_lossy(&bytes)));
            assert_eq!(read.iter().map(|policy| policy.spec.order).collect::<Vec<_>>(), [Order::Ascending]);
        }
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        for (right, wrong, error) in [
            ("order:", "ordre:", "line 10: unknown field spec.ordre; did you mean order?"),
            ("    name:", "    Name:", "line 9: unknown field spec.targetRef.Name; did you mean name?"),
            ("Ascending", "up", "line 10: spec.order must be one of Descending, Ascending"),
            (
                "release:",
                "progressDeadline: 600",
                "line 11: spec.progressDeadline must be a duration such as 90s or 1h30m",
            ),
            ("release:", "partition: one", "line 11: spec.partition must be a whole number"),
            ("RolloutPolicy", "RollOutPolicy", "line 5: kind must be one of RolloutPolicy"),
            ("spec:", "specs:", "line 7: unknown field specs; did you mean spec?"),
        ] {
            let text = format!("kind: Service\n---\n{}", POLICY.replace(right, wrong));
            assert_eq!(policies(text.as_bytes()).unwrap_err(), error);
        }
    }

    #[test]
    fn what_is_no_manifest_is_refused() {
        assert!(policies(b"a: [1").unwrap_err().contains("line 1"));
        assert!(policies(b"\x00\x9f").unwrap_err().contains("not text"));
        assert!(policies(&vec![b' '; 5 << 20]).unwrap_err().contains("4 MiB"));
    }
}
