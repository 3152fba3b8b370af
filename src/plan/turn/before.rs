//! The states of a turn whose pod is still there.

use jiff::SignedDuration;

use super::{Context, Next, Transition};
use crate::api::{Cause, Turn};
use crate::backoff::after;
use crate::plan::slots::Route;
use crate::plan::steps::hooks::Progress;
use crate::plan::steps::{before_pod, last_questions};
use crate::plan::{Draft, Reason, RemovalOutcome, rollout};

/// How long a removal whose reply never came is still expected to land. That is well past any request's time-out.
/// A prepared pod waits as long for the safety rules to let it go.
const REMOVAL_MAY_LAND_FOR: SignedDuration = SignedDuration::from_secs(30);

/// Whether a turn that is `Prepared` or `Removing` has waited too long. Its gates and roles are old by then.
pub(super) fn has_lapsed(draft: &mut Draft, turn: &Turn) -> bool {
    let last_chance = turn.granted_until.unwrap_or(turn.removal_at);
    let lapses_at = after(last_chance.0, REMOVAL_MAY_LAND_FOR);
    draft.wake_at(lapses_at);
    draft.now >= lapses_at && !last_questions::are_at_work(draft, turn)
}

/// Whether a pod that is still there may yet go for a removal that this turn has on record.
pub fn removal_may_land(draft: &mut Draft, turn: &Turn) -> bool {
    turn.removal_is_on_record() && !is_unsent(draft, turn) && !has_lapsed(draft, turn)
}

/// Nothing is known of what a drainer has sent.
fn is_unsent(draft: &Draft, turn: &Turn) -> bool {
    turn.cause.answers().operator_removes && draft.observations.unsent.contains(&turn.pod_uid)
}

/// Runs the before-hooks.
pub(super) fn preparing(draft: &mut Draft, context: &Context, turn: &mut Turn) -> Next {
    if !is_still_wanted(draft, context, turn) {
        return Next::Move(Transition::GiveUp);
    }
    let done_before = turn.hooks.done.len();
    let progress = before_pod::run(draft, context.hooks, context.place, turn);
    if turn.hooks.done.len() > done_before {
        turn.apply(Transition::HookPassed, draft.now);
    }
    match progress {
        Progress::Done => prepared(draft, context, turn),
        // No hook's deadline bounds this wait, and the hooks so far must not stay in force for ever.
        Progress::Running(Reason::RoleUnknown { .. }) if has_lapsed(draft, turn) => Next::Move(Transition::GiveUp),
        Progress::Running(reason) => {
            draft.hook_waits.push(reason);
            Next::Wait
        }
        Progress::Failed(_) => {
            rollout::hooks::give_up_if_owing(draft);
            Next::Move(Transition::GiveUp)
        }
    }
}

/// Leaves the pod to `removals`, for as long as its gates' answers are not too old.
pub(super) fn prepared(draft: &mut Draft, context: &Context, turn: &Turn) -> Next {
    if !is_still_wanted(draft, context, turn) || has_lapsed(draft, turn) {
        return Next::Move(Transition::GiveUp);
    }
    Next::Cleared
}

/// Keeps the slot for as long as the removal may land. `removals` sends it again meanwhile.
pub(super) fn removing(draft: &mut Draft, context: &Context, turn: &Turn) -> Next {
    if is_unsent(draft, turn) {
        let refused = matches!(draft.observations.removal(&turn.pod_uid), Some(RemovalOutcome::Refused(_)));
        // A pod that its hooks have prepared keeps that work, if only the operator held the removal back.
        let resumes = !refused && turn.ran_before_hooks_on(&turn.pod_uid);
        return Next::Move(if resumes { Transition::Prepare } else { Transition::GiveUp });
    }
    // Such a removal rests on no gate or role that could grow old.
    if context.slot.route() == Route::WithoutSteps && context.target.selected {
        return Next::Wait;
    }
    if has_lapsed(draft, turn) {
        return Next::Move(Transition::GiveUp);
    }
    // A pod that went for being broken and has recovered, or that only seemed to be gone, has not passed its steps.
    let mut for_every_pod = draft.spec.steps_for(turn.cause).before.iter().filter(|step| step.when_role.is_none());
    let has_passed = !turn.broken && for_every_pod.all(|step| turn.hooks.done.contains(&step.name));
    if has_passed && has_its_cause(context, turn) && !lacks_before_rollout(draft, context) {
        Next::Cleared
    } else {
        Next::Wait
    }
}

fn is_still_wanted(draft: &Draft, context: &Context, turn: &Turn) -> bool {
    // Its gates were left out because it served nobody. Its next turn asks them.
    let serves_again = turn.began_stopped && context.slot.symptoms.main_ready && !context.slot.decommissioned();
    context.policy_state.lets_go(Some(turn.cause))
        && !serves_again
        && !lacks_before_rollout(draft, context)
        && has_its_cause(context, turn)
        && !context.slot.held()
        && turn.hooks.digest == draft.spec.hooks_digest
}

/// A new revision has had no approval and no `beforeRollout`: `[new-revision-new-rollout]`.
fn has_its_cause(context: &Context, turn: &Turn) -> bool {
    let is_overtaken = context.slot.outdated && turn.revision != context.target.set.update_revision;
    let is_left_to_a_drainer = context.slot.awaits_a_drainer() && turn.cause != Cause::Drain;
    context.slot.has_cause(turn.cause) && !is_overtaken && !is_left_to_a_drainer
}

/// A pod that its hooks have stopped has nothing left to lose by that.
fn lacks_before_rollout(draft: &Draft, context: &Context) -> bool {
    context.slot.outdated && !context.slot.is_stopped_by_hooks() && rollout::hooks::are_undone(draft)
}
