//! Which pods the operator may treat as broken: `[unready-pods]`.

use super::PolicyRecord;
use super::truth::{TargetSet, parse_seconds};
use crate::simulation::history::Health;
use crate::simulation::seconds;
use crate::simulation::world::pod::Pod;

impl PolicyRecord {
    /// Whether the operator may treat the pod as broken.
    pub(super) fn is_broken(&self, target: TargetSet, pod: &Pod) -> bool {
        let spec = &target.policy.spec;
        // A crash loop goes on through the moments in which it runs. Only a request takes a pod in one of those.
        let crash_began = pod.first_crashed.filter(|_| pod.crashes() || target.is_requested(pod));
        let beyond_help = match pod.health {
            Health::Ready | Health::SidecarCrashing => false,
            Health::Unready => spec.replace_unready || crash_began.is_some() || self.is_failed_replacement(target, pod),
            _ => true,
        };
        let began = crash_began.map_or(pod.ready_changed, |began| began.min(pod.ready_changed));
        let waited = began + parse_seconds(&spec.broken_after) <= target.truth.now;
        beyond_help && waited && target.is_outdated(pod)
    }

    /// Whether the pod came after a turn in its slot, and was never available as far as the operator can tell.
    pub(super) fn is_failed_replacement(&self, target: TargetSet, pod: &Pod) -> bool {
        let slot = target.set.slot_name(pod.ordinal);
        let is_replacement = self.turns.iter().any(|turn| turn.slot == slot && turn.pod_serial < pod.serial);
        // A pod's times show only the last time that it was Ready, and only to the second.
        let surely_available_after = target.min_ready().max(seconds(2)) + seconds(1);
        is_replacement && pod.last_ready_for < surely_available_after
    }
}
