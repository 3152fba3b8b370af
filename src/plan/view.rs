//! The little that the planner needs to know of the cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use crate::api::{FINALIZER, Lacking, Mode, PolicySpec, PolicyStatus, SetKind, TargetRef};

pub type Labels = BTreeMap<String, String>;
/// The labels of each node, by its name.
pub type Nodes = BTreeMap<String, Arc<Labels>>;

/// The trouble of a pod that has not started any container. Every new pod has it for a moment.
pub const NOT_STARTED: &str = "has not started a container (ContainerCreating)";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodView {
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    /// The UID of its controller.
    pub owner: String,
    /// Its `controller-revision-hash` label.
    pub revision: String,
    /// The node that it is on, or that its DaemonSet has meant it for.
    pub node: String,
    pub created: Timestamp,
    pub started: Option<Timestamp>,
    pub ready: bool,
    /// When `ready` last changed, or else when the pod was created.
    pub ready_changed: Timestamp,
    /// Some container runs, init containers included.
    pub running: bool,
    /// Its init containers are through.
    pub launched: bool,
    /// It can't be scheduled, or a container can't start or crash-loops; in the cluster's own words.
    pub trouble: Option<Box<str>>,
    pub terminating: bool,
    /// Kept only while it terminates.
    pub finalizers: Box<[String]>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SetView {
    pub kind: SetKind,
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub observed_generation: i64,
    pub deleting: bool,
    pub strategy: String,
    pub ordered_ready: bool,
    pub first_ordinal: usize,
    /// Of a DaemonSet: `desiredNumberScheduled`.
    pub replicas: usize,
    /// A DaemonSet's pods on nodes that are not counted in `replicas`.
    pub misscheduled: usize,
    pub labels: Labels,
    pub min_ready_seconds: i64,
    /// Its pod selector, as a query.
    pub selector: String,
    pub current_revision: String,
    pub update_revision: String,
    /// Its controller does not count every pod as updated and available, yet or at all.
    pub counts_short: bool,
    pub release: Option<String>,
}

impl SetView {
    pub fn on_delete(&self) -> bool {
        self.strategy == "OnDelete"
    }

    pub fn observed(&self) -> bool {
        self.observed_generation == self.generation && !self.update_revision.is_empty()
    }

    pub fn revisions_differ(&self) -> bool {
        self.current_revision != self.update_revision
    }
}

/// A set, and the pods that belong to it.
#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    pub set: Arc<SetView>,
    pub pods: Vec<Arc<PodView>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    pub namespace: String,
    pub name: String,
    /// Empty for a policy that is only implied.
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub deleting: bool,
    pub finalizers: Vec<String>,
    /// The entries of its skip annotation.
    pub skips: Vec<String>,
    /// Its approval annotation.
    pub approved: Option<String>,
    /// Of an unreadable policy, only the target and the mode.
    pub spec: PolicySpec,
    pub status: PolicyStatus,
    pub unreadable: Option<Box<Unreadable>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Unreadable {
    pub error: String,
    /// It is the status that can't be read, so nothing is known of what is owed.
    pub in_status: bool,
    /// The fields of the stored status that were not read, so that reporting the error loses none of them.
    pub unread: serde_json::Map<String, serde_json::Value>,
}

impl Policy {
    /// Stands in where a set has no policy, so that one planner judges every set.
    pub fn implied(set: &SetView, mode: Mode) -> Self {
        let target = TargetRef { api_version: Default::default(), kind: set.kind, name: set.name.clone() };
        Self {
            namespace: set.namespace.clone(),
            spec: PolicySpec { target_ref: Some(target), mode, ..PolicySpec::default() },
            ..Self::default()
        }
    }

    pub fn has_finalizer(&self) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == FINALIZER)
    }

    pub fn kind(&self) -> SetKind {
        self.spec.target_ref.as_ref().map_or(SetKind::StatefulSet, |target| target.kind)
    }

    pub fn is_implied(&self) -> bool {
        self.uid.is_empty()
    }

    pub fn targets(&self, set: &SetView) -> bool {
        match (&self.spec.target_ref, &self.spec.selector) {
            (Some(target), _) => target.kind == set.kind && target.name == set.name,
            (None, Some(selector)) => {
                set.kind == SetKind::StatefulSet && selector.matches(&set.labels) && selector.check().is_ok()
            }
            (None, None) => false,
        }
    }
}

/// Another policy that acts on one of this policy's sets.
#[derive(Clone, Debug, PartialEq)]
pub struct Rival {
    pub policy: String,
    pub set: String,
}

/// Everything that one decision rests on.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub policy: Arc<Policy>,
    /// In the order of their names.
    pub workloads: Vec<Workload>,
    pub rivals: Vec<Rival>,
    /// A read that RBAC refused. The rest of the snapshot may then be incomplete.
    pub denied: Option<String>,
    pub lacking: Lacking,
    /// Filled only for a policy with a `topologyKey`.
    pub nodes: Arc<Nodes>,
}

impl Snapshot {
    /// `neighbours` are the policies of the namespace; they may include `policy`.
    pub fn new<'a>(
        policy: Arc<Policy>,
        workloads: Vec<Workload>,
        neighbours: impl Iterator<Item = &'a Policy>,
    ) -> Self {
        let rivals = rivals(&policy, &workloads, neighbours);
        Self { policy, workloads, rivals, denied: None, lacking: Lacking::default(), nodes: Arc::default() }
    }
}

/// Rule 9. An implied policy yields even to one that only observes.
pub fn rivals<'a>(policy: &Policy, workloads: &[Workload], neighbours: impl Iterator<Item = &'a Policy>) -> Vec<Rival> {
    if policy.spec.mode == Mode::Observe {
        return Vec::new();
    }
    neighbours
        .filter(|other| other.spec.mode != Mode::Observe || policy.is_implied())
        .filter_map(|other| Some((other, workloads.iter().find(|workload| other.targets(&workload.set))?)))
        .filter(|(other, _)| other.name != policy.name)
        .map(|(other, workload)| Rival { policy: other.name.clone(), set: workload.set.name.clone() })
        .collect()
}
