//! Decides what to do about one workload. Pure: it has no client and no clock.
//!
//! [`decide`] takes the [`Situation`] that was just read, and the [`Memory`] of earlier reconciles. Its [`Decision`] is
//! at most one patch, and the [`Notice`]s that become Events.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::annotations::{HOLD, ROLLOUT_STRATEGY};
use super::key::Key;
use super::record::{Entry, Item, RECORD_ANNOTATION, Record};
use super::source::{Source, SourceId};
use super::stamp::{Stamp, stamp};
use super::survey::{Survey, survey};
use super::wishes::Wishes;
use super::workload::{Stored, Workload, WorkloadId, WorkloadKind};
use super::{ReloadOptions, cron_job};
use crate::backoff::after;
use crate::text::some_of;

/// All that a decision is made from.
pub struct Situation<'a> {
    pub id: &'a WorkloadId,
    pub workload: &'a Workload,
    /// Each source that could count. `None` if it does not exist.
    pub sources: &'a BTreeMap<SourceId, Option<Source>>,
    pub rollout: Option<LastRollout>,
    pub key: &'a Key,
    pub options: &'a ReloadOptions,
    pub now: Timestamp,
}

/// Evidence of when the present template came about.
#[derive(Clone, Copy, Debug)]
pub struct LastRollout {
    /// When its ReplicaSet or ControllerRevision was created. None of its pods is older.
    pub created: Timestamp,
    /// The resource version of the write that changed the template, if a watch saw it.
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

/// What to do about one workload.
#[derive(Debug, Default)]
pub struct Decision {
    /// One request, which holds the record and any restart.
    pub patch: Option<Value>,
    /// The restart of a CronJob. It is created before the patch is sent.
    pub job: Option<Value>,
    /// The sources that it restarts for.
    pub restarts_for: Vec<SourceId>,
    /// They are given once the patch has landed.
    pub notices: Vec<Notice>,
    pub memory: Memory,
    /// When to decide again if nothing changes.
    pub wake_at: Option<Timestamp>,
}

/// Something to tell the workload's owner in an Event.
#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub reason: &'static str,
    pub warning: bool,
    pub message: String,
}

pub fn warning(reason: &'static str, message: String) -> Notice {
    Notice { reason, warning: true, message }
}

/// What becomes of the changes that the survey has found.
enum Verdict {
    Unchanged,
    /// The delay, the pause period or the least interval has yet to end.
    WaitUntil(Timestamp),
    /// A rollout has brought the changes to the pods already, or there are no pods to bring them to.
    Carried,
    /// The restart is held, or new pods could not start.
    Blocked,
    Restart,
}

/// Compares the sources with the record, and restarts the workload if a change is due.
pub fn decide(situation: &Situation, memory: &Memory) -> Decision {
    let Situation { workload, key, now, .. } = *situation;
    let wishes = workload.wishes();
    let references = workload.references();
    let memory = if memory.uid == workload.metadata.uid { memory.clone() } else { Memory::default() };
    let stored = workload.record();
    let mut record = starting_record(&stored, memory.record, key);
    let mut decision = Decision::default();
    // These hold for as long as their cause does. Each is given only once.
    let mut lasting: Vec<Notice> =
        wishes.problems.iter().map(|problem| warning("BadAnnotation", problem.text.clone())).collect();

    if record.stamps.iter().any(|stamp| !workload.has_stamp(stamp)) {
        record.stamps.clear();
        record.stripped = true;
        decision.notices.push(stamp_removed_notice());
    }

    if has_nowhere_to_stamp(situation, &wishes) {
        lasting.push(no_template_notice());
    }

    let survey = survey(situation, &wishes, &references, &record, &mut lasting);
    let changed_at = record.pending_since.or(memory.pending_since).unwrap_or(now);
    let verdict = judge(situation, &wishes, &record, &survey, changed_at);
    let changed_sources: BTreeSet<SourceId> = survey.changed.into_iter().map(|item| item.source).collect();
    let mut pending_since = None;
    let mut restart = None;
    let items = match verdict {
        Verdict::Unchanged => survey.baseline,
        Verdict::WaitUntil(due) => {
            decision.wake_at = Some(due);
            pending_since = Some(changed_at);
            survey.baseline
        }
        Verdict::Blocked => {
            pending_since = Some(changed_at);
            survey.baseline
        }
        Verdict::Carried => survey.fresh,
        Verdict::Restart => {
            decision.restarts_for = changed_sources.iter().cloned().collect();
            if situation.id.kind == WorkloadKind::CronJob {
                decision.job = Some(cron_job::job(situation, &record, &survey.fresh));
            } else {
                let stamp = stamp(situation, &wishes, &references, &decision.restarts_for);
                record.stamps = stamp.names.clone();
                restart = Some(stamp);
            }
            record.stripped = false;
            record.restarted_at = Some(now);
            survey.fresh
        }
    };
    replace_items(&mut record, items, now);
    // Only a pause period is long enough to be worth a write.
    record.pending_since = pending_since.filter(|_| wishes.pause_period.is_some());

    if wishes.hold && pending_since.is_some() {
        lasting.extend(changed_sources.iter().map(held_notice));
    }
    decision.notices.extend(keep_untold(lasting, &mut record, key));
    decision.patch = patch(situation, &wishes, &stored, &record, restart);
    decision.memory = Memory { uid: workload.metadata.uid.clone(), record: Some(record), pending_since };
    decision
}

