//! The Events that `kubectl describe` shows. An [`Event`] is plain data until the `Writer` records it.

use k8s_openapi::api::core::v1::{self as core, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use k8s_openapi::jiff::Timestamp;

use super::FIELD_MANAGER;
use super::resource::{self, PODS, POLICIES, Resource};
use crate::model::{PodView, Policy, SetView};
use crate::text::excerpt;

/// Leaves room for the suffix within the 253 bytes of a name.
const LONGEST_PREFIX: usize = 200;
const LONGEST_MESSAGE: usize = 1024;

/// Something that happened to one object.
#[derive(Clone, Debug)]
pub struct Event {
    pub about: ObjectReference,
    pub warning: bool,
    pub reason: &'static str,
    pub message: String,
}

impl Event {
    /// An Event of the type Normal, on any object.
    pub fn on(
        resource: &Resource,
        namespace: &str,
        name: &str,
        uid: &str,
        reason: &'static str,
        message: String,
    ) -> Self {
        let about = ObjectReference {
            api_version: Some(resource.api_version()),
            kind: Some(resource.kind.to_owned()),
            namespace: Some(namespace.to_owned()),
            name: Some(name.to_owned()),
            uid: Some(uid.to_owned()),
            ..ObjectReference::default()
        };
        Self { about, warning: false, reason, message }
    }

    pub fn on_policy(policy: &Policy, reason: &'static str, message: String) -> Self {
        Self::on(POLICIES, &policy.namespace, &policy.name, &policy.uid, reason, message)
    }

    pub fn on_set(set: &SetView, reason: &'static str, message: String) -> Self {
        Self::on(resource::of_kind(set.kind), &set.namespace, &set.name, &set.uid, reason, message)
    }

    pub fn on_pod(namespace: &str, pod: &PodView, reason: &'static str, message: String) -> Self {
        Self::on(PODS, namespace, &pod.name, &pod.uid, reason, message)
    }

    /// The namespace of the object that it is about.
    pub fn namespace(&self) -> &str {
        self.about.namespace.as_deref().unwrap_or_default()
    }

    /// The name of the object that it is about.
    pub fn name(&self) -> &str {
        self.about.name.as_deref().unwrap_or_default()
    }

    /// Makes it a Warning.
    pub fn warning(self) -> Self {
        Self { warning: true, ..self }
    }

    /// The object that the API server stores. It is named as client-go names one: after its subject and the time.
    pub(super) fn to_object(&self, now: Timestamp) -> core::Event {
        let name = self.name();
        let prefix = name[..name.floor_char_boundary(LONGEST_PREFIX)].trim_end_matches(['.', '-']);
        core::Event {
            metadata: ObjectMeta { name: Some(format!("{prefix}.{:x}", now.as_nanosecond())), ..ObjectMeta::default() },
            involved_object: self.about.clone(),
            type_: Some(if self.warning { "Warning" } else { "Normal" }.to_owned()),
            reason: Some(self.reason.to_owned()),
            message: Some(excerpt(&self.message, LONGEST_MESSAGE)),
            source: Some(EventSource { component: Some(FIELD_MANAGER.to_owned()), host: None }),
            first_timestamp: Some(Time(now)),
            last_timestamp: Some(Time(now)),
            count: Some(1),
            ..core::Event::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_event_is_stored_in_whole_seconds_under_a_name_of_its_own() {
        let pod = PodView { name: "db-0".into(), uid: "uid".into(), ..PodView::default() };
        let event = Event::on_pod("apps", &pod, "Held", "It is held".into()).warning();
        let expected = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": "db-0.59682f00"},
            "involvedObject": {"apiVersion": "v1", "kind": "Pod", "namespace": "apps", "name": "db-0", "uid": "uid"},
            "type": "Warning",
            "reason": "Held",
            "message": "It is held",
            "source": {"component": "ondelete"},
            "firstTimestamp": "1970-01-01T00:00:01Z",
            "lastTimestamp": "1970-01-01T00:00:01Z",
            "count": 1,
        });
        assert_eq!(json!(event.to_object(Timestamp::from_millisecond(1500).unwrap())), expected);
    }
}
