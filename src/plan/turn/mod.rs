//! A pod's turn: from its first hook until its replacement is available and its last hook has run.
//!
//! A turn is stored in the policy's status before it is acted on (`[status-before-action]`), and has a cause. Its
//! [`TurnState`] is derived from what is stored. One function for each state says what comes [`Next`]: those in
//! `before` while the pod is there, and those in `after` once it has gone or the turn was given up. A
//! [`Transition`] is the only way to change it. `begin` opens turns and puts their removals on record,
//! once they have had the `last_word`. A drain's removal is a `grant`, and a scale-down ends in a `departure`.

mod after;
mod before;
pub mod begin;
mod departure;
pub mod grant;
pub mod last_word;
mod state;
mod transition;

use jiff::SignedDuration;

use super::reasons::{Absence, Blocker, Down, OwnTurn};
use super::slots::{Place, all_slots};
use super::steps::hooks::HookScope;
use super::{Action, Draft, Reason, RemovalOutcome, Slot, Target};
use crate::api::{Cause, Turn};
use crate::backoff::after;
pub use before::removal_may_land;
pub use state::TurnState;
pub use transition::Transition;

/// No watch tells a policy of pods that have no set.
const LOOK_FOR_ORPHANS_EVERY: SignedDuration = SignedDuration::from_secs(2);

/// How far the policy still stands behind its turns.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PolicyState {
    /// Pods may go.
    Active,
    /// Only drainers may take pods. Those that went get their after-hooks.
    Paused,
    /// No pod goes, but those that went get their after-hooks.
    Suspended,
    /// The same, since it no longer manages. Of the rollout's hooks, only clean-up runs.
    Retired,
    /// It is being deleted. Only clean-up runs.
    Leaving,
    /// Its spec is invalid. Clean-up runs, and the other hooks wait until they can be read.
    Invalid,
}

impl PolicyState {
    /// Whether a pod may go for this cause.
    pub fn lets_go(self, cause: Option<Cause>) -> bool {
        match self {
            Self::Active => true,
            Self::Paused => cause.is_some_and(|cause| !cause.answers().can_be_held),
            Self::Suspended | Self::Retired | Self::Leaving | Self::Invalid => false,
        }
    }
}

/// What the function of a state knows of its turn.
struct Context<'c> {
    policy_state: PolicyState,
    place: Place,
    target: &'c Target<'c>,
    slot: &'c Slot<'c>,
    hooks: &'c HookScope<'c>,
}

