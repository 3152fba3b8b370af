//! Runs a list of gates.
//!
//! A gate with `stableFor` or `delay` must soak: it has to go on passing for that long. Meanwhile all the gates run
//! again in rounds, so that they hold together at the end.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::context::StepContext;
use super::error::{StepError, failure};
use crate::plan::{PlannedHook, StepFailure, StepResult};
use crate::policy::{Action, Check, Step};

const PAUSE_BETWEEN_ROUNDS: Duration = Duration::from_secs(1);
/// A gate that answers within this is quick to ask again, and its answer is worth renewing once it is older.
const A_MOMENT: Duration = Duration::from_secs(2);

/// Whether to wait for gates to soak.
#[derive(Clone, Copy, PartialEq)]
enum Soak {
    Wait,
    Skip,
}

/// A gate that has not failed so far.
struct OpenGate<'a> {
    step: &'a Step,
    passing_since: Option<Instant>,
    /// When it was last asked, if it answered within a moment.
    quick_at: Option<Instant>,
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
        self.quick_at = (began.elapsed() <= A_MOMENT).then_some(began);
        let soaked = began.saturating_duration_since(passing_since);
        needed.unsigned_abs().saturating_sub(soaked)
    }
}

impl StepContext<'_> {
    /// `[gates-pass-first]` Stops at the first gate that fails. An optional gate's failure is only a warning.
    async fn run_gates<'g>(&mut self, gates: &'g [Arc<Step>], soak: Soak) -> Result<Vec<OpenGate<'g>>, StepFailure> {
        let mut open: Vec<OpenGate> =
            gates.iter().map(|step| OpenGate { step, passing_since: None, quick_at: None }).collect();
        loop {
            self.asked_at = Instant::now();
            let soak_left = self.run_round(&mut open).await?;
            if soak_left.is_zero() || soak == Soak::Skip {
                return Ok(open);
            }
            sleep(soak_left.min(PAUSE_BETWEEN_ROUNDS)).await;
            // A role may move to another pod during the soak.
            let read = self.read_labels_again().await;
            read.map_err(|error| failure(&gates[0].name, error))?;
        }
    }

    /// The roles are read even if a gate fails, since they may put another pod first.
    pub async fn run_gates_and_read_roles(&mut self, gates: &[Arc<Step>]) -> Result<(), StepFailure> {
        let outcome = self.run_gates(gates, Soak::Wait).await;
        if let Some(gate) = gates.first().filter(|_| outcome.is_ok()) {
            let read = self.read_labels_again().await;
            self.result.inconclusive = read.is_err();
            read.map_err(|error| failure(&gate.name, error))?;
        }
        self.result.roles = self.roles().await;
        self.renew_quick_answers(outcome?).await
    }

    /// `[evidence-is-fresh]` A slow gate or role must not let a pod go on the old answer of a quick gate.
    async fn renew_quick_answers(&mut self, mut passed: Vec<OpenGate<'_>>) -> Result<(), StepFailure> {
        passed.retain(|gate| gate.quick_at.is_some_and(|at| at.elapsed() > A_MOMENT));
        self.run_round(&mut passed).await.map(drop)
    }

    /// `[evidence-is-fresh]` The subject's role is read last and by itself, so that no slow pod makes it old.
    pub async fn ask_last_questions(&mut self, gates: &[Arc<Step>], hooks: &[Arc<Step>]) -> Result<(), StepFailure> {
        let passed = self.run_gates(gates, Soak::Wait).await?;
        self.renew_quick_answers(passed).await?;
        let Some(subject) = self.scope.subject.filter(|_| !self.scope.compiled.roles.is_empty()) else { return Ok(()) };
        if let Some(gate) = gates.first() {
            self.read_labels_again().await.map_err(|error| failure(&gate.name, error))?;
        }
        let role = self.role_of(subject).await.map_err(|error| error.to_string());
        for hook in hooks.iter().filter(|hook| role.as_ref() == Ok(&hook.when_role)) {
            if self.until_holds(hook).await.is_some_and(|outcome| outcome.is_err()) {
                self.result.undone.push(hook.name.clone());
            }
        }
        self.result.roles.extend(self.pods[subject].member.uid.clone().map(|uid| (uid, role)));
        Ok(())
    }

    /// `[checks-after-an-edit]` Tries the roles and the gates once, and resolves the hooks. Here an optional gate's
    /// failure counts too.
    pub async fn run_checks_after_edit(
        &mut self,
        gates: &[Arc<Step>],
        hooks: &[PlannedHook],
    ) -> Result<(), StepFailure> {
        let scope = self.scope;
        let roles = StepResult::of_roles(self.roles().await, &scope.members);
        if let Some(unclear) = roles.failure {
            return Err(unclear);
        }
        self.run_gates(gates, Soak::Skip).await?;
        self.resolve_hooks(hooks).await?;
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

    pub async fn run_gate(&mut self, gate: &Step) -> Result<(), StepError> {
        if gate.names_the_successor() {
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
