//! An [`Attempt`] at one request: the time that the other side has left, and whether anything was sent to it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

pub struct Attempt {
    /// None while the clock stands still.
    deadline: watch::Sender<Option<Instant>>,
    sent: AtomicBool,
}

impl Attempt {
    pub fn begin(timeout: Duration) -> Self {
        Self { deadline: watch::Sender::new(Some(Instant::now() + timeout)), sent: AtomicBool::new(false) }
    }

    /// Call it before the first byte of the request can leave.
    pub fn note_sent(&self) {
        self.sent.store(true, Ordering::Relaxed);
    }

    pub fn has_sent(&self) -> bool {
        self.sent.load(Ordering::Relaxed)
    }

    /// Gives None if the time runs out first.
    pub async fn limit<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            outcome = work => Some(outcome),
            () = self.time_runs_out() => None,
        }
    }

    /// Stops the clock during a wait that is the operator's own doing.
    pub async fn off_the_clock<T>(&self, wait: impl Future<Output = T>) -> T {
        let stopped_at = Instant::now();
        let deadline = self.deadline.send_replace(None);
        let outcome = wait.await;
        self.deadline.send_replace(deadline.map(|deadline| deadline + stopped_at.elapsed()));
        outcome
    }

    async fn time_runs_out(&self) {
        let mut changes = self.deadline.subscribe();
        loop {
            let deadline = *changes.borrow_and_update();
            tokio::select! {
                biased;
                _ = changes.changed() => {}
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => return,
            }
        }
    }
}
