//! The decisions. Everything here is pure: no client, no clock, no async.
//!
//! [`plan`] takes a snapshot, the [`Observations`] that earlier actions have brought, and the time. It gives a
//! [`Plan`]: the status to store, and the [`Action`]s to take once it is stored.
//!
//! Each set is surveyed as a [`Target`], which is a row of [`Slot`]s. A pod that must go has a *cause* (`cause`).
//! It goes in a *turn* (`turn`), which runs the policy's *steps* around the removal (`steps`). `order` says which pod
//! is next, `safety` whether it may go, and `removals` puts the two together. The turns of outdated pods make up a
//! *rollout* (`rollout`). Whatever holds things up is a [`Reason`]. `decide` calls all of these in order, and they
//! write into one `Draft`.
//!
//! A policy may cover more than its rollouts. `drains` and `scale_down` give a pod a cause for which someone else wants
//! it gone, and `admission` answers that someone. `new_pods` runs the hooks of pods that have come without a turn.
//! `config` finds the pods whose ConfigMaps or Secrets have changed.
//!
//! `limits` keep a rollout to its place among others. The `history` and the `notifications` tell people what happened.

pub mod admission;
mod cause;
mod clock;
pub mod config;
mod decide;
mod disruption;
mod draft;
mod drains;
mod history;
mod limits;
mod new_pods;
mod notes;
mod notifications;
mod observations;
mod old_crd;
mod order;
mod output;
pub mod preview;
mod progress;
mod reasons;
mod removals;
mod report;
mod rollout;
mod safety;
mod scale_down;
mod sightings;
mod slots;
mod steps;
#[cfg(test)]
mod tests;
mod turn;

use jiff::Timestamp;

use crate::model::Snapshot;
use crate::policy::SpecError;
use draft::Draft;
pub use limits::allotment;
pub use notes::{BadAnnotation, bad_annotations, notes};
pub use notifications::MOST_UNDELIVERED;
pub use observations::{Observations, Observed, Refusal, RemovalOutcome, record};
pub use output::{Action, Milestone, Plan, PodRemoval};
pub use reasons::{Reason, ReasonClass, on_delete_command};
pub use report::describe_target;
pub use slots::{HeldBy, Slot, Target};
pub use steps::attempt::{Findings, FirstMove};
pub use steps::before_pod::hooks_passed_by;
pub use steps::checks::{is_only_for_scale_downs, scope_of_a_trial};
pub use steps::request::{Member, PlannedHook, Roles, StepFailure, StepRequest, StepResult, StepScope, Task};
pub use steps::skips::SkipScope;

/// Decides what one policy does now.
pub fn plan(snapshot: &Snapshot, observations: &Observations, now: Timestamp) -> Plan {
    let mut draft = Draft::new(snapshot, snapshot.spec(), observations, now);
    clock::bring_back(&mut draft.status, now);
    let reason = match (&snapshot.compiled, &snapshot.denied) {
        (Err(invalid), _) => {
            decide::only_clean_up(&mut draft);
            match &invalid.error {
                SpecError::ProcedureNotFound(why) => Reason::ProcedureNotFound(why.clone()),
                error => Reason::InvalidSpec(error.to_string()),
            }
        }
        (Ok(_), Some(access)) => Reason::Forbidden(access.clone()),
        (Ok(_), None) => decide::decide(&mut draft),
    };
    if snapshot.compiled.is_err() || snapshot.denied.is_some() {
        limits::request::track(&mut draft, &[], &reason, &reason);
    }
    turn::grant::withdraw_the_rest(&mut draft);
    steps::hooks::keep_results(&mut draft);
    report::procedure(&mut draft);
    report::conditions(&mut draft, &reason);
    let events = history::record(&mut draft);
    notifications::record(&mut draft, &reason, events);
    draft.into_plan(reason)
}
