//! What runs in the pods, and the Jobs: all that answers a question. It outlives the operator.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::server::Server;
use crate::api::Step;
use crate::plan::{Roles, StepFailure, StepRequest, StepResult, StepScope, Task};
use crate::simulation::oracle::steps::HookAttempt;
use crate::simulation::recipe::{HAND_OVER, LEADER, Pick};
use crate::simulation::{Verdict, require, seconds};

pub struct Application {
    /// The slot whose pod leads.
    pub leader: String,
    /// These steps fail, and these roles are unclear.
    pub failing: Pick,
    /// How many seconds an answer takes.
    pub latency: i64,
    jobs: BTreeMap<String, Job>,
}

struct Job {
    attempt: HookAttempt,
    ends_at: Timestamp,
    completed: Option<bool>,
}

impl Application {
    pub fn new(leader: String) -> Self {
        Self { leader, failing: Pick(0), latency: 0, jobs: BTreeMap::new() }
    }

    fn failure(&self, step: &Step) -> Option<StepFailure> {
        self.failing.has(&step.name).then(|| StepFailure { step: step.name.clone(), error: "it says no".into() })
    }
}

impl Server {
    /// Sends a question off. Returns when it will be answered.
    pub fn ask(&mut self, request: &StepRequest) -> Result<Timestamp, String> {
        self.trace(format_args!("    asks {}", request.key));
        let due = self.cluster.now + seconds(self.application.latency);
        match &request.task {
            Task::Hook { step, job, .. } => {
                let attempt = self.hook_begins(request, step)?;
                let Some(name) = job else { return Ok(due) };
                if let Some(found) = self.application.jobs.get(name).map(|job| job.ends_at) {
                    self.reach("found a Job again");
                    return Ok(found);
                }
                self.create_job(name, attempt, due)?;
            }
            Task::StopJob(name) => {
                let running = self.application.jobs.remove(name).filter(|job| job.completed.is_none());
                self.reached.extend(running.map(|_| "stopped a Job"));
            }
            _ => {}
        }
        Ok(due)
    }

    fn create_job(&mut self, name: &str, attempt: HookAttempt, ends_at: Timestamp) -> Verdict {
        let jobs = &mut self.application.jobs;
        let mut earlier = jobs.values().filter(|job| job.attempt.is_same_run(&attempt));
        require(
            earlier.all(|job| job.completed == Some(false)),
            "[hook-runs-at-least-once] a second Job, and no failure",
        )?;
        jobs.insert(name.to_owned(), Job { attempt, ends_at, completed: None });
        Ok(())
    }

    pub fn end_jobs(&mut self) {
        let Application { jobs, failing, .. } = &mut self.application;
        for job in jobs.values_mut().filter(|job| job.completed.is_none() && job.ends_at <= self.cluster.now) {
            let passed = !failing.has(&job.attempt.step.name);
            job.completed = Some(passed);
            self.step_log.hook_ends(&job.attempt, passed);
        }
    }

    pub fn answer(&mut self, request: &StepRequest) -> StepResult {
        let (scope, mut result) = (&request.stage, StepResult::default());
        match &request.task {
            Task::Roles => result = StepResult::of_roles(self.roles(scope), &scope.members),
            Task::Gates { gates, .. } => {
                for gate in gates {
                    match self.application.failure(gate) {
                        None => self.step_log.gate_passes(&gate.name, scope, self.cluster.now),
                        Some(failure) if gate.optional => result.warnings.push(failure),
                        failure => result.failure = result.failure.or(failure),
                    }
                }
                result.roles = self.roles(scope);
            }
            Task::Checks => {
                result.failure = scope.policy.spec.gates.iter().find_map(|gate| self.application.failure(gate));
            }
            Task::Hook { step, job: Some(name), .. } => {
                self.end_jobs();
                let completed = self.application.jobs.get(name).is_some_and(|job| job.completed == Some(true));
                result.failure =
                    (!completed).then(|| StepFailure { step: step.name.clone(), error: "it failed".into() });
                result.job_ended = true;
            }
            Task::Hook { step, .. } => {
                let attempt = HookAttempt::of(request, step);
                result.failure = self.application.failure(step);
                self.step_log.hook_ends(&attempt, result.failure.is_none());
                let leader = &mut self.application.leader;
                if step.name == HAND_OVER && result.failure.is_none() && attempt.slot.as_ref() == Some(leader) {
                    let successor = scope.members.iter().filter(|member| member.serving).max_by_key(|it| it.updated);
                    successor.into_iter().for_each(|member| leader.clone_from(&member.slot));
                    self.reach("the leader handed over");
                }
            }
            Task::StopJob(_) => {}
        }
        self.trace(format_args!("    answer to {}: {:?}", request.key, result.failure));
        result
    }

    fn roles(&mut self, scope: &StepScope) -> Roles {
        let mut roles = Roles::new();
        for member in scope.members.iter().filter(|member| member.ready && !scope.policy.spec.roles.is_empty()) {
            let (Some(uid), leads) = (member.uid.clone(), member.slot == self.application.leader) else { continue };
            if self.application.failing.has(LEADER) {
                roles.insert(uid, Err("it says neither yes nor no".into()));
            } else {
                self.step_log.role_is_read(&uid, leads, self.cluster.now);
                roles.insert(uid, Ok(leads.then(|| LEADER.to_owned())));
            }
        }
        roles
    }
}
