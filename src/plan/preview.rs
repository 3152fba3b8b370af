//! The rest of a rollout, in the order that the planner will take.

use jiff::{Timestamp, ZonedDateTime};

use super::pace::{self, After};
use super::slots::{Place, Slot, Target};
use super::steps::gates;
use super::{Observations, Roles, Settings, Snapshot, order, removals, rollout};
use crate::api::{Checkpoint, Removal, SetKind};

#[derive(Debug, PartialEq)]
pub struct Preview {
    /// The budget of each set.
    pub budgets: Vec<usize>,
    pub stops: Vec<Stop>,
    /// Outdated, but within the partition.
    pub held: Vec<String>,
    /// Outdated, but unready and not broken. They go once they are Ready.
    pub left_alone: Vec<String>,
    /// The next opening, while all windows are closed.
    pub next_window: Option<ZonedDateTime>,
}

#[derive(Debug, PartialEq)]
pub struct Stop {
    pub pod: String,
    /// For a DaemonSet, whose pods' names say nothing.
    pub node: Option<String>,
    pub set: String,
    pub zone: Option<String>,
    pub by: Removal,
    pub broken: bool,
    pub role: Option<String>,
    pub first_of_set: bool,
    pub first_of_zone: bool,
    /// Those that come just before it.
    pub checkpoints: Vec<Checkpoint>,
}

/// `roles` may be incomplete: a pod that is not in it is taken to have none.
pub fn preview(snapshot: &Snapshot, roles: &Roles, now: Timestamp) -> Result<Preview, String> {
    let settings = Settings::of(&snapshot.policy, snapshot.lacking)?;
    let mut targets = Target::survey_all(snapshot, &settings, &Observations::default(), now);
    gates::assign_roles(&settings, &mut targets, roles);
    let outdated = |test: fn(&Slot) -> bool| {
        let slots = targets.iter().flat_map(|target| &target.slots);
        slots.filter(|slot| slot.needs_removal() && test(slot)).map(|slot| slot.name.clone()).collect()
    };
    Ok(Preview {
        budgets: targets.iter().map(|target| target.budget).collect(),
        stops: stops(snapshot, &settings, &targets),
        held: outdated(|slot| slot.held),
        left_alone: outdated(|slot| !slot.held && !slot.broken && !slot.ready()),
        next_window: match settings.windows.state(now) {
            crate::policy::WindowState::Closed { opens } => opens,
            _ => None,
        },
    })
}

fn stops(snapshot: &Snapshot, settings: &Settings, targets: &[Target]) -> Vec<Stop> {
    let status = &snapshot.policy.status;
    let (rollout, going_back) = (status.open_rollout(), status.settled_revision == Some(rollout::revision(targets)));
    let mut passed = rollout.map(|rollout| rollout.passed.clone()).unwrap_or_default();
    let mut last = rollout.and_then(|rollout| Some((rollout.last_set.as_deref()?, rollout.last_zone.as_deref())));
    let present = rollout.filter(|rollout| rollout.revision == rollout::revision(targets));
    let untouched = present.map_or_else(|| rollout::untouched(targets), |rollout| rollout.untouched.clone());
    let changed = || targets.iter().filter(|target| !untouched.contains(&target.set.name));
    let total: usize = changed().map(|target| target.slots.len()).sum();
    let replaced: usize = changed().map(|target| target.count(|slot| !slot.needs_removal())).sum();
    let slots = changed().flat_map(|target| target.stuck_behind(target.first_in_the_way()));
    let stuck = slots.filter(|(slot, stuck)| *stuck && !slot.needs_removal()).count();
    let stop = |(count, (set, index)): (usize, Place)| {
        let (target, slot) = (&targets[set], &targets[set].slots[index]);
        let here = (target.set.name.as_str(), target.zoned.then(|| slot.zone_name()));
        let left = if slot.broken { Some(here) } else { last.replace(here) };
        let (first_of_set, first_of_zone) = (left.is_none_or(|left| left.0 != here.0), left != Some(here));
        let replaced = if slot.broken { replaced - stuck } else { replaced };
        let comes_up = |checkpoint: &&pace::Checkpoint| {
            let group = match checkpoint.after {
                After::Pods(amount) => (replaced + count >= amount.rounded_up(total)).then(String::new),
                After::EachSet => left.filter(|_| first_of_set).map(|(set, _)| pace::group(set, None)),
                After::EachZone => left.filter(|_| first_of_zone).map(|(set, zone)| pace::group(set, zone)),
            };
            let entry = group.map(|group| format!("{}@{group}", checkpoint.source.name));
            entry.filter(|entry| !going_back && !passed.contains(entry)).map(|entry| passed.push(entry)).is_some()
        };
        Stop {
            pod: slot.pod.map_or(&slot.name, |pod| &pod.name).clone(),
            node: (target.set.kind == SetKind::DaemonSet).then(|| slot.name.clone()),
            set: target.set.name.clone(),
            zone: slot.zone.clone(),
            by: removals::method(settings, slot),
            broken: slot.broken,
            role: settings.role(slot.rank).map(str::to_owned),
            first_of_set,
            first_of_zone,
            checkpoints: settings
                .checkpoints
                .iter()
                .filter(comes_up)
                .map(|checkpoint| checkpoint.source.clone())
                .collect(),
        }
    };
    order::queue(settings, targets, rollout).into_iter().enumerate().map(stop).collect()
}
