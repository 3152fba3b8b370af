//! Asks the gates before each pod, and once more after the last: `[gates-pass-first]`.

use std::sync::Arc;

use jiff::SignedDuration;

use super::request::{FRESH, StepFailure, StepResult, StepScope, Task, state_key};
use super::roles;
use super::skips::SkipScope;
use crate::api::{Cause, Each, Variables};
use crate::plan::slots::{Place, places};
use crate::plan::{Draft, Milestone, Reason, Target, safety};
use crate::policy::{self, Step};

/// The gates of a pod that is about to go, and the roles once more. The result holds what the gates have captured.
pub fn evaluate(draft: &mut Draft, targets: &[Target], subject: Place) -> Result<StepResult, Reason> {
    let slot = &targets[subject];
    let mut gates = due(draft, targets, subject);
    // Its gates have passed once, and may now fail for what its own hooks have done.
    if slot.is_stopped_by_hooks() {
        gates.retain(|gate| gate.recheck);
    }
    // The hooks after a scale-down need the address of its pod, which only a request can bring.
    if gates.is_empty() && draft.spec.roles.is_empty() && slot.stays() {
        return Ok(StepResult::default());
    }
    may_be_asked(&gates, targets, subject)?;
    request(draft, targets, subject, gates, Some(slot.name.clone()))
}

/// A gate may count spare members, unless it has `overlap`: `[evidence-is-fresh]`.
pub fn may_be_asked(gates: &[Arc<Step>], targets: &[Target], subject: Place) -> Result<(), Reason> {
    if gates.iter().all(|gate| gate.overlap) {
        return Ok(());
    }
    safety::earlier_removals_have_landed(targets, subject).map_err(Reason::PodUnavailable)
}

/// The gates that this pod must pass.
pub fn due(draft: &Draft, targets: &[Target], subject: Place) -> Vec<Arc<Step>> {
    let slot = &targets[subject];
    if slot.skips_gates() {
        return Vec::new();
    }
    let mut gates = not_skipped(draft, &slot.steps(draft.spec).gates, &SkipScope::of_slot(slot));
    if !slot.unscheduled() {
        gates.retain(|gate| is_first_of(gate.each, draft, targets, subject));
    }
    gates
}

/// The gates after the last pod of a rollout, which is their subject.
pub fn evaluate_at_the_end(draft: &mut Draft, targets: &[Target]) -> Result<(), Reason> {
    let Some(rollout) = draft.status.open_rollout() else { return Ok(()) };
    let nothing_happened = rollout.last_slot.is_none() && targets.iter().all(|target| !target.set.revisions_differ());
    if rollout.gates_passed || nothing_happened || draft.spec.gates.is_empty() {
        return Ok(());
    }
    let cause = rollout.cause;
    let last = places(targets).find(|place| Some(&targets[*place].name) == rollout.last_slot.as_ref());
    let Some(subject) = last.or(places(targets).next()) else { return Ok(()) };
    let gates = not_skipped(draft, &draft.spec.steps_for(cause).gates, &SkipScope::Rollout);
    if !gates.is_empty() {
        let result = request(draft, targets, subject, gates, None)?;
        report_warnings(draft, &result);
    }
    note_skips(draft, cause, &SkipScope::Rollout, false);
    if let Some(rollout) = &mut draft.status.rollout {
        rollout.gates_passed = true;
    }
    Ok(())
}

/// Tells of the optional gates that have failed. Call it once the result is acted on.
pub fn report_warnings(draft: &mut Draft, result: &StepResult) {
    for warning in &result.warnings {
        draft.milestones.push(Milestone::StepPassedOver { step: warning.step.clone(), why: warning.error.clone() });
    }
}

/// Notes for the history which gates of this cause were passed by. `all` if the pod's owner has waived them.
pub fn note_skips(draft: &mut Draft, cause: Cause, scope: &SkipScope, all: bool) {
    for gate in &draft.spec.steps_for(cause).gates {
        if all || draft.is_skipped(scope, &gate.name) {
            draft.used_skips.push((scope.clone(), gate.name.clone()));
        }
    }
}

fn not_skipped(draft: &Draft, gates: &[Arc<Step>], skips: &SkipScope) -> Vec<Arc<Step>> {
    gates.iter().filter(|gate| !draft.is_skipped(skips, &gate.name)).cloned().collect()
}

/// Whether this pod is the rollout's first of its set or zone. Each pod is the first of itself.
fn is_first_of(each: Option<Each>, draft: &Draft, targets: &[Target], subject: Place) -> bool {
    let set = &targets[subject.set].set.name;
    let Some(rollout) = draft.status.open_rollout() else { return true };
    if rollout.inherited || rollout.last_set.as_ref() != Some(set) {
        return true;
    }
    match each {
        Some(Each::Set) => false,
        Some(Each::Zone) => rollout.last_zone.as_deref() != Some(targets[subject].zone_name()),
        Some(Each::Pod) | None => true,
    }
}

/// `before` names the slot that waits for these gates, unless they come after the last pod.
fn request(
    draft: &mut Draft,
    targets: &[Target],
    subject: Place,
    gates: Vec<Arc<Step>>,
    before: Option<String>,
) -> Result<StepResult, Reason> {
    let names: Vec<&str> = gates.iter().map(|gate| gate.name.as_str()).collect();
    let slot = before.as_deref().unwrap_or_default();
    let cause = targets[subject].cause().filter(|_| before.is_some()).unwrap_or_default();
    let key = format!("gates/{}/{slot}/{cause:?}/{}", state_key(draft, targets), names.join(","));
    let build = |draft: &Draft| {
        let task = Task::Gates { gates: gates.clone(), roles_key: roles::key(draft, targets) };
        (task, StepScope { cause, ..StepScope::new(draft, targets, Some(subject), &Variables::new()) })
    };
    let Some(result) = draft.request_step(&key, FRESH, build) else {
        let soak = gates.iter().filter_map(|gate| soak_of(gate)).max().unwrap_or_default();
        return Err(Reason::Checking { before, soak });
    };
    match &result.failure {
        None => Ok(result.clone()),
        Some(failure) if gates.is_empty() => {
            Err(Reason::RoleUnknown { pod: failure.step.clone(), error: failure.error.clone() })
        }
        Some(failure) => Err(failed(&gates, failure, before)),
    }
}

/// The reason to wait, when one of these gates has failed.
pub fn failed(gates: &[Arc<Step>], failure: &StepFailure, before: Option<String>) -> Reason {
    let deadline = gates.iter().find(|gate| gate.name == failure.step).and_then(|gate| gate.deadline.clone());
    Reason::GateFailed { gate: failure.step.clone(), before, error: failure.error.clone(), deadline }
}

/// How long a gate takes at the least.
fn soak_of(gate: &Step) -> Option<SignedDuration> {
    match gate.action {
        policy::Action::Delay(delay) => Some(gate.stable_for.unwrap_or(delay)),
        _ => gate.stable_for,
    }
}
