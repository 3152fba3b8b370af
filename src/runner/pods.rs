//! The pods that a question is about, read live: an address from a cache may be another pod's by now.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::Deserialize;

use crate::api::Variables;
use crate::api::{AmountText, Role, SetKind};
use crate::cluster::{ApiError, Cluster};
use crate::model::SetView;
use crate::plan::{Member, Roles, StepScope};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    pub metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Metadata {
    pub name: String,
    pub uid: String,
    pub labels: BTreeMap<String, String>,
    annotations: Annotations,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct Annotations {
    #[serde(rename = "kubectl.kubernetes.io/default-container")]
    default_container: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Spec {
    node_name: Option<String>,
    containers: Vec<Container>,
    init_containers: Vec<Container>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Container {
    name: String,
    ports: Vec<Port>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Port {
    name: String,
    container_port: u16,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct Status {
    #[serde(rename = "podIP")]
    pod_ip: Option<String>,
}

impl Pod {
    pub fn ip(&self) -> Option<IpAddr> {
        self.status.pod_ip.as_ref()?.parse().ok()
    }

    fn containers(&self) -> impl Iterator<Item = &Container> {
        self.spec.containers.iter().chain(&self.spec.init_containers)
    }

    pub fn port(&self, port: &AmountText) -> Result<u16, String> {
        match port {
            AmountText::Number(number) => u16::try_from(*number).map_err(|_| format!("{number} is not a port")),
            AmountText::Text(name) => {
                let named = self.containers().flat_map(|container| &container.ports).find(|port| port.name == *name);
                named
                    .map(|port| port.container_port)
                    .or(name.parse().ok())
                    .ok_or_else(|| format!("it has no port named {name}"))
            }
        }
    }

    pub fn container(&self, name: Option<&String>) -> Result<&str, String> {
        let wanted = name.or(self.metadata.annotations.default_container.as_ref());
        let found = self.containers().find(|container| wanted.is_none_or(|name| container.name == *name));
        found
            .map(|container| container.name.as_str())
            .ok_or_else(|| format!("it has no container {}", wanted.map_or("", String::as_str)))
    }
}

async fn pods_of(cluster: &Cluster, set: &SetView) -> Result<Vec<Pod>, ApiError> {
    cluster.pods_of(set, |pod: &Pod| &pod.metadata.name).await
}

/// A slot, with its pod if that is still the one that the planner saw.
pub struct LivePod<'a> {
    pub member: &'a Member,
    pub pod: Option<Pod>,
}

pub async fn read<'a>(cluster: &Cluster, stage: &'a StepScope) -> Result<Vec<LivePod<'a>>, String> {
    let mut actors: Vec<LivePod> = Vec::new();
    for members in stage.members.chunk_by(|a, b| a.set.uid == b.set.uid) {
        let pods = pods_of(cluster, &members[0].set).await.map_err(|error| error.to_string())?;
        let mut pods: BTreeMap<String, Pod> = pods.into_iter().map(|pod| (pod.metadata.uid.clone(), pod)).collect();
        actors.extend(
            members.iter().map(|member| LivePod { member, pod: member.uid.as_ref().and_then(|uid| pods.remove(uid)) }),
        );
    }
    Ok(actors)
}

impl LivePod<'_> {
    pub fn name(&self) -> &str {
        self.pod.as_ref().map_or(&self.member.slot, |pod| &pod.metadata.name)
    }

    pub fn address(&self) -> Option<String> {
        Some(self.pod.as_ref()?.ip()?.to_string())
    }

    pub fn set_variables(&self) -> Variables {
        let set = &self.member.set;
        let values = [
            ("SET_NAME", set.name.clone()),
            ("REPLICAS", set.replicas.to_string()),
            ("REVISION", set.update_revision.clone()),
        ];
        values
            .into_iter()
            .chain([("NAMESPACE", set.namespace.clone())])
            .map(|(name, value)| (name.to_owned(), value))
            .collect()
    }

    pub fn variables(&self) -> Variables {
        let (ordinal, node) = match self.member.set.kind {
            SetKind::StatefulSet => {
                let ordinal = self.member.slot.rsplit_once('-').map(|(_, ordinal)| ordinal.to_owned());
                (ordinal, self.pod.as_ref().and_then(|pod| pod.spec.node_name.clone()))
            }
            SetKind::DaemonSet => (None, Some(self.member.slot.clone())),
        };
        let own = [
            ("POD_NAME", Some(self.name().to_owned())),
            ("POD_IP", self.address()),
            ("POD_ORDINAL", ordinal),
            ("NODE_NAME", node),
        ];
        self.set_variables()
            .into_iter()
            .chain(own.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))))
            .collect()
    }
}

/// The roles as far as labels tell them. Probes are left out: only the operator can reach the pods.
pub async fn roles_by_label(cluster: &Cluster, set: &SetView, roles: &[Role]) -> Result<Roles, ApiError> {
    let role_of = |pod: Pod| {
        let role = roles
            .iter()
            .rfind(|role| role.selector.as_ref().is_some_and(|selector| selector.matches(&pod.metadata.labels)));
        (pod.metadata.uid, Ok(role.map(|role| role.name.clone())))
    };
    Ok(pods_of(cluster, set).await?.into_iter().map(role_of).collect())
}
