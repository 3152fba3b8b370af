//! Reading Kubernetes objects that are plain JSON.

use serde_json::Value;

/// Absent text reads as empty, and an absent number as zero.
pub trait Object {
    fn text(&self, pointer: &str) -> &str;
    fn number(&self, pointer: &str) -> i64;
    fn items(&self, pointer: &str) -> &[Value];

    fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    fn namespace(&self) -> &str {
        self.text("/metadata/namespace")
    }

    fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }

    /// With one etcd, resource versions put all changes of all kinds in order.
    fn version(&self) -> u64 {
        self.text("/metadata/resourceVersion").parse().unwrap_or(0)
    }

    /// The revision that a pod runs.
    fn revision(&self) -> &str {
        self.text("/metadata/labels/controller-revision-hash")
    }

    fn is_terminating(&self) -> bool {
        !self.text("/metadata/deletionTimestamp").is_empty()
    }

    fn is_observed(&self) -> bool {
        self.number("/status/observedGeneration") == self.number("/metadata/generation")
    }

    fn belongs_to(&self, owner: &Value) -> bool {
        let owners = self.items("/metadata/ownerReferences");
        owners.iter().any(|reference| reference["controller"] == true && reference["uid"] == owner.uid())
    }

    /// Null if there is none.
    fn condition(&self, kind: &str) -> &Value {
        self.items("/status/conditions").iter().find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
    }

    /// The status of a pod's container or init container. Null if there is none.
    fn container_status(&self, name: &str) -> &Value {
        let mut statuses =
            self.items("/status/initContainerStatuses").iter().chain(self.items("/status/containerStatuses"));
        statuses.find(|status| status["name"] == name).unwrap_or(&Value::Null)
    }

    fn holds(&self, kind: &str) -> bool {
        self.condition(kind)["status"] == "True"
    }

    /// The reason of the Ready condition.
    fn reason(&self) -> &str {
        self.condition("Ready").text("/reason")
    }

    /// The message of the Ready condition.
    fn message(&self) -> &str {
        self.condition("Ready").text("/message")
    }
}

impl Object for Value {
    fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    fn number(&self, pointer: &str) -> i64 {
        self.pointer(pointer).and_then(Value::as_i64).unwrap_or_default()
    }

    fn items(&self, pointer: &str) -> &[Value] {
        self.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }
}

/// The names of a StatefulSet's slots, lowest first.
pub fn slots(set: &Value) -> Vec<String> {
    let start = set.number("/spec/ordinals/start");
    (start..start + set.number("/spec/replicas")).map(|ordinal| format!("{}-{ordinal}", set.name())).collect()
}

/// The objects in a YAML file of any number of documents.
pub fn from_yaml(yaml: &str) -> Vec<Value> {
    let documents: Vec<Value> = serde_saphyr::from_multiple(yaml).expect("valid YAML");
    documents.into_iter().filter(|document| !document.is_null()).collect()
}
