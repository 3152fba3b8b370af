//! The order in which a policy's questions are settled.

use jiff::SignedDuration;

use super::reason::Blocker;
use super::slots::Target;
use super::steps::{gates, hooks, rollout_hooks};
use super::turns::PolicyState;
use super::{Action, Draft, Reason, ReasonClass, Refusal, Settings};
use super::{progress, removals, report, rollout, safety, turns};
use crate::api::Mode;

fn survey<'a>(draft: &mut Draft<'a>, settings: &Settings) -> Vec<Target<'a>> {
    let targets = Target::survey_all(draft.snapshot, settings, draft.answers, draft.now);
    for moment in targets.iter().flat_map(|target| &target.slots).filter_map(|slot| slot.changes_at) {
        draft.reached(moment);
    }
    targets
}

pub fn decide(draft: &mut Draft, settings: &Settings) -> Reason {
    let mut targets = survey(draft, settings);
    let obstacle = obstacle(draft, settings, &targets);
    let stance = match &obstacle {
        _ if draft.snapshot.policy.deleting || settings.spec.mode != Mode::Manage => PolicyState::Leaving,
        None | Some(Reason::NotObserved { .. }) if !settings.spec.paused => PolicyState::Rolling,
        _ => PolicyState::Held,
    };
    if draft.status.observed_generation != Some(draft.snapshot.policy.generation) {
        draft.status.hook_failure = None;
    }
    turns::advance(draft, settings, &mut targets, stance);
    rollout_hooks::advance(draft, settings, &targets, stance);
    gates::check_after_edit(draft, settings, &targets);
    if settings.spec.mode == Mode::StatusOnly
        && matches!(obstacle, Some(Reason::NotOnDelete { .. } | Reason::NotObserved { .. }))
    {
        correct_all(draft, settings, &targets);
    }
    let reason = obstacle.unwrap_or_else(|| {
        let reason = roll(draft, settings, &mut targets, stance);
        with_hooks(draft, reason)
    });
    turns::give_up_unused(draft, &targets);
    report::targets(draft, settings, &targets);
    let reason = hooks::keep_finalizer(draft).unwrap_or(reason);
    let reason = progress::bound(draft, settings, &targets, awaited_release(settings, &targets).unwrap_or(reason));
    match &reason {
        Reason::UpToDate => rollout::finish(draft, &targets),
        Reason::Partitioned { .. } => rollout_hooks::give_up(draft),
        Reason::ProgressDeadlineExceeded { cause, .. }
            if matches!(**cause, Reason::Replacing { .. } | Reason::PodUnavailable(_)) =>
        {
            rollout_hooks::give_up(draft);
        }
        _ => {}
    }
    reason
}

/// A spec that can't be used stops everything but the clean-up that is owed.
pub fn only_clean_up(draft: &mut Draft) {
    let policy = &draft.snapshot.policy;
    if draft.snapshot.denied.is_some() || policy.unreadable.as_ref().is_some_and(|unreadable| unreadable.in_status) {
        return;
    }
    if draft.status.owes_clean_up() {
        let settings = Settings::or_default(policy);
        let mut targets = survey(draft, &settings);
        turns::advance(draft, &settings, &mut targets, PolicyState::Blind);
        rollout_hooks::advance(draft, &settings, &targets, PolicyState::Blind);
    }
    hooks::keep_finalizer(draft);
}

