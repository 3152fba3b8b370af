//! The two sources of slots: a StatefulSet's ordinals, and a DaemonSet's nodes.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::{PodView, Workload, after};
use crate::api::{SetKind, Turn};

/// Empty slots past this many are counted and not listed, so that an absurd `replicas` costs no memory.
const MOST_EMPTY_SLOTS: usize = 10_000;
/// A DaemonSet's counts lag, so a node that seems to have left keeps its slot this long.
pub const NODE_LINGERS: SignedDuration = SignedDuration::from_secs(10);

pub struct Seating<'a> {
    /// Each slot's name and pod, lowest first.
    pub seats: Vec<(String, Option<&'a Arc<PodView>>)>,
    pub departing: Vec<&'a PodView>,
    /// The number of slots, listed or not.
    pub total: usize,
    /// More slots are empty than the set's own counts account for.
    pub overcounted: bool,
}

pub fn seat<'a>(workload: &'a Workload, turns: &HashMap<&str, &Turn>, now: Timestamp) -> Seating<'a> {
    let mut seating = match workload.set.kind {
        SetKind::StatefulSet => by_ordinal(workload),
        SetKind::DaemonSet => by_node(workload, turns, now),
    };
    seating.departing.sort_by_key(|pod| &pod.name);
    seating
}

fn members(workload: &Workload) -> impl Iterator<Item = &Arc<PodView>> {
    workload.pods.iter().filter(|pod| pod.owner == workload.set.uid)
}

fn by_ordinal(workload: &Workload) -> Seating<'_> {
    let set = &workload.set;
    let mut pods: HashMap<&str, &Arc<PodView>> = members(workload).map(|pod| (pod.name.as_str(), pod)).collect();
    let seat = |index: usize| {
        let name = format!("{}-{}", set.name, set.first_ordinal + index);
        let pod = pods.remove(name.as_str());
        (name, pod)
    };
    let seats = (0..set.replicas.min(workload.pods.len() + MOST_EMPTY_SLOTS)).map(seat).collect();
    Seating { seats, departing: pods.into_values().map(Arc::as_ref).collect(), total: set.replicas, overcounted: false }
}

/// Which nodes should run a pod is the controller's business. Its counts tell how many of them have none.
fn by_node<'a>(workload: &'a Workload, turns: &HashMap<&str, &Turn>, now: Timestamp) -> Seating<'a> {
    let mut pods: Vec<&Arc<PodView>> = members(workload).collect();
    pods.sort_by_key(|pod| (pod.terminating, pod.created, &pod.name));
    let (mut nodes, mut departing): (BTreeMap<String, Option<&Arc<PodView>>>, Vec<&PodView>) = Default::default();
    for pod in pods {
        match nodes.entry(pod.node.clone()).or_default() {
            Some(_) => departing.push(pod),
            seat => *seat = Some(pod),
        }
    }
    let empty = (workload.set.replicas + workload.set.misscheduled).saturating_sub(nodes.len());
    let awaited = turns.values().filter(|turn| !nodes.contains_key(&turn.slot));
    let (gone, mut awaited): (Vec<&&Turn>, Vec<&&Turn>) =
        awaited.partition(|turn| turn.vanished_at.is_some_and(|since| now >= after(since.0, NODE_LINGERS)));
    let overcounted = gone.len() + awaited.len() > empty;
    awaited.extend(gone.into_iter().filter(|_| !overcounted));
    nodes.extend(awaited.iter().map(|turn| (turn.slot.clone(), None)));
    let nameless = empty.saturating_sub(awaited.len());
    let total = nodes.len() + nameless;
    let nameless = (1..=nameless.min(MOST_EMPTY_SLOTS)).map(|count| (format!("(new node {count})"), None));
    Seating { seats: nodes.into_iter().chain(nameless).collect(), departing, total, overcounted }
}
