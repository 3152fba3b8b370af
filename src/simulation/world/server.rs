//! The API server, as the operator meets it.
//!
//! The [`Server`] has one method for each kind of write. Each has the oracle judge the request, lets a waiting fault
//! spoil it, applies it to the cluster, and gives a [`Reply`]. A request that breaks a rule ends the history instead.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::application::Application;
use super::cluster::Cluster;
use super::drainers::Drainer;
use super::store::Store;
use super::store_steps::Pending;
use super::webhook::Webhook;
use crate::api::{Coverage, FINALIZER, Phase, READY, Removal, Turn};
use crate::model::{DrainRequest, Policy, SetView};
use crate::plan::admission::Attempt;
use crate::plan::{Plan, PodRemoval, StepRequest};
use crate::simulation::history::{Fault, Request};
use crate::simulation::oracle::{Oracle, Truth, harm};
use crate::simulation::{Verdict, seconds};

/// What the operator learns of a request.
pub enum Reply<T> {
    Done(T),
    /// A precondition failed, or the object is gone.
    Conflict,
    /// A PodDisruptionBudget refused the eviction.
    Refused,
    /// The request may have taken effect or not.
    Failed,
}

/// A reply, or the rule that the request broke.
type CheckedReply<T> = Result<Reply<T>, String>;

/// A removal that the operator saw fail, and that is still on its way.
struct LateRemoval {
    lands_at: Timestamp,
    policy_uid: String,
    pod_uid: String,
}

pub struct Server {
    pub cluster: Cluster,
    pub application: Application,
    /// If there is one, it takes the place of the application.
    pub store: Option<Store>,
    /// The store's steps in flight, by their key.
    pub(super) pending: HashMap<String, Pending>,
    pub evictions_fail: bool,
    pub webhook: Webhook,
    /// Those that have yet to succeed or give up.
    pub drainers: Vec<Drainer>,
    /// A crash, a frozen watch or a failed request may have kept the operator from withdrawing a grant.
    pub operator_was_hindered: bool,
    pub oracle: Oracle,
    /// Each fault waits for the next request of its kind.
    pub faults: Vec<(Request, Fault)>,
    late_removals: Vec<LateRemoval>,
    /// The last request met [`Fault::CrashAfter`].
    crash_pending: bool,
    verbose: bool,
}

impl Server {
    pub fn new(cluster: Cluster, verbose: bool) -> Self {
        let first_set = &cluster.sets[0];
        let leader = first_set.slot_name(first_set.pods[0].ordinal);
        Self {
            cluster,
            application: Application::new(leader),
            store: None,
            pending: HashMap::new(),
            evictions_fail: false,
            webhook: Webhook::default(),
            drainers: Vec::new(),
            operator_was_hindered: false,
            oracle: Oracle::default(),
            faults: Vec::new(),
            late_removals: Vec::new(),
            crash_pending: false,
            verbose,
        }
    }

    pub fn store(&self) -> &Store {
        self.store.as_ref().expect("a history with a store")
    }

    pub fn store_mut(&mut self) -> &mut Store {
        self.store.as_mut().expect("a history with a store")
    }

    /// Lets the store see what has become of its pods.
    pub fn follow_the_pods(&mut self) {
        if let Some(store) = &mut self.store {
            store.follow(&mut self.cluster);
        }
    }

    /// Runs every kubelet, controller and drainer once. Returns whether anything changed.
    pub fn tick(&mut self) -> Result<bool, String> {
        let changed = self.cluster.tick();
        self.follow_the_pods();
        let any_finished = self.send_removals_of_others()?;
        Ok(changed || any_finished)
    }

    /// Records that the history has reached a milestone.
    pub fn reach(&mut self, milestone: &'static str) {
        self.oracle.reach(milestone);
    }

    /// Prints a line with the time, if the run is verbose.
    pub fn trace(&self, line: std::fmt::Arguments) {
        if self.verbose {
            println!("{} {line}", self.cluster.now.strftime("%M:%S%.3f"));
        }
    }

    /// Uses up the first fault that waits for this kind of request, if any.
    pub fn take_fault(&mut self, request: Request) -> Option<Fault> {
        let index = self.faults.iter().position(|(kind, _)| *kind == request)?;
        let (_, fault) = self.faults.remove(index);
        self.trace(format_args!("    {request:?}: {fault:?}"));
        if fault == Fault::CrashAfter {
            self.crash_pending = true;
        }
        Some(fault)
    }

