//! Where one set stands. A `Report` is what `status` prints, also as JSON, and what `wait` decides on.
//!
//! It has three sources. `slots` counts the pods and gives a `PodReport` for each. `hooks` gives a `StepReport` for
//! each hook under way. An `Assessment` weighs a fresh plan against the status that the operator has stored.

mod assessment;
mod hooks;
mod slots;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use super::inventory::FoundSet;
use super::render;
use crate::api::{CHECKS_PASSING, Coverage, Mode, SetConfig, SetKind};
use crate::model::{Policy, Snapshot};
use crate::plan::Roles;
use crate::plan::preview::{Preview, preview};
use crate::text::printable;
use assessment::Assessment;
pub use hooks::StepReport;
pub use slots::PodReport;

/// Where one set stands. The names of its fields are those of the JSON output.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub namespace: String,
    pub name: String,
    pub kind: SetKind,
    pub policy: Option<String>,
    pub mode: Option<Mode>,
    pub paused: bool,
    pub verified: bool,
    pub stale_revision: bool,
    /// What `wait` waits for.
    pub done: bool,
    pub stalled: bool,
    pub current_revision: String,
    pub update_revision: String,
    pub replicas: usize,
    pub updated_replicas: usize,
    pub available_replicas: usize,
    pub reason: String,
    pub message: String,
    /// All the sets of its policy, if that has a selector.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sets: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_checkpoint: Option<String>,
    /// While all windows are closed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_window: Option<String>,
    pub pods: Vec<PodReport>,
    /// The hooks of the turns under way.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<StepReport>,
    /// Why `ChecksPassing` is false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_check: Option<String>,
    /// What its policy covers besides rollouts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub covers: Vec<Coverage>,
    /// The ConfigMaps and Secrets that are newer than its policy's status.
    #[serde(skip)]
    pub unjudged: Vec<String>,
    /// The resources that have not changed since its policy began to follow them, each with a time when it did so.
    #[serde(skip)]
    pub never_changed: BTreeMap<String, Timestamp>,
    #[serde(skip)]
    pub empty_slots: Vec<String>,
}

/// A report on each set, as of now.
pub fn reports(sets: &[FoundSet]) -> Vec<Report> {
    sets.iter().map(|found| Report::of(found, Timestamp::now())).collect()
}

impl Report {
    /// Judges the set without asking anything of the cluster or its pods.
    pub fn of(found: &FoundSet, now: Timestamp) -> Self {
        let set = &found.workload.set;
        let policy = &found.snapshot.policy;
        let has_policy = !policy.is_implied();
        let slots = slots::survey(found, now);
        let assessment = Assessment::of(found, now);
        let explanation = assessment.explain();
        let preview = preview(&found.snapshot, &Roles::new(), now).ok();
        Self {
            namespace: set.namespace.clone(),
            name: set.name.clone(),
            kind: set.kind,
            policy: has_policy.then(|| policy.name.clone()),
            mode: has_policy.then_some(policy.spec.mode),
            paused: policy.spec.paused,
            verified: slots.verified,
            stale_revision: slots.verified && set.revisions_differ(),
            done: slots.verified && assessment.operator_is_done(),
            stalled: !set.on_delete() || assessment.operator_has_stalled(now),
            current_revision: printable(&set.current_revision),
            update_revision: printable(&set.update_revision),
            replicas: slots.total,
            updated_replicas: slots.updated,
            available_replicas: slots.available,
            reason: printable(&explanation.reason),
            message: printable(&explanation.message),
            sets: selected_sets(&found.snapshot),
            next_checkpoint: preview.as_ref().and_then(next_checkpoint),
            next_window: preview.as_ref().and_then(next_window),
            pods: slots.pods,
            steps: hooks::under_way(&found.snapshot, &set.name),
            failed_check: failed_check(policy),
            covers: policy.spec.covers.clone(),
            unjudged: found.unjudged.clone(),
            never_changed: never_changed(policy, &set.name),
            empty_slots: slots.empty,
        }
    }

    pub fn covers_config(&self) -> bool {
        self.covers.contains(&Coverage::Config) && self.mode == Some(Mode::Manage)
    }

    /// Its policy can't act, whatever the template.
    pub fn rolls_nothing(&self) -> bool {
        matches!(
            self.reason.as_str(),
            "InvalidSpec" | "ProcedureNotFound" | "Conflict" | "Forbidden" | "ConfigUnreadable"
        )
    }

    /// All of it in one line.
    pub fn summary(&self) -> String {
        let Self { name, updated_replicas, replicas, available_replicas, reason, message, .. } = self;
        format!("{name}: {updated_replicas}/{replicas} updated, {available_replicas} available: {reason}: {message}")
    }
}

fn selected_sets(snapshot: &Snapshot) -> Vec<String> {
    if snapshot.policy.spec.selector.is_none() {
        return Vec::new();
    }
    snapshot.workloads.iter().map(|workload| workload.set.name.clone()).collect()
}

fn next_checkpoint(preview: &Preview) -> Option<String> {
    let stop = preview.stops.iter().find(|stop| !stop.checkpoints.is_empty())?;
    let checkpoint = render::checkpoint(stop.checkpoints.first()?);
    Some(printable(&format!("{checkpoint}, before {}", render::pod(stop))))
}

fn next_window(preview: &Preview) -> Option<String> {
    preview.next_window.as_ref().map(render::opening)
}

fn never_changed(policy: &Policy, set: &str) -> BTreeMap<String, Timestamp> {
    let record = policy.status.config_of(set);
    let resources = record.into_iter().flat_map(SetConfig::followed).filter(|resource| resource.spans.len() == 1);
    resources.map(|resource| (resource.title(), resource.spans[0].until.0)).collect()
}

fn failed_check(policy: &Policy) -> Option<String> {
    let checks = policy.status.condition(CHECKS_PASSING)?;
    let is_current = checks.observed_generation == policy.generation;
    (is_current && checks.status == "False").then(|| printable(&checks.message))
}
