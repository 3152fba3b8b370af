//! The true state of a cluster with many small sets: each has two pods and a policy.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::json;

use super::history::{History, SetStart};
use crate::api::{LimitSpec, Mode, Selector};
use crate::model::{Labels, Limit, Limits, PodView, Policy, SetView, Workload};
use crate::simulation::milestones::Milestones;
use crate::simulation::seconds;

/// One for each installation.
pub const NAMESPACES: [&str; 2] = ["billing", "shop"];
pub const FREEZE: &str = "freeze";

pub struct World {
    pub now: Timestamp,
    pub sets: Vec<Set>,
    pub limits: BTreeMap<String, Arc<Limit>>,
    /// Something has let rollouts be under way without a place: an edit of a limit or a policy, or a lapse.
    pub was_rearranged: bool,
    pub milestones: Milestones,
    /// Counts every write, and gives versions and UIDs.
    writes: u64,
    verbose: bool,
}

pub struct Set {
    pub workload: Workload,
    pub policy: Arc<Policy>,
    soaks: bool,
}

fn labels(bits: u8) -> Labels {
    (1..3).filter(|limit| bits & limit != 0).map(|limit| (format!("in-{limit}"), "yes".to_owned())).collect()
}

pub fn is_bad(revision: &str) -> bool {
    revision.starts_with("bad")
}

impl World {
    pub fn new(history: &History, verbose: bool) -> Self {
        let mut world = Self {
            now: "2030-01-01T00:00:00Z".parse().unwrap(),
            sets: Vec::new(),
            limits: BTreeMap::new(),
            was_rearranged: false,
            milestones: Milestones::default(),
            writes: 0,
            verbose,
        };
        for start in &history.sets {
            world.add_set(*start);
        }
        for (index, places) in history.limits.iter().enumerate() {
            let selector = (index > 0).then(|| Selector { match_labels: labels(index as u8), ..Selector::default() });
            world.add_limit(
                &format!("limit-{index}"),
                LimitSpec { max_concurrent: *places, selector, ..LimitSpec::default() },
            );
        }
        world
    }

    pub fn trace(&self, what: &str) {
        if self.verbose {
            println!("{} {what}", self.now);
        }
    }

    pub fn reach(&mut self, milestone: &'static str) {
        self.milestones.insert(milestone);
    }

    pub fn next_version(&mut self) -> String {
        self.writes += 1;
        self.writes.to_string()
    }

    pub fn all_limits(&self) -> Limits {
        Limits::of(self.limits.values().cloned())
    }

    fn add_set(&mut self, start: SetStart) {
        let index = self.sets.len();
        let set = SetView {
            namespace: NAMESPACES[index % 2].into(),
            name: format!("db{index}"),
            uid: format!("set-{index}"),
            strategy: "OnDelete".into(),
            replicas: 2,
            current_revision: "first".into(),
            update_revision: "first".into(),
            ..SetView::default()
        };
        let pods = (0..2).map(|ordinal| PodView { ready: true, ..self.new_pod(&set, format!("db{index}-{ordinal}")) });
        let pods = pods.map(Arc::new).collect();
        let policy = Arc::new(Policy { labels: labels(start.labels), ..Policy::default() });
        self.sets.push(Set { workload: Workload { set: Arc::new(set), pods }, policy, soaks: start.soaks });
        self.create_policy(index);
    }

    fn new_pod(&mut self, set: &SetView, name: String) -> PodView {
        PodView {
            name,
            uid: format!("pod-{}", self.next_version()),
            owner: set.uid.clone(),
            revision: set.update_revision.clone(),
            ready_changed: self.now,
            started: Some(self.now),
            ..PodView::default()
        }
    }

    fn create_policy(&mut self, index: usize) {
        let version = self.next_version();
        let Set { workload, policy, soaks } = &mut self.sets[index];
        let mut new = Policy::implied(&workload.set, Mode::Manage);
        new.name.clone_from(&workload.set.name);
        new.uid = format!("policy-{version}");
        new.resource_version = version;
        new.labels = policy.labels.clone();
        new.spec.broken_after = "2s".into();
        new.spec.progress_deadline = "30s".into();
        // A policy that is created again has not replaced the pod that fails, and must still be able to.
        new.spec.replace_unready = true;
        if *soaks {
            new.spec.checkpoints = serde_json::from_value(json!([{"name": "soak", "after": 1, "wait": "3s"}])).unwrap();
        }
        *policy = Arc::new(new);
    }

    pub fn recreate_policy(&mut self, set: usize) {
        self.was_rearranged = true;
        self.create_policy(set % self.sets.len());
    }

    pub fn write_policy(&mut self, set: usize) -> &mut Policy {
        let version = self.next_version();
        let set = set % self.sets.len();
        let policy = Arc::make_mut(&mut self.sets[set].policy);
        policy.resource_version = version;
        policy
    }

    pub fn pause(&mut self, set: usize, paused: bool) {
        let policy = self.write_policy(set);
        policy.spec.paused = paused;
        policy.generation += 1;
    }

    pub fn label(&mut self, set: usize, bits: u8) {
        self.was_rearranged = true;
        self.write_policy(set).labels = labels(bits);
    }

    pub fn set_template(&mut self, set: usize, is_bad: bool) {
        let revision = format!("{}-{}", if is_bad { "bad" } else { "good" }, self.next_version());
        let index = set % self.sets.len();
        let set = Arc::make_mut(&mut self.sets[index].workload.set);
        set.update_revision = revision;
        set.generation += 1;
        set.observed_generation = set.generation;
    }

    fn add_limit(&mut self, name: &str, spec: LimitSpec) {
        let resource_version = self.next_version();
        let limit = Limit { name: name.into(), resource_version, generation: 1, spec, ..Limit::default() };
        self.limits.insert(name.into(), Arc::new(limit));
    }

    pub fn write_limit(&mut self, name: &str) -> Option<&mut Limit> {
        let version = self.next_version();
        let limit = Arc::make_mut(self.limits.get_mut(name)?);
        limit.resource_version = version;
        Some(limit)
    }

    pub fn set_places(&mut self, limit: usize, places: i32) {
        self.was_rearranged = true;
        if let Some(limit) = self.write_limit(&format!("limit-{}", limit % 3)) {
            limit.spec.max_concurrent = places;
            limit.generation += 1;
        }
    }

    pub fn freeze(&mut self, frozen: bool) {
        if !frozen {
            self.limits.remove(FREEZE);
        } else if !self.limits.contains_key(FREEZE) {
            self.add_limit(FREEZE, LimitSpec::default());
        }
    }

    /// A second passes. A removed pod comes back, and a new one turns Ready. Returns whether any has.
    pub fn tick(&mut self) -> bool {
        self.now += seconds(1);
        let mut changed = false;
        for index in 0..self.sets.len() {
            let Workload { set, pods } = self.sets[index].workload.clone();
            for (ordinal, pod) in pods.iter().enumerate() {
                let next = match pod.as_ref() {
                    PodView { terminating: true, name, .. } => self.new_pod(&set, name.clone()),
                    PodView { ready: false, revision, .. } if !is_bad(revision) => {
                        PodView { ready: true, ready_changed: self.now, ..PodView::clone(pod) }
                    }
                    _ => continue,
                };
                self.sets[index].workload.pods[ordinal] = Arc::new(next);
                changed = true;
            }
        }
        changed
    }
}