/// What keeps the policy from acting at all.
fn obstacle(draft: &Draft, settings: &Settings, targets: &[Target]) -> Option<Reason> {
    let mut sets = targets.iter().map(|target| target.set);
    let deleting = sets.clone().find(|set| set.deleting);
    if targets.is_empty() || deleting.is_some() {
        return Some(Reason::TargetNotFound {
            target: deleting
                .map_or_else(|| report::describe_target(settings.spec), |set| format!("{:?} {}", set.kind, set.name)),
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

/// A hook that has failed for good outranks all but another stall, and one that runs outranks an ordinary wait.
fn with_hooks(draft: &Draft, reason: Reason) -> Reason {
    let failed = draft.hook_waits.iter().find(|wait| wait.class() == ReasonClass::Stalled).cloned();
    match (failed.or_else(|| hooks::earlier_failure(draft)), draft.hook_waits.first()) {
        _ if reason.class() == ReasonClass::Stalled => reason,
        (Some(failed), _) => failed,
        (None, Some(running)) => running.clone(),
        (None, None) => reason,
    }
}

fn roll(draft: &mut Draft, settings: &Settings, targets: &mut [Target], stance: PolicyState) -> Reason {
    rollout::track(draft, targets);
    let slots = || targets.iter().flat_map(|target| &target.slots);
    let outdated: Vec<String> = slots().filter(|slot| slot.needs_removal()).map(|slot| slot.name.clone()).collect();
    if outdated.is_empty() {
        draft.status.hook_failure = None;
    }
    let rest = unfinished(draft, targets);
    if outdated.is_empty() && rest.is_none() {
        return conclude(draft, settings, targets, stance)
            .err()
            .or_else(|| correct_all(draft, settings, targets))
            .unwrap_or(Reason::UpToDate);
    }
    // A set that is finished does not wait for the others.
    if draft.status.rollout_hooks.as_ref().is_none_or(|run| run.hooks.owed.is_empty()) {
        correct_all(draft, settings, targets);
    }
    if let Some(rest) = rest.filter(|_| outdated.is_empty()) {
        return rest;
    }
    match settings.spec.mode {
        Mode::Manage => manage(draft, settings, targets, outdated.len()),
        Mode::StatusOnly => Reason::AwaitingRemoval { outdated, next: None },
        Mode::Observe => {
            let mut trial = draft.trial();
            let next =
                match (manage(&mut trial, settings, &mut targets.to_vec(), outdated.len()), trial.actions.first()) {
                    (_, Some(Action::Remove(removal))) => Ok(removal.pod.name.clone()),
                    (Reason::Checking { before: Some(pod), .. }, _) => Ok(pod),
                    (reason, _) => Err(Box::new(reason)),
                };
            Reason::AwaitingRemoval { outdated, next: Some(next) }
        }
    }
}

/// All that stands between the last removal and the correction.
fn conclude(draft: &mut Draft, settings: &Settings, targets: &[Target], stance: PolicyState) -> Result<(), Reason> {
    // The turn of a slot that is gone may still be cleaning up.
    draft.hook_waits.first().cloned().map_or(Ok(()), Err)?;
    rollout_hooks::after(draft, settings, targets, stance)?;
    if settings.spec.mode == Mode::Observe { Ok(()) } else { gates::pass_at_the_end(draft, settings, targets) }
}

fn manage(draft: &mut Draft, settings: &Settings, targets: &mut [Target], outdated: usize) -> Reason {
    if settings.spec.paused || draft.snapshot.policy.deleting {
        return Reason::Paused { outdated };
    }
    if let Some(stall) = rollout::replacement_loop(draft, targets) {
        return stall;
    }
    match removals::schedule(draft, settings, targets) {
        // A pod that is prepared and held back is not being replaced.
        Some(Reason::PodUnavailable(blocker))
            if targets.iter().all(|target| target.count(|slot| slot.prepared) == 0) =>
        {
            turns::replacing(draft, targets).unwrap_or(Reason::PodUnavailable(blocker))
        }
        // A turn that has begun goes on, and its own wait is not one that the spec asked for.
        Some(wait @ (Reason::OutsideWindow { .. } | Reason::Soaking { .. } | Reason::AwaitingApproval { .. })) => {
            // Unless it can't go on before a broken pod has gone, which is what this wait holds back.
            let mut slots = targets.iter().flat_map(|target| target.stuck_behind(target.first_in_the_way()));
            let goes_on = slots.any(|(slot, stuck)| slot.busy && !stuck);
            turns::replacing(draft, targets).filter(|_| goes_on).unwrap_or(wait)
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

fn correct_all(draft: &mut Draft, settings: &Settings, targets: &[Target]) -> Option<Reason> {
    let stale: Vec<Reason> = targets.iter().filter_map(|target| correct(draft, settings, target)).collect();
    stale.into_iter().next()
}

/// Rule 1. While the two revisions are equal, Kubernetes keeps `currentReplicas` right by itself.
fn correct(draft: &mut Draft, settings: &Settings, target: &Target) -> Option<Reason> {
    if !target.verified()
        || !target.set.revisions_differ()
        || draft.status.turns.iter().any(|turn| turn.set_uid == target.set.uid)
    {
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
