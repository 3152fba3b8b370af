//! The rules of docs/fleet.md on when a turn may begin: order, checkpoints and windows. Nothing here calls the planner.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::case::Case;
use super::history::Health;
use super::oracle::Grounds;
use super::pod::Pod;
use super::timetable::{self, After, Opening, Stop};
use super::{Verdict, require, seconds};
use crate::api::{Each, Phase, PolicyStatus, READY, Turn};
use crate::model::Policy;
use crate::plan::Action;

/// Where a Ready pod was removed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    set: String,
    /// None without a `topologyKey`.
    zone: Option<Result<char, usize>>,
}

impl Place {
    fn of(case: &Case, pod: &Pod) -> Self {
        let zone = case.policy.spec.topology_key.as_ref().map(|_| case.set.zone(pod.ordinal));
        Self { set: case.set.view.name.clone(), zone }
    }
}

/// A checkpoint's name, and for `EachSet` and `EachZone` the place that it follows.
type Halt = (&'static str, Option<Place>);

/// How far one policy has come.
#[derive(Default)]
pub struct Course {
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
    soaked: BTreeSet<Halt>,
    /// Those that a turn has gone past.
    crossed: BTreeSet<Halt>,
}

/// A status that is about to replace that of `policy`, and the truth that it rests on.
pub struct Write<'a> {
    pub policy: &'a Policy,
    pub status: &'a PolicyStatus,
    pub actions: &'a [Action],
    pub grounds: &'a Grounds,
}

pub fn is_under_way(turn: &Turn) -> bool {
    turn.phase != Some(Phase::CleaningUp)
}

impl<'a> Write<'a> {
    fn cases(&self) -> impl Iterator<Item = Case<'a>> + Clone {
        self.grounds.cases(self.policy)
    }

    fn revisions(&self) -> Vec<String> {
        self.cases().map(|case| case.set.view.update_revision.clone()).collect()
    }

    pub fn subject(&self, turn: &Turn) -> Option<(Case<'a>, &'a Pod)> {
        let (set, pod) = self.grounds.pod(&turn.pod_uid)?;
        Some((Case { grounds: self.grounds, policy: self.policy, set }, pod))
    }

    /// The Ready pods of a set whose turn has yet to begin.
    fn waiting(&self, case: &Case<'a>) -> Vec<&'a Pod> {
        let begun = |pod: &Pod| self.status.turns.iter().any(|turn| turn.pod_uid == pod.view.uid && is_under_way(turn));
        left_to_replace(case).filter(|pod| pod.health == Health::Ready && !begun(pod)).collect()
    }

    fn untouched(&self) -> Vec<String> {
        let idle = self.cases().filter(|case| left_to_replace(case).next().is_none());
        let names: Vec<String> = idle.map(|case| case.set.view.name.clone()).collect();
        if names.len() < self.cases().count() { names } else { Vec::new() }
    }

    fn changed(&self, rollout: &Rollout) -> impl Iterator<Item = Case<'a>> {
        self.cases().filter(|case| !rollout.untouched.contains(&case.set.view.name))
    }

    /// The slots that are updated, or will be without this turn or a later one.
    fn replaced_before(&self, rollout: &Rollout, turn: &Turn) -> usize {
        let earlier = self.status.turns.iter().take_while(|other| other.slot != turn.slot);
        let earlier: Vec<&str> = earlier.filter(|other| is_under_way(other)).map(|other| &*other.pod_uid).collect();
        let replaced = |case: &Case, ordinal: usize| {
            let goes = |pod: &Pod| pod.view.terminating || !case.outdated(pod) || earlier.contains(&&*pod.view.uid);
            case.set.pod(ordinal).is_none_or(goes) && !is_stuck(case, ordinal, turn)
        };
        self.changed(rollout).map(|case| case.set.slots().filter(|ordinal| replaced(&case, *ordinal)).count()).sum()
    }

    fn pods_before(&self, rollout: &Rollout, stop: &Stop) -> Option<usize> {
        let slots: usize = self.changed(rollout).map(|case| case.set.slots().count()).sum();
        match stop.after {
            After::Count(count) => Some(count),
            After::Percent(percent) => Some((slots * percent).div_ceil(100)),
            After::EachSet | After::EachZone => None,
        }
    }
}

fn left_to_replace<'a>(case: &Case<'a>) -> impl Iterator<Item = &'a Pod> {
    let due = |pod: &&Pod| case.set.has_slot(pod.ordinal) && case.outdated(pod) && !case.held(pod);
    case.set.pods.iter().filter(due).filter(|pod| !pod.view.terminating)
}

