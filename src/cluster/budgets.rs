//! Asks a PodDisruptionBudget whether it has room for several evictions: `[order-of-a-turn]`.
//!
//! A dry run uses up nothing, so it passes for any number of pods while the budget has room for one.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;

use super::resource::{BUDGETS, PODS};
use super::slim::{Metadata, PodDetails};
use super::{ApiError, Cluster};
use crate::model::Labels;

#[derive(Deserialize)]
struct Budget {
    metadata: Metadata,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
struct Spec {
    /// Without one it selects no pod.
    selector: Option<LabelSelector>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Status {
    disruptions_allowed: usize,
}

impl Budget {
    fn selects(&self, labels: &Labels) -> bool {
        let selector = self.spec.selector.clone().and_then(|selector| Selector::try_from(selector).ok());
        selector.is_some_and(|selector| selector.matches(labels))
    }
}

/// Why the pod's eviction would be refused after this many others. `None` if no budget speaks against it.
pub async fn lack_of_room(
    cluster: &Cluster,
    namespace: &str,
    pod: &str,
    ahead: usize,
) -> Result<Option<String>, ApiError> {
    let mut budgets: Vec<Budget> = match cluster.list(BUDGETS.within(Some(namespace))).await {
        // The right is optional, and the eviction itself still keeps to the budget.
        Err(ApiError::Forbidden(_)) => return Ok(None),
        other => other?,
    };
    budgets.retain(|budget| budget.status.disruptions_allowed <= ahead);
    if budgets.is_empty() {
        return Ok(None);
    }
    let address = PODS.within(Some(namespace)).with("fieldSelector", format!("metadata.name={pod}"));
    let found: Vec<PodDetails> = cluster.list(address).await?;
    let full = budgets.iter().find(|budget| found.iter().any(|pod| budget.selects(&pod.labels)));
    Ok(full.map(|Budget { metadata, status, .. }| {
        let allowed = status.disruptions_allowed;
        format!("the PodDisruptionBudget {} has room for {allowed}, and {ahead} go before it", metadata.name)
    }))
}
