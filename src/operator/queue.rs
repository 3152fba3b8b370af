//! Runs one worker for each key that has work, and none for the settled ones.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{Semaphore, mpsc};
use tokio::time::sleep;

use super::worker::{Worker, time_until};
use super::{Key, Operator};
use crate::reconcile::Pause;

/// Reconciles that run at once. The semaphore is fair, so no policy starves.
const CONCURRENCY: u32 = 16;

/// Why a worker is woken.
#[derive(Clone, Copy, Debug)]
pub enum Wake {
    Changed,
    Budget,
    Config,
}

impl Wake {
    fn pass_to(self, worker: &mut Worker) {
        match self {
            Self::Changed => {}
            Self::Budget => worker.reconciler.budget_changed(),
            Self::Config => worker.reconciler.config_changed(),
        }
    }
}

/// The workers, each with its inbox.
pub struct Queue {
    operator: Arc<Operator>,
    workers: Mutex<HashMap<Key, mpsc::UnboundedSender<Wake>>>,
    permits: Semaphore,
}

impl Queue {
    pub fn new(operator: Arc<Operator>) -> Arc<Self> {
        Arc::new(Self { operator, workers: Mutex::default(), permits: Semaphore::new(CONCURRENCY as usize) })
    }

    fn workers(&self) -> MutexGuard<'_, HashMap<Key, mpsc::UnboundedSender<Wake>>> {
        self.workers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts a worker for the key, unless it has one.
    pub fn wake(self: &Arc<Self>, key: Key, wake: Wake) {
        let mut workers = self.workers();
        if workers.get(&key).is_none_or(|worker| worker.send(wake).is_err()) {
            let (sender, inbox) = mpsc::unbounded_channel();
            workers.insert(key.clone(), sender);
            tokio::spawn(self.clone().work(key, inbox));
        }
    }

    async fn work(self: Arc<Self>, key: Key, mut inbox: mpsc::UnboundedReceiver<Wake>) {
        let mut worker = Worker::new(key.clone(), &self.operator);
        loop {
            let Ok(permit) = self.permits.acquire().await else { return };
            if self.operator.is_stopping() {
                return;
            }
            while let Ok(wake) = inbox.try_recv() {
                wake.pass_to(&mut worker);
            }
            // Boxed, so that a worker that sleeps is small.
            let pause = Box::pin(worker.reconcile(&self.operator)).await;
            drop(permit);
            let longest = match pause {
                Pause::AfterFailure(moment) => {
                    sleep(time_until(moment)).await;
                    continue;
                }
                Pause::Until(moment) => time_until(moment),
                Pause::UntilChanged if worker.is_idle() && self.retire(&key, &inbox) => return,
                Pause::UntilChanged => Duration::MAX,
            };
            tokio::select! {
                Some(wake) = inbox.recv() => wake.pass_to(&mut worker),
                () = worker.task_ended() => {}
                () = sleep(longest) => {}
            }
        }
    }

    /// Takes a worker off the list, unless it has just been woken. Returns whether it did.
    fn retire(&self, key: &Key, inbox: &mpsc::UnboundedReceiver<Wake>) -> bool {
        let mut workers = self.workers();
        inbox.is_empty() && workers.remove(key).is_some()
    }

    /// Lets each reconcile finish the act that it has in flight, and starts no other.
    pub async fn drain(&self) {
        self.operator.stopping.store(true, Ordering::Relaxed);
        let _all = self.permits.acquire_many(CONCURRENCY).await;
        self.permits.close();
    }
}
