//! Why a policy is where it is.
//!
//! A plan has one [`Reason`], whose [`ReasonClass`] says whether the policy is done, waiting or stalled. A [`Blocker`]
//! is the safety rule behind a wait, and a [`Down`] is a slot that it is about. Their words are in `text`. A
//! wait that has become a stall gets a `diagnosis`.

mod diagnosis;
mod text;

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp, ZonedDateTime};

use super::slots::all_slots;
use super::{Slot, Target};
use crate::api::{Cause, FullLimit, SetKind};
use crate::model::{Limit, LimitsError, Rival, SetView};
use crate::policy::Span;
pub use diagnosis::Diagnosis;
pub(super) use diagnosis::take_back;
pub use text::{approve_command, on_delete_command};

/// The one thing that a policy is doing, or waiting for.
#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    UpToDate,
    Replacing {
        own: Vec<OwnTurn>,
        others: Vec<Down>,
    },
    /// A drain or a scale-down is under way for these slots, and this is where it stands.
    Disruption {
        cause: Cause,
        slots: Vec<String>,
        wait: Box<Reason>,
    },
    /// The eviction of this slot's pod will be admitted.
    Granted {
        slot: String,
    },
    /// A departing pod has gone without these hooks.
    ScaleDownIncomplete {
        slot: String,
        hooks: Vec<String>,
        policy: String,
        namespace: String,
    },
    /// Roles or gates are being asked. `soak` is how long a gate must hold.
    Checking {
        before: Option<String>,
        soak: SignedDuration,
    },
    /// With `setOrder`, more sets may be about to change.
    SetsSettling,
    /// A hook of this slot's turn names something that does not exist.
    PreflightFailed {
        hook: String,
        slot: String,
        error: String,
    },
    RoleUnknown {
        pod: String,
        error: String,
    },
    GateFailed {
        gate: String,
        before: Option<String>,
        error: String,
        deadline: Option<Span>,
    },
    HookRunning {
        hook: String,
        slot: Option<String>,
        error: Option<String>,
    },
    HookFailed {
        hook: String,
        slot: Option<String>,
        error: String,
    },
    NotObserved {
        set: String,
    },
    PodUnavailable(Blocker),
    /// `down` may be why the budget refuses.
    DisruptionBudget {
        pod: String,
        refusal: String,
        down: Vec<Down>,
    },
    Soaking {
        checkpoint: String,
        until: Timestamp,
    },
    /// `token` would approve it, and `stale` is what the annotation says instead.
    AwaitingApproval {
        checkpoint: String,
        policy: String,
        namespace: String,
        token: String,
        stale: Option<String>,
    },
    OutsideWindow {
        opens: Option<ZonedDateTime>,
    },
    Limited(LimitWait, Option<FailingPods>),
    Paused(Backlog),
    Partitioned {
        backlog: Backlog,
        partition: usize,
    },
    PodHeld {
        pods: Vec<String>,
        namespace: String,
    },
    /// The set's annotation holds its stale pods.
    ReloadHeld {
        kind: SetKind,
        namespace: String,
        set: String,
    },
    Config(ConfigWait),
    /// `next` is what Manage would do.
    AwaitingRemoval {
        outdated: Vec<String>,
        next: Option<Result<String, Box<Reason>>>,
    },
    AwaitingRelease {
        set: String,
        wanted: String,
        found: Option<String>,
    },
    StaleRevision {
        set: String,
        correcting: bool,
        error: Option<String>,
    },
    TargetNotFound {
        target: String,
        deleting: bool,
    },
    NotOnDelete {
        kind: SetKind,
        namespace: String,
        set: String,
        strategy: String,
    },
    Conflict(Vec<Rival>),
    InvalidSpec(String),
    ProcedureNotFound(String),
    Forbidden(String),
    /// The installed CRD can't store the turn of this pod.
    CrdOutdated {
        cause: Cause,
        pod: String,
    },
    ProgressDeadlineExceeded {
        deadline: String,
        wait: Box<Reason>,
        create_failure: Option<String>,
        diagnosis: Box<Diagnosis>,
    },
    ReplacementLoop {
        slot: String,
        /// `None` if its pods have the revision, and are stale.
        revision: Option<String>,
    },
}

/// Why a policy's ConfigMaps and Secrets let no pod go. Each names the one that it is about.
#[derive(Clone, Debug, PartialEq)]
pub enum ConfigWait {
    Settling(String),
    Missing(String),
    Unreadable(String),
}

