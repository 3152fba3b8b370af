//! Keeps `status.history`: an entry for each `rollout`, and for each of the `turns` that have another cause.
//!
//! An entry is in `status.underWay` until it ends. It moves in the very write that ends its rollout or turn, so a crash
//! neither loses nor doubles it. It never causes a write of its own: an old CRD drops it, and would be written to for
//! ever.

mod change;
mod rollout;
mod turns;

use std::sync::Arc;

use super::{Draft, SkipScope};
use crate::api::{HistoryEntry, NotificationEvent, Outcome, STALLED, Time};

const MOST_ENTRIES: usize = 10;
/// No number of drains or restarts pushes these out.
const ROLLOUTS_KEPT: usize = 3;
const MOST_NAMES: usize = 32;

/// Call it when the status is otherwise complete. Gives what has happened to the rollout.
pub fn record(draft: &mut Draft) -> Vec<NotificationEvent> {
    if draft.status == draft.snapshot.policy.status {
        return Vec::new();
    }
    turns::record(draft);
    let events = rollout::record(draft);
    trim(&mut draft.status.history);
    events
}

/// Takes the entries that pass the test out of those under way.
fn take(draft: &mut Draft, test: impl Fn(&HistoryEntry) -> bool) -> Vec<HistoryEntry> {
    draft.status.under_way.extract_if(.., |entry| test(entry)).collect()
}

/// Adds the skips of this plan, and a stall that ends with it.
fn update(draft: &Draft, entry: &mut HistoryEntry, scope: &SkipScope, outcome: Option<Outcome>) {
    let skips = draft.used_skips.iter().filter(|(used_in, _)| used_in == scope);
    add_names(&mut entry.skips, skips.map(|(_, step)| step));
    let stall = draft.snapshot.policy.status.condition(STALLED).filter(|stalled| stalled.status == "True");
    if let Some(stall) = stall.filter(|_| outcome.is_some() || !draft.status.holds(STALLED)) {
        entry.add_stall(stall.last_transition_time, draft.now);
    }
}

fn add_names<'n>(names: &mut Vec<String>, used: impl Iterator<Item = &'n String>) {
    for name in used {
        if names.len() < MOST_NAMES && !names.contains(name) {
            names.push(name.clone());
        }
    }
}

/// Puts it into the history if it has an outcome, and else back among those under way.
fn put(draft: &mut Draft, mut entry: HistoryEntry, outcome: Option<Outcome>) {
    if outcome.is_none() {
        return draft.status.under_way.push(entry);
    }
    entry.outcome = outcome;
    entry.finished_at = Some(Time::rounded(draft.now));
    entry.tally = None;
    draft.status.history.insert(0, Arc::new(entry));
}

fn trim(history: &mut Vec<Arc<HistoryEntry>>) {
    while history.len() > MOST_ENTRIES {
        let rollouts = history.iter().filter(|entry| entry.id.is_some()).count();
        let oldest = history.iter().rposition(|entry| entry.id.is_none() || rollouts > ROLLOUTS_KEPT);
        history.remove(oldest.unwrap_or(MOST_ENTRIES));
    }
}
