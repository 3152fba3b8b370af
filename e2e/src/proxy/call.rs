//! A request as the proxy sees it.

use std::borrow::Cow;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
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
        }
    }

    /// What a list is narrowed by: its labels, or the token that says where it starts.
    pub fn scope(&self) -> String {
        let value = |(key, value): (Cow<str>, Cow<str>)| match &*key {
            "labelSelector" => Some(value.into_owned()),
            "continue" => String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(&*value).ok()?).ok(),
            _ => None,
        };
        form_urlencoded::parse(self.query.as_bytes()).filter_map(value).collect()
    }

    /// The verb and the resource, as in `create pods/eviction`.
    pub fn kind(&self) -> String {
        format!("{} {}", self.verb, self.resource)
    }
}
