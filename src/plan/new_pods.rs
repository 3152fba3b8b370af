//! Gives the after-hooks to pods that have started without a turn of ours: `[no-start-is-missed]`.
//!
//! The status holds the last *start* that was dealt with in each slot: a pod, and one run of its main container. Any
//! other start is new, however long the operator was away. It opens an *arrival*, which runs the hooks. Arrivals are
//! kept apart from turns, since they wait for none, not even that of their own slot.

use std::collections::BTreeMap;

use super::slots::{Arriving, Place, places};
use super::steps::clean_up;
use super::steps::hooks::{self, HookScope, Progress};
use super::steps::skips::SkipScope;
use super::turn::TurnState;
use super::{Draft, Slot, Target};
use crate::api::{Arrival, Cause, Coverage, HookRun, NewPods, Time};
use crate::model::PodView;

/// Call it before the turns advance.
pub fn advance(draft: &mut Draft, targets: &mut [Target]) {
    let policy = &draft.snapshot.policy;
    let stored = draft.status.new_pods.take();
    for slot in targets.iter_mut().flat_map(|target| &mut target.slots) {
        slot.arriving = None;
    }
    if !policy.covers(Coverage::NewPods) {
        return;
    }
    // A policy that has never been edited has covered them from its creation, whether or not an operator ran.
    let since = if policy.generation == 1 { Time(policy.created) } else { Time::rounded(draft.now) };
    let mut record = stored.unwrap_or_else(|| Box::new(NewPods { since, ..NewPods::default() }));
    // Two policies must not run their hooks on one pod.
    if draft.snapshot.rivals.iter().all(|rival| rival.finishes) {
        if policy.spec.selector.is_some() {
            record.seen.retain(|name, _| targets.iter().any(|target| target.set.name == *name));
        }
        for set in 0..targets.len() {
            if policy.covers_in(Coverage::NewPods, targets[set].set) {
                note_starts(draft, targets, set, &mut record);
            }
        }
        record.arrivals.retain_mut(|arrival| run(draft, targets, arrival));
    }
    draft.status.new_pods = Some(record);
}

/// A pod's UID, and the run of its main container if that has one.
fn start_of(pod: &PodView, run: Option<&str>) -> String {
    format!("{}/{}", pod.uid, run.unwrap_or_default())
}

fn note_starts(draft: &mut Draft, targets: &[Target], set: usize, record: &mut NewPods) {
    let target = &targets[set];
    let is_first_look = !record.seen.contains_key(&target.set.name);
    let mut earlier = record.seen.remove(&target.set.name).unwrap_or_default();
    let mut seen: BTreeMap<String, String> = BTreeMap::new();
    for (index, slot) in target.slots.iter().enumerate() {
        let mut start = earlier.remove(&slot.name);
        if let Some(pod) = slot.occupant().filter(|pod| pod.launched || pod.ready) {
            let run = pod.main_container_run(target.set, draft.spec.container.as_deref());
            let present = start_of(pod, run);
            let is_known = start.as_ref().is_some_and(|start| start.starts_with(&start_of(pod, None)));
            let is_new = !is_known || (run.is_some() && start.as_ref() != Some(&present));
            let was_there_before = is_first_look && pod.ready && pod.ready_changed <= record.since.0;
            let place = Place { set, slot: index };
            if was_there_before || (is_new && welcome(draft, targets, place, is_known, &mut record.arrivals)) {
                start = Some(present);
            }
        }
        seen.extend(start.map(|start| (slot.name.clone(), start)));
    }
    // A set that was created again has yet to adopt the pods past its replicas.
    if !target.set.observed() {
        seen.extend(earlier);
    }
    record.seen.insert(target.set.name.clone(), seen);
}

/// Makes hooks due for a new start. Gives false while an attempt for an earlier one has yet to end.
fn welcome(draft: &mut Draft, targets: &[Target], place: Place, restarted: bool, arrivals: &mut Vec<Arrival>) -> bool {
    let slot = &targets[place];
    let Some(pod) = slot.pod else { return false };
    if let Some(arrival) = arrivals.iter_mut().find(|arrival| arrival.slot == slot.name) {
        // That of an earlier pod is on its way out.
        if arrival.pod_uid != pod.uid {
            return false;
        }
        return start_over(draft, &scope(targets, Some(place), arrival), &mut arrival.hooks);
    }
    if !is_replaced_by_a_turn(slot) {
        arrivals.push(Arrival { slot: slot.name.clone(), pod_uid: pod.uid.clone(), restarted, ..Arrival::default() });
        return true;
    }
    let position = draft.status.turns.iter().position(|turn| turn.slot == slot.name);
    let Some(position) = position.filter(|_| restarted) else { return true };
    let mut turn = draft.status.turns[position].clone();
    let scope = HookScope::of_turn(targets, Some(place), &turn);
    let has_started_over = start_over(draft, &scope, &mut turn.hooks);
    draft.status.turns[position] = turn;
    has_started_over
}

