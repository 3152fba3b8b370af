//! What the operator has seen of main containers, and a pod's status does not tell.
//!
//! A pod says when it turned unready, but not when each container did. If a sidecar has been failing for a day, only
//! watching tells that the database beside it failed a second ago.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use crate::api::Cause;
use crate::model::{PodView, Snapshot};

/// By the pod's UID. A new process starts these clocks afresh, which only makes it wait longer.
#[derive(Clone, Debug, Default)]
pub struct Sightings {
    /// When the main container was first seen not ready.
    down_since: HashMap<String, Timestamp>,
    /// The gates of these were waived for a pod that served, and so not for one that is down.
    waived_while_serving: HashSet<String>,
}

impl Sightings {
    /// Call this before each plan, with its snapshot.
    pub fn note(&mut self, snapshot: &Snapshot, now: Timestamp) {
        let before = std::mem::take(self);
        for (set, pod) in snapshot.members() {
            let serves = pod.main_container_ready(set);
            if !serves {
                self.down_since.insert(pod.uid.clone(), before.down_since.get(&pod.uid).copied().unwrap_or(now));
            }
            let waived = Cause::all_for(pod, set, snapshot.spec()).iter().any(|cause| cause.skips_gates(pod));
            if waived && (serves || before.waived_while_serving.contains(&pod.uid)) {
                self.waived_while_serving.insert(pod.uid.clone());
            }
        }
    }

    /// Since when the main container of this unready pod has been down, at the longest.
    pub(super) fn down_since(&self, pod: &PodView) -> Timestamp {
        self.down_since.get(&pod.uid).map_or(pod.ready_changed, |seen| pod.ready_changed.max(*seen))
    }

    pub(super) fn was_waived_while_serving(&self, pod: &PodView) -> bool {
        self.waived_while_serving.contains(&pod.uid)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.down_since.is_empty() && self.waived_while_serving.is_empty()
    }
}
