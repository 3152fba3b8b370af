//! Judges what the operator does by the rules in docs/safety.md.
//!
//! The world shows each request to the [`Oracle`]. A `check_` method fails if a rule is broken, and a `note_` method
//! only records a fact for later checks. A request is judged by the [`Truth`] at the live read that it rests on, and
//! by the [`PolicyRecord`] of what its policy has done before.
//!
//! [`safety`] judges removals, with the help of [`broken`], and [`status`] judges corrections. [`order`] and
//! [`checkpoints`] judge when a turn begins, [`steps`] judges roles, gates and hooks, [`restarts`] judges the turn of a
//! requested pod, and [`liveness`] judges a cluster that has settled.
//!
//! The history of a replicated store is judged by none of these, but by [`harm`] and its [`owner`].
//! [`disruptions`] adds what they ask of drains and scale-downs, and [`contents`] what they ask of a Secret.
//!
//! The oracle reads the planner's output but never calls the planner. It defines each word of the rules again in
//! [`truth`], so that a mistake in the planner can't hide itself.

mod broken;
mod checkpoints;
mod contents;
pub mod disruptions;
pub mod harm;
pub mod liveness;
mod order;
pub mod owner;
mod refusals;
mod restarts;
mod safety;
mod status;
mod steps;
mod truth;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use self::contents::Contents;
use self::order::{Progress, StatusWrite, is_under_way};
use self::refusals::Refusals;
use self::restarts::RestartLog;
pub use self::steps::HookAttempt;
use self::steps::StepLog;
use self::truth::TargetSet;
pub use self::truth::Truth;
use crate::api::{Cause, Mode, Phase, PolicyStatus, READY, RECONCILING, Removal, STALLED, Turn};
use crate::model::{Policy, SetView};
use crate::plan::Plan;
use crate::simulation::history::RestartValue;
use crate::simulation::milestones::Milestones;
use crate::simulation::{Verdict, require};

/// All that the oracle remembers of one history. It survives each crash of the operator.
#[derive(Default)]
pub struct Oracle {
    /// The record of each policy, by its UID.
    records: BTreeMap<String, PolicyRecord>,
    steps: StepLog,
    pub refusals: Refusals,
    pub contents: Contents,
    pub milestones: Milestones,
}

/// What one policy has done.
#[derive(Default)]
struct PolicyRecord {
    /// The pods for which it has stored a turn.
    turns: Vec<RecordedTurn>,
    /// The removals that count towards `[no-replacement-loop]`.
    removals: Vec<RecordedRemoval>,
    /// The UIDs of the pods whose present turn has had before-hooks, which may be why they are unready.
    prepared: BTreeSet<String>,
    /// The UIDs of the pods whose removal the stored status records.
    on_record: BTreeSet<String>,
    progress: Progress,
    restarts: RestartLog,
}

struct RecordedTurn {
    slot: String,
    pod_serial: usize,
}

struct RecordedRemoval {
    slot: String,
    /// The generation of the set at the live read.
    generation: i64,
}

impl PolicyRecord {
    fn note_turns(&mut self, status: &PolicyStatus, truth: Option<&Truth>) {
        for turn in &status.turns {
            if let Some((set, pod)) = truth.and_then(|truth| truth.find_pod(&turn.pod_uid)) {
                self.turns.push(RecordedTurn { slot: set.slot_name(pod.ordinal), pod_serial: pod.serial });
            }
            if turn.phase == Some(Phase::Preparing) {
                self.prepared.insert(turn.pod_uid.clone());
            }
        }
        self.prepared.retain(|uid| status.turns.iter().any(|turn| turn.pod_uid == *uid));
        let removing = status.turns.iter().filter(|turn| turn.phase.is_none());
        self.on_record = removing.map(|turn| turn.pod_uid.clone()).collect();
    }
}

impl Oracle {
    /// Records that the history has reached a milestone.
    pub fn reach(&mut self, milestone: &'static str) {
        self.milestones.insert(milestone);
    }

    fn record_of(&mut self, policy: &Policy) -> &mut PolicyRecord {
        self.records.entry(policy.uid.clone()).or_default()
    }

    /// Judges a status that is about to replace that of `read`. `truth` is None if it rests on no live read.
    pub fn check_status(&mut self, read: &Policy, plan: &Plan, truth: Option<&Truth>, now: Timestamp) -> Verdict {
        let status = &plan.status;
        let true_conditions = [READY, RECONCILING, STALLED].into_iter().filter(|kind| status.holds(kind));
        require(true_conditions.count() == 1, "[no-silent-wait] not exactly one condition holds")?;
        if status.holds(READY) && read.spec.mode == Mode::Manage {
            let restarts = &self.record_of(read).restarts;
            let is_restarting = status.turns.iter().any(|turn| restarts.began_as_restart(&turn.pod_uid));
            require(!is_restarting, "[restart-once] Ready, but the turn of a restart is open")?;
        }
        self.steps.check_dropped_clean_up(read, status, truth, now)?;
        match truth {
            Some(truth) => self.check_turns(&StatusWrite { policy: read, status, actions: &plan.actions, truth })?,
            None => {
                let begins_a_turn = status.turns.iter().any(|turn| is_new(turn, read));
                require(!begins_a_turn, "[act-on-a-live-read] a turn began without a live read")?;
            }
        }
        self.record_of(read).note_turns(status, truth);
        Ok(())
    }

