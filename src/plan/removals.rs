//! Chooses the pods that go now, and takes each through what comes before its removal: `[order-of-a-turn]`.

use jiff::SignedDuration;

use super::reasons::Blocker;
use super::rollout::hooks::Rerun;
use super::rollout::{self, checkpoints};
use super::slots::{Place, Route, all_slots};
use super::steps::request::{ANY_AGE, FRESH};
use super::steps::{gates, hooks, preflight, roles, subject};
use super::turn::{self, begin, grant, last_word};
use super::{
    Action, Draft, PodRemoval, Reason, ReasonClass, Refusal, RemovalOutcome, SkipScope, Slot, Target, config, drains,
    order, safety,
};
use crate::api::Removal;
use crate::policy::CompiledPolicy;

/// A change to any disruption budget cuts this short.
const LONGEST_PAUSE_AFTER_REFUSAL: SignedDuration = SignedDuration::from_secs(30);
const LONGEST_PAUSE_AFTER_ERROR: SignedDuration = SignedDuration::from_secs(10);
/// Longer than the gates' answers count, so that the two can be fresh together.
const PREFLIGHT_COUNTS_FOR: SignedDuration = SignedDuration::from_secs(30);

/// Which of the pods that are due may take part.
#[derive(Clone, Copy)]
pub enum Admit {
    All,
    OutOfLine,
    Unscheduled,
    /// Those that would not bring a pod of the rollout back, or whose owner or drainer wants them gone all the same.
    DespiteALoop,
    Drains,
}

impl Admit {
    fn admits(self, slot: &Slot) -> bool {
        match self {
            Self::All => true,
            Self::OutOfLine => slot.out_of_line(),
            Self::Unscheduled => slot.unscheduled(),
            Self::DespiteALoop => slot.skips_gates() || slot.awaits_a_drainer() || !slot.stays(),
            Self::Drains => slot.awaits_a_drainer(),
        }
    }
}

/// Plans every removal and every new turn that the rules allow, and says what holds back the next one.
pub fn schedule(draft: &mut Draft, targets: &mut [Target], admit: Admit) -> Option<Reason> {
    let wait = remove_and_begin(draft, targets, admit)?;
    // An impaired pod comes first in line, and its wait for the schedule must not hide that of a request.
    if wait.is_for_the_schedule()
        && let Err(unscheduled) = begin_turns(draft, targets, Admit::Unscheduled)
    {
        return Some(with_schedule(unscheduled, wait));
    }
    // A pod that has just failed goes in a moment, whatever the schedule says. That is the news until then.
    let just_failed = |slot: &&Slot| slot.unscheduled() && !slot.held() && !slot.busy() && slot.route() == Route::Wait;
    match all_slots(targets).find(just_failed) {
        Some(slot) if wait.is_for_the_schedule() => Some(unavailable(slot)),
        _ => Some(wait),
    }
}

fn remove_and_begin(draft: &mut Draft, targets: &mut [Target], admit: Admit) -> Option<Reason> {
    let Some(wait) = remove_all_that_need_no_step(draft, targets, admit) else {
        return begin_turns(draft, targets, admit).err();
    };
    // One pod that must wait holds back the rest of the rollout. It holds back no other pod, but by the budget.
    let admit = if matches!(admit, Admit::All) { Admit::OutOfLine } else { admit };
    match begin_turns(draft, targets, admit) {
        // [no-silent-wait] A wait that may last for ever must not hide one that has a deadline.
        Err(unscheduled) if unscheduled.is_for_the_schedule() => Some(wait),
        Err(unscheduled) if wait.class() == ReasonClass::Asked => Some(with_schedule(unscheduled, wait)),
        // A stall on pods ends `beforeRollout`, so it must not hide the steps that a turn is going through.
        Err(unscheduled) if is_for_pods(&wait) && !is_for_pods(&unscheduled) => Some(unscheduled),
        _ => Some(wait),
    }
}

fn is_for_pods(wait: &Reason) -> bool {
    matches!(wait, Reason::PodUnavailable(_))
}

