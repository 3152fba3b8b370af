//! Opens a turn, and puts its removal on record.

use super::Transition;
use crate::api::{Time, Turn, Variables};
use crate::model::SetView;
use crate::plan::steps::{clean_up, hooks};
use crate::plan::{Draft, PodRemoval, Slot, Target, rollout};

/// Opens the turn of a pod whose gates have passed, with what they have captured. It takes the place of a
/// turn that makes way.
pub fn open(draft: &mut Draft, target: &mut Target, index: usize, removal: &PodRemoval, captured: Variables) {
    let slot = &mut target.slots[index];
    // Without hooks, a replacement that must go itself may do so before it is available. It takes its turn over.
    if !slot.free() {
        return;
    }
    let spec = draft.spec;
    let role = spec.role_name(slot.rank);
    let mut turn = new_turn(draft, target.set, slot, removal);
    turn.role = role.map(str::to_owned);
    if !spec.hooks.before_pod.is_empty() {
        turn.hooks = hooks::open_run(spec, &spec.hooks.after_pod, role);
        turn.apply(Transition::Prepare, draft.now);
    }
    let in_this_slot = |other: &Turn| other.set_uid == turn.set_uid && other.slot == turn.slot;
    if let Some(position) = draft.status.turns.iter().position(in_this_slot) {
        let mut stuck = draft.status.turns.remove(position);
        clean_up::drop_other_hooks(draft, &stuck.slot, &mut stuck.hooks);
        turn.hooks.variables = stuck.hooks.variables;
        turn.repeated = true;
    }
    turn.hooks.variables.extend(captured);
    slot.follow(Some(&turn), spec);
    draft.status.turns.push(turn);
}

/// Puts the removal on record, in the turn that the slot has or else in a new one.
pub fn record_removal(draft: &mut Draft, target: &mut Target, index: usize, removal: &PodRemoval) {
    let set = target.set;
    let slot = &mut target.slots[index];
    let existing = draft.status.turns.iter().position(|turn| turn.set_uid == set.uid && turn.slot == slot.name);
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
    clean_up::drop_other_hooks(draft, &turn.slot, &mut turn.hooks);
    rollout::note_removal(draft, slot, removal.cause);
    if !removal.broken && removal.cause.answers().scheduled {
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
