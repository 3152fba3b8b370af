//! Puts notifications into the status, in the write that makes them true, and takes out those that were delivered.
//!
//! They leave the cluster. So they are made of our own words and of names, and never of a reason's message, which may
//! quote a reply or a container's output.

use jiff::{SignedDuration, Timestamp};

use super::reasons::{Blocker, Down, approve_command};
use super::{Draft, Reason};
use crate::api::{Mode, Notification, NotificationEvent, STALLED, Time};
use crate::backoff::after;
use crate::policy::digest;
use crate::text::some_of;

/// For one policy. Past this, the oldest is dropped.
pub const MOST_UNDELIVERED: usize = 32;
const TRIED_FOR: SignedDuration = SignedDuration::from_hours(24);

impl Notification {
    /// When it is dropped, unless it has been delivered.
    pub fn expires_at(&self) -> Timestamp {
        after(self.at.0, TRIED_FOR)
    }
}

/// `of_the_rollout` is what the history has noted in this plan.
pub fn record(draft: &mut Draft, reason: &Reason, of_the_rollout: Vec<NotificationEvent>) {
    let policy = &draft.snapshot.policy;
    let is_unreadable = policy.unreadable.as_ref().is_some_and(|unreadable| unreadable.in_status);
    if draft.snapshot.notifies && policy.spec.mode != Mode::Observe && !is_unreadable {
        for event in in_order(draft, of_the_rollout) {
            let notification = notification(draft, event, reason);
            draft.status.notifications.push(notification);
        }
    }
    let delivered = &draft.observations.delivered;
    let undelivered = &mut draft.status.notifications;
    undelivered.retain(|notification| !delivered.contains(&notification.id) && draft.now < notification.expires_at());
    undelivered.drain(..undelivered.len().saturating_sub(MOST_UNDELIVERED));
    if let Some(expires_at) = undelivered.iter().map(Notification::expires_at).min() {
        draft.wake_at(expires_at);
    }
}

/// A stall ends before the rollout goes on, and begins after that.
fn in_order(draft: &Draft, mut events: Vec<NotificationEvent>) -> Vec<NotificationEvent> {
    match (draft.snapshot.policy.status.holds(STALLED), draft.status.holds(STALLED)) {
        (true, false) => events.insert(0, NotificationEvent::Recovered),
        (false, true) => events.push(NotificationEvent::Stalled),
        _ => {}
    }
    events
}

fn notification(draft: &Draft, event: NotificationEvent, reason: &Reason) -> Notification {
    let policy = &draft.snapshot.policy;
    // Only one write ever follows a version of the policy.
    let write = digest(&format!("{}/{event:?}/{}", policy.resource_version, draft.now));
    Notification {
        id: format!("{}-{write}", policy.uid),
        event,
        reason: reason.code().to_owned(),
        message: message(draft, event, reason),
        at: Time::rounded(draft.now),
    }
}

fn message(draft: &Draft, event: NotificationEvent, reason: &Reason) -> String {
    let policy = &draft.snapshot.policy;
    let rollout = draft.status.rollout.clone().unwrap_or_default();
    let id = rollout.id;
    let subject = match draft.status.open_rollout() {
        Some(_) => format!("rollout {id}"),
        None => "the policy".to_owned(),
    };
    match event {
        NotificationEvent::Started => format!("rollout {id} has started, with {} pods updated", draft.status.updated),
        NotificationEvent::ApprovalNeeded => {
            let checkpoint = draft.awaited_approval.as_deref().unwrap_or_default();
            let command = approve_command(&policy.name, &policy.namespace);
            format!("rollout {id} needs an approval at checkpoint {checkpoint}; run: {command}")
        }
        NotificationEvent::Stalled => {
            let command = format!("ondelete status rop/{} -n {}", policy.name, policy.namespace);
            let detail = names_in(reason).map(|names| format!(", {names}")).unwrap_or_default();
            format!("{subject} has stalled with {}{detail}; see: {command}", reason.code())
        }
        NotificationEvent::Recovered => format!("{subject} is no longer stalled; {}", state_of(draft, reason)),
        NotificationEvent::Finished => {
            let took = SignedDuration::from_secs(draft.now.duration_since(rollout.started_at.0).as_secs());
            format!("rollout {id} has finished in {took:#}, with {} pods updated", draft.status.updated)
        }
    }
}

/// A pause or an edit ends a stall too, and that must not read as an all-clear.
fn state_of(draft: &Draft, reason: &Reason) -> String {
    let available: i32 = draft.status.targets.iter().map(|target| target.available_replicas).sum();
    let replicas: i32 = draft.status.targets.iter().map(|target| target.replicas).sum();
    let state = match reason {
        Reason::TargetNotFound { .. } => return "its set is gone".to_owned(),
        Reason::NotObserved { .. } => "its set has been edited".to_owned(),
        _ => format!("its reason is now {}", reason.code()),
    };
    format!("{state}, with {available} of {replicas} pods available")
}

/// The step or the slots that a stall is about.
fn names_in(reason: &Reason) -> Option<String> {
    let waiting_for = |down: Vec<&Down>| {
        let slots: Vec<&str> = down.iter().map(|down| down.slot.as_str()).collect();
        (!slots.is_empty()).then(|| format!("waiting for {}", some_of(&slots, ", ")))
    };
    match reason {
        Reason::ProgressDeadlineExceeded { wait, .. } => names_in(wait),
        Reason::GateFailed { gate, .. } => Some(format!("at gate {gate}")),
        Reason::HookFailed { hook, .. } | Reason::HookRunning { hook, .. } | Reason::PreflightFailed { hook, .. } => {
            Some(format!("at hook {hook}"))
        }
        Reason::Replacing { own, .. } => waiting_for(own.iter().map(|turn| &turn.down).collect()),
        Reason::PodUnavailable(Blocker::Unavailable(down) | Blocker::Budget { down, .. }) => {
            waiting_for(down.iter().collect())
        }
        Reason::PodUnavailable(Blocker::FailingRevision { down, .. }) => waiting_for(vec![down]),
        _ => None,
    }
}
