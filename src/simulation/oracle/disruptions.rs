//! What the owner of a store asks beyond [`super::harm`], once its policy covers drains, scale-downs or new pods.

use super::{Oracle, Truth};
use crate::api::Coverage;
use crate::plan::{StepRequest, Task};
use crate::simulation::catalog::steps::HAND_OVER;
use crate::simulation::catalog::store::{DRAIN, FORGET, LEAVE, MOVE_DATA, REJOIN, UNSEAL};
use crate::simulation::world::cluster::Cluster;
use crate::simulation::world::store::{Block, Member, Store};
use crate::simulation::{Verdict, require};

/// Whether the policy has promised this pod a turn before its eviction.
pub fn answers_for_eviction(cluster: &Cluster, pod_uid: &str) -> bool {
    let Some((set, pod)) = cluster.find_pod(pod_uid) else { return false };
    if !set.has_slot(pod.ordinal) {
        return answers_for_delete(cluster, pod_uid);
    }
    cluster.covers(Coverage::Drains, set) && pod.view.owner == set.view.uid && pod.runs()
}

/// Whether the policy has promised to hold this pod against its controller.
pub fn answers_for_delete(cluster: &Cluster, pod_uid: &str) -> bool {
    let Some((set, pod)) = cluster.find_pod(pod_uid) else { return false };
    let has_something_to_lose = pod.runs() || !set.has_slot(pod.ordinal);
    cluster.holds_scale_downs(set) && pod.view.owner == set.view.uid && has_something_to_lose
}

impl Oracle {
    /// Judges a removal that the operator itself sends: `[drainer-removes]`.
    pub fn check_own_removal(&mut self, member: &Member, truth: &Truth) -> Verdict {
        let uid = &member.pod_uid;
        if !truth.sets[member.set].has_slot(member.ordinal) {
            return Ok(());
        }
        require(!truth.awaited.contains(uid), "drainer: the operator removed a pod that a drainer waits for")?;
        require(member.has_had_a_cause, "drainer: the operator removed a pod that only a drainer had wanted gone")?;
        if self.refusals.was_asked_for(uid) {
            self.reach("updated a pod whose drainer had given up");
        }
        Ok(())
    }

    /// Judges a step that is about to be sent, by the live read that it rests on.
    pub fn check_hook_of_store(&mut self, store: &Store, request: &StepRequest, truth: &Truth) -> Verdict {
        let Task::Hook { step, .. } = &request.task else { return Ok(()) };
        let Some(member) = store.member_named_by(&request.scope) else { return Ok(()) };
        let member = &store.members[member];
        let has_a_slot = truth.sets[member.set].has_slot(member.ordinal);
        match step.name.as_str() {
            HAND_OVER | DRAIN => self.check_preparation(member, request),
            MOVE_DATA | LEAVE => require(!has_a_slot, "effects: began to decommission a member that has its slot"),
            FORGET => self.check_forgetting(store, member, truth),
            REJOIN if member.seat.is_given_up() => {
                let has_left = member.seat.left;
                self.reach(if has_left { "took back a member that had left" } else { "cancelled half a decommission" });
                Ok(())
            }
            UNSEAL if member.block == Some(Block::Sealed) && member.taken.is_none() => {
                let has_restarted = truth.find_pod(&member.pod_uid).is_some_and(|(_, pod)| pod.starts > 1);
                self.reach(if has_restarted { "unsealed a restarted container" } else { "unsealed a new pod" });
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn check_preparation(&mut self, member: &Member, request: &StepRequest) -> Verdict {
        let scope = &request.scope;
        let subject = scope.subject.and_then(|index| scope.members[index].uid.as_ref());
        if member.has_had_a_cause || subject != Some(&member.pod_uid) {
            return Ok(());
        }
        self.reach("a hook began for a drainer alone");
        require(self.refusals.was_asked_for_twice(&member.pod_uid), "drainer: a hook began for a single request")
    }

    /// `[forget-only-what-has-left]`
    fn check_forgetting(&mut self, store: &Store, member: &Member, truth: &Truth) -> Verdict {
        let set = &truth.sets[member.set];
        require(!set.has_slot(member.ordinal), "effects: forgot a member whose slot is back")?;
        require(set.pod(member.ordinal).is_none(), "effects: forgot a member whose pod is still there")?;
        let has_left = member.seat.left || member.seat.forgotten || store.waived.contains(&LEAVE);
        self.reach("forgot a member");
        require(has_left, "effects: forgot a member that had not left")
    }
}

/// Checks a policy that has come to its end.
pub fn check_all_is_over(store: &Store, cluster: &Cluster, drainers: usize) -> Verdict {
    require(drainers == 0, "finish: UpToDate, and a drainer still waits")?;
    for member in store.members.iter().filter(|member| !cluster.sets[member.set].has_slot(member.ordinal)) {
        require(member.pod(cluster).is_none(), "finish: UpToDate, and a departing pod is still there")?;
        let is_gone = !member.seat.listed || store.waived.contains(&FORGET);
        require(is_gone, "finish: UpToDate, and the store still lists a member that has gone")?;
    }
    Ok(())
}
