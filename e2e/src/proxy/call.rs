//! A request as the proxy sees it.

use std::time::Instant;

use http::request::Parts;
use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Call {
    /// As RBAC names it.
    pub verb: &'static str,
    /// With any subresource, as in `pods/eviction`.
    pub resource: String,
    pub name: String,
    pub query: String,
    pub body: Value,
    pub at: Instant,
}

impl Call {
    pub(super) fn new(head: &Parts, body: &[u8]) -> Self {
        let segments: Vec<&str> = head.uri.path().split('/').skip(1).collect();
        let (resource, name, below) = match &segments[..] {
            ["api", _, rest @ ..] | ["apis", _, _, rest @ ..] => {
                let rest = if rest.len() > 2 && rest[0] == "namespaces" { &rest[2..] } else { rest };
                [0, 1, 2].map(|index| rest.get(index).copied().unwrap_or_default()).into()
            }
            _ => ("", "", ""),
        };
        let query = head.uri.query().unwrap_or_default();
        let verb = match head.method.as_str() {
            "POST" => "create",
            "PUT" => "update",
            "PATCH" => "patch",
            "DELETE" => "delete",
            _ if query.split('&').any(|pair| pair == "watch=true") => "watch",
            _ if name.is_empty() => "list",
            _ => "get",
        };
        Self {
            verb,
            resource: format!("{resource}/{below}").trim_end_matches('/').into(),
            name: name.into(),
            query: query.into(),
            body: serde_json::from_slice(body).unwrap_or_default(),
            at: Instant::now(),
        }
    }

    /// The labels that a list is narrowed by.
    pub fn scope(&self) -> String {
        let pairs = form_urlencoded::parse(self.query.as_bytes());
        pairs.filter(|(key, _)| key == "labelSelector").map(|(_, labels)| labels).collect()
    }

    /// The verb and the resource, as in `create pods/eviction`.
    pub fn kind(&self) -> String {
        format!("{} {}", self.verb, self.resource)
    }
}
