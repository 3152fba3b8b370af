//! Where one set stands, as the planner judges it. This is also the JSON that `status` prints.

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::render;
use super::session::Subject;
use crate::api::{CHECKS_PASSING, Mode, PolicyStatus, READY, STALLED, SetKind};
use crate::model::{Policy, Snapshot};
use crate::plan::preview::preview;
use crate::plan::{Action, Observations, Plan, Reason, ReasonClass, Roles, Settings, Slot, Target, plan};
use crate::text::printable;

/// An API server that is starting refuses everyone until it has loaded the roles. That stall clears by itself.
const FORBIDDEN_GRACE: SignedDuration = SignedDuration::from_secs(15);

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub namespace: String,
    pub name: String,
    pub kind: SetKind,
    pub policy: Option<String>,
    pub mode: Option<Mode>,
    pub paused: bool,
    pub verified: bool,
    pub stale_revision: bool,
    /// What `wait` waits for.
    pub done: bool,
    pub stalled: bool,
    pub current_revision: String,
    pub update_revision: String,
    pub replicas: usize,
    pub updated_replicas: usize,
    pub available_replicas: usize,
    pub reason: String,
    pub message: String,
    /// All the sets of its policy, if that has a selector.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sets: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_checkpoint: Option<String>,
    /// While all windows are closed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_window: Option<String>,
    pub pods: Vec<PodReport>,
    /// The hooks of the turns under way.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<StepReport>,
    /// Why `ChecksPassing` is false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_check: Option<String>,
    #[serde(skip)]
    pub empty_slots: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PodReport {
    pub name: String,
    pub revision: String,
    pub outdated: bool,
    pub available: bool,
    pub node: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
    pub state: String,
    pub created: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct StepReport {
    pub name: String,
    /// Absent for a rollout-wide hook.
    pub slot: Option<String>,
    pub state: &'static str,
}

fn steps(status: &PolicyStatus, set_uid: &str) -> Vec<StepReport> {
    let turns = status.turns.iter().filter(|turn| turn.set_uid == set_uid).map(|turn| (Some(&turn.slot), &turn.hooks));
    let mut steps: Vec<StepReport> = Vec::new();
    for (slot, run) in status.rollout_hooks.iter().map(|run| (None, &run.hooks)).chain(turns) {
        let done = run.done.iter().map(|name| (name, "done"));
        let started =
            run.started.iter().map(|step| (&step.step, if step.error.is_some() { "failing" } else { "running" }));
        let owed = run.owed.iter().filter(|step| run.started.iter().all(|started| started.step != step.name));
        let all = done.chain(started).chain(owed.map(|step| (&step.name, "owed")));
        steps.extend(all.map(|(name, state)| StepReport {
            name: printable(name),
            slot: slot.map(|slot| printable(slot)),
            state,
        }));
    }
    steps
}

impl Report {
    pub fn of(Subject { workload, snapshot }: &Subject, now: Timestamp) -> Self {
        let (set, policy, answers) = (&workload.set, &snapshot.policy, Observations::default());
        let decided = plan(snapshot, &answers, now);
        let settings = Settings::or_default(policy);
        let own =
            Target::survey_all(snapshot, &settings, &answers, now).into_iter().find(|target| target.set.uid == set.uid);
        let target = own.unwrap_or_else(|| Target::survey(workload, &settings, &[], &answers, now));
        let ahead = preview(snapshot, &Roles::new(), now).ok();
        let stored = current_status(snapshot);
        let (reason, message) = explain(snapshot, &decided, stored);
        let corrects = !policy.is_implied() && policy.spec.mode != Mode::Observe;
        let ready = stored.is_some_and(|status| status.holds(READY)) && decided.reason == Reason::UpToDate;
        // The planner must agree, or see work to try: a stored stall may be about to clear.
        let still_stuck = decided.reason.class() == ReasonClass::Stalled
            || !decided.actions.is_empty()
            || stored.is_some_and(is_blind);
        let stalled =
            !set.on_delete() || (corrects && stored.is_some_and(|status| has_stalled(status, now)) && still_stuck);
        let pod = |pod: &crate::model::PodView, available: bool, zone: Option<&str>, state: String| PodReport {
            node: printable(&pod.node),
            zone: zone.map(printable),
            name: printable(&pod.name),
            revision: printable(&pod.revision),
            outdated: pod.revision != set.update_revision,
            available,
            state: printable(&state),
            created: pod.created,
        };
        let seated = target
            .slots
            .iter()
            .filter_map(|slot| Some(pod(slot.pod?, slot.available, slot.zone.as_deref(), state(slot))));
        Self {
            namespace: set.namespace.clone(),
            name: set.name.clone(),
            kind: set.kind,
            policy: (!policy.is_implied()).then(|| policy.name.clone()),
            mode: (!policy.is_implied()).then_some(policy.spec.mode),
            paused: policy.spec.paused,
            verified: target.verified(),
            stale_revision: target.verified() && set.revisions_differ(),
            done: target.verified() && (!corrects || ready),
            stalled,
            current_revision: printable(&set.current_revision),
            update_revision: printable(&set.update_revision),
            replicas: target.total,
            sets: snapshot
                .workloads
                .iter()
                .filter(|_| policy.spec.selector.is_some())
                .map(|workload| workload.set.name.clone())
                .collect(),
            next_checkpoint: ahead.iter().flat_map(|ahead| &ahead.stops).find_map(|stop| {
                Some(printable(&format!(
                    "{}, before {}",
                    render::checkpoint(stop.checkpoints.first()?),
                    render::pod(stop)
                )))
            }),
            next_window: ahead.and_then(|ahead| ahead.next_window).as_ref().map(render::opening),
            updated_replicas: target.count(Slot::updated),
            available_replicas: target.count(|slot| slot.available),
            reason: printable(&reason),
            message: printable(&message),
            pods: seated
                .chain(target.departing.iter().map(|departing| pod(departing, false, None, "departing".into())))
                .collect(),
            steps: steps(&policy.status, &set.uid),
            failed_check: policy
                .status
                .condition(CHECKS_PASSING)
                .filter(|checks| checks.status == "False" && checks.observed_generation == policy.generation)
                .map(|checks| printable(&checks.message)),
            empty_slots: target.slots.iter().filter(|slot| slot.pod.is_none()).map(|slot| slot.name.clone()).collect(),
        }
    }

    /// Its policy can't act, whatever the template.
    pub fn rolls_nothing(&self) -> bool {
        matches!(self.reason.as_str(), "InvalidSpec" | "Conflict" | "Forbidden")
    }

    /// All of it in one line.
    pub fn summary(&self) -> String {
        let Self { name, updated_replicas, replicas, available_replicas, reason, message, .. } = self;
        format!("{name}: {updated_replicas}/{replicas} updated, {available_replicas} available: {reason}: {message}")
    }
}

fn has_stalled(status: &PolicyStatus, now: Timestamp) -> bool {
    let may_pass = status.condition(STALLED).is_some_and(|stall| {
        stall.reason == "Forbidden" && now.duration_since(stall.last_transition_time.0) < FORBIDDEN_GRACE
    });
    status.holds(STALLED) && !may_pass
}

/// The operator's word, if it is about the present generations of the policy and its sets.
fn current_status(snapshot: &Snapshot) -> Option<&PolicyStatus> {
    let Policy { status, generation, .. } = snapshot.policy.as_ref();
    let sets = snapshot.workloads.iter().map(|workload| (&workload.set.uid, workload.set.generation));
    let same_sets = sets.eq(status.targets.iter().map(|target| (&target.uid, target.observed_generation)));

    (status.observed_generation == Some(*generation) && (same_sets || is_blind(status))).then_some(status)
}

/// With these two the operator does not get as far as the sets, and they may be due to its own rights and flags.
fn is_blind(status: &PolicyStatus) -> bool {
    status.condition(READY).is_some_and(|ready| matches!(ready.reason.as_str(), "Forbidden" | "InvalidSpec"))
}

/// Where the planner would act or ask, only the operator knows what came of it.
fn explain(snapshot: &Snapshot, decided: &Plan, stored: Option<&PolicyStatus>) -> (String, String) {
    let (reason, set) = (&decided.reason, snapshot.workloads.first().map(|workload| &workload.set));
    let said = stored.and_then(|status| status.condition(READY));
    let said = said
        .filter(|said| !matches!(said.reason.as_str(), "UpToDate" | "Replacing" | "PodUnavailable" | "StaleRevision"));
    let message = match (reason, decided.actions.first(), said) {
        (_, action, Some(said)) if action.is_some() || stored.is_some_and(is_blind) => {
            return (said.reason.clone(), said.message.clone());
        }
        (Reason::Replacing { .. }, Some(Action::Remove(next)), None) => {
            return ("AwaitingRemoval".into(), format!("the operator has yet to remove {}", next.pod.name));
        }
        (Reason::StaleRevision { .. }, ..) if snapshot.policy.is_implied() => {
            let (name, namespace) = set.map(|set| (set.name.as_str(), set.namespace.as_str())).unwrap_or_default();
            format!("every pod is verified, but currentRevision is behind; run: ondelete repair {name} -n {namespace}")
        }
        (Reason::AwaitingRemoval { outdated, .. }, ..) if snapshot.policy.is_implied() => {
            format!(
                "{}; no RolloutPolicy rolls this set",
                Reason::AwaitingRemoval { outdated: outdated.clone(), next: None }
            )
        }
        _ => format!("{reason}{}", crate::plan::likely_typos(snapshot)),
    };
    let unseen = !snapshot.policy.is_implied() && stored.is_none();
    (
        reason.code().into(),
        if unseen { format!("{message} (the operator has not reported on this yet)") } else { message },
    )
}

fn state(slot: &Slot) -> String {
    match slot {
        slot if slot.available && slot.held && slot.outdated => "available, held by partition".into(),
        slot if slot.available && !slot.busy => "available".into(),
        slot => {
            let absence = slot.why_down().absence.to_string();
            format!("{}{}", if slot.broken { "broken: " } else { "" }, absence.trim_start_matches("is "))
        }
    }
}
