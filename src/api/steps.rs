//! Roles, gates and hooks, as they are written.
//!
//! A gate and a hook are both a [`Step`], and differ in the [`StepList`] that holds them. A step has a [`Check`] of its
//! own, and may have more in `until` and `anyOf`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DurationText, Exec, Http, Job, Prometheus, Reading, Selector};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.selector), has(self.http), has(self.exec)].exists_one(set, set)",
    "message": "a role needs exactly one of selector, http and exec",
}]))]
pub struct Role {
    /// The role's name.
    #[schemars(length(min = 1, max = 63), regex(pattern = NAME))]
    pub name: String,
    /// Pods with these labels have the role.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<Selector>,
    /// Asks each pod. It needs both expect (yes) and deny (no).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub http: Option<Box<Http>>,
    /// Asks each pod. It needs both expect (yes) and deny (no).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exec: Option<Box<Exec>>,
}

pub(super) const NAME: &str = "^[A-Za-z0-9][-._A-Za-z0-9]*$";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hooks {
    /// Once, before the first Ready pod's turn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub before_rollout: Vec<Step>,
    /// After the gates, before a pod is removed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub before_pod: Vec<Step>,
    /// Once the new pod runs, Ready or not.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub after_start: Vec<Step>,
    /// Once the new pod is available.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub after_pod: Vec<Step>,
    /// Once, after the last pod.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub after_rollout: Vec<Step>,
}

impl Hooks {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn around_a_pod(&self) -> impl Iterator<Item = &Step> {
        self.before_pod.iter().chain(&self.after_start).chain(&self.after_pod)
    }
}

/// One of the lists of steps in a spec.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StepList {
    Gates,
    BeforeRollout,
    BeforePod,
    AfterStart,
    AfterPod,
    AfterRollout,
}

impl StepList {
    pub const ALL: [Self; 6] =
        [Self::Gates, Self::BeforeRollout, Self::BeforePod, Self::AfterStart, Self::AfterPod, Self::AfterRollout];

    /// The name of its field.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gates => "gates",
            Self::BeforeRollout => "beforeRollout",
            Self::BeforePod => "beforePod",
            Self::AfterStart => "afterStart",
            Self::AfterPod => "afterPod",
            Self::AfterRollout => "afterRollout",
        }
    }

    /// Whether its steps run once for the rollout, and so are about no one pod.
    pub fn is_rollout_wide(self) -> bool {
        matches!(self, Self::BeforeRollout | Self::AfterRollout)
    }

    /// The fields of a step that this list does not take. The CRD leaves them out there.
    pub fn foreign_fields(self) -> &'static [&'static str] {
        match self {
            Self::Gates => &["whenRole", "until", "always", "job", "handOver"],
            Self::BeforeRollout => &["stableFor", "each", "anyOf", "recheck", "always", "whenRole", "handOver"],
            Self::BeforePod => &["stableFor", "each", "anyOf", "recheck", "always"],
            Self::AfterStart => &["stableFor", "each", "anyOf", "recheck", "always", "handOver"],
            Self::AfterPod => &["stableFor", "each", "anyOf", "recheck", "handOver"],
            Self::AfterRollout => &["stableFor", "each", "anyOf", "recheck", "whenRole", "handOver"],
        }
    }
}

/// The fields of which a step has exactly one.
pub const ACTIONS: [&str; 6] = ["http", "exec", "job", "prometheus", "delay", "anyOf"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    /// Unique in the policy; shown in status, Events and metrics.
    #[schemars(length(min = 1, max = 63), regex(pattern = NAME))]
    pub name: String,
    #[serde(flatten)]
    pub check: Check,
    /// In beforePod: only while the pod has this role. In later hooks: only if it had it when its turn began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub when_role: Option<String>,
    /// The hook moves its whenRole to another pod. It is done only once the pod has lost that role and another has it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hand_over: bool,
    /// Ask the gate once more after the beforePod hooks. Leave it off if one of those, such as a drain, makes it fail.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub recheck: bool,
    /// Says that the hook has done its job. Asked before each attempt, and polled after it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Box<Check>>,
    /// The gate must pass without a break for this long.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stable_for: Option<DurationText>,
    /// Ask the gate before each Pod (the default), or only before the first pod of each Zone or Set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub each: Option<Each>,
    /// The limit of one attempt. The default is 30s, and 10m for a Job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<DurationText>,
    /// The limit of the whole step. The default is progressDeadline.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<DurationText>,
    /// A failure is a Warning, and the rollout goes on.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
    /// Clean-up: once a before-hook has started, it runs even if the turn or rollout is given up.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub always: bool,
    /// Runs a Job, and passes when it completes. Needs run --allow-jobs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<Job>,
    /// Passes when this long has passed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delay: Option<DurationText>,
    /// Passes when one of these checks passes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 8))]
    pub any_of: Vec<Check>,
}

impl Step {
    pub fn mentions(&self, variable: &str) -> bool {
        serde_json::json!(self).to_string().contains(&format!("$({variable})"))
    }

    /// Its own check, then those within it.
    pub fn checks(&self) -> impl Iterator<Item = &Check> {
        [&self.check].into_iter().chain(self.until.as_deref()).chain(&self.any_of)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    /// Whom to ask: Subject (the pod being replaced; the default), Others, All, or Any (one available pod; the default of rollout-wide hooks).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pods: Option<Pods>,
    /// Narrows pods to those with this role. No such pod is a failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub role: Option<String>,
    /// Sends a request to the pod's own IP address.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub http: Option<Box<Http>>,
    /// Runs a command in the pod. Needs run --allow-exec.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exec: Option<Box<Exec>>,
    /// Passes when a query has samples, all within bounds. Needs run --prometheus-url.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prometheus: Option<Box<Prometheus>>,
}

impl Check {
    /// How many of `http`, `exec` and `prometheus` are set.
    pub fn action_count(&self) -> usize {
        let actions = [self.http.is_some(), self.exec.is_some(), self.prometheus.is_some()];
        actions.into_iter().filter(|is_set| *is_set).count()
    }

    /// What its `http` or `exec` makes of a response.
    pub fn readings(&self) -> impl Iterator<Item = &Reading> {
        let of_http = self.http.as_ref().map(|http| &http.reading);
        let of_exec = self.exec.as_ref().map(|exec| &exec.reading);
        of_http.into_iter().chain(of_exec)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Pods {
    Subject,
    Others,
    All,
    Any,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Each {
    Pod,
    Zone,
    Set,
}
