//! The order in which a policy's questions are settled, and which answer becomes its reason.

use jiff::SignedDuration;

use super::reasons::{Backlog, Blocker, Diagnosis, LimitWait};
use super::removals::{self, Admit};
use super::rollout::{self, correction};
use super::slots::all_slots;
use super::steps::{checks, finalizer, gates, hooks, skips, subject};
use super::turn::{self, PolicyState};
use super::{
    Action, Draft, HeldBy, Reason, ReasonClass, Slot, Target, config, disruption, drains, limits, new_pods, old_crd,
    progress, report, safety, scale_down,
};
use crate::api::{Cause, Coverage, Mode};
use crate::backoff::after;
use crate::model::Rival;

/// No watch tells a policy that the turn of another has ended.
const LOOK_AT_RIVALS_EVERY: SignedDuration = SignedDuration::from_secs(2);

/// Plans for a policy that is valid, and whose sets could be read.
pub fn decide(draft: &mut Draft) -> Reason {
    config::track(draft);
    let mut targets = survey(draft);
    let obstacle = obstacle(draft, &targets);
    let policy_state = policy_state(draft, obstacle.as_ref());
    if draft.snapshot.is_edited() {
        draft.status.hook_failure = None;
    }

    // What has begun goes on, whatever keeps the policy from beginning more.
    scale_down::track(draft, policy_state);
    new_pods::advance(draft, &mut targets);
    turn::advance(draft, &mut targets, policy_state);
    disruption::note_abandoned_drains(draft, &targets);
    targets.retain(|target| target.selected);
    rollout::hooks::advance(draft, &targets, policy_state);
    if matches!(policy_state, PolicyState::Active | PolicyState::Paused) {
        subject::probe_unready_pods(draft, &targets);
    }
    let reason = match obstacle {
        Some(obstacle) => {
            checks::evaluate(draft, &targets, &obstacle);
            correct_despite(draft, &targets, &obstacle);
            obstacle
        }
        None => {
            let reason = roll(draft, &mut targets, policy_state);
            checks::evaluate(draft, &targets, &reason);
            let reason = with_hooks(draft, &targets, reason);
            scale_down::incomplete(draft, &targets).unwrap_or(reason)
        }
    };
    turn::give_up_unsent_removals(draft, &targets);
    scale_down::note_progress(draft, &targets);
    skips::drop_those_of_ended_turns(draft);

    report::targets(draft, &targets);
    let wait = finalizer::follow_the_status(draft).unwrap_or(reason);
    let reason = awaited_release(draft, &targets).unwrap_or_else(|| wait.clone());
    let reason = limits::name_failing_pods(draft, &targets, reason);
    let reason = progress::bound(draft, &targets, reason);
    close_the_rollout(draft, &targets, &reason);
    limits::request::track(draft, &targets, &wait, &reason);
    drains::forget_those_that_are_over(draft);
    let reason = old_crd::overrule(draft, &targets, reason);
    config::remark(draft, &targets, &reason);
    disruption::name_the_cause(draft, &targets, reason)
}

/// A spec that can't be used stops everything but the clean-up: `[clean-up-is-owed]`.
pub fn only_clean_up(draft: &mut Draft) {
    checks::withdraw(draft);
    let status_is_unreadable = draft.snapshot.policy.unreadable.as_ref().is_some_and(|unreadable| unreadable.in_status);
    if draft.snapshot.denied.is_some() || status_is_unreadable {
        return;
    }
    scale_down::track(draft, PolicyState::Invalid);
    if draft.status.owes_clean_up() {
        let mut targets = survey(draft);
        turn::advance(draft, &mut targets, PolicyState::Invalid);
        rollout::hooks::advance(draft, &targets, PolicyState::Invalid);
    }
    finalizer::follow_the_status(draft);
}

fn survey<'a>(draft: &mut Draft<'a>) -> Vec<Target<'a>> {
    let targets = Target::survey_all_by(draft.status.config.as_deref(), draft.snapshot, draft.observations, draft.now);
    for moment in all_slots(&targets).filter_map(|slot| slot.changes_at) {
        draft.wake_at(moment);
    }
    targets
}

