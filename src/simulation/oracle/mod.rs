//! The rules of docs/safety.md, judged on the model's truth. Nothing here calls the planner.
//!
//! No client can know of a fault after its read, so an act is judged on the state that was read, with all of the
//! policy's own removals added: those that have landed since, and those that still may.

mod liveness;
pub mod order;
mod safety;
pub mod steps;

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;

use self::order::Progress;
use self::safety::{TargetSet, duration};
use crate::api::{Mode, Removal};
use crate::model::Policy;
use crate::simulation::history::Health;
use crate::simulation::timetable::Opening;
use crate::simulation::world::cluster::Cluster;
use crate::simulation::world::pod::Pod;
use crate::simulation::world::set::{CHOSEN, Set};
use crate::simulation::{Verdict, require};

/// The truth at the time of a read.
pub struct Truth {
    pub now: Timestamp,
    sets: Vec<Set>,
    /// Each state of the policies from the read on. A write can prove a later one, so any may justify an act.
    policies: Vec<Vec<Arc<Policy>>>,
    /// The UIDs of the pods that the policy has removed since, or whose removal may land.
    pub removed: Vec<String>,
}

/// What one policy has done, over all processes.
#[derive(Default)]
pub struct Ledger {
    /// The pods whose removal it has put on record, as slot and serial.
    pub claimed: Vec<(String, usize)>,
    /// The slot of each pod that it has removed, with the generation that the set was read at.
    pub replaced: Vec<(String, i64)>,
    /// The pods whose present turn has had before-hooks, which may be why they are unready.
    pub prepared: BTreeSet<String>,
    pub progress: Progress,
}

impl Truth {
    pub fn of(cluster: &Cluster, in_flight: Vec<String>) -> Self {
        let policies = vec![cluster.policies.clone()];
        Self { now: cluster.now, sets: cluster.sets.clone(), policies, removed: in_flight }
    }

    pub fn witness(&mut self, cluster: &Cluster) {
        self.policies.push(cluster.policies.clone());
    }

    pub fn pod(&self, uid: &str) -> Option<(&Set, &Pod)> {
        self.sets.iter().find_map(|set| Some((set, set.pods.iter().find(|pod| pod.view.uid == uid)?)))
    }

    /// The policy's sets, in the order of their names.
    pub fn target_sets<'a>(&'a self, policy: &'a Policy) -> impl Iterator<Item = TargetSet<'a>> + Clone {
        self.sets.iter().filter(|set| targets(policy, set)).map(move |set| TargetSet { truth: self, policy, set })
    }

    pub fn has_slot(&self, policy: &Policy, slot: &str) -> bool {
        self.target_sets(policy).any(|TargetSet { set, .. }| set.slots().any(|ordinal| set.slot_name(ordinal) == slot))
    }

    fn justify<T>(&self, uid: &str, judge: impl Fn(&Policy, &[Arc<Policy>]) -> Result<T, String>) -> Result<T, String> {
        let mut verdict = Err("the policy is gone".to_owned());
        for policies in &self.policies {
            if let Some(policy) = policies.iter().find(|policy| policy.uid == uid) {
                verdict = verdict.or_else(|_| judge(policy, policies));
            }
        }
        verdict
    }

