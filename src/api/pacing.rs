//! What makes a rollout wait between turns.
//!
//! A [`Checkpoint`] stops it at some amount of progress, and a [`Window`] confines it to certain hours. The status
//! names the [`ReachedCheckpoint`] at which it waits.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AmountText, DurationText, Time};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.wait) || (has(self.approval) && self.approval)", "message": "a checkpoint needs wait, or approval: true"},
]))]
pub struct Checkpoint {
    /// Unique among the checkpoints.
    #[schemars(length(min = 1, max = 63), regex(pattern = super::NAME))]
    pub name: String,
    /// A number of updated pods, a percentage of all (rounded up), EachSet or EachZone. 0 asks before the first pod.
    #[schemars(extend("minimum" = 0, "pattern" = "^([0-9]{1,9}|([1-9]?[0-9]|100)%|EachSet|EachZone)$"))]
    pub after: AmountText,
    /// How long those pods must stay available.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wait: Option<DurationText>,
    /// Go on only after `ondelete approve`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub approval: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Window {
    /// When it opens: a cron line of five fields.
    #[schemars(length(min = 1, max = 128))]
    pub schedule: String,
    /// How long it stays open.
    pub duration: DurationText,
    /// An IANA time zone. The default is UTC.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub time_zone: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReachedCheckpoint {
    /// Its name. From its second time in a rollout on, with a count: settle#2.
    pub name: String,
    /// When its pods were all available.
    pub reached_at: Time,
    /// It needs an approval.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub approval: bool,
}
