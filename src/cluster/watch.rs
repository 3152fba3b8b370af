//! Watches that fill the cache, and outlast any failure.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use futures::StreamExt;
use kube::runtime::watcher::{self, Event};
use tokio::sync::{Notify, mpsc};
use tokio::task::AbortHandle;
use tracing::{info, warn};

use super::cache::{Cache, Cached, Change, LASTING_REFUSAL};
use super::resource::POLICIES;
use super::slim::{Budget, DaemonSet, Node, Reloadable, Revision, Slim, StatefulSet, Touched};
use super::{ApiError, Cluster};
use crate::model::{PodView, Policy};
use crate::reload::source::SourceKind;

const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const LIST_TIMEOUT: Duration = Duration::from_secs(75);
/// A role may allow the list and not the watch, so a list alone does not end a failure.
const WATCH_ACCEPTED_AFTER: Duration = Duration::from_millis(500);

/// The cache, with the watches behind it.
pub struct Watched {
    cluster: Cluster,
    cache: Mutex<Cache>,
    node_watch: Mutex<Option<AbortHandle>>,
    changes: mpsc::UnboundedSender<Change>,
    /// Signalled after any policy has changed in the cache.
    pub policy_changed: Notify,
}

impl Watched {
    pub fn new(cluster: Cluster) -> (Arc<Self>, mpsc::UnboundedReceiver<Change>) {
        let (changes, receiver) = mpsc::unbounded_channel();
        (
            Arc::new(Self {
                cluster,
                cache: Mutex::default(),
                node_watch: Mutex::default(),
                changes,
                policy_changed: Notify::new(),
            }),
            receiver,
        )
    }

    pub fn cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts all that the operator needs, in one namespace or in all.
    pub fn watch_everything(self: &Arc<Self>, scope: Option<&str>) {
        self.watch_policies(scope);
        self.watch_workloads(scope);
        self.watch_daemon_sets(scope);
        self.watch::<Budget>(scope);
    }

    pub fn watch_daemon_sets(self: &Arc<Self>, scope: Option<&str>) {
        self.watch::<DaemonSet>(scope);
        self.watch::<Revision>(scope);
    }

    /// For a `Watched` of its own: these share their resources with the operator's.
    pub fn watch_for_reloads(self: &Arc<Self>, scope: Option<&str>, kinds: &[SourceKind]) {
        self.watch::<Reloadable<0>>(scope);
        self.watch::<Reloadable<1>>(scope);
        self.watch::<Reloadable<2>>(scope);
        kinds.contains(&SourceKind::ConfigMap).then(|| self.watch::<Touched<false>>(scope));
        kinds.contains(&SourceKind::Secret).then(|| self.watch::<Touched<true>>(scope));
    }

    /// Nodes are watched only while some policy needs them.
    pub fn watch_nodes_if_needed(self: &Arc<Self>) {
        let needed =
            self.cache().namespaces().flat_map(|held| held.policies()).any(|policy| policy.spec.topology_key.is_some());
        let mut watch = self.node_watch.lock().unwrap_or_else(PoisonError::into_inner);
        if needed {
            watch.get_or_insert_with(|| self.watch::<Node>(None));
        } else if let Some(watch) = watch.take() {
            watch.abort();
            self.cache().forget_nodes();
        }
    }

    pub fn watch_policies(self: &Arc<Self>, scope: Option<&str>) {
        self.watch::<Policy>(scope);
    }

    pub fn watch_workloads(self: &Arc<Self>, scope: Option<&str>) {
        self.watch::<StatefulSet>(scope);
        self.watch::<PodView>(scope);
    }

    fn watch<T: Cached>(self: &Arc<Self>, scope: Option<&str>) -> AbortHandle {
        self.cache().health_mut(T::RESOURCE, scope).listing = true;
        let (watched, scope) = (self.clone(), scope.map(str::to_owned));
        tokio::spawn(async move { watched.follow::<T>(scope.as_deref()).await }).abort_handle()
    }

    async fn follow<T: Cached>(&self, scope: Option<&str>) {
        let client = self.cluster.client.clone();
        let api: kube::Api<Slim<T>> = match scope {
            Some(namespace) => kube::Api::namespaced_with(client, namespace, &()),
            None => kube::Api::all_with(client, &()),
        };
        let mut pause = SHORTEST_PAUSE;
        loop {
            // Any failure starts over with a list. That also shows when the failure has passed, which a quiet watch would not.
            let started = Instant::now();
            let error = self.follow_until_failure(api.clone(), scope).await;
            self.report::<T>(scope, error);
            pause = if started.elapsed() > LONGEST_PAUSE * 2 { SHORTEST_PAUSE } else { (pause * 2).min(LONGEST_PAUSE) };
            tokio::time::sleep(pause).await;
        }
    }

