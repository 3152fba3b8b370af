//! Chooses the pods that go now.

use std::cmp::Reverse;

use jiff::SignedDuration;

use super::reason::Blocker;
use super::slots::{Slot, Target};
use super::{Action, Draft, PodRemoval, Reason, Refusal, RemovalOutcome, Settings, safety, turns};
use crate::api::{Order, Removal};

/// A change to any disruption budget cuts this short.
const LONGEST_PAUSE_AFTER_REFUSAL: SignedDuration = SignedDuration::from_secs(30);
const LONGEST_PAUSE_AFTER_ERROR: SignedDuration = SignedDuration::from_secs(10);

/// A slot, by the index of its target and its own.
pub type Place = (usize, usize);

/// The pods that may be removed, in the order of their removal. Unready pods that are not broken are passed over.
pub fn queue(settings: &Settings, targets: &[Target]) -> Vec<Place> {
    let mut places: Vec<Place> = Vec::new();
    for (set, target) in targets.iter().enumerate() {
        let slots = target.slots.iter().enumerate();
        let due = slots.filter(|(_, slot)| slot.needs_removal() && !slot.held && (slot.broken || slot.ready()));
        places.extend(due.map(|(index, _)| (set, index)));
    }
    places.sort_by_key(|&(set, index)| {
        let slot = &targets[set].slots[index];
        let descending = !slot.broken && settings.spec.order == Order::Descending;
        (!slot.broken, !slot.removal_open, set, Reverse(if descending { index } else { 0 }), index)
    });
    places
}

/// Plans every removal that the rules allow, and says what holds back the next one.
pub fn schedule(draft: &mut Draft, settings: &Settings, targets: &mut [Target]) -> Option<Reason> {
    let mut wait: Option<Reason> = None;
    for (set, index) in queue(settings, targets) {
        // One broken pod that must wait holds back the Ready ones, but not the other broken ones.
        if wait.is_some() && !targets[set].slots[index].broken {
            break;
        }
        if let Err(reason) = remove(draft, settings, &mut targets[set], index) {
            wait.get_or_insert(reason);
        }
    }
    wait
}

pub fn method(settings: &Settings, slot: &Slot) -> Removal {
    if safety::has_nothing_to_lose(slot) { Removal::Delete } else { settings.spec.removal }
}

fn remove(draft: &mut Draft, settings: &Settings, target: &mut Target, index: usize) -> Result<(), Reason> {
    safety::may_remove(target, index).map_err(Reason::PodUnavailable)?;
    let slot = &target.slots[index];
    let Some(pod) = slot.pod else { return Ok(()) };
    let removal = PodRemoval { pod: pod.clone(), by: method(settings, slot), broken: slot.broken };
    if let Some(answer) = draft.answers.removals.get(&pod.uid) {
        match &answer.value {
            // Only a dry run is repeated, so that a long wait writes nothing.
            RemovalOutcome::Refused(refusal) => {
                if draft.reached(answer.retry_at(LONGEST_PAUSE_AFTER_REFUSAL)) {
                    draft.actions.push(Action::AskRemoval(removal));
                }
                return Err(match refusal.clone() {
                    Refusal::Forbidden(access) => Reason::Forbidden(access),
                    Refusal::Other(refusal) => {
                        Reason::DisruptionBudget { pod: pod.name.clone(), refusal, down: target.downs() }
                    }
                });
            }
            RemovalOutcome::Uncertain(_) if !draft.reached(answer.retry_at(LONGEST_PAUSE_AFTER_ERROR)) => {
                return Err(Reason::PodUnavailable(Blocker::Unavailable(vec![slot.why_down()])));
            }
            _ => {}
        }
    }
    turns::begin_removal(draft, target, index);
    draft.actions.push(Action::Remove(removal));
    Ok(())
}
