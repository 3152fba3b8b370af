//! A StatefulSet or DaemonSet, with its controller and its pods' kubelets.
//!
//! A [`Set`] has slots, each of which should hold one pod. A slot is known by its ordinal, which in a DaemonSet is the
//! number of a node. The controller fills empty slots from the spec that it last observed, and never replaces a pod.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::nodes::{self, NODES, Zone, ZoneLabels};
use super::pod::{MAIN_CONTAINER, Pod, SIDECAR};
use super::secret::Secret;
use crate::api::{SetKind, Time};
use crate::model::{NOT_STARTED, PodView, SetView};
use crate::simulation::history::{Health, InitialSet, NodeChange, Template};
use crate::simulation::seconds;

/// The key of the label that a policy's selector asks for.
pub const SELECTOR_KEY: &str = "app";
pub const SELECTOR_VALUE: &str = "db";
pub const NAMESPACE: &str = "shop";

#[derive(Clone)]
pub struct Set {
    /// What the API server shows the operator.
    pub view: Arc<SetView>,
    pub pods: Vec<Pod>,
    pub template: Template,
    pub previous_template: Template,
    pub secret: Secret,
    /// How often it has been labelled, deleted or created again.
    pub identity_changes: usize,
    /// The template that the controller last observed.
    observed_template: Template,
    /// The number of replicas that the controller last observed.
    observed_replicas: usize,
    /// The `currentRevision` from before the last correction.
    pub corrected_from: Option<String>,
    /// While true, no pod finishes terminating.
    pub slow_termination: bool,
    /// While true, new pods get a wrong revision label.
    pub mislabels: bool,
    /// It has been deleted, and its pods have stayed.
    pub orphaned: bool,
    /// Its controller's deletes go through the webhook.
    pub has_a_webhook: bool,
    /// The names of the pods whose delete has yet to meet that.
    pub unsent_deletes: Vec<String>,
    /// For a DaemonSet, the nodes that exist.
    pub present_nodes: [bool; NODES],
    /// For a DaemonSet, the nodes that its controller has counted.
    counted_nodes: [bool; NODES],
    /// For a DaemonSet, the nodes whose kubelet does nothing.
    pub dead_nodes: [bool; NODES],
    slots: Arc<[usize]>,
    first_node: usize,
    zones: ZoneLabels,
    /// Counts the writes to the set, and gives it its resource version.
    writes: u64,
    pods_created: usize,
}

fn revision(set: &str, template: Template) -> String {
    format!("{set}-{:?}{}", template.health, template.number)
}

impl Set {
    /// Builds a set whose pods have been Ready for an hour, and then gives it the template that `initial` asks for.
    pub fn new(name: String, kind: SetKind, initial: &InitialSet, zones: ZoneLabels, now: Timestamp) -> Self {
        let template = Template::INITIAL;
        let view = SetView {
            kind,
            namespace: NAMESPACE.into(),
            uid: name.clone(),
            name: name.clone(),
            labels: [(SELECTOR_KEY.into(), SELECTOR_VALUE.into())].into(),
            generation: 1,
            observed_generation: 1,
            strategy: "OnDelete".into(),
            ordered_ready: initial.ordered_ready,
            first_ordinal: initial.first_ordinal,
            replicas: initial.replicas,
            min_ready_seconds: initial.min_ready_seconds,
            current_revision: revision(&name, template),
            update_revision: revision(&name, template),
            containers: [MAIN_CONTAINER.into(), SIDECAR.into()].into(),
            ..SetView::default()
        };
        let present_nodes = std::array::from_fn(|node| node < initial.replicas);
        let ordinals = initial.first_ordinal..initial.first_ordinal + initial.replicas;
        let mut set = Self {
            view: Arc::new(view),
            pods: Vec::new(),
            template,
            previous_template: template,
            secret: Secret::new(),
            identity_changes: 0,
            observed_template: template,
            observed_replicas: initial.replicas,
            corrected_from: None,
            slow_termination: false,
            mislabels: false,
            orphaned: false,
            has_a_webhook: false,
            unsent_deletes: Vec::new(),
            present_nodes,
            counted_nodes: present_nodes,
            dead_nodes: [false; NODES],
            slots: ordinals.clone().collect(),
            first_node: initial.first_node,
            zones,
            writes: 0,
            pods_created: 0,
        };
        let long_ago = now - seconds(3600);
        for ordinal in ordinals {
            set.create_pod(ordinal, long_ago);
        }
        for pod in &mut set.pods {
            pod.set_health(Health::Ready, long_ago);
        }
        set.set_template(initial.template);
        set.sync(true, now);
        set
    }

    pub fn is_daemon_set(&self) -> bool {
        self.view.kind == SetKind::DaemonSet
    }

    /// Returns the ordinals of the slots, lowest first. A node that has joined is not a slot until the controller has
    /// counted it, because nobody else knows that it needs a pod.
    pub fn slots(&self) -> impl Iterator<Item = usize> {
        self.slots.iter().copied()
    }

