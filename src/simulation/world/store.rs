//! A replicated store that runs in the pods: one [`Member`] in each slot, a majority, and a leader.
//!
//! A member is *up* while its main container is ready, even in a pod that terminates. It is *in step* once it has
//! caught up, which no pod's status shows. The store serves while a majority is in step. It knows nothing of the
//! operator's rules.

use jiff::Timestamp;

use super::cluster::Cluster;
use super::pod::Pod;
use super::seat::Seat;
use super::set::{SELECTOR_KEY, Set};
use crate::api::Coverage;
use crate::simulation::catalog::store::{MOST_MEMBERS, StoreKind};
use crate::simulation::history::{Health, StoreEvent};
use crate::simulation::seconds;

pub struct Store {
    pub kind: StoreKind,
    pub members: Vec<Member>,
    pub leadership: Leadership,
    pub silenced_since: Option<Timestamp>,
    /// A hand-over that was sent, with when it takes effect and the member that it was sent to.
    pub hand_over: Option<(Timestamp, usize)>,
    /// A hand-over fails, and takes effect this much later all the same.
    pub hand_over_delay: i64,
    pub elections_fail: bool,
    pub leaving_fails: bool,
    pub has_secret: bool,
    /// The PodDisruptionBudget has `unhealthyPodEvictionPolicy: AlwaysAllow`.
    pub evicts_unhealthy: bool,
    /// The steps that the owner has skipped, and so answers for.
    pub waived: Vec<&'static str>,
    /// The longest that a step has ever taken.
    pub slowest_reply: i64,
}

pub struct Member {
    pub set: usize,
    pub ordinal: usize,
    pub slot: String,
    /// The UID of the last pod that it had.
    pub pod_uid: String,
    /// `None` while it is not up.
    in_step_at: Option<Timestamp>,
    /// Since when it has been out of step, or on its way out.
    pub lost_since: Option<Timestamp>,
    /// The UID of the pod that the operator has removed, until another pod is in step.
    pub taken: Option<String>,
    pub taken_while_in_step: bool,
    /// When an attempt at its hand-over last passed with another member as the leader.
    pub handed_over_at: Option<Timestamp>,
    /// Its owner has taken away the cause of its turn, or its set, in mid-turn.
    pub called_off: bool,
    pub drained: bool,
    /// It has lost its slot since its last drain, so its owner answers for the undoing.
    pub was_out_of_reach: bool,
    /// When the first hook of the present turn was sent to its pod.
    pub prepared_since: Option<Timestamp>,
    /// What keeps its pod from serving.
    pub block: Option<Block>,
    pub seat: Seat,
    /// Its pod has been outdated, requested or departing at some time.
    pub has_had_a_cause: bool,
    /// How often it has seen the main container of that pod start.
    starts: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Block {
    Sealed,
    Stopped,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Leadership {
    Held {
        member: usize,
        since: Timestamp,
    },
    /// `stepped_down` is the member that gave it up for a hand-over.
    Vacant {
        since: Timestamp,
        stepped_down: Option<usize>,
    },
}

impl Member {
    /// It has been in step since `long_ago`, if its slot has a pod.
    fn new(set_index: usize, set: &Set, ordinal: usize, long_ago: Timestamp) -> Self {
        let pod = set.pod(ordinal);
        Self {
            set: set_index,
            ordinal,
            slot: set.slot_name(ordinal),
            pod_uid: pod.map(|pod| pod.view.uid.clone()).unwrap_or_default(),
            in_step_at: pod.map(|_| long_ago),
            lost_since: None,
            taken: None,
            taken_while_in_step: false,
            handed_over_at: None,
            called_off: false,
            drained: false,
            was_out_of_reach: false,
            prepared_since: None,
            block: None,
            seat: Seat { listed: pod.is_some(), ..Seat::default() },
            has_had_a_cause: false,
            starts: 1,
        }
    }

    pub fn is_owed_an_undrain(&self) -> bool {
        self.drained && !self.was_out_of_reach
    }

    /// Whether the store itself keeps its pod from serving.
    pub fn is_blocked(&self, kind: StoreKind) -> bool {
        self.block.is_some() || (self.seat.left && kind.covers.leaving_stops)
    }

    /// Its owner does by hand what the policy has not promised to do for a slot that is gone.
    fn follow_its_slot(&mut self, cluster: &Cluster) {
        let set = &cluster.sets[self.set];
        self.seat.known &= cluster.holds_scale_downs(set);
        if set.has_slot(self.ordinal) {
            return;
        }
        let has_a_pod = set.pod(self.ordinal).is_some_and(|pod| !pod.view.terminating);
        // No hook reaches a pod whose slot is gone, unless the policy holds it.
        self.was_out_of_reach |= !cluster.holds_scale_downs(set);
        if has_a_pod {
            return;
        }
        // The next pod comes of a scale-up.
        self.drained = false;
        self.taken = None;
        let is_untouched_stranger = !self.seat.known && !self.seat.is_given_up() && set.view.replicas > 0;
        if is_untouched_stranger || !cluster.covers(Coverage::ScaleDowns, set) {
            self.seat.forget();
        }
    }

    pub fn pod<'c>(&self, cluster: &'c Cluster) -> Option<&'c Pod> {
        cluster.sets[self.set].pod(self.ordinal)
    }

