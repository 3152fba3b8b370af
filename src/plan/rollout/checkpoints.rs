//! The waits between two turns that the spec asks for: `[checkpoints-hold]` and `[windows-hold]`.
//!
//! A *checkpoint* comes up after some pods, a set or a zone. Those pods are its *stretch*. They must be available,
//! soak for the checkpoint's `wait`, and be approved if it asks for that.

use jiff::Timestamp;

use crate::api::{Amount, ReachedCheckpoint, Rollout, Time};
use crate::backoff::after;
use crate::plan::reasons::Blocker;
use crate::plan::slots::Place;
use crate::plan::{Draft, Reason, Slot, Target};
use crate::policy::{After, Checkpoint, WindowState};

/// Whether the schedule lets the turn of `next` begin.
pub fn may_go_on(draft: &mut Draft, targets: &[Target], next: Place) -> Result<(), Reason> {
    let leads_to = draft.status.open_rollout().map(|rollout| &rollout.revision);
    let going_back = leads_to == draft.status.settled_revision.as_ref();
    if !going_back && let Some(mut rollout) = draft.status.rollout.take() {
        let verdict = evaluate_all(draft, &mut rollout, targets, next);
        draft.status.rollout = Some(rollout);
        verdict?;
    }
    let WindowState::Closed { opens } = draft.spec.windows.state(draft.now) else { return Ok(()) };
    if let Some(opens) = &opens {
        draft.wake_at(opens.timestamp());
    }
    Err(Reason::OutsideWindow { opens })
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
            After::EachSet => last_group(None, rollout, targets, next),
            After::EachZone => last_group(rollout.last_zone.as_deref(), rollout, targets, next),
        };
        if let Some(stretch) = stretch {
            evaluate(draft, rollout, pending.as_ref(), checkpoint, &stretch)?;
        }
    }
    Ok(())
}

/// The slots that a checkpoint which has come up is about.
struct Stretch<'t, 'a> {
    group: String,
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
        total += target.slots.len();
        for (slot, stuck) in slots_of(targets, set, next) {
            if !stuck && (!slot.needs_update() || slot.busy()) {
                slots.push(slot);
            }
        }
    }
    let needed = amount.rounded_up(total);
    (slots.len() >= needed).then_some(Stretch { group: String::new(), slots, needed })
}

/// The set that the rollout was last in, or one zone of it. `None` while it has pods left.
fn last_group<'t, 'a>(
    zone: Option<&str>,
    rollout: &Rollout,
    targets: &'t [Target<'a>],
    next: Place,
) -> Option<Stretch<'t, 'a>> {
    let name = rollout.last_set.as_ref()?;
    let set = targets.iter().position(|target| target.set.name == *name)?;
    let mut slots: Vec<&Slot> = Vec::new();
    for (slot, stuck) in slots_of(targets, set, next) {
        if slot.held() || zone.is_some_and(|zone| slot.zone_name() != zone) {
            continue;
        }
        if slot.needs_update() || stuck {
            return None;
        }
        slots.push(slot);
    }
    Some(Stretch { group: group(name, zone), needed: slots.len(), slots })
}

/// `pending` is the checkpoint that the rollout was waiting at.
fn evaluate(
    draft: &mut Draft,
    rollout: &mut Rollout,
    pending: Option<&ReachedCheckpoint>,
    checkpoint: &Checkpoint,
    stretch: &Stretch,
) -> Result<(), Reason> {
    let entry = entry(checkpoint, &stretch.group);
    if rollout.passed.contains(&entry) {
        return Ok(());
    }
    let steady_since = steady_since(stretch)?;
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
        Reason::AwaitingApproval {
            checkpoint: name.clone(),
            policy: policy.name.clone(),
            namespace: policy.namespace.clone(),
            token,
            stale: policy.approved.clone(),
        }
    } else {
        rollout.passed.push(entry);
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

/// A checkpoint that comes up again is numbered, so that one approval opens one stop.
fn name_of_this_stop(checkpoint: &Checkpoint, rollout: &Rollout) -> String {
    let name = &checkpoint.source.name;
    let prefix = entry(checkpoint, "");
    match rollout.passed.iter().filter(|passed| passed.starts_with(&prefix)).count() {
        0 => name.clone(),
        earlier => format!("{name}#{}", earlier + 1),
    }
}
