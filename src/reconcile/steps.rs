//! A policy's steps in flight. They run beside its reconciles, so that a slow step holds up nothing else.

use std::sync::Arc;

use jiff::Timestamp;

use crate::plan::{Observations, StepRequest, StepResult};

/// The steps that have been started, and whose results no plan has seen.
#[derive(Default)]
pub struct RunningSteps {
    steps: Vec<RunningStep>,
}

struct RunningStep {
    request: Arc<StepRequest>,
    ended: Option<(StepResult, Timestamp)>,
}

impl RunningSteps {
    pub fn started(&mut self, request: Arc<StepRequest>, observations: &mut Observations) {
        observations.running.insert(request.key.clone());
        self.steps.push(RunningStep { request, ended: None });
    }

    /// A result that comes after its step was cancelled is dropped, even if the same step has been started again.
    pub fn ended(&mut self, request: Arc<StepRequest>, result: StepResult, at: Timestamp) {
        if let Some(step) = self.steps.iter_mut().find(|step| Arc::ptr_eq(&step.request, &request)) {
            step.ended = Some((result, at));
        }
    }

    /// Moves the results to the observations. Those must not change in mid-reconcile, or a plan would lose one.
    pub fn collect(&mut self, observations: &mut Observations) {
        for step in self.steps.extract_if(.., |step| step.ended.is_some()) {
            if let Some((result, at)) = step.ended {
                observations.note_result(&step.request, result, at);
            }
        }
    }

    /// Gives the read-only steps that are no longer wanted. An attempt at a hook is never cut short, since nobody
    /// could then know what it has begun: `[hook-runs-at-least-once]`.
    pub fn cancel_unwanted(&mut self, wanted: &[String], observations: &mut Observations) -> Vec<Arc<StepRequest>> {
        let is_unwanted =
            |step: &mut RunningStep| !step.request.task.changes_something() && !wanted.contains(&step.request.key);
        let cancelled: Vec<Arc<StepRequest>> =
            self.steps.extract_if(.., is_unwanted).map(|step| step.request).collect();
        for request in &cancelled {
            observations.running.remove(&request.key);
        }
        cancelled
    }

    pub fn into_requests(self) -> impl Iterator<Item = Arc<StepRequest>> {
        self.steps.into_iter().map(|step| step.request)
    }
}
