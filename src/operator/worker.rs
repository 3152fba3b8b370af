//! The async driver of one policy's reconciler.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use tracing::warn;

use super::cached::Cached;
use super::steps::StepTasks;
use super::{Key, Operator, news, requests};
use crate::reconcile::{Next, Notice, Now, Pause, Reconciler};

/// Looks after one key.
pub struct Worker {
    key: Key,
    pub reconciler: Reconciler,
    steps: StepTasks,
}

impl Worker {
    pub fn new(key: Key, operator: &Operator) -> Self {
        Self { key, reconciler: Reconciler::new(operator.runner.capabilities), steps: StepTasks::default() }
    }

    /// Takes the reconciler through one reconcile.
    pub async fn reconcile(&mut self, operator: &Operator) -> Pause {
        let _timer = operator.metrics.reconcile_duration.start_timer();
        if operator.writer.fence.allowance().is_none() {
            return self.reconciler.stand_by(now());
        }
        self.steps.pass_on_results(&mut self.reconciler);
        let cache = Cached { watched: &operator.watched, key: &self.key };
        loop {
            // Made before the reconciler looks at the cache, so that no change falls between the look and the wait.
            let policy_changed = operator.watched.policy_changed.notified();
            match self.reconciler.next(&cache, now()) {
                Next::Request(request) => {
                    let response = requests::send(operator, request, &mut self.steps, policy_changed).await;
                    self.reconciler.receive(response, now());
                }
                Next::Notice(Notice::CancelStep(request)) => self.steps.cancel(&request),
                Next::Notice(Notice::Tell { policy, news }) => news::tell(operator, &policy, news).await,
                Next::Notice(Notice::Failed(error)) => {
                    warn!(namespace = self.key.namespace, name = self.key.name, "{error}; trying again");
                }
                Next::Pause(pause) => return pause,
            }
        }
    }

    /// Never completes if no step is in flight.
    pub async fn step_ended(&mut self) {
        self.steps.pass_on_next_result(&mut self.reconciler).await;
    }
}

/// The time that is left until `moment`.
pub fn time_until(moment: Timestamp) -> Duration {
    moment.duration_since(Timestamp::now()).try_into().unwrap_or_default()
}

fn now() -> Now {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    Now { wall: Timestamp::now(), steady: ORIGIN.elapsed().try_into().unwrap_or(SignedDuration::MAX) }
}
