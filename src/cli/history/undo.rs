//! The `kubectl rollout undo` that takes each set of the last rollout back to its last good revision.

use std::sync::Arc;

use serde::Serialize;

use crate::api::{HistoryEntry, Outcome, SetChange, SetKind};
use crate::cli::Session;
use crate::cluster::{ApiError, read};
use crate::model::{PodView, Policy, SetView};

/// The names of its fields are those of the JSON output.
#[derive(Serialize)]
pub struct WayBack {
    set: String,
    revision: String,
    #[serde(flatten)]
    how: How,
    /// What speaks against that revision.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    cautions: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum How {
    Command(String),
    /// Why there is none.
    Note(String),
}

impl WayBack {
    pub fn lines(&self) -> Vec<String> {
        let Self { set, revision, how, cautions } = self;
        let mut lines: Vec<String> = match how {
            How::Command(command) => {
                vec![format!("To take {set} back to its last good revision, {revision}:"), format!("  {command}")]
            }
            How::Note(note) => vec![format!("The last good revision of {set} is {revision}, and {note}.")],
        };
        lines.extend(cautions.iter().map(|caution| format!("Caution: {caution}")));
        lines
    }
}

/// `entries` are newest first.
pub async fn ways_back(session: &Session, policy: &Policy, entries: &[&HistoryEntry]) -> Vec<WayBack> {
    let mut ways_back: Vec<WayBack> = Vec::new();
    for good in last_good(entries) {
        let (how, cautions) = advise(session, policy, good, finished_since(entries, good))
            .await
            .unwrap_or_else(|error| (How::Note(format!("its number is unknown: {error}")), Vec::new()));
        ways_back.push(WayBack { set: good.name.clone(), revision: good.from_revision.clone(), how, cautions });
    }
    ways_back
}

/// For each set of the last rollout that had any, the change that began at its last good revision.
fn last_good<'e>(entries: &[&'e HistoryEntry]) -> Vec<&'e SetChange> {
    let rollouts = || entries.iter().filter(|entry| entry.id.is_some() && !entry.sets.is_empty());
    let of_set = |set: &SetChange| {
        replay(rollouts().rev().flat_map(|entry| &entry.sets).filter(|change| change.name == set.name))
    };
    rollouts().next().iter().flat_map(|last| &last.sets).filter_map(of_set).collect()
}

/// `changes` are oldest first. A revert disowns every revision that came after the one it goes back to, however well
/// their pods looked. Or a second look at the history would lead straight back into the incident.
fn replay<'e>(changes: impl Iterator<Item = &'e SetChange>) -> Option<&'e SetChange> {
    let mut good: Vec<&SetChange> = Vec::new();
    for change in changes {
        match good.iter().position(|earlier| earlier.from_revision == change.to_revision) {
            Some(index) => good.truncate(index + 1),
            None if change.from_good => good.push(change),
            None => {}
        }
    }
    good.pop()
}

/// The last change that has reached every pod since the set left the good revision, if that leads away from it.
fn finished_since<'e>(entries: &[&'e HistoryEntry], good: &SetChange) -> Option<&'e SetChange> {
    let left_it = entries.iter().rposition(|entry| entry.sets.contains(good))?;
    let since = entries[..=left_it].iter();
    let finished = since.filter(|entry| entry.id.is_some() && entry.outcome == Some(Outcome::Finished));
    let last = finished.flat_map(|entry| &entry.sets).find(|change| change.name == good.name)?;
    (last.to_revision != good.from_revision).then_some(last)
}

/// The way to the good revision, and the cautions about it.
async fn advise(
    session: &Session,
    policy: &Policy,
    good: &SetChange,
    finished: Option<&SetChange>,
) -> Result<(How, Vec<String>), ApiError> {
    let Some(set) = read::set(&session.cluster, policy.kind(), &policy.namespace, &good.name).await? else {
        return Ok((How::Note("the set no longer exists".to_owned()), Vec::new()));
    };
    let revision = &good.from_revision;
    let way = how(session, &set, revision).await?;
    let mut cautions: Vec<String> = Vec::new();

    // The way back does not depend on the right to list pods.
    let pods = read::pods(&session.cluster, &set).await;
    match pods.as_ref().map(|pods| readiness(pods, revision)) {
        Ok((ready, total)) if 2 * ready < total => {
            cautions.push(format!("{revision} may be good no longer: {ready} of its {total} pods are Ready now."));
        }
        Ok(_) => {}
        Err(error) => cautions.push(format!("its pods were not checked: {error}")),
    }

    if let (How::Command(_), Some(finished)) = (&way, finished) {
        let later = &finished.to_revision;
        let images: Vec<&str> = finished.to_images.values().map(String::as_str).collect();
        cautions
            .push(format!("every pod has run {later} ({}), so check that the data can go back.", images.join(", ")));
        if let How::Command(command) = how(session, &set, later).await? {
            let state = match pods.map(|pods| readiness(&pods, later)) {
                Ok((ready, total)) => format!(", where {ready} of {total} pods are Ready now"),
                Err(_) => String::new(),
            };
            cautions.push(format!("this skips {later}{state}. If that one was sound: {command}"));
        }
    }
    Ok((way, cautions))
}

/// How many pods of this revision are Ready, and how many there are.
fn readiness(pods: &[Arc<PodView>], revision: &str) -> (usize, usize) {
    let of_it = || pods.iter().filter(|pod| pod.revision == revision && !pod.terminating);
    (of_it().filter(|pod| pod.ready).count(), of_it().count())
}

/// The number is read now, since a revision gets a new one whenever it comes back.
async fn how(session: &Session, set: &SetView, revision: &str) -> Result<How, ApiError> {
    let namespace = &set.namespace;
    if set.update_revision == revision {
        return Ok(How::Note("its template is back at that".to_owned()));
    }
    let Some(number) = read::revision_number(&session.cluster, set, revision).await? else {
        return Ok(How::Note("Kubernetes no longer keeps that; see the set's revisionHistoryLimit".to_owned()));
    };
    let kind = match set.kind {
        SetKind::StatefulSet => "statefulset",
        SetKind::DaemonSet => "daemonset",
    };
    Ok(How::Command(format!("kubectl rollout undo {kind}/{} -n {namespace} --to-revision={number}", set.name)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each step is the revision that it leaves, a capital if that was good, and the one that it leads to.
    fn last_good_after(steps: &str) -> Option<String> {
        let change = |step: &str| SetChange {
            from_revision: step[..1].to_lowercase(),
            from_good: step.starts_with(char::is_uppercase),
            to_revision: step[1..].to_owned(),
            ..SetChange::default()
        };
        let changes: Vec<SetChange> = steps.split(' ').map(change).collect();
        replay(changes.iter()).map(|good| good.from_revision.clone())
    }

    #[test]
    fn the_last_good_revision_is_none_that_failed_or_was_taken_back() {
        for (steps, good) in [
            ("Ab", Some("a")),
            ("ab", None),
            ("Ab Bc", Some("b")),
            ("Ab bc cd", Some("a")),
            ("Ab Ba", Some("a")),
            ("Ab Ba Ab", Some("a")),
            ("Ab Bc Cb", Some("b")),
            ("Ab Bc Ca Ad", Some("a")),
        ] {
            assert_eq!(last_good_after(steps).as_deref(), good, "{steps}");
        }
    }
}
