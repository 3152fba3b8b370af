//! Rules 3 to 6: whether one pod may go now.

use super::Settings;
use super::reason::Blocker;
use super::slots::{Place, Slot, Target};
use crate::api::{Pods, Step};

/// The caller has made sure that the set is observed, and the pod outdated and either Ready or broken.
pub fn may_remove(targets: &[Target], (set, index): Place) -> Result<(), Blocker> {
    let (target, slot) = (&targets[set], &targets[set].slots[index]);
    if has_nothing_to_lose(slot) {
        return Ok(());
    }
    if slot.broken {
        within_budget_for_broken(target, index)?;
    } else {
        nobody_departing(target)?;
        within_budget(target, slot)?;
        other_sets_whole(targets, set, slot)?;
        one_zone_at_a_time(target, slot)?;
    }
    lower_slots_available(target, index)
}

/// What the steps ask of a new turn, beyond the budget.
pub fn may_begin_turn(settings: &Settings, targets: &[Target], (set, index): Place) -> Result<(), Blocker> {
    let (slot, hooks) = (&targets[set].slots[index], &settings.spec.hooks);
    let mut checks = hooks.around_a_pod().flat_map(Step::checks);
    let one_at_a_time = checks.any(|check| check.pods.is_some_and(|pods| pods != Pods::Subject));
    let comes_first = |other: &&Slot| match std::ptr::eq(*other, slot) {
        // Its last turn's hooks, owed ones too, come before its next.
        true => other.busy && (other.available || hooks.around_a_pod().next().is_some()),
        // An unavailable pod's role can't be read, unless its turn has it on record.
        false => (other.busy && one_at_a_time) || (other.down() && !other.held && other.rank < slot.rank),
    };
    // Rule 6 would then hold that pod back, and no rule would let this one go first.
    let overtaken =
        targets[set].slots[index..].iter().find(|higher| targets[set].set.ordered_ready && higher.preparing);
    match targets.iter().flat_map(|target| &target.slots).find(comes_first).or(overtaken) {
        Some(other) => Err(Blocker::Earlier { next: slot.name.clone(), down: other.why_down() }),
        None => Ok(()),
    }
}

/// Rule 5: a broken pod with no running container goes whatever the budget, and by delete.
pub fn has_nothing_to_lose(slot: &Slot) -> bool {
    slot.broken && slot.pod.is_some_and(|pod| !pod.running)
}

/// Rule 3: a scale-down is a disruption of its own.
pub fn nobody_departing(target: &Target) -> Result<(), Blocker> {
    match target.departing.first() {
        Some(pod) => Err(Blocker::Departing { pod: pod.name.clone(), finalizers: pod.finalizers.to_vec() }),
        None => Ok(()),
    }
}

/// Rule 4: after a Ready pod's removal, unavailable slots number at most `maxUnavailable`.
fn within_budget(target: &Target, slot: &Slot) -> Result<(), Blocker> {
    let others = target.unavailable() - usize::from(slot.down());
    if others < target.budget { Ok(()) } else { Err(over_budget(target, slot)) }
}

/// No Ready pod is removed while another set has an unavailable slot, or is scaling down.
fn other_sets_whole(targets: &[Target], set: usize, slot: &Slot) -> Result<(), Blocker> {
    for (_, other) in targets.iter().enumerate().filter(|(index, _)| *index != set) {
        nobody_departing(other)?;
        if let Some(down) = other.slots.iter().find(|other| other.down()) {
            return Err(Blocker::Elsewhere {
                next: slot.name.clone(),
                place: format!("set {}", other.set.name),
                down: down.why_down(),
            });
        }
    }
    Ok(())
}

/// Pods that are unavailable at one time all lie in one zone.
fn one_zone_at_a_time(target: &Target, slot: &Slot) -> Result<(), Blocker> {
    let apart = |other: &&Slot| {
        target.zoned && other.down() && other.name != slot.name && (other.zone != slot.zone || slot.zone.is_none())
    };
    let Some(other) = target.slots.iter().find(apart) else { return Ok(()) };
    let place = match (&other.zone, &slot.zone) {
        (Some(zone), Some(_)) => format!("zone {zone}"),
        (None, _) => format!("the unknown zone of {} (it has no node with the topologyKey)", other.name),
        (_, None) => format!("another zone (the node of {} lacks the topologyKey)", slot.name),
    };
    Err(Blocker::Elsewhere { next: slot.name.clone(), place, down: other.why_down() })
}

/// Rule 5: broken pods don't count against each other, or a fix could never reach them.
/// Nor do the empty slots that an `OrderedReady` set won't fill until this very pod is mended.
fn within_budget_for_broken(target: &Target, index: usize) -> Result<(), Blocker> {
    let slot = &target.slots[index];
    let stuck_behind = target.slots[index..].iter().filter(|higher| target.set.ordered_ready && higher.pod.is_none());
    let still_waiting = target.count(|other| other.broken && !other.removal_open && other.name != slot.name);
    let only_in_a_hook = target.count(|other| other.down() && !other.absent());
    let others = target.unavailable() - 1 - still_waiting - stuck_behind.count() - only_in_a_hook;
    if others < target.budget { Ok(()) } else { Err(over_budget(target, slot)) }
}

/// Rule 6: an `OrderedReady` set re-creates a pod only when every lower slot is available.
fn lower_slots_available(target: &Target, index: usize) -> Result<(), Blocker> {
    let in_the_way = |lower: &&Slot| if target.slots[index].broken { lower.absent() } else { lower.down() };
    match target.slots[..index].iter().filter(|_| target.set.ordered_ready).find(in_the_way) {
        Some(lower) => Err(Blocker::LowerSlot { next: target.slots[index].name.clone(), down: lower.why_down() }),
        None => Ok(()),
    }
}

fn over_budget(target: &Target, slot: &Slot) -> Blocker {
    let mut down = target.downs();
    down.retain(|down| down.slot != slot.name);
    Blocker::Budget { next: slot.name.clone(), budget: target.budget, down }
}