    /// Returns, once, whether the operator must crash because of its last request.
    pub fn take_crash(&mut self) -> bool {
        std::mem::take(&mut self.crash_pending)
    }

    /// Captures the true state of the cluster. The driver does this at each live read, and passes the result back with
    /// every write that rests on that read.
    pub fn truth_for(&self, policy: &Policy) -> Truth {
        let own = self.late_removals.iter().filter(|late| late.policy_uid == policy.uid);
        let in_flight = own.map(|late| late.pod_uid.clone()).collect();
        let mut truth = Truth::of(&self.cluster, in_flight);
        truth.awaited = self.oracle.refusals.awaited(self.cluster.now);
        truth
    }

    /// Applies a write unless the fault stops it. With any fault, the operator sees a failure.
    fn write<T>(&mut self, fault: Option<Fault>, apply: impl FnOnce(&mut Self) -> CheckedReply<T>) -> CheckedReply<T> {
        if matches!(fault, Some(Fault::Fails | Fault::LandsLate(_))) {
            return Ok(Reply::Failed);
        }
        let reply = apply(self)?;
        match reply {
            Reply::Done(_) if fault.is_some() => self.reach("a reply was lost"),
            Reply::Conflict => self.reach("a write met a conflict"),
            _ => {}
        }
        Ok(if fault.is_some() { Reply::Failed } else { reply })
    }

    /// Stores the plan's status, unless the policy has changed. `truth` is None if the plan rests on no live read.
    pub fn store_status(&mut self, read: &Policy, plan: &Plan, truth: Option<&Truth>) -> CheckedReply<Arc<Policy>> {
        let fault = self.take_fault(Request::Store);
        self.write(fault, |server| {
            let Some(index) = server.cluster.find_unchanged_policy(read) else {
                return Ok(Reply::Conflict);
            };
            server.trace_status(read, plan);
            server.check_status(read, plan, truth)?;
            server.reach(plan.reason.code());
            for turn in plan.status.turns.iter().filter(|turn| turn.phase == Some(Phase::Preparing)) {
                if let Some(pod) = server.cluster.pod_mut(&turn.pod_uid) {
                    pod.was_prepared = true;
                }
            }
            server.cluster.write_policy(index).status = plan.status.clone();
            Ok(Reply::Done(server.cluster.policies[index].clone()))
        })
    }

    fn check_status(&mut self, read: &Policy, plan: &Plan, truth: Option<&Truth>) -> Verdict {
        let says_ready = plan.status.holds(READY);
        if let Some(store) = &mut self.store {
            if let Some(truth) = truth {
                harm::note_known_members(store, read, truth);
                self.oracle.contents.note_reading(read, truth);
                if says_ready {
                    self.oracle.contents.check_delivered(read, truth)?;
                }
            }
            return if says_ready { harm::check_no_effect_is_left(store) } else { Ok(()) };
        }
        self.oracle.check_status(read, plan, truth, self.cluster.now)?;
        match truth {
            _ if !says_ready => Ok(()),
            Some(truth) => self.oracle.check_ready(read, truth),
            None => self.oracle.check_ready(read, &self.truth_for(read)),
        }
    }

    fn check_removal(&mut self, policy: &Policy, removal: &PodRemoval, truth: &Truth) -> Verdict {
        let uid = &removal.pod.uid;
        let is_admitted = matches!(self.admit(removal), Reply::Done(()));
        let Some(store) = &self.store else { return self.oracle.check_removal(policy, uid, removal.by, truth) };
        let Some(member) = store.member_in(uid).filter(|_| is_admitted) else { return Ok(()) };
        self.oracle.contents.check_removal(policy, uid, truth, &mut self.oracle.milestones)?;
        if store.kind.covers.anything() {
            self.oracle.check_own_removal(&store.members[member], truth)?;
        }
        let removal = harm::Removal { store, policy, truth, member, now: self.cluster.now, grant_may_be_old: false };
        removal.check(&mut self.oracle.milestones)
    }

