//! Decodes what a step needs to reach a pod. No cache keeps this.

use std::net::IpAddr;

use serde::Deserialize;

use super::pod::{DEFAULT_CONTAINER_ANNOTATION, PodSpec, PodStatus};
use super::{Metadata, View};
use crate::cluster::resource::{PODS, Resource};
use crate::model::{Labels, PodView};

/// Of a pod, or of a pod template.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Parts")]
pub struct PodDetails {
    pub name: String,
    pub uid: String,
    pub labels: Labels,
    /// The container that its annotation names.
    pub default_container: Option<String>,
    pub node_name: Option<String>,
    pub ip: Option<IpAddr>,
    /// The init containers come last.
    pub containers: Vec<ContainerDetails>,
}

#[derive(Clone, Debug)]
pub struct ContainerDetails {
    pub name: String,
    pub ports: Vec<ContainerPort>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ContainerPort {
    pub name: String,
    pub container_port: u16,
}

/// One live read serves both the planner and the steps that it starts.
#[derive(Clone, Debug)]
pub struct PodWithDetails {
    pub view: PodView,
    pub details: PodDetails,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Parts {
    metadata: Metadata,
    spec: PodSpec,
    status: PodStatus,
}

impl From<Parts> for PodDetails {
    fn from(parts: Parts) -> Self {
        Self::of(&parts.metadata, &parts.spec, &parts.status)
    }
}

impl PodDetails {
    fn of(metadata: &Metadata, spec: &PodSpec, status: &PodStatus) -> Self {
        let ordinary = spec.containers.iter().map(|container| (&container.name, &container.ports));
        let init = spec.init_containers.iter().map(|container| (&container.name, &container.ports));
        let containers =
            ordinary.chain(init).map(|(name, ports)| ContainerDetails { name: name.clone(), ports: ports.clone() });
        Self {
            name: metadata.name.clone(),
            uid: metadata.uid.clone(),
            labels: metadata.labels.clone(),
            default_container: metadata.annotations.get(DEFAULT_CONTAINER_ANNOTATION).cloned(),
            node_name: spec.node_name.clone(),
            ip: status.pod_ip.as_ref().and_then(|ip| ip.parse().ok()),
            containers: containers.collect(),
        }
    }
}

impl View for PodWithDetails {
    const RESOURCE: &'static Resource = PODS;
    type Spec = PodSpec;
    type Status = PodStatus;

    fn of(metadata: Metadata, spec: PodSpec, status: PodStatus) -> Option<Self> {
        let details = PodDetails::of(&metadata, &spec, &status);
        Some(Self { view: PodView::of(metadata, spec, status)?, details })
    }
}
