//! Reconciles one workload: reads it and its sources, decides, patches it, and records Events.
//!
//! Watches only say when. Everything that is decided on is read live. The [`State`] is all that lasts from one
//! reconcile to the next.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use tracing::{info, warn};

use super::decide::{
    Decision, LastRollout, Memory, Notice, Situation, could_be_carried, decide, restart_notice, warning,
};
use super::key::Key;
use super::revisions::revision_created;
use super::schedule::Reloader;
use super::source::{Source, SourceId, SourceKind};
use super::survey::candidates;
use super::workload::{Stored, Workload, WorkloadId, WorkloadKind};
use crate::backoff::Backoff;
use crate::cluster::resource::JOBS;
use crate::cluster::{ApiError, Cluster, Event};
use crate::text::printable;

/// The pauses before a record that something keeps removing is written again. The longest is about 18 hours.
const REWRITES: Backoff = Backoff { first: SignedDuration::from_secs(1), longest: SignedDuration::from_secs(1 << 16) };

/// What this process remembers of one workload.
#[derive(Debug, Default)]
pub struct State {
    pub memory: Memory,
    /// The resource version of its last patch, if that was stored as it was sent. The watch then has no news with it.
    pub written: Option<u64>,
    /// The name of the last Job that it has started. That may be done and deleted before its patch lands.
    started: Option<Value>,
    /// How often the record was written again after something had removed it.
    rewrites: u32,
    /// The earliest moment for the next such write.
    rewrite_at: Option<Timestamp>,
}

impl State {
    fn note_rewrite(&mut self, now: Timestamp) {
        self.rewrites += 1;
        // Each pause is four times the last.
        self.rewrite_at = Some(REWRITES.retry_at(now, 2 * self.rewrites));
    }
}

/// Returns when to look again if nothing changes.
pub async fn reconcile(
    reloader: &Reloader,
    key: &Key,
    id: &WorkloadId,
    state: &mut State,
) -> Result<Option<Timestamp>, ApiError> {
    if !reloader.serves(id) || reloader.seems_covered(id) {
        return Ok(None);
    }
    let workload: Option<Workload> = reloader.cluster.get(id.address()).await?;
    let Some(workload) = workload.filter(|workload| workload.metadata.deletion_timestamp.is_none()) else {
        return Ok(None);
    };
    let sources = read_sources(reloader, id, &workload).await?;
    let now = Timestamp::now();
    let options = &reloader.options;
    let mut situation = Situation { id, workload: &workload, sources: &sources, rollout: None, key, options, now };
    let mut decision = decide(&situation, &state.memory);
    let template_version = reloader.template_version(id);
    // The last rollout costs a list, so it is read only when it could save a restart.
    if !decision.restarts_for.is_empty() && could_be_carried(&situation, &state.memory, template_version) {
        let created = revision_created(&reloader.cluster, id, &workload).await?;
        situation.rollout = created.map(|created| LastRollout { created, template_version });
        decision = decide(&situation, &state.memory);
    }
    if decision.patch.is_some() && reloader.is_covered(id, &workload).await? {
        return Ok(None);
    }
    carry_out(reloader, &situation, decision, state).await
}

/// Reads each source that could count. `None` stands for one that does not exist.
async fn read_sources(
    reloader: &Reloader,
    id: &WorkloadId,
    workload: &Workload,
) -> Result<BTreeMap<SourceId, Option<Source>>, ApiError> {
    let cluster = &reloader.cluster;
    let matched = matching_names(cluster, &id.namespace, workload, &reloader.options.reload_kinds).await?;
    let mut sources = BTreeMap::new();
    for source in candidates(id.kind, workload, &reloader.options, matched) {
        let read = source.read(cluster, &id.namespace).await?;
        sources.insert(source, read);
    }
    Ok(sources)
}

