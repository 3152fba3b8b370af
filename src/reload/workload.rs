//! A Deployment, StatefulSet or DaemonSet, as far as restarts are concerned.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use serde::Deserialize;
use serde_json::Value;

use super::annotations::{Annotations, Wishes};
use super::record::{RECORD_ANNOTATION, Record, STAMP_ANNOTATION};
use super::source::{Manager, SourceId};
use super::usage::{Reference, items, references};
use crate::api::SetKind;
use crate::cluster::FIELD_MANAGER;
use crate::cluster::resource::{DAEMON_SETS, DEPLOYMENTS, Resource, STATEFUL_SETS};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum WorkloadKind {
    Deployment,
    StatefulSet,
    DaemonSet,
}

impl WorkloadKind {
    pub const ALL: [Self; 3] = [Self::Deployment, Self::StatefulSet, Self::DaemonSet];

    pub const fn resource(self) -> &'static Resource {
        match self {
            Self::Deployment => DEPLOYMENTS,
            Self::StatefulSet => STATEFUL_SETS,
            Self::DaemonSet => DAEMON_SETS,
        }
    }

    pub fn as_set(self) -> Option<SetKind> {
        match self {
            Self::Deployment => None,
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
    pub annotations: Annotations,
    pub managed_fields: Vec<Manager>,
}

pub enum Stored {
    Absent,
    /// `kubectl rollout undo` has brought back an old one, or it can't be read.
    Foreign,
    Ours(Record),
}

pub fn template_annotations(template: &Value) -> Annotations {
    Annotations::deserialize(&template["metadata"]["annotations"]).unwrap_or_default()
}

impl Workload {
    pub fn wishes(&self) -> Wishes {
        Wishes::read(&self.metadata.annotations, &template_annotations(&self.spec["template"]))
    }

    pub fn references(&self) -> Vec<Reference> {
        references(&self.spec["template"])
    }

    pub fn is_on_delete(&self) -> bool {
        self.spec["updateStrategy"]["type"] == "OnDelete"
    }

    pub fn is_observed(&self) -> bool {
        self.status["observedGeneration"].as_i64() >= Some(self.metadata.generation)
    }

    pub fn selector(&self) -> String {
        let selector = LabelSelector::deserialize(&self.spec["selector"])
            .ok()
            .and_then(|selector| Selector::try_from(selector).ok());
        selector.map(|selector| selector.to_string()).unwrap_or_default()
    }

    pub fn containers(&self) -> impl Iterator<Item = &Value> {
        items(&self.spec["template"]["spec"], "containers")
    }

    pub fn has_stamp(&self, stamp: &str) -> bool {
        match stamp {
            STAMP_ANNOTATION => self.spec["template"]["metadata"]["annotations"].get(stamp).is_some(),
            variable => {
                self.containers().flat_map(|container| items(container, "env")).any(|entry| entry["name"] == variable)
            }
        }
    }

    pub fn record(&self) -> Stored {
        let Some(text) = self.metadata.annotations.get(RECORD_ANNOTATION) else { return Stored::Absent };
        let field = format!("f:{RECORD_ANNOTATION}");
        let owns = |manager: &&Manager| manager.fields_v1["f:metadata"]["f:annotations"].get(&field).is_some();
        let owners: Vec<&Manager> = self.metadata.managed_fields.iter().filter(owns).collect();
        let ours = owners.is_empty() || owners.iter().any(|owner| owner.manager == FIELD_MANAGER);
        serde_json::from_str(text).ok().filter(|_| ours).map_or(Stored::Foreign, Stored::Ours)
    }
}

/// What the cache holds of a workload: enough to tell which events concern it.
#[derive(Clone, Debug)]
pub struct Interest {
    pub wishes: Wishes,
    pub referenced: Vec<SourceId>,
    pub has_record: bool,
    /// Of its UID, template and annotations.
    pub fingerprint: u64,
    pub template: u64,
    pub version: u64,
    /// The resource version of the write that last changed the template, if a watch saw it.
    pub template_version: Option<u64>,
}

impl Interest {
    pub fn matters(&self, auto_all: bool) -> bool {
        self.has_record || self.wishes.opts_in(auto_all) || !self.wishes.problems.is_empty()
    }

    pub fn concerns(&self, source: &SourceId) -> bool {
        self.referenced.contains(source) || self.wishes.lists(source)
    }
}
