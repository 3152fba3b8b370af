//! Keeps reports up to date through watches, for `status --watch` and `wait`.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;

use super::inventory::{FoundSet, Inventory};
use super::names::Name;
use super::session::Session;
use crate::api::SetKind;
use crate::cluster::cache::Change;
use crate::cluster::watch::Watched;
use crate::model::Nodes;

/// Several watches tell of one step of a rollout. Waiting this long shows it as one change.
const GATHER: Duration = Duration::from_millis(100);
/// Ages and timers move on by themselves. A tick asks nothing of the server.
const TICK: Duration = Duration::from_secs(1);

/// Watches the cluster, and reports from its cache.
pub struct Follower {
    watched: Arc<Watched>,
    nodes: Arc<Nodes>,
    changes: UnboundedReceiver<Change>,
}

impl Follower {
    /// `first` is what a live read has found. Its zones are kept, and DaemonSets are followed only if it has one.
    pub fn start(session: &Session, scope: Option<&str>, first: &[FoundSet]) -> Self {
        let (watched, changes) = Watched::new(session.cluster.clone());
        watched.watch_workloads(scope);
        if session.sees_policies == Some(true) {
            watched.watch_policies(scope);
        }
        if first.iter().any(|found| found.workload.set.kind == SetKind::DaemonSet) {
            watched.watch_daemon_sets(scope);
        }
        let nodes = first.first().map(|found| found.snapshot.nodes.clone()).unwrap_or_default();
        Self { watched, changes, nodes }
    }

    /// The sets that the name stands for, after a change or a tick.
    pub async fn next(&mut self, name: Option<&Name>) -> Vec<FoundSet> {
        self.next_inventory().await.select(name)
    }

    /// All that it watches, after a change or a tick.
    pub async fn next_inventory(&mut self) -> Inventory {
        loop {
            if tokio::time::timeout(TICK, self.changes.recv()).await.is_ok() {
                tokio::time::sleep(GATHER).await;
                while self.changes.try_recv().is_ok() {}
            }
            let cache = self.watched.cache();
            if cache.wholly_filled() {
                return Inventory::from_cache(&cache, self.nodes.clone());
            }
        }
    }

    /// Why the reports may be out of date.
    pub fn trouble(&self) -> Option<String> {
        let cache = self.watched.cache();
        let error = cache.error()?;
        // 410 Gone only asks for a new list, which is routine.
        if error.code() == Some(410) {
            return None;
        }
        Some(format!("{error}; trying again"))
    }
}
