//! Runs a list of hooks, one attempt at a time, with its progress in the status (rules 4 and 5).

use jiff::SignedDuration;

use super::question::{StepScope, Task};
use super::{digest, is_skipped};
use crate::api::{DurationText, HookFailure, HookRun, SetKind, Started, Step, Time};
use crate::backoff::after;
use crate::plan::slots::{Place, Target};
use crate::plan::{Action, Draft, Milestone, Reason, Refusal, Settings};

const PAUSE_BETWEEN_JOBS: SignedDuration = SignedDuration::from_secs(10);
/// After a before-hook has missed its deadline and its turn has been cleaned up.
const PAUSE_BETWEEN_TRIES: SignedDuration = SignedDuration::from_secs(10);

/// Whose hooks these are.
pub struct Scope<'s> {
    pub settings: &'s Settings<'s>,
    pub targets: &'s [Target<'s>],
    /// None for the rollout's.
    pub slot: Option<&'s str>,
    /// None also if the slot is gone.
    pub subject: Option<Place>,
    pub role: Option<&'s str>,
}

#[derive(Debug, PartialEq)]
pub enum Progress {
    Done,
    /// `HookRunning`.
    Running(Reason),
    /// `HookFailed`: past its deadline.
    Failed(Reason),
}

pub fn digest_of(settings: &Settings) -> String {
    settings.hooks_digest.clone()
}

/// The run that a first before-hook starts. From here on, the `always` hooks among `after` are owed.
pub fn open_run(settings: &Settings, after: &[Step], role: Option<&str>) -> HookRun {
    let owed = after.iter().filter(|step| step.always && applies(step, role)).cloned().collect();
    HookRun { digest: digest_of(settings), owed, ..HookRun::default() }
}

fn applies(step: &Step, role: Option<&str>) -> bool {
    step.when_role.as_deref().is_none_or(|wanted| role == Some(wanted))
}

fn key(slot: Option<&str>, started: &Started) -> String {
    format!(
        "hook/{}/{}/{}/{}",
        slot.unwrap_or_default(),
        started.step,
        started.at.0,
        started.job.as_deref().unwrap_or_default()
    )
}

/// A hook's answer is kept until the status has it, whatever a plan in between came to.
pub fn keep_answers(draft: &mut Draft) {
    for status in [&draft.snapshot.policy.status, &draft.status] {
        let of_turns = status.turns.iter().map(|turn| (Some(turn.slot.as_str()), &turn.hooks));
        for (slot, run) in of_turns.chain(status.rollout_hooks.iter().map(|rollout| (None, &rollout.hooks))) {
            draft.wanted.extend(run.started.iter().map(|started| key(slot, started)));
        }
    }
}

pub fn run_before(draft: &mut Draft, scope: &Scope, run: &mut HookRun, steps: &[Step]) -> Progress {
    let progress = run_list(draft, scope, run, steps, true);
    if let Progress::Failed(Reason::HookFailed { hook, slot, error }) = &progress {
        draft.status.hook_failure =
            Some(HookFailure { step: hook.clone(), slot: slot.clone(), error: error.clone(), at: Time(draft.now) });
    }
    progress
}

/// An owed copy takes the place of the hook of its name, and runs last if that was edited away.
pub fn run_after(draft: &mut Draft, scope: &Scope, run: &mut HookRun, steps: &[Step]) -> Progress {
    let copy = |step: &Step| run.owed.iter().find(|owed| owed.name == step.name).unwrap_or(step).clone();
    let lost = run.owed.iter().filter(|owed| steps.iter().all(|step| step.name != owed.name)).cloned();
    let steps: Vec<Step> = steps.iter().map(copy).chain(lost).collect();
    run_list(draft, scope, run, &steps, false)
}

/// Only what is owed. It first lets any other hook end, which could else land after its own undoing.
pub fn clean_up(draft: &mut Draft, scope: &Scope, run: &mut HookRun) -> Progress {
    let mut others = std::mem::take(&mut run.started);
    run.started.extend(others.extract_if(.., |started| run.owed.iter().any(|owed| owed.name == started.step)));
    others.retain(|started| !has_ended(draft, scope, run, started));
    if let Some(first) = others.first() {
        let reason = Reason::HookRunning { hook: first.step.clone(), slot: scope.slot.map(str::to_owned), error: None };
        run.started.extend(others);
        return Progress::Running(reason);
    }
    let nobody_to_wait_for =
        draft.snapshot.policy.deleting || scope.targets.is_empty() || (scope.slot.is_some() && scope.subject.is_none());
    match run_after(draft, scope, run, &[]) {
        Progress::Failed(Reason::HookFailed { hook, error, .. }) if nobody_to_wait_for => {
            let dropped = run.started.iter().find(|started| started.step == hook).map(|it| key(scope.slot, it));
            draft.actions.retain(|action| !matches!(action, Action::Ask(ask) if Some(&ask.key) == dropped.as_ref()));
            pass_over(draft, run, &hook, format!("it missed its deadline, and its policy or pod is gone: {error}"));
            draft.plan_again();
            if run.owed.is_empty() {
                Progress::Done
            } else {
                Progress::Running(Reason::HookRunning { hook, slot: None, error: Some(error) })
            }
        }
        progress => progress,
    }
}

