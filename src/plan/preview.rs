//! The rest of a rollout, in the order that the planner will take.

use jiff::Timestamp;

use super::slots::{Slot, Target};
use super::{Answers, Roles, Settings, Snapshot, order, removals};
use crate::api::Removal;

#[derive(Debug, PartialEq)]
pub struct Preview {
    /// The budget of each set.
    pub budgets: Vec<usize>,
    pub stops: Vec<Stop>,
    /// Outdated, but within the partition.
    pub held: Vec<String>,
    /// Outdated, but unready and not broken. They go once they are Ready.
    pub left_alone: Vec<String>,
}

#[derive(Debug, PartialEq)]
pub struct Stop {
    pub pod: String,
    pub by: Removal,
    pub broken: bool,
    pub role: Option<String>,
}

/// `roles` may be incomplete: a pod that is not in it is taken to have none.
pub fn preview(snapshot: &Snapshot, roles: &Roles, now: Timestamp) -> Result<Preview, String> {
    let (settings, answers) = (Settings::of(&snapshot.policy, snapshot.lacking)?, Answers::default());
    let survey = |workload| Target::survey(workload, &settings, &snapshot.policy.status.turns, &answers, now);
    let mut targets: Vec<Target> = snapshot.workloads.iter().map(survey).collect();
    super::steps::gates::assign_roles(&settings, &mut targets, roles);
    let stop = |slot: &Slot| Stop {
        pod: slot.name.clone(),
        by: removals::method(&settings, slot),
        broken: slot.broken,
        role: settings.role(slot.rank).map(str::to_owned),
    };
    let outdated = |test: fn(&Slot) -> bool| {
        let slots = targets.iter().flat_map(|target| &target.slots);
        slots.filter(|slot| slot.needs_removal() && test(slot)).map(|slot| slot.name.clone()).collect()
    };
    Ok(Preview {
        budgets: targets.iter().map(|target| target.budget).collect(),
        stops: order::queue(&settings, &targets)
            .into_iter()
            .map(|(set, index)| stop(&targets[set].slots[index]))
            .collect(),
        held: outdated(|slot| slot.held),
        left_alone: outdated(|slot| !slot.held && !slot.broken && !slot.ready()),
    })
}
