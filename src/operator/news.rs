//! Turns a reconciler's news into Events, metrics and lines of the log.

use jiff::SignedDuration;
use tracing::{info, warn};

use super::Operator;
use crate::api::{Cause, Removal};
use crate::cluster::Event;
use crate::model::{Policy, SetView};
use crate::plan::{BadAnnotation, Milestone, PodRemoval, Reason, RemovalOutcome};
use crate::reconcile::{News, RequestError};
use crate::telemetry::Metrics;
use crate::text::printable;

/// An Event that can't be recorded is only logged.
pub async fn tell(operator: &Operator, policy: &Policy, news: News) {
    let metrics = &operator.metrics;
    let event = match news {
        News::Progress(ready) => {
            info!(namespace = policy.namespace, policy = policy.name, reason = ready.reason, "{}", ready.message);
            None
        }
        News::LiveReadExpired(age) => {
            let message = format!("the live read is {} seconds old; reading again before any act", age.as_secs());
            warn!(namespace = policy.namespace, name = policy.name, "{message}");
            None
        }
        News::Milestone { milestone, reason } => Some(of_a_milestone(metrics, policy, milestone, &reason)),
        News::TurnBegan { slot, cause } => of_a_turn(metrics, policy, &slot, cause),
        News::Removal { removal, outcome } => of_a_removal(metrics, policy, &removal, &outcome),
        News::Correction { set, outcome, repeated } => of_a_correction(metrics, policy, &set, outcome, repeated),
        News::BadAnnotation(bad) => Some(of_a_bad_annotation(policy, bad)),
    };
    let Some(event) = event else { return };
    let namespace = event.namespace();
    let name = event.name();
    info!(namespace, name, event = event.reason, "{}", printable(&event.message));
    if let Err(error) = operator.writer.record(&event).await {
        warn!(namespace, name, event = event.reason, "the Event was not recorded: {error}");
    }
}

fn of_a_milestone(metrics: &Metrics, policy: &Policy, milestone: Milestone, reason: &Reason) -> Event {
    match milestone {
        Milestone::Stalled => Event::on_policy(policy, reason.code(), reason.to_string()).warning(),
        Milestone::StepPassedOver { step, why } => {
            Event::on_policy(policy, "StepPassedOver", format!("Went on without step {step}: {why}")).warning()
        }
        Milestone::EvictionGranted { slot, updates: false } => {
            Event::on_policy(policy, "EvictionGranted", format!("The drainer may evict {slot}"))
        }
        Milestone::EvictionGranted { slot, updates: true } => {
            let message = format!(
                "The drainer may evict {slot}, which is outdated: it will come back updated, past any checkpoint"
            );
            Event::on_policy(policy, "EvictionGranted", message)
        }
        Milestone::Drained { slot } => {
            Event::on_policy(policy, "PodDrained", format!("The pod of {slot} has gone in its drain"))
        }
        Milestone::DrainGivenUp { slot } => {
            Event::on_policy(policy, "DrainGivenUp", format!("Nobody asks to evict {slot} any more, so it stays"))
        }
        Milestone::ScaleDownCancelled { slot } => {
            Event::on_policy(policy, "ScaleDownCancelled", format!("The slot {slot} is back in mid-scale-down"))
        }
        Milestone::ScaledDown { slot } => {
            Event::on_policy(policy, "ScaledDown", format!("{slot} has left in a scale-down"))
        }
        Milestone::Finished { id, took } => {
            metrics.rollout_duration.observe(took.as_secs_f64());
            let took = SignedDuration::from_secs(took.as_secs());
            Event::on_policy(policy, "RolloutFinished", format!("Rollout {id} finished in {took:#}"))
        }
    }
}

/// A rollout or a restart shows in the Events of its removals, which name the cause.
fn of_a_turn(metrics: &Metrics, policy: &Policy, slot: &str, cause: Cause) -> Option<Event> {
    metrics.count_turn(policy, cause);
    let is_covered = matches!(cause, Cause::Drain | Cause::ScaleDown | Cause::NewPod);
    is_covered.then(|| Event::on_policy(policy, "TurnBegan", format!("{slot} has its turn, with the cause {cause:?}")))
}

fn of_a_removal(metrics: &Metrics, policy: &Policy, removal: &PodRemoval, outcome: &RemovalOutcome) -> Option<Event> {
    let result = match outcome {
        RemovalOutcome::Removed => "removed",
        RemovalOutcome::Refused(_) => "refused",
        _ => "error",
    };
    metrics.count_removal(&policy.namespace, &policy.name, result);
    if *outcome != RemovalOutcome::Removed {
        return None;
    }
    let verb = match removal.by {
        Removal::Evict => "Evicted",
        Removal::Delete => "Deleted",
    };
    let answers = removal.cause.answers();
    let adjective = if removal.broken && !answers.takes_unready_pods { "broken" } else { answers.adjective };
    let message = format!("{verb} {adjective} pod {} of revision {}", removal.pod.name, removal.pod.revision);
    Some(Event::on_policy(policy, "PodRemoved", message))
}

fn of_a_correction(
    metrics: &Metrics,
    policy: &Policy,
    set: &SetView,
    outcome: Result<(), RequestError>,
    repeated: bool,
) -> Option<Event> {
    let result = match &outcome {
        Ok(()) => "corrected",
        Err(RequestError::Conflict(_)) => "conflict",
        Err(error) => {
            // A set with no policy has no status to say so in.
            if policy.is_implied() && !repeated {
                warn!(namespace = set.namespace, statefulset = set.name, "the status can't be corrected: {error}");
            }
            "error"
        }
    };
    metrics.status_corrections.with_label_values(&[result]).inc();
    outcome.ok()?;
    let message =
        format!("Corrected currentRevision of {} from {} to {}", set.name, set.current_revision, set.update_revision);
    if policy.is_implied() {
        return Some(Event::on_set(set, "StatusCorrected", message));
    }
    Some(Event::on_policy(policy, "StatusCorrected", message))
}

fn of_a_bad_annotation(policy: &Policy, bad: BadAnnotation) -> Event {
    const REASON: &str = "BadAnnotation";
    match bad.pod {
        Some(pod) => Event::on_pod(&policy.namespace, &pod, REASON, bad.message).warning(),
        None => Event::on_policy(policy, REASON, bad.message).warning(),
    }
}
