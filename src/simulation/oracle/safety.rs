//! The rules for the removal of a pod, for the correction of a set's status, and for a status that says Ready.
//!
//! A pod may go in one of two ways. A Ready pod must fit into the budget and keep to one set and one zone. A broken pod
//! goes first, and past the budget if nothing in it runs. A [`RemovalCheck`] judges one removal in one of these ways.

use std::sync::Arc;

use super::PolicyRecord;
use super::truth::{TargetSet, Truth, is_valid, parse_seconds, targets};
use crate::api::{Mode, Removal};
use crate::model::{Policy, SetView};
use crate::simulation::history::Health;
use crate::simulation::milestones::Milestones;
use crate::simulation::world::nodes::Zone;
use crate::simulation::world::pod::Pod;
use crate::simulation::world::set::Set;
use crate::simulation::{Verdict, require, seconds};

/// Checks that the policy targets the set, and that no other policy does unless it only observes.
pub fn check_sole_manager(policy: &Policy, policies: &[Arc<Policy>], set: &Set) -> Verdict {
    require(targets(policy, set), "[one-policy-per-set] acted on a set that is not a target")?;
    let mut others = policies.iter().filter(|other| other.uid != policy.uid);
    let has_rival = others.any(|other| other.spec.mode != Mode::Observe && targets(other, set));
    require(!has_rival, "[one-policy-per-set] acted in spite of a rival")
}

/// Checks a write that sets the set's `currentRevision` to the `updateRevision` of `read`.
pub fn check_correction(truth: &Truth, policy_uid: &str, read: &SetView) -> Verdict {
    let set = truth.sets.iter().find(|set| set.view.uid == read.uid);
    let set = set.ok_or("[act-on-a-live-read] corrected an unknown set")?;
    let written = &read.update_revision;
    truth.in_any_policy_state(policy_uid, |policy, policies| {
        let target = TargetSet { truth, policy, set };
        check_sole_manager(policy, policies, set)?;
        require(
            policy.spec.mode != Mode::Observe,
            "[correct-only-when-verified] corrected the status in mode Observe",
        )?;
        require(target.is_verified(), "[correct-only-when-verified] corrected a set that is not verified")?;
        require(
            *written == set.view.update_revision,
            "[correct-only-when-verified] wrote a revision that the pods don't run",
        )?;
        require(*written != set.view.current_revision, "[correct-only-when-verified] wrote what was right already")
    })
}

/// Checks that each of the policy's sets is verified, and has the right `currentRevision`.
pub fn check_ready(truth: &Truth, policy_uid: &str) -> Verdict {
    truth.in_any_policy_state(policy_uid, |policy, _| {
        for target in truth.target_sets(policy) {
            let view = &target.set.view;
            let is_done = target.is_verified() && view.current_revision == view.update_revision;
            require(is_done, "[work-from-pods] Ready, but a set is not verified and corrected")?;
        }
        Ok(())
    })
}

/// Checks the removal of a pod, and returns the milestones that it reaches.
pub fn check_removal(
    truth: &Truth,
    policy_uid: &str,
    record: &PolicyRecord,
    pod_uid: &str,
    by: Removal,
) -> Result<Milestones, String> {
    let (set, pod) = truth.find_pod(pod_uid).ok_or("[remove-by-uid] removed a pod that was not read")?;
    truth.in_any_policy_state(policy_uid, |policy, policies| {
        check_sole_manager(policy, policies, set)?;
        for other in truth.target_sets(policy) {
            check_sole_manager(policy, policies, other.set)?;
        }
        let check = RemovalCheck { target: TargetSet { truth, policy, set }, record, pod, by };
        if pod.health == Health::Ready {
            return check.run(GoesAs::Ready);
        }
        let verdict = check.run(GoesAs::Broken);
        // A pod that its own before-hooks may have made unready can still go by the rules for a Ready one.
        if verdict.is_err() && record.prepared.contains(pod_uid) {
            return check.run(GoesAs::Ready);
        }
        verdict
    })
}

/// Which rules a removal is judged by.
#[derive(Clone, Copy, PartialEq)]
enum GoesAs {
    Ready,
    Broken,
}

/// One removal, and all that is needed to judge it.
struct RemovalCheck<'a> {
    target: TargetSet<'a>,
    record: &'a PolicyRecord,
    pod: &'a Pod,
    by: Removal,
}

