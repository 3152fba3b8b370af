//! The *keeper* stores an installation's allotment in the limits. It is a pure protocol too, with the same two drivers.
//!
//! A round begins when the cache shows that there is something to write. It lists the limits live, reads the policy of
//! each holder that seems to be done, and writes the limits in the order of their names: `[limits-hold]`.

use std::collections::VecDeque;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::Pause;
use crate::api::{Applicant, LimitStatus};
use crate::backoff::Backoff;
use crate::model::{Limit, Limits, Policy};
use crate::plan::allotment::{Own, allot, ended};

const AFTER_A_FAILURE: Backoff =
    Backoff { first: SignedDuration::from_millis(20), longest: SignedDuration::from_secs(10) };

/// What the watches have brought. Any part of it may be behind.
pub trait KeeperCache {
    fn limits(&self) -> Limits;

    /// At least the policies that ask for a place, or whose status can't be read.
    fn applicants(&self) -> Vec<Arc<Policy>>;
}

#[derive(Debug)]
pub enum KeeperNext {
    Request(KeeperRequest),
    Pause(Pause),
}

#[derive(Debug)]
pub enum KeeperRequest {
    /// Takes `Limits`.
    ListLimits,
    /// Takes `Policy`.
    ReadPolicy { namespace: String, name: String },
    /// Takes `Stored`. It must fail unless `limit` is the stored one.
    Store { limit: Arc<Limit>, status: LimitStatus },
}

#[derive(Debug)]
pub enum KeeperReply {
    Limits(Limits),
    Policy(Option<Arc<Policy>>),
    Stored,
    /// For any request.
    Failed,
}

pub struct Keeper {
    namespaces: Vec<String>,
    stage: Stage,
    /// How many rounds in a row have failed.
    failures: u32,
}

enum Stage {
    Idle,
    Listing,
    Listed(Limits),
    Confirming(Round),
    Writing { writes: VecDeque<(Arc<Limit>, LimitStatus)>, wake_at: Option<Timestamp> },
    Failed,
}

struct Round {
    limits: Limits,
    policies: Vec<Arc<Policy>>,
    /// The last is being read.
    doubted: Vec<Applicant>,
    confirmed: Vec<Applicant>,
}

impl Keeper {
    /// `namespaces` are those that the installation watches, sorted. None stands for all.
    pub fn new(namespaces: Vec<String>) -> Self {
        Self { namespaces, stage: Stage::Idle, failures: 0 }
    }

    /// What the driver must do now. After a pause, the next call begins another round.
    pub fn next(&mut self, cache: &impl KeeperCache, now: Timestamp) -> KeeperNext {
        loop {
            let namespaces = &self.namespaces;
            match &mut self.stage {
                Stage::Idle => {
                    let limits = cache.limits();
                    let policies = if limits.all().is_empty() { Vec::new() } else { cache.applicants() };
                    let own = Own { namespaces, policies: &policies, confirmed: &[] };
                    let allotment = allot(limits.all(), &own, now);
                    if allotment.writes.is_empty() && ended(limits.all(), &own, now).is_empty() {
                        return self.rest(allotment.wake_at);
                    }
                    self.stage = Stage::Listing;
                }
                Stage::Listing => return KeeperNext::Request(KeeperRequest::ListLimits),
                Stage::Listed(limits) => {
                    let limits = std::mem::take(limits);
                    let policies = cache.applicants();
                    let doubted = ended(limits.all(), &Own { namespaces, policies: &policies, confirmed: &[] }, now);
                    self.stage = Stage::Confirming(Round { limits, policies, doubted, confirmed: Vec::new() });
                }
                Stage::Confirming(Round { limits, policies, doubted, confirmed }) => {
                    if let Some(Applicant { namespace, name, .. }) = doubted.last().cloned() {
                        return KeeperNext::Request(KeeperRequest::ReadPolicy { namespace, name });
                    }
                    let allotment = allot(limits.all(), &Own { namespaces, policies, confirmed }, now);
                    self.stage = Stage::Writing { writes: allotment.writes.into(), wake_at: allotment.wake_at };
                }
                Stage::Writing { writes, wake_at } => {
                    let wake_at = *wake_at;
                    return match writes.pop_front() {
                        Some((limit, status)) => KeeperNext::Request(KeeperRequest::Store { limit, status }),
                        None => self.rest(wake_at),
                    };
                }
                Stage::Failed => {
                    let retry_at = AFTER_A_FAILURE.retry_at(now, self.failures);
                    self.failures = self.failures.saturating_add(1);
                    self.stage = Stage::Idle;
                    return KeeperNext::Pause(Pause::AfterFailure(retry_at));
                }
            }
        }
    }

    /// Takes the reply to the request that [`Self::next`] has just given.
    pub fn receive(&mut self, reply: KeeperReply) {
        match (&mut self.stage, reply) {
            (Stage::Listing, KeeperReply::Limits(limits)) => self.stage = Stage::Listed(limits),
            (Stage::Confirming(round), KeeperReply::Policy(live)) => {
                let Some(holder) = round.doubted.pop() else { return };
                round.policies.retain(|policy| policy.namespace != holder.namespace || policy.name != holder.name);
                round.policies.extend(live);
                round.confirmed.push(holder);
            }
            (Stage::Writing { .. }, KeeperReply::Stored) => {}
            _ => self.stage = Stage::Failed,
        }
    }

    fn rest(&mut self, wake_at: Option<Timestamp>) -> KeeperNext {
        self.stage = Stage::Idle;
        self.failures = 0;
        KeeperNext::Pause(wake_at.map_or(Pause::UntilChanged, Pause::Until))
    }
}
