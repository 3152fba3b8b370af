//! Roles, gates and hooks, as they are written.
//!
//! A gate and a hook are both a [`Step`], and differ in the [`StepList`] that holds them. A step has a [`Check`] of its
//! own, and may have more in `until` and `anyOf`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Cause, DurationText, Exec, Http, Job, Prometheus, Reading, Selector};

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
    /// Before a pod leaves in a scale-down, after its hand-over.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub before_scale_down: Vec<Step>,
    /// Once that pod is gone. These have no subject.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub after_scale_down: Vec<Step>,
    /// If its slot comes back after beforeScaleDown has begun.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub cancel_scale_down: Vec<Step>,
}

impl Hooks {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// `None` for the gates.
    pub fn list(&self, list: StepList) -> Option<&Vec<Step>> {
        match list {
            StepList::Gates => None,
            StepList::BeforeRollout => Some(&self.before_rollout),
            StepList::BeforePod => Some(&self.before_pod),
            StepList::AfterStart => Some(&self.after_start),
            StepList::AfterPod => Some(&self.after_pod),
            StepList::AfterRollout => Some(&self.after_rollout),
            StepList::BeforeScaleDown => Some(&self.before_scale_down),
            StepList::AfterScaleDown => Some(&self.after_scale_down),
            StepList::CancelScaleDown => Some(&self.cancel_scale_down),
        }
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
    BeforeScaleDown,
    AfterScaleDown,
    CancelScaleDown,
}

impl StepList {
    pub const ALL: [Self; 9] = [
        Self::Gates,
        Self::BeforeRollout,
        Self::BeforePod,
        Self::AfterStart,
        Self::AfterPod,
        Self::AfterRollout,
        Self::BeforeScaleDown,
        Self::AfterScaleDown,
        Self::CancelScaleDown,
    ];

    /// The name of its field.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gates => "gates",
            Self::BeforeRollout => "beforeRollout",
            Self::BeforePod => "beforePod",
            Self::AfterStart => "afterStart",
            Self::AfterPod => "afterPod",
            Self::AfterRollout => "afterRollout",
            Self::BeforeScaleDown => "beforeScaleDown",
            Self::AfterScaleDown => "afterScaleDown",
            Self::CancelScaleDown => "cancelScaleDown",
        }
    }

    /// Whether its steps run once for the rollout, and so are about no one pod.
    pub fn is_rollout_wide(self) -> bool {
        matches!(self, Self::BeforeRollout | Self::AfterRollout)
    }

    pub fn is_for_scale_downs(self) -> bool {
        matches!(self, Self::BeforeScaleDown | Self::AfterScaleDown | Self::CancelScaleDown)
    }

    /// The fields of a step that this list does not take. The CRD leaves them out there.
    pub fn foreign_fields(self) -> &'static [&'static str] {
        match self {
            Self::Gates => &["whenRole", "until", "always", "job", "handOver", "requires"],
            Self::BeforeRollout | Self::BeforeScaleDown | Self::AfterScaleDown | Self::CancelScaleDown => {
                &["stableFor", "each", "anyOf", "recheck", "overlap", "always", "whenRole", "handOver", "causes"]
            }
            Self::BeforePod => &["stableFor", "each", "anyOf", "recheck", "overlap", "always"],
            Self::AfterStart => &["stableFor", "each", "anyOf", "recheck", "overlap", "always", "handOver"],
            Self::AfterPod => &["stableFor", "each", "anyOf", "recheck", "overlap", "handOver"],
            Self::AfterRollout => {
                &["stableFor", "each", "anyOf", "recheck", "overlap", "whenRole", "handOver", "causes"]
            }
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
    /// Only in turns with one of these causes. The default is all but ScaleDown, which a beforePod hook with whenRole gets too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 8))]
    pub causes: Vec<StepCause>,
    /// The hook moves its whenRole to another pod. It is done only once the pod has lost that role and another has it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hand_over: bool,
    /// Ask the gate once more after the beforePod hooks. Leave it off if one of those, such as a drain, makes it fail.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub recheck: bool,
    /// The gate may be asked while earlier turns have yet to remove their pods. Leave it off if it counts spare members.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub overlap: bool,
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
    /// The hook is left out unless each of these parameters has a value.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8), inner(length(max = 48)))]
    pub requires: Vec<String>,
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

/// A cause, as a step names it and as `$(CAUSE)` gives it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum StepCause {
    Outdated,
    Requested,
    Drain,
    ScaleDown,
    NewPod,
    Config,
}

impl From<Cause> for StepCause {
    fn from(cause: Cause) -> Self {
        match cause {
            Cause::Outdated => Self::Outdated,
            // Both replace a pod with one of the same revision.
            Cause::Requested | Cause::LeftUnready => Self::Requested,
            Cause::Drain => Self::Drain,
            Cause::ScaleDown => Self::ScaleDown,
            Cause::NewPod => Self::NewPod,
            Cause::Config => Self::Config,
        }
    }
}

impl Step {
    /// Whether a turn with this cause has the step, which is one of `list`.
    pub fn is_for(&self, cause: StepCause, list: StepList) -> bool {
        let is_named = self.causes.contains(&cause);
        let by_default = self.causes.is_empty();
        match (cause, list) {
            _ if list.is_for_scale_downs() => cause == StepCause::ScaleDown,
            (StepCause::ScaleDown, StepList::BeforePod) => is_named || (by_default && self.when_role.is_some()),
            // No pod takes the slot, so only clean-up is left to run.
            (StepCause::ScaleDown, StepList::AfterStart | StepList::AfterPod) => is_named && self.always,
            (StepCause::ScaleDown, _) => is_named,
            (StepCause::NewPod, StepList::Gates | StepList::BeforePod) => false,
            (StepCause::NewPod, _) if self.always => false,
            _ => is_named || by_default,
        }
    }

    pub fn mentions(&self, variable: &str) -> bool {
        serde_json::json!(self).to_string().contains(&format!("$({variable})"))
    }

    /// Its own check, then those within it.
    pub fn checks(&self) -> impl Iterator<Item = &Check> {
        [&self.check].into_iter().chain(self.until.as_deref()).chain(&self.any_of)
    }

    /// The `http` of each of those.
    pub fn requests_mut(&mut self) -> impl Iterator<Item = &mut Http> {
        let checks = [&mut self.check].into_iter().chain(self.until.as_deref_mut()).chain(&mut self.any_of);
        checks.filter_map(|check| check.http.as_deref_mut())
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
