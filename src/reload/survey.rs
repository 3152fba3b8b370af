//! Which content counts for a workload, and how it compares with the record. Pure.

use std::collections::{BTreeMap, BTreeSet};

use super::ReloadOptions;
use super::annotations::Wishes;
use super::decide::{Notice, Situation, warning};
use super::record::{Entry, Item, Record};
use super::source::{Source, SourceId};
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

/// The resources that could count, going by the workload alone. `names` are those that its expressions have matched.
pub fn candidates(workload: &Workload, options: &ReloadOptions, names: Vec<SourceId>) -> BTreeSet<SourceId> {
    let wishes = workload.wishes();
    let by_reference = |source: &SourceId| {
        wishes.search || wishes.is_automatic(source.kind, options.auto_reload_all) || wishes.lists(source)
    };
    let referenced = workload.references().into_iter().map(|reference| reference.source).filter(by_reference);
    let literal = options.reload_kinds.iter().flat_map(|kind| {
        wishes
            .listed(*kind)
            .iter()
            .filter(|listed| listed.pattern.is_none())
            .map(|listed| SourceId { kind: *kind, name: listed.text.clone() })
    });
    let recorded = match workload.record() {
        Stored::Ours(record) => {
            record.items.keys().filter_map(|name| Item::parse(name)).map(|item| item.source).collect()
        }
        _ => Vec::new(),
    };
    let listed = names.into_iter().chain(recorded).filter(|source| wishes.lists(source));
    referenced
        .chain(literal)
        .chain(listed)
        .filter(|source| options.reload_kinds.contains(&source.kind) && !wishes.excludes(source))
        .collect()
}

pub fn survey(
    situation: &Situation,
    wishes: &Wishes,
    references: &[Reference],
    record: &Record,
    notices: &mut Vec<Notice>,
) -> Survey {
    let mut survey = Survey { baseline: BTreeMap::new(), fresh: BTreeMap::new(), changed: Vec::new(), missing: false };
    for (id, source) in situation.sources {
        let unreadable = source.iter().flat_map(Source::unreadable_marks);
        notices.extend(
            unreadable
                .map(|mark| warning("BadAnnotation", format!("annotation {mark} of {id} is neither true nor false"))),
        );
        let recorded: Vec<Item> =
            record.items.keys().filter_map(|name| Item::parse(name)).filter(|item| item.source == *id).collect();
        let asked_for = wishes.lists(id) || wishes.is_automatic(id.kind, situation.options.auto_reload_all);
        let uses: Vec<&Reference> = references.iter().filter(|reference| reference.source == *id).collect();
        let counts = match source {
            Some(source) => !source.is_ignored() && (asked_for || source.matches()),
            None => asked_for || !recorded.is_empty(),
        };
        if !counts {
            continue;
        }
        let lacks =
            |key: Option<&str>| source.as_ref().is_none_or(|source| key.is_some_and(|key| !source.has_key(key)));
        let needed = uses.iter().find(|reference| !reference.optional && lacks(reference.key.as_deref()));
        if let Some(needed) = needed {
            let what = needed
                .key
                .as_ref()
                .filter(|_| source.is_some())
                .map_or(id.to_string(), |key| format!("key {key} of {id}"));
            notices.push(warning(
                "ConfigMissing",
                format!("{what} is missing. New pods could not start, so no restart happens until it is there"),
            ));
            survey.missing = true;
        }
        let whole = wishes.lists(id) || uses.iter().any(|reference| reference.key.is_none());
        let keys: BTreeSet<Option<String>> =
            if whole { [None].into() } else { uses.iter().map(|reference| reference.key.clone()).collect() };
        // Where the scope has widened to the whole, the keys on record still tell of a change.
        let widened = recorded.into_iter().filter(|item| whole && item.key.is_some()).map(|item| (item, false));
        for (item, in_scope) in keys.into_iter().map(|key| (Item { source: id.clone(), key }, true)).chain(widened) {
            let (name, now) =
                (item.name(), source.as_ref().map(|source| entry(situation, &item, source)).unwrap_or_default());
            let before = record.items.get(&name).unwrap_or(&now).clone();
            // Pods that could not start without it have never seen its absence.
            let was_awaited =
                before.0.is_empty() && uses.iter().any(|reference| !reference.optional && reference.key == item.key);
            let (before, now) = match () {
                () if source.is_none() || needed.is_some() => (before.clone(), before),
                () if was_awaited => (now.clone(), now),
                () => (before, now),
            };
            if survey.fresh.len() >= MOST_ITEMS {
                notices.push(warning(
                    "TooManyResources",
                    format!("Only the first {MOST_ITEMS} resources and keys are followed"),
                ));
                return survey;
            }
            if in_scope || before != now {
                survey.changed.extend((before != now).then_some(item));
                survey.baseline.insert(name.clone(), before);
            }
            survey.fresh.extend(in_scope.then_some((name, now)));
        }
    }
    survey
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
