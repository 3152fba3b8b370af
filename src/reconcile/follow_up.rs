//! Joins a plan that opens a turn with the plan that follows it at once, which starts the turn's first hook.
//!
//! Nothing is done between the two, so one live read and one write serve both. The hook still waits for that write:
//! `[status-before-action]`.

use std::sync::Arc;

use jiff::Timestamp;

use crate::api::Turn;
use crate::model::{Policy, Snapshot};
use crate::plan::{Observations, Plan, plan};

/// Gives `first` back if it opens no turn, or has anything to do by itself.
pub fn join(first: Plan, snapshot: &Snapshot, observations: &Observations, now: Timestamp) -> Plan {
    let stored = &snapshot.policy.status;
    let mut preparing = first.status.turns.iter().filter(|turn| turn.is_preparing(&turn.pod_uid));
    let opens_a_turn = preparing.any(|turn| stored.turns.iter().all(|known| known.slot != turn.slot));
    if !opens_a_turn || !first.actions.is_empty() || first.wake_at != Some(now) {
        return first;
    }
    let policy = Arc::new(Policy { status: first.status.clone(), ..snapshot.policy.as_ref().clone() });
    let mut second = plan(&Snapshot { policy, ..snapshot.clone() }, observations, now);
    let starts_the_hook = second.acts() && second.status.turns.iter().all(|turn| is_unmoved(&first, turn));
    if !starts_the_hook {
        return first;
    }
    second.milestones.splice(..0, first.milestones);
    second
}

/// Each state of a turn is stored before the next one is.
fn is_unmoved(first: &Plan, turn: &Turn) -> bool {
    first.status.turns.iter().any(|known| known.pod_uid == turn.pod_uid && known.phase == turn.phase)
}
