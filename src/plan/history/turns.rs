//! The entries of drains, scale-downs and restarts. Each is about one pod.

use super::{change, put, take, update};
use crate::api::{HistoryEntry, Outcome, Time, Turn};
use crate::model::Snapshot;
use crate::plan::{Draft, SkipScope};

/// A turn that leaves its pod where it is leaves no entry.
pub fn record(draft: &mut Draft) {
    let snapshot = draft.snapshot;
    let mut entries = take(draft, |entry| entry.id.is_none());
    for turn in &draft.status.turns {
        if entries.iter().all(|entry| entry.pod_uid != turn.pod_uid) {
            entries.extend(opened(draft, turn));
        }
    }
    for mut entry in entries {
        let pod_stays = snapshot.members().any(|(_, pod)| pod.uid == entry.pod_uid && !pod.terminating);
        let outcome = match draft.status.turns.iter().find(|turn| turn.pod_uid == entry.pod_uid) {
            Some(turn) if turn.cause.answers().scheduled || (turn.is_given_up() && pod_stays) => continue,
            Some(turn) => {
                entry.cause = turn.cause;
                None
            }
            None if pod_stays => continue,
            None if is_taken_over(draft, &entry) => Some(Outcome::Superseded),
            None => Some(Outcome::Finished),
        };
        if outcome.is_some() {
            note_the_end(snapshot, &mut entry);
        }
        let scope = SkipScope::Pod(entry.pod_uid.clone());
        update(draft, &mut entry, &scope, outcome);
        put(draft, entry, outcome);
    }
}

fn opened(draft: &Draft, turn: &Turn) -> Option<HistoryEntry> {
    let (set, pod) = draft.snapshot.members().find(|(_, pod)| pod.uid == turn.pod_uid)?;
    Some(HistoryEntry {
        cause: turn.cause,
        pod: pod.name.clone(),
        pod_uid: pod.uid.clone(),
        sets: vec![change::of_a_pod(set, pod)],
        started_at: Time::rounded(draft.now),
        ..HistoryEntry::default()
    })
}

/// Whether its replacement had to go too, before the turn was over.
fn is_taken_over(draft: &Draft, entry: &HistoryEntry) -> bool {
    let stored = draft.snapshot.policy.status.turns.iter().find(|turn| turn.pod_uid == entry.pod_uid);
    stored.is_some_and(|stored| draft.status.turns.iter().any(|turn| turn.slot == stored.slot && turn.repeated))
}

/// The template may have changed during the turn, so the replacement says what the pod came back as.
fn note_the_end(snapshot: &Snapshot, entry: &mut HistoryEntry) {
    let stored = snapshot.policy.status.turns.iter().find(|turn| turn.pod_uid == entry.pod_uid);
    let is_in_its_slot = |name: &str, node: &str| stored.is_some_and(|turn| turn.slot == name || turn.slot == node);
    let mut pods = snapshot.members().map(|(_, pod)| pod).filter(|_| entry.cause.answers().expects_replacement);
    let replacement = pods.find(|pod| pod.uid != entry.pod_uid && is_in_its_slot(&pod.name, &pod.node));
    entry.pods_replaced = Some(replacement.is_some().into());
    for set in &mut entry.sets {
        set.to_revision = replacement.map(|pod| pod.revision.clone()).unwrap_or_default();
        let image = |container: String| {
            let image = replacement?.images.get(&container)?.to_owned();
            Some((container, image))
        };
        set.to_images = std::mem::take(&mut set.to_images).into_keys().filter_map(image).collect();
    }
}
