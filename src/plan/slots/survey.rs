//! Judges the pod in a slot: its health, and whether it must go. This is the table of `[unready-pods]`.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::slot::{Departing, Health, HeldBy, MainContainer, Slot};
use super::symptoms::{Symptoms, Trouble};
use crate::api::{Cause, Departure, DepartureStage, Mode, SetConfig, SetKind, Turn};
use crate::backoff::after;
use crate::model::{PodView, SetView};
use crate::plan::steps::subject;
use crate::plan::{Observations, RemovalOutcome, config};
use crate::policy::CompiledPolicy;

/// What all the slots of one set are judged by.
pub struct Survey<'s> {
    pub set: &'s SetView,
    /// The policy names or selects the set. If not, it only finishes its turns there.
    pub selected: bool,
    pub spec: &'s CompiledPolicy,
    pub observations: &'s Observations,
    pub min_ready: SignedDuration,
    /// The revision that its pods ran before the first of the rollouts since, if that is known.
    pub settled_revision: Option<&'s str>,
    /// The UIDs of the pods that a drainer waits for.
    pub drains: Vec<&'s str>,
    /// Its record, if the policy covers `Config`.
    pub config: Option<&'s SetConfig>,
    pub now: Timestamp,
}

impl<'s> Survey<'s> {
    pub fn new(set: &'s SetView, spec: &'s CompiledPolicy, observations: &'s Observations, now: Timestamp) -> Self {
        let min_ready = SignedDuration::from_secs(set.min_ready_seconds).max(spec.min_ready);
        Self {
            set,
            selected: true,
            spec,
            observations,
            min_ready,
            settled_revision: None,
            drains: Vec::new(),
            config: None,
            now,
        }
    }

