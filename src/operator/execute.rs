//! Carries out a plan's actions, and turns what happened into answers, Events and metrics.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tracing::{info, warn};

use super::Operator;
use super::inquiries::RunningSteps;
use crate::api::Removal;
use crate::cluster::{ApiError, Event, Moment, read};
use crate::model::{Policy, SetView, Snapshot};
use crate::plan::{Action, Milestone, Observations, Plan, PodRemoval, Refusal, RemovalOutcome, record};

/// How long a live read is grounds for an act. It counts from the request, since a reply may be old when it arrives.
const LIVE_READ_TTL: Duration = Duration::from_secs(5);

pub struct Execution<'a> {
    pub operator: &'a Operator,
    pub snapshot: &'a Snapshot,
    pub answers: &'a mut Observations,
    pub inquiries: &'a mut RunningSteps,
    /// The policy as last written, if that is newer than the snapshot's.
    pub latest: &'a mut Option<Arc<Policy>>,
    /// When the live read began, if there was one.
    pub read_at: Option<Moment>,
}

impl Execution<'_> {
    pub async fn act(&mut self, actions: &[Action]) {
        let mut events: Vec<Event> = Vec::new();
        for (index, action) in actions.iter().enumerate() {
            let go_on = match action {
                _ if action.changes_the_cluster() && !self.may_act() => {
                    self.withdraw(&actions[index..]);
                    break;
                }
                Action::Remove(removal) => self.remove(removal, &mut events).await,
                Action::Correct(set) => self.correct(set, &mut events).await,
                Action::AskRemoval(removal) => self.ask_removal(removal).await,
                Action::Ask(question) => {
                    self.inquiries.start(&self.operator.asker, question, self.answers);
                    true
                }
                Action::Finalizer(held) => self.set_finalizer(*held).await,
                Action::AskCreateFailure(set) => {
                    let failure = read::create_failure(&self.operator.cluster, set).await;
                    let failure = failure.unwrap_or_else(|error| Some(format!("unknown ({error})")));
                    record(&mut self.answers.create_failures, &set.uid, failure, Timestamp::now());
                    true
                }
            };
            // Each removal was planned on the strength of those before it.
            if !go_on {
                self.withdraw(&actions[index + 1..]);
                break;
            }
        }
        for event in events {
            self.emit(event).await;
        }
    }

    fn may_act(&self) -> bool {
        let Some(age) = self.read_at.map(Moment::elapsed) else { return false };
        if age > LIVE_READ_TTL {
            let (namespace, name) = (&self.snapshot.policy.namespace, &self.snapshot.policy.name);
            warn!(namespace, name, "the live read is {} seconds old; reading again before any act", age.as_secs());
        }
        age <= LIVE_READ_TTL && !self.operator.is_stopping()
    }

    /// Notes that these removals were not sent.
    pub fn withdraw(&mut self, actions: &[Action]) {
        for action in actions {
            if let Action::Remove(removal) = action {
                self.note(removal, RemovalOutcome::Withdrawn);
            }
        }
    }

    fn note(&mut self, removal: &PodRemoval, outcome: RemovalOutcome) {
        self.answers.note_removal(&self.snapshot.policy.status, &removal.pod.uid, outcome, Timestamp::now());
    }

    async fn set_finalizer(&mut self, held: bool) -> bool {
        let policy = self.latest.clone().unwrap_or_else(|| self.snapshot.policy.clone());
        match self.operator.writer.set_finalizer(&policy, held).await {
            Ok(stored) => (*self.latest, self.answers.finalizers) = (stored.map(Arc::new), Default::default()),
            Err(error) => _ = record(&mut self.answers.finalizers, &policy.uid, refusal(error), Timestamp::now()),
        }
        true
    }

    async fn remove(&mut self, removal: &PodRemoval, events: &mut Vec<Event>) -> bool {
        let (policy, pod) = (&self.snapshot.policy, &removal.pod);
        let outcome = self.operator.writer.remove(&policy.namespace, removal, false).await;
        let outcome = outcome.map_or_else(removal_outcome, |()| RemovalOutcome::Removed);
        let result = match &outcome {
            RemovalOutcome::Removed => {
                let verb = if removal.by == Removal::Evict { "Evicted" } else { "Deleted" };
                let state = if removal.broken { "broken" } else { "outdated" };
                let message = format!("{verb} {state} pod {} of revision {}", pod.name, pod.revision);
                events.push(Event::on_policy(policy, "PodRemoved", message));
                "removed"
            }
            RemovalOutcome::Refused(_) => "refused",
            _ => "error",
        };
        self.operator.metrics.count_removal(&policy.namespace, &policy.name, result);
        let removed = outcome == RemovalOutcome::Removed;
        self.note(removal, outcome);
        removed
    }

    async fn ask_removal(&mut self, removal: &PodRemoval) -> bool {
        let outcome = self.operator.writer.remove(&self.snapshot.policy.namespace, removal, true).await;
        let outcome = match outcome.map_err(removal_outcome) {
            Ok(()) => RemovalOutcome::Allowed,
            Err(RemovalOutcome::Uncertain(error)) => RemovalOutcome::Refused(Refusal::Other(error)),
            Err(outcome) => outcome,
        };
        self.note(removal, outcome);
        true
    }

    async fn correct(&mut self, set: &Arc<SetView>, events: &mut Vec<Event>) -> bool {
        let outcome = self.operator.writer.correct(set).await;
        let result = match &outcome {
            Ok(()) => "corrected",
            Err(error) if error.is_conflict() => "conflict",
            Err(_) => "error",
        };
        self.operator.metrics.status_corrections.with_label_values(&[result]).inc();
        let policy = &self.snapshot.policy;
        let refusal = match outcome {
            Ok(()) => {
                let message = format!(
                    "Corrected currentRevision of {} from {} to {}",
                    set.name, set.current_revision, set.update_revision
                );
                events.push(match policy.is_implied() {
                    true => Event::on_set(set, "StatusCorrected", message),
                    false => Event::on_policy(policy, "StatusCorrected", message),
                });
                self.answers.corrections.remove(&set.uid);
                return true;
            }
            Err(error) => refusal(error),
        };
        if policy.is_implied() && result == "error" && !self.answers.corrections.contains_key(&set.uid) {
            warn!(namespace = set.namespace, statefulset = set.name, "the status can't be corrected: {refusal:?}");
        }
        let answer = record(&mut self.answers.corrections, &set.uid, refusal, Timestamp::now());
        answer.outdated = result == "conflict" && answer.setbacks == 0;
        true
    }

    /// Tells of what the status that was just stored has made true.
    pub async fn announce(&self, plan: &Plan) {
        let policy = &self.snapshot.policy;
        for milestone in &plan.milestones {
            let event = match milestone {
                Milestone::Stalled => Event::on_policy(policy, plan.reason.code(), plan.reason.to_string()).warning(),
                Milestone::StepPassedOver { step, why } => {
                    Event::on_policy(policy, "StepPassedOver", format!("Went on without step {step}: {why}")).warning()
                }
                Milestone::Finished { id, took } => {
                    self.operator.metrics.rollout_duration.observe(took.as_secs_f64());
                    let took = jiff::SignedDuration::from_secs(took.as_secs());
                    Event::on_policy(policy, "RolloutFinished", format!("Rollout {id} finished in {took:#}"))
                }
            };
            self.emit(event).await;
        }
    }

    async fn emit(&self, event: Event) {
        let namespace = event.namespace();
        let name = event.name();
        info!(namespace, name, event = event.reason, "{}", crate::text::printable(&event.message));
        if let Err(error) = self.operator.writer.record(&event).await {
            warn!(namespace, name, event = event.reason, "the Event was not recorded: {error}");
        }
    }
}

fn refusal(error: ApiError) -> Refusal {
    match error {
        ApiError::Forbidden(access) => Refusal::Forbidden(access),
        error => Refusal::Other(error.to_string()),
    }
}

fn removal_outcome(error: ApiError) -> RemovalOutcome {
    match error {
        ApiError::Forbidden(access) => RemovalOutcome::Refused(Refusal::Forbidden(access)),
        ApiError::Refused { by_budget: true, message, .. }
        | ApiError::Refused { code: 400 | 403 | 422, message, .. } => RemovalOutcome::Refused(Refusal::Other(message)),
        error => RemovalOutcome::Uncertain(error.to_string()),
    }
}
