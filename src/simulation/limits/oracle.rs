//! Judges each write by the true state of the world. It shares no code with the planner.

use std::sync::Arc;

use super::world::{FREEZE, Set, World, is_bad};
use crate::api::{Holder, LimitStatus, Outcome, PolicyStatus, READY, Waiter};
use crate::model::{Limit, Limits, Policy};
use crate::simulation::{Verdict, require, seconds};

fn applies(limit: &Limit, policy: &Policy) -> bool {
    let mut wanted = limit.spec.selector.iter().flat_map(|selector| selector.match_labels.keys());
    wanted.all(|label| policy.labels.contains_key(label))
}

fn holds(holders: &[Holder], policy: &Policy) -> bool {
    holders.iter().any(|holder| holder.applicant.uid == policy.uid)
}

fn places(limit: &Limit) -> usize {
    limit.spec.max_concurrent as usize
}

fn reason(status: &PolicyStatus) -> &str {
    status.condition(READY).map_or("", |ready| &ready.reason)
}

/// Whether the writer knew of a policy that has waited longer for the same limits, and still waits.
fn overtakes(world: &World, known: &[Arc<Policy>], given: &Holder, status: &LimitStatus) -> bool {
    let labels = known.iter().find(|policy| policy.uid == given.applicant.uid).map(|policy| &policy.labels);
    let mut waiting = known.iter().filter(|policy| Some(&policy.labels) == labels && !holds(&status.holders, policy));
    let holds_others = |uid: &str| {
        let mut holders = world.limits.values().flat_map(|limit| &limit.status.holders);
        holders.any(|holder| holder.applicant.uid == uid)
    };
    let is_older = |policy: &Arc<Policy>| {
        let is_current = world.sets.iter().any(|set| set.policy == *policy);
        is_current && policy.status.place_request.as_ref().is_some_and(|own| own.since < given.applicant.since)
    };
    // One that holds its other places needs fewer than the older one does.
    !holds_others(&given.applicant.uid) && !world.was_rearranged && waiting.any(is_older)
}

/// `known` are the policies that the writer's round has seen, which are those of one namespace.
pub fn check_limit_write(world: &mut World, known: &[Arc<Policy>], limit: &Limit, status: &LimitStatus) -> Verdict {
    let writer = known[0].namespace.as_str();
    let before = &limit.status;
    let added: Vec<&Holder> = status.holders.iter().filter(|holder| !before.holders.contains(holder)).collect();
    require(added.is_empty() || status.holders.len() <= places(limit), "[limits-hold] more holders than places")?;
    require(
        added.iter().all(|holder| holder.applicant.namespace == writer),
        "[limits-hold] gave a place to another's",
    )?;

    for gone in before.holders.iter().filter(|holder| !status.holders.contains(holder)) {
        let applicant = &gone.applicant;
        if applicant.namespace != writer {
            let own = before.installations.iter().find(|listed| listed.namespaces == [applicant.namespace.as_str()]);
            let is_silent = own.is_none_or(|listed| world.now >= listed.renewed_at.0 + seconds(600));
            require(is_silent, "[limits-hold] took a place from an installation that is alive")?;
            world.reach("a silent installation's place lapsed");
            world.was_rearranged = true;
            continue;
        }
        let mut requests = world
            .sets
            .iter()
            .filter(|set| set.policy.uid == applicant.uid)
            .flat_map(|set| &set.policy.status.place_request);
        let is_in_use =
            requests.any(|request| request.since == applicant.since && request.attempt == applicant.attempt);
        require(!is_in_use || world.was_rearranged, "[limits-hold] freed a place that is in use")?;
    }

    for given in added {
        let is_older = |waiter: &&Waiter| waiter.applicant.since < given.applicant.since;
        let older = status.waiters.iter().filter(is_older).filter(|waiter| waiter.limits == [limit.name.as_str()]);
        let free = places(limit) - status.holders.len();
        require(older.count() <= free, "[limits-hold] took the place of another installation's waiter")?;
        require(!overtakes(world, known, given, status), "[limits-hold] a place was given out of order")?;
        let is_passed_over = |set: &Set| {
            let is_older =
                set.policy.status.place_request.as_ref().is_some_and(|own| own.since < given.applicant.since);
            is_older && applies(limit, &set.policy) && !holds(&status.holders, &set.policy)
        };
        if world.sets.iter().any(is_passed_over) {
            world.reach("a waiter was passed over");
        }
    }
    Ok(())
}

