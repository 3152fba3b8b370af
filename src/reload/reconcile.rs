//! One pass over one workload. Watches only say when; everything that is decided on is read live.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use tracing::{info, warn};

use super::decide::{Decision, LastRollout, Memory, Notice, Situation, decide, restart_notice};
use super::key::Key;
use super::schedule::Reloader;
use super::source::{Source, SourceId, SourceKind};
use super::survey::candidates;
use super::workload::{Stored, Workload, WorkloadId, WorkloadKind};
use crate::api::Mode;
use crate::cluster::resource::{REPLICA_SETS, REVISIONS};
use crate::cluster::{ApiError, Cluster, Event};
use crate::text::printable;

#[derive(Debug, Default)]
pub struct State {
    pub memory: Memory,
    /// How often something has removed the record, and when it may next be written again.
    rewrites: u32,
    rewrite_at: Option<Timestamp>,
}

/// Returns when to look again if nothing changes.
pub async fn pass(
    reloader: &Reloader,
    key: &Key,
    id: &WorkloadId,
    state: &mut State,
) -> Result<Option<Timestamp>, ApiError> {
    let (cluster, address) = (&reloader.cluster, id.kind.resource().named(&id.namespace, &id.name));
    let workload: Option<Workload> = cluster.get(address.clone()).await?;
    let Some(workload) = workload.filter(|workload| workload.metadata.deletion_timestamp.is_none()) else {
        return Ok(None);
    };
    let mut sources: BTreeMap<SourceId, Option<Source>> = BTreeMap::new();
    let matched = matching_names(cluster, &id.namespace, &workload, &reloader.options.reload_kinds).await?;
    for source in candidates(&workload, &reloader.options, matched) {
        let read = cluster.get(source.kind.resource().named(&id.namespace, &source.name)).await?;
        sources.insert(source, read);
    }
    let mut situation = Situation {
        id,
        workload: &workload,
        sources: &sources,
        rollout: None,
        key,
        options: &reloader.options,
        now: Timestamp::now(),
    };
    let mut decision = decide(&situation, &state.memory);
    if !decision.restarts_for.is_empty() {
        let template_version = reloader.template_version(id);
        situation.rollout =
            revision_created(cluster, id, &workload).await?.map(|created| LastRollout { created, template_version });
        decision = decide(&situation, &state.memory);
    }
    let Decision { patch, restarts_for, mut notices, memory, mut wake_at } = decision;
    let restarts = !restarts_for.is_empty();
    if restarts && let Err(free_at) = reloader.take_slot(situation.now) {
        state.memory.pending_since.get_or_insert(situation.now);
        return Ok(Some(free_at));
    }
    if let Some(patch) = patch {
        // An owner that removes the record is not fought: it is written ever more rarely, and kept in memory meanwhile.
        let removed =
            !restarts && matches!(workload.record(), Stored::Absent) && state.memory.uid == workload.metadata.uid;
        match state.rewrite_at.filter(|moment| removed && *moment > situation.now) {
            Some(moment) => wake_at = Some(wake_at.map_or(moment, |earlier| earlier.min(moment))),
            None => {
                reloader.writer.patch_strategically(address, &patch).await.inspect_err(|error| {
                    if restarts && error.code().is_some() {
                        reloader.return_slot();
                    }
                })?;
                state.rewrites += u32::from(removed);
                state.rewrite_at =
                    removed.then(|| situation.now + Duration::from_secs(1 << (2 * state.rewrites).min(16)));
            }
        }
    }
    state.memory = memory;
    if restarts {
        reloader.metrics.config_restarts.with_label_values(&[id.namespace.as_str(), id.kind.resource().kind]).inc();
        notices.push(restart_notice(&restarts_for));
        notices.extend((workload.is_on_delete() && !is_managed(reloader, id)).then(|| Notice {
            reason: "NoPodWillRestart",
            warning: true,
            message:
                "The set is OnDelete and has no RolloutPolicy in mode Manage, so no pod will restart by itself".into(),
        }));
    }
    for notice in notices {
        tell(reloader, id, &workload.metadata.uid, notice).await;
    }
    Ok(wake_at)
}

/// The names that a workload's regular expressions match. Only names are listed, and only if it has one.
pub async fn matching_names(
    cluster: &Cluster,
    namespace: &str,
    workload: &Workload,
    kinds: &[SourceKind],
) -> Result<Vec<SourceId>, ApiError> {
    let (wishes, mut found) = (workload.wishes(), Vec::new());
    for kind in kinds.iter().filter(|kind| wishes.listed(**kind).iter().any(|listed| listed.pattern.is_some())) {
        let names = cluster.names(kind.resource().within(Some(namespace))).await?;
        found
            .extend(names.into_iter().map(|name| SourceId { kind: *kind, name }).filter(|source| wishes.lists(source)));
    }
    Ok(found)
}

/// When the ReplicaSet or ControllerRevision of the present template was created.
async fn revision_created(
    cluster: &Cluster,
    id: &WorkloadId,
    workload: &Workload,
) -> Result<Option<Timestamp>, ApiError> {
    #[derive(Deserialize)]
    struct Revision {
        metadata: Value,
        revision: Option<i64>,
    }
    if !workload.is_observed() || workload.spec["paused"] == true {
        return Ok(None);
    }
    let resource = if id.kind == WorkloadKind::Deployment { REPLICA_SETS } else { REVISIONS };
    let revisions: Vec<Revision> =
        cluster.list(resource.within(Some(&id.namespace)).with("labelSelector", workload.selector())).await?;
    let number = |revision: &Revision| {
        revision.revision.or(revision.metadata["annotations"]["deployment.kubernetes.io/revision"]
            .as_str()
            .and_then(|text| text.parse().ok()))
    };
    let own = revisions
        .into_iter()
        .filter(|revision| revision.metadata["ownerReferences"][0]["uid"] == workload.metadata.uid);
    Ok(own.max_by_key(number).and_then(|latest| latest.metadata["creationTimestamp"].as_str()?.parse().ok()))
}

fn is_managed(reloader: &Reloader, id: &WorkloadId) -> bool {
    let cache = reloader.policies.cache();
    let Some((held, kind)) = cache.namespace(&id.namespace).zip(id.kind.as_set()) else { return false };
    held.set(kind, &id.name)
        .is_some_and(|set| held.policies().any(|policy| policy.spec.mode == Mode::Manage && policy.targets(set)))
}

async fn tell(reloader: &Reloader, id: &WorkloadId, uid: &str, Notice { reason, warning, message }: Notice) {
    let (namespace, kind, name) = (id.namespace.as_str(), id.kind.resource().kind, id.name.as_str());
    info!(namespace, kind, name, event = reason, "{}", printable(&message));
    let event = Event { warning, ..Event::on(id.kind.resource(), namespace, name, uid, reason, message) };
    if let Err(error) = reloader.writer.record(&event).await {
        warn!(namespace, kind, name, event = reason, "the Event was not recorded: {error}");
    }
}
