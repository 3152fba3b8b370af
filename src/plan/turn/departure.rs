//! The end of a scale-down's turn, once its pod has gone: `[forget-only-what-has-left]`.

use super::{Context, Next, PolicyState, Transition, after};
use crate::api::Turn;
use crate::backoff;
use crate::plan::steps::clean_up;
use crate::plan::steps::hooks::{self, Progress};
use crate::plan::{Draft, Milestone, scale_down};

/// Runs `afterScaleDown`, and leaves the rest to the clean-up.
pub(super) fn ending(draft: &mut Draft, context: &Context, turn: &mut Turn) -> Next {
    // A pod that went early stays on record, which stalls the policy.
    let is_due = !context.slot.stays() && scale_down::has_finished(&draft.status, &turn.slot);
    if !is_due || matches!(context.policy_state, PolicyState::Leaving | PolicyState::Invalid) {
        return Next::Move(Transition::AbandonReplacement);
    }
    if !turn.removal_is_on_record() {
        return Next::Move(Transition::RemovedByOthers);
    }
    if context.slot.pod.is_some() {
        return await_the_pod(draft, context, turn);
    }

    let steps = &draft.spec.hooks.after_scale_down;
    let owed = turn.hooks.owed.clone();
    let is_earlier =
        |name: &str| steps.iter().all(|step| step.name != name) && owed.iter().all(|step| step.name != name);
    if let Err(reason) = clean_up::end_attempts(draft, context.hooks, &mut turn.hooks, is_earlier) {
        draft.hook_waits.push(reason);
        return Next::Wait;
    }
    match hooks::run_after(draft, context.hooks, &mut turn.hooks, steps) {
        Progress::Running(reason) => draft.hook_waits.push(reason),
        Progress::Failed(reason) => {
            draft.hook_waits.push(reason);
            clean_up::run_what_can(draft, context.hooks, &mut turn.hooks);
        }
        Progress::Done => {
            scale_down::forget(draft, &turn.slot);
            draft.milestones.push(Milestone::ScaledDown { slot: turn.slot.clone() });
            return Next::Move(Transition::AbandonReplacement);
        }
    }
    Next::Wait
}

/// A member that is still stopping is not forgotten. The clean-up does not wait for ever: `[clean-up-is-owed]`.
fn await_the_pod(draft: &mut Draft, context: &Context, turn: &mut Turn) -> Next {
    let deadline = backoff::after(turn.removal_at.0, draft.spec.progress_deadline.duration);
    draft.wake_at(deadline);
    if draft.now >= deadline {
        after::pay(draft, context.hooks, turn);
    }
    Next::Wait
}
