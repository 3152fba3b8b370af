//! The steps that `ondelete skip` has passed over.

use jiff::SignedDuration;

use crate::api::{Cause, PolicyStatus, SKIP_ANNOTATION, Turn};
use crate::plan::{Action, Draft, Slot};

const LONGEST_PAUSE: SignedDuration = SignedDuration::from_secs(30);

/// What a skip lasts for.
#[derive(Clone, Debug, PartialEq)]
pub enum SkipScope {
    /// The present rollout.
    Rollout,
    /// The turn of the pod with this UID.
    Pod(String),
}

impl SkipScope {
    /// For an open turn. One that has no pod that leaves any more goes by its replacement.
    pub fn of_turn(turn: &Turn) -> Self {
        Self::of(turn.cause, if turn.pod_uid.is_empty() { &turn.replacement_uid } else { &turn.pod_uid })
    }

    fn of(cause: Cause, pod_uid: &str) -> Self {
        if cause.answers().scheduled { Self::Rollout } else { Self::Pod(pod_uid.to_owned()) }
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

/// Drops the skips of a pod that has stayed, because its request was withdrawn. They must not serve a later one.
pub fn drop_those_of_ended_turns(draft: &mut Draft) {
    let skips = &draft.snapshot.policy.skips;
    let has_ended = |entry: &str| {
        let uid = entry.split('/').next().unwrap_or_default();
        let Some((set, pod)) = draft.snapshot.members().find(|(_, pod)| pod.uid == uid) else { return false };
        let causes = Cause::all_for(pod, set, draft.spec);
        let scope = SkipScope::Pod(uid.to_owned());
        let has_a_turn = draft.status.turns.iter().any(|turn| SkipScope::of_turn(turn) == scope);
        let has_another_cause = draft.snapshot.policy.drain_of(uid, draft.now).is_some()
            || draft.status.departures().any(|departure| departure.pod_uid == uid)
            || draft.status.arrivals().any(|arrival| arrival.pod_uid == uid);
        causes.iter().all(|cause| cause.answers().scheduled) && !has_a_turn && !has_another_cause
    };
    let kept: Vec<String> = skips.iter().filter(|entry| !has_ended(entry)).cloned().collect();
    if kept.len() < skips.len() {
        let failure = draft.observations.patches.get(SKIP_ANNOTATION);
        let due_at = failure.map_or(draft.now, |failure| failure.retry_at(LONGEST_PAUSE));
        draft.act_at(due_at, Action::SetSkips(kept));
    }
}
