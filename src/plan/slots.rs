//! Sorts a set's pods into slots, and gives each the words that the rules use.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::reason::{Absence, Down};
use super::seats::{self, Seating};
use super::{Observations, PodView, RemovalOutcome, SetView, Settings, Snapshot, Workload, after};
use crate::api::{Phase, Turn};

/// A slot, by the index of its target and its own.
pub type Place = (usize, usize);

pub fn places(targets: &[Target]) -> impl DoubleEndedIterator<Item = Place> {
    targets.iter().enumerate().flat_map(|(set, target)| (0..target.slots.len()).map(move |index| (set, index)))
}

#[derive(Clone, Debug, Default)]
pub struct Slot<'a> {
    pub name: String,
    pub pod: Option<&'a Arc<PodView>>,
    /// Its pod terminates, or was just removed.
    pub leaving: bool,
    pub outdated: bool,
    pub available: bool,
    pub broken: bool,
    /// Within the partition.
    pub held: bool,
    /// It has a turn.
    pub busy: bool,
    /// The removal of its pod is on record, and may land at any moment.
    pub removal_open: bool,
    /// That removal has passed all that a Ready pod's must, unlike one of a broken pod that has since recovered.
    pub cleared: bool,
    /// Only the clean-up of its turn is left.
    pub given_up: bool,
    /// Its before-hooks are running, or are through.
    pub preparing: bool,
    pub prepared: bool,
    /// Of its role. Known only in its turn, or once the roles have been read.
    pub rank: usize,
    pub zone: Option<String>,
    /// When time alone will make it available or broken.
    pub changes_at: Option<Timestamp>,
}

impl<'a> Slot<'a> {
    /// Counts against the budget.
    pub fn down(&self) -> bool {
        !self.available || self.busy
    }

    /// Out of service, or about to be. A turn that only waits for a hook is not.
    pub fn absent(&self) -> bool {
        !self.available || self.removal_open
    }

    /// Brings the slot in line with its turn.
    pub fn follow(&mut self, turn: Option<&Turn>, settings: &Settings) {
        let own = turn.filter(|turn| self.occupant().is_some_and(|pod| pod.uid == turn.pod_uid));
        self.busy = turn.is_some();
        self.removal_open = own.is_some_and(|turn| turn.phase.is_none());
        self.cleared = self.removal_open && own.is_some_and(|turn| !turn.broken);
        self.given_up = turn.is_some_and(|turn| turn.phase == Some(Phase::CleaningUp));
        self.preparing = own.is_some_and(|turn| turn.phase == Some(Phase::Preparing));
        self.prepared &= self.preparing;
        // Its own hook may be why it is unready.
        self.broken &= !self.preparing;
        self.rank = turn.map_or(0, |turn| settings.rank(turn.role.as_deref()));
    }

    /// A slot of unknown zone is a zone of its own.
    pub fn zone_name(&self) -> &str {
        self.zone.as_deref().unwrap_or(&self.name)
    }

    /// Its pod, unless that is on its way out.
    pub fn occupant(&self) -> Option<&'a Arc<PodView>> {
        self.pod.filter(|_| !self.leaving)
    }

    pub fn needs_removal(&self) -> bool {
        self.outdated && !self.leaving
    }

    /// A turn that has begun is finished, and a fix for this policy's own failed replacement is part of it.
    pub fn turn_has_begun(&self) -> bool {
        self.busy && !self.given_up
    }

    pub fn updated(&self) -> bool {
        self.occupant().is_some() && !self.outdated
    }

    pub fn ready(&self) -> bool {
        self.occupant().is_some_and(|pod| pod.ready)
    }

    pub fn why_down(&self) -> Down {
        let absence = match self.pod {
            None => Absence::Missing,
            Some(pod) if self.leaving => Absence::Terminating(pod.finalizers.to_vec()),
            Some(_) if self.available => Absence::InTurn,
            Some(pod) if pod.ready => Absence::Ripening,
            Some(pod) => match &pod.trouble {
                Some(trouble) => Absence::Trouble(trouble.to_string()),
                None if self.outdated && !self.broken && !self.busy && self.changes_at.is_none() => Absence::LeftAlone,
                None => Absence::Unready,
            },
        };
        Down { slot: self.name.clone(), absence }
    }
}

#[derive(Clone, Debug)]
pub struct Target<'a> {
    pub set: &'a Arc<SetView>,
    /// Lowest first.
    pub slots: Vec<Slot<'a>>,
    /// The number of slots, listed or not.
    pub total: usize,
    /// One of its empty slots may be that of a node that has left.
    pub overcounted: bool,
    pub departing: Vec<&'a PodView>,
    /// The policy has a `topologyKey`.
    pub zoned: bool,
    pub budget: usize,
    pub min_ready: SignedDuration,
}

