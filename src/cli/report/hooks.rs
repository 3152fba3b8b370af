//! Lists the hooks that are under way, from a policy's stored status.

use serde::Serialize;

use crate::api::{HookRun, PolicyStatus};
use crate::text::printable;

/// One hook, and how far it is.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct StepReport {
    pub name: String,
    /// Absent for a rollout-wide hook.
    pub slot: Option<String>,
    pub state: &'static str,
}

/// The rollout-wide hooks, and then those of each turn in the set.
pub fn under_way(status: &PolicyStatus, set_uid: &str) -> Vec<StepReport> {
    let mut steps: Vec<StepReport> = Vec::new();
    if let Some(rollout) = &status.rollout_hooks {
        steps.extend(of_run(&rollout.hooks, None));
    }
    for turn in status.turns.iter().filter(|turn| turn.set_uid == set_uid) {
        steps.extend(of_run(&turn.hooks, Some(&turn.slot)));
    }
    steps
}

fn of_run(run: &HookRun, slot: Option<&str>) -> Vec<StepReport> {
    let report =
        |name: &str, state: &'static str| StepReport { name: printable(name), slot: slot.map(printable), state };
    let mut steps: Vec<StepReport> = Vec::new();
    for name in &run.done {
        steps.push(report(name, "done"));
    }
    for started in &run.started {
        let state = if started.error.is_some() { "failing" } else { "running" };
        steps.push(report(&started.step, state));
    }
    for owed in &run.owed {
        let has_started = run.started.iter().any(|started| started.step == owed.name);
        if !has_started {
            steps.push(report(&owed.name, "owed"));
        }
    }
    steps
}
