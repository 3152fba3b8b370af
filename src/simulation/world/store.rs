//! A replicated store that runs in the pods: one [`Member`] in each slot, a majority, and a leader.
//!
//! A member is *up* while its main container is ready, even in a pod that terminates. It is *in step* once it has
//! caught up, which no pod's status shows. The store serves while a majority is in step. It knows nothing of the
//! operator's rules.

use jiff::Timestamp;

use super::cluster::Cluster;
use super::pod::Pod;
use super::set::SELECTOR_KEY;
use crate::simulation::catalog::store::StoreKind;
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
    /// When the first hook of the present turn was sent to its pod.
    pub prepared_since: Option<Timestamp>,
    /// What keeps its pod from serving.
    pub block: Option<Block>,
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
        let now = cluster.now;
        let set = &cluster.sets[self.set];
        // A set that is gone with all its pods is simply deleted. Whoever creates it again starts afresh.
        if set.orphaned && set.pods.is_empty() {
            self.drained = false;
            self.taken = None;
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
        }
        if pod.view.terminating {
            // Someone else has removed the replacement.
            self.taken.take_if(|taken| *taken != pod.view.uid);
        }
        if self.block.is_some() && pod.serves() {
            pod.set_health(Health::Unready, now);
        }
        let catches_up_at = if pod.never_catches_up { Timestamp::MAX } else { now + seconds(kind.lag_seconds) };
        self.in_step_at = pod.serves().then(|| self.in_step_at.unwrap_or(catches_up_at));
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
            members.extend(set.pods.iter().map(|pod| Member {
                set: index,
                ordinal: pod.ordinal,
                slot: set.slot_name(pod.ordinal),
                pod_uid: pod.view.uid.clone(),
                in_step_at: Some(long_ago),
                lost_since: None,
                taken: None,
                taken_while_in_step: false,
                handed_over_at: None,
                called_off: false,
                drained: false,
                prepared_since: None,
                block: None,
            }));
        }
        Self {
            kind,
            members,
            leadership: Leadership::Held { member: 0, since: long_ago },
            silenced_since: None,
            hand_over: None,
            hand_over_delay: 0,
            elections_fail: false,
            has_secret: true,
            evicts_unhealthy: false,
            waived: Vec::new(),
            slowest_reply: 0,
        }
    }

    pub fn majority(&self) -> usize {
        self.members.len() / 2 + 1
    }

    /// How many members the store can do without.
    pub fn spare(&self) -> usize {
        self.members.len() - self.majority()
    }

    pub fn in_step(&self, now: Timestamp) -> usize {
        self.members.iter().filter(|member| member.is_in_step(now)).count()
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
        let voters = self.members.iter().filter(|member| member.is_up()).count();
        if self.elections_fail || voters < self.majority() || now < since + seconds(self.kind.election_seconds) {
            return;
        }
        let candidates = (0..self.members.len()).filter(|index| self.members[*index].is_up());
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
            StoreEvent::Elect(member) if self.members[member % count].is_up() => {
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
            StoreEvent::Secret(exists) => self.has_secret = exists,
        }
    }
}