    /// Judges someone else's removal, which the webhook has just admitted.
    pub(super) fn check_admission(&mut self, pod_uid: &str) -> Verdict {
        let policy = self.cluster.main_policy();
        let truth = &self.truth_for(policy);
        let store = self.store.as_ref().expect("a history with a store");
        let member = store.member_in(pod_uid).expect("a member in each pod");
        let grant_may_be_old = self.operator_was_hindered;
        let removal = harm::Removal { store, policy, truth, member, now: self.cluster.now, grant_may_be_old };
        removal.check_admission(&mut self.oracle.milestones)
    }

    /// Judges a hook that is about to be sent to a store.
    pub fn check_hook(&mut self, request: &StepRequest, truth: &Truth) -> Verdict {
        match self.store.as_ref().filter(|store| store.kind.covers.anything()) {
            Some(store) => self.oracle.check_hook_of_store(store, request, truth),
            None => Ok(()),
        }
    }

    /// Lets a removal of the operator's take effect.
    pub(super) fn terminate(&mut self, pod_uid: &str) -> bool {
        let Some(pod) = self.cluster.pod_mut(pod_uid).filter(|pod| !pod.view.terminating) else { return false };
        pod.terminate();
        if let Some(store) = &mut self.store
            && let Some(member) = store.member_in(pod_uid)
            // The pod after one that has left comes of a scale-up.
            && !store.members[member].seat.is_given_up()
        {
            let member = &mut store.members[member];
            member.taken = Some(pod_uid.to_owned());
            member.taken_while_in_step = member.lost_since.is_none();
        }
        self.follow_the_pods();
        true
    }

    fn trace_status(&self, policy: &Policy, plan: &Plan) {
        if self.verbose {
            let turns: Vec<String> = plan.status.turns.iter().map(describe).collect();
            let reason = &plan.reason;
            self.trace(format_args!("    {} stores {}: {reason} {turns:?}", policy.name, reason.code()));
        }
    }

    /// Adds or removes the finalizer, unless the policy has changed.
    pub fn set_finalizer(&mut self, read: &Policy, held: bool) -> CheckedReply<Arc<Policy>> {
        self.trace(format_args!("    {} sets its finalizer: {held}", read.name));
        let fault = self.take_fault(Request::Act);
        self.write(fault, |server| {
            let Some(index) = server.cluster.find_unchanged_policy(read) else {
                return Ok(Reply::Conflict);
            };
            let policy = server.cluster.write_policy(index);
            server.oracle.check_finalizer(policy, held)?;
            policy.finalizers = held.then(|| FINALIZER.to_owned()).into_iter().collect();
            let stored = server.cluster.policies[index].clone();
            server.finish_policy_deletion()?;
            Ok(Reply::Done(stored))
        })
    }

    /// Replaces the entries of the skip annotation, unless the policy has changed.
    pub fn set_skips(&mut self, read: &Policy, skips: Vec<String>) -> Reply<Arc<Policy>> {
        let Some(index) = self.cluster.find_unchanged_policy(read) else { return Reply::Conflict };
        self.cluster.write_policy(index).skips = skips;
        Reply::Done(self.cluster.policies[index].clone())
    }

    /// Removes the annotations of these requests, unless the policy has changed.
    pub fn forget_drains(&mut self, read: &Policy, over: &[DrainRequest]) -> CheckedReply<Arc<Policy>> {
        let fault = self.take_fault(Request::Act);
        self.write(fault, |server| {
            let Some(index) = server.cluster.find_unchanged_policy(read) else {
                return Ok(Reply::Conflict);
            };
            let is_over = |drain: &DrainRequest| over.iter().any(|over| over.pod_uid == drain.pod_uid);
            server.cluster.write_policy(index).drains.retain(|drain| !is_over(drain));
            Ok(Reply::Done(server.cluster.policies[index].clone()))
        })
    }

    /// Lets a deleted policy go if no finalizer holds it.
    pub fn finish_policy_deletion(&mut self) -> Verdict {
        match self.cluster.recreate_deleted_policy() {
            Some(gone) => self.oracle.check_policy_gone(&gone),
            None => Ok(()),
        }
    }

