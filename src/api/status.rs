//! What the operator reports, and all that it remembers. Every release must read what earlier ones wrote.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Arrival, Cause, ConfigStatus, Departure, HistoryEntry, HookFailure, Membership, NewPods, Notification,
    PlaceRequest, ProcedureStatus, ReachedCheckpoint, RolloutHooks, SetConfig, SetKind, Time, Turn,
};

/// What the operator saw and did. It is also the operator's only memory.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyStatus {
    /// The generation of the policy that this status describes; -1 until the operator has seen it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready, Reconciling and Stalled, as kstatus defines them; and ChecksPassing, if there is anything to check.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The target in a few words, for kubectl get.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub target: String,
    /// Updated pods out of all, as 2/3, for kubectl get.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub updated: String,
    /// Each set, counted from its pods.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<TargetStatus>,
    /// The present or last rollout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollout: Option<Rollout>,
    /// The slots that are being replaced. Each counts as unavailable.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub turns: Vec<Turn>,
    /// The wait that progressDeadline is measured on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting: Option<Waiting>,
    /// The hooks around the rollout, from the first until the last has run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollout_hooks: Option<RolloutHooks>,
    /// Keeps the policy Stalled until a later try of that hook passes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hook_failure: Option<HookFailure>,
    /// The revisions at which the policy was last Ready. Going back to them passes all checkpoints.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settled_revision: Option<String>,
    /// The members of each set whose scale-downs are covered.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scale_downs: Vec<Membership>,
    /// Which pods have had their hooks, while new pods are covered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub new_pods: Option<Box<NewPods>>,
    /// What the ConfigMaps and Secrets of its sets have held and when, while Config is covered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config: Option<Box<ConfigStatus>>,
    /// What its procedure came to when the policy was last valid.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub procedure: Option<Box<ProcedureStatus>>,
    /// Its request for a place in each RolloutLimit that applies to it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place_request: Option<Box<PlaceRequest>>,
    /// The last ten rollouts, drains, scale-downs and restarts, newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<Arc<HistoryEntry>>,
    /// The entries that will go into the history when they end.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub under_way: Vec<HistoryEntry>,
    /// The notifications that have yet to be delivered, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notifications: Vec<Notification>,
}

impl PolicyStatus {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
    }

    pub fn holds(&self, kind: &str) -> bool {
        self.condition(kind).is_some_and(|condition| condition.status == "True")
    }

    pub fn owes_clean_up(&self) -> bool {
        let mut runs = self.turns.iter().map(|turn| &turn.hooks).chain(self.rollout_hooks.iter().map(|run| &run.hooks));
        runs.any(|run| !run.owed.is_empty())
    }

    /// Whether it has a field that the first CRD lacks. Such a CRD would drop the field in silence.
    ///
    /// `waiting.stoppedAt` does not count. Without it the progress deadline starts afresh, which harms nothing.
    /// Nor does `turns.beganStopped`: to refuse that turn would leave a stopped pod down. Only a turn with a
    /// new cause has `turns.grantedUntil` and `turns.grantedAmong`. A CRD that lacks `procedure` here lacks it in the
    /// spec too. `history`, `underWay` and `notifications` are only for people, and no rollout waits for them.
    /// Only a status with `config` has `rollout.cause` and `rollout.configChangedAt`.
    pub fn outgrows_first_format(&self) -> bool {
        let of_turns = self.turns.iter().map(|turn| turn.cause);
        let of_a_failure = self.hook_failure.iter().map(|failure| failure.cause);
        let has_a_new_cause = of_turns.chain(of_a_failure).any(|cause| !cause.is_default());
        let covers_more = !self.scale_downs.is_empty() || self.new_pods.is_some() || self.config.is_some();
        has_a_new_cause || covers_more || self.place_request.is_some()
    }

    /// The departing members of all its sets.
    pub fn departures(&self) -> impl Iterator<Item = &Departure> {
        self.scale_downs.iter().flat_map(|membership| &membership.departures)
    }

    /// The new pods whose hooks have yet to finish.
    pub fn arrivals(&self) -> impl Iterator<Item = &Arrival> {
        self.new_pods.iter().flat_map(|new_pods| &new_pods.arrivals)
    }

    /// The record of this set's ConfigMaps and Secrets.
    pub fn config_of(&self, set: &str) -> Option<&SetConfig> {
        self.config.as_ref()?.of_set(set)
    }

    /// When new content was last seen in a ConfigMap or Secret that it follows.
    pub fn config_changed_at(&self) -> Option<Time> {
        self.config.as_ref()?.changed_at
    }

    /// The rollout, unless it has finished.
    pub fn open_rollout(&self) -> Option<&Rollout> {
        self.rollout.as_ref().filter(|rollout| rollout.finished_at.is_none())
    }
}

