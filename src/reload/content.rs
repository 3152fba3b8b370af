//! What a source holds for one workload: a digest of it, and whether a pod could start with it. Pure.

use std::fmt;

use super::key::Key;
use super::record::{Entry, Item};
use super::source::{Source, SourceId};
use super::usage::Reference;
use super::workload::WorkloadId;

/// A source or a key without which no new pod could start.
pub struct Lack<'a> {
    source: &'a SourceId,
    key: Option<&'a str>,
}

impl<'a> Lack<'a> {
    /// `source` is `None` if it does not exist.
    pub fn of(id: &'a SourceId, source: Option<&Source>, uses: &[&'a Reference]) -> Option<Self> {
        let mut required = uses.iter().filter(|reference| !reference.optional);
        let Some(source) = source else { return required.next().map(|_| Self { source: id, key: None }) };
        let key = required.filter_map(|reference| reference.key.as_deref()).find(|key| !source.has_key(key))?;
        Some(Self { source: id, key: Some(key) })
    }
}

impl fmt::Display for Lack<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.key {
            Some(key) => write!(f, "key {key} of {}", self.source),
            None => write!(f, "{}", self.source),
        }
    }
}

/// The digest covers the workload's name, so that two digests never show that two Secrets are alike.
pub fn digest(key: &Key, workload: &WorkloadId, item: &Item, content: Vec<&str>) -> String {
    let name = item.name();
    let whose = [workload.namespace.as_str(), workload.kind.resource().kind, &workload.name, &name];
    key.digest(whose.into_iter().chain(content))
}

/// The digest of an item of a ConfigMap or Secret.
pub fn entry(key: &Key, workload: &WorkloadId, item: &Item, source: &Source) -> Entry {
    let mut parts: Vec<&str> = Vec::new();
    let mut key_count = 0;
    for (list, values) in [("data", &source.data), ("binaryData", &source.binary_data)] {
        for (name, value) in values {
            if item.key.as_ref().is_none_or(|wanted| wanted == name) {
                parts.extend([list, name, value]);
                key_count += 1;
            }
        }
    }
    if key_count == 0 && item.key.is_some() {
        return Entry::default();
    }
    Entry(digest(key, workload, item, parts), key_count)
}
