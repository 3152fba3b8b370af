//! Turns a wait that the spec did not ask for into a stall, once it has seen no progress for too long:
//! `[no-silent-wait]`.

use jiff::SignedDuration;

use super::observations::SLOW_API;
use super::reasons::{Blocker, ConfigWait, Diagnosis, Down};
use super::slots::all_slots;
use super::{Action, Draft, Reason, ReasonClass, RemovalOutcome, Slot, Target, clock, config};
use crate::api::{Mode, PolicyStatus, READY, STALLED, TargetStatus, Time, Turn, Waiting};
use crate::backoff::after;

const LONGEST_PAUSE_BETWEEN_READS: SignedDuration = SignedDuration::from_mins(5);
const SLOW_API_COUNTS_FOR: SignedDuration = SignedDuration::from_mins(1);

/// Gives `reason` back, or the stall that it has become.
pub fn bound(draft: &mut Draft, targets: &[Target], reason: Reason) -> Reason {
    if reason.class() == ReasonClass::Done {
        draft.status.waiting = None;
        return reason;
    }
    let mark = mark(targets) - down_behind_a_limit(targets, &reason);
    let stored = unchanged_wait(draft, targets, mark);
    if draft.observations.api_slow_at.is_some_and(|at| draft.now < after(at, SLOW_API_COUNTS_FOR)) {
        draft.wanted.push(SLOW_API.to_owned());
    }
    let is_stalled = stored.is_some() && stored_reason(draft) == Some("ProgressDeadlineExceeded");
    let fresh = Waiting { since: Time(draft.now), mark, retrying: false, stopped_at: None };
    let mut waiting = stored.clone().unwrap_or(fresh);
    // Those pods are what it stalls for, so their recovery must count as progress.
    if !is_stalled && matches!(reason, Reason::Limited(_, Some(_))) {
        waiting.mark = waiting.mark.min(mark);
    }
    waiting.retrying |= same_specs(draft) && tries_again(draft, targets);
    let Some(wait) = wait_on_the_clock(draft, targets, &reason, waiting.retrying, is_stalled) else {
        draft.status.waiting = stored.and_then(|_| stop_the_clock(draft, waiting, &reason));
        return reason;
    };
    if let Some(stopped_at) = waiting.stopped_at.take() {
        waiting.since = Time(after(waiting.since.0, draft.now.duration_since(stopped_at.0)));
    }

    let deadline = match &wait {
        Reason::GateFailed { deadline: Some(own), .. } => own.clone(),
        _ => draft.spec.progress_deadline.clone(),
    };
    let soak = match &wait {
        Reason::Checking { soak, .. } => *soak,
        // The first sight of a change is rounded up to a second.
        Reason::Config(ConfigWait::Settling(_)) => config::SETTLES_WITHIN + SignedDuration::from_secs(1),
        _ => SignedDuration::ZERO,
    };
    let since = waiting.since.0;
    let overdue_at = after(since, deadline.duration + soak);
    draft.wake_at(overdue_at);
    draft.status.waiting = Some(waiting);
    let is_excused = draft.now < overdue_at || only_time_is_needed(draft, targets) || about_to_move(draft);
    if is_excused && !is_stalled {
        return reason;
    }
    let create_failure = targets.iter().find_map(|target| create_failure(draft, target));
    let diagnosis = Box::new(Diagnosis::of(draft, targets, &wait, since));
    Reason::ProgressDeadlineExceeded { deadline: deadline.text.0, wait: Box::new(wait), create_failure, diagnosis }
}

/// What the deadline is counted on. `None` while the clock stands still.
fn wait_on_the_clock(
    draft: &Draft,
    targets: &[Target],
    reason: &Reason,
    retrying: bool,
    is_stalled: bool,
) -> Option<Reason> {
    match (reason.class(), reason) {
        (ReasonClass::Done | ReasonClass::Stalled, _) | (_, Reason::AwaitingRelease { .. }) => None,
        // Whoever asked for a limit did not ask that pods stay down.
        (ReasonClass::Waiting, _) | (_, Reason::Limited(_, Some(_))) => Some(reason.clone()),
        // A hook has its own deadline, but that does not bound turns which begin over and over.
        (_, Reason::HookRunning { .. }) => (retrying || is_stalled).then(|| reason.clone()),
        // A hold is as much the owner's word as an edit.
        (_, Reason::PodHeld { .. } | Reason::ReloadHeld { .. }) => failing_replacements(draft, targets),
        (ReasonClass::Asked, _) => failing_replacements(draft, targets).or_else(|| is_stalled.then(|| reason.clone())),
    }
}

/// Nobody has asked for these, whatever else the rollout waits for.
fn failing_replacements(draft: &Draft, targets: &[Target]) -> Option<Reason> {
    let rolls = draft.spec.mode == Mode::Manage && draft.status.open_rollout().is_some();
    let down: Vec<Down> = all_slots(targets).filter(|slot| slot.fails_on_the_update()).map(Slot::why_down).collect();
    (rolls && !down.is_empty()).then_some(Reason::PodUnavailable(Blocker::Unavailable(down)))
}

