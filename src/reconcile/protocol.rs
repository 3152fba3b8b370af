//! What a reconciler and its driver say to each other.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::api::{Cause, Condition, Notification, PolicyStatus};
use crate::model::{Compiled, ConfigReading, DrainRequest, Limits, Policy, Rival, SetView, Snapshot, Workload};
use crate::plan::{BadAnnotation, Milestone, Plan, PodRemoval, Reason, RemovalOutcome, StepRequest};
use crate::policy::Lookup;

/// A moment on two clocks. The steady one may stand still while a machine sleeps, and the other may be set back.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub wall: Timestamp,
    /// From any fixed origin.
    pub steady: SignedDuration,
}

impl Now {
    /// The longer of the times that the two clocks have counted.
    pub fn since(self, earlier: Self) -> SignedDuration {
        self.wall.duration_since(earlier.wall).max(self.steady - earlier.steady)
    }
}

/// What the watches have brought, for one policy. Any part of it may be behind.
pub trait Cache {
    /// `None` if the policy is gone.
    fn policy(&self) -> Option<Arc<Policy>>;

    /// The RolloutProcedure of this name. `None` until their watch has been filled, or has failed for good.
    fn procedure(&self, name: &str) -> Option<Lookup>;

    /// `policy` with its sets and its rivals. `None` until the watches that it needs have been filled.
    fn snapshot(&self, policy: Arc<Policy>, compiled: Compiled) -> Option<Snapshot>;

    /// `None` if the policy is gone, or while the policies are being listed again.
    fn echo(&self, workloads: &[Workload]) -> Option<Echo>;
}

/// The policy and its rivals, as the cache has them at one moment.
pub struct Echo {
    pub policy: Arc<Policy>,
    pub rivals: Vec<Rival>,
}

/// What the driver must do.
#[derive(Debug)]
pub enum Next {
    /// Carry it out, and pass on the response.
    Request(Request),
    /// Carry it out. It has no response.
    Notice(Notice),
    /// The reconcile is over.
    Pause(Pause),
}

/// When to reconcile again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pause {
    /// When a watch brings a change, or a step ends.
    UntilChanged,
    /// The same, or else at this time.
    Until(Timestamp),
    /// At this time and no earlier. If changes cut this pause short, they would make a hot loop of a failure.
    AfterFailure(Timestamp),
}

/// Each says which [`Reply`] it takes, unless that is `Done`.
#[derive(Debug)]
pub enum Request {
    /// Takes `Live`. `known` are the workloads as the cache has them.
    ReadLive {
        policy: Arc<Policy>,
        known: Vec<Workload>,
        with_policies: bool,
        with_limits: bool,
    },
    /// Takes `Stored`. It must fail with a conflict unless `policy` is the stored one. If `strict`, it must also fail
    /// when the CRD lacks one of the fields.
    StoreStatus {
        policy: Arc<Policy>,
        plan: Arc<Plan>,
        strict: bool,
    },
    /// A strict write that stores nothing.
    DryRunStatus {
        policy: Arc<Policy>,
        status: Box<PolicyStatus>,
    },
    /// Waits until the cache has another version of any policy. Takes `TimedOut` if none has come in this time.
    AwaitPolicies(SignedDuration),
    Remove {
        policy: Arc<Policy>,
        removal: PodRemoval,
    },
    DryRunRemoval {
        policy: Arc<Policy>,
        removal: PodRemoval,
    },
    Correct(Arc<SetView>),
    /// Takes `Stored`, or `Done` if the policy has gone with its finalizer.
    SetFinalizer {
        policy: Arc<Policy>,
        held: bool,
    },
    /// Takes `Stored`. It replaces the entries of the skip annotation, unless `policy` has changed.
    SetSkips {
        policy: Arc<Policy>,
        skips: Vec<String>,
    },
    /// Takes `Stored`. It removes their annotations, unless `policy` has changed.
    ForgetDrains {
        policy: Arc<Policy>,
        drains: Vec<DrainRequest>,
    },
    /// Starts it in the background. Its result goes to `Reconciler::step_ended`.
    StartStep(Arc<StepRequest>),
    /// Takes `CreateFailure`.
    ReadCreateFailure(Arc<SetView>),
}

impl Request {
    /// A process that is about to stop refuses these with `NotSent`.
    pub fn changes_the_cluster(&self) -> bool {
        match self {
            Self::Remove { .. } | Self::Correct(_) => true,
            Self::StartStep(request) => request.task.changes_something(),
            _ => false,
        }
    }
}

/// What came of a request.
pub type Response = Result<Reply, RequestError>;

/// What a request that has succeeded gives.
#[derive(Debug)]
pub enum Reply {
    Done,
    Live(Live),
    /// The policy as it is now.
    Stored(Arc<Policy>),
    CreateFailure(Option<String>),
    TimedOut,
}

/// What the API server holds.
#[derive(Debug)]
pub struct Live {
    pub workloads: Vec<Workload>,
    /// All of the namespace, if they were asked for.
    pub policies: Option<Vec<Arc<Policy>>>,
    /// The RolloutProcedure that the policy names.
    pub procedure: Lookup,
    /// If they were asked for. A failure to read them fails nothing else, since a drain needs no limit.
    pub limits: Option<Limits>,
    /// If the policy follows that. A failure to read it is part of the reading.
    pub config: Option<Arc<ConfigReading>>,
}

/// How a request can fail, as far as the rules tell failures apart.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum RequestError {
    /// RBAC lacks this verb and resource.
    #[error("not allowed to {0}")]
    Forbidden(String),
    /// Someone else has changed the object.
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    NotFound(String),
    /// The CRD lacks a field of a strict write.
    #[error("{0}")]
    UnknownField(String),
    /// A disruption budget or admission control has said no, so it has certainly not landed.
    #[error("{0}")]
    Refused(String),
    #[error("this process may no longer write")]
    NotSent,
    /// The server has asked for a pause. That says nothing about the request, which may even have landed.
    #[error("{message}")]
    Throttled { message: String, wait: SignedDuration },
    /// It may have landed, or may still land.
    #[error("{0}")]
    Uncertain(String),
}

impl RequestError {
    /// For a reply of the wrong kind, which would be a fault in the driver.
    pub(super) fn unexpected() -> Self {
        Self::Uncertain("the reply is not the one that was asked for".to_owned())
    }
}

/// Work for the driver whose outcome changes no decision.
#[derive(Debug)]
pub enum Notice {
    /// Stop this read-only step. Its result is no longer wanted.
    CancelStep(Arc<StepRequest>),
    /// For Events, metrics and logs.
    Tell { policy: Arc<Policy>, news: News },
    /// These have been stored, and not yet delivered. Each delivery goes to `Reconciler::delivered`.
    Deliver(Vec<Notification>),
    /// A reconcile has failed, in another way than the one before.
    Failed(RequestError),
}

/// Something that people may want to know.
#[derive(Debug)]
pub enum News {
    /// The Ready condition has a new message.
    Progress(Condition),
    /// The status that makes it true has been stored, with this reason.
    Milestone {
        milestone: Milestone,
        reason: Box<Reason>,
    },
    /// A turn has been stored for the first time, or with another cause.
    TurnBegan {
        slot: String,
        cause: Cause,
    },
    Removal {
        removal: PodRemoval,
        outcome: RemovalOutcome,
    },
    /// `repeated` if the try before has failed too.
    Correction {
        set: Arc<SetView>,
        outcome: Result<(), RequestError>,
        repeated: bool,
    },
    BadAnnotation(BadAnnotation),
    /// The live read was this old when an action was due, so nothing was done on it.
    LiveReadExpired(SignedDuration),
}
