//! The rules of docs/steps.md, judged on what the application has seen. Nothing here calls the planner.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::Truth;
use super::order::{Progress, StatusWrite, is_under_way};
use crate::api::{HookRun, Mode, PolicyStatus, Started, Step, Turn};
use crate::model::Policy;
use crate::plan::{Plan, StepRequest, StepScope};
use crate::simulation::history::Health;
use crate::simulation::recipe::{DEADLINE_SECONDS, LEADER};
use crate::simulation::world::server::Server;
use crate::simulation::{Verdict, require, seconds};

/// How old an answer may be when a turn begins on it.
const FRESH_SECONDS: i64 = 5;

/// One attempt at a hook.
pub struct HookAttempt {
    policy: Arc<Policy>,
    /// None for the rollout's.
    pub slot: Option<String>,
    pub step: Step,
    /// As the status had it when the attempt began.
    started: Option<Started>,
}

impl HookAttempt {
    pub fn of(request: &StepRequest, step: &Step) -> Self {
        let scope = &request.stage;
        let subject = scope.subject.map(|index| &scope.members[index].slot);
        let slot = subject.or(scope.captured.get("POD_NAME")).cloned();
        Self { policy: scope.policy.clone(), slot, step: step.clone(), started: None }
    }

    /// Whether both are attempts at one hook in one turn.
    pub fn is_same_run(&self, other: &Self) -> bool {
        let began = |attempt: &Self| attempt.started.as_ref().map(|started| started.at);
        self.debt(&self.step) == other.debt(&other.step) && began(self) == began(other)
    }

    fn debt(&self, step: &Step) -> Debt {
        Debt { policy: self.policy.uid.clone(), slot: self.slot.clone(), hook: step.name.clone() }
    }

    /// What a before-hook makes owed.
    fn debts(&self) -> Vec<Debt> {
        let hooks = &self.policy.spec.hooks;
        let (before, after) = match self.slot {
            Some(_) => (&hooks.before_pod, &hooks.after_pod),
            None => (&hooks.before_rollout, &hooks.after_rollout),
        };
        after.iter().filter(|step| step.always && before.contains(&self.step)).map(|step| self.debt(step)).collect()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Debt {
    policy: String,
    slot: Option<String>,
    hook: String,
}

#[derive(Default)]
pub struct StepLog {
    /// The clean-up that has not passed since a before-hook last ran, and whether it has been tried.
    debts: BTreeMap<Debt, bool>,
    /// When a gate last passed, by its name and the subject's UID.
    gates: BTreeMap<(String, String), Timestamp>,
    /// When a pod last said that it leads, or that it does not.
    roles: BTreeMap<(String, bool), Timestamp>,
}

impl StepLog {
    pub fn gate_passes(&mut self, gate: &str, scope: &StepScope, now: Timestamp) {
        let subject = scope.subject.and_then(|index| scope.members[index].uid.clone());
        self.gates.insert((gate.to_owned(), subject.unwrap_or_default()), now);
    }

    pub fn role_is_read(&mut self, pod: &str, leads: bool, now: Timestamp) {
        self.roles.insert((pod.to_owned(), leads), now);
    }

    /// A before-hook that lands after its clean-up makes it owed again. Nothing waits for an optional one.
    pub fn hook_ends(&mut self, attempt: &HookAttempt, passed: bool) {
        if passed && !attempt.step.optional {
            self.debts.extend(attempt.debts().into_iter().map(|debt| (debt, false)));
            self.debts.remove(&attempt.debt(&attempt.step));
        }
    }

    pub fn nothing_owed(&self, policy: &Policy, act: &str) -> Verdict {
        self.nothing_owed_for(policy, "", act)
    }

    /// Only of the rollout itself, and of the slots whose names begin so.
    pub fn nothing_owed_for(&self, policy: &Policy, prefix: &str, act: &str) -> Verdict {
        let counts = |debt: &&Debt| debt.slot.as_ref().is_none_or(|slot| slot.starts_with(prefix));
        match self.debts.keys().filter(counts).find(|debt| debt.policy == policy.uid) {
            Some(debt) => Err(format!("[clean-up-is-owed] {act} with {debt:?}")),
            None => Ok(()),
        }
    }
}

fn run_of<'a>(status: &'a PolicyStatus, slot: &Option<String>) -> Option<&'a HookRun> {
    match slot {
        Some(slot) => status.turns.iter().find(|turn| turn.slot == *slot).map(|turn| &turn.hooks),
        None => status.rollout_hooks.as_ref().map(|rollout| &rollout.hooks),
    }
}

