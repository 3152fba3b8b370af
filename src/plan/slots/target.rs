//! One set with its slots.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::layout::Layout;
use super::survey::Survey;
use super::{Arriving, Slot};
use crate::api::{ConfigStatus, Coverage, Departure, SetKind, Turn};
use crate::model::{PodView, SetView, Snapshot, Workload};
use crate::plan::reasons::Down;
use crate::plan::{Observations, scale_down};
use crate::policy::CompiledPolicy;

/// A set that a policy is about.
#[derive(Clone, Debug)]
pub struct Target<'a> {
    pub set: &'a Arc<SetView>,
    /// The policy names or selects the set. If not, it only finishes its turns there.
    pub selected: bool,
    /// Lowest first, and then the departing members, if the policy holds those.
    pub slots: Vec<Slot<'a>>,
    /// The number of slots that stay, listed or not.
    pub total: usize,
    /// One of its empty slots may be that of a node that has left.
    pub overcounted: bool,
    /// The pods that have no slot, as in a scale-down that the policy does not cover.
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
        Self::survey_all_by(snapshot.policy.status.config.as_deref(), snapshot, observations, now)
    }

    /// The same, by a record of the configuration that may be newer than the stored one.
    pub fn survey_all_by(
        config: Option<&ConfigStatus>,
        snapshot: &'a Snapshot,
        observations: &Observations,
        now: Timestamp,
    ) -> Vec<Self> {
        let spec = snapshot.spec();
        let policy = &snapshot.policy;
        let mut targets: Vec<Self> = Vec::with_capacity(snapshot.workloads.len());
        for workload in &snapshot.workloads {
            let own_turns = policy.status.turns.iter().filter(|turn| policy.set_of(turn) == workload.set.name);
            let turns: HashMap<&str, &Turn> = own_turns.map(|turn| (turn.slot.as_str(), turn)).collect();
            let covers_drains = policy.covers_in(Coverage::Drains, &workload.set);
            let covers_config = policy.covers_in(Coverage::Config, &workload.set);
            let drains = policy.drains.iter().filter(|drain| drain.stands(now));
            let survey = Survey {
                selected: policy.targets(&workload.set),
                settled_revision: settled_revision(workload, policy.status.settled_revision.as_deref()),
                drains: drains.filter(|_| covers_drains).map(|drain| drain.pod_uid.as_str()).collect(),
                config: config.filter(|_| covers_config).and_then(|config| config.of_set(&workload.set.name)),
                ..Survey::new(&workload.set, spec, observations, now)
            };
            let mut target = Self::survey(workload, &survey, &turns);
            if policy.holds_departures_of(&workload.set) {
                target.keep_as_members(workload, &survey, &turns, &scale_down::departures(&policy.status, workload));
            }
            for arrival in policy.status.arrivals() {
                if let Some(slot) = target.slots.iter_mut().find(|slot| slot.name == arrival.slot && slot.stays()) {
                    slot.arriving = Some(Arriving::InProgress);
                }
            }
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

    /// Gives each departing member a slot, with or without its pod: `[departing-pods-are-members]`.
    fn keep_as_members(
        &mut self,
        workload: &'a Workload,
        survey: &Survey,
        turns: &HashMap<&str, &Turn>,
        departures: &[Departure],
    ) {
        for departure in departures.iter().filter(|departure| workload.set.has_dropped(&departure.slot)) {
            let name = departure.slot.as_str();
            let pod = workload.pods.iter().find(|pod| pod.name == name && pod.owner == workload.set.uid);
            self.departing.retain(|pod| pod.name != name);
            self.slots.push(survey.departing_slot(departure, pod, turns.get(name).copied()));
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
        self.unlisted() + self.count(Slot::down)
    }

    /// Slots that are too many to list are all empty.
    pub fn unlisted(&self) -> usize {
        self.total.saturating_sub(self.count(Slot::stays))
    }

    /// How many slots that stay hold an available pod.
    pub fn available(&self) -> usize {
        self.count(|slot| slot.available() && slot.stays())
    }

    /// Whether a pod has yet to leave in a scale-down, or a member has yet to be forgotten.
    pub fn is_scaling_down(&self) -> bool {
        !self.departing.is_empty() || !self.slots.iter().all(Slot::stays)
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

    /// Each slot that stays, and whether it can't get an updated pod until the one at `in_the_way` is mended.
    pub fn stuck_behind(&self, in_the_way: Option<usize>) -> impl Iterator<Item = (&Slot<'a>, bool)> {
        let above = move |index: usize| in_the_way.is_some_and(|lower| lower < index);
        let staying = self.slots.iter().filter(|slot| slot.stays());
        staying.enumerate().map(move |(index, slot)| (slot, above(index) && !slot.updated()))
    }

    /// Whether every slot holds an available pod of the update revision: `[correct-only-when-verified]`.
    ///
    /// Stale pods do not matter here, since `currentRevision` says nothing of the configuration.
    pub fn verified(&self) -> bool {
        let has_the_revision = |slot: &Slot| slot.occupant().is_some_and(|pod| !pod.is_outdated(self.set));
        self.set.on_delete()
            && self.set.observed()
            && !self.set.deleting
            && !self.is_scaling_down()
            && self.count(|slot| slot.available() && has_the_revision(slot)) == self.total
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
