//! Opens a turn, and puts its removal on record.

use super::{Transition, position_of};
use crate::api::{HookRun, Started, Time, Turn, Variables};
use crate::model::SetView;
use crate::plan::steps::request::FRESH;
use crate::plan::steps::{clean_up, hooks};
use crate::plan::{Draft, PodRemoval, Reason, Slot, Target, rollout, scale_down};

/// A turn that makes way may still be trying its hook: `[attempts-end-with-their-pod]`.
pub fn earlier_attempts_have_ended(draft: &mut Draft, target: &Target, index: usize) -> Result<(), Reason> {
    let slot = &target.slots[index];
    let of_its_turn = position_of(draft, target, index).map(|position| &draft.status.turns[position].hooks);
    let of_its_arrival =
        draft.status.arrivals().find(|arrival| arrival.slot == slot.name).map(|arrival| &arrival.hooks);
    let attempts: Vec<Started> =
        of_its_turn.into_iter().chain(of_its_arrival).flat_map(|run| run.started.clone()).collect();
    for started in attempts {
        let job_runs = started.job.as_ref().is_some_and(|job| !clean_up::job_is_stopped(draft, job, FRESH));
        if job_runs || draft.is_in_flight(&hooks::key(Some(&slot.name), &started)) {
            return Err(Reason::checking(slot));
        }
    }
    Ok(())
}

/// Opens the turn of a pod whose gates have passed, with what they have captured. It takes the place of a turn that
/// makes way or rests.
pub fn open(draft: &mut Draft, target: &mut Target, index: usize, removal: &PodRemoval, captured: Variables) {
    // Without hooks, a replacement that must go itself may do so before it is available. It takes its turn over.
    if !target.slots[index].free() {
        return;
    }
    let earlier = position_of(draft, target, index).map(|position| draft.status.turns.remove(position));
    let slot = &mut target.slots[index];
    let spec = draft.spec;
    let role = spec.role_name(slot.rank);
    let mut turn = new_turn(draft, target.set, slot, removal);
    turn.role = role.map(str::to_owned);
    let steps = spec.steps_for(removal.cause);
    if !steps.before.is_empty() {
        turn.hooks = hooks::open_run(spec, &steps.after_pod, role);
        turn.began_stopped = slot.is_stopped_by_hooks() && !steps.gates.is_empty() && !slot.skips_gates();
        turn.apply(Transition::Prepare, draft.now);
    }
    if let Some(earlier) = earlier {
        turn.repeated = slot.makes_way() || earlier.repeated;
        if !slot.makes_way() {
            go_on_from(draft, slot, &earlier.hooks, &mut turn.hooks);
        }
        // What was captured counts for as long as the work of its hooks stands.
        if !earlier.hooks.owed.is_empty() || !turn.hooks.done.is_empty() || !turn.hooks.started.is_empty() {
            turn.hooks.variables = earlier.hooks.variables;
        }
        let still_owed: Vec<_> = earlier.hooks.owed.into_iter().filter(|owed| !turn.hooks.owes(&owed.name)).collect();
        turn.hooks.owed.extend(still_owed);
    }
    scale_down::resume(&draft.status, slot, &mut turn.hooks);
    hooks::keep_captures(spec, &mut turn.hooks, &captured);
    slot.follow(Some(&turn), spec);
    draft.status.turns.push(turn);
}

/// Takes on what an earlier turn has begun with the same pod.
fn go_on_from(draft: &Draft, slot: &Slot, earlier: &HookRun, run: &mut HookRun) {
    let before_pod = &draft.spec.hooks.before_pod;
    let was_cleaned_up = earlier.done.iter().any(|name| before_pod.iter().all(|step| step.name != *name));
    for step in slot.steps(draft.spec).before.iter().filter(|step| before_pod.contains(step)) {
        // A pod that is out of service may not be able to take a hook twice, or to tell its role.
        let still_counts = slot.left_unready && (!was_cleaned_up || step.must_be_confirmed());
        if earlier.has_started(&step.name) && step.must_be_confirmed() {
            hooks::start(draft, Some(&slot.name), run, step);
        } else if earlier.done.contains(&step.name) && still_counts {
            run.done.push(step.name.clone());
        }
    }
}

/// Puts the removal on record, in the turn that the slot has or else in a new one.
pub fn record_removal(draft: &mut Draft, target: &mut Target, index: usize, removal: &PodRemoval) {
    let set = target.set;
    let existing = position_of(draft, target, index);
    let slot = &mut target.slots[index];
    let mut turn = match existing {
        Some(position) => draft.status.turns.remove(position),
        None => new_turn(draft, set, slot, removal),
    };
    let transition = Transition::Remove {
        pod: &removal.pod,
        revision: &set.update_revision,
        zone: slot.zone.as_deref(),
        cause: removal.cause,
        without_steps: removal.broken,
    };
    turn.apply(transition, draft.now);
    // Whatever has started was about the pod that now goes. The after-hooks are all due for the next one.
    for started in &turn.hooks.started {
        draft.cancel_step(&hooks::key(Some(&turn.slot), started));
    }
    turn.hooks.done.retain(|name| draft.spec.steps_for(removal.cause).before.iter().any(|step| step.name == *name));
    rollout::note_removal(draft, slot, removal.cause);
    if !removal.broken && !slot.impaired() && removal.cause.answers().scheduled {
        rollout::note_position(draft, set, slot);
    }
    slot.follow(Some(&turn), draft.spec);
    let position = existing.unwrap_or(draft.status.turns.len());
    draft.status.turns.insert(position, turn);
}

fn new_turn(draft: &Draft, set: &SetView, slot: &Slot, removal: &PodRemoval) -> Turn {
    Turn {
        set_uid: set.uid.clone(),
        slot: slot.name.clone(),
        pod_uid: removal.pod.uid.clone(),
        cause: removal.cause,
        revision: set.update_revision.clone(),
        removal_at: Time(draft.now),
        zone: slot.zone.clone(),
        ..Turn::default()
    }
}
