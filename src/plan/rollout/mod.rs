//! A *rollout*: the turns that bring the outdated pods of a policy to one revision.
//!
//! It begins when a pod is outdated, and finishes when the policy is Ready. This file keeps its record in the status.
//! Between its turns it waits at `checkpoints` and for windows. It has `hooks` of its own before the first turn and
//! after the last, and ends with the `correction` of each set's `currentRevision`.

pub mod checkpoints;
pub mod correction;
pub mod hooks;

use super::slots::all_slots;
use super::turn::Transition;
use super::{Draft, Milestone, Reason, Slot, Target, config};
use crate::api::{Cause, PolicyStatus, Relapse, Rollout, Time};
use crate::model::{SetView, Snapshot};

const MOST_RELAPSES: i32 = 3;

/// What a rollout of these sets leads to.
pub fn revision(targets: &[Target]) -> String {
    let revisions: Vec<&str> = targets.iter().map(|target| target.set.update_revision.as_str()).collect();
    revisions.join(",")
}

/// Whether that revision and today's content are those with which the policy was last Ready.
pub fn goes_back(status: &PolicyStatus, snapshot: &Snapshot, revision: Option<&String>) -> bool {
    revision == status.settled_revision.as_ref() && config::is_settled(status, snapshot)
}

fn is_only_stale(target: &Target, slot: &Slot) -> bool {
    !slot.stale.is_empty() && slot.pod.is_some_and(|pod| !pod.is_outdated(target.set))
}

/// Why a rollout that begins now is needed: `Config` if its pods are only stale.
pub fn cause(targets: &[Target]) -> Cause {
    let slots = targets.iter().flat_map(|target| target.slots.iter().map(move |slot| (target, slot)));
    let mut outdated = slots.filter(|(_, slot)| slot.outdated).peekable();
    let is_for_config = outdated.peek().is_some() && outdated.all(|(target, slot)| is_only_stale(target, slot));
    if is_for_config { Cause::Config } else { Cause::Outdated }
}

/// Opens a rollout when one is needed. A new revision or new content in mid-rollout is another:
/// `[new-revision-new-rollout]`.
pub fn track(draft: &mut Draft, targets: &mut [Target]) {
    let revision = revision(targets);
    let begins = match draft.status.open_rollout() {
        Some(open) => open.revision != revision || open.is_behind(&draft.status),
        None => all_slots(targets).any(|slot| slot.outdated),
    };
    if !begins {
        return;
    }
    let cut_short = draft.status.open_rollout().cloned().unwrap_or_default();
    // New content does not make less of a new template that has reached some pods.
    let cause = if cut_short.revision == revision { cut_short.cause } else { cause(targets) };
    let news = if cut_short.revision == revision { Cause::Config } else { cause };
    draft.status.rollout = Some(Rollout {
        id: next_id(draft),
        cause,
        revision,
        config_changed_at: draft.status.config_changed_at(),
        started_at: Time::rounded(draft.now),
        inherited: cut_short.last_set.is_some(),
        last_slot: cut_short.last_slot,
        last_set: cut_short.last_set,
        last_zone: cut_short.last_zone,
        untouched: untouched(targets),
        ..Rollout::default()
    });
    draft.status.hook_failure = None;
    overtake_turns(draft, news);
    if all_slots(targets).any(Slot::needs_update) {
        hooks::give_up(draft);
    }
    // This plan has let them through for the rollout before.
    for slot in targets.iter_mut().flat_map(|target| &mut target.slots).filter(|slot| slot.outdated) {
        if let Some(turn) = slot.turn.as_mut().filter(|turn| turn.cleared) {
            turn.cleared = false;
            draft.plan_again();
        }
    }
}

/// No turn goes on that has passed its steps for the rollout before: `[new-revision-new-rollout]`.
pub fn overtake_turns(draft: &mut Draft, news: Cause) {
    // Content may change more often than a turn takes, and must not keep a node from being drained.
    let goes_on = |cause: Cause| news == Cause::Config && cause == Cause::Drain;
    for turn in draft.status.turns.iter_mut().filter(|turn| !goes_on(turn.cause)) {
        turn.apply(Transition::ForgetRevision, draft.now);
    }
}

