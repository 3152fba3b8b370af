//! What the operator has seen over time, and no object's status tells.
//!
//! A pod says when it turned unready, but not since when each container has been failing (`pods`). A policy says that
//! it is stalled, but not how often it has tried again (`stall`). A new process starts these clocks afresh, which
//! never lets it take a pod for worse off than it is.

mod pods;
mod stall;

use std::collections::HashMap;

use jiff::Timestamp;

use crate::model::{PodView, Snapshot};
pub use pods::{Failing, PodSighting, STEADY_AFTER};
pub use stall::StallSighting;

#[derive(Clone, Debug, Default)]
pub struct Sightings {
    /// By the pod's UID. A pod with nothing to remember has no entry.
    pods: HashMap<String, PodSighting>,
    pub(super) stall: Option<Box<StallSighting>>,
    first_at: Option<Timestamp>,
}

impl Sightings {
    /// Call this before each plan, with its snapshot.
    pub fn note(&mut self, snapshot: &Snapshot, now: Timestamp) {
        self.first_at.get_or_insert(now);
        let mut before = std::mem::take(&mut self.pods);
        for (set, pod) in snapshot.members() {
            let mut sighting = before.remove(&pod.uid).unwrap_or_default();
            sighting.note(snapshot, set, pod, now);
            if sighting != PodSighting::default() {
                self.pods.insert(pod.uid.clone(), sighting);
            }
        }
        self.stall = StallSighting::following(self.stall.take(), snapshot, now);
    }

    /// When this process first saw the policy.
    pub(super) fn began_at(&self) -> Option<Timestamp> {
        self.first_at
    }

    pub(super) fn of(&self, pod: &PodView) -> Option<&PodSighting> {
        self.pods.get(&pod.uid)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.pods.is_empty() && self.stall.is_none()
    }
}
