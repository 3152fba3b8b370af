//! Live reads, which ask the API server and not the cache.
//!
//! `[act-on-a-live-read]` The cache may be behind, so a plan is made again from these before anything is changed.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;

use super::pod_lists::pods_of;
use super::resource::{
    Address, DAEMON_SETS, EVENTS, LIMITS, NODES, PODS, POLICIES, PROCEDURES, REVISIONS, STATEFUL_SETS,
};
pub use super::slim::PodAndOwner;
use super::slim::{
    DaemonSet, Metadata, Node, PodDetails, PodWithDetails, Procedure, Revision, Slim, StatefulSet, View,
};
use super::{ApiError, Cluster};
use crate::api::SetKind;
use crate::model::{Limit, Limits, Nodes, PodView, Policy, REVISION_LABEL, SetView, Workload};
use crate::policy::Lookup;

async fn views<T: View>(cluster: &Cluster, address: Address) -> Result<Vec<T>, ApiError> {
    let objects: Vec<Slim<T>> = cluster.list(address).await?;
    Ok(objects.into_iter().filter_map(|object| object.view).collect())
}

/// The policies of one namespace, or of all.
pub async fn policies(cluster: &Cluster, namespace: Option<&str>) -> Result<Vec<Policy>, ApiError> {
    views(cluster, POLICIES.within(namespace)).await
}

/// Every RolloutLimit.
pub async fn limits(cluster: &Cluster) -> Result<Limits, ApiError> {
    let limits: Vec<Limit> = views(cluster, LIMITS.within(None)).await?;
    Ok(Limits::of(limits.into_iter().map(Arc::new)))
}

/// The labels of every node.
pub async fn nodes(cluster: &Cluster) -> Result<Nodes, ApiError> {
    let mut nodes = Nodes::new();
    for node in cluster.list::<Slim<Node>>(NODES.within(None)).await? {
        let name = node.name().to_owned();
        if let Some(Node(labels)) = node.view {
            nodes.insert(name, Arc::new(labels));
        }
    }
    Ok(nodes)
}

/// The names of the nodes that take no new pods.
pub async fn cordoned_nodes(cluster: &Cluster) -> Result<Vec<String>, ApiError> {
    let nodes: Vec<Slim<Node>> =
        cluster.list(NODES.within(None).with("fieldSelector", "spec.unschedulable=true")).await?;
    Ok(nodes.iter().map(|node| node.name().to_owned()).collect())
}

/// One policy. `None` if there is no such policy. It is listed, since the operator has no right to get one.
pub async fn policy(cluster: &Cluster, namespace: &str, name: &str) -> Result<Option<Policy>, ApiError> {
    let address = POLICIES.within(Some(namespace)).with("fieldSelector", format!("metadata.name={name}"));
    Ok(views(cluster, address).await?.pop())
}

/// One RolloutProcedure. It is listed, since only that tells a missing CRD from a missing object.
pub async fn procedure(cluster: &Cluster, name: &str) -> Result<Lookup, ApiError> {
    let address = PROCEDURES.within(None).with("fieldSelector", format!("metadata.name={name}"));
    match views(cluster, address).await {
        Ok(mut found) => Ok(found.pop().map_or(Lookup::Absent, |Procedure(found)| found)),
        Err(error) => Procedure::unavailable(&error).ok_or(error),
    }
}

/// Every RolloutProcedure, by name. There are none without the CRD, or without leave to list them.
pub async fn procedures(cluster: &Cluster) -> Result<Vec<(String, Lookup)>, ApiError> {
    let objects: Vec<Slim<Procedure>> = match cluster.list(PROCEDURES.within(None)).await {
        Err(error) if Procedure::unavailable(&error).is_some() => Vec::new(),
        other => other?,
    };
    Ok(objects.into_iter().filter_map(|object| Some((object.name().to_owned(), object.view?.0))).collect())
}

async fn view<T: View>(cluster: &Cluster, namespace: &str, name: &str) -> Result<Option<T>, ApiError> {
    let object: Option<Slim<T>> = cluster.get(T::RESOURCE.named(namespace, name)).await?;
    Ok(object.and_then(|object| object.view))
}

/// One set. `None` if there is no such set.
pub async fn set(cluster: &Cluster, kind: SetKind, namespace: &str, name: &str) -> Result<Option<SetView>, ApiError> {
    if kind == SetKind::StatefulSet {
        return Ok(view(cluster, namespace, name).await?.map(|StatefulSet(set)| set));
    }
    let Some(DaemonSet(set)) = view(cluster, namespace, name).await? else { return Ok(None) };
    // The revisions are read after the set, so they include that of the generation which it has observed.
    let revisions: Vec<Revision> = views(cluster, REVISIONS.within(Some(namespace)).labelled(&set.selector)).await?;
    Ok(Some(Revision::apply(revisions.iter(), &set)))
}

/// The number by which `kubectl rollout undo` knows one of a set's revisions. `None` if it is no longer kept.
pub async fn revision_number(cluster: &Cluster, set: &SetView, revision: &str) -> Result<Option<i64>, ApiError> {
    #[derive(Deserialize)]
    struct Stored {
        metadata: Metadata,
        revision: i64,
    }
    let is_it = |Stored { metadata, .. }: &&Stored| {
        // A StatefulSet's pods have the revision's name as their label, and a DaemonSet's have its hash.
        let is_named =
            metadata.name == revision || metadata.labels.get(REVISION_LABEL).is_some_and(|hash| hash == revision);
        is_named && metadata.owner_references.iter().any(|owner| owner.uid == set.uid)
    };
    let all: Vec<Stored> = cluster.list(REVISIONS.within(Some(&set.namespace)).labelled(&set.selector)).await?;
    Ok(all.iter().find(is_it).map(|stored| stored.revision))
}

