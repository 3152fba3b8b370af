//! Finds what a command is about, by live reads.

use std::sync::Arc;

use super::names::Name;
use super::{Failure, output};
use crate::api::{Mode, SetKind};
use crate::cluster::cache::Cache;
use crate::cluster::{ApiError, Cluster, Connection, Fence, Writer, read};
use crate::model::{Nodes, Policy, SetView, Snapshot, Workload};
use crate::plan::describe_target;
use crate::reload::workload::{Workload as Whole, WorkloadId, WorkloadKind};

pub struct Session {
    pub cluster: Cluster,
    pub writer: Writer,
    pub namespace: String,
    /// Whether the CRD is there and may be read. Settled by the first read, so that a later hiccup can't hide a policy.
    pub sees_policies: Option<bool>,
}

/// The sets that were asked for, with the rest of their policies' sets.
#[derive(Default)]
pub struct Scene {
    pub workloads: Vec<Workload>,
    pub policies: Vec<Arc<Policy>>,
    pub nodes: Arc<Nodes>,
}

impl Session {
    pub async fn open(connection: &Connection, namespace: Option<String>) -> Result<Self, Failure> {
        let cluster = connection.open().await?;
        let namespace =
            namespace.filter(|name| !name.is_empty()).unwrap_or_else(|| cluster.default_namespace().to_owned());
        Ok(Self { writer: Writer::new(cluster.clone(), Fence::default()), cluster, namespace, sees_policies: None })
    }

    async fn policies(&mut self, scope: Option<&str>) -> Result<Vec<Arc<Policy>>, ApiError> {
        if self.sees_policies == Some(false) {
            return Ok(Vec::new());
        }
        let policies = match read::policies(&self.cluster, scope).await {
            Err(error) if self.sees_policies.is_none() && error.is_not_found() => None,
            Err(ApiError::Forbidden(_)) if self.sees_policies.is_none() => None,
            read => Some(read?),
        };
        self.sees_policies = Some(policies.is_some());
        Ok(policies.into_iter().flatten().map(Arc::new).collect())
    }

    /// Every OnDelete set in `scope`, and every set with a policy.
    pub async fn everything(&mut self, scope: Option<&str>) -> Result<Scene, ApiError> {
        let mut sets = read::stateful_sets(&self.cluster, scope, "").await?;
        sets.extend(unless_forbidden(read::daemon_sets(&self.cluster, scope).await)?);
        let policies = self.policies(scope).await?;
        sets.retain(|set| set.on_delete() || governing(&policies, set).is_some());
        self.scene(read::workloads(&self.cluster, scope, sets).await?, policies).await
    }

    /// The scene of one name, in which it may turn out to be missing.
    pub async fn around(&mut self, namespace: &str, name: &Name) -> Result<Scene, ApiError> {
        let policies = self.policies(Some(namespace)).await?;
        self.among(namespace, name, policies).await
    }

    pub async fn among(&self, namespace: &str, name: &Name, policies: Vec<Arc<Policy>>) -> Result<Scene, ApiError> {
        let (set, policy) = match name {
            Name::Set(kind, name) => {
                let set = read::set(&self.cluster, *kind, namespace, name).await?;
                let policy = set.as_ref().and_then(|set| governing(&policies, set));
                (set, policy.filter(|policy| policy.spec.selector.is_some()))
            }
            Name::Deployment(_) => (None, None),
            Name::Policy(name) => (None, policies.iter().find(|policy| policy.name == *name)),
        };
        let workloads = match (policy, set) {
            (Some(policy), _) => read::workloads_of(&self.cluster, policy, &[]).await?,
            (None, Some(set)) => vec![Workload { pods: read::pods(&self.cluster, &set).await?, set: Arc::new(set) }],
            (None, None) => Vec::new(),
        };
        self.scene(workloads, policies).await
    }

    /// Without leave to read the nodes, all zones are unknown.
    async fn scene(&self, workloads: Vec<Workload>, policies: Vec<Arc<Policy>>) -> Result<Scene, ApiError> {
        let mut zoned = policies.iter().filter(|policy| policy.spec.topology_key.is_some());
        let needs_nodes = zoned.any(|policy| workloads.iter().any(|workload| policy.targets(&workload.set)));
        let nodes = if needs_nodes { unless_forbidden(read::nodes(&self.cluster).await)? } else { Nodes::new() };
        Ok(Scene { workloads, policies, nodes: Arc::new(nodes) })
    }

    pub async fn find(&mut self, name: &Name) -> Result<Vec<Subject>, Failure> {
        refuse_deployment(name)?;
        let namespace = self.namespace.clone();
        let scene = self.around(&namespace, name).await?;
        let subjects = scene.subjects(Some(name));
        if subjects.is_empty() {
            return Err(self.not_found(name, &scene));
        }
        if self.sees_policies == Some(false)
            && let Err(ApiError::Forbidden(access)) = read::policies(&self.cluster, Some(&namespace)).await
        {
            output::note(&format!("warning: not allowed to {access}, so any policy is left out of account"));
        }
        Ok(subjects)
    }

