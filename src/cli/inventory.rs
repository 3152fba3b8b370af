//! What has been read from the cluster, and which of its sets a name stands for. It does no I/O.

use std::sync::Arc;

use serde::Serialize;

use super::names::Name;
use crate::api::{Mode, SetKind};
use crate::cluster::cache::Cache;
use crate::model::{Nodes, PodView, Policy, SetView, Snapshot, Workload};
use crate::plan::describe_target;
use crate::policy::Capabilities;

/// The sets that were asked for, with the rest of their policies' sets.
pub struct Inventory {
    pub workloads: Vec<Workload>,
    pub policies: Vec<Arc<Policy>>,
    pub nodes: Arc<Nodes>,
    /// The ConfigMaps and Secrets that are newer than the status of the policy. Only a read by name compares them.
    pub unjudged: Vec<String>,
}

/// One set that a command is about, with the snapshot that its policy would be planned from.
pub struct FoundSet {
    pub workload: Workload,
    pub snapshot: Snapshot,
    /// As in its `Inventory`.
    pub unjudged: Vec<String>,
}

/// One pod that a command is about, with its set.
pub struct FoundPod {
    pub pod: PodView,
    pub set: FoundSet,
}

/// A policy that has no set to be listed under. The names of its fields are those of the JSON output.
#[derive(Serialize)]
pub struct PolicyWithoutTarget {
    pub namespace: String,
    pub policy: String,
    pub mode: Mode,
    pub reason: &'static str,
    pub message: String,
}

impl Inventory {
    /// It must hold all the sets of its policies' namespaces.
    pub fn policies_without_target(&self) -> Vec<PolicyWithoutTarget> {
        let has_a_set = |policy: &Policy| {
            let mut sets = self.workloads.iter().map(|workload| &workload.set);
            // The user may have no right to read DaemonSets, so the operator is believed about those.
            let is_reported = policy.kind() == SetKind::DaemonSet && !policy.status.targets.is_empty();
            is_reported || sets.any(|set| set.namespace == policy.namespace && policy.targets(set))
        };
        let describe = |policy: &Arc<Policy>| PolicyWithoutTarget {
            namespace: policy.namespace.clone(),
            policy: policy.name.clone(),
            mode: policy.spec.mode,
            reason: "TargetNotFound",
            message: format!("there is no {} in this namespace", describe_target(&policy.spec)),
        };
        self.policies.iter().filter(|policy| !has_a_set(policy)).map(describe).collect()
    }

    /// Everything in the cache. The CLI does not watch nodes, so they come from an earlier read.
    pub fn from_cache(cache: &Cache, nodes: Arc<Nodes>) -> Self {
        let mut workloads: Vec<Workload> = Vec::new();
        let mut policies: Vec<Arc<Policy>> = Vec::new();
        for namespace in cache.namespaces() {
            workloads.extend(namespace.sets().map(|set| namespace.workload(set)));
            policies.extend(namespace.shared_policies().cloned());
        }
        Self { workloads, policies, nodes, unjudged: Vec::new() }
    }

    /// The sets that the name stands for. With no name, every OnDelete set and every set with a policy.
    pub fn select(&self, name: Option<&Name>) -> Vec<FoundSet> {
        let mut sets: Vec<FoundSet> = Vec::new();
        for workload in &self.workloads {
            if let Some(policy) = self.policy_if_selected(&workload.set, name) {
                let snapshot = self.snapshot(policy);
                sets.push(FoundSet { workload: workload.clone(), snapshot, unjudged: self.unjudged.clone() });
            }
        }
        sets
    }

    /// The policy to judge the set by, or `None` if the name does not stand for the set.
    fn policy_if_selected(&self, set: &SetView, name: Option<&Name>) -> Option<Arc<Policy>> {
        let selected = match name {
            Some(Name::Policy(name)) => {
                return self.policies.iter().find(|policy| policy.name == *name && policy.targets(set)).cloned();
            }
            Some(Name::Set(kind, name)) => set.kind == *kind && set.name == *name,
            Some(Name::Deployment(_)) => false,
            None => is_listed(&self.policies, set),
        };
        if !selected {
            return None;
        }
        match policy_of(&self.policies, set) {
            Some(policy) => Some(policy.clone()),
            None => Some(Arc::new(Policy::implied(set, Mode::Observe))),
        }
    }

    fn snapshot(&self, policy: Arc<Policy>) -> Snapshot {
        let targeted =
            |workload: &&Workload| workload.set.namespace == policy.namespace && policy.targets(&workload.set);
        let workloads: Vec<Workload> = self.workloads.iter().filter(targeted).cloned().collect();
        let neighbours = self.policies.iter().map(Arc::as_ref).filter(|other| other.namespace == policy.namespace);
        // Only the operator knows which actions it was started with.
        let compiled = policy.compile(Capabilities::ALL);
        let mut snapshot = Snapshot::new(policy.clone(), compiled, workloads, neighbours);
        snapshot.nodes = self.nodes.clone();
        snapshot
    }
}

/// Whether a command with no name is about this set.
pub fn is_listed(policies: &[Arc<Policy>], set: &SetView) -> bool {
    set.on_delete() || policy_of(policies, set).is_some()
}

/// The policy that targets the set. One that acts comes before one that observes.
pub fn policy_of<'a>(policies: &'a [Arc<Policy>], set: &SetView) -> Option<&'a Arc<Policy>> {
    let claiming = policies.iter().filter(|policy| policy.namespace == set.namespace && policy.targets(set));
    claiming.min_by_key(|policy| policy.spec.mode == Mode::Observe)
}

/// The policy of that name, among those of one namespace.
pub fn policy_named<'a>(policies: &'a [Arc<Policy>], name: &str) -> Option<&'a Arc<Policy>> {
    policies.iter().find(|policy| policy.name == name)
}
