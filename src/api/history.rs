//! What a policy has done, for people to read afterwards. Only the fix for a revert under a limit rests on it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Cause, Time};

/// One rollout, or the turn of one pod that had another cause.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HistoryEntry {
    /// The rollout's id. Absent for the turn of one pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<i64>,
    /// Outdated for a rollout, or Config if only the configuration was new; or else Requested, LeftUnready, Drain or ScaleDown.
    #[schemars(with = "String")]
    pub cause: Cause,
    /// The pod whose turn it was.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub pod: String,
    /// That pod's UID.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub pod_uid: String,
    /// The sets that had pods to replace, up to 32.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sets: Vec<SetChange>,
    /// How many more such sets there were.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub more_sets: Option<i64>,
    /// The ConfigMaps and Secrets whose new content it brought, up to 32.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub config: Vec<String>,
    /// When the operator first saw an outdated pod, or when the turn began.
    pub started_at: Time,
    /// When it ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Time>,
    /// Finished, or Superseded if a later rollout or turn took its place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    /// How many pods were replaced, by anyone. Absent if it began before histories were kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pods_replaced: Option<i64>,
    /// For how long the policy was stalled meanwhile.
    #[serde(default)]
    pub stalled_seconds: i64,
    /// The checkpoints that it passed on an approval, up to 32.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approvals: Vec<String>,
    /// The gates and hooks that it skipped, up to 32.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skips: Vec<String>,
    /// What the operator needs until the rollout ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tally: Option<Tally>,
}

impl HistoryEntry {
    /// Counts as much of a stall as lies after its own start.
    pub fn add_stall(&mut self, since: Time, until: Timestamp) {
        let seconds = until.duration_since(since.0.max(self.started_at.0)).as_secs();
        self.stalled_seconds = self.stalled_seconds.saturating_add(seconds.max(0));
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Outcome {
    Finished,
    Superseded,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SetChange {
    /// The set's name.
    pub name: String,
    /// The revision that most of its outdated pods ran.
    pub from_revision: String,
    /// That was its current revision, and at least half of those pods were Ready.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub from_good: bool,
    /// The revision of its template. Absent for a scale-down.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub to_revision: String,
    /// The images of those pods, by container: those that change, up to four, or else the first.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub from_images: BTreeMap<String, String>,
    /// The images of the same containers in the template.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub to_images: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tally {
    /// The pods that were outdated at its start.
    pub outdated: i64,
    /// The pods that were updated at its start.
    pub updated: i64,
    /// Nothing that was asked for has held back its first pod.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub begun: bool,
    /// The last checkpoint at which it has needed an approval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub asked_at_checkpoint: Option<String>,
}