/// No checkpoint waits for a slot that an `OrderedReady` set can't update before a lower pod is mended. In the turn's
/// own set, that must be the turn's pod.
fn is_stuck(case: &Case, ordinal: usize, turn: &Turn) -> bool {
    let is_in_the_way = |pod: &Pod| {
        let counts = turn.set_uid != case.set.view.uid || turn.pod_uid == pod.view.uid;
        counts && pod.ordinal < ordinal && pod.health != Health::Ready
    };
    case.set.view.ordered_ready
        && case.set.pod(ordinal).is_none_or(|pod| pod.view.terminating || case.outdated(pod))
        && left_to_replace(case).any(is_in_the_way)
}

/// A pod's times are cut to seconds, so the last second of a wait can't be told.
fn has_soaked(case: &Case, pod: &Pod, stop: &Stop) -> bool {
    !case.outdated(pod) && case.available(pod.ordinal) && case.age(pod) > seconds(stop.wait_seconds - 1)
}

impl Course {
    pub fn approve(&mut self, token: &str) {
        self.rollout.approvals.insert(token.to_owned());
    }

    /// Before the turns that begin are judged. Returns whether a new rollout begins.
    pub fn follow(&mut self, write: &Write) -> bool {
        let id = write.status.rollout.as_ref().map_or(0, |rollout| rollout.id);
        let begins = id != self.rollout.id;
        if begins {
            let (revisions, untouched) = (write.revisions(), write.untouched());
            self.rollout = Rollout { id, revisions, untouched, began: write.grounds.now, ..Rollout::default() };
        }
        if write.status.holds(READY) {
            (self.settled, self.last_place) = (write.revisions(), None);
        }
        self.note_soaks(write);
        begins
    }

    /// Once a turn has been judged.
    pub fn note_removal(&mut self, write: &Write, turn: &Turn) {
        let planned = |action: &Action| matches!(action, Action::Remove(removal) if removal.pod.uid == turn.pod_uid && !removal.broken);
        if let Some((case, pod)) = write.subject(turn).filter(|_| write.actions.iter().any(planned)) {
            (self.last_place, self.rollout.has_moved) = (Some(Place::of(&case, pod)), true);
        }
    }

