//! The async driver of the keeper, which gives the places of the limits.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::Notify;
use tokio::time::sleep;
use tracing::warn;

use super::Operator;
use super::worker::time_until;
use crate::cluster::watch::Watched;
use crate::cluster::{ApiError, read};
use crate::model::{Limits, Policy};
use crate::reconcile::Pause;
use crate::reconcile::keeper::{Keeper, KeeperCache, KeeperNext, KeeperReply, KeeperRequest};

/// Never completes. `changed` is signalled when a limit or a request for a place has changed.
pub async fn run(operator: &Operator, changed: &Notify) {
    let mut keeper = Keeper::new(operator.namespaces.clone());
    let mut logged = String::new();
    loop {
        let longest = match keeper.next(operator.watched.as_ref(), Timestamp::now()) {
            KeeperNext::Request(request) => {
                let reply = send(operator, request).await.unwrap_or_else(|error| {
                    let is_routine = error.is_conflict() || error.is_not_found();
                    if !is_routine && std::mem::replace(&mut logged, error.to_string()) != logged {
                        warn!("no place in a limit can be given or freed: {error}; trying again");
                    }
                    KeeperReply::Failed
                });
                keeper.receive(reply);
                continue;
            }
            KeeperNext::Pause(Pause::AfterFailure(moment)) => {
                sleep(time_until(moment)).await;
                continue;
            }
            KeeperNext::Pause(Pause::Until(moment)) => time_until(moment),
            KeeperNext::Pause(Pause::UntilChanged) => Duration::MAX,
        };
        tokio::select! {
            () = changed.notified() => {}
            () = sleep(longest) => {}
        }
    }
}

async fn send(Operator { cluster, writer, .. }: &Operator, request: KeeperRequest) -> Result<KeeperReply, ApiError> {
    Ok(match request {
        KeeperRequest::ListLimits => KeeperReply::Limits(read::limits(cluster).await?),
        KeeperRequest::ReadPolicy { namespace, name } => {
            KeeperReply::Policy(read::policy(cluster, &namespace, &name).await?.map(Arc::new))
        }
        KeeperRequest::Store { limit, status } => {
            writer.store_limit_status(&limit, &status).await?;
            KeeperReply::Stored
        }
    })
}

impl KeeperCache for Watched {
    fn limits(&self) -> Limits {
        self.cache().limits().unwrap_or_default()
    }

    fn applicants(&self) -> Vec<Arc<Policy>> {
        let cache = self.cache();
        let policies = cache.namespaces().flat_map(|held| held.shared_policies());
        policies
            .filter(|policy| policy.status.place_request.is_some() || policy.unreadable.is_some())
            .cloned()
            .collect()
    }
}
