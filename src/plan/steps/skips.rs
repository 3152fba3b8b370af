//! The steps that `ondelete skip` has passed over.

use crate::api::{Cause, PolicyStatus};
use crate::plan::{Draft, Slot};

/// What a skip lasts for.
#[derive(Clone, Debug, PartialEq)]
pub enum SkipScope {
    /// The present rollout.
    Rollout,
    /// The turn of the pod with this UID.
    Pod(String),
}

impl SkipScope {
    /// For the turn of one pod. A turn that has forgotten its pod goes by the rollout.
    pub fn of(cause: Cause, pod_uid: &str) -> Self {
        if cause.answers().scheduled || pod_uid.is_empty() { Self::Rollout } else { Self::Pod(pod_uid.to_owned()) }
    }

    /// For the turn that this slot's pod has yet to begin.
    pub fn of_slot(slot: &Slot) -> Self {
        match (slot.cause(), slot.pod) {
            (Some(cause), Some(pod)) => Self::of(cause, &pod.uid),
            _ => Self::Rollout,
        }
    }

    /// The entry of the skip annotation that passes over `step`. `None` if there has been no rollout to name.
    pub fn entry(&self, status: &PolicyStatus, step: &str) -> Option<String> {
        match self {
            Self::Rollout => status.rollout.as_ref().map(|rollout| format!("{}/{step}", rollout.id)),
            Self::Pod(uid) => Some(format!("{uid}/{step}")),
        }
    }
}

impl Draft<'_> {
    /// Whether the policy's skip annotation names this step.
    pub fn is_skipped(&self, scope: &SkipScope, step: &str) -> bool {
        scope.entry(&self.status, step).is_some_and(|entry| self.snapshot.policy.skips.contains(&entry))
    }
}
