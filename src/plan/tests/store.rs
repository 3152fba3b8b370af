//! A [`World`] whose pods are the members of a replicated store.

use serde_json::Value;

use super::*;

/// The targets that a rule must hold for alike.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Parallel,
    OrderedReady,
    DaemonSet,
    Selector,
}

pub const SHAPES: [Shape; 4] = [Shape::Parallel, Shape::OrderedReady, Shape::DaemonSet, Shape::Selector];

pub fn hand_over() -> Value {
    call("hand-over", json!({"whenRole": "leader", "handOver": true}))
}

pub fn job(name: &str) -> Value {
    call(name, json!({"job": {"fromCronJob": "task"}}))
}

/// The same hook, as a request and as a Job.
pub fn both_kinds(name: &str) -> [Value; 2] {
    [plain(name), job(name)]
}

impl World {
    pub fn shaped(shape: Shape, contents: &[Content]) -> Self {
        match shape {
            Shape::Parallel => Self::of(contents),
            Shape::OrderedReady => Self::of(contents).ordered(),
            Shape::DaemonSet => Self::daemon_set(contents),
            Shape::Selector => {
                let mut world = Self::of(contents);
                world.set().labels.insert("app".into(), "db".into());
                world.policy.spec.target_ref = None;
                world.with(json!({"selector": {"matchLabels": {"app": "db"}}}))
            }
        }
    }

    /// It has the gate `whole` and a hand-over. The first pod leads, and would hand over to the second.
    pub fn store_of(shape: Shape, contents: &[Content]) -> Self {
        let probe = json!({"port": 80, "expect": {"status": [200]}, "deny": {"status": [503]}});
        let roles = json!([{"name": "leader", "http": probe}]);
        let steps = json!({"roles": roles, "gates": [plain("whole")], "hooks": {"beforePod": [hand_over()]}});
        let mut world = Self::shaped(shape, contents).with_steps(steps);
        world.elect(0);
        world.app.successor = Some(world.slot(1));
        world
    }

    /// Only the leader is left to replace.
    pub fn last_of_store(shape: Shape) -> Self {
        Self::store_of(shape, &[Old(Ready), New(Ready), New(Ready)])
    }

    pub fn slot(&self, ordinal: usize) -> &'static str {
        match self.sets[self.focus].kind {
            crate::api::SetKind::StatefulSet => ["db-0", "db-1", "db-2"][ordinal],
            crate::api::SetKind::DaemonSet => ["node-0", "node-1", "node-2"][ordinal],
        }
    }

    pub fn elect(&mut self, ordinal: usize) {
        self.app.roles = vec![(self.slot(ordinal), "leader")];
    }

    pub fn step_downs(&self) -> usize {
        self.app.log.iter().filter(|entry| entry.ends_with("steps down")).count()
    }

    /// The first word of each entry of the log that begins with one of these.
    pub fn sequence(&self, words: &[&'static str]) -> Vec<&'static str> {
        let word = |entry: &String| words.iter().copied().find(|word| entry.split(' ').next() == Some(word));
        self.app.log.iter().filter_map(word).collect()
    }

    /// Rolls as far as it goes, with a minute for each pod's waits.
    #[track_caller]
    pub fn finishes(&mut self) {
        for _ in 0..6 {
            self.wait(60);
            self.roll();
        }
        self.settle().says("UpToDate", &[]);
    }
}
