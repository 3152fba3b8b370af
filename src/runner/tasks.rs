//! Each kind of question, from start to reply.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use tracing::debug;

use super::check::{DEFAULT_TIMEOUT, StepContext};
use super::{StepRunner, job};
use crate::api::Variables;
use crate::api::{DurationText, Step};
use crate::plan::{StepFailure, StepRequest, StepResult, Task};
use crate::policy::variables::OF_A_SUCCESSOR;
use crate::text::excerpt;

const DEFAULT_JOB_TIMEOUT: Duration = Duration::from_secs(600);
/// Between two askings of a gate that must stay stable.
const STABLE_POLL: Duration = Duration::from_secs(1);

fn span(duration: Option<&DurationText>) -> Option<Duration> {
    duration?.parse("").ok()?.try_into().ok()
}

fn timeout(step: &Step) -> Duration {
    span(step.timeout.as_ref()).unwrap_or(DEFAULT_TIMEOUT)
}

fn failure(step: &str, error: &str) -> StepFailure {
    StepFailure { step: step.to_owned(), error: excerpt(error, 600) }
}

impl StepRunner {
    pub async fn answer(&self, StepRequest { task, stage, .. }: &StepRequest) -> StepResult {
        let mut reply = StepResult::default();
        let mut scene = match StepContext::set(self, stage).await {
            Ok(scene) => scene,
            Err(error) => {
                let first_gate = if let Task::Gates { gates, .. } = task { gates.first() } else { None };
                return StepResult {
                    failure: Some(failure(first_gate.map_or("the pods", |gate| &gate.name), &error)),
                    ..reply
                };
            }
        };
        match task {
            Task::Roles => reply = StepResult::of_roles(scene.roles().await, &stage.members),
            Task::Gates { gates, .. } => {
                reply.failure = scene.gates(gates, true, &mut reply).await.err();
                reply.roles = scene.roles().await;
            }
            Task::Checks => {
                reply.failure = StepResult::of_roles(scene.roles().await, &stage.members).failure;
                if reply.failure.is_none() {
                    reply.failure =
                        scene.gates(&stage.policy.spec.gates, false, &mut reply).await.err().or(reply.warnings.pop());
                }
            }
            Task::Hook { step, before_pod, job } => {
                let outcome = scene.hook(step, *before_pod, job.as_deref(), &mut reply).await;
                scene.count(step, &outcome);
                reply.failure = outcome.err().map(|error| failure(&step.name, &error));
            }
            Task::StopJob(name) => {
                reply.failure =
                    job::stop(self, &stage.policy.namespace, name).await.err().map(|error| failure(name, &error))
            }
        }
        reply
    }
}

