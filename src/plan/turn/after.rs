//! The states of a turn whose pod has gone, or that was given up.

use super::{Context, Next, PolicyState, Transition};
use crate::api::{Started, Turn};
use crate::backoff::after;
use crate::model::PodView;
use crate::plan::reasons::take_back;
use crate::plan::slots::NODE_LINGERS;
use crate::plan::steps::clean_up;
use crate::plan::steps::hooks::{self, HookScope, Progress};
use crate::plan::{Draft, Milestone, Reason, rollout};

/// Waits for the new pod, and runs the after-hooks.
pub(super) fn replacing(draft: &mut Draft, context: &Context, turn: &mut Turn) -> Next {
    let slot = context.slot;
    if !turn.removal_is_on_record() {
        rollout::note_removal(draft, slot, turn.cause);
        return Next::Move(Transition::RemovedByOthers);
    }
    if turn.granted_until.is_some() {
        turn.apply(Transition::WithdrawGrant, draft.now);
        draft.milestones.push(Milestone::Drained { slot: turn.slot.clone() });
    }
    if slot.has_departed() {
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
        if let Some(pod) = slot.occupant().filter(|_| turn.replacement_uid.is_empty()) {
            turn.apply(Transition::NewReplacement { pod_uid: &pod.uid }, draft.now);
        }
        let over = paid && slot.available() && context.policy_state == PolicyState::Leaving;
        return if over { Next::Over } else { Next::Wait };
    }
    if let Err(reason) = end_attempts_for_earlier_pods(draft, context, turn) {
        draft.hook_waits.push(reason);
        return Next::Wait;
    }

    let progress = run_after_hooks(draft, context, turn);
    let missed_deadline = has_missed_deadline(draft, context, turn);
    // Another pod may be the cure, so it must not wait for a hook that this one fails.
    let takes_steps = slot.can_answer() || !slot.stays();
    let wants_a_turn =
        slot.needs_removal() && !slot.held() && takes_steps && context.policy_state.lets_go(slot.cause());
    let is_stuck = match progress {
        Progress::Done if slot.available() => return Next::Over,
        // No fix reaches that set through this policy any more.
        Progress::Done if missed_deadline && !context.target.selected && turn.hooks.owed.is_empty() => {
            return Next::Over;
        }
        Progress::Running(reason) => {
            draft.hook_waits.push(reason);
            false
        }
        Progress::Failed(reason) => {
            stall_on_hook(draft, context, turn, reason);
            true
        }
        // The pod's own stall stays the reason, unless the clean-up fails too.
        Progress::Done if missed_deadline || (wants_a_turn && !slot.ready()) => {
            if let Progress::Failed(reason) = clean_up::run_owed(draft, context.hooks, &mut turn.hooks) {
                draft.hook_waits.push(reason);
            }
            turn.hooks.owed.is_empty()
        }
        Progress::Done => false,
    };
    note_whom_the_hooks_are_for(draft, context, turn);
    let a_hook_fails = turn.hooks.started.iter().any(|started| started.error.is_some());
    if wants_a_turn && (is_stuck || a_hook_fails) { Next::MakesWay } else { Next::Wait }
}

/// Pays what is owed. The turn then rests, if the pod's next turn must know what it has begun.
pub(super) fn cleaning_up(draft: &mut Draft, context: &Context, turn: &mut Turn) -> Next {
    let slot = context.slot;
    let pod_stays = slot.occupant().is_some_and(|pod| pod.uid == turn.pod_uid);
    let keeps_a_record = pod_stays && context.target.selected;
    let mut unconfirmed = turn.hooks.started.clone();
    unconfirmed.retain(|started| {
        let mut before_pod = draft.spec.hooks.before_pod.iter();
        let must_be_confirmed = before_pod.any(|step| step.name == started.step && step.must_be_confirmed());
        keeps_a_record && slot.needs_removal() && must_be_confirmed
    });

    let owed_before = turn.hooks.owed.len();
    let paid = matches!(pay(draft, context.hooks, turn), Next::Over);
    // A pod that the hooks have made unready has `brokenAfter` from here to recover.
    if slot.left_unready && turn.hooks.owed.len() < owed_before {
        turn.apply(Transition::HookPassed, draft.now);
        draft.plan_again();
        return restore(turn, unconfirmed, Next::Wait);
    }
    if !paid {
        // A pod that the hooks have stopped may never take its clean-up. Its replacement will.
        let is_in_vain = slot.is_stopped_by_hooks() && turn.hooks.clean_up_fails();
        let goes_instead = is_in_vain && slot.needs_removal() && context.policy_state.lets_go(slot.cause());
        return restore(turn, unconfirmed, if goes_instead { Next::Rests } else { Next::Wait });
    }
    if keeps_a_record && (slot.left_unready || !unconfirmed.is_empty()) {
        return restore(turn, unconfirmed, Next::Rests);
    }
    if pod_stays {
        // The after-hooks of the turn that made way for this one are due again.
        return if turn.repeated { Next::Move(Transition::Resume) } else { Next::Over };
    }
    Next::Over
}

