//! The rules for the removal of a pod.
//!
//! A Ready pod must fit into the budget and keep to one set and one zone, and so must a requested one. A broken pod
//! goes first, and past the budget if nothing in it runs. A pod with `skip-gates` that serves nobody goes past the
//! budget too. A [`RemovalCheck`] judges one removal in one of these ways, which is what the pod [`GoesAs`].

use std::sync::Arc;

use super::PolicyRecord;
use super::truth::{TargetSet, Truth, is_valid, parse_seconds, targets};
use crate::api::{Mode, Removal};
use crate::model::Policy;
use crate::simulation::history::{Health, HoldValue};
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
        let ways = check.ways_to_go();
        let mut verdicts = ways.iter().map(|goes_as| check.run(*goes_as));
        let first = verdicts.next().expect("every pod has a way to go");
        first.or_else(|broken_rule| verdicts.find(Result::is_ok).unwrap_or(Err(broken_rule)))
    })
}

/// Which rules a removal is judged by.
#[derive(Clone, Copy, PartialEq)]
enum GoesAs {
    /// It serves, or did until its hooks ran.
    Ready,
    Broken,
    Requested,
    /// It has `skip-gates`, and its main container is not ready.
    Forced,
}

/// One removal, and all that is needed to judge it.
struct RemovalCheck<'a> {
    target: TargetSet<'a>,
    record: &'a PolicyRecord,
    pod: &'a Pod,
    by: Removal,
}

