//! The loop of the [`Reloader`]: it turns watch events and timers into reconciles, within the rate limits.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;
use tokio::time::Instant;
use tracing::{info, warn};

use super::ReloadOptions;
use super::key::Key;
use super::queue::{Queue, instant_of};
use super::reconcile::reconcile;
use super::store::{self, Change, Workloads};
use super::workload::WorkloadId;
use crate::api::Mode;
use crate::cluster::informer::Informer;
use crate::cluster::watch::Watched;
use crate::cluster::{Cluster, Writer};
use crate::model::Policy;
use crate::telemetry::Metrics;

/// A reconcile holds the content of its sources, so this bounds memory too.
const CONCURRENCY: usize = 4;
const MINUTE: Duration = Duration::from_secs(60);
/// One to two seconds pass between tries to get the key.
const KEY_RETRIES: ConstantBuilder =
    ConstantBuilder::new().with_delay(Duration::from_secs(1)).with_jitter().without_max_times();

/// The controller that restarts workloads.
pub struct Reloader {
    pub options: ReloadOptions,
    pub cluster: Cluster,
    pub writer: Writer,
    pub metrics: Arc<Metrics>,
    /// The operator's cache, for the policies and the limits.
    pub policies: Arc<Watched>,
    /// The namespace in which the key is kept.
    pub home: String,
    /// The namespaces to watch. `None` stands for all.
    pub scopes: Vec<Option<String>>,
    /// For each workload, the resource version of the write that last changed its template, if a watch saw that.
    pub template_versions: Mutex<HashMap<WorkloadId, u64>>,
    /// The restarts of the last minute.
    pub recent: Mutex<VecDeque<Timestamp>>,
    /// The workloads whose restart a freeze has put off.
    pub put_off: Mutex<HashSet<WorkloadId>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Reloader {
    /// Works until `stop` completes, and then lets the reconciles in flight finish.
    pub async fn run(&self, stop: impl Future<Output = ()>) {
        let mut stop = std::pin::pin!(stop);
        let key = tokio::select! {
            Some(key) = self.load_key() => key,
            () = &mut stop => return,
        };
        let (informer, mut changes) = Informer::<Workloads>::new(self.cluster.clone());
        for scope in &self.scopes {
            store::watch(&informer, scope.as_deref(), &self.options.reload_kinds);
        }
        let mut queue = Queue::default();
        let mut running = FuturesUnordered::new();
        let mut announced = false;
        loop {
            while running.len() < CONCURRENCY
                && let Some((id, mut state)) = queue.take_due()
            {
                let key = &key;
                running.push(async move {
                    let outcome = reconcile(self, key, &id, &mut state).await;
                    (id, state, outcome)
                });
            }
            let next = queue.next_due().filter(|_| running.len() < CONCURRENCY);
            tokio::select! {
                Some(change) = changes.recv() => {
                    let workloads = informer.store();
                    if let Change::Workload { id, .. } = &change {
                        self.note_template_version(&workloads, id);
                    }
                    for id in self.affected(&workloads, change) {
                        queue.wake(&id, Instant::now());
                    }
                    if !announced && workloads.watches.all_filled() {
                        announced = true;
                        info!("following ConfigMaps and Secrets");
                    }
                }
                () = self.policies.limits_changed.notified() => {
                    for (id, at) in self.thaws() {
                        queue.wake(&id, at);
                    }
                }
                Some((id, state, outcome)) = running.next() => {
                    let exists = informer.store().interests.contains_key(&id);
                    queue.give_back(&id, state, outcome, exists);
                }
                () = tokio::time::sleep_until(next.unwrap_or_else(Instant::now)), if next.is_some() => {}
                () = &mut stop => break,
            }
        }
        while running.next().await.is_some() {}
    }

    /// Tries until it works, and logs a failure once however long it lasts.
    async fn load_key(&self) -> Option<Key> {
        let mut logged = String::new();
        let load = || Key::load(&self.cluster, &self.writer, &self.home);
        let tries = load.retry(KEY_RETRIES).notify(|error, _| {
            if error.to_string() != logged {
                warn!("no key for configuration digests: {error}; trying again until it works");
                logged = error.to_string();
            }
        });
        tries.await.ok()
    }

    /// The workloads that a change gives reason to reconcile.
    fn affected(&self, workloads: &Workloads, change: Change) -> Vec<WorkloadId> {
        let auto_all = self.options.auto_reload_all;
        let followed = workloads.interests.iter().filter(|(_, interest)| interest.matters(auto_all));
        match change {
            Change::Source { namespace, source } => {
                let concerned =
                    followed.filter(|(id, interest)| id.namespace == namespace && interest.concerns(&source));
                concerned.map(|(id, _)| id.clone()).collect()
            }
            Change::Workload { id, mattered } => {
                let matters = workloads.interests.get(&id).is_some_and(|interest| interest.matters(auto_all));
                if matters || mattered { vec![id] } else { Vec::new() }
            }
            Change::Everything => followed.map(|(id, _)| id.clone()).collect(),
        }
    }

    fn note_template_version(&self, workloads: &Workloads, id: &WorkloadId) {
        let followed = workloads.interests.get(id).filter(|interest| interest.matters(self.options.auto_reload_all));
        let mut versions = lock(&self.template_versions);
        match followed.and_then(|interest| interest.template_version) {
            Some(version) => versions.insert(id.clone(), version),
            None => versions.remove(id),
        };
    }

    pub(super) fn template_version(&self, id: &WorkloadId) -> Option<u64> {
        lock(&self.template_versions).get(id).copied()
    }

    /// The policy in mode Manage that will replace the pods of this set.
    pub(super) fn managing_policy(&self, id: &WorkloadId) -> Option<Arc<Policy>> {
        let cache = self.policies.cache();
        let held = cache.namespace(&id.namespace)?;
        let set = held.set(id.kind.as_set()?, &id.name)?;
        held.shared_policies().find(|policy| policy.spec.mode == Mode::Manage && policy.targets(set)).cloned()
    }

    /// Returns whether that is news.
    pub(super) fn note_put_off(&self, id: &WorkloadId) -> bool {
        lock(&self.put_off).insert(id.clone())
    }

    /// When each restart that was put off may go, by the cache. One that waits costs no request.
    fn thaws(&self) -> Vec<(WorkloadId, Instant)> {
        let limits = self.policies.cache().limits();
        let mut thaws: Vec<(WorkloadId, Instant)> = Vec::new();
        lock(&self.put_off).retain(|id| {
            let put_off = self.put_off_under(limits.as_ref(), id, Timestamp::now());
            let thaws_at = put_off.as_ref().map_or(Some(Instant::now()), |put_off| put_off.until.map(instant_of));
            thaws.extend(thaws_at.map(|at| (id.clone(), at)));
            put_off.is_some()
        });
        thaws
    }

    /// Reserves one of this minute's restarts. If none is left, the error is the moment at which one will be.
    pub(super) fn reserve_restart(&self, now: Timestamp) -> Result<(), Timestamp> {
        let mut recent = lock(&self.recent);
        recent.retain(|restart| *restart + MINUTE > now);
        if recent.len() >= self.options.reload_max_per_minute.get() {
            return Err(recent[0] + MINUTE);
        }
        recent.push_back(now);
        Ok(())
    }

    /// Frees a reservation whose restart surely did not happen.
    pub(super) fn cancel_restart(&self) {
        lock(&self.recent).pop_back();
    }
}
