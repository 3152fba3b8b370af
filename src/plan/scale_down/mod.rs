//! The record of the members that a scale-down has dropped: `[forget-only-what-has-left]`.
//!
//! A *departure* lasts from the moment at which a member loses its slot until `afterScaleDown` has run, or the slot is
//! back. It outlasts turns that are given up, and the pod itself. While it lasts, the member has a slot among its
//! target's, so every rule counts it.

pub mod cancel;

use std::ops::Range;

use super::slots::all_slots;
use super::steps::skips::SkipScope;
use super::turn::PolicyState;
use super::{Draft, Reason, Slot, Target};
use crate::api::{Cause, Coverage, Departure, DepartureStage, HookRun, Membership, PolicyStatus, Time, Turn};
use crate::model::{PodView, Policy, SetView, Workload};

/// More members than a set can have. It bounds the work on a status that was edited by hand.
const MOST_MEMBERS: i64 = 10_000;

fn ordinals_of(membership: &Membership) -> Range<usize> {
    let first = usize::try_from(membership.first_ordinal).unwrap_or_default();
    first..first + usize::try_from(membership.members.min(MOST_MEMBERS)).unwrap_or_default()
}

fn present_pods(workload: &Workload) -> impl Iterator<Item = &PodView> {
    workload.pods.iter().map(AsRef::as_ref).filter(|pod| pod.owner == workload.set.uid && !pod.terminating)
}

/// Those on record for a set, and those that have just come about. The lowest is first.
pub fn departures(status: &PolicyStatus, workload: &Workload) -> Vec<Departure> {
    let set = &workload.set;
    let stored = status.scale_downs.iter().find(|membership| membership.set == set.name);
    let mut departures = stored.map(|membership| membership.departures.clone()).unwrap_or_default();
    let with_pods = present_pods(workload).map(|pod| (pod.name.clone(), pod.uid.clone()));
    // A pod may have gone before it was ever seen to depart. A skip needs a name for it that is not used again.
    let former = stored.into_iter().flat_map(ordinals_of).filter(|ordinal| !set.ordinals().contains(ordinal));
    let without =
        former.map(|ordinal| (format!("{}-{ordinal}", set.name), format!("{}-{ordinal}@{}", set.name, set.generation)));
    for (slot, pod_uid) in with_pods.chain(without).filter(|(slot, _)| set.has_dropped(slot)) {
        if departures.iter().all(|departure| departure.slot != slot) {
            departures.push(Departure { slot, pod_uid, ..Departure::default() });
        }
    }
    departures.sort_by_key(|departure| set.ordinal_of(&departure.slot));
    departures
}

/// Brings the record in line with the sets. Call it before the turns advance.
pub fn track(draft: &mut Draft, policy_state: PolicyState) {
    let snapshot = draft.snapshot;
    let policy = &snapshot.policy;
    let mut stored = std::mem::take(&mut draft.status.scale_downs);
    for workload in &snapshot.workloads {
        let set = &workload.set;
        let earlier = stored.extract_if(.., |membership| membership.set == set.name).next().unwrap_or_default();
        let mut membership = Membership { set: set.name.clone(), ..Membership::default() };
        let mut departures = earlier.departures.clone();
        if policy.holds_departures_of(set) {
            departures = self::departures(&policy.status, workload);
            membership.first_ordinal = i64::try_from(set.first_ordinal).unwrap_or_default();
            membership.members = i64::try_from(count_members(&earlier, workload)).unwrap_or_default();
        } else if is_stopped(policy, set) {
            membership.first_ordinal = earlier.first_ordinal;
            membership.members = earlier.members;
        }
        if policy.covers_in(Coverage::ScaleDowns, set) {
            cancel::keep_unpaid(draft, workload, &mut departures);
        }
        let count = departures.len();
        departures.retain_mut(|departure| follow(draft, workload, departure, policy_state));
        if departures.len() < count {
            // This plan still counts them.
            draft.plan_again();
        }
        membership.departures = departures;
        if membership.members > 0 || !membership.departures.is_empty() {
            draft.status.scale_downs.push(membership);
        }
    }
    // A set may be created again over its pods.
    for membership in stored {
        if snapshot.sets_with_pods.contains(&membership.set) {
            draft.status.scale_downs.push(membership);
            continue;
        }
        for departure in &membership.departures {
            cancel::write_off(draft, departure, "its set is gone");
        }
    }
}

/// The set may come back with fewer slots than it has members.
fn is_stopped(policy: &Policy, set: &SetView) -> bool {
    let is_at_zero = set.replicas == 0 && policy.covers_in(Coverage::ScaleDowns, set);
    is_at_zero || (set.orphaning && policy.covers(Coverage::ScaleDowns))
}

/// A slot stays a member while its pod is away. One that has never had a pod is none.
fn count_members(earlier: &Membership, workload: &Workload) -> usize {
    let set = &workload.set;
    let with_pods = present_pods(workload).filter_map(|pod| set.ordinal_of(&pod.name));
    let taken_back = earlier.departures.iter().filter_map(|departure| set.ordinal_of(&departure.slot));
    let known = with_pods.chain(ordinals_of(earlier)).chain(taken_back);
    let highest = known.filter(|ordinal| set.ordinals().contains(ordinal)).max();
    highest.map_or(0, |highest| highest + 1 - set.first_ordinal)
}

