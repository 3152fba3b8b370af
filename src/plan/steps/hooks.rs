//! Runs a list of hooks, one attempt at a time. The status says that a hook has started before it is tried, and that it
//! is done once it has succeeded: `[hook-runs-at-least-once]`.

use std::sync::Arc;

use jiff::SignedDuration;

use super::request::{ANY_AGE, StepScope, Task};
use super::skips::SkipScope;
use super::{clean_up, gates};
use crate::api::{Cause, HookFailure, HookRun, SetKind, Started, Time, Turn, Variables};
use crate::backoff::after;
use crate::model::ordinal_in;
use crate::plan::slots::{Place, Route, all_slots};
use crate::plan::{Draft, Milestone, Reason, Slot, Target};
use crate::policy::{self, CompiledPolicy, Step, digest};

const PAUSE_BETWEEN_JOBS: SignedDuration = SignedDuration::from_secs(10);
/// After a before-hook has missed its deadline and its turn has been cleaned up.
const PAUSE_BETWEEN_TRIES: SignedDuration = SignedDuration::from_secs(10);

/// Whose hooks these are: one turn's, or the rollout's.
pub struct HookScope<'s> {
    pub targets: &'s [Target<'s>],
    /// `None` for the rollout's.
    pub slot: Option<String>,
    /// `None` also if the slot is gone.
    pub subject: Option<Place>,
    /// The role that its turn has on record.
    pub role: Option<String>,
    pub cause: Cause,
    pub skips: SkipScope,
}

/// How far a hook, or a list of them, has come.
#[derive(Debug, PartialEq)]
pub enum Progress {
    Done,
    /// With the reason `HookRunning`.
    Running(Reason),
    /// With the reason `HookFailed`: it is past its deadline.
    Failed(Reason),
}

/// On which side of the removal a hook runs.
#[derive(Clone, Copy, PartialEq)]
enum Side {
    /// It is not tried again past its deadline, since its turn is given up.
    Before,
    /// It is tried until it passes.
    After,
}

impl<'s> HookScope<'s> {
    /// `place` is that of its slot, if it has one.
    pub fn of_turn(targets: &'s [Target<'s>], place: Option<Place>, turn: &Turn) -> Self {
        Self {
            targets,
            slot: Some(turn.slot.clone()),
            subject: place.filter(|place| !targets[*place].has_departed()),
            role: turn.role.clone(),
            cause: turn.cause,
            skips: SkipScope::of_turn(turn),
        }
    }

    pub fn running(&self, hook: &str, error: Option<String>) -> Progress {
        Progress::Running(Reason::HookRunning { hook: hook.to_owned(), slot: self.slot.clone(), error })
    }

    pub fn failed(&self, hook: &str, error: String) -> Progress {
        Progress::Failed(Reason::HookFailed { hook: hook.to_owned(), slot: self.slot.clone(), error })
    }
}

/// The run that a first before-hook starts. From here on, the `always` hooks among `after_hooks` are owed.
pub fn open_run(spec: &CompiledPolicy, after_hooks: &[Arc<Step>], role: Option<&str>) -> HookRun {
    let owed = after_hooks.iter().filter(|step| step.always && applies(spec, step, role));
    HookRun {
        digest: spec.hooks_digest.clone(),
        owed: owed.map(|step| step.source.clone()).collect(),
        ..HookRun::default()
    }
}

/// Whether an after-hook runs, unless it is owed. One that undoes the hooks of a role is owed once those start.
fn applies(spec: &CompiledPolicy, step: &Step, role: Option<&str>) -> bool {
    let Some(wanted) = step.when_role.as_deref() else { return true };
    role == Some(wanted) && !(step.always && spec.has_hook_for(wanted))
}

/// The key of the attempts at a hook that has started.
pub fn key(slot: Option<&str>, started: &Started) -> String {
    let job = started.job.as_deref().unwrap_or_default();
    format!("hook/{}/{}/{}/{job}", slot.unwrap_or_default(), started.step, started.at.0)
}

