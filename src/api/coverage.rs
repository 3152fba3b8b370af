//! What a policy covers besides its rollouts, and what the status remembers of that.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{HookRun, Step, Time, Variables};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Coverage {
    Drains,
    ScaleDowns,
    NewPods,
    Config,
}

/// The members of one StatefulSet, as far as its scale-downs need them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Membership {
    /// The set's name.
    pub set: String,
    /// Its lowest ordinal.
    pub first_ordinal: i64,
    /// How many slots from there on have had a pod, and are still within its replicas.
    pub members: i64,
    /// The members that a scale-down has left without a slot, until their last hook has run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub departures: Vec<Departure>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Departure {
    /// The slot that it had.
    pub slot: String,
    /// Its pod's UID, or a stand-in if that pod was gone before it was seen to depart.
    pub pod_uid: String,
    /// How far its hooks have come. Absent until beforeScaleDown begins.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stage: Option<DepartureStage>,
    /// The hooks of beforeScaleDown that are through.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub done: Vec<String>,
    /// Copies of the hooks that are owed if the slot comes back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "super::memory::copies")]
    pub cancel: Vec<Step>,
    /// What its turns have captured.
    #[serde(default, skip_serializing_if = "Variables::is_empty")]
    pub variables: Variables,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum DepartureStage {
    // A hook of beforeScaleDown may have been sent.
    Begun,
    // All that comes before the removal is through.
    Finished,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NewPods {
    /// When the policy began to cover new pods.
    pub since: Time,
    /// By set and slot, the last start that has been dealt with: the pod's UID, and the run of its main container.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub seen: BTreeMap<String, BTreeMap<String, String>>,
    /// The pods whose hooks have yet to finish. Each counts as unavailable.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub arrivals: Vec<Arrival>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Arrival {
    /// The slot.
    pub slot: String,
    /// The pod.
    pub pod_uid: String,
    /// Only its main container is new, so it gets afterStart alone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub restarted: bool,
    /// The progress of its hooks.
    #[serde(default, skip_serializing_if = "HookRun::is_empty")]
    pub hooks: HookRun,
}