    /// The set or zone that this checkpoint follows, and its slots.
    fn last_stretch<'a>(&self, write: &Write<'a>, stop: &Stop) -> Option<(Place, Case<'a>, Vec<usize>)> {
        let last = self.last_place.as_ref()?;
        let zone = if stop.after == After::EachZone { Some(last.zone?) } else { None };
        let case = write.cases().find(|case| case.set.view.name == last.set)?;
        let unheld = case.set.slots().skip(write.policy.spec.partition as usize);
        let slots = unheld.filter(|ordinal| zone.is_none_or(|zone| case.set.zone(*ordinal) == zone)).collect();
        Some((Place { set: last.set.clone(), zone }, case, slots))
    }

    fn note_soaks(&mut self, write: &Write) {
        for stop in write.policy.spec.checkpoints.iter().map(timetable::stop) {
            let halt = match write.pods_before(&self.rollout, stop) {
                Some(needed) => {
                    let soaked = |case: Case| {
                        let slotted = case.set.slots().filter_map(|ordinal| case.set.pod(ordinal));
                        slotted.filter(|pod| has_soaked(&case, pod, stop)).count()
                    };
                    (write.changed(&self.rollout).map(soaked).sum::<usize>() >= needed).then_some((stop.name, None))
                }
                None => self.last_stretch(write, stop).and_then(|(place, case, slots)| {
                    // What is on no node is in no zone.
                    let in_no_zone =
                        |pod: Option<&Pod>| place.zone.is_some() && pod.is_none_or(|pod| pod.view.node.is_empty());
                    let mut pods = slots.iter().map(|ordinal| case.set.pod(*ordinal)).filter(|pod| !in_no_zone(*pod));
                    let soaked = pods.all(|pod| pod.is_some_and(|pod| has_soaked(&case, pod, stop)));
                    soaked.then(|| (stop.name, Some(place.clone())))
                }),
            };
            let long_enough = write.grounds.now >= self.rollout.began + seconds(stop.wait_seconds);
            self.rollout.soaked.extend(halt.filter(|_| long_enough));
        }
    }

    /// Returns what is remarkable about a turn that begins by the rules.
    pub fn turn_begins(&mut self, write: &Write, turn: &Turn) -> Result<Vec<&'static str>, String> {
        let (case, pod) = write.subject(turn).ok_or("a turn began for a pod that was not read")?;
        require(self.rollout.revisions == write.revisions(), "fleet: a new revision is not a new rollout")?;
        let mut remarks = Vec::new();
        if pod.health == Health::Ready {
            remarks.extend(self.in_order(write, &case, pod)?);
        } else if write.policy.status.turns.iter().any(|open| open.slot == turn.slot && is_under_way(open)) {
            // The policy's own failed replacement: its turn has begun, and is finished.
            let closed = Opening::of(&write.policy.spec).is_some_and(|it| it.open_until(write.grounds.now).is_none());
            return Ok(closed.then_some("mended a failed replacement outside a window").into_iter().collect());
        }
        if let Some(opening) = Opening::of(&write.policy.spec) {
            require(opening.open_until(write.grounds.now).is_some(), "fleet: a turn began outside a window")?;
            remarks.push("a turn began in a window");
        }
        for stop in write.policy.spec.checkpoints.iter().map(timetable::stop) {
            if self.settled == self.rollout.revisions {
                remarks.push("went back past a checkpoint");
            } else if let Some(halt) = self.halt_before(write, turn, stop) {
                self.cross(stop, halt)?;
                remarks.push(match stop.after {
                    After::Count(_) => "passed a checkpoint after a number",
                    After::Percent(_) => "passed a checkpoint after a percentage",
                    After::EachSet => "passed a checkpoint after a set",
                    After::EachZone => "passed a checkpoint after a zone",
                });
                remarks.extend((pod.health != Health::Ready).then_some("a broken pod passed a checkpoint"));
                remarks.extend((write.policy.spec.partition > 0).then_some("passed a checkpoint with a partition"));
            }
        }
        Ok(remarks)
    }

    fn halt_before(&self, write: &Write, turn: &Turn, stop: &Stop) -> Option<Halt> {
        match write.pods_before(&self.rollout, stop) {
            Some(allowed) => (write.replaced_before(&self.rollout, turn) >= allowed).then_some((stop.name, None)),
            None => {
                let (place, case, slots) = self.last_stretch(write, stop)?;
                let unfinished = left_to_replace(&case).any(|pod| slots.contains(&pod.ordinal))
                    || slots.iter().any(|ordinal| is_stuck(&case, *ordinal, turn));
                (!unfinished).then_some((stop.name, Some(place)))
            }
        }
    }

    fn cross(&mut self, stop: &Stop, halt: Halt) -> Verdict {
        let Rollout { id, approvals, soaked, crossed, .. } = &mut self.rollout;
        require(soaked.contains(&halt), &format!("fleet: went past {halt:?} before its pods had served their wait"))?;
        crossed.insert(halt);
        let prefix = format!("{id}/{}", stop.name);
        let given = approvals.iter().filter(|token| token.starts_with(&prefix)).count();
        let used = crossed.iter().filter(|(name, _)| *name == stop.name).count();
        require(!stop.approval || used <= given, &format!("fleet: went past {} without its approval", stop.name))
    }

    /// A set or zone that has begun is finished first. Then comes `setOrder`, and then the name.
    fn in_order(&self, write: &Write, case: &Case, pod: &Pod) -> Result<Vec<&'static str>, String> {
        let (here, listed) = (Place::of(case, pod), &write.policy.spec.set_order);
        let rank = |name: &String| {
            let begun = self.last_place.as_ref().is_some_and(|last| last.set == *name);
            (!begun, listed.iter().position(|listed| listed == name).unwrap_or(usize::MAX), name.clone())
        };
        let mut remarks = Vec::new();
        for other in write.cases().filter(|other| other.set.view.name != here.set && !write.waiting(other).is_empty()) {
            require(rank(&here.set) < rank(&other.set.view.name), "fleet: a set went out of its order")?;
            remarks.extend((other.set.view.name < here.set).then_some("a set went before one of an earlier name"));
        }
        if let Some(last) = self.last_place.as_ref().filter(|last| last.set == here.set && **last != here) {
            let left_behind = write.waiting(case).iter().any(|other| Place::of(case, other) == *last);
            require(!left_behind, "fleet: a zone was left unfinished")?;
        }
        Ok(remarks)
    }

    /// Whether a gate is due before this pod.
    pub fn is_first_of(&self, each: Option<Each>, case: &Case, pod: &Pod) -> bool {
        let (here, last) = (Place::of(case, pod), self.last_place.as_ref().filter(|_| self.rollout.has_moved));
        match each {
            Some(Each::Set) => last.is_none_or(|last| last.set != here.set),
            Some(Each::Zone) => last != Some(&here),
            Some(Each::Pod) | None => true,
        }
    }

    /// Whether this pod's zone has begun, and so is finished first whatever roles it holds.
    pub fn is_in_zone_under_way(&self, case: &Case, pod: &Pod) -> bool {
        self.last_place.as_ref().is_some_and(|last| last.zone.is_some() && *last == Place::of(case, pod))
    }
}
