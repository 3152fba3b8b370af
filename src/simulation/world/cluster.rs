//! The truth: the API server's objects.

use std::sync::Arc;

use jiff::Timestamp;

use super::nodes::{self, ZONE_KEY, Zones};
use super::pod::Pod;
use super::set::{CHOSEN, Set};
use crate::api::{AmountText, Each, Mode, PolicySpec, Selector, SetKind};
use crate::model::{Nodes, Policy};
use crate::simulation::history::{Edit, History, NodeChange, Targets};
use crate::simulation::timetable;

#[derive(Clone)]
pub struct Cluster {
    pub now: Timestamp,
    pub sets: Vec<Set>,
    /// The first is always there. A second is its rival.
    pub policies: Vec<Arc<Policy>>,
    pub budget_refuses: bool,
    pub nodes: Arc<Nodes>,
    zones: Zones,
    policy_writes: u64,
}

impl Cluster {
    pub fn new(History { targets, sets, zones, .. }: &History) -> Self {
        // Off the whole second, so that the cut in a pod's times matters.
        let now = Timestamp::constant(1_900_000_000, 600_000_000);
        let kind = if *targets == Targets::DaemonSet { SetKind::DaemonSet } else { SetKind::StatefulSet };
        let sets =
            sets.iter().zip('a'..).map(|(shape, name)| Set::new(name.into(), kind, shape, *zones, now)).collect();
        let (nodes, zones) = (nodes::labels(*zones, |_| true), *zones);
        let mut cluster =
            Self { now, sets, policies: Vec::new(), budget_refuses: false, nodes, zones, policy_writes: 0 };
        cluster.add_policy("main", Mode::Manage);
        if *targets == Targets::Selector {
            let selector =
                Selector { match_labels: [(CHOSEN.0.into(), CHOSEN.1.into())].into(), ..Selector::default() };
            let spec = &mut cluster.write_policy(0).spec;
            (spec.target_ref, spec.selector) = (None, Some(selector));
        }
        cluster
    }

    /// Only a DaemonSet's nodes change.
    pub fn change_node(&mut self, node: usize, change: NodeChange) {
        self.sets[0].change_node(node, change, self.now);
        self.nodes = nodes::labels(self.zones, |node| self.sets[0].present[node]);
    }

    pub fn add_policy(&mut self, name: &str, mode: Mode) {
        let mut policy = Policy::implied(&self.sets[0].view, mode);
        (policy.name, policy.uid, policy.generation) = (name.into(), format!("{name}#{}", self.policy_writes), 1);
        policy.spec.progress_deadline = "20s".into();
        self.policies.push(Arc::new(policy));
        self.write_policy(self.policies.len() - 1);
    }

    pub fn write_policy(&mut self, index: usize) -> &mut Policy {
        self.policy_writes += 1;
        let policy = Arc::make_mut(&mut self.policies[index]);
        policy.resource_version = self.policy_writes.to_string();
        policy
    }

    /// As on the API server, an edit that changes nothing wakes nobody.
    pub fn edit(&mut self, edit: Edit) {
        let mut spec: PolicySpec = self.policies[0].spec.clone();
        match edit {
            Edit::MaxUnavailable(count) => spec.max_unavailable = AmountText::Number(count),
            Edit::Percent(percent) => spec.max_unavailable = AmountText::Text(format!("{percent}%")),
            Edit::Order(order) => spec.order = order,
            Edit::Paused(paused) => spec.paused = paused,
            Edit::Mode(mode) => spec.mode = mode,
            Edit::Partition(_) if self.sets[0].is_daemon_set() => {}
            Edit::Partition(partition) => spec.partition = partition,
            Edit::MinReady(count) => spec.min_ready_seconds = count,
            Edit::BrokenAfter(duration) => spec.broken_after = duration.into(),
            Edit::ReplaceUnready(replace) => spec.replace_unready = replace,
            Edit::Removal(removal) => spec.removal = removal,
            Edit::Steps(pick) => pick.write_into(&mut spec),
            Edit::Invalid(invalid) => spec.progress_deadline = if invalid { "0s" } else { "20s" }.into(),
            Edit::SetOrder(_) if spec.selector.is_none() => {}
            Edit::SetOrder(names) => spec.set_order = names.chars().map(String::from).collect(),
            Edit::Zones(zoned) => spec.topology_key = zoned.then(|| ZONE_KEY.into()),
            Edit::Checkpoints(checkpoints) => spec.checkpoints = checkpoints.checkpoints(),
            Edit::Window(window) => spec.windows = window.iter().map(timetable::Opening::window).collect(),
        }
        if spec.topology_key.is_none() {
            spec.gates.retain(|gate| gate.each != Some(Each::Zone));
            spec.checkpoints.retain(|checkpoint| timetable::entry_of(checkpoint).after != timetable::After::EachZone);
        }
        if spec != self.policies[0].spec {
            let policy = self.write_policy(0);
            (policy.spec, policy.generation) = (spec, policy.generation + 1);
        }
    }

    pub fn delete_policy(&mut self) {
        if !self.policies[0].deleting {
            let policy = self.write_policy(0);
            (policy.deleting, policy.generation) = (true, policy.generation + 1);
        }
    }

    /// Lets a deleted policy go if nothing holds it, and applies its spec again. Returns the one that went.
    pub fn collect_policy(&mut self) -> Option<Arc<Policy>> {
        let gone = Some(&self.policies[0]).filter(|policy| policy.deleting && policy.finalizers.is_empty())?.clone();
        let policy = self.write_policy(0);
        policy.uid = format!("{}#{}", policy.name, policy.resource_version);
        (policy.deleting, policy.generation, policy.status) = (false, 1, Default::default());
        Some(gone)
    }

    pub fn pod_mut(&mut self, uid: &str) -> Option<&mut Pod> {
        self.sets.iter_mut().flat_map(|set| &mut set.pods).find(|pod| pod.view.uid == uid)
    }

    /// One round of every kubelet and of the controller. Returns whether anything changed.
    pub fn tick(&mut self) -> bool {
        let mut changed = false;
        for set in &mut self.sets {
            for index in (0..set.pods.len()).rev() {
                changed |= set.kubelet(index, self.now);
            }
            changed |= set.sync(true, self.now);
        }
        changed
    }
}
