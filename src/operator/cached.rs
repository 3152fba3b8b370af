//! The watches' cache, as one reconciler sees it.

use std::sync::Arc;

use super::Key;
use crate::api::{Mode, SetKind};
use crate::cluster::resource::POLICIES;
use crate::cluster::watch::Watched;
use crate::model::{Compiled, Policy, Snapshot, Workload, rivals};
use crate::policy::Lookup;
use crate::reconcile::{Cache, Echo};

/// Each call locks the cache for itself, so that no watch waits for a plan.
pub struct Cached<'a> {
    pub watched: &'a Watched,
    pub key: &'a Key,
    pub notifies: bool,
}

impl Cache for Cached<'_> {
    fn policy(&self) -> Option<Arc<Policy>> {
        let cache = self.watched.cache();
        let namespace = cache.namespace(&self.key.namespace)?;
        if self.key.unmanaged {
            let set = namespace.set(SetKind::StatefulSet, &self.key.name)?;
            return Some(Arc::new(Policy::implied(set, Mode::StatusOnly)));
        }
        namespace.policy(&self.key.name).cloned()
    }

    fn procedure(&self, name: &str) -> Option<Lookup> {
        self.watched.cache().procedure(name)
    }

    fn snapshot(&self, policy: Arc<Policy>, compiled: Compiled) -> Option<Snapshot> {
        let cache = self.watched.cache();
        let namespace = cache.namespace(&self.key.namespace)?;
        let denied = cache.denied(&policy);
        if denied.is_none() && !cache.covers(&policy) {
            return None;
        }
        let limits = cache.limits()?;
        let workloads = namespace.targets_of(&policy).iter().map(|set| namespace.workload(set)).collect();
        let sets_with_pods = namespace.sets_with_pods(&policy);
        let snapshot = Snapshot::new(policy, compiled, workloads, namespace.policies());
        Some(Snapshot {
            denied,
            sets_with_pods,
            nodes: cache.nodes.clone(),
            limits,
            notifies: self.notifies,
            ..snapshot
        })
    }

    fn echo(&self, workloads: &[Workload]) -> Option<Echo> {
        let cache = self.watched.cache();
        // A list brings its objects in no useful order.
        if cache.health(POLICIES, &self.key.namespace)?.listing {
            return None;
        }
        let namespace = cache.namespace(&self.key.namespace)?;
        let policy = namespace.policy(&self.key.name)?.clone();
        let rivals = rivals(&policy, workloads, namespace.policies());
        Some(Echo { policy, rivals })
    }
}
