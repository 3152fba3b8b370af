//! Asks the roles and gates and resolves the hooks once after each edit of the policy, so that a mistake shows before
//! a rollout needs them: `[checks-after-an-edit]`. The answer is the condition `ChecksPassing`.

use std::sync::Arc;

use super::preflight;
use super::request::{PlannedHook, StepRequest, StepScope, Task, state_key};
use crate::api::{CHECKS_PASSING, Coverage, Variables};
use crate::plan::slots::{Place, places};
use crate::plan::{Action, Draft, Target, order, report};

/// A failure is asked again only when the pods have changed.
pub fn evaluate(draft: &mut Draft, targets: &[Target]) {
    let mut hooks = preflight::hooks_to_resolve(draft.spec);
    if !draft.snapshot.policy.covers(Coverage::ScaleDowns) {
        hooks.retain(|hook| !hook.list.is_for_scale_downs());
    }
    if draft.spec.roles.is_empty() && draft.spec.gates.is_empty() && hooks.is_empty() {
        draft.status.conditions.retain(|condition| condition.kind != CHECKS_PASSING);
        return;
    }
    let generation = draft.snapshot.policy.generation;
    let current = draft.status.condition(CHECKS_PASSING).filter(|known| known.observed_generation == generation);
    if current.is_some_and(|known| known.status == "True") {
        return;
    }
    let has_a_verdict = current.is_some();

    let key = format!("checks/{generation}/{}", state_key(draft, targets));
    draft.wanted.push(key.clone());
    let Some(result) = draft.observations.results.get(&key) else {
        request(draft, targets, key, hooks);
        if !has_a_verdict {
            let message = "the roles and gates have not answered yet";
            report::set_condition(draft, CHECKS_PASSING, "Unknown", "NotAsked", message);
        }
        return;
    };
    match &result.value.failure {
        None => {
            let message = "the roles and gates answer as expected";
            report::set_condition(draft, CHECKS_PASSING, "True", "Passed", message);
        }
        Some(failure) => {
            let message = format!("{}: {}", failure.step, failure.error);
            report::set_condition(draft, CHECKS_PASSING, "False", "Failed", &message);
        }
    }
}

/// A turn under way would make the gates fail for no fault of theirs.
fn request(draft: &mut Draft, targets: &[Target], key: String, hooks: Vec<PlannedHook>) {
    if !draft.status.turns.is_empty() || draft.observations.running.contains(&key) {
        return;
    }
    let Some(subject) = subject(draft, targets) else { return };
    let scope = StepScope::new(draft, targets, Some(subject), &Variables::new());
    draft.actions.push(Action::RunStep(Arc::new(StepRequest { key, task: Task::Checks(hooks), scope })));
}

/// The serving pod that would go next, or else the highest.
fn subject(draft: &Draft, targets: &[Target]) -> Option<Place> {
    let queue = order::queue(draft.spec, targets, draft.status.open_rollout());
    queue
        .into_iter()
        .chain(places(targets).rev())
        .find(|place| targets[*place].available() || targets[*place].impaired())
}
