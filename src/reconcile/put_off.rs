//! Puts off a status write that nothing rests on, so that it can go with the next one that matters.
//!
//! In a turn, the counts and the message change several times within moments, and each write would wake every watch of
//! the policies. A write that is put off is no different from one of a slow process: the stored status is older, and
//! still counts the slot as taken.

use jiff::{SignedDuration, Timestamp};

use super::Now;
use super::memory::Memory;
use crate::api::{CHECKS_PASSING, PolicyStatus, READY, TargetStatus};
use crate::backoff::after;
use crate::plan::{Action, Plan, Reason};

/// How long the counts and the message may be behind.
const LONGEST: SignedDuration = SignedDuration::from_secs(1);
/// The end of a turn holds the pass of its last hook, which a process that ends meanwhile would run again. So it waits
/// only for gates that answer at once, and about as long as a write may take anyway.
const LONGEST_FOR_A_TURN: SignedDuration = SignedDuration::from_millis(100);

/// Until when the plan's status need not be stored. `None` if that must be done now.
pub fn until(memory: &mut Memory, stored: &PolicyStatus, plan: &Plan, now: Now) -> Option<Timestamp> {
    if !can_wait(stored, plan) {
        return None;
    }
    let since = *memory.unstored_since.get_or_insert(now);
    let ends_a_turn = plan.status.turns.len() < stored.turns.len();
    let longest = if ends_a_turn { LONGEST_FOR_A_TURN } else { LONGEST };
    let left = longest - now.since(since);
    left.is_positive().then(|| after(now.wall, left))
}

fn can_wait(stored: &PolicyStatus, plan: &Plan) -> bool {
    let only_asks = |action: &Action| match action {
        Action::RunStep(request) => !request.task.changes_something(),
        action => matches!(action, Action::DryRunRemoval(_)),
    };
    let goes_well = matches!(plan.reason, Reason::Replacing { .. } | Reason::Checking { .. });
    let went_well = stored
        .condition(READY)
        .is_some_and(|ready| ["Replacing", "Checking", "HookRunning"].contains(&ready.reason.as_str()));
    goes_well
        && went_well
        && plan.milestones.is_empty()
        && plan.actions.iter().all(only_asks)
        && only_describes_or_ends_turns(stored, &plan.status)
}

/// Any field that is not named here must be stored at once.
fn only_describes_or_ends_turns(stored: &PolicyStatus, planned: &PolicyStatus) -> bool {
    let uncounted =
        |target: &TargetStatus| TargetStatus { updated_replicas: 0, available_replicas: 0, ..target.clone() };
    let has_the_same_sets = stored.targets.iter().map(uncounted).eq(planned.targets.iter().map(uncounted));
    let begins_nothing = planned.turns.iter().all(|turn| stored.turns.contains(turn));
    let the_rest = PolicyStatus {
        conditions: stored.conditions.clone(),
        updated: stored.updated.clone(),
        targets: stored.targets.clone(),
        turns: stored.turns.clone(),
        waiting: stored.waiting.clone(),
        under_way: stored.under_way.clone(),
        ..planned.clone()
    };
    has_the_same_sets
        && begins_nothing
        && stored.condition(CHECKS_PASSING) == planned.condition(CHECKS_PASSING)
        && the_rest == *stored
}
