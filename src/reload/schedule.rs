//! The loop of the [`Reloader`]: it turns watch events and timers into reconciles, within the rate limits.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;
use tokio::sync::OnceCell;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::Instant;
use tracing::{info, warn};

use super::ReloadOptions;
use super::key::{Key, KeyError};
use super::line::Line;
use super::queue::{Queue, instant_of};
use super::reconcile::reconcile;
use super::store::{self, Change, Interest, Workloads};
use super::workload::WorkloadId;
use crate::api::Mode;
use crate::cluster::informer::Informer;
use crate::cluster::watch::Watched;
use crate::cluster::{ApiError, Cluster, Writer};
use crate::model::Policy;
use crate::telemetry::Metrics;

/// A reconcile holds the content of its sources, so this bounds memory too.
const CONCURRENCY: usize = 4;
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
    home: String,
    key: OnceCell<Key>,
    pub(super) informer: Arc<Informer<Workloads>>,
    changes: tokio::sync::Mutex<UnboundedReceiver<Change>>,
    /// For each workload, the resource version of the write that last changed its template, if a watch saw that.
    template_versions: Mutex<HashMap<WorkloadId, u64>>,
    line: Mutex<Line>,
    /// The workloads whose restart a freeze has put off.
    put_off: Mutex<HashSet<WorkloadId>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Reloader {
    /// It asks nothing of the cluster until it runs.
    pub fn new(
        options: ReloadOptions,
        cluster: Cluster,
        writer: Writer,
        metrics: Arc<Metrics>,
        policies: Arc<Watched>,
        home: String,
    ) -> Self {
        let (informer, changes) = Informer::new(cluster.clone());
        Self {
            line: Mutex::new(Line::new(options.reload_max_per_minute.get())),
            options,
            cluster,
            writer,
            metrics,
            policies,
            home,
            key: OnceCell::new(),
            informer,
            changes: changes.into(),
            template_versions: Mutex::default(),
            put_off: Mutex::default(),
        }
    }

    /// Works until `stop` completes, and then lets the reconciles in flight finish. A scope is one namespace, or all.
    pub async fn run(&self, scopes: &[Option<String>], stop: impl Future<Output = ()>) {
        let mut stop = std::pin::pin!(stop);
        let key = tokio::select! {
            Some(key) = self.wait_for_key() => key,
            () = &mut stop => return,
        };
        store::watch(&self.informer, scopes, &self.options);
        let mut changes = self.changes.lock().await;
        let mut queue = Queue::new(&self.options);
        let mut running = FuturesUnordered::new();
        let mut announced = false;
        loop {
            while running.len() < CONCURRENCY
                && let Some((id, mut state)) = queue.take_due(&mut self.line())
            {
                running.push(async move {
                    let outcome = reconcile(self, key, &id, &mut state).await;
                    (id, state, outcome)
                });
            }
            for id in self.line().call(Timestamp::now()) {
                queue.wake(&id, Instant::now());
            }
            let next_due = queue.next_due().filter(|_| running.len() < CONCURRENCY);
            let next = next_due.into_iter().chain(self.line().next_call().map(instant_of)).min();
            tokio::select! {
                Some(change) = changes.recv() => {
                    let workloads = self.informer.store();
                    self.tell_policies(&workloads, &change);
                    self.follow(&workloads, change, &mut queue);
                    if !announced && has_started(&workloads) {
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
                    let exists = self.informer.store().interests.contains_key(&id);
                    queue.give_back(&id, state, outcome, exists, &mut self.line());
                }
                () = tokio::time::sleep_until(next.unwrap_or_else(Instant::now)), if next.is_some() => {}
                () = &mut stop => break,
            }
        }
        while running.next().await.is_some() {}
    }

    /// Reads the key or creates it, once.
    pub(super) async fn key(&self) -> Result<&Key, KeyError> {
        self.key.get_or_try_init(|| Key::load(&self.cluster, &self.writer, &self.home)).await
    }

    /// Tries until it works, and logs a failure once however long it lasts.
    async fn wait_for_key(&self) -> Option<&Key> {
        let mut logged = String::new();
        let tries = (|| self.key()).retry(KEY_RETRIES).notify(|error, _| {
            if error.to_string() != logged {
                warn!("no key for configuration digests: {error}; trying again until it works");
                logged = error.to_string();
            }
        });
        tries.await.ok()
    }

    /// Tells the queue of each workload that a change concerns.
    fn follow(&self, workloads: &Workloads, change: Change, queue: &mut Queue) {
        let is_followed = |(id, interest): &(&WorkloadId, &Interest)| {
            interest.matters(self.options.follows_all(id.kind)) && self.is_in_scope(workloads, id)
        };
        match change {
            Change::Source { namespace, source } => {
                let concerned = workloads.within(&namespace).filter(|(_, interest)| interest.concerns(&source));
                let now = Timestamp::now();
                for (id, _) in concerned.filter(is_followed) {
                    queue.source_changed(id, &source, now);
                }
            }
            Change::Workload { id, version, mattered } => {
                let followed = workloads.interests.get_key_value(&id).filter(is_followed);
                self.note_template_version(&id, followed.and_then(|(_, interest)| interest.template_version));
                if followed.is_some() || mattered {
                    queue.workload_changed(&id, version);
                }
            }
            Change::Namespace(name) => {
                for (id, _) in workloads.within(&name).filter(is_followed) {
                    queue.wake(id, Instant::now());
                }
            }
            Change::Everything => {
                for (id, _) in workloads.interests.iter().filter(is_followed) {
                    queue.wake(id, Instant::now());
                }
            }
        }
    }

    fn is_in_scope(&self, workloads: &Workloads, id: &WorkloadId) -> bool {
        let labels = workloads.namespaces.get(&id.namespace);
        self.options.reload_workloads.contains(&id.kind) && self.options.scope.has_namespace(&id.namespace, labels)
    }

    /// Whether the flags let the workload be written to. Another installation may serve one that they don't.
    pub(super) fn serves(&self, id: &WorkloadId) -> bool {
        self.is_in_scope(&self.informer.store(), id)
    }

    pub(super) fn line(&self) -> MutexGuard<'_, Line> {
        lock(&self.line)
    }

    fn note_template_version(&self, id: &WorkloadId, version: Option<u64>) {
        let mut versions = lock(&self.template_versions);
        match version {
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
}

/// Whether every kind has been listed, but for those whose CRD is missing.
fn has_started(workloads: &Workloads) -> bool {
    workloads
        .watches
        .iter()
        .all(|(_, health)| health.filled || health.error.as_ref().is_some_and(ApiError::is_not_found))
}
