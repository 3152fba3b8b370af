//! Joins the API server's audit log with recorded watches, to judge each write against the state that it met.

mod history;
mod log;
mod rules;
mod set_state;

use std::sync::Arc;

pub use history::History;
use history::Recorder;
pub use log::Request;
pub use rules::Evidence;

use crate::api::{Api, Kind, NODE, POD, POLICY, SET};
use crate::{Plane, eventually};

pub struct Audit {
    plane: Arc<Plane>,
    namespace: String,
    offset: u64,
    pods: Recorder,
    sets: Recorder,
    policies: Recorder,
    daemon_sets: Recorder,
    revisions: Recorder,
    nodes: Recorder,
}

impl Audit {
    /// Starts to record what `api` sees: its namespace, or all.
    pub fn start(plane: Arc<Plane>, api: &Api) -> Self {
        Self {
            namespace: api.namespace.clone(),
            offset: plane.audit_log().metadata().expect("the audit log").len(),
            pods: Recorder::start(api, POD),
            sets: Recorder::start(api, SET),
            policies: Recorder::start(api, POLICY),
            daemon_sets: Recorder::start(api, Kind("apps/v1", "DaemonSet")),
            revisions: Recorder::start(api, Kind("apps/v1", "ControllerRevision")),
            nodes: Recorder::start(api, NODE),
            plane,
        }
    }

    /// Every request that has arrived so far. A write shows before its answer is logged, so this waits for that.
    pub async fn requests(&self) -> Vec<Request> {
        let read = || log::read(&self.plane.audit_log(), self.offset, &self.namespace);
        let now = jiff::Timestamp::now();
        let Some(started) = self.plane.api_server_started_at() else { return read() };
        let is_open = |request: &Request| request.is_write() && request.code.is_none() && request.received_at > started;
        eventually("the audit log to be complete", async || {
            let requests: Vec<Request> = read().into_iter().filter(|request| request.received_at <= now).collect();
            (!requests.iter().any(is_open)).then_some(requests)
        })
        .await
    }

    /// Waits until each policy is on record. Soon after a change of the CRD, the API server ends the watch of
    /// policies, and versions are missed until the next list.
    pub async fn catch_up_on_policies(&self) {
        self.policies.history().await;
    }

    pub async fn evidence(&self) -> Evidence {
        Evidence {
            requests: self.requests().await,
            pods: self.pods.history().await,
            sets: self.sets.history().await,
            policies: self.policies.history().await,
            daemon_sets: self.daemon_sets.history().await,
            revisions: self.revisions.history().await,
            nodes: self.nodes.history().await,
        }
    }
}