    /// Returns what is remarkable about a removal that keeps the rules.
    pub fn removal(&self, policy: &str, ledger: &Ledger, pod: &str, by: Removal) -> Result<Vec<&'static str>, String> {
        let (set, pod) = self.pod(pod).ok_or("[remove-by-uid] removed a pod that was not read")?;
        self.justify(policy, |policy, policies| {
            sole_manager(policy, policies, set)?;
            self.target_sets(policy).try_for_each(|other| sole_manager(policy, policies, other.set))?;
            let judge = |as_ready| TargetSet { truth: self, policy, set }.removal(ledger, pod, by, as_ready);
            let prepared = ledger.prepared.contains(&pod.view.uid);
            judge(pod.health == Health::Ready).or_else(|broken| if prepared { judge(true) } else { Err(broken) })
        })
    }

    pub fn correction(&self, policy: &str, set: &str, revision: &str) -> Verdict {
        let set = self.sets.iter().find(|known| known.view.uid == set).ok_or("corrected an unknown set")?;
        self.justify(policy, |policy, policies| {
            sole_manager(policy, policies, set)?;
            require(policy.spec.mode != Mode::Observe, "corrected the status in mode Observe")?;
            require(
                TargetSet { truth: self, policy, set }.verified(),
                "[correct-only-when-verified] corrected a set that is not verified",
            )?;
            require(
                revision == set.view.update_revision,
                "[correct-only-when-verified] wrote a revision that the pods don't run",
            )?;
            require(revision != set.view.current_revision, "[correct-only-when-verified] wrote what was right already")
        })
    }

    pub fn ready(&self, policy: &str) -> Verdict {
        self.justify(policy, |policy, _| {
            let done = |set: &Set| {
                TargetSet { truth: self, policy, set }.verified()
                    && set.view.current_revision == set.view.update_revision
            };
            let mut targets = self.sets.iter().filter(|set| targets(policy, set));
            require(targets.all(done), "[work-from-pods] Ready, but a set is not verified and corrected")
        })
    }
}

/// Rule 7, for a cluster in which nothing has moved for longer than the deadline.
pub fn no_silent_wait(cluster: &Cluster) -> Verdict {
    for policy in &cluster.policies {
        let (spec, status) = (&policy.spec, &policy.status);
        require(
            status.observed_generation == Some(policy.generation),
            "[no-silent-wait] the status is of an earlier spec",
        )?;
        require(!policy.deleting, "[clean-up-is-owed] a deletion is held past every deadline")?;
        let reason = status.condition("Ready").map_or("", |ready| &ready.reason);
        let explained = match reason {
            "UpToDate" => Truth::of(cluster, Vec::new()).ready(&policy.uid).is_ok(),
            "Paused" => spec.paused,
            "Partitioned" => spec.partition > 0,
            "AwaitingApproval" => awaited_approval(policy).is_some_and(|token| policy.approved != Some(token)),
            "OutsideWindow" => Opening::of(spec).is_some_and(|opening| opening.open_until(cluster.now).is_none()),
            "AwaitingRemoval" => spec.mode != Mode::Manage,
            "StaleRevision" => spec.mode == Mode::Observe,
            _ => status.holds("Stalled") && !status.holds("Reconciling"),
        };
        require(explained, &format!("[no-silent-wait] {} rests at {reason} and is not stalled", policy.name))?;
        let mut sets = cluster.sets.iter().filter(|set| targets(policy, set));
        let contested = is_valid(policy)
            && spec.mode != Mode::Observe
            && sets.any(|set| sole_manager(policy, &cluster.policies, set).is_err());
        require(
            contested == (reason == "Conflict"),
            "[one-policy-per-set] Conflict is not reported just when there is one",
        )?;
    }
    Ok(())
}

/// What `ondelete approve` would write.
pub fn awaited_approval(policy: &Policy) -> Option<String> {
    let rollout = policy.status.open_rollout()?;
    let checkpoint = rollout.checkpoint.as_ref().filter(|checkpoint| checkpoint.approval)?;
    Some(format!("{}/{}", rollout.id, checkpoint.name))
}

pub fn is_valid(policy: &Policy) -> bool {
    !duration(&policy.spec.progress_deadline).is_zero()
}

pub fn targets(policy: &Policy, set: &Set) -> bool {
    match &policy.spec.target_ref {
        Some(target) => target.name == set.view.name,
        None => set.view.labels.contains_key(CHOSEN.0),
    }
}

fn sole_manager(policy: &Policy, policies: &[Arc<Policy>], set: &Set) -> Verdict {
    require(targets(policy, set), "acted on a set that is not a target")?;
    let rival =
        |other: &Arc<Policy>| other.uid != policy.uid && other.spec.mode != Mode::Observe && targets(other, set);
    require(!policies.iter().any(rival), "[one-policy-per-set] acted in spite of a rival")
}