    /// The workloads that a name stands for, whole.
    pub async fn workloads(&mut self, name: &Name) -> Result<Vec<(WorkloadId, Whole)>, Failure> {
        let names: Vec<(WorkloadKind, String)> = match name {
            Name::Deployment(name) => vec![(WorkloadKind::Deployment, name.clone())],
            Name::Set(kind, name) => vec![((*kind).into(), name.clone())],
            Name::Policy(_) => self
                .find(name)
                .await?
                .iter()
                .map(|subject| (subject.workload.set.kind.into(), subject.workload.set.name.clone()))
                .collect(),
        };
        let mut workloads: Vec<(WorkloadId, Whole)> = Vec::new();
        for (kind, own) in names {
            let workload = self.cluster.get(kind.resource().named(&self.namespace, &own)).await?;
            let id = WorkloadId { namespace: self.namespace.clone(), kind, name: own };
            workloads.push((id, workload.ok_or_else(|| self.not_found(name, &Scene::default()))?));
        }
        Ok(workloads)
    }

    /// The policy of that name, or the one of that set. It needs no target, nor leave to read one.
    pub async fn find_policy(&mut self, name: &Name) -> Result<Arc<Policy>, Failure> {
        let policies: Vec<Arc<Policy>> = match read::policies(&self.cluster, Some(&self.namespace)).await {
            Err(error) if error.is_not_found() => Vec::new(),
            read => read?.into_iter().map(Arc::new).collect(),
        };
        let namespace = &self.namespace;
        let policy = match name {
            Name::Policy(name) => policies.iter().find(|policy| policy.name == *name),
            Name::Deployment(_) => refuse_deployment(name).map(|()| None)?,
            Name::Set(kind, set) => match read::set(&self.cluster, *kind, namespace, set).await? {
                Some(set) => governing(&policies, &set),
                None => return Err(self.not_found(name, &Scene { policies, ..Scene::default() })),
            },
        };
        policy.cloned().ok_or_else(|| match name {
            Name::Policy(_) | Name::Deployment(_) => self.not_found(name, &Scene::default()),
            Name::Set(..) => format!("{name} has no RolloutPolicy\ncreate one, and the operator will roll it").into(),
        })
    }

    pub fn not_found(&self, name: &Name, scene: &Scene) -> Failure {
        let namesake = |own: &str| scene.policies.iter().find(|policy| policy.name == own);
        let elsewhere = "list the sets with `ondelete status -A`, and choose a namespace with -n";
        let (what, remedy) = match name {
            Name::Policy(own) if let Some(policy) = namesake(own) => {
                (format!("the target of {name}, {},", describe_target(&policy.spec)), "check the policy's spec".into())
            }
            Name::Set(kind, own)
                if namesake(own).is_some_and(|policy| policy.spec.selector.is_some() || policy.kind() != *kind) =>
            {
                (name.to_string(), format!("for the policy of that name, say rop/{own}"))
            }
            Name::Set(SetKind::StatefulSet, own) => {
                (name.to_string(), format!("{elsewhere}; for another kind say ds/{own} or deploy/{own}"))
            }
            _ => (name.to_string(), elsewhere.into()),
        };
        format!("{what} was not found in namespace {}\n{remedy}", self.namespace).into()
    }
}

/// One set, in the snapshot that its policy would be planned from.
pub struct Subject {
    pub workload: Workload,
    pub snapshot: Snapshot,
}

impl Scene {
    pub fn of(cache: &Cache) -> Self {
        let mut scene = Self::default();
        for held in cache.namespaces() {
            scene.workloads.extend(held.sets().map(|set| held.workload(set)));
            scene.policies.extend(held.shared_policies().cloned());
        }
        scene
    }

    pub fn subjects(&self, name: Option<&Name>) -> Vec<Subject> {
        let subject = |workload: &Workload| {
            let set = &workload.set;
            let policy = match name {
                Some(Name::Set(kind, name)) if set.kind != *kind || set.name != *name => return None,
                Some(Name::Policy(name)) => {
                    Some(self.policies.iter().find(|policy| policy.name == *name && policy.targets(set))?)
                }
                Some(Name::Deployment(_)) => return None,
                Some(Name::Set(..)) => governing(&self.policies, set),
                None => governing(&self.policies, set).map(Some).or(set.on_delete().then_some(None))?,
            };
            let policy = policy.cloned().unwrap_or_else(|| Arc::new(Policy::implied(set, Mode::Observe)));
            Some(Subject { workload: workload.clone(), snapshot: self.snapshot(policy) })
        };
        self.workloads.iter().filter_map(subject).collect()
    }

    pub fn snapshot(&self, policy: Arc<Policy>) -> Snapshot {
        let targeted =
            |workload: &&Workload| workload.set.namespace == policy.namespace && policy.targets(&workload.set);
        let workloads = self.workloads.iter().filter(targeted).cloned().collect();
        let neighbours = self.policies.iter().map(Arc::as_ref).filter(|other| other.namespace == policy.namespace);
        Snapshot { nodes: self.nodes.clone(), ..Snapshot::new(policy.clone(), workloads, neighbours) }
    }
}

fn refuse_deployment(name: &Name) -> Result<(), Failure> {
    match name {
        Name::Deployment(_) => {
            Err(format!("{name} is rolled by Kubernetes itself\nonly wait, restart and doctor take a Deployment")
                .into())
        }
        _ => Ok(()),
    }
}

fn unless_forbidden<T: Default>(read: Result<T, ApiError>) -> Result<T, ApiError> {
    read.or_else(|error| if matches!(error, ApiError::Forbidden(_)) { Ok(T::default()) } else { Err(error) })
}

/// A policy that acts comes before one that observes.
fn governing<'a>(policies: &'a [Arc<Policy>], set: &SetView) -> Option<&'a Arc<Policy>> {
    let claiming = policies.iter().filter(|policy| policy.namespace == set.namespace && policy.targets(set));
    claiming.min_by_key(|policy| policy.spec.mode == Mode::Observe)
}
