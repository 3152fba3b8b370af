//! The record of each replacement under way. It is stored before the removal is sent (rule 10).

use jiff::SignedDuration;

use super::reason::{Absence, Down};
use super::slots::{Slot, Target};
use super::{Action, Draft, Reason, RemovalOutcome, after, rollout};
use crate::api::{Time, Turn};

/// How long a removal whose reply never came is still expected to land. Well past the timeout of any request.
pub const REMOVAL_MAY_LAND_FOR: SignedDuration = SignedDuration::from_secs(30);

fn slot_of<'t, 'a>(targets: &'t [Target<'a>], turn: &Turn) -> Option<&'t Slot<'a>> {
    let target = targets.iter().find(|target| target.set.uid == turn.set_uid)?;
    target.slots.iter().find(|slot| slot.name == turn.slot)
}

/// Ends the turns whose replacement is available, and those that certainly removed nothing.
pub fn advance(draft: &mut Draft, targets: &mut [Target]) {
    let mut turns = std::mem::take(&mut draft.status.turns);
    turns.retain_mut(|turn| {
        let Some(target) = targets.iter_mut().find(|target| target.set.uid == turn.set_uid) else { return false };
        let (set, ripens) = (target.set, !target.min_ready.is_zero());
        let Some(slot) = target.slots.iter_mut().find(|slot| slot.name == turn.slot) else { return false };
        let Some(pod) = slot.occupant() else { return true };
        if slot.removal_open {
            if never_sent(draft, &pod.uid) {
                slot.removal_open = false;
                slot.busy = give_up(turn);
            }
            return slot.busy;
        }
        if slot.outdated && set.observed() && turn.revision == set.update_revision {
            rollout::count_relapse(draft, &turn.slot, &pod.uid);
        }
        if pod.ready && ripens {
            turn.ready_at = Some(Time(pod.ready_changed));
        }
        slot.busy = !slot.available;
        slot.busy
    });
    draft.status.turns = turns;
}

/// A refusal is no such proof: an earlier try, perhaps by an earlier process, may still land.
fn never_sent(draft: &Draft, pod_uid: &str) -> bool {
    let answer = draft.answers.removals.get(pod_uid);
    answer.is_some_and(|answer| answer.value == RemovalOutcome::Withdrawn && answer.setbacks == 0)
}

pub fn begin_removal(draft: &mut Draft, target: &mut Target, index: usize) {
    let (set, slot) = (target.set, &mut target.slots[index]);
    let Some(pod) = slot.pod else { return };
    let turns = &mut draft.status.turns;
    let existing = turns.iter().position(|turn| turn.set_uid == set.uid && turn.slot == slot.name);
    let position = existing.unwrap_or_else(|| {
        turns.push(Turn {
            set_uid: set.uid.clone(),
            slot: slot.name.clone(),
            pod_uid: pod.uid.clone(),
            ..Turn::default()
        });
        turns.len() - 1
    });
    let turn = &mut turns[position];
    turn.repeated |= turn.pod_uid != pod.uid;
    turn.pod_uid.clone_from(&pod.uid);
    turn.revision.clone_from(&set.update_revision);
    turn.removal_at = Time(draft.now);
    (slot.busy, slot.removal_open) = (true, true);
}

/// A removal that is on record and no longer wanted keeps its slot until it can't land any more.
pub fn give_up_unused(draft: &mut Draft, targets: &[Target]) {
    let mut turns = std::mem::take(&mut draft.status.turns);
    turns.retain_mut(|turn| {
        let planned = |action: &Action| matches!(action, Action::Remove(removal) if removal.pod.uid == turn.pod_uid);
        let unused = slot_of(targets, turn).is_some_and(|slot| slot.removal_open) && !draft.actions.iter().any(planned);
        if !unused || !draft.reached(after(turn.removal_at.0, REMOVAL_MAY_LAND_FOR)) {
            return true;
        }
        // This plan still counted the slot as taken.
        draft.wake_at = Some(draft.now);
        give_up(turn)
    });
    draft.status.turns = turns;
}

/// Whether the turn goes on: it does if the pod that stays is its own replacement.
fn give_up(turn: &mut Turn) -> bool {
    turn.pod_uid.clear();
    turn.revision.clear();
    std::mem::take(&mut turn.repeated)
}

/// `Replacing`, while there is a turn. Other unavailable slots follow, since they may be why a pod is not back.
pub fn replacing(draft: &Draft, targets: &[Target]) -> Option<Reason> {
    let slots = || targets.iter().flat_map(|target| &target.slots);
    let describe = |slot: &Slot| match slot.pod.and_then(|pod| draft.answers.removal(&pod.uid)) {
        Some(RemovalOutcome::Uncertain(error)) if slot.removal_open => {
            Down { slot: slot.name.clone(), absence: Absence::RemovalFailed(error.clone()) }
        }
        _ => slot.why_down(),
    };
    let own: Vec<Down> = slots().filter(|slot| slot.busy).map(describe).collect();
    let others = slots().filter(|slot| slot.down() && !slot.busy).map(Slot::why_down).collect();
    (!own.is_empty()).then_some(Reason::Replacing { own, others })
}
