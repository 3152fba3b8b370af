//! The true state of the cluster at a live read, and the words of docs/words.md defined on it.
//!
//! No client can know of a fault that comes after its read. So a request is judged by the [`Truth`] at that read, with
//! all of the policy's own removals added: those that have taken effect since, and those that still may. A
//! [`TargetSet`] is one set of that truth under one policy, and says what is outdated, available, requested or held.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::api::{AmountText, DurationText, Mode};
use crate::model::Policy;
use crate::simulation::history::{Health, RestartValue};
use crate::simulation::seconds;
use crate::simulation::world::cluster::Cluster;
use crate::simulation::world::nodes::Zone;
use crate::simulation::world::pod::Pod;
use crate::simulation::world::set::{SELECTOR_KEY, Set};

/// The true state of the cluster at the time of a live read.
pub struct Truth {
    pub(super) now: Timestamp,
    pub(super) sets: Vec<Set>,
    /// Each state that the policies have had from the read on.
    policy_states: Vec<Vec<Arc<Policy>>>,
    /// The UIDs of the pods that the policy has removed since, or whose removal is still on its way.
    pub(super) removed: Vec<String>,
    /// A removal that rests on this read has been refused, or has had no clear reply.
    pub(super) has_failed_removal: bool,
    /// The UIDs of the pods that a drainer was waiting for.
    pub awaited: Vec<String>,
}

impl Truth {
    /// Captures the cluster. `in_flight` has the UIDs of the pods whose removal may still take effect.
    pub fn of(cluster: &Cluster, in_flight: Vec<String>) -> Self {
        Self {
            now: cluster.now,
            sets: cluster.sets.clone(),
            policy_states: vec![cluster.policies.clone()],
            removed: in_flight,
            has_failed_removal: false,
            awaited: Vec::new(),
        }
    }

    /// Records that the policies have changed since the read.
    pub fn note_policies(&mut self, cluster: &Cluster) {
        self.policy_states.push(cluster.policies.clone());
    }

    /// Records that the policy has sent a removal since the read.
    pub fn note_removal(&mut self, pod_uid: &str) {
        self.removed.push(pod_uid.to_owned());
    }

    /// Records that the operator has seen a removal fail since the read.
    pub fn note_failed_removal(&mut self) {
        self.has_failed_removal = true;
    }

    pub(super) fn find_pod(&self, uid: &str) -> Option<(&Set, &Pod)> {
        self.sets.iter().find_map(|set| {
            let pod = set.pods.iter().find(|pod| pod.view.uid == uid)?;
            Some((set, pod))
        })
    }

    /// Returns the policy's sets, in the order of their names.
    pub(super) fn target_sets<'a>(&'a self, policy: &'a Policy) -> impl Iterator<Item = TargetSet<'a>> {
        let sets = self.sets.iter().filter(|set| targets(policy, set));
        sets.map(move |set| TargetSet { truth: self, policy, set })
    }

    /// Whether any of the policy's sets has a slot of this name.
    pub(super) fn has_slot(&self, policy: &Policy, slot: &str) -> bool {
        let has_it = |set: &Set| set.slots().any(|ordinal| set.slot_name(ordinal) == slot);
        self.target_sets(policy).any(|target| has_it(target.set))
    }

    /// Runs `check` on the policy and all policies, in each of their states since the read, until it passes. Any of
    /// these states may justify a request, since a status write can show the operator one that is later than its read.
    pub(super) fn in_any_policy_state<T>(
        &self,
        policy_uid: &str,
        check: impl Fn(&Policy, &[Arc<Policy>]) -> Result<T, String>,
    ) -> Result<T, String> {
        let mut verdict = Err("[act-on-a-live-read] the policy is gone".to_owned());
        for policies in &self.policy_states {
            if let Some(policy) = policies.iter().find(|policy| policy.uid == policy_uid) {
                verdict = check(policy, policies);
            }
            if verdict.is_ok() {
                break;
            }
        }
        verdict
    }
}

/// Whether the policy names or selects the set.
pub fn targets(policy: &Policy, set: &Set) -> bool {
    match &policy.spec.target_ref {
        Some(target) => target.name == set.view.name,
        None => set.view.labels.contains_key(SELECTOR_KEY),
    }
}

/// A history makes a policy invalid in one way only: with a progress deadline of zero.
pub fn is_valid(policy: &Policy) -> bool {
    !parse_seconds(&policy.spec.progress_deadline).is_zero()
}

/// Every duration in a simulated policy is a whole number of seconds.
pub fn parse_seconds(text: &DurationText) -> SignedDuration {
    seconds(text.0.trim_end_matches('s').parse().expect("whole seconds"))
}

/// One set under one policy.
#[derive(Clone, Copy)]
pub struct TargetSet<'a> {
    pub truth: &'a Truth,
    pub policy: &'a Policy,
    pub set: &'a Set,
}

