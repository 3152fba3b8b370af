//! Whether one pod may go now, by the state of the other pods.

use super::reasons::Blocker;
use super::slots::{Place, Route, all_slots};
use super::{Slot, Target};
use crate::policy::{CompiledPolicy, Step};

/// The caller has made sure that the set is observed, and that the pod is due.
pub fn may_remove(targets: &[Target], place: Place) -> Result<(), Blocker> {
    let target = &targets[place.set];
    let slot = &targets[place];
    revision_does_not_fail(target, slot)?;
    highest_departs_first(targets, place)?;
    if has_nothing_to_lose(slot) {
        return Ok(());
    }
    if slot.waives_budget() {
        return lower_slots_available(target, place.slot);
    }
    if slot.broken() {
        within_budget_for_broken(target, place.slot)?;
    } else {
        if !holds_up_the_scale_down(target, slot) {
            nobody_departing(target)?;
        }
        within_budget(target, place.slot)?;
        other_sets_whole(targets, place)?;
        one_zone_at_a_time(target, slot)?;
    }
    lower_slots_available(target, place.slot)
}

/// Whether a slot that is down holds back the pod of another.
fn counts_against(other: &Slot, subject: &Slot) -> bool {
    // Pods that still serve don't count against each other, or a fix could never reach them.
    let shares_its_fault = other.impaired() && !other.moves_on() && !subject.ready();
    let waits_like_it = other.makes_way() && (other.available() || other.impaired()) && subject.goes_again();
    // The pods of a scale-up that has failed would otherwise keep each other for good.
    let serves_nobody = !subject.symptoms.main_ready || subject.arriving.is_some();
    let departs_like_it = !other.stays() && !subject.stays() && serves_nobody && !other.moves_on();
    other.down() && !std::ptr::eq(other, subject) && !shares_its_fault && !waits_like_it && !departs_like_it
}

/// Members leave one at a time, whatever the budget: `[departing-pods-are-members]`.
fn highest_departs_first(targets: &[Target], place: Place) -> Result<(), Blocker> {
    let slot = &targets[place];
    if slot.stays() || slot.awaits_removal() {
        return Ok(());
    }
    let higher = targets[place.set].slots[place.slot + 1..].last();
    let is_leaving = |other: &&Slot| !other.stays() && (other.has_departed() || other.awaits_removal());
    match all_slots(targets).find(is_leaving).or(higher) {
        Some(other) => Err(Blocker::NextToDepart { next: slot.name.clone(), first: other.name.clone() }),
        None => Ok(()),
    }
}

/// No old pod that serves, or may yet start, is replaced by one that would not run: `[no-failing-revision]`.
fn revision_does_not_fail(target: &Target, slot: &Slot) -> Result<(), Blocker> {
    // Members may need each other to start.
    let is_past_hope = slot.broken() && (slot.symptoms.crash_loops || slot.failed_replacement);
    let can_be_held = slot.cause().is_none_or(|cause| cause.answers().can_be_held);
    if !slot.outdated || is_past_hope || slot.skips_gates() || !can_be_held {
        return Ok(());
    }
    let Some(failing) = target.slots.iter().find(|other| other.fails_on_the_update()) else { return Ok(()) };
    if target.slots.iter().any(|other| other.updated() && !other.absent()) {
        return Ok(());
    }
    Err(Blocker::FailingRevision { next: slot.name.clone(), down: failing.why_down() })
}

/// Gates must see what every earlier removal has done, or two turns could spend one spare: `[evidence-is-fresh]`.
pub fn earlier_removals_have_landed(targets: &[Target], place: Place) -> Result<(), Blocker> {
    let slot = &targets[place];
    let is_earlier = |other: &&Slot| {
        // Of two pods that are prepared, one must be first.
        let began_earlier = other.preparing() && !slot.awaits_removal();
        !std::ptr::eq(*other, slot) && (began_earlier || other.removal_open() || other.is_on_its_way_out())
    };
    match all_slots(targets).find(is_earlier) {
        Some(other) => Err(Blocker::Earlier { next: slot.name.clone(), down: other.why_down() }),
        None => Ok(()),
    }
}

