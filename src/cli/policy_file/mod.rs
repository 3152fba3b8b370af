//! Reads policies from a file as people save them, for `plan -f` and `check -f`.
//!
//! The file is parsed into `Node`s, which remember their lines. `conform` checks each policy against the CRD's schema,
//! as the API server would. One that passes becomes a `FilePolicy`. A RolloutProcedure in the same file goes with
//! the policies that name it.

mod conform;
mod node;
mod yaml;

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::api::{API_VERSION, LIMIT_KIND, POLICY_KIND, PROCEDURE_KIND, PolicySpec, ProcedureSpec, crd, procedure_crd};
use crate::policy::Lookup;
use crate::text::excerpt;
use conform::{SchemaError, conform};
use node::Node;
use yaml::YamlError;

const LARGEST_FILE: u64 = 16 << 20;

/// A RolloutPolicy as a file gives it.
#[derive(Debug)]
pub struct FilePolicy {
    pub name: String,
    pub namespace: Option<String>,
    pub spec: PolicySpec,
    /// Its RolloutProcedure, if that is in the file too.
    pub procedure: Lookup,
    /// The names of all the file's RolloutProcedures.
    pub procedures_beside: Vec<String>,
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
    #[error("it is larger than the limit of {} MiB", LARGEST_FILE >> 20)]
    TooLarge,
    #[error("it is not text in UTF-8 or UTF-16")]
    NotText,
    #[error(transparent)]
    Yaml(#[from] YamlError),
    #[error(transparent)]
    Schema(#[from] SchemaError),
    #[error("line {line}: {what} {name}: {error}")]
    Spec { line: u64, what: &'static str, name: String, error: serde_json::Error },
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
    let documents = yaml::documents(&text)?;
    let is_a_procedure = |object: &&Node| object.text("kind") == Some(PROCEDURE_KIND);
    let (procedures, policies): (Vec<&Node>, Vec<&Node>) = documents.iter().flat_map(ours_in).partition(is_a_procedure);
    let mut by_name: BTreeMap<String, Lookup> = BTreeMap::new();
    let of_procedures = LazyCell::new(|| schema(procedure_crd()));
    for object in procedures {
        let spec: ProcedureSpec = spec_of(object, &of_procedures, "procedure")?;
        by_name.insert(name_of(object), Lookup::Found(Arc::new(spec)));
    }
    let of_policies = schema(crd());
    policies.into_iter().map(|object| to_policy(object, &of_policies, &by_name)).collect()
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
fn ours_in(document: &Node) -> Vec<&Node> {
    let is_list_of_policies = document.text("kind").and_then(|kind| kind.strip_suffix("List")) == Some(POLICY_KIND);
    match document.field("items").unwrap_or(document) {
        Node::List(items) if is_list_of_policies => items.iter().collect(),
        Node::List(items) => items.iter().flat_map(ours_in).collect(),
        _ if is_meant_as_ours(document) && !is_list_of_policies => vec![document],
        _ => Vec::new(),
    }
}

fn is_meant_as_ours(object: &Node) -> bool {
    match object.text("kind") {
        Some(POLICY_KIND) => true,
        Some(LIMIT_KIND) => false,
        _ => object.text("apiVersion").is_some_and(|version| version.starts_with("ondelete.dev")),
    }
}

fn to_policy(object: &Node, schema: &Value, procedures: &BTreeMap<String, Lookup>) -> Result<FilePolicy, ParseError> {
    let spec: PolicySpec = spec_of(object, schema, "policy")?;
    let procedure = spec.procedure_object().and_then(|name| procedures.get(name)).cloned().unwrap_or_default();
    let procedures_beside = procedures.keys().cloned().collect();
    Ok(FilePolicy {
        name: name_of(object),
        namespace: metadata(object, "namespace"),
        spec,
        procedure,
        procedures_beside,
    })
}

fn spec_of<T: DeserializeOwned>(object: &Node, schema: &Value, what: &'static str) -> Result<T, ParseError> {
    let line = object.first_line().unwrap_or(1);
    conform(object, schema, "", line)?;
    let spec = object.to_value()["spec"].take();
    serde_json::from_value(spec).map_err(|error| ParseError::Spec { line, what, name: name_of(object), error })
}

fn name_of(object: &Node) -> String {
    metadata(object, "name").unwrap_or("unnamed".into())
}

fn metadata(object: &Node, field: &str) -> Option<String> {
    object.field("metadata")?.text(field).map(str::to_owned)
}

/// The CRD's schema of the spec, within an object whose metadata and status may be anything.
fn schema(mut crd: Value) -> Value {
    let spec = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"].take();
    json!({
        "type": "object",
        "required": ["spec"],
        // An item of a RolloutPolicyList may leave out both.
        "dependencies": {"kind": ["apiVersion"], "apiVersion": ["kind"]},
        "properties": {
            "apiVersion": {"enum": [API_VERSION]},
            "kind": {"enum": [POLICY_KIND, PROCEDURE_KIND]},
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
            ("RolloutPolicy", "RollOutPolicy", "line 5: kind must be one of RolloutPolicy, RolloutProcedure"),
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
        assert!(policies(&vec![b' '; 17 << 20]).unwrap_err().contains("16 MiB"));
    }

    #[test]
    fn what_kubectl_reads_is_read() {
        let beside = |other: &str| format!("kind: ConfigMap\n{other}\n---\n{POLICY}");
        let bare = json!({"spec": {"targetRef": {"name": "db"}, "order": "Ascending"}});
        let json = json!({"apiVersion": API_VERSION, "kind": POLICY_KIND, "spec": bare["spec"]});
        let many_values = json!({"kind": "ConfigMap", "data": vec![0; 300_000], "text": "x".repeat(5 << 20)});
        for (what, text) in [
            ("comments", POLICY.replace("spec:\n", &format!("spec:\n{}", "  # why\n".repeat(40)))),
            (
                "a limit",
                format!("apiVersion: {API_VERSION}\nkind: RolloutLimit\nspec: {{maxConcurrent: 1}}\n---\n{POLICY}"),
            ),
            ("a duplicate label", beside("labels: {a: b, a: c}")),
            ("a duplicate field", POLICY.replace("  order:", "  order: up\n  order:")),
            ("empty documents", format!("{}{POLICY}", "---\n".repeat(1100))),
            ("aliases", beside(&format!("a: &a x\nb: [{}]", "*a, ".repeat(120)))),
            ("a large List", json!({"kind": "List", "items": [many_values, json]}).to_string()),
            ("a typed list", json!({"kind": "RolloutPolicyList", "items": [bare]}).to_string()),
            ("a stream of JSON", format!("{}\n{json:#}", json!({"kind": "ConfigMap", "data": "\u{7f}"}))),
            ("a deep schema", beside(&format!("a: {}{}", "{a: ".repeat(100), "}".repeat(100)))),
            ("odd scalars", beside("commit: 12e45678\nkey: !!binary /w==")),
            ("joined files", beside("").replace("---\n", "---\n\u{feff}")),
            ("a whole float", POLICY.replace("release:", "partition: 1.0")),
            ("an unknown field that is empty", POLICY.replace("release:", "notes:")),
        ] {
            // The parser recurses, and a test's own stack is a quarter of the main thread's.
            let reader = std::thread::Builder::new().stack_size(8 << 20).spawn(move || policies(text.as_bytes()));
            let read = reader.unwrap().join().unwrap().unwrap_or_else(|error| panic!("{what}: {error}"));
            assert_eq!(read.iter().map(|policy| policy.spec.order).collect::<Vec<_>>(), [Order::Ascending], "{what}");
        }
    }

    #[test]
    fn a_bare_key_that_spells_a_boolean_is_read_as_kubectl_sends_it() {
        let text = POLICY.replace("release:", "procedure: {name: a, with: {N: 1, 'Y': 2, on: 3, 80: 4}}");
        let procedure = policies(text.as_bytes()).unwrap().remove(0).spec.procedure.unwrap();
        assert_eq!(procedure.with.keys().collect::<Vec<_>>(), ["80", "Y", "false", "true"]);
    }

    #[test]
    fn a_file_past_a_limit_is_told_the_limit() {
        let laughs: String =
            (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9))).collect();
        for (text, limit) in [
            (format!("a0: &a0 x\n{laughs}"), "limit of 500000 values or 64 MiB"),
            (format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a, ".repeat(100)), "limit of 500000 values or 64 MiB"),
            ("[".repeat(100_000), "limit of 128 levels"),
        ] {
            let said = policies(text.as_bytes()).unwrap_err();
            assert!(said.contains(limit), "{said}");
        }
    }

    #[test]
    fn a_policy_outside_a_list_needs_its_kind_and_version() {
        let said = policies(POLICY.replace("kind: RolloutPolicy\n", "").as_bytes()).unwrap_err();
        assert_eq!(said, "line 2: it needs kind");
    }
}
