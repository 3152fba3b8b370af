//! A pod's status as a kubelet would write it, from the statuses of its containers.

use std::net::Ipv4Addr;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::lifecycle::{Activity, Status, Times};
use super::script::Exit;
use super::spec::{self, Role};
use crate::objects::Object;

pub const SCHEDULER_MESSAGE: &str = "0/1 nodes are available: 1 node(s) didn't match Pod's node affinity/selector.";

pub(super) fn unschedulable(pod: &Value) -> Value {
    let mut scheduled = condition(pod, "PodScheduled", false, "Unschedulable");
    scheduled["message"] = SCHEDULER_MESSAGE.into();
    json!({"conditions": [scheduled]})
}

/// One container of the pod.
struct Entry<'a> {
    spec: &'a Value,
    role: Role,
    status: Status,
}

impl Entry<'_> {
    /// An init container counts as ready once it has completed.
    fn is_ready(&self) -> bool {
        match self.role {
            Role::Init => self.status.activity == Activity::Finished(0),
            Role::NativeSidecar | Role::Regular => self.status.activity == Activity::Ready,
        }
    }
}

/// `statuses` are in the order of [`spec::containers`].
pub(super) fn on_node(pod: &Value, statuses: &[Status], address: Ipv4Addr) -> Value {
    let mut entries: Vec<Entry> = Vec::new();
    for ((spec, role), status) in spec::containers(pod).into_iter().zip(statuses) {
        entries.push(Entry { spec, role, status: *status });
    }
    let (init, regular) = entries.split_at(pod.items("/spec/initContainers").len());
    let started = pod["status"]["startTime"].as_str().map_or_else(now, str::to_owned);
    let creating = if init.is_empty() { "ContainerCreating" } else { "PodInitializing" };
    let list =
        |entries: &[Entry]| -> Value { entries.iter().map(|entry| container(entry, &started, creating)).collect() };
    let mut status = json!({
        "phase": phase(regular),
        "startTime": started,
        "hostIP": "127.0.0.1",
        "conditions": conditions(pod, init, regular),
        "containerStatuses": list(regular),
    });
    if !init.is_empty() {
        status["initContainerStatuses"] = list(init);
    }
    // A pod gets its address only after its volumes.
    if entries.iter().any(|entry| entry.role != Role::Init && entry.status != Status::default()) {
        status["podIP"] = json!(address);
        status["podIPs"] = json!([{"ip": address}]);
    }
    status
}

fn phase(regular: &[Entry]) -> &'static str {
    if regular.iter().all(|entry| entry.status.activity == Activity::Finished(0)) {
        "Succeeded"
    } else if regular.iter().all(|entry| matches!(entry.status.activity, Activity::Finished(_))) {
        "Failed"
    } else if regular.iter().all(|entry| entry.status.has_run()) {
        "Running"
    } else {
        "Pending"
    }
}

/// The kubelet's own conditions, and those that others have set.
fn conditions(pod: &Value, init: &[Entry], regular: &[Entry]) -> Vec<Value> {
    let initialized = pod.holds("Initialized") || init.iter().all(|entry| entry.status.has_run());
    let ready = init.iter().chain(regular).all(Entry::is_ready);
    let mut conditions: Vec<Value> = vec![
        condition(pod, "PodScheduled", true, ""),
        condition(pod, "Initialized", initialized, "ContainersNotInitialized"),
        condition(pod, "ContainersReady", ready, "ContainersNotReady"),
        condition(pod, "Ready", ready, "ContainersNotReady"),
    ];
    for other in pod.items("/status/conditions") {
        if conditions.iter().all(|known| known["type"] != other["type"]) {
            conditions.push(other.clone());
        }
    }
    conditions
}

/// `creating` is the reason that a container gives while it is not there yet.
fn container(entry: &Entry, pod_started: &str, creating: &str) -> Value {
    let Entry { spec, status, .. } = entry;
    let waiting = |reason: &str, message: String| json!({"waiting": {"reason": reason, "message": message}});
    let terminated = |exit: Exit, times: Times| terminated(exit, times, pod_started);
    let state = match status.activity {
        Activity::Creating => json!({"waiting": {"reason": creating}}),
        Activity::MissingImage => waiting("ImagePullBackOff", format!("Back-off pulling image {}", spec["image"])),
        Activity::BackOff => waiting("CrashLoopBackOff", format!("back-off 10s restarting container {}", spec["name"])),
        Activity::Terminated(exit) => terminated(exit, status.times),
        Activity::Finished(code) => terminated(Exit::Code(code), status.times),
        Activity::Ready | Activity::Unready => {
            json!({"running": {"startedAt": status.times.started.map_or(pod_started.to_owned(), in_seconds)}})
        }
    };
    json!({
        "name": spec["name"],
        "image": spec["image"],
        "imageID": "",
        "ready": entry.is_ready(),
        "started": status.activity.runs(),
        "restartCount": status.restarts,
        "state": state,
        "lastState": status.last.map_or(json!({}), |(exit, times)| terminated(exit, times)),
    })
}

fn terminated(exit: Exit, times: Times, pod_started: &str) -> Value {
    let (code, reason) = match exit {
        Exit::Code(0) => (0, "Completed"),
        Exit::Code(code) => (code, "Error"),
        Exit::OomKilled => (137, "OOMKilled"),
        Exit::Unknown => (255, "Unknown"),
    };
    let mut detail = json!({"exitCode": code, "reason": reason});
    if let Some(finished) = times.finished {
        detail["startedAt"] = times.started.map_or(pod_started.to_owned(), in_seconds).into();
        detail["finishedAt"] = in_seconds(finished).into();
    }
    json!({"terminated": detail})
}

/// The transition time moves only when the status does.
fn condition(pod: &Value, kind: &str, holds: bool, reason_if_not: &str) -> Value {
    let old = pod.condition(kind);
    let status = if holds { "True" } else { "False" };
    let since = if old["status"] == status { old["lastTransitionTime"].clone() } else { now().into() };
    json!({"type": kind, "status": status, "lastTransitionTime": since, "reason": if holds { "" } else { reason_if_not }})
}

fn now() -> String {
    in_seconds(Timestamp::now())
}

fn in_seconds(time: Timestamp) -> String {
    format!("{time:.0}")
}
