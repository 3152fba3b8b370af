//! Roles, gates and hooks. Asking is an action, and the reply is an input to a later plan.

pub mod gates;
pub mod hooks;
pub mod question;
pub mod rollout_hooks;

use super::Draft;

/// Whether `ondelete skip` has passed over this step for the present rollout.
fn is_skipped(draft: &Draft, step: &str) -> bool {
    draft
        .status
        .rollout
        .as_ref()
        .is_some_and(|rollout| draft.snapshot.policy.skips.contains(&format!("{}/{step}", rollout.id)))
}

use crate::policy::digest;
