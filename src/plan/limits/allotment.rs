//! Who gets a place: `[limits-hold]`.
//!
//! Each installation gives and frees the places of the policies that it watches. It knows the policies of the others
//! from the limits' status alone, which lists their holders and their first waiters.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::applicant;
use crate::api::{Applicant, Condition, Holder, Installation, LimitStatus, READY, Time, Waiter, includes};
use crate::backoff::after;
use crate::model::{Limit, Policy};

const RENEW_AFTER: SignedDuration = SignedDuration::from_mins(2);
const LAPSE_AFTER: SignedDuration = SignedDuration::from_mins(10);
/// Of one installation in one limit. This keeps the status small, however many wait.
const MOST_LISTED_WAITERS: usize = 100;

/// One installation, and its policies.
pub struct Own<'a> {
    /// Sorted. Empty if it watches all.
    pub namespaces: &'a [String],
    /// At least those that have a request, or a status that can't be read.
    pub policies: &'a [Arc<Policy>],
    /// The holders whose policies were read live, after the limits. No other loses its place.
    pub confirmed: &'a [Applicant],
}

/// What to store, and when time alone changes that.
#[derive(Debug)]
pub struct Allotment {
    /// In the order of the limits' names. A write that fails ends the list.
    pub writes: Vec<(Arc<Limit>, LimitStatus)>,
    pub wake_at: Option<Timestamp>,
}

/// The installation's holders that seem to need a place no longer.
pub fn ended(limits: &[Arc<Limit>], own: &Own, now: Timestamp) -> Vec<Applicant> {
    let mut ended: Vec<Applicant> = Vec::new();
    for limit in limits {
        for Holder { applicant, .. } in &limit.status.holders {
            if has_ended(limit, applicant, own, now) && !ended.contains(applicant) {
                ended.push(applicant.clone());
            }
        }
    }
    ended
}

fn has_ended(limit: &Limit, holder: &Applicant, own: &Own, now: Timestamp) -> bool {
    let still_needs_it = |policy: &Arc<Policy>| {
        let is_unknown = policy.unreadable.as_ref().is_some_and(|unreadable| unreadable.in_status);
        (is_unknown || applicant(policy).as_ref() == Some(holder)) && limit.applies_to(policy, now)
    };
    let mut of_that_uid = own.policies.iter().filter(|policy| policy.uid == holder.uid);
    includes(own.namespaces, &holder.namespace) && !of_that_uid.any(still_needs_it)
}

/// `limits` are all of them, in the order of their names.
pub fn allot(limits: &[Arc<Limit>], own: &Own, now: Timestamp) -> Allotment {
    let mut statuses: Vec<LimitStatus> = limits.iter().map(|limit| without_the_departed(limit, own, now)).collect();
    let line = line(limits, &statuses, own, now);
    serve(limits, &mut statuses, line, own, now);

    let mut writes: Vec<(Arc<Limit>, LimitStatus)> = Vec::new();
    let mut timers: Vec<Timestamp> = Vec::new();
    for (limit, mut status) in limits.iter().zip(statuses).filter(|(limit, _)| concerns(limit, own)) {
        acknowledge(limit, &mut status, own, now);
        timers.extend(changes_at(limit, &status, own));
        if status != limit.status {
            writes.push((limit.clone(), status));
        }
    }
    Allotment { writes, wake_at: timers.into_iter().filter(|timer| *timer > now).min() }
}

/// A limit for the namespaces of other installations is left to those.
fn concerns(limit: &Limit, own: &Own) -> bool {
    let listed = &limit.spec.namespaces;
    let overlaps = listed.is_empty() || listed.iter().any(|namespace| includes(own.namespaces, namespace));
    overlaps || has_entries(&limit.status, own.namespaces)
}

/// A time far in the future would keep its places for ever.
fn is_silent(installation: &Installation, now: Timestamp) -> bool {
    now.duration_since(installation.renewed_at.0).abs() >= LAPSE_AFTER
}

