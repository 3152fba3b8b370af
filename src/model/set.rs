//! A StatefulSet or DaemonSet. Both are called a set.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::{Images, PodView};
use crate::api::SetKind;

/// The update strategy that leaves the pods to us.
pub const ON_DELETE: &str = "OnDelete";

/// The labels of an object.
pub type Labels = BTreeMap<String, String>;

/// A StatefulSet or DaemonSet.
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
    /// It is being deleted without its pods.
    pub orphaning: bool,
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
    /// Its annotation `ondelete.dev/release`.
    pub release: Option<String>,
    /// The names of the containers of its pod template, without the init containers.
    pub containers: Box<[String]>,
    pub images: Images,
    /// Its pod template has the annotation `ondelete.dev/restart` with a value that asks for a restart.
    pub template_asks_restart: bool,
    /// Its `persistentVolumeClaimRetentionPolicy` has `whenScaled: Delete`.
    pub deletes_claims_when_scaled: bool,
}

impl SetView {
    /// Whether its update strategy leaves the pods to us.
    pub fn on_delete(&self) -> bool {
        self.strategy == ON_DELETE
    }

    /// The ordinals of a StatefulSet's slots.
    pub fn ordinals(&self) -> Range<usize> {
        self.first_ordinal..self.first_ordinal + self.replicas
    }

    /// The ordinal in the name of a pod or slot, if that is one of this StatefulSet's.
    pub fn ordinal_of(&self, name: &str) -> Option<usize> {
        let ordinal = name.strip_prefix(&self.name)?.strip_prefix('-')?;
        ordinal.parse().ok().filter(|_| self.kind == SetKind::StatefulSet)
    }

    /// Whether a scale-down has left the pod of this name without a slot.
    pub fn has_dropped(&self, name: &str) -> bool {
        self.ordinal_of(name).is_some_and(|ordinal| !self.ordinals().contains(&ordinal))
    }

    /// Whether its controller has seen its present spec, so that `update_revision` can be believed.
    pub fn observed(&self) -> bool {
        self.observed_generation == self.generation && !self.update_revision.is_empty()
    }

    /// Whether `currentRevision` is behind. That says nothing of the pods: `[work-from-pods]`.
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
