//! What the watches for configuration restarts keep. It says only when to reconcile: a reconcile reads live.
//!
//! The [`Workloads`] store holds an [`Interest`] for each workload, which is enough to tell which events concern it.
//! Of a ConfigMap or Secret nothing is kept: an event on one only gives a [`Change`].

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::ReloadOptions;
use super::annotations::is_relevant;
use super::record::RECORD_ANNOTATION;
use super::source::{SourceId, SourceKind};
use super::usage::references;
use super::wishes::Wishes;
use super::workload::{WorkloadId, WorkloadKind, template_annotations, template_in};
use crate::cluster::SMALL_PAGE_SIZE;
use crate::cluster::informer::Informer;
use crate::cluster::resource::{NAMESPACES, Resource, SECRET_PROVIDER_STATUSES};
use crate::cluster::slim::{Metadata, View};
use crate::cluster::store::{Store, Stored, Watches};
use crate::model::Labels;

/// Every workload that is watched.
#[derive(Default)]
pub struct Workloads {
    pub interests: BTreeMap<WorkloadId, Interest>,
    /// Filled only for `--namespace-selector`.
    pub namespaces: BTreeMap<String, Labels>,
    /// The class of each SecretProviderClassPodStatus, by its namespace and name.
    mounts: BTreeMap<(String, String), String>,
    pub watches: Watches,
}

impl Workloads {
    pub fn within<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = (&'a WorkloadId, &'a Interest)> {
        let first = WorkloadId { namespace: namespace.to_owned(), kind: WorkloadKind::ALL[0], name: String::new() };
        self.interests.range(first..).take_while(move |(id, _)| id.namespace == namespace)
    }
}

/// What a watch event has touched.
#[derive(Debug)]
pub enum Change {
    /// A source has changed, or a mount of a SecretProviderClass has.
    Source { namespace: String, source: SourceId },
    /// A workload's template or annotations have changed. `mattered` tells whether restarts concerned it before.
    Workload { id: WorkloadId, version: u64, mattered: bool },
    /// The labels of this namespace have changed.
    Namespace(String),
    /// A list has ended, or a watch has failed or recovered.
    Everything,
}

impl Store for Workloads {
    type Change = Change;
    const EVERYTHING: Change = Change::Everything;

    fn watches_mut(&mut self) -> &mut Watches {
        &mut self.watches
    }
}

/// Starts the watches that the options call for. A scope is one namespace, or all.
pub fn watch(informer: &Arc<Informer<Workloads>>, scopes: &[Option<String>], options: &ReloadOptions) {
    if options.scope.selects_namespaces() {
        informer.watch::<NamespaceView>(None);
    }
    for scope in scopes.iter().map(Option::as_deref) {
        // A policy may cover the configuration of any set.
        let is_needed = |kind: &WorkloadKind| kind.as_set().is_some() || options.reload_workloads.contains(kind);
        for kind in WorkloadKind::ALL.into_iter().filter(is_needed) {
            watch_workloads(informer, scope, kind);
        }
        for kind in SourceKind::ALL.into_iter().filter(|kind| options.reload_kinds.contains(kind)) {
            watch_sources(informer, scope, kind);
        }
    }
}

fn watch_workloads(informer: &Arc<Informer<Workloads>>, scope: Option<&str>, kind: WorkloadKind) {
    use WorkloadKind::{CronJob, DaemonSet, Deployment, Rollout, StatefulSet};
    match kind {
        Deployment => informer.watch::<WorkloadView<{ Deployment as usize }>>(scope),
        StatefulSet => informer.watch::<WorkloadView<{ StatefulSet as usize }>>(scope),
        DaemonSet => informer.watch::<WorkloadView<{ DaemonSet as usize }>>(scope),
        Rollout => informer.watch::<WorkloadView<{ Rollout as usize }>>(scope),
        CronJob => informer.watch::<WorkloadView<{ CronJob as usize }>>(scope),
    };
}

