//! The read-only questions: roles, gates, and the check of both after an edit.

use jiff::SignedDuration;

use super::question::{Roles, StepFailure, StepRequest, StepResult, StepScope, Task};
use super::{digest, is_skipped};
use crate::api::Variables;
use crate::api::{CHECKS_PASSING, Each, Step};
use crate::plan::slots::{Place, Target, places};
use crate::plan::{Action, Draft, Milestone, Reason, Settings, order, report};

/// How old an answer may be when a turn begins on it.
pub const FRESH: SignedDuration = SignedDuration::from_secs(5);

/// Changes whenever an earlier answer could have become untrue by something that the operator can see.
fn state(draft: &Draft, targets: &[Target]) -> String {
    let slots = targets.iter().flat_map(|target| &target.slots);
    let pods = slots.map(|slot| slot.occupant().filter(|_| slot.ready() && !slot.busy).map_or("-", |pod| &pod.uid));
    let rollout = draft.status.rollout.as_ref().map_or(0, |rollout| rollout.id);
    format!("{}/{rollout}/{}", draft.snapshot.policy.generation, digest(&pods.collect::<String>()))
}

fn ask_roles<'a>(
    draft: &mut Draft<'a>,
    targets: &[Target],
    key: &str,
    good_for: SignedDuration,
) -> Result<&'a Roles, Reason> {
    let question = |draft: &Draft| (Task::Roles, StepScope::new(draft, targets, None, &Variables::new()));
    match draft.inquire(key, good_for, question).map(|answer| &answer.value) {
        Some(StepResult { failure: Some(StepFailure { step, error }), .. }) => {
            Err(Reason::RoleUnknown { pod: step.clone(), error: error.clone() })
        }
        Some(reply) => Ok(&reply.roles),
        None => Err(Reason::Checking { before: None, soak: SignedDuration::ZERO }),
    }
}

/// Rule 2. An old answer is enough to choose whose gates to ask; a turn begins only on a fresh one.
pub fn read_roles(
    draft: &mut Draft,
    settings: &Settings,
    targets: &mut [Target],
    good_for: SignedDuration,
) -> Result<(), Reason> {
    if settings.spec.roles.is_empty() {
        return Ok(());
    }
    let key = format!("roles/{}", state(draft, targets));
    let roles = ask_roles(draft, targets, &key, good_for)?;
    assign_roles(settings, targets, roles);
    Ok(())
}

pub fn assign_roles(settings: &Settings, targets: &mut [Target], roles: &Roles) {
    for slot in targets.iter_mut().flat_map(|target| &mut target.slots).filter(|slot| !slot.busy) {
        let role = slot.pod.and_then(|pod| roles.get(&pod.uid)?.as_ref().ok()?.as_deref());
        slot.rank = settings.rank(role);
    }
}

/// Rule 1: the subject's rank after its before-hooks. A pod that they made unready need not answer.
pub fn rank_after_hooks(
    draft: &mut Draft,
    settings: &Settings,
    targets: &[Target],
    (set, index): Place,
) -> Result<usize, Reason> {
    let Some(pod) = targets[set].slots[index].pod.filter(|pod| pod.ready && !settings.spec.roles.is_empty()) else {
        return Ok(0);
    };
    let key = format!("roles-after-hooks/{}", pod.uid);
    let roles = ask_roles(draft, targets, &key, FRESH)?;
    Ok(settings.rank(roles.get(&pod.uid).and_then(|role| role.as_ref().ok()?.as_deref())))
}

/// Rule 3. Gives what the gates have captured.
pub fn pass(
    draft: &mut Draft,
    settings: &Settings,
    targets: &[Target],
    subject: Option<Place>,
    last: bool,
) -> Result<StepResult, Reason> {
    let is_due = |gate: &&Step| {
        !is_skipped(draft, &gate.name)
            && (last || subject.is_none_or(|place| opens_group(draft, targets, place, gate.each)))
    };
    let gates: Vec<&Step> = settings.spec.gates.iter().filter(is_due).collect();
    if gates.is_empty() {
        return Ok(StepResult::default());
    }
    let before = subject.filter(|_| !last).map(|(set, index)| targets[set].slots[index].name.clone());
    let (state, names): (String, Vec<&str>) =
        (state(draft, targets), gates.iter().map(|gate| gate.name.as_str()).collect());
    let key = format!("gates/{state}/{}/{}", before.as_deref().unwrap_or_default(), names.join(","));
    let question = |draft: &Draft| {
        let task = Task::Gates {
            gates: gates.iter().map(|gate| crate::policy::compile_stored_step(gate).unwrap().into()).collect(),
            roles_key: format!("roles/{state}"),
        };
        (task, StepScope::new(draft, targets, subject, &Variables::new()))
    };
    let soak = gates
        .iter()
        .filter_map(|gate| gate.stable_for.as_ref().or(gate.delay.as_ref())?.parse("").ok())
        .max()
        .unwrap_or_default();
    match draft.inquire(&key, FRESH, question).map(|answer| &answer.value) {
        Some(StepResult { failure: Some(StepFailure { step, error }), .. }) => {
            let deadline = gates.iter().find(|gate| gate.name == *step).and_then(|gate| gate.deadline.clone());
            Err(Reason::GateFailed { gate: step.clone(), before, error: error.clone(), deadline })
        }
        Some(reply) => Ok(reply.clone()),
        None => Err(Reason::Checking { before, soak }),
    }
}

