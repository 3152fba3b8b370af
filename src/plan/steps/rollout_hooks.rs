//! The hooks around a whole rollout.

use super::hooks::{self, Progress, Scope};
use crate::api::{Phase, RolloutHooks};
use crate::plan::slots::Target;
use crate::plan::turns::PolicyState;
use crate::plan::{Draft, Reason, Settings};

fn scope<'s>(settings: &'s Settings, targets: &'s [Target]) -> Scope<'s> {
    Scope { settings, targets, slot: None, subject: None, role: None }
}

fn outcome(progress: Progress) -> Result<(), Reason> {
    match progress {
        Progress::Done => Ok(()),
        Progress::Running(reason) | Progress::Failed(reason) => Err(reason),
    }
}

/// Before a Ready pod's turn.
pub fn before(draft: &mut Draft, settings: &Settings, targets: &[Target]) -> Result<(), Reason> {
    let lists = &settings.spec.hooks;
    if lists.before_rollout.is_empty() && draft.status.rollout_hooks.is_none() {
        return Ok(());
    }
    let open =
        || RolloutHooks { phase: Some(Phase::Preparing), hooks: hooks::open_run(settings, &lists.after_rollout, None) };
    let mut run = draft.status.rollout_hooks.take().unwrap_or_else(open);
    let progress = match run.phase {
        None => Progress::Done,
        Some(Phase::Preparing) => {
            hooks::run_before(draft, &scope(settings, targets), &mut run.hooks, &lists.before_rollout)
        }
        Some(Phase::CleaningUp) => Progress::Running(cleaning(&run)),
    };
    match progress {
        Progress::Done => run.phase = None,
        Progress::Failed(_) => {
            run.phase = Some(Phase::CleaningUp);
            draft.plan_again();
        }
        Progress::Running(_) => {}
    }
    draft.status.rollout_hooks = Some(run);
    outcome(progress)
}

fn cleaning(run: &RolloutHooks) -> Reason {
    let hook = run.hooks.owed.first().map_or("clean-up".into(), |step| step.name.clone());
    Reason::HookRunning { hook, slot: None, error: None }
}

/// Once every pod is updated and available. If none was removed, only what is owed runs.
pub fn after(draft: &mut Draft, settings: &Settings, targets: &[Target], stance: PolicyState) -> Result<(), Reason> {
    let steps = &settings.spec.hooks.after_rollout;
    let due = draft.status.open_rollout().is_some_and(|rollout| rollout.last_slot.is_some() && !rollout.hooks_done);
    let due = due && stance != PolicyState::Leaving && !steps.is_empty();
    let mut run = match draft.status.rollout_hooks.take() {
        Some(run) if run.phase.is_some() || !due => {
            let reason = cleaning(&run);
            draft.status.rollout_hooks = Some(run);
            give_up(draft);
            return Err(reason);
        }
        None if !due => return Ok(()),
        run => run.unwrap_or_default(),
    };
    let progress = hooks::run_after(draft, &scope(settings, targets), &mut run.hooks, steps);
    match progress {
        Progress::Done => draft.status.rollout.iter_mut().for_each(|rollout| rollout.hooks_done = true),
        _ => draft.status.rollout_hooks = Some(run),
    }
    outcome(progress)
}

/// A later turn starts with `beforeRollout` again.
pub fn give_up(draft: &mut Draft) {
    if let Some(run) = draft.status.rollout_hooks.as_mut().filter(|run| run.phase != Some(Phase::CleaningUp)) {
        run.phase = Some(Phase::CleaningUp);
        draft.plan_again();
    }
}

/// Rule 5: a pod's hook has failed for good, which may last, so what the rollout owes does not wait for its end.
pub fn give_up_if_owing(draft: &mut Draft) {
    if draft.status.rollout_hooks.as_ref().is_some_and(|run| !run.hooks.owed.is_empty()) {
        give_up(draft);
    }
}

/// Runs the clean-up of a rollout that has been given up, after that of its turns.
pub fn advance(draft: &mut Draft, settings: &Settings, targets: &[Target], stance: PolicyState) {
    let Some(run) = &draft.status.rollout_hooks else { return };
    // Without a digest, or once all pods are replaced, it is afterRollout that runs, which a pause lets finish.
    let work_is_left = targets.iter().any(|target| target.slots.iter().any(|slot| slot.needs_removal()));
    let edited = || run.hooks.digest != hooks::digest_of(settings);
    let after_hooks_began = run.phase.is_none() && !run.hooks.started.is_empty();
    // Unlike a pause, these keep afterRollout from ever being reached.
    let barred = !draft.snapshot.rivals.is_empty()
        || targets.iter().any(|target| target.set.deleting || !target.set.on_delete());
    if matches!(stance, PolicyState::Leaving | PolicyState::Blind)
        || targets.is_empty()
        || barred
        || (work_is_left && (stance == PolicyState::Held || edited() || after_hooks_began))
    {
        give_up(draft);
    }
    let turns_first = draft.status.turns.iter().any(|turn| turn.phase.is_some() || !turn.hooks.owed.is_empty());
    if turns_first && draft.hook_waits.iter().all(|wait| !matches!(wait, Reason::HookFailed { .. })) {
        return;
    }
    let Some(mut run) = draft.status.rollout_hooks.take_if(|run| run.phase == Some(Phase::CleaningUp)) else { return };
    if let Err(reason) = outcome(hooks::clean_up(draft, &scope(settings, targets), &mut run.hooks)) {
        draft.hook_waits.push(reason);
        draft.status.rollout_hooks = Some(run);
    }
}
