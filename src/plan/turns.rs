//! A pod's turn, from its first hook until its replacement is available and its last hook has run.
//! Each stage is stored before it is acted on (rule 10).

use jiff::SignedDuration;

use super::reason::{Absence, Down};
use super::seats::NODE_LINGERS;
use super::slots::{Place, Slot, Target};
use super::steps::hooks::{self, Progress, Scope};
use super::steps::{gates, rollout_hooks};
use super::{Action, Draft, Reason, RemovalOutcome, Settings, after, rollout};
use crate::api::Variables;
use crate::api::{HookRun, Phase, READY, Time, Turn};

/// How long a removal whose reply never came is still expected to land. Well past the timeout of any request.
/// A prepared pod waits as long for the safety rules to let it go.
pub const REMOVAL_MAY_LAND_FOR: SignedDuration = SignedDuration::from_secs(30);

/// How far the policy still stands behind its turns.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PolicyState {
    Rolling,
    /// No pod goes, but those that went get their after-hooks.
    Held,
    /// It is being deleted, or no longer manages: only clean-up runs.
    Leaving,
    /// Its spec is invalid. Clean-up runs, and the other hooks wait until they can be read.
    Blind,
}

fn place_of(targets: &[Target], turn: &Turn) -> Option<Place> {
    let set = targets.iter().position(|target| target.set.uid == turn.set_uid)?;
    Some((set, targets[set].slots.iter().position(|slot| slot.name == turn.slot)?))
}

pub fn advance(draft: &mut Draft, settings: &Settings, targets: &mut [Target], stance: PolicyState) {
    let mut turns = std::mem::take(&mut draft.status.turns);
    turns.retain_mut(|turn| {
        let subject = place_of(targets, turn);
        let (slot, role) = (turn.slot.clone(), turn.role.clone());
        let scope = Scope { settings, targets, slot: Some(&slot), subject, role: role.as_deref() };
        let (goes_on, prepared) = step(draft, &scope, turn, stance);
        if let Some((set, index)) = subject {
            targets[set].slots[index].follow(goes_on.then_some(turn), settings);
            targets[set].slots[index].prepared = prepared;
        }
        goes_on
    });
    draft.status.turns = turns;
}

/// Whether the turn goes on, and whether its pod is now prepared to go.
fn step(draft: &mut Draft, scope: &Scope, turn: &mut Turn, stance: PolicyState) -> (bool, bool) {
    let Some((set, index)) = scope.subject else { return (!clean_up(draft, scope, turn), false) };
    let (target, slot) = (&scope.targets[set], &scope.targets[set].slots[index]);
    let stays = slot.occupant().is_some_and(|pod| pod.uid == turn.pod_uid);
    if turn.phase == Some(Phase::Preparing) && !stays {
        // Someone else has removed it.
        note_removal(draft, turn);
    }
    if stays && turn.phase.is_none() && draft.answers.unsent.contains(&turn.pod_uid) {
        let refused = matches!(draft.answers.removal(&turn.pod_uid), Some(RemovalOutcome::Refused(_)));
        if refused || turn.repeated || turn.broken || turn.hooks.digest.is_empty() {
            give_up(turn);
        } else {
            turn.phase = Some(Phase::Preparing);
        }
    }
    // It can't land any more, and the gates and roles that it rested on are old.
    if stays && turn.phase.is_none() && !slot.broken && draft.reached(after(turn.removal_at.0, REMOVAL_MAY_LAND_FOR)) {
        give_up(turn);
    }
    if turn.phase == Some(Phase::Preparing) {
        let wanted = stance == PolicyState::Rolling
            && slot.outdated
            && !slot.held
            && turn.hooks.digest == hooks::digest_of(scope.settings);
        match wanted.then(|| prepare(draft, scope, turn, (set, index))).flatten() {
            Some(prepared) => return (true, prepared),
            None => give_up(turn),
        }
    }
    if turn.phase == Some(Phase::CleaningUp) {
        return (!clean_up(draft, scope, turn), false);
    }
    let removal_open = slot.occupant().is_some_and(|pod| pod.uid == turn.pod_uid);
    (removal_open || !replace(draft, scope, turn, (target, slot), stance), false)
}

