//! Reports that keep up with the cluster, through watches.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::mpsc::UnboundedReceiver;

use super::names::Name;
use super::report::Report;
use super::session::{Scene, Session, Subject};
use crate::cluster::cache::Change;
use crate::cluster::feed::Watched;

/// Several watches tell of one step of a rollout. Waiting this long shows it as one change.
const GATHER: Duration = Duration::from_millis(100);
/// Ages and timers move on by themselves. A tick asks nothing of the server.
const TICK: Duration = Duration::from_secs(1);

pub struct Follower {
    watched: Arc<Watched>,
    changes: UnboundedReceiver<Change>,
}

pub fn reports(subjects: &[Subject]) -> Vec<Report> {
    subjects.iter().map(|subject| Report::of(subject, Timestamp::now())).collect()
}

impl Follower {
    pub fn start(session: &Session, scope: Option<&str>) -> Self {
        let (watched, changes) = Watched::new(session.cluster.clone());
        watched.watch_workloads(scope);
        if session.sees_policies == Some(true) {
            watched.watch_policies(scope);
        }
        Self { watched, changes }
    }

    /// Returns after a change or a tick.
    pub async fn next(&mut self, name: Option<&Name>) -> Vec<Report> {
        loop {
            if tokio::time::timeout(TICK, self.changes.recv()).await.is_ok() {
                tokio::time::sleep(GATHER).await;
                while self.changes.try_recv().is_ok() {}
            }
            let cache = self.watched.cache();
            if cache.filled() {
                return reports(&Scene::of(&cache).subjects(name));
            }
        }
    }

    /// Why the reports may be out of date.
    pub fn trouble(&self) -> Option<String> {
        let cache = self.watched.cache();
        cache.error().filter(|error| error.code() != Some(410)).map(|error| format!("{error}; trying again"))
    }
}
