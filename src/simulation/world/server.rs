//! The API server, as the operator meets it.
//!
//! The [`Server`] has one method for each kind of write. Each has the oracle judge the request, lets a waiting fault
//! spoil it, applies it to the cluster, and gives a [`Reply`]. A request that breaks a rule ends the history instead.

use std::sync::Arc;

use jiff::Timestamp;

use super::application::Application;
use super::cluster::Cluster;
use crate::api::{FINALIZER, READY, Removal, Turn};
use crate::model::{Policy, SetView};
use crate::plan::{Plan, PodRemoval};
use crate::simulation::history::{Fault, Request};
use crate::simulation::oracle::{Oracle, Truth};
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
            oracle: Oracle::default(),
            faults: Vec::new(),
            late_removals: Vec::new(),
            crash_pending: false,
            verbose,
        }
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
        Truth::of(&self.cluster, in_flight)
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
    pub fn store(&mut self, read: &Policy, plan: &Plan, truth: Option<&Truth>) -> CheckedReply<Arc<Policy>> {
        let fault = self.take_fault(Request::Store);
        self.write(fault, |server| {
            let Some(index) = server.cluster.find_unchanged_policy(read) else {
                return Ok(Reply::Conflict);
            };
            server.trace_status(read, plan);
            server.oracle.check_status(read, plan, truth, server.cluster.now)?;
            if plan.status.holds(READY) {
                match truth {
                    Some(truth) => server.oracle.check_ready(read, truth)?,
                    None => server.oracle.check_ready(read, &server.truth_for(read))?,
                }
            }
            server.reach(plan.reason.code());
            server.cluster.write_policy(index).status = plan.status.clone();
            Ok(Reply::Done(server.cluster.policies[index].clone()))
        })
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

    /// Lets a deleted policy go if no finalizer holds it.
    pub fn finish_policy_deletion(&mut self) -> Verdict {
        match self.cluster.recreate_deleted_policy() {
            Some(gone) => self.oracle.check_policy_gone(&gone),
            None => Ok(()),
        }
    }

    /// Returns the reply that a removal gets if no fault spoils it.
    fn admit(&mut self, removal: &PodRemoval) -> Reply<()> {
        let refused = self.cluster.budget_refuses && removal.by == Removal::Evict;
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
        self.oracle.check_removal(policy, uid, removal.by, truth)?;
        truth.note_removal(uid);
        let fault = self.take_fault(Request::Act);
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
            if admitted && let Some(pod) = server.cluster.pod_mut(uid) {
                pod.terminate();
                server.oracle.note_pod_removed(policy, uid, truth);
            }
            Ok(reply)
        })
    }

    /// Sets a set's `currentRevision` to its `updateRevision`, unless the set has changed.
    pub fn correct(&mut self, policy: &Policy, read: &SetView, truth: &Truth) -> CheckedReply<()> {
        self.trace(format_args!("    {} corrects {} to {}", policy.name, read.name, read.update_revision));
        self.oracle.check_correction(policy, read, truth)?;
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
        for late in self.late_removals.extract_if(.., |late| late.lands_at <= moment) {
            if let Some(pod) = self.cluster.pod_mut(&late.pod_uid).filter(|pod| !pod.view.terminating) {
                pod.terminate();
                self.oracle.reach("a removal landed late");
            }
        }
    }
}

fn describe(turn: &Turn) -> String {
    let Turn { slot, pod_uid, cause, phase, repeated, hooks, .. } = turn;
    let done = hooks.done.join(" ");
    let owed: Vec<&str> = hooks.owed.iter().map(|step| step.name.as_str()).collect();
    format!("{slot} {pod_uid} {cause:?} {phase:?} repeated={repeated} done=({done}) owed=({})", owed.join(" "))
}