/// The sets that a rollout which begins now leaves alone. Their pods must not pass for its canaries.
pub fn untouched(targets: &[Target]) -> Vec<String> {
    let has_work = |target: &Target| target.slots.iter().any(|slot| slot.needs_update() && !slot.held());
    if !targets.iter().any(has_work) {
        return Vec::new();
    }
    targets.iter().filter(|target| !has_work(target)).map(|target| target.set.name.clone()).collect()
}

/// Never an id that an approval or a skip names: one that was written ahead, or restored without its status, counts
/// for nothing.
fn next_id(draft: &Draft) -> i64 {
    let policy = &draft.snapshot.policy;
    let is_named =
        |id: i64| policy.approved.iter().chain(&policy.skips).any(|entry| entry.starts_with(&format!("{id}/")));
    let mut id = draft.status.rollout.as_ref().map_or(1, |last| last.id.saturating_add(1));
    while is_named(id) && id < i64::MAX {
        id += 1;
    }
    id
}

/// Notes that a pod goes. If that brings the rollout forward, its last hooks and gates are due again.
pub fn note_removal(draft: &mut Draft, slot: &Slot, cause: Cause) {
    if let Some(rollout) = &mut draft.status.rollout
        && (cause.answers().scheduled || slot.outdated)
    {
        rollout.last_slot = Some(slot.name.clone());
        rollout.hooks_done = false;
        rollout.gates_passed = false;
    }
}

/// Notes the set and the zone that the rollout is in, so that it finishes those first.
pub fn note_position(draft: &mut Draft, set: &SetView, slot: &Slot) {
    if let Some(rollout) = &mut draft.status.rollout {
        rollout.last_set = Some(set.name.clone());
        rollout.last_zone = draft.spec.topology_key.is_some().then(|| slot.zone_name().to_owned());
        rollout.inherited = false;
    }
}

/// Closes the rollout, because the policy is Ready.
pub fn finish(draft: &mut Draft, targets: &[Target]) {
    draft.status.settled_revision = Some(revision(targets));
    config::settle(draft);
    if let Some(rollout) = &mut draft.status.rollout
        && rollout.finished_at.is_none()
    {
        rollout.finished_at = Some(Time::rounded(draft.now));
        rollout.relapses.clear();
        rollout.checkpoint = None;
        rollout.passed.clear();
        let took = draft.now.duration_since(rollout.started_at.0);
        draft.milestones.push(Milestone::Finished { id: rollout.id, took });
    }
}

/// Counts a replacement that has come back outdated.
pub fn count_relapse(draft: &mut Draft, slot: &str, pod_uid: &str) {
    let Some(rollout) = &mut draft.status.rollout else { return };
    match rollout.relapses.iter_mut().find(|relapse| relapse.slot == slot) {
        Some(relapse) if relapse.pod_uid == pod_uid => {}
        Some(relapse) => {
            relapse.count = relapse.count.saturating_add(1);
            relapse.pod_uid = pod_uid.to_owned();
        }
        None => rollout.relapses.push(Relapse { slot: slot.to_owned(), count: 1, pod_uid: pod_uid.to_owned() }),
    }
}

/// A slot whose pod comes back outdated three times for one revision stalls the policy: `[no-replacement-loop]`.
pub fn replacement_loop(draft: &Draft, targets: &[Target]) -> Option<Reason> {
    let relapses = &draft.status.open_rollout()?.relapses;
    relapses.iter().filter(|relapse| relapse.count >= MOST_RELAPSES).find_map(|relapse| {
        let would_go_again = |slot: &Slot| slot.name == relapse.slot && slot.outdated && !slot.held();
        let target = targets.iter().find(|target| target.slots.iter().any(would_go_again))?;
        let lacks_the_revision = target.slots.iter().any(|slot| would_go_again(slot) && !is_only_stale(target, slot));
        let revision = lacks_the_revision.then(|| target.set.update_revision.clone());
        Some(Reason::ReplacementLoop { slot: relapse.slot.clone(), revision })
    })
}
