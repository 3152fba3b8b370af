//! The decision for one workload. Pure: no client, no clock.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::ReloadOptions;
use super::annotations::HOLD;
use super::key::Key;
use super::record::{Entry, Item, RECORD_ANNOTATION, Record};
use super::source::{Source, SourceId};
use super::stamp::stamp;
use super::survey::{Survey, survey};
use super::workload::{Stored, Workload, WorkloadId};
use crate::backoff::after;
use crate::text::some_of;

pub struct Situation<'a> {
    pub id: &'a WorkloadId,
    pub workload: &'a Workload,
    /// Each resource that could count. `None` if it does not exist.
    pub sources: &'a BTreeMap<SourceId, Option<Source>>,
    pub rollout: Option<LastRollout>,
    pub key: &'a Key,
    pub options: &'a ReloadOptions,
    pub now: Timestamp,
}

/// Evidence of when the present template came about.
#[derive(Clone, Copy, Debug)]
pub struct LastRollout {
    /// Of its ReplicaSet or ControllerRevision. None of its pods is older.
    pub created: Timestamp,
    pub template_version: Option<u64>,
}

/// What a process remembers of a workload. Losing it costs a delay or a repeated Warning, never a change.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    pub uid: String,
    /// Stands in where something has removed the record.
    pub record: Option<Record>,
    pub pending_since: Option<Timestamp>,
}

#[derive(Debug, Default)]
pub struct Decision {
    /// One request, which holds the record and any restart.
    pub patch: Option<Value>,
    /// The resources that it restarts for.
    pub restarts_for: Vec<SourceId>,
    /// To give once the patch has landed.
    pub notices: Vec<Notice>,
    pub memory: Memory,
    pub wake_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub reason: &'static str,
    pub warning: bool,
    pub message: String,
}

pub fn warning(reason: &'static str, message: String) -> Notice {
    Notice { reason, warning: true, message }
}

pub fn decide(situation: &Situation, memory: &Memory) -> Decision {
    let Situation { workload, key, options, now, .. } = *situation;
    let (wishes, references) = (workload.wishes(), workload.references());
    let memory = if memory.uid == workload.metadata.uid { memory.clone() } else { Memory::default() };
    let (stored, opted_in) = (workload.record(), wishes.opts_in(options.auto_reload_all));
    let earlier = match &stored {
        Stored::Ours(record) => Some(record.clone()),
        Stored::Absent => memory.record,
        Stored::Foreign => None,
    };
    let mut record = earlier
        .filter(|record| record.key == key.id())
        .unwrap_or_else(|| Record { key: key.id(), ..Record::default() });
    let mut standing: Vec<Notice> =
        wishes.problems.iter().map(|problem| warning("BadAnnotation", problem.text.clone())).collect();
    let mut decision = Decision::default();

    if record.stamps.iter().any(|stamp| !workload.has_stamp(stamp)) {
        (record.stamps, record.stripped) = (Vec::new(), true);
        let message = "Something removed the restart's stamp from the template, so pods may still have the old configuration. \
                       It is not stamped again. If that was a GitOps tool, try --reload-strategy env-vars";
        decision.notices.push(warning("StampRemoved", message.into()));
    }
    let Survey { baseline, fresh, changed, missing } = survey(situation, &wishes, &references, &record, &mut standing);
    let since = (!changed.is_empty()).then(|| record.pending_since.or(memory.pending_since).unwrap_or(now));
    let span = |duration: std::time::Duration| SignedDuration::try_from(duration).unwrap_or_default();
    let delay = span(options.reload_delay).max(wishes.pause_period.unwrap_or_default());
    let rested = record.restarted_at.map(|last| after(last, span(options.reload_min_interval)));
    let due = since.map(|since| after(since, delay).max(rested.unwrap_or(since)));

    let (mut items, mut stamps, mut pending) = (baseline, None, since);
    if due.is_some_and(|due| now < due) {
        decision.wake_at = due;
    } else if due.is_some() && changed.iter().all(|item| is_carried(situation, item, &record, &fresh)) {
        (items, pending) = (fresh, None);
    } else if due.is_some() && !wishes.hold && !missing {
        decision.restarts_for =
            changed.iter().map(|item| item.source.clone()).collect::<BTreeSet<SourceId>>().into_iter().collect();
        let (names, template) = stamp(situation, &references, &decision.restarts_for);
        (items, pending, stamps) = (fresh, None, Some(template));
        (record.stamps, record.stripped, record.restarted_at) = (names, false, Some(now));
    }
    if wishes.hold && pending.is_some() {
        let sources: BTreeSet<String> = changed.iter().map(|item| item.source.to_string()).collect();
        let message = |source: String| format!("{source} has changed. The restart is held until {HOLD} is removed");
        standing.extend(sources.into_iter().map(|source| Notice {
            reason: "RestartHeld",
            warning: false,
            message: message(source),
        }));
    }
    // A reference that is merely added says nothing about the age of the others.
    let replaces = items.iter().any(|(name, entry)| record.items.get(name).is_some_and(|old| old != entry));
    if replaces || (record.items.is_empty() && !items.is_empty()) {
        record.recorded_at = Some(now);
    }
    record.items = items;
    record.pending_since = pending.filter(|_| wishes.pause_period.is_some());
    let told = std::mem::take(&mut record.told);
    for notice in standing {
        let digest = key.digest([notice.message.as_str()]);
        decision.notices.extend((!told.contains(&digest)).then_some(notice));
        record.told.push(digest);
    }

    let annotation = match stored {
        // An old record would restart the workload when it opts in again.
        Stored::Ours(_) | Stored::Foreign if !opted_in => Some(Value::Null),
        Stored::Ours(stored) if stored == record => None,
        _ => opted_in.then(|| json!(json!(record).to_string())),
    };
    decision.patch = annotation.map(|annotation| {
        let mut patch = json!({"metadata": {"resourceVersion": workload.metadata.resource_version, "annotations": {RECORD_ANNOTATION: annotation}}});
        stamps.into_iter().for_each(|template| patch["spec"] = json!({"template": template}));
        patch
    });
    decision.memory = Memory { uid: workload.metadata.uid.clone(), record: Some(record), pending_since: pending };
    decision
}

/// Rule 6: whether the present template surely came about after this change. When in doubt, it did not.
fn is_carried(situation: &Situation, item: &Item, record: &Record, fresh: &BTreeMap<String, Entry>) -> bool {
    let (Some(rollout), Some(Some(source))) = (situation.rollout, situation.sources.get(&item.source)) else {
        return false;
    };
    let count = |items: &BTreeMap<String, Entry>| items.get(&item.name()).map(|entry| entry.1);
    let Some(written) = source.written_at(None).filter(|_| count(fresh) >= count(&record.items)) else { return false };
    // Times are cut to seconds, and removing a key leaves none. So the order of the writes decides, where it is known.
    match rollout.template_version.zip(source.metadata.resource_version.parse::<u64>().ok()) {
        Some((template, source)) => template > source && rollout.created >= written,
        None => rollout.created > written && record.recorded_at.is_some_and(|recorded| rollout.created > recorded),
    }
}

pub fn restart_notice(sources: &[SourceId]) -> Notice {
    let message = format!("Restarted because {} changed", some_of(sources, ", "));
    Notice { reason: "ConfigChanged", warning: false, message }
}
