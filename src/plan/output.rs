//! What the planner gives back.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::{Reason, StepRequest};
use crate::api::{Cause, Phase, PolicyStatus, READY, Removal, Turn};
use crate::model::{DrainRequest, PodView, SetView};

/// What to store, and what to do after that: `[status-before-action]`.
#[derive(Clone, Debug)]
pub struct Plan {
    pub reason: Reason,
    pub status: PolicyStatus,
    /// To be taken in order.
    pub actions: Vec<Action>,
    /// What storing `status` makes true.
    pub milestones: Vec<Milestone>,
    /// When time alone changes the plan.
    pub wake_at: Option<Timestamp>,
    /// The keys of the step requests that still matter. Other results are dropped, and other read-only steps stopped.
    pub wanted: Vec<String>,
    /// The configuration must be read, though no watch has told of a change.
    pub reads_config: bool,
}

/// One thing for the reconciler to do. What comes of it is an observation for a later plan.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Remove(PodRemoval),
    /// Sets `currentRevision` and `currentReplicas`.
    Correct(Arc<SetView>),
    DryRunRemoval(PodRemoval),
    /// Tries whether the CRD would now take this status, which it has refused before.
    DryRunStatus(Box<PolicyStatus>),
    /// Reads why the set's controller can't create a pod.
    ReadCreateFailure(Arc<SetView>),
    /// It runs in the background, however long that takes.
    RunStep(Arc<StepRequest>),
    /// Adds the finalizer, or removes it.
    SetFinalizer {
        held: bool,
    },
    /// Leaves only these entries in the skip annotation.
    SetSkips(Vec<String>),
    /// Removes their annotations from the policy.
    ForgetDrains(Vec<DrainRequest>),
}

/// The removal of one pod.
#[derive(Clone, Debug, PartialEq)]
pub struct PodRemoval {
    pub pod: Arc<PodView>,
    pub by: Removal,
    pub cause: Cause,
    /// It goes without gates and before-hooks, because it was not serving when it was read.
    pub broken: bool,
    /// For the dry run before its hooks: how many other Ready pods are in theirs, and will be evicted first.
    pub evictions_ahead: usize,
}

/// Something to tell of in an Event.
#[derive(Clone, Debug, PartialEq)]
pub enum Milestone {
    Stalled,
    StepPassedOver {
        step: String,
        why: String,
    },
    /// `updates` if the pod is outdated, and so comes back on another revision.
    EvictionGranted {
        slot: String,
        updates: bool,
    },
    Drained {
        slot: String,
    },
    DrainGivenUp {
        slot: String,
    },
    ScaleDownCancelled {
        slot: String,
    },
    ScaledDown {
        slot: String,
    },
    Finished {
        id: i64,
        took: SignedDuration,
    },
}

impl Action {
    /// Whether it needs `[act-on-a-live-read]`.
    pub fn changes_the_cluster(&self) -> bool {
        match self {
            Self::Remove(_) | Self::Correct(_) | Self::SetSkips(_) | Self::ForgetDrains(_) => true,
            Self::RunStep(request) => request.task.changes_something(),
            Self::DryRunRemoval(_) | Self::DryRunStatus(_) | Self::ReadCreateFailure(_) => false,
            // The finalizer follows the stored status alone, and is written by compare-and-swap.
            Self::SetFinalizer { .. } => false,
        }
    }
}

impl Plan {
    /// Whether any of its actions changes the cluster.
    pub fn acts(&self) -> bool {
        self.actions.iter().any(Action::changes_the_cluster)
    }

    /// Whether it begins a turn of the rollout, or `beforeRollout`. The limits must have been read live for that.
    pub fn begins_a_turn(&self, stored: &PolicyStatus) -> bool {
        let is_new =
            |turn: &Turn| stored.turns.iter().all(|known| known.pod_uid != turn.pod_uid || known.is_given_up());
        let mut open = self.status.turns.iter().filter(|turn| turn.cause.answers().scheduled && !turn.is_given_up());
        let prepares = |status: &PolicyStatus| {
            status.rollout_hooks.as_ref().is_some_and(|run| run.phase == Some(Phase::Preparing))
        };
        open.any(is_new) || (prepares(&self.status) && !prepares(stored))
    }

    /// Whether it does more than report: `[act-on-a-live-read]`.
    ///
    /// A plan on the cache may only describe. It may not act, change what the status remembers, or say Ready. Nor may
    /// it say that nothing has moved, since that is just what a frozen watch shows.
    pub fn needs_live_read(&self, stored: &PolicyStatus) -> bool {
        let remembers = self.status.turns != stored.turns
            || self.status.rollout != stored.rollout
            || self.status.rollout_hooks != stored.rollout_hooks
            || self.status.hook_failure != stored.hook_failure
            || self.status.scale_downs != stored.scale_downs
            || self.status.new_pods != stored.new_pods;
        let claims_ready = self.status.holds(READY) && self.status != *stored;
        let claims_no_progress = matches!(self.reason, Reason::ProgressDeadlineExceeded { .. })
            && self.milestones.contains(&Milestone::Stalled);
        self.acts() || remembers || claims_ready || claims_no_progress
    }
}
