//! Keeps a store up to date through watches that outlast any failure.
//!
//! An [`Informer`] owns one [`Store`], and sends what changes in it down a channel. Each [`Watch`] is a task that lists
//! one resource and then watches it. Its scope is one namespace, or all of them if that is `None`.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::StreamExt;
use kube::runtime::watcher::{self, Event};
use tokio::sync::{Notify, mpsc};
use tokio::task::AbortHandle;
use tracing::{info, warn};

use super::resource::POLICIES;
use super::slim::Slim;
use super::store::{Changes, Health, Store, Stored};
use super::{ApiError, Cluster};
use crate::reconcile::LASTING_REFUSAL;

const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// The pauses between tries. Jitter may double one, so they stop growing at half of the longest.
const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(200))
    .with_max_delay(Duration::from_millis(2500))
    .with_jitter()
    .without_max_times();
/// A watch that fails after this long was working, so its pauses start short again.
const STEADY_AFTER: Duration = Duration::from_secs(10);
/// The client has no read timeout of its own, and the watcher's only covers the watch.
const LIST_TIMEOUT: Duration = Duration::from_secs(75);
/// A role may allow the list and not the watch, so a list alone does not end a failure.
const WATCH_ACCEPTED_AFTER: Duration = Duration::from_millis(500);

/// A store, with the watches behind it.
pub struct Informer<S: Store> {
    cluster: Cluster,
    store: Mutex<S>,
    changes: mpsc::UnboundedSender<S::Change>,
}

impl<S: Store> Informer<S> {
    /// Starts with an empty store and no watch.
    pub fn new(cluster: Cluster) -> (Arc<Self>, mpsc::UnboundedReceiver<S::Change>) {
        let (changes, receiver) = mpsc::unbounded_channel();
        (Arc::new(Self { cluster, store: Mutex::default(), changes }), receiver)
    }

    /// Locks the store. Every watch waits while it is locked.
    pub fn store(&self) -> MutexGuard<'_, S> {
        self.store.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts a watch, which runs until it is aborted.
    pub fn watch<T: Stored<Store = S>>(self: &Arc<Self>, scope: Option<&str>) -> AbortHandle {
        self.watch_and_signal::<T>(scope, None)
    }

    /// Starts a watch that also wakes those who wait on `signal`, after each change.
    pub(super) fn watch_and_signal<T: Stored<Store = S>>(
        self: &Arc<Self>,
        scope: Option<&str>,
        signal: Option<Arc<Notify>>,
    ) -> AbortHandle {
        self.store().watches_mut().entry(T::RESOURCE, scope).listing = true;
        let watch = Watch::<T> { informer: self.clone(), scope: scope.map(str::to_owned), signal };
        tokio::spawn(watch.run()).abort_handle()
    }
}

/// The task that follows one resource in one scope.
struct Watch<T: Stored> {
    informer: Arc<Informer<T::Store>>,
    scope: Option<String>,
    signal: Option<Arc<Notify>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Listing,
    /// The list after a failure has worked. The watch has yet to show that it does too.
    Recovering,
    Watching,
}

/// The objects that the present list has shown. Hashes stand for the names, so a list needs no second copy of the
/// store.
#[derive(Default)]
struct Listed {
    hasher: RandomState,
    hashes: HashSet<u64>,
}

impl Listed {
    fn insert(&mut self, namespace: &str, name: &str) {
        self.hashes.insert(self.hasher.hash_one((namespace, name)));
    }

    fn contains(&self, namespace: &str, name: &str) -> bool {
        self.hashes.contains(&self.hasher.hash_one((namespace, name)))
    }
}

impl<T: Stored> Watch<T> {
    /// Any failure starts over with a list. That also shows when the failure has passed, which a quiet watch would not.
    async fn run(self) {
        let mut pauses = PAUSES.build();
        loop {
            let started = Instant::now();
            let error = self.run_until_failure().await;
            self.report(error);
            if started.elapsed() > STEADY_AFTER {
                pauses = PAUSES.build();
            }
            tokio::time::sleep(pauses.next().unwrap_or(LONGEST_PAUSE)).await;
        }
    }

    async fn run_until_failure(&self) -> ApiError {
        let mut events = watcher::watcher(self.api(), Self::config()).boxed();
        let mut listed = Listed::default();
        let mut phase = Phase::Listing;
        loop {
            let timeout = match phase {
                Phase::Listing => LIST_TIMEOUT,
                Phase::Recovering => WATCH_ACCEPTED_AFTER,
                Phase::Watching => Duration::MAX,
            };
            let event = match tokio::time::timeout(timeout, events.next()).await {
                Ok(Some(Ok(event))) => Some(event),
                Ok(Some(Err(error))) => return self.classify(&error),
                Err(_) if phase != Phase::Listing => None,
                Ok(None) | Err(_) => return ApiError::Unreachable("a list went unanswered".into()),
            };
            // The watch has not been refused: it has brought an event, or has been quiet.
            if phase == Phase::Recovering {
                self.recover();
                phase = Phase::Watching;
            }
            match event {
                Some(Event::Init) => {
                    phase = Phase::Listing;
                    self.health(&mut self.informer.store()).listing = true;
                }
                Some(Event::InitApply(object)) => self.add_listed(object, &mut listed),
                Some(Event::InitDone) => phase = self.finish_list(&std::mem::take(&mut listed)),
                Some(Event::Apply(mut object)) => {
                    let view = object.view.take();
                    self.put(&object, view);
                }
                Some(Event::Delete(object)) => self.put(&object, None),
                None => {}
            }
        }
    }