/// `None` if the installed CRD is too old to store the stop. The clock then starts afresh.
fn stop_the_clock(draft: &Draft, mut waiting: Waiting, reason: &Reason) -> Option<Waiting> {
    if waiting.stopped_at.is_none() && stored_reason(draft) == Some(reason.code()) {
        return None;
    }
    waiting.stopped_at.get_or_insert(Time(draft.now));
    Some(waiting)
}

fn stored_reason<'a>(draft: &Draft<'a>) -> Option<&'a str> {
    draft.snapshot.policy.status.condition(READY).map(|ready| ready.reason.as_str())
}

/// Takes the stored wait out of the status. `None` after progress, or after an edit.
fn unchanged_wait(draft: &mut Draft, targets: &[Target], mark: i64) -> Option<Waiting> {
    let stored = draft.status.waiting.take()?;
    let has_moved = mark > stored.mark || unscheduled_pod_went(draft, targets, stored.since);
    (same_specs(draft) && !has_moved).then_some(stored)
}

/// Rises as each slot loses its old pod, gains a new one and sees it become available.
fn mark(targets: &[Target]) -> i64 {
    let stage = |slot: &Slot| match slot {
        // A held pod can do no more than stay available.
        _ if slot.needs_removal() => i64::from(slot.held() && !slot.down()),
        _ if !slot.updated() => 1,
        _ if slot.down() => 2,
        _ => 3,
    };
    let departing: usize = targets.iter().map(|target| target.departing.len()).sum();
    all_slots(targets).map(stage).sum::<i64>() - departing as i64
}

/// How many pods are unavailable while a limit keeps them from their turns.
fn down_behind_a_limit(targets: &[Target], reason: &Reason) -> i64 {
    let waits_unavailable = |slot: &&Slot| slot.needs_update() && !slot.held() && !slot.available();
    match reason {
        Reason::Limited(..) => all_slots(targets).filter(waits_unavailable).count() as i64,
        _ => 0,
    }
}

/// A cause that arrives in mid-wait lowers the mark, so its turn would never pass the old one.
fn unscheduled_pod_went(draft: &Draft, targets: &[Target], since: Time) -> bool {
    draft.status.turns.iter().any(|turn| {
        let is_there = all_slots(targets).filter_map(Slot::occupant).any(|pod| pod.uid == turn.pod_uid);
        !turn.cause.answers().scheduled && turn.removal_is_on_record() && turn.removal_at.0 > since.0 && !is_there
    })
}

/// Whether this plan gives up a turn whose pod is still to be removed, or runs one of its hooks again.
fn tries_again(draft: &Draft, targets: &[Target]) -> bool {
    fn under_way<'t>(turns: &'t [Turn], uid: &str) -> Option<&'t Turn> {
        turns.iter().find(|turn| turn.pod_uid == uid && !turn.is_given_up())
    }
    let mut due = all_slots(targets).filter(|slot| slot.needs_removal()).filter_map(|slot| slot.pod);
    due.any(|pod| {
        let Some(stored) = under_way(&draft.snapshot.policy.status.turns, &pod.uid) else { return false };
        let repeats_a_hook = |turn: &Turn| stored.hooks.done.iter().any(|name| turn.hooks.has_started(name));
        under_way(&draft.status.turns, &pod.uid).is_none_or(repeats_a_hook)
    })
}

/// Whether the policy, its sets and their configuration are as they were when the status was stored.
fn same_specs(draft: &Draft) -> bool {
    fn identity(target: &TargetStatus) -> (&str, i64, &str) {
        (&target.uid, target.observed_generation, &target.update_revision)
    }
    fn lacks_config(status: &PolicyStatus) -> bool {
        status.config.iter().flat_map(|config| &config.sets).any(|set| set.missing.is_some())
    }
    let policy = &draft.snapshot.policy;
    // Content that never rests does not start the clock again with each change.
    let changing_since = |status: &PolicyStatus| status.config.as_ref().and_then(|config| config.changing_since);
    let is_mended = lacks_config(&policy.status) && !lacks_config(&draft.status);
    !draft.snapshot.is_edited()
        && !is_mended
        && changing_since(&policy.status) == changing_since(&draft.status)
        && policy.status.targets.iter().map(identity).eq(draft.status.targets.iter().map(identity))
}

/// `minReadySeconds` is a wait that the spec asked for, however long it is.
fn only_time_is_needed(draft: &Draft, targets: &[Target]) -> bool {
    let ripens = |slot: &Slot| slot.ready() && !slot.symptoms.fails && !clock::is_ahead(slot, draft.now);
    let mut unavailable = all_slots(targets).filter(|slot| !slot.available()).peekable();
    unavailable.peek().is_some() && unavailable.all(ripens)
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