/// The pod that is in the way may be the one that waits for the schedule. An approval is then the only remedy.
fn with_schedule(unscheduled: Reason, schedule: Reason) -> Reason {
    let Reason::PodUnavailable(blocker) = unscheduled else { return unscheduled };
    Reason::PodUnavailable(Blocker::BehindSchedule { blocker: Box::new(blocker), schedule: Box::new(schedule) })
}

/// How this pod is removed.
pub fn method(spec: &CompiledPolicy, slot: &Slot) -> Removal {
    if slot.awaits_a_drainer() {
        return Removal::Evict;
    }
    // The set's controller would ask no PodDisruptionBudget either, and one that counts on this pod never lets it go.
    if !slot.stays() {
        return Removal::Delete;
    }
    let is_down = slot.goes_as_broken() && slot.is_known_to_be_down();
    if safety::has_nothing_to_lose(slot) || is_down { Removal::Delete } else { spec.removal }
}

/// Removes the broken pods, and those whose steps are through. Gives the first reason to wait.
fn remove_all_that_need_no_step(draft: &mut Draft, targets: &mut [Target], admit: Admit) -> Option<Reason> {
    let mut wait: Option<Reason> = None;
    let mut schedule: Result<(), Reason> = Ok(());
    for place in order::queue(draft.spec, targets, draft.status.open_rollout()) {
        let slot = &targets[place];
        let sent_without_steps = slot.removal_open() && slot.route() == Route::WithoutSteps;
        let its_turn_has_come = slot.cleared() && (wait.is_none() || slot.out_of_line());
        let goes = slot.goes_as_broken() || sent_without_steps || its_turn_has_come;
        if !goes || !admit.admits(slot) {
            continue;
        }
        let waits_for_the_schedule = !slot.turn_has_begun() && !slot.unscheduled() && !slot.abandoned;
        // The status names one checkpoint, so the first pod that is held there speaks for the rest.
        if waits_for_the_schedule && schedule.is_ok() {
            schedule = checkpoints::may_go_on(draft, targets, place);
        }
        let outcome = match &schedule {
            Err(reason) if waits_for_the_schedule => Err(reason.clone()),
            _ => remove(draft, targets, place),
        };
        wait = match (wait, outcome.err()) {
            (Some(schedule), Some(own)) if schedule.is_for_the_schedule() && targets[place].unscheduled() => {
                Some(with_schedule(own, schedule))
            }
            (earlier, own) => earlier.or(own),
        };
    }
    wait
}

/// Begins one turn after another, until none is left or one must wait.
fn begin_turns(draft: &mut Draft, targets: &mut [Target], admit: Admit) -> Result<(), Reason> {
    while let Some(next) = choose(draft, targets, admit) {
        schedule_allows(draft, targets, next)?;
        let by_role = choose_again_by_role(draft, targets, admit, next)?;
        if by_role != next {
            schedule_allows(draft, targets, by_role)?;
        }
        begin_turn(draft, targets, by_role)?;
    }
    Ok(())
}

fn schedule_allows(draft: &mut Draft, targets: &[Target], place: Place) -> Result<(), Reason> {
    config::lets_go(draft, &targets[place])?;
    if targets[place].unscheduled() { Ok(()) } else { checkpoints::may_go_on(draft, targets, place) }
}

/// The pod whose turn is next.
///
/// Some pods have no order to keep. An unready one may be all that keeps another over the budget, so one that may go
/// comes before one that may not.
fn choose(draft: &Draft, targets: &[Target], admit: Admit) -> Option<Place> {
    let rollout = draft.status.open_rollout();
    let waiting = || order::waiting(targets).filter(|place| admit.admits(&targets[*place]));
    let may_go = |place: &Place| {
        let slot = &targets[*place];
        let is_impaired_in_an_ordered_set = slot.impaired() && targets[place.set].set.ordered_ready;
        let has_no_order = slot.unscheduled() || slot.unfinished() || is_impaired_in_an_ordered_set;
        has_no_order && config::lets_go(draft, slot).is_ok() && is_safe(draft.spec, targets, *place).is_ok()
    };
    order::first(draft.spec, targets, rollout, waiting().filter(may_go))
        .or_else(|| order::first(draft.spec, targets, rollout, waiting()))
}

