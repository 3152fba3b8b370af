//! Decodes a pod, and reads from its status whether it runs and what keeps it from starting.

use jiff::Timestamp;
use serde::Deserialize;

use super::container::{ContainerStatus, InitContainer};
use super::{ContainerSpec, Metadata, Owner, View, images_of};
use crate::api::{HOLD_ANNOTATION, RESTART_ANNOTATION, SetKind};
use crate::cluster::resource::{PODS, Resource};
use crate::model::{ContainerKind, Containers, Hold, NOT_STARTED, PodView, REVISION_LABEL, Restart, Runs, Starts};
use crate::text::excerpt;

pub const DEFAULT_CONTAINER_ANNOTATION: &str = "kubectl.kubernetes.io/default-container";

/// Any pod, with the set that controls it.
#[derive(Clone, Debug, PartialEq)]
pub struct PodAndOwner {
    /// `None` if no set controls it.
    pub pod: Option<PodView>,
    /// The kind and the name of that set.
    pub owner: Option<(SetKind, String)>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PodSpec {
    pub(super) node_name: Option<String>,
    affinity: Option<serde_json::Value>,
    pub(super) init_containers: Vec<InitContainer>,
    pub(super) containers: Vec<ContainerSpec>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PodStatus {
    phase: String,
    #[serde(rename = "podIP")]
    pub(super) pod_ip: Option<String>,
    start_time: Option<Timestamp>,
    conditions: Vec<Condition>,
    init_container_statuses: Vec<ContainerStatus>,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Condition {
    r#type: String,
    status: String,
    message: String,
    last_transition_time: Option<Timestamp>,
}

impl View for PodView {
    const RESOURCE: &'static Resource = PODS;
    type Spec = PodSpec;
    type Status = PodStatus;

    fn of(mut metadata: Metadata, spec: PodSpec, status: PodStatus) -> Option<Self> {
        let owners = &metadata.owner_references;
        let is_orphan = owners.iter().all(|owner| !owner.controller) && metadata.labels.contains_key(REVISION_LABEL);
        let (kind, owner) = match controlling_set(owners) {
            Some((kind, owner)) => (kind, owner.uid.clone()),
            None if is_orphan => (SetKind::StatefulSet, String::new()),
            None => return None,
        };
        let readiness = status.condition("Ready");
        let ready = readiness.is_some_and(|condition| condition.status == "True");
        let changed = readiness.and_then(|condition| condition.last_transition_time);
        let terminating = metadata.deletion_timestamp.is_some();
        let annotations = &metadata.annotations;
        let default_container = annotations.get(DEFAULT_CONTAINER_ANNOTATION);
        let ready_changed = changed.or(metadata.creation_timestamp).unwrap_or_default();
        let containers = if ready { None } else { status.containers(&spec, default_container, ready_changed) };
        let trouble = if ready { None } else { status.trouble(&spec) };
        let restarted_at = status.statuses(&spec).filter_map(|(container, _)| container.restarted_at()).max();
        let runs = status.runs(&spec, default_container);
        let created = metadata.creation_timestamp.unwrap_or_default();
        let starts =
            status.statuses(&spec).filter_map(|(status, _)| Some((status.name.as_str(), status.started_at()?)));
        let starts = Starts::of(created, starts);
        Some(Self {
            name: metadata.name,
            uid: metadata.uid,
            resource_version: metadata.resource_version,
            images: images_of(&spec.containers),
            node: spec.node(kind),
            owner,
            revision: metadata.labels.remove(REVISION_LABEL).unwrap_or_default(),
            created,
            started: status.start_time,
            ready,
            ready_changed,
            launched: status.phase == "Running" && status.running(),
            trouble: trouble.map(|trouble| excerpt(&trouble, 300).into()),
            restarted_at: restarted_at.filter(|_| ready),
            terminating,
            containers,
            runs,
            starts,
            restart: annotations.get(RESTART_ANNOTATION).and_then(|value| Restart::parse(value)),
            hold: annotations.get(HOLD_ANNOTATION).and_then(|value| Hold::parse(value)),
            finalizers: if terminating { metadata.finalizers.into() } else { Box::default() },
        })
    }
}

impl View for PodAndOwner {
    const RESOURCE: &'static Resource = PODS;
    type Spec = PodSpec;
    type Status = PodStatus;

    fn of(metadata: Metadata, spec: PodSpec, status: PodStatus) -> Option<Self> {
        let owner = controlling_set(&metadata.owner_references).map(|(kind, owner)| (kind, owner.name.clone()));
        Some(Self { pod: PodView::of(metadata, spec, status).filter(|_| owner.is_some()), owner })
    }
}

fn controlling_set(owners: &[Owner]) -> Option<(SetKind, &Owner)> {
    owners.iter().filter(|owner| owner.controller).find_map(|owner| match owner.kind.as_str() {
        "StatefulSet" => Some((SetKind::StatefulSet, owner)),
        "DaemonSet" => Some((SetKind::DaemonSet, owner)),
        _ => None,
    })
}

impl PodSpec {
    fn is_native_sidecar(&self, name: &str) -> bool {
        self.init_containers.iter().any(|container| container.name == name && container.keeps_running())
    }

    /// A DaemonSet names the node in the pod's affinity, and leaves the binding to the scheduler.
    fn node(self, owner: SetKind) -> String {
        const TERM: &str =
            "/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms/0/matchFields/0/values/0";
        if let Some(bound) = self.node_name {
            return bound;
        }
        match self.affinity {
            Some(affinity) if owner == SetKind::DaemonSet => {
                affinity.pointer(TERM).and_then(|node| node.as_str()).unwrap_or_default().to_owned()
            }
            _ => String::new(),
        }
    }
}

impl PodStatus {
    fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.r#type == kind)
    }

    fn statuses<'s>(&'s self, spec: &PodSpec) -> impl Iterator<Item = (&'s ContainerStatus, ContainerKind)> {
        let init = self.init_container_statuses.iter().map(|status| match spec.is_native_sidecar(&status.name) {
            true => (status, ContainerKind::NativeSidecar),
            false => (status, ContainerKind::Init),
        });
        init.chain(self.container_statuses.iter().map(|status| (status, ContainerKind::Regular)))
    }

    fn runs(&self, spec: &PodSpec, default: Option<&String>) -> Runs {
        let sidecars = self.init_container_statuses.iter().filter(|status| spec.is_native_sidecar(&status.name));
        let lasting = self.container_statuses.iter().chain(sidecars);
        let default = default.filter(|name| lasting.clone().any(|status| status.name == **name));
        Runs::of(lasting.filter_map(|status| Some((status.name.as_str(), status.run()?))), default.map(String::as_str))
    }

    /// A Ready pod runs, whatever its kubelet has left out.
    fn running(&self) -> bool {
        self.init_container_statuses.iter().chain(&self.container_statuses).any(ContainerStatus::runs)
            || self.condition("Ready").is_some_and(|condition| condition.status == "True")
    }

    fn trouble(&self, spec: &PodSpec) -> Option<String> {
        if let Some(unscheduled) = self.condition("PodScheduled").filter(|condition| condition.status == "False") {
            return Some(format!("can't be scheduled: {}", unscheduled.message));
        }
        if let Some(trouble) = self.statuses(spec).find_map(|(status, _)| status.trouble()) {
            return Some(trouble);
        }
        // A volume that can't be mounted shows as nothing but this, for ever.
        let mut own = self.statuses(spec).filter(|(_, kind)| *kind != ContainerKind::NativeSidecar).peekable();
        (own.peek().is_some() && own.all(|(status, _)| status.is_starting())).then(|| NOT_STARTED.to_owned())
    }

    /// `None` until the kubelet has reported on any.
    fn containers(
        &self,
        spec: &PodSpec,
        default: Option<&String>,
        unready_since: Timestamp,
    ) -> Option<Box<Containers>> {
        // No container is tried before the init containers ahead of it are through.
        let initialized = self.init_container_statuses.iter().filter_map(ContainerStatus::completed_at).max();
        let tried_since = unready_since.max(initialized.unwrap_or_default());
        let all: Vec<_> = self.statuses(spec).map(|(status, kind)| status.view(kind, tried_since)).collect();
        // The annotation may be of any length, so it is kept only if it names a container.
        let default = default.filter(|name| all.iter().any(|container| container.name == **name)).cloned();
        (!all.is_empty()).then(|| Box::new(Containers { all, default }))
    }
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

    fn runs(pod: &PodView) -> bool {
        pod.own_container_runs(&Default::default(), None)
    }

    fn waiting(reason: &str) -> Value {
        json!({"waiting": {"reason": reason}})
    }

    #[test]
    fn a_crash_loop_beside_a_running_container_is_trouble() {
        let pod = containers(&[], &[json!({"running": {}}), waiting("CrashLoopBackOff")]);
        assert!(runs(&pod));
        assert_eq!(pod.trouble.as_deref(), Some("has container c in CrashLoopBackOff"));
        assert!(containers(&[], &[json!({"terminated": {"exitCode": 1}})]).trouble.is_some());
    }

    #[test]
    fn an_init_container_that_restores_data_is_no_trouble() {
        let restoring = containers(&[json!({"running": {}})], &[waiting("PodInitializing")]);
        assert!(runs(&restoring) && restoring.trouble.is_none());
        let restored = containers(&[json!({"terminated": {"exitCode": 0}})], &[waiting("PodInitializing")]);
        assert!(restored.trouble.is_none());
    }

    #[test]
    fn a_pod_whose_volume_is_missing_cannot_start() {
        let pod = containers(&[], &[waiting("ContainerCreating")]);
        assert!(!runs(&pod) && pod.is_being_created());
    }

    #[test]
    fn the_scheduler_is_quoted() {
        let pod = pod(json!({"conditions": [{"type": "PodScheduled", "status": "False", "message": "0/3 nodes"}]}));
        assert_eq!(pod.trouble.as_deref(), Some("can't be scheduled: 0/3 nodes"));
    }

    #[test]
    fn the_latest_start_of_each_container_is_kept_whether_or_not_it_runs() {
        let at = |second: u8| format!("2030-01-01T00:00:0{second}Z");
        let ended = |second: u8| json!({"terminated": {"startedAt": at(second)}});
        let never = json!({"terminated": {"startedAt": "1970-01-01T00:00:00Z"}});
        let pod = pod(json!({
            "initContainerStatuses": [{"name": "setup", "state": ended(1)}],
            "containerStatuses": [
                {"name": "db", "state": {"running": {"startedAt": at(3)}}, "lastState": ended(2)},
                {"name": "looping", "state": {"waiting": {}}, "lastState": ended(4)},
                {"name": "new", "state": never},
            ],
        }));
        let starts: Vec<_> = pod.starts.iter(pod.created).map(|(name, at)| (name, at.to_string())).collect();
        assert_eq!(starts, [("setup", at(1)), ("db", at(3)), ("looping", at(4))]);
    }

    fn annotated(annotations: Value, status: Value) -> PodView {
        let owners = json!([{"kind": "StatefulSet", "uid": "set", "controller": true}]);
        let object = json!({"metadata": {"annotations": annotations, "ownerReferences": owners}, "status": status});
        serde_json::from_value::<Slim<PodView>>(object).unwrap().view.unwrap()
    }

    fn readiness(pod: &str, db: bool, exporter: bool) -> Value {
        json!({
            "conditions": [{"type": "Ready", "status": pod}],
            "initContainerStatuses": [{"name": "init", "ready": true}],
            "containerStatuses": [{"name": "db", "ready": db}, {"name": "exporter", "ready": exporter}],
        })
    }

    #[test]
    fn containers_are_kept_only_for_an_unready_pod() {
        let unready = pod(readiness("False", true, false));
        let kept: Vec<_> =
            unready.all_containers().map(|container| (container.name.as_str(), container.ready)).collect();
        assert_eq!(kept, [("init", true), ("db", true), ("exporter", false)]);
        assert_eq!(pod(readiness("True", true, true)).containers, None);
    }

    #[test]
    fn a_native_sidecar_that_runs_does_not_hide_that_nothing_else_starts() {
        let owners = json!([{"kind": "StatefulSet", "uid": "set", "controller": true}]);
        let object = json!({
            "metadata": {"ownerReferences": owners},
            "spec": {"initContainers": [{"name": "proxy", "restartPolicy": "Always"}]},
            "status": {
                "initContainerStatuses": [{"name": "proxy", "state": {"running": {}}}],
                "containerStatuses": [{"name": "db", "state": waiting("PodInitializing")}],
            },
        });
        let pod = serde_json::from_value::<Slim<PodView>>(object).unwrap().view.unwrap();
        assert!(!runs(&pod) && pod.is_being_created());
    }

    #[test]
    fn an_orphan_of_a_set_is_kept_with_no_owner() {
        let object = json!({"metadata": {"name": "db-0", "labels": {REVISION_LABEL: "db-a"}}});
        assert_eq!(Slim::<PodView>::deserialize(&object).unwrap().view.unwrap().owner, "");
        assert_eq!(Slim::<PodAndOwner>::deserialize(&object).unwrap().view.unwrap().pod, None);
    }

    #[test]
    fn the_default_container_is_kept_if_it_exists() {
        for (named, kept) in [("exporter", Some("exporter")), ("typo", None)] {
            let pod = annotated(json!({DEFAULT_CONTAINER_ANNOTATION: named}), readiness("False", true, false));
            assert_eq!(pod.containers.unwrap().default.as_deref(), kept);
        }
    }

    #[test]
    fn a_restart_and_a_hold_are_read_from_their_annotations() {
        for (annotations, restart, hold) in [
            (json!({}), None, None),
            (json!({RESTART_ANNOTATION: "false", HOLD_ANNOTATION: "false"}), None, None),
            (json!({RESTART_ANNOTATION: "true"}), Some(Restart::WholeTurn), None),
            (json!({RESTART_ANNOTATION: "skip-gates"}), Some(Restart::SkipGates), None),
            (json!({RESTART_ANNOTATION: "now"}), Some(Restart::Unknown("\"now\"".into())), None),
            (json!({HOLD_ANNOTATION: "true"}), None, Some(Hold::Asked)),
            (json!({HOLD_ANNOTATION: ""}), None, Some(Hold::Unknown("\"\"".into()))),
        ] {
            let pod = annotated(annotations.clone(), json!({}));
            assert_eq!((pod.restart, pod.hold), (restart, hold), "{annotations}");
        }
    }

    #[test]
    fn the_owner_is_named_only_if_it_is_a_controlling_set() {
        for (kind, controller, expected) in [
            ("StatefulSet", true, Some(SetKind::StatefulSet)),
            ("DaemonSet", true, Some(SetKind::DaemonSet)),
            ("StatefulSet", false, None),
            ("ReplicaSet", true, None),
        ] {
            let owners = json!([{"kind": kind, "name": "db", "uid": "set", "controller": controller}]);
            let object = json!({"metadata": {"name": "db-0", "ownerReferences": owners}});
            let read = serde_json::from_value::<Slim<PodAndOwner>>(object).unwrap().view.unwrap();
            assert_eq!(read.owner, expected.map(|kind| (kind, "db".to_owned())));
            assert_eq!(read.pod.is_some(), expected.is_some());
        }
    }

    #[test]
    fn a_pod_that_no_set_controls_is_not_kept() {
        let object = json!({"metadata": {"name": "db-0", "ownerReferences": [{"kind": "StatefulSet", "uid": "set"}]}});
        assert!(serde_json::from_value::<Slim<PodView>>(object).unwrap().view.is_none());
    }
}
