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

use super::annotations::{Wishes, is_relevant};
use super::record::RECORD_ANNOTATION;
use super::source::{SourceId, SourceKind};
use super::usage::references;
use super::workload::{WorkloadId, WorkloadKind, template_annotations};
use crate::cluster::SMALL_PAGE_SIZE;
use crate::cluster::informer::Informer;
use crate::cluster::resource::Resource;
use crate::cluster::slim::{Metadata, View};
use crate::cluster::store::{Store, Stored, Watches};

/// Every Deployment, StatefulSet and DaemonSet that is watched.
#[derive(Default)]
pub struct Workloads {
    pub interests: BTreeMap<WorkloadId, Interest>,
    pub watches: Watches,
}

/// What a watch event has touched.
#[derive(Debug)]
pub enum Change {
    /// A ConfigMap or Secret has changed.
    Source { namespace: String, source: SourceId },
    /// A workload's template or annotations have changed. `mattered` tells whether restarts concerned it before.
    Workload { id: WorkloadId, mattered: bool },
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

/// Watches the workloads, and these kinds of source, in one namespace or in all.
pub fn watch(informer: &Arc<Informer<Workloads>>, scope: Option<&str>, kinds: &[SourceKind]) {
    informer.watch::<WorkloadView<{ WorkloadKind::Deployment as usize }>>(scope);
    informer.watch::<WorkloadView<{ WorkloadKind::StatefulSet as usize }>>(scope);
    informer.watch::<WorkloadView<{ WorkloadKind::DaemonSet as usize }>>(scope);
    if kinds.contains(&SourceKind::ConfigMap) {
        informer.watch::<SourceView<{ SourceKind::ConfigMap as usize }>>(scope);
    }
    if kinds.contains(&SourceKind::Secret) {
        informer.watch::<SourceView<{ SourceKind::Secret as usize }>>(scope);
    }
}

/// What is kept of a workload.
#[derive(Clone, Debug)]
pub struct Interest {
    wishes: Wishes,
    referenced: Vec<SourceId>,
    has_record: bool,
    /// A hash of its UID, its template and the annotations that count.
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

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    template: Value,
}

impl<const KIND: usize> View for WorkloadView<KIND> {
    const RESOURCE: &'static Resource = WorkloadKind::ALL[KIND].resource();
    type Spec = Spec;
    type Status = IgnoredAny;

    fn of(mut metadata: Metadata, Spec { template }: Spec, _: IgnoredAny) -> Option<Self> {
        metadata.annotations.retain(|key, _| key == RECORD_ANNOTATION || is_relevant(key));
        let mut referenced: Vec<_> = references(&template).into_iter().map(|reference| reference.source).collect();
        referenced.sort_unstable();
        referenced.dedup();
        Some(Self(Interest {
            wishes: Wishes::read(&metadata.annotations, &template_annotations(&template)),
            referenced,
            has_record: metadata.annotations.contains_key(RECORD_ANNOTATION),
            fingerprint: hash((&metadata.uid, &template, &metadata.annotations)),
            template_hash: hash(&template),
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
        vec![Change::Workload { id, mattered: old.is_some_and(|old| old.matters(false)) }]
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

/// A ConfigMap or Secret, of which the server sends only the metadata. `KIND` is an index into `SourceKind::ALL`.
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
