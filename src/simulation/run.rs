//! Plays one history: its steps, then a calm in which no wait may be silent, then a cure after which it must finish.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::driver::executor::Worker;
use super::driver::watches::Cache;
use super::history::{Event, History, NodeChange};
use super::recipe::Pick;
use super::timetable::Opening;
use super::world::cluster::Cluster;
use super::world::nodes;
use super::world::server::Server;
use super::{Verdict, oracle, require, seconds};

/// Longer than the lapse of a removal on record, `brokenAfter` and the progress deadline, one after another.
const CALM_SECONDS: i64 = 90;
/// More requests than this at one moment are a hot loop.
const MOST_REQUESTS: usize = 200;
const MOST_ROUNDS: usize = 500;

pub struct Run {
    pub server: Server,
    cache: Cache,
    pub workers: [Worker; 2],
    /// Which worker is asked first.
    next: usize,
}

/// Returns the milestones that the history reached.
pub fn play(history: &History, verbose: bool) -> Result<BTreeSet<&'static str>, String> {
    let mut cluster = Cluster::new(history);
    history.edits.iter().for_each(|edit| cluster.edit(*edit));
    let mut run =
        Run { cache: Cache::of(&cluster), server: Server::new(cluster, verbose), workers: workers(), next: 0 };
    for step in &history.steps {
        run.apply(step.event, step.set % history.sets.len())?;
        run.requests(step.requests)?;
    }
    run.server.trace(format_args!("the faults stop"));
    run.server.faults.clear();
    run.apply(Event::Thaw, 0)?;
    run.apply(Event::Latency(0), 0)?;
    run.settle()?;
    oracle::no_silent_wait(&run.server.cluster)?;
    if run.server.application.failing.0 != 0 {
        run.apply(Event::Failing(Pick(0)), 0)?;
        run.settle()?;
    }
    run.server.cleaned_up()?;
    run.finish_rollout(history.crashes_last)?;
    Ok(run.server.reached)
}

fn workers() -> [Worker; 2] {
    ["main", "rival"].map(Worker::new)
}

impl Run {
    pub fn now(&self) -> Timestamp {
        self.server.cluster.now
    }

    pub fn apply(&mut self, event: Event, set: usize) -> Verdict {
        self.server.trace(format_args!("{event:?} (set {set})"));
        let (now, cluster) = (self.now(), &mut self.server.cluster);
        let set = &mut cluster.sets[set];
        let pods = set.pods.len();
        match event {
            Event::Wait(count) => self.server.advance_to(now + seconds(count)),
            Event::Run(count) => {
                for second in 1..=count {
                    self.server.cluster.tick();
                    self.follow();
                    self.requests(24)?;
                    self.server.advance_to(now + seconds(second));
                }
            }
            Event::Sync { observes } => _ = set.sync(observes, now),
            Event::Kubelet(_) | Event::Turn(..) | Event::HandDelete(_) | Event::Elect(_) if pods == 0 => {}
            Event::Kubelet(pod) => _ = set.kubelet(pod % pods, now),
            Event::Turn(pod, _) if set.is_on_a_dead_node(&set.pods[pod % pods]) => {}
            Event::Turn(pod, health) => set.pods[pod % pods].turn(health, now),
            Event::HandDelete(pod) => set.pods[pod % pods].terminate(),
            Event::Template(template) => set.apply(template),
            Event::Revert => set.apply(set.previous_template),
            Event::Scale(_) if set.is_daemon_set() => {}
            Event::Scale(replicas) => set.scale(replicas),
            Event::SlowTermination(slow) => set.slow_termination = slow,
            Event::Mislabel(mislabels) => {
                // A pod that came back right in between ends the loop.
                if mislabels && !set.mislabels {
                    self.server.ledgers.values_mut().for_each(|ledger| ledger.replaced.clear());
                }
                set.mislabels = mislabels;
            }
            Event::UndoCorrection => {
                if let Some(revision) = set.corrected_from.take() {
                    set.write().current_revision = revision;
                    self.server.reach("a correction was undone");
                }
            }
            Event::Edit(edit) => cluster.edit(edit),
            Event::Rival(mode) => {
                cluster.policies.truncate(1);
                mode.into_iter().for_each(|mode| cluster.add_policy("rival", mode));
            }
            Event::BudgetRefuses(refuses) => {
                if std::mem::replace(&mut cluster.budget_refuses, refuses) != refuses {
                    self.workers.iter_mut().for_each(Worker::budget_changed);
                    self.wake();
                }
            }
            Event::Freeze(watch) => self.cache.frozen.push(watch),
            Event::Deliver(watch) => {
                if self.cache.deliver(watch, cluster) {
                    self.wake();
                }
            }
            Event::Thaw => self.cache.frozen.clear(),
            Event::Fault(request, fault) => self.server.faults.push((request, fault)),
            Event::Crash => self.crash(),
            Event::Failing(pick) => self.server.application.failing = pick,
            Event::Latency(count) => self.server.application.latency = count,
            Event::Elect(pod) => self.server.application.leader = set.slot_name(set.pods[pod % pods].ordinal),
            Event::DeletePolicy => {
                cluster.delete_policy();
                self.server.collect_policy()?;
            }
            Event::Label(chosen) => set.label(chosen),
            Event::Node(node, change) => self.change_node(node, change),
            Event::Approve => self.approve(),
            Event::ApproveAhead => {
                let next = cluster.policies[0].status.rollout.as_ref().map_or(1, |rollout| rollout.id + 1);
                cluster.write_policy(0).approved = Some(format!("{next}/canary"));
            }
        }
        if matches!(event, Event::Edit(_) | Event::Rival(_)) {
            self.workers.iter_mut().filter_map(Worker::truth).for_each(|truth| truth.witness(&self.server.cluster));
        }
        self.follow();
        Ok(())
    }

