//! Finds which content counts for a workload, and how it compares with the record. Pure.
//!
//! [`candidates`] says which sources to read. [`survey`] then takes a digest of each item that counts.

use std::collections::{BTreeMap, BTreeSet};

use super::ReloadOptions;
use super::content::{self, Lack};
use super::decide::{Notice, Situation, warning};
use super::record::{Entry, Item, Record};
use super::secrets_store::{MOST_VERSIONS, Versions};
use super::source::{Source, SourceId, SourceKind};
use super::usage::Reference;
use super::wishes::Wishes;
use super::workload::{Stored, Workload, WorkloadKind};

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
pub fn candidates(
    kind: WorkloadKind,
    workload: &Workload,
    options: &ReloadOptions,
    matched: Vec<SourceId>,
) -> BTreeSet<SourceId> {
    let wishes = workload.wishes();
    let auto_all = options.follows_all(kind);
    let mut found = BTreeSet::new();
    if !wishes.opts_in(auto_all) {
        return found;
    }
    for Reference { source, optional, .. } in workload.references() {
        let followed =
            wishes.searches(source.kind) || wishes.is_automatic(source.kind, auto_all) || wishes.lists(&source);
        if !optional || (followed && !wishes.excludes(&source)) {
            found.insert(source);
        }
    }
    let mut named = matched;
    named.extend(wishes.named());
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
        let lack = Lack::of(id, source, &uses);
        let used = Used { id, source, uses, blocks: lack.is_some() };
        survey.missing |= used.blocks;
        notices.extend(lack.map(missing_notice));

        let recorded: Vec<Item> = record.parsed_items().filter(|item| item.source == *id).collect();
        if !used.counts(wishes, situation, &recorded) {
            continue;
        }
        for (item, scope) in used.items(wishes, recorded) {
            if survey.fresh.len() >= MOST_ITEMS {
                overflows |= source.is_some();
                break;
            }
            match used.compare(situation, record, &item) {
                Some(comparison) => survey.add(item, scope, comparison),
                None => {
                    let message =
                        format!("{id} is not followed while pods have more than {MOST_VERSIONS} versions of it");
                    notices.push(warning("TooManyResources", message));
                }
            }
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
    fn counts(&self, wishes: &Wishes, situation: &Situation, recorded: &[Item]) -> bool {
        if wishes.excludes(self.id) {
            return false;
        }
        let options = situation.options;
        let is_automatic =
            !self.uses.is_empty() && wishes.is_automatic(self.id.kind, options.follows_all(situation.id.kind));
        let asked_for = wishes.lists(self.id) || is_automatic;
        let searches = wishes.searches(self.id.kind);
        match self.source {
            Some(source) if source.is_ignored() || !options.scope.has_source(&source.metadata.labels) => false,
            Some(source) => asked_for || (searches && source.matches()),
            None => asked_for || (searches && !recorded.is_empty()),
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

    /// `None` if it is too large for the record.
    fn compare(&self, situation: &Situation, record: &Record, item: &Item) -> Option<Comparison> {
        match self.source {
            Some(class) if self.id.kind == SourceKind::SecretProviderClass => {
                compare_mounts(situation, record, item, class)
            }
            _ => Some(self.compare_content(situation, record, item)),
        }
    }

    fn compare_content(&self, situation: &Situation, record: &Record, item: &Item) -> Comparison {
        let entry = |source: &Source| content::entry(situation.key, situation.id, item, source);
        let mut now = self.source.map(entry).unwrap_or_default();
        let mut before = record.items.get(&item.name()).unwrap_or(&now).clone();
        let needs_no_restart = |source: &Source| {
            was_awaited(item, source, &self.uses) || (!situation.options.reload_on_create && is_as_created(source))
        };
        if self.blocks {
            // The record stands until the source is whole again.
            now = before.clone();
        } else if before.is_absent() && self.source.is_some_and(needs_no_restart) {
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

fn compare_mounts(situation: &Situation, record: &Record, item: &Item, class: &Source) -> Option<Comparison> {
    let versions = Versions::of(&class.mounts, |parts| content::digest(situation.key, situation.id, item, parts))?;
    let recorded = record.items.get(&item.name()).cloned().unwrap_or_else(|| versions.entry());
    let changed = versions.were_rotated_since(&recorded);
    let before = if changed { recorded } else { versions.carry_over(&recorded) };
    Some(Comparison { before, now: versions.entry(), changed })
}

fn missing_notice(lack: Lack) -> Notice {
    let message = format!("{lack} is missing. New pods could not start, so no restart happens until it is there");
    warning("ConfigMissing", message)
}

fn is_as_created(source: &Source) -> bool {
    source.written_at(None) <= source.metadata.creation_timestamp
}

/// Whether the pods have waited for this item to appear, and so started with it as it is now. That is not so if the
/// source has been edited since it was created.
fn was_awaited(item: &Item, source: &Source, uses: &[&Reference]) -> bool {
    let mut required = uses.iter().filter(|reference| !reference.optional);
    match item.key {
        Some(_) => required.any(|reference| reference.key == item.key),
        None => required.next().is_some() && is_as_created(source),
    }
}
