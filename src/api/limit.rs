//! A RolloutLimit: how many rollouts may be under way at once, and which have a place.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Condition, Selector, Time};

pub const LONGEST_LIMIT_REASON: usize = 256;

/// How many rollouts may be under way at once, and among which policies.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "ondelete.dev",
    version = "v1",
    kind = "RolloutLimit",
    plural = "rolloutlimits",
    status = "LimitStatus",
    doc = "Limits how many rollouts are under way at once, or freezes them."
)]
#[serde(rename_all = "camelCase")]
pub struct LimitSpec {
    /// The number of places. A rollout needs one. 0 is a freeze.
    #[schemars(range(min = 0, max = 1000))]
    pub max_concurrent: i32,
    /// It applies to the policies of these namespaces. The default is all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000), inner(length(max = 63), regex(pattern = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$")))]
    pub namespaces: Vec<String>,
    /// It applies to the policies with these labels. The default is all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<Selector>,
    /// When it ends, as in 2027-01-04T08:00:00Z. The default is never.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("maxLength" = 64))]
    pub until: Option<Time>,
    /// Shown to whoever waits.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = LONGEST_LIMIT_REASON))]
    pub reason: String,
}

/// Who has its places. Every installation of the operator writes here, for the policies that it watches.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct LimitStatus {
    /// The generation of the limit that an installation has last seen.
    pub observed_generation: i64,
    /// Ready, which is false if an installation can't understand the limit.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The places that are taken out of all, as 1/2, for kubectl get.
    pub taken: String,
    /// The policies that have a place, in the order in which they got it.
    pub holders: Vec<Holder>,
    /// The first policies that wait in each installation, so that the others leave them their places.
    pub waiters: Vec<Waiter>,
    /// The installations that heed it.
    pub installations: Vec<Installation>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Holder {
    #[serde(flatten)]
    pub applicant: Applicant,
    /// When it got the place.
    pub given_at: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Waiter {
    #[serde(flatten)]
    pub applicant: Applicant,
    /// All the limits in which it lacks a place.
    pub limits: Vec<String>,
}

/// One request of one policy. A place that was given for it counts for no later one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Applicant {
    /// The policy's namespace.
    pub namespace: String,
    /// The policy's name.
    pub name: String,
    /// The policy's UID.
    pub uid: String,
    /// When it asked for a place.
    pub since: Time,
    /// How often it has given its places back since then.
    pub attempt: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Installation {
    /// The namespaces that it watches, which tell it from the others. None stands for all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<String>,
    /// The generation of the limit that it heeds.
    pub observed_generation: i64,
    /// When it last wrote here. Its places lapse ten minutes later.
    pub renewed_at: Time,
    /// Why it can't understand the limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl Installation {
    pub fn watches(&self, namespace: &str) -> bool {
        includes(&self.namespaces, namespace)
    }
}

/// An empty list of namespaces stands for all.
pub fn includes(namespaces: &[String], namespace: &str) -> bool {
    namespaces.is_empty() || namespaces.iter().any(|listed| listed == namespace)
}

/// A policy's side of a place. Its places are freed once this has gone, or has another attempt.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PlaceRequest {
    /// When it began to wait. Places are given in this order.
    pub since: Time,
    /// How often it has given its places back, and stayed in line.
    pub attempt: i32,
    /// The full limit that it waits for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub behind: Option<FullLimit>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FullLimit {
    /// The limit's name.
    pub limit: String,
    /// The policies of this namespace that held its places when the wait began.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub holders: Vec<String>,
}
