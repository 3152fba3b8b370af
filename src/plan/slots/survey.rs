//! Judges the pod in a slot: its health, and whether it must go.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::slot::{Health, HeldBy, MainContainer, Slot};
use crate::api::{Cause, Turn};
use crate::backoff::after;
use crate::model::{PodView, SetView};
use crate::plan::{Observations, RemovalOutcome};
use crate::policy::CompiledPolicy;

/// What all the slots of one set are judged by.
pub struct Survey<'s> {
    pub set: &'s SetView,
    pub spec: &'s CompiledPolicy,
    pub observations: &'s Observations,
    pub min_ready: SignedDuration,
    pub now: Timestamp,
}

impl Survey<'_> {
    /// The slot at `index`, counted from the set's lowest.
    pub fn slot<'a>(&self, index: usize, name: String, pod: Option<&'a Arc<PodView>>, turn: Option<&Turn>) -> Slot<'a> {
        let mut slot = Slot {
            name,
            pod,
            health: Health::Empty,
            outdated: pod.is_some_and(|pod| pod.is_outdated(self.set)),
            held_by: (index < self.spec.partition).then_some(HeldBy::Partition),
            turn: None,
            rank: 0,
            zone: None,
            changes_at: None,
            causes: Vec::new(),
            main_container: MainContainer::Down,
        };
        match pod {
            Some(pod) if self.is_leaving(pod) => slot.health = Health::Leaving,
            Some(pod) => self.judge(&mut slot, pod, turn),
            None => {}
        }
        slot.follow(turn, self.spec);
        slot
    }

    fn is_leaving(&self, pod: &PodView) -> bool {
        pod.terminating || self.observations.removal(&pod.uid) == Some(&RemovalOutcome::Removed)
    }

    fn judge(&self, slot: &mut Slot, pod: &PodView, turn: Option<&Turn>) {
        slot.causes = Cause::all_for(pod, self.set, self.spec);
        // A turn whose cause the CRD would drop could not be resumed by another process.
        if self.observations.refused_status.is_some() {
            slot.causes.retain(Cause::is_default);
        }
        if pod.hold.is_some() {
            slot.held_by.get_or_insert(HeldBy::Annotation);
        }
        if pod.ready {
            slot.main_container = MainContainer::Ready;
            slot.changes_at = self.end_of(pod.ready_changed, self.min_ready);
            slot.health = if slot.changes_at.is_none() { Health::Available } else { Health::Ripening };
            return;
        }
        slot.health = Health::Unready;
        let down_at = self.end_of(self.observations.sightings.down_since(pod), self.spec.broken_after);
        if pod.main_container_ready(self.set) {
            slot.main_container = MainContainer::Ready;
        } else if down_at.is_some() && self.has_a_guard_to_lose(slot, pod) {
            slot.main_container = MainContainer::JustFailed;
            slot.changes_at = down_at;
        }
        // No hook is to blame for a sidecar.
        let blamed_turn = turn.filter(|turn| !turn.removal_is_on_record() && !slot.can_answer());
        let in_its_before_hooks = blamed_turn.is_some_and(|turn| turn.is_preparing(&pod.uid));
        if slot.outdated && self.is_beyond_help(pod, turn, blamed_turn.is_some()) && !in_its_before_hooks {
            match self.end_of(pod.ready_changed, self.spec.broken_after) {
                Some(broken_at) => slot.changes_at = Some(broken_at),
                None => slot.health = Health::Broken,
            }
        }
    }

    /// A probe that fails for a moment must not let a leader go past its gates, its hand-over or the budget.
    fn has_a_guard_to_lose(&self, slot: &Slot, pod: &PodView) -> bool {
        if !slot.cause().is_some_and(|cause| cause.answers().takes_unready_pods) {
            return false;
        }
        if slot.skips_gates() {
            return self.observations.sightings.was_waived_while_serving(pod);
        }
        !self.spec.gates.is_empty() || !self.spec.hooks.before_pod.is_empty()
    }

    /// Any other unready pod may be replaying its log, or copying its data.
    fn is_beyond_help(&self, pod: &PodView, turn: Option<&Turn>, hooks_may_be_why: bool) -> bool {
        pod.trouble.is_some()
            || (self.spec.replace_unready && !hooks_may_be_why)
            || turn.is_some_and(|turn| self.is_failed_replacement(pod, turn))
    }

    /// An open turn is not proof enough: the pod may have served while the operator was down. Its own times tell.
    fn is_failed_replacement(&self, pod: &PodView, turn: &Turn) -> bool {
        const FIRST_REPORT: SignedDuration = SignedDuration::from_secs(2);
        let is_replacement = pod.uid != turn.pod_uid || turn.repeated;
        let seen_ready_at = turn.ready_at.map(|time| time.0);
        let could_be_ready_since = seen_ready_at.max(pod.started).unwrap_or(pod.ready_changed);
        let longest_spell = pod.ready_changed.duration_since(could_be_ready_since);
        is_replacement && longest_spell <= self.min_ready.max(FIRST_REPORT)
    }

    /// The end of a span that has not yet passed. A pod's times are cut to seconds, so a full span takes one more.
    fn end_of(&self, start: Timestamp, span: SignedDuration) -> Option<Timestamp> {
        let end = after(start, span + SignedDuration::from_secs(1));
        (!span.is_zero() && self.now < end).then_some(end)
    }
}
