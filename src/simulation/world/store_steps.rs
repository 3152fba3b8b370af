//! How the [`Store`] answers roles, gates and hooks.
//!
//! A gate or a role is judged when it is asked, so a slow answer is old when it comes. A hook takes effect with its
//! reply. A hand-over may take effect after its reply, and its election takes time.

use jiff::Timestamp;

use super::cluster::Cluster;
use super::store::{Block, Leadership, Store};
use crate::plan::{Roles, StepFailure, StepRequest, StepResult, StepScope, Task};
use crate::policy::Step;
use crate::simulation::catalog::steps::{HAND_OVER, LEADER};
use crate::simulation::catalog::store::{DRAIN, Drain, Gate, HAND_OVER_SECONDS, SILENCE, UNDRAIN, UNSEAL, UNSILENCE};
use crate::simulation::history::Health;
use crate::simulation::seconds;

/// A step between its start and its end.
pub struct Pending {
    pub ends_at: Timestamp,
    result: StepResult,
}

fn failed(step: &str, error: &str) -> StepResult {
    StepResult { failure: Some(StepFailure { step: step.into(), error: error.into() }), ..StepResult::default() }
}

impl Store {
    /// The member that a step is about, unless its pod has been replaced since.
    pub fn subject_of(&self, scope: &StepScope, cluster: &Cluster) -> Option<usize> {
        let uid = scope.members[scope.subject?].uid.as_ref()?;
        self.member_in(uid).filter(|member| self.members[*member].pod(cluster).is_some())
    }

    pub fn start(&mut self, request: &StepRequest, latency: i64, cluster: &Cluster) -> Pending {
        let scope = &request.scope;
        let now = cluster.now;
        self.slowest_reply = self.slowest_reply.max(latency);
        let subject = self.subject_of(scope, cluster);
        let mut pending = Pending { ends_at: now + seconds(latency), result: StepResult::default() };
        match &request.task {
            Task::Roles => pending.result = StepResult::of_roles(self.roles(scope), &scope.members),
            Task::Gates { gates, .. } => {
                if let Some(gate) = gates.first().filter(|_| !self.gate_passes(subject, now)) {
                    pending.result = failed(&gate.name, "too few members are in step");
                }
                pending.result.roles = self.roles(scope);
            }
            Task::Hook { step, .. } => {
                if let Some(member) = subject.filter(|_| [HAND_OVER, DRAIN].contains(&step.name.as_str())) {
                    self.members[member].prepared_since.get_or_insert(now);
                }
                if step.name == HAND_OVER {
                    self.start_hand_over(step, subject, &mut pending, now);
                }
            }
            Task::Checks | Task::StopJob(_) => {}
        }
        pending
    }

    pub fn end(&mut self, request: &StepRequest, pending: Pending, cluster: &mut Cluster) -> StepResult {
        let subject = self.subject_of(&request.scope, cluster);
        let Task::Hook { step, .. } = &request.task else { return pending.result };
        if step.name == HAND_OVER {
            if pending.result.job_ended && !self.another_leads(subject) {
                return failed(HAND_OVER, "until has not passed");
            }
            if let Some(member) = subject.filter(|_| self.another_leads(subject)) {
                self.members[member].handed_over_at = Some(cluster.now);
            }
            return StepResult { job_ended: false, ..pending.result };
        }
        match self.take_effect(&step.name, subject, cluster) {
            Ok(()) => StepResult::default(),
            Err(error) => failed(&step.name, error),
        }
    }

    fn start_hand_over(&mut self, _step: &Step, subject: Option<usize>, pending: &mut Pending, now: Timestamp) {
        let Some(member) = subject.filter(|member| self.leader() == Some(*member)) else { return };
        self.hand_over.get_or_insert((now + seconds(self.hand_over_delay), member));
        if self.hand_over_delay > 0 {
            pending.result = failed(HAND_OVER, "status 504");
            return;
        }
        pending.result.job_ended = true;
        pending.ends_at = pending.ends_at.max(now + seconds(self.kind.election_seconds.min(HAND_OVER_SECONDS)));
    }

    fn another_leads(&self, subject: Option<usize>) -> bool {
        matches!(self.leadership, Leadership::Held { member, .. } if Some(member) != subject)
    }

    fn gate_passes(&self, subject: Option<usize>, now: Timestamp) -> bool {
        let own = subject.is_some_and(|member| self.members[member].is_in_step(now));
        match self.kind.gate {
            Some(Gate::OneCanBeSpared) => self.in_step(now) - usize::from(own) >= self.majority(),
            Some(Gate::AllInStep) | None => self.in_step(now) == self.members.len(),
        }
    }

    fn roles(&self, scope: &StepScope) -> Roles {
        let asked = scope.members.iter().filter(|member| member.ready && self.kind.hands_over);
        asked.filter_map(|member| member.uid.clone()).map(|uid| (uid.clone(), self.role_of(&uid))).collect()
    }

    fn role_of(&self, pod_uid: &str) -> Result<Option<String>, String> {
        let member = self.member_in(pod_uid).filter(|member| self.members[*member].is_up());
        let member = member.ok_or("connection refused")?;
        Ok((self.leader() == Some(member)).then(|| LEADER.to_owned()))
    }

    fn take_effect(&mut self, hook: &str, subject: Option<usize>, cluster: &mut Cluster) -> Result<(), &'static str> {
        if let SILENCE | UNSILENCE = hook {
            self.silenced = hook == SILENCE;
            return Ok(());
        }
        let now = cluster.now;
        let member = &mut self.members[subject.ok_or("it is not there")?];
        let pod = cluster.pod_mut(&member.pod_uid).filter(|pod| pod.main_container_runs());
        let pod = pod.ok_or("connection refused")?;
        match hook {
            DRAIN if self.kind.drain == Some(Drain::Stops) => {
                member.drained = true;
                member.block = Some(Block::Stopped);
            }
            DRAIN => member.drained = true,
            UNDRAIN => {
                member.drained = false;
                member.prepared_since = None;
            }
            UNSEAL if !self.has_secret => return Err("there is no Secret keys"),
            _ => {
                let was_sealed = member.block.take_if(|block| *block == Block::Sealed).is_some();
                if was_sealed && pod.health == Health::Unready {
                    pod.set_health(pod.template_health, now);
                }
            }
        }
        Ok(())
    }
}
