//! Waits for a Deployment or DaemonSet that Kubernetes rolls by itself.

use std::time::Duration;

use tokio::time::Instant;

use super::{Failure, Session, output};
use crate::reload::usage::items;
use crate::reload::workload::{Workload, WorkloadId, WorkloadKind};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// How far the rollout is, with the words to say so.
#[derive(Debug, PartialEq)]
enum Progress {
    Done(String),
    Waiting(String),
    Stuck(String),
}

/// The numbers of pods, which each kind keeps under other names.
struct Counts {
    wanted: i64,
    updated: i64,
    available: i64,
    /// Old and new together.
    present: i64,
}

impl Counts {
    fn of(kind: WorkloadKind, workload: &Workload) -> Self {
        let count = |field: &str| workload.status[field].as_i64().unwrap_or(0);
        if kind == WorkloadKind::DaemonSet {
            let wanted = count("desiredNumberScheduled");
            return Self {
                wanted,
                updated: count("updatedNumberScheduled"),
                available: count("numberAvailable"),
                present: wanted,
            };
        }
        Self {
            wanted: workload.spec["replicas"].as_i64().unwrap_or(1),
            updated: count("updatedReplicas"),
            available: count("availableReplicas"),
            present: count("replicas"),
        }
    }
}

fn progress(kind: WorkloadKind, workload: &Workload) -> Progress {
    if !workload.is_observed() {
        return Progress::Waiting("its controller has not yet seen the new spec".into());
    }
    let Counts { wanted, updated, available, present } = Counts::of(kind, workload);
    let counts = format!("{updated}/{wanted} updated, {available} available");
    if updated >= wanted && present <= updated && available >= updated {
        return Progress::Done(counts);
    }
    if workload.spec["paused"] == true {
        return Progress::Waiting(format!("{counts}: it is paused"));
    }
    let mut conditions = items(&workload.status, "conditions");
    match conditions.find(|condition| condition["reason"] == "ProgressDeadlineExceeded") {
        Some(stall) => Progress::Stuck(format!("{counts}: {}", stall["message"].as_str().unwrap_or_default())),
        None => Progress::Waiting(counts),
    }
}

/// Polls the workload until it is rolled out, stalls or times out. `first` has just been read.
pub async fn wait(session: &Session, id: &WorkloadId, first: Workload, timeout: Duration) -> Result<(), Failure> {
    let deadline = Instant::now() + timeout;
    let name = &id.name;
    let mut state = progress(id.kind, &first);
    let mut said = String::new();
    loop {
        match state {
            Progress::Done(counts) => return output::line(&format!("{name} is rolled out: {counts}")),
            Progress::Stuck(why) => return Err(Failure::No(format!("stalled: {name}: {why}"))),
            Progress::Waiting(why) if Instant::now() >= deadline => {
                let outcome = if timeout.is_zero() { "not done" } else { "timed out" };
                return Err(Failure::No(format!("{outcome}: {name}: {why}")));
            }
            Progress::Waiting(why) if why != said => {
                output::note(&format!("{name}: {why}"));
                said = why;
            }
            Progress::Waiting(_) => {}
        }
        tokio::time::sleep_until(deadline.min(Instant::now() + POLL_INTERVAL)).await;
        state = match session.cluster.get(id.kind.resource().named(&id.namespace, name)).await {
            Ok(Some(workload)) => progress(id.kind, &workload),
            Ok(None) => return Err(Failure::Error(format!("{:?} {name} has been deleted", id.kind))),
            Err(error) if Instant::now() >= deadline => return Err(error.into()),
            Err(error) => Progress::Waiting(format!("{error}; trying again")),
        };
    }
}
