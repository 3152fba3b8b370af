//! A [`Step`] is a gate or a hook. It has one [`Action`], and says when that runs and how long it may take.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::SignedDuration;
use serde_json::json;

use super::context::Context;
use super::duration::optional_wait;
use super::error::require;
use super::template::mentioned_names;
use super::{Capability, Check, Probe, SUCCESSOR_VARIABLES, Span, SpecError};
use crate::api::{self, Each, Pods, StepList};

/// The limit of one attempt at a check or a role's probe.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_JOB_TIMEOUT: Duration = Duration::from_secs(600);

/// A compiled gate or hook.
#[derive(Debug)]
pub struct Step {
    /// The step as the user wrote it. This is what the status stores of owed clean-up.
    pub source: api::Step,
    pub name: String,
    pub action: Action,
    pub when_role: Option<String>,
    pub hand_over: bool,
    pub recheck: bool,
    pub overlap: bool,
    pub until: Option<Until>,
    pub each: Option<Each>,
    pub stable_for: Option<SignedDuration>,
    /// The limit of one attempt at the action.
    pub timeout: Duration,
    /// The limit of the whole step. None stands for the policy's `progressDeadline`.
    pub deadline: Option<Span>,
    pub optional: bool,
    pub always: bool,
    mentioned: BTreeSet<String>,
}

/// What a step does.
#[derive(Debug)]
pub enum Action {
    Check(Check),
    /// Passes when one of the checks passes.
    AnyOf(Vec<Check>),
    /// Runs a Job from the template of this CronJob.
    Job {
        cron_job: String,
    },
    Delay(SignedDuration),
}

/// The check that says that a hook has done its job.
#[derive(Debug)]
pub struct Until {
    pub check: Check,
    /// How long it is polled after the action. It does not share the long default of a Job.
    pub timeout: Duration,
}

/// Compiles a clean-up hook that the status has stored as owed.
///
/// `[clean-up-is-owed]` The spec may have changed since, so nothing here depends on it or on the operator's flags.
pub fn compile_stored_step(step: &api::Step) -> Result<Step, SpecError> {
    let mut context = Context::standalone(&json!(step));
    Step::compile(step, None, &mut context)
}

impl Step {
    /// Whether `$(variable)` appears anywhere in it.
    pub fn mentions(&self, variable: &str) -> bool {
        self.mentioned.contains(variable)
    }

    /// Whether it uses a variable that describes the successor.
    pub fn names_the_successor(&self) -> bool {
        SUCCESSOR_VARIABLES.iter().any(|name| self.mentions(name))
    }

    /// Whether it makes a variable.
    pub fn captures(&self) -> bool {
        self.source.checks().flat_map(api::Check::readings).any(|reading| !reading.capture.is_empty())
    }

    /// Whether any of its checks names other pods than the subject.
    pub fn asks_other_pods(&self) -> bool {
        self.source.checks().any(|check| check.pods.is_some_and(|pods| pods != Pods::Subject))
    }

    /// Whether a reply says nothing of it, and only its `until` or the move of its role does.
    pub fn ends_by_its_outcome(&self) -> bool {
        self.hand_over || self.until.is_some()
    }

    /// Whether the pod must stay until its outcome shows, even though it no longer has the role that it was sent for.
    pub fn must_be_confirmed(&self) -> bool {
        self.when_role.is_some() && self.ends_by_its_outcome() && !self.optional
    }

    /// The checks of its action, and its `until`.
    pub fn checks(&self) -> impl Iterator<Item = &Check> {
        let own: &[Check] = match &self.action {
            Action::Check(check) => std::slice::from_ref(check),
            Action::AnyOf(checks) => checks,
            Action::Job { .. } | Action::Delay(_) => &[],
        };
        own.iter().chain(self.until.as_ref().map(|until| &until.check))
    }

    /// Whether it names a Secret, a container, a port or a CronJob, which may not exist.
    pub fn names_objects(&self) -> bool {
        matches!(self.action, Action::Job { .. }) || self.checks().filter_map(Check::probe).any(Probe::names_objects)
    }