impl RemovalCheck<'_> {
    fn run(&self, goes_as: GoesAs) -> Result<Milestones, String> {
        let mut reached = Milestones::new();
        self.check_cause()?;
        self.check_no_replacement_loop()?;
        match goes_as {
            GoesAs::Ready => {
                self.check_ready_pod()?;
                self.check_one_set(&mut reached)?;
                self.check_one_zone(&mut reached)?;
                reached.insert("removed a Ready pod");
                if self.target.set.dead_nodes.contains(&true) {
                    reached.insert("removed a Ready pod while a node was dead");
                }
            }
            GoesAs::Broken => self.check_broken_pod(&mut reached)?,
        }
        self.check_lower_slots()?;
        self.check_method(goes_as)?;
        self.note_circumstances(&mut reached);
        Ok(reached)
    }

    fn check_cause(&self) -> Verdict {
        let Self { target, pod, .. } = *self;
        let policy = target.policy;
        let manages = policy.spec.mode == Mode::Manage && !policy.spec.paused;
        require(manages, "[removal-needs-a-cause] removed a pod while paused or not managing")?;
        require(is_valid(policy), "[removal-needs-a-cause] removed a pod for an invalid policy")?;
        require(!policy.deleting, "[removal-needs-a-cause] removed a pod for a deleted policy")?;
        require(target.set.has_slot(pod.ordinal), "[removal-needs-a-cause] removed a departing pod")?;
        require(!target.is_held(pod), "[held-pods-stay] removed a pod below the partition")?;
        require(target.is_observed(), "[removal-needs-a-cause] removed a pod of a set that is not observed")?;
        require(target.is_outdated(pod), "[removal-needs-a-cause] removed a pod that is not outdated")?;
        require(!pod.view.terminating, "[removal-needs-a-cause] removed a pod twice")
    }

    fn check_no_replacement_loop(&self) -> Verdict {
        let set = self.target.set;
        let slot = set.slot_name(self.pod.ordinal);
        let in_slot = self.record.removals.iter().filter(|removal| removal.slot == slot);
        let earlier = in_slot.filter(|removal| removal.generation == set.view.generation).count();
        require(earlier < 3, "[no-replacement-loop] removed a pod that came back outdated three times")
    }

    fn check_ready_pod(&self) -> Verdict {
        let target = self.target;
        // A DaemonSet has no scale-down: its nodes come and go at any time.
        let scales_down = !target.set.is_daemon_set() && target.has_departing_pod();
        require(!scales_down, "[removal-needs-a-cause] removed a Ready pod during a scale-down")?;
        let unavailable = self.other_unavailable_slots().count();
        require(unavailable < target.budget(), "[within-budget] more than maxUnavailable slots are unavailable")?;
        let mut staying = target.set.slots().filter_map(|ordinal| target.staying_pod(ordinal));
        let skips_a_broken_pod = staying.any(|other| self.must_go_first(other));
        require(!skips_a_broken_pod, "[fix-reaches-broken-pods] a Ready pod went before a broken one")
    }

    fn check_one_set(&self, reached: &mut Milestones) -> Verdict {
        let TargetSet { truth, policy, set } = self.target;
        for other in truth.target_sets(policy).filter(|other| other.set.view.uid != set.view.uid) {
            require(other.is_whole(), "[one-set-at-a-time] removed a Ready pod while another set is not whole")?;
            require(other.is_observed(), "[one-set-at-a-time] removed a Ready pod while another set is not observed")?;
            reached.insert("removed a Ready pod of one of several sets");
        }
        Ok(())
    }

    fn check_one_zone(&self, reached: &mut Milestones) -> Verdict {
        if self.target.policy.spec.topology_key.is_none() {
            return Ok(());
        }
        let zone = self.target.set.zone(self.pod.ordinal);
        for ordinal in self.other_unavailable_slots() {
            let same_zone = self.known_zone(ordinal) == zone;
            require(same_zone, "[one-zone-at-a-time] removed a Ready pod while another zone has an unavailable slot")?;
            reached.insert("two slots of one zone were down together");
        }
        if matches!(zone, Zone::Unknown(_)) {
            reached.insert("removed a pod of unknown zone");
        }
        Ok(())
    }

    fn check_broken_pod(&self, reached: &mut Milestones) -> Verdict {
        require(self.is_broken(self.pod), "[fix-reaches-broken-pods] removed an unready pod that is not broken")?;
        if !self.pod.view.running {
            reached.insert("removed a pod with nothing to lose");
            return Ok(());
        }
        let counted = self.other_unavailable_slots().filter(|ordinal| self.counts_against_broken_pod(*ordinal)).count();
        require(
            counted < self.target.budget(),
            "[fix-reaches-broken-pods] a broken pod that runs went past the budget",
        )?;
        reached.insert("removed a broken pod that runs");
        Ok(())
    }

    /// Whether an unavailable slot uses up the budget of a broken pod that runs.
    fn counts_against_broken_pod(&self, ordinal: usize) -> bool {
        let set = self.target.set;
        let is_broken_too = self.target.staying_pod(ordinal).is_some_and(|other| self.is_broken(other));
        // OrderedReady fills no slot above a broken pod, so counting those would keep the fix out for good.
        let waits_for_this_pod = set.view.ordered_ready && ordinal > self.pod.ordinal && set.pod(ordinal).is_none();
        !is_broken_too && !waits_for_this_pod
    }

    fn check_lower_slots(&self) -> Verdict {
        if !self.target.set.view.ordered_ready || !self.pod.view.running {
            return Ok(());
        }
        let lower_is_unavailable = self.other_unavailable_slots().any(|ordinal| ordinal < self.pod.ordinal);
        require(!lower_is_unavailable, "[lower-slots-first] removed a running pod above an unavailable slot")
    }

    /// A broken pod in which nothing runs is deleted. Any other pod goes as the spec says.
    fn check_method(&self, goes_as: GoesAs) -> Verdict {
        let nothing_to_lose = goes_as == GoesAs::Broken && !self.pod.view.running;
        let expected = if nothing_to_lose { Removal::Delete } else { self.target.policy.spec.removal };
        require(self.by == expected, "[fix-reaches-broken-pods] the wrong kind of removal")
    }

    fn note_circumstances(&self, reached: &mut Milestones) {
        let TargetSet { truth, policy, set } = self.target;
        if self.pod.health == Health::Unready && !policy.spec.replace_unready {
            reached.insert("removed a replacement that was never available");
        }
        if truth.removed.iter().any(|uid| *uid != self.pod.view.uid) {
            reached.insert("removed a pod while another removal was open");
        }
        if set.view.current_revision == set.view.update_revision {
            reached.insert("removed a pod while the revisions were equal");
        }
    }

    fn other_unavailable_slots(&self) -> impl Iterator<Item = usize> {
        let others = self.target.set.slots().filter(|ordinal| *ordinal != self.pod.ordinal);
        others.filter(|ordinal| !self.target.is_available(*ordinal))
    }

    /// Whether the operator may treat the pod as broken.
    fn is_broken(&self, pod: &Pod) -> bool {
        let spec = &self.target.policy.spec;
        let beyond_help = match pod.health {
            Health::Ready => false,
            Health::Unready => spec.replace_unready || self.is_failed_replacement(pod),
            _ => true,
        };
        let waited = self.target.time_in_state(pod) >= parse_seconds(&spec.broken_after);
        beyond_help && waited && self.target.is_outdated(pod)
    }

    /// Whether the pod came after a turn in its slot, and was never available as far as the operator can tell.
    fn is_failed_replacement(&self, pod: &Pod) -> bool {
        let slot = self.target.set.slot_name(pod.ordinal);
        let is_replacement = self.record.turns.iter().any(|turn| turn.slot == slot && turn.pod_serial < pod.serial);
        // A pod's times show only the last time that it was Ready, and only to the second.
        let surely_available_after = self.target.min_ready().max(seconds(2)) + seconds(1);
        is_replacement && pod.last_ready_for < surely_available_after
    }

    /// Whether the pod is broken beyond doubt and free to go, so that no Ready pod may go before it.
    fn must_go_first(&self, pod: &Pod) -> bool {
        let target = self.target;
        // The extra second allows for the pod's times being cut to seconds.
        let surely_broken_after = parse_seconds(&target.policy.spec.broken_after) + seconds(1);
        !pod.view.running
            && target.is_outdated(pod)
            && !target.is_held(pod)
            && target.time_in_state(pod) >= surely_broken_after
            && !self.record.prepared.contains(&pod.view.uid)
    }

    /// Returns the slot's zone as far as the operator can know it: from a scheduled pod, or from an earlier turn.
    fn known_zone(&self, ordinal: usize) -> Zone {
        let set = self.target.set;
        let slot = set.slot_name(ordinal);
        let is_scheduled = set.pod(ordinal).is_some_and(|pod| !pod.view.node.is_empty());
        let had_a_turn = self.record.turns.iter().any(|turn| turn.slot == slot);
        if is_scheduled || had_a_turn { set.zone(ordinal) } else { Zone::Unknown(ordinal) }
    }
}
