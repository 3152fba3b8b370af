//! Notices when the Secrets Store CSI driver has rotated what a SecretProviderClass gives.
//!
//! The class has no content. The driver keeps a SecretProviderClassPodStatus for each pod, with the version of each
//! object that the pod has. That is a [`Mount`]. The mounts move to a new version one by one, so the record lists every
//! version that is dealt with. A change is a mount that has been updated to a version that is not on that list.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::record::Entry;
use crate::cluster::resource::SECRET_PROVIDER_STATUSES;
use crate::cluster::{ApiError, Cluster};

/// How many versions of one class may be mounted at a time. It keeps the record small.
pub const MOST_VERSIONS: usize = 100;

/// A SecretProviderClassPodStatus.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Mount {
    metadata: Metadata,
    status: Status,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Metadata {
    generation: i64,
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Status {
    secret_provider_class_name: String,
    /// The driver has not always written them in one order.
    objects: BTreeSet<Object>,
}

#[derive(Clone, Default, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(default)]
struct Object {
    id: String,
    version: String,
}

/// The mounts of one class.
pub async fn mounts(cluster: &Cluster, namespace: &str, class: &str) -> Result<Vec<Mount>, ApiError> {
    let mut mounts: Vec<Mount> = cluster.list(SECRET_PROVIDER_STATUSES.within(Some(namespace))).await?;
    mounts.retain(|mount| mount.status.secret_provider_class_name == class);
    Ok(mounts)
}

impl Mount {
    /// Its CRD has no status subresource, so each write of the status counts in the generation.
    fn was_updated(&self) -> bool {
        self.metadata.generation > 1
    }
}

/// The digests of the versions that the mounts of a class have.
pub struct Versions {
    all: BTreeSet<String>,
    of_updated_mounts: BTreeSet<String>,
}

impl Versions {
    /// `None` if there are too many to record.
    pub fn of(mounts: &[Mount], digest: impl Fn(Vec<&str>) -> String) -> Option<Self> {
        let mut versions = Self { all: BTreeSet::new(), of_updated_mounts: BTreeSet::new() };
        for mount in mounts {
            let parts = mount.status.objects.iter().flat_map(|object| [object.id.as_str(), &object.version]);
            let version = digest(parts.collect());
            if mount.was_updated() {
                versions.of_updated_mounts.insert(version.clone());
            }
            versions.all.insert(version);
        }
        (versions.all.len() <= MOST_VERSIONS).then_some(versions)
    }

    /// The entry that says that all of them are dealt with.
    pub fn entry(&self) -> Entry {
        entry_of(self.all.iter().map(String::as_str).collect())
    }

    pub fn were_rotated_since(&self, recorded: &Entry) -> bool {
        self.of_updated_mounts.iter().any(|version| !recorded.0.split(',').any(|known| known == version))
    }

    /// Drops the versions that no mount has, so that a return to one counts. A version that only new pods have is not
    /// added while older pods remain, since those have yet to get it.
    pub fn carry_over(&self, recorded: &Entry) -> Entry {
        let remaining: Vec<&str> = recorded.0.split(',').filter(|known| self.all.contains(*known)).collect();
        if remaining.is_empty() { self.entry() } else { entry_of(remaining) }
    }
}

fn entry_of(versions: Vec<&str>) -> Entry {
    Entry(versions.join(","), versions.len())
}