    fn change_node(&mut self, node: usize, change: NodeChange) {
        let (cluster, slot) = (&self.server.cluster, nodes::name(node));
        let (present, turns) = (cluster.sets[0].present[node], &cluster.policies[0].status.turns);
        match change {
            NodeChange::Joins if !present && !turns.is_empty() => self.server.reach("a node joined during a turn"),
            NodeChange::Leaves if present => {
                if turns.iter().any(|turn| turn.slot == slot) {
                    self.server.reach("a node left in its turn");
                }
                // Its pod does not come back, outdated or not.
                self.server.ledgers.values_mut().for_each(|ledger| ledger.replaced.retain(|(name, _)| *name != slot));
            }
            _ => {}
        }
        self.server.cluster.change_node(node, change);
    }

    fn approve(&mut self) {
        let Some(token) = oracle::awaited_approval(&self.server.cluster.policies[0]) else { return };
        if token.contains('#') {
            self.server.reach("approved a checkpoint that came up again");
        }
        let policy = self.server.cluster.write_policy(0);
        self.server.ledgers.entry(policy.uid.clone()).or_default().progress.approve(&token);
        policy.approved = Some(token);
    }

    fn wake(&mut self) {
        self.workers.iter_mut().for_each(|worker| worker.woken = true);
    }

    fn follow(&mut self) {
        if self.cache.follow(&self.server.cluster) {
            self.wake();
        }
    }

    fn crash(&mut self) {
        if !self.server.cluster.policies[0].status.turns.is_empty() {
            self.server.reach("crashed with a removal on record");
        }
        if self.workers[0].inquiries.holds_a_hook() {
            self.server.reach("crashed during a hook");
        }
        (self.workers, self.cache) = (workers(), Cache::of(&self.server.cluster));
    }

    /// Lets the workers take turns. Returns whether they ran out of work.
    fn requests(&mut self, most: usize) -> Result<bool, String> {
        for _ in 0..most {
            let now = self.now();
            for worker in &mut self.workers {
                worker.woken |= worker.inquiries.collect(&mut self.server);
            }
            // Without a rival, its worker has no request to make.
            if self.cache.policies.len() == 1 {
                self.workers[1].woken = false;
            }
            let ready = |index: &usize| self.workers[*index].has_work(now);
            let Some(index) = [self.next, 1 - self.next].into_iter().find(ready) else { return Ok(true) };
            self.next = 1 - index;
            self.workers[index].step(&self.cache, &mut self.server)?;
            if std::mem::take(&mut self.server.kills) {
                self.crash();
            }
            self.follow();
        }
        Ok(false)
    }

    /// A wait for a window stops the progress deadline, so the calm does not end just after one has opened.
    fn calm_at(&self) -> Timestamp {
        let moment = self.now() + seconds(CALM_SECONDS);
        let closes = Opening::of(&self.server.cluster.policies[0].spec).and_then(|opening| opening.open_until(moment));
        closes.map_or(moment, |closes| moment.max(closes - seconds(1)))
    }

    /// Runs until no pod has moved for a long time. Only a change or its own timer wakes a worker.
    pub fn settle(&mut self) -> Verdict {
        let mut calm_at = self.calm_at();
        for _ in 0..MOST_ROUNDS {
            self.follow();
            require(self.requests(MOST_REQUESTS)?, "the operator is in a hot loop")?;
            let now = self.now();
            if self.server.cluster.tick() {
                calm_at = self.calm_at();
                self.server.advance_to(now + seconds(1));
                continue;
            }
            let timers = self.workers.iter().flat_map(|worker| [worker.wake_at, worker.inquiries.next_due()]).flatten();
            match timers.chain(self.server.late.iter().map(|late| late.lands_at)).min() {
                Some(moment) if moment <= calm_at => self.server.advance_to(moment),
                _ => {
                    self.server.advance_to(calm_at);
                    return Ok(());
                }
            }
        }
        Err("pods are replaced without end".into())
    }
}
