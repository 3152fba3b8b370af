//! What the executor has learnt by asking or acting. Losing it costs a repeated question, never safety.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

#[derive(Clone, Debug, Default)]
pub struct Answers {
    /// By the pod's UID.
    pub removals: HashMap<String, Answer<RemovalOutcome>>,
    /// Why a correction failed, by the set's UID.
    pub corrections: HashMap<String, Answer<Refusal>>,
    /// The set's last FailedCreate Event, by the set's UID.
    pub create_failures: HashMap<String, Answer<Option<String>>>,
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

impl Answers {
    pub fn removal(&self, pod_uid: &str) -> Option<&RemovalOutcome> {
        self.removals.get(pod_uid).map(|answer| &answer.value)
    }

    pub fn is_empty(&self) -> bool {
        self.removals.is_empty() && self.corrections.is_empty() && self.create_failures.is_empty()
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
        let set = |uid: &str| workloads.iter().find(|workload| workload.set.uid == uid);
        self.corrections.retain(|uid, _| set(uid).is_some_and(|workload| workload.set.revisions_differ()));
        self.create_failures
            .retain(|uid, _| set(uid).is_some_and(|workload| workload.pods.len() < workload.set.replicas));
    }
}
