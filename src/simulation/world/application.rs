//! The application in the pods, which answers roles, gates and hooks, and the Jobs that hooks create.
//!
//! The driver starts a step with [`Server::ask`], and fetches its result with [`Server::answer`] once it is due. The
//! [`Application`] and its Jobs outlive a crash of the operator.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::server::Server;
use crate::api::Step;
use crate::plan::{Roles, StepFailure, StepRequest, StepResult, StepScope, Task};
use crate::simulation::catalog::steps::{HAND_OVER, LEADER, StepSet};
use crate::simulation::oracle::HookAttempt;
use crate::simulation::seconds;

pub struct Application {
    /// The slot whose pod is the leader.
    pub leader: String,
    /// These steps fail. If the role is among them, no pod gives a clear answer to it.
    pub failing: StepSet,
    /// How long each step takes.
    pub latency_seconds: i64,
    /// The Jobs, by name.
    jobs: BTreeMap<String, Job>,
}

struct Job {
    attempt: HookAttempt,
    ends_at: Timestamp,
    state: JobState,
}

#[derive(PartialEq)]
enum JobState {
    Running,
    Succeeded,
    Failed,
}

impl Application {
    pub fn new(leader: String) -> Self {
        Self { leader, failing: StepSet::EMPTY, latency_seconds: 0, jobs: BTreeMap::new() }
    }

    fn failure(&self, step: &Step) -> Option<StepFailure> {
        let fails = self.failing.contains(&step.name);
        fails.then(|| StepFailure { step: step.name.clone(), error: "it says no".into() })
    }
}

impl Server {
    /// Starts a step. Returns when its result is due, or the rule that it broke.
    pub fn ask(&mut self, request: &StepRequest) -> Result<Timestamp, String> {
        self.trace(format_args!("    asks {}", request.key));
        if let Some(store) = &mut self.store {
            let pending = store.start(request, self.application.latency_seconds, &self.cluster);
            let ends_at = pending.ends_at;
            self.pending.insert(request.key.clone(), pending);
            self.follow_the_pods();
            return Ok(ends_at);
        }
        let due = self.cluster.now + seconds(self.application.latency_seconds);
        match &request.task {
            Task::Hook { step, job, .. } => {
                let attempt = self.oracle.check_hook_start(&self.cluster, request, &step.source)?;
                if let Some(name) = job {
                    // Its pod must start first, so other events can meet a Job that runs.
                    return self.find_or_create_job(name, attempt, due + seconds(1));
                }
            }
            Task::StopJob(name) => {
                let deleted = self.application.jobs.remove(name);
                if deleted.is_some_and(|job| job.state == JobState::Running) {
                    self.reach("stopped a Job");
                }
            }
            _ => {}
        }
        Ok(due)
    }

    /// Returns when the Job ends.
    fn find_or_create_job(
        &mut self,
        name: &str,
        attempt: HookAttempt,
        ends_at: Timestamp,
    ) -> Result<Timestamp, String> {
        let jobs = &mut self.application.jobs;
        if let Some(job) = jobs.get(name) {
            self.oracle.reach("found a Job again");
            return Ok(job.ends_at);
        }
        let not_failed = jobs.values().filter(|job| job.state != JobState::Failed);
        self.oracle.check_new_job(&attempt, not_failed.map(|job| &job.attempt))?;
        jobs.insert(name.to_owned(), Job { attempt, ends_at, state: JobState::Running });
        Ok(ends_at)
    }

    pub(super) fn end_due_jobs(&mut self) {
        for job in self.application.jobs.values_mut() {
            if job.state != JobState::Running || job.ends_at > self.cluster.now {
                continue;
            }
            if self.application.failing.contains(&job.attempt.step.name) {
                job.state = JobState::Failed;
            } else {
                job.state = JobState::Succeeded;
                self.oracle.note_hook_passed(&job.attempt, self.cluster.now);
            }
        }
    }

    /// Ends a step that is due, and returns its result.
    pub fn answer(&mut self, request: &StepRequest) -> StepResult {
        let result = match (&mut self.store, self.pending.remove(&request.key)) {
            (Some(store), Some(pending)) => store.end(request, pending, &mut self.cluster),
            _ => self.answer_by_the_catalog(request),
        };
        self.follow_the_pods();
        self.trace(format_args!("    answer to {}: {:?}", request.key, result.failure));
        result
    }

    fn answer_by_the_catalog(&mut self, request: &StepRequest) -> StepResult {
        let scope = &request.scope;
        let mut result = StepResult::default();
        match &request.task {
            Task::Roles => result = StepResult::of_roles(self.read_roles(scope, false), &scope.members),
            Task::Gates { gates, .. } | Task::Subject { gates, .. } => {
                for gate in gates {
                    match self.application.failure(&gate.source) {
                        None => self.oracle.note_gate_passed(&gate.name, scope, self.cluster.now),
                        Some(failure) if gate.optional => result.warnings.push(failure),
                        // The result names the first gate that failed.
                        Some(failure) => _ = result.failure.get_or_insert(failure),
                    }
                }
                result.roles = self.read_roles(scope, matches!(request.task, Task::Subject { .. }));
            }
            Task::Checks { .. } => {
                result.failure = scope.policy.spec.gates.iter().find_map(|gate| self.application.failure(gate));
            }
            Task::Hook { step, job: Some(name), .. } => {
                self.end_due_jobs();
                let job = self.application.jobs.get(name);
                let succeeded = job.is_some_and(|job| job.state == JobState::Succeeded);
                if !succeeded {
                    result.failure = Some(StepFailure { step: step.name.clone(), error: "it failed".into() });
                }
                result.job_ended = true;
            }
            Task::Hook { step, .. } => {
                result.failure = self.application.failure(&step.source);
                if result.failure.is_none() {
                    self.complete_hook(&HookAttempt::of(request, &step.source), scope);
                }
            }
            Task::StopJob(_) | Task::Preflight(_) => {}
        }
        result
    }

    /// Only the hand-over changes the application: the lead goes to a pod that serves, an updated one if possible.
    fn complete_hook(&mut self, attempt: &HookAttempt, scope: &StepScope) {
        self.oracle.note_hook_passed(attempt, self.cluster.now);
        let ran_on_leader = attempt.slot.as_ref() == Some(&self.application.leader);
        if attempt.step.name == HAND_OVER && ran_on_leader {
            let serving = scope.members.iter().filter(|member| member.serving);
            if let Some(successor) = serving.max_by_key(|member| member.updated) {
                self.application.leader.clone_from(&successor.slot);
            }
            self.reach("the leader handed over");
        }
    }

    /// Asks each pod that can answer, or just the subject, whether it is the leader.
    fn read_roles(&mut self, scope: &StepScope, only_the_subject: bool) -> Roles {
        let mut roles = Roles::new();
        if scope.policy.spec.roles.is_empty() {
            return roles;
        }
        for (index, member) in scope.members.iter().enumerate() {
            let is_asked = if only_the_subject { scope.subject == Some(index) } else { member.ready };
            let Some(uid) = member.uid.clone().filter(|_| is_asked) else {
                continue;
            };
            let is_down = only_the_subject && self.cluster.pod_mut(&uid).is_none_or(|pod| !pod.serves());
            if self.application.failing.contains(LEADER) || is_down {
                roles.insert(uid, Err("it says neither yes nor no".into()));
                continue;
            }
            let role = (member.slot == self.application.leader).then_some(LEADER);
            self.oracle.note_role_read(&uid, role, self.cluster.now);
            roles.insert(uid, Ok(role.map(str::to_owned)));
        }
        roles
    }
}
