//! The resources that are used, and their addresses.

use crate::api::SetKind;
use crate::text::escape_for_url;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Resource {
    pub group: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
}

const fn resource(group: &'static str, kind: &'static str, plural: &'static str) -> Resource {
    Resource { group, kind, plural }
}

pub const PODS: &Resource = &resource("", "Pod", "pods");
pub const EVENTS: &Resource = &resource("", "Event", "events");
pub const STATEFUL_SETS: &Resource = &resource("apps", "StatefulSet", "statefulsets");
pub const DAEMON_SETS: &Resource = &resource("apps", "DaemonSet", "daemonsets");
pub const REVISIONS: &Resource = &resource("apps", "ControllerRevision", "controllerrevisions");
pub const NODES: &Resource = &resource("", "Node", "nodes");
pub const BUDGETS: &Resource = &resource("policy", "PodDisruptionBudget", "poddisruptionbudgets");
pub const LEASES: &Resource = &resource("coordination.k8s.io", "Lease", "leases");
pub const DEPLOYMENTS: &Resource = &resource("apps", "Deployment", "deployments");
pub const REPLICA_SETS: &Resource = &resource("apps", "ReplicaSet", "replicasets");
pub const CONFIG_MAPS: &Resource = &resource("", "ConfigMap", "configmaps");
pub const SECRETS: &Resource = &resource("", "Secret", "secrets");
pub const JOBS: &Resource = &resource("batch", "Job", "jobs");
pub const CRON_JOBS: &Resource = &resource("batch", "CronJob", "cronjobs");
pub const POLICIES: &Resource = &resource("ondelete.dev", "RolloutPolicy", "rolloutpolicies");

pub fn of_kind(kind: SetKind) -> &'static Resource {
    match kind {
        SetKind::StatefulSet => STATEFUL_SETS,
        SetKind::DaemonSet => DAEMON_SETS,
    }
}

impl Resource {
    pub fn api_version(&self) -> String {
        if self.group.is_empty() { "v1".into() } else { format!("{}/v1", self.group) }
    }

    /// The collection in one namespace, or in all.
    pub fn within(&'static self, namespace: Option<&str>) -> Address {
        Address {
            resource: self,
            namespace: namespace.map(str::to_owned),
            name: None,
            subresource: None,
            query: Vec::new(),
        }
    }

    pub fn named(&'static self, namespace: &str, name: &str) -> Address {
        Address { name: Some(name.to_owned()), ..self.within(Some(namespace)) }
    }
}

#[derive(Clone, Debug)]
pub struct Address {
    resource: &'static Resource,
    namespace: Option<String>,
    name: Option<String>,
    subresource: Option<&'static str>,
    query: Vec<(&'static str, String)>,
}

impl Address {
    pub fn sub(self, subresource: &'static str) -> Self {
        Self { subresource: Some(subresource), ..self }
    }

    pub fn with(mut self, parameter: &'static str, value: impl ToString) -> Self {
        self.query.push((parameter, value.to_string()));
        self
    }

    pub fn uri(&self) -> String {
        let root = if self.resource.group.is_empty() { "api" } else { "apis" };
        let mut uri = format!("/{root}/{}", self.resource.api_version());
        let namespace = self.namespace.as_deref();
        let segments = [
            namespace.and(Some("namespaces")),
            namespace,
            Some(self.resource.plural),
            self.name.as_deref(),
            self.subresource,
        ];
        for segment in segments.into_iter().flatten() {
            uri += &format!("/{}", escape_for_url(segment));
        }
        for (index, (parameter, value)) in self.query.iter().enumerate() {
            uri += &format!("{}{parameter}={}", if index == 0 { '?' } else { '&' }, escape_for_url(value));
        }
        uri
    }

    /// In the terms of RBAC: `create pods/eviction in namespace db`.
    pub fn access(&self, verb: &str) -> String {
        let subresource = self.subresource.map(|name| format!("/{name}")).unwrap_or_default();
        let scope = self.namespace.as_ref().map_or("across the cluster".into(), |name| format!("in namespace {name}"));
        format!("{verb} {}{subresource} {scope}", self.resource.plural)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_values_stay_text() {
        let address = PODS.named("..", "a/b?c").sub("eviction").with("labelSelector", "a=b&c");
        assert_eq!(address.uri(), "/api/v1/namespaces/%2E%2E/pods/a%2Fb%3Fc/eviction?labelSelector=a%3Db%26c");
    }
}
