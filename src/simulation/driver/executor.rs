//! The operator's pass over one policy, cut at each request so that anything can happen in between.
//! It follows `operator::pass` and `operator::execute`, and must change when they do.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::inquiries::RunningSteps;
use super::watches::Cache;
use crate::model::{Policy, Snapshot, rivals};
use crate::plan::{Action, Observations, Plan, Refusal, RemovalOutcome, plan, record};
use crate::simulation::history::Request;
use crate::simulation::oracle::Truth;
use crate::simulation::world::server::{Reply, Server};
use crate::simulation::{Verdict, seconds};

const ECHO: SignedDuration = SignedDuration::from_secs(1);
const LIVE_READ_TTL: SignedDuration = SignedDuration::from_secs(5);

#[derive(Clone, Copy)]
enum Stage {
    Read,
    Store,
    Echo,
    Act(usize),
}

struct Pass {
    stage: Stage,
    snapshot: Snapshot,
    decided: Plan,
    /// The policies were read, or a write has proved them.
    proven: bool,
    /// When `decided` was planned, unless the answers have changed since.
    planned_at: Option<Timestamp>,
    read_at: Option<Timestamp>,
    recheck: Option<Timestamp>,
    /// For the oracle alone.
    truth: Option<Truth>,
}

impl Pass {
    fn acts(&self) -> bool {
        self.decided.actions.iter().any(Action::changes_the_cluster)
    }
}

#[derive(Default)]
pub struct Worker {
    pub name: &'static str,
    pub answers: Observations,
    pub inquiries: RunningSteps,
    /// A watch has brought something since the last pass began.
    pub woken: bool,
    pub wake_at: Option<Timestamp>,
    latest: Option<Arc<Policy>>,
    doubts: u32,
    failures: u32,
    pass: Option<Pass>,
}

fn version(policy: &Policy) -> u64 {
    policy.resource_version.parse().expect("a number")
}

fn backoff(attempt: u32) -> SignedDuration {
    SignedDuration::from_millis(20 << attempt.min(16)).min(seconds(10))
}

impl Worker {
    pub fn new(name: &'static str) -> Self {
        Self { name, woken: true, ..Self::default() }
    }

    pub fn has_work(&self, now: Timestamp) -> bool {
        self.pass.is_some() || self.woken || self.wake_at.is_some_and(|moment| moment <= now)
    }

    pub fn truth(&mut self) -> Option<&mut Truth> {
        self.pass.as_mut()?.truth.as_mut()
    }

    pub fn budget_changed(&mut self) {
        self.answers.budget_changed();
        self.pass.iter_mut().for_each(|pass| pass.planned_at = None);
    }

    /// Makes one request at most.
    pub fn step(&mut self, cache: &Cache, server: &mut Server) -> Verdict {
        let Some(pass) = self.pass.take().or_else(|| self.begin(cache, server.cluster.now)) else { return Ok(()) };
        self.pass = match pass.stage {
            Stage::Read => self.read(pass, server),
            Stage::Store => self.store(pass, server)?,
            Stage::Echo => self.await_echo(pass, cache, server),
            Stage::Act(index) => self.act(pass, index, server)?,
        };
        Ok(())
    }

    fn begin(&mut self, cache: &Cache, now: Timestamp) -> Option<Pass> {
        self.inquiries.hear_all(&mut self.answers);
        let Some(cached) = cache.policy(self.name) else {
            *self = Self { name: self.name, ..Self::default() };
            return None;
        };
        (self.woken, self.wake_at) = (false, None);
        self.latest.take_if(|latest| version(cached) >= version(latest));
        let snapshot = cache.snapshot(self.latest.as_ref().unwrap_or(cached).clone());
        let stored = &snapshot.policy.status;
        if stored.observed_generation != Some(snapshot.policy.generation) {
            self.answers.budget_changed();
        }
        let recheck = self.forget_unconfirmed_removals(&snapshot, now);
        let decided = plan(&snapshot, &self.answers, now);
        let changes_status = decided.status != *stored;
        let reads = self.doubts > 0
            || decided.actions.iter().any(Action::changes_the_cluster)
            || (changes_status && decided.needs_live_read(stored));
        let stage = if reads { Stage::Read } else { Stage::Store };
        let proven = self.doubts > 0 || !changes_status;
        Some(Pass { stage, snapshot, decided, proven, planned_at: Some(now), read_at: None, recheck, truth: None })
    }

