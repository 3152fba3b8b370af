//! What the reconciler has learnt by acting and watching. Losing it costs a repeated request, never safety.

use std::collections::{HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};

use super::sightings::Sightings;
use super::steps::request::FRESH;
use super::steps::subject;
use super::{StepRequest, StepResult, Task};
use crate::api::{PolicyStatus, SetKind};
use crate::backoff::Backoff;
use crate::model::{PodView, Workload, ordinal_in};

/// The key by which a plan says that it still needs `refused_status`.
pub(super) const REFUSED_STATUS: &str = "refused-status";
/// The same for `api_slow_at`.
pub(super) const SLOW_API: &str = "slow-api";
const FIRST_PAUSE: SignedDuration = SignedDuration::from_millis(250);

/// The outcomes of earlier actions. They live in memory, for one policy.
#[derive(Clone, Debug, Default)]
pub struct Observations {
    /// By the pod's UID.
    pub removals: HashMap<String, Observed<RemovalOutcome>>,
    /// The UIDs of the pods of which no removal can still land.
    pub unsent: HashSet<String>,
    /// Why a correction failed, by the set's UID.
    pub corrections: HashMap<String, Observed<Refusal>>,
    /// The set's last FailedCreate Event, by the set's UID.
    pub create_failures: HashMap<String, Observed<Option<String>>>,
    /// Why a patch of the policy's metadata failed, by the name of the finalizer or annotation.
    pub patches: HashMap<String, Observed<Refusal>>,
    /// A status with a field that the installed CRD lacks.
    pub refused_status: Option<Box<Observed<PolicyStatus>>>,
    /// When the API server last answered too slowly for a live read to be acted on.
    pub api_slow_at: Option<Timestamp>,
    /// By the request's key.
    pub results: HashMap<String, Observed<StepResult>>,
    /// The keys of the step requests in flight.
    pub running: HashSet<String>,
    /// The ids of the notifications that were delivered, until the status no longer has them.
    pub delivered: Vec<String>,
    pub sightings: Sightings,
}

/// One outcome, and when it came.
#[derive(Clone, Debug)]
pub struct Observed<T> {
    pub value: T,
    pub at: Timestamp,
    /// How many tries came before this one.
    pub setbacks: u32,
    /// Something has changed that makes it worth trying again at once.
    pub retry_at_once: bool,
}

impl<T> Observed<T> {
    fn following(earlier: Option<&Self>, value: T, at: Timestamp) -> Self {
        let setbacks = earlier.map_or(0, |earlier| earlier.setbacks.saturating_add(1));
        Self { value, at, setbacks, retry_at_once: false }
    }

    /// When to try again. The pause doubles with each setback, up to `longest`.
    pub fn retry_at(&self, longest: SignedDuration) -> Timestamp {
        if self.retry_at_once {
            return self.at;
        }
        Backoff { first: FIRST_PAUSE, longest }.retry_at(self.at, self.setbacks)
    }
}

/// Stores an outcome, and counts the one that it follows as a setback.
pub fn record<'a, T>(
    outcomes: &'a mut HashMap<String, Observed<T>>,
    key: &str,
    value: T,
    at: Timestamp,
) -> &'a mut Observed<T> {
    let observed = Observed::following(outcomes.get(key), value, at);
    outcomes.entry(key.to_owned()).insert_entry(observed).into_mut()
}

/// What came of a removal, or of its dry run.
#[derive(Clone, Debug, PartialEq)]
pub enum RemovalOutcome {
    Removed,
    /// A dry run passed.
    Allowed,
    /// It was planned, and then certainly not sent.
    Withdrawn,
    Refused(Refusal),
    /// It failed in a way that leaves open whether it will land.
    Uncertain(String),
}

/// Why the API server said no.
#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    /// RBAC lacks this verb and resource.
    Forbidden(String),
    /// By a disruption budget or a webhook, in the server's words.
    Other(String),
}

impl Observations {
    /// The last outcome for this pod.
    pub fn removal(&self, pod_uid: &str) -> Option<&RemovalOutcome> {
        self.removals.get(pod_uid).map(|observed| &observed.value)
    }

