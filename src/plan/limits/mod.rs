//! Limits and freezes, as one policy meets them: `[limits-hold]` and `[freezes-hold]`.
//!
//! A RolloutLimit has some *places*. A policy that needs one stores a `request` in its own status. The `allotment`
//! gives places to requests, and stores them in the limits' status. This file says whether a turn may begin on that.

pub mod allotment;
pub mod request;

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::reasons::{FailingPods, LimitWait};
use super::slots::all_slots;
use super::{Draft, Reason, Slot, Target, config};
use crate::api::{Applicant, Cause, FullLimit, Holder, Mode, PlaceRequest, READY, SetChange};
use crate::model::{Limit, Limits, LimitsError, Policy};

/// Half the time after which another installation would take the place away, so that clocks may differ by the rest.
const PLACE_COUNTS_FOR: SignedDuration = SignedDuration::from_mins(5);

/// Whether the limits let the turn of this pod begin.
pub fn may_begin(draft: &mut Draft, slot: &Slot) -> Result<(), Reason> {
    if draft.spec.mode != Mode::Manage || is_ours_to_mend(draft, slot) {
        return Ok(());
    }
    let Err(wait) = evaluate(draft) else { return Ok(()) };
    draft.limit_wait = Some(wait.clone());
    Err(Reason::Limited(wait, None))
}

/// `[fix-reaches-broken-pods]` No limit keeps a pod out of service that this policy's own rollout has put there.
fn is_ours_to_mend(draft: &Draft, slot: &Slot) -> bool {
    // An impaired pod still serves, so it is not traded for a template that is merely new.
    let has_a_fix = (slot.broken() && slot.abandoned) || (fails(slot) && is_taken_back(draft, slot));
    slot.makes_way() || slot.failed_replacement || has_a_fix
}

fn fails(slot: &Slot) -> bool {
    slot.broken() || slot.impaired()
}

/// Whether the content is back, or the template is at a revision that the set ran before this pod's first came up.
///
/// Only the first time counts. Or a bad template that GitOps applies again would pass for the revert of the revert.
fn is_taken_back(draft: &Draft, slot: &Slot) -> bool {
    let Some((pod, rollout)) = slot.pod.zip(draft.status.open_rollout()) else { return false };
    if slot.cause() == Some(Cause::Config) {
        return slot.content_is_back || (slot.abandoned && config::is_settled(&draft.status, draft.snapshot));
    }
    let oldest_first = draft.status.history.iter().rev().map(AsRef::as_ref).chain(&draft.status.under_way);
    let changes: Vec<&SetChange> =
        oldest_first.filter(|entry| entry.id.is_some()).flat_map(|entry| &entry.sets).collect();
    let Some(first) = changes.iter().position(|change| change.to_revision == pod.revision) else { return false };
    let of_its_set = changes[..=first].iter().filter(|change| change.name == changes[first].name);
    let mut earlier = of_its_set.take_while(|change| change.from_revision != pod.revision);
    earlier.any(|change| rollout.leads_to(&change.from_revision))
}

/// Any other pod that fails waits like the rest, since the template may be the next bad one: `[no-silent-wait]`.
pub fn name_failing_pods(draft: &Draft, targets: &[Target], reason: Reason) -> Reason {
    let Reason::Limited(wait @ (LimitWait::Frozen(_) | LimitWait::Queued { .. }), _) = reason else { return reason };
    let waiting = all_slots(targets).filter(|slot| slot.needs_update() && !slot.held() && !slot.unscheduled());
    let failing = waiting.filter(|slot| fails(slot)).filter_map(|slot| slot.pod);
    let names: Vec<String> = failing.map(|pod| pod.name.clone()).collect();
    let namespace = draft.snapshot.policy.namespace.clone();
    Reason::Limited(wait, (!names.is_empty()).then_some(FailingPods { names, namespace }))
}

