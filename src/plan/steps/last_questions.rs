//! What is asked between a turn's before-hooks and its removal, and again before each retry of that removal:
//! `[evidence-is-fresh]`.
//!
//! One request asks the gates that are due again, then the subject's role by itself, and then the `until` of each hook
//! whose role the subject has after all.

use std::sync::Arc;

use super::request::{FRESH, StepResult, StepScope, Task};
use super::skips::SkipScope;
use super::{before_pod, gates, subject};
use crate::api::Turn;
use crate::backoff::after;
use crate::plan::slots::{Place, all_slots};
use crate::plan::{Draft, Reason, RemovalOutcome, Target};
use crate::policy::{Action, Step};

/// What the answers say of a removal.
pub enum Verdict {
    Go,
    /// The subject has a role that this hook should have dealt with.
    RunAgain(Arc<Step>),
    /// It has a later role than it began with, so its turn has not come.
    GainedRole,
}

/// Each try of a removal moves `removal_at`, and so needs answers of its own. A gate's answer is also about the pods
/// that served when it was asked.
fn key_prefix(draft: &Draft, turn: &Turn) -> String {
    let asks_gates = draft.spec.gates.iter().any(|gate| gate.recheck || !turn.cause.answers().operator_removes);
    let serving = if asks_gates { draft.snapshot.digest_of_serving_pods(None) } else { String::new() };
    format!("last/{}/{}/{}/{serving}/", draft.spec.fingerprint, turn.pod_uid, turn.removal_at.0)
}

/// More gates come due while a turn waits, and an answer speaks only for those that were asked.
fn key(draft: &Draft, turn: &Turn, gates: &[Arc<Step>]) -> String {
    let names: Vec<&str> = gates.iter().map(|gate| gate.name.as_str()).collect();
    key_prefix(draft, turn) + &names.join(",")
}

/// Whether the questions are out, or have just passed. A turn does not lapse for the time that they take.
pub fn are_at_work(draft: &mut Draft, turn: &Turn) -> bool {
    let prefix = key_prefix(draft, turn);
    let are_out = draft.observations.running.iter().any(|key| key.starts_with(&prefix));
    let answered = draft.observations.results.iter().filter(|(key, _)| key.starts_with(&prefix));
    let Some(last) = answered.map(|(_, result)| result).max_by_key(|result| result.at) else { return are_out };
    let has_passed = last.value.failure.is_none();
    let counts_until = after(last.at, FRESH);
    draft.wake_at(counts_until);
    has_passed && (draft.now < counts_until || are_out)
}

pub fn evaluate(draft: &mut Draft, targets: &[Target], place: Place, turn: &Turn) -> Result<Verdict, Reason> {
    let slot = &targets[place];
    let gates = gates_to_ask_again(draft, targets, place, turn);
    let Some(pod) = slot.pod.filter(|_| !gates.is_empty() || !draft.spec.roles.is_empty()) else {
        return Ok(Verdict::Go);
    };
    gates::may_be_asked(&gates, targets, place)?;
    let hooks = hooks_for_a_role(draft, targets, place, turn);
    let build = |draft: &Draft| {
        let task = Task::Subject { gates: gates.clone(), hooks: hooks.clone() };
        (task, StepScope::new(draft, targets, Some(place), &turn.hooks.variables))
    };
    let key = key(draft, turn, &gates);
    let result = draft.request_step(&key, FRESH, build).ok_or_else(|| Reason::checking(slot))?;
    if let Some(failure) = result.failure.as_ref().filter(|_| !gates.is_empty()) {
        return Err(gates::failed(&gates, failure, Some(slot.name.clone())));
    }
    let verdict = match subject::answer(result, pod) {
        Ok(Some(role)) => judge_role(draft, turn, role, &hooks, result, slot.left_unready || !slot.stays()),
        Ok(None) => Verdict::Go,
        // A pod that its hooks have stopped need not answer.
        Err(_) if (!slot.symptoms.main_ready || slot.decommissioned()) && result.failure.is_none() => Verdict::Go,
        Err(error) => {
            draft.ask_again_soon(&key, build);
            return Err(Reason::RoleUnknown { pod: slot.name.clone(), error: error.to_owned() });
        }
    };
    if matches!(verdict, Verdict::Go) {
        gates::report_warnings(draft, result);
    }
    Ok(verdict)
}

/// A retry rests on no old answer. A first try does if a hook has run, since a drain may rightly fail a gate.
fn gates_to_ask_again(draft: &Draft, targets: &[Target], place: Place, turn: &Turn) -> Vec<Arc<Step>> {
    let was_withdrawn = draft.observations.removal(&turn.pod_uid) == Some(&RemovalOutcome::Withdrawn);
    let is_retry = turn.removal_is_on_record() || was_withdrawn;
    let no_hook_has_run = turn.hooks.done.iter().all(|hook| draft.is_skipped(&SkipScope::of_turn(turn), hook));
    // Someone else may have taken that pod since the gates have answered.
    let another_is_down = all_slots(targets).any(|slot| !slot.busy() && !slot.ready() && !slot.impaired());
    let has_only_waited = no_hook_has_run && (another_is_down || draft.now > after(turn.removal_at.0, FRESH));
    let renews_after_hooks = turn.grants(&turn.pod_uid, draft.now) && !no_hook_has_run;
    let asks_all = (is_retry || has_only_waited) && !renews_after_hooks && !targets[place].is_stopped_by_hooks();
    let mut gates = gates::due(draft, targets, place);
    gates.retain(|gate| gate.recheck || asks_all);
    gates
}

/// An optional hook that has failed is done too, so only the others can be held to their outcome.
fn hooks_for_a_role(draft: &Draft, targets: &[Target], place: Place, turn: &Turn) -> Vec<Arc<Step>> {
    let spec = draft.spec;
    let counts = |step: &&Arc<Step>| {
        step.when_role.is_some()
            && !step.optional
            && !matches!(step.action, Action::Delay(_))
            && !draft.is_skipped(&SkipScope::of_turn(turn), &step.name)
            && !before_pod::has_nobody_to_hand_over_to(spec, targets, place, step)
    };
    spec.steps_for(turn.cause).before.iter().filter(counts).cloned().collect()
}

/// A pod that our hooks have left unready goes first whatever its role, and so does a departing one.
fn judge_role(
    draft: &Draft,
    turn: &Turn,
    role: &str,
    hooks: &[Arc<Step>],
    result: &StepResult,
    goes_first: bool,
) -> Verdict {
    let rank = draft.spec.rank(Some(role));
    let rank_at_first = draft.spec.rank(turn.role.as_deref());
    if rank > rank_at_first && !goes_first {
        return Verdict::GainedRole;
    }
    let is_due = |step: &&Arc<Step>| match turn.hooks.done.contains(&step.name) {
        true => step.hand_over || result.undone.contains(&step.name),
        false => rank >= rank_at_first,
    };
    let mut for_this_role = hooks.iter().filter(|step| step.when_role.as_deref() == Some(role));
    for_this_role.find(is_due).map_or(Verdict::Go, |step| Verdict::RunAgain(step.clone()))
}