    fn forget_unconfirmed_removals(&mut self, cached: &Snapshot, now: Timestamp) -> Option<Timestamp> {
        let mut recheck = None;
        self.answers.removals.retain(|uid, answer| {
            if answer.value != RemovalOutcome::Removed {
                return true;
            }
            let mut pods = cached.workloads.iter().flat_map(|workload| &workload.pods);
            let keep = pods.any(|pod| pod.uid == *uid && !pod.terminating) && now < answer.at + ECHO;
            recheck = recheck.or(keep.then_some(answer.at + ECHO));
            keep
        });
        recheck
    }

    fn read(&mut self, mut pass: Pass, server: &mut Server) -> Option<Pass> {
        let now = server.cluster.now;
        if server.strike(Request::Read).is_some() {
            return self.fail(false, now);
        }
        let (truth, cached) = (Cache::of(&server.cluster), &pass.snapshot);
        let live = match truth.policies.iter().find(|policy| policy.uid == cached.policy.uid) {
            _ if !pass.proven => {
                Snapshot { workloads: truth.snapshot(cached.policy.clone()).workloads, ..cached.clone() }
            }
            Some(policy) => Snapshot { nodes: cached.nodes.clone(), ..truth.snapshot(policy.clone()) },
            None => return self.end(None, now),
        };
        // The planner is pure, so equal inputs need no second plan.
        let same = Arc::ptr_eq(&live.policy, &cached.policy)
            && live.rivals == cached.rivals
            && live.workloads == cached.workloads;
        if !same || pass.planned_at != Some(now) {
            pass.decided = plan(&live, &self.answers, now);
        }
        if same || pass.decided.status == plan(cached, &self.answers, now).status {
            self.doubts = 0;
        } else {
            self.doubts += 1;
            server.reach("a live read contradicted the cache");
        }
        if live.policy.resource_version != cached.policy.resource_version {
            self.latest = Some(live.policy.clone());
        }
        let truth = Some(server.grounds(&live.policy));
        Some(Pass { stage: Stage::Store, snapshot: live, read_at: Some(now), truth, ..pass })
    }

    fn store(&mut self, mut pass: Pass, server: &mut Server) -> Result<Option<Pass>, String> {
        if self.doubts == 0 {
            self.answers.retain(&pass.snapshot.workloads);
        }
        self.inquiries.keep_only(&pass.decided.wanted, &mut self.answers);
        if pass.decided.status != pass.snapshot.policy.status {
            match server.store(&pass.snapshot.policy, &pass.decided, pass.truth.as_ref())? {
                Reply::Done(stored) => self.latest = Some(stored),
                reply => return Ok(self.fail(matches!(reply, Reply::Conflict), server.cluster.now)),
            }
            if pass.acts() && !pass.proven {
                return Ok(Some(Pass { stage: Stage::Echo, ..pass }));
            }
        }
        pass.stage = Stage::Act(0);
        Ok(self.proceed(pass, server))
    }

    fn await_echo(&mut self, pass: Pass, cache: &Cache, server: &mut Server) -> Option<Pass> {
        let stored = self.latest.as_ref().expect("the policy as stored");
        let proven = cache.policy(self.name).is_some_and(|cached| version(cached) == version(stored))
            && rivals(stored, &pass.snapshot.workloads, cache.policies.iter().map(Arc::as_ref)) == pass.snapshot.rivals;
        self.proceed(Pass { stage: Stage::Act(0), proven, ..pass }, server)
    }

    fn proceed(&mut self, pass: Pass, server: &mut Server) -> Option<Pass> {
        let now = server.cluster.now;
        if pass.decided.actions.is_empty() {
            return self.end(pass.decided.wake_at.into_iter().chain(pass.recheck).min(), now);
        }
        if pass.acts() && !pass.proven {
            self.doubts += 1;
            return self.withdraw(&pass, 0, server);
        }
        Some(pass)
    }