/// Reads the roles, which may put another pod before `next`.
fn choose_again_by_role(draft: &mut Draft, targets: &mut [Target], admit: Admit, next: Place) -> Result<Place, Reason> {
    if draft.spec.roles.is_empty() || targets[next].route() == Route::WithoutSteps {
        return Ok(next);
    }
    // Pods are not asked for their roles while none of them could go.
    if order::waiting(targets).all(|place| safety::may_remove(targets, place).is_err()) {
        safety::may_remove(targets, next).map_err(Reason::PodUnavailable)?;
    }
    roles::read(draft, targets)?;
    Ok(choose(draft, targets, admit).unwrap_or(next))
}

fn is_safe(spec: &CompiledPolicy, targets: &[Target], place: Place) -> Result<(), Reason> {
    safety::may_remove(targets, place).map_err(Reason::PodUnavailable)?;
    safety::may_begin_turn(spec, targets, place).map_err(Reason::PodUnavailable)
}

/// Each line is one thing that must hold before the turn is opened.
fn begin_turn(draft: &mut Draft, targets: &mut [Target], place: Place) -> Result<(), Reason> {
    let spec = draft.spec;
    is_safe(spec, targets, place)?;
    let removal = removal_of(spec, targets, place)?;
    no_setback(draft, targets, place, &removal)?;
    hooks::may_try_again(draft, &targets[place])?;
    if !removal.broken {
        turn::none_astray(draft, targets)?;
        preflight::evaluate(draft, targets, place, ANY_AGE)?;
    }
    drains::is_repeated_if_it_has_hooks(draft, &targets[place])?;
    let waits_on_this_pod = targets[place].is_stopped_by_hooks() && rollout::hooks::cannot_be_paid(draft);
    if (targets[place].outdated || rollout::hooks::at_work(draft)) && !waits_on_this_pod {
        before_rollout(draft, targets, place)?;
    }
    if removal.broken {
        return remove(draft, targets, place);
    }
    let passed = gates::evaluate(draft, targets, place)?;
    preflight::evaluate(draft, targets, place, PREFLIGHT_COUNTS_FOR)?;
    begin::earlier_attempts_have_ended(draft, &targets[place.set], place.slot)?;
    let prepares = !spec.steps_for(removal.cause).before.is_empty();
    if prepares || !removal.cause.answers().operator_removes {
        dry_run_has_passed(draft, &removal, &targets[place])?;
    }

    gates::report_warnings(draft, &passed);
    begin::open(draft, &mut targets[place.set], place.slot, &removal, passed.captured);
    if prepares {
        draft.plan_again();
        return Ok(());
    }
    remove(draft, targets, place)
}

/// During a stall, `beforeRollout` does not run over and over for a turn that won't begin.
fn before_rollout(draft: &mut Draft, targets: &[Target], place: Place) -> Result<(), Reason> {
    let rerun = rollout::hooks::rerun(draft);
    if rerun != Rerun::Now && targets[place].route() == Route::WithSteps {
        gates::evaluate(draft, targets, place)?;
    }
    match rerun {
        Rerun::Later(wait) => Err(wait),
        Rerun::Now | Rerun::IfGatesPass => rollout::hooks::before(draft, targets),
    }
}

/// Only a slot with a pod that has a cause is ever due, so the error is never seen.
fn removal_of(spec: &CompiledPolicy, targets: &[Target], place: Place) -> Result<PodRemoval, Reason> {
    let slot = &targets[place];
    let (Some(pod), Some(cause)) = (slot.pod, slot.cause()) else { return Err(unavailable(slot)) };
    let broken = slot.route() == Route::WithoutSteps;
    let by = method(spec, slot);
    let awaits_hooks = !slot.awaits_removal() && !spec.steps_for(cause).before.is_empty();
    let is_ahead =
        |other: &&Slot| other.ready() && (other.preparing() || (other.removal_open() && other.awaits_a_drainer()));
    let evictions_ahead = if by == Removal::Evict && awaits_hooks && slot.ready() {
        all_slots(targets).filter(is_ahead).count()
    } else {
        0
    };
    Ok(PodRemoval { pod: pod.clone(), by, cause, broken, evictions_ahead })
}