    /// The progress deadline counts from a removal that may have landed late.
    fn may_have_outlasted_its_turn(&self, now: Timestamp) -> bool {
        self.lost_since.is_some_and(|since| since + seconds(9) <= now)
    }

    pub fn is_up(&self) -> bool {
        self.in_step_at.is_some()
    }

    pub fn is_in_step(&self, now: Timestamp) -> bool {
        self.in_step_at.is_some_and(|moment| moment <= now)
    }

    fn follow(&mut self, kind: StoreKind, cluster: &mut Cluster) {
        self.follow_its_slot(cluster);
        let now = cluster.now;
        let set = &cluster.sets[self.set];
        let has_a_slot = set.has_slot(self.ordinal);
        let seals_each_start = cluster.covers(Coverage::NewPods, set);
        // A set that is gone with all its pods is simply deleted. Whoever creates it again starts afresh.
        if set.orphaned && set.pods.is_empty() {
            self.drained = false;
            self.taken = None;
            self.seat.take_back();
        }
        let is_selected = set.view.labels.contains_key(SELECTOR_KEY);
        let may_stay = set.pod(self.ordinal).is_some_and(|pod| set.has_present_template(pod) && pod.restart.is_none());
        self.called_off |= self.prepared_since.is_some() && (may_stay || !is_selected);
        // A policy does not wait for ever for a pod of a set that was taken from it. The owner then unseals that.
        if !is_selected && self.may_have_outlasted_its_turn(now) {
            self.taken = None;
            self.block.take_if(|block| *block == Block::Sealed);
        }
        let Some(pod) = cluster.sets[self.set].pods.iter_mut().find(|pod| pod.ordinal == self.ordinal) else {
            self.in_step_at = None;
            self.lost_since.get_or_insert(now);
            return;
        };
        if pod.view.uid != self.pod_uid {
            // Whoever else deletes a pod unseals the next one.
            let replaces_ours = self.taken.as_ref() == Some(&self.pod_uid);
            self.block = (kind.seals && replaces_ours).then_some(Block::Sealed);
            self.pod_uid.clone_from(&pod.view.uid);
            self.in_step_at = None;
            self.prepared_since = None;
            self.handed_over_at = None;
            self.called_off = false;
            self.has_had_a_cause = false;
            self.starts = 0;
        }
        self.has_had_a_cause |= !may_stay || !has_a_slot;
        if self.starts != pod.starts && seals_each_start {
            self.block.get_or_insert(Block::Sealed);
        }
        self.starts = pod.starts;
        if pod.view.terminating {
            // Someone else has removed the replacement.
            self.taken.take_if(|taken| *taken != pod.view.uid);
        }
        if self.is_blocked(kind) && pod.serves() {
            pod.set_health(Health::Unready, now);
        }
        let catches_up_at = if pod.never_catches_up { Timestamp::MAX } else { now + seconds(kind.lag_seconds) };
        self.in_step_at = pod.serves().then(|| self.in_step_at.unwrap_or(catches_up_at));
        if self.is_in_step(now) && has_a_slot && !pod.view.terminating {
            self.seat.join(now);
        }
        if self.is_in_step(now) && !pod.view.terminating {
            self.lost_since = None;
            self.taken.take_if(|taken| *taken != self.pod_uid);
        } else {
            self.lost_since.get_or_insert(now);
        }
    }
}

impl Store {
    /// Every member is in step, and the first has led for an hour.
    pub fn new(kind: StoreKind, cluster: &Cluster) -> Self {
        let long_ago = cluster.now - seconds(3600);
        let mut members: Vec<Member> = Vec::new();
        for (index, set) in cluster.sets.iter().enumerate() {
            let room = if kind.covers.scale_downs { MOST_MEMBERS } else { set.pods.len() };
            members.extend((0..room).map(|ordinal| Member::new(index, set, ordinal, long_ago)));
        }
        Self {
            kind,
            members,
            leadership: Leadership::Held { member: 0, since: long_ago },
            silenced_since: None,
            hand_over: None,
            hand_over_delay: 0,
            elections_fail: false,
            leaving_fails: false,
            has_secret: true,
            evicts_unhealthy: false,
            waived: Vec::new(),
            slowest_reply: 0,
        }
    }

