//! Runs the hooks that come before a turn's removal: `beforePod`, and in a scale-down `beforeScaleDown`.
//!
//! A hook with `whenRole` starts only if the subject has that role. One that does not apply leaves no record, so a
//! hook that is on record may have been sent: `[hand-overs-are-confirmed]`.

use std::sync::Arc;

use super::hooks::{self, HookScope, Progress};
use super::request::ANY_AGE;
use super::subject;
use crate::api::{Time, Turn};
use crate::plan::slots::{Place, places};
use crate::plan::{Draft, Reason, Target};
use crate::policy::{Action, CompiledPolicy, Step};

pub fn run(draft: &mut Draft, scope: &HookScope, place: Place, turn: &mut Turn) -> Progress {
    let spec = draft.spec;
    for (position, step) in spec.steps_for(turn.cause).before.iter().enumerate() {
        if turn.hooks.done.contains(&step.name) {
            continue;
        }
        match applies(draft, scope, place, turn, position) {
            Ok(true) => note_role(spec, turn, step),
            Ok(false) => {
                turn.hooks.started.retain(|started| started.step != step.name);
                continue;
            }
            Err(reason) => return Progress::Running(reason),
        }
        // A pod that may have stepped down must see another elected, even if the others are away just now.
        let may_have_been_sent = step.hand_over && turn.hooks.has_started(&step.name);
        let progress = if !may_have_been_sent && has_nobody_to_hand_over_to(spec, scope.targets, place, step) {
            hooks::pass_over(draft, &mut turn.hooks, &step.name, "there is no other pod to hand over to".to_owned())
        } else {
            hooks::run_before(draft, scope, &mut turn.hooks, std::slice::from_ref(step))
        };
        if progress != Progress::Done {
            return progress;
        }
        // A later hook that an earlier turn left unconfirmed gets its whole deadline.
        for started in &mut turn.hooks.started {
            started.at = Time(draft.now);
        }
    }
    Progress::Done
}

/// Whether the hook at `position` is to run, or to go on running.
fn applies(draft: &mut Draft, scope: &HookScope, place: Place, turn: &Turn, position: usize) -> Result<bool, Reason> {
    let spec = draft.spec;
    let step = &spec.steps_for(turn.cause).before[position];
    let Some(wanted) = step.when_role.as_deref() else { return Ok(true) };
    let had_it = turn.role.as_deref() == Some(wanted);
    // An earlier release put such a hook on record for every pod.
    if turn.hooks.has_started(&step.name) && spec.rank(turn.role.as_deref()) >= spec.rank(Some(wanted)) {
        return Ok(true);
    }
    let is_skipped = draft.is_skipped(&scope.skips, &step.name);
    if is_skipped && had_it {
        draft.used_skips.push((scope.skips.clone(), step.name.clone()));
    }
    if is_skipped || was_passed_by(spec, turn, position) {
        return Ok(false);
    }
    let slot = &scope.targets[place];
    // The roles were read as the turn began. A delay often follows the very hand-over that takes the role away.
    if (turn.hooks.done.is_empty() && slot.can_answer()) || matches!(step.action, Action::Delay(_)) {
        return Ok(had_it);
    }
    let Some(pod) = slot.pod else { return Ok(false) };
    let key = format!("role/{}/{}", pod.uid, turn.hooks.done.len());
    let result = subject::ask(draft, scope.targets, place, &key, ANY_AGE)?;
    match subject::answer(result, pod) {
        Ok(role) => Ok(role == Some(wanted)),
        // A pod that its hooks have stopped can't answer, so it counts as what it was.
        Err(_) if !slot.symptoms.main_ready => Ok(had_it),
        Err(error) => {
            draft.ask_again_soon(&key, |draft| subject::request(draft, scope.targets, place));
            Err(Reason::RoleUnknown { pod: slot.name.clone(), error: error.to_owned() })
        }
    }
}

/// Whether the turn has gone on to a later hook.
fn was_passed_by(spec: &CompiledPolicy, turn: &Turn, position: usize) -> bool {
    let run = &turn.hooks;
    let mut later = spec.steps_for(turn.cause).before[position + 1..].iter();
    later.any(|step| run.done.contains(&step.name) || (step.when_role.is_none() && run.has_started(&step.name)))
}

/// The hooks that this turn does not run, because its pod lacks their `whenRole`.
pub fn hooks_passed_by<'s>(spec: &'s CompiledPolicy, turn: &Turn) -> Vec<&'s str> {
    let run = &turn.hooks;
    let is_for_another_role = |step: &&Arc<Step>| {
        let has_no_record = !run.done.contains(&step.name) && !run.has_started(&step.name) && !run.owes(&step.name);
        step.when_role.is_some() && step.when_role != turn.role && has_no_record
    };
    spec.steps_for(turn.cause).hooks().filter(is_for_another_role).map(|step| step.name.as_str()).collect()
}

/// Debts follow the hooks that run, and not the role that the pod had at first: `[clean-up-is-owed]`.
pub fn note_role(spec: &CompiledPolicy, turn: &mut Turn, step: &Step) {
    let Some(role) = &step.when_role else { return };
    if spec.rank(Some(role)) > spec.rank(turn.role.as_deref()) {
        turn.role = Some(role.clone());
    }
    let debts = spec.steps_for(turn.cause).debts_of_roles.iter();
    for debt in debts.filter(|debt| debt.when_role.as_ref().is_none_or(|own| own == role)) {
        if !turn.hooks.owes(&debt.name) {
            turn.hooks.owed.push(debt.source.clone());
        }
    }
}

/// That holds too for a hook that only looks up the successor for the hand-over.
pub fn has_nobody_to_hand_over_to(spec: &CompiledPolicy, targets: &[Target], place: Place, step: &Step) -> bool {
    let hands_over = |hook: &Arc<Step>| hook.hand_over && hook.when_role == step.when_role;
    let needs_another = step.hand_over || (step.names_the_successor() && spec.hooks.before_pod.iter().any(hands_over));
    needs_another && places(targets).all(|other| other == place || targets[other].pod.is_none())
}