/// What the function of a state has decided.
enum Next {
    /// The turn stays as it is until a later plan.
    Wait,
    /// The same, but only the safety rules and the last questions are left between its pod and the removal.
    Cleared,
    /// The same, but a turn of its replacement may take its place.
    MakesWay,
    /// The same, but it is as good as over. The next turn of its pod takes its place.
    Rests,
    /// It moves to another state, which is asked at once.
    Move(Transition<'static>),
    Over,
}

/// Takes each stored turn as far as it can go now, and brings its slot in line.
pub fn advance(draft: &mut Draft, targets: &mut [Target], policy_state: PolicyState) {
    let mut open: Vec<Turn> = Vec::new();
    for mut turn in std::mem::take(&mut draft.status.turns) {
        if awaits_its_set(draft, targets, &turn) {
            draft.wake_at(after(draft.now, LOOK_FOR_ORPHANS_EVERY));
            open.push(turn);
            continue;
        }
        let place = place_of(draft, targets, &turn);
        if let Some(place) = place {
            turn.apply(Transition::NewSet { uid: &targets[place.set].set.uid }, draft.now);
            if becomes_a_drain(draft, &targets[place], &turn) {
                turn.apply(Transition::BecomeDrain, draft.now);
            }
        }
        let next = run(draft, targets, place, &mut turn, policy_state);
        let goes_on = !matches!(next, Next::Over);
        if let Some(place) = place {
            targets[place].follow(goes_on.then_some(&turn), draft.spec);
            match next {
                Next::Cleared => targets[place].clear(),
                Next::MakesWay => targets[place].make_way(),
                Next::Rests => targets[place].rest(),
                Next::Wait | Next::Move(_) | Next::Over => {}
            }
        }
        if goes_on {
            open.push(turn);
        }
    }
    draft.status.turns = open;
}

/// A turn that lacks some step of a drain is given up instead, and the drain begins anew: `[drainer-removes]`.
fn becomes_a_drain(draft: &Draft, slot: &Slot, turn: &Turn) -> bool {
    let has_its_steps = draft.spec.steps_for(turn.cause) == draft.spec.steps_for(Cause::Drain);
    slot.awaits_a_drainer() && slot.awaits_removal() && has_its_steps
}

/// Asks state after state, until one of them has no move to make.
fn run(
    draft: &mut Draft,
    targets: &[Target],
    place: Option<Place>,
    turn: &mut Turn,
    policy_state: PolicyState,
) -> Next {
    let hooks = HookScope::of_turn(targets, place, turn);
    let Some(place) = place else { return without_a_slot(draft, &hooks, turn) };
    let context = Context { policy_state, place, target: &targets[place.set], slot: &targets[place], hooks: &hooks };
    loop {
        let next = match TurnState::of(turn, context.slot, draft.spec) {
            TurnState::Preparing => before::preparing(draft, &context, turn),
            TurnState::Prepared => before::prepared(draft, &context, turn),
            TurnState::Removing => before::removing(draft, &context, turn),
            TurnState::Replacing if !turn.cause.answers().expects_replacement => {
                departure::ending(draft, &context, turn)
            }
            TurnState::Replacing => after::replacing(draft, &context, turn),
            TurnState::CleaningUp => after::cleaning_up(draft, &context, turn),
        };
        match next {
            Next::Move(transition) => turn.apply(transition, draft.now),
            settled => return settled,
        }
    }
}

/// The slot may come back, and must then find no turn that goes on past its own clean-up.
fn without_a_slot(draft: &mut Draft, hooks: &HookScope, turn: &mut Turn) -> Next {
    let mut departing = hooks.targets.iter().flat_map(|target| &target.departing);
    let pod_stays = departing.any(|pod| pod.uid == turn.pod_uid && !pod.terminating);
    if pod_stays && turn.removal_is_on_record() && !before::has_lapsed(draft, turn) {
        return Next::Wait;
    }
    if pod_stays && !turn.is_given_up() {
        turn.apply(Transition::GiveUp, draft.now);
    }
    after::pay(draft, hooks, turn)
}

/// Whether the turn's pods are between two sets of one name, so that their slots say nothing:
/// `[turns-follow-their-pod]`.
fn awaits_its_set(draft: &Draft, targets: &[Target], turn: &Turn) -> bool {
    let policy = &draft.snapshot.policy;
    let name = policy.set_of(turn);
    let has_pods = draft.snapshot.sets_with_pods.iter().any(|set| set == name);
    let waits = match targets.iter().map(|target| target.set).find(|set| set.name == name) {
        Some(set) if !set.deleting => set.uid != turn.set_uid && !set.observed(),
        _ => has_pods,
    };
    waits && !policy.deleting
}

/// `None` if its slot is gone.
fn place_of(draft: &Draft, targets: &[Target], turn: &Turn) -> Option<Place> {
    let name = draft.snapshot.policy.set_of(turn);
    let set = targets.iter().position(|target| target.set.name == name)?;
    let slot = targets[set].slots.iter().position(|slot| slot.name == turn.slot)?;
    Some(Place { set, slot })
}

/// Where the status has the turn of this slot.
fn position_of(draft: &Draft, target: &Target, index: usize) -> Option<usize> {
    let slot = &target.slots[index].name;
    draft.status.turns.iter().position(|turn| turn.set_uid == target.set.uid && turn.slot == *slot)
}

/// No budget counts a turn that has no slot among the policy's sets, so no other begins until it is over.
pub fn none_astray(draft: &Draft, targets: &[Target]) -> Result<(), Reason> {
    match draft.status.turns.iter().find(|turn| place_of(draft, targets, turn).is_none()) {
        Some(turn) => Err(Reason::PodUnavailable(Blocker::Astray { slot: turn.slot.clone() })),
        None => Ok(()),
    }
}

/// A removal that is on record, and that this plan does not send, keeps its slot until it can't land any more.
pub fn give_up_unsent_removals(draft: &mut Draft, targets: &[Target]) {
    let mut open: Vec<Turn> = Vec::new();
    for mut turn in std::mem::take(&mut draft.status.turns) {
        let on_record = place_of(draft, targets, &turn).is_some_and(|place| targets[place].removal_open());
        let sends = |action: &Action| matches!(action, Action::Remove(removal) if removal.pod.uid == turn.pod_uid);
        if on_record && !draft.actions.iter().any(sends) && before::has_lapsed(draft, &turn) {
            // This plan still counted the slot as taken.
            draft.plan_again();
            turn.apply(Transition::GiveUp, draft.now);
            if turn.is_given_up() && turn.hooks.is_empty() {
                continue;
            }
        }
        open.push(turn);
    }
    draft.status.turns = open;
}

/// The reason `Replacing`, while there is a turn. Other unavailable slots follow: they may be why a pod is not back.
pub fn replacing_reason(draft: &Draft, targets: &[Target]) -> Option<Reason> {
    let mut own: Vec<OwnTurn> = Vec::new();
    let mut others: Vec<Down> = Vec::new();
    for slot in all_slots(targets) {
        match slot.turn.filter(|_| slot.busy()) {
            Some(turn) => own.push(OwnTurn { cause: turn.cause, down: why_in_turn(draft, slot) }),
            None if slot.down() => others.push(slot.why_down()),
            None => {}
        }
    }
    (!own.is_empty()).then_some(Reason::Replacing { own, others })
}

fn why_in_turn(draft: &Draft, slot: &Slot) -> Down {
    match slot.pod.and_then(|pod| draft.observations.removal(&pod.uid)) {
        Some(RemovalOutcome::Uncertain(error)) if slot.removal_open() => {
            Down { slot: slot.name.clone(), absence: Absence::RemovalFailed(error.clone()) }
        }
        _ => slot.why_down(),
    }
}
