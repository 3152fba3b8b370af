//! Checkpoints and windows: the waits before a turn that the spec asks for.

use jiff::{SignedDuration, Timestamp};

use super::reason::Blocker;
use super::slots::{Slot, Target};
use super::{Draft, Reason, Settings, after, windows};
use crate::api::{self, Amount, AmountText, ReachedCheckpoint, Rollout, Time};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum After {
    Pods(Amount),
    EachSet,
    EachZone,
}

pub struct Checkpoint<'a> {
    pub spec: &'a api::Checkpoint,
    pub after: After,
    pub wait: SignedDuration,
}

impl<'a> Checkpoint<'a> {
    pub fn parse_all(spec: &'a api::PolicySpec) -> Result<Vec<Self>, String> {
        let mut parsed: Vec<Self> = Vec::new();
        for checkpoint in &spec.checkpoints {
            let next = Self::parse(checkpoint, spec.topology_key.is_some(), &parsed);
            parsed.push(next.map_err(|error| format!("checkpoint {}: {error}", checkpoint.name))?);
        }
        Ok(parsed)
    }

    fn parse(spec: &'a api::Checkpoint, has_zones: bool, earlier: &[Self]) -> Result<Self, String> {
        let after = match &spec.after {
            AmountText::Text(text) if text == "EachSet" => After::EachSet,
            AmountText::Text(text) if text == "EachZone" => {
                has_zones.then_some(After::EachZone).ok_or("EachZone needs a topologyKey")?
            }
            amount => After::Pods(amount.parse().ok_or("after must be a number, a percentage, EachSet or EachZone")?),
        };
        for other in earlier {
            match (other.after, after) {
                _ if other.spec.name == spec.name => return Err("its name is used twice".into()),
                (After::Pods(Amount::Count(first)), After::Pods(Amount::Count(second)))
                | (After::Pods(Amount::Percent(first)), After::Pods(Amount::Percent(second)))
                    if second < first =>
                {
                    return Err(format!("it is out of order: it must be listed before {}", other.spec.name));
                }
                _ => {}
            }
        }
        if spec.wait.is_none() && !spec.approval {
            return Err("it needs wait, or approval: true".into());
        }
        Ok(Self { spec, after, wait: spec.wait.as_ref().map_or(Ok(SignedDuration::ZERO), |wait| wait.parse("wait"))? })
    }
}

/// Whether another pod may be replaced. `unblocks` is for a broken pod that keeps other slots empty: a checkpoint that
/// waits for those can't wait for it too.
pub fn may_go_on(draft: &mut Draft, settings: &Settings, targets: &[Target], unblocks: bool) -> Result<(), Reason> {
    let going_back =
        draft.status.open_rollout().map(|rollout| &rollout.revision) == draft.status.settled_revision.as_ref();
    if !going_back && let Some(mut rollout) = draft.status.rollout.take() {
        let pending = rollout.checkpoint.take();
        let passed = settings
            .checkpoints
            .iter()
            .try_for_each(|checkpoint| pass(draft, &mut rollout, pending.as_ref(), checkpoint, targets));
        draft.status.rollout = Some(rollout);
        passed
            .or_else(|wait| if unblocks && matches!(wait, Reason::PodUnavailable(_)) { Ok(()) } else { Err(wait) })?;
    }
    let Some(opens) = windows::closed_until(&settings.windows, draft.now) else { return Ok(()) };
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

fn stretch<'t, 'a>(after: After, rollout: &Rollout, targets: &'t [Target<'a>]) -> Option<Stretch<'t, 'a>> {
    let all = || targets.iter().flat_map(|target| &target.slots);
    if let After::Pods(amount) = after {
        let needed = amount.rounded_up(all().count());
        let slots: Vec<&Slot> = all().filter(|slot| !slot.needs_removal() || slot.busy).collect();
        return (slots.len() >= needed).then_some(Stretch { group: String::new(), slots, needed });
    }
    let set = targets.iter().find(|target| Some(&target.set.name) == rollout.last_set.as_ref())?;
    let zone = rollout.last_zone.as_deref().filter(|_| after == After::EachZone);
    let slots: Vec<&Slot> =
        set.slots.iter().filter(|slot| !slot.held && zone.is_none_or(|zone| slot.zone_name() == zone)).collect();
    let finished = slots.iter().all(|slot| !slot.needs_removal());
    finished.then(|| Stretch { group: group(&set.set.name, zone), needed: slots.len(), slots })
}

fn pass(
    draft: &mut Draft,
    rollout: &mut Rollout,
    pending: Option<&ReachedCheckpoint>,
    checkpoint: &Checkpoint,
    targets: &[Target],
) -> Result<(), Reason> {
    let Some(Stretch { group, slots, needed }) = stretch(checkpoint.after, rollout, targets) else { return Ok(()) };
    let prefix = format!("{}@", checkpoint.spec.name);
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
        0 => checkpoint.spec.name.clone(),
        earlier => format!("{}#{}", checkpoint.spec.name, earlier + 1),
    };
    // A pod that has failed while nobody looked starts the soak again.
    ready_since.sort_unstable();
    let steady_since = ready_since[..needed].last().copied();
    let reached_at = pending.filter(|pending| pending.name == name).map_or(draft.now, |pending| pending.reached_at.0);
    let until = after(reached_at.max(steady_since.unwrap_or(reached_at)), checkpoint.wait);
    let (token, approved) = (format!("{}/{name}", rollout.id), draft.snapshot.policy.approved.clone());
    let wait = if !checkpoint.wait.is_zero() && !draft.reached(until) {
        Reason::Soaking { checkpoint: name.clone(), until }
    } else if checkpoint.spec.approval && approved.as_ref() != Some(&token) {
        Reason::AwaitingApproval {
            checkpoint: name.clone(),
            policy: draft.snapshot.policy.name.clone(),
            token,
            stale: approved,
        }
    } else {
        rollout.passed.push(entry);
        return Ok(());
    };
    rollout.checkpoint =
        Some(ReachedCheckpoint { name, reached_at: Time(reached_at), approval: checkpoint.spec.approval });
    Err(wait)
}
