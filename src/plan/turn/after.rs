//! The states of a turn whose pod has gone, or that was given up.

use super::{Context, Next, PolicyState, Transition};
use crate::api::{READY, Turn};
use crate::backoff::after;
use crate::model::PodView;
use crate::plan::slots::NODE_LINGERS;
use crate::plan::steps::clean_up;
use crate::plan::steps::hooks::{self, HookScope, Progress};
use crate::plan::{Draft, Reason, Slot, rollout};

/// Waits for the new pod, and runs the after-hooks.
pub(super) fn replacing(draft: &mut Draft, context: &Context, turn: &mut Turn) -> Next {
    let slot = context.slot;
    if !turn.removal_is_on_record() {
        rollout::note_removal(draft, slot, turn.cause);
        return Next::Move(Transition::RemovedByOthers);
    }
    if !turn.cause.answers().expects_replacement {
        return Next::Move(Transition::AbandonReplacement);
    }
    turn.apply(Transition::NodeMayBeGone(slot.pod.is_none() && context.target.overcounted), draft.now);
    if let Some(since) = turn.vanished_at {
        draft.wake_at(after(since.0, NODE_LINGERS));
    }
    if let Some(pod) = slot.occupant() {
        note_replacement(draft, context, turn, pod);
    }
    if matches!(context.policy_state, PolicyState::Leaving | PolicyState::Invalid) {
        let paid = matches!(pay(draft, context.hooks, turn), Next::Over);
        let over = paid && slot.available() && context.policy_state == PolicyState::Leaving;
        return if over { Next::Over } else { Next::Wait };
    }

    let progress = run_after_hooks(draft, context, turn);
    let missed_deadline = has_missed_deadline(draft, slot, turn);
    // A restart of the new pod may be the cure, so it must not wait for this turn to end.
    let wants_a_turn = slot.unscheduled() && slot.can_answer() && context.policy_state == PolicyState::Active;
    match progress {
        Progress::Done if slot.available() => return Next::Over,
        Progress::Running(reason) => {
            draft.hook_waits.push(reason);
            return Next::Wait;
        }
        // A newer template may be the fix, and must not wait for a hook that the last one broke.
        Progress::Failed(_) if slot.outdated && slot.available() => {
            turn.apply(Transition::AbandonReplacement, draft.now);
            draft.plan_again();
            return Next::Wait;
        }
        Progress::Failed(reason) => stall_on_hook(draft, context, turn, reason),
        // The pod's own stall stays the reason, unless the clean-up fails too.
        Progress::Done if missed_deadline || (wants_a_turn && !slot.ready()) => {
            if let Progress::Failed(reason) = clean_up::run_owed(draft, context.hooks, &mut turn.hooks) {
                draft.hook_waits.push(reason);
            }
        }
        Progress::Done => return Next::Wait,
    }
    if wants_a_turn && turn.hooks.owed.is_empty() { Next::MakesWay } else { Next::Wait }
}

/// Pays what is owed. A pod that the hooks have made unready then gets `brokenAfter` to recover, so that it does not
/// pass for one that is down by itself.
pub(super) fn cleaning_up(draft: &mut Draft, context: &Context, turn: &mut Turn) -> Next {
    let owed_before = turn.hooks.owed.len();
    let paid = matches!(pay(draft, context.hooks, turn), Next::Over);
    if context.slot.unready_by_its_hooks() {
        if turn.hooks.owed.len() < owed_before {
            turn.apply(Transition::HookPassed, draft.now);
        }
        let recovers_by = after(turn.removal_at.0, draft.spec.broken_after);
        draft.wake_at(recovers_by);
        if draft.now < recovers_by {
            return Next::Wait;
        }
    }
    if !paid {
        return Next::Wait;
    }
    // The pod has stayed, so the after-hooks of the turn that made way for this one are due again.
    let took_a_turn_over = turn.repeated && context.slot.occupant().is_some_and(|pod| pod.uid == turn.pod_uid);
    if took_a_turn_over { Next::Move(Transition::Resume) } else { Next::Over }
}

/// Runs what is owed, and nothing else: `[clean-up-is-owed]`.
pub(super) fn pay(draft: &mut Draft, scope: &HookScope, turn: &mut Turn) -> Next {
    match clean_up::run(draft, scope, &mut turn.hooks) {
        Progress::Done => Next::Over,
        Progress::Running(reason) | Progress::Failed(reason) => {
            draft.hook_waits.push(reason);
            Next::Wait
        }
    }
}

fn note_replacement(draft: &mut Draft, context: &Context, turn: &mut Turn, pod: &PodView) {
    let set = context.target.set;
    if context.slot.outdated && set.observed() && turn.revision == set.update_revision {
        rollout::count_relapse(draft, &turn.slot, &pod.uid);
    }
    if pod.ready && !context.target.min_ready.is_zero() {
        turn.apply(Transition::ReplacementReady { since: pod.ready_changed }, draft.now);
    }
    // Each new pod needs its own afterStart, such as an unsealing.
    let after_start = &draft.spec.hooks.after_start;
    if !after_start.is_empty() && turn.replacement_uid != pod.uid {
        turn.apply(Transition::NewReplacement { pod_uid: &pod.uid }, draft.now);
        turn.hooks.done.retain(|name| after_start.iter().all(|step| step.name != *name));
    }
}

/// `Done` also while the new pod is not far enough for the next hook.
fn run_after_hooks(draft: &mut Draft, context: &Context, turn: &mut Turn) -> Progress {
    let lists = &draft.spec.hooks;
    let has_started = context.slot.occupant().is_some_and(|pod| pod.launched || pod.ready);
    if !has_started {
        return Progress::Done;
    }
    let progress = hooks::run_after(draft, context.hooks, &mut turn.hooks, &lists.after_start);
    if progress != Progress::Done || !context.slot.available() {
        return progress;
    }
    clean_up::run_with_owed(draft, context.hooks, &mut turn.hooks, &lists.after_pod)
}

/// Clean-up does not wait for ever for a pod that never turns Ready.
fn has_missed_deadline(draft: &mut Draft, slot: &Slot, turn: &Turn) -> bool {
    if turn.hooks.owed.is_empty() || slot.ready() {
        return false;
    }
    let deadline = after(turn.removal_at.0, draft.spec.progress_deadline.duration);
    draft.wake_at(deadline);
    draft.now >= deadline
}

fn stall_on_hook(draft: &mut Draft, context: &Context, turn: &mut Turn, reason: Reason) {
    // Only as the stall begins: other turns may go on, and they start with beforeRollout again.
    let begins = draft.status.condition(READY).is_none_or(|ready| ready.reason != reason.code());
    if begins {
        rollout::hooks::give_up_if_owing(draft);
    }
    draft.hook_waits.push(reason);
    clean_up::run_owed(draft, context.hooks, &mut turn.hooks);
}
