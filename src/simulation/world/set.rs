//! A StatefulSet or DaemonSet, with its controller and its pods' kubelets.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::nodes::{self, NODES, Zones};
use super::pod::Pod;
use crate::api::{SetKind, Time};
use crate::model::{NOT_STARTED, PodView, SetView};
use crate::simulation::history::{Health, NodeChange, SetShape, Template};
use crate::simulation::seconds;

/// The label that a policy's selector asks for.
pub const CHOSEN: (&str, &str) = ("app", "db");

#[derive(Clone)]
pub struct Set {
    pub view: Arc<SetView>,
    pub pods: Vec<Pod>,
    pub template: Template,
    pub previous_template: Template,
    /// The template and replicas that the controller last saw.
    seen: (Template, usize),
    /// The `currentRevision` from before the last correction.
    pub corrected_from: Option<String>,
    pub slow_termination: bool,
    pub mislabels: bool,
    /// Of a DaemonSet: the nodes that there are, those that its controller has counted, and those that are dead.
    pub present: [bool; NODES],
    counted: [bool; NODES],
    pub dead: [bool; NODES],
    slots: Arc<[usize]>,
    first_node: usize,
    zones: Zones,
    writes: u64,
    pods_created: usize,
}

fn revision(set: &str, Template(number, fate): Template) -> String {
    format!("{set}-{fate:?}{number}")
}

impl Set {
    pub fn new(name: String, kind: SetKind, shape: &SetShape, zones: Zones, now: Timestamp) -> Self {
        let template = Template(0, Health::Ready);
        let view = SetView {
            kind,
            uid: name.clone(),
            name: name.clone(),
            labels: [(CHOSEN.0.into(), CHOSEN.1.into())].into(),
            generation: 1,
            observed_generation: 1,
            strategy: "OnDelete".into(),
            ordered_ready: shape.ordered_ready,
            first_ordinal: shape.first_ordinal,
            replicas: shape.replicas,
            min_ready_seconds: shape.min_ready_seconds,
            current_revision: revision(&name, template),
            update_revision: revision(&name, template),
            ..SetView::default()
        };
        let present = std::array::from_fn(|node| node < shape.replicas);
        let mut set = Self {
            view: Arc::new(view),
            pods: Vec::new(),
            template,
            previous_template: template,
            seen: (template, shape.replicas),
            corrected_from: None,
            slow_termination: false,
            mislabels: false,
            present,
            counted: present,
            dead: [false; NODES],
            slots: (shape.first_ordinal..shape.first_ordinal + shape.replicas).collect(),
            first_node: shape.first_node,
            zones,
            writes: 0,
            pods_created: 0,
        };
        let long_ago = now - seconds(3600);
        set.slots.clone().iter().for_each(|ordinal| set.create(*ordinal, long_ago));
        set.pods.iter_mut().for_each(|pod| pod.turn(Health::Ready, long_ago));
        set.apply(shape.template);
        set.sync(true, now);
        set
    }

    pub fn is_daemon_set(&self) -> bool {
        self.view.kind == SetKind::DaemonSet
    }

    /// A node that has joined is no slot until the controller has counted it: nobody else knows that it needs a pod.
    pub fn slots(&self) -> impl Iterator<Item = usize> + Clone {
        self.slots.iter().copied()
    }

    pub fn has_slot(&self, ordinal: usize) -> bool {
        self.slots.contains(&ordinal)
    }

    pub fn slot_name(&self, ordinal: usize) -> String {
        if self.is_daemon_set() { nodes::name(ordinal) } else { format!("{}-{ordinal}", self.view.name) }
    }

    /// A slot's pods always come back on one node, as their volume would make them.
    fn node(&self, ordinal: usize) -> usize {
        (self.first_node + ordinal) % NODES
    }

    /// A slot whose node has no label is a zone of its own.
    pub fn zone(&self, ordinal: usize) -> Result<char, usize> {
        self.zones[self.node(ordinal)].ok_or(ordinal)
    }

    pub fn pod(&self, ordinal: usize) -> Option<&Pod> {
        self.pods.iter().find(|pod| pod.ordinal == ordinal)
    }

    pub fn write(&mut self) -> &mut SetView {
        self.writes += 1;
        let view = Arc::make_mut(&mut self.view);
        view.resource_version = self.writes.to_string();
        view
    }

    pub fn apply(&mut self, template: Template) {
        if template != self.template {
            self.previous_template = std::mem::replace(&mut self.template, template);
            self.write().generation += 1;
        }
    }

    pub fn scale(&mut self, replicas: usize) {
        let view = self.write();
        view.generation += i64::from(view.replicas != replicas);
        view.replicas = replicas;
        self.slots = (view.first_ordinal..view.first_ordinal + replicas).collect();
    }

    pub fn runs_its_template(&self, pod: &Pod) -> bool {
        pod.view.revision == revision(&self.view.name, self.template)
    }

