//! What the [`World`] needs for larger rollouts.

use serde_json::Value;

use super::*;
use crate::api::SetKind;

impl World {
    /// Outdated sets of one size, in the order of their names, under a policy with a selector.
    pub fn fleet(names: &[&str], replicas: usize) -> Self {
        let mut world = Self::of(&[]);
        let model = SetView { replicas, labels: [("app".into(), "db".into())].into(), ..world.sets.remove(0) };
        for name in names {
            world.sets.push(SetView { name: (*name).into(), uid: format!("{name}-uid"), ..model.clone() });
            (0..replicas).for_each(|ordinal| world.at(name).create(ordinal, "a", Ready));
        }
        world.policy.spec.target_ref = None;
        world.pass(3600);
        world.with(json!({"selector": {"matchLabels": {"app": "db"}}}))
    }

    /// The pod `db-N` runs on `node-N`.
    pub fn daemon_set(contents: &[Content]) -> Self {
        let mut world = Self::of(contents);
        world.set().kind = SetKind::DaemonSet;
        world.set().current_revision = "b".into();
        world.policy.spec.target_ref.as_mut().unwrap().kind = SetKind::DaemonSet;
        world
    }

    /// The zone of each ordinal's node. With "" the node lacks the label.
    pub fn zoned(mut self, zones: &[&str]) -> Self {
        for (ordinal, zone) in zones.iter().enumerate() {
            let labels = (!zone.is_empty()).then(|| ("zone".to_owned(), (*zone).to_owned()));
            self.nodes.insert(format!("node-{ordinal}"), Arc::new(labels.into_iter().collect()));
        }
        self.with(json!({"topologyKey": "zone"}))
    }

    pub fn with_checkpoint(self, checkpoint: Value) -> Self {
        self.with(json!({"checkpoints": [checkpoint]}))
    }

    pub fn at(&mut self, set: &str) -> &mut Self {
        self.focus = self.sets.iter().position(|known| known.name == set).expect("a set of that name");
        self
    }

    pub fn approve(&mut self, token: &str) {
        self.policy.approved = Some(token.into());
    }

    /// The names of the pods that terminate once the planner is at rest.
    #[track_caller]
    pub fn going(&mut self) -> String {
        self.settle();
        let mut names: Vec<&str> = self.pods.iter().filter(|pod| pod.terminating).map(|pod| &*pod.name).collect();
        names.sort_unstable();
        names.join(" ")
    }

    /// Like `roll`, for any number of sets. Returns the names that were down together.
    #[track_caller]
    pub fn waves(&mut self) -> Vec<String> {
        let mut waves = Vec::new();
        loop {
            let wave = self.going();
            if wave.is_empty() {
                return waves;
            }
            assert!(waves.len() < 100, "the rollout does not end");
            for (set, ordinal) in wave.split(' ').filter_map(|name| name.rsplit_once('-')) {
                self.at(set).recreate(ordinal.parse().unwrap(), Ready);
            }
            waves.push(wave);
        }
    }

    /// The policy is refused in its status, and nothing goes.
    #[track_caller]
    pub fn is_invalid(&mut self, phrase: &str) {
        self.wait(3600).says("InvalidSpec", &[phrase]);
        assert_eq!(self.removed, NONE);
    }
}
