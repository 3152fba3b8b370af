//! One policy with all that its plan rests on.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Labels, Policy, Workload};
use crate::api::Mode;
use crate::policy::Capabilities;

/// The labels of each node, by its name.
pub type Nodes = BTreeMap<String, Arc<Labels>>;

/// Another policy that acts on one of this policy's sets.
#[derive(Clone, Debug, PartialEq)]
pub struct Rival {
    pub policy: String,
    pub set: String,
}

/// Everything that one decision rests on.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub policy: Arc<Policy>,
    /// In the order of their names.
    pub workloads: Vec<Workload>,
    pub rivals: Vec<Rival>,
    /// A read that RBAC refused. The rest of the snapshot may then be incomplete.
    pub denied: Option<String>,
    pub lacking: Capabilities,
    /// Filled only for a policy with a `topologyKey`.
    pub nodes: Arc<Nodes>,
}

impl Snapshot {
    /// `neighbours` are the policies of the namespace; they may include `policy`.
    pub fn new<'a>(
        policy: Arc<Policy>,
        workloads: Vec<Workload>,
        neighbours: impl Iterator<Item = &'a Policy>,
    ) -> Self {
        let rivals = rivals(&policy, &workloads, neighbours);
        Self { policy, workloads, rivals, denied: None, lacking: Capabilities::ALL, nodes: Arc::default() }
    }
}

/// Rule 9. An implied policy yields even to one that only observes.
pub fn rivals<'a>(policy: &Policy, workloads: &[Workload], neighbours: impl Iterator<Item = &'a Policy>) -> Vec<Rival> {
    if policy.spec.mode == Mode::Observe {
        return Vec::new();
    }
    neighbours
        .filter(|other| other.spec.mode != Mode::Observe || policy.is_implied())
        .filter_map(|other| Some((other, workloads.iter().find(|workload| other.targets(&workload.set))?)))
        .filter(|(other, _)| other.name != policy.name)
        .map(|(other, workload)| Rival { policy: other.name.clone(), set: workload.set.name.clone() })
        .collect()
}
