//! What is wrong with a pod, container by container.
//!
//! A container is *in trouble* when it can't start or is crash-looping, and that has itself lasted `brokenAfter`.

use std::borrow::Cow;

use jiff::{SignedDuration, Timestamp};

use super::survey::Survey;
use crate::backoff::after;
use crate::model::{ContainerKind, PodView};
use crate::plan::sightings::{Failing, STEADY_AFTER};

#[derive(Clone, Copy, Debug, Default)]
pub struct Symptoms {
    pub main_ready: bool,
    /// The policy or the pod says which container is the main one.
    pub main_named: bool,
    /// The main container has yet to be created, and that has lasted.
    main_starting: bool,
    /// A container runs that is no injected or native sidecar.
    pub runs: bool,
    pub other_unready: bool,
    pub main_trouble: Trouble,
    /// The worst of the other containers'.
    pub other_trouble: Trouble,
    /// It can't be scheduled, or none of its containers is created, and that has lasted.
    pub never_starts: bool,
    /// A container that is in trouble crashes, and does not merely wait to start.
    pub crash_loops: bool,
    /// It can't be scheduled, or a container fails or has just crashed, however briefly.
    pub fails: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trouble {
    #[default]
    None,
    /// It is in trouble, and runs just now, as a crash loop does between two crashes.
    Restarted,
    Down,
}

impl Symptoms {
    /// Also gives the moment at which time alone changes them.
    pub fn of(pod: &PodView, survey: &Survey) -> (Self, Option<Timestamp>) {
        let set = survey.set;
        let in_spec = survey.spec.container.as_deref();
        let main = pod.main_container(set, in_spec);
        let is_other = |name: &String| main.is_none_or(|main| main.container.name != *name);
        let mut others =
            pod.all_containers().filter(|other| other.kind != ContainerKind::Init && is_other(&other.name));
        let mut symptoms = Self {
            main_ready: pod.main_container_ready(set, in_spec),
            main_named: main.is_some_and(|main| main.named),
            runs: pod.own_container_runs(set, in_spec),
            other_unready: others.any(|other| !other.ready),
            fails: pod.is_unschedulable(),
            ..Self::default()
        };
        let mut changes: Vec<Timestamp> = Vec::new();
        let sighting = survey.observations.sightings.of(pod);
        if pod.is_unschedulable() || pod.main_container_starts(set, in_spec) {
            // It may have been unready for long before its node rebooted.
            let since =
                sighting.and_then(|sighting| sighting.starting_since).unwrap_or_default().max(pod.ready_changed);
            let lasted_at = survey.end_of(since, survey.spec.broken_after);
            symptoms.main_starting = lasted_at.is_none();
            symptoms.never_starts = lasted_at.is_none() && (pod.is_unschedulable() || pod.is_being_created());
            changes.extend(lasted_at);
        }
        // This much of a crash loop shows to a process that has not been watching.
        if let Some(steady_at) = pod.restarted_at.map(|at| after(at, STEADY_AFTER)).filter(|at| survey.now < *at) {
            symptoms.fails = true;
            changes.push(steady_at);
        }
        let failing: Cow<[Failing]> = match sighting {
            Some(sighting) => Cow::Borrowed(&sighting.failing),
            None => Cow::Owned(Failing::guess_all(pod, set, in_spec)),
        };
        for failing in failing.iter() {
            changes.extend(symptoms.note(failing, survey));
        }
        (symptoms, changes.into_iter().min())
    }

    fn note(&mut self, failing: &Failing, survey: &Survey) -> Option<Timestamp> {
        self.fails = true;
        // A pod's times are cut to seconds, so a full span takes one more.
        let lasted_at = after(failing.since, survey.spec.broken_after + SignedDuration::from_secs(1));
        let has_lasted = survey.spec.broken_after.is_zero() || lasted_at <= failing.running_since.unwrap_or(survey.now);
        let trouble = match failing.running_since {
            _ if !has_lasted => Trouble::None,
            Some(_) => Trouble::Restarted,
            None => Trouble::Down,
        };
        self.crash_loops |= failing.crashes && has_lasted;
        if failing.is_main {
            self.main_trouble = trouble;
        } else {
            self.other_trouble = self.other_trouble.max(trouble);
        }
        failing.steady_at().or((!has_lasted).then_some(lasted_at))
    }

    pub fn main_is_in_trouble(&self) -> bool {
        self.main_trouble != Trouble::None
    }

    pub fn in_trouble(&self) -> bool {
        self.never_starts || self.main_is_in_trouble() || self.other_trouble != Trouble::None
    }

    /// Nothing of its own runs, and nothing will. A main container that has exited just once may be back in a moment.
    pub fn is_dead(&self) -> bool {
        let waits_in_vain = self.main_starting && self.other_trouble == Trouble::Down;
        !self.runs && (self.never_starts || self.main_trouble == Trouble::Down || waits_in_vain)
    }
}