/// Whether this pod is the first of its set or zone. Each pod is the first of itself.
fn opens_group(draft: &Draft, targets: &[Target], (set, index): Place, each: Option<Each>) -> bool {
    let begun = draft
        .status
        .open_rollout()
        .filter(|rollout| !rollout.inherited && rollout.last_set.as_ref() == Some(&targets[set].set.name));
    match (each, begun) {
        (Some(Each::Set), Some(_)) => false,
        (Some(Each::Zone), Some(rollout)) => {
            rollout.last_zone.as_deref() != Some(targets[set].slots[index].zone_name())
        }
        _ => true,
    }
}

/// Makes a pass count: it is about to be acted on.
pub fn accept(draft: &mut Draft, reply: &StepResult) {
    let warning = |StepFailure { step, error }: &StepFailure| Milestone::StepPassedOver {
        step: step.clone(),
        why: error.clone(),
    };
    draft.milestones.extend(reply.warnings.iter().map(warning));
}

/// Rule 3: the gates are asked once more after the last pod.
pub fn pass_at_the_end(draft: &mut Draft, settings: &Settings, targets: &[Target]) -> Result<(), Reason> {
    let Some(rollout) = draft.status.open_rollout().filter(|rollout| !rollout.gates_passed) else { return Ok(()) };
    let nothing_happened = rollout.last_slot.is_none() && targets.iter().all(|target| !target.set.revisions_differ());
    let last =
        places(targets).find(|(set, index)| Some(&targets[*set].slots[*index].name) == rollout.last_slot.as_ref());
    let Some(subject) =
        last.or(places(targets).next()).filter(|_| !settings.spec.gates.is_empty() && !nothing_happened)
    else {
        return Ok(());
    };
    let reply = pass(draft, settings, targets, Some(subject), true)?;
    accept(draft, &reply);
    draft.status.rollout.iter_mut().for_each(|rollout| rollout.gates_passed = true);
    Ok(())
}

/// Rule 6: asks once after each edit. A failure is asked again only when the pods have changed.
pub fn check_after_edit(draft: &mut Draft, settings: &Settings, targets: &[Target]) {
    if settings.spec.roles.is_empty() && settings.spec.gates.is_empty() {
        return draft.status.conditions.retain(|condition| condition.kind != CHECKS_PASSING);
    }
    let current = draft
        .status
        .condition(CHECKS_PASSING)
        .filter(|known| known.observed_generation == draft.snapshot.policy.generation);
    if current.is_some_and(|known| known.status == "True") {
        return;
    }
    let (known, key) = (current.is_some(), format!("checks/{}", state(draft, targets)));
    let serving = |&(set, index): &Place| !targets[set].slots[index].down();
    let subject = order::queue(settings, targets, draft.status.open_rollout())
        .into_iter()
        .chain(places(targets).rev())
        .find(serving);
    let answer = draft.answers.replies.get(&key).map(|answer| &answer.value);
    if subject.is_some() && answer.is_none() && draft.status.turns.is_empty() && !draft.answers.asking.contains(&key) {
        let stage = StepScope::new(draft, targets, subject, &Variables::new());
        draft.actions.push(Action::Ask(Box::new(StepRequest { key: key.clone(), task: Task::Checks, scope: stage })));
    }
    draft.wanted.push(key);
    match answer.map(|reply| &reply.failure) {
        Some(None) => {
            report::set_condition(draft, CHECKS_PASSING, "True", "Passed", "the roles and gates answer as expected")
        }
        Some(Some(StepFailure { step, error })) => {
            report::set_condition(draft, CHECKS_PASSING, "False", "Failed", &format!("{step}: {error}"))
        }
        None if known => {}
        None => report::set_condition(
            draft,
            CHECKS_PASSING,
            "Unknown",
            "NotAsked",
            "the roles and gates have not answered yet",
        ),
    }
}