/// What keeps the policy from acting at all.
fn obstacle(draft: &mut Draft, targets: &[Target]) -> Option<Reason> {
    let sets = || targets.iter().filter(|target| target.selected).map(|target| target.set);
    if sets().next().is_none() {
        let target = report::describe_target(&draft.snapshot.policy.spec);
        return Some(Reason::TargetNotFound { target, deleting: false });
    }
    if let Some(set) = sets().find(|set| set.deleting) {
        return Some(Reason::TargetNotFound { target: format!("{:?} {}", set.kind, set.name), deleting: true });
    }
    let policy = &draft.snapshot.policy;
    // This is not left to the compiler, so that a pod that has gone still gets its after-hooks.
    if !policy.spec.covers.is_empty() && draft.spec.mode != Mode::Manage {
        return Some(Reason::InvalidSpec("covers needs mode Manage".to_owned()));
    }
    if let Some(set) = sets().find(|set| set.deletes_claims_when_scaled && policy.covers(Coverage::ScaleDowns)) {
        return Some(Reason::InvalidSpec(format!(
            "ScaleDowns can't be covered while {} has whenScaled: Delete, since a held pod could lose its claim; set that to Retain",
            set.name
        )));
    }
    // [one-policy-per-set]
    let (finishing, claiming): (Vec<Rival>, _) =
        draft.snapshot.rivals.iter().cloned().partition(|rival| rival.finishes);
    if !claiming.is_empty() {
        return Some(Reason::Conflict(claiming));
    }
    if let Some(rival) = finishing.into_iter().next() {
        draft.wake_at(after(draft.now, LOOK_AT_RIVALS_EVERY));
        return Some(Reason::PodUnavailable(Blocker::TurnOfAnother(rival)));
    }
    if let Some(set) = sets().find(|set| !set.on_delete()) {
        return Some(Reason::not_on_delete(set));
    }
    // [work-from-pods] Until then, the update revision may be an old one.
    sets().find(|set| !set.observed()).map(|set| Reason::NotObserved { set: set.name.clone() })
}

fn policy_state(draft: &Draft, obstacle: Option<&Reason>) -> PolicyState {
    if draft.snapshot.policy.deleting {
        return PolicyState::Leaving;
    }
    if draft.spec.mode != Mode::Manage {
        return PolicyState::Retired;
    }
    // A set is unobserved for a moment after each edit, which is not worth giving up a turn for.
    let lasting_obstacle = obstacle.is_some_and(|obstacle| !matches!(obstacle, Reason::NotObserved { .. }));
    match draft.spec.paused {
        _ if lasting_obstacle => PolicyState::Suspended,
        true => PolicyState::Paused,
        false => PolicyState::Active,
    }
}

/// A policy that only corrects does so for each set that it can, whatever is amiss with another.
fn correct_despite(draft: &mut Draft, targets: &[Target], obstacle: &Reason) {
    let concerns_one_set = matches!(obstacle, Reason::NotOnDelete { .. } | Reason::NotObserved { .. });
    if draft.spec.mode == Mode::StatusOnly && concerns_one_set && !rollout::hooks::are_owed(draft) {
        correction::correct_all(draft, targets);
    }
}

/// A hook that has failed for good outranks all but another stall, and one that runs outranks an ordinary wait.
fn with_hooks(draft: &mut Draft, targets: &[Target], reason: Reason) -> Reason {
    if reason.class() == ReasonClass::Stalled {
        return reason;
    }
    let failed = draft.hook_waits.iter().find(|wait| wait.class() == ReasonClass::Stalled).cloned();
    let running = draft.hook_waits.first().cloned();
    let stands_still = stands_still_at(draft, &reason);
    let failure = match hooks::earlier_failure(draft) {
        // To mend the hook is of no use while something else keeps it from being tried.
        Some(Reason::HookFailed { hook, slot, error }) if failed.is_none() && stands_still => {
            let wait = match reason {
                Reason::Limited(..) => reason.to_string(),
                _ => format!("{reason}; {}", Diagnosis::of(draft, targets, &reason, draft.now).remedy),
            };
            Some(Reason::HookFailed { hook, slot, error: format!("{error} (its next try waits: {wait})") })
        }
        earlier => failed.or(earlier),
    };
    if failure.is_some() && stands_still {
        rollout::hooks::give_up_if_owing(draft);
    }
    failure.or(running).unwrap_or(reason)
}

