//! Names a drain, a scale-down or a new pod in the policy's reason.

use super::slots::all_slots;
use super::{Draft, Milestone, Reason, ReasonClass, Slot, Target};
use crate::api::Cause;
use crate::text::some_of;

/// A stall keeps its own reason, and is only told whom it holds up.
pub fn name_the_cause(draft: &mut Draft, targets: &[Target], reason: Reason) -> Reason {
    let gets_hooks = |name: &str| all_slots(targets).all(|slot| slot.name != name || slot.stays());
    let arrival = draft.status.arrivals().find(|arrival| gets_hooks(&arrival.slot));
    if let Some(arrival) = arrival {
        let what = if arrival.restarted { "has restarted" } else { "is a new pod" };
        let remark = format!("{} {what}, and gets its hooks for that", arrival.slot);
        draft.remarks.push(remark);
    }
    let Some((cause, slots)) = under_way(draft, targets) else { return reason };
    if reason.class() == ReasonClass::Stalled || matches!(reason, Reason::AwaitingRelease { .. }) {
        draft.remarks.push(format!("the {} of {} is not over", cause.answers().noun, some_of(&slots, ", ")));
        return reason;
    }
    let granted = draft.status.turns.iter().find(|turn| draft.upheld_grants.contains(&turn.pod_uid));
    let wait = granted.map_or(reason, |turn| Reason::Granted { slot: turn.slot.clone() });
    Reason::Disruption { cause, slots, wait: Box::new(wait) }
}

/// The slots of the drains, or else of the scale-down.
fn under_way(draft: &Draft, targets: &[Target]) -> Option<(Cause, Vec<String>)> {
    [Cause::Drain, Cause::ScaleDown].into_iter().find_map(|cause| {
        let has_a_turn = |slot: &Slot| slot.busy() && slot.turn.is_some_and(|turn| turn.cause == cause);
        let slots = all_slots(targets).filter(|slot| slot.has_cause(cause) || has_a_turn(slot));
        let names: Vec<String> = slots.map(|slot| slot.name.clone()).collect();
        let is_cleaning_up = |slot: &String| all_slots(targets).all(|known| known.name != *slot);
        let without_slots = draft.status.turns.iter().filter(|turn| turn.cause == cause).map(|turn| turn.slot.clone());
        let names: Vec<String> = names.into_iter().chain(without_slots.filter(is_cleaning_up)).collect();
        (!names.is_empty()).then_some((cause, names))
    })
}

/// Tells of each drain whose turn this plan gives up because its drainer has.
pub fn note_abandoned_drains(draft: &mut Draft, targets: &[Target]) {
    let turns = &draft.snapshot.policy.status.turns;
    for stored in turns.iter().filter(|turn| turn.cause == Cause::Drain && !turn.is_given_up()) {
        let is_left_alone = |slot: &Slot| {
            let pod_stays = slot.occupant().is_some_and(|pod| pod.uid == stored.pod_uid);
            pod_stays && slot.stays() && !slot.awaits_a_drainer() && !slot.awaits_removal()
        };
        if all_slots(targets).any(is_left_alone) {
            draft.milestones.push(Milestone::DrainGivenUp { slot: stored.slot.clone() });
        }
    }
}
