//! A last look at the cache, just before a removal is sent: `[within-budget]`.
//!
//! On a slow API server, seconds may have passed since the live read. The cache can't allow a removal, but what a watch
//! has brought meanwhile can stop one. That costs no request.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;

use super::{Cache, Run};
use crate::model::{PodView, Policy, Snapshot};
use crate::plan::{Action, PodRemoval};

/// The UIDs of the pods that are Ready and not on their way out.
fn serving(snapshot: &Snapshot) -> HashSet<&str> {
    let pods = snapshot.members().map(|(_, pod)| pod);
    pods.filter(|pod| pod.ready && !pod.terminating).map(|pod| pod.uid.as_str()).collect()
}

/// Whether a pod that the plan has counted on has failed or left, or the owner of this one has changed their mind.
pub fn speaks_against(removal: &PodRemoval, run: &Run, cache: &impl Cache, now: Timestamp) -> bool {
    let Some(cached) = cache.snapshot(run.snapshot.policy.clone(), run.snapshot.compiled.clone()) else { return true };
    // Only a change since the reconcile began is news. Any other difference is the cache being behind.
    let Some(earlier) = &run.cached else { return true };
    if let (Some(then), Some(now)) = (find(earlier, removal), find(&cached, removal))
        && (then.hold != now.hold || then.restart != now.restart)
    {
        return true;
    }

    // [freezes-hold] Its turn has begun in this very reconcile, and a freeze has come since.
    let policy = &run.snapshot.policy;
    let is_frozen =
        |snapshot: &Snapshot| snapshot.limits.freeze(&policy.namespace, Some(&policy.labels), now).is_some();
    if is_frozen(&cached) && !is_frozen(earlier) && run.plan.begins_a_turn(&policy.status) {
        return true;
    }

    // [drainer-removes]
    let is_awaited = |policy: Arc<Policy>| {
        policy
            .drains
            .iter()
            .any(|drain| drain.pod_uid == removal.pod.uid && !run.snapshot.policy.drains.contains(drain))
    };
    if cache.policy().is_some_and(is_awaited) {
        return true;
    }

    // The pod would come back on a template that the plan has not seen.
    let generations =
        |snapshot: &Snapshot| -> Vec<i64> { snapshot.workloads.iter().map(|one| one.set.generation).collect() };
    if generations(&cached) != generations(earlier) && generations(&cached) != generations(&run.snapshot) {
        return true;
    }

    let mut counted_on = &serving(&run.snapshot) & &serving(earlier);
    for action in &run.plan.actions {
        if let Action::Remove(own) = action {
            counted_on.remove(own.pod.uid.as_str());
        }
    }
    !counted_on.is_subset(&serving(&cached))
}

fn find<'s>(snapshot: &'s Snapshot, removal: &PodRemoval) -> Option<&'s PodView> {
    snapshot.members().map(|(_, pod)| pod.as_ref()).find(|pod| pod.uid == removal.pod.uid)
}
