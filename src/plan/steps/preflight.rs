//! Resolves what a turn's hooks name before the first of them runs: `[hooks-resolve-first]`.
//!
//! A Secret that is missing for an after-hook would otherwise show only once the pod has gone.

use std::sync::Arc;

use jiff::SignedDuration;

use super::request::{PlannedHook, StepScope, Task};
use super::skips::SkipScope;
use crate::api::{StepList, Variables};
use crate::plan::slots::Place;
use crate::plan::{Draft, Reason, Target};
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
    let mut hooks = hooks_to_resolve(draft.spec);
    hooks.retain(|PlannedHook { step, list }| match list {
        StepList::BeforeRollout if draft.status.rollout_hooks.is_some() => false,
        _ if list.is_rollout_wide() => slot.outdated && !draft.is_skipped(&SkipScope::Rollout, &step.name),
        _ => !draft.is_skipped(&SkipScope::of_slot(slot), &step.name),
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
