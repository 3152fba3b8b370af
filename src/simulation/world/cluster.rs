//! The objects that the API server holds, and the clock.
//!
//! A [`Cluster`] has sets, nodes, a main policy and sometimes a rival: a second policy on the first set.

use std::sync::Arc;

use jiff::Timestamp;

use super::nodes::{self, NODES, ZONE_KEY, ZoneLabels};
use super::pod::Pod;
use super::set::{SELECTOR_KEY, SELECTOR_VALUE, Set};
use crate::api::{AmountText, Coverage, Each, Mode, PolicySpec, Selector, SetKind};
use crate::model::{ConfigReading, Nodes, Policy};
use crate::simulation::catalog::checkpoints::{After, CheckpointEntry};
use crate::simulation::catalog::windows::WindowEntry;
use crate::simulation::history::{Edit, History, NodeChange, Targets};

pub const MAIN_POLICY: &str = "main";
pub const RIVAL_POLICY: &str = "rival";

const PROGRESS_DEADLINE: &str = "20s";
/// The clock starts between two seconds, so it matters that a pod's times are cut to seconds.
const START: Timestamp = Timestamp::constant(1_900_000_000, 600_000_000);

#[derive(Clone)]
pub struct Cluster {
    pub now: Timestamp,
    /// The sets are named `a`, `b` and `c`, in this order.
    pub sets: Vec<Set>,
    /// The main policy is always there and comes first. Its rival may follow.
    pub policies: Vec<Arc<Policy>>,
    /// While true, a PodDisruptionBudget refuses every eviction.
    pub budget_refuses: bool,
    pub nodes: Arc<Nodes>,
    zones: ZoneLabels,
    controllers_count: bool,
    /// Counts the writes to all policies, and gives each its resource version.
    policy_writes: u64,
}

impl Cluster {
    /// Builds the cluster that a history starts from, with a default policy.
    pub fn new(history: &History) -> Self {
        let kind = match history.targets {
            Targets::DaemonSet => SetKind::DaemonSet,
            Targets::FirstSet | Targets::Selector => SetKind::StatefulSet,
        };
        let mut sets = Vec::new();
        for (initial, name) in history.sets.iter().zip('a'..) {
            sets.push(Set::new(name.into(), kind, initial, history.zones, START));
        }
        let mut cluster = Self {
            now: START,
            sets,
            policies: Vec::new(),
            budget_refuses: false,
            nodes: nodes::view(history.zones, [true; NODES]),
            zones: history.zones,
            controllers_count: history.controllers_count,
            policy_writes: 0,
        };
        cluster.add_policy(MAIN_POLICY, Mode::Manage);
        if history.targets == Targets::Selector {
            let match_labels = [(SELECTOR_KEY.into(), SELECTOR_VALUE.into())].into();
            let spec = &mut cluster.write_main_policy().spec;
            spec.target_ref = None;
            spec.selector = Some(Selector { match_labels, ..Selector::default() });
        }
        if let Some(store) = history.store {
            store.write_into(&mut cluster.write_main_policy().spec);
            cluster.sets[0].has_a_webhook = store.covers.scale_downs;
        }
        cluster
    }

    /// Changes a node. Only the histories of a DaemonSet do this, and they have one set.
    pub fn change_node(&mut self, node: usize, change: NodeChange) {
        self.sets[0].change_node(node, change, self.now);
        self.nodes = nodes::view(self.zones, self.sets[0].present_nodes);
    }

    pub fn main_policy(&self) -> &Policy {
        &self.policies[0]
    }

    /// Deletes the rival if there is one, and creates a new one if a mode is given.
    pub fn set_rival(&mut self, mode: Option<Mode>) {
        self.policies.truncate(1);
        if let Some(mode) = mode {
            self.add_policy(RIVAL_POLICY, mode);
        }
    }

    fn add_policy(&mut self, name: &str, mode: Mode) {
        let mut policy = Policy::implied(&self.sets[0].view, mode);
        policy.name = name.into();
        policy.uid = format!("{name}#{}", self.policy_writes);
        policy.generation = 1;
        policy.created = self.now;
        policy.spec.progress_deadline = PROGRESS_DEADLINE.into();
        self.policies.push(Arc::new(policy));
        self.write_policy(self.policies.len() - 1);
    }

    /// Gives a policy a new resource version, and returns it to be changed.
    pub fn write_policy(&mut self, index: usize) -> &mut Policy {
        self.policy_writes += 1;
        let policy = Arc::make_mut(&mut self.policies[index]);
        policy.resource_version = self.policy_writes.to_string();
        policy
    }

    pub fn write_main_policy(&mut self) -> &mut Policy {
        self.write_policy(0)
    }

    /// Returns the index of a policy, unless it has changed or gone since it was read.
    pub fn find_unchanged_policy(&self, read: &Policy) -> Option<usize> {
        self.policies.iter().position(|policy| policy.resource_version == read.resource_version)
    }