/// `limits_then` are the limits at the live read that this status rests on.
pub fn check_policy_write(world: &mut World, set: usize, status: &PolicyStatus, limits_then: &Limits) -> Verdict {
    let policy = world.sets[set].policy.clone();
    match reason(status) {
        "Queued" => world.reach("queued"),
        "Frozen" => world.reach("frozen"),
        _ => {}
    }
    let attempt = |status: &PolicyStatus| status.place_request.as_ref().map(|request| request.attempt);
    if attempt(status) > attempt(&policy.status).max(Some(0)) && reason(status) == "Queued" {
        world.reach("gave back some places for want of others");
    }
    check_history(&policy.status, status)?;

    let limits: Vec<&Limit> =
        limits_then.all().iter().map(AsRef::as_ref).filter(|limit| applies(limit, &policy)).collect();
    let is_frozen = limits.iter().any(|limit| limit.name == FREEZE);
    for turn in status.turns.iter().filter(|turn| policy.status.turns.iter().all(|known| known.pod_uid != turn.pod_uid))
    {
        let Some(pod) = world.sets[set].workload.pods.iter().find(|pod| pod.uid == turn.pod_uid) else { continue };
        // Only a pod that a rollout has brought is ever unready here.
        if turn.broken && pod.revision != "first" {
            if is_frozen {
                world.reach("a fix went through a freeze");
            }
            continue;
        }
        require(!is_frozen, "[freezes-hold] a turn began during a freeze")?;
        let has_a_place =
            |limit: &&Limit| holds(&limit.status.holders[..places(limit).min(limit.status.holders.len())], &policy);
        require(limits.iter().all(has_a_place), "[limits-hold] a turn began without a place")?;
        if limits.len() > 1 {
            world.reach("held places in two limits");
        }
    }
    Ok(())
}

/// A rollout enters the history in the write that ends it, and in no other.
fn check_history(before: &PolicyStatus, after: &PolicyStatus) -> Verdict {
    let ids = |status: &PolicyStatus| -> Vec<i64> { status.history.iter().filter_map(|entry| entry.id).collect() };
    let Some(rollout) = &after.rollout else { return require(ids(before) == ids(after), "an entry without a rollout") };
    let newest = if rollout.finished_at.is_some() { rollout.id } else { rollout.id - 1 };
    let expected: Vec<i64> = (1..=newest).rev().take(10).collect();
    require(ids(after) == expected, "an entry of the history was lost or doubled")
}

/// What the limit is for: no more sets have a pod down than it has places.
pub fn check_sets_down(world: &mut World) -> Verdict {
    let is_down = |set: &&Set| set.workload.pods.iter().any(|pod| pod.terminating || !pod.ready);
    for limit in world.limits.values().filter(|limit| limit.name != FREEZE && !world.was_rearranged) {
        let down = world.sets.iter().filter(|set| applies(limit, &set.policy)).filter(is_down).count();
        require(down <= places(limit), "[limits-hold] more sets are down than there are places")?;
    }
    Ok(())
}

/// Once all is quiet, whoever waits does so for a limit that is full of rollouts which are stuck on a bad pod.
pub fn check_nobody_waits_beside_a_free_place(world: &mut World) -> Verdict {
    let is_stuck = |set: &Set| set.workload.pods.iter().any(|pod| !pod.ready && is_bad(&pod.revision));
    let is_full_of_stuck = |limit: &Limit| {
        let stuck = world.sets.iter().filter(|set| is_stuck(set) && holds(&limit.status.holders, &set.policy));
        stuck.count() >= places(limit)
    };
    let mut any_waits = false;
    for set in world.sets.iter().filter(|set| !is_stuck(set) && !set.policy.spec.paused) {
        let is_held = world.limits.values().any(|limit| applies(limit, &set.policy) && is_full_of_stuck(limit));
        let reason = reason(&set.policy.status);
        require(
            reason == "UpToDate" || is_held,
            &format!("liveness: {} is {reason} beside a free place", set.policy.name),
        )?;
        any_waits |= reason == "Queued";
    }
    if any_waits {
        world.reach("a bad template filled a limit");
    }
    Ok(())
}

pub fn check_all_have_finished(world: &World) -> Verdict {
    for Set { policy, .. } in &world.sets {
        let status = &policy.status;
        require(reason(status) == "UpToDate", &format!("liveness: {} is still {}", policy.name, reason(status)))?;
        let last = status.history.first().filter(|entry| entry.outcome == Some(Outcome::Finished));
        require(last.is_some_and(|entry| entry.pods_replaced == Some(2)), "the history miscounts the last rollout")?;
        require(status.under_way.is_empty() && status.place_request.is_none(), "something is left in a status")?;
    }
    let is_empty = |limit: &Limit| limit.status.holders.is_empty() && limit.status.waiters.is_empty();
    require(world.limits.values().all(|limit| is_empty(limit)), "[limits-hold] a place is lost for good")
}
