//! Waits for a Deployment or DaemonSet that Kubernetes rolls by itself.

use std::time::Duration;

use tokio::time::Instant;

use super::{Failure, Session, output};
use crate::reload::usage::items;
use crate::reload::workload::{Workload, WorkloadId, WorkloadKind};

const PAUSE: Duration = Duration::from_millis(500);

#[derive(Debug, PartialEq)]
enum Progress {
    Done(String),
    Waiting(String),
    Stuck(String),
}

fn progress(kind: WorkloadKind, workload: &Workload) -> Progress {
    let count = |field: &str| workload.status[field].as_i64().unwrap_or(0);
    let (wanted, updated, available, present) = match kind {
        WorkloadKind::DaemonSet => {
            let wanted = count("desiredNumberScheduled");
            (wanted, count("updatedNumberScheduled"), count("numberAvailable"), wanted)
        }
        _ => (
            workload.spec["replicas"].as_i64().unwrap_or(1),
            count("updatedReplicas"),
            count("availableReplicas"),
            count("replicas"),
        ),
    };
    let counts = format!("{updated}/{wanted} updated, {available} available");
    match items(&workload.status, "conditions").find(|condition| condition["reason"] == "ProgressDeadlineExceeded") {
        _ if !workload.is_observed() => Progress::Waiting("its controller has not yet seen the new spec".into()),
        _ if updated >= wanted && present <= updated && available >= updated => Progress::Done(counts),
        _ if workload.spec["paused"] == true => Progress::Waiting(format!("{counts}: it is paused")),
        Some(stall) => Progress::Stuck(format!("{counts}: {}", stall["message"].as_str().unwrap_or_default())),
        None => Progress::Waiting(counts),
    }
}

pub async fn wait(session: &Session, id: &WorkloadId, first: Workload, timeout: Duration) -> Result<(), Failure> {
    let (deadline, name) = (Instant::now() + timeout, &id.name);
    let (mut state, mut said) = (progress(id.kind, &first), String::new());
    loop {
        match state {
            Progress::Done(counts) => return output::line(&format!("{name} is rolled out: {counts}")),
            Progress::Stuck(why) => return Err(Failure::No(format!("stalled: {name}: {why}"))),
            Progress::Waiting(why) if Instant::now() >= deadline => {
                return Err(Failure::No(format!(
                    "{}: {name}: {why}",
                    if timeout.is_zero() { "not done" } else { "timed out" }
                )));
            }
            Progress::Waiting(why) if why != said => {
                output::note(&format!("{name}: {why}"));
                said = why;
            }
            Progress::Waiting(_) => {}
        }
        tokio::time::sleep_until(deadline.min(Instant::now() + PAUSE)).await;
        state = match session.cluster.get(id.kind.resource().named(&id.namespace, name)).await {
            Ok(Some(workload)) => progress(id.kind, &workload),
            Ok(None) => return Err(format!("{:?} {name} has been deleted", id.kind).into()),
            Err(error) if Instant::now() >= deadline => return Err(error.into()),
            Err(error) => Progress::Waiting(format!("{error}; trying again")),
        };
    }
}
