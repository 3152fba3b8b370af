//! Runs one worker for each key that has work, and none for the settled ones.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{Semaphore, mpsc};

use super::pass::Worker;
use super::{Key, Operator};

/// Passes that run at once. The semaphore is fair, so no policy starves.
const CONCURRENCY: u32 = 16;

#[derive(Clone, Copy, Debug)]
pub enum Wake {
    Changed,
    Budget,
}

pub struct Queue {
    operator: Arc<Operator>,
    workers: Mutex<HashMap<Key, mpsc::UnboundedSender<Wake>>>,
    passes: Semaphore,
}

impl Queue {
    pub fn new(operator: Arc<Operator>) -> Arc<Self> {
        Arc::new(Self { operator, workers: Mutex::default(), passes: Semaphore::new(CONCURRENCY as usize) })
    }

    fn workers(&self) -> MutexGuard<'_, HashMap<Key, mpsc::UnboundedSender<Wake>>> {
        self.workers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn wake(self: &Arc<Self>, key: Key, wake: Wake) {
        let mut workers = self.workers();
        if workers.get(&key).is_none_or(|worker| worker.send(wake).is_err()) {
            let (sender, inbox) = mpsc::unbounded_channel();
            workers.insert(key.clone(), sender);
            tokio::spawn(self.clone().work(key, inbox));
        }
    }

    async fn work(self: Arc<Self>, key: Key, mut inbox: mpsc::UnboundedReceiver<Wake>) {
        let mut worker = Worker::new(key.clone());
        loop {
            let Ok(permit) = self.passes.acquire().await else { return };
            if self.operator.is_stopping() {
                return;
            }
            while let Ok(wake) = inbox.try_recv() {
                worker.note(wake);
            }
            // Boxed, so that a worker that sleeps is small.
            let pause = Box::pin(worker.pass(&self.operator)).await;
            drop(permit);
            if pause.is_none() && worker.is_idle() {
                let mut workers = self.workers();
                if inbox.is_empty() {
                    workers.remove(&key);
                    return;
                }
            }
            // After a failure, events don't cut the pause short: they would make a hot loop of it.
            if worker.is_failing() {
                tokio::time::sleep(pause.unwrap_or_default()).await;
            } else {
                tokio::select! {
                    Some(wake) = inbox.recv() => worker.note(wake),
                    () = worker.hear_a_reply() => {}
                    () = tokio::time::sleep(pause.unwrap_or(Duration::MAX)) => {}
                }
            }
        }
    }

    /// Lets each pass finish the act that it has in flight, and starts no other.
    pub async fn drain(&self) {
        self.operator.stopping.store(true, Ordering::Relaxed);
        let _all = self.passes.acquire_many(CONCURRENCY).await;
        self.passes.close();
    }
}