fn is_replaced_by_a_turn(slot: &Slot) -> bool {
    slot.turn.is_some_and(|turn| turn.state == TurnState::Replacing && turn.cause.answers().expects_replacement)
}

/// A container that has started again has lost what `afterStart` had done so far.
fn start_over(draft: &mut Draft, scope: &HookScope, run: &mut HookRun) -> bool {
    let after_start = &draft.spec.hooks.after_start;
    let is_after_start = |name: &str| after_start.iter().any(|step| step.name == name);
    if clean_up::end_attempts(draft, scope, run, is_after_start).is_err() {
        return false;
    }
    run.done.retain(|name| !is_after_start(name));
    true
}

fn scope<'s>(targets: &'s [Target], subject: Option<Place>, arrival: &Arrival) -> HookScope<'s> {
    let skips = SkipScope::Pod(arrival.pod_uid.clone());
    HookScope { targets, slot: Some(arrival.slot.clone()), subject, role: None, cause: Cause::NewPod, skips }
}

/// Takes an arrival as far as it can go. Gives false once it is over.
fn run(draft: &mut Draft, targets: &mut [Target], arrival: &mut Arrival) -> bool {
    let holds_it = |place: &Place| targets[*place].occupant().is_some_and(|pod| pod.uid == arrival.pod_uid);
    let Some(place) = places(targets).find(holds_it) else {
        // [attempts-end-with-their-pod]
        let has_ended =
            clean_up::end_attempts(draft, &scope(targets, None, arrival), &mut arrival.hooks, |_| true).is_ok();
        if has_ended {
            // Another pod may be waiting in its slot.
            draft.plan_again();
        }
        return !has_ended;
    };
    let scope = scope(targets, Some(place), arrival);
    let steps = draft.spec.steps_for(Cause::NewPod);
    let slot = &targets[place];
    if !slot.stays() {
        let is_through = run_while_departing(draft, &scope, slot, arrival);
        targets[place].arriving = (!is_through).then_some(Arriving::InProgress);
        return true;
    }
    let mut progress = hooks::run_after(draft, &scope, &mut arrival.hooks, &steps.after_start);
    let needs_after_pod = !arrival.restarted && !steps.after_pod.is_empty();
    let is_taken_back = slot.busy() && slot.turn.is_some_and(|turn| turn.cause == Cause::ScaleDown);
    // afterPod may undo what the before-hooks of a turn are doing, and may need what `cancelScaleDown` does.
    let awaits_the_pod = needs_after_pod && (!slot.available() || slot.awaits_removal() || is_taken_back);
    if progress == Progress::Done && needs_after_pod && !awaits_the_pod {
        progress = hooks::run_after(draft, &scope, &mut arrival.hooks, &steps.after_pod);
    }
    match progress {
        Progress::Done if !awaits_the_pod => return false,
        Progress::Done => {}
        Progress::Running(reason) | Progress::Failed(reason) => draft.hook_waits.push(reason),
    }
    let fails = arrival.hooks.started.iter().any(|started| started.error.is_some());
    targets[place].arriving = Some(if fails { Arriving::Stuck } else { Arriving::InProgress });
    true
}

/// A departing pod gets only `afterStart`, which it may need to answer. Once it has left its cluster, that could make
/// it a member again. The rest waits for the slot to come back. Gives whether all that is due has run.
fn run_while_departing(draft: &mut Draft, scope: &HookScope, slot: &Slot, arrival: &mut Arrival) -> bool {
    let all = &draft.spec.steps_for(Cause::NewPod).after_start;
    let due = if slot.decommissioned() { &[] } else { all.as_slice() };
    let is_not_due = |name: &str| due.iter().all(|step| step.name != name);
    let progress = match clean_up::end_attempts(draft, scope, &mut arrival.hooks, is_not_due) {
        Ok(()) => hooks::run_after(draft, scope, &mut arrival.hooks, due),
        Err(reason) => Progress::Running(reason),
    };
    let (Progress::Running(reason) | Progress::Failed(reason)) = progress else { return true };
    draft.hook_waits.push(reason);
    false
}