/// A hook's result is kept until the stored status has it, whatever a plan in between came to.
pub fn keep_results(draft: &mut Draft) {
    for status in [&draft.snapshot.policy.status, &draft.status] {
        for turn in &status.turns {
            draft.wanted.extend(turn.hooks.started.iter().map(|started| key(Some(&turn.slot), started)));
        }
        for arrival in status.arrivals() {
            draft.wanted.extend(arrival.hooks.started.iter().map(|started| key(Some(&arrival.slot), started)));
        }
        if let Some(rollout) = &status.rollout_hooks {
            draft.wanted.extend(rollout.hooks.started.iter().map(|started| key(None, started)));
        }
    }
}

/// Runs hooks that come before a removal. One that misses its deadline stalls the policy until a later try passes.
pub fn run_before(draft: &mut Draft, scope: &HookScope, run: &mut HookRun, steps: &[Arc<Step>]) -> Progress {
    let progress = run_list(draft, scope, run, steps, Side::Before);
    if let Progress::Failed(Reason::HookFailed { hook, slot, error }) = &progress {
        draft.status.hook_failure = Some(HookFailure {
            step: hook.clone(),
            slot: slot.clone(),
            cause: scope.cause,
            error: error.clone(),
            at: Time(draft.now),
        });
    }
    progress
}

/// Runs hooks that come after a removal.
pub fn run_after(draft: &mut Draft, scope: &HookScope, run: &mut HookRun, steps: &[Arc<Step>]) -> Progress {
    run_list(draft, scope, run, steps, Side::After)
}

fn run_list(draft: &mut Draft, scope: &HookScope, run: &mut HookRun, steps: &[Arc<Step>], side: Side) -> Progress {
    let mut first_failure: Option<Progress> = None;
    for step in steps {
        // Past a hook that has failed for good, only clean-up goes on.
        if run.done.contains(&step.name) || (first_failure.is_some() && !step.always) {
            continue;
        }
        match run_one(draft, scope, run, step, side) {
            Progress::Done => {}
            running @ Progress::Running(_) => return first_failure.unwrap_or(running),
            failed @ Progress::Failed(_) => first_failure = first_failure.or(Some(failed)),
        }
    }
    first_failure.unwrap_or(Progress::Done)
}

fn run_one(draft: &mut Draft, scope: &HookScope, run: &mut HookRun, step: &Arc<Step>, side: Side) -> Progress {
    if side == Side::After && !run.owes(&step.name) && !applies(draft.spec, step, scope.role.as_deref()) {
        return Progress::Done;
    }
    if draft.is_skipped(&scope.skips, &step.name) {
        return skip(draft, scope, run, step, side);
    }
    if side == Side::After
        && let Some(name) = never_captured(draft, run, step)
    {
        return pass_over(draft, run, &step.name, format!("$({name}) was never captured"));
    }

    let position = start(draft, scope.slot.as_deref(), run, step);
    let began = run.started[position].at.0;
    if let policy::Action::Delay(delay) = step.action {
        let ends = after(began, delay);
        draft.wake_at(ends);
        return if draft.now >= ends { finish(draft, run, &step.name) } else { scope.running(&step.name, None) };
    }

    let key = key(scope.slot.as_deref(), &run.started[position]);
    if let Some(result) = draft.observations.results.get(&key) {
        keep_captures(draft.spec, run, &result.value.captured);
        match &result.value.failure {
            None => {
                gates::report_warnings(draft, &result.value);
                return finish(draft, run, &step.name);
            }
            Some(failure) if step.optional => return pass_over(draft, run, &step.name, failure.error.clone()),
            Some(failure) => run.started[position].error = Some(failure.error.clone()),
        }
    }

    let deadline = after(began, step.deadline.as_ref().unwrap_or(&draft.spec.progress_deadline).duration);
    draft.wake_at(deadline);
    let overdue = draft.now >= deadline;
    let error = run.started[position].error.clone();
    let why = error.clone().unwrap_or_else(|| why_unfinished(draft).to_owned());
    if overdue && step.optional {
        return let_go(draft, scope, run, step, side).unwrap_or_else(|| pass_over(draft, run, &step.name, why));
    }
    if overdue && side == Side::Before {
        return scope.failed(&step.name, why);
    }
    // Clean-up gets its attempt even if no process ran until after its deadline.
    let was_attempted = error.is_some() || draft.observations.running.contains(&key);
    attempt(draft, scope, run, position, step, side);
    if overdue && was_attempted { scope.failed(&step.name, why) } else { scope.running(&step.name, error) }
}

