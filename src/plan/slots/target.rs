//! One set with its slots.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::Slot;
use super::layout::Layout;
use super::survey::Survey;
use crate::api::{SetKind, Turn};
use crate::model::{PodView, SetView, Snapshot, Workload};
use crate::plan::Observations;
use crate::plan::reasons::Down;
use crate::policy::CompiledPolicy;

/// A set that a policy is about.
#[derive(Clone, Debug)]
pub struct Target<'a> {
    pub set: &'a Arc<SetView>,
    /// The policy names or selects the set. If not, it only finishes its turns there.
    pub selected: bool,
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
        let policy = &snapshot.policy;
        let mut targets: Vec<Self> = Vec::with_capacity(snapshot.workloads.len());
        for workload in &snapshot.workloads {
            let own_turns = policy.status.turns.iter().filter(|turn| policy.set_of(turn) == workload.set.name);
            let turns: HashMap<&str, &Turn> = own_turns.map(|turn| (turn.slot.as_str(), turn)).collect();
            let survey = Survey {
                selected: policy.targets(&workload.set),
                settled_revision: settled_revision(workload, policy.status.settled_revision.as_deref()),
                ..Survey::new(&workload.set, spec, observations, now)
            };
            let mut target = Self::survey(workload, &survey, &turns);
            if let Some(key) = &spec.topology_key {
                target.find_zones(snapshot, key, &turns);
            }
            targets.push(target);
        }
        targets
    }

    /// A set by its pods alone, for those who only look.
    pub fn of_pods(workload: &'a Workload, spec: &CompiledPolicy, now: Timestamp) -> Self {
        let observations = Observations::default();
        Self::survey(workload, &Survey::new(&workload.set, spec, &observations, now), &HashMap::new())
    }

    fn survey(workload: &'a Workload, survey: &Survey, turns: &HashMap<&str, &Turn>) -> Self {
        let set = &workload.set;
        let layout = Layout::of(workload, turns, survey.now);
        let mut slots: Vec<Slot> = Vec::with_capacity(layout.slots.len());
        for (index, (name, pod)) in layout.slots.into_iter().enumerate() {
            let turn = turns.get(name.as_str()).copied();
            slots.push(survey.slot(index, name, pod, turn));
        }
        Self {
            set,
            selected: survey.selected,
            slots,
            total: layout.total,
            overcounted: layout.overcounted,
            departing: layout.departing,
            zoned: survey.spec.topology_key.is_some(),
            budget: survey.spec.max_unavailable.rounded_down(set.replicas).max(1),
            min_ready: survey.min_ready,
        }
    }

    /// A slot with no pod on a node has the zone that its turn has on record.
    fn find_zones(&mut self, snapshot: &Snapshot, key: &str, turns: &HashMap<&str, &Turn>) {
        for slot in &mut self.slots {
            let node = slot.pod.map(|pod| &pod.node).filter(|node| !node.is_empty());
            slot.zone = match node {
                Some(node) => snapshot.nodes.get(node).and_then(|labels| labels.get(key)).cloned(),
                None if slot.may_be_elsewhere => None,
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

    /// The lowest broken or impaired pod that awaits its turn. Under `OrderedReady`, no pod above it comes back before
    /// it does.
    pub fn first_in_the_way(&self) -> Option<usize> {
        if !self.set.ordered_ready {
            return None;
        }
        let needs_the_fix = |slot: &Slot| slot.broken() || (slot.impaired() && slot.outdated && slot.has_unready_pod());
        self.slots.iter().position(|slot| needs_the_fix(slot) && !slot.held() && !slot.turn_has_begun())
    }

    /// The same, counting an unready replacement that must go itself.
    pub fn first_to_go_again(&self) -> Option<usize> {
        let holds_up_the_set = |slot: &Slot| self.set.ordered_ready && slot.makes_way() && slot.has_unready_pod();
        self.slots.iter().position(holds_up_the_set).into_iter().chain(self.first_in_the_way()).min()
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

/// The revision that a set's pods ran before the rollouts since. `on_record` is the policy's `settledRevision`.
fn settled_revision<'a>(workload: &'a Workload, on_record: Option<&'a str>) -> Option<&'a str> {
    let Workload { set, pods } = workload;
    if set.kind == SetKind::DaemonSet {
        let oldest = || pods.iter().min_by_key(|pod| pod.created);
        return on_record.or_else(|| oldest().map(|pod| pod.revision.as_str()));
    }
    // Where nobody corrects `currentRevision`, it may be many rollouts old.
    let current = set.current_revision.as_str();
    let is_on_record = on_record.is_some_and(|revisions| revisions.split(',').any(|revision| revision == current));
    let can_be_believed = !set.revisions_differ() || is_on_record || pods.iter().any(|pod| pod.revision == current);
    can_be_believed.then_some(current)
}
