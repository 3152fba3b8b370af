//! The order in which outdated pods go: broken ones, then by set, zone, role and ordinal.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::Settings;
use super::slots::{Place, Slot, Target, places};
use crate::api::{Order, Rollout};

fn is_due(slot: &Slot) -> bool {
    slot.needs_removal() && !slot.held && (slot.broken || slot.ready() || slot.prepared)
}

fn is_under_way(slot: &Slot) -> bool {
    slot.removal_open || slot.preparing
}

/// Gives each place a key to sort by. A set or zone that has begun is finished first.
fn positions<'t>(
    settings: &'t Settings,
    targets: &'t [Target],
    rollout: Option<&'t Rollout>,
) -> impl Fn(Place) -> (Rank<'t>, Reverse<usize>, usize) {
    let mut latest_role: HashMap<(usize, &str), usize> = HashMap::new();
    for (set, index) in places(targets).filter(|_| settings.spec.topology_key.is_some()) {
        let slot = &targets[set].slots[index];
        let rank = latest_role.entry((set, slot.zone_name())).or_default();
        *rank = (*rank).max(if slot.held { 0 } else { slot.rank });
    }
    move |(set, index)| {
        let (name, slot) = (&targets[set].set.name, &targets[set].slots[index]);
        if slot.broken {
            return (Rank { set, ..Rank::default() }, Reverse(0), index);
        }
        let set_begun = rollout.is_some_and(|rollout| rollout.last_set.as_ref() == Some(name));
        let zone = settings.spec.topology_key.as_ref().map(|_| slot.zone_name());
        let rank = Rank {
            sound: true,
            new_turn: !is_under_way(slot),
            new_set: !set_begun,
            listed: settings.spec.set_order.iter().position(|listed| listed == name).unwrap_or(usize::MAX),
            set,
            new_zone: !set_begun || rollout.and_then(|rollout| rollout.last_zone.as_deref()) != zone,
            latest_role_in_zone: zone.and_then(|zone| latest_role.get(&(set, zone)).copied()),
            zone: slot.zone.as_deref().ok_or(()),
            role: slot.rank,
        };
        (rank, Reverse(if settings.spec.order == Order::Descending { index } else { 0 }), index)
    }
}

/// Compared field by field.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank<'t> {
    sound: bool,
    new_turn: bool,
    new_set: bool,
    listed: usize,
    /// Sets are held in the order of their names.
    set: usize,
    new_zone: bool,
    latest_role_in_zone: Option<usize>,
    /// Unknown zones come after the known.
    zone: Result<&'t str, ()>,
    role: usize,
}

impl Default for Rank<'_> {
    fn default() -> Self {
        let (sound, new_turn, new_set, listed, set, new_zone, latest_role_in_zone, role) = Default::default();
        Self { sound, new_turn, new_set, listed, set, new_zone, latest_role_in_zone, zone: Err(()), role }
    }
}

/// The pods that may be removed. Unready pods that are not broken are passed over.
pub fn queue(settings: &Settings, targets: &[Target], rollout: Option<&Rollout>) -> Vec<Place> {
    let mut queue: Vec<Place> = places(targets).filter(|&(set, index)| is_due(&targets[set].slots[index])).collect();
    let position = positions(settings, targets, rollout);
    queue.sort_by_cached_key(|place| position(*place));
    queue
}

/// The Ready pods whose turn has yet to begin, in no order.
pub fn waiting(targets: &[Target]) -> impl Iterator<Item = Place> {
    places(targets).filter(|&(set, index)| {
        let slot = &targets[set].slots[index];
        is_due(slot) && !slot.broken && !is_under_way(slot)
    })
}

pub fn next(settings: &Settings, targets: &[Target], rollout: Option<&Rollout>) -> Option<Place> {
    let position = positions(settings, targets, rollout);
    waiting(targets).min_by_key(|place| position(*place))
}
