//! The operator's picture of the cluster, which the watches keep. It may be behind.
//!
//! The [`Cache`] holds a [`Namespace`] for each namespace that has a policy, a set or a pod, and the labels of the
//! nodes. Each update gives [`Change`]s, from which the operator tells which policies to reconcile.

mod entries;
mod packed;

use std::collections::BTreeMap;
use std::sync::Arc;

use super::ApiError;
use super::resource::{DAEMON_SETS, LIMITS, NODES, PODS, POLICIES, PROCEDURES, REVISIONS, Resource, STATEFUL_SETS};
use super::slim::{Procedure, Revision};
use super::store::{Health, Store, Watches};
use crate::api::SetKind;
use crate::model::{Limit, Limits, Nodes, Policy, SetView, Workload};
use crate::policy::Lookup;
use crate::reconcile::LASTING_REFUSAL;

/// Every policy needs these.
const ESSENTIAL: [&Resource; 3] = [POLICIES, STATEFUL_SETS, PODS];

/// All that the watches have seen.
#[derive(Default)]
pub struct Cache {
    namespaces: BTreeMap<String, Namespace>,
    pub nodes: Arc<Nodes>,
    procedures: BTreeMap<String, Lookup>,
    limits: BTreeMap<String, Arc<Limit>>,
    /// What is known of the limits while their watch can't be started. `None` until that has been tried.
    pub(super) unwatched_limits: Option<Limits>,
    watches: Watches,
}

/// The objects of one namespace, by name.
#[derive(Default)]
pub struct Namespace {
    policies: BTreeMap<String, Arc<Policy>>,
    stateful_sets: BTreeMap<String, Arc<SetView>>,
    daemon_sets: BTreeMap<String, Arc<SetView>>,
    revisions: BTreeMap<String, Arc<Revision>>,
    pods: packed::Pods,
}

/// What a watch event has touched.
#[derive(Clone, Debug)]
pub enum Change {
    /// A policy has changed. If its spec has, `sets` are those that it targeted before or targets now.
    Policy { namespace: String, name: String, sets: Vec<Arc<SetView>> },
    /// A policy has come or gone, or has another spec.
    Spec,
    /// A set has changed, or one of its pods or revisions.
    Set(Arc<SetView>),
    /// Some disruption budget has changed.
    Budget { namespace: String },
    /// A node has come, gone or been labelled.
    Zones,
    /// The RolloutProcedure of this name has changed.
    Procedure(String),
    /// A limit has come, gone or been edited.
    Limit,
    /// Only the status of a limit has changed. These are the UIDs of its holders, before and after.
    Places(Vec<String>),
    /// The request of some policy for a place has changed, or its labels have.
    Applicant,
    /// The configuration of this policy's sets may have changed. The watches for that are not the cache's own.
    Config { namespace: String, policy: String },
    /// A list has ended, or a watch has failed or recovered.
    Everything,
}

impl Store for Cache {
    type Change = Change;
    const EVERYTHING: Change = Change::Everything;

    fn watches_mut(&mut self) -> &mut Watches {
        &mut self.watches
    }
}

/// The resources that must be cached before anything is decided for a policy.
fn needs(policy: &Policy) -> Vec<&'static Resource> {
    let mut resources = ESSENTIAL.to_vec();
    if policy.kind() == SetKind::DaemonSet {
        resources.extend([DAEMON_SETS, REVISIONS]);
    }
    if policy.spec.topology_key.is_some() {
        resources.push(NODES);
    }
    resources
}

impl Cache {
    pub fn namespace(&self, name: &str) -> Option<&Namespace> {
        self.namespaces.get(name)
    }

    pub fn namespaces(&self) -> impl Iterator<Item = &Namespace> {
        self.namespaces.values()
    }

    /// The state of the watch that covers a resource in this namespace.
    pub fn health(&self, resource: &'static Resource, namespace: &str) -> Option<&Health> {
        self.watches.covering(resource, namespace)
    }

    /// Whether a resource has been listed in full in this namespace.
    pub fn has(&self, resource: &'static Resource, namespace: &str) -> bool {
        self.health(resource, namespace).is_some_and(|health| health.filled)
    }

    /// Whether decisions can be made for this policy.
    pub fn covers(&self, policy: &Policy) -> bool {
        needs(policy).into_iter().all(|resource| self.has(resource, &policy.namespace))
    }

    /// A right that this policy needs, and that RBAC keeps refusing.
    pub fn denied(&self, policy: &Policy) -> Option<String> {
        let denied = needs(policy).into_iter().find_map(|resource| self.health(resource, &policy.namespace)?.denied());
        denied.map(str::to_owned)
    }

    /// The failure of any watch.
    pub fn error(&self) -> Option<&ApiError> {
        self.watches.iter().find_map(|(_, health)| health.error.as_ref())
    }

    /// Whether the resources that every policy needs have been listed.
    pub fn filled(&self) -> bool {
        self.watches.iter().all(|(resource, health)| health.filled || !ESSENTIAL.contains(&resource))
    }

    /// Whether the policies of any namespace have been listed.
    pub(super) fn has_listed_policies(&self) -> bool {
        self.watches.iter().any(|(resource, health)| resource == POLICIES && health.filled)
    }

    /// Whether every resource that is watched has been listed.
    pub fn wholly_filled(&self) -> bool {
        self.watches.all_filled()
    }

    pub(super) fn needs_nodes(&self) -> bool {
        let mut policies = self.namespaces().flat_map(Namespace::policies);
        policies.any(|policy| policy.spec.topology_key.is_some())
    }

