//! One slot, and the questions that the rules ask of it.

use std::sync::Arc;

use jiff::Timestamp;

use crate::api::{Cause, Turn};
use crate::model::PodView;
use crate::plan::reasons::{Absence, Down};
use crate::plan::turn::TurnState;
use crate::policy::CompiledPolicy;

/// A place that should hold one pod.
#[derive(Clone, Debug)]
pub struct Slot<'a> {
    pub name: String,
    pub pod: Option<&'a Arc<PodView>>,
    pub health: Health,
    /// Its pod does not run the update revision. That matters to the rollout; whether it must go is `cause`.
    pub outdated: bool,
    pub held_by: Option<HeldBy>,
    pub turn: Option<SlotTurn>,
    /// Of its role. Known only in its turn, or once the roles have been read.
    pub rank: usize,
    pub zone: Option<String>,
    /// When time alone will change its health, or let its unready pod go.
    pub changes_at: Option<Timestamp>,
    /// All that hold for its pod. The first is the one that it goes for.
    pub(super) causes: Vec<Cause>,
    pub(super) main_container: MainContainer,
}

/// What a slot holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Health {
    Empty,
    /// Its pod terminates, or was just removed.
    Leaving,
    /// Ready for `minReadySeconds`.
    Available,
    /// Ready, but not for that long yet.
    Ripening,
    /// It may be recovering.
    Unready,
    /// Outdated, unready for `brokenAfter`, and beyond help.
    Broken,
}

/// Whether the pod's main container serves, as far as a cause that takes unready pods needs to know.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum MainContainer {
    Ready,
    /// It may be back in a moment, and may still lead.
    JustFailed,
    Down,
}

/// What keeps a pod from being removed, whatever its cause: `[held-pods-stay]`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HeldBy {
    Partition,
    Annotation,
}

/// A slot's turn, as the rules see it.
#[derive(Clone, Copy, Debug)]
pub struct SlotTurn {
    pub state: TurnState,
    pub cause: Cause,
    /// The pod has passed all its steps for a cause that still holds, so only the safety rules are left to ask.
    pub cleared: bool,
    /// The turn's before-hooks have worked on the pod that the slot holds now.
    pub hooks_touched_it: bool,
    /// It is stuck and owes nothing, so a turn of its own replacement may take its place.
    pub makes_way: bool,
}

/// The way by which a pod that has a cause can go just now.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    /// Through roles, gates and before-hooks.
    WithSteps,
    /// Straight to its removal, since it serves nobody and can't answer.
    WithoutSteps,
    /// Not at all, until its health changes.
    Wait,
}

impl<'a> Slot<'a> {
    /// Brings the slot in line with its turn.
    pub fn follow(&mut self, turn: Option<&Turn>, spec: &CompiledPolicy) {
        let Some(turn) = turn else {
            self.turn = None;
            self.rank = 0;
            return;
        };
        let state = TurnState::of(turn, self, spec);
        let hooks_touched_it = self.occupant().is_some_and(|pod| turn.ran_before_hooks_on(&pod.uid));
        self.turn = Some(SlotTurn { state, cause: turn.cause, cleared: false, hooks_touched_it, makes_way: false });
        self.rank = spec.rank(turn.role.as_deref());
        // A pod that went for being broken, and has recovered since, has passed no gate.
        if state == TurnState::Removing && !turn.broken && self.has_cause(turn.cause) {
            self.clear();
        }
        // Its own hook may be why it is unready.
        if self.preparing() && self.broken() && !self.can_answer() {
            self.health = Health::Unready;
        }
    }

    /// Notes that its turn has passed all its steps.
    pub fn clear(&mut self) {
        if let Some(turn) = &mut self.turn {
            turn.cleared = true;
        }
    }

    /// Notes that its turn may be taken over.
    pub fn make_way(&mut self) {
        if let Some(turn) = &mut self.turn {
            turn.makes_way = true;
        }
    }

    /// No turn stands in the way of a new one.
    pub fn free(&self) -> bool {
        self.turn.is_none_or(|turn| turn.makes_way)
    }

