//! The rules of docs/fleet.md on when a turn may begin: order, checkpoints and windows. Nothing here calls the planner.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::Truth;
use super::safety::TargetSet;
use crate::api::{Each, Phase, PolicyStatus, READY, Turn};
use crate::model::Policy;
use crate::plan::Action;
use crate::simulation::history::Health;
use crate::simulation::timetable::{self, After, CheckpointEntry, Opening};
use crate::simulation::world::pod::Pod;
use crate::simulation::{Verdict, require, seconds};

/// Where a Ready pod was removed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    set: String,
    /// None without a `topologyKey`.
    zone: Option<Result<char, usize>>,
}

impl Place {
    fn of(target: &TargetSet, pod: &Pod) -> Self {
        let zone = target.policy.spec.topology_key.as_ref().map(|_| target.set.zone(pod.ordinal));
        Self { set: target.set.view.name.clone(), zone }
    }
}

/// A checkpoint's name, and for `EachSet` and `EachZone` the place that it follows.
type CheckpointKey = (&'static str, Option<Place>);

/// How far one policy has come.
#[derive(Default)]
pub struct Progress {
    /// The revisions at which it was last Ready.
    settled: Vec<String>,
    /// It outlasts a rollout that is cut short.
    last_place: Option<Place>,
    rollout: Rollout,
}

#[derive(Default)]
struct Rollout {
    id: i64,
    revisions: Vec<String>,
    began: Timestamp,
    /// The sets that had nothing to replace then, while another had.
    untouched: Vec<String>,
    /// A Ready pod has been removed in it.
    has_moved: bool,
    /// What a person has approved while it was under way.
    approvals: BTreeSet<String>,
    /// Those whose pods have been available for their wait.
    soaked: BTreeSet<CheckpointKey>,
    /// Those that a turn has gone past.
    crossed: BTreeSet<CheckpointKey>,
}

/// A status that is about to replace that of `policy`, and the truth that it rests on.
pub struct StatusWrite<'a> {
    pub policy: &'a Policy,
    pub status: &'a PolicyStatus,
    pub actions: &'a [Action],
    pub truth: &'a Truth,
}

pub fn is_under_way(turn: &Turn) -> bool {
    turn.phase != Some(Phase::CleaningUp)
}

impl<'a> StatusWrite<'a> {
    fn target_sets(&self) -> impl Iterator<Item = TargetSet<'a>> + Clone {
        self.truth.target_sets(self.policy)
    }

    fn revisions(&self) -> Vec<String> {
        self.target_sets().map(|target| target.set.view.update_revision.clone()).collect()
    }

    pub fn subject(&self, turn: &Turn) -> Option<(TargetSet<'a>, &'a Pod)> {
        let (set, pod) = self.truth.pod(&turn.pod_uid)?;
        Some((TargetSet { truth: self.truth, policy: self.policy, set }, pod))
    }

    /// The Ready pods of a set whose turn has yet to begin.
    fn waiting(&self, target: &TargetSet<'a>) -> Vec<&'a Pod> {
        let begun = |pod: &Pod| self.status.turns.iter().any(|turn| turn.pod_uid == pod.view.uid && is_under_way(turn));
        left_to_replace(target).filter(|pod| pod.health == Health::Ready && !begun(pod)).collect()
    }

    fn untouched(&self) -> Vec<String> {
        let idle = self.target_sets().filter(|target| left_to_replace(target).next().is_none());
        let names: Vec<String> = idle.map(|target| target.set.view.name.clone()).collect();
        if names.len() < self.target_sets().count() { names } else { Vec::new() }
    }

    fn changed(&self, rollout: &Rollout) -> impl Iterator<Item = TargetSet<'a>> {
        self.target_sets().filter(|target| !rollout.untouched.contains(&target.set.view.name))
    }

    /// The slots that are updated, or will be without this turn or a later one.
    fn replaced_before(&self, rollout: &Rollout, turn: &Turn) -> usize {
        let earlier = self.status.turns.iter().take_while(|other| other.slot != turn.slot);
        let earlier: Vec<&str> = earlier.filter(|other| is_under_way(other)).map(|other| &*other.pod_uid).collect();
        let replaced = |target: &TargetSet, ordinal: usize| {
            let goes = |pod: &Pod| pod.view.terminating || !target.outdated(pod) || earlier.contains(&&*pod.view.uid);
            target.set.pod(ordinal).is_none_or(goes) && !is_stuck(target, ordinal, turn)
        };
        self.changed(rollout)
            .map(|target| target.set.slots().filter(|ordinal| replaced(&target, *ordinal)).count())
            .sum()
    }

    fn pods_before(&self, rollout: &Rollout, checkpoint: &CheckpointEntry) -> Option<usize> {
        let slots: usize = self.changed(rollout).map(|target| target.set.slots().count()).sum();
        match checkpoint.after {
            After::Count(count) => Some(count),
            After::Percent(percent) => Some((slots * percent).div_ceil(100)),
            After::EachSet | After::EachZone => None,
        }
    }
}

