//! The requests of drainers, which the webhook has recorded on the policy: `[drainer-removes]`.
//!
//! A request that stands gives its pod the cause `Drain`. That pod's turn ends in a grant (`turn::grant`).

use jiff::SignedDuration;

use super::reasons::Blocker;
use super::{Action, Draft, Reason, Slot};
use crate::api::DRAIN_ANNOTATION_PREFIX;
use crate::model::DrainRequest;

const LONGEST_PAUSE: SignedDuration = SignedDuration::from_secs(30);

/// Some drainers ask once and move on. No leader should hand over for them.
pub fn is_repeated_if_it_has_hooks(draft: &Draft, slot: &Slot) -> Result<(), Reason> {
    let Some(pod) = slot.pod.filter(|_| slot.awaits_a_drainer()) else { return Ok(()) };
    let begins_the_rollout = slot.outdated && !draft.spec.hooks.before_rollout.is_empty();
    let has_hooks = begins_the_rollout || !slot.steps(draft.spec).before.is_empty();
    let is_repeated = draft.snapshot.policy.drain_of(&pod.uid, draft.now).is_some_and(DrainRequest::is_repeated);
    if has_hooks && !is_repeated {
        return Err(Reason::PodUnavailable(Blocker::AskedOnce { pod: pod.name.clone() }));
    }
    Ok(())
}

/// Takes the requests that were given up, or whose pod is going, off the policy.
pub fn forget_those_that_are_over(draft: &mut Draft) {
    let snapshot = draft.snapshot;
    let mut over: Vec<DrainRequest> = Vec::new();
    for drain in &snapshot.policy.drains {
        // A pod that is not seen may only be between two sets of one name.
        let has_gone = snapshot.members().any(|(_, pod)| pod.uid == drain.pod_uid && pod.terminating);
        if !has_gone && drain.stands(draft.now) {
            draft.wake_at(drain.lapses_at());
        } else {
            over.push(drain.clone());
        }
    }
    // The patch would cut in on the status write that a removal waits for.
    if !over.is_empty() && draft.actions.is_empty() {
        let failure = draft.observations.patches.get(DRAIN_ANNOTATION_PREFIX);
        let due_at = failure.map_or(draft.now, |failure| failure.retry_at(LONGEST_PAUSE));
        draft.act_at(due_at, Action::ForgetDrains(over));
    }
}
