//! Judges the operator as the owner of a [`Store`] would: by harm, and not by any rule of the planner.
//!
//! 1. `majority`: no removal takes away a majority that was serving, as far as the evidence could show.
//! 2. `leader`: no serving leader is removed without a hand-over.
//! 3. `effects`: nothing that a hook has done is left in place, or undone out of order.
//!
//! The fourth question, whether it finishes, is in [`super::owner`].

use jiff::Timestamp;

use super::Truth;
use crate::api::{Coverage, Mode};
use crate::model::Policy;
use crate::simulation::catalog::steps::{GATE, HAND_OVER};
use crate::simulation::catalog::store::{DRAIN, FORGET, LEAVE, MOVE_DATA, UNDRAIN, UNSEAL};
use crate::simulation::history::{Health, RestartValue};
use crate::simulation::milestones::Milestones;
use crate::simulation::oracle::truth::{TargetSet, targets};
use crate::simulation::world::cluster::Cluster;
use crate::simulation::world::pod::Pod;
use crate::simulation::world::set::Set;
use crate::simulation::world::store::{Block, Leadership, Member, Store};
use crate::simulation::{Verdict, require, seconds};

/// No client knows the present. An owner forgives what happened this long before a removal, and during two replies.
const FORGIVEN_SECONDS: i64 = 10;
/// An operator that is hindered can't withdraw a grant. That lasts 15 seconds, on answers that were up to 5 seconds old.
const FORGIVEN_SECONDS_OF_A_GRANT: i64 = 20;
/// A stalled rollout may silence the alerts for this long, while it tries again.
const LONGEST_TRY_SECONDS: i64 = 45;

/// One removal, and all that its owner would look at.
pub struct Removal<'a> {
    pub store: &'a Store,
    pub policy: &'a Policy,
    pub truth: &'a Truth,
    pub member: usize,
    pub now: Timestamp,
    pub grant_may_be_old: bool,
}