    fn api(&self) -> kube::Api<Slim<T>> {
        let client = self.informer.cluster.client.clone();
        match &self.scope {
            Some(namespace) => kube::Api::namespaced_with(client, namespace, &()),
            None => kube::Api::all_with(client, &()),
        }
    }

    fn config() -> watcher::Config {
        let config = watcher::Config::default().page_size(T::PAGE_SIZE);
        if T::LABELS.is_empty() { config } else { config.labels(T::LABELS) }
    }

    fn health<'a>(&self, store: &'a mut T::Store) -> &'a mut Health {
        store.watches_mut().entry(T::RESOURCE, self.scope.as_deref())
    }

    fn put(&self, object: &Slim<T>, view: Option<T>) {
        let changes = T::put(&mut self.informer.store(), object.namespace(), object.name(), view);
        self.announce(changes);
    }

    /// Announces nothing, since the end of the list announces everything.
    fn add_listed(&self, mut object: Slim<T>, listed: &mut Listed) {
        let Some(view) = object.view.take() else { return };
        listed.insert(object.namespace(), object.name());
        T::put(&mut self.informer.store(), object.namespace(), object.name(), Some(view));
    }

    /// Returns the phase that follows the list.
    fn finish_list(&self, listed: &Listed) -> Phase {
        let mut store = self.informer.store();
        self.remove_unlisted(&mut store, listed);
        let health = self.health(&mut store);
        health.filled = true;
        health.listing = false;
        let phase = if health.error.is_some() { Phase::Recovering } else { Phase::Watching };
        drop(store);
        self.announce(vec![T::Store::EVERYTHING]);
        phase
    }

    /// A new list brings no Delete event for what has gone since the last watch.
    fn remove_unlisted(&self, store: &mut T::Store, listed: &Listed) {
        let mut gone = Vec::new();
        for (namespace, name) in T::names(store) {
            let in_scope = self.scope.as_deref().is_none_or(|scope| scope == namespace);
            if in_scope && !listed.contains(namespace, name) {
                gone.push((namespace.to_owned(), name.to_owned()));
            }
        }
        for (namespace, name) in gone {
            T::put(store, &namespace, &name, None);
        }
    }

    fn recover(&self) {
        self.health(&mut self.informer.store()).error = None;
        info!(resource = T::RESOURCE.plural, "watching again");
        self.announce(vec![T::Store::EVERYTHING]);
    }

    fn announce(&self, changes: Changes<T::Store>) {
        for change in changes {
            // Nobody listens during shutdown.
            let _ = self.informer.changes.send(change);
        }
        if let Some(signal) = &self.signal {
            signal.notify_waiters();
        }
    }

    /// Logs a failure once, however long it lasts. Announces it when it is new, and again when it proves to last.
    fn report(&self, error: ApiError) {
        let repeats = self.health(&mut self.informer.store()).fail(error.clone());
        if repeats == 0 {
            Self::log(&error);
        }
        if repeats == 0 || repeats == LASTING_REFUSAL {
            self.announce(vec![T::Store::EVERYTHING]);
        }
    }

    fn log(error: &ApiError) {
        let resource = T::RESOURCE.plural;
        if error.code() == Some(410) {
            info!(resource, "the watch has expired; listing again");
        } else if error.is_not_found() && T::RESOURCE == POLICIES {
            warn!(
                "the RolloutPolicy CRD is not installed; waiting for: ondelete crd | kubectl apply --server-side -f -"
            );
        } else {
            warn!(resource, "{error}; trying again until it works");
        }
    }

    fn classify(&self, error: &watcher::Error) -> ApiError {
        let access = |verb: &str| T::RESOURCE.within(self.scope.as_deref()).access(verb);
        match error {
            watcher::Error::InitialListFailed(error) => ApiError::from_kube(error, access("list")),
            watcher::Error::WatchStartFailed(error) | watcher::Error::WatchFailed(error) => {
                ApiError::from_kube(error, access("watch"))
            }
            watcher::Error::WatchError(status) => ApiError::from_status(status, access("watch")),
            watcher::Error::NoResourceVersion => ApiError::Unreadable(error.to_string()),
        }
    }
}
