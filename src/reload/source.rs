//! A ConfigMap, Secret or SecretProviderClass, which is a source of configuration.
//!
//! A [`SourceId`] names one within a namespace. A [`Source`] is one as it was just read. Its values live only as long
//! as one reconcile, and it has no `Debug`, so that they can't reach a log.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::annotations::{IGNORE, MATCH, boolean};
use super::secrets_store::{self, Mount};
use crate::api::FollowedResource;
use crate::cluster::resource::{CONFIG_MAPS, Resource, SECRET_PROVIDER_CLASSES, SECRETS};
use crate::cluster::{ApiError, Cluster};
use crate::model::Labels;

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SourceKind {
    #[value(name = "configmaps")]
    ConfigMap,
    #[value(name = "secrets")]
    Secret,
    #[value(name = "secretproviderclasses")]
    SecretProviderClass,
}

impl SourceKind {
    /// In the order of the variants, so that a kind is its own index.
    pub const ALL: [Self; 3] = [Self::ConfigMap, Self::Secret, Self::SecretProviderClass];
    /// The kinds that every cluster has, and that hold their content themselves.
    pub const BUILT_IN: [Self; 2] = [Self::ConfigMap, Self::Secret];

    pub const fn resource(self) -> &'static Resource {
        match self {
            Self::ConfigMap => CONFIG_MAPS,
            Self::Secret => SECRETS,
            Self::SecretProviderClass => SECRET_PROVIDER_CLASSES,
        }
    }

    /// As in `secret/NAME`.
    pub fn lower_case(self) -> String {
        self.resource().kind.to_lowercase()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceId {
    pub kind: SourceKind,
    pub name: String,
}

impl SourceId {
    /// The source that a policy's status names.
    pub fn of(resource: &FollowedResource) -> Option<Self> {
        let kind = SourceKind::BUILT_IN.into_iter().find(|kind| kind.resource().kind == resource.kind)?;
        Some(Self { kind, name: resource.name.clone() })
    }

    /// `None` if it does not exist.
    pub async fn read(&self, cluster: &Cluster, namespace: &str) -> Result<Option<Source>, ApiError> {
        let mut source: Option<Source> = cluster.get(self.kind.resource().named(namespace, &self.name)).await?;
        if let Some(class) = source.as_mut().filter(|_| self.kind == SourceKind::SecretProviderClass) {
            class.mounts = secrets_store::mounts(cluster, namespace, &self.name).await?;
        }
        Ok(source)
    }
}

impl fmt::Display for SourceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}", self.kind, self.name)
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Source {
    pub metadata: Metadata,
    pub data: BTreeMap<String, String>,
    pub binary_data: BTreeMap<String, String>,
    pub immutable: bool,
    /// Of a SecretProviderClass: what each pod has got from it.
    #[serde(skip)]
    pub mounts: Vec<Mount>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Metadata {
    pub name: String,
    pub resource_version: String,
    pub creation_timestamp: Option<Timestamp>,
    pub labels: Labels,
    pub annotations: Marks,
    pub managed_fields: Vec<Manager>,
}

/// Only these two are read: kubectl keeps a copy of the whole Secret in another annotation.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Marks {
    #[serde(rename = "reloader.stakater.com/match")]
    pub matches: Option<String>,
    #[serde(rename = "reloader.stakater.com/ignore")]
    pub ignore: Option<String>,
}

/// An entry of `managedFields`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Manager {
    pub manager: String,
    pub time: Option<Timestamp>,
    pub fields_v1: Value,
}

impl Source {
    /// Whether it offers itself to workloads that have the `search` annotation.
    pub fn matches(&self) -> bool {
        self.metadata.annotations.matches.as_deref().and_then(boolean) == Some(true)
    }

    /// Whether it asks that no workload restart for it.
    pub fn is_ignored(&self) -> bool {
        self.metadata.annotations.ignore.as_deref().and_then(boolean) == Some(true)
    }

    /// Its annotations whose value is no boolean.
    pub fn unreadable_marks(&self) -> impl Iterator<Item = &'static str> {
        let Marks { matches, ignore } = &self.metadata.annotations;
        let is_unreadable = |value: &Option<String>| value.as_deref().is_some_and(|value| boolean(value).is_none());
        let marks = [(MATCH, is_unreadable(matches)), (IGNORE, is_unreadable(ignore))];
        marks.into_iter().filter_map(|(key, unreadable)| unreadable.then_some(key))
    }

    pub fn has_key(&self, key: &str) -> bool {
        self.data.contains_key(key) || self.binary_data.contains_key(key)
    }

    /// The last write by a manager of this key, or of any. Removing a key may leave no such trace.
    pub fn written_at(&self, key: Option<&str>) -> Option<Timestamp> {
        let writers = self.metadata.managed_fields.iter().filter(|manager| manager.owns_data(key));
        writers.filter_map(|manager| manager.time).max()
    }
}

impl Manager {
    /// Whether it has written this key of the content, or any key.
    fn owns_data(&self, key: Option<&str>) -> bool {
        let lists = ["f:data", "f:binaryData", "f:stringData"];
        let mut owned = lists.into_iter().filter_map(|list| self.fields_v1.get(list));
        owned.any(|keys| key.is_none_or(|key| keys.get(format!("f:{key}")).is_some()))
    }
}
