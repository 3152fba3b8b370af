//! One policy with all that its plan rests on.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Compiled, ConfigReading, Labels, Limits, PodView, Policy, SetView, Workload};
use crate::api::{Mode, ProcedureStatus};
use crate::policy::{CompiledPolicy, digest};

/// The labels of each node, by its name.
pub type Nodes = BTreeMap<String, Arc<Labels>>;

/// Another policy that acts on one of this policy's sets.
#[derive(Clone, Debug, PartialEq)]
pub struct Rival {
    pub policy: String,
    pub set: String,
    /// It no longer manages that set, and only has hooks left to run there.
    pub finishes: bool,
}

/// Everything that one decision rests on.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub policy: Arc<Policy>,
    pub compiled: Compiled,
    /// The sets that it follows, in the order of their names.
    pub workloads: Vec<Workload>,
    pub rivals: Vec<Rival>,
    /// The names of the sets of its turns that still have pods, whether or not those sets exist.
    pub sets_with_pods: Vec<String>,
    /// A read that RBAC refused. The rest of the snapshot may then be incomplete.
    pub denied: Option<String>,
    /// Filled only for a policy with a `topologyKey`.
    pub nodes: Arc<Nodes>,
    pub limits: Limits,
    /// Only a live read has this. Without it, the configuration is taken to be as the status has it.
    pub config: Option<Arc<ConfigReading>>,
    /// The operator has a receiver for notifications.
    pub notifies: bool,
}

impl Snapshot {
    /// `neighbours` are the policies of the namespace; they may include `policy`.
    pub fn new<'a>(
        policy: Arc<Policy>,
        compiled: Compiled,
        workloads: Vec<Workload>,
        neighbours: impl Iterator<Item = &'a Policy>,
    ) -> Self {
        let rivals = rivals(&policy, &workloads, neighbours);
        Self {
            policy,
            compiled,
            workloads,
            rivals,
            sets_with_pods: Vec::new(),
            denied: None,
            nodes: Arc::default(),
            limits: Limits::None,
            config: None,
            notifies: false,
        }
    }

    /// The compiled spec. An invalid policy has a stand-in: it still owes its clean-up, and must not hide its sets.
    pub fn spec(&self) -> &Arc<CompiledPolicy> {
        self.compiled.as_ref().unwrap_or_else(|invalid| &invalid.stand_in)
    }

    /// Whether the policy or its procedure has changed since the status was stored.
    pub fn is_edited(&self) -> bool {
        let status = &self.policy.status;
        let digest = |procedure: &Option<Box<ProcedureStatus>>| procedure.as_ref().map(|known| known.digest.clone());
        let has_other_steps =
            self.compiled.as_ref().is_ok_and(|spec| digest(&spec.procedure) != digest(&status.procedure));
        status.observed_generation != Some(self.policy.generation) || has_other_steps
    }

    /// A gate's answer is about the pods that served when it was asked: `[evidence-is-fresh]`.
    pub fn digest_of_serving_pods(&self, but_for_uid: Option<&str>) -> String {
        let container = self.spec().container.as_deref();
        let serving = self.members().filter(|(set, pod)| !pod.terminating && pod.main_container_ready(set, container));
        let mut uids: Vec<&str> = serving.map(|(_, pod)| pod.uid.as_str()).collect();
        uids.retain(|uid| Some(*uid) != but_for_uid);
        uids.sort_unstable();
        digest(&uids.concat())
    }

    /// Each pod that one of its sets controls, with that set.
    pub fn members(&self) -> impl Iterator<Item = (&SetView, &Arc<PodView>)> {
        self.workloads.iter().flat_map(|Workload { set, pods }| {
            pods.iter().filter(|pod| pod.owner == set.uid).map(|pod| (set.as_ref(), pod))
        })
    }
}

/// The other policies that act on these sets: `[one-policy-per-set]`. An implied policy yields even to one that only
/// observes.
pub fn rivals<'a>(policy: &Policy, workloads: &[Workload], neighbours: impl Iterator<Item = &'a Policy>) -> Vec<Rival> {
    if policy.spec.mode == Mode::Observe {
        return Vec::new();
    }
    let mut rivals: Vec<Rival> = Vec::new();
    for other in neighbours.filter(|other| other.name != policy.name) {
        let own = || workloads.iter().filter(|workload| policy.targets(&workload.set));
        let counts = other.spec.mode != Mode::Observe || policy.is_implied();
        let shared = own().find(|workload| counts && other.targets(&workload.set));
        if let Some(Workload { set, .. }) = shared.or_else(|| own().find(|workload| other.has_hooks_left_in(workload)))
        {
            rivals.push(Rival { policy: other.name.clone(), set: set.name.clone(), finishes: shared.is_none() });
        }
    }
    rivals
}
