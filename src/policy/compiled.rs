//! The [`CompiledPolicy`], and the order in which the parts of a spec are compiled.
//!
//! These checks repeat those of the CRD's schema, because a policy may come from a file or from under an older schema.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::SignedDuration;
use serde_json::json;

use super::context::Context;
use super::error::require;
use super::template::{CAUSE_VARIABLE, POD_VARIABLES, SUCCESSOR_VARIABLES, YIELDING_VARIABLES};
use super::turn_steps::{CAUSES, TurnSteps};
use super::{
    Capabilities, Capability, Checkpoint, Role, RoleTest, Span, SpecError, Step, Windows, checkpoints, digest,
};
use crate::api::{
    self, Amount, Cause, Coverage, Mode, Order, PolicySpec, ProcedureStatus, Removal, SetKind, StepCause, StepList,
};

/// A valid spec, with its text turned into values.
#[derive(Debug)]
pub struct CompiledPolicy {
    /// A digest of the whole spec.
    pub fingerprint: String,
    /// A digest of the hooks. A turn stores it to notice an edit, so it must be the same in every release.
    pub hooks_digest: String,
    pub mode: Mode,
    pub paused: bool,
    pub order: Order,
    pub removal: Removal,
    pub max_unavailable: Amount,
    pub partition: usize,
    pub min_ready: SignedDuration,
    pub container: Option<String>,
    pub broken_after: SignedDuration,
    pub replace_unready: bool,
    pub progress_deadline: Span,
    pub release: Option<String>,
    pub topology_key: Option<String>,
    pub set_order: Vec<String>,
    pub checkpoints: Vec<Checkpoint>,
    pub windows: Windows,
    pub roles: Vec<Role>,
    pub successor_role: Option<String>,
    pub gates: Vec<Arc<Step>>,
    pub hooks: Hooks,
    /// In the order of [`CAUSES`].
    by_cause: [TurnSteps; CAUSES.len()],
    /// Every name that any step captures.
    pub captured_names: BTreeSet<String>,
    /// Those that only `beforeRollout` captures.
    pub names_of_the_rollout: BTreeSet<String>,
    /// What the status is to say of its procedure.
    pub procedure: Option<Box<ProcedureStatus>>,
    /// In the stand-in for an invalid policy: the roles that its owed clean-up may name.
    pub roles_for_clean_up: Vec<api::Role>,
}

/// The lists of hooks, for all causes together.
#[derive(Debug, Default)]
pub struct Hooks {
    pub before_rollout: Vec<Arc<Step>>,
    pub before_pod: Vec<Arc<Step>>,
    pub after_start: Vec<Arc<Step>>,
    pub after_pod: Vec<Arc<Step>>,
    pub after_rollout: Vec<Arc<Step>>,
    pub before_scale_down: Vec<Arc<Step>>,
    pub after_scale_down: Vec<Arc<Step>>,
    pub cancel_scale_down: Vec<Arc<Step>>,
}

/// Compiles a spec that has been resolved, or names its first mistake.
pub fn compile(spec: &PolicySpec, capabilities: Capabilities) -> Result<CompiledPolicy, SpecError> {
    check_target(spec)?;
    compile_apart_from_target(spec, capabilities)
}

fn check_target(spec: &PolicySpec) -> Result<(), SpecError> {
    match (&spec.target_ref, &spec.selector) {
        (None, Some(selector)) => Ok(selector.check()?),
        (Some(target), None) => {
            require(spec.set_order.is_empty(), "setOrder needs a selector")?;
            require(target.kind != SetKind::DaemonSet || spec.partition == 0, "a DaemonSet has no partition")
        }
        _ => Err(SpecError::rule("it needs either targetRef, to name the set to roll, or selector")),
    }
}

fn compile_apart_from_target(spec: &PolicySpec, capabilities: Capabilities) -> Result<CompiledPolicy, SpecError> {
    require(spec.min_ready_seconds >= 0, "minReadySeconds must not be negative")?;
    let context = Context::of_policy(spec, capabilities);
    let roles = compile_roles(spec, context.clone())?;
    check_coverage(spec, &context)?;
    let Steps { gates, hooks } = compile_steps(spec, context)?;
    let by_cause = CAUSES.map(|cause| TurnSteps::of(cause, &gates, &hooks));
    check_captures(spec, &by_cause)?;
    let progress_deadline = Span::limit("progressDeadline", &spec.progress_deadline)?;
    let max_unavailable = compile_max_unavailable(spec)?;
    let partition = usize::try_from(spec.partition).map_err(|_| SpecError::rule("partition must not be negative"))?;
    let broken_after = spec.broken_after.parse("brokenAfter")?;
    let checkpoints = checkpoints::compile_all(spec)?;
    let windows = Windows::compile(&spec.windows)?;
    Ok(CompiledPolicy {
        fingerprint: digest(&json!(spec).to_string()),
        hooks_digest: digest(&json!(spec.hooks).to_string()),
        mode: spec.mode,
        paused: spec.paused,
        order: spec.order,
        removal: spec.removal,
        max_unavailable,
        partition,
        min_ready: SignedDuration::from_secs(spec.min_ready_seconds.into()),
        container: spec.container.clone(),
        broken_after,
        replace_unready: spec.replace_unready,
        progress_deadline,
        release: spec.release.clone(),
        topology_key: spec.topology_key.clone(),
        set_order: spec.set_order.clone(),
        checkpoints,
        windows,
        roles,
        successor_role: spec.successor_role.clone(),
        gates,
        hooks,
        by_cause,
        captured_names: captured_names(spec.steps()),
        names_of_the_rollout: names_of_the_rollout(spec),
        procedure: None,
        roles_for_clean_up: Vec::new(),
    })
}