    /// Its pod, unless that is on its way out.
    pub fn occupant(&self) -> Option<&'a Arc<PodView>> {
        self.pod.filter(|_| self.health != Health::Leaving)
    }

    pub fn available(&self) -> bool {
        self.health == Health::Available
    }

    pub fn ready(&self) -> bool {
        matches!(self.health, Health::Available | Health::Ripening)
    }

    pub fn broken(&self) -> bool {
        self.health == Health::Broken
    }

    pub fn held(&self) -> bool {
        self.held_by.is_some()
    }

    /// It holds a pod of the update revision.
    pub fn updated(&self) -> bool {
        self.occupant().is_some() && !self.outdated
    }

    /// It holds a pod that the rollout has yet to remove.
    pub fn needs_update(&self) -> bool {
        self.occupant().is_some() && self.outdated
    }

    /// It counts against the budget.
    pub fn down(&self) -> bool {
        !self.available() || self.busy()
    }

    /// It is out of service, or about to be. A turn that only waits for a hook is not.
    pub fn absent(&self) -> bool {
        !self.available() || self.removal_open()
    }

    /// A slot of unknown zone is a zone of its own.
    pub fn zone_name(&self) -> &str {
        self.zone.as_deref().unwrap_or(&self.name)
    }

    /// Why its pod must go. A turn keeps the cause that it began for, as long as that holds.
    pub fn cause(&self) -> Option<Cause> {
        let of_its_turn = self.turn.filter(|turn| self.awaits_removal() && self.has_cause(turn.cause));
        of_its_turn.map(|turn| turn.cause).or(self.causes.first().copied())
    }

    pub fn has_cause(&self, cause: Cause) -> bool {
        self.causes.contains(&cause)
    }

    /// It holds a pod that must go, for whatever cause.
    pub fn needs_removal(&self) -> bool {
        !self.causes.is_empty()
    }

    /// Its pod must go, and need not wait for the rollout's schedule.
    pub fn unscheduled(&self) -> bool {
        self.cause().is_some_and(|cause| !cause.answers().scheduled)
    }

    pub fn skips_gates(&self) -> bool {
        self.cause().zip(self.pod).is_some_and(|(cause, pod)| cause.skips_gates(pod))
    }

    fn goes_unready(&self) -> bool {
        !self.held() && self.cause().is_some_and(|cause| cause.answers().takes_unready_pods)
    }

    /// Its pod can be asked for its role. One whose sidecar fails can, but is asked only if it is about to go.
    pub fn can_answer(&self) -> bool {
        self.ready() || (self.goes_unready() && self.main_container == MainContainer::Ready)
    }

    /// How its pod can go, if that must.
    pub fn route(&self) -> Route {
        if self.can_answer() || self.prepared() {
            return Route::WithSteps;
        }
        if self.goes_unready() && self.main_container == MainContainer::JustFailed {
            return Route::Wait;
        }
        let is_down = self.goes_unready() && self.main_container == MainContainer::Down;
        let down_for_good = is_down && !self.preparing() && !self.unready_by_its_hooks();
        if self.broken() || down_for_good { Route::WithoutSteps } else { Route::Wait }
    }

    /// Its pod would go without steps for being unready, but a hook such as a drain may be why it is.
    pub fn unready_by_its_hooks(&self) -> bool {
        let touched = self.turn.is_some_and(|turn| turn.hooks_touched_it);
        touched && self.goes_unready() && !self.can_answer() && self.pod.is_some_and(|pod| pod.running)
    }

    /// Its pod goes for being broken, and so need not wait in line: `[fix-reaches-broken-pods]`.
    pub fn goes_as_broken(&self) -> bool {
        self.broken() && self.route() == Route::WithoutSteps
    }

    /// Its pod serves nobody, and its owner has asked that nothing hold it back.
    pub fn waives_budget(&self) -> bool {
        self.skips_gates() && self.route() == Route::WithoutSteps
    }

    fn state(&self) -> Option<TurnState> {
        self.turn.map(|turn| turn.state)
    }

    /// It has a turn.
    pub fn busy(&self) -> bool {
        self.turn.is_some()
    }

    /// It has a turn that has not been given up. A fix for that turn's failed replacement is part of it.
    pub fn turn_has_begun(&self) -> bool {
        self.state().is_some_and(|state| state != TurnState::CleaningUp)
    }

    /// Its before-hooks are running, or are through.
    pub fn preparing(&self) -> bool {
        matches!(self.state(), Some(TurnState::Preparing | TurnState::Prepared))
    }

    /// Its before-hooks are through, and it has gained no role by them.
    pub fn prepared(&self) -> bool {
        self.preparing() && self.cleared()
    }

    /// The removal of its pod is on record, and may land at any moment.
    pub fn removal_open(&self) -> bool {
        self.state() == Some(TurnState::Removing)
    }

    /// Its turn is about the pod that it holds now.
    pub fn awaits_removal(&self) -> bool {
        self.preparing() || self.removal_open()
    }

    pub fn cleared(&self) -> bool {
        self.turn.is_some_and(|turn| turn.cleared)
    }

    /// For messages.
    pub fn why_down(&self) -> Down {
        Down { slot: self.name.clone(), absence: self.absence() }
    }

    fn absence(&self) -> Absence {
        let Some(pod) = self.pod else { return Absence::Missing };
        let waits = self.route() == Route::Wait && !self.awaits_removal();
        match (self.health, &pod.trouble) {
            (Health::Leaving, _) => Absence::Terminating(pod.finalizers.to_vec()),
            (Health::Available, _) => Absence::InTurn,
            (Health::Ripening, _) => Absence::Ripening,
            _ if waits && self.goes_unready() && !self.unready_by_its_hooks() => Absence::JustFailed,
            (_, Some(trouble)) => Absence::Trouble(trouble.to_string()),
            _ if waits && !self.busy() && self.outdated && self.changes_at.is_none() => Absence::LeftAlone,
            _ => Absence::Unready,
        }
    }
}