/// How the limits hold a rollout's next turn back.
#[derive(Clone, Debug, PartialEq)]
pub enum LimitWait {
    /// It lacks a place, and there is room.
    Asking {
        limit: String,
    },
    Queued {
        limit: Arc<Limit>,
        behind: FullLimit,
    },
    Frozen(Arc<Limit>),
    Unreadable(LimitsError),
}

/// Outdated pods that are broken or impaired, and that a limit keeps from being replaced.
#[derive(Clone, Debug, PartialEq)]
pub struct FailingPods {
    pub names: Vec<String>,
    pub namespace: String,
}

/// The rule that holds the next removal, or the finish, back.
#[derive(Clone, Debug, PartialEq)]
pub enum Blocker {
    Departing {
        pod: String,
        finalizers: Vec<String>,
    },
    /// Its drainer has yet to show that it tries again.
    AskedOnce {
        pod: String,
    },
    NextToDepart {
        next: String,
        first: String,
    },
    Budget {
        next: String,
        budget: usize,
        down: Vec<Down>,
    },
    LowerSlot {
        next: String,
        down: Down,
    },
    /// No pod of the update revision is available, and this one fails.
    FailingRevision {
        next: String,
        down: Down,
    },
    /// A turn is open that has no slot among the policy's sets.
    Astray {
        slot: String,
    },
    /// The policy that had this set before still owes clean-up there.
    TurnOfAnother(Rival),
    /// A pod of an earlier role, or a turn that may not overlap.
    Earlier {
        next: String,
        down: Down,
    },
    /// Another set or zone is not whole.
    Elsewhere {
        next: String,
        place: String,
        down: Down,
    },
    /// A pod outside the schedule is held back, while an unready pod waits for a window or a checkpoint.
    BehindSchedule {
        blocker: Box<Blocker>,
        schedule: Box<Reason>,
    },
    /// Nothing is left that may be removed.
    Unavailable(Vec<Down>),
}

/// The pods that have yet to go.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Backlog {
    /// How many go on the rollout's schedule.
    pub outdated: usize,
    /// The slot of each other pod, and why it must go.
    pub unscheduled: Vec<(String, Cause)>,
}

impl Backlog {
    pub fn of(targets: &[Target]) -> Self {
        let mut backlog = Self::default();
        for slot in all_slots(targets) {
            match slot.cause() {
                Some(cause) if slot.unscheduled() => backlog.unscheduled.push((slot.name.clone(), cause)),
                Some(_) => backlog.outdated += 1,
                None => {}
            }
        }
        backlog
    }
}

/// A slot that is down for one of the policy's own turns.
#[derive(Clone, Debug, PartialEq)]
pub struct OwnTurn {
    pub cause: Cause,
    pub down: Down,
}

/// A slot that counts against the budget.
#[derive(Clone, Debug, PartialEq)]
pub struct Down {
    pub slot: String,
    pub absence: Absence,
}

/// Why a slot is down.
#[derive(Clone, Debug, PartialEq)]
pub enum Absence {
    Missing,
    /// Its pod has gone in a scale-down, and it has yet to be forgotten.
    Departed,
    /// Its pod is available, but `beforeScaleDown` has begun.
    HalfLeft,
    Terminating(Vec<String>),
    Trouble(String),
    /// A container of it has crashed, though none is down just now.
    Crashing,
    Unready,
    /// Our hooks have made it unready.
    LeftUnready,
    /// It says that it has turned Ready at a time in the future.
    ClockAhead,
    /// It is outdated and unready, but not broken.
    LeftAlone,
    /// It may go while unready, but its main container has only just failed.
    JustFailed,
    Ripening,
    InTurn,
    RemovalFailed(String),
}

/// Which condition a reason makes true, and whether it has a deadline.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReasonClass {
    Done,
    /// A wait that the spec asked for. It may last for ever.
    Asked,
    /// Work, or a wait that the progress deadline bounds.
    Waiting,
    Stalled,
}

impl Reason {
    pub fn not_on_delete(set: &SetView) -> Self {
        Self::NotOnDelete {
            kind: set.kind,
            namespace: set.namespace.clone(),
            set: set.name.clone(),
            strategy: set.strategy.clone(),
        }
    }

