//! The pods of a request, from a live read, because an address from a cache may be another pod's by now.
//!
//! A `Member` is a slot as the planner saw it. `PodDetails` are what the API server holds. A [`LivePod`] pairs the two
//! by UID, so a step never reaches a pod that has replaced the one it was meant for.
//!
//! The planner alone says whether a member may be probed. A pod's Ready condition is not read here: a sidecar can keep
//! it false on a pod that is to be restarted through its hooks.

use std::sync::Arc;
use std::time::Instant;

use super::recent_pods::{PodsByUid, RecentPods};
use crate::api::{SetKind, Variables};
use crate::cluster::pod_lists::pods_of;
use crate::cluster::slim::PodDetails;
use crate::cluster::{ApiError, Cluster};
use crate::model::{SetView, ordinal_in};
use crate::plan::{Member, StepScope};
use crate::policy::Port;

/// What a probe names, and the pod lacks.
#[derive(Debug, thiserror::Error)]
pub enum PodError {
    #[error("it has no port named {0}")]
    NoPort(String),
    #[error("it has no container {0}")]
    NoContainer(String),
}

impl PodDetails {
    /// A name that no port has may be a number in quotes.
    pub fn port(&self, port: &Port) -> Result<u16, PodError> {
        let name = match port {
            Port::Number(number) => return Ok(*number),
            Port::Named(name) => name,
        };
        let mut ports = self.containers.iter().flat_map(|container| &container.ports);
        match ports.find(|port| port.name == *name) {
            Some(port) => Ok(port.container_port),
            None => name.parse().map_err(|_| PodError::NoPort(name.clone())),
        }
    }

    pub fn container(&self, name: &str) -> Result<&str, PodError> {
        let found = self.containers.iter().find(|container| container.name == name);
        found.map(|container| container.name.as_str()).ok_or_else(|| PodError::NoContainer(name.to_owned()))
    }

    /// `in_spec` is the policy's `container`. The pod's own first may be an injected one, so it is the last resort.
    pub fn main_container(&self, set: &SetView, in_spec: Option<&str>) -> &str {
        let by_annotation = self.default_container.as_deref();
        let first_of_template = set.containers.first().map(String::as_str);
        let first = self.containers.first().map(|container| container.name.as_str());
        let mut names = [in_spec, by_annotation, first_of_template, first].into_iter().flatten();
        names.find_map(|name| self.container(name).ok()).unwrap_or_default()
    }

    /// A pod with just those of its containers that a template lacks. Something has injected them.
    pub fn beyond(&self, template: &Self) -> Self {
        let injected = self.containers.iter().filter(|container| template.container(&container.name).is_err());
        Self { containers: injected.cloned().collect(), ..Self::default() }
    }
}

/// A slot, with its pod if that is still the one that the planner saw.
pub struct LivePod<'a> {
    pub member: &'a Member,
    /// None if the slot was empty, or its pod was terminating or has been replaced since.
    pub pod: Option<Arc<PodDetails>>,
    /// The policy's `container`.
    pub main_container: Option<&'a str>,
}

/// Gives one [`LivePod`] for each member, in the same order.
pub async fn read<'a>(
    cluster: &Cluster,
    scope: &'a StepScope,
    recent: &RecentPods,
) -> Result<Vec<LivePod<'a>>, ApiError> {
    let mut sets: Vec<&SetView> = scope.members.iter().map(|member| member.set.as_ref()).collect();
    sets.dedup_by_key(|set| &set.uid);
    let asked_at = Instant::now();
    let pods = recent.keep(pods_of(cluster, &sets).await?, asked_at);
    Ok(pair(scope, &pods))
}

/// The same without a request. `None` unless a read of a moment ago has all these pods, and their addresses.
pub fn recall<'a>(scope: &'a StepScope, recent: &RecentPods) -> Option<Vec<LivePod<'a>>> {
    let pods = pair(scope, &*recent.get()?);
    let is_known = |live: &LivePod| live.member.uid.is_none() || live.address().is_some();
    pods.iter().all(is_known).then_some(pods)
}

fn pair<'a>(scope: &'a StepScope, pods: &PodsByUid) -> Vec<LivePod<'a>> {
    let main_container = scope.compiled.container.as_deref();
    let pair = |member: &'a Member| {
        let pod = member.uid.as_ref().and_then(|uid| pods.get(uid)).cloned();
        LivePod { member, pod, main_container }
    };
    scope.members.iter().map(pair).collect()
}

impl LivePod<'_> {
    /// The pod's name, or the slot's if there is no pod.
    pub fn name(&self) -> &str {
        self.pod.as_ref().map_or(&self.member.slot, |pod| &pod.name)
    }

    pub fn address(&self) -> Option<String> {
        let ip = self.pod.as_ref()?.ip?;
        Some(ip.to_string())
    }

    /// The variables that describe its set.
    pub fn rollout_variables(&self) -> Variables {
        let set = &self.member.set;
        Variables::from([
            ("NAMESPACE".into(), set.namespace.clone()),
            ("SET_NAME".into(), set.name.clone()),
            ("REPLICAS".into(), self.member.replicas.to_string()),
            ("REVISION".into(), set.update_revision.clone()),
        ])
    }

    /// The variables that describe it and its set. One whose value is unknown is left out.
    pub fn variables(&self) -> Variables {
        let mut variables = self.rollout_variables();
        variables.insert("POD_NAME".into(), self.name().to_owned());
        if let Some(address) = self.address() {
            variables.insert("POD_IP".into(), address);
        }
        if let Some(ordinal) = self.ordinal() {
            variables.insert("POD_ORDINAL".into(), ordinal.to_owned());
        }
        if let Some(node) = self.node_name() {
            variables.insert("NODE_NAME".into(), node.to_owned());
        }
        variables
    }

    fn ordinal(&self) -> Option<&str> {
        match self.member.set.kind {
            SetKind::StatefulSet => ordinal_in(&self.member.slot),
            SetKind::DaemonSet => None,
        }
    }

    pub fn node_name(&self) -> Option<&str> {
        match self.member.set.kind {
            SetKind::StatefulSet => self.pod.as_ref()?.node_name.as_deref(),
            // The slots of a DaemonSet are named after their nodes.
            SetKind::DaemonSet => Some(&self.member.slot),
        }
    }
}
