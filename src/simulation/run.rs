//! Plays one history.
//!
//! A [`Run`] holds the world and the operator, and goes through three stages. First it applies the history's events.
//! Then the faults stop and the cluster settles: it runs until no pod has changed for a long time, after which every
//! wait must be explained. Last, every cause to wait is taken away, and the rollout must finish.

use jiff::Timestamp;

use super::catalog::steps::StepSet;
use super::catalog::windows::WindowEntry;
use super::driver::{Activity, Operator};
use super::history::{Event, History, NodeChange};
use super::milestones::Milestones;
use super::oracle::{liveness, owner};
use super::world::cluster::Cluster;
use super::world::nodes;
use super::world::server::Server;
use super::world::store::Store;
use super::{Verdict, require, seconds};

/// The cluster has settled when no pod has changed for this long. It is time enough for a stored removal to expire,
/// then for `brokenAfter`, and then for the progress deadline.
const SETTLE_SECONDS: i64 = 90;
/// The operator makes at most this many requests in each second of an [`Event::Run`].
const REQUESTS_PER_SECOND: usize = 24;
/// This many requests at one moment count as a hot loop.
const HOT_LOOP_REQUESTS: usize = 200;
/// A cluster that has not settled after this many rounds never will.
const MAX_ROUNDS: usize = 500;

pub struct Run {
    pub server: Server,
    pub operator: Operator,
}

/// Returns the milestones that the history reached, or the rule that it broke. If `verbose`, it prints a trace.
pub fn play(history: &History, verbose: bool) -> Result<Milestones, String> {
    let mut run = Run::new(history, verbose);
    for scheduled in &history.events {
        run.apply_to_set(scheduled.event, scheduled.set % history.sets.len())?;
        run.operator.make_requests(&mut run.server, scheduled.requests)?;
    }

    run.stop_faults()?;
    if history.store.is_some() {
        owner::check_it_finishes(&mut run, history.crash_loops_persist)?;
        return Ok(run.server.oracle.milestones);
    }
    run.settle()?;
    liveness::check_no_silent_wait(&run.server.cluster)?;
    if run.server.application.failing != StepSet::EMPTY {
        run.apply(Event::Failing(StepSet::EMPTY))?;
        run.settle()?;
    }
    run.server.oracle.check_cleaned_up(&run.server.cluster)?;
    liveness::check_holds_are_reported(&run.server.cluster)?;

    liveness::check_rollout_finishes(&mut run, history.crash_loops_persist)?;
    Ok(run.server.oracle.milestones)
}

impl Run {
    fn new(history: &History, verbose: bool) -> Self {
        let mut cluster = Cluster::new(history);
        for edit in &history.edits {
            cluster.edit(*edit);
        }
        let operator = Operator::start(&cluster);
        let mut server = Server::new(cluster, verbose);
        server.store = history.store.map(|kind| Store::new(kind, &server.cluster));
        Self { server, operator }
    }

    pub fn now(&self) -> Timestamp {
        self.server.cluster.now
    }

    /// Applies an event that concerns the first set, or no set at all.
    pub fn apply(&mut self, event: Event) -> Verdict {
        self.apply_to_set(event, 0)
    }

