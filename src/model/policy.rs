//! A RolloutPolicy, as it is stored.

use std::borrow::Cow;
use std::sync::Arc;

use jiff::Timestamp;

use super::{DrainRequest, Labels, SetView, Workload};
use crate::api::{Coverage, FINALIZER, Mode, PolicySpec, PolicyStatus, READY, SetKind, StepList, TargetRef, Turn};
use crate::policy::{Capabilities, CompiledPolicy, Lookup, SpecError, compile, resolve_by};

/// A policy's spec as values, or what is wrong with it.
pub type Compiled = Result<Arc<CompiledPolicy>, Arc<InvalidSpec>>;

/// A spec that can't be rolled by.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{error}")]
pub struct InvalidSpec {
    pub error: SpecError,
    /// What its owed clean-up goes by: the spec itself if only a flag of the operator is missing, or else the defaults.
    pub stand_in: Arc<CompiledPolicy>,
}

/// A RolloutPolicy.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    pub namespace: String,
    pub name: String,
    /// Empty for a policy that is only implied.
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub created: Timestamp,
    pub deleting: bool,
    pub finalizers: Vec<String>,
    pub labels: Labels,
    /// The entries of its skip annotation.
    pub skips: Vec<String>,
    /// Its approval annotation.
    pub approved: Option<String>,
    /// Its drain annotations, lapsed ones too.
    pub drains: Vec<DrainRequest>,
    /// Of an unreadable policy, only the target, the mode and what it covers.
    pub spec: PolicySpec,
    pub status: PolicyStatus,
    pub unreadable: Option<Box<Unreadable>>,
    /// The RolloutProcedure that it names. Until someone has looked, the copy in its status stands in.
    pub procedure: Lookup,
}

/// Why a stored policy could not be decoded.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Unreadable {
    pub error: String,
    /// It is the status that can't be read, so nothing is known of what is owed.
    pub in_status: bool,
    /// The fields of the stored status that were not read, so that reporting the error loses none of them.
    pub unread: serde_json::Map<String, serde_json::Value>,
}

impl Policy {
    /// Stands in where a set has no policy, so that one planner judges every set.
    pub fn implied(set: &SetView, mode: Mode) -> Self {
        let target = TargetRef { api_version: Default::default(), kind: set.kind, name: set.name.clone() };
        Self {
            namespace: set.namespace.clone(),
            spec: PolicySpec { target_ref: Some(target), mode, ..PolicySpec::default() },
            ..Self::default()
        }
    }

    /// Checks and parses its spec. Keep the result for as long as [`Self::has_the_spec_of`] holds.
    pub fn compile(&self, capabilities: Capabilities) -> Compiled {
        let error = match self.compile_with(capabilities) {
            Ok(compiled) => return Ok(Arc::new(compiled)),
            Err(error) => error,
        };
        let stand_in = self.compile_with(Capabilities::ALL).unwrap_or_else(|_| self.fallback());
        Err(Arc::new(InvalidSpec { error, stand_in: Arc::new(stand_in) }))
    }

    fn compile_with(&self, capabilities: Capabilities) -> Result<CompiledPolicy, SpecError> {
        if let Some(unreadable) = &self.unreadable {
            return Err(SpecError::Unreadable(unreadable.error.clone()));
        }
        let resolved = resolve_by(&self.spec, &self.lookup())?;
        let mut compiled = compile(&resolved.spec, capabilities)?;
        compiled.procedure = resolved.status;
        Ok(compiled)
    }

    /// `[clean-up-is-owed]` Owed hooks still find their pods and container, even if the procedure has gone.
    fn fallback(&self) -> CompiledPolicy {
        match (resolve_by(&self.spec, &self.lookup()), &self.status.procedure) {
            (Err(_), Some(last)) => CompiledPolicy::fallback_with(&last.container, &last.successor_role, &last.roles),
            (resolved, _) => {
                let spec = resolved.map_or(Cow::Borrowed(&self.spec), |resolved| resolved.spec);
                CompiledPolicy::fallback_with(&spec.container, &spec.successor_role, &spec.roles)
            }
        }
    }

