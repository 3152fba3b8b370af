//! The last stage. It takes the plan's actions in order, and notes what came of each for the next plan.

use std::sync::Arc;

use jiff::SignedDuration;

use super::memory::Memory;
use super::{Cache, Flow, News, Now, Reply, Request, RequestError, Response, Run, Stage, last_look};
use crate::api::{DRAIN_ANNOTATION_PREFIX, FINALIZER, SKIP_ANNOTATION};
use crate::model::{Policy, SetView};
use crate::plan::{Action, PodRemoval, Refusal, RemovalOutcome, record};

/// How long a live read is grounds for a change to the cluster: `[act-on-a-live-read]`.
pub const LIVE_READ_TTL: SignedDuration = SignedDuration::from_secs(5);

/// The request for the action at `index`, if its grounds still hold.
pub fn request(memory: &mut Memory, run: &mut Run, cache: &impl Cache, index: usize, now: Now) -> Flow {
    let plan = run.plan.clone();
    if plan.actions.is_empty() {
        let wake_at = plan.wake_at.into_iter().chain(run.recheck_at).min();
        return Flow::End(memory.succeed(wake_at, now));
    }
    if plan.acts() && !run.policies_proven {
        memory.stale_reads = memory.stale_reads.saturating_add(1);
        return end_before(memory, run, index, now);
    }
    let Some(action) = plan.actions.get(index) else { return end_before(memory, run, index, now) };
    if action.changes_the_cluster() {
        let Some(read_at) = run.read_at else { return end_before(memory, run, index, now) };
        let age = now.since(read_at);
        if age > LIVE_READ_TTL {
            run.news.push(News::LiveReadExpired(age));
            memory.observations.api_slow_at = Some(now.wall);
            return end_before(memory, run, index, now);
        }
    }
    if let Action::Remove(removal) = action
        && last_look::speaks_against(removal, run, cache, now.wall)
    {
        return end_before(memory, run, index, now);
    }
    Flow::Send(request_for(action, memory.latest.as_ref().unwrap_or(&run.snapshot.policy).clone()))
}

fn request_for(action: &Action, policy: Arc<Policy>) -> Request {
    match action.clone() {
        Action::Remove(removal) => Request::Remove { policy, removal },
        Action::DryRunRemoval(removal) => Request::DryRunRemoval { policy, removal },
        Action::Correct(set) => Request::Correct(set),
        Action::DryRunStatus(status) => Request::DryRunStatus { policy, status },
        Action::ReadCreateFailure(set) => Request::ReadCreateFailure(set),
        Action::RunStep(request) => Request::StartStep(request),
        Action::SetFinalizer { held } => Request::SetFinalizer { policy, held },
        Action::SetSkips(skips) => Request::SetSkips { policy, skips },
        Action::ForgetDrains(drains) => Request::ForgetDrains { policy, drains },
    }
}

/// Notes the outcome of the action at `index`.
pub fn receive(memory: &mut Memory, run: &mut Run, index: usize, response: Response, now: Now) -> Flow {
    if matches!(response, Err(RequestError::NotSent)) {
        return end_before(memory, run, index, now);
    }
    let plan = run.plan.clone();
    match &plan.actions[index] {
        Action::Remove(removal) => {
            let outcome = response.map_or_else(failed_removal, |_| RemovalOutcome::Removed);
            note_removal(memory, run, removal, outcome.clone(), now);
            let removed = outcome == RemovalOutcome::Removed;
            run.news.push(News::Removal { removal: removal.clone(), outcome });
            // Each removal was planned on the strength of those before it: [act-on-a-live-read].
            if !removed {
                return end_before(memory, run, index + 1, now);
            }
        }
        Action::DryRunRemoval(removal) => {
            let outcome = match response {
                Ok(_) => RemovalOutcome::Allowed,
                // No budget has been asked yet.
                Err(RequestError::Throttled { .. }) => return end_before(memory, run, index + 1, now),
                Err(error) => RemovalOutcome::Refused(refusal(error)),
            };
            note_removal(memory, run, removal, outcome, now);
        }
        Action::Correct(set) => note_correction(memory, run, set, response.map(drop), now),
        Action::DryRunStatus(status) => match response {
            Ok(_) => memory.observations.refused_status = None,
            Err(_) => memory.observations.note_refused_status(status.as_ref().clone(), now.wall),
        },
        Action::ReadCreateFailure(set) => {
            let failure = match response {
                Ok(Reply::CreateFailure(failure)) => failure,
                Ok(_) => None,
                Err(error) => Some(format!("unknown ({error})")),
            };
            record(&mut memory.observations.create_failures, &set.uid, failure, now.wall);
        }
        Action::RunStep(request) => memory.steps.started(request.clone(), &mut memory.observations),
        Action::SetFinalizer { .. } => note_patch(memory, FINALIZER, response, now),
        Action::SetSkips(_) => note_patch(memory, SKIP_ANNOTATION, response, now),
        Action::ForgetDrains(_) => note_patch(memory, DRAIN_ANNOTATION_PREFIX, response, now),
    }
    Flow::Go(Stage::Act(index + 1))
}

/// Ends the reconcile without the actions from `first` on. Another follows at once, to plan on the outcomes.
fn end_before(memory: &mut Memory, run: &Run, first: usize, now: Now) -> Flow {
    for action in &run.plan.actions[first..] {
        if let Action::Remove(removal) = action {
            note_removal(memory, run, removal, RemovalOutcome::Withdrawn, now);
        }
    }
    Flow::End(memory.succeed(Some(now.wall), now))
}

fn note_removal(memory: &mut Memory, run: &Run, removal: &PodRemoval, outcome: RemovalOutcome, now: Now) {
    memory.observations.note_removal(&run.snapshot.policy.status, &removal.pod.uid, outcome, now.wall);
}

fn note_correction(
    memory: &mut Memory,
    run: &mut Run,
    set: &Arc<SetView>,
    outcome: Result<(), RequestError>,
    now: Now,
) {
    let failures = &mut memory.observations.corrections;
    let repeated = failures.contains_key(&set.uid);
    match outcome.clone() {
        Ok(()) => {
            failures.remove(&set.uid);
        }
        Err(error) => {
            let lost_one_race = matches!(error, RequestError::Conflict(_)) && !repeated;
            record(failures, &set.uid, refusal(error), now.wall).retry_at_once = lost_one_race;
        }
    }
    run.news.push(News::Correction { set: set.clone(), outcome, repeated });
}

fn note_patch(memory: &mut Memory, name: &str, response: Response, now: Now) {
    let failures = &mut memory.observations.patches;
    match response {
        Ok(reply) => {
            failures.remove(name);
            memory.latest = if let Reply::Stored(stored) = reply { Some(stored) } else { None };
        }
        Err(error) => {
            record(failures, name, refusal(error), now.wall);
        }
    }
}

fn refusal(error: RequestError) -> Refusal {
    match error {
        RequestError::Forbidden(access) => Refusal::Forbidden(access),
        error => Refusal::Other(error.to_string()),
    }
}

/// Only a clear no frees the slot. After any other failure the removal may still land.
fn failed_removal(error: RequestError) -> RemovalOutcome {
    match error {
        RequestError::Forbidden(_) | RequestError::Refused(_) => RemovalOutcome::Refused(refusal(error)),
        error => RemovalOutcome::Uncertain(error.to_string()),
    }
}
