use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Metadata, View};
use crate::cluster::resource::{PODS, Resource};
use crate::model::PodView;
use crate::text::excerpt;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PodSpec {
    node_name: Option<String>,
    affinity: Option<serde_json::Value>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PodStatus {
    phase: String,
    start_time: Option<Timestamp>,
    conditions: Vec<Condition>,
    init_container_statuses: Vec<Container>,
    container_statuses: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Condition {
    r#type: String,
    status: String,
    message: String,
    last_transition_time: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Container {
    name: String,
    restart_count: i64,
    state: State,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct State {
    running: Option<IgnoredAny>,
    waiting: Option<Detail>,
    terminated: Option<Detail>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Detail {
    reason: String,
    message: String,
    exit_code: i64,
}

impl View for PodView {
    const RESOURCE: &'static Resource = PODS;
    type Spec = PodSpec;
    type Status = PodStatus;

    fn of(mut metadata: Metadata, spec: PodSpec, status: PodStatus) -> Option<Self> {
        let owner = metadata
            .owner_references
            .into_iter()
            .find(|owner| owner.controller && matches!(owner.kind.as_str(), "StatefulSet" | "DaemonSet"))?;
        let readiness = status.condition("Ready");
        let ready = readiness.is_some_and(|condition| condition.status == "True");
        let changed = readiness.and_then(|condition| condition.last_transition_time);
        let terminating = metadata.deletion_timestamp.is_some();
        Some(Self {
            name: metadata.name,
            uid: metadata.uid,
            resource_version: metadata.resource_version,
            node: spec.node(owner.kind == "DaemonSet"),
            owner: owner.uid,
            revision: metadata.labels.remove("controller-revision-hash").unwrap_or_default(),
            created: metadata.creation_timestamp.unwrap_or_default(),
            started: status.start_time,
            ready,
            ready_changed: changed.or(metadata.creation_timestamp).unwrap_or_default(),
            running: status.running(),
            launched: status.phase == "Running" && status.running(),
            trouble: status.trouble().filter(|_| !ready).map(|trouble| excerpt(&trouble, 300).into()),
            terminating,
            containers: None,
            restart: None,
            hold: None,
            finalizers: if terminating { metadata.finalizers.into() } else { Box::default() },
        })
    }
}

impl PodSpec {
    /// A DaemonSet names the node in the pod's affinity, and leaves the binding to the scheduler.
    fn node(self, of_daemon_set: bool) -> String {
        const TERM: &str =
            "/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms/0/matchFields/0/values/0";
        let meant = || Some(self.affinity.filter(|_| of_daemon_set)?.pointer(TERM)?.as_str()?.to_owned());
        self.node_name.or_else(meant).unwrap_or_default()
    }
}

impl PodStatus {
    fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.r#type == kind)
    }

    fn containers(&self) -> impl Iterator<Item = &Container> {
        self.init_container_statuses.iter().chain(&self.container_statuses)
    }

    /// A Ready pod runs, whatever its kubelet has left out.
    fn running(&self) -> bool {
        self.containers().any(|container| container.state.running.is_some())
            || self.condition("Ready").is_some_and(|condition| condition.status == "True")
    }

    fn trouble(&self) -> Option<String> {
        if let Some(unscheduled) = self.condition("PodScheduled").filter(|condition| condition.status == "False") {
            return Some(format!("can't be scheduled: {}", unscheduled.message));
        }
        let failing = self.containers().find_map(|container| {
            let State { waiting, terminated, .. } = &container.state;
            let stuck = waiting.as_ref().filter(|detail| !is_starting(detail));
            // A crash loop passes through this state between two back-offs.
            let crashed = terminated.as_ref().filter(|detail| detail.exit_code != 0 && container.restart_count > 0);
            let Detail { reason, message, .. } = stuck.or(crashed)?;
            let message = if message.is_empty() || stuck.is_none() { String::new() } else { format!(" ({message})") };
            Some(format!("has container {} in {reason}{message}", container.name))
        });
        // A volume that can't be mounted shows as nothing but this, for ever.
        let never_ran = |container: &Container| container.state.waiting.is_some();
        let unstarted = self.containers().next().is_some() && self.containers().all(never_ran);
        failing.or_else(|| unstarted.then(|| crate::model::NOT_STARTED.to_owned()))
    }
}

fn is_starting(waiting: &Detail) -> bool {
    matches!(waiting.reason.as_str(), "" | "ContainerCreating" | "PodInitializing")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::Slim;
    use super::*;

    fn pod(status: Value) -> PodView {
        let owners = json!([{"kind": "StatefulSet", "uid": "set", "controller": true}]);
        let object = json!({"metadata": {"name": "db-0", "ownerReferences": owners}, "status": status, "novel": 1});
        serde_json::from_value::<Slim<PodView>>(object).unwrap().view.unwrap()
    }

    fn containers(init: &[Value], main: &[Value]) -> PodView {
        let list = |states: &[Value]| -> Vec<Value> {
            states.iter().map(|state| json!({"name": "c", "restartCount": 1, "state": state})).collect()
        };
        pod(json!({"initContainerStatuses": list(init), "containerStatuses": list(main)}))
    }

    fn waiting(reason: &str) -> Value {
        json!({"waiting": {"reason": reason}})
    }

    #[test]
    fn a_crash_loop_beside_a_running_container_is_trouble() {
        let pod = containers(&[], &[json!({"running": {}}), waiting("CrashLoopBackOff")]);
        assert!(pod.running);
        assert_eq!(pod.trouble.as_deref(), Some("has container c in CrashLoopBackOff"));
        assert!(containers(&[], &[json!({"terminated": {"exitCode": 1}})]).trouble.is_some());
    }

    #[test]
    fn an_init_container_that_restores_data_is_no_trouble() {
        let restoring = containers(&[json!({"running": {}})], &[waiting("PodInitializing")]);
        assert!(restoring.running && restoring.trouble.is_none());
        let restored = containers(&[json!({"terminated": {"exitCode": 0}})], &[waiting("PodInitializing")]);
        assert!(restored.trouble.is_none());
    }

    #[test]
    fn a_pod_whose_volume_is_missing_cannot_start() {
        let pod = containers(&[], &[waiting("ContainerCreating")]);
        assert!(!pod.running && pod.trouble.is_some());
    }

    #[test]
    fn the_scheduler_is_quoted() {
        let pod = pod(json!({"conditions": [{"type": "PodScheduled", "status": "False", "message": "0/3 nodes"}]}));
        assert_eq!(pod.trouble.as_deref(), Some("can't be scheduled: 0/3 nodes"));
    }

    #[test]
    fn a_pod_that_no_set_controls_is_not_kept() {
        let object = json!({"metadata": {"name": "db-0", "ownerReferences": [{"kind": "StatefulSet", "uid": "set"}]}});
        assert!(serde_json::from_value::<Slim<PodView>>(object).unwrap().view.is_none());
    }
}
