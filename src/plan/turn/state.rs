//! The state of a turn, as it follows from the stored turn and the pod in its slot.

use crate::api::{Cause, Phase, Turn};
use crate::plan::Slot;
use crate::policy::CompiledPolicy;

/// Where a turn stands.
///
/// ```text
/// Preparing ──▶ Prepared ──▶ Removing ──▶ Replacing ──▶ (over)
///     └────────────┴────────────┴────────────┴──▶ CleaningUp ──▶ (over)
/// ```
///
/// A turn with no before-hooks begins at `Removing`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TurnState {
    /// The before-hooks run.
    Preparing,
    /// The before-hooks are through. The pod's role and the safety rules are checked once more.
    Prepared,
    /// The removal is on record, and the pod is still there.
    Removing,
    /// The pod has gone. The turn waits for the new one, and runs the after-hooks.
    Replacing,
    /// The turn was given up. Only the clean-up that it owes is left.
    CleaningUp,
}

impl TurnState {
    /// The state of the turn of this slot.
    pub fn of(turn: &Turn, slot: &Slot, spec: &CompiledPolicy) -> Self {
        let pod_stays = slot.occupant().is_some_and(|pod| pod.uid == turn.pod_uid);
        let hooks_done = || spec.steps_for(turn.cause).before.iter().all(|step| turn.hooks.done.contains(&step.name));
        match turn.phase {
            Some(Phase::CleaningUp) => Self::CleaningUp,
            _ if !pod_stays => Self::Replacing,
            Some(Phase::Preparing) if hooks_done() => Self::Prepared,
            Some(Phase::Preparing) => Self::Preparing,
            None => Self::Removing,
        }
    }
}

/// What the stored turn tells by itself, without a look at the pod.
impl Turn {
    /// It is in `Removing` or `Replacing`.
    pub fn removal_is_on_record(&self) -> bool {
        self.phase.is_none()
    }

    /// It is in `CleaningUp`.
    pub fn is_given_up(&self) -> bool {
        self.phase == Some(Phase::CleaningUp)
    }

    /// It is in `Preparing` or `Prepared`, if this pod is still there.
    pub fn is_preparing(&self, pod_uid: &str) -> bool {
        self.pod_uid == pod_uid && self.phase == Some(Phase::Preparing)
    }

    /// It is in `Removing`, if this pod is still there.
    pub fn is_removing(&self, pod_uid: &str) -> bool {
        self.pod_uid == pod_uid && self.removal_is_on_record()
    }

    /// A before-hook may have done something to this pod.
    pub fn has_touched(&self, pod_uid: &str) -> bool {
        let any_began = !self.hooks.done.is_empty() || !self.hooks.started.is_empty();
        (self.ran_before_hooks_on(pod_uid) && any_began)
            || (self.pod_uid == pod_uid && self.cause == Cause::LeftUnready)
    }

    /// It has had before-hooks for this pod, and not just for an earlier one of the slot. Only they leave a digest.
    pub fn ran_before_hooks_on(&self, pod_uid: &str) -> bool {
        self.pod_uid == pod_uid && !self.hooks.digest.is_empty() && !self.broken
    }
}
