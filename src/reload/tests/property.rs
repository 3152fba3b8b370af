//! Any history of edits, deletions, rollouts and faults, judged by what the pods have got.

use std::collections::BTreeSet;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::world::{AUTO, CONFIG, SECRET, STRATEGIES, World, Write, id, pod};
use crate::reload::annotations::{HOLD, PAUSE_PERIOD};

/// Used whole, by the key `a`, and whole but optional.
const NAMES: [&str; 3] = [SECRET, CONFIG, "secret/extra"];
const BY_KEY: usize = 1;
const OPTIONAL: usize = 2;

#[derive(Clone, Copy, Debug)]
enum Step {
    Edit(usize),
    EditUnusedKey,
    Delete(usize),
    Recreate { same: bool },
    NewImage,
    Strip { record_too: bool },
    Hold(bool),
    Reconcile(Write),
    Idle(u64),
    Crash,
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        4 => (0..3usize).prop_map(Step::Edit),
        1 => Just(Step::EditUnusedKey),
        1 => (0..3usize).prop_map(Step::Delete),
        3 => any::<bool>().prop_map(|same| Step::Recreate { same }),
        1 => Just(Step::NewImage),
        2 => any::<bool>().prop_map(|record_too| Step::Strip { record_too }),
        1 => prop::bool::weighted(0.3).prop_map(Step::Hold),
        8 => Just(Step::Reconcile(Write::Lands)),
        3 => prop::sample::select(&[Write::Fails, Write::LosesReply][..]).prop_map(Step::Reconcile),
        7 => prop::sample::select(&[1u64, 2, 31][..]).prop_map(Step::Idle),
        1 => Just(Step::Crash),
    ]
}

struct History {
    world: World,
    /// The key `a` of each resource, now or when it was deleted.
    values: [Value; 3],
    /// What the pods started with. None while they wait for a required resource.
    pods: Option<[Option<Value>; 3]>,
    /// The resources that have changed since the last restart.
    changed: BTreeSet<usize>,
    stamps: BTreeSet<String>,
    rolled_by_others: bool,
    held: bool,
}

impl History {
    fn exists(&self, index: usize) -> bool {
        self.world.sources.contains_key(&id(NAMES[index]))
    }

    fn content(&self) -> Option<[Option<Value>; 3]> {
        let content = [0, 1, 2].map(|index| self.exists(index).then(|| self.values[index].clone()));
        (0..OPTIONAL).all(|index| self.exists(index)).then_some(content)
    }

    fn edit(&mut self, index: usize) {
        self.world.edit(NAMES[index]);
        self.values[index] = self.world.sources[&id(NAMES[index])]["data"]["a"].clone();
        self.changed.insert(index);
    }

    fn recreate(&mut self, index: usize, same: bool) {
        self.world.create(NAMES[index], "first");
        self.world.set(NAMES[index], "a", self.values[index].as_str().unwrap());
        // The record can't show whether another's rollout ran without the optional one, so then its content differs.
        if !same || (index == OPTIONAL && self.rolled_by_others) {
            self.edit(index);
        } else if self.pods.as_ref().is_some_and(|pods| pods[index].is_none()) {
            self.changed.insert(index);
        }
        self.pods = self.pods.take().or(self.content());
    }

    fn reconcile(&mut self, write: Write) -> Option<jiff::Timestamp> {
        let before = self.world.restarts.len();
        let old_stamps = self.world.stamps();
        let next = self.world.reconcile(write);
        if let Some((at, sources)) = self.world.restarts.get(before) {
            let changed: Vec<_> = self.changed.iter().map(|index| id(NAMES[*index])).collect();
            assert!(sources.iter().all(|source| changed.contains(source)), "a restart without a change: {sources:?}");
            assert!(!self.held, "a restart during a hold");
            let last = self.world.restarts[..before].last();
            assert!(last.is_none_or(|(last, _)| at.duration_since(*last).as_secs() >= 30), "a restart too soon");
            let new = self.world.stamps().into_iter().find(|stamp| !old_stamps.contains(stamp));
            assert!(new.is_some_and(|stamp| self.stamps.insert(stamp)), "a stamp was used twice");
            self.pods = Some(self.content().expect("a restart whose pods can't start"));
            self.changed.clear();
            self.rolled_by_others = false;
        }
        next
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::Edit(index) if self.exists(index) => self.edit(index),
            Step::EditUnusedKey if self.exists(BY_KEY) => self.world.set(CONFIG, "b", &self.world.now.to_string()),
            Step::Delete(index) if self.exists(index) => self.world.delete(NAMES[index]),
            Step::Recreate { same } => {
                (0..3).find(|index| !self.exists(*index)).into_iter().for_each(|index| self.recreate(index, same));
            }
            Step::NewImage => {
                self.world.new_image();
                self.pods = self.content();
                self.rolled_by_others = true;
            }
            Step::Strip { record_too } if !self.world.stamps().is_empty() => {
                // A record that goes while no operator looks is gone, so here one looks before and after.
                if record_too {
                    self.reconcile(Write::Lands);
                    self.world.write_record(None, "owner");
                }
                self.world.strip_stamps();
                self.pods = self.content();
                self.rolled_by_others = true;
                if record_too {
                    self.reconcile(Write::Lands);
                }
            }
            Step::Hold(held) => {
                self.world.annotate(HOLD, held.then_some("true"));
                self.held = held;
            }
            Step::Reconcile(write) => _ = self.reconcile(write),
            Step::Idle(seconds) => self.world.idle(seconds),
            Step::Crash => self.world.crash(),
            Step::Edit(_) | Step::EditUnusedKey | Step::Delete(_) | Step::Strip { .. } => {}
        }
    }

    fn comes_to_rest(&mut self) -> bool {
        (0..6).any(|_| self.reconcile(Write::Lands).map(|next| self.world.now = next).is_none())
    }
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_change_is_lost_and_nothing_restarts_without_one(
        strategy in prop::sample::select(&STRATEGIES[..]),
        pauses in any::<bool>(),
        steps in prop::collection::vec(step(), 0..70),
    ) {
        let pod = pod(json!({
            "envFrom": [{"secretRef": {"name": "db"}}, {"secretRef": {"name": "extra", "optional": true}}],
            "env": [{"name": "A", "valueFrom": {"configMapKeyRef": {"name": "app", "key": "a"}}}],
        }));
        let mut world = World::unseen(&[AUTO], pod, &[strategy]);
        world.create(NAMES[OPTIONAL], "first");
        world.annotate(PAUSE_PERIOD, pauses.then_some("20s"));
        prop_assert_eq!(world.settle(), 0);
        let mut history = History {
            world,
            values: NAMES.map(|_| json!("first")),
            pods: Some(NAMES.map(|_| Some(json!("first")))),
            changed: BTreeSet::new(),
            stamps: BTreeSet::new(),
            rolled_by_others: false,
            held: false,
        };
        let mending = [Step::Recreate { same: true }; 3].into_iter().chain([Step::Hold(false)]);
        steps.into_iter().chain(mending).for_each(|step| history.take(step));

        prop_assert!(history.comes_to_rest(), "a loop");
        prop_assert_eq!(&history.pods, &history.content(), "a lost change");
        let writes = history.world.writes;
        history.world.crash();
        history.world.settle();
        prop_assert_eq!(history.world.writes, writes, "a write with nothing to do");
    }
}
