//! Live reads.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;

use super::resource::{Address, EVENTS, PODS, POLICIES, STATEFUL_SETS};
use super::slim::{Slim, StatefulSet, View};
use super::{ApiError, Cluster};
use crate::plan::{PodView, Policy, SetView, Workload};

async fn views<T: View>(cluster: &Cluster, address: Address) -> Result<Vec<T>, ApiError> {
    Ok(cluster.list::<Slim<T>>(address).await?.into_iter().filter_map(|object| object.view).collect())
}

pub async fn policies(cluster: &Cluster, namespace: Option<&str>) -> Result<Vec<Policy>, ApiError> {
    views(cluster, POLICIES.within(namespace)).await
}

pub async fn set(cluster: &Cluster, namespace: &str, name: &str) -> Result<Option<SetView>, ApiError> {
    let object: Option<Slim<StatefulSet>> = cluster.get(STATEFUL_SETS.named(namespace, name)).await?;
    Ok(object.and_then(|object| object.view).map(|set| set.0))
}

pub async fn sets(cluster: &Cluster, namespace: Option<&str>) -> Result<Vec<SetView>, ApiError> {
    Ok(views::<StatefulSet>(cluster, STATEFUL_SETS.within(namespace)).await?.into_iter().map(|set| set.0).collect())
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

pub async fn pods(cluster: &Cluster, set: &SetView) -> Result<Vec<Arc<PodView>>, ApiError> {
    let pods: Vec<PodView> =
        views(cluster, PODS.within(Some(&set.namespace)).with("labelSelector", &set.selector)).await?;
    Ok(pods.into_iter().filter(|pod| pod.owner == set.uid).map(Arc::new).collect())
}

/// Reads a set again. Its selector can't change, so its pods are read at the same time.
pub async fn workload(cluster: &Cluster, known: &SetView) -> Result<Option<Workload>, ApiError> {
    let (live, mut members) = futures::try_join!(set(cluster, &known.namespace, &known.name), pods(cluster, known))?;
    let Some(live) = live else { return Ok(None) };
    if live.uid != known.uid {
        members = pods(cluster, &live).await?;
    }
    Ok(Some(Workload { set: Arc::new(live), pods: members }))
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
