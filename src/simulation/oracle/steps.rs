//! The rules of docs/steps.md on roles, gates and hooks, judged by what the application has seen.
//!
//! The [`StepLog`] records when each gate passed and each role was read, and which clean-up is owed. A clean-up is an
//! after-hook with `always`. It is owed from the moment that a [`HookAttempt`] at a before-hook starts, and
//! until it has passed itself.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::Oracle;
use super::order::{NewTurn, Progress};
use super::truth::{Truth, is_valid};
use crate::api::{Cause, HookRun, Mode, Phase, PolicyStatus, Step};
use crate::model::Policy;
use crate::plan::{StepRequest, StepScope};
use crate::simulation::catalog::steps::{DEADLINE_SECONDS, LEADER};
use crate::simulation::catalog::store::UNDRAIN;
use crate::simulation::history::Health;
use crate::simulation::milestones::Milestones;
use crate::simulation::world::cluster::Cluster;
use crate::simulation::{Verdict, require, seconds};

/// The answer of a gate or role may be this old when a turn begins on it.
const FRESH_SECONDS: i64 = 5;

/// With these reasons a rollout still means to go on, so it may keep owing its own clean-up.
const REASONS_TO_GO_ON: [&str; 5] =
    ["ProgressDeadlineExceeded", "HookFailed", "ReplacementLoop", "AwaitingApproval", "OutsideWindow"];

/// One attempt at a hook.
pub struct HookAttempt {
    policy: Arc<Policy>,
    /// The slot whose turn the hook belongs to, or None for a hook of the rollout.
    pub slot: Option<String>,
    pub step: Step,
    /// When the hook first started, as the stored status had it when this attempt began.
    started_at: Option<Timestamp>,
}

impl HookAttempt {
    pub fn of(request: &StepRequest, step: &Step) -> Self {
        let scope = &request.scope;
        let slot = match scope.subject {
            Some(index) => Some(scope.members[index].slot.clone()),
            // The slot is gone, and only the captured variables still name it.
            None => scope.captured.get("POD_NAME").cloned(),
        };
        Self { policy: scope.policy.clone(), slot, step: step.clone(), started_at: None }
    }

    /// Whether both are attempts at one hook in one turn.
    fn is_same_run(&self, other: &Self) -> bool {
        self.hook_id(&self.step) == other.hook_id(&other.step) && self.started_at == other.started_at
    }

    /// Names a hook of the same policy and slot as this attempt.
    fn hook_id(&self, step: &Step) -> HookId {
        HookId { policy_uid: self.policy.uid.clone(), slot: self.slot.clone(), name: step.name.clone() }
    }

    /// Returns the clean-up that this attempt makes owed, which is none unless it is a before-hook.
    fn makes_owed(&self) -> Vec<HookId> {
        let hooks = &self.policy.spec.hooks;
        let before = if self.slot.is_some() { &hooks.before_pod } else { &hooks.before_rollout };
        let after = if self.slot.is_some() { &hooks.after_pod } else { &hooks.after_rollout };
        if !before.contains(&self.step) {
            return Vec::new();
        }
        after.iter().filter(|step| step.always).map(|step| self.hook_id(step)).collect()
    }
}

/// One hook of one policy, for a slot or for the rollout.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct HookId {
    policy_uid: String,
    /// None stands for the rollout.
    slot: Option<String>,
    name: String,
}

impl HookId {
    fn is_recorded_in(&self, status: &PolicyStatus) -> bool {
        let run = stored_run(status, self.slot.as_deref());
        run.is_some_and(|run| run.owed.iter().any(|step| step.name == self.name))
    }
}

/// Whether an owed hook has been started since it became owed.
#[derive(Clone, Copy, PartialEq)]
enum Tried {
    No,
    Yes,
}

/// What the application has seen of roles, gates and hooks.
#[derive(Default)]
pub struct StepLog {
    /// The clean-up that has not passed since a before-hook last ran.
    owed: BTreeMap<HookId, Tried>,
    /// When a gate last passed, by its name and the UID of the pod that it was asked for.
    gates: BTreeMap<(String, String), Timestamp>,
    /// When a pod last reported a role or the lack of one, by its UID and that role.
    roles: BTreeMap<(String, Option<&'static str>), Timestamp>,
    /// When each hook last passed. Those of `beforeRollout` are forgotten once `afterRollout` begins.
    hooks: BTreeMap<HookId, Timestamp>,
}

/// Returns what a status records of the hooks of a slot's turn, or of the rollout if `slot` is None.
fn stored_run<'a>(status: &'a PolicyStatus, slot: Option<&str>) -> Option<&'a HookRun> {
    match slot {
        Some(slot) => status.turns.iter().find(|turn| turn.slot == slot).map(|turn| &turn.hooks),
        None => status.rollout_hooks.as_ref().map(|rollout| &rollout.hooks),
    }
}

