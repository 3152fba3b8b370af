//! The loop: turns watch events and timers into passes, within the rate limits.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;
use tokio::time::Instant;
use tracing::{info, warn};

use super::ReloadOptions;
use super::key::Key;
use super::reconcile::{State, pass};
use super::workload::WorkloadId;
use crate::cluster::cache::Change;
use crate::cluster::watch::Watched;
use crate::cluster::{ApiError, Cluster, Writer};
use crate::telemetry::Metrics;

/// A pass holds the content of its resources, so this bounds memory too.
const CONCURRENCY: usize = 4;
/// A resource that is rewritten without end is read no more often than this.
const REST_BETWEEN_PASSES: Duration = Duration::from_millis(500);

pub struct Reloader {
    pub options: ReloadOptions,
    pub cluster: Cluster,
    pub writer: Writer,
    pub metrics: Arc<Metrics>,
    /// The operator's cache, to tell whether a set has a policy.
    pub policies: Arc<Watched>,
    /// Where the key is kept.
    pub home: String,
    pub scopes: Vec<Option<String>>,
    pub template_versions: Mutex<HashMap<WorkloadId, u64>>,
    /// The restarts of the last minute.
    pub recent: Mutex<VecDeque<Timestamp>>,
}

#[derive(Default)]
struct Entry {
    /// None while a pass has it.
    state: Option<State>,
    due: Option<Instant>,
    rested_at: Option<Instant>,
    failures: u32,
}

#[derive(Default)]
struct Agenda {
    entries: HashMap<WorkloadId, Entry>,
    queue: BTreeSet<(Instant, WorkloadId)>,
}

impl Agenda {
    fn wake(&mut self, id: &WorkloadId, at: Instant) {
        let entry = self
            .entries
            .entry(id.clone())
            .or_insert_with(|| Entry { state: Some(State::default()), ..Entry::default() });
        let at = entry.rested_at.map_or(at, |rested| rested.max(at));
        let at = entry.due.map_or(at, |due| due.min(at));
        if let Some(due) = entry.due.replace(at) {
            self.queue.remove(&(due, id.clone()));
        }
        self.queue.extend(entry.state.is_some().then(|| (at, id.clone())));
    }

    fn take_due(&mut self) -> Option<(WorkloadId, State)> {
        self.queue.first().filter(|(due, _)| *due <= Instant::now())?;
        let (_, id) = self.queue.pop_first()?;
        let entry = self.entries.get_mut(&id)?;
        entry.due = None;
        Some((id, entry.state.take()?))
    }

    fn give_back(&mut self, id: &WorkloadId, state: State, outcome: Result<Option<Timestamp>, ApiError>, exists: bool) {
        let Some(entry) = self.entries.get_mut(id) else { return };
        entry.failures = if outcome.is_ok() { 0 } else { entry.failures + 1 };
        let rest = REST_BETWEEN_PASSES * (1 << entry.failures.saturating_sub(1).min(6));
        (entry.state, entry.rested_at) = (Some(state), Some(Instant::now() + rest));
        let pause = match outcome {
            Ok(moment) => moment.map(|moment| moment.duration_since(Timestamp::now()).try_into().unwrap_or_default()),
            Err(error) => {
                if entry.failures == 2 {
                    warn!(
                        namespace = id.namespace,
                        kind = id.kind.resource().kind,
                        name = id.name,
                        "{error}; trying again"
                    );
                }
                Some(rest)
            }
        };
        match entry.due.take().into_iter().chain(pause.map(|pause| Instant::now() + pause)).min() {
            Some(at) => self.wake(id, at),
            None if !exists => _ = self.entries.remove(id),
            None => {}
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Reloader {
    /// Works until `stop` completes, and then lets the passes in flight finish.
    pub async fn run(&self, stop: impl Future<Output = ()>) {
        let mut stop = std::pin::pin!(stop);
        let key = tokio::select! {
            key = self.load_key() => key,
            () = &mut stop => return,
        };
        let (watched, mut changes) = Watched::new(self.cluster.clone());
        self.scopes.iter().for_each(|scope| watched.watch_for_reloads(scope.as_deref(), &self.options.reload_kinds));
        let (mut agenda, mut passes, mut announced) = (Agenda::default(), FuturesUnordered::new(), false);
        loop {
            while passes.len() < CONCURRENCY
                && let Some((id, mut state)) = agenda.take_due()
            {
                let key = &key;
                passes.push(async move { (pass(self, key, &id, &mut state).await, id, state) });
            }
            let next = agenda.queue.first().map(|(due, _)| *due).filter(|_| passes.len() < CONCURRENCY);
            tokio::select! {
                Some(change) = changes.recv() => {
                    self.affected(&watched, change).iter().for_each(|id| agenda.wake(id, Instant::now()));
                    if !announced && watched.cache().wholly_filled() {
                        announced = true;
                        info!("following ConfigMaps and Secrets");
                    }
                }
                Some((outcome, id, state)) = passes.next() => {
                    let exists = watched.cache().reloadable.contains_key(&id);
                    agenda.give_back(&id, state, outcome, exists);
                }
                () = tokio::time::sleep_until(next.unwrap_or_else(Instant::now)), if next.is_some() => {}
                () = &mut stop => break,
            }
        }
        passes.count().await;
    }

    async fn load_key(&self) -> Key {
        let mut said = String::new();
        loop {
            match Key::load(&self.cluster, &self.writer, &self.home).await {
                Ok(key) => return key,
                Err(error) if error != said => {
                    warn!("no key for configuration digests: {error}; trying again until it works");
                    said = error;
                }
                Err(_) => {}
            }
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
    }

    fn affected(&self, watched: &Watched, change: Change) -> Vec<WorkloadId> {
        let cache = watched.cache();
        let followed = cache.reloadable.iter().filter(|(_, interest)| interest.matters(self.options.auto_reload_all));
        match change {
            Change::Source { namespace, source } => {
                let concerned =
                    followed.filter(|(id, interest)| id.namespace == namespace && interest.concerns(&source));
                concerned.map(|(id, _)| id.clone()).collect()
            }
            Change::Reloadable { id, mattered } => {
                let interest =
                    cache.reloadable.get(&id).filter(|interest| interest.matters(self.options.auto_reload_all));
                match interest.and_then(|interest| interest.template_version) {
                    Some(version) => lock(&self.template_versions).insert(id.clone(), version),
                    None => lock(&self.template_versions).remove(&id),
                };
                (interest.is_some() || mattered).then_some(id).into_iter().collect()
            }
            // A list tells of no single change, so after one everything is looked at.
            _ => followed.map(|(id, _)| id.clone()).collect(),
        }
    }

    pub(super) fn template_version(&self, id: &WorkloadId) -> Option<u64> {
        lock(&self.template_versions).get(id).copied()
    }

    /// One of this minute's restarts, or the moment at which one is free.
    pub(super) fn take_slot(&self, now: Timestamp) -> Result<(), Timestamp> {
        let (mut recent, minute) = (lock(&self.recent), Duration::from_secs(60));
        recent.retain(|restart| *restart + minute > now);
        if recent.len() >= self.options.reload_max_per_minute.get() {
            return Err(recent[0] + minute);
        }
        recent.push_back(now);
        Ok(())
    }

    pub(super) fn return_slot(&self) {
        lock(&self.recent).pop_back();
    }
}