fn evaluate(draft: &mut Draft) -> Result<(), LimitWait> {
    let snapshot = draft.snapshot;
    let policy = &snapshot.policy;
    match &snapshot.limits {
        Limits::Unreadable(error) => return Err(LimitWait::Unreadable(error.clone())),
        Limits::OutOfReach if has_met_a_limit(policy) => return Err(LimitWait::Unreadable(LimitsError::Forbidden)),
        Limits::None | Limits::OutOfReach | Limits::Read(_) => {}
    }
    let limits = applicable(draft);
    for until in limits.iter().filter_map(|limit| limit.until()) {
        draft.wake_at(until);
    }
    if let Some(freeze) = snapshot.limits.freeze(&policy.namespace, Some(&policy.labels), draft.now) {
        return Err(LimitWait::Frozen(freeze.clone()));
    }

    let lacking: Vec<&Arc<Limit>> = limits.into_iter().filter(|limit| !has_a_place(policy, limit, draft.now)).collect();
    let Some(first) = lacking.first() else { return Ok(()) };
    // It stays with the limit and the holders that it has named, so that a long wait writes nothing.
    if let Some(behind) = policy.status.place_request.as_ref().and_then(|request| request.behind.clone())
        && let Some(limit) = lacking.iter().find(|limit| limit.name == behind.limit)
    {
        return Err(LimitWait::Queued { limit: Arc::clone(limit), behind });
    }
    match lacking.iter().find(|limit| is_full(policy, limit)) {
        Some(limit) => Err(LimitWait::Queued { limit: Arc::clone(limit), behind: full_limit(policy, limit) }),
        None => Err(LimitWait::Asking { limit: first.name.clone() }),
    }
}

/// `[limits-fail-closed]` A new process can't tell a right that was taken away from one that was never given.
fn has_met_a_limit(policy: &Policy) -> bool {
    let was_held = policy.status.condition(READY).is_some_and(|ready| match ready.reason.as_str() {
        "Frozen" | "LimitsUnreadable" => true,
        "Forbidden" => ready.message.contains("rolloutlimits"),
        _ => false,
    });
    was_held || policy.status.place_request.is_some()
}

fn applicable<'a>(draft: &Draft<'a>) -> Vec<&'a Arc<Limit>> {
    let snapshot = draft.snapshot;
    snapshot.limits.all().iter().filter(|limit| limit.applies_to(&snapshot.policy, draft.now)).collect()
}

/// The policy's stored request, as a limit lists it.
fn applicant(policy: &Policy) -> Option<Applicant> {
    let PlaceRequest { since, attempt, .. } = **policy.status.place_request.as_ref()?;
    Some(Applicant {
        namespace: policy.namespace.clone(),
        name: policy.name.clone(),
        uid: policy.uid.clone(),
        since,
        attempt,
    })
}

/// The policy's entry among the holders, and how many come before it.
fn holding<'l>(policy: &Policy, limit: &'l Limit) -> Option<(usize, &'l Holder)> {
    let applicant = applicant(policy)?;
    limit.status.holders.iter().enumerate().find(|(_, holder)| holder.applicant == applicant)
}

/// When a limit is lowered, those that came last have no place.
fn has_a_place(policy: &Policy, limit: &Limit, now: Timestamp) -> bool {
    let mut own = limit.status.installations.iter().filter(|installation| installation.watches(&policy.namespace));
    let is_renewed = own.any(|installation| now.duration_since(installation.renewed_at.0).abs() < PLACE_COUNTS_FOR);
    is_renewed && holding(policy, limit).is_some_and(|(before, _)| before < limit.places())
}

/// Whether those that hold a place, or have waited longer, leave none for this policy.
fn is_full(policy: &Policy, limit: &Limit) -> bool {
    if let Some((before, _)) = holding(policy, limit) {
        return before >= limit.places();
    }
    let since = policy.status.place_request.as_ref().map_or(Timestamp::MAX, |request| request.since.0);
    let holders = limit.status.holders.iter().map(|holder| &holder.applicant);
    let waiters = limit.status.waiters.iter().map(|waiter| &waiter.applicant);
    let ahead = holders.chain(waiters.filter(|waiter| waiter.since.0 < since));
    ahead.filter(|other| other.uid != policy.uid).count() >= limit.places()
}

/// The names of other namespaces' policies are not for this one's readers.
fn full_limit(policy: &Policy, limit: &Limit) -> FullLimit {
    let holders = limit.status.holders.iter().map(|holder| &holder.applicant);
    let neighbours = holders.filter(|holder| holder.namespace == policy.namespace && holder.uid != policy.uid);
    FullLimit { limit: limit.name.clone(), holders: neighbours.map(|holder| holder.name.clone()).collect() }
}