/// Whether the latest rollout that there could have been would save the restart.
pub fn could_be_carried(situation: &Situation, memory: &Memory, template_version: Option<u64>) -> bool {
    let template_version = template_version.or(situation.workload.metadata.resource_version.parse().ok());
    let rollout = Some(LastRollout { created: Timestamp::MAX, template_version });
    decide(&Situation { rollout, ..*situation }, memory).restarts_for.is_empty()
}

/// The record to compare with. It is a blank one if there is none of ours under this key.
fn starting_record(stored: &Stored, remembered: Option<Record>, key: &Key) -> Record {
    let earlier = match stored {
        Stored::Ours(record) => Some(record.clone()),
        Stored::Absent => remembered,
        Stored::Foreign => None,
    };
    match earlier {
        Some(record) if record.key == key.id() => record,
        _ => Record { key: key.id(), ..Record::default() },
    }
}

fn judge(situation: &Situation, wishes: &Wishes, record: &Record, survey: &Survey, changed_at: Timestamp) -> Verdict {
    if survey.changed.is_empty() {
        return Verdict::Unchanged;
    }
    let due = due_at(situation.options, wishes, record, changed_at);
    if cron_job::is_suspended(situation.workload) {
        Verdict::Carried
    } else if situation.now < due {
        Verdict::WaitUntil(due)
    } else if survey.changed.iter().all(|item| is_carried(situation, item, record, &survey.fresh)) {
        Verdict::Carried
    } else if wishes.hold
        || survey.missing
        || cron_job::is_busy(situation.workload)
        || has_nowhere_to_stamp(situation, wishes)
    {
        Verdict::Blocked
    } else {
        Verdict::Restart
    }
}

/// An Argo Rollout may take its template from a Deployment, and must then have none of its own.
fn has_nowhere_to_stamp(situation: &Situation, wishes: &Wishes) -> bool {
    situation.workload.spec["workloadRef"].is_object() && !wishes.restarts_in_place && wishes.opts_in(false)
}

/// The earliest moment for a restart: a delay after the first change, and an interval after the last restart.
fn due_at(options: &ReloadOptions, wishes: &Wishes, record: &Record, changed_at: Timestamp) -> Timestamp {
    let span = |duration: std::time::Duration| SignedDuration::try_from(duration).unwrap_or_default();
    let delay = span(options.reload_delay).max(wishes.pause_period.unwrap_or_default());
    let delayed = after(changed_at, delay);
    match record.restarted_at {
        Some(last) => delayed.max(after(last, span(options.reload_min_interval))),
        None => delayed,
    }
}

