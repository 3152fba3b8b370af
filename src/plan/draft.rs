//! A plan in the making.

use std::sync::Arc;

use jiff::Timestamp;

use super::reasons::LimitWait;
use super::{Action, Milestone, Observations, Plan, Reason, SkipScope};
use crate::api::PolicyStatus;
use crate::model::Snapshot;
use crate::policy::CompiledPolicy;

/// The inputs of a plan, and its outputs so far.
pub struct Draft<'a> {
    pub snapshot: &'a Snapshot,
    pub spec: &'a Arc<CompiledPolicy>,
    pub observations: &'a Observations,
    pub now: Timestamp,
    pub status: PolicyStatus,
    pub actions: Vec<Action>,
    pub milestones: Vec<Milestone>,
    pub wanted: Vec<String>,
    /// What the turns under way are waiting for.
    pub hook_waits: Vec<Reason>,
    /// The UIDs of the pods whose grants stand.
    pub upheld_grants: Vec<String>,
    /// They follow the reason in the message.
    pub remarks: Vec<String>,
    /// The schedule and the limits have let a pod of the rollout through.
    pub may_go_on: bool,
    /// How the limits have held one back.
    pub limit_wait: Option<LimitWait>,
    /// It would ask for a place, if the installed CRD could store that.
    pub request_is_unstorable: bool,
    /// The checkpoint that has held one back for lack of an approval.
    pub awaited_approval: Option<String>,
    /// The checkpoints that this plan passes on an approval.
    pub used_approvals: Vec<String>,
    /// The steps that this plan skips.
    pub used_skips: Vec<(SkipScope, String)>,
    /// The configuration must be read, though no watch has told of a change.
    pub reads_config: bool,
    timer: Option<Timestamp>,
}

impl<'a> Draft<'a> {
    /// Starts from the stored status.
    pub fn new(
        snapshot: &'a Snapshot,
        spec: &'a Arc<CompiledPolicy>,
        observations: &'a Observations,
        now: Timestamp,
    ) -> Self {
        Self {
            snapshot,
            spec,
            observations,
            now,
            status: snapshot.policy.status.clone(),
            actions: Vec::new(),
            milestones: Vec::new(),
            wanted: Vec::new(),
            hook_waits: Vec::new(),
            upheld_grants: Vec::new(),
            remarks: Vec::new(),
            may_go_on: false,
            limit_wait: None,
            request_is_unstorable: false,
            awaited_approval: None,
            used_approvals: Vec::new(),
            used_skips: Vec::new(),
            reads_config: false,
            timer: None,
        }
    }

    /// A copy to try something on.
    pub fn trial(&self) -> Self {
        Self { status: self.status.clone(), ..Self::new(self.snapshot, self.spec, self.observations, self.now) }
    }

    /// Asks for another plan at `moment`, unless that has come.
    pub fn wake_at(&mut self, moment: Timestamp) {
        if moment > self.now {
            let earliest = self.timer.map_or(moment, |timer| timer.min(moment));
            self.timer = Some(earliest);
        }
    }

    /// Asks for another plan at once, because the status has changed in a way that this one has not followed up.
    pub fn plan_again(&mut self) {
        self.timer = Some(self.now);
    }

    /// Takes `action` if `moment` has come, and else waits for it.
    pub fn act_at(&mut self, moment: Timestamp, action: Action) {
        if self.now >= moment {
            self.actions.push(action);
        } else {
            self.wake_at(moment);
        }
    }

    /// Whether it sends a removal, or lets a drainer send one.
    pub fn removes_a_pod(&self) -> bool {
        !self.upheld_grants.is_empty() || self.actions.iter().any(|action| matches!(action, Action::Remove(_)))
    }

    pub fn into_plan(self, reason: Reason) -> Plan {
        Plan {
            reason,
            status: self.status,
            actions: self.actions,
            milestones: self.milestones,
            wake_at: self.timer,
            wanted: self.wanted,
            reads_config: self.reads_config,
        }
    }
}
