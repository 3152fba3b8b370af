//! Checks a YAML document against the CRD's schema, and names the line of what is wrong.

use serde_json::Value;
use serde_saphyr::Spanned;

use super::node::Node;

/// A known field is suggested for an unknown one that is at most this many edits away.
const MOST_EDITS: usize = 3;

/// The first place where a document departs from the schema.
#[derive(Debug, thiserror::Error)]
pub enum SchemaError {
    #[error("line {line}: unknown field {path}{hint}")]
    UnknownField { line: u64, path: String, hint: String },
    #[error("line {line}: {parent} needs {field}")]
    MissingField { line: u64, parent: String, field: String },
    #[error("line {line}: {path} must be {expected}")]
    WrongValue { line: u64, path: String, expected: String },
}

/// Checks a node and all below it. `path` and `line` say where the node stands.
pub fn conform(node: &Node, schema: &Value, path: &str, line: u64) -> Result<(), SchemaError> {
    match (node, schema["type"].as_str()) {
        (Node::Leaf(Value::Null), _) => Ok(()),
        (Node::Map(fields), Some("object")) => {
            check_fields(fields, schema, path)?;
            check_required(node, schema, path, line)
        }
        (Node::List(items), Some("array")) => {
            for (index, item) in items.iter().enumerate() {
                conform(item, &schema["items"], &format!("{path}[{index}]"), line)?;
            }
            Ok(())
        }
        _ => match unmet_expectation(node, schema) {
            Some(expected) => Err(SchemaError::WrongValue { line, path: path.to_owned(), expected }),
            None => Ok(()),
        },
    }
}

fn check_fields(fields: &[(Spanned<String>, Node)], schema: &Value, parent: &str) -> Result<(), SchemaError> {
    for (key, field) in fields {
        // `kubectl apply` leaves it out, whatever its name.
        if matches!(field, Node::Leaf(Value::Null)) {
            continue;
        }
        let line = key.referenced.line();
        let name = key.value.as_str();
        let path = if parent.is_empty() { name.to_owned() } else { format!("{parent}.{name}") };
        let Some(known) = schema["properties"].get(name).or(schema.get("additionalProperties")) else {
            return Err(SchemaError::UnknownField { line, path, hint: suggestion(name, schema) });
        };
        conform(field, known, &path, line)?;
    }
    Ok(())
}

fn check_required(node: &Node, schema: &Value, path: &str, line: u64) -> Result<(), SchemaError> {
    let dependencies = schema["dependencies"].as_object().into_iter().flatten();
    let implied = dependencies.filter(|(name, _)| node.field(name).is_some()).flat_map(|(_, needs)| strings(needs));
    for field in implied.chain(strings(&schema["required"])) {
        if matches!(node.field(field), None | Some(Node::Leaf(Value::Null))) {
            let parent = if path.is_empty() { "it" } else { path };
            return Err(SchemaError::MissingField { line, parent: parent.to_owned(), field: field.to_owned() });
        }
    }
    Ok(())
}

/// What the value must be, if it is something else.
fn unmet_expectation(node: &Node, schema: &Value) -> Option<String> {
    if let Node::Leaf(value) = node
        && let Some(allowed) = schema["enum"].as_array()
        && !allowed.contains(value)
    {
        return Some(format!("one of {}", strings(&schema["enum"]).join(", ")));
    }
    let kind = schema["type"].as_str()?;
    if is_scalar_of_kind(node, kind) {
        return None;
    }
    let expected = match kind {
        "object" => "a map of fields",
        "array" => "a list",
        "boolean" => "true or false",
        "integer" => "a whole number",
        "number" => "a number",
        // The schema has no type for a duration, but gives this example wherever it wants one.
        _ if schema.to_string().contains("1h30m") => "a duration such as 90s or 1h30m",
        _ => "text; put it in quotes",
    };
    Some(expected.into())
}

fn is_scalar_of_kind(node: &Node, kind: &str) -> bool {
    let Node::Leaf(value) = node else { return false };
    match kind {
        "string" => value.is_string(),
        "boolean" => value.is_boolean(),
        "number" => value.is_number(),
        "integer" => value.is_i64(),
        _ => false,
    }
}

fn strings(list: &Value) -> Vec<&str> {
    let Some(items) = list.as_array() else { return Vec::new() };
    items.iter().filter_map(Value::as_str).collect()
}

fn suggestion(name: &str, schema: &Value) -> String {
    let Some(fields) = schema["properties"].as_object() else { return String::new() };
    let edits = |known: &str| strsim::damerau_levenshtein(&known.to_lowercase(), &name.to_lowercase());
    let nearest = fields.keys().map(|known| (edits(known), known)).min();
    match nearest {
        Some((edits, known)) if edits <= MOST_EDITS => format!("; did you mean {known}?"),
        _ => String::new(),
    }
}
