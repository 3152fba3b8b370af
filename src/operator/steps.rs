//! The tasks that run one policy's steps.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use tokio::task::{AbortHandle, Id, JoinError, JoinSet};

use crate::plan::{StepFailure, StepRequest, StepResult};
use crate::reconcile::Reconciler;
use crate::runner::{RecentPods, StepRunner};

/// A step's result, and when it came.
struct Ended {
    result: StepResult,
    at: Timestamp,
}

/// Dropping this stops them all.
#[derive(Default)]
pub struct StepTasks {
    tasks: JoinSet<Ended>,
    requests: HashMap<Id, (Arc<StepRequest>, AbortHandle)>,
    pub recent_pods: RecentPods,
}

impl StepTasks {
    pub fn start(&mut self, runner: &Arc<StepRunner>, request: Arc<StepRequest>) {
        let runner = runner.clone();
        let to_run = request.clone();
        let recent_pods = self.recent_pods.clone();
        let task = self.tasks.spawn(async move {
            let result = runner.run(&to_run, &recent_pods).await;
            Ended { result, at: Timestamp::now() }
        });
        self.requests.insert(task.id(), (request, task));
    }

    /// The policy has nothing to do for now.
    pub fn rest(&mut self) {
        if self.tasks.is_empty() {
            self.recent_pods.forget();
        }
    }

    pub fn cancel(&mut self, request: &Arc<StepRequest>) {
        for (_, (_, task)) in self.requests.extract_if(|_, (running, _)| Arc::ptr_eq(running, request)) {
            task.abort();
        }
    }

    /// Gives the reconciler the results of those that have ended.
    pub fn pass_on_results(&mut self, reconciler: &mut Reconciler) {
        while let Some(joined) = self.tasks.try_join_next_with_id() {
            self.pass_on(joined, reconciler);
        }
    }

    /// Waits for one to end. It never completes if none is in flight.
    pub async fn pass_on_next_result(&mut self, reconciler: &mut Reconciler) {
        match self.tasks.join_next_with_id().await {
            Some(joined) => self.pass_on(joined, reconciler),
            None => std::future::pending().await,
        }
    }

    fn pass_on(&mut self, joined: Result<(Id, Ended), JoinError>, reconciler: &mut Reconciler) {
        let (id, ended) = joined.unwrap_or_else(|panic| {
            let failure = StepFailure { step: "the operator".into(), error: "it failed while asking".into() };
            let result = StepResult { failure: Some(failure), ..StepResult::default() };
            (panic.id(), Ended { result, at: Timestamp::now() })
        });
        if let Some((request, _)) = self.requests.remove(&id) {
            reconciler.step_ended(request, ended.result, ended.at);
        }
    }
}
