//! Runs the hooks that are owed: `[clean-up-is-owed]`.
//!
//! The status holds a copy of each, so that they run as they were written, even after an edit has changed them or
//! made the policy invalid. One that keeps failing can be `mended` by an edit.

use std::sync::Arc;

use jiff::SignedDuration;

use super::hooks::{self, HookScope, Progress};
use super::mended;
use super::request::{ANY_AGE, StepScope, Task};
use crate::api::{self, HookRun, Started, Variables};
use crate::backoff::after;
use crate::plan::{Draft, Reason, scale_down};
use crate::policy::{Action, CompiledPolicy, DEFAULT_TIMEOUT, SpecError, Step, compile_stored_step};

/// The clean-up of a turn or rollout that was given up.
pub fn run(draft: &mut Draft, scope: &HookScope, run: &mut HookRun) -> Progress {
    // Another hook that is still in flight could land after its own undoing.
    let owed: Vec<String> = run.owed.iter().map(|step| step.name.clone()).collect();
    if let Err(waiting) = end_attempts(draft, scope, run, |hook| owed.iter().all(|name| name != hook)) {
        return Progress::Running(waiting);
    }

    let slot_is_gone = scope.slot.is_some() && scope.subject.is_none();
    let nobody_could_mend_it = draft.snapshot.policy.deleting || slot_is_gone;
    match run_what_can(draft, scope, run) {
        Progress::Failed(Reason::HookFailed { hook, error, .. }) if nobody_could_mend_it => {
            write_off(draft, scope, run, hook, error)
        }
        progress => progress,
    }
}

/// Runs what is owed, except on a subject whose slot is gone.
pub fn run_what_can(draft: &mut Draft, scope: &HookScope, run: &mut HookRun) -> Progress {
    if scope.slot.is_some() && scope.subject.is_none() {
        drop_those_for_the_subject(draft, scope, run);
    }
    run_owed(draft, scope, run)
}

/// Runs what is owed, beside whatever else has started.
pub fn run_owed(draft: &mut Draft, scope: &HookScope, run: &mut HookRun) -> Progress {
    run_with_owed(draft, scope, run, &[])
}

/// Runs after-hooks. An owed copy takes the place of the hook of its name, and runs last if that was edited away.
pub fn run_with_owed(draft: &mut Draft, scope: &HookScope, run: &mut HookRun, after_hooks: &[Arc<Step>]) -> Progress {
    let refusals = mended::take_up(draft, scope, run);
    let mut steps: Vec<Arc<Step>> = after_hooks.to_vec();
    let mut unreadable: Option<Progress> = None;
    let mut cancels: usize = 0;
    for owed in run.owed.clone() {
        let position = steps.iter().position(|step| step.name == owed.name);
        let of_its_edit = steps.iter().position(|step| mended::edit_of(&owed.name) == Some(&step.name));
        match (compiled(draft.spec, &owed), position) {
            (Ok(copy), Some(position)) => steps[position] = copy,
            // Only `cancelScaleDown` is owed without `always`. The member must be back before anything else is undone.
            (Ok(copy), None) if !owed.always => {
                steps.insert(cancels, copy);
                cancels += 1;
            }
            (Ok(copy), None) => steps.insert(of_its_edit.map_or(steps.len(), |edit| edit + 1), copy),
            (Err(_), _) if draft.is_skipped(&scope.skips, &owed.name) => {
                draft.used_skips.push((scope.skips.clone(), owed.name.clone()));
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
        progress => mended::explain(progress, &refusals),
    }
}

/// Stops or awaits the attempts at these hooks, and then forgets that they have started:
/// `[attempts-end-with-their-pod]`.
pub fn end_attempts(
    draft: &mut Draft,
    scope: &HookScope,
    run: &mut HookRun,
    is_meant: impl Fn(&str) -> bool,
) -> Result<(), Reason> {
    let mut meant: Vec<Started> = run.started.extract_if(.., |started| is_meant(&started.step)).collect();
    meant.retain(|started| !has_ended(draft, scope, run, started));
    let Some(first) = meant.first() else { return Ok(()) };
    let waiting = Reason::HookRunning { hook: first.step.clone(), slot: scope.slot.clone(), error: None };
    run.started.extend(meant);
    Err(waiting)
}

/// A pod that has yet to leave in a scale-down may get its slot back. Any other is gone for good.
fn drop_those_for_the_subject(draft: &mut Draft, scope: &HookScope, run: &mut HookRun) {
    let mut departing = scope.targets.iter().flat_map(|target| &target.departing);
    if departing.any(|pod| scope.slot.as_ref() == Some(&pod.name)) {
        return;
    }
    for owed in run.owed.clone() {
        if !compiled(draft.spec, &owed).is_ok_and(|step| step.acts_on_the_subject()) {
            continue;
        }
        let slot = scope.slot.as_deref().unwrap_or_default();
        // A scale-down always ends so, and that is nothing to warn of.
        let is_unexpected = scope.cause.answers().expects_replacement;
        if is_unexpected && !scale_down::cancel::keep_for_its_return(draft, slot, &owed, &run.variables) {
            hooks::pass_over(draft, run, &owed.name, "its pod's slot is gone".to_owned());
        } else {
            hooks::finish(draft, run, &owed.name);
        }
    }
}

/// A copy needs compiling only if the policy no longer has that very hook.
fn compiled(spec: &CompiledPolicy, owed: &api::Step) -> Result<Arc<Step>, SpecError> {
    match spec.steps().find(|step| step.source == *owed) {
        Some(step) => Ok(step.clone()),
        None => compile_stored_step(owed).map(Arc::new),
    }
}

/// Stops the hook's Job if it has one, and keeps what it has captured.
fn has_ended(draft: &mut Draft, scope: &HookScope, run: &mut HookRun, started: &Started) -> bool {
    let key = hooks::key(scope.slot.as_deref(), started);
    if let Some(result) = draft.observations.results.get(&key) {
        hooks::keep_captures(draft.spec, run, &result.value.captured);
    }
    if started.job.as_ref().is_some_and(|job| !job_is_stopped(draft, job, ANY_AGE)) {
        return false;
    }
    !draft.observations.running.contains(&key) && !may_land_from_an_earlier_process(draft, run, started)
}

/// Stops the Job, unless that was done within `good_for`.
pub fn job_is_stopped(draft: &mut Draft, job: &str, good_for: SignedDuration) -> bool {
    let build = |draft: &Draft| (Task::StopJob(job.to_owned()), StepScope::new(draft, &[], None, &Variables::new()));
    draft.request_step(&format!("stop/{job}"), good_for, build).is_some_and(|result| !result.inconclusive)
}

/// A request that an earlier process has sent may be carried out for its whole timeout.
fn may_land_from_an_earlier_process(draft: &mut Draft, run: &HookRun, started: &Started) -> bool {
    let took_over_at = draft.observations.sightings.began_at().unwrap_or(draft.now);
    let step = draft.spec.steps().find(|step| step.name == started.step);
    let is_a_request = started.job.is_none() && step.is_none_or(|step| matches!(step.action, Action::Check(_)));
    if run.owed.is_empty() || took_over_at <= started.at.0 || !is_a_request {
        return false;
    }
    // The status does not say when a hook that had failed was last tried.
    let sent_by = if started.error.is_some() { took_over_at } else { started.at.0 };
    let timeout = step.map_or(DEFAULT_TIMEOUT, |step| step.timeout);
    let lands_by = after(sent_by, timeout.try_into().unwrap_or_default());
    draft.wake_at(lands_by);
    draft.now < lands_by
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
