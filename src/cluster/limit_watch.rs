//! Starts the watch of the limits once there is a CRD, and the right to read it.
//!
//! An installation may have neither, and must then stay quiet. So it only tries to open a watch now and then, where an
//! informer would list again every few seconds.

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use tracing::{info, warn};

use super::cache::{Cache, Change};
use super::informer::Informer;
use super::{ApiError, Cluster};
use crate::model::{Limit, Limits};

const LONGEST_PAUSE: Duration = Duration::from_secs(15);
const PAUSES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_secs(1)).with_max_delay(LONGEST_PAUSE).without_max_times();

/// Returns when the watch has been started.
pub async fn start(cluster: Cluster, informer: Arc<Informer<Cache>>) {
    let mut pauses = PAUSES.build();
    while let Err(error) = cluster.events::<Limit>(None, "0").await.map(drop) {
        let limits = match &error {
            ApiError::Forbidden(_) => Limits::OutOfReach,
            error => error.into(),
        };
        if informer.store().unwatched_limits.replace(limits.clone()) != Some(limits.clone()) {
            match limits {
                Limits::None => info!("no limit or freeze applies, since there is no RolloutLimit CRD"),
                Limits::OutOfReach => info!("no limit or freeze applies, since there is no right to watch them"),
                _ => warn!("no rollout begins a turn until the limits can be read: {error}"),
            }
            informer.announce(Change::Everything);
        }
        tokio::time::sleep(error.retry_after().unwrap_or_default() + pauses.next().unwrap_or(LONGEST_PAUSE)).await;
    }
    informer.watch::<Limit>(None);
}
