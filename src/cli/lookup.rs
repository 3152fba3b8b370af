//! Finds the sets, workloads or policy that a name stands for, and says what to try when there are none.

use std::sync::Arc;

use jiff::Timestamp;

use super::inventory::{FoundPod, FoundSet, policy_named, policy_of};
use super::names::Name;
use super::{Failure, Session, output};
use crate::api::SetKind;
use crate::cluster::{ApiError, read};
use crate::model::{Labels, Limit, Policy, ordinal_in};
use crate::plan::describe_target;
use crate::reload::workload::{Workload, WorkloadId, WorkloadKind};

const LOOK_ELSEWHERE: &str = "list the sets with `ondelete status -A`, and choose a namespace with -n";

impl Session {
    /// The sets that the name stands for. There is at least one.
    pub async fn find(&mut self, name: &Name) -> Result<Vec<FoundSet>, Failure> {
        if let Name::Deployment(_) = name {
            return Err(deployment_refused(name));
        }
        let namespace = self.namespace.clone();
        let inventory = self.read_named(&namespace, name).await?;
        let sets = inventory.select(Some(name));
        if sets.is_empty() {
            return Err(self.not_found(name, &inventory.policies));
        }
        if self.sees_policies == Some(false)
            && let Err(ApiError::Forbidden(access)) = read::policies(&self.cluster, Some(&namespace)).await
        {
            output::note(&format!("warning: not allowed to {access}, so any policy is left out of account"));
        }
        Ok(sets)
    }

    /// A pod of a StatefulSet or DaemonSet. For any other pod the answer is no.
    pub async fn find_pod(&mut self, name: &str) -> Result<FoundPod, Failure> {
        let Some(found) = read::pod(&self.cluster, &self.namespace, name).await? else {
            let missing = format!("pod {name} was not found in namespace {}", self.namespace);
            return Err(Failure::Error(format!("{missing}\ncheck its name, or choose a namespace with -n")));
        };
        let has_no_set = || Failure::No(format!("{name} belongs to no StatefulSet or DaemonSet, and so to no policy"));
        let (pod, (kind, set)) = found.pod.zip(found.owner).ok_or_else(has_no_set)?;
        let mut sets = self.find(&Name::Set(kind, set)).await?.into_iter();
        let set = sets.find(|found| found.workload.set.uid == pod.owner).ok_or_else(has_no_set)?;
        Ok(FoundPod { pod, set })
    }

    /// The sets that the name stands for or, with no name, all those in `scope`.
    pub async fn find_or_list(&mut self, name: Option<&Name>, scope: Option<&str>) -> Result<Vec<FoundSet>, Failure> {
        match name {
            Some(name) => self.find(name).await,
            None => Ok(self.read_all(scope).await?.select(None)),
        }
    }

    /// The workloads that the name stands for, with their whole spec and status. A Deployment is one too.
    pub async fn workloads(&mut self, name: &Name) -> Result<Vec<(WorkloadId, Workload)>, Failure> {
        let mut workloads: Vec<(WorkloadId, Workload)> = Vec::new();
        for id in self.workload_ids(name).await? {
            let resource = id.kind.resource().named(&id.namespace, &id.name);
            let Some(workload) = self.cluster.get(resource).await? else {
                return Err(self.not_found(name, &[]));
            };
            workloads.push((id, workload));
        }
        Ok(workloads)
    }

    async fn workload_ids(&mut self, name: &Name) -> Result<Vec<WorkloadId>, Failure> {
        let namespace = self.namespace.clone();
        let id =
            |kind: WorkloadKind, name: &str| WorkloadId { namespace: namespace.clone(), kind, name: name.to_owned() };
        match name {
            Name::Deployment(name) => Ok(vec![id(WorkloadKind::Deployment, name)]),
            Name::Set(kind, name) => Ok(vec![id((*kind).into(), name)]),
            Name::Policy(_) => {
                let sets = self.find(name).await?;
                Ok(sets.iter().map(|found| id(found.workload.set.kind.into(), &found.workload.set.name)).collect())
            }
        }
    }

    /// The policy of that name, or the one of that set. A policy's own name needs no target, nor permission to read one.
    pub async fn find_policy(&self, name: &Name) -> Result<Arc<Policy>, Failure> {
        let policies: Vec<Arc<Policy>> = match read::policies(&self.cluster, Some(&self.namespace)).await {
            Ok(policies) => policies.into_iter().map(Arc::new).collect(),
            Err(error) if error.is_not_found() => Vec::new(),
            Err(error) => return Err(error.into()),
        };
        match name {
            Name::Deployment(_) => Err(deployment_refused(name)),
            Name::Policy(own) => policy_named(&policies, own).cloned().ok_or_else(|| self.not_found(name, &[])),
            Name::Set(kind, own) => {
                let Some(set) = read::set(&self.cluster, *kind, &self.namespace, own).await? else {
                    return Err(self.not_found(name, &policies));
                };
                policy_of(&policies, &set).cloned().ok_or_else(|| has_no_policy(name))
            }
        }
    }

    /// The freeze that holds this namespace, or the policy with these labels. Few users may read the limits, so this
    /// is only for hints.
    pub async fn freeze(&self, labels: Option<&Labels>) -> Option<Arc<Limit>> {
        let limits = read::limits(&self.cluster).await.ok()?;
        limits.freeze(&self.namespace, labels, Timestamp::now()).cloned()
    }

    /// The failure for a name that stands for no set. A policy of the same name may show what was meant.
    pub fn not_found(&self, name: &Name, policies: &[Arc<Policy>]) -> Failure {
        let missing = format!("was not found in namespace {}", self.namespace);
        if let Name::Policy(own) = name
            && let Some(policy) = policy_named(policies, own)
        {
            let target = describe_target(&policy.spec);
            return Failure::Error(format!("the target of {name}, {target}, {missing}\ncheck the policy's spec"));
        }
        Failure::Error(format!("{name} {missing}\n{}", remedy(name, policies)))
    }
}

fn remedy(name: &Name, policies: &[Arc<Policy>]) -> String {
    let Name::Set(kind, own) = name else { return LOOK_ELSEWHERE.into() };
    if policy_named(policies, own).is_some() {
        return format!("for the policy of that name, say rop/{own}");
    }
    if *kind == SetKind::StatefulSet && ordinal_in(own).is_some_and(|ordinal| ordinal.parse::<usize>().is_ok()) {
        return format!("{LOOK_ELSEWHERE}; restart and skip take one pod as pod/{own}");
    }
    if *kind == SetKind::StatefulSet {
        return format!("{LOOK_ELSEWHERE}; for another kind say ds/{own} or deploy/{own}");
    }
    LOOK_ELSEWHERE.into()
}

fn deployment_refused(name: &Name) -> Failure {
    Failure::Error(format!("{name} is rolled by Kubernetes itself\nonly wait, restart and doctor take a Deployment"))
}

fn has_no_policy(name: &Name) -> Failure {
    Failure::Error(format!("{name} has no RolloutPolicy\ncreate one, and the operator will roll it"))
}
