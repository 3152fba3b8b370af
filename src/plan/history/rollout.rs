//! The entry of a rollout.

use super::{add_names, change, put, take, update};
use crate::api::{
    Cause, HistoryEntry, Mode, NotificationEvent, Outcome, PolicyStatus, READY, Rollout, SetChange, Tally,
};
use crate::model::{PodView, SetView, Snapshot};
use crate::plan::{Draft, SkipScope, config};

const MOST_SETS: usize = 32;

/// Ends the entry of a rollout that is over, and opens or updates that of the present one.
pub fn record(draft: &mut Draft) -> Vec<NotificationEvent> {
    let stored = draft.snapshot.policy.status.open_rollout();
    let mut entries = take(draft, |entry| entry.id.is_some());
    let mut earlier = stored.map(|rollout| {
        let kept = entries.extract_if(.., |entry| entry.id == Some(rollout.id)).next();
        kept.unwrap_or_else(|| joined_late(draft, rollout))
    });
    let Some(present) = draft.status.rollout.clone() else { return Vec::new() };

    if let Some(rollout) = stored.filter(|rollout| rollout.id != present.id)
        && let Some(mut entry) = earlier.take()
    {
        count_replaced(draft.snapshot, &draft.snapshot.policy.status, rollout, &mut entry);
        update(draft, &mut entry, &SkipScope::Rollout, Some(Outcome::Superseded));
        // A resource that is written several times in a row must not push real rollouts out of the history.
        let has_begun = entry.tally.as_ref().is_some_and(|tally| tally.begun) || entry.pods_replaced != Some(0);
        if has_begun || entry.cause != Cause::Config {
            put(draft, entry, Some(Outcome::Superseded));
        }
    }
    let is_new = draft.snapshot.policy.status.rollout.as_ref().is_none_or(|rollout| rollout.id != present.id);
    let Some(mut entry) = earlier.or_else(|| is_new.then(|| opened(draft, &present))) else {
        return Vec::new();
    };
    let outcome = present.finished_at.map(|_| Outcome::Finished);
    count_replaced(draft.snapshot, &draft.status, &present, &mut entry);
    add_names(&mut entry.approvals, draft.used_approvals.iter());
    update(draft, &mut entry, &SkipScope::Rollout, outcome);
    let events = note_events(draft, &mut entry, outcome);
    put(draft, entry, outcome);
    events
}

fn opened(draft: &Draft, rollout: &Rollout) -> HistoryEntry {
    let snapshot = draft.snapshot;
    let policy = &snapshot.policy;
    let settled = policy.status.settled_revision.as_deref();
    let workloads = snapshot.workloads.iter().filter(|workload| policy.targets(&workload.set));
    let mut sets: Vec<SetChange> = workloads.filter_map(|workload| change::of_a_set(workload, settled)).collect();
    let more_sets = sets.len().saturating_sub(MOST_SETS);
    sets.truncate(MOST_SETS);
    let mut config: Vec<String> = Vec::new();
    for (set, pod) in snapshot.members() {
        add_names(&mut config, stale_resources(&draft.status, set, pod).iter());
    }
    HistoryEntry {
        id: Some(rollout.id),
        cause: rollout.cause,
        config,
        sets,
        more_sets: (more_sets > 0).then_some(more_sets as i64),
        started_at: rollout.started_at,
        pods_replaced: Some(0),
        tally: Some(count(snapshot, &draft.status, rollout)),
        ..HistoryEntry::default()
    }
}

/// For a rollout that an earlier release, or an old CRD, has left without an entry. Its start is not told again.
fn joined_late(draft: &Draft, rollout: &Rollout) -> HistoryEntry {
    let snapshot = draft.snapshot;
    let awaits_approval =
        snapshot.policy.status.condition(READY).is_some_and(|ready| ready.reason == "AwaitingApproval");
    let checkpoint = rollout.checkpoint.as_ref().filter(|_| awaits_approval);
    let asked_at_checkpoint = checkpoint.map(|checkpoint| checkpoint.name.clone());
    let mut entry = opened(draft, rollout);
    entry.sets.retain(|set| rollout.leads_to(&set.to_revision));
    entry.pods_replaced = None;
    entry.tally = Some(Tally { begun: true, asked_at_checkpoint, ..Tally::default() });
    entry
}

fn stale_resources(status: &PolicyStatus, set: &SetView, pod: &PodView) -> Vec<String> {
    status.config_of(&set.name).map(|record| config::stale_resources(pod, record)).unwrap_or_default()
}

fn count(snapshot: &Snapshot, status: &PolicyStatus, rollout: &Rollout) -> Tally {
    let mut tally = Tally::default();
    for (set, pod) in snapshot.members().filter(|(set, pod)| !set.has_dropped(&pod.name)) {
        match rollout.leads_to(&pod.revision) && stale_resources(status, set, pod).is_empty() {
            true => tally.updated += 1,
            false => tally.outdated += 1,
        }
    }
    tally
}

/// A scale-down takes outdated pods away, and a scale-up adds updated ones. Only a replacement does both.
fn count_replaced(snapshot: &Snapshot, status: &PolicyStatus, rollout: &Rollout, entry: &mut HistoryEntry) {
    // The status judges the pods by other content than this rollout's.
    if rollout.is_behind(status) {
        return;
    }
    let (Some(at_start), Some(replaced)) = (&entry.tally, &mut entry.pods_replaced) else { return };
    let now = count(snapshot, status, rollout);
    let gone = at_start.outdated.saturating_sub(now.outdated);
    let come = now.updated.saturating_sub(at_start.updated);
    // A pod also ceases to be stale when the resource is no longer followed.
    let is_new = |pod: &PodView| rollout.cause != Cause::Config || pod.created >= rollout.started_at.0;
    let new = snapshot.members().filter(|(_, pod)| is_new(pod)).count() as i64;
    *replaced = gone.min(come).min(new).max(*replaced);
}

/// A rollout that is taken back before its first pod has neither started nor finished.
fn note_events(draft: &Draft, entry: &mut HistoryEntry, outcome: Option<Outcome>) -> Vec<NotificationEvent> {
    let has_a_turn = draft.status.turns.iter().any(|turn| turn.cause.answers().scheduled && !turn.is_given_up());
    // Someone's delete does not start a rollout that a limit, a window or a pause still holds.
    let goes_by_other_hands = draft.spec.mode != Mode::Manage || outcome.is_some();
    let has_begun = draft.may_go_on || has_a_turn || (goes_by_other_hands && entry.pods_replaced > Some(0));
    let tally = entry.tally.get_or_insert_default();
    let mut events: Vec<NotificationEvent> = Vec::new();
    if has_begun && !tally.begun {
        tally.begun = true;
        events.push(NotificationEvent::Started);
    }
    if draft.awaited_approval.is_some() && draft.awaited_approval != tally.asked_at_checkpoint {
        tally.asked_at_checkpoint.clone_from(&draft.awaited_approval);
        events.push(NotificationEvent::ApprovalNeeded);
    }
    if outcome.is_some() && tally.begun {
        events.push(NotificationEvent::Finished);
    }
    events
}
