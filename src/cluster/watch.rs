//! Chooses the watches that fill the [`Cache`]. The operator starts all of them, and a command only those that it
//! needs.

use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};

use tokio::sync::{Notify, mpsc};
use tokio::task::AbortHandle;

use super::cache::{Cache, Change};
use super::informer::Informer;
use super::slim::{Budget, DaemonSet, Node, Procedure, Revision, StatefulSet};
use super::store::Stored;
use super::{Cluster, limit_watch};
use crate::model::{PodView, Policy};

type OptionalWatch = Mutex<Option<AbortHandle>>;

/// The cache, with the watches behind it. A scope is one namespace, or all of them if it is `None`.
pub struct Watched {
    cluster: Cluster,
    informer: Arc<Informer<Cache>>,
    node_watch: OptionalWatch,
    procedure_watch: OptionalWatch,
    limit_watch: Once,
    /// Signalled after any policy has changed in the cache.
    pub policy_changed: Arc<Notify>,
    /// Signalled when a freeze may have ended. It has one listener.
    pub limits_changed: Notify,
}

impl Watched {
    /// Starts with an empty cache and no watch.
    pub fn new(cluster: Cluster) -> (Arc<Self>, mpsc::UnboundedReceiver<Change>) {
        let (informer, changes) = Informer::new(cluster.clone());
        let watched = Self {
            cluster,
            informer,
            limit_watch: Once::new(),
            limits_changed: Notify::new(),
            node_watch: Mutex::default(),
            procedure_watch: Mutex::default(),
            policy_changed: Arc::default(),
        };
        (Arc::new(watched), changes)
    }

    /// Locks the cache. Every watch waits while it is locked.
    pub fn cache(&self) -> MutexGuard<'_, Cache> {
        self.informer.store()
    }

    pub fn announce(&self, change: Change) {
        self.informer.announce(change);
    }

    /// Starts all that the operator always needs.
    pub fn watch_everything(&self, scope: Option<&str>) {
        self.watch_policies(scope);
        self.watch_workloads(scope);
        self.watch_daemon_sets(scope);
        self.informer.watch::<Budget>(scope);
    }

    pub fn watch_policies(&self, scope: Option<&str>) {
        self.informer.watch_and_signal::<Policy>(scope, Some(self.policy_changed.clone()));
    }

    /// Watches StatefulSets, and the pods of both kinds of set.
    pub fn watch_workloads(&self, scope: Option<&str>) {
        self.informer.watch::<StatefulSet>(scope);
        self.informer.watch::<PodView>(scope);
    }

    /// Watches DaemonSets and their revisions.
    pub fn watch_daemon_sets(&self, scope: Option<&str>) {
        self.informer.watch::<DaemonSet>(scope);
        self.informer.watch::<Revision>(scope);
    }

    /// Starts the watch of the limits, once. An API server that is starting refuses everyone, which must not pass for
    /// the lack of a right. So this does nothing until the server has listed the policies: `[limits-fail-closed]`.
    pub fn watch_limits(&self) {
        if self.cache().has_listed_policies() {
            self.limit_watch
                .call_once(|| drop(tokio::spawn(limit_watch::start(self.cluster.clone(), self.informer.clone()))));
        }
    }

    /// Starts or ends the watches that only some policies need, and that the operator may have no right to.
    pub fn watch_what_policies_need(&self) {
        self.watch_while::<Node>(&self.node_watch, Cache::needs_nodes, Cache::forget_nodes);
        self.watch_while::<Procedure>(&self.procedure_watch, Cache::needs_procedures, Cache::forget_procedures);
    }

    fn watch_while<T: Stored<Store = Cache>>(
        &self,
        watch: &OptionalWatch,
        needs: fn(&Cache) -> bool,
        forget: fn(&mut Cache),
    ) {
        let needed = needs(&self.cache());
        let mut watch = watch.lock().unwrap_or_else(PoisonError::into_inner);
        if needed {
            watch.get_or_insert_with(|| self.informer.watch::<T>(None));
        } else if let Some(watch) = watch.take() {
            watch.abort();
            forget(&mut self.cache());
        }
    }
}