/// The other hooks are about a pod that now goes, so none that this plan has asked for is sent.
pub fn keep_only_clean_up(draft: &mut Draft, slot: &str, run: &mut HookRun) {
    for dropped in run.started.extract_if(.., |started| run.owed.iter().all(|owed| owed.name != started.step)) {
        let key = key(Some(slot), &dropped);
        draft.actions.retain(|action| !matches!(action, Action::Ask(question) if question.key == key));
    }
}

fn has_ended(draft: &mut Draft, scope: &Scope, run: &mut HookRun, started: &Started) -> bool {
    let key = key(scope.slot, started);
    if let Some(answer) = draft.answers.replies.get(&key) {
        run.variables.extend(answer.value.captured.clone());
    }
    let stopped = started.job.as_ref().is_none_or(|job| {
        let question = |draft: &Draft| (Task::StopJob(job.clone()), StepScope::new(draft, &[], None, &run.variables));
        draft.inquire(&format!("stop/{job}"), SignedDuration::MAX, question).is_some()
    });
    stopped && !draft.answers.asking.contains(&key)
}

pub fn run_list(draft: &mut Draft, scope: &Scope, run: &mut HookRun, steps: &[Step], before: bool) -> Progress {
    let mut failed: Option<Progress> = None;
    for step in steps {
        // Past a hook that has failed for good, only clean-up goes on.
        if run.done.contains(&step.name) || (failed.is_some() && !step.always) {
            continue;
        }
        match run_one(draft, scope, run, step, before) {
            Progress::Done => {}
            Progress::Running(reason) => return failed.unwrap_or(Progress::Running(reason)),
            failure => _ = failed.get_or_insert(failure),
        }
    }
    failed.unwrap_or(Progress::Done)
}

fn run_one(draft: &mut Draft, scope: &Scope, run: &mut HookRun, step: &Step, before: bool) -> Progress {
    // Before the removal a role is read again for each attempt, which a delay does not have.
    let ruled_out = (!before || step.delay.is_some()) && !applies(step, scope.role);
    if ruled_out || is_skipped(draft, &step.name) {
        return finish(draft, run, &step.name);
    }
    if let Some(name) = never_captured(draft, scope, run, step).filter(|_| !before) {
        return pass_over(draft, run, &step.name, format!("$({name}) was never captured"));
    }
    let position = run.started.iter().position(|started| started.step == step.name).unwrap_or_else(|| {
        run.started.push(Started {
            step: step.name.clone(),
            at: Time(draft.now),
            job: job_name(draft, scope, step),
            error: None,
        });
        run.started.len() - 1
    });
    let span = |duration: &Option<DurationText>| duration.as_ref().and_then(|duration| duration.parse("").ok());
    let (began, slot) = (run.started[position].at.0, scope.slot.map(str::to_owned));
    if let Some(delay) = span(&step.delay) {
        let waiting = Progress::Running(Reason::HookRunning { hook: step.name.clone(), slot, error: None });
        return if draft.reached(after(began, delay)) { finish(draft, run, &step.name) } else { waiting };
    }
    if let Some(answer) = draft.answers.replies.get(&key(scope.slot, &run.started[position])) {
        run.variables.extend(answer.value.captured.clone());
        match &answer.value.failure {
            None => return finish(draft, run, &step.name),
            Some(failure) if step.optional => return pass_over(draft, run, &step.name, failure.error.clone()),
            Some(failure) => run.started[position].error = Some(failure.error.clone()),
        }
    }
    let overdue = draft.reached(after(began, span(&step.deadline).unwrap_or(scope.settings.progress_deadline)));
    let error = run.started[position].error.clone();
    let unanswered = || "it has not finished".to_owned();
    if overdue && step.optional {
        return pass_over(draft, run, &step.name, error.unwrap_or_else(unanswered));
    }
    // Clean-up gets its attempt even if no process ran until after its deadline.
    let overdue = overdue
        && (before || error.is_some() || draft.answers.asking.contains(&key(scope.slot, &run.started[position])));
    if !(overdue && before) {
        attempt(draft, scope, run, position, step, before);
    }
    match overdue {
        true => Progress::Failed(Reason::HookFailed {
            hook: step.name.clone(),
            slot,
            error: error.unwrap_or_else(unanswered),
        }),
        false => Progress::Running(Reason::HookRunning { hook: step.name.clone(), slot, error }),
    }
}

