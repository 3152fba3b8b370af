//! Checks a YAML document against the CRD's schema, and names the line of what is wrong.

use std::fmt;

use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_saphyr::Spanned;

/// YAML that remembers where its keys stood.
#[derive(Debug)]
pub enum Node {
    Map(Vec<(Spanned<String>, Node)>),
    List(Vec<Node>),
    Leaf(Value),
}

impl Node {
    pub fn field(&self, name: &str) -> Option<&Self> {
        let Self::Map(fields) = self else { return None };
        fields.iter().find(|(key, _)| key.value == name).map(|(_, node)| node)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        match self.field(name)? {
            Self::Leaf(value) => value.as_str(),
            _ => None,
        }
    }

    /// A null field is an absent one, as it is to the API server.
    pub fn to_value(&self) -> Value {
        match self {
            Self::Map(fields) => {
                let fields = fields.iter().map(|(key, node)| (key.value.clone(), node.to_value()));
                Value::Object(fields.filter(|(_, value)| !value.is_null()).collect())
            }
            Self::List(items) => items.iter().map(Self::to_value).collect(),
            Self::Leaf(value) => value.clone(),
        }
    }
}

/// `path` and `line` say where `node` stands.
pub fn conform(node: &Node, schema: &Value, path: &str, line: u64) -> Result<(), String> {
    let wrong = |expected: &str| Err(format!("line {line}: {path} must be {expected}"));
    match (node, schema["type"].as_str()) {
        (Node::Leaf(Value::Null), _) => Ok(()),
        (Node::Map(fields), Some("object")) => {
            for (key, field) in fields {
                let (line, name) = (key.referenced.line(), key.value.as_str());
                let path = if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };
                let Some(known) = schema["properties"].get(name).or(schema.get("additionalProperties")) else {
                    return Err(format!("line {line}: unknown field {path}{}", suggestion(name, schema)));
                };
                conform(field, known, &path, line)?;
            }
            let mut required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
            let missing = required.find(|name| matches!(node.field(name), None | Some(Node::Leaf(Value::Null))));
            missing.map_or(Ok(()), |name| {
                Err(format!("line {line}: {} needs {name}", if path.is_empty() { "it" } else { path }))
            })
        }
        (Node::List(items), Some("array")) => items
            .iter()
            .enumerate()
            .try_for_each(|(index, item)| conform(item, &schema["items"], &format!("{path}[{index}]"), line)),
        (Node::Leaf(value), _) if schema["enum"].as_array().is_some_and(|allowed| !allowed.contains(value)) => {
            let allowed: Vec<&str> =
                schema["enum"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
            wrong(&format!("one of {}", allowed.join(", ")))
        }
        (Node::Leaf(Value::String(_)), Some("string")) | (Node::Leaf(Value::Bool(_)), Some("boolean")) | (_, None) => {
            Ok(())
        }
        (Node::Leaf(Value::Number(number)), Some(kind))
            if kind == "number" || (kind == "integer" && number.is_i64()) =>
        {
            Ok(())
        }
        (_, Some("object")) => wrong("a map of fields"),
        (_, Some("array")) => wrong("a list"),
        (_, Some("boolean")) => wrong("true or false"),
        (_, Some("integer")) => wrong("a whole number"),
        (_, Some("number")) => wrong("a number"),
        _ if schema.to_string().contains("1h30m") => wrong("a duration such as 90s or 1h30m"),
        _ => wrong("text; put it in quotes"),
    }
}

fn suggestion(name: &str, schema: &Value) -> String {
    let known = schema["properties"].as_object().into_iter().flat_map(|fields| fields.keys());
    let distances =
        known.map(|known| (strsim::damerau_levenshtein(&known.to_lowercase(), &name.to_lowercase()), known));
    let nearest = distances.min().filter(|(distance, _)| *distance <= 3);
    nearest.map(|(_, known)| format!("; did you mean {known}?")).unwrap_or_default()
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

macro_rules! leaves {
    ($($visit:ident: $kind:ty),*) => {
        $(fn $visit<E>(self, value: $kind) -> Result<Node, E> {
            Ok(Node::Leaf(value.into()))
        })*
    };
}

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    leaves!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("YAML or JSON")
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Leaf(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Node::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| fields.next_entry().transpose()).collect::<Result<_, _>>().map(Node::Map)
    }
}