impl StepContext<'_> {
    fn count<T>(&self, step: &Step, outcome: &Result<T, String>) {
        let (policy, result) = (&self.stage.policy, if outcome.is_ok() { "passed" } else { "failed" });
        debug!(namespace = policy.namespace, policy = policy.name, step = step.name, result, "asked");
        self.asker
            .metrics
            .step_attempts
            .with_label_values(&[policy.namespace.as_str(), &policy.name, &step.name, result])
            .inc();
    }

    fn keep(&mut self, captured: Variables, reply: &mut StepResult) {
        self.variables.extend(captured.clone());
        reply.captured.extend(captured);
    }

    /// While one gate proves stable, all are asked again, so that they hold together at the end.
    async fn gates(&mut self, gates: &[Step], soak: bool, reply: &mut StepResult) -> Result<(), StepFailure> {
        let mut open: Vec<(&Step, Option<Instant>)> = gates.iter().map(|gate| (gate, None)).collect();
        loop {
            let mut missing = Duration::ZERO;
            for (gate, since) in &mut open {
                let asked = Instant::now();
                let outcome = self.gate(gate, reply).await;
                self.count(gate, &outcome);
                match outcome {
                    Err(error) if gate.optional => reply.warnings.push(failure(&gate.name, &error)),
                    Err(error) => return Err(failure(&gate.name, &error)),
                    Ok(()) => {
                        let needed = span(gate.stable_for.as_ref()).max(span(gate.delay.as_ref())).unwrap_or_default();
                        missing =
                            missing.max(needed.saturating_sub(
                                asked.saturating_duration_since(*since.get_or_insert_with(Instant::now)),
                            ));
                    }
                }
            }
            open.retain(|(gate, _)| reply.warnings.iter().all(|warning| warning.step != gate.name));
            if missing.is_zero() || !soak {
                return Ok(());
            }
            sleep(missing.min(STABLE_POLL)).await;
            if !self.stage.policy.spec.roles.is_empty() {
                self.read_again().await.map_err(|error| failure(&gates[0].name, &error))?;
            }
        }
    }

    async fn gate(&mut self, gate: &Step, reply: &mut StepResult) -> Result<(), String> {
        if OF_A_SUCCESSOR.iter().any(|name| gate.mentions(name)) {
            reply.captured.extend(self.choose_successor().await?);
        }
        if gate.delay.is_some() {
            return Ok(());
        }
        let mut errors: Vec<String> = Vec::new();
        let alone = gate.any_of.is_empty().then_some(&gate.check);
        for check in alone.into_iter().chain(&gate.any_of) {
            // A check within anyOf asks the step's pods, unless it names its own.
            let mut check = check.clone();
            (check.pods, check.role) = (check.pods.or(gate.check.pods), check.role.or(gate.check.role.clone()));
            match self.check(&check, timeout(gate)).await {
                Ok(captured) => {
                    self.keep(captured, reply);
                    return Ok(());
                }
                Err(error) => errors.push(error),
            }
        }
        Err(errors.join("; nor: "))
    }

    async fn hook(
        &mut self,
        step: &Step,
        before_pod: bool,
        job: Option<&str>,
        reply: &mut StepResult,
    ) -> Result<(), String> {
        let job_timeout = span(step.timeout.as_ref()).unwrap_or(DEFAULT_JOB_TIMEOUT);
        let job = job.map(|name| job::Attempt {
            asker: self.asker,
            namespace: &self.stage.policy.namespace,
            name,
            timeout: job_timeout,
        });
        // A Job that was started is seen to its end, whatever it has brought about so far.
        let resumed = match &job {
            Some(job) => job.read().await?.is_some(),
            None => false,
        };
        if let (Some(wanted), Some(subject)) =
            (step.when_role.as_ref().filter(|_| before_pod && !resumed), self.stage.subject)
            && self.role_of(subject).await?.as_ref() != Some(wanted)
        {
            return Ok(());
        }
        let needs_successor = OF_A_SUCCESSOR.iter().any(|name| step.mentions(name));
        let chosen_before = self.variables.contains_key("SUCCESSOR_NAME");
        let mut successor = Ok(());
        if (needs_successor || job.is_some()) && !chosen_before && self.stage.subject.is_some() {
            successor = self.choose_successor().await.map(|chosen| reply.captured.extend(chosen));
        }
        if !resumed && self.until(step, reply).await.is_some_and(|verdict| verdict.is_ok()) {
            return Ok(());
        }
        if needs_successor && chosen_before && before_pod {
            successor = self.choose_successor().await.map(|chosen| reply.captured.extend(chosen));
        }
        successor.or_else(|error| if needs_successor { Err(error) } else { Ok(()) })?;
        match (&job, &step.job) {
            (Some(job), Some(action)) => {
                let outcome = job.run(&action.from_cron_job, &self.variables).await?;
                reply.job_ended = true;
                if let job::Outcome::Failed(error) = outcome {
                    return Err(error);
                }
            }
            _ => {
                let captured = self.check(&step.check, timeout(step)).await?;
                self.keep(captured, reply);
            }
        }
        self.poll_until(step, reply).await
    }

    async fn until(&mut self, step: &Step, reply: &mut StepResult) -> Option<Result<(), String>> {
        let verdict = self.check(step.until.as_ref()?, timeout(step)).await;
        Some(verdict.map(|captured| self.keep(captured, reply)))
    }

    async fn poll_until(&mut self, step: &Step, reply: &mut StepResult) -> Result<(), String> {
        let (deadline, mut pause) = (Instant::now() + timeout(step), Duration::from_millis(50));
        while let Some(Err(error)) = self.until(step, reply).await {
            if Instant::now() >= deadline {
                return Err(format!("until has not passed: {error}"));
            }
            sleep(pause).await;
            pause = (pause * 3 / 2).min(STABLE_POLL);
            if step.until.as_ref().is_some_and(|until| until.role.is_some()) {
                self.read_again().await?;
            }
        }
        Ok(())
    }
}