fn check_coverage(spec: &PolicySpec, context: &Context) -> Result<(), SpecError> {
    let is_guarded =
        |cause: StepCause| spec.gates.is_empty() || spec.gates.iter().any(|gate| gate.is_for(cause, StepList::Gates));
    if spec.covers.contains(&Coverage::Config) {
        require(is_guarded(StepCause::Config), "no gate guards Config; list Config in the causes of at least one")?;
        context.require_capability(Capability::Reload)?;
    }
    let covers_scale_downs = spec.covers.contains(&Coverage::ScaleDowns);
    if covers_scale_downs {
        let is_a_daemon_set = spec.target_ref.as_ref().is_some_and(|target| target.kind == SetKind::DaemonSet);
        require(!is_a_daemon_set, "a DaemonSet has no ScaleDowns")?;
        require(
            is_guarded(StepCause::ScaleDown),
            "no gate guards ScaleDowns; list ScaleDown in the causes of at least one",
        )?;
    }
    if covers_scale_downs || spec.covers.contains(&Coverage::Drains) {
        context.require_capability(Capability::Admission)?;
    }
    Ok(())
}

/// `causes` may leave out the step that captures a value, and keep one that needs it.
fn check_captures(spec: &PolicySpec, by_cause: &[TurnSteps]) -> Result<(), SpecError> {
    let of_turns = captured_names(spec.gates.iter().chain(&spec.hooks.before_pod));
    let mut names = &of_turns - &captured_names(spec.hooks.before_rollout.iter());
    names.retain(|name| !YIELDING_VARIABLES.contains(&name.as_str()));
    for (cause, steps) in CAUSES.into_iter().zip(by_cause) {
        let can_arise = match cause {
            StepCause::Drain => spec.covers.contains(&Coverage::Drains),
            StepCause::ScaleDown => spec.covers.contains(&Coverage::ScaleDowns),
            StepCause::Config => spec.covers.contains(&Coverage::Config),
            _ => true,
        };
        if can_arise {
            steps.check_captures(cause, &names)?;
        }
    }
    Ok(())
}

fn compile_max_unavailable(spec: &PolicySpec) -> Result<Amount, SpecError> {
    match spec.max_unavailable.parse() {
        None | Some(Amount::Count(0) | Amount::Percent(0)) => Err(SpecError::rule(
            "maxUnavailable must be a number from 1, or a percentage from 1% to 100%; to stop a rollout, set paused: true",
        )),
        Some(amount) => Ok(amount),
    }
}

fn compile_roles(spec: &PolicySpec, mut context: Context) -> Result<Vec<Role>, SpecError> {
    require_unique("roles", spec.roles.iter().map(|role| role.name.as_str()))?;
    context.learn(POD_VARIABLES);
    let mut roles = Vec::new();
    for role in &spec.roles {
        roles.push(Role::compile(role, &mut context)?);
    }
    context.require_role(spec.successor_role.as_deref()).map_err(|error| error.within("successorRole"))?;
    Ok(roles)
}

struct Steps {
    gates: Vec<Arc<Step>>,
    hooks: Hooks,
}

/// Compiles the lists in the order in which they run, so that a step knows what those before it capture.
fn compile_steps(spec: &PolicySpec, mut rollout: Context) -> Result<Steps, SpecError> {
    require_unique("steps", spec.steps().map(|step| step.name.as_str()))?;
    rollout.learn([CAUSE_VARIABLE]);
    let before_rollout = compile_list(spec, StepList::BeforeRollout, &mut rollout)?;

    // What a turn captures ends with that turn.
    let mut turn = rollout.clone();
    turn.learn(POD_VARIABLES);
    turn.learn(SUCCESSOR_VARIABLES);
    let gates = compile_list(spec, StepList::Gates, &mut turn)?;
    let before_pod = compile_list(spec, StepList::BeforePod, &mut turn)?;
    let mut scale_down = turn.clone();
    let before_scale_down = compile_list(spec, StepList::BeforeScaleDown, &mut scale_down)?;
    let cancel_scale_down = compile_list(spec, StepList::CancelScaleDown, &mut scale_down.clone())?;
    let after_scale_down = compile_list(spec, StepList::AfterScaleDown, &mut scale_down)?;
    let after_start = compile_list(spec, StepList::AfterStart, &mut turn)?;
    let after_pod = compile_list(spec, StepList::AfterPod, &mut turn)?;

    let after_rollout = compile_list(spec, StepList::AfterRollout, &mut rollout)?;
    let hooks = Hooks {
        before_rollout,
        before_pod,
        after_start,
        after_pod,
        after_rollout,
        before_scale_down,
        after_scale_down,
        cancel_scale_down,
    };
    Ok(Steps { gates, hooks })
}

