//! One pass over one policy. The cache says whether there is work; a live read says what it is (rule 10).

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use tracing::{info, warn};

use super::execute::Execution;
use super::inquiries::RunningSteps;
use super::queue::Wake;
use super::{Key, Operator};
use crate::api::{Mode, READY, SetKind};
use crate::cluster::cache::{Cache, LASTING_REFUSAL};
use crate::cluster::resource::POLICIES;
use crate::cluster::{ApiError, Moment, StatusWrite, read};
use crate::model::{Policy, Snapshot};
use crate::plan::{self, Action, Observations, Plan, RemovalOutcome, plan};
use crate::policy::Capabilities;

/// How long a write may take to come back through a watch before that watch is doubted.
const ECHO: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

pub struct Worker {
    key: Key,
    answers: Observations,
    inquiries: RunningSteps,
    /// The policy as last written or read, until the cache has caught up.
    latest: Option<Arc<Policy>>,
    /// How many passes in a row have found the cache behind. While it is, nothing rests on it.
    doubts: u32,
    giving_way_since: Option<Instant>,
    failures: u32,
    last_error: String,
}

impl Worker {
    pub fn new(key: Key) -> Self {
        Self {
            key,
            answers: Observations::default(),
            inquiries: RunningSteps::default(),
            latest: None,
            doubts: 0,
            giving_way_since: None,
            failures: 0,
            last_error: String::new(),
        }
    }

    pub fn note(&mut self, wake: Wake) {
        match wake {
            Wake::Changed => {}
            Wake::Budget => self.answers.budget_changed(),
        }
    }

    pub async fn hear_a_reply(&mut self) {
        self.inquiries.hear_one(&mut self.answers).await;
    }

    pub fn is_idle(&self) -> bool {
        self.latest.is_none() && self.answers.is_empty()
    }

    pub fn is_failing(&self) -> bool {
        self.failures > 0
    }

    /// Returns how long the next pass can wait if nothing changes.
    pub async fn pass(&mut self, operator: &Operator) -> Option<Duration> {
        let _timer = operator.metrics.reconcile_duration.start_timer();
        match self.try_pass(operator).await {
            Ok(pause) => {
                self.failures = 0;
                self.last_error.clear();
                pause.into_iter().chain((self.doubts > 0).then(|| backoff(self.doubts + 4))).min()
            }
            Err(error) => {
                self.failures += 1;
                // Someone else has changed the policy. If the watch does not bring that, a live read will.
                let overtaken = error.is_conflict() || error.is_not_found();
                self.doubts += u32::from(overtaken && self.failures > 1);
                if !overtaken && !matches!(error, ApiError::NotSent) && self.last_error != error.to_string() {
                    warn!(namespace = self.key.namespace, name = self.key.name, "{error}; trying again");
                    self.last_error = error.to_string();
                }
                Some(backoff(if overtaken { self.failures - 1 } else { self.failures + 3 }))
            }
        }
    }

