//! Holds a finalizer on the policy while it owes clean-up, and only then: `[clean-up-is-owed]`.

use jiff::SignedDuration;

use crate::api::FINALIZER;
use crate::plan::{Action, Draft, Reason, Refusal};

const LONGEST_PAUSE: SignedDuration = SignedDuration::from_secs(10);

/// Gives the reason if RBAC keeps the finalizer from being set.
pub fn follow_the_status(draft: &mut Draft) -> Option<Reason> {
    let policy = &draft.snapshot.policy;
    let owed = draft.status.owes_clean_up();
    // Kubernetes takes no new finalizer on an object that is being deleted.
    if owed == policy.has_finalizer() || (owed && policy.deleting) || policy.is_implied() {
        return None;
    }
    let failure = draft.observations.patches.get(FINALIZER);
    let due_at = failure.map_or(draft.now, |failure| failure.retry_at(LONGEST_PAUSE));
    draft.act_at(due_at, Action::SetFinalizer { held: owed });
    match &failure?.value {
        Refusal::Forbidden(access) => Some(Reason::Forbidden(access.clone())),
        Refusal::Other(_) => None,
    }
}