fn attempt(draft: &mut Draft, scope: &Scope, run: &mut HookRun, position: usize, step: &Step, before: bool) {
    // Nothing is done that needs undoing until the finalizer makes sure of the undoing.
    if before && !run.owed.is_empty() && !draft.snapshot.policy.has_finalizer() {
        return;
    }
    let started = &mut run.started[position];
    if let Some(ended) = draft.answers.replies.get(&key(scope.slot, started)).filter(|answer| answer.value.job_ended) {
        if !draft.reached(after(ended.at, PAUSE_BETWEEN_JOBS)) {
            return;
        }
        started.job = job_name(draft, scope, step);
    }
    let task = Task::Hook {
        step: crate::policy::compile_stored_step(step).unwrap().into(),
        before_pod: before && scope.slot.is_some(),
        job: started.job.clone(),
    };
    draft.inquire(&key(scope.slot, started), SignedDuration::MAX, |draft| {
        let mut stage = StepScope::new(draft, scope.targets, scope.subject, &run.variables);
        // The slot may be gone, and its clean-up still needs its name.
        if let Some(slot) = scope.slot.filter(|_| scope.subject.is_none()) {
            let node = (stage.policy.kind() == SetKind::DaemonSet).then_some("NODE_NAME");
            stage.captured.extend(node.into_iter().chain(["POD_NAME"]).map(|name| (name.to_owned(), slot.to_owned())));
        }
        (task, stage)
    });
}

/// It is stored before the Job is created, so that a new process finds the Job again.
fn job_name(draft: &Draft, scope: &Scope, step: &Step) -> Option<String> {
    let unique = digest(&format!("{}/{:?}/{}/{}", draft.snapshot.policy.uid, scope.slot, step.name, draft.now));
    step.job.as_ref().map(|job| format!("{}-{unique}", job.from_cron_job))
}

/// A hook that would restore what was never saved, as after a broken pod, has nothing to do.
fn never_captured(draft: &Draft, scope: &Scope, run: &HookRun, step: &Step) -> Option<String> {
    let mut names = scope
        .settings
        .spec
        .steps()
        .flat_map(Step::checks)
        .flat_map(|check| check.readings())
        .flat_map(|reading| reading.capture.keys());
    let in_rollout = |name: &String| {
        draft.status.rollout_hooks.as_ref().is_some_and(|rollout| rollout.hooks.variables.contains_key(name))
    };
    names.find(|name| !run.variables.contains_key(*name) && !in_rollout(name) && step.mentions(name)).cloned()
}

fn finish(draft: &mut Draft, run: &mut HookRun, step: &str) -> Progress {
    run.started.retain(|started| started.step != step);
    run.owed.retain(|owed| owed.name != step);
    run.done.push(step.to_owned());
    draft.status.hook_failure.take_if(|failure| failure.step == step);
    Progress::Done
}

fn pass_over(draft: &mut Draft, run: &mut HookRun, step: &str, why: String) -> Progress {
    draft.milestones.push(Milestone::StepPassedOver { step: step.to_owned(), why });
    finish(draft, run, step)
}

/// Rule 4: the stall that a before-hook's missed deadline has left.
pub fn earlier_failure(draft: &Draft) -> Option<Reason> {
    let HookFailure { step, slot, error, .. } = draft.status.hook_failure.clone()?;
    Some(Reason::HookFailed { hook: step, slot, error })
}

pub fn may_try_again(draft: &mut Draft) -> Result<(), Reason> {
    let Some(failure) = draft.status.hook_failure.clone() else { return Ok(()) };
    let now = is_skipped(draft, &failure.step) || draft.reached(after(failure.at.0, PAUSE_BETWEEN_TRIES));
    earlier_failure(draft).filter(|_| !now).map_or(Ok(()), Err)
}

/// Rule 5: a finalizer is held only while clean-up is owed. Gives the reason if it can't be set.
pub fn keep_finalizer(draft: &mut Draft) -> Option<Reason> {
    let (policy, owed) = (&draft.snapshot.policy, draft.status.owes_clean_up());
    if owed == policy.has_finalizer() || (owed && policy.deleting) || policy.is_implied() {
        return None;
    }
    let failure = draft.answers.finalizers.get(&policy.uid);
    if failure.is_none_or(|failure| draft.reached(failure.retry_at(PAUSE_BETWEEN_TRIES))) {
        draft.actions.push(Action::Finalizer(owed));
    }
    match &failure?.value {
        Refusal::Forbidden(access) => Some(Reason::Forbidden(access.clone())),
        Refusal::Other(_) => None,
    }
}
