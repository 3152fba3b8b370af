//! Posts notifications to the one receiver that the operator was started with. Its URL is a secret, and is never logged.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::Key;
use super::worker::time_until;
use crate::api::Notification;
use crate::backoff::Backoff;
use crate::runner::{Endpoint, PostError};
use crate::telemetry::Metrics;
use crate::text::{excerpt, inert_in_chat};

const CONCURRENCY: usize = 4;
const TIMEOUT: Duration = Duration::from_secs(10);
const AFTER_A_FAILURE: Backoff =
    Backoff { first: SignedDuration::from_millis(250), longest: SignedDuration::from_secs(15) };
const LONGEST_MESSAGE: usize = 1024;

/// Why the receiver has not taken a notification.
#[derive(Debug, thiserror::Error)]
enum DeliveryError {
    #[error(transparent)]
    Post(#[from] PostError),
    #[error("no answer within {TIMEOUT:?}")]
    TimedOut,
    #[error("it answered with a redirect ({0}), which is not followed")]
    Redirect(u16),
    #[error("it answered HTTP status {0}")]
    Status(u16),
}

pub struct Notifier {
    receiver: Endpoint,
    metrics: Arc<Metrics>,
    /// The semaphore is fair, so a notification that is always refused holds back those of no other policy.
    permits: Semaphore,
    /// How many tries in a row have failed, of all policies.
    failures: AtomicU32,
}

impl Notifier {
    pub fn new(receiver: Endpoint, metrics: Arc<Metrics>) -> Self {
        for result in ["delivered", "failed", "dropped"] {
            metrics.notifications.with_label_values(&[result]);
        }
        Self { receiver, metrics, permits: Semaphore::new(CONCURRENCY), failures: AtomicU32::new(0) }
    }

    /// Tries until it is delivered, or has expired.
    pub(super) async fn deliver(self: Arc<Self>, key: Key, notification: Notification) {
        let body = body(&key, &notification).to_string();
        let mut own_failures: u32 = 0;
        while Timestamp::now() < notification.expires_at() {
            let permit = self.permits.acquire().await;
            let Err(error) = self.post(&body).await else { return self.note_delivered() };
            let earlier_failures = self.note_failure(&error);
            let failed_at = Timestamp::now();
            // It keeps its permit, so that a receiver that is down is not asked once for each policy that waits.
            sleep(time_until(AFTER_A_FAILURE.retry_at(failed_at, earlier_failures))).await;
            drop(permit);
            sleep(time_until(AFTER_A_FAILURE.retry_at(failed_at, own_failures))).await;
            own_failures = own_failures.saturating_add(1);
        }
        self.note_dropped(&key);
    }

    async fn post(&self, body: &str) -> Result<(), DeliveryError> {
        let answer = timeout(TIMEOUT, self.receiver.post_json(body)).await;
        match answer.map_err(|_| DeliveryError::TimedOut)?? {
            200..300 => Ok(()),
            status @ 300..400 => Err(DeliveryError::Redirect(status)),
            status => Err(DeliveryError::Status(status)),
        }
    }

    fn note_delivered(&self) {
        self.metrics.notifications.with_label_values(&["delivered"]).inc();
        if self.failures.swap(0, Ordering::Relaxed) > 0 {
            info!("the receiver takes notifications again");
        }
    }

    /// Logs an outage once, however long it lasts. Gives the number of failures before this one.
    fn note_failure(&self, error: &DeliveryError) -> u32 {
        self.metrics.notifications.with_label_values(&["failed"]).inc();
        let earlier = self.failures.fetch_add(1, Ordering::Relaxed);
        if earlier == 0 {
            warn!("the receiver has not taken a notification: {error}; trying again");
        }
        earlier
    }

    pub(super) fn note_dropped(&self, key: &Key) {
        self.metrics.notifications.with_label_values(&["dropped"]).inc();
        warn!(namespace = key.namespace, policy = key.name, "a notification was dropped undelivered");
    }
}

fn body(key: &Key, notification: &Notification) -> Value {
    let Notification { id, event, reason, message, at } = notification;
    let message = excerpt(message, LONGEST_MESSAGE);
    json!({
        "text": inert_in_chat(&format!("{}/{}: {message}", key.namespace, key.name)),
        "id": id,
        "event": event,
        "namespace": key.namespace,
        "policy": key.name,
        "reason": reason,
        "message": message,
        "time": at,
    })
}
