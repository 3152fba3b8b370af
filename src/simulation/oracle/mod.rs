//! Judges what the operator does by the rules in docs/safety.md.
//!
//! The world shows each request to the [`Oracle`]. A `check_` method fails if a rule is broken, and a `note_` method
//! only records a fact for later checks. A request is judged by the [`Truth`] at the live read that it rests on, and
//! by the [`PolicyRecord`] of what its policy has done before.
//!
//! [`safety`] judges removals and corrections, [`order`] and [`checkpoints`] judge when a turn begins, [`steps`] judges
//! roles, gates and hooks, and [`liveness`] judges a cluster that has settled.
//!
//! The oracle reads the planner's output but never calls the planner. It defines each word of the rules again in
//! [`truth`], so that a mistake in the planner can't hide itself.

mod checkpoints;
pub mod liveness;
mod order;
mod safety;
mod steps;
mod truth;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use self::order::{Progress, StatusWrite, is_under_way};
pub use self::steps::HookAttempt;
use self::steps::StepLog;
pub use self::truth::Truth;
use crate::api::{Phase, PolicyStatus, READY, RECONCILING, Removal, STALLED, Turn};
use crate::model::{Policy, SetView};
use crate::plan::Plan;
use crate::simulation::milestones::Milestones;
use crate::simulation::{Verdict, require};

/// All that the oracle remembers of one history. It survives each crash of the operator.
#[derive(Default)]
pub struct Oracle {
    /// The record of each policy, by its UID.
    records: BTreeMap<String, PolicyRecord>,
    steps: StepLog,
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
    progress: Progress,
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
        let progress = &mut record.progress;
        progress.note_status(write);
        // The turns that are under way go on before new ones begin.
        for turn in write.status.turns.iter().filter(|turn| !is_new(turn, policy)) {
            progress.note_planned_removal(write, turn);
        }
        for turn in write.status.turns.iter().filter(|turn| is_new(turn, policy)) {
            let (target, pod) =
                write.pod_of(turn).ok_or("[act-on-a-live-read] a turn began for a pod that was not read")?;
            let new = order::NewTurn { write, turn, target, pod };
            progress.check_new_turn(&new, &mut self.milestones)?;
            self.steps.check_new_turn(&new, progress, &mut self.milestones)?;
            progress.note_planned_removal(write, turn);
        }
        Ok(())
    }

    /// Judges a status that says Ready.
    pub fn check_ready(&self, policy: &Policy, truth: &Truth) -> Verdict {
        self.steps.check_nothing_owed(policy, "Ready")?;
        safety::check_ready(truth, &policy.uid)
    }

    /// Judges an eviction or deletion that is about to be sent.
    pub fn check_removal(&mut self, policy: &Policy, pod_uid: &str, by: Removal, truth: &Truth) -> Verdict {
        let reached = safety::check_removal(truth, &policy.uid, self.record_of(policy), pod_uid, by)?;
        self.milestones.extend(reached);
        Ok(())
    }

    /// Judges a correction of a set's `currentRevision` that is about to be sent.
    pub fn check_correction(&self, policy: &Policy, read: &SetView, truth: &Truth) -> Verdict {
        self.steps.check_nothing_owed_in_set(policy, &read.name, "corrected the status")?;
        safety::check_correction(truth, &policy.uid, read)
    }

    /// Records a removal that the API server has accepted.
    pub fn note_pod_removed(&mut self, policy: &Policy, pod_uid: &str, truth: &Truth) {
        if let Some((set, pod)) = truth.find_pod(pod_uid) {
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
