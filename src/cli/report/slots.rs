//! Copies what a report needs from the planner's view of a set's slots.

use jiff::Timestamp;
use serde::Serialize;

use crate::api::Cause;
use crate::cli::inventory::FoundSet;
use crate::cli::render;
use crate::model::{PodView, SetView};
use crate::plan::{HeldBy, Observations, Slot, Target};
use crate::text::printable;

/// One pod of a set.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PodReport {
    pub name: String,
    pub revision: String,
    /// By its revision.
    pub outdated: bool,
    /// The ConfigMaps and Secrets whose present content it may lack.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stale_config: Vec<String>,
    pub available: bool,
    pub node: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    pub state: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub restart_requested: bool,
    /// Drain, ScaleDown or NewPod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    /// By its annotation.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub held: bool,
    pub created: Timestamp,
}

/// The slots of one set, counted and listed.
pub struct SlotSummary {
    pub verified: bool,
    pub total: usize,
    pub updated: usize,
    pub available: usize,
    /// The pods in slots, and then the departing ones.
    pub pods: Vec<PodReport>,
    /// The names of the slots that have no pod.
    pub empty: Vec<String>,
}

/// Asks the planner how it sees the set's slots.
pub fn survey(found: &FoundSet, now: Timestamp) -> SlotSummary {
    let targets = Target::survey_all(&found.snapshot, &Observations::default(), now);
    match targets.iter().find(|target| target.set.uid == found.workload.set.uid) {
        Some(target) => summarize(target),
        None => summarize(&Target::of_pods(&found.workload, found.snapshot.spec(), now)),
    }
}

fn summarize(target: &Target) -> SlotSummary {
    let mut pods: Vec<PodReport> = Vec::new();
    let mut empty: Vec<String> = Vec::new();
    for slot in &target.slots {
        match slot.pod {
            Some(pod) => pods.push(PodReport {
                available: slot.available(),
                stale_config: slot.stale.iter().map(|resource| printable(resource)).collect(),
                cause: cause(slot),
                zone: slot.zone.as_deref().map(printable),
                ..pod_report(pod, target.set, &state(slot))
            }),
            None if slot.stays() => empty.push(slot.name.clone()),
            None => {}
        }
    }
    for pod in &target.departing {
        pods.push(pod_report(pod, target.set, "departing"));
    }
    SlotSummary {
        verified: target.verified(),
        total: target.total,
        updated: target.count(Slot::updated),
        available: target.available(),
        pods,
        empty,
    }
}

/// An outdated pod and a requested restart have fields of their own.
fn cause(slot: &Slot) -> Option<Cause> {
    let of_its_turn = slot.turn.filter(|_| slot.busy()).map(|turn| turn.cause);
    let causes = [slot.cause(), of_its_turn, slot.arriving.map(|_| Cause::NewPod)];
    causes.into_iter().flatten().find(|cause| matches!(cause, Cause::Drain | Cause::ScaleDown | Cause::NewPod))
}

/// The pod's health, and then why it must go or may not.
fn state(slot: &Slot) -> String {
    let mut parts: Vec<String> = vec![health(slot)];
    if let Some(cause) = slot.cause().filter(|_| slot.unscheduled()) {
        parts.push(render::cause(cause, slot.skips_gates()));
    }
    if !slot.stale.is_empty() {
        parts.push(render::stale(&slot.stale));
    }
    if slot.arriving.is_some() {
        parts.push("new".into());
    }
    match slot.held_by {
        Some(HeldBy::Partition) if slot.available() && slot.needs_removal() => parts.push("held by partition".into()),
        Some(HeldBy::Annotation) => parts.push("held by annotation".into()),
        Some(HeldBy::Reload) => parts.push("held by its set's annotation".into()),
        _ => {}
    }
    parts.join(", ")
}

fn health(slot: &Slot) -> String {
    if !slot.down() {
        return "available".into();
    }
    let absence = slot.why_down().absence.to_string();
    let absence = absence.trim_start_matches("is ");
    match slot {
        _ if slot.broken() => format!("broken: {absence}"),
        _ if slot.impaired() => format!("impaired: {absence}"),
        _ => absence.to_owned(),
    }
}

/// Only a slot gives a pod its zone, and lets it count as available.
fn pod_report(pod: &PodView, set: &SetView, state: &str) -> PodReport {
    PodReport {
        name: printable(&pod.name),
        revision: printable(&pod.revision),
        outdated: pod.is_outdated(set),
        stale_config: Vec::new(),
        available: false,
        node: printable(&pod.node),
        zone: None,
        state: printable(state),
        restart_requested: pod.asks_restart(set),
        cause: None,
        held: pod.hold.is_some(),
        created: pod.created,
    }
}
