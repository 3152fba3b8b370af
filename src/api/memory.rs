//! The parts of the status that let a new process resume at the same step.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Step, Time};

/// The values of `$(NAME)`, by name.
pub type Variables = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Turn {
    /// The UID of the slot's set.
    pub set_uid: String,
    /// The slot.
    pub slot: String,
    /// The pod that leaves. Any other pod in the slot is its replacement.
    pub pod_uid: String,
    /// Why the pod must go: Outdated if absent, Requested, LeftUnready, Drain, ScaleDown or Config.
    #[serde(default, skip_serializing_if = "Cause::is_default")]
    #[schemars(with = "String")]
    pub cause: Cause,
    /// The revision that the replacement should run.
    pub revision: String,
    /// When the removal was last about to be sent; before that, when the turn last made progress.
    pub removal_at: Time,
    /// Until when the webhook admits a drainer's eviction of the pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub granted_until: Option<Time>,
    /// A digest of the other pods that served when the gates answered for that grant.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub granted_among: String,
    /// The pod that leaves is itself a replacement of this turn.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub repeated: bool,
    /// The pod that leaves was broken, so no gate was asked for it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub broken: bool,
    /// Hooks had stopped the pod's main container when the turn began, so only the gates with recheck were asked.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub began_stopped: bool,
    /// When the replacement last turned Ready, while it waits out minReadySeconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ready_at: Option<Time>,
    /// Absent once the pod is being replaced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,
    /// The pod's role when the turn began, or a later one that a hook has run for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    /// The slot's zone, for while it has no pod on a node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    /// Since when the slot's node seems to have left its DaemonSet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vanished_at: Option<Time>,
    /// The replacement that the after-hooks have been running for.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub replacement_uid: String,
    /// The progress of its hooks.
    #[serde(default, skip_serializing_if = "HookRun::is_empty")]
    pub hooks: HookRun,
}

/// Why a pod must go. What each cause means is in `plan/cause.rs`.
///
/// The CRD takes any string here, so that a new cause needs no new CRD.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Cause {
    /// It does not run the update revision. The first format has no other cause, so this one is not stored.
    #[default]
    Outdated,
    /// Its annotation `ondelete.dev/restart` asks for it.
    Requested,
    /// The hooks of a turn that was given up have left it unready.
    LeftUnready,
    /// A drainer keeps asking to evict it.
    Drain,
    /// Its set has been scaled down past it.
    ScaleDown,
    /// It need not go, but has come without a turn and needs its hooks.
    NewPod,
    /// It may have started with other content than its ConfigMaps and Secrets have today.
    Config,
}

impl Cause {
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    // The before-hooks run.
    Preparing,
    // It was given up, and only its clean-up is left.
    CleaningUp,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RolloutHooks {
    /// Absent between beforeRollout and afterRollout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,
    /// The progress of the hooks.
    #[serde(default, skip_serializing_if = "HookRun::is_empty")]
    pub hooks: HookRun,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HookRun {
    /// A digest of the hooks as they were at the start, to notice an edit.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub digest: String,
    /// The hooks that need not run again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub done: Vec<String>,
    /// The hooks that have started and not passed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub started: Vec<Started>,
    /// Copies of the clean-up hooks that must still run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "copies")]
    pub owed: Vec<Step>,
    /// What the steps have captured.
    #[serde(default, skip_serializing_if = "Variables::is_empty")]
    pub variables: Variables,
}

pub(super) fn copies(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "array", "items": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}})
}

impl HookRun {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn has_started(&self, hook: &str) -> bool {
        self.started.iter().any(|started| started.step == hook)
    }

    pub fn clean_up_fails(&self) -> bool {
        self.started.iter().any(|started| started.error.is_some() && self.owes(&started.step))
    }

    pub fn owes(&self, hook: &str) -> bool {
        self.owed.iter().any(|owed| owed.name == hook)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Started {
    /// The hook.
    pub step: String,
    /// When its first attempt began.
    pub at: Time,
    /// The Job of its present attempt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
    /// Why its last attempt failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HookFailure {
    /// The before-hook that missed its deadline.
    pub step: String,
    /// The slot whose turn it was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slot: Option<String>,
    /// The cause of that turn: Outdated if absent.
    #[serde(default, skip_serializing_if = "Cause::is_default")]
    #[schemars(with = "String")]
    pub cause: Cause,
    /// Its last failure.
    pub error: String,
    /// When the turn was given up.
    pub at: Time,
}
