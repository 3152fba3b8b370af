//! What a set follows under a policy that covers `Config`, and what is found there. Pure.
//!
//! Such a set follows all that it references or lists, with no annotation. Exclusions and `ignore` count as they do
//! for any workload. The flags that narrow reloads do not: a policy that left a resource out would say Ready in error.

use std::collections::{BTreeMap, BTreeSet};

use super::content::{self, Lack};
use super::key::Key;
use super::record::Item;
use super::source::{Source, SourceId, SourceKind};
use super::usage::Reference;
use super::wishes::Wishes;
use super::workload::{Workload, WorkloadId};
use crate::model::{ResourceReading, SetReading};

/// One set, as far as it has been read.
pub struct CoveredSet {
    id: WorkloadId,
    wishes: Wishes,
    references: Vec<Reference>,
    /// The sources that it follows, and those without which a new pod could not start.
    pub sources: BTreeSet<SourceId>,
    resources: BTreeMap<Item, ResourceReading>,
    missing: Option<String>,
    unreadable: Option<String>,
}

impl CoveredSet {
    /// `others` are sources that one of its expressions may match.
    pub fn new(id: WorkloadId, workload: &Workload, others: impl Iterator<Item = SourceId>) -> Self {
        let wishes = workload.wishes();
        let references = workload.references();
        let needed = references.iter().filter(|reference| !reference.optional || !wishes.excludes(&reference.source));
        let listed = wishes.named().chain(others).filter(|source| wishes.lists(source) && !wishes.excludes(source));
        let all = needed.map(|reference| reference.source.clone()).chain(listed);
        let sources = all.filter(|source| SourceKind::BUILT_IN.contains(&source.kind)).collect();
        Self { id, wishes, references, sources, resources: BTreeMap::new(), missing: None, unreadable: None }
    }

    /// How many resources and keys it may follow.
    pub fn size(&self) -> usize {
        self.sources.iter().map(|source| self.items(source).len()).sum()
    }

    /// The items of one source, each with the containers that consume it. A listed source is for all of them.
    fn items(&self, source: &SourceId) -> BTreeMap<Item, BTreeSet<String>> {
        let mut items: BTreeMap<Item, BTreeSet<String>> = BTreeMap::new();
        for reference in self.references.iter().filter(|reference| reference.source == *source) {
            let item = Item { source: source.clone(), key: reference.key.clone() };
            items.entry(item).or_default().insert(reference.container.clone());
        }
        if self.wishes.lists(source) {
            items.insert(Item { source: source.clone(), key: None }, BTreeSet::new());
        }
        items
    }

    /// Takes in what came of reading one source, if that is one of its own. The error says why it could not be read.
    pub fn take(&mut self, key: &Key, id: &SourceId, read: Result<Option<&Source>, &str>) {
        if !self.sources.contains(id) {
            return;
        }
        let uses: Vec<&Reference> = self.references.iter().filter(|reference| reference.source == *id).collect();
        let lack = read.ok().and_then(|source| Lack::of(id, source, &uses)).map(|lack| lack.to_string());
        let is_whole = lack.is_none();
        self.missing = self.missing.take().or(lack);
        if self.wishes.excludes(id) || read.is_ok_and(|source| source.is_some_and(Source::is_ignored)) {
            return;
        }
        if let Err(why) = read {
            self.unreadable.get_or_insert_with(|| format!("{id} can't be read: {why}"));
        }
        let version = |source: Option<&Source>| source.map(|source| source.metadata.resource_version.clone());
        for (item, containers) in self.items(id) {
            let digest = |source: Option<&Source>| source.map(|source| content::entry(key, &self.id, &item, source).0);
            let resource = ResourceReading {
                kind: id.kind.resource().kind.to_owned(),
                name: id.name.clone(),
                key: item.key.clone(),
                containers: containers.into_iter().collect(),
                version: read.ok().map(|source| version(source).unwrap_or_default()),
                digest: read.ok().filter(|_| is_whole).map(|source| digest(source).unwrap_or_default()),
            };
            self.resources.insert(item, resource);
        }
    }

    pub fn finish(self, key: &Key) -> SetReading {
        SetReading {
            name: self.id.name,
            key_id: key.id(),
            held: self.wishes.hold,
            missing: self.missing,
            unreadable: self.unreadable,
            resources: Some(self.resources.into_values().collect()),
        }
    }
}
