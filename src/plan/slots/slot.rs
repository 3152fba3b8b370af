//! One slot, and the questions that the rules ask of it.

use std::sync::Arc;

use jiff::Timestamp;

use super::symptoms::{Symptoms, Trouble};
use crate::api::{Cause, Turn};
use crate::model::PodView;
use crate::plan::turn::TurnState;
use crate::policy::{CompiledPolicy, TurnSteps};

/// A place that should hold one pod.
#[derive(Clone, Debug)]
pub struct Slot<'a> {
    pub name: String,
    pub pod: Option<&'a Arc<PodView>>,
    pub health: Health,
    pub symptoms: Symptoms,
    /// Its pod does not run the update revision, or is stale. That matters to the rollout; whether it must go is `cause`.
    pub outdated: bool,
    /// The ConfigMaps and Secrets whose present content its pod may lack.
    pub stale: Vec<String>,
    /// It has a revision or content that a rollout led to, and that has since been given up.
    pub abandoned: bool,
    /// All that its pod lacks is content from before its own.
    pub content_is_back: bool,
    /// Hooks of ours have made its pod unready: `[drained-pods-stay-ours]`.
    pub left_unready: bool,
    /// Its pod is the replacement of our own turn, and has never been available.
    pub failed_replacement: bool,
    /// Its pod is unready, and only a role's probe can tell whether it still serves.
    pub may_have_a_role: bool,
    /// A scale-down has dropped it, and the policy keeps it as a member until its hooks are through.
    pub departing: Option<Departing>,
    /// Its pod has started without a turn, and still needs hooks for that.
    pub arriving: Option<Arriving>,
    /// Its pod would go for this, if the installed CRD could store that.
    pub unstorable_cause: Option<Cause>,
    /// It is an empty slot of a DaemonSet. Those are known only by their number, so it may be another node's.
    pub(super) may_be_elsewhere: bool,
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

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Departing {
    Member,
    /// `beforeScaleDown` has begun.
    Leaving,
    /// `beforeScaleDown` is through, so the pod may have left its cluster.
    Decommissioned,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Arriving {
    InProgress,
    /// One of those hooks fails.
    Stuck,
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
    /// A container is in trouble, but the pod may be serving, and may lead.
    Impaired,
    /// It may be recovering.
    Unready,
    /// Outdated, and beyond help.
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
    /// Its set's `ondelete.dev/hold-reload`, which holds only a pod that has no other cause than `Config`.
    Reload,
}

/// A slot's turn, as the rules see it.
#[derive(Clone, Copy, Debug)]
pub struct SlotTurn {
    pub state: TurnState,
    pub cause: Cause,
    /// The pod has passed all its steps for a cause that still holds, so only the safety rules and the last
    /// questions are left to ask.
    pub cleared: bool,
    /// The pod that has left was broken.
    pub broken: bool,
    /// It has taken the place of a turn that made way.
    pub took_over: bool,
    /// It is stuck on its replacement, which must go too. A turn of that pod may take its place.
    pub makes_way: bool,
    /// It was given up, and owes nothing that it can pay. It is kept only for what the pod's next turn must know.
    pub rests: bool,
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
    pub(super) fn empty(name: String) -> Self {
        Self {
            name,
            pod: None,
            health: Health::Empty,
            symptoms: Symptoms::default(),
            outdated: false,
            stale: Vec::new(),
            abandoned: false,
            content_is_back: false,
            left_unready: false,
            failed_replacement: false,
            may_have_a_role: false,
            departing: None,
            arriving: None,
            unstorable_cause: None,
            may_be_elsewhere: false,
            held_by: None,
            turn: None,
            rank: 0,
            zone: None,
            changes_at: None,
            causes: Vec::new(),
            main_container: MainContainer::Down,
        }
    }

    pub(super) fn note_change(&mut self, moment: Option<Timestamp>) {
        self.changes_at = self.changes_at.into_iter().chain(moment).min();
    }

    /// Brings the slot in line with its turn.
    pub fn follow(&mut self, turn: Option<&Turn>, spec: &CompiledPolicy) {
        let role = turn.filter(|_| !self.may_be_elsewhere).and_then(|turn| turn.role.as_deref());
        self.rank = spec.rank(role);
        self.turn = turn.map(|turn| SlotTurn {
            state: TurnState::of(turn, self, spec),
            cause: turn.cause,
            cleared: false,
            broken: turn.broken,
            took_over: turn.repeated,
            makes_way: false,
            rests: false,
        });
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

    /// Notes that its turn only keeps a record.
    pub fn rest(&mut self) {
        if let Some(turn) = &mut self.turn {
            turn.rests = true;
        }
    }

    /// No turn stands in the way of a new one.
    pub fn free(&self) -> bool {
        self.turn.is_none_or(|turn| turn.makes_way || turn.rests)
    }

    pub fn makes_way(&self) -> bool {
        self.turn.is_some_and(|turn| turn.makes_way)
    }

    /// Its pod must go, and is the replacement of a turn that never ended.
    pub fn goes_again(&self) -> bool {
        self.turn.is_some_and(|turn| turn.makes_way || (turn.took_over && self.awaits_removal()))
    }

    /// An earlier turn has left it half-way, so it goes before the pods that are whole.
    pub fn unfinished(&self) -> bool {
        self.left_unready || self.makes_way() || self.arriving == Some(Arriving::Stuck)
    }

    /// It does not wait behind a pod of the rollout that is held back.
    pub fn out_of_line(&self) -> bool {
        self.unscheduled() || self.impaired() || self.left_unready || self.goes_again()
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

    /// Kubernetes calls its pod not Ready. An impaired pod may be Ready between two crashes.
    pub fn has_unready_pod(&self) -> bool {
        self.pod.is_some_and(|pod| !pod.ready)
    }

    pub fn broken(&self) -> bool {
        self.health == Health::Broken
    }

    pub fn impaired(&self) -> bool {
        self.health == Health::Impaired
    }

    /// It holds a pod of the update revision that fails.
    pub fn fails_on_the_update(&self) -> bool {
        self.updated() && !self.available() && (self.symptoms.fails || self.symptoms.never_starts)
    }

    pub fn held(&self) -> bool {
        self.held_by.is_some()
    }

    /// It holds a pod of the update revision that is not stale.
    pub fn updated(&self) -> bool {
        self.occupant().is_some() && !self.outdated && self.stays()
    }

    /// It is within the set's replicas.
    pub fn stays(&self) -> bool {
        self.departing.is_none()
    }

    pub fn decommissioned(&self) -> bool {
        self.departing == Some(Departing::Decommissioned)
    }

    /// Its cluster may no longer count on it, however well its pod looks.
    pub fn has_begun_to_leave(&self) -> bool {
        matches!(self.departing, Some(Departing::Leaving | Departing::Decommissioned))
    }

    /// It is departing, and its pod has gone or is on its way.
    pub fn has_departed(&self) -> bool {
        !self.stays() && self.occupant().is_none()
    }

    /// A drainer waits for its pod, so nobody else may remove that: `[drainer-removes]`.
    pub fn awaits_a_drainer(&self) -> bool {
        self.has_cause(Cause::Drain)
    }

    /// It holds a pod that the rollout has yet to remove.
    pub fn needs_update(&self) -> bool {
        self.occupant().is_some() && self.outdated
    }

    /// It counts against the budget.
    pub fn down(&self) -> bool {
        !self.available() || self.busy() || self.arriving.is_some() || self.has_begun_to_leave()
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
        if self.awaits_a_drainer() {
            return Some(Cause::Drain);
        }
        let of_its_turn = self.turn.filter(|turn| self.awaits_removal() && self.has_cause(turn.cause));
        of_its_turn.map(|turn| turn.cause).or(self.causes.first().copied())
    }

    /// The gates and hooks for that cause.
    pub fn steps<'s>(&self, spec: &'s CompiledPolicy) -> &'s TurnSteps {
        spec.steps_for(self.cause().unwrap_or_default())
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
        self.has_cause(Cause::Requested)
            && self.cause().zip(self.pod).is_some_and(|(cause, pod)| cause.skips_gates(pod))
    }

    pub(super) fn goes_unready(&self) -> bool {
        !self.held() && self.cause().is_some_and(|cause| cause.answers().takes_unready_pods)
    }

    /// Its pod can be asked for its role. One that is merely unready is asked only if it is about to go.
    pub fn can_answer(&self) -> bool {
        let is_about_to_go = self.goes_unready() || self.left_unready || self.preparing();
        let serves = self.ready() || self.impaired() || (is_about_to_go && self.main_container == MainContainer::Ready);
        serves && !self.decommissioned()
    }

    /// How its pod can go, if that must.
    pub fn route(&self) -> Route {
        let has_earned_its_grant = self.cleared() && self.awaits_a_drainer();
        if self.can_answer() || self.prepared() || has_earned_its_grant || self.left_unready {
            return Route::WithSteps;
        }
        let has_just_failed = self.goes_unready() && self.main_container == MainContainer::JustFailed;
        // A member that is down must still be taken out of its cluster: `[departing-pods-are-members]`.
        if self.has_cause(Cause::ScaleDown) && (!has_just_failed || self.awaits_removal() || self.decommissioned()) {
            return Route::WithSteps;
        }
        if has_just_failed {
            return Route::Wait;
        }
        // This may be the start that succeeds.
        let is_beyond_help = self.broken() && self.symptoms.main_trouble != Trouble::Restarted;
        let is_down = self.goes_unready() && self.main_container == MainContainer::Down && !self.preparing();
        if is_beyond_help || is_down { Route::WithoutSteps } else { Route::Wait }
    }

    /// Hooks of ours have taken its main container out of service, so gates may fail for that very reason.
    pub fn is_stopped_by_hooks(&self) -> bool {
        (self.left_unready && !self.symptoms.main_ready) || self.decommissioned()
    }

    /// Its main container is in trouble, and it is no guess which one that is.
    pub fn is_known_to_be_down(&self) -> bool {
        self.symptoms.main_named && self.symptoms.main_trouble == Trouble::Down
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

    /// It has a turn that is under way.
    pub fn busy(&self) -> bool {
        self.turn.is_some_and(|turn| !turn.rests)
    }

    /// Its turn can go on without another.
    pub fn moves_on(&self) -> bool {
        self.busy() && !self.makes_way()
    }

    /// It has a turn that has not been given up. A fix for that turn's failed replacement is part of it.
    pub fn turn_has_begun(&self) -> bool {
        self.state().is_some_and(|state| state != TurnState::CleaningUp)
    }

    /// Its before-hooks are running, or are through.
    pub fn preparing(&self) -> bool {
        matches!(self.state(), Some(TurnState::Preparing | TurnState::Prepared))
    }

    /// Its before-hooks are through.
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

    /// Its pod may still be serving, though it has been told to go.
    pub fn is_on_its_way_out(&self) -> bool {
        let went_in_a_turn = self.turn.is_some_and(|turn| !turn.broken);
        self.health == Health::Leaving && (went_in_a_turn || self.symptoms.main_ready)
    }

    pub fn cleared(&self) -> bool {
        self.turn.is_some_and(|turn| turn.cleared)
    }
}
