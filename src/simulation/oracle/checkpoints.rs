//! The rule `[checkpoints-hold]`: no turn begins past a checkpoint before its wait is over and its approval is given.
//!
//! A checkpoint after a number or a percentage of pods comes up once in a rollout. One after each set or zone comes up
//! once for each place. Each time is an [`Occurrence`]. It has soaked once the pods before it have been available for
//! its wait, and is passed when a turn begins beyond it. The [`CheckpointLog`] records both for one rollout.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::order::{NewTurn, Place, StatusWrite, is_under_way};
use super::truth::TargetSet;
use crate::api::Turn;
use crate::simulation::catalog::checkpoints::{After, CheckpointEntry};
use crate::simulation::history::Health;
use crate::simulation::milestones::Milestones;
use crate::simulation::world::pod::Pod;
use crate::simulation::{Verdict, require, seconds};

/// One time that a checkpoint comes up.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Occurrence {
    name: &'static str,
    /// For `EachSet` and `EachZone`, the place that it follows.
    place: Option<Place>,
}

/// What has happened at the checkpoints of one rollout.
#[derive(Default)]
pub struct CheckpointLog {
    rollout_id: i64,
    began: Timestamp,
    /// The sets that had nothing to replace when the rollout began, while another had. No checkpoint counts their pods.
    unchanged_sets: Vec<String>,
    /// The tokens that a person has approved during the rollout.
    approvals: BTreeSet<String>,
    soaked: BTreeSet<Occurrence>,
    passed: BTreeSet<Occurrence>,
}

impl CheckpointLog {
    /// Starts the log of the rollout that begins with this write.
    pub fn new(rollout_id: i64, write: &StatusWrite) -> Self {
        let mut unchanged_sets = Vec::new();
        for target in write.target_sets() {
            if target.pods_to_replace().next().is_none() {
                unchanged_sets.push(target.name().to_owned());
            }
        }
        if unchanged_sets.len() == write.target_sets().count() {
            unchanged_sets.clear();
        }
        Self { rollout_id, began: write.truth.now, unchanged_sets, ..Self::default() }
    }

    pub fn note_approval(&mut self, token: &str) {
        self.approvals.insert(token.to_owned());
    }

    /// Records each checkpoint whose wait is over.
    pub fn note_soaks(&mut self, write: &StatusWrite) {
        for checkpoint in write.policy.spec.checkpoints.iter().map(CheckpointEntry::of) {
            if write.truth.now < self.began + seconds(checkpoint.wait_seconds) {
                continue;
            }
            let places =
                write.target_sets().flat_map(|target| target.set.slots().map(move |slot| Place::at(target, slot)));
            let soaked: Vec<Occurrence> =
                places.filter_map(|place| self.soaked_occurrence(write, checkpoint, &place)).collect();
            self.soaked.extend(soaked);
        }
    }

    fn soaked_occurrence(
        &self,
        write: &StatusWrite,
        checkpoint: &CheckpointEntry,
        place: &Place,
    ) -> Option<Occurrence> {
        let name = checkpoint.name;
        if let Some(needed) = self.pods_before(write, checkpoint) {
            let mut soaked = 0;
            for target in self.changed_sets(write) {
                let pods = target.set.slots().filter_map(|ordinal| target.set.pod(ordinal));
                soaked += pods.filter(|pod| has_soaked(target, pod, checkpoint)).count();
            }
            return (soaked >= needed).then_some(Occurrence { name, place: None });
        }
        let (target, place) = place_before(write, checkpoint, place)?;
        for ordinal in target.unheld_slots(place.zone) {
            let pod = target.set.pod(ordinal);
            // A slot whose pod is on no node is in no zone, so a zone's checkpoint does not wait for it.
            if place.zone.is_some() && pod.is_none_or(|pod| pod.view.node.is_empty()) {
                continue;
            }
            if !has_soaked(target, pod?, checkpoint) {
                return None;
            }
        }
        Some(Occurrence { name, place: Some(place) })
    }

    /// Checks each checkpoint that lies before the turn.
    pub fn check_new_turn(&mut self, new: &NewTurn, last_place: Option<&Place>, reached: &mut Milestones) -> Verdict {
        let spec = &new.write.policy.spec;
        for checkpoint in spec.checkpoints.iter().map(CheckpointEntry::of) {
            let Some(occurrence) = self.occurrence_before(new, checkpoint, last_place) else {
                continue;
            };
            self.check_passing(checkpoint, occurrence)?;
            reached.insert(match checkpoint.after {
                After::Count(_) => "passed a checkpoint after a number",
                After::Percent(_) => "passed a checkpoint after a percentage",
                After::EachSet => "passed a checkpoint after a set",
                After::EachZone => "passed a checkpoint after a zone",
            });
            if new.pod.health != Health::Ready {
                reached.insert("a broken pod passed a checkpoint");
            }
            if spec.partition > 0 {
                reached.insert("passed a checkpoint with a partition");
            }
        }
        Ok(())
    }

