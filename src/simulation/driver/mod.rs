//! Runs the operator against the world, one request at a time.
//!
//! The rest of the simulation sees only [`Operator`]. It holds a cache, and a worker for the main policy and for its
//! rival. A worker changes the world only through the methods of [`Server`], which has the oracle judge each request.

mod steps;
mod watches;
mod worker;

use jiff::Timestamp;

use self::watches::Cache;
use self::worker::Worker;
use super::history::Watch;
use super::oracle::Truth;
use super::world::cluster::{Cluster, MAIN_POLICY, RIVAL_POLICY};
use super::world::server::Server;

/// One process of the operator.
pub struct Operator {
    cache: Cache,
    /// The first works for the main policy, and the second for its rival.
    workers: [Worker; 2],
    /// The index of the worker that may make the next request.
    next_worker: usize,
    /// How many writes it has been told of that bear on the configuration.
    secret_writes: usize,
}

/// Whether the operator has anything left to do at this moment.
#[derive(PartialEq)]
pub enum Activity {
    Idle,
    Busy,
}

fn new_workers() -> [Worker; 2] {
    [MAIN_POLICY, RIVAL_POLICY].map(Worker::new)
}

impl Operator {
    pub fn start(cluster: &Cluster) -> Self {
        Self { cache: Cache::of(cluster), workers: new_workers(), next_worker: 0, secret_writes: 0 }
    }

    /// Lets the workers alternate for at most `limit` requests. The error names the rule that a request broke.
    pub fn make_requests(&mut self, server: &mut Server, limit: usize) -> Result<Activity, String> {
        for _ in 0..limit {
            let now = server.cluster.now;
            for worker in &mut self.workers {
                worker.woken |= worker.steps.pass_on_results(&mut worker.reconciler, server);
            }
            self.update_watches(&server.cluster);
            // Without a rival, its worker has no request to make.
            if self.cache.policies.len() == 1 {
                self.workers[1].woken = false;
            }
            let candidates = [self.next_worker, 1 - self.next_worker];
            let Some(index) = candidates.into_iter().find(|index| self.workers[*index].has_work(now)) else {
                return Ok(Activity::Idle);
            };
            self.next_worker = 1 - index;
            self.workers[index].step(&self.cache, server)?;
            if server.take_crash() {
                self.crash(server);
            }
            self.update_watches(&server.cluster);
        }
        Ok(Activity::Busy)
    }

    /// Restarts the operator with nothing in memory and a fresh cache.
    pub fn crash(&mut self, server: &mut Server) {
        if !server.cluster.main_policy().status.turns.is_empty() {
            server.reach("crashed with a removal on record");
        }
        if self.workers[0].steps.holds_a_hook() {
            server.reach("crashed during a hook");
        }
        self.workers = new_workers();
        self.cache = Cache::of(&server.cluster);
    }

    /// Brings every watch that is not frozen up to date. Returns whether one has brought anything.
    pub fn update_watches(&mut self, cluster: &Cluster) -> bool {
        let mut has_news = self.cache.follow(cluster);
        // The watch of Secrets freezes with that of the sets.
        let secret_writes: usize = cluster.sets.iter().map(|set| set.secret.writes + set.identity_changes).sum();
        if secret_writes != self.secret_writes && !self.cache.frozen.contains(&Watch::Sets) {
            self.secret_writes = secret_writes;
            self.workers[0].reconciler.config_changed();
            has_news |= cluster.main_policy().follows_config();
        }
        if has_news {
            self.wake_workers();
        }
        has_news
    }

    /// Brings one watch up to date, even if it is frozen.
    pub fn deliver_watch(&mut self, watch: Watch, cluster: &Cluster) {
        if self.cache.deliver(watch, cluster) {
            self.wake_workers();
        }
    }

    pub fn freeze_watch(&mut self, watch: Watch) {
        self.cache.frozen.push(watch);
    }

    pub fn thaw_watches(&mut self) {
        self.cache.frozen.clear();
    }

    /// Tells the operator that a PodDisruptionBudget has changed.
    pub fn budget_changed(&mut self) {
        for worker in &mut self.workers {
            worker.reconciler.budget_changed();
        }
        self.wake_workers();
    }

    /// Returns the truth behind each live read that a reconcile may still act on.
    pub fn live_reads(&mut self) -> impl Iterator<Item = &mut Truth> {
        self.workers.iter_mut().filter_map(Worker::truth)
    }

    /// Returns when the next timer fires or the next running step ends.
    pub fn next_wake_up(&self) -> Option<Timestamp> {
        let timers = self.workers.iter().filter_map(Worker::timer);
        let step_ends = self.workers.iter().filter_map(|worker| worker.steps.next_end());
        timers.chain(step_ends).min()
    }

    /// Returns when the main policy is reconciled again if nothing changes.
    pub fn main_policy_timer(&self) -> Option<Timestamp> {
        self.workers[0].timer()
    }

    fn wake_workers(&mut self) {
        for worker in &mut self.workers {
            worker.woken = true;
        }
    }
}