    /// `None` until procedures have been listed, or that has failed for good.
    pub fn procedure(&self, name: &str) -> Option<Lookup> {
        let health = self.health(PROCEDURES, "")?;
        let lasting_error = health.error.as_ref().filter(|_| health.repeats >= LASTING_REFUSAL);
        let listed = || health.filled.then(|| self.procedures.get(name).cloned().unwrap_or(Lookup::Absent));
        lasting_error.and_then(Procedure::unavailable).or_else(listed)
    }

    /// `None` until they have been listed, or that has failed for good.
    pub fn limits(&self) -> Option<Limits> {
        let Some(health) = self.health(LIMITS, "") else { return self.unwatched_limits.clone() };
        let lasting_error = health.error.as_ref().filter(|_| health.repeats >= LASTING_REFUSAL);
        let listed = || health.filled.then(|| Limits::of(self.limits.values().cloned()));
        lasting_error.map(Limits::from).or_else(listed)
    }

    pub(super) fn needs_procedures(&self) -> bool {
        let mut policies = self.namespaces().flat_map(Namespace::policies);
        policies.any(|policy| policy.spec.procedure_object().is_some())
    }

    pub(super) fn forget_procedures(&mut self) {
        self.procedures.clear();
        self.watches.remove(PROCEDURES, None);
    }

    pub(super) fn forget_nodes(&mut self) {
        self.nodes = Arc::default();
        self.watches.remove(NODES, None);
    }

    /// Changes one namespace, and drops it if that leaves it empty.
    fn within(&mut self, namespace: &str, change: impl FnOnce(&mut Namespace) -> Vec<Change>) -> Vec<Change> {
        let held = self.namespaces.entry(namespace.to_owned()).or_default();
        let changes = change(held);
        if held.is_empty() {
            self.namespaces.remove(namespace);
        }
        changes
    }

    /// The namespace and name of each object that `names` finds.
    fn names_in<'a, Names>(&'a self, names: impl Fn(&'a Namespace) -> Names) -> Vec<(&'a str, &'a str)>
    where
        Names: Iterator<Item = &'a str>,
    {
        let mut all = Vec::new();
        for (namespace, held) in &self.namespaces {
            all.extend(names(held).map(|name| (namespace.as_str(), name)));
        }
        all
    }
}

impl Namespace {
    fn is_empty(&self) -> bool {
        self.policies.is_empty() && self.sets().next().is_none() && self.pods.is_empty() && self.revisions.is_empty()
    }

    pub fn policy(&self, name: &str) -> Option<&Arc<Policy>> {
        self.policies.get(name)
    }

    /// Its policies, for a caller that keeps them after the cache is unlocked.
    pub fn shared_policies(&self) -> impl Iterator<Item = &Arc<Policy>> {
        self.policies.values()
    }

    pub fn policies(&self) -> impl Iterator<Item = &Policy> {
        self.policies.values().map(Arc::as_ref)
    }

    pub fn set(&self, kind: SetKind, name: &str) -> Option<&Arc<SetView>> {
        match kind {
            SetKind::StatefulSet => self.stateful_sets.get(name),
            SetKind::DaemonSet => self.daemon_sets.get(name),
        }
    }

    /// Its StatefulSets, and then its DaemonSets.
    pub fn sets(&self) -> impl Iterator<Item = &Arc<SetView>> {
        self.stateful_sets.values().chain(self.daemon_sets.values())
    }

    /// Gives a set its pods, and a DaemonSet its revision too.
    pub fn workload(&self, set: &Arc<SetView>) -> Workload {
        let pods = self.pods.of(set);
        let set = match set.kind {
            SetKind::StatefulSet => set.clone(),
            SetKind::DaemonSet => Arc::new(Revision::apply(self.revisions.values().map(Arc::as_ref), set)),
        };
        Workload { set, pods }
    }

    /// The sets that a policy names or selects, or still has a turn in.
    pub fn targets_of(&self, policy: &Policy) -> Vec<Arc<SetView>> {
        match &policy.spec.target_ref {
            Some(target) => self.set(target.kind, &target.name).into_iter().cloned().collect(),
            None => self.sets().filter(|set| policy.follows(set)).cloned().collect(),
        }
    }

    /// The names of the sets that still have pods, among those of a policy's turns and of its record of members.
    pub fn sets_with_pods(&self, policy: &Policy) -> Vec<String> {
        let turns = policy.status.turns.iter();
        let with_pods = turns.filter(|turn| self.pods.remain_of(policy.set_of(turn), &turn.set_uid));
        let on_record = policy.status.scale_downs.iter().map(|membership| membership.set.as_str());
        let with_orphans = on_record.filter(|name| self.pods.remain_of(name, ""));
        with_pods.map(|turn| policy.set_of(turn)).chain(with_orphans).map(str::to_owned).collect()
    }

    /// The set that a pod of this name belongs to. That of a StatefulSet need not be in the cache yet.
    pub fn set_of_pod(&self, name: &str) -> Option<&Arc<SetView>> {
        let known = self.pods.owner_of(name).and_then(|owner| self.owner_of(name, owner));
        known.or_else(|| self.stateful_sets.get(name.rsplit_once('-')?.0).filter(|set| set.ordinal_of(name).is_some()))
    }

    /// The set with this UID that controls a pod.
    fn owner_of(&self, pod: &str, uid: &str) -> Option<&Arc<SetView>> {
        // A StatefulSet owns only pods that are named after it, which saves a search.
        if let Some((name, _)) = pod.rsplit_once('-')
            && let Some(set) = self.stateful_sets.get(name)
            && set.uid == uid
        {
            return Some(set);
        }
        self.daemon_sets.values().find(|set| set.uid == uid)
    }
}