    /// Applies an event to the set with this index, and lets the operator's watches see the result.
    pub fn apply_to_set(&mut self, event: Event, set: usize) -> Verdict {
        self.server.trace(format_args!("{event:?} (set {set})"));
        let now = self.now();
        let cluster = &mut self.server.cluster;
        let set = &mut cluster.sets[set];
        let pod_count = set.pods.len();
        match event {
            Event::Wait(count) => self.server.advance_to(now + seconds(count)),
            Event::Run(count) => self.run_for(count)?,
            Event::Sync { observes } => _ = set.sync(observes, now),
            Event::Kubelet(_) | Event::SetHealth(..) | Event::DeletePod(_) | Event::Elect(_) if pod_count == 0 => {}
            Event::Restart(..) | Event::Hold(..) | Event::Drain(..) | Event::RestartContainer(_) if pod_count == 0 => {}
            Event::Kubelet(pod) => _ = set.run_kubelet(pod % pod_count, now),
            Event::SetHealth(pod, _) if set.is_on_a_dead_node(&set.pods[pod % pod_count]) => {}
            Event::SetHealth(pod, health) => set.pods[pod % pod_count].set_health(health, now),
            Event::DeletePod(pod) => set.pods[pod % pod_count].terminate(),
            Event::Restart(pod, value) => set.pods[pod % pod_count].set_restart(value),
            Event::Hold(pod, value) => set.pods[pod % pod_count].set_hold(value),
            Event::Template(template) => set.set_template(template),
            Event::Revert => set.set_template(set.previous_template),
            Event::Scale(_) if set.is_daemon_set() => {}
            Event::Scale(replicas) => set.scale(replicas),
            Event::SlowTermination(slow) => set.slow_termination = slow,
            Event::Mislabel(mislabels) => {
                // A pod may have come back with the right label since the last time, which ended that loop.
                if mislabels && !set.mislabels {
                    self.server.oracle.forget_removals();
                }
                set.mislabels = mislabels;
            }
            Event::UndoCorrection => {
                if let Some(revision) = set.corrected_from.take() {
                    set.write().current_revision = revision;
                    self.server.reach("a correction was undone");
                }
            }
            Event::Edit(edit) => {
                cluster.edit(edit);
                self.note_policy_change();
            }
            Event::Rival(mode) => {
                cluster.set_rival(mode);
                self.note_policy_change();
            }
            Event::BudgetRefuses(refuses) => {
                if cluster.budget_refuses != refuses {
                    cluster.budget_refuses = refuses;
                    self.operator.budget_changed();
                }
            }
            Event::Freeze(watch) => self.operator.freeze_watch(watch),
            Event::Deliver(watch) => self.operator.deliver_watch(watch, cluster),
            Event::Thaw => self.operator.thaw_watches(),
            Event::Fault(request, fault) => self.server.faults.push((request, fault)),
            Event::Crash => self.operator.crash(&mut self.server),
            Event::Failing(steps) => self.server.application.failing = steps,
            Event::Latency(count) => self.server.application.latency_seconds = count,
            Event::Elect(pod) => self.server.application.leader = set.slot_name(set.pods[pod % pod_count].ordinal),
            Event::DeletePolicy => {
                cluster.delete_policy();
                self.server.finish_policy_deletion()?;
            }
            Event::Label(selected) => set.set_selected(selected),
            Event::Node(node, change) => self.change_node(node, change),
            Event::Approve => self.approve(),
            Event::ApproveAhead => {
                let last_rollout = cluster.main_policy().status.rollout.as_ref();
                let next_id = last_rollout.map_or(1, |rollout| rollout.id + 1);
                cluster.write_main_policy().approved = Some(format!("{next_id}/canary"));
            }
            Event::Orphan(orphaned) => set.set_orphaned(orphaned),
            Event::EvictionsFail(fail) => self.server.evictions_fail = fail,
            Event::Store(event) => self.server.store.as_mut().expect("a store").apply(event, cluster),
            Event::Drain(pod, tool) => {
                let pod_name = set.pods[pod % pod_count].view.name.clone();
                self.server.start_drainer(pod_name, tool);
            }
            Event::WebhookAway(is_away) => self.server.webhook.is_away = is_away,
            Event::RestartContainer(pod) => set.pods[pod % pod_count].restart_main_container(now),
            Event::Content(content) => set.secret.write(content, now),
            Event::ContentBack => set.secret.take_back(now),
            Event::ContentMissing(is_missing) => set.secret.set_missing(is_missing),
        }
        self.server.operator_was_hindered |= matches!(event, Event::Crash | Event::Freeze(_) | Event::Fault(..));
        self.server.follow_the_pods();
        self.server.send_removals_of_others()?;
        self.operator.update_watches(&self.server.cluster);
        Ok(())
    }