/// What the steps ask of a new turn, beyond the budget.
pub fn may_begin_turn(spec: &CompiledPolicy, targets: &[Target], place: Place) -> Result<(), Blocker> {
    let slot = &targets[place];
    let has_hooks = spec.hooks.around_a_pod().next().is_some() || !slot.stays();
    // Hooks that work on other pods could undo each other's work.
    let one_at_a_time = spec.hooks.around_a_pod().any(|step| step.asks_other_pods()) && !slot.waives_budget();
    let changes_the_members = |other: &Slot| !slot.stays() || !other.stays();
    let has_steps = slot.route() == Route::WithSteps;
    let comes_first = |other: &&Slot| {
        if std::ptr::eq(*other, slot) {
            // The hooks of its last turn come before its next. A pod without steps takes that turn over instead.
            return has_steps && !slot.free() && (slot.available() || has_hooks);
        }
        if waits_for(&targets[place.set], place.slot, other) || !counts_against(other, slot) {
            return false;
        }
        // [order-by-role] An unavailable pod's role can't be read, unless its turn has it on record.
        let has_an_earlier_role = !other.held() && other.rank < slot.rank && !slot.left_unready;
        let is_broken = (other.broken() && !other.held()) || other.turn.is_some_and(|turn| turn.broken);
        let must_not_overlap = one_at_a_time || (has_steps && (changes_the_members(other) || hands_over(spec, other)));
        // A member that went early has no turn, and its scale-down is not over either.
        let is_under_way = other.busy() || other.has_departed();
        (is_under_way && must_not_overlap) || (has_steps && has_an_earlier_role) || (slot.impaired() && is_broken)
    };
    let blocking = all_slots(targets).find(comes_first).or(overtaken(&targets[place.set], place.slot));
    match blocking {
        Some(other) => Err(Blocker::Earlier { next: slot.name.clone(), down: other.why_down() }),
        None => Ok(()),
    }
}

/// Whether its hooks may be giving its work to another pod, which must not begin to leave meanwhile:
/// `[hand-overs-are-confirmed]`.
fn hands_over(spec: &CompiledPolicy, slot: &Slot) -> bool {
    let is_for_it = |step: &Step| slot.rank >= spec.rank(step.when_role.as_deref());
    let mut hooks = slot.steps(spec).before.iter();
    slot.preparing() && hooks.any(|step| is_for_it(step) && (step.hand_over || step.names_the_successor()))
}

/// Whether an `OrderedReady` set can't mend `other` until the pod at `index` has been replaced.
fn waits_for(target: &Target, index: usize, other: &Slot) -> bool {
    let is_higher = || target.slots[index + 1..].iter().any(|higher| std::ptr::eq(higher, other));
    let slot = &target.slots[index];
    let needs_a_new_pod = !other.available() && !other.updated();
    holds_up_its_set(target, slot) && (slot.broken() || slot.impaired()) && needs_a_new_pod && is_higher()
}

/// A higher pod in its before-hooks, or with a grant. If this one went, `[lower-slots-first]` would hold that one back
/// half-way.
fn overtaken<'t, 'a>(target: &'t Target<'a>, index: usize) -> Option<&'t Slot<'a>> {
    if !target.set.ordered_ready || target.slots[index].route() != Route::WithSteps {
        return None;
    }
    target.slots[index..]
        .iter()
        .find(|higher| higher.preparing() || (higher.removal_open() && higher.awaits_a_drainer()))
}

/// Such a pod goes whatever the budget, and by delete: `[fix-reaches-broken-pods]`.
pub fn has_nothing_to_lose(slot: &Slot) -> bool {
    (slot.goes_as_broken() || slot.waives_budget()) && !slot.symptoms.runs
}

/// A scale-down is a disruption of its own: `[within-budget]`.
pub fn nobody_departing(target: &Target) -> Result<(), Blocker> {
    match target.departing.first() {
        Some(pod) => Err(Blocker::Departing { pod: pod.name.clone(), finalizers: pod.finalizers.to_vec() }),
        None => Ok(()),
    }
}

/// An `OrderedReady` set does not scale down until this pod is mended.
fn holds_up_the_scale_down(target: &Target, slot: &Slot) -> bool {
    holds_up_its_set(target, slot) && target.departing.iter().all(|pod| !pod.terminating)
}

