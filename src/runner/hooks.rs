//! Makes one attempt at a hook. The planner decides whether there will be another.
//!
//! An attempt looks at `whenRole` and `until` to see whether anything is left to do, runs the action, and then polls
//! for the outcome. An earlier attempt may have done part of the work: `[hook-runs-at-least-once]`.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::context::StepContext;
use super::error::{StepError, failure};
use super::job::HookJob;
use super::poll::Pauses;
use super::roles::Unclear;
use crate::api::Pods;
use crate::plan::{Findings, FirstMove, StepFailure};
use crate::policy::{Action, DEFAULT_TIMEOUT, Step};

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

/// What one look has found, and why that is not the hook's outcome.
struct Look {
    findings: Findings,
    shortfall: StepError,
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
        // `until` may name the successor, and a Job is given every variable. That there is no successor is an error
        // only if the action has to run.
        let needs_successor = step.names_the_successor();
        let had_successor = self.successor_name().is_some();
        let mut successor_choice = Ok(());
        if (needs_successor || job.is_some()) && !had_successor && self.scope.subject.is_some() {
            successor_choice = self.choose_successor().await;
        }
        if !resumes_job {
            let Look { findings, shortfall } = self.look(attempt).await;
            match findings.first_move(step) {
                FirstMove::Pass => {
                    self.warn_if_excused(attempt, findings);
                    return Ok(());
                }
                FirstMove::Poll => return self.poll_for_the_outcome(attempt).await,
                FirstMove::Fail => return Err(shortfall),
                FirstMove::Send => {}
            }
        }
        if needs_successor {
            successor_choice?;
            // The pod that was chosen earlier may no longer qualify.
            if had_successor && before_pod && !resumes_job {
                self.choose_successor().await?;
            }
        }

        // `[hand-overs-are-confirmed]` A request that has failed or timed out may still take effect.
        match self.run_action(step, job).await {
            sent if !step.ends_by_its_outcome() => sent,
            Ok(()) => self.poll_for_the_outcome(attempt).await,
            Err(error) if error.has_sent_nothing() && !goes_to_several_pods(step) => Err(error),
            Err(error) => self.poll_for_the_outcome(attempt).await.map_err(|_| error),
        }
    }

    /// Reads `until`, and then the roles that the hook depends on.
    async fn look(&mut self, HookAttempt { step, before_pod, .. }: HookAttempt<'_>) -> Look {
        let until = self.until_holds(step).await;
        let until_holds = until.as_ref().map(Result::is_ok);
        let mut findings = Findings { subject_has_role: Some(true), another_has_role: false, until_holds };
        let until_error = until.and_then(Result::err).map(|error| StepError::Until(Box::new(error)));
        let (Some(wanted), Some(subject), true) = (&step.when_role, self.scope.subject, before_pod) else {
            return Look { findings, shortfall: until_error.unwrap_or(StepError::NoAction) };
        };

        let role = self.role_of(subject).await;
        findings.subject_has_role = role.as_ref().ok().map(|role| role.as_ref() == Some(wanted));
        if step.hand_over && findings.subject_has_role == Some(false) {
            let mut others = self.pods_where(|pod| pod.member.ready);
            others.retain(|index| *index != subject);
            findings.another_has_role = self.narrow_to_role(others, Some(wanted), Unclear::PassOver).await.is_ok();
        }
        let shortfall = match (role, until_error) {
            (Err(error), _) => StepError::SubjectRole(error),
            (_, Some(error)) => error,
            _ if findings.subject_has_role == Some(true) => StepError::KeepsRole(wanted.clone()),
            _ => StepError::NobodyTookRole(wanted.clone()),
        };
        Look { findings, shortfall }
    }

    /// `None` if the hook has no `until`.
    pub async fn until_holds(&mut self, step: &Step) -> Option<Result<(), StepError>> {
        let until = step.until.as_ref()?;
        Some(self.run_check(&until.check, until.timeout).await)
    }

    /// Such an `until` may be true of any pod at any time, and then the hook is never sent.
    fn warn_if_excused(&mut self, HookAttempt { step, before_pod, .. }: HookAttempt<'_>, findings: Findings) {
        if let Some(role) = step.when_role.as_ref().filter(|_| before_pod && findings.subject_has_role == Some(true)) {
            let why = format!(
                "its until held before it was sent, and the pod is still {role}; set handOver if it should move that role"
            );
            self.result.warnings.push(failure(&step.name, why));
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

    async fn poll_for_the_outcome(&mut self, attempt: HookAttempt<'_>) -> Result<(), StepError> {
        let step = attempt.step;
        let own_timeout = if attempt.job_name.is_some() { DEFAULT_TIMEOUT } else { step.timeout };
        let deadline = Instant::now() + step.until.as_ref().map_or(own_timeout, |until| until.timeout);
        let depends_on_roles = step.hand_over || step.until.as_ref().is_some_and(|until| until.check.role.is_some());
        let mut pauses = Pauses::between(SHORTEST_POLL, LONGEST_POLL);
        loop {
            // Only a hand-over ends by the subject's role.
            let look = self.look(HookAttempt { before_pod: step.hand_over, ..attempt }).await;
            if look.findings.show_the_outcome(step) {
                return Ok(());
            }
            let subject_has_gone = self.scope.subject.is_some_and(|subject| self.pods[subject].pod.is_none());
            if Instant::now() >= deadline || (attempt.before_pod && subject_has_gone) {
                return Err(look.shortfall);
            }
            sleep(pauses.next_pause()).await;
            // The hook may have moved the role, and its label, to another pod. A read that fails must not cut the
            // wait short, or the hook would be sent again.
            if depends_on_roles {
                _ = self.read_pods_again().await;
            }
        }
    }
}

/// One pod's error then says nothing of what the others have got.
fn goes_to_several_pods(step: &Step) -> bool {
    matches!(&step.action, Action::Check(check) if matches!(check.pods, Some(Pods::All | Pods::Others)))
}
