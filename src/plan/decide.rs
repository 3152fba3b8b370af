//! The order in which a policy's questions are settled.

use jiff::SignedDuration;

use super::reason::Blocker;
use super::slots::Target;
use super::{Action, Draft, Reason, Refusal, Settings, Standing};
use super::{progress, removals, report, rollout, safety, turns};
use crate::api::Mode;

pub fn decide(draft: &mut Draft, settings: &Settings) -> Reason {
    let survey = |workload| Target::survey(workload, settings, &draft.status.turns, draft.answers, draft.now);
    let mut targets: Vec<Target> = draft.snapshot.workloads.iter().map(survey).collect();
    for moment in targets.iter().flat_map(|target| &target.slots).filter_map(|slot| slot.changes_at) {
        draft.reached(moment);
    }
    turns::advance(draft, &mut targets);
    let reason = match obstacle(draft, settings, &targets) {
        Some(obstacle) => obstacle,
        None => roll(draft, settings, &mut targets),
    };
    turns::give_up_unused(draft, &targets);
    report::targets(draft, settings, &targets);
    let reason = progress::bound(draft, settings, &targets, awaited_release(settings, &targets).unwrap_or(reason));
    if reason.standing() == Standing::Done {
        rollout::finish(draft);
    }
    reason
}

/// What keeps the policy from acting at all.
fn obstacle(draft: &Draft, settings: &Settings, targets: &[Target]) -> Option<Reason> {
    let mut sets = targets.iter().map(|target| target.set);
    if targets.is_empty() || sets.clone().any(|set| set.deleting) {
        return Some(Reason::TargetNotFound {
            target: report::describe_target(settings),
            deleting: !targets.is_empty(),
        });
    }
    if !draft.snapshot.rivals.is_empty() {
        return Some(Reason::Conflict(draft.snapshot.rivals.clone()));
    }
    if let Some(set) = sets.clone().find(|set| !set.on_delete()) {
        let (namespace, strategy) = (set.namespace.clone(), set.strategy.clone());
        return Some(Reason::NotOnDelete { kind: set.kind, namespace, set: set.name.clone(), strategy });
    }
    sets.find(|set| !set.observed()).map(|set| Reason::NotObserved { set: set.name.clone() })
}

fn roll(draft: &mut Draft, settings: &Settings, targets: &mut [Target]) -> Reason {
    rollout::track(draft, targets);
    let stale: Vec<Reason> = targets.iter().filter_map(|target| correct(draft, settings, target)).collect();
    let slots = || targets.iter().flat_map(|target| &target.slots);
    let outdated: Vec<String> = slots().filter(|slot| slot.needs_removal()).map(|slot| slot.name.clone()).collect();
    if outdated.is_empty() {
        return unfinished(draft, targets).or(stale.into_iter().next()).unwrap_or(Reason::UpToDate);
    }
    match settings.spec.mode {
        Mode::Manage => manage(draft, settings, targets, outdated.len()),
        Mode::StatusOnly => Reason::AwaitingRemoval { outdated, next: None },
        Mode::Observe => {
            let mut trial =
                Draft { status: draft.status.clone(), actions: Vec::new(), milestones: Vec::new(), ..*draft };
            let reason = manage(&mut trial, settings, &mut targets.to_vec(), outdated.len());
            let next = match trial.actions.first() {
                Some(Action::Remove(removal)) => Ok(removal.pod.name.clone()),
                _ => Err(Box::new(reason)),
            };
            Reason::AwaitingRemoval { outdated, next: Some(next) }
        }
    }
}

fn manage(draft: &mut Draft, settings: &Settings, targets: &mut [Target], outdated: usize) -> Reason {
    if settings.spec.paused || draft.snapshot.policy.deleting {
        return Reason::Paused { outdated };
    }
    if let Some(stall) = rollout::replacement_loop(draft, targets) {
        return stall;
    }
    match removals::schedule(draft, settings, targets) {
        Some(Reason::PodUnavailable(blocker)) => {
            turns::replacing(draft, targets).unwrap_or(Reason::PodUnavailable(blocker))
        }
        Some(wait) => wait,
        None => unfinished(draft, targets).unwrap_or(Reason::Partitioned { outdated, partition: settings.partition }),
    }
}

/// What is still to wait for once no pod may be removed.
fn unfinished(draft: &Draft, targets: &[Target]) -> Option<Reason> {
    let blocker = |target: &Target| match target.unavailable() {
        0 => safety::nobody_departing(target).err(),
        _ => Some(Blocker::Unavailable(target.downs())),
    };
    turns::replacing(draft, targets).or_else(|| targets.iter().find_map(blocker).map(Reason::PodUnavailable))
}

/// Rule 1. While the two revisions are equal, Kubernetes keeps `currentReplicas` right by itself.
fn correct(draft: &mut Draft, settings: &Settings, target: &Target) -> Option<Reason> {
    if !target.verified() || target.unavailable() > 0 || !target.set.revisions_differ() {
        return None;
    }
    let correcting = settings.spec.mode != Mode::Observe;
    let failure = draft.answers.corrections.get(&target.set.uid);
    if correcting && failure.is_none_or(|failure| draft.reached(failure.retry_at(SignedDuration::from_secs(10)))) {
        draft.actions.push(Action::Correct(target.set.clone()));
    }
    let error = match failure.map(|failure| &failure.value) {
        Some(Refusal::Forbidden(access)) => return Some(Reason::Forbidden(access.clone())),
        // A conflict with the set's controller is routine, and not worth a write.
        Some(Refusal::Other(error)) => failure.filter(|failure| failure.setbacks > 0).map(|_| error.clone()),
        None => None,
    };
    Some(Reason::StaleRevision { set: target.set.name.clone(), correcting, error })
}

/// Outranks a stall, which may be the very thing that the release fixes.
fn awaited_release(settings: &Settings, targets: &[Target]) -> Option<Reason> {
    let wanted = settings.spec.release.as_ref()?;
    let set = targets.iter().map(|target| target.set).find(|set| set.release.as_ref() != Some(wanted))?;
    Some(Reason::AwaitingRelease { set: set.name.clone(), wanted: wanted.clone(), found: set.release.clone() })
}