    pub fn has_slot(&self, ordinal: usize) -> bool {
        self.slots.contains(&ordinal)
    }

    /// Returns the name that a policy's status uses for a slot.
    pub fn slot_name(&self, ordinal: usize) -> String {
        if self.is_daemon_set() { nodes::name(ordinal) } else { format!("{}-{ordinal}", self.view.name) }
    }

    /// A slot's pods always come back on the same node, as a local volume would make them.
    fn node(&self, ordinal: usize) -> usize {
        (self.first_node + ordinal) % NODES
    }

    pub fn zone(&self, ordinal: usize) -> Zone {
        match self.zones[self.node(ordinal)] {
            Some(label) => Zone::Labelled(label),
            None => Zone::Unknown(ordinal),
        }
    }

    pub fn pod(&self, ordinal: usize) -> Option<&Pod> {
        self.pods.iter().find(|pod| pod.ordinal == ordinal)
    }

    /// Gives the set a new resource version, and returns its view to be changed.
    pub fn write(&mut self) -> &mut SetView {
        self.writes += 1;
        let view = Arc::make_mut(&mut self.view);
        view.resource_version = self.writes.to_string();
        view
    }

    pub fn set_template(&mut self, template: Template) {
        if template != self.template {
            self.previous_template = self.template;
            self.template = template;
            self.write().generation += 1;
        }
    }

    pub fn scale(&mut self, replicas: usize) {
        let view = self.write();
        if view.replicas != replicas {
            view.generation += 1;
        }
        view.replicas = replicas;
        self.slots = (view.first_ordinal..view.first_ordinal + replicas).collect();
    }

    /// Whether the pod has the present template, which the controller may not have observed yet.
    pub fn has_present_template(&self, pod: &Pod) -> bool {
        pod.view.revision == revision(&self.view.name, self.template)
    }

    /// Adds or removes the label that the selector asks for.
    pub fn set_selected(&mut self, selected: bool) {
        let label = selected.then(|| (SELECTOR_KEY.into(), SELECTOR_VALUE.into()));
        self.identity_changes += 1;
        self.write().labels = label.into_iter().collect();
    }

    /// Deletes the set and leaves its pods, or creates it again. Its controller then has yet to adopt them.
    pub fn set_orphaned(&mut self, orphaned: bool) {
        if std::mem::replace(&mut self.orphaned, orphaned) == orphaned {
            return;
        }
        self.identity_changes += 1;
        let view = self.write();
        view.uid.push('+');
        view.observed_generation = 0;
        self.give_pods_to("");
    }

    fn give_pods_to(&mut self, owner: &str) {
        for pod in self.pods.iter_mut().filter(|pod| pod.view.owner != owner) {
            Arc::make_mut(&mut pod.view).owner = owner.to_owned();
        }
    }

    pub fn is_on_a_dead_node(&self, pod: &Pod) -> bool {
        self.dead_nodes[pod.node]
    }

    pub fn change_node(&mut self, node: usize, change: NodeChange, now: Timestamp) {
        let pod = self.pods.iter_mut().find(|pod| pod.node == node);
        match change {
            NodeChange::Joins => self.present_nodes[node] = true,
            NodeChange::Leaves => {
                self.present_nodes[node] = false;
                self.dead_nodes[node] = false;
                if let Some(pod) = pod {
                    pod.terminate();
                }
            }
            NodeChange::Dies => {
                self.dead_nodes[node] = self.present_nodes[node];
                if let Some(pod) = pod.filter(|pod| pod.health == Health::Ready) {
                    pod.set_health(Health::Unready, now);
                }
            }
            NodeChange::Returns if self.dead_nodes[node] => {
                self.dead_nodes[node] = false;
                if let Some(pod) = pod {
                    pod.set_health(pod.template_health, now);
                }
            }
            NodeChange::Returns => {}
        }
        self.update_node_slots();
    }

    fn update_node_slots(&mut self) {
        self.slots = (0..NODES).filter(|node| self.present_nodes[*node] && self.counted_nodes[*node]).collect();
    }

    fn create_pod(&mut self, ordinal: usize, now: Timestamp) {
        self.pods_created += 1;
        let serial = self.pods_created;
        let template = self.observed_template;
        let created = Time::rounded(now).0;
        let name = match self.view.kind {
            SetKind::StatefulSet => self.slot_name(ordinal),
            SetKind::DaemonSet => format!("{}-x{serial}", self.view.name),
        };
        // A DaemonSet's pod names its node from the start. Any other pod has yet to be scheduled.
        let node = if self.is_daemon_set() { nodes::name(ordinal) } else { String::new() };
        let view = PodView {
            uid: format!("{name}#{serial}"),
            name,
            node,
            owner: self.view.uid.clone(),
            revision: if self.mislabels { "wrong".into() } else { revision(&self.view.name, template) },
            created,
            ready_changed: created,
            trouble: Some(NOT_STARTED.into()),
            ..PodView::default()
        };
        self.pods.push(Pod {
            view: Arc::new(view),
            ordinal,
            node: self.node(ordinal),
            serial,
            health: Health::Creating,
            template_health: template.health,
            ready_changed: now,
            last_ready_for: SignedDuration::ZERO,
            first_crashed: None,
            health_changed: now,
            sidecar_has_crashed: false,
            was_prepared: false,
            restart: None,
            hold: None,
            never_catches_up: template == Template::NEVER_IN_STEP,
            starts: 0,
            created: now,
            last_started: None,
        });
    }

