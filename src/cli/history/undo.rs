//! The `kubectl rollout undo` that takes each set of the last rollout back to its last good revision.

use serde::Serialize;

use crate::api::{HistoryEntry, SetChange, SetKind};
use crate::cli::Session;
use crate::cluster::{ApiError, read};
use crate::model::Policy;

/// The names of its fields are those of the JSON output.
#[derive(Serialize)]
pub struct WayBack {
    set: String,
    revision: String,
    #[serde(flatten)]
    how: How,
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
        let Self { set, revision, how } = self;
        match how {
            How::Command(command) => {
                vec![format!("To take {set} back to its last good revision, {revision}:"), format!("  {command}")]
            }
            How::Note(note) => vec![format!("The last good revision of {set} is {revision}, and {note}.")],
        }
    }
}

/// `entries` are newest first.
pub async fn ways_back(session: &Session, policy: &Policy, entries: &[&HistoryEntry]) -> Vec<WayBack> {
    let mut ways_back: Vec<WayBack> = Vec::new();
    for good in last_good(entries) {
        let how = how(session, policy, good)
            .await
            .unwrap_or_else(|error| How::Note(format!("its number is unknown: {error}")));
        ways_back.push(WayBack { set: good.name.clone(), revision: good.from_revision.clone(), how });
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

/// The number is read now, since a revision gets a new one whenever it comes back.
async fn how(session: &Session, policy: &Policy, good: &SetChange) -> Result<How, ApiError> {
    let namespace = &policy.namespace;
    let Some(set) = read::set(&session.cluster, policy.kind(), namespace, &good.name).await? else {
        return Ok(How::Note("the set no longer exists".to_owned()));
    };
    if set.update_revision == good.from_revision {
        return Ok(How::Note("its template is back at that".to_owned()));
    }
    let Some(number) = read::revision_number(&session.cluster, &set, &good.from_revision).await? else {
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
