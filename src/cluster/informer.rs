//! Keeps a store up to date through watches that outlast any failure.
//!
//! An [`Informer`] owns one [`Store`], and sends what changes in it down a channel. Each [`Watch`] is a task that lists
//! one resource and then watches it, from where it left off. Its scope is one namespace, or all of them if that is `None`.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::StreamExt;
use kube::ResourceExt;
use kube::api::WatchEvent;
use tokio::sync::{Notify, mpsc};
use tokio::task::AbortHandle;
use tracing::{info, warn};

use super::feed::LONGEST_WATCH;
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
/// A watch that ends sooner is opened again only after a pause.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);
/// The server may accept a watch and then refuse it in its first event, so a failure ends only after this.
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

    /// Sends a change that no watch of its own has brought.
    pub fn announce(&self, change: S::Change) {
        // Nobody listens during shutdown.
        let _ = self.changes.send(change);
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

/// Where a watch goes on after a failure.
enum Position {
    /// At a page of a list. The first has no token.
    Listing { token: Option<String>, listed: Listed },
    /// The store has all that happened up to this resource version.
    Watching(String),
}

impl Position {
    fn start() -> Self {
        Self::Listing { token: None, listed: Listed::default() }
    }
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
    async fn run(self) {
        let mut pauses = PAUSES.build();
        let mut position = Position::start();
        loop {
            let started = Instant::now();
            let Err(error) = self.advance(&mut position).await else { continue };
            if is_dead_end(&error) {
                position = Position::start();
            }
            if started.elapsed() > STEADY_AFTER {
                pauses = PAUSES.build();
            }
            // The pause comes on top, so that watches which were throttled together do not return together.
            let pause = error.retry_after().unwrap_or_default() + pauses.next().unwrap_or(LONGEST_PAUSE);
            self.report(error);
            tokio::time::sleep(pause).await;
        }
    }

    /// Makes one request, and moves the position past what it has brought.
    async fn advance(&self, position: &mut Position) -> Result<(), ApiError> {
        match position {
            Position::Listing { token, listed } => {
                if let Some(version) = self.list_a_page(token, listed).await? {
                    *position = Position::Watching(version);
                }
            }
            Position::Watching(version) => {
                let earliest_next = tokio::time::Instant::now() + SHORTEST_WATCH;
                self.follow(version).await?;
                tokio::time::sleep_until(earliest_next).await;
            }
        }
        Ok(())
    }

    /// Gives the list's resource version after its last page.
    async fn list_a_page(&self, token: &mut Option<String>, listed: &mut Listed) -> Result<Option<String>, ApiError> {
        self.health(&mut self.informer.store()).listing = true;
        let page = self.informer.cluster.page::<T>(self.scope.as_deref(), token.clone()).await?;
        let version = page.version();
        let mut objects = Vec::new();
        *token = page.append_to(&mut objects);
        for object in objects {
            self.add_listed(object, listed);
        }
        if token.is_some() {
            return Ok(None);
        }
        let version = version.ok_or_else(no_version)?;
        self.finish_list(listed);
        Ok(Some(version))
    }

    /// Follows one watch to its end.
    async fn follow(&self, version: &mut String) -> Result<(), ApiError> {
        let mut events = self.informer.cluster.events::<T>(self.scope.as_deref(), version).await?;
        let mut recovering = self.health(&mut self.informer.store()).error.is_some();
        loop {
            let timeout = if recovering { WATCH_ACCEPTED_AFTER } else { LONGEST_WATCH };
            match tokio::time::timeout(timeout, events.next()).await {
                Ok(Some(event)) => *version = self.apply(event?)?,
                Err(_) if recovering => {}
                Ok(None) | Err(_) => return Ok(()),
            }
            // The watch has not been refused: it has brought an event, or has been quiet.
            if std::mem::take(&mut recovering) {
                self.recover();
            }
        }
    }

    /// Gives the event's resource version.
    fn apply(&self, event: WatchEvent<Slim<T>>) -> Result<String, ApiError> {
        let version = match event {
            WatchEvent::Added(mut object) | WatchEvent::Modified(mut object) => {
                let view = object.view.take();
                self.put(&object, view);
                object.resource_version()
            }
            WatchEvent::Deleted(object) => {
                self.put(&object, None);
                object.resource_version()
            }
            WatchEvent::Bookmark(bookmark) => Some(bookmark.metadata.resource_version),
            WatchEvent::Error(status) => {
                return Err(ApiError::from_status(&status, T::RESOURCE.within(self.scope.as_deref()).access("watch")));
            }
        };
        version.filter(|version| !version.is_empty()).ok_or_else(no_version)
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

    /// A role may allow the list and not the watch, so a list alone does not end a failure.
    fn finish_list(&self, listed: &Listed) {
        let mut store = self.informer.store();
        self.remove_unlisted(&mut store, listed);
        let health = self.health(&mut store);
        health.filled = true;
        health.listing = false;
        drop(store);
        self.announce(vec![T::Store::EVERYTHING]);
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
            self.informer.announce(change);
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
        } else if error.is_not_found() {
            warn!(resource, "the {} CRD is not installed; it is followed once it is there", T::RESOURCE.kind);
        } else {
            warn!(resource, "{error}; trying again until it works");
        }
    }
}

/// Whether going on from the same position can never work. A reply that can't be read would only come again.
fn is_dead_end(error: &ApiError) -> bool {
    error.code() == Some(410) || matches!(error, ApiError::Unreadable(_))
}

fn no_version() -> ApiError {
    ApiError::Unreadable("it has no resource version".into())
}
