//! Runs a list of gates.
//!
//! A gate with `stableFor` or `delay` must soak: it has to go on passing for that long. Meanwhile all the gates run
//! again in rounds, so that they hold together at the end.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::context::{StepContext, needs_successor};
use super::error::{StepError, failure};
use crate::plan::{StepFailure, StepResult};
use crate::policy::{Action, Check, Step};

const PAUSE_BETWEEN_ROUNDS: Duration = Duration::from_secs(1);

/// Whether to wait for gates to soak.
#[derive(Clone, Copy, PartialEq)]
pub enum Soak {
    Wait,
    Skip,
}

/// A gate that has not failed so far.
struct OpenGate<'a> {
    step: &'a Step,
    passing_since: Option<Instant>,
}

impl OpenGate<'_> {
    /// Notes that an attempt which began at `began` has passed. Gives how much longer the gate must soak.
    fn note_pass(&mut self, began: Instant) -> Duration {
        let delay = match self.step.action {
            Action::Delay(delay) => Some(delay),
            _ => None,
        };
        let needed = self.step.stable_for.max(delay).unwrap_or_default();
        let passing_since = *self.passing_since.get_or_insert_with(Instant::now);
        let soaked = began.saturating_duration_since(passing_since);
        needed.unsigned_abs().saturating_sub(soaked)
    }
}

impl StepContext<'_> {
    /// `[gates-pass-first]` Stops at the first gate that fails. An optional gate's failure is only a warning.
    pub async fn run_gates(&mut self, gates: &[Arc<Step>], soak: Soak) -> Result<(), StepFailure> {
        let mut open: Vec<OpenGate> = gates.iter().map(|step| OpenGate { step, passing_since: None }).collect();
        loop {
            let soak_left = self.run_round(&mut open).await?;
            if soak_left.is_zero() || soak == Soak::Skip {
                return Ok(());
            }
            sleep(soak_left.min(PAUSE_BETWEEN_ROUNDS)).await;
            // A role may move to another pod during the soak.
            if !self.scope.compiled.roles.is_empty() {
                self.read_pods_again().await.map_err(|error| failure(&gates[0].name, error))?;
            }
        }
    }

    /// `[checks-after-an-edit]` Tries the roles and every gate once. Here an optional gate's failure counts too.
    pub async fn run_checks_after_edit(&mut self) -> Result<(), StepFailure> {
        let scope = self.scope;
        let roles = StepResult::of_roles(self.roles().await, &scope.members);
        if let Some(unclear) = roles.failure {
            return Err(unclear);
        }
        self.run_gates(&scope.compiled.gates, Soak::Skip).await?;
        self.result.warnings.pop().map_or(Ok(()), Err)
    }

    /// Runs each open gate once, and drops the optional ones that fail. Gives the longest soak that is left.
    async fn run_round(&mut self, open: &mut Vec<OpenGate<'_>>) -> Result<Duration, StepFailure> {
        let mut soak_left = Duration::ZERO;
        for mut gate in std::mem::take(open) {
            let step = gate.step;
            let began = Instant::now();
            let outcome = self.run_gate(step).await;
            self.record_attempt(step, &outcome);
            match outcome {
                Ok(()) => {
                    soak_left = soak_left.max(gate.note_pass(began));
                    open.push(gate);
                }
                Err(error) if step.optional => self.result.warnings.push(failure(&step.name, error)),
                Err(error) => return Err(failure(&step.name, error)),
            }
        }
        Ok(soak_left)
    }

    async fn run_gate(&mut self, gate: &Step) -> Result<(), StepError> {
        if needs_successor(gate) {
            self.choose_successor().await?;
        }
        match &gate.action {
            Action::Check(check) => self.run_check(check, gate.timeout).await,
            Action::AnyOf(checks) => self.run_any_of(checks, gate.timeout).await,
            // A delay always passes, and then soaks.
            Action::Delay(_) => Ok(()),
            Action::Job { .. } => Err(StepError::NoAction),
        }
    }

    async fn run_any_of(&mut self, checks: &[Check], timeout: Duration) -> Result<(), StepError> {
        let mut errors = Vec::new();
        for check in checks {
            match self.run_check(check, timeout).await {
                Ok(()) => return Ok(()),
                Err(error) => errors.push(error),
            }
        }
        Err(StepError::NoAlternativePassed(errors))
    }
}