fn remove(draft: &mut Draft, targets: &mut [Target], place: Place) -> Result<(), Reason> {
    config::lets_go(draft, &targets[place])?;
    safety::may_remove(targets, place).map_err(Reason::PodUnavailable)?;
    let removal = removal_of(draft.spec, targets, place)?;
    no_setback(draft, targets, place, &removal)?;
    if !removal.broken {
        gates::note_skips(draft, removal.cause, &SkipScope::of_slot(&targets[place]), targets[place].skips_gates());
    }
    if !removal.cause.answers().operator_removes {
        return leave_to_the_drainer(draft, targets, place, &removal);
    }
    ask_once_more(draft, targets, place, &removal)?;
    begin::record_removal(draft, &mut targets[place.set], place.slot, &removal);
    draft.actions.push(Action::Remove(removal));
    Ok(())
}

fn ask_once_more(draft: &mut Draft, targets: &mut [Target], place: Place, removal: &PodRemoval) -> Result<(), Reason> {
    if removal.broken {
        return subject::has_just_been_probed(draft, targets, place);
    }
    if targets[place].cleared() { last_word::ask(draft, targets, place) } else { Ok(()) }
}

/// Grants the eviction, or renews that grant. One that is not upheld here is withdrawn: `[grants-are-short]`.
fn leave_to_the_drainer(
    draft: &mut Draft,
    targets: &mut [Target],
    place: Place,
    removal: &PodRemoval,
) -> Result<(), Reason> {
    let pod_uid = &removal.pod.uid;
    if grant::is_recent(draft, pod_uid) {
        grant::uphold(draft, pod_uid);
        return Ok(());
    }
    // The dry run comes last, since it would not stay fresh for as long as a gate may take.
    let answers = ask_once_more(draft, targets, place, removal)
        .and_then(|()| dry_run_has_passed(draft, removal, &targets[place]));
    match answers {
        Ok(()) => {
            begin::record_removal(draft, &mut targets[place.set], place.slot, removal);
            grant::give(draft, &targets[place], pod_uid);
            Ok(())
        }
        // It stands while the questions are out.
        Err(Reason::Checking { .. }) if grant::uphold(draft, pod_uid) => Ok(()),
        Err(wait) => Err(wait),
    }
}

/// An earlier try that was refused, or that failed a moment ago, holds the next one back.
fn no_setback(draft: &mut Draft, targets: &[Target], place: Place, removal: &PodRemoval) -> Result<(), Reason> {
    let Some(last_try) = draft.observations.removals.get(&removal.pod.uid) else { return Ok(()) };
    match &last_try.value {
        RemovalOutcome::Refused(refusal) => {
            // Only a dry run is repeated, so that a long wait writes nothing.
            draft.act_at(last_try.retry_at(LONGEST_PAUSE_AFTER_REFUSAL), Action::DryRunRemoval(removal.clone()));
            Err(match refusal.clone() {
                Refusal::Forbidden(access) => Reason::Forbidden(access),
                Refusal::Other(refusal) => {
                    let down = targets[place.set].downs();
                    Reason::DisruptionBudget { pod: removal.pod.name.clone(), refusal, down }
                }
            })
        }
        RemovalOutcome::Uncertain(_) => {
            let next_try_at = last_try.retry_at(LONGEST_PAUSE_AFTER_ERROR);
            draft.wake_at(next_try_at);
            if draft.now < next_try_at { Err(unavailable(&targets[place])) } else { Ok(()) }
        }
        RemovalOutcome::Removed | RemovalOutcome::Allowed | RemovalOutcome::Withdrawn => Ok(()),
    }
}

fn unavailable(slot: &Slot) -> Reason {
    Reason::PodUnavailable(Blocker::Unavailable(vec![slot.why_down()]))
}

/// No leader is asked to hand over for an eviction that would then be refused.
fn dry_run_has_passed(draft: &mut Draft, removal: &PodRemoval, slot: &Slot) -> Result<(), Reason> {
    if let Some(dry_run) = draft.observations.removals.get(&removal.pod.uid)
        && dry_run.value == RemovalOutcome::Allowed
        && draft.now.duration_since(dry_run.at) <= FRESH
    {
        return Ok(());
    }
    draft.actions.push(Action::DryRunRemoval(removal.clone()));
    Err(Reason::checking(slot))
}
