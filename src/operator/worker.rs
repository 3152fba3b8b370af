//! The async driver of one policy's reconciler.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use futures::future::OptionFuture;
use jiff::{SignedDuration, Timestamp};
use tracing::warn;

use super::cached::Cached;
use super::outbox::Outbox;
use super::steps::StepTasks;
use super::{Key, Operator, news, requests};
use crate::reconcile::{Next, Notice, Now, Pause, Reconciler};

/// Looks after one key.
pub struct Worker {
    key: Key,
    pub reconciler: Reconciler,
    steps: StepTasks,
    /// `None` until it has had something to deliver.
    outbox: Option<Box<Outbox>>,
}

impl Worker {
    pub fn new(key: Key, operator: &Operator) -> Self {
        Self {
            key,
            reconciler: Reconciler::new(operator.runner.capabilities),
            steps: StepTasks::default(),
            outbox: None,
        }
    }

    /// Takes the reconciler through one reconcile.
    pub async fn reconcile(&mut self, operator: &Operator) -> Pause {
        let _timer = operator.metrics.reconcile_duration.start_timer();
        if operator.writer.fence.allowance().is_none() {
            return self.reconciler.stand_by(now());
        }
        self.steps.pass_on_results(&mut self.reconciler);
        let cache = Cached { watched: &operator.watched, key: &self.key, notifies: operator.notifier.is_some() };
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
                Next::Notice(Notice::Deliver(notifications)) => {
                    if let Some(notifier) = &operator.notifier {
                        let new = || Box::new(Outbox::new(notifier.clone(), self.key.clone()));
                        self.outbox.get_or_insert_with(new).offer(notifications);
                    }
                }
                Next::Notice(Notice::Failed(error)) => {
                    warn!(namespace = self.key.namespace, name = self.key.name, "{error}; trying again");
                }
                Next::Pause(pause @ Pause::Until(moment)) if moment <= Timestamp::now() => return pause,
                Next::Pause(pause) => {
                    self.steps.rest();
                    return pause;
                }
            }
        }
    }

    /// Waits for a step or a delivery to end. It never completes if none is in flight.
    pub async fn task_ended(&mut self) {
        let delivery = OptionFuture::from(self.outbox.as_mut().map(|outbox| outbox.next_delivery()));
        tokio::select! {
            () = self.steps.pass_on_next_result(&mut self.reconciler) => {}
            Some(Some(id)) = delivery => self.reconciler.delivered(id),
        }
    }

    /// Whether a new worker would do just as well.
    pub fn is_idle(&self) -> bool {
        self.reconciler.is_idle() && self.outbox.as_ref().is_none_or(|outbox| outbox.is_empty())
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
