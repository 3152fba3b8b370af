//! Runs the hooks that are owed: `[clean-up-is-owed]`.
//!
//! The status holds a copy of each, so that they run as they were written, even after an edit has changed them or
//! made the policy invalid.

use std::sync::Arc;

use super::hooks::{self, HookScope, Progress};
use super::request::{ANY_AGE, StepScope, Task};
use crate::api::{self, HookRun, Started};
use crate::plan::{Draft, Reason};
use crate::policy::{CompiledPolicy, SpecError, Step, compile_stored_step};

/// The clean-up of a turn or rollout that was given up.
pub fn run(draft: &mut Draft, scope: &HookScope, run: &mut HookRun) -> Progress {
    // Another hook that is still in flight could land after its own undoing.
    let mut others = take_other_hooks(run);
    others.retain(|started| !has_ended(draft, scope, run, started));
    if let Some(first) = others.first() {
        let waiting = scope.running(&first.step, None);
        run.started.extend(others);
        return waiting;
    }

    let slot_is_gone = scope.slot.is_some() && scope.subject.is_none();
    let nobody_could_mend_it = draft.snapshot.policy.deleting || scope.targets.is_empty() || slot_is_gone;
    match run_owed(draft, scope, run) {
        Progress::Failed(Reason::HookFailed { hook, error, .. }) if nobody_could_mend_it => {
            write_off(draft, scope, run, hook, error)
        }
        progress => progress,
    }
}

/// Runs what is owed, beside whatever else has started.
pub fn run_owed(draft: &mut Draft, scope: &HookScope, run: &mut HookRun) -> Progress {
    run_with_owed(draft, scope, run, &[])
}

/// Runs after-hooks. An owed copy takes the place of the hook of its name, and runs last if that was edited away.
pub fn run_with_owed(draft: &mut Draft, scope: &HookScope, run: &mut HookRun, after_hooks: &[Arc<Step>]) -> Progress {
    let mut steps: Vec<Arc<Step>> = after_hooks.to_vec();
    let mut unreadable: Option<Progress> = None;
    for owed in run.owed.clone() {
        let position = steps.iter().position(|step| step.name == owed.name);
        match (compiled(draft.spec, &owed), position) {
            (Ok(copy), Some(position)) => steps[position] = copy,
            (Ok(copy), None) => steps.push(copy),
            (Err(_), _) if draft.is_skipped(&scope.skips, &owed.name) => {
                hooks::finish(draft, run, &owed.name);
            }
            (Err(error), _) => {
                steps.retain(|step| step.name != owed.name);
                let error = format!("its stored copy can't be read: {error}");
                unreadable = unreadable.or(Some(scope.failed(&owed.name, error)));
            }
        }
    }
    match hooks::run_after(draft, scope, run, &steps) {
        Progress::Done => unreadable.unwrap_or(Progress::Done),
        progress => progress,
    }
}

/// The other hooks are about a pod that now goes, so none that this plan has asked for is sent.
pub fn drop_other_hooks(draft: &mut Draft, slot: &str, run: &mut HookRun) {
    for dropped in take_other_hooks(run) {
        draft.cancel_step(&hooks::key(Some(slot), &dropped));
    }
}

/// A copy needs compiling only if the policy no longer has that very hook.
fn compiled(spec: &CompiledPolicy, owed: &api::Step) -> Result<Arc<Step>, SpecError> {
    match spec.steps().find(|step| step.source == *owed) {
        Some(step) => Ok(step.clone()),
        None => compile_stored_step(owed).map(Arc::new),
    }
}

/// Takes the hooks that have started and are not owed out of the run.
fn take_other_hooks(run: &mut HookRun) -> Vec<Started> {
    run.started.extract_if(.., |started| run.owed.iter().all(|owed| owed.name != started.step)).collect()
}

/// Stops the hook's Job if it has one, and keeps what it has captured.
fn has_ended(draft: &mut Draft, scope: &HookScope, run: &mut HookRun, started: &Started) -> bool {
    let key = hooks::key(scope.slot.as_deref(), started);
    if let Some(result) = draft.observations.results.get(&key) {
        run.variables.extend(result.value.captured.clone());
    }
    if let Some(job) = &started.job {
        let build = |draft: &Draft| (Task::StopJob(job.clone()), StepScope::new(draft, &[], None, &run.variables));
        if draft.request_step(&format!("stop/{job}"), ANY_AGE, build).is_none() {
            return false;
        }
    }
    !draft.observations.running.contains(&key)
}

/// Gives up an owed hook, so that it does not keep a deleted policy for ever.
fn write_off(draft: &mut Draft, scope: &HookScope, run: &mut HookRun, hook: String, error: String) -> Progress {
    if let Some(started) = run.started.iter().find(|started| started.step == hook) {
        draft.cancel_step(&hooks::key(scope.slot.as_deref(), started));
    }
    let why = format!("it missed its deadline, and its policy or pod is gone: {error}");
    hooks::pass_over(draft, run, &hook, why);
    draft.plan_again();
    if run.owed.is_empty() {
        return Progress::Done;
    }
    Progress::Running(Reason::HookRunning { hook, slot: None, error: Some(error) })
}
