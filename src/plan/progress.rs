//! Rule 7: no wait is silent.

use jiff::SignedDuration;

use super::slots::{Slot, Target};
use super::{Action, Draft, Reason, ReasonClass, RemovalOutcome, Settings, after};
use crate::api::{Phase, STALLED, TargetStatus, Time, Turn, Waiting};

/// Turns a wait that the spec did not ask for into a stall, once it has seen no progress for too long.
pub fn bound(draft: &mut Draft, settings: &Settings, targets: &[Target], reason: Reason) -> Reason {
    let mark = mark(targets);
    let unchanged = draft.status.waiting.take().filter(|waiting| mark <= waiting.mark && same_specs(draft));
    let mut waiting = unchanged.unwrap_or(Waiting { since: Time(draft.now), mark, retrying: false });
    waiting.retrying |= same_specs(draft) && gives_up_a_turn(draft, targets);
    // A hook has its own deadline, but that does not bound turns which begin over and over.
    if reason.class() != ReasonClass::Waiting && !(waiting.retrying && matches!(reason, Reason::HookRunning { .. })) {
        return reason;
    }
    let (deadline, soak) = match &reason {
        Reason::GateFailed { deadline: Some(own), .. } => (own.clone(), SignedDuration::ZERO),
        Reason::Checking { soak, .. } => (settings.spec.progress_deadline.clone(), *soak),
        _ => (settings.spec.progress_deadline.clone(), SignedDuration::ZERO),
    };
    let overdue =
        draft.reached(after(waiting.since.0, deadline.parse("").unwrap_or(settings.progress_deadline) + soak));
    draft.status.waiting = Some(waiting);
    if !overdue || only_time_is_needed(targets) || about_to_move(draft) {
        return reason;
    }
    let create_failure = targets.iter().find_map(|target| create_failure(draft, target));
    Reason::ProgressDeadlineExceeded { deadline: deadline.0, cause: Box::new(reason), create_failure }
}

/// Rises as each slot loses its old pod, gains a new one and sees it become available.
fn mark(targets: &[Target]) -> i64 {
    let stage = |slot: &Slot| {
        i64::from(!slot.needs_removal()) + i64::from(slot.updated()) + i64::from(slot.updated() && !slot.down())
    };
    targets.iter().map(|target| target.slots.iter().map(stage).sum::<i64>() - target.departing.len() as i64).sum()
}

/// Whether a turn ends in this plan with its pod still to be removed.
fn gives_up_a_turn(draft: &Draft, targets: &[Target]) -> bool {
    let is_under_way = |turns: &[Turn], pod: &str| {
        turns.iter().any(|turn| turn.pod_uid == pod && turn.phase != Some(Phase::CleaningUp))
    };
    let outdated = targets.iter().flat_map(|target| &target.slots).filter(|slot| slot.needs_removal());
    outdated.filter_map(|slot| slot.pod).any(|pod| {
        is_under_way(&draft.snapshot.policy.status.turns, &pod.uid) && !is_under_way(&draft.status.turns, &pod.uid)
    })
}

/// An edit of the policy or of a set is a fresh start.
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
    let mut unavailable = targets.iter().flat_map(|target| &target.slots).filter(|slot| !slot.available).peekable();
    unavailable.peek().is_some() && unavailable.all(Slot::ready)
}

/// A removal that nothing speaks against begins no stall. It ends one only by landing.
fn about_to_move(draft: &Draft) -> bool {
    let promising = |uid: &str| matches!(draft.answers.removal(uid), None | Some(RemovalOutcome::Allowed));
    !draft.status.holds(STALLED)
        && draft.actions.iter().any(|action| matches!(action, Action::Remove(removal) if promising(&removal.pod.uid)))
}

fn create_failure(draft: &mut Draft, target: &Target) -> Option<String> {
    target.slots.iter().find(|slot| slot.pod.is_none())?;
    let answer = draft.answers.create_failures.get(&target.set.uid);
    let worth_asking = answer
        .is_none_or(|answer| answer.value.is_none() && draft.reached(answer.retry_at(SignedDuration::from_mins(5))));
    if worth_asking {
        draft.actions.push(Action::AskCreateFailure(target.set.clone()));
    }
    answer?.value.clone()
}