    pub fn label(&mut self, chosen: bool) {
        self.write().labels = chosen.then(|| (CHOSEN.0.into(), CHOSEN.1.into())).into_iter().collect();
    }

    pub fn is_on_a_dead_node(&self, pod: &Pod) -> bool {
        self.dead[pod.node]
    }

    pub fn change_node(&mut self, node: usize, change: NodeChange, now: Timestamp) {
        let pod = self.pods.iter_mut().find(|pod| pod.node == node);
        match change {
            NodeChange::Joins => self.present[node] = true,
            NodeChange::Leaves => {
                (self.present[node], self.dead[node]) = (false, false);
                pod.into_iter().for_each(Pod::terminate);
            }
            NodeChange::Dies => {
                self.dead[node] = self.present[node];
                pod.filter(|pod| pod.health == Health::Ready)
                    .into_iter()
                    .for_each(|pod| pod.turn(Health::Unready, now));
            }
            NodeChange::Returns => {
                let was_dead = std::mem::take(&mut self.dead[node]);
                pod.filter(|_| was_dead).into_iter().for_each(|pod| pod.turn(pod.fate, now));
            }
        }
        self.update_slots();
    }

    fn update_slots(&mut self) {
        self.slots = (0..NODES).filter(|node| self.present[*node] && self.counted[*node]).collect();
    }

    fn create(&mut self, ordinal: usize, now: Timestamp) {
        self.pods_created += 1;
        let (template, serial, created) = (self.seen.0, self.pods_created, Time::rounded(now).0);
        let (name, node) = match self.view.kind {
            SetKind::StatefulSet => (self.slot_name(ordinal), String::new()),
            SetKind::DaemonSet => (format!("{}-x{serial}", self.view.name), nodes::name(ordinal)),
        };
        let view = Arc::new(PodView {
            uid: format!("{name}#{serial}"),
            name,
            node,
            owner: self.view.uid.clone(),
            revision: if self.mislabels { "wrong".into() } else { revision(&self.view.name, template) },
            created,
            ready_changed: created,
            trouble: Some(NOT_STARTED.into()),
            ..PodView::default()
        });
        let (node, health, fate) = (self.node(ordinal), Health::Creating, template.1);
        self.pods.push(Pod {
            view,
            ordinal,
            node,
            serial,
            health,
            fate,
            since: now,
            last_ready_for: SignedDuration::ZERO,
        });
    }

    /// One round of the controller, which never moves `currentRevision`. Returns whether it did anything.
    pub fn sync(&mut self, observes: bool, now: Timestamp) -> bool {
        let mut acted = observes && self.view.observed_generation != self.view.generation;
        if acted {
            self.seen = (self.template, self.view.replicas);
            let update_revision = revision(&self.view.name, self.template);
            let view = self.write();
            (view.observed_generation, view.update_revision) = (view.generation, update_revision);
        }
        if self.is_daemon_set() {
            return self.sync_nodes(observes, now) || acted;
        }
        let (ordered, first) = (self.view.ordered_ready, self.view.first_ordinal);
        let end = first + self.seen.1;
        for ordinal in first..end {
            if self.pod(ordinal).is_none() {
                self.create(ordinal, now);
                acted = true;
            }
            if ordered && self.pod(ordinal).is_some_and(|pod| !pod.view.ready || pod.view.terminating) {
                return acted;
            }
        }
        let highest = self.pods.iter().map(|pod| pod.ordinal).max();
        for pod in &mut self.pods {
            if pod.ordinal >= end && !pod.view.terminating && (!ordered || Some(pod.ordinal) == highest) {
                pod.terminate();
                acted = true;
            }
        }
        acted
    }

    /// A round that changes the count creates no pod, so that a slot can be empty before its first.
    fn sync_nodes(&mut self, observes: bool, now: Timestamp) -> bool {
        if self.view.revisions_differ() {
            let view = self.write();
            view.current_revision.clone_from(&view.update_revision);
        }
        if observes && self.counted != self.present {
            self.counted = self.present;
            self.update_slots();
            self.write().replicas = self.slots.len();
            return true;
        }
        let empty: Vec<usize> = self.slots().filter(|node| self.pod(*node).is_none()).collect();
        empty.iter().for_each(|node| self.create(*node, now));
        !empty.is_empty()
    }

    /// Ends the pod if it terminates, and starts it if it is new. Returns whether it did either.
    pub fn kubelet(&mut self, index: usize, now: Timestamp) -> bool {
        let pod = &mut self.pods[index];
        match (pod.view.terminating, pod.health) {
            _ if self.dead[pod.node] => return false,
            (true, _) if !self.slow_termination => _ = self.pods.remove(index),
            (false, Health::Creating) => pod.turn(pod.fate, now),
            _ => return false,
        }
        true
    }
}