/// Whether this wait keeps every pod from its turn.
fn stands_still_at(draft: &Draft, wait: &Reason) -> bool {
    let is_a_wait = matches!(
        wait,
        Reason::Replacing { .. }
            | Reason::PodUnavailable(_)
            | Reason::DisruptionBudget { .. }
            | Reason::GateFailed { .. }
            | Reason::RoleUnknown { .. }
            | Reason::Config(_)
            | Reason::Limited(LimitWait::Frozen(_) | LimitWait::Queued { .. }, _)
    );
    let one_prepares = draft.status.turns.iter().any(|turn| turn.is_preparing(&turn.pod_uid));
    is_a_wait && !one_prepares && !draft.removes_a_pod()
}

/// Removes what must go, or else ends the rollout.
fn roll(draft: &mut Draft, targets: &mut [Target], policy_state: PolicyState) -> Reason {
    rollout::track(draft, targets);
    hooks::forget_moot_failure(draft, targets);
    let unfinished = unfinished(draft, targets);
    if unfinished.is_none() && !all_slots(targets).any(Slot::needs_update) {
        return conclude(draft, targets, policy_state);
    }
    // A set that is finished does not wait for the others.
    if !rollout::hooks::are_owed(draft) {
        correction::correct_all(draft, targets);
    }
    if let Some(unfinished) = unfinished
        && !all_slots(targets).any(Slot::needs_removal)
    {
        return unfinished;
    }
    match draft.spec.mode {
        Mode::Manage => manage(draft, targets),
        Mode::StatusOnly => Reason::AwaitingRemoval { outdated: names_to_remove(targets), next: None },
        Mode::Observe => {
            let next = what_manage_would_do(draft, targets);
            Reason::AwaitingRemoval { outdated: names_to_remove(targets), next: Some(next) }
        }
    }
}

/// Every pod is updated and available. A pod that must go for another cause does not keep the rollout from its end.
fn conclude(draft: &mut Draft, targets: &mut [Target], policy_state: PolicyState) -> Reason {
    let ending = match last_steps(draft, targets, policy_state) {
        Ok(()) => correction::correct_all(draft, targets),
        Err(reason) => Some(reason),
    };
    if !all_slots(targets).any(Slot::needs_removal) {
        return ending.or_else(|| config::fault(draft).map(Reason::Config)).unwrap_or(Reason::UpToDate);
    }
    let Some(ending) = ending else { return manage(draft, targets) };
    if rollout::hooks::at_work(draft) {
        return ending;
    }
    // The removal may be just what a last gate or hook is failing for.
    let removal = manage(draft, targets);
    if ending.class() == ReasonClass::Stalled || removal.class() == ReasonClass::Asked { ending } else { removal }
}

/// All that stands between the last removal and the correction.
fn last_steps(draft: &mut Draft, targets: &[Target], policy_state: PolicyState) -> Result<(), Reason> {
    // The turn of a slot that is gone may still be cleaning up.
    if let Some(wait) = draft.hook_waits.first() {
        return Err(wait.clone());
    }
    turn::none_astray(draft, targets)?;
    rollout::hooks::after(draft, targets, policy_state)?;
    if draft.spec.mode == Mode::Observe { Ok(()) } else { gates::evaluate_at_the_end(draft, targets) }
}

