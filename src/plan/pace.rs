//! Checkpoints and windows: the waits before a turn that the spec asks for.

use jiff::Timestamp;

use super::reason::Blocker;
use super::slots::{Place, Slot, Target};
use super::{Draft, Reason, Settings, after};
use crate::api::{ReachedCheckpoint, Rollout, Time};

pub use crate::policy::{After, Checkpoint, WindowState};

/// Whether the turn of `next` may begin.
pub fn may_go_on(draft: &mut Draft, settings: &Settings, targets: &[Target], next: Place) -> Result<(), Reason> {
    let going_back =
        draft.status.open_rollout().map(|rollout| &rollout.revision) == draft.status.settled_revision.as_ref();
    if !going_back && let Some(mut rollout) = draft.status.rollout.take() {
        let pending = rollout.checkpoint.take();
        let passed = settings.checkpoints.iter().try_for_each(|checkpoint| {
            let Some(stretch) = stretch(checkpoint.after, &rollout, targets, next) else { return Ok(()) };
            pass(draft, &mut rollout, pending.as_ref(), checkpoint, stretch)
        });
        draft.status.rollout = Some(rollout);
        passed?;
    }
    let WindowState::Closed { opens } = settings.windows.state(draft.now) else { return Ok(()) };
    opens.iter().for_each(|opens| _ = draft.reached(opens.timestamp()));
    Err(Reason::OutsideWindow { opens })
}

/// What a checkpoint that has come up is about.
struct Stretch<'t, 'a> {
    /// Tells this time from others, for `EachSet` and `EachZone`.
    group: String,
    slots: Vec<&'t Slot<'a>>,
    /// How many of those must be updated and available.
    needed: usize,
}

pub fn group(set: &str, zone: Option<&str>) -> String {
    format!("{set}/{}", zone.unwrap_or_default())
}

/// Slots that are stuck behind a broken pod are still to come: to wait for them would keep the fix out for good.
/// That helps no other pod of their set, or all its broken pods would pass.
fn stretch<'t, 'a>(after: After, rollout: &Rollout, targets: &'t [Target<'a>], next: Place) -> Option<Stretch<'t, 'a>> {
    let slots_of = |set: usize| {
        targets[set].stuck_behind(targets[set].first_in_the_way().filter(|index| set != next.0 || *index == next.1))
    };
    if let After::Pods(amount) = after {
        let changed = (0..targets.len()).filter(|set| !rollout.untouched.contains(&targets[*set].set.name));
        let needed = amount.rounded_up(changed.clone().map(|set| targets[set].slots.len()).sum());
        let replaced =
            |(slot, stuck): (&'t Slot<'a>, bool)| ((!slot.needs_removal() || slot.busy) && !stuck).then_some(slot);
        let slots: Vec<&Slot> = changed.flat_map(slots_of).filter_map(replaced).collect();
        return (slots.len() >= needed).then_some(Stretch { group: String::new(), slots, needed });
    }
    let set = targets.iter().position(|target| Some(&target.set.name) == rollout.last_set.as_ref())?;
    let zone = rollout.last_zone.as_deref().filter(|_| after == After::EachZone);
    let members = slots_of(set).filter(|(slot, _)| !slot.held && zone.is_none_or(|zone| slot.zone_name() == zone));
    let slots: Vec<&Slot> =
        members.map(|(slot, stuck)| (!slot.needs_removal() && !stuck).then_some(slot)).collect::<Option<_>>()?;
    Some(Stretch { group: group(&targets[set].set.name, zone), needed: slots.len(), slots })
}

fn pass(
    draft: &mut Draft,
    rollout: &mut Rollout,
    pending: Option<&ReachedCheckpoint>,
    checkpoint: &Checkpoint,
    Stretch { group, slots, needed }: Stretch,
) -> Result<(), Reason> {
    let prefix = format!("{}@", checkpoint.source.name);
    let entry = format!("{prefix}{group}");
    if rollout.passed.contains(&entry) {
        return Ok(());
    }
    let serving = slots.iter().filter(|slot| slot.updated() && !slot.down());
    let mut ready_since: Vec<Timestamp> = serving.filter_map(|slot| Some(slot.pod?.ready_changed)).collect();
    if ready_since.len() < needed {
        let down = slots.iter().filter(|slot| slot.down()).map(|slot| slot.why_down()).collect();
        return Err(Reason::PodUnavailable(Blocker::Unavailable(down)));
    }
    // One approval opens one stop, also where the checkpoint comes up again.
    let name = match rollout.passed.iter().filter(|passed| passed.starts_with(&prefix)).count() {
        0 => checkpoint.source.name.clone(),
        earlier => format!("{}#{}", checkpoint.source.name, earlier + 1),
    };
    // A pod that has failed while nobody looked starts the soak again.
    ready_since.sort_unstable();
    let steady_since = ready_since[..needed].last().copied();
    let reached_at = pending.filter(|pending| pending.name == name).map_or(draft.now, |pending| pending.reached_at.0);
    let until = after(reached_at.max(steady_since.unwrap_or(reached_at)), checkpoint.wait);
    let (token, approved) = (format!("{}/{name}", rollout.id), draft.snapshot.policy.approved.clone());
    let wait = if !checkpoint.wait.is_zero() && !draft.reached(until) {
        Reason::Soaking { checkpoint: name.clone(), until }
    } else if checkpoint.source.approval && approved.as_ref() != Some(&token) {
        Reason::AwaitingApproval {
            checkpoint: name.clone(),
            policy: draft.snapshot.policy.name.clone(),
            namespace: draft.snapshot.policy.namespace.clone(),
            token,
            stale: approved,
        }
    } else {
        rollout.passed.push(entry);
        return Ok(());
    };
    rollout.checkpoint =
        Some(ReachedCheckpoint { name, reached_at: Time(reached_at), approval: checkpoint.source.approval });
    Err(wait)
}