fn watch_sources(informer: &Arc<Informer<Workloads>>, scope: Option<&str>, kind: SourceKind) {
    use SourceKind::{ConfigMap, Secret, SecretProviderClass};
    match kind {
        ConfigMap => informer.watch::<SourceView<{ ConfigMap as usize }>>(scope),
        Secret => informer.watch::<SourceView<{ Secret as usize }>>(scope),
        SecretProviderClass => {
            informer.watch::<MountView>(scope);
            informer.watch::<SourceView<{ SecretProviderClass as usize }>>(scope)
        }
    };
}

/// What is kept of a workload.
#[derive(Clone, Debug)]
pub struct Interest {
    wishes: Wishes,
    referenced: Vec<SourceId>,
    has_record: bool,
    /// A hash of all that a reconcile goes by.
    fingerprint: u64,
    template_hash: u64,
    version: u64,
    /// The resource version of the write that last changed the template, if a watch saw that write.
    pub template_version: Option<u64>,
}

impl Interest {
    /// Whether a reconcile could have anything to do: a restart, a Warning, or a record to remove.
    pub fn matters(&self, auto_all: bool) -> bool {
        self.has_record || self.wishes.opts_in(auto_all) || !self.wishes.problems.is_empty()
    }

    /// Whether the workload references or lists this source.
    pub fn concerns(&self, source: &SourceId) -> bool {
        self.referenced.contains(source) || self.wishes.lists(source)
    }
}

/// A workload as its watch decodes it. `KIND` is an index into `WorkloadKind::ALL`.
#[derive(Clone, Debug)]
struct WorkloadView<const KIND: usize>(Interest);

/// Of a CronJob, the Jobs that run.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    active: Vec<IgnoredAny>,
}

impl<const KIND: usize> View for WorkloadView<KIND> {
    const RESOURCE: &'static Resource = WorkloadKind::ALL[KIND].resource();
    type Spec = Value;
    type Status = Status;

    fn of(mut metadata: Metadata, spec: Value, status: Status) -> Option<Self> {
        let template = template_in(&spec);
        let of_a_cron_job = (&spec["suspend"], &spec["concurrencyPolicy"], status.active.is_empty());
        metadata.annotations.retain(|key, _| key == RECORD_ANNOTATION || is_relevant(key));
        let mut referenced: Vec<_> = references(template).into_iter().map(|reference| reference.source).collect();
        referenced.sort_unstable();
        referenced.dedup();
        Some(Self(Interest {
            wishes: Wishes::read(&metadata.annotations, &template_annotations(template)),
            referenced,
            has_record: metadata.annotations.contains_key(RECORD_ANNOTATION),
            fingerprint: hash((&metadata.uid, template, &metadata.annotations, &metadata.labels, of_a_cron_job)),
            template_hash: hash(template),
            version: metadata.resource_version.parse().unwrap_or_default(),
            template_version: None,
        }))
    }
}

impl<const KIND: usize> Stored for WorkloadView<KIND> {
    type Store = Workloads;

    fn put(store: &mut Workloads, namespace: &str, name: &str, view: Option<Self>) -> Vec<Change> {
        let id = WorkloadId { namespace: namespace.to_owned(), kind: WorkloadKind::ALL[KIND], name: name.to_owned() };
        let old = store.interests.remove(&id);
        let unchanged = old.as_ref().map(|old| old.fingerprint) == view.as_ref().map(|new| new.0.fingerprint);
        let version = view.as_ref().map_or(0, |new| new.0.version);
        if let Some(Self(mut new)) = view {
            // A list may show a later version than that of the write that changed the template.
            let by_watch = store.watches.covering(Self::RESOURCE, namespace).is_some_and(|health| !health.listing);
            new.template_version = match &old {
                Some(old) if old.template_hash == new.template_hash => old.template_version,
                Some(_) if by_watch => Some(new.version),
                _ => None,
            };
            store.interests.insert(id.clone(), new);
        }
        if unchanged {
            return Vec::new();
        }
        vec![Change::Workload { id, version, mattered: old.is_some_and(|old| old.matters(false)) }]
    }

