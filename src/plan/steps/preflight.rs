//! Resolves what a turn's hooks name before the first of them runs: `[hooks-resolve-first]`.
//!
//! A Secret that is missing for an after-hook would otherwise show only once the pod has gone.

use std::sync::Arc;

use jiff::SignedDuration;

use super::request::{PlannedHook, StepScope, Task};
use super::skips::SkipScope;
use crate::api::{Cause, StepList, Variables};
use crate::plan::slots::Place;
use crate::plan::{Draft, Reason, Slot, Target};
use crate::policy::CompiledPolicy;

/// The hooks that name a Secret, a container, a port or a CronJob, and that nothing goes on without.
pub fn hooks_to_resolve(spec: &CompiledPolicy) -> Vec<PlannedHook> {
    let mut hooks: Vec<PlannedHook> = Vec::new();
    for (list, steps) in spec.hooks.lists() {
        let needed = steps.iter().filter(|step| !step.optional && step.names_objects());
        hooks.extend(needed.map(|step| PlannedHook { step: Arc::clone(step), list }));
    }
    hooks
}

pub fn evaluate(draft: &mut Draft, targets: &[Target], place: Place, good_for: SignedDuration) -> Result<(), Reason> {
    let slot = &targets[place];
    needs_no_value_of_the_rollout(draft, slot)?;
    let cause = slot.cause().unwrap_or_default();
    let mut hooks = hooks_to_resolve(draft.spec);
    hooks.retain(|PlannedHook { step, list }| match list {
        StepList::BeforeRollout if draft.status.rollout_hooks.is_some() => false,
        _ if list.is_rollout_wide() => slot.outdated && !draft.is_skipped(&SkipScope::Rollout, &step.name),
        _ => step.source.is_for(cause.into(), *list) && !draft.is_skipped(&SkipScope::of_slot(slot), &step.name),
    });
    let Some(pod) = slot.pod.filter(|_| !hooks.is_empty()) else { return Ok(()) };
    let names: Vec<&str> = hooks.iter().map(|hook| hook.step.name.as_str()).collect();
    let revision = &targets[place.set].set.update_revision;
    let key = format!("preflight/{}/{revision}/{}/{}", draft.spec.fingerprint, pod.uid, names.join(","));
    let build = |draft: &Draft| {
        (Task::Preflight(hooks.clone()), StepScope::new(draft, targets, Some(place), &Variables::new()))
    };
    let result = draft.request_step(&key, good_for, build).ok_or_else(|| Reason::checking(slot))?;
    match &result.failure {
        None => Ok(()),
        Some(_) if result.inconclusive => Err(Reason::checking(slot)),
        Some(failure) => Err(Reason::PreflightFailed {
            hook: failure.step.clone(),
            slot: slot.name.clone(),
            error: failure.error.clone(),
        }),
    }
}

/// `beforeRollout` does not run for a pod that is not outdated. Only clean-up has nothing to do without its values.
fn needs_no_value_of_the_rollout(draft: &Draft, slot: &Slot) -> Result<(), Reason> {
    if slot.outdated || slot.cause() == Some(Cause::LeftUnready) {
        return Ok(());
    }
    let has_a_value =
        |name: &str| draft.status.rollout_hooks.as_ref().is_some_and(|run| run.hooks.variables.contains_key(name));
    for step in slot.steps(draft.spec).hooks() {
        if step.optional || step.always || draft.is_skipped(&SkipScope::of_slot(slot), &step.name) {
            continue;
        }
        if let Some(name) =
            draft.spec.names_of_the_rollout.iter().find(|name| step.mentions(name) && !has_a_value(name))
        {
            let error = format!("$({name}) comes from beforeRollout, which does not run for an updated pod");
            return Err(Reason::PreflightFailed { hook: step.name.clone(), slot: slot.name.clone(), error });
        }
    }
    Ok(())
}