    async fn try_pass(&mut self, operator: &Operator) -> Result<Option<Duration>, ApiError> {
        self.inquiries.hear_all(&mut self.answers);
        let Some(cached) = self.snapshot(&operator.watched.cache(), operator.asker.capabilities) else {
            *self = Self::new(self.key.clone());
            return Ok(None);
        };
        if cached.policy.status.observed_generation != Some(cached.policy.generation) {
            self.answers.budget_changed();
        }
        operator.writer.fence.allowance().ok_or(ApiError::NotSent)?;
        let recheck = self.forget_unconfirmed_removals(&cached);
        let mut decided = plan(&cached, &self.answers, Timestamp::now());
        if let Some(pause) = self.give_way_to_the_controller(&decided) {
            return Ok(Some(pause));
        }
        let mut snapshot = cached.clone();
        let (mut read_at, stored) = (None, &cached.policy.status);
        let changes_status = !cached.policy.is_implied() && decided.status != *stored;
        let acts = |plan: &Plan| plan.actions.iter().any(Action::changes_the_cluster);
        // A status write that comes back through the watch proves the policies as well as reading them would.
        let read_policies = self.doubts > 0 || !changes_status;
        if self.doubts > 0 || acts(&decided) || (changes_status && decided.needs_live_read(stored)) {
            read_at = Some(Moment::now());
            let live = match read_live(operator, &cached, read_policies).await {
                Err(ApiError::Forbidden(access))
                    if self.failures >= LASTING_REFUSAL || self.doubts > LASTING_REFUSAL =>
                {
                    self.doubts = self.doubts.max(LASTING_REFUSAL);
                    Some(Snapshot { denied: Some(access), ..cached.clone() })
                }
                read => read?,
            };
            let Some(live) = live else { return Ok(None) };
            let now = Timestamp::now();
            decided = plan(&live, &self.answers, now);
            let agrees = decided.status == plan(&cached, &self.answers, now).status;
            self.doubts = if agrees { 0 } else { self.doubts + 1 };
            if live.policy.resource_version != cached.policy.resource_version {
                self.latest = Some(live.policy.clone());
            }
            snapshot = live;
        }
        if self.doubts == 0 {
            self.answers.retain(&snapshot.workloads);
        }
        self.inquiries.keep_only(&decided.wanted, &mut self.answers);
        let (answers, inquiries, latest) = (&mut self.answers, &mut self.inquiries, &mut self.latest);
        let mut execution = Execution { operator, snapshot: &snapshot, answers, inquiries, latest, read_at };
        let mut proven = read_policies;
        if !snapshot.policy.is_implied() && decided.status != snapshot.policy.status {
            let stored =
                Arc::new(operator.writer.store_status(&snapshot.policy, &decided.status, StatusWrite::Lenient).await?);
            log_reason(&snapshot.policy, &decided);
            execution.announce(&decided).await;
            proven = proven || (acts(&decided) && echoed(operator, &stored, &snapshot).await);
            *execution.latest = Some(stored);
        }
        if acts(&decided) && !proven {
            execution.withdraw(&decided.actions);
            self.doubts += 1;
        } else {
            execution.act(&decided.actions).await;
        }
        if !decided.actions.is_empty() {
            return Ok(Some(Duration::ZERO));
        }
        let until = |moment: Timestamp| moment.duration_since(Timestamp::now()).try_into().unwrap_or_default();
        Ok(decided.wake_at.into_iter().chain(recheck).min().map(until))
    }

    fn snapshot(&mut self, cache: &Cache, lacking: Capabilities) -> Option<Snapshot> {
        let Key { namespace, name, unmanaged } = &self.key;
        let held = cache.namespace(namespace);
        let policy = if *unmanaged {
            Arc::new(Policy::implied(held?.set(SetKind::StatefulSet, name)?, Mode::StatusOnly))
        } else {
            let cached = held?.policy(name)?;
            self.latest.take_if(|latest| has_reached(cached, latest));
            self.latest.as_ref().unwrap_or(cached).clone()
        };
        let (held, denied) = (held?, cache.denied(&policy));
        if denied.is_none() && !cache.covers(&policy) {
            return None;
        }
        let workloads = held.targets_of(&policy).iter().map(|set| held.workload(set)).collect();
        Some(Snapshot {
            denied,
            lacking,
            nodes: cache.nodes.clone(),
            ..Snapshot::new(policy, workloads, held.policies())
        })
    }

    /// A controller that has yet to count the last pod is about to write the whole status, over any correction.
    /// Returns how much longer that is waited for.
    fn give_way_to_the_controller(&mut self, decided: &Plan) -> Option<Duration> {
        let races = decided.actions.iter().any(|action| matches!(action, Action::Correct(set) if set.counts_short));
        self.giving_way_since = races.then(|| self.giving_way_since.unwrap_or_else(Instant::now));
        ECHO.checked_sub(self.giving_way_since?.elapsed())
    }

