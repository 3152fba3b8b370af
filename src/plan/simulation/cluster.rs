//! The truth: the API server's objects, the StatefulSet controller and the kubelet.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::history::{Edit, Health, SetShape, Template};
use super::seconds;
use crate::api::{AmountText, Mode, PolicySpec, Time};
use crate::plan::{NOT_STARTED, PodView, Policy, SetView};

#[derive(Clone)]
pub struct Pod {
    pub view: Arc<PodView>,
    pub ordinal: usize,
    /// Counts up over the pods of a set.
    pub serial: usize,
    pub health: Health,
    /// What its template makes of it.
    pub fate: Health,
    /// When it last turned Ready or unready. The view has this cut to seconds.
    pub since: Timestamp,
    /// How long it was Ready the last time.
    pub last_spell: SignedDuration,
}

impl Pod {
    pub fn turn(&mut self, health: Health, now: Timestamp) {
        let (view, ready) = (Arc::make_mut(&mut self.view), health == Health::Ready);
        if view.ready != ready {
            if view.ready {
                self.last_spell = now.duration_since(self.since);
            }
            (view.ready, view.ready_changed, self.since) = (ready, Time::rounded(now).0, now);
        }
        if health != Health::Unschedulable {
            view.started.get_or_insert(Time::rounded(now).0);
        }
        view.running = matches!(health, Health::Ready | Health::Unready | Health::HalfCrashing);
        view.launched = view.running || health == Health::Crashing;
        view.trouble = match health {
            Health::Ready | Health::Unready => None,
            Health::Crashing | Health::HalfCrashing => Some("has a container in CrashLoopBackOff".into()),
            Health::Unschedulable => Some("can't be scheduled".into()),
            Health::Creating => Some(NOT_STARTED.into()),
        };
        self.health = health;
    }

    pub fn terminate(&mut self) {
        Arc::make_mut(&mut self.view).terminating = true;
    }
}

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
    writes: u64,
    pods_created: usize,
}

fn revision(Template(number, fate): Template) -> String {
    format!("{fate:?}{number}")
}

impl Set {
    fn new(name: String, shape: &SetShape, now: Timestamp) -> Self {
        let template = Template(0, Health::Ready);
        let view = SetView {
            uid: name.clone(),
            name,
            generation: 1,
            observed_generation: 1,
            strategy: "OnDelete".into(),
            ordered_ready: shape.ordered_ready,
            first_ordinal: shape.first_ordinal,
            replicas: shape.replicas,
            min_ready_seconds: shape.min_ready_seconds,
            current_revision: revision(template),
            update_revision: revision(template),
            ..SetView::default()
        };
        let mut set = Self {
            view: Arc::new(view),
            pods: Vec::new(),
            template,
            previous_template: template,
            seen: (template, shape.replicas),
            corrected_from: None,
            slow_termination: false,
            mislabels: false,
            writes: 0,
            pods_created: 0,
        };
        let long_ago = now - seconds(3600);
        set.slots().for_each(|ordinal| set.create(ordinal, long_ago));
        set.pods.iter_mut().for_each(|pod| pod.turn(Health::Ready, long_ago));
        set.apply(shape.template);
        set.sync(true, now);
        set
    }

    pub fn slots(&self) -> std::ops::Range<usize> {
        self.view.first_ordinal..self.view.first_ordinal + self.view.replicas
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
    }

    fn create(&mut self, ordinal: usize, now: Timestamp) {
        self.pods_created += 1;
        let (template, serial, created) = (self.seen.0, self.pods_created, Time::rounded(now).0);
        let name = format!("{}-{ordinal}", self.view.name);
        let view = Arc::new(PodView {
            uid: format!("{name}#{serial}"),
            name,
            owner: self.view.uid.clone(),
            revision: if self.mislabels { "wrong".into() } else { revision(template) },
            created,
            ready_changed: created,
            trouble: Some(NOT_STARTED.into()),
            ..PodView::default()
        });
        let (health, fate) = (Health::Creating, template.1);
        self.pods.push(Pod { view, ordinal, serial, health, fate, since: now, last_spell: SignedDuration::ZERO });
    }

    /// One round of the controller, which never moves `currentRevision`. Returns whether it did anything.
    pub fn sync(&mut self, observes: bool, now: Timestamp) -> bool {
        let mut acted = observes && self.view.observed_generation != self.view.generation;
        if acted {
            self.seen = (self.template, self.view.replicas);
            let update_revision = revision(self.template);
            let view = self.write();
            (view.observed_generation, view.update_revision) = (view.generation, update_revision);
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

    /// Ends the pod if it terminates, and starts it if it is new. Returns whether it did either.
    pub fn kubelet(&mut self, index: usize, now: Timestamp) -> bool {
        let pod = &mut self.pods[index];
        match (pod.view.terminating, pod.health) {
            (true, _) if !self.slow_termination => _ = self.pods.remove(index),
            (false, Health::Creating) => pod.turn(pod.fate, now),
            _ => return false,
        }
        true
    }
}

#[derive(Clone)]
pub struct Cluster {
    pub now: Timestamp,
    pub sets: Vec<Set>,
    /// The first is always there. A second is its rival.
    pub policies: Vec<Arc<Policy>>,
    pub budget_refuses: bool,
    policy_writes: u64,
}

impl Cluster {
    pub fn new(shapes: &[SetShape]) -> Self {
        // Off the whole second, so that the cut in a pod's times matters.
        let now = Timestamp::constant(1_900_000_000, 600_000_000);
        let sets = shapes.iter().zip('a'..).map(|(shape, name)| Set::new(name.into(), shape, now)).collect();
        let mut cluster = Self { now, sets, policies: Vec::new(), budget_refuses: false, policy_writes: 0 };
        cluster.add_policy("main", Mode::Manage);
        cluster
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
            Edit::Partition(partition) => spec.partition = partition,
            Edit::MinReady(count) => spec.min_ready_seconds = count,
            Edit::BrokenAfter(span) => spec.broken_after = span.into(),
            Edit::ReplaceUnready(replace) => spec.replace_unready = replace,
            Edit::Removal(removal) => spec.removal = removal,
            Edit::Steps(pick) => pick.write_into(&mut spec),
            Edit::Invalid(invalid) => spec.progress_deadline = if invalid { "0s" } else { "20s" }.into(),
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
