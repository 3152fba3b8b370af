//! Times that lie in the future, as a clock that was wrong leaves them. They excuse no wait: `[no-silent-wait]`.

use jiff::{SignedDuration, Timestamp};

use super::Slot;
use crate::api::{PolicyStatus, Time};
use crate::backoff::after;

/// The clocks of healthy nodes differ by less.
const SKEW: SignedDuration = SignedDuration::from_secs(5);

fn is_future(time: Timestamp, now: Timestamp) -> bool {
    time > after(now, SKEW)
}

/// Whether the slot's pod says that it has turned Ready at such a time.
pub fn is_ahead(slot: &Slot, now: Timestamp) -> bool {
    slot.pod.is_some_and(|pod| pod.ready && is_future(pod.ready_changed, now))
}

/// Makes each wait that has yet to begin, by the status, begin now.
pub fn bring_back(status: &mut PolicyStatus, now: Timestamp) {
    let mut times: Vec<&mut Time> = Vec::new();
    if let Some(waiting) = &mut status.waiting {
        times.push(&mut waiting.since);
        times.extend(&mut waiting.stopped_at);
    }
    if let Some(rollout) = &mut status.rollout {
        times.push(&mut rollout.started_at);
        times.extend(rollout.checkpoint.as_mut().map(|checkpoint| &mut checkpoint.reached_at));
    }
    for turn in &mut status.turns {
        // Such a grant would stand for as long as that clock was ahead.
        if is_future(turn.removal_at.0, now) {
            turn.granted_until = None;
        }
        times.push(&mut turn.removal_at);
        times.extend(&mut turn.vanished_at);
        times.extend(turn.hooks.started.iter_mut().map(|started| &mut started.at));
    }
    if let Some(run) = &mut status.rollout_hooks {
        times.extend(run.hooks.started.iter_mut().map(|started| &mut started.at));
    }
    for arrival in status.new_pods.iter_mut().flat_map(|new_pods| &mut new_pods.arrivals) {
        times.extend(arrival.hooks.started.iter_mut().map(|started| &mut started.at));
    }
    if let Some(config) = status.config.as_deref_mut() {
        times.extend(config.changed_at.iter_mut().chain(&mut config.changing_since));
        let resources = config.sets.iter_mut().flat_map(|set| &mut set.resources);
        for span in resources.flat_map(|resource| &mut resource.spans) {
            times.extend(span.since.iter_mut().chain([&mut span.until]));
        }
    }
    times.extend(status.hook_failure.as_mut().map(|failure| &mut failure.at));
    for time in times.into_iter().filter(|time| is_future(time.0, now)) {
        *time = Time(now);
    }
}