/// Gives whether the departure stays on record.
fn follow(draft: &mut Draft, workload: &Workload, departure: &mut Departure, policy_state: PolicyState) -> bool {
    let set = &workload.set;
    let policy = &draft.snapshot.policy;
    let pod = present_pods(workload).find(|pod| pod.name == departure.slot);
    cancel::copy_hooks(draft.spec, departure);
    if !set.has_dropped(&departure.slot) {
        return !cancel::make_owed(draft, set, departure, pod);
    }
    if is_stopped(policy, set) {
        return true;
    }
    if !policy.holds_departures_of(set) {
        // The slot may come back, and what was begun must then be undone.
        if pod.is_none() {
            cancel::write_off(draft, departure, "its scale-down is no longer covered");
        }
        return departure.stage.is_some() && pod.is_some();
    }
    if let Some(pod) = pod {
        departure.pod_uid.clone_from(&pod.uid);
        return true;
    }
    // A set that was created again has yet to adopt its pods, so this one may only seem to be gone.
    if !set.observed() {
        return true;
    }
    if departure.stage != Some(DepartureStage::Finished) {
        return policy_state == PolicyState::Invalid || !hooks_not_done(draft, departure).is_empty();
    }
    let has_a_turn = draft.status.turns.iter().any(|turn| turn.slot == departure.slot);
    if !has_a_turn && policy_state != PolicyState::Invalid {
        draft.status.turns.push(reopen(draft, set, departure));
    }
    true
}

/// A turn in place of one that was given up, for the hooks that are still due.
fn reopen(draft: &Draft, set: &SetView, departure: &Departure) -> Turn {
    let hooks = HookRun {
        digest: draft.spec.hooks_digest.clone(),
        variables: departure.variables.clone(),
        ..HookRun::default()
    };
    Turn {
        set_uid: set.uid.clone(),
        slot: departure.slot.clone(),
        pod_uid: departure.pod_uid.clone(),
        cause: Cause::ScaleDown,
        removal_at: Time(draft.now),
        hooks,
        ..Turn::default()
    }
}

/// Gives a new turn what earlier ones have captured. A member that has left its cluster is not asked to do so again.
pub fn resume(status: &PolicyStatus, slot: &Slot, run: &mut HookRun) {
    let Some(departure) = status.departures().find(|departure| departure.slot == slot.name && !slot.stays()) else {
        return;
    };
    if departure.stage.is_some() {
        run.variables.extend(departure.variables.clone());
    }
    if slot.decommissioned() {
        run.done.extend(departure.done.iter().cloned());
    }
}

/// Notes how far the turns have come. Call it when they are final, so that one write stores both.
pub fn note_progress(draft: &mut Draft, targets: &[Target]) {
    let hooks = &draft.spec.hooks;
    let turns = &draft.status.turns;
    let mut has_changed = false;
    for departure in draft.status.scale_downs.iter_mut().flat_map(|membership| &mut membership.departures) {
        let Some(turn) = turns.iter().find(|turn| turn.slot == departure.slot && turn.cause == Cause::ScaleDown) else {
            continue;
        };
        let run = &turn.hooks;
        let stage_before = departure.stage;
        let names = || hooks.before_scale_down.iter().map(|step| &step.name);
        // One that is given up may be of an earlier departure, and is then paying its cancel.
        let has_begun = !turn.is_given_up() && names().any(|name| run.has_started(name) || run.done.contains(name));
        if departure.stage.is_none() && has_begun {
            departure.stage = Some(DepartureStage::Begun);
            cancel::copy_hooks(draft.spec, departure);
        }
        if departure.stage != Some(DepartureStage::Finished) && !turn.is_given_up() {
            departure.done = names().filter(|name| run.done.contains(name)).cloned().collect();
        }
        let slot = all_slots(targets).find(|slot| slot.name == turn.slot && !slot.stays());
        if slot.is_some_and(|slot| slot.prepared() || slot.removal_open()) {
            departure.stage = Some(DepartureStage::Finished);
        }
        if departure.stage.is_some() {
            departure.variables.extend(run.variables.clone());
        }
        has_changed |= departure.stage != stage_before;
    }
    if has_changed {
        draft.plan_again();
    }
}

/// Whether all that comes before the removal of this slot's pod is through.
pub fn has_finished(status: &PolicyStatus, slot: &str) -> bool {
    status.departures().any(|departure| departure.slot == slot && departure.stage == Some(DepartureStage::Finished))
}

/// Ends the departure of a member whose last hook has run.
pub fn forget(draft: &mut Draft, slot: &str) {
    for membership in &mut draft.status.scale_downs {
        membership.departures.retain(|departure| departure.slot != slot);
    }
    // This plan still counts the member.
    draft.plan_again();
}

/// The stall of a pod that went before its hooks were through.
pub fn incomplete(draft: &Draft, targets: &[Target]) -> Option<Reason> {
    let policy = &draft.snapshot.policy;
    let mut unfinished =
        draft.status.departures().filter(|departure| departure.stage != Some(DepartureStage::Finished));
    let has_gone = |name: &str| all_slots(targets).any(|slot| slot.name == name && slot.has_departed());
    let departure = unfinished.find(|departure| has_gone(&departure.slot))?;
    Some(Reason::ScaleDownIncomplete {
        slot: departure.slot.clone(),
        hooks: hooks_not_done(draft, departure),
        policy: policy.name.clone(),
        namespace: policy.namespace.clone(),
    })
}

/// Those that its owner has skipped count as done by hand.
fn hooks_not_done(draft: &Draft, departure: &Departure) -> Vec<String> {
    let hooks = &draft.spec.hooks;
    let scope = SkipScope::Pod(departure.pod_uid.clone());
    let needed = hooks.before_scale_down.iter().chain(&hooks.after_scale_down).filter(|step| !step.optional);
    let names = needed.map(|step| &step.name);
    names.filter(|name| !departure.done.contains(name) && !draft.is_skipped(&scope, name)).cloned().collect()
}
