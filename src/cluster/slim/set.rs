//! Decodes StatefulSets, DaemonSets, and the ControllerRevisions that tell a DaemonSet's revision.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{ContainerSpec, Metadata, View, images_of};
use crate::api::{RELEASE_ANNOTATION, SetKind};
use crate::cluster::resource::{DAEMON_SETS, REVISIONS, Resource, STATEFUL_SETS};
use crate::model::{Restart, SetView};

/// A set that was decoded from a StatefulSet.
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
    template: Template,
    persistent_volume_claim_retention_policy: ClaimRetention,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct ClaimRetention {
    when_scaled: String,
}

/// Of the pod template, only one annotation and the names and images of the containers are built.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Template {
    metadata: TemplateMetadata,
    spec: TemplateSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TemplateMetadata {
    annotations: TemplateAnnotations,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TemplateAnnotations {
    #[serde(rename = "ondelete.dev/restart")]
    restart: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TemplateSpec {
    containers: Vec<ContainerSpec>,
}

impl Template {
    fn container_names(&self) -> Box<[String]> {
        self.spec.containers.iter().map(|container| container.name.clone()).collect()
    }

    fn asks_restart(&self) -> bool {
        let restart = self.metadata.annotations.restart.as_deref().and_then(Restart::parse);
        matches!(restart, Some(Restart::WholeTurn | Restart::SkipGates))
    }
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
    updated_replicas: usize,
    available_replicas: usize,
    desired_number_scheduled: usize,
    number_misscheduled: usize,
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
            orphaning: metadata.deletion_timestamp.is_some() && metadata.finalizers.iter().any(|name| name == "orphan"),
            strategy: spec.update_strategy.r#type,
            // A policy that is not known yet gets the more careful treatment.
            ordered_ready: spec.pod_management_policy != "Parallel",
            first_ordinal: spec.ordinals.start,
            replicas: spec.replicas.unwrap_or(1),
            min_ready_seconds: spec.min_ready_seconds,
            selector: Selector::try_from(spec.selector).map(|selector| selector.to_string()).unwrap_or_default(),
            current_revision: status.current_revision,
            update_revision: status.update_revision,
            labels: metadata.labels,
            misscheduled: 0,
            containers: spec.template.container_names(),
            images: images_of(&spec.template.spec.containers),
            template_asks_restart: spec.template.asks_restart(),
            deletes_claims_when_scaled: spec.persistent_volume_claim_retention_policy.when_scaled == "Delete",
            counts_short: status.updated_replicas.min(status.available_replicas) < spec.replicas.unwrap_or(1),
            release: metadata.annotations.remove(RELEASE_ANNOTATION),
        }))
    }
}

/// A set that was decoded from a DaemonSet. Its status names no revision, so `Revision::apply` fills that in.
#[derive(Clone, Debug)]
pub struct DaemonSet(pub SetView);

impl View for DaemonSet {
    const RESOURCE: &'static Resource = DAEMON_SETS;
    type Spec = SetSpec;
    type Status = SetStatus;

    fn of(metadata: Metadata, spec: SetSpec, status: SetStatus) -> Option<Self> {
        let replicas = status.desired_number_scheduled;
        let misscheduled = status.number_misscheduled;
        let StatefulSet(alike) = StatefulSet::of(metadata, spec, status)?;
        Some(Self(SetView { kind: SetKind::DaemonSet, replicas, misscheduled, ordered_ready: false, ..alike }))
    }
}

/// A DaemonSet's ControllerRevision.
#[derive(Clone, Debug)]
pub struct Revision {
    pub owner: String,
    number: i64,
    hash: String,
}

impl View for Revision {
    const RESOURCE: &'static Resource = REVISIONS;
    const LABELS: &'static str = "controller-revision-hash";
    type Spec = IgnoredAny;
    type Status = IgnoredAny;

    fn of(mut metadata: Metadata, _: IgnoredAny, _: IgnoredAny) -> Option<Self> {
        let owner =
            metadata.owner_references.into_iter().find(|owner| owner.controller && owner.kind == "DaemonSet")?;
        Some(Self { owner: owner.uid, number: metadata.revision, hash: metadata.labels.remove(Self::LABELS)? })
    }
}

impl Revision {
    /// Gives a DaemonSet its revision: the one with the highest number, which need not be the newest object.
    /// It has no current revision that could be behind, so both fields get the same.
    pub fn apply<'a>(revisions: impl Iterator<Item = &'a Self>, set: &SetView) -> SetView {
        let latest = revisions.filter(|revision| revision.owner == set.uid).max_by_key(|revision| revision.number);
        let hash = latest.map(|revision| revision.hash.clone()).unwrap_or_default();
        SetView { current_revision: hash.clone(), update_revision: hash, ..set.clone() }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::Slim;
    use super::*;
    use crate::api::RESTART_ANNOTATION;

    fn sets_of_both_kinds(template: Value) -> [SetView; 2] {
        let object = json!({"metadata": {"name": "db"}, "spec": {"template": template}});
        [
            Slim::<StatefulSet>::deserialize(&object).unwrap().view.unwrap().0,
            Slim::<DaemonSet>::deserialize(&object).unwrap().view.unwrap().0,
        ]
    }

    #[test]
    fn the_first_container_is_no_init_container() {
        let spec = json!({"initContainers": [{"name": "init"}], "containers": [{"name": "db"}, {"name": "backup"}]});
        for set in sets_of_both_kinds(json!({"spec": spec})) {
            assert_eq!(*set.containers, ["db", "backup"]);
            assert!(!set.template_asks_restart);
        }
    }

    #[test]
    fn a_template_asks_for_a_restart_only_with_a_known_value() {
        for (value, asks) in [("true", true), ("skip-gates", true), ("false", false), ("yes", false)] {
            for set in sets_of_both_kinds(json!({"metadata": {"annotations": {RESTART_ANNOTATION: value}}})) {
                assert_eq!(set.template_asks_restart, asks, "{value}");
            }
        }
    }
}
