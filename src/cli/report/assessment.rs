//! Weighs what the planner decides now against what the operator has stored in the policy's status.
//!
//! The plan is fresh, but the CLI runs no step and removes no pod. The status tells what came of those, but may be old.

use jiff::{SignedDuration, Timestamp};

use crate::api::{Mode, PolicyStatus, READY, STALLED};
use crate::cli::inventory::FoundSet;
use crate::model::Snapshot;
use crate::plan::{Action, Observations, Plan, Reason, ReasonClass, notes, plan};
use crate::text::some_of;

/// An API server that is starting refuses everyone until it has loaded the roles. That stall clears by itself.
const FORBIDDEN_GRACE: SignedDuration = SignedDuration::from_secs(15);

/// A fresh plan for one policy, beside its stored status.
pub struct Assessment<'a> {
    snapshot: &'a Snapshot,
    plan: Plan,
    /// Absent until the operator has reported on the present generations.
    stored: Option<&'a PolicyStatus>,
    /// The ConfigMaps and Secrets that are newer than the status.
    unjudged: &'a [String],
}

/// Why a set stands where it does.
pub struct Explanation {
    pub reason: String,
    pub message: String,
}

impl<'a> Assessment<'a> {
    pub fn of(FoundSet { snapshot, unjudged, .. }: &'a FoundSet, now: Timestamp) -> Self {
        let stored = current_status(snapshot).filter(|status| unjudged.is_empty() || stopped_early(status));
        Self { snapshot, plan: plan(snapshot, &Observations::default(), now), stored, unjudged }
    }

    /// Whether the operator has nothing left to do. That is always so for a set that it does not act on.
    pub fn operator_is_done(&self) -> bool {
        if !self.operator_acts() {
            return true;
        }
        let ready = self.stored.is_some_and(|status| status.holds(READY));
        ready && self.plan.reason == Reason::UpToDate
    }

    /// Whether the operator reports a stall that will not clear by itself.
    pub fn operator_has_stalled(&self, now: Timestamp) -> bool {
        let Some(stored) = self.stored else { return false };
        // The planner must agree, or see work to try: a stored stall may be about to clear.
        let still_stuck =
            self.plan.reason.class() == ReasonClass::Stalled || !self.plan.actions.is_empty() || stopped_early(stored);
        self.operator_acts() && has_stalled(stored, now) && still_stuck
    }

    /// The reason and message to show: the operator's where it knows more, and otherwise the planner's.
    pub fn explain(&self) -> Explanation {
        if let Some(explanation) = self.operators_explanation() {
            return explanation;
        }
        if !self.unjudged.is_empty() {
            let message = format!("the operator has yet to judge the last write to {}", some_of(self.unjudged, ", "));
            return Explanation { reason: "Checking".into(), message };
        }
        if let Reason::Replacing { .. } = self.plan.reason
            && let Some(Action::Remove(next)) = self.plan.actions.first()
        {
            let message = format!("the operator has yet to remove {}", next.pod.name);
            return Explanation { reason: "AwaitingRemoval".into(), message };
        }
        let mut message = self.planners_message();
        if !self.snapshot.policy.is_implied() && self.stored.is_none() {
            message.push_str(" (the operator has not reported on this yet)");
        }
        Explanation { reason: self.plan.reason.code().into(), message }
    }

    fn operator_acts(&self) -> bool {
        let policy = &self.snapshot.policy;
        !policy.is_implied() && policy.spec.mode != Mode::Observe
    }

    /// Where the planner would act or ask, only the operator knows what came of it.
    fn operators_explanation(&self) -> Option<Explanation> {
        let stored = self.stored?;
        let ready = stored.condition(READY)?;
        let may_know_more = ready.reason == "PodUnavailable" && self.rests_on_what_the_operator_has_seen();
        let planner_knows =
            matches!(ready.reason.as_str(), "UpToDate" | "Replacing" | "PodUnavailable" | "StaleRevision");
        if planner_knows && !may_know_more {
            return None;
        }
        let is_covered =
            ready.reason == self.plan.reason.code() && matches!(self.plan.reason, Reason::Disruption { .. });
        // Only the operator has read the limits.
        let is_limited = matches!(ready.reason.as_str(), "Queued" | "Frozen" | "LimitsUnreadable")
            && self.plan.reason.class() != ReasonClass::Done;
        if self.plan.actions.is_empty() && !stopped_early(stored) && !is_covered && !is_limited {
            return None;
        }
        Some(Explanation { reason: ready.reason.clone(), message: ready.message.clone() })
    }

    /// Only the operator has read the roles, and has seen since when a main container is down.
    fn rests_on_what_the_operator_has_seen(&self) -> bool {
        let goes_unready = |action: &Action| match action {
            Action::Remove(removal) => removal.broken && removal.cause.answers().takes_unready_pods,
            _ => false,
        };
        matches!(self.plan.reason, Reason::Checking { before: None, .. }) || self.plan.actions.iter().any(goes_unready)
    }

    fn planners_message(&self) -> String {
        let has_no_policy = self.snapshot.policy.is_implied();
        match &self.plan.reason {
            Reason::StaleRevision { .. } if has_no_policy => {
                let set = self.snapshot.workloads.first().map(|workload| &workload.set);
                let name = set.map_or("", |set| &set.name);
                let namespace = set.map_or("", |set| &set.namespace);
                format!(
                    "every pod is verified, but currentRevision is behind; run: ondelete repair {name} -n {namespace}"
                )
            }
            Reason::AwaitingRemoval { outdated, .. } if has_no_policy => {
                let reason = Reason::AwaitingRemoval { outdated: outdated.clone(), next: None };
                format!("{reason}; no RolloutPolicy rolls this set")
            }
            reason => [vec![reason.to_string()], notes(self.snapshot)].concat().join("; "),
        }
    }
}

fn has_stalled(status: &PolicyStatus, now: Timestamp) -> bool {
    let may_pass = status.condition(STALLED).is_some_and(|stall| {
        stall.reason == "Forbidden" && now.duration_since(stall.last_transition_time.0) < FORBIDDEN_GRACE
    });
    status.holds(STALLED) && !may_pass
}

/// The stored status, if it is about the present generations of the policy and its sets.
fn current_status(snapshot: &Snapshot) -> Option<&PolicyStatus> {
    let status = &snapshot.policy.status;
    if status.observed_generation != Some(snapshot.policy.generation) {
        return None;
    }
    let present = snapshot.workloads.iter().map(|workload| (&workload.set.uid, workload.set.generation));
    let observed = status.targets.iter().map(|target| (&target.uid, target.observed_generation));
    (present.eq(observed) || stopped_early(status)).then_some(status)
}

/// Whether the operator stopped before it read the sets. Its own rights or flags may be why, and the CLI can't see those.
fn stopped_early(status: &PolicyStatus) -> bool {
    status
        .condition(READY)
        .is_some_and(|ready| matches!(ready.reason.as_str(), "Forbidden" | "InvalidSpec" | "ProcedureNotFound"))
}
