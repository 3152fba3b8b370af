//! The spec of a policy: which sets it rolls, in what order, and how many pods at a time.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    AmountText, Checkpoint, Connection, Coverage, DurationText, Hooks, PolicyStatus, ProcedureRef, Role, Selector,
    Step, StepList, Window,
};

/// Which pods to replace, and how carefully.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "ondelete.dev",
    version = "v1",
    kind = "RolloutPolicy",
    plural = "rolloutpolicies",
    shortname = "rop",
    namespaced,
    status = "PolicyStatus",
    doc = "Rolls an OnDelete workload safely, and corrects its status once every pod is verified."
)]
#[serde(rename_all = "camelCase", default)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.targetRef) != has(self.selector)", "message": "needs either targetRef, to name the set to roll, or selector"},
    {"rule": "has(self.targetRef) == has(oldSelf.targetRef)", "message": "targetRef can't be changed: create another policy"},
    {"rule": "!has(self.setOrder) || has(self.selector)", "message": "setOrder needs a selector"},
    {"rule": "!has(self.targetRef) || self.targetRef.kind != 'DaemonSet' || self.partition == 0", "message": "a DaemonSet has no partition"},
]))]
pub struct PolicySpec {
    /// The set to roll, in the policy's namespace. It can't be changed later.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-validations" = [
        {"rule": "self == oldSelf", "message": "can't be changed: create another policy"},
    ]))]
    pub target_ref: Option<TargetRef>,
    /// In place of targetRef: the StatefulSets with these labels. They roll one at a time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<Selector>,
    /// These sets go first, in this order, and the rest by name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 253)))]
    pub set_order: Vec<String>,
    /// A label of the nodes. Pods that are unavailable at one time then all lie in one zone, and zones roll one by one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 317))]
    pub topology_key: Option<String>,
    /// Places at which the rollout soaks, or waits for an approval.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub checkpoints: Vec<Checkpoint>,
    /// A pod's turn begins only inside one of these.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub windows: Vec<Window>,
    /// Manage removes outdated pods and corrects the set's status. StatusOnly only corrects the status. Observe only reports.
    pub mode: Mode,
    /// What else gets a turn: evictions by others, pods that a scale-down drops, pods that start without one, and pods whose ConfigMaps or Secrets have changed. The first two need the admission webhook, and the last needs run --reload.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8))]
    pub covers: Vec<Coverage>,
    /// While true, the operator removes no pod, not even a broken one. Drains go on.
    pub paused: bool,
    /// The order of removal, by ordinal, or for a DaemonSet by the node's name.
    pub order: Order,
    /// How many slots may be unavailable after a removal: a number, or a percentage of the replicas, rounded down and never below 1.
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "type(self) == int ? self >= 1 : self.matches('^([1-9][0-9]{0,8}|([1-9][0-9]?|100)%)$')",
        "message": "must be a number from 1, or a percentage from 1% to 100%; to stop a rollout, set paused: true",
    }]))]
    pub max_unavailable: AmountText,
    /// Pods in the first N slots are never removed.
    #[schemars(range(min = 0))]
    pub partition: i32,
    /// How long a pod must be Ready to count as available. The larger of this and the set's own value applies.
    #[schemars(range(min = 0))]
    pub min_ready_seconds: i32,
    /// The container that does the pod's work. The default is the one that kubectl.kubernetes.io/default-container names, or else the first of the template.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63))]
    pub container: Option<String>,
    /// How long a container must fail before it counts as in trouble, and its outdated pod goes ahead of the others.
    pub broken_after: DurationText,
    /// Count every outdated pod that stays unready as broken, even one that runs and may be recovering its data.
    pub replace_unready: bool,
    /// How long a wait may last without progress before the policy is Stalled.
    pub progress_deadline: DurationText,
    /// Evict honours PodDisruptionBudgets. Delete follows maxUnavailable alone.
    pub removal: Removal,
    /// When set, Ready also needs the annotation ondelete.dev/release on each target to equal it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub release: Option<String>,
    /// Takes roles, gates and hooks from a procedure. `ondelete procedures` lists the built-in ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub procedure: Option<Box<ProcedureRef>>,
    /// The defaults of every http request, the procedure's or the policy's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connection: Option<Box<Connection>>,
    /// Pods with no role go first, then each role in this order. The last match wins.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8))]
    pub roles: Vec<Role>,
    /// The role that a pod needs to be $(SUCCESSOR_NAME).
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub successor_role: Option<String>,
    /// Read-only checks. All must pass, in order, before a pod's turn, and once more after the last.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub gates: Vec<Step>,
    /// Steps around the rollout, and around each pod. Each list runs in order.
    #[serde(skip_serializing_if = "Hooks::is_empty")]
    pub hooks: Hooks,
}

impl PolicySpec {
    /// Its gates and all its hooks.
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        StepList::ALL.into_iter().flat_map(|list| self.list(list))
    }

    /// Whether it has any role, gate or hook, or names a procedure.
    pub fn has_steps(&self) -> bool {
        self.steps().next().is_some() || !self.roles.is_empty() || self.procedure.is_some()
    }

    /// The steps of one list.
    pub fn list(&self, list: StepList) -> &[Step] {
        self.hooks.list(list).unwrap_or(&self.gates)
    }

    pub fn list_mut(&mut self, list: StepList) -> &mut Vec<Step> {
        match list {
            StepList::Gates => &mut self.gates,
            StepList::BeforeRollout => &mut self.hooks.before_rollout,
            StepList::BeforePod => &mut self.hooks.before_pod,
            StepList::AfterStart => &mut self.hooks.after_start,
            StepList::AfterPod => &mut self.hooks.after_pod,
            StepList::AfterRollout => &mut self.hooks.after_rollout,
            StepList::BeforeScaleDown => &mut self.hooks.before_scale_down,
            StepList::AfterScaleDown => &mut self.hooks.after_scale_down,
            StepList::CancelScaleDown => &mut self.hooks.cancel_scale_down,
        }
    }

    /// The name of the RolloutProcedure that it uses, if it does.
    pub fn procedure_object(&self) -> Option<&str> {
        let reference = self.procedure.as_ref().filter(|reference| !reference.is_built_in())?;
        Some(&reference.name)
    }
}

impl Default for PolicySpec {
    fn default() -> Self {
        Self {
            target_ref: None,
            selector: None,
            set_order: Vec::new(),
            topology_key: None,
            checkpoints: Vec::new(),
            windows: Vec::new(),
            mode: Mode::Manage,
            covers: Vec::new(),
            paused: false,
            order: Order::Descending,
            max_unavailable: AmountText::Number(1),
            partition: 0,
            min_ready_seconds: 0,
            container: None,
            broken_after: "30s".into(),
            replace_unready: false,
            progress_deadline: "10m".into(),
            removal: Removal::Evict,
            release: None,
            procedure: None,
            connection: None,
            roles: Vec::new(),
            successor_role: None,
            gates: Vec::new(),
            hooks: Hooks::default(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TargetRef {
    /// The set's API version.
    #[serde(default)]
    pub api_version: TargetVersion,
    /// The set's kind.
    #[serde(default)]
    pub kind: SetKind,
    /// The set's name.
    #[schemars(length(min = 1, max = 253), regex(pattern = r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
    pub name: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum TargetVersion {
    #[default]
    #[serde(rename = "apps/v1")]
    AppsV1,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum SetKind {
    #[default]
    StatefulSet,
    DaemonSet,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Mode {
    #[default]
    Manage,
    StatusOnly,
    Observe,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Order {
    Descending,
    Ascending,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Removal {
    Evict,
    Delete,
}