/// Whether the before-hooks are through. `None` if the turn must be given up.
fn prepare(draft: &mut Draft, scope: &Scope, turn: &mut Turn, place: Place) -> Option<bool> {
    let done_before = turn.hooks.done.len();
    let progress = hooks::run_before(draft, scope, &mut turn.hooks, &scope.settings.spec.hooks.before_pod);
    if turn.hooks.done.len() > done_before {
        turn.removal_at = Time(draft.now);
    }
    let wait = match progress {
        Progress::Failed(_) => {
            rollout_hooks::give_up_if_owing(draft);
            return None;
        }
        Progress::Running(reason) => reason,
        Progress::Done if draft.reached(after(turn.removal_at.0, REMOVAL_MAY_LAND_FOR)) => return None,
        Progress::Done => match gates::rank_after_hooks(draft, scope.settings, scope.targets, place) {
            Ok(rank) => return (rank <= scope.settings.rank(scope.role)).then_some(true),
            Err(reason) => reason,
        },
    };
    draft.hook_waits.push(wait);
    Some(false)
}

/// Follows the replacement. Returns whether the turn is over.
fn replace(
    draft: &mut Draft,
    scope: &Scope,
    turn: &mut Turn,
    (target, slot): (&Target, &Slot),
    stance: PolicyState,
) -> bool {
    let lists = &scope.settings.spec.hooks;
    turn.vanished_at = (slot.pod.is_none() && target.overcounted).then(|| turn.vanished_at.unwrap_or(Time(draft.now)));
    turn.vanished_at.iter().for_each(|since| _ = draft.reached(after(since.0, NODE_LINGERS)));
    if let Some(pod) = slot.occupant() {
        if slot.outdated && target.set.observed() && turn.revision == target.set.update_revision {
            rollout::count_relapse(draft, &turn.slot, &pod.uid);
        }
        if pod.ready && !target.min_ready.is_zero() {
            turn.ready_at = Some(Time(pod.ready_changed));
        }
        if !lists.after_start.is_empty() && turn.replacement_uid != pod.uid {
            turn.replacement_uid.clone_from(&pod.uid);
            turn.hooks.done.retain(|name| lists.after_start.iter().all(|step| step.name != *name));
        }
    }
    if matches!(stance, PolicyState::Leaving | PolicyState::Blind) {
        return clean_up(draft, scope, turn) && slot.available && stance == PolicyState::Leaving;
    }
    let mut progress = Progress::Done;
    if slot.occupant().is_some_and(|pod| pod.launched || pod.ready) {
        progress = hooks::run_list(draft, scope, &mut turn.hooks, &lists.after_start, false);
        if progress == Progress::Done && slot.available {
            progress = hooks::run_after(draft, scope, &mut turn.hooks, &lists.after_pod);
        }
    }
    let missed_deadline = !turn.hooks.owed.is_empty()
        && !slot.ready()
        && draft.reached(after(turn.removal_at.0, scope.settings.progress_deadline));
    match progress {
        Progress::Done if slot.available => return true,
        // A newer template may be the fix, and must not wait for a hook that the last one broke.
        Progress::Failed(_) if slot.outdated && slot.available => {
            turn.phase = Some(Phase::CleaningUp);
            draft.plan_again();
        }
        Progress::Running(reason) => draft.hook_waits.push(reason),
        Progress::Failed(reason) => {
            // Only as the stall begins: other turns may go on, and they start with beforeRollout again.
            if draft.status.condition(READY).is_none_or(|ready| ready.reason != reason.code()) {
                rollout_hooks::give_up_if_owing(draft);
            }
            draft.hook_waits.push(reason);
            hooks::run_after(draft, scope, &mut turn.hooks, &[]);
        }
        // The pod's own stall stays the reason, unless the clean-up fails too.
        Progress::Done if missed_deadline => {
            if let Progress::Failed(reason) = hooks::run_after(draft, scope, &mut turn.hooks, &[]) {
                draft.hook_waits.push(reason);
            }
        }
        Progress::Done => {}
    }
    false
}

/// Whether nothing is owed any more.
fn clean_up(draft: &mut Draft, scope: &Scope, turn: &mut Turn) -> bool {
    match hooks::clean_up(draft, scope, &mut turn.hooks) {
        Progress::Done => return true,
        Progress::Running(reason) | Progress::Failed(reason) => draft.hook_waits.push(reason),
    }
    false
}

/// A turn whose pod is its own replacement goes back to waiting for that pod.
fn give_up(turn: &mut Turn) {
    turn.revision.clear();
    if std::mem::take(&mut turn.repeated) {
        turn.pod_uid.clear();
    } else {
        turn.phase = Some(Phase::CleaningUp);
    }
}

