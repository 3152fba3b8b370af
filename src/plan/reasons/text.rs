//! The words of each reason: what it waits for, and what would end the wait.

use std::fmt;

use super::{Absence, Backlog, Blocker, ConfigWait, Down, FailingPods, LimitWait, OwnTurn, Reason};
use crate::api::{Cause, HOLD_ANNOTATION, HOLD_RELOAD_ANNOTATION, RELEASE_ANNOTATION, SetKind};
use crate::model::{Limit, LimitsError, NOT_STARTED};
use crate::text::{excerpt, some_of};

/// A message is cut at its end, where a stall has its remedy. So the cause is cut first.
const LONGEST_CAUSE: usize = 640;
const ON_DELETE_PATCH: &str = r#"{"spec":{"updateStrategy":{"type":"OnDelete","rollingUpdate":null}}}"#;

/// The command that switches a set to OnDelete.
pub fn on_delete_command(kind: SetKind, set: &str, namespace: &str) -> String {
    let kind = format!("{kind:?}").to_lowercase();
    format!("kubectl patch {kind} {set} -n {namespace} -p '{ON_DELETE_PATCH}'")
}

/// The command that opens a policy's checkpoint.
pub fn approve_command(policy: &str, namespace: &str) -> String {
    format!("ondelete approve rop/{policy} -n {namespace}")
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UpToDate => write!(f, "every pod is updated and available"),
            Self::Replacing { own, others } => write_replacing(f, own, others),
            Self::Disruption { cause, slots, wait } => {
                write!(f, "the {} of {}: {wait}", cause.answers().noun, some_of(slots, ", "))
            }
            Self::Granted { slot } => write!(f, "{slot} may go, at the drainer's next try"),
            Self::ScaleDownIncomplete { slot, hooks, policy, namespace } => {
                let first = hooks.first().map_or("", String::as_str);
                write!(
                    f,
                    "{slot} has gone without its hooks {}, and may still be a member; scale back up, or do their work \
                     by hand and skip each: ondelete skip rop/{policy} {first} -n {namespace}",
                    some_of(hooks, ", ")
                )
            }
            Self::Checking { before: Some(pod), .. } => write!(f, "checking that {pod} may go"),
            Self::Checking { .. } => write!(f, "asking the pods"),
            Self::SetsSettling => write!(f, "waiting a moment, in case more sets change"),
            Self::PreflightFailed { hook, slot, error } => {
                write!(f, "hook {hook} for {slot} could not run: {error}; mend that, or use `ondelete skip`")
            }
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
                write!(f, "checkpoint {checkpoint} needs an approval; run: {}", approve_command(policy, namespace))?;
                match stale {
                    Some(stale) => write!(f, " (the approval on record is {stale:?}, not {token:?})"),
                    None => Ok(()),
                }
            }
            Self::OutsideWindow { opens: Some(opens) } => {
                write!(f, "the next window opens at {} ({})", opens.timestamp(), opens.strftime("%a %H:%M %Q"))
            }
            Self::OutsideWindow { opens: None } => write!(f, "no window will open again"),
            Self::Limited(wait, None) => write!(f, "{wait}"),
            Self::Limited(wait, Some(FailingPods { names, namespace })) => {
                let first = names.first().map_or("NAME", String::as_str);
                let command = format!("ondelete restart pod/{first} -n {namespace}");
                write!(f, "{wait}; failing pods wait too: {}; to replace one now: {command}", some_of(names, ", "))
            }
            Self::Paused(backlog) => write!(f, "paused with {backlog} left; set paused: false to go on"),
            Self::Partitioned { backlog, partition } => {
                write!(f, "partition {partition} holds back {backlog}; lower it to go on")
            }
            Self::PodHeld { pods, namespace } => {
                let first = pods.first().map_or("", String::as_str);
                let command = format!("kubectl annotate pod {first} -n {namespace} {HOLD_ANNOTATION}-");
                write!(f, "{HOLD_ANNOTATION} holds back {}; to go on: {command}", some_of(pods, ", "))
            }
            Self::ReloadHeld { kind, namespace, set } => {
                let kind = format!("{kind:?}").to_lowercase();
                let command = format!("kubectl annotate {kind} {set} -n {namespace} {HOLD_RELOAD_ANNOTATION}-");
                write!(f, "{HOLD_RELOAD_ANNOTATION} holds back the stale pods of {set}; to go on: {command}")
            }
            Self::Config(wait) => write!(f, "{wait}"),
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
            Self::NotOnDelete { kind, namespace, set, strategy } => {
                let command = on_delete_command(*kind, set, namespace);
                write!(f, "{set} has the update strategy {strategy}; to switch it: {command}")
            }
            Self::Conflict(rivals) => {
                let claims: Vec<String> =
                    rivals.iter().map(|rival| format!("policy {} also targets {}", rival.policy, rival.set)).collect();
                write!(f, "{}; delete one policy, or set its mode to Observe", some_of(&claims, ", "))
            }
            Self::InvalidSpec(error) | Self::ProcedureNotFound(error) => write!(f, "{error}"),
            Self::Forbidden(access) => write!(f, "the operator may not {access}; grant that in its role"),
            Self::CrdOutdated { cause, pod } => write!(
                f,
                "the installed CRD is too old to record the {} of {pod}; \
                 upgrade the CRD: ondelete crd | kubectl apply --server-side --force-conflicts -f -",
                cause.answers().noun
            ),
            Self::ProgressDeadlineExceeded { deadline, wait, create_failure, diagnosis } => {
                let mut cause = diagnosis.real_cause.clone().unwrap_or_else(|| in_full(wait));
                if let Some(failure) = create_failure {
                    cause = format!("{}; FailedCreate: {failure}", excerpt(&cause, LONGEST_CAUSE / 2));
                }
                write!(f, "no progress for {deadline}: {}; {}", excerpt(&cause, LONGEST_CAUSE), diagnosis.remedy)
            }
            Self::ReplacementLoop { slot, revision: None } => write!(
                f,
                "{slot} came back three times with a start that seems older than its configuration; set the clocks of \
                 its node, the API server and the operator right, then delete the pod"
            ),
            Self::ReplacementLoop { slot, revision: Some(revision) } => write!(
                f,
                "{slot} came back three times without revision {revision}; \
                 find what rewrites its controller-revision-hash label, then delete the pod or change the template"
            ),
        }
    }
}