    /// Returns the reply that a removal gets if no fault spoils it.
    fn admit(&mut self, removal: &PodRemoval) -> Reply<()> {
        let by_the_store =
            self.store.as_ref().is_some_and(|store| store.refuses_eviction(&removal.pod.uid, &self.cluster));
        let refused = (self.cluster.budget_refuses || by_the_store) && removal.by == Removal::Evict;
        match self.cluster.pod_mut(&removal.pod.uid) {
            None => Reply::Conflict,
            Some(pod) if refused && !pod.view.terminating => Reply::Refused,
            Some(_) => Reply::Done(()),
        }
    }

    /// Answers the dry run of a removal.
    pub fn try_removal(&mut self, removal: &PodRemoval) -> Reply<()> {
        match self.take_fault(Request::Act) {
            Some(_) => Reply::Failed,
            None => self.admit(removal),
        }
    }

    /// Evicts or deletes a pod. From now on `truth` counts the pod as removed, whatever the reply.
    pub fn remove(&mut self, policy: &Policy, removal: &PodRemoval, truth: &mut Truth) -> CheckedReply<()> {
        let uid = &removal.pod.uid;
        self.trace(format_args!("    {} sends {:?} {uid}", policy.name, removal.by));
        let meets_the_webhook = removal.by == Removal::Evict
            && policy.spec.covers.iter().any(|coverage| *coverage != Coverage::Config)
            && !self.webhook.is_away;
        if meets_the_webhook && !self.webhook_admits(Attempt::OwnEviction, &removal.pod.name, Some(uid)) {
            return Ok(Reply::Refused);
        }
        self.check_removal(policy, removal, truth)?;
        truth.note_removal(uid);
        let fault = self.take_fault(Request::Act).or(self.evictions_fail.then_some(Fault::Fails));
        let reply = self.admit(removal);
        let admitted = matches!(reply, Reply::Done(()));
        if admitted && let Some(Fault::LandsLate(delay)) = fault {
            let lands_at = self.cluster.now + seconds(delay);
            self.late_removals.push(LateRemoval { lands_at, policy_uid: policy.uid.clone(), pod_uid: uid.clone() });
        }
        if fault.is_some() || !admitted {
            truth.note_failed_removal();
        }
        self.write(fault, |server| {
            if admitted {
                server.terminate(uid);
                server.oracle.note_pod_removed(policy, uid, truth);
            }
            Ok(reply)
        })
    }

    /// Sets a set's `currentRevision` to its `updateRevision`, unless the set has changed.
    pub fn correct(&mut self, policy: &Policy, read: &SetView, truth: &Truth) -> CheckedReply<()> {
        self.trace(format_args!("    {} corrects {} to {}", policy.name, read.name, read.update_revision));
        if self.store.is_none() {
            self.oracle.check_correction(policy, read, truth)?;
        }
        let fault = self.take_fault(Request::Act);
        self.write(fault, |server| {
            let Some(set) = server.cluster.sets.iter_mut().find(|set| *set.view == *read) else {
                return Ok(Reply::Conflict);
            };
            set.corrected_from = Some(read.current_revision.clone());
            set.write().current_revision.clone_from(&read.update_revision);
            server.reach("corrected the status");
            if read.counts_short {
                server.reach("corrected a set that its controller counts short");
            }
            Ok(Reply::Done(()))
        })
    }

    /// Returns when the next late removal takes effect.
    pub fn next_late_removal(&self) -> Option<Timestamp> {
        self.late_removals.iter().map(|late| late.lands_at).min()
    }

    /// Sets the clock. The Jobs that are due end, and the late removals that are due take effect.
    pub fn advance_to(&mut self, moment: Timestamp) {
        self.cluster.now = moment;
        self.end_due_jobs();
        self.follow_the_pods();
        let due: Vec<LateRemoval> = self.late_removals.extract_if(.., |late| late.lands_at <= moment).collect();
        for late in due {
            if self.terminate(&late.pod_uid) {
                self.oracle.reach("a removal landed late");
            }
        }
    }
}

fn describe(turn: &Turn) -> String {
    let Turn { slot, pod_uid, cause, phase, repeated, hooks, .. } = turn;
    let done = hooks.done.join(" ");
    let owed: Vec<&str> = hooks.owed.iter().map(|step| step.name.as_str()).collect();
    let grant = if turn.granted_until.is_some() { " granted" } else { "" };
    format!("{slot} {pod_uid} {cause:?} {phase:?} repeated={repeated} done=({done}) owed=({}){grant}", owed.join(" "))
}