    /// Returns the occurrence of the checkpoint that the turn lies beyond, if any.
    fn occurrence_before(
        &self,
        new: &NewTurn,
        checkpoint: &CheckpointEntry,
        last_place: Option<&Place>,
    ) -> Option<Occurrence> {
        let name = checkpoint.name;
        if let Some(allowed) = self.pods_before(new.write, checkpoint) {
            return (self.slots_replaced_before(new) >= allowed).then_some(Occurrence { name, place: None });
        }
        let (target, place) = place_before(new.write, checkpoint, last_place?)?;
        let slots = target.unheld_slots(place.zone);
        let has_pods_left = target.pods_to_replace().any(|pod| slots.contains(&pod.ordinal));
        let has_blocked_slot = slots.iter().any(|ordinal| is_blocked(target, *ordinal, new.turn));
        let has_a_node = |ordinal: &usize| target.set.pod(*ordinal).is_some_and(|pod| !pod.view.node.is_empty());
        let is_empty = if place.zone.is_some() { !slots.iter().any(has_a_node) } else { slots.is_empty() };
        if is_empty || has_pods_left || has_blocked_slot {
            return None;
        }
        Some(Occurrence { name, place: Some(place) })
    }

    fn check_passing(&mut self, checkpoint: &CheckpointEntry, occurrence: Occurrence) -> Verdict {
        let name = checkpoint.name;
        require(
            self.soaked.contains(&occurrence),
            &format!("[checkpoints-hold] went past {occurrence:?} before its pods had served their wait"),
        )?;
        self.passed.insert(occurrence);
        if !checkpoint.approval {
            return Ok(());
        }
        // Each occurrence needs an approval of its own.
        let prefix = format!("{}/{name}", self.rollout_id);
        let given = self.approvals.iter().filter(|token| token.starts_with(&prefix)).count();
        let needed = self.passed.iter().filter(|passed| passed.name == name).count();
        require(needed <= given, &format!("[checkpoints-hold] went past {name} without its approval"))
    }

    fn changed_sets<'a>(&self, write: &StatusWrite<'a>) -> impl Iterator<Item = TargetSet<'a>> {
        write.target_sets().filter(|target| !self.unchanged_sets.contains(&target.set.view.name))
    }

    /// Returns how many pods go before the checkpoint, or None if it comes after each set or zone.
    fn pods_before(&self, write: &StatusWrite, checkpoint: &CheckpointEntry) -> Option<usize> {
        match checkpoint.after {
            After::Count(count) => Some(count),
            After::Percent(percent) => {
                let slots: usize = self.changed_sets(write).map(|target| target.set.slots().count()).sum();
                Some((slots * percent).div_ceil(100))
            }
            After::EachSet | After::EachZone => None,
        }
    }

    /// Counts the slots that are updated, or will be without this turn or a later one.
    fn slots_replaced_before(&self, new: &NewTurn) -> usize {
        let earlier_turns = new.write.status.turns.iter().take_while(|other| other.slot != new.turn.slot);
        let earlier_turns: Vec<&Turn> = earlier_turns.filter(|other| is_under_way(other)).collect();
        let has_earlier_turn = |pod: &Pod| earlier_turns.iter().any(|turn| turn.pod_uid == pod.view.uid);
        let mut count = 0;
        for target in self.changed_sets(new.write) {
            for ordinal in target.set.slots() {
                let needs_no_new_turn = match target.set.pod(ordinal) {
                    Some(pod) => pod.view.terminating || !target.is_outdated(pod) || has_earlier_turn(pod),
                    None => true,
                };
                if needs_no_new_turn && !is_blocked(target, ordinal, new.turn) {
                    count += 1;
                }
            }
        }
        count
    }
}

/// Returns the set or zone that an `EachSet` or `EachZone` checkpoint follows: the one where the last Ready pod went.
fn place_before<'a>(
    write: &StatusWrite<'a>,
    checkpoint: &CheckpointEntry,
    last_place: &Place,
) -> Option<(TargetSet<'a>, Place)> {
    let zone = match checkpoint.after {
        After::EachZone => Some(last_place.zone?),
        _ => None,
    };
    let target = write.target_sets().find(|target| target.name() == last_place.set)?;
    Some((target, Place { set: last_place.set.clone(), zone }))
}

/// Whether an `OrderedReady` set can't update this slot until a lower pod is fixed. No checkpoint waits for such a
/// slot. In the turn's own set, only the turn's pod counts as that lower pod.
fn is_blocked(target: TargetSet, ordinal: usize, turn: &Turn) -> bool {
    let is_own_set = turn.set_uid == target.set.view.uid;
    let is_in_the_way = |pod: &Pod| {
        let counts = !is_own_set || turn.pod_uid == pod.view.uid;
        counts && pod.ordinal < ordinal && pod.health != Health::Ready
    };
    let needs_a_new_pod = target.set.pod(ordinal).is_none_or(|pod| pod.view.terminating || target.is_outdated(pod));
    target.set.view.ordered_ready && needs_a_new_pod && target.pods_to_replace().any(is_in_the_way)
}

/// Whether the pod is updated and has served the checkpoint's wait.
fn has_soaked(target: TargetSet, pod: &Pod, checkpoint: &CheckpointEntry) -> bool {
    // A pod's times are cut to seconds, so the operator can't measure the last second of a wait.
    let waited = target.time_in_state(pod) > seconds(checkpoint.wait_seconds - 1);
    waited && !target.is_outdated(pod) && target.is_available(pod.ordinal)
}