fn manage(draft: &mut Draft, targets: &mut [Target]) -> Reason {
    if draft.spec.paused || draft.snapshot.policy.deleting {
        return drain_while_paused(draft, targets).unwrap_or_else(|| Reason::Paused(Backlog::of(targets)));
    }
    if let Some(stall) = rollout::replacement_loop(draft, targets) {
        removals::schedule(draft, targets, Admit::DespiteALoop);
        return stall;
    }
    let Some(wait) = removals::schedule(draft, targets, Admit::All) else {
        return unfinished(draft, targets).unwrap_or_else(|| held(draft, targets));
    };
    if turns_are_the_news(targets, &wait) { turn::replacing_reason(draft, targets).unwrap_or(wait) } else { wait }
}

/// `None` if there is no drain.
fn drain_while_paused(draft: &mut Draft, targets: &mut [Target]) -> Option<Reason> {
    let wait = removals::schedule(draft, targets, Admit::Drains);
    let has_a_drain =
        all_slots(targets).any(|slot| slot.busy() && slot.turn.is_some_and(|turn| turn.cause == Cause::Drain));
    wait.or_else(|| turn::replacing_reason(draft, targets).filter(|_| has_a_drain))
}

/// Whether the turns under way say more about the policy than the wait of the next pod does.
fn turns_are_the_news(targets: &[Target], wait: &Reason) -> bool {
    match wait {
        Reason::PodUnavailable(Blocker::AskedOnce { .. }) => false,
        Reason::PodUnavailable(Blocker::BehindSchedule { schedule, .. }) => turns_are_the_news(targets, schedule),
        // A pod that is prepared and held back is not being replaced.
        Reason::PodUnavailable(_) => !all_slots(targets).any(Slot::prepared),
        // The spec has asked for this wait, but not for that of a turn. A turn that is stuck behind a broken pod is
        // the exception, since this wait is what keeps that pod.
        _ if wait.is_for_the_schedule() => {
            let mut slots = targets.iter().flat_map(|target| target.stuck_behind(target.first_to_go_again()));
            slots.any(|(slot, stuck)| slot.moves_on() && !stuck)
        }
        _ => false,
    }
}

/// The pod that it would remove next, or why it would wait.
fn what_manage_would_do(draft: &Draft, targets: &[Target]) -> Result<String, Box<Reason>> {
    let mut trial = draft.trial();
    let reason = manage(&mut trial, &mut targets.to_vec());
    match (trial.actions.first(), reason) {
        (Some(Action::Remove(removal)), _) => Ok(removal.pod.name.clone()),
        (_, Reason::Checking { before: Some(pod), .. }) => Ok(pod),
        (_, reason) => Err(Box::new(reason)),
    }
}

fn names_to_remove(targets: &[Target]) -> Vec<String> {
    all_slots(targets).filter(|slot| slot.needs_removal()).map(|slot| slot.name.clone()).collect()
}

/// What is still to wait for once no pod may be removed.
fn unfinished(draft: &Draft, targets: &[Target]) -> Option<Reason> {
    let blocker = |target: &Target| match target.unavailable() {
        0 => safety::nobody_departing(target).err().or_else(|| held_member(target)),
        _ => Some(Blocker::Unavailable(target.downs())),
    };
    turn::replacing_reason(draft, targets).or_else(|| targets.iter().find_map(blocker).map(Reason::PodUnavailable))
}

/// The rollout does not end while a departing pod awaits its turn.
fn held_member(target: &Target) -> Option<Blocker> {
    let highest = target.slots.last().filter(|slot| !slot.stays() && !slot.held())?;
    Some(Blocker::Departing { pod: highest.name.clone(), finalizers: Vec::new() })
}

/// Every pod that must still go is held: `[held-pods-stay]`.
fn held(draft: &Draft, targets: &[Target]) -> Reason {
    let by_annotation =
        all_slots(targets).filter(|slot| slot.needs_removal() && slot.held_by == Some(HeldBy::Annotation));
    let pods: Vec<String> = by_annotation.filter_map(|slot| slot.pod).map(|pod| pod.name.clone()).collect();
    let holds_a_reload = |target: &&Target| target.slots.iter().any(|slot| slot.held_by == Some(HeldBy::Reload));
    if let Some(Target { set, .. }) = targets.iter().find(holds_a_reload).filter(|_| pods.is_empty()) {
        return Reason::ReloadHeld { kind: set.kind, namespace: set.namespace.clone(), set: set.name.clone() };
    }
    if pods.is_empty() {
        return Reason::Partitioned { backlog: Backlog::of(targets), partition: draft.spec.partition };
    }
    Reason::PodHeld { pods, namespace: draft.snapshot.policy.namespace.clone() }
}

