//! Corrects a set's `currentRevision`: `[correct-only-when-verified]`.

use jiff::SignedDuration;

use crate::api::Mode;
use crate::plan::{Action, Draft, Reason, Refusal, Target};

const LONGEST_PAUSE: SignedDuration = SignedDuration::from_secs(10);

/// Corrects each set that is verified. Gives the reason of the first whose status is still behind.
pub fn correct_all(draft: &mut Draft, targets: &[Target]) -> Option<Reason> {
    let mut first: Option<Reason> = None;
    for target in targets {
        let stale = correct(draft, target);
        first = first.or(stale);
    }
    first
}

/// While the two revisions are equal, Kubernetes keeps `currentReplicas` right by itself.
fn correct(draft: &mut Draft, target: &Target) -> Option<Reason> {
    let set = target.set;
    let has_a_turn = draft.status.turns.iter().any(|turn| turn.set_uid == set.uid);
    if !set.revisions_differ() || !target.verified() || has_a_turn {
        return None;
    }
    let correcting = draft.spec.mode != Mode::Observe;
    let failure = draft.observations.corrections.get(&set.uid);
    if correcting {
        let due_at = failure.map_or(draft.now, |failure| failure.retry_at(LONGEST_PAUSE));
        draft.act_at(due_at, Action::Correct(set.clone()));
    }
    let error = match failure.map(|failure| (&failure.value, failure.setbacks)) {
        Some((Refusal::Forbidden(access), _)) => return Some(Reason::Forbidden(access.clone())),
        // One conflict with the set's controller is routine, and not worth a write.
        Some((Refusal::Other(_), 0)) | None => None,
        Some((Refusal::Other(error), _)) => Some(error.clone()),
    };
    Some(Reason::StaleRevision { set: set.name.clone(), correcting, error })
}
