//! Reads the evidence on one workload from the cluster.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::evidence::{Evidence, SourceState};
use crate::cli::names::Name;
use crate::cli::report::{Report, reports};
use crate::cli::{Failure, Session, output};
use crate::cluster::ApiError;
use crate::cluster::resource::PODS;
use crate::reload::matching_names;
use crate::reload::source::{SourceId, SourceKind};
use crate::reload::usage::items;
use crate::reload::workload::{Workload, WorkloadId};

/// Reads all that the checks need.
pub async fn evidence<'a>(
    session: &mut Session,
    id: &'a WorkloadId,
    workload: &'a Workload,
) -> Result<Evidence<'a>, Failure> {
    let report = report(session, id, workload).await?;
    let sources = sources(session, id, workload).await?;
    let pod_starts = pod_starts(session, id, workload).await?;
    Ok(Evidence { id, workload, wishes: workload.wishes(), sources, pod_starts, report })
}

async fn report(session: &mut Session, id: &WorkloadId, workload: &Workload) -> Result<Option<Report>, Failure> {
    let Some(kind) = id.kind.as_set() else { return Ok(None) };
    if !workload.is_on_delete() {
        return Ok(None);
    }
    let sets = session.find(&Name::Set(kind, id.name.clone())).await?;
    Ok(reports(&sets).pop())
}

/// Reads each source once. One that may not be read does not hide the rest.
async fn sources(
    session: &Session,
    id: &WorkloadId,
    workload: &Workload,
) -> Result<BTreeMap<SourceId, SourceState>, ApiError> {
    let mut sources: BTreeMap<SourceId, SourceState> = BTreeMap::new();
    for source in source_ids(session, id, workload).await? {
        if let Entry::Vacant(entry) = sources.entry(source) {
            let state = source_state(session, &id.namespace, entry.key()).await?;
            entry.insert(state);
        }
    }
    Ok(sources)
}

/// The sources that the template references, and those that an annotation lists by name or by expression.
async fn source_ids(session: &Session, id: &WorkloadId, workload: &Workload) -> Result<Vec<SourceId>, ApiError> {
    let wishes = workload.wishes();
    let mut wanted: Vec<SourceId> = workload.references().into_iter().map(|reference| reference.source).collect();
    wanted.extend(wishes.named());
    for kind in SourceKind::ALL {
        match matching_names(&session.cluster, &id.namespace, workload, &[kind]).await {
            Ok(names) => wanted.extend(names),
            Err(ApiError::Forbidden(access)) => {
                output::note(&format!("warning: not allowed to {access}, so expressions are not checked"));
            }
            Err(error) => return Err(error),
        }
    }
    Ok(wanted)
}

async fn source_state(session: &Session, namespace: &str, id: &SourceId) -> Result<SourceState, ApiError> {
    match session.cluster.get(id.kind.resource().named(namespace, &id.name)).await {
        Ok(Some(source)) => Ok(SourceState::Present(source)),
        Ok(None) => Ok(SourceState::Missing),
        Err(ApiError::Forbidden(access)) => Ok(SourceState::Forbidden { access }),
        Err(error) => Err(error),
    }
}

async fn pod_starts(session: &Session, id: &WorkloadId, workload: &Workload) -> Result<Vec<Timestamp>, ApiError> {
    // Each of a CronJob's Jobs starts with the content of its time.
    if workload.selector().is_empty() {
        return Ok(Vec::new());
    }
    let selected = PODS.within(Some(&id.namespace)).with("labelSelector", workload.selector());
    let mut pods: Vec<Pod> = session.cluster.list(selected).await?;
    pods.retain(|pod| pod.belongs_to(id, workload) && pod.is_running());
    Ok(pods.iter().filter_map(Pod::started).collect())
}

#[derive(Deserialize)]
struct Pod {
    metadata: Value,
    status: Value,
}

impl Pod {
    /// A Deployment or Rollout owns its pods through ReplicaSets.
    fn belongs_to(&self, id: &WorkloadId, workload: &Workload) -> bool {
        let is_deployment = id.kind.as_set().is_none();
        let mut owners = items(&self.metadata, "ownerReferences");
        owners.any(|owner| owner["uid"] == workload.metadata.uid || (is_deployment && owner["kind"] == "ReplicaSet"))
    }

    fn is_running(&self) -> bool {
        self.metadata["deletionTimestamp"].is_null() && self.status["phase"] == "Running"
    }

    /// When the pod read its configuration: at the start of its oldest container.
    fn started(&self) -> Option<Timestamp> {
        let containers = items(&self.status, "containerStatuses");
        let starts = containers.filter_map(|container| time(&container["state"]["running"]["startedAt"]));
        starts.min().or(time(&self.metadata["creationTimestamp"]))
    }
}

fn time(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}