fn left_to_replace<'a>(target: &TargetSet<'a>) -> impl Iterator<Item = &'a Pod> {
    let due = |pod: &&Pod| target.set.has_slot(pod.ordinal) && target.outdated(pod) && !target.held(pod);
    target.set.pods.iter().filter(due).filter(|pod| !pod.view.terminating)
}

/// No checkpoint waits for a slot that an `OrderedReady` set can't update before a lower pod is mended. In the turn's
/// own set, that must be the turn's pod.
fn is_stuck(target: &TargetSet, ordinal: usize, turn: &Turn) -> bool {
    let is_in_the_way = |pod: &Pod| {
        let counts = turn.set_uid != target.set.view.uid || turn.pod_uid == pod.view.uid;
        counts && pod.ordinal < ordinal && pod.health != Health::Ready
    };
    target.set.view.ordered_ready
        && target.set.pod(ordinal).is_none_or(|pod| pod.view.terminating || target.outdated(pod))
        && left_to_replace(target).any(is_in_the_way)
}

/// A pod's times are cut to seconds, so the last second of a wait can't be told.
fn has_soaked(target: &TargetSet, pod: &Pod, checkpoint: &CheckpointEntry) -> bool {
    !target.outdated(pod) && target.available(pod.ordinal) && target.age(pod) > seconds(checkpoint.wait_seconds - 1)
}

impl Progress {
    pub fn approve(&mut self, token: &str) {
        self.rollout.approvals.insert(token.to_owned());
    }

    /// Before the turns that begin are judged. Returns whether a new rollout begins.
    pub fn follow(&mut self, write: &StatusWrite) -> bool {
        let id = write.status.rollout.as_ref().map_or(0, |rollout| rollout.id);
        let begins = id != self.rollout.id;
        if begins {
            let (revisions, untouched) = (write.revisions(), write.untouched());
            self.rollout = Rollout { id, revisions, untouched, began: write.truth.now, ..Rollout::default() };
        }
        if write.status.holds(READY) {
            (self.settled, self.last_place) = (write.revisions(), None);
        }
        self.note_soaks(write);
        begins
    }

    /// Once a turn has been judged.
    pub fn note_removal(&mut self, write: &StatusWrite, turn: &Turn) {
        let planned = |action: &Action| matches!(action, Action::Remove(removal) if removal.pod.uid == turn.pod_uid && !removal.broken);
        if let Some((target, pod)) = write.subject(turn).filter(|_| write.actions.iter().any(planned)) {
            (self.last_place, self.rollout.has_moved) = (Some(Place::of(&target, pod)), true);
        }
    }

