//! A [`Check`] sends a probe to some pods, or a [`Query`] to Prometheus. It passes or fails.

use super::context::Context;
use super::error::require;
use super::template::{Syntax, Template};
use super::{Bounds, Capability, Probe, SpecError};
use crate::api::{self, Pods, StepList};

/// A step's own check, its `until`, or one entry of its `anyOf`.
#[derive(Debug)]
pub struct Check {
    /// None for the default, which depends on whether the step is about one pod.
    pub pods: Option<Pods>,
    /// Narrows `pods` to those with this role.
    pub role: Option<String>,
    pub action: CheckAction,
}

#[derive(Debug)]
pub enum CheckAction {
    Probe(Probe),
    Prometheus(Box<Query>),
}

/// An instant query, whose samples must all lie within the bounds.
#[derive(Debug)]
pub struct Query {
    pub text: Template,
    pub bounds: Bounds,
}

impl Check {
    /// `None` if it asks no pod.
    pub fn probe(&self) -> Option<&Probe> {
        match &self.action {
            CheckAction::Probe(probe) => Some(probe),
            CheckAction::Prometheus(_) => None,
        }
    }

    /// Compiles an `until`, or an entry of `anyOf`.
    pub(super) fn nested(check: &api::Check, list: Option<StepList>, context: &mut Context) -> Result<Self, SpecError> {
        let not_one_action = || SpecError::rule("each check in until or anyOf needs exactly one action");
        if check.action_count() != 1 {
            return Err(not_one_action());
        }
        Self::compile(check, list, context)?.ok_or_else(not_one_action)
    }

    /// Gives None if there is no action, as in a step that has a `job`, a `delay` or an `anyOf`.
    pub(super) fn compile(
        check: &api::Check,
        list: Option<StepList>,
        context: &mut Context,
    ) -> Result<Option<Self>, SpecError> {
        if list.is_some_and(StepList::is_rollout_wide) {
            let needs_subject = matches!(check.pods, Some(Pods::Subject | Pods::Others));
            require(!needs_subject, "a rollout-wide hook has no subject: pods must be Any or All")?;
        }
        let mut pods = check.pods;
        if list == Some(StepList::AfterScaleDown) {
            require(pods != Some(Pods::Subject), "the pod is gone by afterScaleDown: pods must be Any or All")?;
            pods = pods.or(Some(Pods::Any));
        }
        context.require_role(check.role.as_deref())?;
        require(check.readings().all(|reading| reading.deny.is_none()), "deny is for roles only")?;
        let action = if let Some(query) = &check.prometheus {
            CheckAction::Prometheus(Box::new(Query::compile(query, context)?))
        } else if let Some(http) = &check.http {
            CheckAction::Probe(Probe::http(http, context)?)
        } else if let Some(exec) = &check.exec {
            CheckAction::Probe(Probe::exec(exec, context)?)
        } else {
            return Ok(None);
        };
        Ok(Some(Self { pods, role: check.role.clone(), action }))
    }
}

impl Query {
    fn compile(query: &api::Prometheus, context: &Context) -> Result<Self, SpecError> {
        context.require_capability(Capability::Prometheus)?;
        let text = Template::compile(&query.query, Syntax::PromQl, &context.known)?;
        let bounds = Bounds::compile(query.min.as_ref(), query.max.as_ref(), &context.known)?;
        Ok(Self { text, bounds })
    }
}