    fn act(&mut self, mut pass: Pass, index: usize, server: &mut Server) -> Result<Option<Pass>, String> {
        let (now, policy, action) = (server.cluster.now, &pass.snapshot.policy, &pass.decided.actions[index]);
        let fresh = pass.read_at.is_some_and(|at| now.duration_since(at) <= LIVE_READ_TTL);
        let mut go_on = true;
        match (action, pass.truth.as_mut().filter(|_| fresh)) {
            (Action::Remove(_) | Action::Correct(_), None) => return Ok(self.withdraw(&pass, index, server)),
            (_, None) if action.changes_the_cluster() => return Ok(self.withdraw(&pass, index, server)),
            (Action::Remove(removal), Some(truth)) => {
                let outcome = match server.remove(policy, removal, truth)? {
                    Reply::Done(()) => RemovalOutcome::Removed,
                    Reply::Refused => RemovalOutcome::Refused(Refusal::Other("by a budget".into())),
                    Reply::Conflict | Reply::Failed => RemovalOutcome::Uncertain("an error".into()),
                };
                go_on = outcome == RemovalOutcome::Removed;
                self.answers.note_removal(&policy.status, &removal.pod.uid, outcome, now);
            }
            (Action::Correct(set), Some(truth)) => match server.correct(policy, set, truth)? {
                Reply::Done(()) => _ = self.answers.corrections.remove(&set.uid),
                reply => {
                    let answer =
                        record(&mut self.answers.corrections, &set.uid, Refusal::Other("an error".into()), now);
                    answer.outdated = matches!(reply, Reply::Conflict) && answer.setbacks == 0;
                }
            },
            (Action::AskRemoval(removal), _) => {
                let outcome = match server.try_removal(removal) {
                    Reply::Done(()) => RemovalOutcome::Allowed,
                    _ => RemovalOutcome::Refused(Refusal::Other("by a budget".into())),
                };
                self.answers.note_removal(&policy.status, &removal.pod.uid, outcome, now);
            }
            (Action::Ask(request), _) => self.inquiries.start(request, &mut self.answers, server)?,
            (Action::Finalizer(held), _) => {
                let policy = self.latest.as_ref().unwrap_or(policy).clone();
                match server.set_finalizer(&policy, *held)? {
                    Reply::Done(stored) => (self.latest, self.answers.finalizers) = (Some(stored), Default::default()),
                    _ => _ = record(&mut self.answers.finalizers, &policy.uid, Refusal::Other("an error".into()), now),
                }
            }
            (Action::AskCreateFailure(set), _) => _ = record(&mut self.answers.create_failures, &set.uid, None, now),
        }
        Ok(match go_on && index + 1 < pass.decided.actions.len() {
            true => Some(Pass { stage: Stage::Act(index + 1), ..pass }),
            false => self.withdraw(&pass, index + 1, server),
        })
    }

    /// Ends the pass without the actions from `first` on.
    fn withdraw(&mut self, pass: &Pass, first: usize, server: &mut Server) -> Option<Pass> {
        let now = server.cluster.now;
        for action in &pass.decided.actions[first..] {
            let Action::Remove(removal) = action else { continue };
            self.answers.note_removal(&pass.snapshot.policy.status, &removal.pod.uid, RemovalOutcome::Withdrawn, now);
            server.reach("withdrew a removal");
        }
        self.end(Some(now), now)
    }

    fn end(&mut self, wake_at: Option<Timestamp>, now: Timestamp) -> Option<Pass> {
        self.failures = 0;
        self.wake_at = wake_at.into_iter().chain((self.doubts > 0).then(|| now + backoff(self.doubts + 4))).min();
        None
    }

    fn fail(&mut self, overtaken: bool, now: Timestamp) -> Option<Pass> {
        self.failures += 1;
        self.doubts += u32::from(overtaken && self.failures > 1);
        self.wake_at = Some(now + backoff(if overtaken { self.failures - 1 } else { self.failures + 3 }));
        None
    }
}
