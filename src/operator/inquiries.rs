//! A policy's questions in flight. They run beside its passes, so that a slow step holds up nothing else.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use tokio::task::{AbortHandle, Id, JoinError, JoinSet};

use crate::plan::{Observations, StepFailure, StepRequest, StepResult};
use crate::runner::StepRunner;

type Outcome = Result<(Id, (StepResult, Timestamp)), JoinError>;

#[derive(Default)]
pub struct RunningSteps {
    tasks: JoinSet<(StepResult, Timestamp)>,
    open: HashMap<Id, (Arc<StepRequest>, AbortHandle)>,
}

impl RunningSteps {
    pub fn start(&mut self, asker: &Arc<StepRunner>, question: &StepRequest, answers: &mut Observations) {
        let (asker, question) = (asker.clone(), Arc::new(question.clone()));
        answers.asking.insert(question.key.clone());
        let asked = question.clone();
        let task = self.tasks.spawn(async move { (asker.run(&asked).await, Timestamp::now()) });
        self.open.insert(task.id(), (question, task));
    }

    /// An attempt at a hook is never cut short: what it has begun could not be known.
    pub fn keep_only(&mut self, wanted: &[String], answers: &mut Observations) {
        answers.keep_only(wanted);
        let unwanted = |_: &Id, (question, _): &mut (Arc<StepRequest>, AbortHandle)| {
            !question.task.changes_something() && !wanted.contains(&question.key)
        };
        for (_, (question, task)) in self.open.extract_if(unwanted) {
            task.abort();
            answers.asking.remove(&question.key);
        }
    }

    pub fn hear_all(&mut self, answers: &mut Observations) {
        while let Some(outcome) = self.tasks.try_join_next_with_id() {
            self.hear(outcome, answers);
        }
    }

    /// Never completes if nothing is in flight.
    pub async fn hear_one(&mut self, answers: &mut Observations) {
        match self.tasks.join_next_with_id().await {
            Some(outcome) => self.hear(outcome, answers),
            None => std::future::pending().await,
        }
    }

    fn hear(&mut self, outcome: Outcome, answers: &mut Observations) {
        let (id, (reply, at)) = outcome.unwrap_or_else(|error| {
            let failure = StepFailure { step: "the operator".into(), error: "it failed while asking".into() };
            (error.id(), (StepResult { failure: Some(failure), ..StepResult::default() }, Timestamp::now()))
        });
        if let Some((question, _)) = self.open.remove(&id) {
            answers.hear(&question, reply, at);
        }
    }
}