/// Returns when a hook started, according to a status.
fn stored_start(status: &PolicyStatus, slot: Option<&str>, hook: &str) -> Option<Timestamp> {
    let run = stored_run(status, slot)?;
    let started = run.started.iter().find(|started| started.step == hook)?;
    Some(started.at.0)
}

fn is_fresh(answered_at: Option<&Timestamp>, now: Timestamp) -> bool {
    answered_at.is_some_and(|at| *at + seconds(FRESH_SECONDS) >= now)
}

impl StepLog {
    fn note_owed_by(&mut self, attempt: &HookAttempt) {
        for hook in attempt.makes_owed() {
            self.owed.insert(hook, Tried::No);
        }
    }

    /// Returns when a hook last passed for a slot, or for the rollout if `slot` is None.
    pub fn hook_passed_at(&self, policy: &Policy, slot: Option<&str>, hook: &Step) -> Option<Timestamp> {
        let id = HookId { policy_uid: policy.uid.clone(), slot: slot.map(str::to_owned), name: hook.name.clone() };
        self.hooks.get(&id).copied()
    }

    pub fn has_gate_just_passed(&self, gate: &Step, new: &NewTurn) -> bool {
        is_fresh(self.gates.get(&(gate.name.clone(), new.turn.pod_uid.clone())), new.write.truth.now)
    }

    /// Whether the pod has just reported the role that its turn records.
    pub fn has_role_just_been_read(&self, new: &NewTurn) -> bool {
        let is_leader = new.turn.role.as_deref() == Some(LEADER);
        is_fresh(self.roles.get(&(new.turn.pod_uid.clone(), is_leader.then_some(LEADER))), new.write.truth.now)
    }

    /// Checks that the policy owes no clean-up. `act` says what happened, for the message.
    pub fn check_nothing_owed(&self, policy: &Policy, act: &str) -> Verdict {
        // The name of every slot begins with the empty string.
        self.check_nothing_owed_in_set(policy, "", act)
    }

    /// Checks that the policy owes no clean-up for the rollout, or for a slot whose name begins with `set_name`.
    pub fn check_nothing_owed_in_set(&self, policy: &Policy, set_name: &str, act: &str) -> Verdict {
        for hook in self.owed.keys().filter(|hook| hook.policy_uid == policy.uid) {
            if hook.slot.as_ref().is_none_or(|slot| slot.starts_with(set_name)) {
                return Err(format!("[clean-up-is-owed] {act} with {hook:?}"));
            }
        }
        Ok(())
    }

    /// Checks the owed hooks that a new status no longer records. The operator may give one up only if it has tried it
    /// until its deadline, and the policy is deleted or the slot is gone. A request to a slot that is gone needs no try.
    pub fn check_dropped_clean_up(
        &mut self,
        read: &Policy,
        status: &PolicyStatus,
        truth: Option<&Truth>,
        now: Timestamp,
    ) -> Verdict {
        let dropped = self.owed.extract_if(.., |hook, _| hook.policy_uid == read.uid && !hook.is_recorded_in(status));
        for (hook, tried) in dropped {
            let slot_is_gone = match (&hook.slot, truth) {
                (Some(slot), Some(truth)) => !truth.has_slot(read, slot),
                _ => false,
            };
            let started_at = stored_start(&read.status, hook.slot.as_deref(), &hook.name);
            let is_overdue = started_at.is_some_and(|at| at + seconds(DEADLINE_SECONDS) <= now);
            let may_give_up = tried == Tried::Yes && is_overdue && (read.deleting || slot_is_gone);
            let has_no_subject = slot_is_gone && hook.name == UNDRAIN;
            require(may_give_up || has_no_subject, &format!("[clean-up-is-owed] dropped {hook:?}"))?;
        }
        Ok(())
    }

    /// Checks that the gates and roles let a turn begin. Neither applies to a pod that serves nobody.
    pub fn check_new_turn(&self, new: &NewTurn, progress: &Progress, reached: &mut Milestones) -> Verdict {
        if !new.pod.serves() {
            let may_have_hooks = new.pod.may_be_left_unready() || new.turn.phase.is_none();
            return require(may_have_hooks, "[order-of-a-turn] before-hooks for a pod that serves nobody");
        }
        self.check_gates(new, progress, reached)?;
        self.check_role(new, progress, reached)
    }

