//! Names what a request is about.
//!
//! A [`Resource`] is a type of object, such as pods. An [`Address`] is one object of that type, or a collection of
//! them.

use crate::api::SetKind;

/// A type of object.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Resource {
    pub group: &'static str,
    pub version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
}

const fn resource(group: &'static str, kind: &'static str, plural: &'static str) -> Resource {
    Resource { group, version: "v1", kind, plural }
}

const SECRETS_STORE: &str = "secrets-store.csi.x-k8s.io";

pub const PODS: &Resource = &resource("", "Pod", "pods");
pub const EVENTS: &Resource = &resource("", "Event", "events");
pub const STATEFUL_SETS: &Resource = &resource("apps", "StatefulSet", "statefulsets");
pub const DAEMON_SETS: &Resource = &resource("apps", "DaemonSet", "daemonsets");
pub const REVISIONS: &Resource = &resource("apps", "ControllerRevision", "controllerrevisions");
pub const NAMESPACES: &Resource = &resource("", "Namespace", "namespaces");
pub const NODES: &Resource = &resource("", "Node", "nodes");
pub const BUDGETS: &Resource = &resource("policy", "PodDisruptionBudget", "poddisruptionbudgets");
pub const LEASES: &Resource = &resource("coordination.k8s.io", "Lease", "leases");
pub const DEPLOYMENTS: &Resource = &resource("apps", "Deployment", "deployments");
pub const REPLICA_SETS: &Resource = &resource("apps", "ReplicaSet", "replicasets");
pub const CONFIG_MAPS: &Resource = &resource("", "ConfigMap", "configmaps");
pub const SECRETS: &Resource = &resource("", "Secret", "secrets");
pub const JOBS: &Resource = &resource("batch", "Job", "jobs");
pub const CRON_JOBS: &Resource = &resource("batch", "CronJob", "cronjobs");
pub const ARGO_ROLLOUTS: &Resource =
    &Resource { version: "v1alpha1", ..resource("argoproj.io", "Rollout", "rollouts") };
pub const SECRET_PROVIDER_CLASSES: &Resource = &resource(SECRETS_STORE, "SecretProviderClass", "secretproviderclasses");
pub const SECRET_PROVIDER_STATUSES: &Resource =
    &resource(SECRETS_STORE, "SecretProviderClassPodStatus", "secretproviderclasspodstatuses");
pub const WEBHOOK_CONFIGURATIONS: &Resource =
    &resource("admissionregistration.k8s.io", "ValidatingWebhookConfiguration", "validatingwebhookconfigurations");
pub const POLICIES: &Resource = &resource("ondelete.dev", "RolloutPolicy", "rolloutpolicies");
pub const LIMITS: &Resource = &resource("ondelete.dev", "RolloutLimit", "rolloutlimits");
pub const PROCEDURES: &Resource = &resource("ondelete.dev", "RolloutProcedure", "rolloutprocedures");

/// The resource of a kind of set.
pub fn of_kind(kind: SetKind) -> &'static Resource {
    match kind {
        SetKind::StatefulSet => STATEFUL_SETS,
        SetKind::DaemonSet => DAEMON_SETS,
    }
}

impl Resource {
    /// The `apiVersion` of its objects.
    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.into() } else { format!("{}/{}", self.group, self.version) }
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

    /// One object that is in no namespace.
    pub fn cluster_wide(&'static self, name: &str) -> Address {
        Address { name: Some(name.to_owned()), ..self.within(None) }
    }

    /// One object.
    pub fn named(&'static self, namespace: &str, name: &str) -> Address {
        Address { name: Some(name.to_owned()), ..self.within(Some(namespace)) }
    }
}

/// An object, one of its subresources, or a collection.
#[derive(Clone, Debug)]
pub struct Address {
    pub(super) resource: &'static Resource,
    pub(super) namespace: Option<String>,
    pub(super) name: Option<String>,
    pub(super) subresource: Option<&'static str>,
    pub(super) query: Vec<(&'static str, String)>,
}

impl Address {
    /// A subresource of the object, such as `status`.
    pub fn sub(self, subresource: &'static str) -> Self {
        Self { subresource: Some(subresource), ..self }
    }

    /// The part of the object's collection that has its name. A role that names the object covers reading that.
    pub(super) fn into_collection(mut self) -> Self {
        match self.name.take() {
            Some(name) => self.with("fieldSelector", format!("metadata.name={name}")),
            None => self,
        }
    }

    /// The part of the collection that a label selector matches.
    pub fn labelled(self, selector: &str) -> Self {
        self.with("labelSelector", selector)
    }

    /// Adds a parameter to the query.
    pub fn with(mut self, parameter: &'static str, value: impl ToString) -> Self {
        self.query.push((parameter, value.to_string()));
        self
    }

    /// Names the right that a request needs, in the terms of RBAC: `create pods/eviction in namespace db`.
    pub fn access(&self, verb: &str) -> String {
        let resource = match self.subresource {
            Some(subresource) => format!("{}/{subresource}", self.resource.plural),
            None => self.resource.plural.to_owned(),
        };
        match &self.namespace {
            Some(namespace) => format!("{verb} {resource} in namespace {namespace}"),
            None => format!("{verb} {resource} across the cluster"),
        }
    }
}
