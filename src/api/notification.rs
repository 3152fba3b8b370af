//! A notification that has yet to be delivered. It is stored with the change that it tells of, so no crash loses it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Time;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Notification {
    /// It is the same in each try, and no other notification has it.
    pub id: String,
    /// Started, ApprovalNeeded, Stalled, Recovered or Finished.
    #[schemars(with = "String")]
    pub event: NotificationEvent,
    /// The policy's reason at that moment.
    pub reason: String,
    /// What happened, with nothing that a pod or a server has said.
    pub message: String,
    /// When it happened.
    pub at: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum NotificationEvent {
    Started,
    ApprovalNeeded,
    Stalled,
    Recovered,
    Finished,
}
