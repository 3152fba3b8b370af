//! The slim views that the watches keep, and who is affected when one changes.

mod entries;
mod packed;

use std::collections::BTreeMap;
use std::sync::Arc;

use super::ApiError;
use super::resource::{DAEMON_SETS, NODES, PODS, POLICIES, REVISIONS, Resource, STATEFUL_SETS};
use super::slim::Revision;
use crate::api::SetKind;
use crate::model::{Nodes, Policy, SetView, Workload};
use crate::reload::source::SourceId;
use crate::reload::workload::{Interest, WorkloadId};

pub use entries::Cached;

#[derive(Default)]
pub struct Cache {
    namespaces: BTreeMap<String, Namespace>,
    pub nodes: Arc<Nodes>,
    pub reloadable: BTreeMap<WorkloadId, Interest>,
    /// By resource, and by namespace unless the watch covers all.
    feeds: BTreeMap<(&'static Resource, Option<String>), Health>,
}

#[derive(Clone, Debug, Default)]
pub struct Health {
    /// It has been listed in full at least once.
    pub filled: bool,
    pub listing: bool,
    pub error: Option<ApiError>,
    /// How many tries in a row have ended in that error.
    pub repeats: u32,
}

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
    /// The sets are those that it targeted before or targets now, if that has changed.
    Policy {
        namespace: String,
        name: String,
        sets: Vec<Arc<SetView>>,
    },
    Set(Arc<SetView>),
    Budget {
        namespace: String,
    },
    /// A node has come, gone or been labelled.
    Zones,
    /// A ConfigMap or Secret.
    Source {
        namespace: String,
        source: SourceId,
    },
    /// A workload's template or annotations. `mattered` tells whether restarts concerned it before.
    Reloadable {
        id: WorkloadId,
        mattered: bool,
    },
    /// A list has ended, or a watch has failed or recovered.
    Everything,
}

/// An API server that is starting refuses everyone for a moment. Only a refusal that is repeated this often is RBAC's.
pub const LASTING_REFUSAL: u32 = 3;

const ESSENTIAL: [&Resource; 3] = [POLICIES, STATEFUL_SETS, PODS];

fn needs(policy: &Policy) -> impl Iterator<Item = &'static Resource> {
    let of_daemon_sets = (policy.kind() == SetKind::DaemonSet).then_some([DAEMON_SETS, REVISIONS]);
    ESSENTIAL
        .into_iter()
        .chain(of_daemon_sets.into_iter().flatten())
        .chain(policy.spec.topology_key.as_ref().map(|_| NODES))
}

impl Cache {
    pub fn namespace(&self, name: &str) -> Option<&Namespace> {
        self.namespaces.get(name)
    }

    pub fn namespaces(&self) -> impl Iterator<Item = &Namespace> {
        self.namespaces.values()
    }

    pub fn health(&self, resource: &'static Resource, namespace: &str) -> Option<&Health> {
        self.feeds.get(&(resource, None)).or_else(|| self.feeds.get(&(resource, Some(namespace.to_owned()))))
    }

    pub fn has(&self, resource: &'static Resource, namespace: &str) -> bool {
        self.health(resource, namespace).is_some_and(|health| health.filled)
    }

    /// Whether decisions can be made for this policy.
    pub fn covers(&self, policy: &Policy) -> bool {
        needs(policy).all(|resource| self.has(resource, &policy.namespace))
    }

    pub fn denied(&self, policy: &Policy) -> Option<String> {
        needs(policy).find_map(|resource| match self.health(resource, &policy.namespace)? {
            Health { error: Some(ApiError::Forbidden(access)), repeats: LASTING_REFUSAL.., .. } => Some(access.clone()),
            _ => None,
        })
    }

    /// The failure of any watch.
    pub fn error(&self) -> Option<&ApiError> {
        self.feeds.values().find_map(|health| health.error.as_ref())
    }

    pub fn filled(&self) -> bool {
        self.feeds.iter().all(|((resource, _), health)| health.filled || !ESSENTIAL.contains(resource))
    }

    /// The watches that only some policies need count here too.
    pub fn wholly_filled(&self) -> bool {
        self.feeds.values().all(|health| health.filled)
    }

    pub(super) fn forget_nodes(&mut self) {
        self.nodes = Arc::default();
        self.feeds.remove(&(NODES, None));
    }

    pub(super) fn health_mut(&mut self, resource: &'static Resource, scope: Option<&str>) -> &mut Health {
        self.feeds.entry((resource, scope.map(str::to_owned))).or_default()
    }

    /// Changes one namespace, which is held only while it holds something.
    fn within(&mut self, namespace: &str, change: impl FnOnce(&mut Namespace) -> Vec<Change>) -> Vec<Change> {
        let held = self.namespaces.entry(namespace.to_owned()).or_default();
        let changes = change(held);
        if held.policies.is_empty() && held.sets().next().is_none() && held.pods.is_empty() && held.revisions.is_empty()
        {
            self.namespaces.remove(namespace);
        }
        changes
    }

    fn names_in<'a, T: 'a>(&'a self, map: fn(&Namespace) -> &BTreeMap<String, T>) -> Vec<(&'a str, &'a str)> {
        let names = self
            .namespaces
            .iter()
            .flat_map(|(namespace, held)| map(held).keys().map(move |name| (namespace.as_str(), name.as_str())));
        names.collect()
    }

    /// A relist tells nothing of what was deleted meanwhile, so that is dropped here.
    pub(super) fn sweep<T: Cached>(&mut self, scope: Option<&str>, listed: impl Fn(&str, &str) -> bool) {
        let unlisted = T::names(self)
            .into_iter()
            .filter(|(namespace, name)| scope.is_none_or(|scope| scope == *namespace) && !listed(namespace, name));
        let gone: Vec<(String, String)> =
            unlisted.map(|(namespace, name)| (namespace.to_owned(), name.to_owned())).collect();
        for (namespace, name) in gone {
            T::put(self, &namespace, &name, None);
        }
    }
}

impl Namespace {
    pub fn policy(&self, name: &str) -> Option<&Arc<Policy>> {
        self.policies.get(name)
    }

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

    pub fn sets(&self) -> impl Iterator<Item = &Arc<SetView>> {
        self.stateful_sets.values().chain(self.daemon_sets.values())
    }

    pub fn workload(&self, set: &Arc<SetView>) -> Workload {
        let pods = self.pods.of(set);
        match set.kind {
            SetKind::StatefulSet => Workload { set: set.clone(), pods },
            SetKind::DaemonSet => {
                Workload { set: Arc::new(Revision::apply(self.revisions.values().map(Arc::as_ref), set)), pods }
            }
        }
    }

    pub fn targets_of(&self, policy: &Policy) -> Vec<Arc<SetView>> {
        match &policy.spec.target_ref {
            Some(target) => self.set(target.kind, &target.name).into_iter().cloned().collect(),
            None => self.sets().filter(|set| policy.targets(set)).cloned().collect(),
        }
    }
}