    fn check_gates(&self, new: &NewTurn, progress: &Progress, reached: &mut Milestones) -> Verdict {
        for gate in new.write.policy.spec.gates.iter().filter(|gate| !gate.optional) {
            if !progress.is_gate_due(gate.each, new) {
                reached.insert("a gate was not due within its set or zone");
                continue;
            }
            let just_passed = self.has_gate_just_passed(gate, new);
            require(just_passed, "[gates-pass-first] a turn began, and a gate has not just passed")?;
            reached.insert("a turn began behind a gate");
        }
        Ok(())
    }

    fn check_role(&self, new: &NewTurn, progress: &Progress, reached: &mut Milestones) -> Verdict {
        let spec = &new.write.policy.spec;
        // A turn that is taken over keeps the role that it has on record.
        if spec.roles.is_empty() || new.continues_stored_turn() {
            return Ok(());
        }
        let is_leader = new.turn.role.as_deref() == Some(LEADER);
        let just_read = self.has_role_just_been_read(new);
        require(just_read, "[order-by-role] a turn began on a role that was not just read")?;
        if !is_leader || !new.keeps_the_order() {
            return Ok(());
        }
        // The leader goes last in its set, or last in its zone if that zone has begun.
        for ordinal in new.target.unheld_slots(progress.zone_under_way(new)) {
            require(lets_leader_go(new, ordinal), "[order-by-role] the leader did not go last")?;
        }
        reached.insert("the leader's turn began");
        if spec.topology_key.is_some() {
            reached.insert("the leader's turn began in a zone");
        }
        Ok(())
    }
}

/// Whether the leader need not wait for this slot: it has an updated Ready pod, or is in a leader's turn itself.
fn lets_leader_go(leader: &NewTurn, ordinal: usize) -> bool {
    let target = leader.target;
    let slot = target.set.slot_name(ordinal);
    let turns = &leader.write.status.turns;
    let has_leaders_turn = turns.iter().any(|turn| turn.slot == slot && turn.role == leader.turn.role);
    let pod = target.set.pod(ordinal);
    let is_done =
        pod.is_some_and(|pod| pod.health == Health::Ready && !pod.view.terminating && !target.is_outdated(pod));
    has_leaders_turn || is_done
}

impl Oracle {
    pub fn note_gate_passed(&mut self, gate: &str, scope: &StepScope, now: Timestamp) {
        let pod_uid = scope.subject.and_then(|index| scope.members[index].uid.clone());
        self.steps.gates.insert((gate.to_owned(), pod_uid.unwrap_or_default()), now);
    }

    pub fn note_role_read(&mut self, pod_uid: &str, role: Option<&'static str>, now: Timestamp) {
        self.steps.roles.insert((pod_uid.to_owned(), role), now);
    }

    pub fn note_hook_passed(&mut self, attempt: &HookAttempt, now: Timestamp) {
        // Nothing waits for an optional hook, so the time at which it ends decides nothing.
        if attempt.step.optional {
            return;
        }
        self.steps.hooks.insert(attempt.hook_id(&attempt.step), now);
        // A before-hook that ends after its clean-up makes that clean-up owed again.
        self.steps.note_owed_by(attempt);
        self.steps.owed.remove(&attempt.hook_id(&attempt.step));
    }

