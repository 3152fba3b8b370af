//! The order in which pods go: broken ones, turns under way, pods that a turn has left half-way, impaired ones, pods
//! outside the rollout's schedule, departing ones, and then the rest by set, zone, role and ordinal.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::slots::{Place, Route, places};
use super::{Slot, Target};
use crate::api::{Order, Rollout};
use crate::policy::CompiledPolicy;

/// The pods that may be removed, in order. Unready pods that may be recovering are passed over.
pub fn queue(spec: &CompiledPolicy, targets: &[Target], rollout: Option<&Rollout>) -> Vec<Place> {
    let sorter = Sorter::new(spec, targets, rollout);
    let mut queue: Vec<Place> = places(targets).filter(|place| is_due(&targets[*place])).collect();
    queue.sort_by_cached_key(|place| sorter.position(*place));
    queue
}

/// The pods whose turn has yet to begin, in no order. Broken pods don't wait in line.
pub fn waiting(targets: &[Target]) -> impl Iterator<Item = Place> {
    places(targets).filter(|place| {
        let slot = &targets[*place];
        is_due(slot) && !slot.goes_as_broken() && !slot.awaits_removal()
    })
}

/// The one that comes first among `candidates`.
pub fn first(
    spec: &CompiledPolicy,
    targets: &[Target],
    rollout: Option<&Rollout>,
    candidates: impl Iterator<Item = Place>,
) -> Option<Place> {
    let sorter = Sorter::new(spec, targets, rollout);
    candidates.min_by_key(|place| sorter.position(*place))
}

/// `[removal-needs-a-cause]` and `[held-pods-stay]`.
fn is_due(slot: &Slot) -> bool {
    slot.needs_removal() && !slot.held() && slot.route() != Route::Wait
}

/// Compared variant by variant, and then field by field.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Position<'t> {
    /// Lowest first, as an `OrderedReady` set needs them.
    Broken {
        set: usize,
        slot: usize,
    },
    UnderWay(InSchedule<'t>),
    Unfinished(InSchedule<'t>),
    Impaired(InSchedule<'t>),
    /// A pod that no step can hold back does not wait behind one that a step may.
    Unscheduled {
        has_steps: bool,
        has_gates: bool,
        role: usize,
        set: usize,
        ordinal: Ordinal,
    },
    Departing {
        set: usize,
        highest_first: Reverse<usize>,
    },
    Scheduled(InSchedule<'t>),
}

/// A set or zone that has begun is finished first: `[one-set-at-a-time]`, `[one-zone-at-a-time]`.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct InSchedule<'t> {
    new_set: bool,
    /// Its place in `setOrder`.
    listed: usize,
    /// Sets are held in the order of their names.
    set: usize,
    /// An `OrderedReady` set re-creates no pod above one that is impaired.
    lowest_first: Option<usize>,
    new_zone: bool,
    /// The zone that holds the leader goes last.
    highest_role_in_zone: Option<usize>,
    zone: Zone<'t>,
    /// `[order-by-role]`.
    role: usize,
    /// A revision that was given up may be a bad one.
    on_settled_revision: bool,
    ordinal: Ordinal,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Zone<'t> {
    Known(&'t str),
    Unknown,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Ordinal {
    Ascending(usize),
    Descending(Reverse<usize>),
}

struct Sorter<'t> {
    spec: &'t CompiledPolicy,
    targets: &'t [Target<'t>],
    rollout: Option<&'t Rollout>,
    /// By set and zone.
    highest_role: HashMap<(usize, &'t str), usize>,
}

impl<'t> Sorter<'t> {
    fn new(spec: &'t CompiledPolicy, targets: &'t [Target], rollout: Option<&'t Rollout>) -> Self {
        let mut highest_role: HashMap<(usize, &str), usize> = HashMap::new();
        if spec.topology_key.is_some() {
            for place in places(targets) {
                let slot = &targets[place];
                let highest = highest_role.entry((place.set, slot.zone_name())).or_default();
                if !slot.held() {
                    *highest = slot.rank.max(*highest);
                }
            }
        }
        Self { spec, targets, rollout, highest_role }
    }

    fn position(&self, place: Place) -> Position<'t> {
        let slot = &self.targets[place];
        if slot.goes_as_broken() {
            Position::Broken { set: place.set, slot: place.slot }
        } else if slot.awaits_removal() {
            Position::UnderWay(self.in_schedule(place))
        } else if !slot.stays() {
            Position::Departing { set: place.set, highest_first: Reverse(place.slot) }
        } else if slot.unfinished() {
            Position::Unfinished(self.in_schedule(place))
        } else if slot.impaired() && !slot.unscheduled() {
            Position::Impaired(self.in_schedule(place))
        } else if slot.unscheduled() {
            Position::Unscheduled {
                has_steps: slot.route() == Route::WithSteps,
                has_gates: !slot.skips_gates(),
                role: slot.rank,
                set: place.set,
                ordinal: self.ordinal(place),
            }
        } else {
            Position::Scheduled(self.in_schedule(place))
        }
    }

    fn in_schedule(&self, place: Place) -> InSchedule<'t> {
        let set = &self.targets[place.set].set.name;
        let slot = &self.targets[place];
        let zone = self.spec.topology_key.is_some().then(|| slot.zone_name());
        let in_this_set = self.rollout.filter(|rollout| rollout.last_set.as_ref() == Some(set));
        InSchedule {
            new_set: in_this_set.is_none(),
            listed: self.spec.set_order.iter().position(|listed| listed == set).unwrap_or(usize::MAX),
            set: place.set,
            lowest_first: (self.targets[place.set].set.ordered_ready && !slot.ready()).then_some(place.slot),
            new_zone: in_this_set.is_none_or(|rollout| rollout.last_zone.as_deref() != zone),
            highest_role_in_zone: zone.and_then(|zone| self.highest_role.get(&(place.set, zone)).copied()),
            zone: slot.zone.as_deref().map_or(Zone::Unknown, Zone::Known),
            role: slot.rank,
            on_settled_revision: !slot.abandoned,
            ordinal: self.ordinal(place),
        }
    }

    fn ordinal(&self, place: Place) -> Ordinal {
        match self.spec.order {
            Order::Ascending => Ordinal::Ascending(place.slot),
            Order::Descending => Ordinal::Descending(Reverse(place.slot)),
        }
    }
}
