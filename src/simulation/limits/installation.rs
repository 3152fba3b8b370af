//! One installation: a cache, the real keeper, and a real reconciler for each policy of its namespace.

use std::sync::Arc;

use jiff::Timestamp;

use super::history::Fault;
use super::oracle;
use super::world::{FREEZE, World};
use crate::model::{Compiled, Limits, LimitsError, Policy, Snapshot, Workload};
use crate::policy::{Capabilities, Lookup};
use crate::reconcile::keeper::{Keeper, KeeperCache, KeeperNext, KeeperReply, KeeperRequest};
use crate::reconcile::{Cache, Echo, Live, Next, Now, Pause, Reconciler, Reply, Request, RequestError, Response};

pub struct Installation {
    watches: Watches,
    faults: Vec<Fault>,
    keeper: Keeper,
    keeper_sleep: Sleep,
    /// The policies in the cache when the keeper last listed the limits. It is for the oracle alone.
    known_to_the_keeper: Vec<Arc<Policy>>,
    workers: Vec<Worker>,
    /// Who makes the next request. The keeper comes after the workers.
    next: usize,
}

/// One entry for each worker.
#[derive(Default, PartialEq)]
struct Watches {
    policies: Vec<Arc<Policy>>,
    workloads: Vec<Workload>,
    limits: Limits,
}

struct Worker {
    /// The index of its set in the world.
    set: usize,
    reconciler: Reconciler,
    sleep: Sleep,
    /// The limits as they truly were at its last live read, whether or not it asked for them.
    limits_then: Limits,
}

#[derive(Default)]
struct Sleep {
    /// `None` in mid-round.
    pause: Option<Pause>,
    woken: bool,
}

impl Sleep {
    /// Whether it has work, which it then begins.
    fn wakes(&mut self, now: Timestamp) -> bool {
        let wakes = match self.pause {
            None => return true,
            Some(Pause::UntilChanged) => self.woken,
            Some(Pause::Until(moment)) => self.woken || moment <= now,
            Some(Pause::AfterFailure(moment)) => moment <= now,
        };
        if wakes {
            *self = Self::default();
        }
        wakes
    }
}

impl Installation {
    pub fn start(namespace: &str, world: &World) -> Self {
        let own = (0..world.sets.len()).filter(|set| world.sets[*set].policy.namespace == namespace);
        let worker = |set: usize| Worker {
            set,
            reconciler: Reconciler::new(Capabilities::ALL),
            sleep: Sleep::default(),
            limits_then: Limits::None,
        };
        let mut installation = Self {
            watches: Watches::default(),
            faults: Vec::new(),
            keeper: Keeper::new(vec![namespace.to_owned()]),
            keeper_sleep: Sleep::default(),
            known_to_the_keeper: Vec::new(),
            workers: own.map(worker).collect(),
            next: 0,
        };
        installation.follow(world);
        installation
    }

    pub fn suffer(&mut self, fault: Fault) {
        self.faults.push(fault);
    }

    pub fn heal(&mut self, world: &World) {
        self.faults.clear();
        self.follow(world);
    }

    /// Brings the watches that are not frozen up to date.
    fn follow(&mut self, world: &World) {
        let own = || self.workers.iter().map(|worker| &world.sets[worker.set]);
        let mut watches = Watches {
            policies: own().map(|set| set.policy.clone()).collect(),
            workloads: own().map(|set| set.workload.clone()).collect(),
            limits: world.all_limits(),
        };
        if self.faults.contains(&Fault::PolicyWatchFreezes) {
            watches.policies.clone_from(&self.watches.policies);
        }
        if self.faults.contains(&Fault::LimitWatchFreezes) {
            watches.limits.clone_from(&self.watches.limits);
        }
        let limits_changed = !are_same(watches.limits.all(), self.watches.limits.all());
        self.keeper_sleep.woken |= limits_changed || !are_same(&watches.policies, &self.watches.policies);
        for (index, worker) in self.workers.iter_mut().enumerate() {
            let is_as_before = self.watches.workloads.get(index).is_some_and(|before| {
                Arc::ptr_eq(&before.set, &watches.workloads[index].set)
                    && are_same(&before.pods, &watches.workloads[index].pods)
                    && Arc::ptr_eq(&self.watches.policies[index], &watches.policies[index])
            });
            worker.sleep.woken |= limits_changed || !is_as_before;
        }
        self.watches = watches;
    }

    /// Makes at most `limit` requests, and gives their number.
    pub fn make_requests(&mut self, world: &mut World, limit: usize) -> Result<usize, String> {
        let mut made: usize = 0;
        let mut idle_in_a_row: usize = 0;
        while made < limit && idle_in_a_row <= 2 * self.workers.len() + 1 && !self.faults.contains(&Fault::Silent) {
            self.follow(world);
            self.next = (self.next + 1) % (self.workers.len() + 1);
            let has_asked = match self.next == self.workers.len() {
                true => self.step_keeper(world)?,
                false => self.step_worker(self.next, world)?,
            };
            made += usize::from(has_asked);
            idle_in_a_row = if has_asked { 0 } else { idle_in_a_row + 1 };
        }
        Ok(made)
    }

    fn loses_the_reply(&mut self) -> bool {
        self.faults.extract_if(.., |fault| *fault == Fault::ReplyIsLost).next().is_some()
    }

