//! The order in which outdated pods go: broken ones, then by role, then by ordinal.

use std::cmp::Reverse;

use super::Settings;
use super::slots::{Place, Slot, Target, places};
use crate::api::Order;

fn is_due(slot: &Slot) -> bool {
    slot.needs_removal() && !slot.held && (slot.broken || slot.ready() || slot.prepared)
}

fn is_under_way(slot: &Slot) -> bool {
    slot.removal_open || slot.preparing
}

fn position(settings: &Settings, targets: &[Target], (set, index): Place) -> impl Ord + use<> {
    let slot = &targets[set].slots[index];
    let descending = !slot.broken && settings.spec.order == Order::Descending;
    let rank = if slot.broken { 0 } else { slot.rank };
    (!slot.broken, !is_under_way(slot), set, rank, Reverse(if descending { index } else { 0 }), index)
}

/// The pods that may be removed. Unready pods that are not broken are passed over.
pub fn queue(settings: &Settings, targets: &[Target]) -> Vec<Place> {
    let mut queue: Vec<Place> = places(targets).filter(|&(set, index)| is_due(&targets[set].slots[index])).collect();
    queue.sort_by_cached_key(|place| position(settings, targets, *place));
    queue
}

/// The Ready pods whose turn has yet to begin, in no order.
pub fn waiting(targets: &[Target]) -> impl Iterator<Item = Place> {
    places(targets).filter(|&(set, index)| {
        let slot = &targets[set].slots[index];
        is_due(slot) && !slot.broken && !is_under_way(slot)
    })
}

pub fn next(settings: &Settings, targets: &[Target]) -> Option<Place> {
    waiting(targets).min_by_key(|place| position(settings, targets, *place))
}
