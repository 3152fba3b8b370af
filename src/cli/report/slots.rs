//! Copies what a report needs from the planner's view of a set's slots. No other file of the CLI uses that view.

use jiff::Timestamp;
use serde::Serialize;

use crate::cli::inventory::FoundSet;
use crate::model::{PodView, SetView};
use crate::plan::{Observations, Settings, Slot, Target};
use crate::text::printable;

/// One pod of a set.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PodReport {
    pub name: String,
    pub revision: String,
    pub outdated: bool,
    pub available: bool,
    pub node: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    pub state: String,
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
    let settings = Settings::or_default(&found.snapshot.policy);
    let observations = Observations::default();
    let targets = Target::survey_all(&found.snapshot, &settings, &observations, now);
    match targets.iter().find(|target| target.set.uid == found.workload.set.uid) {
        Some(target) => summarize(target),
        None => summarize(&Target::survey(&found.workload, &settings, &[], &observations, now)),
    }
}

fn summarize(target: &Target) -> SlotSummary {
    let mut pods: Vec<PodReport> = Vec::new();
    let mut empty: Vec<String> = Vec::new();
    for slot in &target.slots {
        match slot.pod {
            Some(pod) => pods.push(PodReport {
                available: slot.available,
                zone: slot.zone.as_deref().map(printable),
                ..pod_report(pod, target.set, &state(slot))
            }),
            None => empty.push(slot.name.clone()),
        }
    }
    for pod in &target.departing {
        pods.push(pod_report(pod, target.set, "departing"));
    }
    SlotSummary {
        verified: target.verified(),
        total: target.total,
        updated: target.count(Slot::updated),
        available: target.count(|slot| slot.available),
        pods,
        empty,
    }
}

fn state(slot: &Slot) -> String {
    if slot.available && slot.held && slot.outdated {
        return "available, held by partition".into();
    }
    if slot.available && !slot.busy {
        return "available".into();
    }
    let absence = slot.why_down().absence.to_string();
    let absence = absence.trim_start_matches("is ");
    if slot.broken { format!("broken: {absence}") } else { absence.to_owned() }
}

/// Only a slot gives a pod its zone, and lets it count as available.
fn pod_report(pod: &PodView, set: &SetView, state: &str) -> PodReport {
    PodReport {
        name: printable(&pod.name),
        revision: printable(&pod.revision),
        outdated: pod.revision != set.update_revision,
        available: false,
        node: printable(&pod.node),
        zone: None,
        state: printable(state),
        created: pod.created,
    }
}
