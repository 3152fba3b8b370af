//! Which content counts for a workload, and how it compares with the record. Pure.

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

pub struct Survey {
    /// The record's items, with new ones added and changed ones left as they were.
    pub baseline: BTreeMap<String, Entry>,
    /// The items as they are now.
    pub fresh: BTreeMap<String, Entry>,
    pub changed: Vec<Item>,
    /// New pods could not start.
    pub missing: bool,
}

/// The resources that could count, going by the workload alone, and those without which a new pod could not start.
/// `names` are those that its expressions have matched.
pub fn candidates(workload: &Workload, options: &ReloadOptions, names: Vec<SourceId>) -> BTreeSet<SourceId> {
    let wishes = workload.wishes();
    let is_of_use = |Reference { source, optional, .. }: &Reference| {
        let followed =
            wishes.search || wishes.is_automatic(source.kind, options.auto_reload_all) || wishes.lists(source);
        (followed && !wishes.excludes(source)) || (!optional && wishes.opts_in(options.auto_reload_all))
    };
    let referenced = workload.references().into_iter().filter(is_of_use).map(|reference| reference.source);
    let literal = SourceKind::ALL.into_iter().flat_map(|kind| {
        let literal = wishes.listed(kind).iter().filter(|listed| listed.pattern.is_none());
        literal.map(move |listed| SourceId { kind, name: listed.text.clone() })
    });
    let recorded = match workload.record() {
        Stored::Ours(record) => record.items.keys().filter_map(|name| Item::parse(name)).collect(),
        _ => Vec::new(),
    };
    let named = literal.chain(names).chain(recorded.into_iter().map(|item| item.source));
    let listed = named.filter(|source| wishes.lists(source) && !wishes.excludes(source));
    referenced.chain(listed).filter(|source| options.reload_kinds.contains(&source.kind)).collect()
}

pub fn survey(
    situation: &Situation,
    wishes: &Wishes,
    references: &[Reference],
    record: &Record,
    notices: &mut Vec<Notice>,
) -> Survey {
    let mut survey = Survey { baseline: BTreeMap::new(), fresh: BTreeMap::new(), changed: Vec::new(), missing: false };
    let mut sources: Vec<(&SourceId, Option<&Source>)> =
        situation.sources.iter().map(|(id, source)| (id, source.as_ref())).collect();
    // Past the limit, it is the deleted ones that are left out.
    sources.sort_by_key(|(_, source)| source.is_none());
    let mut overflows = false;
    for (id, source) in sources {
        let unreadable = source.into_iter().flat_map(Source::unreadable_marks);
        notices.extend(
            unreadable
                .map(|mark| warning("BadAnnotation", format!("annotation {mark} of {id} is neither true nor false"))),
        );
        let uses: Vec<&Reference> = references.iter().filter(|reference| reference.source == *id).collect();
        let lack = lack(id, source, &uses);
        let blocks = lack.is_some();
        survey.missing |= blocks;
        notices.extend(lack);

        let recorded: Vec<Item> =
            record.items.keys().filter_map(|name| Item::parse(name)).filter(|item| item.source == *id).collect();
        let asked_for = wishes.lists(id) || wishes.is_automatic(id.kind, situation.options.auto_reload_all);
        let counts = match source {
            Some(source) => !source.is_ignored() && (asked_for || (wishes.search && source.matches())),
            None => asked_for || (wishes.search && !recorded.is_empty()),
        };
        if !counts || wishes.excludes(id) {
            continue;
        }
        let whole = wishes.lists(id) || uses.iter().any(|reference| reference.key.is_none());
        let keys: BTreeSet<Option<String>> =
            if whole { [None].into() } else { uses.iter().map(|reference| reference.key.clone()).collect() };
        // Where the scope has widened to the whole, the keys on record still tell of a change.
        let widened = recorded.into_iter().filter(|item| whole && item.key.is_some()).map(|item| (item, false));
        for (item, in_scope) in keys.into_iter().map(|key| (Item { source: id.clone(), key }, true)).chain(widened) {
            if survey.fresh.len() >= MOST_ITEMS {
                overflows |= source.is_some();
                break;
            }
            let (name, now) = (item.name(), source.map(|source| entry(situation, &item, source)).unwrap_or_default());
            let before = record.items.get(&name).unwrap_or(&now).clone();
            let (before, now) = match source {
                _ if blocks => (before.clone(), before),
                Some(source) if before.0.is_empty() && was_awaited(&item, source, &uses) => (now.clone(), now),
                _ => (before, now),
            };
            // A deletion is no change. But pods that restart for another one then run without it, so `fresh` has it.
            let changed = source.is_some() && before != now;
            if in_scope || changed {
                survey.changed.extend(changed.then_some(item));
                survey.baseline.insert(name.clone(), before);
            }
            survey.fresh.extend(in_scope.then_some((name, now)));
        }
    }
    let too_many =
        || warning("TooManyResources", format!("Only the first {MOST_ITEMS} resources and keys are followed"));
    notices.extend(overflows.then(too_many));
    survey
}

/// The Warning, if new pods could not start for want of this resource or one of its keys.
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

/// Pods that could not start without it have never seen its absence. They may have missed an edit since it came.
fn was_awaited(item: &Item, source: &Source, uses: &[&Reference]) -> bool {
    let mut required = uses.iter().filter(|reference| !reference.optional);
    match item.key {
        Some(_) => required.any(|reference| reference.key == item.key),
        None => required.next().is_some() && source.written_at(None) <= source.metadata.creation_timestamp,
    }
}

/// It covers the workload's name, so that two digests never show that two Secrets are alike.
fn entry(situation: &Situation, item: &Item, source: &Source) -> Entry {
    let wanted = |(key, _): &(&String, &String)| item.key.as_ref().is_none_or(|wanted| wanted == *key);
    let lists = [("data", &source.data), ("binaryData", &source.binary_data)];
    let content: Vec<[&str; 3]> = lists
        .iter()
        .flat_map(|(list, values)| values.iter().filter(wanted).map(|(key, value)| [*list, key, value]))
        .collect();
    if content.is_empty() && item.key.is_some() {
        return Entry::default();
    }
    let (id, name) = (situation.id, item.name());
    let context = [id.namespace.as_str(), id.kind.resource().kind, &id.name, &name];
    Entry(situation.key.digest(context.into_iter().chain(content.iter().flatten().copied())), content.len())
}
