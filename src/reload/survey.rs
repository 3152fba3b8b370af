//! Finds which content counts for a workload, and how it compares with the record. Pure.
//!
//! [`candidates`] says which sources to read. [`survey`] then takes a digest of each item that counts.

use std::collections::{BTreeMap, BTreeSet};

use super::ReloadOptions;
use super::annotations::Wishes;
use super::decide::{Notice, Situation, warning};
use super::record::{Entry, Item, Record};
use super::source::{Source, SourceId, SourceKind};
use super::usage::Reference;
use super::workload::{Stored, Workload};

/// Keeps the record well within what an annotation can hold.
const MOST_ITEMS: usize = 200;

/// How the sources compare with the record.
#[derive(Default)]
pub struct Survey {
    /// The record's items, with new ones added and changed ones left as they were.
    pub baseline: BTreeMap<String, Entry>,
    /// The items as they are now.
    pub fresh: BTreeMap<String, Entry>,
    pub changed: Vec<Item>,
    /// Something is missing without which new pods could not start.
    pub missing: bool,
}

/// The sources that could count, going by the workload alone, and those without which a new pod could not start.
/// `matched` are those that its expressions have matched.
pub fn candidates(workload: &Workload, options: &ReloadOptions, matched: Vec<SourceId>) -> BTreeSet<SourceId> {
    let wishes = workload.wishes();
    let auto_all = options.auto_reload_all;
    let mut found = BTreeSet::new();
    for Reference { source, optional, .. } in workload.references() {
        let followed = wishes.search || wishes.is_automatic(source.kind, auto_all) || wishes.lists(&source);
        let required = !optional && wishes.opts_in(auto_all);
        if required || (followed && !wishes.excludes(&source)) {
            found.insert(source);
        }
    }
    let mut named = matched;
    for kind in SourceKind::ALL {
        let literal = wishes.listed(kind).iter().filter(|listed| listed.pattern.is_none());
        named.extend(literal.map(|listed| SourceId { kind, name: listed.text.clone() }));
    }
    // A source that an expression once matched may have been deleted since.
    if let Stored::Ours(record) = workload.record() {
        named.extend(record.parsed_items().map(|item| item.source));
    }
    found.extend(named.into_iter().filter(|source| wishes.lists(source) && !wishes.excludes(source)));
    found.retain(|source| options.reload_kinds.contains(&source.kind));
    found
}

/// Compares each source with the record, and adds to `notices` what is wrong with them.
pub fn survey(
    situation: &Situation,
    wishes: &Wishes,
    references: &[Reference],
    record: &Record,
    notices: &mut Vec<Notice>,
) -> Survey {
    let mut survey = Survey::default();
    let mut sources: Vec<(&SourceId, &Option<Source>)> = situation.sources.iter().collect();
    // Past the limit, it is the deleted ones that are left out.
    sources.sort_by_key(|(_, source)| source.is_none());
    let mut overflows = false;
    for (id, source) in sources {
        let source = source.as_ref();
        for mark in source.into_iter().flat_map(Source::unreadable_marks) {
            notices.push(warning("BadAnnotation", format!("annotation {mark} of {id} is neither true nor false")));
        }
        let uses: Vec<&Reference> = references.iter().filter(|reference| reference.source == *id).collect();
        let lack = lack(id, source, &uses);
        let used = Used { id, source, uses, blocks: lack.is_some() };
        survey.missing |= used.blocks;
        notices.extend(lack);

        let recorded: Vec<Item> = record.parsed_items().filter(|item| item.source == *id).collect();
        if !used.counts(wishes, situation.options, &recorded) {
            continue;
        }
        for (item, scope) in used.items(wishes, recorded) {
            if survey.fresh.len() >= MOST_ITEMS {
                overflows |= source.is_some();
                break;
            }
            let comparison = used.compare(situation, record, &item);
            survey.add(item, scope, comparison);
        }
    }
    if overflows {
        notices
            .push(warning("TooManyResources", format!("Only the first {MOST_ITEMS} resources and keys are followed")));
    }
    survey
}

/// One source, and how the workload uses it.
struct Used<'a> {
    id: &'a SourceId,
    /// `None` if it does not exist.
    source: Option<&'a Source>,
    uses: Vec<&'a Reference>,
    /// New pods could not start for want of it, or of one of its keys.
    blocks: bool,
}

/// Why an item is compared.
#[derive(Clone, Copy, PartialEq)]
enum Scope {
    /// The workload follows it now.
    Followed,
    /// It is a key on record, of a source that is now followed whole. It can still tell of a change.
    Widened,
}

