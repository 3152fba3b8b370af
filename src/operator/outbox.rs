//! The notifications of one policy that have yet to be delivered. They go out one at a time, in order.
//!
//! The policy's status has them too. This copy also delivers those of a policy that is deleted, or whose CRD is too
//! old to store them.

use std::collections::VecDeque;
use std::sync::Arc;

use tokio::task::JoinSet;

use super::Key;
use super::notifier::Notifier;
use crate::api::Notification;
use crate::plan::MOST_UNDELIVERED;

/// Dropping it stops the delivery.
pub struct Outbox {
    notifier: Arc<Notifier>,
    key: Key,
    /// The first is being delivered.
    undelivered: VecDeque<Notification>,
    delivery: JoinSet<()>,
}

impl Outbox {
    pub fn new(notifier: Arc<Notifier>, key: Key) -> Self {
        Self { notifier, key, undelivered: VecDeque::new(), delivery: JoinSet::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.undelivered.is_empty()
    }

    /// Adds those that it does not have.
    pub fn offer(&mut self, notifications: Vec<Notification>) {
        for notification in notifications {
            if self.undelivered.iter().all(|known| known.id != notification.id) {
                self.undelivered.push_back(notification);
            }
        }
        while self.undelivered.len() > MOST_UNDELIVERED {
            self.undelivered.pop_front();
            self.delivery = JoinSet::new();
            self.notifier.note_dropped(&self.key);
        }
        self.deliver_the_first();
    }

    fn deliver_the_first(&mut self) {
        if let Some(first) = self.undelivered.front().filter(|_| self.delivery.is_empty()) {
            self.delivery.spawn(self.notifier.clone().deliver(self.key.clone(), first.clone()));
        }
    }

    /// Waits for a delivery to end, and gives the id of its notification. `None` if none is in flight.
    pub async fn next_delivery(&mut self) -> Option<String> {
        let _ = self.delivery.join_next().await?;
        let delivered = self.undelivered.pop_front()?;
        self.deliver_the_first();
        Some(delivered.id)
    }
}
