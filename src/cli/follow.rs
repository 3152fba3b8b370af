//! Reports that keep up with the cluster, through watches.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::mpsc::UnboundedReceiver;

use super::names::Name;
use super::report::Report;
use super::session::{Scene, Session, Subject};
use crate::api::SetKind;
use crate::cluster::cache::Change;
use crate::cluster::watch::Watched;
use crate::model::Nodes;

/// Several watches tell of one step of a rollout. Waiting this long shows it as one change.
const GATHER: Duration = Duration::from_millis(100);
/// Ages and timers move on by themselves. A tick asks nothing of the server.
const TICK: Duration = Duration::from_secs(1);

pub struct Follower {
    watched: Arc<Watched>,
    nodes: Arc<Nodes>,
    changes: UnboundedReceiver<Change>,
}

pub fn reports(subjects: &[Subject]) -> Vec<Report> {
    subjects.iter().map(|subject| Report::of(subject, Timestamp::now())).collect()
}

impl Follower {
    /// `first` is what a live read has found. Its zones are kept, and DaemonSets are followed only if it has one.
    pub fn start(session: &Session, scope: Option<&str>, first: &[Subject]) -> Self {
        let (watched, changes) = Watched::new(session.cluster.clone());
        watched.watch_workloads(scope);
        if session.sees_policies == Some(true) {
            watched.watch_policies(scope);
        }
        if first.iter().any(|subject| subject.workload.set.kind == SetKind::DaemonSet) {
            watched.watch_daemon_sets(scope);
        }
        Self {
            watched,
            changes,
            nodes: first.first().map(|subject| subject.snapshot.nodes.clone()).unwrap_or_default(),
        }
    }

    /// Returns after a change or a tick.
    pub async fn next(&mut self, name: Option<&Name>) -> Vec<Report> {
        loop {
            if tokio::time::timeout(TICK, self.changes.recv()).await.is_ok() {
                tokio::time::sleep(GATHER).await;
                while self.changes.try_recv().is_ok() {}
            }
            let cache = self.watched.cache();
            if cache.wholly_filled() {
                return reports(&Scene { nodes: self.nodes.clone(), ..Scene::of(&cache) }.subjects(name));
            }
        }
    }

    /// Why the reports may be out of date.
    pub fn trouble(&self) -> Option<String> {
        let cache = self.watched.cache();
        cache.error().filter(|error| error.code() != Some(410)).map(|error| format!("{error}; trying again"))
    }
}