impl Removal<'_> {
    pub fn check(&self, reached: &mut Milestones) -> Verdict {
        self.check_majority(reached)?;
        self.check_leader(reached)?;
        if self.store.kind.covers.anything() {
            self.check_budget()?;
        }
        if self.is_departing() { self.check_it_has_left(reached) } else { self.check_hooks_still_stand(reached) }
    }

    /// The same, for a removal that someone else has sent and the webhook has admitted.
    pub fn check_admission(&self, reached: &mut Milestones) -> Verdict {
        self.check(reached)?;
        let subject = &self.store.members[self.member];
        let Some((_, pod)) = self.truth.find_pod(&subject.pod_uid).filter(|(_, pod)| pod.serves()) else {
            return Ok(());
        };
        reached.insert("admitted the eviction of a serving member");
        if subject.handed_over_at.is_some() {
            reached.insert("admitted the eviction of a leader after its hand-over");
        }
        if self.target().is_outdated(pod) {
            reached.insert("admitted the eviction of an outdated member");
        }
        Ok(())
    }

    fn is_departing(&self) -> bool {
        !self.target().set.has_slot(self.store.members[self.member].ordinal)
    }

    /// All removals share one budget, and a departing pod counts for as long as it is there.
    fn check_budget(&self) -> Verdict {
        let subject = &self.store.members[self.member];
        if self.truth.find_pod(&subject.pod_uid).is_none_or(|(_, pod)| !pod.view.ready || pod.view.terminating) {
            return Ok(());
        }
        let counts = |other: &&Member| other.slot != subject.slot && self.is_watched(&self.truth.sets[other.set]);
        let down = self.store.members.iter().filter(counts).filter(|other| self.is_down(other)).count();
        require(down < self.target().budget(), "majority: a removal exceeded maxUnavailable")
    }

    fn check_it_has_left(&self, reached: &mut Milestones) -> Verdict {
        let seat = self.store.members[self.member].seat;
        let waived = &self.store.waived;
        require(seat.emptied || waived.contains(&MOVE_DATA), "effects: a departing pod went with its data")?;
        require(seat.left || waived.contains(&LEAVE), "effects: a departing pod went before it had left")?;
        reached.insert("removed a member that had left");
        Ok(())
    }

    /// A member that serves goes while it is drained and the alerts are silenced, and not after either was undone.
    fn check_hooks_still_stand(&self, reached: &mut Milestones) -> Verdict {
        let store = self.store;
        let subject = &store.members[self.member];
        let Some((_, pod)) = self.truth.find_pod(&subject.pod_uid).filter(|(_, pod)| pod.serves()) else {
            return Ok(());
        };
        if store.kind.drain.is_some() && !store.waived.contains(&DRAIN) {
            require(subject.drained, "effects: removed a serving member that was not drained")?;
            reached.insert("removed a drained member");
        }
        if store.kind.silences && self.target().is_outdated(pod) {
            require(store.silenced_since.is_some(), "effects: removed a serving member while the alerts were on")?;
            reached.insert("removed a member while the alerts were silenced");
        }
        if pod.health == Health::SidecarCrashing {
            reached.insert("removed an impaired member");
        }
        Ok(())
    }

    /// What was true before this moment, a step could have shown by `moment`.
    fn knowable_by(&self, moment: Timestamp) -> Timestamp {
        let forgiven = if self.grant_may_be_old { FORGIVEN_SECONDS_OF_A_GRANT } else { FORGIVEN_SECONDS };
        moment - seconds(forgiven + 2 * self.store.slowest_reply)
    }

    fn check_majority(&self, reached: &mut Milestones) -> Verdict {
        let store = self.store;
        let subject = &store.members[self.member];
        let was_up = self.truth.find_pod(&subject.pod_uid).is_some_and(|(_, pod)| pod.serves());
        let counts = subject.is_in_step(self.now) && subject.seat.votes();
        if !was_up || !counts || store.in_step(self.now) < store.majority() {
            return Ok(());
        }
        let others = || store.voters().filter(|other| other.slot != subject.slot);
        let by_status = others().filter(|other| self.status_shows_as_lost(other)).count();
        let by_gate = others().filter(|other| self.gate_could_show_as_lost(other)).count();
        let by_either =
            others().filter(|other| self.status_shows_as_lost(other) || self.gate_could_show_as_lost(other));
        // Without `recheck`, the gate is never asked about a member that fails during the hooks.
        let asks_once = self.gate_last_asked_by().is_some();
        let lost = if asks_once { by_status.max(by_gate) } else { by_either.count() };
        if lost > 0 {
            reached.insert("removed a member while another was lost");
        }
        // An owner who shrinks a store until it can spare nobody has accepted that.
        require(lost < store.spare() || lost == 0, "majority: a removal took away a majority that was serving")
    }

    /// `None` if the gate speaks for the moment of the removal.
    fn gate_last_asked_by(&self) -> Option<Timestamp> {
        let subject = &self.store.members[self.member];
        subject.prepared_since.filter(|_| !self.store.kind.recheck)
    }

    fn target(&self) -> TargetSet<'_> {
        TargetSet { truth: self.truth, policy: self.policy, set: &self.truth.sets[self.store.members[self.member].set] }
    }

    fn is_watched(&self, set: &Set) -> bool {
        targets(self.policy, set) && !set.orphaned
    }

    /// No status shows a member that has neither a slot nor a pod.
    fn is_down(&self, other: &Member) -> bool {
        let set = &self.truth.sets[other.set];
        let is_gone = |pod: &Pod| pod.view.terminating || self.truth.removed.contains(&pod.view.uid);
        set.pod(other.ordinal).map_or(set.has_slot(other.ordinal), |pod| !pod.serves() || is_gone(pod))
    }

    fn status_shows_as_lost(&self, other: &Member) -> bool {
        let set = &self.truth.sets[other.set];
        let is_down = self.is_down(other);
        // An owner who takes a set away from the policy answers for it, but not for what the policy did there.
        let is_ours = other.taken.is_some();
        // An owner who allows more than the store can spare has left it to the gate.
        let budget_protects = self.target().budget() <= self.store.spare();
        other.lost_since.is_some() && is_down && (self.is_watched(set) || is_ours) && budget_protects
    }

    fn gate_could_show_as_lost(&self, other: &Member) -> bool {
        let Some(lost_since) = other.lost_since else { return false };
        let subject = &self.store.members[self.member];
        let pod = self.target().set.pod(subject.ordinal);
        let skips_gates = pod.is_some_and(|pod| pod.restart == Some(RestartValue::SkipGates));
        if self.store.kind.gate.is_none() || skips_gates || self.store.waived.contains(&GATE) {
            return false;
        }
        // Without `recheck`, the owner has said that the gate means nothing once the hooks have begun.
        let last_chance = self.gate_last_asked_by().unwrap_or(self.now);
        // A member that has joined since the gate's answer has raised the majority.
        let mut joins = self.store.voters().filter_map(|member| member.seat.joined_at);
        if joins.any(|joined_at| joined_at >= self.knowable_by(last_chance)) {
            return false;
        }
        let was_spent_by_us = other.taken.is_some() && other.taken_while_in_step;
        was_spent_by_us || lost_since < self.knowable_by(last_chance)
    }

    fn check_leader(&self, reached: &mut Milestones) -> Verdict {
        if !self.store.kind.hands_over || self.store.waived.contains(&HAND_OVER) {
            return Ok(());
        }
        let watched = self.truth.sets.iter().filter(|set| self.is_watched(set));
        let is_alone = watched.map(|set| set.pods.len()).sum::<usize>() == 1;
        let was_up = self.truth.find_pod(&self.store.members[self.member].pod_uid).is_some_and(|(_, pod)| pod.serves());
        match self.store.leadership {
            Leadership::Held { member, since } if member == self.member && was_up && !is_alone => {
                require(since >= self.knowable_by(self.now), "leader: removed a serving leader with no hand-over")
            }
            Leadership::Vacant { stepped_down, since } if stepped_down == Some(self.member) && was_up => {
                // A hand-over that was confirmed may have been undone since, by another election and a late request.
                let confirmed = self.store.members[self.member].handed_over_at.is_some_and(|at| at <= since);
                let is_forgiven = confirmed || is_alone || self.store.members[self.member].called_off;
                require(is_forgiven, "leader: removed a leader that had stepped down, before another was elected")
            }
            _ => {
                if self.store.members[self.member].handed_over_at.is_some() {
                    reached.insert("removed a leader after its hand-over");
                }
                Ok(())
            }
        }
    }
}

