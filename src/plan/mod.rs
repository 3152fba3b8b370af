//! The decisions. Everything here is pure: no client, no clock, no async.

mod answers;
mod decide;
pub mod preview;
mod progress;
mod reason;
mod removals;
mod report;
mod rollout;
mod safety;
mod settings;
#[cfg(test)]
mod simulation;
mod slots;
#[cfg(test)]
mod tests;
mod turns;
mod view;

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::api::{PolicyStatus, READY, Removal};
pub use answers::{Answers, Refusal, RemovalOutcome, record};
pub use reason::{Reason, Standing};
pub use settings::Settings;
pub use slots::{Slot, Target};
pub use view::*;

/// The executor stores `status` first, and only then takes the actions, in order.
#[derive(Clone, Debug)]
pub struct Plan {
    pub reason: Reason,
    pub status: PolicyStatus,
    pub actions: Vec<Action>,
    /// What storing `status` makes true.
    pub milestones: Vec<Milestone>,
    /// When time alone changes the plan.
    pub wake_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Remove(PodRemoval),
    /// Sets `currentRevision` and `currentReplicas`.
    Correct(Arc<SetView>),
    /// A dry run of the removal.
    AskRemoval(PodRemoval),
    AskCreateFailure(Arc<SetView>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct PodRemoval {
    pub pod: Arc<PodView>,
    pub by: Removal,
    pub broken: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Milestone {
    Stalled,
    Finished { id: i64, took: SignedDuration },
}

impl Action {
    pub fn changes_the_cluster(&self) -> bool {
        matches!(self, Self::Remove(_) | Self::Correct(_))
    }
}

impl Plan {
    /// Rule 10: a cache may feed a report, but not an act, a memory, a claim to be Ready or a claim that
    /// nothing has moved, which is just what a frozen watch shows.
    pub fn needs_live_read(&self, stored: &PolicyStatus) -> bool {
        self.actions.iter().any(Action::changes_the_cluster)
            || self.status.turns != stored.turns
            || self.status.rollout != stored.rollout
            || (self.status.holds(READY) && self.status != *stored)
            || (matches!(self.reason, Reason::ProgressDeadlineExceeded { .. })
                && self.milestones.contains(&Milestone::Stalled))
    }
}

/// A plan in the making.
struct Draft<'a> {
    snapshot: &'a Snapshot,
    answers: &'a Answers,
    now: Timestamp,
    status: PolicyStatus,
    actions: Vec<Action>,
    milestones: Vec<Milestone>,
    wake_at: Option<Timestamp>,
}

impl Draft<'_> {
    /// Whether `moment` has come. If not, the plan asks to be made again then.
    fn reached(&mut self, moment: Timestamp) -> bool {
        if moment > self.now {
            self.wake_at = Some(self.wake_at.map_or(moment, |earlier| earlier.min(moment)));
        }
        moment <= self.now
    }
}

pub fn plan(snapshot: &Snapshot, answers: &Answers, now: Timestamp) -> Plan {
    let status = snapshot.policy.status.clone();
    let mut draft =
        Draft { snapshot, answers, now, status, actions: Vec::new(), milestones: Vec::new(), wake_at: None };
    let reason = match (Settings::of(&snapshot.policy), &snapshot.denied) {
        (Err(error), _) => Reason::InvalidSpec(error),
        (_, Some(access)) => Reason::Forbidden(access.clone()),
        (Ok(settings), None) => decide::decide(&mut draft, &settings),
    };
    report::conditions(&mut draft, &reason);
    let Draft { status, actions, milestones, wake_at, .. } = draft;
    Plan { reason, status, actions, milestones, wake_at }
}

fn after(start: Timestamp, span: SignedDuration) -> Timestamp {
    start.checked_add(span).unwrap_or(Timestamp::MAX)
}
