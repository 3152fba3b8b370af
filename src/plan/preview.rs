//! The rest of a rollout, in the order that the planner will take.

use jiff::Timestamp;

use super::slots::{Slot, Target};
use super::{Answers, Settings, Snapshot, removals};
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
}

pub fn preview(snapshot: &Snapshot, now: Timestamp) -> Result<Preview, String> {
    let (settings, answers) = (Settings::of(&snapshot.policy)?, Answers::default());
    let survey = |workload| Target::survey(workload, &settings, &snapshot.policy.status.turns, &answers, now);
    let targets: Vec<Target> = snapshot.workloads.iter().map(survey).collect();
    let stop =
        |slot: &Slot| Stop { pod: slot.name.clone(), by: removals::method(&settings, slot), broken: slot.broken };
    let outdated = |test: fn(&Slot) -> bool| {
        let slots = targets.iter().flat_map(|target| &target.slots);
        slots.filter(|slot| slot.needs_removal() && test(slot)).map(|slot| slot.name.clone()).collect()
    };
    Ok(Preview {
        budgets: targets.iter().map(|target| target.budget).collect(),
        stops: removals::queue(&settings, &targets)
            .into_iter()
            .map(|(set, index)| stop(&targets[set].slots[index]))
            .collect(),
        held: outdated(|slot| slot.held),
        left_alone: outdated(|slot| !slot.held && !slot.broken && !slot.ready()),
    })
}