/// Opens the turn of a Ready pod whose gates have passed.
pub fn begin(draft: &mut Draft, settings: &Settings, target: &mut Target, index: usize, captured: Variables) {
    let (slot, lists) = (&mut target.slots[index], &settings.spec.hooks);
    let Some(pod) = slot.pod else { return };
    let role = settings.role(slot.rank);
    let prepares = !lists.before_pod.is_empty();
    let run = if prepares { hooks::open_run(settings, &lists.after_pod, role) } else { HookRun::default() };
    let turn = Turn {
        set_uid: target.set.uid.clone(),
        slot: slot.name.clone(),
        pod_uid: pod.uid.clone(),
        revision: target.set.update_revision.clone(),
        removal_at: Time(draft.now),
        phase: prepares.then_some(Phase::Preparing),
        role: role.map(str::to_owned),
        zone: slot.zone.clone(),
        hooks: HookRun { variables: captured, ..run },
        ..Turn::default()
    };
    // Without hooks, a replacement that is outdated itself may go before it is available. Its turn then goes on.
    if !slot.busy {
        slot.follow(Some(&turn), settings);
        draft.status.turns.push(turn);
    }
}

/// Puts the removal on record. A broken pod takes over the turn that its slot has, with all that is owed.
pub fn begin_removal(draft: &mut Draft, settings: &Settings, target: &mut Target, index: usize) {
    let (set, slot) = (target.set, &mut target.slots[index]);
    let Some(pod) = slot.pod else { return };
    let existing = draft.status.turns.iter().position(|turn| turn.set_uid == set.uid && turn.slot == slot.name);
    let new =
        || Turn { set_uid: set.uid.clone(), slot: slot.name.clone(), pod_uid: pod.uid.clone(), ..Turn::default() };
    let mut turn = existing.map_or_else(new, |position| draft.status.turns.remove(position));
    if turn.pod_uid != pod.uid {
        turn.repeated = true;
        turn.hooks.done.clear();
    }
    turn.pod_uid.clone_from(&pod.uid);
    turn.revision.clone_from(&set.update_revision);
    turn.zone.clone_from(&slot.zone);
    turn.broken = slot.broken;
    if let Some(rollout) = draft.status.rollout.as_mut().filter(|_| !slot.broken) {
        let zone = settings.spec.topology_key.as_ref().map(|_| slot.zone_name().to_owned());
        (rollout.last_set, rollout.last_zone, rollout.inherited) = (Some(set.name.clone()), zone, false);
    }
    hooks::keep_only_clean_up(draft, &turn.slot, &mut turn.hooks);
    note_removal(draft, &mut turn);
    slot.follow(Some(&turn), settings);
    draft.status.turns.insert(existing.unwrap_or(draft.status.turns.len()), turn);
}

fn note_removal(draft: &mut Draft, turn: &mut Turn) {
    (turn.phase, turn.removal_at) = (None, Time(draft.now));
    if let Some(rollout) = &mut draft.status.rollout {
        (rollout.last_slot, rollout.hooks_done, rollout.gates_passed) = (Some(turn.slot.clone()), false, false);
    }
}

/// A removal that is on record and no longer wanted keeps its slot until it can't land any more.
pub fn give_up_unused(draft: &mut Draft, targets: &[Target]) {
    let mut turns = std::mem::take(&mut draft.status.turns);
    turns.retain_mut(|turn| {
        let planned = |action: &Action| matches!(action, Action::Remove(removal) if removal.pod.uid == turn.pod_uid);
        let open = place_of(targets, turn).is_some_and(|(set, index)| targets[set].slots[index].removal_open);
        if !open || draft.actions.iter().any(planned) || !draft.reached(after(turn.removal_at.0, REMOVAL_MAY_LAND_FOR))
        {
            return true;
        }
        // This plan still counted the slot as taken.
        draft.plan_again();
        give_up(turn);
        turn.phase.is_none() || !turn.hooks.owed.is_empty()
    });
    draft.status.turns = turns;
}

/// `Replacing`, while there is a turn. Other unavailable slots follow, since they may be why a pod is not back.
pub fn replacing(draft: &Draft, targets: &[Target]) -> Option<Reason> {
    let slots = || targets.iter().flat_map(|target| &target.slots);
    let describe = |slot: &Slot| match slot.pod.and_then(|pod| draft.answers.removal(&pod.uid)) {
        Some(RemovalOutcome::Uncertain(error)) if slot.removal_open => {
            Down { slot: slot.name.clone(), absence: Absence::RemovalFailed(error.clone()) }
        }
        _ => slot.why_down(),
    };
    let own: Vec<Down> = slots().filter(|slot| slot.busy).map(describe).collect();
    let others = slots().filter(|slot| slot.down() && !slot.busy).map(Slot::why_down).collect();
    (!own.is_empty()).then_some(Reason::Replacing { own, others })
}