    fn check_turns(&mut self, write: &StatusWrite) -> Verdict {
        let policy = write.policy;
        let record = self.records.entry(policy.uid.clone()).or_default();
        // [no-replacement-loop] With a selector, a new revision of any set starts the count again for all of them.
        if record.progress.is_new_rollout(write.status) && policy.spec.selector.is_some() {
            record.removals.clear();
        }
        record.progress.note_status(write);
        record.restarts.check_hooks(write, &self.steps, &mut self.milestones)?;
        // The turns that are under way go on before new ones begin.
        for turn in write.status.turns.iter().filter(|turn| !is_new(turn, policy)) {
            if turn.cause == Cause::Outdated {
                record.progress.note_planned_removal(write, turn);
            }
        }
        for turn in write.status.turns.iter().filter(|turn| is_new(turn, policy)) {
            let (target, pod) =
                write.pod_of(turn).ok_or("[act-on-a-live-read] a turn began for a pod that was not read")?;
            require(!target.is_held(pod), "[held-pods-stay] a turn began for a held pod")?;
            let new = order::NewTurn { write, turn, target, pod };
            record.restarts.note_new_turn(&new);
            if target.is_requested(pod) {
                restarts::check_new_turn(&new, record, &self.steps, &mut self.milestones)?;
                continue;
            }
            if target.is_updated_and_left_unready(pod) {
                self.milestones.insert("replaced an updated pod that hooks had left unready");
                continue;
            }
            require(
                target.is_outdated(pod),
                "[removal-needs-a-cause] a turn began for an updated pod with no request",
            )?;
            restarts::check_requests_go_first(&new)?;
            record.progress.check_new_turn(&new, &mut self.milestones)?;
            self.steps.check_new_turn(&new, &record.progress, &mut self.milestones)?;
            record.progress.note_planned_removal(write, turn);
        }
        Ok(())
    }

    /// Judges a status that says Ready.
    pub fn check_ready(&mut self, policy: &Policy, truth: &Truth) -> Verdict {
        self.steps.check_nothing_owed(policy, "Ready")?;
        let mut pods = truth.target_sets(policy).flat_map(TargetSet::pods_in_slots);
        if policy.spec.mode == Mode::Manage && pods.any(|pod| pod.restart == Some(RestartValue::Unknown)) {
            self.reach("Ready with an unknown request");
        }
        status::check_ready(truth, &policy.uid)
    }

    /// Judges an eviction or deletion that is about to be sent.
    pub fn check_removal(&mut self, policy: &Policy, pod_uid: &str, by: Removal, truth: &Truth) -> Verdict {
        let record = self.record_of(policy);
        let reached = safety::check_removal(truth, &policy.uid, record, pod_uid, by)?;
        let is_on_record = record.on_record.contains(pod_uid);
        require(is_on_record, "[status-before-action] removed a pod before its removal was on record")?;
        // Each removal of a plan takes those before it as done, and the order of the pods rests on that.
        require(!truth.has_failed_removal, "[act-on-a-live-read] removed a pod after an earlier removal had failed")?;
        self.milestones.extend(reached);
        Ok(())
    }

    /// Judges a correction of a set's `currentRevision` that is about to be sent.
    pub fn check_correction(&self, policy: &Policy, read: &SetView, truth: &Truth) -> Verdict {
        self.steps.check_nothing_owed_in_set(policy, &read.name, "corrected the status")?;
        status::check_correction(truth, &policy.uid, read)
    }

    /// Records a removal that the API server has accepted. A restart does not count towards a replacement loop.
    pub fn note_pod_removed(&mut self, policy: &Policy, pod_uid: &str, truth: &Truth) {
        if let Some((set, pod)) = truth.find_pod(pod_uid)
            && !(TargetSet { truth, policy, set }).is_requested(pod)
        {
            let removal = RecordedRemoval { slot: set.slot_name(pod.ordinal), generation: set.view.generation };
            self.record_of(policy).removals.push(removal);
        }
    }

    /// Starts the count of `[no-replacement-loop]` again in every slot.
    pub fn forget_removals(&mut self) {
        for record in self.records.values_mut() {
            record.removals.clear();
        }
    }

    /// Starts the count of `[no-replacement-loop]` again in one slot.
    pub fn forget_removals_in(&mut self, slot: &str) {
        for record in self.records.values_mut() {
            record.removals.retain(|removal| removal.slot != slot);
        }
    }

    /// Records that a person has approved the checkpoint that the policy waits at.
    pub fn note_approval(&mut self, policy: &Policy, token: &str) {
        self.record_of(policy).progress.checkpoints.note_approval(token);
    }
}

/// Whether a turn begins with this write: it is under way for a pod, and was not in the stored status.
fn is_new(turn: &Turn, stored: &Policy) -> bool {
    let was_under_way = stored.status.turns.iter().any(|old| is_under_way(old) && old.pod_uid == turn.pod_uid);
    is_under_way(turn) && !turn.pod_uid.is_empty() && !was_under_way
}