fn started<'a>(status: &'a PolicyStatus, slot: &Option<String>, hook: &str) -> Option<&'a Started> {
    run_of(status, slot)?.started.iter().find(|started| started.step == hook)
}

impl Server {
    pub fn hook_begins(&mut self, request: &StepRequest, step: &Step) -> Result<HookAttempt, String> {
        let mut attempt = HookAttempt::of(request, step);
        let manages = attempt.policy.spec.mode == Mode::Manage && !attempt.policy.deleting;
        require(
            manages || step.always,
            "[clean-up-is-owed] a policy that does not manage ran a hook that is no clean-up",
        )?;
        let debts = attempt.debts();
        match self.cluster.policies.iter().find(|policy| policy.uid == attempt.policy.uid) {
            Some(stored) => {
                attempt.started = started(&stored.status, &attempt.slot, &step.name).cloned();
                require(attempt.started.is_some(), "[hook-runs-at-least-once] a hook ran before it was on record")?;
                require(debts.is_empty() || stored.has_finalizer(), "[clean-up-is-owed] owed without a finalizer")?;
            }
            None => require(debts.is_empty(), "[clean-up-is-owed] a policy that is gone made clean-up owed")?,
        }
        self.step_log.debts.extend(debts.into_iter().map(|debt| (debt, false)));
        if let Some(tried) = self.step_log.debts.get_mut(&attempt.debt(step)) {
            *tried = true;
            let hooks = &attempt.policy.spec.hooks;
            let milestones = [
                (true, "ran owed clean-up"),
                (attempt.policy.deleting, "cleaned up for a deleted policy"),
                (!super::is_valid(&attempt.policy), "cleaned up for an invalid policy"),
                (!hooks.after_pod.contains(step) && !hooks.after_rollout.contains(step), "ran clean-up edited away"),
            ];
            self.reached.extend(milestones.into_iter().filter_map(|(holds, remark)| holds.then_some(remark)));
        }
        Ok(attempt)
    }

    /// Judges a status that is about to replace that of `read`.
    pub fn judge_steps(
        &mut self,
        read: &Policy,
        Plan { status, actions, .. }: &Plan,
        truth: Option<&Truth>,
    ) -> Verdict {
        let on_record = |debt: &Debt| {
            run_of(status, &debt.slot).is_some_and(|run| run.owed.iter().any(|owed| owed.name == debt.hook))
        };
        let dropped = self.step_log.debts.extract_if(.., |debt, _| debt.policy == read.uid && !on_record(debt));
        for (debt, tried) in dropped.collect::<Vec<_>>() {
            let slot_is_gone = debt.slot.as_ref().zip(truth).is_some_and(|(slot, truth)| !truth.has_slot(read, slot));
            let overdue = started(&read.status, &debt.slot, &debt.hook)
                .is_some_and(|started| started.at.0 + seconds(DEADLINE_SECONDS) <= self.cluster.now);
            let excused = tried && overdue && (read.deleting || slot_is_gone);
            require(excused, &format!("[clean-up-is-owed] dropped {debt:?}"))?;
        }
        let under_way: BTreeSet<&str> =
            read.status.turns.iter().filter(|turn| is_under_way(turn)).map(|turn| turn.pod_uid.as_str()).collect();
        let begins =
            |turn: &Turn| is_under_way(turn) && !turn.pod_uid.is_empty() && !under_way.contains(&*turn.pod_uid);
        let Some(truth) = truth else {
            return require(!status.turns.iter().any(begins), "a turn began without a live read");
        };
        let (write, mut ledger) =
            (StatusWrite { policy: read, status, actions, truth }, self.ledgers.remove(&read.uid).unwrap_or_default());
        // The revision that rule 8 counts for is that of all the policy's sets.
        if ledger.progress.follow(&write) && read.spec.selector.is_some() {
            ledger.replaced.clear();
        }
        // Turns go on before new ones begin.
        let (new, old): (Vec<&Turn>, Vec<&Turn>) = status.turns.iter().partition(|turn| begins(turn));
        old.iter().for_each(|turn| ledger.progress.note_removal(&write, turn));
        for turn in new {
            self.reached.extend(ledger.progress.turn_begins(&write, turn)?);
            self.turn_begins(&write, &ledger.progress, turn)?;
            ledger.progress.note_removal(&write, turn);
        }
        self.ledgers.insert(read.uid.clone(), ledger);
        Ok(())
    }

