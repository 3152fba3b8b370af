//! Makes one attempt at a hook. The planner decides whether there will be another.
//!
//! An attempt looks at `whenRole` and `until` to see whether anything is left to do, runs the action, and then polls
//! `until`. `[hook-runs-at-least-once]` An earlier attempt may have done part of the work.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::context::{StepContext, needs_successor};
use super::error::{StepError, failure};
use super::job::HookJob;
use super::poll::Pauses;
use crate::plan::StepFailure;
use crate::policy::{Action, Step, Until};

const SHORTEST_POLL: Duration = Duration::from_millis(50);
const LONGEST_POLL: Duration = Duration::from_secs(1);

/// The fields of a `Task::Hook`.
#[derive(Clone, Copy)]
pub struct HookAttempt<'a> {
    pub step: &'a Step,
    /// The hook is one of `beforePod`, so the subject is still the old pod.
    pub before_pod: bool,
    pub job_name: Option<&'a str>,
}

impl StepContext<'_> {
    pub async fn run_hook(&mut self, attempt: HookAttempt<'_>) -> Result<(), StepFailure> {
        let outcome = self.attempt_hook(attempt).await;
        self.record_attempt(attempt.step, &outcome);
        outcome.map_err(|error| failure(&attempt.step.name, error))
    }

    async fn attempt_hook(&mut self, attempt: HookAttempt<'_>) -> Result<(), StepError> {
        let HookAttempt { step, before_pod, job_name } = attempt;
        let namespace = &self.scope.policy.namespace;
        let job = job_name.map(|name| HookJob { runner: self.runner, namespace, name, timeout: step.timeout });
        // A Job that was started is seen to its end, whatever it has brought about so far.
        let resumes_job = match &job {
            Some(job) => job.exists().await?,
            None => false,
        };
        if before_pod && !resumes_job && self.subject_lacks_role(step).await? {
            return Ok(());
        }

        // `until` may name the successor, and a Job is given every variable. That there is no successor is an error
        // only if the action has to run.
        let needs_successor = needs_successor(step);
        let had_successor = self.successor_name().is_some();
        let mut successor_choice = Ok(());
        if (needs_successor || job.is_some()) && !had_successor && self.scope.subject.is_some() {
            successor_choice = self.choose_successor().await;
        }
        if !resumes_job && self.is_already_done(step).await {
            return Ok(());
        }
        if needs_successor {
            successor_choice?;
            // The pod that was chosen earlier may no longer qualify.
            if had_successor && before_pod {
                self.choose_successor().await?;
            }
        }

        self.run_action(step, job).await?;
        match &step.until {
            Some(until) => self.poll_until(until).await,
            None => Ok(()),
        }
    }

    /// Whether the hook has a `whenRole` that the subject does not have just now.
    async fn subject_lacks_role(&self, step: &Step) -> Result<bool, StepError> {
        let Some(wanted) = &step.when_role else { return Ok(false) };
        let Some(subject) = self.scope.subject else { return Ok(false) };
        let role = self.role_of(subject).await.map_err(StepError::SubjectRole)?;
        Ok(role.as_ref() != Some(wanted))
    }

    async fn is_already_done(&mut self, step: &Step) -> bool {
        match &step.until {
            Some(until) => self.run_check(&until.check, until.timeout).await.is_ok(),
            None => false,
        }
    }

    async fn run_action(&mut self, step: &Step, job: Option<HookJob<'_>>) -> Result<(), StepError> {
        match (&step.action, job) {
            (Action::Check(check), _) => self.run_check(check, step.timeout).await,
            (Action::Job { cron_job }, Some(job)) => {
                let outcome = job.run(cron_job, &self.variables).await;
                self.result.job_ended = match &outcome {
                    Ok(()) => true,
                    Err(error) => error.job_has_ended(),
                };
                Ok(outcome?)
            }
            // The planner names every Job and waits out a hook's delay itself, and only gates have `anyOf`.
            (Action::Job { .. }, None) | (Action::Delay(_) | Action::AnyOf(_), _) => Err(StepError::NoAction),
        }
    }

    async fn poll_until(&mut self, until: &Until) -> Result<(), StepError> {
        let deadline = Instant::now() + until.timeout;
        let mut pauses = Pauses::between(SHORTEST_POLL, LONGEST_POLL);
        while let Err(error) = self.run_check(&until.check, until.timeout).await {
            if Instant::now() >= deadline {
                return Err(StepError::Until(Box::new(error)));
            }
            sleep(pauses.next_pause()).await;
            // The hook may have moved the role, and its label, to another pod.
            if until.check.role.is_some() {
                self.read_pods_again().await?;
            }
        }
        Ok(())
    }
}
