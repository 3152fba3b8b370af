//! Requests to the API server, in plain JSON.

use http::Request;
use serde_json::Value;

use crate::objects::{Object, from_yaml};

/// An API version and a kind.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Kind<'a>(pub &'a str, pub &'a str);

pub const POD: Kind = Kind("v1", "Pod");
pub const NODE: Kind = Kind("v1", "Node");
pub const EVENT: Kind = Kind("v1", "Event");
pub const SET: Kind = Kind("apps/v1", "StatefulSet");
pub const BUDGET: Kind = Kind("policy/v1", "PodDisruptionBudget");
pub const POLICY: Kind = Kind("ondelete.dev/v1", "RolloutPolicy");
pub const PROCEDURE: Kind = Kind("ondelete.dev/v1", "RolloutProcedure");
pub const LIMIT: Kind = Kind("ondelete.dev/v1", "RolloutLimit");

impl Kind<'_> {
    fn is_namespaced(self) -> bool {
        !(self.1.starts_with("Cluster")
            || self.0.starts_with("admissionregistration")
            || ["Node", "Namespace", "CustomResourceDefinition", "SubjectAccessReview", PROCEDURE.1, LIMIT.1]
                .contains(&self.1))
    }

    fn plural(self) -> String {
        let singular = self.1.to_lowercase();
        if singular.ends_with('s') {
            return format!("{singular}es");
        }
        singular.strip_suffix('y').map_or(format!("{singular}s"), |stem| format!("{stem}ies"))
    }
}

/// A request that failed. The code is 0 if no answer came.
#[derive(Debug)]
pub struct Refusal {
    pub code: u16,
    pub message: String,
}

impl From<kube::Error> for Refusal {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self { code: status.code, message: status.message },
            error => Self { code: 0, message: error.to_string() },
        }
    }
}

pub type Answer = Result<Value, Refusal>;

/// A client for one namespace, or for all if that is empty. A name may end in a subresource: `db/status`.
#[derive(Clone)]
pub struct Api {
    pub client: kube::Client,
    pub namespace: String,
}

impl Api {
    pub fn within(&self, namespace: &str) -> Self {
        Self { client: self.client.clone(), namespace: namespace.into() }
    }

    pub fn collection(&self, kind: Kind) -> String {
        let root = if kind.0.contains('/') { "apis" } else { "api" };
        let scoped = kind.is_namespaced() && !self.namespace.is_empty();
        let scope = if scoped { format!("namespaces/{}/", self.namespace) } else { String::new() };
        format!("/{root}/{}/{scope}{}", kind.0, kind.plural())
    }

    pub fn path(&self, kind: Kind, name: &str) -> String {
        format!("{}/{name}", self.collection(kind))
    }

    /// Any request. A PATCH is a JSON merge patch.
    pub async fn try_request(&self, method: &str, path: &str, body: &Value) -> Answer {
        let format = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        self.send(method, path, format, body).await
    }

    async fn send(&self, method: &str, path: &str, format: &str, body: &Value) -> Answer {
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = Request::builder().method(method).uri(path).header("content-type", format).body(body);
        let text = self.client.request_text(request.expect("a valid request")).await?;
        Ok(serde_json::from_str(&text).unwrap_or(Value::String(text)))
    }

    pub async fn request(&self, method: &str, path: &str, body: &Value) -> Value {
        self.try_request(method, path, body).await.unwrap_or_else(|refusal| panic!("{method} {path}: {refusal:?}"))
    }

    pub async fn try_get(&self, kind: Kind<'_>, name: &str) -> Answer {
        self.try_request("GET", &self.path(kind, name), &Value::Null).await
    }

    pub async fn get(&self, kind: Kind<'_>, name: &str) -> Value {
        self.request("GET", &self.path(kind, name), &Value::Null).await
    }

    pub async fn list(&self, kind: Kind<'_>) -> Vec<Value> {
        self.request("GET", &self.collection(kind), &Value::Null).await.items("/items").to_vec()
    }

    /// Creates or updates by server-side apply, in the object's own namespace if it names one.
    pub async fn try_apply(&self, object: Value) -> Answer {
        let api = self.within(if object.namespace().is_empty() { &self.namespace } else { object.namespace() });
        let path = api.path(Kind(object.text("/apiVersion"), object.text("/kind")), object.name());
        let path = format!("{path}?fieldManager=e2e&force=true&fieldValidation=Strict");
        self.send("PATCH", &path, "application/apply-patch+yaml", &object).await
    }

    pub async fn apply(&self, object: Value) -> Value {
        let name = format!("{} {}", object.text("/kind"), object.name());
        self.try_apply(object).await.unwrap_or_else(|refusal| panic!("applying {name}: {refusal:?}"))
    }

    pub async fn apply_yaml(&self, yaml: &str) {
        for object in from_yaml(yaml) {
            self.apply(object).await;
        }
    }

    pub async fn try_patch(&self, kind: Kind<'_>, name: &str, patch: Value) -> Answer {
        self.try_request("PATCH", &self.path(kind, name), &patch).await
    }

    pub async fn patch(&self, kind: Kind<'_>, name: &str, patch: Value) -> Value {
        self.request("PATCH", &self.path(kind, name), &patch).await
    }

    /// A strategic merge patch, which merges lists such as `containers` by name.
    pub async fn patch_strategically(&self, kind: Kind<'_>, name: &str, patch: Value) -> Value {
        let answer = self.send("PATCH", &self.path(kind, name), "application/strategic-merge-patch+json", &patch).await;
        answer.unwrap_or_else(|refusal| panic!("patching {name}: {refusal:?}"))
    }

    pub async fn delete(&self, kind: Kind<'_>, name: &str) -> Value {
        self.request("DELETE", &self.path(kind, name), &Value::Null).await
    }

    /// Waits until the object exists and `holds`, and gives it.
    pub async fn wait_for(&self, kind: Kind<'_>, name: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let what = format!("{} {name} to be {what}", kind.1);
        crate::eventually(&what, async || self.try_get(kind, name).await.ok().filter(&holds)).await
    }
}
