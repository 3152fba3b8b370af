//! Runs the reconcilers against a real cluster.
//!
//! The watches report each [`Change`]. The [`Operator`] finds the policies that it concerns, and wakes each in the
//! `queue`. A `worker` then drives that policy's reconciler: it lends it the cache (`cached`), sends its `requests`,
//! runs its `steps` in the background, publishes its `news`, and hands its `outbox` to the `notifier`. Beside the
//! workers, the `keeper` writes the limits. No rule is in here; they are all in `reconcile` and `plan`.

mod cached;
mod keeper;
mod news;
mod notifier;
mod outbox;
mod queue;
mod requests;
mod steps;
mod worker;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::Notify;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::api::READY;
use crate::cluster::cache::{Cache, Change};
use crate::cluster::watch::Watched;
use crate::cluster::{Cluster, Writer};
use crate::model::{Policy, SetView};
use crate::reload::Reloader;
use crate::runner::StepRunner;
use crate::telemetry::Metrics;
pub use notifier::Notifier;
use queue::{Queue, Wake};

/// What all workers share.
pub struct Operator {
    pub cluster: Cluster,
    pub writer: Writer,
    pub watched: Arc<Watched>,
    pub metrics: Arc<Metrics>,
    /// The namespaces that it watches, sorted. Empty for all.
    pub namespaces: Vec<String>,
    pub notifier: Option<Arc<Notifier>>,
    pub repair_unmanaged: bool,
    pub runner: Arc<StepRunner>,
    /// It reads the configuration for the policies that cover that.
    pub reloader: Option<Arc<Reloader>>,
    pub stopping: AtomicBool,
}

/// What one worker looks after.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Key {
    namespace: String,
    name: String,
    /// It names a set without a policy, and not a policy.
    unmanaged: bool,
}

impl Key {
    fn policy(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), name: name.to_owned(), unmanaged: false }
    }
}

impl Operator {
    /// Works until `stop` completes, and then lets the requests in flight finish.
    pub async fn run(self, mut changes: UnboundedReceiver<Change>, stop: impl Future<Output = ()>) {
        let operator = Arc::new(self);
        let queue = Queue::new(operator.clone());
        let places_changed = Notify::new();
        let dispatch = async {
            let mut next = Some(Change::Everything);
            while let Some(change) = next {
                let wake = match change {
                    Change::Budget { .. } => Wake::Budget,
                    Change::Config { .. } => Wake::Config,
                    _ => Wake::Changed,
                };
                if let (Some(reloader), Change::Policy { sets, .. }) = (&operator.reloader, &change) {
                    reloader.policy_changed(sets);
                }
                if matches!(change, Change::Spec | Change::Everything) {
                    operator.watched.watch_what_policies_need();
                }
                if matches!(change, Change::Everything) {
                    operator.watched.watch_limits();
                }
                if matches!(change, Change::Limit | Change::Places(_) | Change::Applicant | Change::Everything) {
                    places_changed.notify_one();
                }
                if matches!(change, Change::Limit | Change::Applicant | Change::Everything) {
                    operator.watched.limits_changed.notify_one();
                }
                let keys = operator.affected(&operator.watched.cache(), &change);
                for key in keys {
                    queue.wake(key, wake);
                }
                next = changes.recv().await;
            }
        };
        tokio::select! {
            () = dispatch => {}
            () = queue.start_workers() => {}
            () = keeper::run(&operator, &places_changed) => {}
            () = stop => {}
        }
        queue.drain().await;
    }

    fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed) || self.writer.fence.is_closed()
    }

    /// The keys that a change concerns.
    fn affected(&self, cache: &Cache, change: &Change) -> Vec<Key> {
        match change {
            Change::Policy { namespace, name, sets } => {
                let others = sets.iter().flat_map(|set| self.keys_of(cache, set));
                others.chain([Key::policy(namespace, name)]).collect()
            }
            Change::Set(set) => self.keys_of(cache, set),
            Change::Budget { namespace } => {
                let policies = cache.namespace(namespace).into_iter().flat_map(|held| held.policies());
                let at_work = policies.filter(|policy| !policy.status.holds(READY));
                at_work.map(|policy| Key::policy(namespace, &policy.name)).collect()
            }
            Change::Zones => policies_where(cache, |policy| policy.spec.topology_key.is_some()),
            Change::Procedure(name) => policies_where(cache, |policy| policy.spec.procedure_object() == Some(name)),
            Change::Limit => policies_where(cache, |policy| policy.status.open_rollout().is_some()),
            // A policy that is in line has nothing to learn until it gets a place.
            Change::Places(holders) => policies_where(cache, |policy| {
                let request = policy.status.place_request.as_ref();
                request.is_some_and(|request| request.behind.is_none() || holders.contains(&policy.uid))
            }),
            Change::Config { namespace, policy } => vec![Key::policy(namespace, policy)],
            Change::Applicant | Change::Spec => Vec::new(),
            Change::Everything => {
                let sets = cache.namespaces().flat_map(|held| held.sets());
                let mut keys = policies_where(cache, |_| true);
                keys.extend(sets.filter_map(|set| self.unmanaged(set)));
                keys
            }
        }
    }

    /// The keys that look after a set.
    fn keys_of(&self, cache: &Cache, set: &SetView) -> Vec<Key> {
        let policies = cache.namespace(&set.namespace).into_iter().flat_map(|held| held.policies());
        let keys =
            policies.filter(|policy| policy.follows(set)).map(|policy| Key::policy(&set.namespace, &policy.name));
        keys.chain(self.unmanaged(set)).collect()
    }

    /// The planner holds back if the set has a policy after all.
    fn unmanaged(&self, set: &SetView) -> Option<Key> {
        let key = || Key { unmanaged: true, ..Key::policy(&set.namespace, &set.name) };
        (self.repair_unmanaged && set.on_delete() && set.revisions_differ()).then(key)
    }
}

fn policies_where(cache: &Cache, test: impl Fn(&Policy) -> bool) -> Vec<Key> {
    let policies = cache.namespaces().flat_map(|held| held.policies());
    policies.filter(|policy| test(policy)).map(|policy| Key::policy(&policy.namespace, &policy.name)).collect()
}
