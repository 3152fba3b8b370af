//! Sets and pods of a realistic size.

use std::net::Ipv4Addr;
use std::time::Duration;

use ondelete_e2e::members::PORT;
use ondelete_e2e::{Object, Script, Stage, Value, json, stateful_set};

/// That of every pod which no kubelet has started.
pub const ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 2);

/// 15 arguments, 20 variables and probes. The pods are born on a node, since no scheduler runs.
pub fn realistic_set(name: &str, replicas: usize) -> Value {
    let arguments: Value =
        (0..15).map(|index| json!(format!("--storage.setting-number-{index}=a-plausible-value"))).collect();
    let variables: Value =
        (0..20).map(|index| json!({"name": format!("STORE_SETTING_{index}"), "value": "a-plausible-value"})).collect();
    let probe = json!({"httpGet": {"path": "/ready", "port": "http"}});
    let container = json!({
        "name": "main", "image": "app:1", "args": arguments, "env": variables,
        "ports": [{"name": "http", "containerPort": PORT}],
        "readinessProbe": probe, "livenessProbe": probe,
        "resources": {"requests": {"cpu": "100m", "memory": "256Mi"}, "limits": {"memory": "1Gi"}},
    });
    let pod = json!({"nodeName": "node-default", "containers": [container]});
    stateful_set(name, replicas, json!({"podManagementPolicy": "Parallel", "template": {"spec": pod}}))
}

/// As the StatefulSet controller would make it.
pub fn pod_of(set: &Value, ordinal: usize) -> Value {
    let name = format!("{}-{ordinal}", set.name());
    let mut pod = set["spec"]["template"].clone();
    let labels = &mut pod["metadata"]["labels"];
    labels["controller-revision-hash"] = set["status"]["updateRevision"].clone();
    labels["statefulset.kubernetes.io/pod-name"] = json!(name);
    labels["apps.kubernetes.io/pod-index"] = json!(ordinal.to_string());
    pod["metadata"]["name"] = json!(name);
    pod["metadata"]["ownerReferences"] = json!([{"apiVersion": "apps/v1", "kind": "StatefulSet", "name": set.name(), "uid": set.uid(), "controller": true, "blockOwnerDeletion": true}]);
    pod["spec"]["hostname"] = json!(name);
    pod["spec"]["subdomain"] = json!(set.name());
    pod
}

/// The patch with which a kubelet would report it Ready.
pub fn ready() -> Value {
    let now = format!("{:.0}", jiff::Timestamp::now());
    let kinds = ["PodScheduled", "Initialized", "PodReadyToStartContainers", "ContainersReady", "Ready"];
    json!({"status": {
        "phase": "Running", "podIP": ADDRESS, "hostIP": "127.0.0.1", "startTime": now,
        "conditions": kinds.map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": now})),
        "containerStatuses": [{
            "name": "main", "image": "app:1", "imageID": format!("app@sha256:{}", "5".repeat(64)), "containerID": format!("runtime://{}", "7".repeat(64)),
            "ready": true, "started": true, "restartCount": 0, "state": {"running": {"startedAt": now}},
        }],
    }})
}

/// A step that gets the route of its own name from the pod whose turn it is.
pub fn step(name: &str) -> Value {
    json!({"name": name, "http": {"port": "http", "path": format!("/{name}")}})
}

/// The spec of a policy with one gate and two hooks.
pub fn gate_and_hooks() -> Value {
    json!({"gates": [step("gate")], "hooks": {"beforePod": [step("before")], "afterPod": [step("after")]}})
}

/// The part of a template that makes each pod take this long to turn Ready.
pub fn starting_in(time: Duration) -> Value {
    Script::through(&[(Stage::Unready, time)], Stage::Normal).in_template("main")
}