/// Frees the places that have ended or lapsed. The installation's own waiters are listed afresh.
fn without_the_departed(limit: &Limit, own: &Own, now: Timestamp) -> LimitStatus {
    let is_own = |applicant: &Applicant| includes(own.namespaces, &applicant.namespace);
    let is_renewed = |applicant: &Applicant| {
        let mut installations = limit.status.installations.iter();
        installations.any(|installation| installation.watches(&applicant.namespace) && !is_silent(installation, now))
    };
    let stays = |applicant: &Applicant| match is_own(applicant) {
        true => !(own.confirmed.contains(applicant) && has_ended(limit, applicant, own, now)),
        false => is_renewed(applicant),
    };
    let mut status = limit.status.clone();
    status.holders.retain(|holder| stays(&holder.applicant));
    status.waiters.retain(|waiter| !is_own(&waiter.applicant) && is_renewed(&waiter.applicant));
    status
}

/// A policy that waits.
struct InLine {
    applicant: Applicant,
    /// The indices of the limits in which it lacks a place.
    lacks: Vec<usize>,
}

/// The waiters of all installations, in order of waiting.
fn line(limits: &[Arc<Limit>], statuses: &[LimitStatus], own: &Own, now: Timestamp) -> Vec<InLine> {
    let in_line = |applicant: Applicant, applies: &dyn Fn(&Limit) -> bool| {
        let holds = |index: usize| statuses[index].holders.iter().any(|holder| holder.applicant == applicant);
        let lacks = (0..limits.len()).filter(|index| applies(&limits[*index]) && !holds(*index)).collect();
        InLine { applicant, lacks }
    };
    let mut line: Vec<InLine> = Vec::new();
    for policy in own.policies {
        line.extend(applicant(policy).map(|applicant| in_line(applicant, &|limit| limit.applies_to(policy, now))));
    }
    for waiter in statuses.iter().flat_map(|status| &status.waiters) {
        let applies = |limit: &Limit| waiter.limits.contains(&limit.name) && limit.is_in_force(now);
        line.push(in_line(waiter.applicant.clone(), &applies));
    }
    line.sort_by(|one, other| position(one).cmp(&position(other)));
    line.dedup_by(|one, other| one.applicant.uid == other.applicant.uid);
    line
}

fn position(waiter: &InLine) -> (Timestamp, &str, &str) {
    let Applicant { since, namespace, name, .. } = &waiter.applicant;
    (since.0, namespace, name)
}

/// Gives each waiter all its places or none. Those of another installation's waiter are left free for it.
fn serve(limits: &[Arc<Limit>], statuses: &mut [LimitStatus], line: Vec<InLine>, own: &Own, now: Timestamp) {
    let room = |(limit, status): (&Arc<Limit>, &LimitStatus)| limit.places().saturating_sub(status.holders.len());
    let mut free: Vec<usize> = limits.iter().zip(&*statuses).map(room).collect();
    let mut left_waiting: Vec<InLine> = Vec::new();
    for waiter in line {
        let is_own = includes(own.namespaces, &waiter.applicant.namespace);
        if waiter.lacks.iter().any(|index| free[*index] == 0) {
            left_waiting.extend(is_own.then_some(waiter));
            continue;
        }
        for index in waiter.lacks {
            free[index] -= 1;
            if is_own {
                statuses[index].holders.push(Holder { applicant: waiter.applicant.clone(), given_at: Time(now) });
            }
        }
    }
    list_waiters(limits, statuses, &left_waiting);
}