    /// Something is being asked before this pod goes.
    pub(super) fn checking(slot: &Slot) -> Self {
        Self::Checking { before: Some(slot.name.clone()), soak: SignedDuration::ZERO }
    }

    /// Its name in the conditions. Scripts rely on it.
    pub fn code(&self) -> &'static str {
        self.classify().0
    }

    pub fn class(&self) -> ReasonClass {
        self.classify().1
    }

    /// Whether it is the wait for a window, a checkpoint or a limit.
    pub fn is_for_the_schedule(&self) -> bool {
        matches!(
            self,
            Self::OutsideWindow { .. }
                | Self::Soaking { .. }
                | Self::AwaitingApproval { .. }
                | Self::SetsSettling
                | Self::Limited(..)
        )
    }

    fn classify(&self) -> (&'static str, ReasonClass) {
        use ReasonClass::{Asked, Done, Stalled, Waiting};
        match self {
            Self::UpToDate => ("UpToDate", Done),
            Self::Replacing { .. } => ("Replacing", Waiting),
            Self::Disruption { cause: Cause::ScaleDown, wait, .. } => ("ScalingDown", wait.class()),
            Self::Disruption { wait, .. } => ("Draining", wait.class()),
            Self::Granted { .. } => ("Draining", Waiting),
            Self::ScaleDownIncomplete { .. } => ("ScaleDownIncomplete", Stalled),
            Self::Checking { .. } => ("Checking", Waiting),
            Self::SetsSettling => ("Checking", Asked),
            Self::PreflightFailed { .. } => ("PreflightFailed", Stalled),
            Self::RoleUnknown { .. } => ("RoleUnknown", Waiting),
            Self::GateFailed { .. } => ("GateFailed", Waiting),
            // A hook has a deadline of its own.
            Self::HookRunning { .. } => ("HookRunning", Asked),
            Self::HookFailed { .. } => ("HookFailed", Stalled),
            Self::NotObserved { .. } => ("NotObserved", Waiting),
            Self::PodUnavailable(_) => ("PodUnavailable", Waiting),
            Self::DisruptionBudget { .. } => ("DisruptionBudget", Waiting),
            Self::Soaking { .. } => ("Soaking", Asked),
            Self::AwaitingApproval { .. } => ("AwaitingApproval", Asked),
            Self::OutsideWindow { .. } => ("OutsideWindow", Asked),
            Self::Limited(LimitWait::Asking { .. }, _) => ("Checking", Waiting),
            Self::Limited(LimitWait::Queued { .. }, _) => ("Queued", Asked),
            Self::Limited(LimitWait::Frozen(_), _) => ("Frozen", Asked),
            Self::Limited(LimitWait::Unreadable(LimitsError::Forbidden), _) => ("Forbidden", Stalled),
            Self::Limited(LimitWait::Unreadable(LimitsError::Other(_)), _) => ("LimitsUnreadable", Waiting),
            Self::Paused(_) => ("Paused", Asked),
            Self::Partitioned { .. } => ("Partitioned", Asked),
            Self::PodHeld { .. } | Self::ReloadHeld { .. } => ("PodHeld", Asked),
            Self::Config(ConfigWait::Settling(_)) => ("Checking", Waiting),
            Self::Config(ConfigWait::Missing(_)) => ("ConfigMissing", Waiting),
            Self::Config(ConfigWait::Unreadable(_)) => ("ConfigUnreadable", Waiting),
            Self::AwaitingRemoval { .. } => ("AwaitingRemoval", Asked),
            Self::AwaitingRelease { .. } => ("AwaitingRelease", Asked),
            Self::StaleRevision { correcting, .. } => ("StaleRevision", if *correcting { Waiting } else { Asked }),
            Self::TargetNotFound { .. } => ("TargetNotFound", Waiting),
            Self::NotOnDelete { .. } => ("NotOnDelete", Stalled),
            Self::Conflict(_) => ("Conflict", Stalled),
            Self::InvalidSpec(_) => ("InvalidSpec", Stalled),
            Self::ProcedureNotFound(_) => ("ProcedureNotFound", Stalled),
            Self::Forbidden(_) => ("Forbidden", Stalled),
            Self::CrdOutdated { .. } => ("CrdOutdated", Stalled),
            Self::ProgressDeadlineExceeded { .. } => ("ProgressDeadlineExceeded", Stalled),
            Self::ReplacementLoop { .. } => ("ReplacementLoop", Stalled),
        }
    }
}