/// The ordinary stages of a replacement are left out, since each would cost a write.
fn write_replacing(f: &mut fmt::Formatter<'_>, own: &[OwnTurn], others: &[Down]) -> fmt::Result {
    let verb = if own.iter().any(|turn| turn.cause.answers().expects_replacement) { "replacing" } else { "removing" };
    write!(f, "{verb} {}", some_of(own, ", "))?;
    let is_alarming = |down: &&Down| match &down.absence {
        Absence::Trouble(trouble) => trouble != NOT_STARTED,
        absence => matches!(absence, Absence::RemovalFailed(_) | Absence::JustFailed),
    };
    match own.iter().map(|turn| &turn.down).find(is_alarming).or(others.first()) {
        Some(down) => write!(f, "; {down}"),
        None => Ok(()),
    }
}

/// A wait that has become a stall names each slot that is down.
fn in_full(wait: &Reason) -> String {
    match wait {
        Reason::Replacing { own, others } => {
            let down: Vec<&Down> = own.iter().map(|turn| &turn.down).chain(others).collect();
            some_of(&down, "; ")
        }
        Reason::DisruptionBudget { down, .. } if !down.is_empty() => format!("{wait}; {}", some_of(down, "; ")),
        _ => wait.to_string(),
    }
}

impl fmt::Display for ConfigWait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Settling(what) => {
                write!(f, "{what} has just changed; no pod goes until every node can have seen that")
            }
            Self::Missing(what) => write!(f, "{what} is missing; it removes no pod, since a new one could not start"),
            Self::Unreadable(why) => write!(f, "{why}; it removes no pod until that is mended"),
        }
    }
}

impl fmt::Display for LimitWait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Asking { limit } => write!(f, "asking for a place in limit {limit}"),
            Self::Queued { limit, behind } => {
                write!(
                    f,
                    "waiting for a place in limit {}, which allows {} at once{}",
                    limit.name,
                    limit.places(),
                    Terms(limit)
                )?;
                if !behind.holders.is_empty() {
                    write!(
                        f,
                        "; when the wait began, its holders in this namespace were {}",
                        some_of(&behind.holders, ", ")
                    )?;
                }
                Ok(())
            }
            Self::Frozen(limit) => match &limit.error {
                Some(error) => write!(f, "limit {} can't be understood, so it freezes rollouts: {error}", limit.name),
                None => write!(f, "limit {} freezes rollouts{}", limit.name, Terms(limit)),
            },
            Self::Unreadable(LimitsError::Forbidden) => write!(
                f,
                "the operator may no longer list and watch rolloutlimits; grant that in its ClusterRole, or if it is \
                 to do without limits, restart it and then pause and resume this policy"
            ),
            Self::Unreadable(LimitsError::Other(error)) => write!(f, "the limits can't be read: {error}"),
        }
    }
}

