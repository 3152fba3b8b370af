//! The [`Record`] of the configuration that a workload last got.
//!
//! It has an [`Entry`] with a digest for each [`Item`], which is a source or one key of it. It is kept in an annotation
//! of the workload, outside the template, so every later release must be able to read it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::source::{SourceId, SourceKind};

/// Holds the record, on the workload.
pub const RECORD_ANNOTATION: &str = "ondelete.dev/config-record";
/// Holds the stamp, on the pod template.
pub const STAMP_ANNOTATION: &str = "ondelete.dev/config-digest";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Record {
    /// Names the key of the digests. A record under another key is no record.
    pub key: String,
    /// By `secret/NAME` or `secret/NAME/KEY`.
    pub items: BTreeMap<String, Entry>,
    /// When a digest in `items` was last replaced, or the first were taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recorded_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restarted_at: Option<Timestamp>,
    /// The annotation or the variables that the last restart wrote.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stamps: Vec<String>,
    /// Something has removed those stamps.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stripped: bool,
    /// The first change that waits, where a pause period must outlast this process.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pending_since: Option<Timestamp>,
    /// Digests of the notices that have been given and still hold.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub told: Vec<String>,
}

/// A keyed digest, and the number of keys that it covers. Absent content has an empty digest.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Entry(pub String, pub usize);

impl Record {
    /// The items on record, without any whose name can't be read.
    pub fn parsed_items(&self) -> impl Iterator<Item = Item> {
        self.items.keys().filter_map(|name| Item::parse(name))
    }

    /// Whether it has items of this source, and content for each.
    pub fn has_content_of(&self, source: &SourceId) -> bool {
        let mut own = self.parsed_items().filter(|item| item.source == *source).peekable();
        own.peek().is_some() && own.all(|item| self.items.get(&item.name()).is_some_and(|entry| !entry.is_absent()))
    }
}

impl Entry {
    pub fn is_absent(&self) -> bool {
        self.0.is_empty()
    }

    pub fn key_count(&self) -> usize {
        self.1
    }
}

/// The whole of a source, or one key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Item {
    pub source: SourceId,
    pub key: Option<String>,
}

impl Item {
    /// Its name in the record.
    pub fn name(&self) -> String {
        let key = self.key.as_ref().map(|key| format!("/{key}")).unwrap_or_default();
        format!("{}/{}{key}", self.source.kind.lower_case(), self.source.name)
    }

    pub fn parse(name: &str) -> Option<Self> {
        let mut parts = name.splitn(3, '/');
        let kind = parts.next()?;
        let kind = SourceKind::ALL.into_iter().find(|known| known.lower_case() == kind)?;
        let source = SourceId { kind, name: parts.next()?.to_owned() };
        Some(Self { source, key: parts.next().map(str::to_owned) })
    }
}
