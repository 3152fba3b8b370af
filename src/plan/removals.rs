//! Chooses the pods that go now, and takes each through what comes before its removal.

use jiff::SignedDuration;

use super::reason::Blocker;
use super::slots::{Place, Slot, Target};
use super::steps::gates::{self, FRESH};
use super::steps::{hooks, rollout_hooks};
use super::{Action, Draft, PodRemoval, Reason, Refusal, RemovalOutcome, Settings, order, pace, safety, turns};
use crate::api::Removal;

/// A change to any disruption budget cuts this short.
const LONGEST_PAUSE_AFTER_REFUSAL: SignedDuration = SignedDuration::from_secs(30);
const LONGEST_PAUSE_AFTER_ERROR: SignedDuration = SignedDuration::from_secs(10);

/// Plans every removal and every new turn that the rules allow, and says what holds back the next one.
pub fn schedule(draft: &mut Draft, settings: &Settings, targets: &mut [Target]) -> Option<Reason> {
    let mut wait: Option<Reason> = None;
    let mut pace = Ok(());
    for (set, index) in order::queue(settings, targets, draft.status.open_rollout()) {
        let slot = &targets[set].slots[index];
        // One broken pod that must wait holds back the Ready ones, but not the other broken ones.
        let go = slot.broken || ((slot.cleared || slot.prepared) && wait.is_none());
        if !go {
            continue;
        }
        // The status names one checkpoint, so the first pod that is held there speaks for the rest.
        let allowed = if slot.turn_has_begun() {
            Ok(())
        } else {
            pace = pace.and_then(|()| pace::may_go_on(draft, settings, targets, (set, index)));
            pace.clone()
        };
        if let Err(reason) = allowed.and_then(|()| remove(draft, settings, targets, (set, index))) {
            wait.get_or_insert(reason);
        }
    }
    while wait.is_none() {
        match begin_next_turn(draft, settings, targets) {
            Ok(true) => {}
            Ok(false) => break,
            Err(reason) => wait = Some(reason),
        }
    }
    wait
}

pub fn method(settings: &Settings, slot: &Slot) -> Removal {
    if safety::has_nothing_to_lose(slot) { Removal::Delete } else { settings.spec.removal }
}

/// Returns whether there was a pod whose turn could be next.
fn begin_next_turn(draft: &mut Draft, settings: &Settings, targets: &mut [Target]) -> Result<bool, Reason> {
    let Some(mut next) = order::next(settings, targets, draft.status.open_rollout()) else { return Ok(false) };
    pace::may_go_on(draft, settings, targets, next)?;
    if !settings.spec.roles.is_empty() {
        // Pods are not asked for their roles while none of them could go.
        if order::waiting(targets).all(|place| safety::may_remove(targets, place).is_err()) {
            safety::may_remove(targets, next).map_err(Reason::PodUnavailable)?;
        }
        gates::read_roles(draft, settings, targets, SignedDuration::MAX)?;
        next = order::next(settings, targets, draft.status.open_rollout()).unwrap_or(next);
    }
    safety::may_remove(targets, next).map_err(Reason::PodUnavailable)?;
    safety::may_begin_turn(settings, targets, next).map_err(Reason::PodUnavailable)?;
    let Some(removal) = removal_of(settings, &targets[next.0].slots[next.1]) else { return Ok(false) };
    no_setback(draft, &targets[next.0], next.1, &removal)?;
    hooks::may_try_again(draft)?;
    rollout_hooks::before(draft, settings, targets)?;
    let passed = gates::pass(draft, settings, targets, Some(next), false)?;
    gates::read_roles(draft, settings, targets, FRESH)?;
    let prepares = !settings.spec.hooks.before_pod.is_empty();
    if prepares {
        dry_run_has_passed(draft, &removal, &targets[next.0].slots[next.1])?;
    }
    gates::accept(draft, &passed);
    turns::begin(draft, settings, &mut targets[next.0], next.1, passed.captured);
    if prepares {
        draft.plan_again();
    } else {
        remove(draft, settings, targets, next)?;
    }
    Ok(true)
}

fn removal_of(settings: &Settings, slot: &Slot) -> Option<PodRemoval> {
    Some(PodRemoval { pod: slot.pod?.clone(), by: method(settings, slot), broken: slot.broken })
}

fn remove(draft: &mut Draft, settings: &Settings, targets: &mut [Target], (set, index): Place) -> Result<(), Reason> {
    safety::may_remove(targets, (set, index)).map_err(Reason::PodUnavailable)?;
    let Some(removal) = removal_of(settings, &targets[set].slots[index]) else { return Ok(()) };
    no_setback(draft, &targets[set], index, &removal)?;
    turns::begin_removal(draft, settings, &mut targets[set], index);
    draft.actions.push(Action::Remove(removal));
    Ok(())
}

/// An earlier try that was refused, or that failed a moment ago, holds the next one back.
fn no_setback(draft: &mut Draft, target: &Target, index: usize, removal: &PodRemoval) -> Result<(), Reason> {
    let Some(answer) = draft.answers.removals.get(&removal.pod.uid) else { return Ok(()) };
    match &answer.value {
        // Only a dry run is repeated, so that a long wait writes nothing.
        RemovalOutcome::Refused(refusal) => {
            if draft.reached(answer.retry_at(LONGEST_PAUSE_AFTER_REFUSAL)) {
                draft.actions.push(Action::AskRemoval(removal.clone()));
            }
            Err(match refusal.clone() {
                Refusal::Forbidden(access) => Reason::Forbidden(access),
                Refusal::Other(refusal) => {
                    Reason::DisruptionBudget { pod: removal.pod.name.clone(), refusal, down: target.downs() }
                }
            })
        }
        RemovalOutcome::Uncertain(_) if !draft.reached(answer.retry_at(LONGEST_PAUSE_AFTER_ERROR)) => {
            Err(Reason::PodUnavailable(Blocker::Unavailable(vec![target.slots[index].why_down()])))
        }
        _ => Ok(()),
    }
}

/// No leader is asked to hand over for an eviction that would then be refused.
fn dry_run_has_passed(draft: &mut Draft, removal: &PodRemoval, slot: &Slot) -> Result<(), Reason> {
    let answer = draft.answers.removals.get(&removal.pod.uid);
    if answer
        .is_some_and(|answer| answer.value == RemovalOutcome::Allowed && draft.now.duration_since(answer.at) <= FRESH)
    {
        return Ok(());
    }
    draft.actions.push(Action::AskRemoval(removal.clone()));
    Err(Reason::Checking { before: Some(slot.name.clone()), soak: SignedDuration::ZERO })
}