    /// `stored` is the status from before the plan. A refusal answers one try: an earlier one may still land.
    pub fn note_removal(&mut self, stored: &PolicyStatus, pod_uid: &str, outcome: RemovalOutcome, at: Timestamp) {
        let on_record = stored.turns.iter().any(|turn| turn.is_removing(pod_uid));
        let earlier_may_land = on_record && !self.unsent.contains(pod_uid);
        match outcome {
            RemovalOutcome::Withdrawn if earlier_may_land => return,
            RemovalOutcome::Refused(_) | RemovalOutcome::Withdrawn if !earlier_may_land => {
                self.unsent.insert(pod_uid.to_owned());
            }
            RemovalOutcome::Removed | RemovalOutcome::Uncertain(_) => {
                self.unsent.remove(pod_uid);
            }
            _ => {}
        }
        record(&mut self.removals, pod_uid, outcome, at);
    }

    /// Notes that the installed CRD lacks a field of this status.
    pub fn note_refused_status(&mut self, status: PolicyStatus, at: Timestamp) {
        let refused = Observed::following(self.refused_status.as_deref(), status, at);
        self.refused_status = Some(Box::new(refused));
    }

    /// Notes that a step has ended.
    pub fn note_result(&mut self, request: &StepRequest, mut result: StepResult, at: Timestamp) {
        self.running.remove(&request.key);
        // An answer this slow can never be fresh. It counts from its arrival, once it has confirmed the one before.
        let is_slow_pass = |result: &StepResult| result.failure.is_none() && result.age > FRESH / 2;
        if is_slow_pass(&result) && self.results.get(&request.key).is_some_and(|last| is_slow_pass(&last.value)) {
            result.age = SignedDuration::ZERO;
        }
        if let Task::Gates { roles_key, .. } = &request.task
            && !result.inconclusive
        {
            let roles = StepResult::of_roles(result.roles.clone(), &request.scope.members);
            record(&mut self.results, roles_key, roles, at);
        }
        if let Some(key) = subject::clear_answer_key(&request.key)
            && result.roles.values().any(Result::is_ok)
        {
            record(&mut self.results, &key, result.clone(), at);
        }
        if let Some(key) = subject::first_answer_key(&request.key)
            && result.failure.is_none()
            && !self.results.contains_key(&key)
        {
            record(&mut self.results, &key, result.clone(), at);
        }
        record(&mut self.results, &request.key, result, at);
    }

    /// Drops what a plan no longer wants, so that none of it is taken up again when it is old.
    pub fn keep_only(&mut self, wanted: &[String]) {
        self.results.retain(|key, _| wanted.contains(key));
        if wanted.iter().all(|key| key != REFUSED_STATUS) {
            self.refused_status = None;
        }
        self.api_slow_at.take_if(|_| wanted.iter().all(|key| key != SLOW_API));
    }

    /// Whether there is nothing to remember.
    pub fn is_empty(&self) -> bool {
        self.results.is_empty()
            && self.running.is_empty()
            && self.patches.is_empty()
            && self.removals.is_empty()
            && self.corrections.is_empty()
            && self.create_failures.is_empty()
            && self.refused_status.is_none()
            && self.api_slow_at.is_none()
            && self.delivered.is_empty()
            && self.sightings.is_empty()
    }

    /// A disruption budget or the policy has changed, so a refused eviction may pass now.
    pub fn budget_changed(&mut self) {
        for observed in self.removals.values_mut() {
            if matches!(observed.value, RemovalOutcome::Refused(Refusal::Other(_))) {
                observed.retry_at_once = true;
            }
        }
    }

    /// Drops what is about objects that are gone, or about faults that have passed.
    pub fn retain(&mut self, workloads: &[Workload]) {
        let pods = || workloads.iter().flat_map(|workload| &workload.pods);
        self.removals.retain(|uid, _| pods().any(|pod| pod.uid == *uid));
        self.unsent.retain(|uid| self.removals.contains_key(uid));
        let workload = |uid: &str| workloads.iter().find(|workload| workload.set.uid == uid);
        self.corrections.retain(|uid, _| workload(uid).is_some_and(|workload| workload.set.revisions_differ()));
        self.create_failures.retain(|uid, _| workload(uid).is_some_and(lacks_a_pod));
    }
}

fn lacks_a_pod(Workload { set, pods }: &Workload) -> bool {
    let ordinals = set.first_ordinal..set.first_ordinal + set.replicas;
    let has_a_slot = |pod: &PodView| {
        let ordinal = ordinal_in(&pod.name).and_then(|ordinal| ordinal.parse().ok());
        set.kind == SetKind::DaemonSet || ordinal.is_some_and(|ordinal| ordinals.contains(&ordinal))
    };
    let present = pods.iter().filter(|pod| pod.owner == set.uid && has_a_slot(pod)).count();
    present < set.replicas + set.misscheduled
}
