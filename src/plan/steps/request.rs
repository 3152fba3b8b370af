//! What the planner asks of the pods, and what comes back.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::SignedDuration;

use crate::api::Variables;
use crate::model::{Policy, SetView};
use crate::plan::slots::{Place, all_slots};
use crate::plan::{Action, Draft, Observed, Target};
use crate::policy::{CompiledPolicy, Step, digest};

/// How old a result may be when a turn begins on it.
pub const FRESH: SignedDuration = SignedDuration::from_secs(5);
/// For a result that does not age.
pub const ANY_AGE: SignedDuration = SignedDuration::MAX;
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_secs(10);

/// One piece of work for the step runner.
#[derive(Clone, Debug)]
pub struct StepRequest {
    /// Names the task and the state that it is about. Its result serves no other.
    pub key: String,
    pub task: Task,
    pub scope: StepScope,
}

impl PartialEq for StepRequest {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

/// What to run.
#[derive(Clone, Debug, PartialEq)]
pub enum Task {
    /// The role of each pod that can answer.
    Roles,
    /// These gates, and then the roles, which are also the result of the request named.
    Gates { gates: Vec<Arc<Step>>, roles_key: String },
    /// The roles and every gate, once.
    Checks,
    /// One attempt at a hook.
    Hook { step: Arc<Step>, before_pod: bool, job: Option<String> },
    /// Ends the Job of a hook that was given up.
    StopJob(String),
}

/// The pods that a step may ask, and what it knows.
#[derive(Clone, Debug)]
pub struct StepScope {
    pub policy: Arc<Policy>,
    pub compiled: Arc<CompiledPolicy>,
    pub members: Vec<Member>,
    /// The pod whose turn it is, as an index into `members`.
    pub subject: Option<usize>,
    /// What has been captured so far.
    pub captured: Variables,
}

/// A slot, as a step sees it.
#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    pub slot: String,
    pub set: Arc<SetView>,
    /// `None` if the slot is empty, or its pod is leaving.
    pub uid: Option<String>,
    /// It can be asked: it is Ready, or it is about to be restarted and its main container is ready.
    pub ready: bool,
    pub available: bool,
    /// Available, and not in a turn.
    pub serving: bool,
    pub updated: bool,
}

/// By the pod's UID: its role if it has one, or why that is unclear.
pub type Roles = HashMap<String, Result<Option<String>, String>>;

/// What came of a request.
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

/// Why a step has not passed.
#[derive(Clone, Debug, PartialEq)]
pub struct StepFailure {
    /// The step, or for a role probe the pod.
    pub step: String,
    pub error: String,
}

impl Task {
    /// Whether it does more than read.
    pub fn changes_something(&self) -> bool {
        matches!(self, Self::Hook { .. } | Self::StopJob(_))
    }
}

impl StepResult {
    /// The result of `Task::Roles`. It fails if a pod that can be asked gave no clear answer.
    pub fn of_roles(roles: Roles, members: &[Member]) -> Self {
        let failure = members.iter().filter(|member| member.ready).find_map(|member| {
            let role = roles.get(member.uid.as_ref()?)?;
            let error = role.as_ref().err()?;
            Some(StepFailure { step: member.slot.clone(), error: error.clone() })
        });
        Self { failure, roles, ..Self::default() }
    }
}

impl StepScope {
    /// `captured` is the turn's own. What the rollout's hooks have captured is added.
    pub(in crate::plan) fn new(
        draft: &Draft,
        targets: &[Target],
        subject: Option<Place>,
        captured: &Variables,
    ) -> Self {
        let mut members: Vec<Member> = Vec::new();
        for target in targets {
            members.extend(target.slots.iter().map(|slot| Member {
                slot: slot.name.clone(),
                set: target.set.clone(),
                uid: slot.occupant().map(|pod| pod.uid.clone()),
                ready: slot.can_answer(),
                available: slot.available(),
                serving: !slot.down(),
                updated: slot.updated(),
            }));
        }
        let of_the_rollout = draft.status.rollout_hooks.as_ref().map(|run| run.hooks.variables.clone());
        let mut variables = of_the_rollout.unwrap_or_default();
        variables.extend(captured.clone());
        Self {
            policy: draft.snapshot.policy.clone(),
            compiled: draft.spec.clone(),
            members,
            subject: subject.map(|place| all_slots(&targets[..place.set]).count() + place.slot),
            captured: variables,
        }
    }
}

/// Part of the key of a read-only request. It changes with all that the operator can see and that could make an
/// earlier result untrue: the spec, the rollout, and the pods that can be asked.
pub fn state_key(draft: &Draft, targets: &[Target]) -> String {
    let mut pods = String::new();
    for slot in all_slots(targets) {
        let askable = slot.occupant().filter(|_| slot.can_answer() && slot.free());
        pods.push_str(askable.map_or("-", |pod| &pod.uid));
    }
    let rollout = draft.status.rollout.as_ref().map_or(0, |rollout| rollout.id);
    format!("{}/{rollout}/{}", draft.spec.fingerprint, digest(&pods))
}

impl<'a> Draft<'a> {
    /// The result so far. Runs the step if there is none, if it failed a while ago, or if it is older than `good_for`.
    pub(in crate::plan) fn request_step(
        &mut self,
        key: &str,
        good_for: SignedDuration,
        build: impl FnOnce(&Self) -> (Task, StepScope),
    ) -> Option<&'a StepResult> {
        self.wanted.push(key.to_owned());
        let still_counts = |result: &&Observed<StepResult>| {
            result.value.failure.is_some() || self.now.duration_since(result.at) <= good_for
        };
        let observed = self.observations.results.get(key).filter(still_counts);
        let due_at = match observed {
            None => Some(self.now),
            Some(failed) if failed.value.failure.is_some() => Some(failed.retry_at(LONGEST_PAUSE)),
            Some(_) => None,
        };
        let in_flight = self.observations.running.contains(key) || self.actions.iter().any(|action| runs(action, key));
        match due_at {
            Some(_) if in_flight => {}
            Some(moment) if moment > self.now => self.wake_at(moment),
            Some(_) => {
                let (task, scope) = build(self);
                self.actions.push(Action::RunStep(Arc::new(StepRequest { key: key.to_owned(), task, scope })));
            }
            None => {}
        }
        observed.map(|observed| &observed.value)
    }

    /// Takes back a request that this plan has made.
    pub(in crate::plan) fn cancel_step(&mut self, key: &str) {
        self.actions.retain(|action| !runs(action, key));
    }
}

fn runs(action: &Action, key: &str) -> bool {
    matches!(action, Action::RunStep(request) if request.key == key)
}
