//! What runs in the pods, and the Jobs: all that answers a question. It outlives the operator.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::duties::Call;
use super::recipe::{HAND_OVER, LEADER, Pick};
use super::server::Server;
use super::{Verdict, require, seconds};
use crate::api::Step;
use crate::plan::{Roles, StepFailure, StepRequest, StepResult, StepScope, Task};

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
    call: Call,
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
    pub fn ask(&mut self, question: &StepRequest) -> Result<Timestamp, String> {
        self.trace(format_args!("    asks {}", question.key));
        let due = self.cluster.now + seconds(self.application.latency);
        match &question.task {
            Task::Hook { step, job, .. } => {
                let call = self.hook_begins(question, &step.source)?;
                let Some(name) = job else { return Ok(due) };
                if let Some(found) = self.application.jobs.get(name).map(|job| job.ends_at) {
                    self.reach("found a Job again");
                    return Ok(found);
                }
                self.create_job(name, call, due)?;
            }
            Task::StopJob(name) => {
                let running = self.application.jobs.remove(name).filter(|job| job.completed.is_none());
                self.reached.extend(running.map(|_| "stopped a Job"));
            }
            _ => {}
        }
        Ok(due)
    }

    fn create_job(&mut self, name: &str, call: Call, ends_at: Timestamp) -> Verdict {
        let jobs = &mut self.application.jobs;
        let mut earlier = jobs.values().filter(|job| job.call.is_same_run(&call));
        require(earlier.all(|job| job.completed == Some(false)), "steps, rule 4: a second Job, and no failure")?;
        jobs.insert(name.to_owned(), Job { call, ends_at, completed: None });
        Ok(())
    }

    pub fn end_jobs(&mut self) {
        let Application { jobs, failing, .. } = &mut self.application;
        for job in jobs.values_mut().filter(|job| job.completed.is_none() && job.ends_at <= self.cluster.now) {
            let passed = !failing.has(&job.call.step.name);
            job.completed = Some(passed);
            self.duties.hook_ends(&job.call, passed);
        }
    }

    pub fn answer(&mut self, question: &StepRequest) -> StepResult {
        let (stage, mut reply) = (&question.scope, StepResult::default());
        match &question.task {
            Task::Roles => reply = StepResult::of_roles(self.roles(stage), &stage.members),
            Task::Gates { gates, .. } => {
                for gate in gates {
                    match self.application.failure(&gate.source) {
                        None => self.duties.gate_passes(&gate.name, stage, self.cluster.now),
                        Some(failure) if gate.optional => reply.warnings.push(failure),
                        failure => reply.failure = reply.failure.or(failure),
                    }
                }
                reply.roles = self.roles(stage);
            }
            Task::Checks => {
                reply.failure = stage.policy.spec.gates.iter().find_map(|gate| self.application.failure(gate));
            }
            Task::Hook { step, job: Some(name), .. } => {
                self.end_jobs();
                let completed = self.application.jobs.get(name).is_some_and(|job| job.completed == Some(true));
                reply.failure =
                    (!completed).then(|| StepFailure { step: step.name.clone(), error: "it failed".into() });
                reply.job_ended = true;
            }
            Task::Hook { step, .. } => {
                let call = Call::of(question, &step.source);
                reply.failure = self.application.failure(&step.source);
                self.duties.hook_ends(&call, reply.failure.is_none());
                let leader = &mut self.application.leader;
                if step.name == HAND_OVER && reply.failure.is_none() && call.slot.as_ref() == Some(leader) {
                    let successor = stage.members.iter().filter(|member| member.serving).max_by_key(|it| it.updated);
                    successor.into_iter().for_each(|member| leader.clone_from(&member.slot));
                    self.reach("the leader handed over");
                }
            }
            Task::StopJob(_) => {}
        }
        self.trace(format_args!("    answer to {}: {:?}", question.key, reply.failure));
        reply
    }

    fn roles(&mut self, stage: &StepScope) -> Roles {
        let mut roles = Roles::new();
        for member in stage.members.iter().filter(|member| member.ready && !stage.policy.spec.roles.is_empty()) {
            let (Some(uid), leads) = (member.uid.clone(), member.slot == self.application.leader) else { continue };
            if self.application.failing.has(LEADER) {
                roles.insert(uid, Err("it says neither yes nor no".into()));
            } else {
                self.duties.role_is_read(&uid, leads, self.cluster.now);
                roles.insert(uid, Ok(leads.then(|| LEADER.to_owned())));
            }
        }
        roles
    }
}
