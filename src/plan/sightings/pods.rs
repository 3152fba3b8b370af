//! What has been seen of one pod.

use jiff::{SignedDuration, Timestamp};

use crate::api::Cause;
use crate::backoff::after;
use crate::model::{Container, ContainerState, PodView, SetView, Snapshot};

/// A container that has crashed has recovered once it has run this long. A crash loop runs for moments in between.
pub const STEADY_AFTER: SignedDuration = SignedDuration::from_secs(10);
/// A readiness probe may need this long to notice what a hook has done.
const HOOKS_SHOW_WITHIN: SignedDuration = SignedDuration::from_secs(60);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodSighting {
    /// When the main container was first seen not ready.
    pub main_down_since: Option<Timestamp>,
    /// When the main container was first seen waiting to be created, as after a reboot of its node.
    pub starting_since: Option<Timestamp>,
    /// Its gates were waived while it served, and so not for a pod that is down.
    pub waived_while_serving: bool,
    pub failing: Vec<Failing>,
    /// When it last had a turn whose before-hooks had worked on it. A drain does not count: `[drainer-removes]`.
    touched_at: Option<Timestamp>,
}

/// A container that fails, or did a moment ago.
#[derive(Clone, Debug, PartialEq)]
pub struct Failing {
    container: String,
    pub is_main: bool,
    pub crashes: bool,
    pub since: Timestamp,
    /// `None` while it is down.
    pub running_since: Option<Timestamp>,
}

impl Failing {
    /// By the pod's status alone. `unknown` stands in where that gives no time.
    fn of(container: &Container, is_main: bool, unknown: Timestamp) -> Option<Self> {
        let (since, crashes) = match container.state {
            ContainerState::CantStart { since } => (since, false),
            ContainerState::Exited { at, .. } => (at.unwrap_or(unknown), true),
            _ => return None,
        };
        Some(Self { container: container.name.clone(), is_main, crashes, since, running_since: None })
    }

    /// For a reader that has not been watching, such as a command. It takes a crash loop to be as old as the pod is
    /// unready. The operator never acts on that guess.
    pub fn guess_all(pod: &PodView, set: &SetView, in_spec: Option<&str>) -> Vec<Self> {
        let main = pod.main_container(set, in_spec).map(|main| &main.container.name);
        let guess = |container: &Container| {
            let failing = Self::of(container, main == Some(&container.name), pod.ready_changed)?;
            let loops = matches!(container.state, ContainerState::Exited { loops: true, .. });
            Some(Self { since: if loops { pod.ready_changed } else { failing.since }, ..failing })
        };
        pod.all_containers().filter_map(guess).collect()
    }

    pub fn steady_at(&self) -> Option<Timestamp> {
        self.running_since.map(|since| after(since, STEADY_AFTER))
    }
}

impl PodSighting {
    pub(super) fn note(&mut self, snapshot: &Snapshot, set: &SetView, pod: &PodView, now: Timestamp) {
        let spec = snapshot.spec();
        let serves = pod.main_container_ready(set, spec.container.as_deref());
        self.main_down_since = if serves { None } else { self.main_down_since.or(Some(now)) };
        let starts = pod.main_container_starts(set, spec.container.as_deref());
        self.starting_since = starts.then(|| self.starting_since.unwrap_or(now));
        let waived = Cause::all_for(pod, set, spec).iter().any(|cause| cause.skips_gates(pod));
        self.waived_while_serving = waived && (serves || self.waived_while_serving);
        self.note_containers(pod, set, spec.container.as_deref(), now);

        let mut own_turns = snapshot.policy.status.turns.iter().filter(|turn| turn.cause.answers().operator_removes);
        if own_turns.any(|turn| turn.has_touched(&pod.uid)) {
            self.touched_at = Some(now);
        }
        let has_recovered = |touched_at: Timestamp| pod.ready && pod.ready_changed > touched_at;
        let shown_at = if pod.ready { now } else { pod.ready_changed };
        self.touched_at.take_if(|at| has_recovered(*at) || shown_at > after(*at, HOOKS_SHOW_WITHIN));
    }

    fn note_containers(&mut self, pod: &PodView, set: &SetView, in_spec: Option<&str>, now: Timestamp) {
        // The cache and a live read take turns here, so one that was seen steady is over whatever this look shows.
        self.failing.retain(|failing| failing.steady_at().is_none_or(|moment| now < moment));
        let mut before = std::mem::take(&mut self.failing);
        let main = pod.main_container(set, in_spec).map(|main| &main.container.name);
        for container in pod.all_containers() {
            let Some(mut failing) = Failing::of(container, main == Some(&container.name), now) else { continue };
            if let Some(earlier) = before.extract_if(.., |earlier| earlier.container == container.name).next() {
                failing.since = failing.since.min(earlier.since);
                failing.crashes |= earlier.crashes;
            }
            self.failing.push(failing);
        }
        for earlier in before.into_iter().filter(|earlier| earlier.crashes) {
            self.failing.push(Failing { running_since: earlier.running_since.or(Some(now)), ..earlier });
        }
    }

    /// Whether hooks have worked on it just before it turned unready, in a turn that may be over.
    pub fn was_just_touched(&self) -> bool {
        self.touched_at.is_some()
    }
}
