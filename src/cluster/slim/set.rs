use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use serde::Deserialize;

use super::{Metadata, View};
use crate::api::{RELEASE_ANNOTATION, SetKind};
use crate::cluster::resource::{Resource, STATEFUL_SETS};
use crate::plan::SetView;

#[derive(Clone, Debug)]
pub struct StatefulSet(pub SetView);

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SetSpec {
    replicas: Option<usize>,
    selector: LabelSelector,
    update_strategy: Strategy,
    pod_management_policy: String,
    min_ready_seconds: i64,
    ordinals: Ordinals,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Strategy {
    r#type: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Ordinals {
    start: usize,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SetStatus {
    observed_generation: i64,
    current_revision: String,
    update_revision: String,
}

impl View for StatefulSet {
    const RESOURCE: &'static Resource = STATEFUL_SETS;
    type Spec = SetSpec;
    type Status = SetStatus;

    fn of(mut metadata: Metadata, spec: SetSpec, status: SetStatus) -> Option<Self> {
        Some(Self(SetView {
            kind: SetKind::StatefulSet,
            namespace: metadata.namespace,
            name: metadata.name,
            uid: metadata.uid,
            resource_version: metadata.resource_version,
            generation: metadata.generation,
            observed_generation: status.observed_generation,
            deleting: metadata.deletion_timestamp.is_some(),
            strategy: spec.update_strategy.r#type,
            // A policy that is not known yet gets the more careful treatment.
            ordered_ready: spec.pod_management_policy != "Parallel",
            first_ordinal: spec.ordinals.start,
            replicas: spec.replicas.unwrap_or(1),
            min_ready_seconds: spec.min_ready_seconds,
            selector: Selector::try_from(spec.selector).map(|selector| selector.to_string()).unwrap_or_default(),
            current_revision: status.current_revision,
            update_revision: status.update_revision,
            release: metadata.annotations.remove(RELEASE_ANNOTATION),
        }))
    }
}
