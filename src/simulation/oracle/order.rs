//! The rules of docs/fleet.md on when a turn may begin: the order of sets and zones, windows and checkpoints.
//!
//! A turn begins with the [`StatusWrite`] that first stores it, and is then judged as a [`NewTurn`]. The oracle follows
//! each policy's [`Progress`] from write to write, above all the [`Place`] where it last removed a Ready pod.

use super::checkpoints::CheckpointLog;
use super::truth::{TargetSet, Truth};
use crate::api::{Each, Phase, PolicyStatus, READY, Turn};
use crate::model::Policy;
use crate::plan::Action;
use crate::simulation::catalog::windows::WindowEntry;
use crate::simulation::history::Health;
use crate::simulation::milestones::Milestones;
use crate::simulation::world::nodes::Zone;
use crate::simulation::world::pod::Pod;
use crate::simulation::{Verdict, require};

/// A set, or one zone of a set.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub set: String,
    /// None stands for the whole set.
    pub zone: Option<Zone>,
}

impl Place {
    fn of(target: TargetSet, pod: &Pod) -> Self {
        Self::at(target, pod.ordinal)
    }

    /// Returns the place of a slot. It has a zone only if the policy has a `topologyKey`.
    pub fn at(target: TargetSet, ordinal: usize) -> Self {
        let has_zones = target.policy.spec.topology_key.is_some();
        Self { set: target.name().to_owned(), zone: has_zones.then(|| target.set.zone(ordinal)) }
    }
}

/// A status that is about to replace that of `policy`, the actions planned with it, and the truth that it rests on.
pub struct StatusWrite<'a> {
    pub policy: &'a Policy,
    pub status: &'a PolicyStatus,
    pub actions: &'a [Action],
    pub truth: &'a Truth,
}

/// A turn that begins with a write, and the pod that it is for.
pub struct NewTurn<'a> {
    pub write: &'a StatusWrite<'a>,
    pub turn: &'a Turn,
    pub target: TargetSet<'a>,
    pub pod: &'a Pod,
}

/// Whether a turn has more left to do than its clean-up.
pub fn is_under_way(turn: &Turn) -> bool {
    turn.phase != Some(Phase::CleaningUp)
}

impl<'a> StatusWrite<'a> {
    pub fn target_sets(&self) -> impl Iterator<Item = TargetSet<'a>> {
        self.truth.target_sets(self.policy)
    }

    /// Returns the pod that a turn is for, and its set.
    pub fn pod_of(&self, turn: &Turn) -> Option<(TargetSet<'a>, &'a Pod)> {
        let (set, pod) = self.truth.find_pod(&turn.pod_uid)?;
        Some((TargetSet { truth: self.truth, policy: self.policy, set }, pod))
    }

    fn update_revisions(&self) -> Vec<String> {
        self.target_sets().map(|target| target.set.view.update_revision.clone()).collect()
    }

    /// Returns the Ready pods of a set whose turn has yet to begin.
    fn waiting_pods(&self, target: TargetSet<'a>) -> Vec<&'a Pod> {
        let turns = &self.status.turns;
        let has_begun = |pod: &Pod| turns.iter().any(|turn| turn.pod_uid == pod.view.uid && is_under_way(turn));
        target.pods_to_replace().filter(|pod| pod.health == Health::Ready && !has_begun(pod)).collect()
    }

    /// An impaired pod goes out of line, and does not take the rollout to its set or zone. Where a pod only may be
    /// impaired, the status says which it was.
    fn moves_on(&self, target: TargetSet, pod: &Pod) -> bool {
        if pod.health == Health::Ready && !pod.may_be_impaired() {
            return true;
        }
        let Some(rollout) = self.status.rollout.as_ref().filter(|rollout| !rollout.inherited) else { return false };
        let is_its_zone = |zone: &String| match target.set.zone(pod.ordinal) {
            Zone::Labelled(label) => *zone == label.to_string(),
            Zone::Unknown(_) => *zone == target.set.slot_name(pod.ordinal),
        };
        rollout.last_set.as_deref() == Some(target.name()) && rollout.last_zone.as_ref().is_none_or(is_its_zone)
    }

    /// Whether the plan removes the turn's pod by the rules for a Ready pod.
    fn removes_as_ready(&self, turn: &Turn) -> bool {
        self.actions.iter().any(|action| match action {
            Action::Remove(removal) => removal.pod.uid == turn.pod_uid && !removal.broken,
            _ => false,
        })
    }
}

impl NewTurn<'_> {
    fn place(&self) -> Place {
        Place::of(self.target, self.pod)
    }

    /// Whether the pod waits in line: it is whole, and no earlier turn has left it half-way.
    pub fn keeps_the_order(&self) -> bool {
        self.pod.health == Health::Ready && !self.pod.may_be_impaired() && !self.continues_stored_turn()
    }

    /// Whether the stored status has a turn under way in the same slot, whose replacement is this pod.
    pub fn continues_stored_turn(&self) -> bool {
        let stored = &self.write.policy.status.turns;
        stored.iter().any(|old| old.slot == self.turn.slot && is_under_way(old))
    }
}

/// How far one policy has come.
#[derive(Default)]
pub struct Progress {
    /// The revisions of its sets when it was last Ready.
    ready_revisions: Vec<String>,
    /// Where it last removed a Ready pod. This outlasts a rollout that is cut short by the next.
    last_place: Option<Place>,
    rollout_id: i64,
    /// The revisions of its sets when the present rollout began.
    rollout_revisions: Vec<String>,
    /// Whether it has removed a Ready pod in the present rollout.
    rollout_has_removed: bool,
    pub checkpoints: CheckpointLog,
}

fn rollout_id(status: &PolicyStatus) -> i64 {
    status.rollout.as_ref().map_or(0, |rollout| rollout.id)
}