    pub fn voters(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.seat.votes())
    }

    fn can_lead(&self, member: usize) -> bool {
        self.members[member].is_up() && self.members[member].seat.votes()
    }

    pub fn majority(&self) -> usize {
        self.voters().count() / 2 + 1
    }

    /// How many members the store can do without.
    pub fn spare(&self) -> usize {
        self.voters().count().saturating_sub(self.majority())
    }

    pub fn in_step(&self, now: Timestamp) -> usize {
        self.voters().filter(|member| member.is_in_step(now)).count()
    }

    pub fn leader(&self) -> Option<usize> {
        match self.leadership {
            Leadership::Held { member, .. } => Some(member),
            Leadership::Vacant { .. } => None,
        }
    }

    /// The member that runs in this pod.
    pub fn member_in(&self, pod_uid: &str) -> Option<usize> {
        self.members.iter().position(|member| member.pod_uid == pod_uid)
    }

    /// Brings the store in line with its pods and the clock.
    pub fn follow(&mut self, cluster: &mut Cluster) {
        for (index, member) in self.members.iter_mut().enumerate() {
            member.follow(self.kind, cluster);
            // A new pod has never led.
            if let Leadership::Vacant { stepped_down, .. } = &mut self.leadership {
                stepped_down.take_if(|earlier| *earlier == index && member.prepared_since.is_none() && !member.is_up());
            }
        }
        let now = cluster.now;
        if let Some((lands_at, member)) = self.hand_over.take_if(|(lands_at, _)| *lands_at <= now)
            && self.leader() == Some(member)
        {
            self.leadership = Leadership::Vacant { since: lands_at, stepped_down: Some(member) };
        }
        if self.leader().is_some_and(|leader| !self.members[leader].is_up()) {
            self.leadership = Leadership::Vacant { since: now, stepped_down: None };
        }
        self.elect(now);
    }

    /// A member that has stepped down wins only if no other can.
    fn elect(&mut self, now: Timestamp) {
        let Leadership::Vacant { since, stepped_down } = self.leadership else { return };
        let voters = self.voters().filter(|member| member.is_up()).count();
        if self.elections_fail || voters < self.majority() || now < since + seconds(self.kind.election_seconds) {
            return;
        }
        let candidates = (0..self.members.len()).filter(|index| self.can_lead(*index));
        let winner = candidates.min_by_key(|index| (stepped_down == Some(*index), self.members[*index].lost_since));
        if let Some(member) = winner {
            self.leadership = Leadership::Held { member, since: now };
        }
    }

    /// Whether a PodDisruptionBudget, which allows as many disruptions as the store can spare, refuses an eviction.
    pub fn refuses_eviction(&self, pod_uid: &str, cluster: &Cluster) -> bool {
        let pods = self.members.iter().filter_map(|member| member.pod(cluster));
        let healthy: Vec<&Pod> = pods.filter(|pod| pod.view.ready && !pod.view.terminating).collect();
        let is_healthy = healthy.iter().any(|pod| pod.view.uid == pod_uid);
        let left = healthy.len() - usize::from(is_healthy);
        self.kind.has_disruption_budget && left < self.majority() && (is_healthy || !self.evicts_unhealthy)
    }

    pub fn apply(&mut self, event: StoreEvent, cluster: &mut Cluster) {
        let now = cluster.now;
        let count = self.members.len();
        match event {
            StoreEvent::Elect(member) if self.can_lead(member % count) => {
                self.leadership = Leadership::Held { member: member % count, since: now };
            }
            StoreEvent::Elect(_) => {}
            StoreEvent::Lag(member, lag) => {
                let in_step_at = &mut self.members[member % count].in_step_at;
                *in_step_at = in_step_at.map(|moment| moment.max(now + seconds(lag)));
            }
            StoreEvent::Evict(member) => {
                let uid = &self.members[member % count].pod_uid;
                if !self.refuses_eviction(uid, cluster)
                    && let Some(pod) = cluster.pod_mut(uid)
                {
                    pod.terminate();
                }
            }
            StoreEvent::SidecarsCrash => {
                let pods = cluster.sets.iter_mut().flat_map(|set| &mut set.pods);
                for pod in pods.filter(|pod| pod.serves()) {
                    pod.set_health(Health::SidecarCrashing, now);
                }
            }
            StoreEvent::ElectionsFail(fail) => self.elections_fail = fail,
            StoreEvent::SlowHandOver(delay) => self.hand_over_delay = delay,
            StoreEvent::LeavingFails(fails) => self.leaving_fails = fails,
            StoreEvent::Secret(exists) => self.has_secret = exists,
        }
    }
}
