//! The two sources of slots: a StatefulSet's ordinals, and a DaemonSet's nodes.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::api::{SetKind, Turn};
use crate::backoff::after;
use crate::model::{PodView, Workload};

/// Empty slots past this many are counted and not listed, so that an absurd `replicas` costs no memory.
const MOST_EMPTY_SLOTS: usize = 10_000;
/// A DaemonSet's counts lag, so a node that seems to have left keeps its slot this long.
pub const NODE_LINGERS: SignedDuration = SignedDuration::from_secs(10);

/// Which slots a set has, and which pod is in each.
pub struct Layout<'a> {
    /// Each slot's name and pod, lowest first.
    pub slots: Vec<(String, Option<&'a Arc<PodView>>)>,
    /// The pods that have no slot.
    pub departing: Vec<&'a PodView>,
    /// The number of slots, listed or not.
    pub total: usize,
    /// More slots are empty than the set's own counts account for.
    pub overcounted: bool,
}

impl<'a> Layout<'a> {
    /// `turns` are the set's own, by slot.
    pub fn of(workload: &'a Workload, turns: &HashMap<&str, &Turn>, now: Timestamp) -> Self {
        let mut layout = match workload.set.kind {
            SetKind::StatefulSet => by_ordinal(workload),
            SetKind::DaemonSet => by_node(workload, turns, now),
        };
        layout.departing.sort_by_key(|pod| &pod.name);
        layout
    }
}

fn members(workload: &Workload) -> impl Iterator<Item = &Arc<PodView>> {
    workload.pods.iter().filter(|pod| pod.owner == workload.set.uid)
}

fn by_ordinal(workload: &Workload) -> Layout<'_> {
    let set = &workload.set;
    let mut pods: HashMap<&str, &Arc<PodView>> = members(workload).map(|pod| (pod.name.as_str(), pod)).collect();
    let listed = set.replicas.min(workload.pods.len() + MOST_EMPTY_SLOTS);
    let mut slots: Vec<(String, Option<&Arc<PodView>>)> = Vec::with_capacity(listed);
    for index in 0..listed {
        let name = format!("{}-{}", set.name, set.first_ordinal + index);
        let pod = pods.remove(name.as_str());
        slots.push((name, pod));
    }
    let departing: Vec<&PodView> = pods.into_values().map(Arc::as_ref).collect();
    Layout { slots, departing, total: set.replicas, overcounted: false }
}

/// Which nodes should run a pod is the controller's business. Its counts tell how many of them have none.
fn by_node<'a>(workload: &'a Workload, turns: &HashMap<&str, &Turn>, now: Timestamp) -> Layout<'a> {
    let mut pods: Vec<&Arc<PodView>> = members(workload).collect();
    pods.sort_by_key(|pod| (pod.terminating, pod.created, &pod.name));
    let mut nodes: BTreeMap<String, Option<&Arc<PodView>>> = BTreeMap::new();
    let mut departing: Vec<&PodView> = Vec::new();
    for pod in pods {
        match nodes.entry(pod.node.clone()).or_default() {
            Some(_) => departing.push(pod),
            empty => *empty = Some(pod),
        }
    }

    // A turn knows the name of its empty slot. The other empty slots are known only by their number.
    let empty = (workload.set.replicas + workload.set.misscheduled).saturating_sub(nodes.len());
    let mut awaited: Vec<&Turn> = turns.values().copied().filter(|turn| !nodes.contains_key(&turn.slot)).collect();
    let overcounted = awaited.len() > empty;
    if overcounted {
        awaited.retain(|turn| turn.vanished_at.is_none_or(|since| now < after(since.0, NODE_LINGERS)));
    }
    nodes.extend(awaited.iter().map(|turn| (turn.slot.clone(), None)));
    let nameless = empty.saturating_sub(awaited.len());
    let total = nodes.len() + nameless;

    let mut slots: Vec<(String, Option<&Arc<PodView>>)> = nodes.into_iter().collect();
    slots.extend((1..=nameless.min(MOST_EMPTY_SLOTS)).map(|count| (format!("(new node {count})"), None)));
    Layout { slots, departing, total, overcounted }
}