/// An item as the record has it, and as it is now.
struct Comparison {
    before: Entry,
    now: Entry,
    changed: bool,
}

impl Used<'_> {
    /// Whether a change to it restarts the workload.
    fn counts(&self, wishes: &Wishes, options: &ReloadOptions, recorded: &[Item]) -> bool {
        if wishes.excludes(self.id) {
            return false;
        }
        let asked_for = wishes.lists(self.id) || wishes.is_automatic(self.id.kind, options.auto_reload_all);
        match self.source {
            Some(source) => !source.is_ignored() && (asked_for || (wishes.search && source.matches())),
            None => asked_for || (wishes.search && !recorded.is_empty()),
        }
    }

    /// The whole of it, unless the workload uses only single keys.
    fn items(&self, wishes: &Wishes, recorded: Vec<Item>) -> Vec<(Item, Scope)> {
        let followed = |key: Option<String>| (Item { source: self.id.clone(), key }, Scope::Followed);
        let whole = wishes.lists(self.id) || self.uses.iter().any(|reference| reference.key.is_none());
        if !whole {
            let keys: BTreeSet<Option<String>> = self.uses.iter().map(|reference| reference.key.clone()).collect();
            return keys.into_iter().map(followed).collect();
        }
        let mut items = vec![followed(None)];
        let keys_on_record = recorded.into_iter().filter(|item| item.key.is_some());
        items.extend(keys_on_record.map(|item| (item, Scope::Widened)));
        items
    }

    fn compare(&self, situation: &Situation, record: &Record, item: &Item) -> Comparison {
        let mut now = self.source.map(|source| entry(situation, item, source)).unwrap_or_default();
        let mut before = record.items.get(&item.name()).unwrap_or(&now).clone();
        if self.blocks {
            // The record stands until the source is whole again.
            now = before.clone();
        } else if before.is_absent() && self.source.is_some_and(|source| was_awaited(item, source, &self.uses)) {
            before = now.clone();
        }
        // A deletion is no change. But pods that restart for another one then run without it, so `now` shows it.
        let changed = self.source.is_some() && before != now;
        Comparison { before, now, changed }
    }
}

impl Survey {
    fn add(&mut self, item: Item, scope: Scope, comparison: Comparison) {
        let name = item.name();
        if scope == Scope::Followed || comparison.changed {
            self.baseline.insert(name.clone(), comparison.before);
        }
        if scope == Scope::Followed {
            self.fresh.insert(name, comparison.now);
        }
        if comparison.changed {
            self.changed.push(item);
        }
    }
}

/// The Warning, if new pods could not start for want of this source or one of its keys.
fn lack(id: &SourceId, source: Option<&Source>, uses: &[&Reference]) -> Option<Notice> {
    let mut required = uses.iter().filter(|reference| !reference.optional);
    let what = match source {
        None => required.next().map(|_| id.to_string())?,
        Some(source) => {
            let key = required.filter_map(|reference| reference.key.as_deref()).find(|key| !source.has_key(key))?;
            format!("key {key} of {id}")
        }
    };
    let message = format!("{what} is missing. New pods could not start, so no restart happens until it is there");
    Some(warning("ConfigMissing", message))
}

/// Whether the pods have waited for this item to appear, and so started with it as it is now. That is not so if the
/// source has been edited since it was created.
fn was_awaited(item: &Item, source: &Source, uses: &[&Reference]) -> bool {
    let mut required = uses.iter().filter(|reference| !reference.optional);
    match item.key {
        Some(_) => required.any(|reference| reference.key == item.key),
        None => required.next().is_some() && source.written_at(None) <= source.metadata.creation_timestamp,
    }
}

/// Takes the digest of an item. It covers the workload's name, so that two digests never show that two Secrets are
/// alike.
fn entry(situation: &Situation, item: &Item, source: &Source) -> Entry {
    let id = situation.id;
    let name = item.name();
    let mut parts = vec![id.namespace.as_str(), id.kind.resource().kind, &id.name, &name];
    let mut key_count = 0;
    for (list, values) in [("data", &source.data), ("binaryData", &source.binary_data)] {
        for (key, value) in values {
            if item.key.as_ref().is_none_or(|wanted| wanted == key) {
                parts.extend([list, key, value]);
                key_count += 1;
            }
        }
    }
    if key_count == 0 && item.key.is_some() {
        return Entry::default();
    }
    Entry(situation.key.digest(parts), key_count)
}
