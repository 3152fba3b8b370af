//! An object with a pod template, as far as restarts are concerned.
//!
//! A [`WorkloadId`] names one, and a [`Workload`] is one as it was just read. [`Stored`] tells what record it carries.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use serde::Deserialize;
use serde_json::Value;

use super::annotations::Annotations;
use super::record::{RECORD_ANNOTATION, Record, STAMP_ANNOTATION};
use super::source::Manager;
use super::usage::{Reference, items, references};
use super::wishes::Wishes;
use crate::api::SetKind;
use crate::cluster::FIELD_MANAGER;
use crate::cluster::resource::{ARGO_ROLLOUTS, Address, CRON_JOBS, DAEMON_SETS, DEPLOYMENTS, Resource, STATEFUL_SETS};
use crate::model::Labels;

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum WorkloadKind {
    #[value(name = "deployments")]
    Deployment,
    #[value(name = "statefulsets")]
    StatefulSet,
    #[value(name = "daemonsets")]
    DaemonSet,
    #[value(name = "argorollouts")]
    Rollout,
    #[value(name = "cronjobs")]
    CronJob,
}

impl WorkloadKind {
    /// In the order of the variants, so that a kind is its own index.
    pub const ALL: [Self; 5] = [Self::Deployment, Self::StatefulSet, Self::DaemonSet, Self::Rollout, Self::CronJob];

    pub const fn resource(self) -> &'static Resource {
        match self {
            Self::Deployment => DEPLOYMENTS,
            Self::StatefulSet => STATEFUL_SETS,
            Self::DaemonSet => DAEMON_SETS,
            Self::Rollout => ARGO_ROLLOUTS,
            Self::CronJob => CRON_JOBS,
        }
    }

    /// `None` for a kind that no policy can target.
    pub fn as_set(self) -> Option<SetKind> {
        match self {
            Self::Deployment | Self::Rollout | Self::CronJob => None,
            Self::StatefulSet => Some(SetKind::StatefulSet),
            Self::DaemonSet => Some(SetKind::DaemonSet),
        }
    }
}

impl From<SetKind> for WorkloadKind {
    fn from(kind: SetKind) -> Self {
        match kind {
            SetKind::StatefulSet => Self::StatefulSet,
            SetKind::DaemonSet => Self::DaemonSet,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkloadId {
    pub namespace: String,
    pub kind: WorkloadKind,
    pub name: String,
}

impl WorkloadId {
    pub fn address(&self) -> Address {
        self.kind.resource().named(&self.namespace, &self.name)
    }
}

/// The kinds differ little in what is read, so the spec and the status stay JSON.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Workload {
    pub metadata: Metadata,
    pub spec: Value,
    pub status: Value,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Metadata {
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub deletion_timestamp: Option<String>,
    pub labels: Labels,
    pub annotations: Annotations,
    pub managed_fields: Vec<Manager>,
}

/// The record that a workload carries.
pub enum Stored {
    Absent,
    /// `kubectl rollout undo` has brought back an old one, or it can't be read.
    Foreign,
    Ours(Record),
}

/// The pod template of a spec. A CronJob has it within the template of its Jobs.
pub fn template_in(spec: &Value) -> &Value {
    spec.pointer("/jobTemplate/spec/template").unwrap_or(&spec["template"])
}

pub fn template_annotations(template: &Value) -> Annotations {
    Annotations::deserialize(&template["metadata"]["annotations"]).unwrap_or_default()
}

impl Workload {
    pub fn wishes(&self) -> Wishes {
        Wishes::read(&self.metadata.annotations, &template_annotations(template_in(&self.spec)))
    }

    pub fn references(&self) -> Vec<Reference> {
        references(template_in(&self.spec))
    }

    pub fn is_on_delete(&self) -> bool {
        self.spec["updateStrategy"]["type"] == "OnDelete"
    }

    /// Whether its controller has seen its latest spec.
    pub fn is_observed(&self) -> bool {
        self.status["observedGeneration"].as_i64() >= Some(self.metadata.generation)
    }

    /// The selector of its pods, as the text of a query.
    pub fn selector(&self) -> String {
        let Ok(selector) = LabelSelector::deserialize(&self.spec["selector"]) else { return String::new() };
        Selector::try_from(selector).map(|selector| selector.to_string()).unwrap_or_default()
    }

    pub fn containers(&self) -> impl Iterator<Item = &Value> {
        items(&self.spec["template"]["spec"], "containers")
    }

    /// Whether the template has this stamp, which is the annotation or the name of a variable.
    pub fn has_stamp(&self, stamp: &str) -> bool {
        if stamp == STAMP_ANNOTATION {
            return self.spec["template"]["metadata"]["annotations"].get(stamp).is_some();
        }
        let mut variables = self.containers().flat_map(|container| items(container, "env"));
        variables.any(|variable| variable["name"] == stamp)
    }

    /// Reads the record. Its field manager tells whether it is ours.
    pub fn record(&self) -> Stored {
        let Some(text) = self.metadata.annotations.get(RECORD_ANNOTATION) else { return Stored::Absent };
        let field = format!("f:{RECORD_ANNOTATION}");
        let owns = |manager: &&Manager| manager.fields_v1["f:metadata"]["f:annotations"].get(&field).is_some();
        let owners: Vec<&Manager> = self.metadata.managed_fields.iter().filter(owns).collect();
        let ours = owners.is_empty() || owners.iter().any(|owner| owner.manager == FIELD_MANAGER);
        match serde_json::from_str(text) {
            Ok(record) if ours => Stored::Ours(record),
            _ => Stored::Foreign,
        }
    }
}
