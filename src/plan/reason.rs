//! Why a policy is where it is. All the text of a status is here.

use std::fmt;

use super::{NOT_STARTED, Rival};
use jiff::{SignedDuration, Timestamp, ZonedDateTime};

use crate::api::{DurationText, RELEASE_ANNOTATION, SetKind};
use crate::text::some_of;

const ON_DELETE_PATCH: &str = r#"{"spec":{"updateStrategy":{"type":"OnDelete","rollingUpdate":null}}}"#;

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    UpToDate,
    Replacing {
        own: Vec<Down>,
        others: Vec<Down>,
    },
    /// Roles or gates are being asked. `soak` is how long a gate must hold.
    Checking {
        before: Option<String>,
        soak: SignedDuration,
    },
    RoleUnknown {
        pod: String,
        error: String,
    },
    GateFailed {
        gate: String,
        before: Option<String>,
        error: String,
        deadline: Option<DurationText>,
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
    Paused {
        outdated: usize,
    },
    Partitioned {
        outdated: usize,
        partition: usize,
    },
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
    Forbidden(String),
    ProgressDeadlineExceeded {
        deadline: String,
        cause: Box<Reason>,
        create_failure: Option<String>,
    },
    ReplacementLoop {
        slot: String,
        revision: String,
    },
}