    fn turn_begins(&mut self, write: &StatusWrite, progress: &Progress, turn: &Turn) -> Verdict {
        let StatusWrite { policy, status, truth, .. } = write;
        let (target, pod) = write.subject(turn).ok_or("a turn began for a pod that was not read")?;
        let set = target.set;
        if pod.health != Health::Ready {
            return require(turn.phase.is_none(), "[order-of-a-turn] before-hooks for a pod that is not Ready");
        }
        let fresh = |at: Option<&Timestamp>| at.is_some_and(|at| *at + seconds(FRESH_SECONDS) >= truth.now);
        for gate in policy.spec.gates.iter().filter(|gate| !gate.optional) {
            if !progress.is_first_of(gate.each, &target, pod) {
                self.reach("a gate was not due within its set or zone");
                continue;
            }
            let passed = self.step_log.gates.get(&(gate.name.clone(), turn.pod_uid.clone()));
            require(fresh(passed), "[gates-pass-first] a turn began, and a gate has not just passed")?;
            self.reach("a turn began behind a gate");
        }
        if policy.spec.roles.is_empty() {
            return Ok(());
        }
        let leads = turn.role.as_deref() == Some(LEADER);
        let read = self.step_log.roles.get(&(turn.pod_uid.clone(), leads));
        require(fresh(read), "[order-by-role] a turn began on a role that was not just read")?;
        if leads {
            let led = |slot: &str| status.turns.iter().any(|other| other.slot == slot && other.role == turn.role);
            let through = |ordinal: usize| {
                let pod = set.pod(ordinal).filter(|pod| pod.health == Health::Ready && !pod.view.terminating);
                led(&set.slot_name(ordinal)) || pod.is_some_and(|pod| pod.view.revision == set.view.update_revision)
            };
            let zone = progress.is_in_zone_under_way(&target, pod).then(|| set.zone(pod.ordinal));
            let unheld = set.slots().skip(policy.spec.partition as usize);
            let mut earlier = unheld.filter(|ordinal| zone.is_none_or(|zone| set.zone(*ordinal) == zone));
            require(earlier.all(through), "[order-by-role] the leader did not go last")?;
            self.reach("the leader's turn began");
            self.reached.extend(policy.spec.topology_key.as_ref().map(|_| "the leader's turn began in a zone"));
        }
        Ok(())
    }

    /// For a cluster at rest in which every step passes. Only a rollout that still wants to go on may owe anything.
    pub fn cleaned_up(&self) -> Verdict {
        for policy in &self.cluster.policies {
            let owes = policy.status.owes_clean_up();
            require(policy.has_finalizer() == owes, "[clean-up-is-owed] the finalizer is not held just while owed")?;
            let of_a_turn = policy.status.turns.iter().any(|turn| !turn.hooks.owed.is_empty());
            require(!of_a_turn, "[clean-up-is-owed] the clean-up of a turn never runs")?;
            let reason = policy.status.condition("Ready").map_or("", |ready| &ready.reason);
            let waits =
                ["ProgressDeadlineExceeded", "HookFailed", "ReplacementLoop", "AwaitingApproval", "OutsideWindow"];
            let goes_on = !policy.spec.paused && waits.contains(&reason);
            require(goes_on || !owes, "[clean-up-is-owed] the clean-up of a rollout never runs")?;
        }
        let recorded = |debt: &Debt| {
            self.cluster.policies.iter().any(|policy| policy.uid == debt.policy && policy.status.owes_clean_up())
        };
        require(self.step_log.debts.keys().all(recorded), "[clean-up-is-owed] clean-up was forgotten")
    }
}