    /// Returns whether it made a request.
    fn step_keeper(&mut self, world: &mut World) -> Result<bool, String> {
        if !self.keeper_sleep.wakes(world.now) {
            return Ok(false);
        }
        let request = match self.keeper.next(&self.watches, world.now) {
            KeeperNext::Request(request) => request,
            KeeperNext::Pause(pause) => {
                self.keeper_sleep.pause = Some(pause);
                return Ok(false);
            }
        };
        let reply = match request {
            KeeperRequest::ListLimits if self.faults.contains(&Fault::LimitsCannotBeRead) => KeeperReply::Failed,
            KeeperRequest::ListLimits => {
                self.known_to_the_keeper.clone_from(&self.watches.policies);
                KeeperReply::Limits(world.all_limits())
            }
            KeeperRequest::ReadPolicy { name, .. } => KeeperReply::Policy(
                world.sets.iter().map(|set| &set.policy).find(|policy| policy.name == name).cloned(),
            ),
            KeeperRequest::Store { limit, .. } if world.limits.get(&limit.name) != Some(&limit) => {
                world.reach("two installations raced for a limit");
                KeeperReply::Failed
            }
            KeeperRequest::Store { limit, status } => {
                world.trace(&format!("store {}: {}", limit.name, serde_json::json!(status)));
                oracle::check_limit_write(world, &self.known_to_the_keeper, &limit, &status)?;
                world.write_limit(&limit.name).expect("it exists").status = status;
                if self.loses_the_reply() { KeeperReply::Failed } else { KeeperReply::Stored }
            }
        };
        self.keeper.receive(reply);
        Ok(true)
    }

    fn step_worker(&mut self, index: usize, world: &mut World) -> Result<bool, String> {
        let now = Now { wall: world.now, steady: world.now.as_duration() };
        if !self.workers[index].sleep.wakes(world.now) {
            return Ok(false);
        }
        loop {
            match self.workers[index].reconciler.next(&CacheOf(&self.watches, index), now) {
                Next::Request(request) => {
                    let response = self.send(index, request, world)?;
                    self.workers[index].reconciler.receive(response, now);
                    return Ok(true);
                }
                Next::Notice(_) => {}
                Next::Pause(pause) => {
                    self.workers[index].sleep.pause = Some(pause);
                    return Ok(false);
                }
            }
        }
    }

    fn send(&mut self, index: usize, request: Request, world: &mut World) -> Result<Response, String> {
        let set = self.workers[index].set;
        let reply = match request {
            Request::ReadLive { with_policies, with_limits, .. } => {
                self.workers[index].limits_then = world.all_limits();
                let limits = with_limits.then(|| self.read_limits(world));
                let policies = with_policies.then(|| vec![world.sets[set].policy.clone()]);
                let workloads = vec![world.sets[set].workload.clone()];
                Reply::Live(Live { workloads, policies, procedure: Lookup::Unread, limits, config: None })
            }
            Request::StoreStatus { policy, .. }
                if policy.resource_version != world.sets[set].policy.resource_version =>
            {
                return Ok(Err(RequestError::Conflict("it has changed".into())));
            }
            Request::StoreStatus { policy, plan, .. } => {
                world.trace(&format!("{} is {}: {:?}", policy.name, plan.reason, plan.status.place_request));
                oracle::check_policy_write(world, set, &plan.status, &self.workers[index].limits_then)?;
                world.write_policy(set).status = plan.status.clone();
                if self.loses_the_reply() {
                    return Ok(Err(RequestError::Uncertain("an error".into())));
                }
                Reply::Stored(world.sets[set].policy.clone())
            }
            Request::AwaitPolicies(_) => Reply::TimedOut,
            Request::Remove { removal, .. } => {
                world.trace(&format!("remove {}", removal.pod.name));
                for pod in world.sets[set].workload.pods.iter_mut().filter(|pod| pod.uid == removal.pod.uid) {
                    Arc::make_mut(pod).terminating = true;
                }
                oracle::check_sets_down(world)?;
                Reply::Done
            }
            Request::Correct(read) => {
                Arc::make_mut(&mut world.sets[set].workload.set).current_revision.clone_from(&read.update_revision);
                Reply::Done
            }
            Request::ReadCreateFailure(_) => Reply::CreateFailure(None),
            other => return Err(format!("these policies have no use for {other:?}")),
        };
        Ok(Ok(reply))
    }

    fn read_limits(&self, world: &mut World) -> Limits {
        if self.faults.contains(&Fault::LimitsCannotBeRead) {
            return Limits::Unreadable(LimitsError::Other("an error".into()));
        }
        if world.limits.contains_key(FREEZE) && self.watches.limits.all().iter().all(|limit| limit.name != FREEZE) {
            world.reach("a live read showed a freeze that the cache lacked");
        }
        world.all_limits()
    }
}

/// A copy shares its objects with the world, so any write there shows as another address.
fn are_same<T>(one: &[Arc<T>], other: &[Arc<T>]) -> bool {
    one.iter().map(Arc::as_ptr).eq(other.iter().map(Arc::as_ptr))
}

impl KeeperCache for Watches {
    fn limits(&self) -> Limits {
        self.limits.clone()
    }

    fn applicants(&self) -> Vec<Arc<Policy>> {
        self.policies.clone()
    }
}

/// The cache, as the worker with this index sees it.
struct CacheOf<'a>(&'a Watches, usize);

impl Cache for CacheOf<'_> {
    fn policy(&self) -> Option<Arc<Policy>> {
        Some(self.0.policies[self.1].clone())
    }

    fn procedure(&self, _: &str) -> Option<Lookup> {
        Some(Lookup::Absent)
    }

    fn snapshot(&self, policy: Arc<Policy>, compiled: Compiled) -> Option<Snapshot> {
        let snapshot = Snapshot::new(policy, compiled, vec![self.0.workloads[self.1].clone()], [].into_iter());
        Some(Snapshot { limits: self.0.limits.clone(), ..snapshot })
    }

    fn echo(&self, _: &[Workload]) -> Option<Echo> {
        Some(Echo { policy: self.policy()?, rivals: Vec::new() })
    }
}