    /// Runs the controller once. Unless it `observes`, it acts on the spec that it saw before. Returns whether it did
    /// anything.
    pub fn sync(&mut self, observes: bool, now: Timestamp) -> bool {
        if self.orphaned {
            return false;
        }
        let sees_new_spec = observes && self.view.observed_generation != self.view.generation;
        if sees_new_spec {
            self.observe_spec();
        }
        let acted = match self.view.kind {
            SetKind::StatefulSet => self.sync_stateful_set(now),
            SetKind::DaemonSet => self.sync_daemon_set(observes, now),
        };
        sees_new_spec || acted
    }

    /// Reports whether the controller counts too few pods as updated and available. Returns whether that has changed.
    pub fn count_pods(&mut self, now: Timestamp) -> bool {
        let staying = || self.pods.iter().filter(|pod| !pod.view.terminating);
        let updated = staying().filter(|pod| pod.view.revision == self.view.update_revision).count();
        let min_ready = seconds(self.view.min_ready_seconds);
        let available = staying().filter(|pod| pod.view.ready && pod.view.ready_changed + min_ready <= now).count();
        let counts_short = updated.min(available) < self.view.replicas;
        let changed = counts_short != self.view.counts_short;
        if changed {
            self.write().counts_short = counts_short;
        }
        changed
    }

    fn observe_spec(&mut self) {
        self.give_pods_to(&self.view.uid.clone());
        self.observed_template = self.template;
        self.observed_replicas = self.view.replicas;
        let update_revision = revision(&self.view.name, self.template);
        let view = self.write();
        view.observed_generation = view.generation;
        view.update_revision = update_revision;
    }

    /// Fills empty slots and scales down. It never moves `currentRevision`, which the operator has to correct.
    fn sync_stateful_set(&mut self, now: Timestamp) -> bool {
        let ordered = self.view.ordered_ready;
        let first = self.view.first_ordinal;
        let end = first + self.observed_replicas;
        let mut acted = false;
        for ordinal in first..end {
            if self.pod(ordinal).is_none() {
                self.create_pod(ordinal, now);
                acted = true;
            }
            // OrderedReady goes no further than the first pod that is not Ready.
            if ordered && self.pod(ordinal).is_some_and(|pod| !pod.view.ready || pod.view.terminating) {
                return acted;
            }
        }
        let highest = self.pods.iter().map(|pod| pod.ordinal).max();
        for pod in &mut self.pods {
            let is_surplus = pod.ordinal >= end && !pod.view.terminating;
            let may_go = !ordered || Some(pod.ordinal) == highest;
            if is_surplus && may_go && self.has_a_webhook {
                self.unsent_deletes.push(pod.view.name.clone());
            } else if is_surplus && may_go {
                pod.terminate();
                acted = true;
            }
        }
        acted
    }

    /// Counts the nodes or fills empty slots. It never does both at once, so the operator can see a new slot empty.
    fn sync_daemon_set(&mut self, observes: bool, now: Timestamp) -> bool {
        if self.view.revisions_differ() {
            let view = self.write();
            view.current_revision.clone_from(&view.update_revision);
        }
        if observes && self.counted_nodes != self.present_nodes {
            self.counted_nodes = self.present_nodes;
            self.update_node_slots();
            self.write().replicas = self.slots.len();
            return true;
        }
        let empty: Vec<usize> = self.slots().filter(|node| self.pod(*node).is_none()).collect();
        for node in &empty {
            self.create_pod(*node, now);
        }
        !empty.is_empty()
    }

    /// Ends the pod at this index if it is terminating, and starts it if it is new. Returns whether it did either.
    pub fn run_kubelet(&mut self, index: usize, now: Timestamp) -> bool {
        let pod = &mut self.pods[index];
        if self.dead_nodes[pod.node] {
            return false;
        }
        if pod.view.terminating && !self.slow_termination {
            self.pods.remove(index);
            return true;
        }
        if !pod.view.terminating && pod.health == Health::Creating && !self.secret.is_missing {
            if pod.template_health == Health::Ready {
                pod.template_health = self.secret.content_of(self.secret.version_at(now)).health;
            }
            pod.set_health(pod.template_health, now);
            return true;
        }
        false
    }
}