fn skip(draft: &mut Draft, scope: &HookScope, run: &mut HookRun, step: &Step, side: Side) -> Progress {
    draft.used_skips.push((scope.skips.clone(), step.name.clone()));
    match let_go(draft, scope, run, step, side) {
        Some(waiting) => waiting,
        None if run.owes(&step.name) => pass_over(draft, run, &step.name, "it was owed, and is skipped".to_owned()),
        None => finish(draft, run, &step.name),
    }
}

/// Ends the attempt at a hook that nothing waits for any more. `Some` while that takes time.
///
/// A Job is stopped. A request is awaited only if it could land after its own undoing.
fn let_go(draft: &mut Draft, scope: &HookScope, run: &mut HookRun, step: &Step, side: Side) -> Option<Progress> {
    let has_a_job = matches!(step.action, policy::Action::Job { .. });
    if !has_a_job && (side == Side::After || run.owed.is_empty()) {
        return None;
    }
    clean_up::end_attempts(draft, scope, run, |hook| hook == step.name).err().map(Progress::Running)
}

fn why_unfinished(draft: &Draft) -> &'static str {
    if draft.observations.api_slow_at.is_some() { "the API server answers too slowly" } else { "it has not finished" }
}

/// Puts the hook's start on record, unless it is. Gives its position in `run.started`.
pub fn start(draft: &Draft, slot: Option<&str>, run: &mut HookRun, step: &Step) -> usize {
    if let Some(position) = run.started.iter().position(|started| started.step == step.name) {
        return position;
    }
    let job = job_name(draft, slot, step);
    run.started.push(Started { step: step.name.clone(), at: Time(draft.now), job, error: None });
    run.started.len() - 1
}

fn attempt(draft: &mut Draft, scope: &HookScope, run: &mut HookRun, position: usize, step: &Arc<Step>, side: Side) {
    // Nothing is done that needs undoing until the finalizer makes sure of the undoing.
    if side == Side::Before && !run.owed.is_empty() && !draft.snapshot.policy.has_finalizer() {
        return;
    }
    let slot = scope.slot.as_deref();
    let started = &mut run.started[position];
    let last_attempt = draft.observations.results.get(&key(slot, started));
    if let Some(ended) = last_attempt.filter(|result| result.value.job_ended) {
        let next_job_at = after(ended.at, PAUSE_BETWEEN_JOBS);
        if draft.now < next_job_at {
            draft.wake_at(next_job_at);
            return;
        }
        started.job = job_name(draft, slot, step);
    }
    let before_pod = side == Side::Before && slot.is_some();
    let task = Task::Hook { step: step.clone(), before_pod, job: started.job.clone() };
    draft.request_step(&key(slot, started), ANY_AGE, |draft| {
        let mut step_scope = StepScope::new(draft, scope.targets, scope.subject, &run.variables);
        step_scope.cause = scope.cause;
        // The slot may be gone, and its clean-up still needs its name.
        if let Some(slot) = slot
            && scope.subject.is_none()
        {
            step_scope.captured.insert("POD_NAME".to_owned(), slot.to_owned());
            if step_scope.policy.kind() == SetKind::DaemonSet {
                step_scope.captured.insert("NODE_NAME".to_owned(), slot.to_owned());
            } else if let Some(ordinal) = ordinal_in(slot) {
                step_scope.captured.insert("POD_ORDINAL".to_owned(), ordinal.to_owned());
            }
        }
        (task, step_scope)
    });
}

/// It is stored before the Job is created, so that a new process finds the Job again.
fn job_name(draft: &Draft, slot: Option<&str>, step: &Step) -> Option<String> {
    let policy::Action::Job { cron_job } = &step.action else { return None };
    let unique = digest(&format!("{}/{slot:?}/{}/{}", draft.snapshot.policy.uid, step.name, draft.now));
    Some(format!("{cron_job}-{unique}"))
}