fn compile_list(spec: &PolicySpec, list: StepList, context: &mut Context) -> Result<Vec<Arc<Step>>, SpecError> {
    let mut steps = Vec::new();
    for step in spec.list(list) {
        steps.push(Arc::new(Step::compile(step, Some(list), context)?));
    }
    Ok(steps)
}

fn require_unique<'a>(what: &str, names: impl Iterator<Item = &'a str>) -> Result<(), SpecError> {
    let mut seen = BTreeSet::new();
    for name in names {
        if !seen.insert(name) {
            return Err(SpecError::rule(format!("two {what} are named {name}")));
        }
    }
    Ok(())
}

fn names_of_the_rollout(spec: &PolicySpec) -> BTreeSet<String> {
    let of_a_turn =
        captured_names(spec.gates.iter().chain(spec.hooks.around_a_pod()).chain(&spec.hooks.before_scale_down));
    &captured_names(spec.hooks.before_rollout.iter()) - &of_a_turn
}

pub(super) fn captured_names<'s>(steps: impl Iterator<Item = &'s api::Step>) -> BTreeSet<String> {
    let checks = steps.flat_map(api::Step::checks);
    let readings = checks.flat_map(api::Check::readings);
    readings.flat_map(|reading| reading.capture.keys().cloned()).collect()
}

impl CompiledPolicy {
    /// Stands in for an invalid policy, which must neither hide its set nor stop its owed clean-up.
    ///
    /// It has the default of every field, except that no pod ever counts as broken.
    pub fn fallback() -> Self {
        let defaults = compile_apart_from_target(&PolicySpec::default(), Capabilities::ALL);
        Self { broken_after: SignedDuration::MAX / 2, ..defaults.expect("the defaults of a spec are valid") }
    }

    /// The same, with what owed hooks need to find their pod and its container.
    pub fn fallback_with(container: &Option<String>, successor_role: &Option<String>, roles: &[api::Role]) -> Self {
        Self {
            container: container.clone(),
            successor_role: successor_role.clone(),
            roles_for_clean_up: roles.to_vec(),
            ..Self::fallback()
        }
    }

    /// `[order-by-role]` Pods with no role have rank 0, and go first.
    pub fn rank(&self, role: Option<&str>) -> usize {
        let position = self.roles.iter().position(|known| Some(known.name.as_str()) == role);
        position.map_or(0, |index| index + 1)
    }

    /// The inverse of [`Self::rank`].
    pub fn role_name(&self, rank: usize) -> Option<&str> {
        let role = self.roles.get(rank.checked_sub(1)?)?;
        Some(&role.name)
    }

    /// The gates and hooks of a turn with this cause.
    pub fn steps_for(&self, cause: Cause) -> &TurnSteps {
        let position = CAUSES.iter().position(|known| *known == StepCause::from(cause));
        &self.by_cause[position.unwrap_or_default()]
    }

    /// Whether any role is read by asking the pods.
    pub fn probes_roles(&self) -> bool {
        self.roles.iter().any(|role| matches!(role.test, RoleTest::Probe(_)))
    }

    /// Whether a `beforePod` hook has this `whenRole`.
    pub fn has_hook_for(&self, role: &str) -> bool {
        self.hooks.before_pod.iter().any(|step| step.when_role.as_deref() == Some(role))
    }

    /// Its gates and all its hooks.
    pub fn steps(&self) -> impl Iterator<Item = &Arc<Step>> {
        self.gates.iter().chain(self.hooks.all())
    }
}

impl PartialEq for CompiledPolicy {
    fn eq(&self, other: &Self) -> bool {
        self.fingerprint == other.fingerprint
    }
}

impl Hooks {
    pub fn is_empty(&self) -> bool {
        self.all().next().is_none()
    }

    /// The hooks of one turn.
    pub fn around_a_pod(&self) -> impl Iterator<Item = &Arc<Step>> {
        self.before_pod.iter().chain(&self.after_start).chain(&self.after_pod)
    }

    /// Each list, in the order in which they run.
    pub fn lists(&self) -> [(StepList, &[Arc<Step>]); 8] {
        [
            (StepList::BeforeRollout, &self.before_rollout),
            (StepList::BeforePod, &self.before_pod),
            (StepList::AfterStart, &self.after_start),
            (StepList::AfterPod, &self.after_pod),
            (StepList::AfterRollout, &self.after_rollout),
            (StepList::BeforeScaleDown, &self.before_scale_down),
            (StepList::AfterScaleDown, &self.after_scale_down),
            (StepList::CancelScaleDown, &self.cancel_scale_down),
        ]
    }

    fn all(&self) -> impl Iterator<Item = &Arc<Step>> {
        self.lists().into_iter().flat_map(|(_, steps)| steps)
    }
}
