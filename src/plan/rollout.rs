//! The beginning and end of a rollout, and what is counted within one.

use super::slots::Target;
use super::{Draft, Milestone, Reason};
use crate::api::{Relapse, Rollout, Time};

const MOST_RELAPSES: i32 = 3;

pub fn revision(targets: &[Target]) -> String {
    targets.iter().map(|target| target.set.update_revision.as_str()).collect::<Vec<&str>>().join(",")
}

/// A new revision in mid-rollout is a new rollout.
pub fn track(draft: &mut Draft, targets: &[Target]) {
    let revision = revision(targets);
    let begins = match draft.status.open_rollout() {
        Some(open) => open.revision != revision,
        None => targets.iter().any(|target| target.slots.iter().any(|slot| slot.outdated)),
    };
    if !begins {
        return;
    }
    let Rollout { last_slot, last_set, last_zone, .. } = draft.status.open_rollout().cloned().unwrap_or_default();
    let (id, started_at, inherited) = (next_id(draft), Time::rounded(draft.now), last_set.is_some());
    let untouched = untouched(targets);
    draft.status.rollout = Some(Rollout {
        id,
        revision,
        started_at,
        last_slot,
        last_set,
        last_zone,
        inherited,
        untouched,
        ..Rollout::default()
    });
    draft.status.hook_failure = None;
    // What these turns bring back says nothing about the new revision.
    draft.status.turns.iter_mut().for_each(|turn| turn.revision.clear());
}

/// The sets that a rollout which begins now leaves alone. Their pods must not pass for its canaries.
pub fn untouched(targets: &[Target]) -> Vec<String> {
    let has_work = |target: &&Target| target.count(|slot| slot.needs_removal() && !slot.held) > 0;
    let (changed, others): (Vec<&Target>, Vec<&Target>) = targets.iter().partition(has_work);
    others.iter().filter(|_| !changed.is_empty()).map(|target| target.set.name.clone()).collect()
}

/// Never the id that the approval names: one that was written ahead, or restored without its status, opens nothing.
fn next_id(draft: &Draft) -> i64 {
    let next = draft.status.rollout.as_ref().map_or(1, |last| last.id.saturating_add(1));
    let taken =
        draft.snapshot.policy.approved.as_ref().is_some_and(|approval| approval.starts_with(&format!("{next}/")));
    next.saturating_add(taken.into())
}

pub fn finish(draft: &mut Draft, targets: &[Target]) {
    draft.status.settled_revision = Some(revision(targets));
    if let Some(rollout) = draft.status.rollout.as_mut().filter(|rollout| rollout.finished_at.is_none()) {
        rollout.finished_at = Some(Time::rounded(draft.now));
        rollout.relapses.clear();
        (rollout.checkpoint, rollout.passed) = Default::default();
        draft
            .milestones
            .push(Milestone::Finished { id: rollout.id, took: draft.now.duration_since(rollout.started_at.0) });
    }
}

pub fn count_relapse(draft: &mut Draft, slot: &str, pod_uid: &str) {
    let Some(rollout) = &mut draft.status.rollout else { return };
    match rollout.relapses.iter_mut().find(|relapse| relapse.slot == slot) {
        Some(relapse) if relapse.pod_uid == pod_uid => {}
        Some(relapse) => (relapse.count, relapse.pod_uid) = (relapse.count.saturating_add(1), pod_uid.to_owned()),
        None => rollout.relapses.push(Relapse { slot: slot.to_owned(), count: 1, pod_uid: pod_uid.to_owned() }),
    }
}

/// Rule 8: a slot whose pod comes back outdated three times for one revision stalls the policy.
pub fn replacement_loop(draft: &Draft, targets: &[Target]) -> Option<Reason> {
    let relapses = &draft.status.open_rollout()?.relapses;
    relapses.iter().filter(|relapse| relapse.count >= MOST_RELAPSES).find_map(|relapse| {
        let loops =
            |target: &&Target| target.slots.iter().any(|slot| slot.name == relapse.slot && slot.outdated && !slot.held);
        let revision = targets.iter().find(loops)?.set.update_revision.clone();
        Some(Reason::ReplacementLoop { slot: relapse.slot.clone(), revision })
    })
}