    fn lookup(&self) -> Lookup {
        let stored =
            self.status.procedure.as_ref().filter(|stored| Some(&*stored.name) == self.spec.procedure_object());
        let is_lost = self.status.condition(READY).is_some_and(|ready| ready.reason == "ProcedureNotFound");
        match (&self.procedure, stored.and_then(|stored| stored.source.as_deref())) {
            (Lookup::Unread, _) if is_lost => Lookup::Unavailable("the operator has not found it".into()),
            (Lookup::Unread, Some(copy)) => Lookup::Found(Arc::new(copy.clone())),
            (lookup, _) => lookup.clone(),
        }
    }

    /// The same policy, with what is known of the RolloutProcedure that it names.
    pub fn with_procedure(self: Arc<Self>, procedure: Lookup) -> Arc<Self> {
        if self.procedure == procedure { self } else { Arc::new(Self { procedure, ..Arc::unwrap_or_clone(self) }) }
    }

    /// Its spec with the roles and steps of its procedure, to show to people. As it is written, if that fails.
    pub fn resolved_spec(&self) -> Cow<'_, PolicySpec> {
        resolve_by(&self.spec, &self.lookup()).map_or(Cow::Borrowed(&self.spec), |resolved| resolved.spec)
    }

    /// Whether it has such steps, of its own or from its procedure.
    pub fn has_steps_in(&self, list: StepList) -> bool {
        let of_the_procedure = self.status.procedure.as_ref().is_some_and(|last| last.steps.contains_key(list.name()));
        of_the_procedure || !self.spec.list(list).is_empty()
    }

    /// Whether the two compile to the same.
    pub fn has_the_spec_of(&self, other: &Self) -> bool {
        self.spec == other.spec && self.unreadable == other.unreadable && self.procedure == other.procedure
    }

    /// Whether it can't be deleted before its clean-up has run.
    pub fn has_finalizer(&self) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == FINALIZER)
    }

    /// The kind of its sets.
    pub fn kind(&self) -> SetKind {
        self.spec.target_ref.as_ref().map_or(SetKind::StatefulSet, |target| target.kind)
    }

    /// Whether it only stands in, and is stored nowhere.
    pub fn is_implied(&self) -> bool {
        self.uid.is_empty()
    }

    /// Whether this set of its namespace is one of its own.
    pub fn targets(&self, set: &SetView) -> bool {
        match (&self.spec.target_ref, &self.spec.selector) {
            (Some(target), _) => target.kind == set.kind && target.name == set.name,
            (None, Some(selector)) => {
                set.kind == SetKind::StatefulSet && selector.matches(&set.labels) && selector.check().is_ok()
            }
            (None, None) => false,
        }
    }

    /// An invalid policy goes on covering, so that a typo opens no way around its gates.
    pub fn covers(&self, coverage: Coverage) -> bool {
        self.spec.covers.contains(&coverage) && self.spec.mode == Mode::Manage && !self.deleting
    }

    /// Whether it keeps a record of its sets' configuration. A mistake in its mode must not lose that.
    pub fn follows_config(&self) -> bool {
        self.spec.covers.contains(&Coverage::Config)
    }

    /// Whether it needs the webhook.
    pub fn covers_removals(&self) -> bool {
        self.covers(Coverage::Drains) || self.covers(Coverage::ScaleDowns)
    }

    /// Whether it covers that in this set of its namespace.
    pub fn covers_in(&self, coverage: Coverage, set: &SetView) -> bool {
        let applies = match coverage {
            Coverage::Drains => set.on_delete(),
            // A held pod would own its claim, and could lose it after a cancel.
            Coverage::ScaleDowns => {
                set.on_delete() && set.kind == SetKind::StatefulSet && !set.deletes_claims_when_scaled
            }
            Coverage::NewPods | Coverage::Config => true,
        };
        self.covers(coverage) && applies && !set.deleting && self.targets(set)
    }

    /// Whether the set's departing pods stay until their hooks are through. A scale to zero is only a stop.
    pub fn holds_departures_of(&self, set: &SetView) -> bool {
        self.covers_in(Coverage::ScaleDowns, set) && set.replicas > 0
    }

    /// The names of the sets whose scale-downs it covers, as far as that is known without the sets. One may be created
    /// again over its pods, and its controller is then quicker than any cache.
    pub fn names_covered_for_scale_downs(&self) -> impl Iterator<Item = &str> {
        let named = self.spec.target_ref.iter().filter(|target| target.kind == SetKind::StatefulSet);
        let on_record = self.status.scale_downs.iter().map(|membership| membership.set.as_str());
        let names = named.map(|target| target.name.as_str()).chain(on_record);
        names.filter(|_| self.covers(Coverage::ScaleDowns))
    }

    /// The request to evict this pod, unless it has been given up.
    pub fn drain_of(&self, pod_uid: &str, now: Timestamp) -> Option<&DrainRequest> {
        self.drains.iter().find(|drain| drain.pod_uid == pod_uid && drain.stands(now))
    }

    /// The name of a turn's set. A turn goes by that, since a set may be created again over its pods.
    pub fn set_of<'a>(&'a self, turn: &'a Turn) -> &'a str {
        match &self.spec.target_ref {
            Some(target) => &target.name,
            None => turn.slot.rsplit_once('-').map_or("", |(set, _ordinal)| set),
        }
    }

    /// Whether it owes clean-up in this set, or a pod that it has replaced there is ready for its after-hooks.
    ///
    /// A replacement that is not Ready counts against any policy's budget, and may need another policy's fix.
    pub fn has_hooks_left_in(&self, Workload { set, pods }: &Workload) -> bool {
        let has_after_hooks = self.has_steps_in(StepList::AfterStart) || self.has_steps_in(StepList::AfterPod);
        let has_hooks_left = |turn: &Turn| {
            let is_back = pods.iter().any(|pod| pod.ready && (pod.name == turn.slot || pod.node == turn.slot));
            !turn.hooks.owed.is_empty() || (has_after_hooks && turn.phase.is_none() && is_back)
        };
        let mut turns =
            self.status.turns.iter().filter(|turn| set.kind == self.kind() && self.set_of(turn) == set.name);
        let rollout_owes = self.status.rollout_hooks.as_ref().is_some_and(|run| !run.hooks.owed.is_empty());
        turns.any(has_hooks_left) || (rollout_owes && self.targets(set))
    }

    /// Whether this set of its namespace is its own, or has left its selector in mid-turn: `[turns-follow-their-pod]`.
    pub fn follows(&self, set: &SetView) -> bool {
        let has_a_turn = || self.status.turns.iter().any(|turn| self.set_of(turn) == set.name);
        self.targets(set) || (set.kind == self.kind() && has_a_turn())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_spec_that_lacks_only_a_flag_stands_in_for_itself() {
        let stand_in_deadline = |gate: serde_json::Value| {
            let spec = json!({"targetRef": {"name": "db"}, "progressDeadline": "7s", "gates": [gate]});
            let policy = Policy { spec: serde_json::from_value(spec).unwrap(), ..Policy::default() };
            let invalid = policy.compile(Capabilities { exec: false, ..Capabilities::ALL }).unwrap_err();
            invalid.stand_in.progress_deadline.text.0.clone()
        };
        assert_eq!(stand_in_deadline(json!({"name": "a", "exec": {"command": ["true"]}})), "7s");
        assert_eq!(stand_in_deadline(json!({"name": "a"})), "10m");
    }
}
