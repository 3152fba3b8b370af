//! Decodes objects straight into slim views, so that fields that are not needed are never built.
//!
//! A [`View`] says which resource it is of, and which parts of the spec and the status it reads. [`Slim`] wraps one
//! with the little metadata that kube's watcher needs.

mod container;
mod details;
mod limit;
mod pod;
mod policy;
mod procedure;
mod set;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Debug;

use jiff::Timestamp;
use kube::core::{DynamicResourceScope, ObjectMeta};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Deserializer};

use super::resource::{BUDGETS, NODES, Resource};
use crate::model::{Images, Labels};
use details::ContainerPort;
pub use details::{PodDetails, PodWithDetails};
pub use pod::PodAndOwner;
pub use procedure::Procedure;
pub use set::{DaemonSet, Revision, StatefulSet};

/// What is kept of an object.
pub trait View: Clone + Debug + Send + Sync + 'static {
    const RESOURCE: &'static Resource;
    /// A label selector that every object of interest matches.
    const LABELS: &'static str = "";
    /// The server need send nothing but the metadata.
    const METADATA_ONLY: bool = false;
    /// The page size of the lists that fill a store. Each page is held whole for a moment, which sets the peak of
    /// memory.
    const PAGE_SIZE: u32 = 50;
    type Spec: DeserializeOwned + Default;
    type Status: DeserializeOwned + Default;

    /// Builds the view, or gives `None` for an object of no interest.
    fn of(metadata: Metadata, spec: Self::Spec, status: Self::Status) -> Option<Self>;
}

/// The fields of `metadata` that some view reads.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<Timestamp>,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub finalizers: Vec<String>,
    pub owner_references: Vec<Owner>,
    /// The number of a ControllerRevision, which is a top-level field of that object.
    #[serde(skip)]
    pub revision: i64,
}

/// An ordinary container of a pod or a template.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerSpec {
    name: String,
    image: String,
    ports: Vec<ContainerPort>,
}

fn images_of(containers: &[ContainerSpec]) -> Images {
    Images::of(containers.iter().map(|container| (container.name.as_str(), container.image.as_str())))
}

/// An owner reference.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Owner {
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub controller: bool,
}

/// A decoded object. It has no view if it is of no interest.
#[derive(Clone, Debug)]
pub struct Slim<T> {
    /// Only the name, namespace and resource version.
    meta: ObjectMeta,
    pub view: Option<T>,
}

impl<T> Slim<T> {
    pub fn namespace(&self) -> &str {
        self.meta.namespace.as_deref().unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        self.meta.name.as_deref().unwrap_or_default()
    }
}

impl<'de, T: View> Deserialize<'de> for Slim<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Object<Spec, Status> {
            metadata: Metadata,
            spec: Option<Spec>,
            status: Option<Status>,
            #[serde(default)]
            revision: i64,
        }
        let Object { metadata, spec, status, revision } = Object::<T::Spec, T::Status>::deserialize(deserializer)?;
        let metadata = Metadata { revision, ..metadata };
        let meta = ObjectMeta {
            name: Some(metadata.name.clone()),
            namespace: Some(metadata.namespace.clone()),
            resource_version: Some(metadata.resource_version.clone()),
            ..ObjectMeta::default()
        };
        let view = T::of(metadata, spec.unwrap_or_default(), status.unwrap_or_default());
        Ok(Self { meta, view })
    }
}

impl<T: View> kube::Resource for Slim<T> {
    type DynamicType = ();
    type Scope = DynamicResourceScope;

    fn kind((): &()) -> Cow<'_, str> {
        T::RESOURCE.kind.into()
    }

    fn group((): &()) -> Cow<'_, str> {
        T::RESOURCE.group.into()
    }

    fn version((): &()) -> Cow<'_, str> {
        T::RESOURCE.version.into()
    }

    fn plural((): &()) -> Cow<'_, str> {
        T::RESOURCE.plural.into()
    }

    fn metadata_api() -> bool {
        T::METADATA_ONLY
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}

/// A disruption budget. Only the fact that one changed is of use, so nothing of it is kept.
#[derive(Clone, Debug)]
pub struct Budget;

impl View for Budget {
    const RESOURCE: &'static Resource = BUDGETS;
    const METADATA_ONLY: bool = true;
    type Spec = IgnoredAny;
    type Status = IgnoredAny;

    fn of(_: Metadata, _: IgnoredAny, _: IgnoredAny) -> Option<Self> {
        None
    }
}

/// The labels of a node.
#[derive(Clone, Debug)]
pub struct Node(pub Labels);

impl View for Node {
    const RESOURCE: &'static Resource = NODES;
    const METADATA_ONLY: bool = true;
    type Spec = IgnoredAny;
    type Status = IgnoredAny;

    fn of(metadata: Metadata, _: IgnoredAny, _: IgnoredAny) -> Option<Self> {
        Some(Self(metadata.labels))
    }
}
