//! The oracle's own record of the evictions that the webhook has refused. It never reads the policy's.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::simulation::seconds;
use crate::simulation::world::cluster::Cluster;

/// A request that is not repeated for this long has been given up.
const STANDS_SECONDS: i64 = 30;
/// The webhook need not record a request that comes this soon after the last.
const UNRECORDED_SECONDS: i64 = 2;

/// By the pod's UID.
#[derive(Default)]
pub struct Refusals(BTreeMap<String, Refused>);

struct Refused {
    last: Timestamp,
    was_repeated: bool,
}

impl Refusals {
    /// A departing pod has no replacement for a drainer to take, so the operator may remove it.
    pub fn note(&mut self, pod_uid: &str, cluster: &Cluster) {
        if cluster.find_pod(pod_uid).is_none_or(|(set, pod)| !set.has_slot(pod.ordinal)) {
            return;
        }
        let now = cluster.now;
        let repeats = |earlier: &Refused| earlier.was_repeated || now < earlier.last + seconds(STANDS_SECONDS);
        let was_repeated = self.0.get(pod_uid).is_some_and(repeats);
        self.0.insert(pod_uid.to_owned(), Refused { last: now, was_repeated });
    }

    pub fn was_asked_for(&self, pod_uid: &str) -> bool {
        self.0.contains_key(pod_uid)
    }

    pub fn was_asked_for_twice(&self, pod_uid: &str) -> bool {
        self.0.get(pod_uid).is_some_and(|refused| refused.was_repeated)
    }

    /// The UIDs of the pods for which a drainer may still come back.
    pub fn awaited(&self, now: Timestamp) -> Vec<String> {
        let stands = |refused: &Refused| now < refused.last + seconds(STANDS_SECONDS - UNRECORDED_SECONDS);
        self.0.iter().filter(|(_, refused)| stands(refused)).map(|(uid, _)| uid.clone()).collect()
    }
}
