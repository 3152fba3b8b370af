//! Compares the ConfigMaps and Secrets that a policy has judged with those in the cluster.
//!
//! A change of content leaves every generation as it was. Without this, a status from before it would pass for current.

use std::collections::BTreeMap;
use std::sync::Once;

use super::output;
use crate::api::SetConfig;
use crate::cluster::{ApiError, Cluster};
use crate::model::{Policy, Workload};
use crate::reload::source::SourceId;

/// The resources that have been written since the operator judged them, as in "Secret login". Only metadata is read.
pub async fn unjudged(cluster: &Cluster, policy: &Policy, workloads: &[Workload]) -> Result<Vec<String>, ApiError> {
    let own = workloads.iter().filter(|workload| policy.targets(&workload.set));
    let records = own.filter_map(|workload| policy.status.config_of(&workload.set.name));
    // The operator has judged nothing of a set whose resources it can't read, and says so itself.
    let resources = records.filter(|record| record.unreadable.is_none()).flat_map(SetConfig::followed);
    let judged: BTreeMap<SourceId, &str> =
        resources.filter_map(|resource| Some((SourceId::of(resource)?, resource.resource_version.as_str()))).collect();

    let mut unjudged: Vec<String> = Vec::new();
    for (source, version) in judged {
        match cluster.version(source.kind.resource().named(&policy.namespace, &source.name)).await {
            Ok(live) if live.as_deref().unwrap_or_default() == version => {}
            Ok(_) => unjudged.push(source.to_string()),
            Err(ApiError::Forbidden(access)) => warn_once(&access, &source),
            Err(error) => return Err(error),
        }
    }
    Ok(unjudged)
}

fn warn_once(access: &str, source: &SourceId) {
    static WARNING: Once = Once::new();
    WARNING.call_once(|| {
        let risk = format!("a change to {source} that the operator has yet to see would be missed");
        output::note(&format!("warning: not allowed to {access}, so versions are not compared: {risk}"));
    });
}