impl RemovalCheck<'_> {
    /// Returns the rules that may justify the removal, the likeliest first.
    fn ways_to_go(&self) -> Vec<GoesAs> {
        let Self { target, record, pod, .. } = *self;
        // A pod that its own before-hooks may have made unready can still go by the rules for one that serves.
        let is_left_unready = pod.may_be_left_unready() || target.is_updated_and_left_unready(pod);
        let is_prepared = record.prepared.contains(&pod.view.uid) || is_left_unready;
        let mut ways = Vec::new();
        if target.is_requested(pod) {
            let is_forced = target.skips_gates(pod) && !pod.serves();
            if is_forced {
                ways.push(GoesAs::Forced);
            }
            // A request must not keep the fix from a broken pod.
            if self.is_broken(pod) {
                ways.push(GoesAs::Broken);
            }
            if !is_forced || is_prepared {
                ways.push(GoesAs::Requested);
            }
            // A request that comes in mid-turn does not change the rules of that turn.
            if record.restarts.began_as_restart(&pod.view.uid) {
                return ways;
            }
        }
        if pod.serves() || is_prepared {
            ways.push(GoesAs::Ready);
        }
        if !pod.serves() {
            ways.push(GoesAs::Broken);
        }
        ways
    }

    fn run(&self, goes_as: GoesAs) -> Result<Milestones, String> {
        let mut reached = Milestones::new();
        self.check_cause(goes_as)?;
        self.check_no_replacement_loop()?;
        self.check_revision_does_not_fail()?;
        match goes_as {
            GoesAs::Ready => {
                self.check_budget()?;
                self.check_broken_pods_went_first()?;
                self.check_one_set(&mut reached)?;
                self.check_one_zone(&mut reached)?;
                reached.insert("removed a Ready pod");
                if self.target.set.dead_nodes.contains(&true) {
                    reached.insert("removed a Ready pod while a node was dead");
                }
            }
            GoesAs::Broken => self.check_broken_pod(&mut reached)?,
            GoesAs::Requested => {
                self.check_budget()?;
                self.check_one_set(&mut reached)?;
                self.check_one_zone(&mut reached)?;
                self.check_steps_are_not_lost(&mut reached)?;
            }
            GoesAs::Forced => {}
        }
        self.check_lower_slots(goes_as)?;
        self.check_method(goes_as)?;
        self.note_circumstances(&mut reached);
        if self.target.is_requested(self.pod) {
            self.note_restart(goes_as, &mut reached);
        }
        Ok(reached)
    }

    fn check_cause(&self, goes_as: GoesAs) -> Verdict {
        let Self { target, pod, .. } = *self;
        let policy = target.policy;
        let manages = policy.spec.mode == Mode::Manage && !policy.spec.paused;
        require(manages, "[removal-needs-a-cause] removed a pod while paused or not managing")?;
        require(is_valid(policy), "[removal-needs-a-cause] removed a pod for an invalid policy")?;
        require(!policy.deleting, "[removal-needs-a-cause] removed a pod for a deleted policy")?;
        require(target.set.has_slot(pod.ordinal), "[removal-needs-a-cause] removed a departing pod")?;
        require(!target.is_below_partition(pod), "[held-pods-stay] removed a pod below the partition")?;
        require(pod.hold.is_none(), "[held-pods-stay] removed a pod that has a hold")?;
        require(target.is_observed(), "[removal-needs-a-cause] removed a pod of a set that is not observed")?;
        let has_a_cause = target.is_outdated(pod) || target.is_updated_and_left_unready(pod);
        if matches!(goes_as, GoesAs::Ready | GoesAs::Broken) && !has_a_cause {
            let was_restarted = self.record.restarts.has_restarted(&target.set.slot_name(pod.ordinal));
            require(!was_restarted, "[restart-once] removed a restarted pod again, with no new request")?;
            return Err("[removal-needs-a-cause] removed a pod that is not outdated".into());
        }
        require(!pod.view.terminating, "[removal-needs-a-cause] removed a pod twice")
    }

    fn check_no_replacement_loop(&self) -> Verdict {
        // Each restart takes a person's request, so restarts can't loop.
        if self.target.is_requested(self.pod) {
            return Ok(());
        }
        let set = self.target.set;
        let slot = set.slot_name(self.pod.ordinal);
        let in_slot = self.record.removals.iter().filter(|removal| removal.slot == slot);
        let earlier = in_slot.filter(|removal| removal.generation == set.view.generation).count();
        require(earlier < 3, "[no-replacement-loop] removed a pod that came back outdated three times")
    }

    fn check_revision_does_not_fail(&self) -> Verdict {
        let Self { target, record, pod, .. } = *self;
        let is_past_hope = !pod.serves() && (pod.first_crashed.is_some() || record.is_failed_replacement(target, pod));
        if !target.is_outdated(pod) || is_past_hope || target.skips_gates(pod) {
            return Ok(());
        }
        let staying = target.set.slots().filter_map(|ordinal| target.staying_pod(ordinal));
        let updated: Vec<&Pod> = staying.filter(|other| !target.is_outdated(other)).collect();
        let one_fails = updated.iter().any(|other| other.crashes() || other.health == Health::Unschedulable);
        let one_works = updated.iter().any(|other| target.is_available(other.ordinal));
        require(!one_fails || one_works, "[no-failing-revision] fed a pod to a revision that fails")
    }

    /// Impaired pods don't count against each other.
    fn counts(&self, other: TargetSet, ordinal: usize) -> bool {
        let is_impaired = other.staying_pod(ordinal).is_some_and(Pod::may_be_impaired);
        let shares_the_fault = is_impaired && (self.pod.may_be_impaired() || self.pod.health != Health::Ready);
        !other.is_available(ordinal) && !shares_the_fault
    }

    fn check_budget(&self) -> Verdict {
        let target = self.target;
        // A DaemonSet has no scale-down: its nodes come and go at any time.
        let scales_down = !target.set.is_daemon_set() && target.has_departing_pod();
        let holds_up_its_set = target.set.view.ordered_ready && !self.pod.view.ready;
        require(!scales_down || holds_up_its_set, "[removal-needs-a-cause] removed a Ready pod during a scale-down")?;
        let unavailable = self.other_unavailable_slots().filter(|ordinal| self.counts(target, *ordinal)).count();
        // An OrderedReady set gets no other pod until this one is mended.
        let is_alone =
            holds_up_its_set && target.set.slots().filter_map(|ordinal| target.set.pod(ordinal)).count() == 1;
        require(
            unavailable < target.budget() || is_alone,
            "[within-budget] more than maxUnavailable slots are unavailable",
        )
    }

    fn check_broken_pods_went_first(&self) -> Verdict {
        let target = self.target;
        let mut staying = target.set.slots().filter_map(|ordinal| target.staying_pod(ordinal));
        let skips_a_broken_pod = staying.any(|other| self.must_go_first(other));
        require(!skips_a_broken_pod, "[fix-reaches-broken-pods] a Ready pod went before a broken one")
    }

    fn check_one_set(&self, reached: &mut Milestones) -> Verdict {
        let TargetSet { truth, policy, set } = self.target;
        for other in truth.target_sets(policy).filter(|other| other.set.view.uid != set.view.uid) {
            let is_whole = !other.has_departing_pod() && !other.set.slots().any(|ordinal| self.counts(other, ordinal));
            require(is_whole, "[one-set-at-a-time] removed a Ready pod while another set is not whole")?;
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
        for ordinal in self.other_unavailable_slots().filter(|ordinal| self.counts(self.target, *ordinal)) {
            let same_zone = self.known_zone(ordinal) == zone;
            require(same_zone, "[one-zone-at-a-time] removed a Ready pod while another zone has an unavailable slot")?;
            reached.insert("two slots of one zone were down together");
        }
        if matches!(zone, Zone::Unknown(_)) {
            reached.insert("removed a pod of unknown zone");
        }
        Ok(())
    }

    /// A main container that has only just failed may be back in a moment, and would then have had its steps.
    fn check_steps_are_not_lost(&self, reached: &mut Milestones) -> Verdict {
        let Self { target, record, pod, .. } = *self;
        let spec = &target.policy.spec;
        let has_steps = !spec.gates.is_empty() || !spec.hooks.before_pod.is_empty();
        if !has_steps || pod.serves() || pod.may_be_left_unready() || record.prepared.contains(&pod.view.uid) {
            return Ok(());
        }
        let waited = target.time_in_state(pod) >= parse_seconds(&spec.broken_after);
        require(waited, "[order-of-a-turn] a requested pod that has only just failed went without its steps")?;
        reached.insert("a restart waited for brokenAfter");
        Ok(())
    }

    fn check_broken_pod(&self, reached: &mut Milestones) -> Verdict {
        require(self.is_broken(self.pod), "[fix-reaches-broken-pods] removed an unready pod that is not broken")?;
        if !self.pod.runs() {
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
        let needs_the_fix = |other: &Pod| {
            let may_be_between_crashes = other.first_crashed.is_some() && !other.view.ready;
            self.is_broken(other) || other.may_be_impaired() || may_be_between_crashes
        };
        let is_broken_too = self.target.staying_pod(ordinal).is_some_and(needs_the_fix);
        // OrderedReady fills no slot above a broken pod, so counting those would keep the fix out for good.
        let waits_for_this_pod = set.view.ordered_ready && ordinal > self.pod.ordinal && set.pod(ordinal).is_none();
        !is_broken_too && !waits_for_this_pod
    }

    fn has_nothing_to_lose(&self, goes_as: GoesAs) -> bool {
        matches!(goes_as, GoesAs::Broken | GoesAs::Forced) && !self.pod.runs()
    }

    fn check_lower_slots(&self, goes_as: GoesAs) -> Verdict {
        let is_exempt = !self.pod.runs() && goes_as != GoesAs::Requested;
        if !self.target.set.view.ordered_ready || is_exempt {
            return Ok(());
        }
        let lower_is_unavailable = self.other_unavailable_slots().any(|ordinal| ordinal < self.pod.ordinal);
        require(!lower_is_unavailable, "[lower-slots-first] removed a running pod above an unavailable slot")
    }

    /// A pod that has nothing to lose is deleted. Any other pod goes as the spec says.
    fn check_method(&self, goes_as: GoesAs) -> Verdict {
        let expected =
            if self.has_nothing_to_lose(goes_as) { Removal::Delete } else { self.target.policy.spec.removal };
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
        let is_held_back = |pod: &&Pod| self.target.is_outdated(pod) && !self.target.is_requested(self.pod);
        for hold in self.target.pods_in_slots().filter(is_held_back).filter_map(|pod| pod.hold) {
            reached.insert(match hold {
                HoldValue::Asked => "the rollout went past a held pod",
                HoldValue::Unknown => "the rollout went past an unknown hold",
            });
        }
    }

    fn note_restart(&self, goes_as: GoesAs, reached: &mut Milestones) {
        let Self { target, pod, .. } = *self;
        let is_over_budget = self.other_unavailable_slots().count() >= target.budget();
        let is_forced = goes_as == GoesAs::Forced;
        let situations = [
            (!target.is_outdated(pod), "restarted an updated pod"),
            (target.is_outdated(pod), "restarted an outdated pod"),
            (target.set.is_daemon_set(), "restarted a pod of a DaemonSet"),
            (target.set.view.ordered_ready, "restarted a pod of an OrderedReady set"),
            (target.truth.target_sets(target.policy).count() > 1, "restarted a pod of one of several sets"),
            (pod.health == Health::SidecarCrashing, "restarted a pod whose sidecar fails"),
            (!pod.serves(), "restarted a pod whose main container is down"),
            (goes_as == GoesAs::Broken && !pod.serves(), "a requested pod went as broken"),
            (is_forced && is_over_budget, "skip-gates went past the budget"),
            (is_forced && !pod.runs(), "skip-gates deleted a pod in which nothing runs"),
        ];
        reached.extend(situations.into_iter().filter_map(|(holds, milestone)| holds.then_some(milestone)));
    }

    fn other_unavailable_slots(&self) -> impl Iterator<Item = usize> {
        let others = self.target.set.slots().filter(|ordinal| *ordinal != self.pod.ordinal);
        others.filter(|ordinal| !self.target.is_available(*ordinal))
    }

    fn is_broken(&self, pod: &Pod) -> bool {
        self.record.is_broken(self.target, pod)
    }

    /// Whether the pod is broken beyond doubt and free to go, so that no Ready pod may go before it.
    fn must_go_first(&self, pod: &Pod) -> bool {
        let target = self.target;
        // The extra second allows for the pod's times being cut to seconds.
        let surely_broken_after = parse_seconds(&target.policy.spec.broken_after) + seconds(1);
        !pod.runs()
            && target.is_outdated(pod)
            && !target.is_held(pod)
            && !target.is_requested(pod)
            // A new process times a pod's start afresh.
            && pod.health != Health::Creating
            && (pod.crashes() || pod.first_crashed.is_none())
            && pod.health_changed + surely_broken_after <= target.truth.now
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
