//! The containers in a pod's spec.

use serde_json::Value;

use crate::objects::Object;

/// The part that a container has in its pod.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    /// It never runs here, and shows as completed.
    Init,
    /// An init container with `restartPolicy: Always`, which runs for as long as the pod does.
    NativeSidecar,
    /// One of `spec.containers`.
    Regular,
}

/// All containers, in the order in which they start.
pub(super) fn containers(pod: &Value) -> Vec<(&Value, Role)> {
    let mut containers: Vec<(&Value, Role)> = Vec::new();
    for spec in pod.items("/spec/initContainers") {
        let role = if spec["restartPolicy"] == "Always" { Role::NativeSidecar } else { Role::Init };
        containers.push((spec, role));
    }
    for spec in pod.items("/spec/containers") {
        containers.push((spec, Role::Regular));
    }
    containers
}