    async fn follow_until_failure<T: Cached>(&self, api: kube::Api<Slim<T>>, scope: Option<&str>) -> ApiError {
        let label_selector = Some(T::LABELS.to_owned()).filter(|labels| !labels.is_empty());
        let config = watcher::Config { label_selector, ..watcher::Config::default() }.page_size(T::PAGE_SIZE);
        let mut events = watcher::watcher(api, config).boxed();
        // Hashes stand for the names: a relist then needs no second copy of the cache.
        let (hasher, mut listed) = (RandomState::new(), HashSet::<u64>::new());
        let (mut listing, mut recovering) = (true, false);
        loop {
            // The client has no read timeout of its own, and the watcher's only covers the watch.
            let patience = if listing {
                LIST_TIMEOUT
            } else if recovering {
                WATCH_ACCEPTED_AFTER
            } else {
                Duration::MAX
            };
            let next = tokio::time::timeout(patience, events.next()).await;
            if !listing && !matches!(next, Ok(Some(Err(_)))) && std::mem::take(&mut recovering) {
                self.cache().health_mut(T::RESOURCE, scope).error = None;
                info!(resource = T::RESOURCE.plural, "watching again");
                self.announce::<T>(vec![Change::Everything]);
            }
            let event = match next {
                Err(_) if !listing => continue,
                Ok(Some(Ok(event))) => event,
                Ok(Some(Err(error))) => return classify::<T>(&error, scope),
                Ok(None) | Err(_) => return ApiError::Unreachable("a list went unanswered".into()),
            };
            let mut cache = self.cache();
            let changes = match event {
                Event::Init => {
                    listing = true;
                    cache.health_mut(T::RESOURCE, scope).listing = true;
                    continue;
                }
                Event::InitApply(mut object) => {
                    if let Some(view) = object.view.take() {
                        listed.insert(hasher.hash_one((object.namespace(), object.name())));
                        T::put(&mut cache, object.namespace(), object.name(), Some(view));
                    }
                    continue;
                }
                Event::InitDone => {
                    let listed = std::mem::take(&mut listed);
                    cache.sweep::<T>(scope, |namespace, name| listed.contains(&hasher.hash_one((namespace, name))));
                    listing = false;
                    let health = cache.health_mut(T::RESOURCE, scope);
                    (health.filled, health.listing) = (true, false);
                    recovering = health.error.is_some();
                    vec![Change::Everything]
                }
                Event::Apply(mut object) => {
                    let view = object.view.take();
                    T::put(&mut cache, object.namespace(), object.name(), view)
                }
                Event::Delete(object) => T::put(&mut cache, object.namespace(), object.name(), None),
            };
            drop(cache);
            self.announce::<T>(changes);
        }
    }

    fn announce<T: Cached>(&self, changes: Vec<Change>) {
        for change in changes {
            // Nobody listens during shutdown.
            let _ = self.changes.send(change);
        }
        if T::RESOURCE == POLICIES {
            self.policy_changed.notify_waiters();
        }
    }

    /// Logs a failure once, however long it lasts.
    fn report<T: Cached>(&self, scope: Option<&str>, error: ApiError) {
        let repeats = {
            let mut cache = self.cache();
            let health = cache.health_mut(T::RESOURCE, scope);
            let same =
                health.error.replace(error.clone()).is_some_and(|earlier| earlier.to_string() == error.to_string());
            health.repeats = if same { health.repeats.saturating_add(1) } else { 0 };
            health.repeats
        };
        if repeats == LASTING_REFUSAL {
            self.announce::<T>(vec![Change::Everything]);
        }
        if repeats > 0 {
            return;
        }
        let resource = T::RESOURCE.plural;
        match &error {
            error if error.code() == Some(410) => info!(resource, "the watch has expired; listing again"),
            error if error.is_not_found() && T::RESOURCE == POLICIES => {
                warn!(
                    "the RolloutPolicy CRD is not installed; waiting for: ondelete crd | kubectl apply --server-side -f -"
                );
            }
            error => warn!(resource, "{error}; trying again until it works"),
        }
        self.announce::<T>(vec![Change::Everything]);
    }
}

fn classify<T: Cached>(error: &watcher::Error, scope: Option<&str>) -> ApiError {
    let access = |verb: &str| T::RESOURCE.within(scope).access(verb);
    match error {
        watcher::Error::InitialListFailed(error) => ApiError::from_kube(error, access("list")),
        watcher::Error::WatchStartFailed(error) | watcher::Error::WatchFailed(error) => {
            ApiError::from_kube(error, access("watch"))
        }
        watcher::Error::WatchError(status) => ApiError::from_status(status, access("watch")),
        watcher::Error::NoResourceVersion => ApiError::Unreadable(error.to_string()),
    }
}
