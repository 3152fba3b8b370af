//! The states of a turn whose pod is still there.

use jiff::{SignedDuration, Timestamp};

use super::{Context, Next, PolicyState, Transition};
use crate::api::Turn;
use crate::backoff::after;
use crate::plan::slots::Route;
use crate::plan::steps::hooks::{self, Progress};
use crate::plan::steps::roles;
use crate::plan::{Draft, RemovalOutcome, rollout};

/// How long a removal whose reply never came is still expected to land. That is well past any request's time-out.
/// A prepared pod waits as long for the safety rules to let it go.
const REMOVAL_MAY_LAND_FOR: SignedDuration = SignedDuration::from_secs(30);

/// When a turn that is `Prepared` or `Removing` has waited too long. Its gates and roles are old by then.
pub(super) fn lapses_at(turn: &Turn) -> Timestamp {
    after(turn.removal_at.0, REMOVAL_MAY_LAND_FOR)
}

/// Runs the before-hooks.
pub(super) fn preparing(draft: &mut Draft, context: &Context, turn: &mut Turn) -> Next {
    if !is_still_wanted(draft, context, turn) {
        return Next::Move(Transition::GiveUp);
    }
    let spec = draft.spec;
    let done_before = turn.hooks.done.len();
    let progress = hooks::run_before(draft, context.hooks, &mut turn.hooks, &spec.hooks.before_pod);
    if turn.hooks.done.len() > done_before {
        turn.apply(Transition::HookPassed, draft.now);
    }
    match progress {
        Progress::Done => prepared(draft, context, turn),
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

/// Makes sure that the pod has not gained a role during its hooks: `[order-of-a-turn]`.
pub(super) fn prepared(draft: &mut Draft, context: &Context, turn: &Turn) -> Next {
    if !is_still_wanted(draft, context, turn) || draft.now >= lapses_at(turn) {
        return Next::Move(Transition::GiveUp);
    }
    draft.wake_at(lapses_at(turn));
    match roles::rank_after_hooks(draft, context.hooks.targets, context.place) {
        Ok(rank) if rank <= draft.spec.rank(turn.role.as_deref()) => Next::Cleared,
        Ok(_) => Next::Move(Transition::GiveUp),
        Err(reason) => {
            draft.hook_waits.push(reason);
            Next::Wait
        }
    }
}

/// Keeps the slot for as long as the removal may land. `removals` sends it again meanwhile.
pub(super) fn removing(draft: &mut Draft, context: &Context, turn: &Turn) -> Next {
    if draft.observations.unsent.contains(&turn.pod_uid) {
        let refused = matches!(draft.observations.removal(&turn.pod_uid), Some(RemovalOutcome::Refused(_)));
        // A pod that its hooks have prepared keeps that work, if only the operator held the removal back.
        let resumes = !refused && turn.ran_before_hooks_on(&turn.pod_uid);
        return Next::Move(if resumes { Transition::Prepare } else { Transition::GiveUp });
    }
    // Such a removal rests on no gate or role that could grow old.
    if context.slot.route() == Route::WithoutSteps {
        return Next::Wait;
    }
    if draft.now >= lapses_at(turn) {
        return Next::Move(Transition::GiveUp);
    }
    draft.wake_at(lapses_at(turn));
    Next::Wait
}

fn is_still_wanted(draft: &Draft, context: &Context, turn: &Turn) -> bool {
    // Its pod would come back on a revision that beforeRollout has not run for.
    let overtaken_by_a_rollout = !turn.cause.answers().scheduled
        && context.slot.outdated
        && turn.revision != context.target.set.update_revision
        && !draft.spec.hooks.before_rollout.is_empty();
    context.policy_state == PolicyState::Active
        && !overtaken_by_a_rollout
        && context.slot.has_cause(turn.cause)
        && !context.slot.held()
        && turn.hooks.digest == draft.spec.hooks_digest
}