/// Sends the patch, and once it has landed the notices. Returns when to look again.
async fn carry_out(
    reloader: &Reloader,
    situation: &Situation<'_>,
    decision: Decision,
    state: &mut State,
) -> Result<Option<Timestamp>, ApiError> {
    let Situation { id, workload, now, .. } = *situation;
    let Decision { patch, job, restarts_for, mut notices, memory, mut wake_at } = decision;
    let restarts = !restarts_for.is_empty();
    if restarts && let Some(put_off) = reloader.freeze(id, now).await? {
        state.memory.pending_since.get_or_insert(now);
        let is_news = reloader.note_put_off(id);
        // The freeze may have ended while it was being read.
        reloader.policies.limits_changed.notify_one();
        if is_news {
            let message = format!("The restart is put off, since {}", put_off.why);
            tell(reloader, id, &workload.metadata.uid, Notice { reason: "RestartPutOff", warning: false, message })
                .await;
        }
        return Ok(put_off.until);
    }
    if restarts && !reloader.line().ask(id, state.memory.pending_since.unwrap_or(now), now) {
        state.memory.pending_since.get_or_insert(now);
        return Ok(None);
    }
    if let Some(patch) = patch {
        // An owner that removes the record is not fought: it is written ever more rarely, and kept in memory meanwhile.
        let seen_before = state.memory.uid == workload.metadata.uid;
        let is_rewrite = !restarts && seen_before && matches!(workload.record(), Stored::Absent);
        if is_rewrite && let Some(rewrite_at) = state.rewrite_at.filter(|moment| *moment > now) {
            wake_at = Some(wake_at.map_or(rewrite_at, |other| other.min(rewrite_at)));
        } else {
            // The Job comes first, since the record in the patch says that the change is dealt with.
            if let Some(job) = &job {
                start_once(reloader, id, job, state).await?;
            }
            let outcome = write(reloader, id, &patch).await;
            if restarts && job.is_none() {
                count_restart(reloader, id, outcome.as_ref().err());
            }
            state.written = version_if_intact(&outcome?, &memory);
            state.rewrite_at = None;
            if is_rewrite {
                state.note_rewrite(now);
            }
        }
    }
    state.memory = memory;
    if restarts {
        reloader.metrics.config_restarts.with_label_values(&[id.namespace.as_str(), id.kind.resource().kind]).inc();
        notices.push(restart_notice(&restarts_for, job.as_ref()));
        if workload.is_on_delete() && reloader.managing_policy(id).is_none() {
            let message =
                "The set is OnDelete and has no RolloutPolicy in mode Manage, so no pod will restart by itself";
            notices.push(warning("NoPodWillRestart", message.into()));
        }
    }
    for notice in notices {
        tell(reloader, id, &workload.metadata.uid, notice).await;
    }
    Ok(wake_at)
}

/// A write that went unanswered may have landed, so only a refusal does not count.
fn count_restart(reloader: &Reloader, id: &WorkloadId, error: Option<&ApiError>) {
    if !matches!(error, Some(ApiError::Refused { .. } | ApiError::Forbidden(_))) {
        reloader.line().note_restart(id, Timestamp::now());
    }
}

async fn start_once(reloader: &Reloader, id: &WorkloadId, job: &Value, state: &mut State) -> Result<(), ApiError> {
    let name = &job["metadata"]["name"];
    if state.started.as_ref() == Some(name) {
        return Ok(());
    }
    let outcome = reloader.writer.create(JOBS.within(Some(&id.namespace)), job).await;
    count_restart(reloader, id, outcome.as_ref().err());
    match outcome {
        // An earlier try has created it.
        Err(error) if error.is_conflict() => {}
        outcome => outcome?,
    }
    state.started = Some(name.clone());
    Ok(())
}

async fn write(reloader: &Reloader, id: &WorkloadId, patch: &Value) -> Result<Workload, ApiError> {
    let writer = &reloader.writer;
    match id.kind {
        // A custom resource takes no strategic merge patch.
        WorkloadKind::Rollout => writer.merge(id.address(), patch).await,
        _ => writer.merge_by_name(id.address(), patch).await,
    }
}

/// An admission webhook may have changed what was sent.
fn version_if_intact(stored: &Workload, memory: &Memory) -> Option<u64> {
    let Stored::Ours(record) = stored.record() else { return None };
    let is_intact = record.stamps.iter().all(|stamp| stored.has_stamp(stamp)) && Some(record) == memory.record;
    stored.metadata.resource_version.parse().ok().filter(|_| is_intact)
}

/// The sources that a workload's regular expressions match. Only names are listed, and only if it has an expression.
pub async fn matching_names(
    cluster: &Cluster,
    namespace: &str,
    workload: &Workload,
    kinds: &[SourceKind],
) -> Result<Vec<SourceId>, ApiError> {
    let wishes = workload.wishes();
    let mut found = Vec::new();
    for &kind in kinds {
        if wishes.listed(kind).iter().all(|listed| listed.pattern.is_none()) {
            continue;
        }
        let names = match cluster.names(kind.resource().within(Some(namespace))).await {
            // The kind's CRD is not installed.
            Err(error) if error.is_not_found() => continue,
            names => names?,
        };
        let sources = names.into_iter().map(|name| SourceId { kind, name });
        found.extend(sources.filter(|source| wishes.lists(source)));
    }
    Ok(found)
}

/// Logs a notice and records it as an Event. A lost Event does not fail the reconcile.
async fn tell(reloader: &Reloader, id: &WorkloadId, uid: &str, notice: Notice) {
    let Notice { reason, warning, message } = notice;
    let WorkloadId { namespace, name, .. } = id;
    let resource = id.kind.resource();
    info!(namespace, kind = resource.kind, name, event = reason, "{}", printable(&message));
    let event = Event { warning, ..Event::on(resource, namespace, name, uid, reason, message) };
    if let Err(error) = reloader.writer.record(&event).await {
        warn!(namespace, kind = resource.kind, name, event = reason, "the Event was not recorded: {error}");
    }
}