    /// A removal that the pod watch has not shown in time is left to a live read. Returns when to look again.
    fn forget_unconfirmed_removals(&mut self, cached: &Snapshot) -> Option<Timestamp> {
        let patience = SignedDuration::try_from(ECHO).unwrap_or_default();
        let unshown = |uid: &str| {
            cached.workloads.iter().flat_map(|workload| &workload.pods).any(|pod| pod.uid == uid && !pod.terminating)
        };
        let (now, mut recheck) = (Timestamp::now(), None);
        self.answers.removals.retain(|uid, answer| {
            if answer.value != RemovalOutcome::Removed {
                return true;
            }
            let keep = unshown(uid) && now < answer.at + patience;
            recheck = recheck.or(keep.then_some(answer.at + patience));
            keep
        });
        recheck
    }
}

/// `None` if the policy is gone.
async fn read_live(operator: &Operator, cached: &Snapshot, read_policies: bool) -> Result<Option<Snapshot>, ApiError> {
    let cluster = &operator.cluster;
    let workloads = read::workloads_of(cluster, &cached.policy, &cached.workloads);
    let policies = async {
        if read_policies { read::policies(cluster, Some(&cached.policy.namespace)).await.map(Some) } else { Ok(None) }
    };
    let (workloads, policies) = futures::try_join!(workloads, policies)?;
    let Some(policies) = policies else { return Ok(Some(Snapshot { workloads, ..cached.clone() })) };
    let policy = match policies.iter().find(|policy| policy.uid == cached.policy.uid) {
        // Its sets were read by a spec that no longer holds.
        Some(live)
            if (&live.spec.selector, &live.spec.topology_key)
                != (&cached.policy.spec.selector, &cached.policy.spec.topology_key) =>
        {
            return Ok(None);
        }
        Some(live) => Arc::new(live.clone()),
        None if cached.policy.is_implied() => cached.policy.clone(),
        None => return Ok(None),
    };
    Ok(Some(Snapshot {
        lacking: cached.lacking,
        nodes: cached.nodes.clone(),
        ..Snapshot::new(policy, workloads, policies.iter())
    }))
}

/// Waits for `stored` to come back through the watch. The cache has then seen every earlier change to any policy.
async fn echoed(operator: &Operator, stored: &Policy, snapshot: &Snapshot) -> bool {
    let watched = &operator.watched;
    let echo = async {
        loop {
            let changed = watched.policy_changed.notified();
            {
                let cache = watched.cache();
                let whole = cache.health(POLICIES, &stored.namespace).is_some_and(|health| !health.listing);
                if let Some(held) = cache.namespace(&stored.namespace).filter(|_| whole)
                    && let Some(cached) = held.policy(&stored.name).filter(|cached| has_reached(cached, stored))
                {
                    return cached.resource_version == stored.resource_version
                        && crate::model::rivals(stored, &snapshot.workloads, held.policies()) == snapshot.rivals;
                }
            }
            changed.await;
        }
    };
    tokio::time::timeout(ECHO, echo).await.unwrap_or(false)
}

fn has_reached(cached: &Policy, known: &Policy) -> bool {
    match (cached.resource_version.parse::<u128>(), known.resource_version.parse::<u128>()) {
        (Ok(cached), Ok(known)) => cached >= known,
        _ => cached.resource_version == known.resource_version,
    }
}

fn log_reason(policy: &Policy, decided: &Plan) {
    let (before, now) = (policy.status.condition(READY), decided.status.condition(READY));
    if let Some(now) = now.filter(|now| before.is_none_or(|before| before.message != now.message)) {
        info!(namespace = policy.namespace, policy = policy.name, reason = now.reason, "{}", now.message);
    }
}

fn backoff(attempt: u32) -> Duration {
    (Duration::from_millis(20) * (1 << attempt.min(16))).min(LONGEST_PAUSE)
}
