//! The nodes and their zones. A node is known by its number, and may lack the zone label.

use std::sync::Arc;

use crate::model::Nodes;

/// How many nodes a cluster can have.
pub const NODES: usize = 6;
/// The label that holds a node's zone.
pub const ZONE_KEY: &str = "zone";

/// The zone label of each node, if it has one.
pub type ZoneLabels = [Option<char>; NODES];

/// The zone of a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Zone {
    Labelled(char),
    /// The slot with this ordinal has no known zone, and counts as a zone of its own.
    Unknown(usize),
}

pub fn name(node: usize) -> String {
    format!("node-{node}")
}

/// Returns the labels of the nodes that are present, as the operator sees them.
pub fn view(zones: ZoneLabels, present: [bool; NODES]) -> Arc<Nodes> {
    let mut nodes = Nodes::new();
    for node in (0..NODES).filter(|node| present[*node]) {
        let label = zones[node].map(|zone| (ZONE_KEY.into(), zone.into()));
        nodes.insert(name(node), Arc::new(label.into_iter().collect()));
    }
    Arc::new(nodes)
}
