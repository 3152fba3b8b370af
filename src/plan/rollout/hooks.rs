//! The hooks around a whole rollout: `beforeRollout` and `afterRollout`.

use jiff::SignedDuration;

use crate::api::{Cause, Phase, RolloutHooks, Turn, Variables};
use crate::backoff;
use crate::plan::slots::all_slots;
use crate::plan::steps::clean_up;
use crate::plan::steps::hooks::{self, HookScope, Progress};
use crate::plan::steps::skips::SkipScope;
use crate::plan::turn::PolicyState;
use crate::plan::{Draft, Reason, Slot, Target};

fn scope<'s>(draft: &Draft, targets: &'s [Target]) -> HookScope<'s> {
    let cause = draft.status.rollout.as_ref().map_or(Cause::Outdated, |rollout| rollout.cause);
    HookScope { targets, slot: None, subject: None, role: None, cause, skips: SkipScope::Rollout }
}

fn outcome(progress: Progress) -> Result<(), Reason> {
    match progress {
        Progress::Done => Ok(()),
        Progress::Running(reason) | Progress::Failed(reason) => Err(reason),
    }
}

/// Runs `beforeRollout`, which must be through before the turn of an outdated pod.
pub fn before(draft: &mut Draft, targets: &[Target]) -> Result<(), Reason> {
    let spec = draft.spec;
    let mut run = match draft.status.rollout_hooks.take() {
        Some(run) => run,
        None if spec.hooks.before_rollout.is_empty() => return Ok(()),
        None => {
            let hooks = hooks::open_run(spec, &spec.hooks.after_rollout, None);
            RolloutHooks { phase: Some(Phase::Preparing), hooks }
        }
    };
    let progress = match run.phase {
        Some(Phase::Preparing) => {
            hooks::run_before(draft, &scope(draft, targets), &mut run.hooks, &spec.hooks.before_rollout)
        }
        Some(Phase::CleaningUp) => Progress::Running(cleaning_up(&run)),
        None => Progress::Done,
    };
    match progress {
        Progress::Done => {
            run.phase = None;
            take_old_values_from_turns(draft, &run.hooks.variables);
        }
        Progress::Failed(_) => {
            run.phase = Some(Phase::CleaningUp);
            draft.plan_again();
        }
        Progress::Running(_) => {}
    }
    draft.status.rollout_hooks = Some(run);
    outcome(progress)
}

/// A turn may outlast the rollout's hooks. Without their values, its own would be passed over.
fn leave_values_to_turns(draft: &mut Draft, values: &Variables) {
    let spec = draft.spec;
    for (name, value) in values {
        let needs_it = |turn: &&mut Turn| {
            let is_in_a_copy = turn.hooks.owed.iter().any(|step| step.mentions(name));
            is_in_a_copy || spec.hooks.around_a_pod().any(|step| step.mentions(name))
        };
        for turn in draft.status.turns.iter_mut().filter(needs_it) {
            turn.hooks.variables.entry(name.clone()).or_insert_with(|| value.clone());
        }
    }
}

/// A turn's own value would hide the one that `beforeRollout` has captured since.
fn take_old_values_from_turns(draft: &mut Draft, values: &Variables) {
    let is_old = |name: &String| values.contains_key(name) && draft.spec.names_of_the_rollout.contains(name);
    for turn in &mut draft.status.turns {
        turn.hooks.variables.retain(|name, _| !is_old(name));
    }
}

/// When `beforeRollout` may run, if it has to.
#[derive(PartialEq)]
pub enum Rerun {
    Now,
    /// The gates may be what the stall is about.
    IfGatesPass,
    /// With the reason to wait.
    Later(Reason),
}

/// During a stall it runs at most once for each `progressDeadline`. A gate may need it, so it does run that often.
pub fn rerun(draft: &mut Draft) -> Rerun {
    let stall = draft.observations.sightings.stall.as_ref().filter(|_| draft.status.rollout_hooks.is_none());
    let Some((stall, first)) = stall.zip(draft.spec.hooks.before_rollout.first()) else { return Rerun::Now };
    let since = stall.reran_at.or(stall.paid_at).unwrap_or(draft.now);
    let due_at = backoff::after(since, draft.spec.progress_deadline.duration);
    draft.wake_at(due_at);
    if draft.now >= due_at {
        return Rerun::Now;
    }
    if stall.reran_at.is_some() {
        let error = Some(format!("it has just run in vain, and runs again at {due_at:.0} or after an edit"));
        return Rerun::Later(Reason::HookRunning { hook: first.name.clone(), slot: None, error });
    }
    if draft.status.hook_failure.is_some() { Rerun::Now } else { Rerun::IfGatesPass }
}

/// Whether it has run again in this stall, and the gates that follow may still be at work. They soak for `soak`.
pub fn has_just_run_again(draft: &Draft, soak: SignedDuration) -> bool {
    let Some(stall) = &draft.observations.sightings.stall else { return false };
    let is_recent = |at| draft.now < backoff::after(at, draft.spec.progress_deadline.duration + soak);
    stall.paid_at.is_some() || stall.reran_at.is_some_and(is_recent)
}

/// Whether one of these hooks, such as a backup, is at work. One that has failed is not: a restart may be its cure.
pub fn at_work(draft: &Draft) -> bool {
    let mut started = draft.status.rollout_hooks.iter().flat_map(|run| &run.hooks.started);
    started.any(|started| started.error.is_none())
}

/// Whether they were given up, and a clean-up fails that must come before they can run again.
pub fn cannot_be_paid(draft: &Draft) -> bool {
    let Some(run) = draft.status.rollout_hooks.as_ref().filter(|run| run.phase == Some(Phase::CleaningUp)) else {
        return false;
    };
    run.hooks.clean_up_fails() || draft.status.turns.iter().any(|turn| turn.hooks.clean_up_fails())
}