    fn run_for(&mut self, count: i64) -> Verdict {
        let start = self.now();
        for second in 1..=count {
            self.server.tick()?;
            self.operator.update_watches(&self.server.cluster);
            self.operator.make_requests(&mut self.server, REQUESTS_PER_SECOND)?;
            self.server.advance_to(start + seconds(second));
        }
        Ok(())
    }

    /// A reconcile that is under way may learn of the new policies, so the oracle must know them too.
    fn note_policy_change(&mut self) {
        for truth in self.operator.live_reads() {
            truth.note_policies(&self.server.cluster);
        }
    }

    fn change_node(&mut self, node: usize, change: NodeChange) {
        let slot = nodes::name(node);
        let present = self.server.cluster.sets[0].present_nodes[node];
        let turns = &self.server.cluster.main_policy().status.turns;
        match change {
            NodeChange::Joins if !present && !turns.is_empty() => self.server.reach("a node joined during a turn"),
            NodeChange::Leaves if present => {
                if turns.iter().any(|turn| turn.slot == slot) {
                    self.server.reach("a node left in its turn");
                }
                // The node's pod does not come back, so any replacement loop there has ended.
                self.server.oracle.forget_removals_in(&slot);
            }
            _ => {}
        }
        self.server.cluster.change_node(node, change);
    }

    fn approve(&mut self) {
        let Some(token) = liveness::awaited_approval(self.server.cluster.main_policy()) else {
            return;
        };
        if token.contains('#') {
            self.server.reach("approved a checkpoint that came up again");
        }
        let policy = self.server.cluster.write_main_policy();
        self.server.oracle.note_approval(policy, &token);
        policy.approved = Some(token);
    }

    fn stop_faults(&mut self) -> Verdict {
        self.server.trace(format_args!("the faults stop"));
        self.server.faults.clear();
        self.server.evictions_fail = false;
        self.server.webhook.is_away = false;
        self.apply(Event::Thaw)?;
        self.apply(Event::Latency(0))
    }

    /// Returns when the cluster counts as settled if no pod changes from now on.
    fn settle_deadline(&self) -> Timestamp {
        let deadline = self.now() + seconds(SETTLE_SECONDS);
        let window = WindowEntry::of(&self.server.cluster.main_policy().spec);
        match window.and_then(|window| window.open_until(deadline)) {
            // The progress deadline does not run outside a window, so it needs the whole of this one to expire.
            Some(closes) => deadline.max(closes - seconds(1)),
            None => deadline,
        }
    }

    /// Runs until no pod has changed for a long time. Only a change or its own timer wakes the operator.
    pub fn settle(&mut self) -> Verdict {
        let mut deadline = self.settle_deadline();
        for _ in 0..MAX_ROUNDS {
            self.operator.update_watches(&self.server.cluster);
            let activity = self.operator.make_requests(&mut self.server, HOT_LOOP_REQUESTS)?;
            require(activity == Activity::Idle, "liveness: the operator is in a hot loop")?;
            if self.server.tick()? {
                deadline = self.settle_deadline();
                self.server.advance_to(self.now() + seconds(1));
                continue;
            }
            // A refused eviction may have been put on record, which wakes the operator.
            if self.operator.update_watches(&self.server.cluster) {
                continue;
            }
            let timers =
                [self.operator.next_wake_up(), self.server.next_late_removal(), self.server.next_drainer_try()];
            match timers.into_iter().flatten().min() {
                Some(moment) if moment <= deadline => self.server.advance_to(moment),
                _ => {
                    self.server.advance_to(deadline);
                    return Ok(());
                }
            }
        }
        Err("[no-replacement-loop] pods are replaced without end".into())
    }
}