    /// The set or zone that this checkpoint follows, and its slots.
    fn last_set_or_zone<'a>(
        &self,
        write: &StatusWrite<'a>,
        checkpoint: &CheckpointEntry,
    ) -> Option<(Place, TargetSet<'a>, Vec<usize>)> {
        let last = self.last_place.as_ref()?;
        let zone = if checkpoint.after == After::EachZone { Some(last.zone?) } else { None };
        let target = write.target_sets().find(|target| target.set.view.name == last.set)?;
        let unheld = target.set.slots().skip(write.policy.spec.partition as usize);
        let slots = unheld.filter(|ordinal| zone.is_none_or(|zone| target.set.zone(*ordinal) == zone)).collect();
        Some((Place { set: last.set.clone(), zone }, target, slots))
    }

    fn note_soaks(&mut self, write: &StatusWrite) {
        for checkpoint in write.policy.spec.checkpoints.iter().map(timetable::entry_of) {
            let key = match write.pods_before(&self.rollout, checkpoint) {
                Some(needed) => {
                    let soaked = |target: TargetSet| {
                        let slotted = target.set.slots().filter_map(|ordinal| target.set.pod(ordinal));
                        slotted.filter(|pod| has_soaked(&target, pod, checkpoint)).count()
                    };
                    (write.changed(&self.rollout).map(soaked).sum::<usize>() >= needed)
                        .then_some((checkpoint.name, None))
                }
                None => self.last_set_or_zone(write, checkpoint).and_then(|(place, target, slots)| {
                    // What is on no node is in no zone.
                    let in_no_zone =
                        |pod: Option<&Pod>| place.zone.is_some() && pod.is_none_or(|pod| pod.view.node.is_empty());
                    let mut pods = slots.iter().map(|ordinal| target.set.pod(*ordinal)).filter(|pod| !in_no_zone(*pod));
                    let soaked = pods.all(|pod| pod.is_some_and(|pod| has_soaked(&target, pod, checkpoint)));
                    soaked.then(|| (checkpoint.name, Some(place.clone())))
                }),
            };
            let long_enough = write.truth.now >= self.rollout.began + seconds(checkpoint.wait_seconds);
            self.rollout.soaked.extend(key.filter(|_| long_enough));
        }
    }

    /// Returns what is remarkable about a turn that begins by the rules.
    pub fn turn_begins(&mut self, write: &StatusWrite, turn: &Turn) -> Result<Vec<&'static str>, String> {
        let (target, pod) = write.subject(turn).ok_or("a turn began for a pod that was not read")?;
        require(self.rollout.revisions == write.revisions(), "[checkpoints-hold] a new revision is not a new rollout")?;
        let mut milestones = Vec::new();
        if pod.health == Health::Ready {
            milestones.extend(self.in_order(write, &target, pod)?);
        } else if write.policy.status.turns.iter().any(|open| open.slot == turn.slot && is_under_way(open)) {
            // The policy's own failed replacement: its turn has begun, and is finished.
            let closed = Opening::of(&write.policy.spec).is_some_and(|it| it.open_until(write.truth.now).is_none());
            return Ok(closed.then_some("mended a failed replacement outside a window").into_iter().collect());
        }
        if let Some(opening) = Opening::of(&write.policy.spec) {
            require(opening.open_until(write.truth.now).is_some(), "[windows-hold] a turn began outside a window")?;
            milestones.push("a turn began in a window");
        }
        for checkpoint in write.policy.spec.checkpoints.iter().map(timetable::entry_of) {
            if self.settled == self.rollout.revisions {
                milestones.push("went back past a checkpoint");
            } else if let Some(key) = self.checkpoint_before(write, turn, checkpoint) {
                self.cross(checkpoint, key)?;
                milestones.push(match checkpoint.after {
                    After::Count(_) => "passed a checkpoint after a number",
                    After::Percent(_) => "passed a checkpoint after a percentage",
                    After::EachSet => "passed a checkpoint after a set",
                    After::EachZone => "passed a checkpoint after a zone",
                });
                milestones.extend((pod.health != Health::Ready).then_some("a broken pod passed a checkpoint"));
                milestones.extend((write.policy.spec.partition > 0).then_some("passed a checkpoint with a partition"));
            }
        }
        Ok(milestones)
    }

    fn checkpoint_before(
        &self,
        write: &StatusWrite,
        turn: &Turn,
        checkpoint: &CheckpointEntry,
    ) -> Option<CheckpointKey> {
        match write.pods_before(&self.rollout, checkpoint) {
            Some(allowed) => (write.replaced_before(&self.rollout, turn) >= allowed).then_some((checkpoint.name, None)),
            None => {
                let (place, target, slots) = self.last_set_or_zone(write, checkpoint)?;
                let unfinished = left_to_replace(&target).any(|pod| slots.contains(&pod.ordinal))
                    || slots.iter().any(|ordinal| is_stuck(&target, *ordinal, turn));
                (!unfinished).then_some((checkpoint.name, Some(place)))
            }
        }
    }

    fn cross(&mut self, checkpoint: &CheckpointEntry, key: CheckpointKey) -> Verdict {
        let Rollout { id, approvals, soaked, crossed, .. } = &mut self.rollout;
        require(
            soaked.contains(&key),
            &format!("[checkpoints-hold] went past {key:?} before its pods had served their wait"),
        )?;
        crossed.insert(key);
        let prefix = format!("{id}/{}", checkpoint.name);
        let given = approvals.iter().filter(|token| token.starts_with(&prefix)).count();
        let used = crossed.iter().filter(|(name, _)| *name == checkpoint.name).count();
        require(
            !checkpoint.approval || used <= given,
            &format!("[checkpoints-hold] went past {} without its approval", checkpoint.name),
        )
    }

    /// A set or zone that has begun is finished first. Then comes `setOrder`, and then the name.
    fn in_order(&self, write: &StatusWrite, target: &TargetSet, pod: &Pod) -> Result<Vec<&'static str>, String> {
        let (here, listed) = (Place::of(target, pod), &write.policy.spec.set_order);
        let rank = |name: &String| {
            let begun = self.last_place.as_ref().is_some_and(|last| last.set == *name);
            (!begun, listed.iter().position(|listed| listed == name).unwrap_or(usize::MAX), name.clone())
        };
        let mut milestones = Vec::new();
        for other in
            write.target_sets().filter(|other| other.set.view.name != here.set && !write.waiting(other).is_empty())
        {
            require(rank(&here.set) < rank(&other.set.view.name), "[one-set-at-a-time] a set went out of its order")?;
            milestones.extend((other.set.view.name < here.set).then_some("a set went before one of an earlier name"));
        }
        if let Some(last) = self.last_place.as_ref().filter(|last| last.set == here.set && **last != here) {
            let left_behind = write.waiting(target).iter().any(|other| Place::of(target, other) == *last);
            require(!left_behind, "[one-zone-at-a-time] a zone was left unfinished")?;
        }
        Ok(milestones)
    }

    /// Whether a gate is due before this pod.
    pub fn is_first_of(&self, each: Option<Each>, target: &TargetSet, pod: &Pod) -> bool {
        let (here, last) = (Place::of(target, pod), self.last_place.as_ref().filter(|_| self.rollout.has_moved));
        match each {
            Some(Each::Set) => last.is_none_or(|last| last.set != here.set),
            Some(Each::Zone) => last != Some(&here),
            Some(Each::Pod) | None => true,
        }
    }

    /// Whether this pod's zone has begun, and so is finished first whatever roles it holds.
    pub fn is_in_zone_under_way(&self, target: &TargetSet, pod: &Pod) -> bool {
        self.last_place.as_ref().is_some_and(|last| last.zone.is_some() && *last == Place::of(target, pod))
    }
}
