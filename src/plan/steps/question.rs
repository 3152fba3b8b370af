//! What the planner asks of the pods, and what comes back.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::SignedDuration;

use crate::api::Variables;
use crate::model::{Policy, SetView};
use crate::plan::answers::Answer;
use crate::plan::slots::{Place, Target};
use crate::plan::{Action, Draft};
use crate::policy::{Capabilities, CompiledPolicy, Step, compile};

const LONGEST_PAUSE: SignedDuration = SignedDuration::from_secs(10);

#[derive(Clone, Debug, PartialEq)]
pub struct StepRequest {
    /// Names the question and the state that it is about. An answer serves no other.
    pub key: String,
    pub task: Task,
    pub scope: StepScope,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Task {
    /// The role of each Ready pod.
    Roles,
    /// These gates, and then the roles, which are also the answer to the question named.
    Gates {
        gates: Vec<Arc<Step>>,
        roles_key: String,
    },
    /// The roles and every gate, once.
    Checks,
    /// One attempt.
    Hook {
        step: Arc<Step>,
        before_pod: bool,
        job: Option<String>,
    },
    StopJob(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct StepScope {
    pub policy: Arc<Policy>,
    pub compiled: Arc<CompiledPolicy>,
    pub members: Vec<Member>,
    /// An index into `members`.
    pub subject: Option<usize>,
    /// What has been captured so far.
    pub captured: Variables,
}

/// A slot, as a step sees it.
#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub slot: String,
    pub set: Arc<SetView>,
    /// None if the slot is empty, or its pod is leaving.
    pub uid: Option<String>,
    pub ready: bool,
    pub available: bool,
    /// Available, and not in a turn.
    pub serving: bool,
    pub updated: bool,
}

/// By the pod's UID: its role if it has one, or why that is unclear.
pub type Roles = HashMap<String, Result<Option<String>, String>>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StepResult {
    pub failure: Option<StepFailure>,
    pub captured: Variables,
    pub roles: Roles,
    /// The failures of optional gates.
    pub warnings: Vec<StepFailure>,
    /// The attempt's Job is over, so that another attempt needs a new one.
    pub job_ended: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StepFailure {
    /// The step, or for a role probe the pod.
    pub step: String,
    pub error: String,
}

impl Task {
    pub fn changes_something(&self) -> bool {
        matches!(self, Self::Hook { .. } | Self::StopJob(_))
    }
}

impl StepResult {
    /// The reply to `Task::Roles`. It fails if a Ready pod gave no clear answer.
    pub fn of_roles(roles: Roles, members: &[Member]) -> Self {
        let unclear = |member: &Member| {
            let error = roles.get(member.uid.as_ref().filter(|_| member.ready)?)?.as_ref().err()?;
            Some(StepFailure { step: member.slot.clone(), error: error.clone() })
        };
        Self { failure: members.iter().find_map(unclear), roles, ..Self::default() }
    }
}

impl StepScope {
    pub(in crate::plan) fn new(
        draft: &Draft,
        targets: &[Target],
        subject: Option<Place>,
        captured: &Variables,
    ) -> Self {
        let members = targets.iter().flat_map(|target| {
            target.slots.iter().map(|slot| Member {
                slot: slot.name.clone(),
                set: target.set.clone(),
                uid: slot.occupant().map(|pod| pod.uid.clone()),
                ready: slot.ready(),
                available: slot.available,
                serving: !slot.down(),
                updated: slot.updated(),
            })
        });
        let of_the_rollout = draft.status.rollout_hooks.iter().flat_map(|run| &run.hooks.variables);
        Self {
            policy: draft.snapshot.policy.clone(),
            compiled: Arc::new(
                compile(&draft.snapshot.policy.spec, Capabilities::ALL).unwrap_or_else(|_| CompiledPolicy::fallback()),
            ),
            members: members.collect(),
            subject: subject
                .map(|(set, index)| targets[..set].iter().map(|target| target.slots.len()).sum::<usize>() + index),
            captured: of_the_rollout.chain(captured).map(|(name, value)| (name.clone(), value.clone())).collect(),
        }
    }
}

impl<'a> Draft<'a> {
    /// The answer so far. Asks if there is none, if it failed a while ago, or if it is older than `good_for`.
    pub(in crate::plan) fn inquire(
        &mut self,
        key: &str,
        good_for: SignedDuration,
        question: impl FnOnce(&Self) -> (Task, StepScope),
    ) -> Option<&'a Answer<StepResult>> {
        self.wanted.push(key.to_owned());
        let answer = self.answers.replies.get(key);
        let answer =
            answer.filter(|answer| answer.value.failure.is_some() || self.now.duration_since(answer.at) <= good_for);
        let due = |draft: &mut Self| {
            answer.is_none_or(|answer| answer.value.failure.is_some() && draft.reached(answer.retry_at(LONGEST_PAUSE)))
        };
        let planned = self.actions.iter().any(|action| matches!(action, Action::Ask(asked) if asked.key == key));
        if !planned && !self.answers.asking.contains(key) && due(self) {
            let (task, stage) = question(self);
            self.actions.push(Action::Ask(Box::new(StepRequest { key: key.to_owned(), task, scope: stage })));
        }
        answer
    }
}
