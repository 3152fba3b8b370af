//! Reads policies from a file as people save them.

mod conform;

use serde_json::json;

use crate::api::{API_VERSION, POLICY_KIND, PolicySpec};
use conform::{Node, conform};

pub const LARGEST_FILE: u64 = 4 << 20;

#[derive(Debug)]
pub struct FiledPolicy {
    pub name: String,
    pub namespace: Option<String>,
    pub spec: PolicySpec,
}

/// Objects of other kinds are passed over.
pub fn policies(bytes: &[u8]) -> Result<Vec<FiledPolicy>, String> {
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(format!("it is larger than {} MiB", LARGEST_FILE >> 20));
    }
    let documents: Vec<Node> = serde_saphyr::from_multiple(&decode(bytes)?)
        .map_err(|error| format!("it is not valid YAML or JSON: {}", error.without_snippet()))?;
    let objects = documents.iter().flat_map(|document| match document.field("items").unwrap_or(document) {
        Node::List(items) => items.as_slice(),
        _ => std::slice::from_ref(document),
    });
    objects.filter(|object| is_meant_as_policy(object)).map(read).collect()
}

/// Windows tools write a byte-order mark, and some write UTF-16.
fn decode(bytes: &[u8]) -> Result<String, String> {
    let wide = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = rest.as_chunks::<2>();
        String::from_utf16(&pairs.iter().copied().map(unit).collect::<Vec<u16>>()).ok().filter(|_| odd.is_empty())
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8(rest.to_vec()).ok(),
    };
    text.filter(|text| !text.contains('\0')).ok_or_else(|| "it is not text in UTF-8 or UTF-16".into())
}

fn is_meant_as_policy(object: &Node) -> bool {
    object.text("kind") == Some(POLICY_KIND)
        || object.text("apiVersion").is_some_and(|version| version.starts_with("ondelete.dev"))
}

fn read(object: &Node) -> Result<FiledPolicy, String> {
    let spec = crate::api::crd()["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"].take();
    let schema = json!({
        "type": "object",
        "required": ["apiVersion", "kind", "spec"],
        "properties": {"apiVersion": {"enum": [API_VERSION]}, "kind": {"enum": [POLICY_KIND]}, "metadata": {}, "status": {}, "spec": spec},
    });
    let first_line = match object {
        Node::Map(fields) => fields.first().map_or(1, |(key, _)| key.referenced.line()),
        _ => 1,
    };
    conform(object, &schema, "", first_line)?;
    let metadata = |field: &str| object.field("metadata")?.text(field).map(str::to_owned);
    let (name, namespace) = (metadata("name").unwrap_or("unnamed".into()), metadata("namespace"));
    let spec = serde_json::from_value(object.to_value()["spec"].take());
    Ok(FiledPolicy {
        spec: spec.map_err(|error| format!("line {first_line}: policy {name}: {error}"))?,
        name,
        namespace,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Order;

    const POLICY: &str = "# ours\napiVersion: ondelete.dev/v1\nkind: RolloutPolicy\nmetadata: {name: db}\nspec:\n  \
                          targetRef:\n    name: db # the set\n  order: Ascending\n  release:\n";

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
