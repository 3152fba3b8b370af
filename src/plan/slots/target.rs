//! One set with its slots.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::Slot;
use super::layout::Layout;
use super::survey::Survey;
use crate::api::Turn;
use crate::model::{PodView, SetView, Snapshot, Workload};
use crate::plan::Observations;
use crate::plan::reasons::Down;
use crate::policy::CompiledPolicy;

/// A set that a policy is about.
#[derive(Clone, Debug)]
pub struct Target<'a> {
    pub set: &'a Arc<SetView>,
    /// Lowest first.
    pub slots: Vec<Slot<'a>>,
    /// The number of slots, listed or not.
    pub total: usize,
    /// One of its empty slots may be that of a node that has left.
    pub overcounted: bool,
    /// The pods that have no slot, as in a scale-down.
    pub departing: Vec<&'a PodView>,
    /// The policy has a `topologyKey`.
    pub zoned: bool,
    /// `maxUnavailable`, as a number.
    pub budget: usize,
    pub min_ready: SignedDuration,
}

impl<'a> Target<'a> {
    /// The targets of a snapshot, with their turns and their zones.
    pub fn survey_all(snapshot: &'a Snapshot, observations: &Observations, now: Timestamp) -> Vec<Self> {
        let spec = snapshot.spec();
        let mut targets: Vec<Self> = Vec::with_capacity(snapshot.workloads.len());
        for workload in &snapshot.workloads {
            let own_turns = snapshot.policy.status.turns.iter().filter(|turn| turn.set_uid == workload.set.uid);
            let turns: HashMap<&str, &Turn> = own_turns.map(|turn| (turn.slot.as_str(), turn)).collect();
            let mut target = Self::survey(workload, spec, &turns, observations, now);
            if let Some(key) = &spec.topology_key {
                target.find_zones(snapshot, key, &turns);
            }
            targets.push(target);
        }
        targets
    }

    /// A set by its pods alone, for those who only look.
    pub fn of_pods(workload: &'a Workload, spec: &CompiledPolicy, now: Timestamp) -> Self {
        Self::survey(workload, spec, &HashMap::new(), &Observations::default(), now)
    }

    fn survey(
        workload: &'a Workload,
        spec: &CompiledPolicy,
        turns: &HashMap<&str, &Turn>,
        observations: &Observations,
        now: Timestamp,
    ) -> Self {
        let set = &workload.set;
        let min_ready = SignedDuration::from_secs(set.min_ready_seconds).max(spec.min_ready);
        let survey = Survey { set, spec, observations, min_ready, now };
        let layout = Layout::of(workload, turns, now);
        let mut slots: Vec<Slot> = Vec::with_capacity(layout.slots.len());
        for (index, (name, pod)) in layout.slots.into_iter().enumerate() {
            let turn = turns.get(name.as_str()).copied();
            slots.push(survey.slot(index, name, pod, turn));
        }
        Self {
            set,
            slots,
            total: layout.total,
            overcounted: layout.overcounted,
            departing: layout.departing,
            zoned: spec.topology_key.is_some(),
            budget: spec.max_unavailable.rounded_down(set.replicas).max(1),
            min_ready,
        }
    }

    /// A slot with no pod on a node has the zone that its turn has on record.
    fn find_zones(&mut self, snapshot: &Snapshot, key: &str, turns: &HashMap<&str, &Turn>) {
        for slot in &mut self.slots {
            let node = slot.pod.map(|pod| &pod.node).filter(|node| !node.is_empty());
            slot.zone = match node {
                Some(node) => snapshot.nodes.get(node).and_then(|labels| labels.get(key)).cloned(),
                None => turns.get(slot.name.as_str()).and_then(|turn| turn.zone.clone()),
            };
        }
    }

    /// How many listed slots pass the test.
    pub fn count(&self, test: impl Fn(&Slot<'a>) -> bool) -> usize {
        self.slots.iter().filter(|slot| test(slot)).count()
    }

    /// How many slots count against the budget.
    pub fn unavailable(&self) -> usize {
        self.total.saturating_sub(self.count(|slot| !slot.down()))
    }

    /// Those slots, for a message.
    pub fn downs(&self) -> Vec<Down> {
        self.slots.iter().filter(|slot| slot.down()).map(Slot::why_down).collect()
    }

    /// The lowest broken pod that awaits its turn. Under `OrderedReady`, no pod above it comes back before it does.
    pub fn first_in_the_way(&self) -> Option<usize> {
        if !self.set.ordered_ready {
            return None;
        }
        self.slots.iter().position(|slot| slot.broken() && !slot.held() && !slot.turn_has_begun())
    }

    /// Each slot, and whether it can't get an updated pod until the one at `in_the_way` is mended.
    pub fn stuck_behind(&self, in_the_way: Option<usize>) -> impl Iterator<Item = (&Slot<'a>, bool)> {
        let above = move |index: usize| in_the_way.is_some_and(|lower| lower < index);
        self.slots.iter().enumerate().map(move |(index, slot)| (slot, above(index) && !slot.updated()))
    }

    /// Whether every slot holds an available pod of the update revision: `[correct-only-when-verified]`.
    pub fn verified(&self) -> bool {
        self.set.on_delete()
            && self.set.observed()
            && !self.set.deleting
            && self.departing.is_empty()
            && self.count(|slot| slot.available() && slot.updated()) == self.total
    }
}
