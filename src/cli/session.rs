//! A command's connection to the cluster, and the live reads that fill an `Inventory`.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::inventory::{Inventory, is_listed, policy_named, policy_of};
use super::names::Name;
use super::{Failure, versions};
use crate::api::SetKind;
use crate::cluster::resource::POLICIES;
use crate::cluster::{ApiError, Cluster, Connection, Fence, Writer, read};
use crate::model::{Nodes, Policy, Workload};
use crate::policy::Lookup;

/// The cluster and the namespace that a command works in.
pub struct Session {
    pub cluster: Cluster,
    pub writer: Writer,
    pub namespace: String,
    /// Whether the CRD is there and may be read. Settled by the first read, so that a later hiccup can't hide a policy.
    pub sees_policies: Option<bool>,
}

impl Session {
    /// With no namespace, or an empty one, it takes that of the context.
    pub async fn open(connection: &Connection, namespace: Option<String>) -> Result<Self, Failure> {
        let cluster = connection.open().await.map_err(Failure::error)?;
        let namespace = match namespace {
            Some(name) if !name.is_empty() => name,
            _ => cluster.default_namespace().to_owned(),
        };
        let writer = Writer::new(cluster.clone(), Fence::default());
        Ok(Self { cluster, writer, namespace, sees_policies: None })
    }

    /// Reads every OnDelete set in `scope`, and every set with a policy.
    pub async fn read_all(&mut self, scope: Option<&str>) -> Result<Inventory, ApiError> {
        let mut sets = read::stateful_sets(&self.cluster, scope, "").await?;
        let daemon_sets = empty_if_forbidden(read::daemon_sets(&self.cluster, scope).await)?;
        sets.extend(daemon_sets);
        let policies = self.read_policies(scope).await?;
        sets.retain(|set| is_listed(&policies, set));
        let workloads = read::workloads(&self.cluster, scope, sets).await?;
        self.inventory(workloads, policies).await
    }

    /// Reads what bears on one name. If nothing has that name, the inventory has no sets.
    pub async fn read_named(&mut self, namespace: &str, name: &Name) -> Result<Inventory, ApiError> {
        let policies = self.read_policies(Some(namespace)).await?;
        self.read_named_under(namespace, name, policies).await
    }

    /// The same, as if these were the policies of the namespace.
    pub async fn read_named_under(
        &self,
        namespace: &str,
        name: &Name,
        policies: Vec<Arc<Policy>>,
    ) -> Result<Inventory, ApiError> {
        let workloads: Vec<Workload> = match name {
            Name::Set(kind, name) => self.read_set_and_peers(namespace, *kind, name, &policies).await?,
            Name::Policy(name) => match policy_named(&policies, name) {
                Some(policy) => read::workloads_of(&self.cluster, policy, &[]).await?,
                None => Vec::new(),
            },
            Name::Deployment(_) => Vec::new(),
        };
        let mut unjudged: Vec<String> = Vec::new();
        for policy in &policies {
            unjudged.extend(versions::unjudged(&self.cluster, policy, &workloads).await?);
        }
        Ok(Inventory { unjudged, ..self.inventory(workloads, policies).await? })
    }

    /// Sends a patch of the policy itself, not of its status.
    pub async fn patch_policy(&self, policy: &Policy, patch: &Value) -> Result<(), ApiError> {
        self.writer.patch(POLICIES.named(&policy.namespace, &policy.name), patch).await?;
        Ok(())
    }

    async fn read_policies(&mut self, scope: Option<&str>) -> Result<Vec<Arc<Policy>>, ApiError> {
        if self.sees_policies == Some(false) {
            return Ok(Vec::new());
        }
        let is_first_read = self.sees_policies.is_none();
        match read::policies(&self.cluster, scope).await {
            Ok(policies) => {
                self.sees_policies = Some(true);
                Ok(policies.into_iter().map(Arc::new).collect())
            }
            Err(error) if is_first_read && (error.is_not_found() || matches!(error, ApiError::Forbidden(_))) => {
                self.sees_policies = Some(false);
                Ok(Vec::new())
            }
            Err(error) => Err(error),
        }
    }

    /// A policy with a selector plans its sets together, so all of them are read.
    async fn read_set_and_peers(
        &self,
        namespace: &str,
        kind: SetKind,
        name: &str,
        policies: &[Arc<Policy>],
    ) -> Result<Vec<Workload>, ApiError> {
        let Some(set) = read::set(&self.cluster, kind, namespace, name).await? else {
            return Ok(Vec::new());
        };
        if let Some(policy) = policy_of(policies, &set)
            && policy.spec.selector.is_some()
        {
            return read::workloads_of(&self.cluster, policy, &[]).await;
        }
        let pods = read::pods(&self.cluster, &set).await?;
        Ok(vec![Workload { set: Arc::new(set), pods }])
    }

    /// Reads the nodes only if a policy goes by zones. Without permission to read them, all zones are unknown.
    async fn inventory(&self, workloads: Vec<Workload>, policies: Vec<Arc<Policy>>) -> Result<Inventory, ApiError> {
        let mut zoned = policies.iter().filter(|policy| policy.spec.topology_key.is_some());
        let needs_nodes = zoned.any(|policy| workloads.iter().any(|workload| policy.targets(&workload.set)));
        let nodes = if needs_nodes { empty_if_forbidden(read::nodes(&self.cluster).await)? } else { Nodes::new() };
        let policies = self.with_procedures(policies).await?;
        Ok(Inventory { workloads, policies, nodes: Arc::new(nodes), unjudged: Vec::new() })
    }

    /// Where the user may not read a RolloutProcedure, the copy in the policy's status will do.
    async fn with_procedures(&self, mut policies: Vec<Arc<Policy>>) -> Result<Vec<Arc<Policy>>, ApiError> {
        let mut read: BTreeMap<String, Lookup> = BTreeMap::new();
        for policy in policies.iter_mut().filter(|policy| policy.procedure == Lookup::Unread) {
            let Some(name) = policy.spec.procedure_object() else { continue };
            if !read.contains_key(name) {
                read.insert(name.to_owned(), read::procedure(&self.cluster, name).await?);
            }
            let found = read[name].clone();
            if !matches!(found, Lookup::Unavailable(_)) || policy.status.procedure.is_none() {
                *policy = policy.clone().with_procedure(found);
            }
        }
        Ok(policies)
    }
}

fn empty_if_forbidden<T: Default>(read: Result<T, ApiError>) -> Result<T, ApiError> {
    match read {
        Err(ApiError::Forbidden(_)) => Ok(T::default()),
        other => other,
    }
}