/// A limit's end and its reason.
struct Terms<'a>(&'a Limit);

impl fmt::Display for Terms<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(until) = self.0.until() {
            write!(f, " until {until:.0}")?;
        }
        if self.0.spec.reason.is_empty() { Ok(()) } else { write!(f, " ({})", self.0.spec.reason) }
    }
}

impl fmt::Display for OwnTurn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let answers = self.cause.answers();
        if answers.scheduled || !answers.expects_replacement {
            return write!(f, "{}", self.down.slot);
        }
        if self.cause == Cause::LeftUnready {
            return write!(f, "{} (left unready by its hooks)", self.down.slot);
        }
        write!(f, "{} for its {}", self.down.slot, answers.noun)
    }
}

impl fmt::Display for Backlog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe = |(slot, cause): &(String, Cause)| format!("the {} of {slot}", cause.answers().noun);
        let unscheduled: Vec<String> = self.unscheduled.iter().map(describe).collect();
        match self.outdated {
            outdated if unscheduled.is_empty() => write!(f, "{}", Pods(outdated)),
            0 => write!(f, "{}", some_of(&unscheduled, ", ")),
            outdated => write!(f, "{} and {}", Pods(outdated), some_of(&unscheduled, ", ")),
        }
    }
}

impl fmt::Display for Blocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Departing { pod, finalizers } => {
                write!(f, "{pod} has yet to leave in a scale-down{}", HeldBy(finalizers))
            }
            Self::AskedOnce { pod } => write!(f, "the hooks for {pod} begin when its eviction is asked for again"),
            Self::NextToDepart { next, first } => write!(f, "{next} leaves only after {first}"),
            Self::Budget { next, budget, down } => {
                write!(f, "removing {next} would exceed maxUnavailable ({budget}): {}", some_of(down, "; "))
            }
            Self::LowerSlot { next, down } => write!(f, "OrderedReady would not re-create {next}: {down}"),
            Self::FailingRevision { next, down } => write!(f, "{next} stays, since the update revision fails: {down}"),
            Self::Astray { slot } => write!(f, "the turn of {slot} is not over, though that is no longer a slot here"),
            Self::TurnOfAnother(rival) => {
                write!(f, "policy {} has yet to finish its hooks in {}", rival.policy, rival.set)
            }
            Self::Earlier { next, down } => write!(f, "the turn of {next} has not come: {down}"),
            Self::Elsewhere { next, place, down } => write!(f, "{next} waits for {place}: {down}"),
            Self::BehindSchedule { blocker, schedule } => write!(f, "{blocker}; an unready pod waits too: {schedule}"),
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
            Self::Departed => write!(f, "has gone, and has yet to be forgotten"),
            Self::HalfLeft => write!(f, "has begun to leave in a scale-down"),
            Self::Terminating(finalizers) => write!(f, "is terminating{}", HeldBy(finalizers)),
            Self::Trouble(trouble) => write!(f, "{trouble}"),
            Self::Crashing => write!(f, "has a container that keeps restarting"),
            Self::LeftUnready => write!(f, "is not Ready since its hooks ran"),
            Self::ClockAhead => write!(f, "turned Ready at a time in the future, by its node's clock"),
            Self::Unready => write!(f, "is not Ready"),
            Self::LeftAlone => write!(f, "is not Ready and may be recovering (replaceUnready would remove it)"),
            Self::JustFailed => {
                write!(f, "has only just failed, and goes without steps if it stays down for brokenAfter")
            }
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
        match self.0 {
            Some(slot) => write!(f, " for {slot}"),
            None => Ok(()),
        }
    }
}

struct HeldBy<'a>(&'a [String]);

impl fmt::Display for HeldBy<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() { Ok(()) } else { write!(f, ", held by the finalizer {}", some_of(self.0, ", ")) }
    }
}