/// Outranks a stall, which may be the very thing that the release fixes.
fn awaited_release(draft: &Draft, targets: &[Target]) -> Option<Reason> {
    let wanted = draft.spec.release.as_ref()?;
    let set = targets.iter().map(|target| target.set).find(|set| set.release.as_ref() != Some(wanted))?;
    Some(Reason::AwaitingRelease { set: set.name.clone(), wanted: wanted.clone(), found: set.release.clone() })
}

/// Finishes a rollout that is done. One that may stand still for long pays its clean-up meanwhile.
fn close_the_rollout(draft: &mut Draft, targets: &[Target], reason: &Reason) {
    let stands_still = match reason {
        Reason::UpToDate => return rollout::finish(draft, targets),
        Reason::Paused(_) => true,
        Reason::Partitioned { .. } | Reason::PodHeld { .. } | Reason::ReloadHeld { .. } => {
            all_slots(targets).any(Slot::needs_update)
        }
        // The rollout can't end before this does, even with no pod left to remove.
        Reason::ScaleDownIncomplete { .. } => !all_slots(targets).any(Slot::needs_removal),
        Reason::ProgressDeadlineExceeded { wait, .. } => {
            // A stall lasts through the turn that ends it, until the removal has landed.
            let is_ending = draft.removes_a_pod() || all_slots(targets).any(Slot::preparing);
            !is_ending && matches!(**wait, Reason::Replacing { .. } | Reason::PodUnavailable(_))
        }
        _ => false,
    };
    if stands_still {
        rollout::hooks::give_up(draft);
    } else if all_slots(targets).any(Slot::needs_removal) && is_idle(draft, targets, reason) {
        rollout::hooks::give_up_if_owing(draft);
    }
}

/// Whether it is a stall, a closed window or a limit, and not a try at ending the stall.
fn is_idle(draft: &mut Draft, targets: &[Target], reason: &Reason) -> bool {
    match reason {
        // A turn whose pod has gone has had its time by now.
        Reason::ProgressDeadlineExceeded { .. } if all_slots(targets).any(Slot::awaits_removal) => false,
        Reason::ProgressDeadlineExceeded { wait, .. } => match **wait {
            Reason::HookRunning { .. } => false,
            Reason::Checking { soak, .. } => !rollout::hooks::has_just_run_again(draft, soak),
            _ => true,
        },
        Reason::OutsideWindow { .. } | Reason::Limited(LimitWait::Frozen(_), _) => {
            !all_slots(targets).any(Slot::moves_on)
        }
        Reason::Limited(LimitWait::Queued { .. }, _) => {
            rollout::hooks::are_owed(draft)
                && !all_slots(targets).any(Slot::moves_on)
                && limits::request::has_waited_long(draft)
        }
        // It stays the reason during the next try, so `with_hooks` decides.
        Reason::HookFailed { .. } => false,
        _ if reason.class() == ReasonClass::Stalled => {
            !all_slots(targets).any(Slot::moves_on) || turns_are_overdue(draft)
        }
        _ => false,
    }
}

/// Another stall hides that of a pod which does not come back.
fn turns_are_overdue(draft: &mut Draft) -> bool {
    let Some(last) = draft.status.turns.iter().map(|turn| turn.removal_at.0).max() else { return true };
    let overdue_at = after(last, draft.spec.progress_deadline.duration);
    draft.wake_at(overdue_at);
    draft.now >= overdue_at && draft.status.turns.iter().all(|turn| !turn.is_preparing(&turn.pod_uid))
}
