//! Live reads.

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::try_join_all;
use jiff::Timestamp;
use serde::Deserialize;

use super::resource::{Address, DAEMON_SETS, EVENTS, NODES, PODS, POLICIES, REVISIONS, STATEFUL_SETS};
pub use super::slim::PodAndOwner;
use super::slim::{DaemonSet, Node, Revision, Slim, StatefulSet, View};
use super::{ApiError, Cluster};
use crate::api::SetKind;
use crate::model::{Nodes, PodView, Policy, SetView, Workload};

async fn views<T: View>(cluster: &Cluster, address: Address) -> Result<Vec<T>, ApiError> {
    Ok(cluster.list::<Slim<T>>(address).await?.into_iter().filter_map(|object| object.view).collect())
}

pub async fn policies(cluster: &Cluster, namespace: Option<&str>) -> Result<Vec<Policy>, ApiError> {
    views(cluster, POLICIES.within(namespace)).await
}

pub async fn nodes(cluster: &Cluster) -> Result<Nodes, ApiError> {
    let nodes = cluster.list::<Slim<Node>>(NODES.within(None)).await?.into_iter();
    Ok(nodes.filter_map(|node| Some((node.name().to_owned(), Arc::new(node.view?.0)))).collect())
}

async fn view<T: View>(cluster: &Cluster, namespace: &str, name: &str) -> Result<Option<T>, ApiError> {
    Ok(cluster.get::<Slim<T>>(T::RESOURCE.named(namespace, name)).await?.and_then(|object| object.view))
}

pub async fn set(cluster: &Cluster, kind: SetKind, namespace: &str, name: &str) -> Result<Option<SetView>, ApiError> {
    if kind == SetKind::StatefulSet {
        return Ok(view(cluster, namespace, name).await?.map(|StatefulSet(set)| set));
    }
    let Some(DaemonSet(set)) = view(cluster, namespace, name).await? else { return Ok(None) };
    // After the set, so that they include the revision of the generation that it says it has observed.
    let revisions: Vec<Revision> =
        views(cluster, REVISIONS.within(Some(namespace)).with("labelSelector", &set.selector)).await?;
    Ok(Some(Revision::apply(revisions.iter(), &set)))
}

pub async fn stateful_sets(cluster: &Cluster, namespace: Option<&str>, labels: &str) -> Result<Vec<SetView>, ApiError> {
    let sets = views::<StatefulSet>(cluster, STATEFUL_SETS.within(namespace).with("labelSelector", labels)).await?;
    Ok(sets.into_iter().map(|set| set.0).collect())
}

pub async fn daemon_sets(cluster: &Cluster, namespace: Option<&str>) -> Result<Vec<SetView>, ApiError> {
    let sets: Vec<DaemonSet> = views(cluster, DAEMON_SETS.within(namespace)).await?;
    let revisions: Vec<Revision> =
        views(cluster, REVISIONS.within(namespace).with("labelSelector", Revision::LABELS)).await?;
    Ok(sets.iter().map(|DaemonSet(set)| Revision::apply(revisions.iter(), set)).collect())
}

/// Gives many sets their pods, from one list.
pub async fn workloads(
    cluster: &Cluster,
    namespace: Option<&str>,
    sets: Vec<SetView>,
) -> Result<Vec<Workload>, ApiError> {
    let mut members: HashMap<String, Vec<Arc<PodView>>> = HashMap::new();
    if !sets.is_empty() {
        for pod in views::<PodView>(cluster, PODS.within(namespace)).await? {
            members.entry(pod.owner.clone()).or_default().push(Arc::new(pod));
        }
    }
    Ok(sets
        .into_iter()
        .map(|set| Workload { pods: members.remove(&set.uid).unwrap_or_default(), set: Arc::new(set) })
        .collect())
}

/// One pod, whoever controls it. `None` if there is no such pod.
pub async fn pod(cluster: &Cluster, namespace: &str, name: &str) -> Result<Option<PodAndOwner>, ApiError> {
    view(cluster, namespace, name).await
}

/// The pods that a set controls.
pub async fn pods(cluster: &Cluster, set: &SetView) -> Result<Vec<Arc<PodView>>, ApiError> {
    let pods = cluster.pods_of(set, Slim::<PodView>::name).await?;
    Ok(pods.into_iter().filter_map(|pod| pod.view).filter(|pod| pod.owner == set.uid).map(Arc::new).collect())
}

pub async fn targets(cluster: &Cluster, policy: &Policy) -> Result<Vec<SetView>, ApiError> {
    let mut sets = match (&policy.spec.target_ref, &policy.spec.selector) {
        (Some(target), _) => set(cluster, target.kind, &policy.namespace, &target.name).await?.into_iter().collect(),
        (_, Some(selector)) if selector.check().is_ok() => {
            stateful_sets(cluster, Some(&policy.namespace), &selector.query()).await?
        }
        _ => Vec::new(),
    };
    sets.retain(|set| policy.targets(set));
    Ok(sets)
}

/// A policy's sets and their pods. A set's selector can't change, so the pods of the known ones are read at the same time.
pub async fn workloads_of(cluster: &Cluster, policy: &Policy, known: &[Workload]) -> Result<Vec<Workload>, ApiError> {
    let members =
        try_join_all(known.iter().map(async |known| Ok((known.set.uid.clone(), pods(cluster, &known.set).await?))));
    let (sets, members) = futures::try_join!(targets(cluster, policy), members)?;
    let (mut members, mut workloads): (HashMap<String, Vec<Arc<PodView>>>, Vec<Workload>) =
        (members.into_iter().collect(), Vec::new());
    for set in sets {
        let pods = match members.remove(&set.uid) {
            Some(pods) => pods,
            None => pods(cluster, &set).await?,
        };
        workloads.push(Workload { set: Arc::new(set), pods });
    }
    Ok(workloads)
}

/// Why the set's controller last failed to create a pod.
pub async fn create_failure(cluster: &Cluster, set: &SetView) -> Result<Option<String>, ApiError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Event {
        message: Option<String>,
        last_timestamp: Option<Timestamp>,
    }
    let fields = format!("involvedObject.uid={},reason=FailedCreate", set.uid);
    let events: Vec<Event> = cluster.list(EVENTS.within(Some(&set.namespace)).with("fieldSelector", fields)).await?;
    Ok(events.into_iter().max_by_key(|event| event.last_timestamp).and_then(|event| event.message))
}