impl Progress {
    pub fn is_new_rollout(&self, status: &PolicyStatus) -> bool {
        rollout_id(status) != self.rollout_id
    }

    /// Takes in a write. Call it before the turns that begin with the write are judged.
    pub fn note_status(&mut self, write: &StatusWrite) {
        if self.is_new_rollout(write.status) {
            self.rollout_id = rollout_id(write.status);
            self.rollout_revisions = write.update_revisions();
            self.rollout_has_removed = false;
            self.checkpoints = CheckpointLog::new(self.rollout_id, write);
        }
        if write.status.holds(READY) {
            self.ready_revisions = write.update_revisions();
            self.last_place = None;
        }
        self.checkpoints.note_soaks(write);
    }

    /// Moves on to the turn's place if its pod is about to be removed. Call it after the turn has been judged,
    /// and not for a restart.
    pub fn note_planned_removal(&mut self, write: &StatusWrite, turn: &Turn) {
        if write.removes_as_ready(turn)
            && let Some((target, pod)) = write.pod_of(turn)
            && write.moves_on(target, pod)
        {
            self.last_place = Some(Place::of(target, pod));
            self.rollout_has_removed = true;
        }
    }

    /// Checks that the order, the window and the checkpoints let a turn begin.
    pub fn check_new_turn(&mut self, new: &NewTurn, reached: &mut Milestones) -> Verdict {
        let spec = &new.write.policy.spec;
        let window = WindowEntry::of(spec);
        let window_is_closed = window.is_some_and(|window| window.is_closed(new.write.truth.now));
        let same_revisions = self.rollout_revisions == new.write.update_revisions();
        require(same_revisions, "[checkpoints-hold] a new revision is not a new rollout")?;

        if new.keeps_the_order() {
            self.check_set_order(new, reached)?;
            self.check_zone_order(new)?;
        }
        if !new.pod.serves() && new.continues_stored_turn() {
            // The policy's own replacement has failed. A turn that has begun is finished, so nothing holds this one.
            if window_is_closed {
                reached.insert("mended a failed replacement outside a window");
            }
            return Ok(());
        }
        if new.pod.health != Health::Ready && new.turn.broken && self.is_abandoned(new) {
            reached.insert("a broken pod of an abandoned revision went at once");
            return Ok(());
        }

        require(!window_is_closed || new.pod.may_be_left_unready(), "[windows-hold] a turn began outside a window")?;
        if window.is_some() {
            reached.insert("a turn began in a window");
        }

        // No checkpoint holds a rollout back to the revisions at which the policy was last Ready.
        if self.ready_revisions == self.rollout_revisions {
            if !spec.checkpoints.is_empty() {
                reached.insert("went back past a checkpoint");
            }
            return Ok(());
        }
        self.checkpoints.check_new_turn(new, self.last_place.as_ref(), reached)
    }

    /// Whether the pod's revision came after the one that its set last settled on.
    fn is_abandoned(&self, new: &NewTurn) -> bool {
        let set = new.target.set;
        let oldest = set.pods.iter().min_by_key(|pod| pod.serial).map(|pod| &pod.view.revision);
        let settled = match set.is_daemon_set() {
            true => self.ready_revisions.first().or(oldest),
            false => Some(&set.view.current_revision),
        };
        settled != Some(&new.pod.view.revision)
    }

    /// A set that has begun is finished first. Then `setOrder` decides, and then the name.
    fn check_set_order(&self, new: &NewTurn, reached: &mut Milestones) -> Verdict {
        let set_order = &new.write.policy.spec.set_order;
        let rank = |name: &str| {
            let has_begun = self.last_place.as_ref().is_some_and(|last| last.set == name);
            let position = set_order.iter().position(|listed| listed == name).unwrap_or(usize::MAX);
            (!has_begun, position, name.to_owned())
        };
        let own_name = new.target.name();
        for other in new.write.target_sets() {
            if other.name() == own_name || new.write.waiting_pods(other).is_empty() {
                continue;
            }
            require(rank(own_name) < rank(other.name()), "[one-set-at-a-time] a set went out of its order")?;
            if other.name() < own_name {
                reached.insert("a set went before one of an earlier name");
            }
        }
        Ok(())
    }

    /// Within a set, a zone that has begun is finished first.
    fn check_zone_order(&self, new: &NewTurn) -> Verdict {
        let Some(last) = &self.last_place else {
            return Ok(());
        };
        let here = new.place();
        if last.set != here.set || *last == here {
            return Ok(());
        }
        let waiting = new.write.waiting_pods(new.target);
        let left_behind = waiting.iter().any(|pod| Place::of(new.target, pod) == *last);
        require(!left_behind, "[one-zone-at-a-time] a zone was left unfinished")
    }

    /// Whether the turn lies in another set or zone than the one that the rollout is in.
    pub fn is_elsewhere(&self, new: &NewTurn) -> bool {
        self.last_place.as_ref().is_some_and(|last| *last != new.place())
    }

    /// Whether a gate with this `each` is due before the turn.
    pub fn is_gate_due(&self, each: Option<Each>, new: &NewTurn) -> bool {
        // Every gate is due before the first pod of a rollout.
        let Some(last) = self.last_place.as_ref().filter(|_| self.rollout_has_removed) else {
            return true;
        };
        match each {
            Some(Each::Set) => last.set != new.target.name(),
            Some(Each::Zone) => *last != new.place(),
            Some(Each::Pod) | None => true,
        }
    }

    /// Returns the turn's zone if that zone has begun, and so is finished first whatever roles it holds.
    pub fn zone_under_way(&self, new: &NewTurn) -> Option<Zone> {
        let last = self.last_place.as_ref()?;
        if *last == new.place() { last.zone } else { None }
    }
}