pub const READY: &str = "Ready";
pub const RECONCILING: &str = "Reconciling";
pub const CHECKS_PASSING: &str = "ChecksPassing";
pub const STALLED: &str = "Stalled";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// The condition's name.
    #[serde(rename = "type")]
    pub kind: String,
    /// True, False or Unknown.
    pub status: String,
    /// Why, in one word.
    pub reason: String,
    /// What it waits for, and what would unblock it.
    pub message: String,
    /// The generation of the policy that this condition describes.
    pub observed_generation: i64,
    /// When the status last changed.
    pub last_transition_time: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TargetStatus {
    /// The set's kind.
    pub kind: SetKind,
    /// The set's name.
    pub name: String,
    /// The set's UID.
    pub uid: String,
    /// The generation of the set that this status describes.
    pub observed_generation: i64,
    /// The revision that its pods should run.
    pub update_revision: String,
    /// The number of slots.
    pub replicas: i32,
    /// Slots whose pod runs the update revision, with today's configuration if that is covered.
    pub updated_replicas: i32,
    /// Slots whose pod is available.
    pub available_replicas: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rollout {
    /// Counts up, by one for each new revision that leaves pods outdated.
    pub id: i64,
    /// Config if only the configuration is new. Outdated if absent.
    #[serde(default, skip_serializing_if = "Cause::is_default")]
    #[schemars(with = "String")]
    pub cause: Cause,
    /// The update revisions of the targets, joined by commas.
    pub revision: String,
    /// The change of configuration that it leads to, as config.changedAt names it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config_changed_at: Option<Time>,
    /// When the operator first saw an outdated pod.
    pub started_at: Time,
    /// When the policy became Ready.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Time>,
    /// Slots whose pod came back outdated.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub relapses: Vec<Relapse>,
    /// The slot whose pod was removed last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_slot: Option<String>,
    /// The afterRollout hooks have run since that removal.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hooks_done: bool,
    /// The gates have passed since that removal.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub gates_passed: bool,
    /// The set that the last Ready pod was removed from. It is finished first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_set: Option<String>,
    /// The zone of that pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_zone: Option<String>,
    /// That pod was removed in an earlier rollout, which this one has cut short.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inherited: bool,
    /// The sets that had no pod to replace when it began. Checkpoints don't count their pods.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub untouched: Vec<String>,
    /// The checkpoint that it waits at.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<ReachedCheckpoint>,
    /// The checkpoints behind it, as name@set/zone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub passed: Vec<String>,
}

impl Rollout {
    /// Whether the configuration has changed since it began.
    pub fn is_behind(&self, status: &PolicyStatus) -> bool {
        status.config_changed_at().is_some_and(|changed_at| self.config_changed_at != Some(changed_at))
    }

    /// Whether this is the update revision of one of its sets.
    pub fn leads_to(&self, revision: &str) -> bool {
        self.revision.split(',').any(|wanted| wanted == revision)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Relapse {
    /// The slot.
    pub slot: String,
    /// How often its pod came back outdated.
    pub count: i32,
    /// The last pod that was counted.
    pub pod_uid: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Waiting {
    /// The last progress.
    pub since: Time,
    /// How far the rollout had come. Only passing this mark is progress, so a flapping pod is none.
    pub mark: i64,
    /// A turn has been given up since then, so the time that hooks take counts too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub retrying: bool,
    /// Since when a wait that was asked for has stopped the clock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stopped_at: Option<Time>,
}
