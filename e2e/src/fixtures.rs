//! The smallest objects that tests start from.

use serde_json::{Value, json};

/// An OnDelete set whose pods have the label `app: NAME` and one container, `main`, with the image `app:1`.
/// `spec` is merged into its spec.
pub fn stateful_set(name: &str, replicas: usize, spec: Value) -> Value {
    let base = json!({
        "replicas": replicas,
        "serviceName": name,
        "updateStrategy": {"type": "OnDelete"},
        "selector": {"matchLabels": {"app": name}},
        "template": {"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "main", "image": "app:1"}]}},
    });
    json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": name}, "spec": merged(base, spec)})
}

/// A policy for the set of the same name.
pub fn policy(name: &str, spec: Value) -> Value {
    let spec = merged(json!({"targetRef": {"name": name}}), spec);
    json!({"apiVersion": "ondelete.dev/v1", "kind": "RolloutPolicy", "metadata": {"name": name}, "spec": spec})
}

pub fn limit(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "ondelete.dev/v1", "kind": "RolloutLimit", "metadata": {"name": name}, "spec": spec})
}

pub fn disruption_budget(name: &str, set: &str, spec: Value) -> Value {
    let spec = merged(json!({"selector": {"matchLabels": {"app": set}}}), spec);
    json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name}, "spec": spec})
}

/// Applies a JSON merge patch: null removes a field.
pub fn merged(base: Value, patch: Value) -> Value {
    let Value::Object(patch) = patch else { return patch };
    let mut fields = if let Value::Object(fields) = base { fields } else { Default::default() };
    for (key, value) in patch {
        let old = fields.remove(&key).unwrap_or_default();
        if !value.is_null() {
            fields.insert(key, merged(old, value));
        }
    }
    Value::Object(fields)
}