impl<'a> Target<'a> {
    pub fn survey(
        workload: &'a Workload,
        settings: &Settings,
        turns: &[Turn],
        answers: &Observations,
        now: Timestamp,
    ) -> Self {
        let set = &workload.set;
        let min_ready = SignedDuration::from_secs(set.min_ready_seconds.max(settings.spec.min_ready_seconds.into()));
        let turns: HashMap<&str, &Turn> =
            turns.iter().filter(|turn| turn.set_uid == set.uid).map(|turn| (turn.slot.as_str(), turn)).collect();
        let Seating { seats, departing, total, overcounted } = seats::seat(workload, &turns, now);
        let slots = seats.into_iter().enumerate().map(|(index, (name, pod))| {
            let turn = turns.get(name.as_str()).copied();
            let mut slot = Slot { name, pod, held: index < settings.partition, ..Slot::default() };
            slot.leaving =
                pod.is_some_and(|pod| pod.terminating || answers.removal(&pod.uid) == Some(&RemovalOutcome::Removed));
            slot.follow(turn, settings);
            let Some(pod) = pod else { return slot };
            slot.outdated = pod.revision != set.update_revision;
            if slot.leaving {
                return slot;
            }
            let hopeless = pod.trouble.is_some()
                || (settings.spec.replace_unready && turn.is_none_or(|turn| turn.phase.is_none()))
                || turn.is_some_and(|turn| never_available_replacement(pod, turn, min_ready));
            if pod.ready {
                slot.changes_at = not_yet(pod.ready_changed, min_ready, now);
                slot.available = slot.changes_at.is_none();
            } else if slot.outdated && hopeless && !slot.preparing {
                slot.changes_at = not_yet(pod.ready_changed, settings.broken_after, now);
                slot.broken = slot.changes_at.is_none();
            }
            slot
        });
        let budget = settings.max_unavailable.rounded_down(set.replicas).max(1);
        Self {
            set,
            slots: slots.collect(),
            total,
            overcounted,
            departing,
            zoned: settings.spec.topology_key.is_some(),
            budget,
            min_ready,
        }
    }

    /// The targets of a snapshot, with their zones.
    pub fn survey_all(
        snapshot: &'a Snapshot,
        settings: &Settings,
        answers: &Observations,
        now: Timestamp,
    ) -> Vec<Self> {
        let turns = &snapshot.policy.status.turns;
        let mut targets: Vec<Self> =
            snapshot.workloads.iter().map(|workload| Self::survey(workload, settings, turns, answers, now)).collect();
        let Some(key) = &settings.spec.topology_key else { return targets };
        for target in &mut targets {
            for slot in &mut target.slots {
                let node = slot.pod.map(|pod| &pod.node).filter(|node| !node.is_empty());
                let recorded =
                    || turns.iter().find(|turn| turn.set_uid == target.set.uid && turn.slot == slot.name)?.zone.clone();
                slot.zone = node.map_or_else(recorded, |node| snapshot.nodes.get(node)?.get(key).cloned());
            }
        }
        targets
    }

    pub fn count(&self, test: impl Fn(&Slot<'a>) -> bool) -> usize {
        self.slots.iter().filter(|slot| test(slot)).count()
    }

    pub fn unavailable(&self) -> usize {
        self.total.saturating_sub(self.count(|slot| !slot.down()))
    }

    /// The lowest broken pod that awaits its turn. Under `OrderedReady`, no pod above it comes back before it does.
    pub fn first_in_the_way(&self) -> Option<usize> {
        let in_the_way = |slot: &Slot| slot.broken && !slot.held && !slot.turn_has_begun();
        self.set.ordered_ready.then(|| self.slots.iter().position(in_the_way))?
    }

    /// Each slot, and whether it can't get an updated pod until the one at `in_the_way` is mended.
    pub fn stuck_behind(&self, in_the_way: Option<usize>) -> impl Iterator<Item = (&Slot<'a>, bool)> {
        let above = move |index: usize| in_the_way.is_some_and(|lower| lower < index);
        self.slots.iter().enumerate().map(move |(index, slot)| (slot, above(index) && !slot.updated()))
    }

    pub fn downs(&self) -> Vec<Down> {
        self.slots.iter().filter(|slot| slot.down()).map(Slot::why_down).collect()
    }

    pub fn verified(&self) -> bool {
        let set = self.set;
        set.on_delete()
            && set.observed()
            && !set.deleting
            && self.departing.is_empty()
            && self.count(|slot| slot.available && !slot.outdated) == self.total
    }
}

/// The end of a span that has not yet passed. A pod's times are cut to seconds, so a full span takes one more.
fn not_yet(start: Timestamp, span: SignedDuration, now: Timestamp) -> Option<Timestamp> {
    let end = after(start, span + SignedDuration::from_secs(1));
    (!span.is_zero() && now < end).then_some(end)
}

/// An open turn is not proof enough: the pod may have served while the operator was down. Its own times tell.
fn never_available_replacement(pod: &PodView, turn: &Turn, min_ready: SignedDuration) -> bool {
    const FIRST_REPORT: SignedDuration = SignedDuration::from_secs(2);
    let could_be_ready_since = turn.ready_at.map(|time| time.0).max(pod.started).unwrap_or(pod.ready_changed);
    (pod.uid != turn.pod_uid || turn.repeated)
        && pod.ready_changed.duration_since(could_be_ready_since) <= min_ready.max(FIRST_REPORT)
}
