//! The operator's requests, as the API server takes them. Here the faults strike and the oracle judges.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::application::Application;
use super::cluster::Cluster;
use crate::api::{FINALIZER, Phase, READY, RECONCILING, Removal, STALLED, Turn};
use crate::model::{Policy, SetView};
use crate::plan::{Plan, PodRemoval};
use crate::simulation::history::{Fault, Request};
use crate::simulation::oracle::steps::StepLog;
use crate::simulation::oracle::{Ledger, Truth};
use crate::simulation::{Verdict, require, seconds};

pub enum Reply<T> {
    Done(T),
    /// A precondition failed, or the object is gone.
    Conflict,
    /// By a disruption budget.
    Refused,
    /// It may have landed or not.
    Failed,
}

/// A request that broke a rule has no reply.
type Judged<T> = Result<Reply<T>, String>;

pub struct LateRemoval {
    pub lands_at: Timestamp,
    policy: String,
    pod: String,
}

pub struct Server {
    pub cluster: Cluster,
    pub application: Application,
    pub step_log: StepLog,
    pub faults: Vec<(Request, Fault)>,
    pub late: Vec<LateRemoval>,
    /// The operator dies before it sees the reply.
    pub kills: bool,
    /// By the policy's UID.
    pub ledgers: BTreeMap<String, Ledger>,
    pub reached: BTreeSet<&'static str>,
    pub verbose: bool,
}

fn describe(turn: &Turn) -> String {
    let owed: Vec<&str> = turn.hooks.owed.iter().map(|step| step.name.as_str()).collect();
    let (phase, done) = (turn.phase, turn.hooks.done.join(" "));
    format!(
        "{} {} {phase:?} repeated={} done=({done}) owed=({})",
        turn.slot,
        turn.pod_uid,
        turn.repeated,
        owed.join(" ")
    )
}

impl Server {
    pub fn new(cluster: Cluster, verbose: bool) -> Self {
        let (faults, late, ledgers, reached, step_log) = Default::default();
        let application = Application::new(cluster.sets[0].slot_name(cluster.sets[0].pods[0].ordinal));
        Self { cluster, application, step_log, faults, late, kills: false, ledgers, reached, verbose }
    }

    pub fn reach(&mut self, milestone: &'static str) {
        self.reached.insert(milestone);
    }

    pub fn trace(&self, line: std::fmt::Arguments) {
        if self.verbose {
            println!("{} {line}", self.cluster.now.strftime("%M:%S%.3f"));
        }
    }

    /// The fault that keeps this request from its reply, if any.
    pub fn strike(&mut self, request: Request) -> Option<Fault> {
        let index = self.faults.iter().position(|(kind, _)| *kind == request)?;
        let (_, fault) = self.faults.remove(index);
        self.trace(format_args!("    {request:?}: {fault:?}"));
        self.kills |= fault == Fault::CrashAfter;
        Some(fault)
    }

