//! The `kubectl rollout undo` that takes each set of the last rollout back to the revision that was verified before.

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

/// For each set of the last rollout that had any, the newest change that began at a verified revision.
fn last_good<'e>(entries: &[&'e HistoryEntry]) -> Vec<&'e SetChange> {
    let rollouts = || entries.iter().filter(|entry| entry.id.is_some() && !entry.sets.is_empty());
    let newest_verified = |set: &SetChange| {
        rollouts().flat_map(|entry| &entry.sets).find(|change| change.name == set.name && change.from_verified)
    };
    rollouts().next().iter().flat_map(|last| &last.sets).filter_map(newest_verified).collect()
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
