//! The steps that a turn has, by its cause.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::compiled::{Hooks, captured_names};
use super::{SpecError, Step};
use crate::api::{StepCause, StepList};

/// The causes that a turn can have.
pub(super) const CAUSES: [StepCause; 6] = [
    StepCause::Outdated,
    StepCause::Requested,
    StepCause::Drain,
    StepCause::ScaleDown,
    StepCause::NewPod,
    StepCause::Config,
];

/// The gates and hooks for one cause, each list in the order in which it runs.
#[derive(Debug, Default, PartialEq)]
pub struct TurnSteps {
    pub gates: Vec<Arc<Step>>,
    /// `beforePod`, and then `beforeScaleDown`.
    pub before: Vec<Arc<Step>>,
    pub after_start: Vec<Arc<Step>>,
    pub after_pod: Vec<Arc<Step>>,
    /// The clean-up that may undo a hook with `whenRole`. It is owed once such a hook starts.
    pub debts_of_roles: Vec<Arc<Step>>,
}

impl TurnSteps {
    pub(super) fn of(cause: StepCause, gates: &[Arc<Step>], hooks: &Hooks) -> Self {
        let select = |list: StepList, steps: &[Arc<Step>]| -> Vec<Arc<Step>> {
            steps.iter().filter(|step| step.source.is_for(cause, list)).cloned().collect()
        };
        let mut before = select(StepList::BeforePod, &hooks.before_pod);
        before.extend(select(StepList::BeforeScaleDown, &hooks.before_scale_down));
        let may_undo_a_role_hook = |step: &&Arc<Step>| {
            // A scale-down runs those hooks without being named, so it must pay for them in the same way.
            let comes_with_them = cause == StepCause::ScaleDown && step.source.causes.is_empty();
            let is_for_a_role = step.when_role.is_some() && step.source.is_for(cause, StepList::AfterPod);
            step.always && (comes_with_them || is_for_a_role)
        };
        Self {
            gates: select(StepList::Gates, gates),
            before,
            after_start: select(StepList::AfterStart, &hooks.after_start),
            after_pod: select(StepList::AfterPod, &hooks.after_pod),
            debts_of_roles: hooks.after_pod.iter().filter(may_undo_a_role_hook).cloned().collect(),
        }
    }

    /// Its hooks on both sides of the removal.
    pub fn hooks(&self) -> impl Iterator<Item = &Arc<Step>> {
        self.before.iter().chain(self.after_hooks())
    }

    pub fn after_hooks(&self) -> impl Iterator<Item = &Arc<Step>> {
        self.after_start.iter().chain(&self.after_pod)
    }

    /// Fails if a step before the removal needs one of `names`, which only steps of other causes capture.
    pub(super) fn check_captures(&self, cause: StepCause, names: &BTreeSet<String>) -> Result<(), SpecError> {
        let mut missing = names.clone();
        for step in self.gates.iter().chain(&self.before) {
            missing = &missing - &captured_names([&step.source].into_iter());
            if let Some(name) = missing.iter().find(|name| step.mentions(name)) {
                let rule =
                    format!("$({name}) has no value for the cause {cause:?}; list that on the step that captures it");
                return Err(SpecError::rule(rule).within(format!("step {}", step.name)));
            }
        }
        Ok(())
    }
}
