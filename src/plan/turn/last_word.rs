//! Acts on the last questions of a turn, whose pod only they still hold back: `[evidence-is-fresh]`.

use super::Transition;
use crate::api::Turn;
use crate::plan::slots::Place;
use crate::plan::steps::last_questions::{self, Verdict};
use crate::plan::steps::{before_pod, hooks};
use crate::plan::{Draft, Reason, Target};
use crate::policy::Step;

/// `Ok` if the removal may be sent now.
pub fn ask(draft: &mut Draft, targets: &mut [Target], place: Place) -> Result<(), Reason> {
    let Some(position) = super::position_of(draft, &targets[place.set], place.slot) else { return Ok(()) };
    let mut turn = draft.status.turns[position].clone();
    let mut wait = Reason::checking(&targets[place]);
    match last_questions::evaluate(draft, targets, place, &turn)? {
        Verdict::Go => return Ok(()),
        _ if turn.granted_until.is_some() => turn.apply(Transition::WithdrawGrant, draft.now),
        // An earlier try may still land, so the turn can only wait until that has lapsed.
        _ if turn.removal_is_on_record() => return Err(wait),
        Verdict::GainedRole => turn.apply(Transition::GiveUp, draft.now),
        Verdict::RunAgain(step) => {
            start_again(draft, targets, place, &mut turn, &step);
            wait = Reason::HookRunning { hook: step.name.clone(), slot: Some(turn.slot.clone()), error: None };
        }
    }
    targets[place].follow(Some(&turn), draft.spec);
    draft.status.turns[position] = turn;
    draft.plan_again();
    Err(wait)
}

/// All the hooks of that role run again, since one may be what makes the next safe.
fn start_again(draft: &Draft, targets: &[Target], place: Place, turn: &mut Turn, due: &Step) {
    for step in draft.spec.steps_for(turn.cause).before.iter().filter(|step| step.when_role == due.when_role) {
        if before_pod::has_nobody_to_hand_over_to(draft.spec, targets, place, step) {
            continue;
        }
        turn.hooks.done.retain(|name| *name != step.name);
        hooks::start(draft, Some(&turn.slot), &mut turn.hooks, step);
        before_pod::note_role(draft.spec, turn, step);
    }
}