    /// Judges a hook that is about to start, and records the clean-up that it makes owed.
    pub fn check_hook_start(
        &mut self,
        cluster: &Cluster,
        request: &StepRequest,
        step: &Step,
    ) -> Result<HookAttempt, String> {
        let mut attempt = HookAttempt::of(request, step);
        let spec = &attempt.policy.spec;
        let follows_a_removal = spec.hooks.after_start.contains(step) || spec.hooks.after_pod.contains(step);
        let may_run = (spec.mode == Mode::Manage || follows_a_removal) && !attempt.policy.deleting;
        require(
            may_run || step.always,
            "[clean-up-is-owed] a policy that does not manage ran a hook that is no clean-up",
        )?;
        let needs_no_clean_up = attempt.makes_owed().is_empty();
        match cluster.policies.iter().find(|policy| policy.uid == attempt.policy.uid) {
            Some(stored) => {
                attempt.started_at = stored_start(&stored.status, attempt.slot.as_deref(), &step.name);
                require(attempt.started_at.is_some(), "[hook-runs-at-least-once] a hook ran before it was on record")?;
                require(needs_no_clean_up || stored.has_finalizer(), "[clean-up-is-owed] owed without a finalizer")?;
            }
            None => require(needs_no_clean_up, "[clean-up-is-owed] a policy that is gone made clean-up owed")?,
        }
        self.steps.note_owed_by(&attempt);
        if attempt.slot.is_none() && !attempt.policy.spec.hooks.before_rollout.contains(step) {
            self.steps.hooks.retain(|hook, _| hook.policy_uid != attempt.policy.uid || hook.slot.is_some());
        }
        if let Some(tried) = self.steps.owed.get_mut(&attempt.hook_id(step)) {
            *tried = Tried::Yes;
            self.reach_clean_up_milestones(&attempt.policy, step);
            self.reach_annotation_milestones(cluster, &attempt);
        }
        Ok(attempt)
    }

    fn reach_clean_up_milestones(&mut self, policy: &Policy, step: &Step) {
        self.reach("ran owed clean-up");
        if policy.deleting {
            self.reach("cleaned up for a deleted policy");
        }
        if !is_valid(policy) {
            self.reach("cleaned up for an invalid policy");
        }
        let hooks = &policy.spec.hooks;
        if !hooks.after_pod.contains(step) && !hooks.after_rollout.contains(step) {
            self.reach("ran clean-up edited away");
        }
    }

    /// Notes a clean-up for a turn that was given up, and whose pod has lost its request or gained a hold.
    fn reach_annotation_milestones(&mut self, cluster: &Cluster, attempt: &HookAttempt) {
        let turns = attempt.policy.status.turns.iter();
        let given_up = turns.filter(|turn| turn.phase == Some(Phase::CleaningUp));
        for turn in given_up.filter(|turn| attempt.slot.as_ref() == Some(&turn.slot)) {
            let pods = cluster.sets.iter().flat_map(|set| &set.pods);
            for pod in pods.filter(|pod| pod.view.uid == turn.pod_uid) {
                if turn.cause == Cause::Requested && pod.restart.is_none() {
                    self.reach("cleaned up after a withdrawn request");
                }
                if pod.hold.is_some() {
                    self.reach("cleaned up for a held pod");
                }
            }
        }
    }

    /// Judges a Job that is about to be created, given the attempts behind the Jobs that run or have succeeded.
    pub fn check_new_job<'a>(
        &self,
        attempt: &HookAttempt,
        mut not_failed: impl Iterator<Item = &'a HookAttempt>,
    ) -> Verdict {
        let is_duplicate = not_failed.any(|other| other.is_same_run(attempt));
        require(!is_duplicate, "[hook-runs-at-least-once] a second Job, and no failure")
    }

    /// Judges a write that adds or removes the finalizer.
    pub fn check_finalizer(&self, stored: &Policy, held: bool) -> Verdict {
        require(held == stored.status.owes_clean_up(), "[clean-up-is-owed] the finalizer does not match the status")
    }

    /// Judges a deleted policy that has just gone.
    pub fn check_policy_gone(&self, policy: &Policy) -> Verdict {
        self.steps.check_nothing_owed(policy, "the policy went")
    }

    /// Judges a cluster that has settled while every step passes. Only a rollout that means to go on may owe anything.
    pub fn check_cleaned_up(&self, cluster: &Cluster) -> Verdict {
        for policy in &cluster.policies {
            let owes = policy.status.owes_clean_up();
            require(policy.has_finalizer() == owes, "[clean-up-is-owed] the finalizer is not held just while owed")?;
            let a_turn_owes = policy.status.turns.iter().any(|turn| !turn.hooks.owed.is_empty());
            require(!a_turn_owes, "[clean-up-is-owed] the clean-up of a turn never runs")?;
            let goes_on = !policy.spec.paused && REASONS_TO_GO_ON.contains(&super::liveness::ready_reason(policy));
            require(goes_on || !owes, "[clean-up-is-owed] the clean-up of a rollout never runs")?;
        }
        for hook in self.steps.owed.keys() {
            let policy = cluster.policies.iter().find(|policy| policy.uid == hook.policy_uid);
            let is_remembered = policy.is_some_and(|policy| policy.status.owes_clean_up());
            require(is_remembered, "[clean-up-is-owed] clean-up was forgotten")?;
        }
        Ok(())
    }
}