fn holds_up_its_set(target: &Target, slot: &Slot) -> bool {
    target.set.ordered_ready && slot.has_unready_pod() && slot.stays()
}

/// After the removal, unavailable slots number at most `maxUnavailable`: `[within-budget]`.
fn within_budget(target: &Target, index: usize) -> Result<(), Blocker> {
    let slot = &target.slots[index];
    // An OrderedReady set whose first pod never turned Ready has no other, and gets none until that is mended.
    let is_the_only_pod = holds_up_its_set(target, slot)
        && target.count(|other| other.pod.is_some() && other.stays()) == 1
        && !target.slots.iter().any(|other| !other.stays() && other.symptoms.main_ready);
    let others = target.unlisted() + target.count(|other| counts_against(other, slot));
    if others < target.budget || is_the_only_pod { Ok(()) } else { Err(over_budget(target, slot)) }
}

/// No pod goes while another set has an unavailable slot, or is scaling down: `[one-set-at-a-time]`.
fn other_sets_whole(targets: &[Target], place: Place) -> Result<(), Blocker> {
    for (set, other) in targets.iter().enumerate() {
        if set == place.set {
            continue;
        }
        nobody_departing(other)?;
        if let Some(down) = other.slots.iter().find(|slot| counts_against(slot, &targets[place])) {
            return Err(Blocker::Elsewhere {
                next: targets[place].name.clone(),
                place: format!("set {}", other.set.name),
                down: down.why_down(),
            });
        }
    }
    Ok(())
}

/// Pods that are unavailable at one time all lie in one zone: `[one-zone-at-a-time]`.
fn one_zone_at_a_time(target: &Target, slot: &Slot) -> Result<(), Blocker> {
    if !target.zoned {
        return Ok(());
    }
    let lies_elsewhere = |other: &Slot| other.zone != slot.zone || slot.zone.is_none();
    let is_in_the_way = |other: &&Slot| counts_against(other, slot) && lies_elsewhere(other);
    let Some(other) = target.slots.iter().find(is_in_the_way) else { return Ok(()) };
    let place = match (&other.zone, &slot.zone) {
        (Some(zone), Some(_)) => format!("zone {zone}"),
        (None, _) => format!("the unknown zone of {} (it has no node with the topologyKey)", other.name),
        (_, None) => format!("another zone (the node of {} lacks the topologyKey)", slot.name),
    };
    Err(Blocker::Elsewhere { next: slot.name.clone(), place, down: other.why_down() })
}

/// Broken pods don't count against each other, or a fix could never reach them: `[fix-reaches-broken-pods]`.
fn within_budget_for_broken(target: &Target, index: usize) -> Result<(), Blocker> {
    let slot = &target.slots[index];
    let counts = |(position, other): &(usize, &Slot)| {
        let still_waits = (other.broken() || other.impaired() || !other.stays()) && !other.awaits_removal();
        // An OrderedReady set won't fill it until this very pod is mended.
        let is_stuck_behind = target.set.ordered_ready && *position > index && other.pod.is_none();
        *position != index && other.absent() && !still_waits && !is_stuck_behind
    };
    let others = target.unlisted() + target.slots.iter().enumerate().filter(counts).count();
    if others < target.budget { Ok(()) } else { Err(over_budget(target, slot)) }
}

/// An `OrderedReady` set re-creates a pod only when every lower slot is available: `[lower-slots-first]`.
fn lower_slots_available(target: &Target, index: usize) -> Result<(), Blocker> {
    let slot = &target.slots[index];
    if !target.set.ordered_ready || !slot.stays() {
        return Ok(());
    }
    let serves_nobody = slot.route() == Route::WithoutSteps;
    let in_the_way = |lower: &&Slot| if serves_nobody { lower.absent() } else { lower.down() };
    match target.slots[..index].iter().find(in_the_way) {
        Some(lower) => Err(Blocker::LowerSlot { next: slot.name.clone(), down: lower.why_down() }),
        None => Ok(()),
    }
}

fn over_budget(target: &Target, slot: &Slot) -> Blocker {
    let down = target.slots.iter().filter(|other| counts_against(other, slot)).map(Slot::why_down).collect();
    Blocker::Budget { next: slot.name.clone(), budget: target.budget, down }
}
