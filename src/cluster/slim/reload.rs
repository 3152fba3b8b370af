//! What the watches for configuration restarts keep.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::{Metadata, View};
use crate::cluster::resource::{CONFIG_MAPS, Resource, SECRETS};
use crate::reload::annotations::{Wishes, is_relevant};
use crate::reload::record::RECORD_ANNOTATION;
use crate::reload::usage::references;
use crate::reload::workload::{Interest, WorkloadKind, template_annotations};

/// `KIND` is an index into `WorkloadKind::ALL`.
#[derive(Clone, Debug)]
pub struct Reloadable<const KIND: usize>(pub Interest);

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Spec {
    template: Value,
}

impl<const KIND: usize> View for Reloadable<KIND> {
    const RESOURCE: &'static Resource = WorkloadKind::ALL[KIND].resource();
    type Spec = Spec;
    type Status = IgnoredAny;

    fn of(mut metadata: Metadata, Spec { template }: Spec, _: IgnoredAny) -> Option<Self> {
        metadata.annotations.retain(|key, _| key == RECORD_ANNOTATION || is_relevant(key));
        let mut referenced: Vec<_> = references(&template).into_iter().map(|reference| reference.source).collect();
        referenced.sort_unstable();
        referenced.dedup();
        Some(Self(Interest {
            wishes: Wishes::read(&metadata.annotations, &template_annotations(&template)),
            referenced,
            has_record: metadata.annotations.contains_key(RECORD_ANNOTATION),
            fingerprint: hash((&metadata.uid, &template, &metadata.annotations)),
            template: hash(&template),
            version: metadata.resource_version.parse().unwrap_or_default(),
            template_version: None,
        }))
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// A ConfigMap or Secret. Only the fact that it changed is of use, so nothing of it is kept.
#[derive(Clone, Debug)]
pub struct Touched<const SECRET: bool>;

impl<const SECRET: bool> View for Touched<SECRET> {
    const RESOURCE: &'static Resource = if SECRET { SECRETS } else { CONFIG_MAPS };
    const METADATA_ONLY: bool = true;
    const PAGE_SIZE: u32 = crate::cluster::client::SMALL_PAGE_SIZE;
    type Spec = IgnoredAny;
    type Status = IgnoredAny;

    fn of(_: Metadata, _: IgnoredAny, _: IgnoredAny) -> Option<Self> {
        None
    }
}