    fn write<T>(&mut self, fault: Option<Fault>, apply: impl FnOnce(&mut Self) -> Judged<T>) -> Judged<T> {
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

    pub fn grounds(&self, policy: &Policy) -> Truth {
        let own = self.late.iter().filter(|late| late.policy == policy.uid);
        Truth::of(&self.cluster, own.map(|late| late.pod.clone()).collect())
    }

    /// A status that rests on no read is judged on the present truth.
    pub fn store(&mut self, read: &Policy, plan: &Plan, truth: Option<&Truth>) -> Judged<Arc<Policy>> {
        let (fault, status) = (self.strike(Request::Store), &plan.status);
        self.write(fault, |server| {
            let unchanged = |policy: &Arc<Policy>| policy.resource_version == read.resource_version;
            let Some(index) = server.cluster.policies.iter().position(unchanged) else { return Ok(Reply::Conflict) };
            if server.verbose {
                let (turns, reason) = (status.turns.iter().map(describe).collect::<Vec<_>>(), &plan.reason);
                server.trace(format_args!("    {} stores {}: {reason} {turns:?}", read.name, reason.code()));
            }
            let holding = [READY, RECONCILING, STALLED].into_iter().filter(|kind| status.holds(kind));
            require(holding.count() == 1, "not exactly one condition holds")?;
            server.judge_steps(read, plan, truth)?;
            if status.holds(READY) {
                server.step_log.nothing_owed(read, "Ready")?;
                truth.map_or_else(|| server.grounds(read).ready(&read.uid), |truth| truth.ready(&read.uid))?;
            }
            let ledger = server.ledgers.entry(read.uid.clone()).or_default();
            let claimed = status.turns.iter().filter_map(|turn| truth?.pod(&turn.pod_uid));
            ledger.claimed.extend(claimed.map(|(set, pod)| (set.slot_name(pod.ordinal), pod.serial)));
            let preparing = status.turns.iter().filter(|turn| turn.phase == Some(Phase::Preparing));
            ledger.prepared.extend(preparing.map(|turn| turn.pod_uid.clone()));
            ledger.prepared.retain(|uid| status.turns.iter().any(|turn| turn.pod_uid == *uid));
            server.reach(plan.reason.code());
            server.cluster.write_policy(index).status = status.clone();
            Ok(Reply::Done(server.cluster.policies[index].clone()))
        })
    }

    pub fn set_finalizer(&mut self, read: &Policy, held: bool) -> Judged<Arc<Policy>> {
        self.trace(format_args!("    {} sets its finalizer: {held}", read.name));
        let fault = self.strike(Request::Act);
        self.write(fault, |server| {
            let unchanged = |policy: &Arc<Policy>| policy.resource_version == read.resource_version;
            let Some(index) = server.cluster.policies.iter().position(unchanged) else { return Ok(Reply::Conflict) };
            let policy = server.cluster.write_policy(index);
            require(held == policy.status.owes_clean_up(), "[clean-up-is-owed] the finalizer belies the status")?;
            policy.finalizers = held.then(|| FINALIZER.to_owned()).into_iter().collect();
            let stored = server.cluster.policies[index].clone();
            server.collect_policy()?;
            Ok(Reply::Done(stored))
        })
    }

    pub fn collect_policy(&mut self) -> Verdict {
        self.cluster.collect_policy().map_or(Ok(()), |gone| self.step_log.nothing_owed(&gone, "the policy went"))
    }

    fn admit(&mut self, removal: &PodRemoval) -> Reply<()> {
        let refused = self.cluster.budget_refuses && removal.by == Removal::Evict;
        match self.cluster.pod_mut(&removal.pod.uid) {
            None => Reply::Conflict,
            Some(pod) if refused && !pod.view.terminating => Reply::Refused,
            Some(_) => Reply::Done(()),
        }
    }

    pub fn try_removal(&mut self, removal: &PodRemoval) -> Reply<()> {
        if self.strike(Request::Act).is_some() { Reply::Failed } else { self.admit(removal) }
    }

    pub fn remove(&mut self, policy: &Policy, removal: &PodRemoval, truth: &mut Truth) -> Judged<()> {
        let uid = &removal.pod.uid;
        self.trace(format_args!("    {} sends {:?} {uid}", policy.name, removal.by));
        let ledger = self.ledgers.entry(policy.uid.clone()).or_default();
        self.reached.extend(truth.removal(&policy.uid, ledger, uid, removal.by)?);
        let replaced = truth.pod(uid).map(|(set, pod)| (set.slot_name(pod.ordinal), set.view.generation));
        truth.removed.push(uid.clone());
        let fault = self.strike(Request::Act);
        if let (Some(Fault::LandsLate(delay)), Reply::Done(())) = (fault, self.admit(removal)) {
            let lands_at = self.cluster.now + seconds(delay);
            self.late.push(LateRemoval { lands_at, policy: policy.uid.clone(), pod: uid.clone() });
        }
        self.write(fault, |server| {
            let reply = server.admit(removal);
            if let (Reply::Done(()), Some(pod)) = (&reply, server.cluster.pod_mut(uid)) {
                pod.terminate();
                let ledger = server.ledgers.entry(policy.uid.clone()).or_default();
                ledger.replaced.extend(replaced);
            }
            Ok(reply)
        })
    }

    pub fn correct(&mut self, policy: &Policy, read: &SetView, truth: &Truth) -> Judged<()> {
        self.trace(format_args!("    {} corrects {} to {}", policy.name, read.name, read.update_revision));
        self.step_log.nothing_owed_for(policy, &read.name, "corrected the status")?;
        truth.correction(&policy.uid, &read.uid, &read.update_revision)?;
        let fault = self.strike(Request::Act);
        self.write(fault, |server| {
            let Some(set) = server.cluster.sets.iter_mut().find(|set| *set.view == *read) else {
                return Ok(Reply::Conflict);
            };
            set.corrected_from = Some(read.current_revision.clone());
            set.write().current_revision.clone_from(&read.update_revision);
            server.reach("corrected the status");
            Ok(Reply::Done(()))
        })
    }

    pub fn advance_to(&mut self, moment: Timestamp) {
        self.cluster.now = moment;
        self.end_jobs();
        for late in self.late.extract_if(.., |late| late.lands_at <= moment) {
            if let Some(pod) = self.cluster.pod_mut(&late.pod).filter(|pod| !pod.view.terminating) {
                pod.terminate();
                self.reached.insert("a removal landed late");
            }
        }
    }
}
