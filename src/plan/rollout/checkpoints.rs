//! The waits between two turns that the spec asks for: `[checkpoints-hold]` and `[windows-hold]`.
//!
//! A *checkpoint* comes up after some pods, a set or a zone. Those pods are its *stretch*. They must be available,
//! soak for the checkpoint's `wait`, and be approved if it asks for that.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::api::{Amount, ReachedCheckpoint, Rollout, Time};
use crate::backoff::after;
use crate::plan::reasons::{Absence, Blocker, Down};
use crate::plan::slots::Place;
use crate::plan::{Draft, Reason, Slot, Target, clock, limits};
use crate::policy::{After, Checkpoint, WindowState};

const SETS_SETTLE_WITHIN: SignedDuration = SignedDuration::from_secs(3);

/// Whether the schedule lets the turn of `next` begin. The limits come last, so that no other wait holds a place.
pub fn may_go_on(draft: &mut Draft, targets: &[Target], next: Place) -> Result<(), Reason> {
    sets_have_settled(draft)?;
    let leads_to = draft.status.open_rollout().map(|rollout| &rollout.revision);
    let going_back = super::goes_back(&draft.status, draft.snapshot, leads_to);
    if !going_back && let Some(mut rollout) = draft.status.rollout.take() {
        let verdict = evaluate_all(draft, &mut rollout, targets, next);
        draft.status.rollout = Some(rollout);
        verdict?;
    }
    // Its turn began within a window, and it is out of service until it goes. A drain's turn needed no window.
    if targets[next].left_unready && targets[next].turn.is_none_or(|turn| turn.cause.answers().operator_removes) {
        return Ok(());
    }
    window_is_open(draft)?;
    limits::may_begin(draft, &targets[next])?;
    draft.may_go_on = true;
    Ok(())
}

fn window_is_open(draft: &mut Draft) -> Result<(), Reason> {
    let WindowState::Closed { opens } = draft.spec.windows.state(draft.now) else { return Ok(()) };
    if let Some(opens) = &opens {
        draft.wake_at(opens.timestamp());
    }
    Err(Reason::OutsideWindow { opens })
}

/// One upgrade writes its sets one after another, and that order must not decide. Each write begins a new rollout.
fn sets_have_settled(draft: &mut Draft) -> Result<(), Reason> {
    let Some(rollout) = draft.status.open_rollout().filter(|_| !draft.spec.set_order.is_empty()) else { return Ok(()) };
    // Its start is cut to seconds.
    let settled_at = after(rollout.started_at.0, SETS_SETTLE_WITHIN + SignedDuration::from_secs(1));
    draft.wake_at(settled_at);
    if draft.now < settled_at { Err(Reason::SetsSettling) } else { Ok(()) }
}

/// How `Rollout::passed` lists a checkpoint. `group` tells one time from another, for `EachSet` and `EachZone`.
pub fn entry(checkpoint: &Checkpoint, group: &str) -> String {
    format!("{}@{group}", checkpoint.source.name)
}

/// The name of a set, or of one of its zones, in such an entry.
pub fn group(set: &str, zone: Option<&str>) -> String {
    format!("{set}/{}", zone.unwrap_or_default())
}

fn evaluate_all(draft: &mut Draft, rollout: &mut Rollout, targets: &[Target], next: Place) -> Result<(), Reason> {
    let pending = rollout.checkpoint.take();
    for checkpoint in &draft.spec.checkpoints {
        let stretch = match checkpoint.after {
            After::Pods(amount) => first_pods(amount, rollout, targets, next),
            After::EachSet | After::EachZone => finished_groups(checkpoint, rollout, targets, next),
        };
        if let Some(stretch) = stretch {
            evaluate(draft, rollout, pending.as_ref(), checkpoint, &stretch)?;
        }
    }
    Ok(())
}

/// The slots that a checkpoint which has come up is about.
struct Stretch<'t, 'a> {
    /// Several if they have finished together. One stop then counts for all.
    groups: Vec<String>,
    slots: Vec<&'t Slot<'a>>,
    /// How many of those must be updated and available.
    needed: usize,
}

/// The slots of a set, and whether each is stuck behind a broken pod.
///
/// A stuck slot counts as still to come, since waiting for it would keep the fix out for good. That helps only the
/// pod that is in the way, and no other of its set, or else all its broken pods would pass.
fn slots_of<'t, 'a>(targets: &'t [Target<'a>], set: usize, next: Place) -> impl Iterator<Item = (&'t Slot<'a>, bool)> {
    let in_the_way = targets[set].first_in_the_way().filter(|slot| set != next.set || *slot == next.slot);
    targets[set].stuck_behind(in_the_way)
}

/// `None` until that many pods have had their turn.
fn first_pods<'t, 'a>(
    amount: Amount,
    rollout: &Rollout,
    targets: &'t [Target<'a>],
    next: Place,
) -> Option<Stretch<'t, 'a>> {
    let mut total: usize = 0;
    let mut slots: Vec<&Slot> = Vec::new();
    for (set, target) in targets.iter().enumerate() {
        if rollout.untouched.contains(&target.set.name) {
            continue;
        }
        total += target.count(Slot::stays);
        for (slot, stuck) in slots_of(targets, set, next) {
            if !stuck && has_had_its_turn(slot) {
                slots.push(slot);
            }
        }
    }
    let needed = amount.rounded_up(total);
    (slots.len() >= needed).then_some(Stretch { groups: vec![String::new()], slots, needed })
}

fn has_had_its_turn(slot: &Slot) -> bool {
    !slot.needs_update() || (slot.turn_has_begun() && !slot.makes_way())
}