/// Whether the present template surely came about after this change. When in doubt, it did not.
fn is_carried(situation: &Situation, item: &Item, record: &Record, fresh: &BTreeMap<String, Entry>) -> bool {
    let Some(rollout) = situation.rollout else { return false };
    let Some(Some(source)) = situation.sources.get(&item.source) else { return false };
    let Some(written) = source.written_at(None) else { return false };
    // Removing a key may leave no time behind, so `written` could be that of an earlier change.
    let keys_in = |items: &BTreeMap<String, Entry>| items.get(&item.name()).map(Entry::key_count);
    if keys_in(fresh) < keys_in(&record.items) {
        return false;
    }
    // Times are cut to seconds, so the order of the writes decides where it is known.
    if let Some(template_version) = rollout.template_version
        && let Ok(source_version) = source.metadata.resource_version.parse::<u64>()
    {
        return template_version > source_version && rollout.created >= written;
    }
    rollout.created > written && record.recorded_at.is_some_and(|recorded| rollout.created > recorded)
}

fn replace_items(record: &mut Record, items: BTreeMap<String, Entry>, now: Timestamp) {
    // A reference that is merely added says nothing about the age of the others.
    let replaces = items.iter().any(|(name, entry)| record.items.get(name).is_some_and(|old| old != entry));
    let are_the_first = record.items.is_empty() && !items.is_empty();
    if replaces || are_the_first {
        record.recorded_at = Some(now);
    }
    record.items = items;
}

/// Puts the notices that hold now on record, and returns those that were not on it before.
fn keep_untold(lasting: Vec<Notice>, record: &mut Record, key: &Key) -> Vec<Notice> {
    let told = std::mem::take(&mut record.told);
    let mut untold = Vec::new();
    for notice in lasting {
        let digest = key.digest([notice.message.as_str()]);
        if !told.contains(&digest) {
            untold.push(notice);
        }
        record.told.push(digest);
    }
    untold
}

/// The record and the stamp go in one patch, so that neither can land without the other.
fn patch(
    situation: &Situation,
    wishes: &Wishes,
    stored: &Stored,
    record: &Record,
    restart: Option<Stamp>,
) -> Option<Value> {
    let opted_in = wishes.opts_in(situation.options.follows_all(situation.id.kind));
    let annotation = match stored {
        Stored::Absent if !opted_in => return None,
        // An old record would restart the workload when it opts in again.
        _ if !opted_in => Value::Null,
        Stored::Ours(stored) if stored == record => return None,
        _ => Value::String(json!(record).to_string()),
    };
    let version = &situation.workload.metadata.resource_version;
    let mut patch = json!({"metadata": {"resourceVersion": version, "annotations": {RECORD_ANNOTATION: annotation}}});
    if let Some(stamp) = restart {
        patch["spec"] = stamp.spec;
    }
    Some(patch)
}

fn stamp_removed_notice() -> Notice {
    let message = "Something removed the restart's stamp from the template, so pods may still have the old \
                   configuration. It is not stamped again. For an OnDelete set, give its RolloutPolicy covers: [Config], \
                   which needs no stamp. For other workloads, try --reload-strategy env-vars";
    warning("StampRemoved", message.into())
}

fn no_template_notice() -> Notice {
    let message = format!(
        "It has a workloadRef, and so no template to stamp. Annotate the workload that it refers to, \
         or list the resources here and set {ROLLOUT_STRATEGY}: restart"
    );
    warning("BadAnnotation", message)
}

fn held_notice(source: &SourceId) -> Notice {
    let message = format!("{source} has changed. The restart is held until {HOLD} is removed");
    Notice { reason: "RestartHeld", warning: false, message }
}

/// The notice of a restart that has landed.
pub fn restart_notice(sources: &[SourceId], job: Option<&Value>) -> Notice {
    let deed = match job.and_then(|job| job["metadata"]["name"].as_str()) {
        Some(name) => format!("Started Job {name}"),
        None => "Restarted".to_owned(),
    };
    let message = format!("{deed} because {} changed", some_of(sources, ", "));
    Notice { reason: "ConfigChanged", warning: false, message }
}