    fn names(store: &Workloads) -> Vec<(&str, &str)> {
        let of_this_kind = store.interests.keys().filter(|id| id.kind == WorkloadKind::ALL[KIND]);
        of_this_kind.map(|id| (id.namespace.as_str(), id.name.as_str())).collect()
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// A source, of which the server sends only the metadata. `KIND` is an index into `SourceKind::ALL`.
#[derive(Clone, Debug)]
struct SourceView<const KIND: usize>;

impl<const KIND: usize> View for SourceView<KIND> {
    const RESOURCE: &'static Resource = SourceKind::ALL[KIND].resource();
    const METADATA_ONLY: bool = true;
    const PAGE_SIZE: u32 = SMALL_PAGE_SIZE;
    type Spec = IgnoredAny;
    type Status = IgnoredAny;

    fn of(_: Metadata, _: IgnoredAny, _: IgnoredAny) -> Option<Self> {
        None
    }
}

impl<const KIND: usize> Stored for SourceView<KIND> {
    type Store = Workloads;

    fn put(_: &mut Workloads, namespace: &str, name: &str, _: Option<Self>) -> Vec<Change> {
        let source = SourceId { kind: SourceKind::ALL[KIND], name: name.to_owned() };
        vec![Change::Source { namespace: namespace.to_owned(), source }]
    }

    fn names(_: &Workloads) -> Vec<(&str, &str)> {
        Vec::new()
    }
}

/// A SecretProviderClassPodStatus.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct MountView {
    secret_provider_class_name: String,
}

impl View for MountView {
    const RESOURCE: &'static Resource = SECRET_PROVIDER_STATUSES;
    type Spec = IgnoredAny;
    type Status = Self;

    fn of(_: Metadata, _: IgnoredAny, status: Self) -> Option<Self> {
        Some(status)
    }
}

impl Stored for MountView {
    type Store = Workloads;

    fn put(store: &mut Workloads, namespace: &str, name: &str, view: Option<Self>) -> Vec<Change> {
        let key = (namespace.to_owned(), name.to_owned());
        let old = store.mounts.remove(&key);
        let new = view.map(|mount| mount.secret_provider_class_name);
        store.mounts.extend(new.clone().map(|class| (key, class)));
        let source = new.or(old).map(|name| SourceId { kind: SourceKind::SecretProviderClass, name });
        Vec::from_iter(source.map(|source| Change::Source { namespace: namespace.to_owned(), source }))
    }

    fn names(store: &Workloads) -> Vec<(&str, &str)> {
        store.mounts.keys().map(|(namespace, name)| (namespace.as_str(), name.as_str())).collect()
    }
}

/// The labels of a namespace.
#[derive(Clone, Debug)]
struct NamespaceView(Labels);

impl View for NamespaceView {
    const RESOURCE: &'static Resource = NAMESPACES;
    const METADATA_ONLY: bool = true;
    type Spec = IgnoredAny;
    type Status = IgnoredAny;

    fn of(metadata: Metadata, _: IgnoredAny, _: IgnoredAny) -> Option<Self> {
        Some(Self(metadata.labels))
    }
}

impl Stored for NamespaceView {
    type Store = Workloads;

    fn put(store: &mut Workloads, _: &str, name: &str, view: Option<Self>) -> Vec<Change> {
        let old = store.namespaces.remove(name);
        store.namespaces.extend(view.map(|Self(labels)| (name.to_owned(), labels)));
        if old.as_ref() == store.namespaces.get(name) { Vec::new() } else { vec![Change::Namespace(name.to_owned())] }
    }

    fn names(store: &Workloads) -> Vec<(&str, &str)> {
        store.namespaces.keys().map(|name| ("", name.as_str())).collect()
    }
}
