//! Turns a wait that the spec did not ask for into a stall, once it has seen no progress for too long:
//! `[no-silent-wait]`.

use jiff::SignedDuration;

use super::slots::all_slots;
use super::{Action, Draft, Reason, ReasonClass, RemovalOutcome, Slot, Target};
use crate::api::{STALLED, TargetStatus, Time, Turn, Waiting};
use crate::backoff::after;

const LONGEST_PAUSE_BETWEEN_READS: SignedDuration = SignedDuration::from_mins(5);

/// Gives `reason` back, or the stall that it has become.
pub fn bound(draft: &mut Draft, targets: &[Target], reason: Reason) -> Reason {
    let waiting = waiting(draft, targets);
    // A hook has its own deadline, but that does not bound turns which begin over and over.
    let hook_of_a_retry = waiting.retrying && matches!(reason, Reason::HookRunning { .. });
    if reason.class() != ReasonClass::Waiting && !hook_of_a_retry {
        return reason;
    }
    let deadline = match &reason {
        Reason::GateFailed { deadline: Some(own), .. } => own.clone(),
        _ => draft.spec.progress_deadline.clone(),
    };
    let soak = match &reason {
        Reason::Checking { soak, .. } => *soak,
        _ => SignedDuration::ZERO,
    };
    let overdue_at = after(waiting.since.0, deadline.duration + soak);
    draft.wake_at(overdue_at);
    draft.status.waiting = Some(waiting);
    if draft.now < overdue_at || only_time_is_needed(targets) || about_to_move(draft) {
        return reason;
    }
    let create_failure = targets.iter().find_map(|target| create_failure(draft, target));
    Reason::ProgressDeadlineExceeded { deadline: deadline.text.0, wait: Box::new(reason), create_failure }
}

/// Takes the stored wait out of the status. It starts afresh after progress, or after an edit.
fn waiting(draft: &mut Draft, targets: &[Target]) -> Waiting {
    let mark = mark(targets);
    let fresh = Waiting { since: Time(draft.now), mark, retrying: false };
    let stored = draft.status.waiting.take();
    if !same_specs(draft) {
        return fresh;
    }
    let unchanged = stored.filter(|stored| mark <= stored.mark && !unscheduled_pod_went(draft, targets, stored.since));
    let mut waiting = unchanged.unwrap_or(fresh);
    waiting.retrying |= gives_up_a_turn(draft, targets);
    waiting
}

/// Rises as each slot loses its old pod, gains a new one and sees it become available.
fn mark(targets: &[Target]) -> i64 {
    let stage = |slot: &Slot| match slot {
        _ if slot.needs_removal() => 0,
        _ if !slot.updated() => 1,
        _ if slot.down() => 2,
        _ => 3,
    };
    let departing: usize = targets.iter().map(|target| target.departing.len()).sum();
    all_slots(targets).map(stage).sum::<i64>() - departing as i64
}

/// A cause that arrives in mid-wait lowers the mark, so its turn would never pass the old one.
fn unscheduled_pod_went(draft: &Draft, targets: &[Target], since: Time) -> bool {
    draft.status.turns.iter().any(|turn| {
        let is_there = all_slots(targets).filter_map(Slot::occupant).any(|pod| pod.uid == turn.pod_uid);
        !turn.cause.answers().scheduled && turn.removal_is_on_record() && turn.removal_at.0 > since.0 && !is_there
    })
}

/// Whether a turn ends in this plan with its pod still to be removed.
fn gives_up_a_turn(draft: &Draft, targets: &[Target]) -> bool {
    let under_way = |turns: &[Turn], uid: &str| turns.iter().any(|turn| turn.pod_uid == uid && !turn.is_given_up());
    let stored = &draft.snapshot.policy.status.turns;
    let mut due = all_slots(targets).filter(|slot| slot.needs_removal()).filter_map(|slot| slot.pod);
    due.any(|pod| under_way(stored, &pod.uid) && !under_way(&draft.status.turns, &pod.uid))
}

/// Whether the policy and its sets are as they were when the status was stored.
fn same_specs(draft: &Draft) -> bool {
    fn identity(target: &TargetStatus) -> (&str, i64, &str) {
        (&target.uid, target.observed_generation, &target.update_revision)
    }
    let policy = &draft.snapshot.policy;
    policy.status.observed_generation == Some(policy.generation)
        && policy.status.targets.iter().map(identity).eq(draft.status.targets.iter().map(identity))
}

/// `minReadySeconds` is a wait that the spec asked for, however long it is.
fn only_time_is_needed(targets: &[Target]) -> bool {
    let mut unavailable = all_slots(targets).filter(|slot| !slot.available()).peekable();
    unavailable.peek().is_some() && unavailable.all(Slot::ready)
}

/// A removal that nothing speaks against begins no stall. It ends one only by landing.
fn about_to_move(draft: &Draft) -> bool {
    let promising = |uid: &str| matches!(draft.observations.removal(uid), None | Some(RemovalOutcome::Allowed));
    !draft.status.holds(STALLED)
        && draft.actions.iter().any(|action| matches!(action, Action::Remove(removal) if promising(&removal.pod.uid)))
}

/// Why the set's controller can't fill an empty slot, once that has been read.
fn create_failure(draft: &mut Draft, target: &Target) -> Option<String> {
    if target.slots.iter().all(|slot| slot.pod.is_some()) {
        return None;
    }
    let last_read = draft.observations.create_failures.get(&target.set.uid);
    if let Some(failure) = last_read.and_then(|read| read.value.clone()) {
        return Some(failure);
    }
    let due_at = last_read.map_or(draft.now, |read| read.retry_at(LONGEST_PAUSE_BETWEEN_READS));
    draft.act_at(due_at, Action::ReadCreateFailure(target.set.clone()));
    None
}
