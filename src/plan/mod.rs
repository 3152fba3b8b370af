//! The decisions. Everything here is pure: no client, no clock, no async.

mod answers;
mod decide;
mod order;
mod pace;
pub mod preview;
mod progress;
mod reason;
mod removals;
mod report;
mod rollout;
mod safety;
mod seats;
mod settings;
mod slots;
mod steps;
#[cfg(test)]
mod tests;
mod turns;

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::api::{PolicyStatus, READY, Removal};
use crate::backoff::after;
use crate::model::*;
pub use answers::{Observations, Refusal, RemovalOutcome, record};
pub use reason::{Reason, ReasonClass};
pub use report::{describe_target, likely_typos};
pub use settings::Settings;
pub use slots::{Slot, Target};
pub use steps::question::{Member, Roles, StepFailure, StepRequest, StepResult, StepScope, Task};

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
    /// The keys of the questions that still matter. Other answers are dropped, and other read-only questions too.
    pub wanted: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Remove(PodRemoval),
    /// Sets `currentRevision` and `currentReplicas`.
    Correct(Arc<SetView>),
    /// A dry run of the removal.
    AskRemoval(PodRemoval),
    AskCreateFailure(Arc<SetView>),
    /// It is answered in the background, however long that takes.
    Ask(Box<StepRequest>),
    /// Adds the finalizer, or removes it.
    Finalizer(bool),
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
    StepPassedOver { step: String, why: String },
    Finished { id: i64, took: SignedDuration },
}

impl Action {
    pub fn changes_the_cluster(&self) -> bool {
        match self {
            Self::Remove(_) | Self::Correct(_) => true,
            Self::Ask(question) => question.task.changes_something(),
            // The finalizer follows the stored status alone, and is written by compare-and-swap.
            Self::AskRemoval(_) | Self::AskCreateFailure(_) | Self::Finalizer(_) => false,
        }
    }
}

impl Plan {
    /// Rule 10: a cache may feed a report, but not an act, a memory, a claim to be Ready or a claim that
    /// nothing has moved, which is just what a frozen watch shows.
    pub fn needs_live_read(&self, stored: &PolicyStatus) -> bool {
        self.actions.iter().any(Action::changes_the_cluster)
            || self.status.turns != stored.turns
            || self.status.rollout != stored.rollout
            || self.status.rollout_hooks != stored.rollout_hooks
            || self.status.hook_failure != stored.hook_failure
            || (self.status.holds(READY) && self.status != *stored)
            || (matches!(self.reason, Reason::ProgressDeadlineExceeded { .. })
                && self.milestones.contains(&Milestone::Stalled))
    }
}

/// A plan in the making.
struct Draft<'a> {
    snapshot: &'a Snapshot,
    answers: &'a Observations,
    now: Timestamp,
    status: PolicyStatus,
    actions: Vec<Action>,
    milestones: Vec<Milestone>,
    wake_at: Option<Timestamp>,
    wanted: Vec<String>,
    /// What the turns under way are waiting for.
    hook_waits: Vec<Reason>,
}

impl<'a> Draft<'a> {
    fn new(snapshot: &'a Snapshot, answers: &'a Observations, now: Timestamp, status: PolicyStatus) -> Self {
        let (actions, milestones, wanted, hook_waits) = Default::default();
        Self { snapshot, answers, now, status, actions, milestones, wake_at: None, wanted, hook_waits }
    }

    /// A copy to try something on.
    fn trial(&self) -> Self {
        Self::new(self.snapshot, self.answers, self.now, self.status.clone())
    }

    /// Whether `moment` has come. If not, the plan asks to be made again then.
    fn reached(&mut self, moment: Timestamp) -> bool {
        if moment > self.now {
            self.wake_at = Some(self.wake_at.map_or(moment, |earlier| earlier.min(moment)));
        }
        moment <= self.now
    }

    /// The status has changed in a way that this plan has not followed up.
    fn plan_again(&mut self) {
        self.wake_at = Some(self.now);
    }
}

pub fn plan(snapshot: &Snapshot, answers: &Observations, now: Timestamp) -> Plan {
    let mut draft = Draft::new(snapshot, answers, now, snapshot.policy.status.clone());
    let reason = match (Settings::of(&snapshot.policy, snapshot.lacking), &snapshot.denied) {
        (Err(error), _) => {
            decide::only_clean_up(&mut draft);
            Reason::InvalidSpec(error)
        }
        (_, Some(access)) => Reason::Forbidden(access.clone()),
        (Ok(settings), None) => decide::decide(&mut draft, &settings),
    };
    steps::hooks::keep_answers(&mut draft);
    report::conditions(&mut draft, &reason);
    let Draft { status, actions, milestones, wake_at, wanted, .. } = draft;
    Plan { reason, status, actions, milestones, wake_at, wanted }
}