    /// The slot at `index`, counted from the set's lowest.
    pub fn slot<'a>(&self, index: usize, name: String, pod: Option<&'a Arc<PodView>>, turn: Option<&Turn>) -> Slot<'a> {
        let mut slot = Slot::empty(name);
        slot.pod = pod;
        slot.stale = pod.zip(self.config).map(|(pod, record)| config::stale_resources(pod, record)).unwrap_or_default();
        slot.outdated = pod.is_some_and(|pod| pod.is_outdated(self.set)) || !slot.stale.is_empty();
        slot.held_by = (index < self.spec.partition).then_some(HeldBy::Partition);
        self.fill(slot, turn)
    }

    /// The slot of a member that a scale-down has dropped. Its revision no longer matters.
    pub fn departing_slot<'a>(
        &self,
        departure: &Departure,
        pod: Option<&'a Arc<PodView>>,
        turn: Option<&Turn>,
    ) -> Slot<'a> {
        let mut slot = Slot::empty(departure.slot.clone());
        slot.pod = pod;
        slot.departing = Some(match departure.stage {
            Some(DepartureStage::Begun) => Departing::Leaving,
            Some(DepartureStage::Finished) if !departure.done.is_empty() => Departing::Decommissioned,
            Some(DepartureStage::Finished) | None => Departing::Member,
        });
        self.fill(slot, turn)
    }

    fn fill<'a>(&self, mut slot: Slot<'a>, turn: Option<&Turn>) -> Slot<'a> {
        match slot.pod {
            Some(pod) if self.is_leaving(pod) => {
                slot.health = Health::Leaving;
                slot.symptoms.main_ready = pod.main_container_ready(self.set, self.spec.container.as_deref());
            }
            Some(pod) => self.judge(&mut slot, pod, turn),
            None => slot.may_be_elsewhere = self.set.kind == SetKind::DaemonSet,
        }
        slot.follow(turn, self.spec);
        slot
    }

    fn is_leaving(&self, pod: &PodView) -> bool {
        pod.terminating || self.observations.removal(&pod.uid) == Some(&RemovalOutcome::Removed)
    }

    fn judge(&self, slot: &mut Slot, pod: &PodView, turn: Option<&Turn>) {
        (slot.symptoms, slot.changes_at) = Symptoms::of(pod, self);
        slot.abandoned = slot.outdated && self.has_what_was_given_up(pod);
        let record_if_stale = self.config.filter(|_| !slot.stale.is_empty());
        slot.content_is_back = record_if_stale.is_some_and(|record| config::lacks_only_earlier_content(pod, record));
        slot.causes = self.causes(slot, pod);
        if pod.hold.is_some() {
            slot.held_by.get_or_insert(HeldBy::Annotation);
        }
        if slot.causes == [Cause::Config] && self.config.is_some_and(|record| record.held) {
            slot.held_by.get_or_insert(HeldBy::Reload);
        }
        if slot.cause().is_some_and(|cause| !cause.answers().can_be_held) {
            slot.held_by = None;
        }
        if pod.ready {
            self.judge_ready(slot, pod);
        } else {
            self.judge_unready(slot, pod, turn);
        }
        if !self.selected {
            slot.causes.clear();
        }
        // A turn whose cause the CRD would drop could not be resumed by another process.
        if self.observations.refused_status.is_some() {
            slot.unstorable_cause = slot.causes.iter().copied().find(|cause| !cause.is_default());
            slot.causes.retain(Cause::is_default);
        }
        self.judge_main_container(slot, pod);
    }

    fn causes(&self, slot: &Slot, pod: &PodView) -> Vec<Cause> {
        if !slot.stays() {
            return vec![Cause::ScaleDown];
        }
        let drain = self.drains.contains(&pod.uid.as_str()).then_some(Cause::Drain);
        let config = (!slot.stale.is_empty()).then_some(Cause::Config);
        drain.into_iter().chain(Cause::all_for(pod, self.set, self.spec)).chain(config).collect()
    }

    fn has_what_was_given_up(&self, pod: &PodView) -> bool {
        let of_the_template =
            pod.is_outdated(self.set) && self.settled_revision.is_some_and(|settled| settled != pod.revision);
        of_the_template || self.config.is_some_and(|record| config::has_abandoned_content(pod, record))
    }

    /// A container with no readiness probe is ready for a moment in each round of its crash loop.
    fn judge_ready(&self, slot: &mut Slot, pod: &PodView) {
        let ripe_at = self.end_of(pod.ready_changed, self.min_ready);
        slot.note_change(ripe_at);
        slot.health = match slot.symptoms {
            Symptoms { other_trouble: Trouble::Restarted | Trouble::Down, .. } => Health::Impaired,
            Symptoms { fails: false, .. } if ripe_at.is_none() => Health::Available,
            _ => Health::Ripening,
        };
    }

    fn judge_unready(&self, slot: &mut Slot, pod: &PodView, turn: Option<&Turn>) {
        let symptoms = slot.symptoms;
        let own_turn = turn.filter(|turn| turn.pod_uid == pod.uid && !turn.broken);
        let in_its_before_hooks = own_turn.is_some_and(|turn| turn.is_preparing(&pod.uid));
        let main_in_trouble = symptoms.main_is_in_trouble() && !symptoms.main_ready;
        slot.health = Health::Unready;

        if symptoms.main_ready && symptoms.other_trouble != Trouble::None {
            slot.health = Health::Impaired;
        } else if (symptoms.is_dead() || main_in_trouble) && slot.outdated && !in_its_before_hooks {
            slot.health = Health::Broken;
            slot.failed_replacement = turn.is_some_and(|turn| self.is_failed_replacement(pod, turn));
        } else if self.is_left_unready_by_hooks(slot, pod, own_turn) {
            self.keep_as_ours(slot, pod, own_turn);
        } else if slot.outdated && !in_its_before_hooks {
            self.give_up_on_it(slot, pod, turn);
        }
        self.believe_its_role(slot, pod, own_turn);
    }

    /// Any other unready pod may be replaying its log, or copying its data.
    fn give_up_on_it(&self, slot: &mut Slot, pod: &PodView, turn: Option<&Turn>) {
        slot.failed_replacement = turn.is_some_and(|turn| self.is_failed_replacement(pod, turn));
        if !slot.failed_replacement && !self.spec.replace_unready {
            return;
        }
        let broken_at = self.end_of(pod.ready_changed, self.spec.broken_after);
        slot.note_change(broken_at);
        if broken_at.is_none() {
            let serves = slot.symptoms.main_ready && slot.symptoms.other_unready;
            slot.health = if serves { Health::Impaired } else { Health::Broken };
        }
    }

    /// The main container may be a wrong guess, and a readiness probe may fail on a pod that still leads.
    fn believe_its_role(&self, slot: &mut Slot, pod: &PodView, own_turn: Option<&Turn>) {
        let in_trouble = slot.symptoms.in_trouble();
        // Nobody has looked at this pod before asking for it, as one does before a restart.
        let is_taken_as_it_is = slot.awaits_a_drainer() || (!slot.stays() && !slot.decommissioned());
        let may_go_unready = is_taken_as_it_is || (in_trouble && slot.outdated);
        let is_in_doubt = slot.broken() || (slot.health == Health::Unready && may_go_unready);
        if !is_in_doubt || !slot.symptoms.runs || slot.left_unready || !self.spec.probes_roles() {
            return;
        }
        slot.may_have_a_role = true;
        // A turn goes on when its hand-over has taken that role away.
        let of_its_turn = own_turn.filter(|turn| !turn.is_given_up()).and_then(|turn| turn.role.as_deref());
        let role = of_its_turn.or_else(|| subject::probed_role(self.observations, self.spec, pod));
        // With no container in trouble, only a role that a hook would miss keeps it from going as it always has.
        if role.is_some_and(|role| in_trouble || self.spec.has_hook_for(role)) {
            slot.health = Health::Impaired;
        }
    }

    /// `[drained-pods-stay-ours]`
    fn is_left_unready_by_hooks(&self, slot: &Slot, pod: &PodView, own_turn: Option<&Turn>) -> bool {
        let symptoms = slot.symptoms;
        let just_touched = self.observations.sightings.of(pod).is_some_and(|sighting| sighting.was_just_touched());
        let touched = own_turn.is_some_and(|turn| turn.has_touched(&pod.uid)) || just_touched;
        // Some turns begin while a sidecar is unready, and then no hook is to blame for that.
        let takes_unready = |cause: Cause| cause.answers().takes_unready_pods;
        let may_have_been_unready = own_turn.map(|turn| turn.cause).or(slot.cause()).is_some_and(takes_unready)
            || self.spec.replace_unready
            || symptoms.fails;
        // Where nothing runs, any other cause takes the pod without steps.
        let is_ours_to_replace = symptoms.runs || !slot.needs_removal();
        touched && is_ours_to_replace && (!symptoms.main_ready || !may_have_been_unready)
    }

    /// If nothing else is wrong with it, it gets `brokenAfter` to recover from the clean-up.
    fn keep_as_ours(&self, slot: &mut Slot, pod: &PodView, own_turn: Option<&Turn>) {
        slot.left_unready = true;
        // Anyone who can reach the webhook can begin a drain, so none may end in a removal of ours: `[drainer-removes]`.
        let was_a_drain = own_turn.is_some_and(|turn| !turn.cause.answers().operator_removes);
        if slot.needs_removal() || self.spec.mode != Mode::Manage || was_a_drain {
            return;
        }
        // A readiness probe may notice only when the turn is over.
        let since = own_turn.map_or(pod.ready_changed, |turn| turn.removal_at.0);
        let recovers_by = self.end_of(since, self.spec.broken_after);
        let has_had_its_time = own_turn.is_none_or(Turn::is_given_up) && recovers_by.is_none();
        if has_had_its_time || own_turn.is_some_and(|turn| turn.cause == Cause::LeftUnready) {
            slot.causes.push(Cause::LeftUnready);
        } else {
            slot.note_change(recovers_by);
        }
    }

    fn judge_main_container(&self, slot: &mut Slot, pod: &PodView) {
        if slot.symptoms.main_ready {
            slot.main_container = MainContainer::Ready;
            return;
        }
        let seen_down = self.observations.sightings.of(pod).and_then(|sighting| sighting.main_down_since);
        let down_at = self.end_of(pod.ready_changed.max(seen_down.unwrap_or_default()), self.spec.broken_after);
        if down_at.is_some() && self.has_a_guard_to_lose(slot, pod) {
            slot.main_container = MainContainer::JustFailed;
            slot.note_change(down_at);
        }
    }

    /// A probe that fails for a moment must not let a leader go past its gates, its hand-over or the budget.
    fn has_a_guard_to_lose(&self, slot: &Slot, pod: &PodView) -> bool {
        if !slot.cause().is_some_and(|cause| cause.answers().takes_unready_pods) {
            return false;
        }
        if slot.skips_gates() {
            return self.observations.sightings.of(pod).is_some_and(|sighting| sighting.waived_while_serving);
        }
        let steps = slot.steps(self.spec);
        !steps.gates.is_empty() || !steps.before.is_empty()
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
    pub fn end_of(&self, start: Timestamp, span: SignedDuration) -> Option<Timestamp> {
        let end = after(start, span + SignedDuration::from_secs(1));
        (!span.is_zero() && self.now < end).then_some(end)
    }
}