/// The StatefulSets that a label selector matches. An empty one matches all.
pub async fn stateful_sets(cluster: &Cluster, namespace: Option<&str>, labels: &str) -> Result<Vec<SetView>, ApiError> {
    let sets = views::<StatefulSet>(cluster, STATEFUL_SETS.within(namespace).labelled(labels)).await?;
    Ok(sets.into_iter().map(|set| set.0).collect())
}

/// The DaemonSets of one namespace, or of all, each with its revision.
pub async fn daemon_sets(cluster: &Cluster, namespace: Option<&str>) -> Result<Vec<SetView>, ApiError> {
    let sets: Vec<DaemonSet> = views(cluster, DAEMON_SETS.within(namespace)).await?;
    let revisions: Vec<Revision> = views(cluster, REVISIONS.within(namespace).labelled(Revision::LABELS)).await?;
    Ok(sets.iter().map(|DaemonSet(set)| Revision::apply(revisions.iter(), set)).collect())
}

/// Gives many sets their pods, from one list.
pub async fn workloads(
    cluster: &Cluster,
    namespace: Option<&str>,
    sets: Vec<SetView>,
) -> Result<Vec<Workload>, ApiError> {
    let mut pods_by_owner: HashMap<String, Vec<Arc<PodView>>> = HashMap::new();
    if !sets.is_empty() {
        for pod in views::<PodView>(cluster, PODS.within(namespace)).await? {
            pods_by_owner.entry(pod.owner.clone()).or_default().push(Arc::new(pod));
        }
    }
    let with_pods = |set: SetView| {
        let pods = pods_by_owner.remove(&set.uid).unwrap_or_default();
        Workload { set: Arc::new(set), pods }
    };
    Ok(sets.into_iter().map(with_pods).collect())
}

/// One pod, whoever controls it. `None` if there is no such pod.
pub async fn pod(cluster: &Cluster, namespace: &str, name: &str) -> Result<Option<PodAndOwner>, ApiError> {
    view(cluster, namespace, name).await
}

/// The pods that a set controls.
pub async fn pods(cluster: &Cluster, set: &SetView) -> Result<Vec<Arc<PodView>>, ApiError> {
    let pods = views::<PodView>(cluster, PODS.within(Some(&set.namespace)).labelled(&set.selector)).await?;
    Ok(pods.into_iter().filter(|pod| pod.owner == set.uid).map(Arc::new).collect())
}

/// The sets that a policy names or selects.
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

/// Those, and the sets that have left its selector in mid-turn.
async fn followed_sets(cluster: &Cluster, policy: &Policy) -> Result<Vec<SetView>, ApiError> {
    let mut sets = targets(cluster, policy).await?;
    for turn in policy.status.turns.iter().filter(|_| policy.spec.selector.is_some()) {
        let name = policy.set_of(turn);
        if !name.is_empty() && sets.iter().all(|set| set.name != name) {
            sets.extend(set(cluster, policy.kind(), &policy.namespace, name).await?);
        }
    }
    sets.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(sets)
}

/// A policy's sets and their pods.
pub async fn workloads_of(cluster: &Cluster, policy: &Policy, known: &[Workload]) -> Result<Vec<Workload>, ApiError> {
    Ok(workloads_and_details(cluster, policy, known).await?.0)
}

/// The same, with what steps need of those pods. A set's selector can't change, so the pods of the known sets are read
/// at the same time as the sets.
pub async fn workloads_and_details(
    cluster: &Cluster,
    policy: &Policy,
    known: &[Workload],
) -> Result<(Vec<Workload>, Vec<PodDetails>), ApiError> {
    let known: Vec<&SetView> = known.iter().map(|known| known.set.as_ref()).collect();
    let (sets, mut pods_by_owner) = futures::try_join!(followed_sets(cluster, policy), owned_pods(cluster, &known))?;
    let others: Vec<&SetView> = sets.iter().filter(|set| !pods_by_owner.contains_key(&set.uid)).collect();
    pods_by_owner.extend(owned_pods(cluster, &others).await?);

    let mut workloads: Vec<Workload> = Vec::new();
    let mut details: Vec<PodDetails> = Vec::new();
    for set in sets {
        let mut pods: Vec<Arc<PodView>> = Vec::new();
        for pod in pods_by_owner.remove(&set.uid).unwrap_or_default().into_values() {
            pods.push(Arc::new(pod.view));
            details.push(pod.details);
        }
        workloads.push(Workload { set: Arc::new(set), pods });
    }
    Ok((workloads, details))
}

/// The pods of one set, by name.
type OwnedPods = BTreeMap<String, PodWithDetails>;

/// Has an entry for the UID of each of these sets.
async fn owned_pods(cluster: &Cluster, sets: &[&SetView]) -> Result<HashMap<String, OwnedPods>, ApiError> {
    let mut by_owner: HashMap<String, OwnedPods> = sets.iter().map(|set| (set.uid.clone(), OwnedPods::new())).collect();
    for pod in pods_of::<Slim<PodWithDetails>>(cluster, sets).await?.into_iter().filter_map(|pod| pod.view) {
        if let Some(owned) = by_owner.get_mut(&pod.view.owner) {
            owned.insert(pod.view.name.clone(), pod);
        }
    }
    Ok(by_owner)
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