/// Whether what `beforeRollout` has done has been undone, or is about to be.
pub fn are_undone(draft: &Draft) -> bool {
    let stand = draft.status.rollout_hooks.as_ref().is_some_and(|run| run.phase.is_none());
    !stand && !draft.spec.hooks.before_rollout.is_empty()
}

fn cleaning_up(run: &RolloutHooks) -> Reason {
    let hook = run.hooks.owed.first().map_or("clean-up", |step| &step.name);
    Reason::HookRunning { hook: hook.to_owned(), slot: None, error: None }
}

/// Runs `afterRollout`, once every pod is updated and available. If none was removed, only what is owed runs.
pub fn after(draft: &mut Draft, targets: &[Target], policy_state: PolicyState) -> Result<(), Reason> {
    let steps = &draft.spec.hooks.after_rollout;
    let follows_a_removal =
        draft.status.open_rollout().is_some_and(|rollout| rollout.last_slot.is_some() && !rollout.hooks_done);
    let due =
        follows_a_removal && !matches!(policy_state, PolicyState::Retired | PolicyState::Leaving) && !steps.is_empty();
    match &draft.status.rollout_hooks {
        Some(run) if run.phase.is_some() || !due => {
            let reason = cleaning_up(run);
            give_up(draft);
            return Err(reason);
        }
        None if !due => return Ok(()),
        _ => {}
    }
    let mut run = draft.status.rollout_hooks.take().unwrap_or_default();
    let progress = clean_up::run_with_owed(draft, &scope(draft, targets), &mut run.hooks, steps);
    if progress != Progress::Done {
        draft.status.rollout_hooks = Some(run);
        return outcome(progress);
    }
    leave_values_to_turns(draft, &run.hooks.variables);
    if let Some(rollout) = &mut draft.status.rollout {
        rollout.hooks_done = true;
    }
    Ok(())
}

/// Leaves only the clean-up. A later turn starts with `beforeRollout` again.
pub fn give_up(draft: &mut Draft) {
    if let Some(run) = &mut draft.status.rollout_hooks
        && run.phase != Some(Phase::CleaningUp)
    {
        run.phase = Some(Phase::CleaningUp);
        draft.plan_again();
    }
}

/// The rollout stands still. That may last, so what the rollout owes does not wait: `[clean-up-is-owed]`.
pub fn give_up_if_owing(draft: &mut Draft) {
    if are_owed(draft) {
        give_up(draft);
    }
}

pub fn are_owed(draft: &Draft) -> bool {
    draft.status.rollout_hooks.as_ref().is_some_and(|run| !run.hooks.owed.is_empty())
}

/// Gives the hooks up if the rollout can't go on, and runs their clean-up after that of the turns.
pub fn advance(draft: &mut Draft, targets: &[Target], policy_state: PolicyState) {
    let Some(run) = &draft.status.rollout_hooks else { return };
    if must_be_given_up(draft, run, targets, policy_state) {
        give_up(draft);
    }
    let has_hooks_left = |turn: &Turn| {
        let awaits_an_attempt = turn.is_given_up() && !draft.hook_waits.is_empty();
        turn.is_preparing(&turn.pod_uid) || !turn.hooks.owed.is_empty() || awaits_an_attempt
    };
    let turns_come_first = draft.status.turns.iter().any(has_hooks_left);
    let a_hook_has_failed = draft.hook_waits.iter().any(|wait| matches!(wait, Reason::HookFailed { .. }));
    // Each new try at a stopped pod's turn gives its clean-up a new deadline.
    let is_stopped = |turn: &Turn| all_slots(targets).any(|slot| slot.name == turn.slot && slot.is_stopped_by_hooks());
    let clean_up_fails = draft.status.turns.iter().any(|turn| turn.hooks.clean_up_fails() && is_stopped(turn));
    let goes_in_circles = clean_up_fails && draft.status.hook_failure.is_some();
    let a_turn_is_stuck = a_hook_has_failed || goes_in_circles || all_slots(targets).any(Slot::makes_way);
    if turns_come_first && !a_turn_is_stuck {
        return;
    }
    let Some(mut run) = draft.status.rollout_hooks.take_if(|run| run.phase == Some(Phase::CleaningUp)) else { return };
    match outcome(clean_up::run(draft, &scope(draft, targets), &mut run.hooks)) {
        Ok(()) => leave_values_to_turns(draft, &run.hooks.variables),
        Err(reason) => {
            draft.hook_waits.push(reason);
            draft.status.rollout_hooks = Some(run);
        }
    }
}

fn must_be_given_up(draft: &Draft, run: &RolloutHooks, targets: &[Target], policy_state: PolicyState) -> bool {
    // These keep afterRollout from ever being reached.
    let barred = matches!(policy_state, PolicyState::Retired | PolicyState::Leaving | PolicyState::Invalid)
        || targets.is_empty()
        || !draft.snapshot.rivals.is_empty()
        || targets.iter().any(|target| target.set.deleting || !target.set.on_delete());
    // These matter only while pods are left. Once all are replaced, afterRollout runs to its end.
    let edited = run.hooks.digest != draft.spec.hooks_digest;
    let after_hooks_began = run.phase.is_none() && !run.hooks.started.is_empty();
    let serves_a_drain = all_slots(targets).any(|slot| slot.outdated && slot.awaits_a_drainer());
    let is_paused = policy_state == PolicyState::Paused && !serves_a_drain;
    let interrupted = policy_state == PolicyState::Suspended || is_paused || edited || after_hooks_began;
    barred || (interrupted && all_slots(targets).any(Slot::needs_update))
}
