//! Reads when a workload's present template came about, from the revisions that its controller keeps.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::workload::{Workload, WorkloadId, WorkloadKind};
use crate::cluster::resource::{REPLICA_SETS, REVISIONS};
use crate::cluster::{ApiError, Cluster};

/// A ReplicaSet or a ControllerRevision.
#[derive(Deserialize)]
struct Revision {
    metadata: Value,
    revision: Option<i64>,
}

impl Revision {
    /// A ReplicaSet has its number in an annotation.
    fn number(&self) -> Option<i64> {
        let annotation = self.metadata["annotations"]["deployment.kubernetes.io/revision"].as_str();
        self.revision.or_else(|| annotation?.parse().ok())
    }

    fn belongs_to(&self, workload: &Workload) -> bool {
        self.metadata["ownerReferences"][0]["uid"] == workload.metadata.uid
    }

    fn created(&self) -> Option<Timestamp> {
        self.metadata["creationTimestamp"].as_str()?.parse().ok()
    }
}

/// When the revision of the present template was created. `None` if its controller may not have made one yet.
pub async fn revision_created(
    cluster: &Cluster,
    id: &WorkloadId,
    workload: &Workload,
) -> Result<Option<Timestamp>, ApiError> {
    if !workload.is_observed() || workload.spec["paused"] == true {
        return Ok(None);
    }
    let resource = match id.kind {
        WorkloadKind::Deployment => REPLICA_SETS,
        WorkloadKind::StatefulSet | WorkloadKind::DaemonSet => REVISIONS,
        // A canary that has begun may never reach the other pods.
        WorkloadKind::Rollout | WorkloadKind::CronJob => return Ok(None),
    };
    let address = resource.within(Some(&id.namespace)).labelled(&workload.selector());
    let revisions: Vec<Revision> = cluster.list(address).await?;
    let own = revisions.iter().filter(|revision| revision.belongs_to(workload));
    Ok(own.max_by_key(|revision| revision.number()).and_then(Revision::created))
}
