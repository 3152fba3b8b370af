//! The nodes and their zones.

use std::sync::Arc;

use crate::model::Nodes;

pub const NODES: usize = 6;
pub const ZONE_KEY: &str = "zone";

/// The label of each node, if it has one.
pub type Zones = [Option<char>; NODES];

pub fn name(node: usize) -> String {
    format!("node-{node}")
}

pub fn labels(zones: Zones, present: impl Fn(usize) -> bool) -> Arc<Nodes> {
    let labels = |node: usize| zones[node].map(|zone| (ZONE_KEY.into(), zone.into())).into_iter().collect();
    Arc::new((0..NODES).filter(|node| present(*node)).map(|node| (name(node), Arc::new(labels(node)))).collect())
}