/// A hook that would restore what was never saved, as after a broken pod, has nothing to do.
pub(super) fn never_captured<'a>(draft: &Draft<'a>, run: &HookRun, step: &Step) -> Option<&'a String> {
    let of_the_rollout = draft.status.rollout_hooks.as_ref().map(|rollout| &rollout.hooks.variables);
    let has_a_value = |name: &str| {
        run.variables.contains_key(name) || of_the_rollout.is_some_and(|variables| variables.contains_key(name))
    };
    draft.spec.captured_names.iter().find(|name| !has_a_value(name) && step.mentions(name))
}

/// A value that a clean-up is to restore stays, even if its hook runs again and finds its own work.
pub fn keep_captures(spec: &CompiledPolicy, run: &mut HookRun, captured: &Variables) {
    for (name, value) in captured {
        let is_to_be_restored = || {
            let mut owed = spec.steps().filter(|step| run.owes(&step.name) && !run.has_started(&step.name));
            spec.captured_names.contains(name) && owed.any(|step| step.mentions(name))
        };
        if !run.variables.contains_key(name) || !is_to_be_restored() {
            run.variables.insert(name.clone(), value.clone());
        }
    }
}

/// Notes that a hook need not run again.
pub fn finish(draft: &mut Draft, run: &mut HookRun, step: &str) -> Progress {
    run.started.retain(|started| started.step != step);
    run.owed.retain(|owed| owed.name != step);
    run.done.push(step.to_owned());
    draft.status.hook_failure.take_if(|failure| failure.step == step);
    Progress::Done
}

/// Goes on without a hook, and tells of that.
pub fn pass_over(draft: &mut Draft, run: &mut HookRun, step: &str, why: String) -> Progress {
    draft.milestones.push(Milestone::StepPassedOver { step: step.to_owned(), why });
    finish(draft, run, step)
}

/// The stall that a before-hook's missed deadline has left.
pub fn earlier_failure(draft: &Draft) -> Option<Reason> {
    let HookFailure { step, slot, error, .. } = draft.status.hook_failure.clone()?;
    Some(Reason::HookFailed { hook: step, slot, error })
}

/// Ends that stall when no later try will come: the pods that it was about have gone, are held, or skip that hook.
pub fn forget_moot_failure(draft: &mut Draft, targets: &[Target]) {
    let Some(failure) = &draft.status.hook_failure else { return };
    let any_pod_will_do = failure.cause.answers().scheduled;
    let will_try = |slot: &Slot| {
        let is_due = slot.has_cause(failure.cause) && !slot.held();
        is_due && (any_pod_will_do || failure.slot.as_ref() == Some(&slot.name)) && !skips(draft, slot, failure)
    };
    if !all_slots(targets).any(will_try) {
        draft.status.hook_failure = None;
    }
}

fn skips(draft: &Draft, slot: &Slot, failure: &HookFailure) -> bool {
    let scope = if failure.slot.is_some() { SkipScope::of_slot(slot) } else { SkipScope::Rollout };
    draft.is_skipped(&scope, &failure.step)
}

/// Makes a pause between a missed deadline and the next turn, unless the hook has been skipped since.
pub fn may_try_again(draft: &mut Draft, next: &Slot) -> Result<(), Reason> {
    let Some(failure) = &draft.status.hook_failure else { return Ok(()) };
    if skips(draft, next, failure) {
        return Ok(());
    }
    // An earlier hook may have made the pod unready. That must not be its way around the one that has failed.
    let would_evade_it = failure.slot.as_ref() == Some(&next.name)
        && next.route() == Route::WithoutSteps
        && next.symptoms.runs
        && !next.symptoms.main_is_in_trouble();
    let next_try_at = after(failure.at.0, PAUSE_BETWEEN_TRIES);
    if draft.now >= next_try_at && !would_evade_it {
        return Ok(());
    }
    draft.wake_at(next_try_at);
    earlier_failure(draft).map_or(Ok(()), Err)
}
