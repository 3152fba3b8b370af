//! What the executor has learnt by asking or acting. Losing it costs a repeated question, never safety.

use std::collections::{HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};

use super::{StepRequest, StepResult, Task};
use crate::api::PolicyStatus;

#[derive(Clone, Debug, Default)]
pub struct Observations {
    /// By the pod's UID.
    pub removals: HashMap<String, Answer<RemovalOutcome>>,
    /// Why a correction failed, by the set's UID.
    pub corrections: HashMap<String, Answer<Refusal>>,
    /// The set's last FailedCreate Event, by the set's UID.
    pub create_failures: HashMap<String, Answer<Option<String>>>,
    /// The pods of which no removal can still land.
    pub unsent: HashSet<String>,
    /// Why the finalizer could not be set, by the policy's UID.
    pub finalizers: HashMap<String, Answer<Refusal>>,
    /// By the question's key.
    pub replies: HashMap<String, Answer<StepResult>>,
    /// The keys of the questions in flight.
    pub asking: HashSet<String>,
}

#[derive(Clone, Debug)]
pub struct Answer<T> {
    pub value: T,
    pub at: Timestamp,
    /// How many answers before this one were bad.
    pub setbacks: u32,
    /// Something has changed that makes it worth asking again at once.
    pub outdated: bool,
}

impl<T> Answer<T> {
    /// Doubles from a quarter of a second to `longest`.
    pub fn retry_at(&self, longest: SignedDuration) -> Timestamp {
        let pause = SignedDuration::from_millis(250 << self.setbacks.min(12)).min(longest);
        if self.outdated { self.at } else { super::after(self.at, pause) }
    }
}

/// Stores an answer, and counts the one that it follows as a setback.
pub fn record<'a, T>(
    answers: &'a mut HashMap<String, Answer<T>>,
    key: &str,
    value: T,
    at: Timestamp,
) -> &'a mut Answer<T> {
    let setbacks = answers.get(key).map_or(0, |earlier| earlier.setbacks.saturating_add(1));
    answers.entry(key.to_owned()).insert_entry(Answer { value, at, setbacks, outdated: false }).into_mut()
}

#[derive(Clone, Debug, PartialEq)]
pub enum RemovalOutcome {
    Removed,
    /// A dry run passed.
    Allowed,
    /// Planned, and then certainly not carried out.
    Withdrawn,
    Refused(Refusal),
    /// It failed in a way that leaves open whether it will land.
    Uncertain(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    /// RBAC lacks this verb and resource.
    Forbidden(String),
    /// By a disruption budget or a webhook, in the server's words.
    Other(String),
}

impl Observations {
    pub fn removal(&self, pod_uid: &str) -> Option<&RemovalOutcome> {
        self.removals.get(pod_uid).map(|answer| &answer.value)
    }

    /// `stored` is the status from before the plan. A refusal answers one try: an earlier one may still land.
    pub fn note_removal(&mut self, stored: &PolicyStatus, pod_uid: &str, outcome: RemovalOutcome, at: Timestamp) {
        let on_record = stored.turns.iter().any(|turn| turn.pod_uid == pod_uid && turn.phase.is_none());
        let earlier_may_land = on_record && !self.unsent.contains(pod_uid);
        match outcome {
            RemovalOutcome::Withdrawn if earlier_may_land => return,
            RemovalOutcome::Refused(_) | RemovalOutcome::Withdrawn if !earlier_may_land => {
                _ = self.unsent.insert(pod_uid.to_owned())
            }
            RemovalOutcome::Removed | RemovalOutcome::Uncertain(_) => _ = self.unsent.remove(pod_uid),
            _ => {}
        }
        record(&mut self.removals, pod_uid, outcome, at);
    }

    pub fn hear(&mut self, question: &StepRequest, reply: StepResult, at: Timestamp) {
        self.asking.remove(&question.key);
        if let Task::Gates { roles_key, .. } = &question.task {
            record(
                &mut self.replies,
                roles_key,
                StepResult::of_roles(reply.roles.clone(), &question.scope.members),
                at,
            );
        }
        record(&mut self.replies, &question.key, reply, at);
    }

    /// Drops the replies that a plan no longer wants, so that none is taken up again when it is old.
    pub fn keep_only(&mut self, wanted: &[String]) {
        self.replies.retain(|key, _| wanted.contains(key));
    }

    pub fn is_empty(&self) -> bool {
        self.replies.is_empty()
            && self.asking.is_empty()
            && self.finalizers.is_empty()
            && self.removals.is_empty()
            && self.corrections.is_empty()
            && self.create_failures.is_empty()
    }

    /// A disruption budget or the policy has changed, so a refused eviction may pass now.
    pub fn budget_changed(&mut self) {
        for answer in self.removals.values_mut() {
            answer.outdated |= matches!(answer.value, RemovalOutcome::Refused(Refusal::Other(_)));
        }
    }

    /// Drops answers about objects that are gone.
    pub fn retain(&mut self, workloads: &[super::Workload]) {
        self.removals.retain(|uid, _| workloads.iter().flat_map(|workload| &workload.pods).any(|pod| pod.uid == *uid));
        self.unsent.retain(|uid| self.removals.contains_key(uid));
        let set = |uid: &str| workloads.iter().find(|workload| workload.set.uid == uid);
        self.corrections.retain(|uid, _| set(uid).is_some_and(|workload| workload.set.revisions_differ()));
        self.create_failures.retain(|uid, _| {
            set(uid).is_some_and(|super::Workload { set, pods }| {
                pods.iter().filter(|pod| pod.owner == set.uid).count() < set.replicas + set.misscheduled
            })
        });
    }
}