impl<'a> TargetSet<'a> {
    pub fn name(self) -> &'a str {
        &self.set.view.name
    }

    /// Returns how many slots may be unavailable. A percentage rounds down, but to no less than one.
    pub fn budget(self) -> usize {
        match &self.policy.spec.max_unavailable {
            AmountText::Number(count) => *count as usize,
            AmountText::Text(text) => {
                let percent: usize = text.trim_end_matches('%').parse().expect("a percentage");
                (self.set.view.replicas * percent / 100).max(1)
            }
        }
    }

    /// Returns the longer of the set's and the policy's `minReadySeconds`.
    pub fn min_ready(self) -> SignedDuration {
        seconds(self.set.view.min_ready_seconds.max(self.policy.spec.min_ready_seconds.into()))
    }

    /// Returns how long the pod has been Ready, or unready.
    pub fn time_in_state(self, pod: &Pod) -> SignedDuration {
        self.truth.now.duration_since(pod.ready_changed)
    }

    /// Such a pod has no other cause to go, so it counts even if nothing runs in it: `[drained-pods-stay-ours]`.
    pub fn is_updated_and_left_unready(self, pod: &Pod) -> bool {
        pod.was_prepared && pod.health != Health::Ready && !self.is_outdated(pod)
    }

    pub fn is_outdated(self, pod: &Pod) -> bool {
        pod.view.revision != self.set.view.update_revision
    }

    /// Whether the pod has a valid request for a restart, and the policy is one that carries those out.
    pub fn is_requested(self, pod: &Pod) -> bool {
        let is_valid = matches!(pod.restart, Some(RestartValue::WholeTurn | RestartValue::SkipGates));
        is_valid && self.policy.spec.mode == Mode::Manage
    }

    pub fn skips_gates(self, pod: &Pod) -> bool {
        self.is_requested(pod) && pod.restart == Some(RestartValue::SkipGates)
    }

    /// Whether the pod has a hold annotation of any value, or is below the partition.
    pub fn is_held(self, pod: &Pod) -> bool {
        pod.hold.is_some() || self.is_below_partition(pod)
    }

    pub fn is_below_partition(self, pod: &Pod) -> bool {
        pod.ordinal < self.set.view.first_ordinal + self.policy.spec.partition as usize
    }

    /// Returns the slot's pod, unless it is terminating or the policy has sent its removal.
    pub fn staying_pod(self, ordinal: usize) -> Option<&'a Pod> {
        let pod = self.set.pod(ordinal)?;
        let is_leaving = pod.view.terminating || self.truth.removed.contains(&pod.view.uid);
        (!is_leaving).then_some(pod)
    }

    pub fn is_available(self, ordinal: usize) -> bool {
        let Some(pod) = self.staying_pod(ordinal) else {
            return false;
        };
        pod.health == Health::Ready && self.time_in_state(pod) >= self.min_ready()
    }

    /// Whether the controller has seen the set's present spec.
    pub fn is_observed(self) -> bool {
        self.set.view.observed_generation == self.set.view.generation
    }

    /// Whether a pod has no slot, as in a scale-down.
    pub fn has_departing_pod(self) -> bool {
        self.set.pods.iter().any(|pod| !self.set.has_slot(pod.ordinal))
    }

    /// Whether every slot is available and no pod is departing.
    pub fn is_whole(self) -> bool {
        !self.has_departing_pod() && self.set.slots().all(|ordinal| self.is_available(ordinal))
    }

    pub fn is_verified(self) -> bool {
        let has_outdated_pod = self.set.pods.iter().any(|pod| self.is_outdated(pod));
        self.is_observed() && self.is_whole() && !has_outdated_pod
    }

    /// Returns the slots that are not held: those of one zone, or all of them if `zone` is None.
    pub fn unheld_slots(self, zone: Option<Zone>) -> Vec<usize> {
        let has_hold = |ordinal: &usize| self.pods_in_slots().any(|pod| pod.ordinal == *ordinal && pod.hold.is_some());
        let unheld = self.set.slots().skip(self.policy.spec.partition as usize).filter(|ordinal| !has_hold(ordinal));
        unheld.filter(|ordinal| zone.is_none_or(|zone| self.set.zone(*ordinal) == zone)).collect()
    }

    /// Returns the pods that have a slot and are not terminating.
    pub fn pods_in_slots(self) -> impl Iterator<Item = &'a Pod> {
        self.set.pods.iter().filter(move |pod| self.set.has_slot(pod.ordinal) && !pod.view.terminating)
    }

    /// Returns the pods that the rollout has yet to remove.
    pub fn pods_to_replace(self) -> impl Iterator<Item = &'a Pod> {
        self.pods_in_slots().filter(move |pod| self.is_outdated(pod) && !self.is_held(pod))
    }

    /// Returns the pods that are requested and not held.
    pub fn pods_to_restart(self) -> impl Iterator<Item = &'a Pod> {
        self.pods_in_slots().filter(move |pod| self.is_requested(pod) && !self.is_held(pod))
    }
}