    /// Whether its action is sent to the pod whose turn it is, and to no other.
    pub fn acts_on_the_subject(&self) -> bool {
        let Action::Check(check) = &self.action else { return false };
        check.probe().is_some() && check.pods.is_none_or(|pods| pods == Pods::Subject)
    }

    /// `list` is None for a step that is compiled apart from its policy.
    pub(super) fn compile(step: &api::Step, list: Option<StepList>, context: &mut Context) -> Result<Self, SpecError> {
        Self::compile_fields(step, list, context).map_err(|error| error.within(format!("step {}", step.name)))
    }

    fn compile_fields(step: &api::Step, list: Option<StepList>, context: &mut Context) -> Result<Self, SpecError> {
        let fields = json!(step);
        if let Some(list) = list
            && let Some(foreign) = list.foreign_fields().iter().find(|field| fields.get(field).is_some())
        {
            return Err(SpecError::rule(format!("{foreign} has no place in {}", list.name())));
        }
        require(step.requires.is_empty(), "requires is for the hooks of a procedure")?;
        let actions = api::ACTIONS.iter().filter(|action| fields.get(action).is_some());
        require(actions.count() == 1, "it needs exactly one action")?;

        let stable_for = optional_wait("stableFor", step.stable_for.as_ref())?;
        let delay = optional_wait("delay", step.delay.as_ref())?;
        let timeout = Span::optional_limit("timeout", step.timeout.as_ref())?;
        let timeout = timeout.map(|span| span.duration.unsigned_abs());
        let deadline = Span::optional_limit("deadline", step.deadline.as_ref())?;

        if step.job.is_some() {
            context.require_capability(Capability::Jobs)?;
        }
        require(step.each != Some(Each::Zone) || context.has_zones(), "each: Zone needs a topologyKey")?;
        require(delay.is_none() || step.until.is_none(), "a delay takes no until")?;
        context.require_role(step.when_role.as_deref())?;
        require(
            !step.hand_over || step.when_role.is_some(),
            "handOver needs whenRole, to name the role that it moves",
        )?;
        require(!step.hand_over || delay.is_none(), "a delay hands nothing over")?;
        require(
            !step.overlap || !step.recheck,
            "overlap and recheck exclude each other: a gate that guards a removal must wait for the earlier ones",
        )?;

        // `until` first runs before the action, so it can't use what the action captures.
        let until = step.until.as_ref().map(|until| Check::nested(until, list, context)).transpose()?;
        let action = Action::compile(step, delay, list, context)?;
        let default_timeout = if step.job.is_some() { DEFAULT_JOB_TIMEOUT } else { DEFAULT_TIMEOUT };
        Ok(Self {
            source: step.clone(),
            name: step.name.clone(),
            action,
            when_role: step.when_role.clone(),
            hand_over: step.hand_over,
            recheck: step.recheck,
            overlap: step.overlap,
            until: until.map(|check| Until { check, timeout: timeout.unwrap_or(DEFAULT_TIMEOUT) }),
            each: step.each,
            stable_for,
            timeout: timeout.unwrap_or(default_timeout),
            deadline,
            optional: step.optional,
            always: step.always,
            mentioned: mentioned_names(&fields.to_string()).map(str::to_owned).collect(),
        })
    }
}

impl PartialEq for Step {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source
    }
}

impl Action {
    fn compile(
        step: &api::Step,
        delay: Option<SignedDuration>,
        list: Option<StepList>,
        context: &mut Context,
    ) -> Result<Self, SpecError> {
        let mut alternatives = Vec::new();
        for alternative in &step.any_of {
            let mut check = Check::nested(alternative, list, context)?;
            // A check within anyOf goes to the step's pods, unless it names its own.
            check.pods = check.pods.or(step.check.pods);
            check.role = check.role.or_else(|| step.check.role.clone());
            alternatives.push(check);
        }
        if let Some(check) = Check::compile(&step.check, list, context)? {
            return Ok(Self::Check(check));
        }
        if let Some(job) = &step.job {
            return Ok(Self::Job { cron_job: job.from_cron_job.clone() });
        }
        if let Some(delay) = delay {
            return Ok(Self::Delay(delay));
        }
        Ok(Self::AnyOf(alternatives))
    }
}