/// The rule that holds the next removal, or the finish, back.
#[derive(Clone, Debug, PartialEq)]
pub enum Blocker {
    Departing {
        pod: String,
        finalizers: Vec<String>,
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
    /// Nothing is left that may be removed.
    Unavailable(Vec<Down>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Down {
    pub slot: String,
    pub absence: Absence,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Absence {
    Missing,
    Terminating(Vec<String>),
    Trouble(String),
    Unready,
    LeftAlone,
    Ripening,
    InTurn,
    RemovalFailed(String),
}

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
    pub fn code(&self) -> &'static str {
        self.classify().0
    }

    pub fn class(&self) -> ReasonClass {
        self.classify().1
    }

    fn classify(&self) -> (&'static str, ReasonClass) {
        use ReasonClass::{Asked, Done, Stalled, Waiting};
        match self {
            Self::UpToDate => ("UpToDate", Done),
            Self::Replacing { .. } => ("Replacing", Waiting),
            Self::Checking { .. } => ("Checking", Waiting),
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
            Self::Paused { .. } => ("Paused", Asked),
            Self::Partitioned { .. } => ("Partitioned", Asked),
            Self::AwaitingRemoval { .. } => ("AwaitingRemoval", Asked),
            Self::AwaitingRelease { .. } => ("AwaitingRelease", Asked),
            Self::StaleRevision { correcting, .. } => ("StaleRevision", if *correcting { Waiting } else { Asked }),
            Self::TargetNotFound { .. } => ("TargetNotFound", Waiting),
            Self::NotOnDelete { .. } => ("NotOnDelete", Stalled),
            Self::Conflict(_) => ("Conflict", Stalled),
            Self::InvalidSpec(_) => ("InvalidSpec", Stalled),
            Self::Forbidden(_) => ("Forbidden", Stalled),
            Self::ProgressDeadlineExceeded { .. } => ("ProgressDeadlineExceeded", Stalled),
            Self::ReplacementLoop { .. } => ("ReplacementLoop", Stalled),
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UpToDate => write!(f, "every pod is updated and available"),
            Self::Replacing { own, others } => {
                // The ordinary stages of a replacement are left out: each would cost a write.
                let slots: Vec<&str> = own.iter().map(|down| down.slot.as_str()).collect();
                write!(f, "replacing {}", some_of(&slots, ", "))?;
                let alarming = |down: &&Down| match &down.absence {
                    Absence::Trouble(trouble) => trouble != NOT_STARTED,
                    absence => matches!(absence, Absence::RemovalFailed(_)),
                };
                own.iter().find(alarming).or(others.first()).map_or(Ok(()), |down| write!(f, "; {down}"))
            }
            Self::Checking { before: Some(pod), .. } => write!(f, "checking that {pod} may go"),
            Self::Checking { .. } => write!(f, "asking the pods"),
            Self::RoleUnknown { pod, error } => write!(f, "the role of {pod} is unclear: {error}"),
            Self::GateFailed { gate, before: Some(pod), error, .. } => {
                write!(f, "gate {gate} holds back {pod}: {error}")
            }
            Self::GateFailed { gate, error, .. } => write!(f, "gate {gate} fails after the last pod: {error}"),
            Self::HookRunning { hook, slot, error: None } => write!(f, "running hook {hook}{}", For(slot)),
            Self::HookRunning { hook, slot, error: Some(error) } => {
                write!(f, "retrying hook {hook}{}: {error}", For(slot))
            }
            Self::HookFailed { hook, slot, error } => {
                write!(
                    f,
                    "hook {hook}{} has missed its deadline: {error}; mend that, or use `ondelete skip`",
                    For(slot)
                )
            }
            Self::NotObserved { set } => write!(f, "the controller manager has not yet seen the new spec of {set}"),
            Self::PodUnavailable(blocker) => write!(f, "{blocker}"),
            Self::DisruptionBudget { pod, refusal, .. } => write!(f, "the removal of {pod} was refused: {refusal}"),
            Self::Soaking { checkpoint, until } => write!(f, "checkpoint {checkpoint} soaks until {until:.0}"),
            Self::AwaitingApproval { checkpoint, policy, namespace, token, stale } => {
                write!(
                    f,
                    "checkpoint {checkpoint} needs an approval; run: ondelete approve rop/{policy} -n {namespace}"
                )?;
                stale
                    .as_ref()
                    .map_or(Ok(()), |stale| write!(f, " (the approval on record is {stale:?}, not {token:?})"))
            }
            Self::OutsideWindow { opens: Some(opens) } => {
                write!(f, "the next window opens at {} ({})", opens.timestamp(), opens.strftime("%a %H:%M %Q"))
            }
            Self::OutsideWindow { opens: None } => write!(f, "no window will open again"),
            Self::Paused { outdated } => write!(f, "paused with {} left; set paused: false to go on", Pods(*outdated)),
            Self::Partitioned { outdated, partition } => {
                write!(f, "partition {partition} holds back {}; lower it to go on", Pods(*outdated))
            }
            Self::AwaitingRemoval { outdated, next } => {
                write!(f, "{} to be deleted: {}", Pods(outdated.len()), some_of(outdated, ", "))?;
                match next {
                    Some(Ok(pod)) => write!(f, "; Manage would remove {pod} next"),
                    Some(Err(reason)) => write!(f, "; Manage would wait: {reason}"),
                    None => Ok(()),
                }
            }
            Self::AwaitingRelease { set, wanted, found } => {
                let found = found.as_ref().map_or("absent".into(), |found| format!("{found:?}"));
                write!(f, "the annotation {RELEASE_ANNOTATION} of {set} must be {wanted:?}, and is {found}")
            }
            Self::StaleRevision { set, correcting, error } => {
                write!(f, "every pod of {set} is verified, but its currentRevision is behind")?;
                match error {
                    Some(error) => write!(f, "; correcting it failed: {error}"),
                    None if *correcting => Ok(()),
                    None => write!(f, "; mode StatusOnly corrects it"),
                }
            }
            Self::TargetNotFound { target, deleting: true } => write!(f, "{target} is being deleted"),
            Self::TargetNotFound { target, .. } => write!(f, "there is no {target} in this namespace"),
            Self::NotOnDelete { kind, namespace, set, strategy } => write!(
                f,
                "{set} has the update strategy {strategy}; to switch it: kubectl patch {} {set} -n {namespace} -p '{}'",
                format!("{kind:?}").to_lowercase(),
                ON_DELETE_PATCH
            ),
            Self::Conflict(rivals) => {
                let claims: Vec<String> =
                    rivals.iter().map(|rival| format!("policy {} also targets {}", rival.policy, rival.set)).collect();
                write!(f, "{}; delete one policy, or set its mode to Observe", some_of(&claims, ", "))
            }
            Self::InvalidSpec(error) => write!(f, "{error}"),
            Self::Forbidden(access) => write!(f, "the operator may not {access}; grant that in its role"),
            Self::ProgressDeadlineExceeded { deadline, cause, create_failure } => {
                write!(f, "no progress for {deadline}: ")?;
                match cause.as_ref() {
                    Self::Replacing { own, others } => write!(f, "{}", some_of(&[&own[..], others].concat(), "; "))?,
                    Self::DisruptionBudget { down, .. } if !down.is_empty() => {
                        write!(f, "{cause}; {}", some_of(down, "; "))?
                    }
                    cause => write!(f, "{cause}")?,
                }
                create_failure.as_ref().map_or(Ok(()), |failure| write!(f, "; FailedCreate: {failure}"))
            }
            Self::ReplacementLoop { slot, revision } => write!(
                f,
                "{slot} came back three times without revision {revision}; \
                 find what rewrites its controller-revision-hash label, then delete the pod or change the template"
            ),
        }
    }
}

impl fmt::Display for Blocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Departing { pod, finalizers } => {
                write!(f, "{pod} has yet to leave in a scale-down{}", HeldBy(finalizers))
            }
            Self::Budget { next, budget, down } => {
                write!(f, "removing {next} would exceed maxUnavailable ({budget}): {}", some_of(down, "; "))
            }
            Self::LowerSlot { next, down } => write!(f, "OrderedReady would not re-create {next}: {down}"),
            Self::Earlier { next, down } => write!(f, "the turn of {next} has not come: {down}"),
            Self::Elsewhere { next, place, down } => write!(f, "{next} waits for {place}: {down}"),
            Self::Unavailable(down) => write!(f, "{}", some_of(down, "; ")),
        }
    }
}

impl fmt::Display for Down {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.slot, self.absence)
    }
}

impl fmt::Display for Absence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing => write!(f, "has not been created"),
            Self::Terminating(finalizers) => write!(f, "is terminating{}", HeldBy(finalizers)),
            Self::Trouble(trouble) => write!(f, "{trouble}"),
            Self::Unready => write!(f, "is not Ready"),
            Self::LeftAlone => write!(f, "is not Ready and may be recovering (replaceUnready would remove it)"),
            Self::Ripening => write!(f, "is waiting out minReadySeconds"),
            Self::InTurn => write!(f, "is having its turn"),
            Self::RemovalFailed(error) => write!(f, "could not be removed: {error}"),
        }
    }
}

struct Pods(usize);

impl fmt::Display for Pods {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} outdated pod{}", self.0, if self.0 == 1 { "" } else { "s" })
    }
}

struct For<'a>(&'a Option<String>);

impl fmt::Display for For<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.as_ref().map_or(Ok(()), |slot| write!(f, " for {slot}"))
    }
}

struct HeldBy<'a>(&'a [String]);

impl fmt::Display for HeldBy<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() { Ok(()) } else { write!(f, ", held by the finalizer {}", some_of(self.0, ", ")) }
    }
}