/// Of those that wait for the same limits, only as many as have room at once can be next.
fn list_waiters(limits: &[Arc<Limit>], statuses: &mut [LimitStatus], waiters: &[InLine]) {
    let mut listed_alike: BTreeMap<&[usize], usize> = BTreeMap::new();
    let mut listed_in: Vec<usize> = vec![0; limits.len()];
    for InLine { applicant, lacks } in waiters {
        let room = lacks.iter().map(|index| limits[*index].places()).min().unwrap_or_default();
        let alike = listed_alike.entry(lacks).or_default();
        if *alike >= room || lacks.iter().any(|index| listed_in[*index] >= MOST_LISTED_WAITERS) {
            continue;
        }
        *alike += 1;
        let names: Vec<String> = lacks.iter().map(|index| limits[*index].name.clone()).collect();
        for index in lacks {
            listed_in[*index] += 1;
            statuses[*index].waiters.push(Waiter { applicant: applicant.clone(), limits: names.clone() });
        }
    }
    // Every installation must come to the same list, or they would write by turns.
    for status in statuses {
        status.waiters.sort_by_cached_key(|waiter| (waiter.applicant.since.0, waiter.applicant.uid.clone()));
    }
}

fn has_entries(status: &LimitStatus, namespaces: &[String]) -> bool {
    let holders = status.holders.iter().map(|holder| &holder.applicant);
    let waiters = status.waiters.iter().map(|waiter| &waiter.applicant);
    holders.chain(waiters).any(|applicant| includes(namespaces, &applicant.namespace))
}

/// Says that the installation heeds this generation, and is alive. One with nothing to lose writes that only once.
fn acknowledge(limit: &Limit, status: &mut LimitStatus, own: &Own, now: Timestamp) {
    let is_own = |installation: &Installation| installation.namespaces == own.namespaces;
    status.installations.retain(|installation| {
        is_own(installation) || installation.observed_generation >= limit.generation || !is_silent(installation, now)
    });
    let index = status.installations.iter().position(is_own).unwrap_or_else(|| {
        status.installations.push(Installation { namespaces: own.namespaces.to_vec(), ..Installation::default() });
        status.installations.len() - 1
    });
    status.installations[index].observed_generation = limit.generation;
    status.installations[index].error.clone_from(&limit.error);
    status.observed_generation = limit.generation;
    status.taken = format!("{}/{}", status.holders.len(), limit.spec.max_concurrent);
    status.conditions = vec![ready(limit, status, now)];

    let age = now.duration_since(status.installations[index].renewed_at.0).abs();
    if *status != limit.status || (age >= RENEW_AFTER && has_entries(status, own.namespaces)) {
        status.installations[index].renewed_at = Time::rounded(now);
    }
}

/// It follows from what all installations have said, so two of different versions agree on it.
fn ready(limit: &Limit, status: &LimitStatus, now: Timestamp) -> Condition {
    let current = status.installations.iter().filter(|known| known.observed_generation == limit.generation);
    let (holds, reason, message) = match current.filter_map(|installation| installation.error.as_ref()).next() {
        _ if !limit.is_in_force(now) => ("False", "Ended", "its time is over, and it can be deleted".to_owned()),
        Some(error) => ("False", "InvalidSpec", format!("it freezes all that it may match, because {error}")),
        None => ("True", "Accepted", "the installations that are listed heed it".to_owned()),
    };
    let unchanged = status.conditions.iter().find(|earlier| earlier.kind == READY && earlier.status == holds);
    Condition {
        kind: READY.to_owned(),
        status: holds.to_owned(),
        reason: reason.to_owned(),
        message,
        observed_generation: limit.generation,
        last_transition_time: unchanged.map_or(Time::rounded(now), |earlier| earlier.last_transition_time),
    }
}

/// When a renewal is due, another installation's places lapse, or the limit ends.
fn changes_at(limit: &Limit, status: &LimitStatus, own: &Own) -> Vec<Timestamp> {
    let with_entries = status.installations.iter().filter(|known| has_entries(status, &known.namespaces));
    let due_at = |installation: &Installation| {
        let span = if installation.namespaces == own.namespaces { RENEW_AFTER } else { LAPSE_AFTER };
        after(installation.renewed_at.0, span)
    };
    with_entries.map(due_at).chain(limit.until()).collect()
}