/// Puts hooks whose attempts have ended back on record, as ones that may have been sent.
fn restore(turn: &mut Turn, unconfirmed: Vec<Started>, next: Next) -> Next {
    for started in unconfirmed {
        if !turn.hooks.has_started(&started.step) {
            turn.hooks.started.push(Started { job: None, ..started });
        }
    }
    next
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
}

/// No hook for the new pod runs while one for an earlier pod may land: `[attempts-end-with-their-pod]`.
fn end_attempts_for_earlier_pods(draft: &mut Draft, context: &Context, turn: &mut Turn) -> Result<(), Reason> {
    let steps = draft.spec.steps_for(turn.cause);
    let after_hooks = || steps.after_hooks();
    let is_after_hook = |name: &str| after_hooks().any(|step| step.name == name);
    let newcomer = context.slot.occupant().filter(|pod| pod.uid != turn.replacement_uid);
    let follows_another = newcomer.is_some() && !turn.replacement_uid.is_empty();
    let owed: Vec<String> = turn.hooks.owed.iter().map(|step| step.name.clone()).collect();
    let is_earlier = |name: &str| follows_another || !(is_after_hook(name) || owed.iter().any(|owed| owed == name));
    clean_up::end_attempts(draft, context.hooks, &mut turn.hooks, is_earlier)?;

    // Each new pod needs its own hooks, such as an unsealing.
    if follows_another {
        turn.hooks.done.retain(|name| !is_after_hook(name));
    }
    if let Some(pod) = newcomer.filter(|_| follows_another) {
        turn.apply(Transition::NewReplacement { pod_uid: &pod.uid }, draft.now);
    }
    Ok(())
}

/// The first replacement goes on record in the same write as its first hook, and needs no write before that.
fn note_whom_the_hooks_are_for(draft: &Draft, context: &Context, turn: &mut Turn) {
    let has_begun = |name: &String| turn.hooks.has_started(name) || turn.hooks.done.contains(name);
    let any_has_begun = draft.spec.steps_for(turn.cause).after_hooks().any(|step| has_begun(&step.name));
    if let Some(pod) = context.slot.occupant().filter(|_| any_has_begun) {
        turn.apply(Transition::NewReplacement { pod_uid: &pod.uid }, draft.now);
    }
}

/// `Done` also while the new pod is not far enough for the next hook.
fn run_after_hooks(draft: &mut Draft, context: &Context, turn: &mut Turn) -> Progress {
    let lists = draft.spec.steps_for(turn.cause);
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

/// Neither clean-up nor a set that has left the policy waits for ever for a pod that never turns Ready.
fn has_missed_deadline(draft: &mut Draft, context: &Context, turn: &Turn) -> bool {
    if (turn.hooks.owed.is_empty() && context.target.selected) || context.slot.ready() {
        return false;
    }
    let deadline = after(turn.removal_at.0, draft.spec.progress_deadline.duration);
    draft.wake_at(deadline);
    draft.now >= deadline
}

fn stall_on_hook(draft: &mut Draft, context: &Context, turn: &mut Turn, mut reason: Reason) {
    if let Reason::HookFailed { error, .. } = &mut reason
        && context.slot.fails_on_the_update()
    {
        *error = format!("{error} ({}; {})", context.slot.why_down(), take_back(draft));
    }
    draft.hook_waits.push(reason);
    clean_up::run_owed(draft, context.hooks, &mut turn.hooks);
}