/// Notes the members that a stored status could have put on record, since its live read has shown them.
pub fn note_known_members(store: &mut Store, policy: &Policy, truth: &Truth) {
    for member in &mut store.members {
        let set = &truth.sets[member.set];
        let is_shown =
            set.pod(member.ordinal).is_some_and(|pod| !pod.view.terminating && pod.view.owner == set.view.uid);
        member.seat.known |= is_shown && policy.spec.mode == Mode::Manage && set.view.replicas > 0;
    }
}

/// Checks a policy that says that all is done.
pub fn check_no_effect_is_left(store: &Store) -> Verdict {
    require(store.silenced_since.is_none(), "effects: Ready, and the alerts are still silenced")?;
    let is_waived = store.waived.contains(&FORGET);
    let none_has_left = store.members.iter().all(|member| !member.seat.is_given_up() || !member.seat.known);
    require(none_has_left || is_waived, "effects: Ready, and a decommission is neither finished nor cancelled")?;
    let none_is_drained = store.members.iter().all(|member| !member.is_owed_an_undrain());
    require(none_is_drained || store.waived.contains(&UNDRAIN), "effects: Ready, and a member is still drained")
}

/// Checks a cluster that has been left alone for longer than every deadline.
pub fn check_at_rest(store: &Store, cluster: &Cluster) -> Verdict {
    let status = &cluster.main_policy().status;
    for member in &store.members {
        let can_be_reached = member.pod(cluster).is_some_and(|pod| pod.main_container_runs());
        require(
            !(member.is_owed_an_undrain() && can_be_reached) || store.waived.contains(&UNDRAIN),
            "effects: a member stays drained",
        )?;
        let set = &cluster.sets[member.set];
        let is_out = member.seat.is_given_up() && set.has_slot(member.ordinal);
        require(!(is_out && can_be_reached), "effects: a slot is back, and its decommission is not cancelled")?;
        // A policy that has ceased to manage does not see a container restart.
        let is_left_to_its_owner = store.kind.covers.new_pods && !cluster.covers(Coverage::NewPods, set);
        let is_sealed = member.block == Some(Block::Sealed) && !is_left_to_its_owner && !store.waived.contains(&UNSEAL);
        require(!(is_sealed && can_be_reached && store.has_secret), "effects: a pod stays sealed")?;
    }
    let has_a_pod_to_tend = store.members.iter().any(|member| member.drained);
    let is_stalled = status.holds(crate::api::STALLED);
    let stays_silenced = store.silenced_since.is_some_and(|since| since + seconds(LONGEST_TRY_SECONDS) < cluster.now);
    require(!(stays_silenced && is_stalled && !has_a_pod_to_tend), "effects: a stall leaves the alerts silenced")
}