/// The sets or zones that have no pod left to replace, however that came about. `None` if all have had their stop.
fn finished_groups<'t, 'a>(
    checkpoint: &Checkpoint,
    rollout: &Rollout,
    targets: &'t [Target<'a>],
    next: Place,
) -> Option<Stretch<'t, 'a>> {
    let by_zone = checkpoint.after == After::EachZone;
    let mut stretch = Stretch { groups: Vec::new(), slots: Vec::new(), needed: 0 };
    for (set, target) in targets.iter().enumerate() {
        let name = &target.set.name;
        let was_last = rollout.last_set.as_ref() == Some(name);
        if rollout.untouched.contains(name) && !was_last {
            continue;
        }
        let mut groups: BTreeMap<Option<&str>, Vec<(&Slot, bool)>> = BTreeMap::new();
        for (slot, stuck) in slots_of(targets, set, next).filter(|(slot, _)| !slot.held()) {
            groups.entry(by_zone.then(|| slot.zone_name())).or_default().push((slot, stuck));
        }
        for (zone, slots) in groups {
            // A slot is of unknown zone for a moment whenever its pod is replaced.
            let is_known =
                zone.is_none() || slots[0].0.zone.is_some() || (was_last && zone == rollout.last_zone.as_deref());
            let is_finished = slots.iter().all(|(slot, stuck)| has_had_its_turn(slot) && !stuck);
            let group = group(name, zone);
            if is_known && is_finished && !rollout.passed.contains(&entry(checkpoint, &group)) {
                stretch.groups.push(group);
                stretch.slots.extend(slots.into_iter().map(|(slot, _)| slot));
            }
        }
    }
    stretch.needed = stretch.slots.len();
    (!stretch.groups.is_empty()).then_some(stretch)
}

/// `pending` is the checkpoint that the rollout was waiting at.
fn evaluate(
    draft: &mut Draft,
    rollout: &mut Rollout,
    pending: Option<&ReachedCheckpoint>,
    checkpoint: &Checkpoint,
    stretch: &Stretch,
) -> Result<(), Reason> {
    let entries: Vec<String> = stretch.groups.iter().map(|group| entry(checkpoint, group)).collect();
    if entries.iter().all(|entry| rollout.passed.contains(entry)) {
        return Ok(());
    }
    let steady_since = steady_since(stretch)?;
    if !checkpoint.wait.is_zero() {
        no_clock_is_ahead(draft, stretch)?;
    }
    let name = name_of_this_stop(checkpoint, rollout);
    let reached_at = pending.filter(|pending| pending.name == name).map_or(draft.now, |pending| pending.reached_at.0);
    // A pod that has failed while nobody looked starts the soak again.
    let soaks_from = steady_since.map_or(reached_at, |since| since.max(reached_at));
    let until = after(soaks_from, checkpoint.wait);
    let approval = checkpoint.source.approval;
    let policy = &draft.snapshot.policy;
    let token = format!("{}/{name}", rollout.id);

    let wait = if !checkpoint.wait.is_zero() && draft.now < until {
        draft.wake_at(until);
        Reason::Soaking { checkpoint: name.clone(), until }
    } else if approval && policy.approved.as_ref() != Some(&token) {
        draft.awaited_approval = Some(name.clone());
        Reason::AwaitingApproval {
            checkpoint: name.clone(),
            policy: policy.name.clone(),
            namespace: policy.namespace.clone(),
            token,
            stale: policy.approved.clone(),
        }
    } else {
        draft.used_approvals.extend(approval.then_some(name));
        rollout.passed.extend(entries);
        return Ok(());
    };
    rollout.checkpoint = Some(ReachedCheckpoint { name, reached_at: Time(reached_at), approval });
    Err(wait)
}

/// Since when enough pods of the stretch have been Ready. `None` if it needs none.
fn steady_since(stretch: &Stretch) -> Result<Option<Timestamp>, Reason> {
    let serving = stretch.slots.iter().filter(|slot| slot.updated() && !slot.down());
    let mut ready_since: Vec<Timestamp> = serving.filter_map(|slot| slot.pod).map(|pod| pod.ready_changed).collect();
    if ready_since.len() < stretch.needed {
        let down = stretch.slots.iter().filter(|slot| slot.down()).map(|slot| slot.why_down()).collect();
        return Err(Reason::PodUnavailable(Blocker::Unavailable(down)));
    }
    ready_since.sort_unstable();
    Ok(ready_since[..stretch.needed].last().copied())
}

/// A soak may last for ever, so it must not begin at a time in the future.
fn no_clock_is_ahead(draft: &mut Draft, stretch: &Stretch) -> Result<(), Reason> {
    let Some(slot) = stretch.slots.iter().find(|slot| clock::is_ahead(slot, draft.now)) else { return Ok(()) };
    draft.wake_at(slot.pod.map_or(draft.now, |pod| pod.ready_changed));
    let down = Down { slot: slot.name.clone(), absence: Absence::ClockAhead };
    Err(Reason::PodUnavailable(Blocker::Unavailable(vec![down])))
}

/// A checkpoint that comes up again is numbered, so that one approval opens one stop.
fn name_of_this_stop(checkpoint: &Checkpoint, rollout: &Rollout) -> String {
    let name = &checkpoint.source.name;
    let prefix = entry(checkpoint, "");
    match rollout.passed.iter().filter(|passed| passed.starts_with(&prefix)).count() {
        0 => name.clone(),
        earlier => format!("{name}#{}", earlier + 1),
    }
}
