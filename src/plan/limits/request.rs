//! When a policy asks for a place, keeps it, and gives it up.
//!
//! Only the policy ends its own request, and it does so in the status that shows it to have no turn. So no place is
//! ever taken from a rollout that is about to use it.

use jiff::SignedDuration;

use super::{applicable, holding};
use crate::api::{Mode, PlaceRequest, Time, Turn};
use crate::backoff::after;
use crate::model::Limits;
use crate::plan::reasons::LimitWait;
use crate::plan::slots::all_slots;
use crate::plan::{Draft, Reason, ReasonClass, Slot, Target};

/// Its places are written one limit after another. One that lacks the others after this long will not get them now.
const OTHERS_FOLLOW_WITHIN: SignedDuration = SignedDuration::from_secs(10);

/// What becomes of the request.
enum Need {
    None,
    /// It keeps a request that it has, and makes none.
    AsItIs,
    Place,
    /// It stays in line, and gives back the places that it can't use.
    LaterPlace,
}

/// `wait` is what holds the next turn back, and `reason` is what the policy reports.
pub fn track(draft: &mut Draft, targets: &[Target], wait: &Reason, reason: &Reason) {
    let limits = applicable(draft);
    let is_unlimited = limits.is_empty() && matches!(draft.snapshot.limits, Limits::None | Limits::Read(_));
    let has_places_to_give = limits.iter().any(|limit| !limit.is_a_freeze());
    let need = if is_unlimited { Need::None } else { need(draft, targets, wait, reason) };
    let stored = draft.status.place_request.take();
    let mut request = match (stored, &need) {
        (_, Need::None) | (None, Need::AsItIs) => return,
        (None, _) if !has_places_to_give => return,
        (None, _) if draft.observations.refused_status.is_some() => {
            draft.request_is_unstorable = true;
            return;
        }
        (None, _) => Box::new(PlaceRequest { since: Time(draft.now), ..PlaceRequest::default() }),
        (Some(stored), _) => stored,
    };

    if matches!(need, Need::LaterPlace) && has_held_places_in_vain(draft) {
        request.attempt = request.attempt.saturating_add(1);
    }
    match &draft.limit_wait {
        Some(LimitWait::Queued { behind, .. }) => request.behind = Some(behind.clone()),
        Some(LimitWait::Asking { .. }) => request.behind = None,
        None if draft.may_go_on => request.behind = None,
        Some(LimitWait::Frozen(_) | LimitWait::Unreadable(_)) | None => {}
    }
    draft.status.place_request = Some(request);
}

fn need(draft: &Draft, targets: &[Target], wait: &Reason, reason: &Reason) -> Need {
    if draft.status.open_rollout().is_none() {
        return Need::None;
    }
    let policy = &draft.snapshot.policy;
    let manages = policy.spec.mode == Mode::Manage && !policy.deleting;
    let is_open = |turn: &Turn| turn.cause.answers().scheduled && (!turn.is_given_up() || !turn.hooks.owed.is_empty());
    if draft.status.turns.iter().any(is_open) {
        return if manages { Need::Place } else { Need::AsItIs };
    }
    if !manages || matches!(wait, Reason::TargetNotFound { .. }) {
        return Need::None;
    }
    // A bad change stops at as many sets as there are places, even if its pods fail only after their turns.
    let is_stalled = reason.class() == ReasonClass::Stalled;
    let stalls_it = |slot: &Slot| is_stalled && slot.updated() && !slot.ready();
    if all_slots(targets).any(|slot| slot.fails_on_the_update() || stalls_it(slot)) {
        return Need::Place;
    }

    let is_in_line = draft.status.place_request.as_ref().is_some_and(|request| request.behind.is_some());
    match &draft.limit_wait {
        Some(LimitWait::Asking { .. }) => Need::Place,
        Some(LimitWait::Frozen(_)) if is_stalled => Need::Place,
        Some(LimitWait::Frozen(_) | LimitWait::Queued { .. }) => Need::LaterPlace,
        Some(LimitWait::Unreadable(_)) => Need::AsItIs,
        None if draft.may_go_on => Need::AsItIs,
        // It could not use a place, and would keep the next in line from it.
        None if is_stalled && is_in_line => Need::None,
        None if is_stalled => Need::AsItIs,
        None if wait.class() == ReasonClass::Asked && !matches!(wait, Reason::HookRunning { .. }) => Need::None,
        None => Need::AsItIs,
    }
}

/// Two policies that each kept a place which the other lacks would wait for ever.
fn has_held_places_in_vain(draft: &mut Draft) -> bool {
    let policy = &draft.snapshot.policy;
    let held = applicable(draft).into_iter().filter_map(|limit| holding(policy, limit));
    let Some(given_at) = held.map(|(_, holder)| holder.given_at.0).max() else { return false };
    let due_at = after(given_at, OTHERS_FOLLOW_WITHIN);
    draft.wake_at(due_at);
    draft.now >= due_at
}

/// A place mostly comes in a moment, which is not worth undoing `beforeRollout` for: `[clean-up-is-owed]`.
pub fn has_waited_long(draft: &mut Draft) -> bool {
    let Some(request) = &draft.status.place_request else { return false };
    let due_at = after(request.since.0, draft.spec.progress_deadline.duration);
    draft.wake_at(due_at);
    draft.now >= due_at
}
