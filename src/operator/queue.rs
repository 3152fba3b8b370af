//! Runs one worker for each key that has work, and none for the settled ones.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::sleep;

use super::worker::{Worker, time_until};
use super::{Key, Operator};
use crate::reconcile::Pause;

/// Reconciles that run at once. The semaphore is fair, so no policy starves.
const CONCURRENCY: u32 = 16;
/// Workers that wait for their first reconcile. After a list every policy is woken, and a key takes far less memory
/// than a worker.
const MOST_STARTING: usize = 256;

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

/// The workers, and the keys that wait for one.
pub struct Queue {
    operator: Arc<Operator>,
    keys: Mutex<Keys>,
    /// Signalled when a key joins the line.
    has_newcomers: Notify,
    starts: Arc<Semaphore>,
    permits: Semaphore,
}

#[derive(Default)]
struct Keys {
    /// `None` while the key is in line.
    inboxes: HashMap<Key, Option<mpsc::UnboundedSender<Wake>>>,
    line: VecDeque<Key>,
}

impl Queue {
    pub fn new(operator: Arc<Operator>) -> Arc<Self> {
        Arc::new(Self {
            operator,
            keys: Mutex::default(),
            has_newcomers: Notify::new(),
            starts: Arc::new(Semaphore::new(MOST_STARTING)),
            permits: Semaphore::new(CONCURRENCY as usize),
        })
    }

    fn keys(&self) -> MutexGuard<'_, Keys> {
        self.keys.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Wakes the key's worker, or else puts the key in line for one. A new worker looks at everything anyway.
    pub fn wake(&self, key: Key, wake: Wake) {
        let mut keys = self.keys();
        let is_seen_to = match keys.inboxes.get(&key) {
            Some(Some(inbox)) => inbox.send(wake).is_ok(),
            Some(None) => true,
            None => false,
        };
        if !is_seen_to {
            keys.inboxes.insert(key.clone(), None);
            keys.line.push_back(key);
            self.has_newcomers.notify_one();
        }
    }

    /// Gives each key in line its worker. It never completes.
    pub async fn start_workers(self: &Arc<Self>) {
        while let Ok(start) = self.starts.clone().acquire_owned().await {
            match self.next_in_line() {
                Some((key, inbox)) => drop(tokio::spawn(self.clone().work(key, inbox, start))),
                None => self.has_newcomers.notified().await,
            }
        }
    }

    fn next_in_line(&self) -> Option<(Key, mpsc::UnboundedReceiver<Wake>)> {
        let mut keys = self.keys();
        let key = keys.line.pop_front()?;
        let (sender, inbox) = mpsc::unbounded_channel();
        keys.inboxes.insert(key.clone(), Some(sender));
        Some((key, inbox))
    }

    async fn work(self: Arc<Self>, key: Key, mut inbox: mpsc::UnboundedReceiver<Wake>, start: OwnedSemaphorePermit) {
        let mut start = Some(start);
        let mut worker = Worker::new(key.clone(), &self.operator);
        loop {
            let Ok(permit) = self.permits.acquire().await else { return };
            drop(start.take());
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
        let mut keys = self.keys();
        inbox.is_empty() && keys.inboxes.remove(key).is_some()
    }

    /// Lets each reconcile finish the act that it has in flight, and starts no other.
    pub async fn drain(&self) {
        self.operator.stopping.store(true, Ordering::Relaxed);
        let _all = self.permits.acquire_many(CONCURRENCY).await;
        self.permits.close();
    }
}
