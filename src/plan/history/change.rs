//! What a set goes from and to. It is read from the pods: `[work-from-pods]`.

use std::collections::BTreeMap;

use crate::api::{SetChange, SetKind};
use crate::model::{PodView, SetView, Workload};

const MOST_IMAGES: usize = 4;

/// `None` if no pod is outdated. `settled` is the policy's `settledRevision`.
pub fn of_a_set(Workload { set, pods }: &Workload, settled: Option<&str>) -> Option<SetChange> {
    let mut by_revision: BTreeMap<&str, Vec<&PodView>> = BTreeMap::new();
    for pod in pods.iter().filter(|pod| pod.owner == set.uid && !set.has_dropped(&pod.name)) {
        by_revision.entry(&pod.revision).or_default().push(pod);
    }
    let is_verified = |revision: &str| match (settled, set.kind) {
        (Some(settled), _) if settled.split(',').any(|settled| settled == revision) => true,
        (_, SetKind::StatefulSet) => revision == set.current_revision,
        (_, SetKind::DaemonSet) => settled.is_none() && by_revision.len() == 1,
    };
    let outdated = by_revision.iter().filter(|(revision, _)| **revision != set.update_revision);
    let (revision, pods) = outdated.max_by_key(|(revision, pods)| (pods.len(), is_verified(revision)))?;
    let pod = pods.iter().min_by_key(|pod| &pod.name)?;
    // Kubernetes calls a new set's first revision current before any pod has run, and pods can fail after a rollout.
    let mostly_serves = 2 * pods.iter().filter(|pod| pod.ready).count() >= pods.len();
    Some(SetChange { from_good: is_verified(revision) && mostly_serves, ..of_a_pod(set, pod) })
}

/// From this pod to the set's template.
pub fn of_a_pod(set: &SetView, pod: &PodView) -> SetChange {
    let changes = |(container, image): &(&str, &str)| pod.images.get(container) != Some(image);
    let mut shown: Vec<(&str, &str)> = set.images.iter().filter(changes).take(MOST_IMAGES).collect();
    if shown.is_empty() {
        shown.extend(set.images.iter().next());
    }
    let mut change = SetChange {
        name: set.name.clone(),
        from_revision: pod.revision.clone(),
        to_revision: set.update_revision.clone(),
        ..SetChange::default()
    };
    for (container, image) in shown {
        change.from_images.extend(pod.images.get(container).map(|old| (container.to_owned(), old.to_owned())));
        change.to_images.insert(container.to_owned(), image.to_owned());
    }
    change
}