    /// Edits the main policy. As on a real API server, an edit that changes nothing is not written.
    pub fn edit(&mut self, edit: Edit) {
        let mut spec = self.main_policy().spec.clone();
        match edit {
            Edit::MaxUnavailable(count) => spec.max_unavailable = AmountText::Number(count),
            Edit::MaxUnavailablePercent(percent) => spec.max_unavailable = AmountText::Text(format!("{percent}%")),
            Edit::Order(order) => spec.order = order,
            Edit::Paused(paused) => spec.paused = paused,
            Edit::Mode(mode) => spec.mode = mode,
            Edit::Partition(_) if self.sets[0].is_daemon_set() => {}
            Edit::Partition(partition) => spec.partition = partition,
            Edit::MinReady(count) => spec.min_ready_seconds = count,
            Edit::BrokenAfter(duration) => spec.broken_after = duration.into(),
            Edit::ReplaceUnready(replace) => spec.replace_unready = replace,
            Edit::Removal(removal) => spec.removal = removal,
            Edit::Steps(steps) => steps.write_into(&mut spec),
            Edit::Invalid(true) => spec.progress_deadline = "0s".into(),
            Edit::Invalid(false) => spec.progress_deadline = PROGRESS_DEADLINE.into(),
            Edit::SetOrder(_) if spec.selector.is_none() => {}
            Edit::SetOrder(names) => spec.set_order = names.chars().map(String::from).collect(),
            Edit::Zones(zoned) => spec.topology_key = zoned.then(|| ZONE_KEY.into()),
            Edit::Checkpoints(checkpoints) => spec.checkpoints = checkpoints.to_spec(),
            Edit::Window(window) => spec.windows = Vec::from_iter(window.map(WindowEntry::to_spec)),
        }
        // A gate or checkpoint for each zone is valid only with a topology key.
        if spec.topology_key.is_none() {
            spec.gates.retain(|gate| gate.each != Some(Each::Zone));
            spec.checkpoints.retain(|checkpoint| CheckpointEntry::of(checkpoint).after != After::EachZone);
        }
        self.replace_spec(spec);
    }

    /// Sets a field of the main policy, named as in YAML. Returns whether that has changed it.
    pub fn edit_spec(&mut self, field: &str, value: serde_json::Value) -> bool {
        let mut spec = serde_json::json!(self.main_policy().spec);
        spec[field] = value;
        self.replace_spec(serde_json::from_value(spec).expect("a spec"))
    }

    fn replace_spec(&mut self, spec: PolicySpec) -> bool {
        let differs = spec != self.main_policy().spec;
        if differs {
            let policy = self.write_main_policy();
            policy.spec = spec;
            policy.generation += 1;
        }
        differs
    }

    /// Marks the main policy as deleted.
    pub fn delete_policy(&mut self) {
        if !self.main_policy().deleting {
            let policy = self.write_main_policy();
            policy.deleting = true;
            policy.generation += 1;
        }
    }

    /// If the main policy is deleted and has no finalizer, creates a new one with its spec. Returns the old one.
    pub fn recreate_deleted_policy(&mut self) -> Option<Policy> {
        let old = self.main_policy();
        if !old.deleting || !old.finalizers.is_empty() {
            return None;
        }
        let old = old.clone();
        let policy = self.write_main_policy();
        policy.uid = format!("{}#{}", policy.name, policy.resource_version);
        policy.deleting = false;
        policy.generation = 1;
        policy.status = Default::default();
        Some(old)
    }

    /// Whether the main policy's owner can expect that of it in this set.
    pub fn covers(&self, coverage: Coverage, set: &Set) -> bool {
        let spec = &self.main_policy().spec;
        let is_targeted = spec.selector.is_none() || set.view.labels.contains_key(SELECTOR_KEY);
        spec.covers.contains(&coverage) && spec.mode == Mode::Manage && is_targeted && !set.orphaned
    }

    pub fn read_config(&self) -> ConfigReading {
        let sets = self.sets.iter().map(|set| set.secret.reading(&set.view.name)).collect();
        ConfigReading { sent_at: self.now, received_at: self.now, sets }
    }

    /// A scale to zero is only a stop.
    pub fn holds_scale_downs(&self, set: &Set) -> bool {
        self.covers(Coverage::ScaleDowns, set) && set.view.replicas > 0
    }

    pub fn find_pod(&self, uid: &str) -> Option<(&Set, &Pod)> {
        self.sets.iter().find_map(|set| Some((set, set.pods.iter().find(|pod| pod.view.uid == uid)?)))
    }

    /// The UID of the pod with this name, unless that terminates.
    pub fn uid_of_staying_pod(&self, name: &str) -> Option<String> {
        let mut views = self.sets.iter().flat_map(|set| &set.pods).map(|pod| &pod.view);
        views.find(|view| view.name == name && !view.terminating).map(|view| view.uid.clone())
    }

    pub fn pod_mut(&mut self, uid: &str) -> Option<&mut Pod> {
        let mut pods = self.sets.iter_mut().flat_map(|set| &mut set.pods);
        pods.find(|pod| pod.view.uid == uid)
    }

    /// Runs every kubelet and every controller once. Returns whether anything changed.
    pub fn tick(&mut self) -> bool {
        let mut changed = false;
        for set in &mut self.sets {
            // The count comes first, so the operator sees a pod turn Ready before the controller has counted it.
            if self.controllers_count && !set.is_daemon_set() {
                changed |= set.count_pods(self.now);
            }
            // A kubelet may take its pod out of the list, so the loop starts from the end.
            for index in (0..set.pods.len()).rev() {
                changed |= set.run_kubelet(index, self.now);
            }
            changed |= set.sync(true, self.now);
        }
        changed
    }
}
