//! What becomes of a pod, and the status that a kubelet would report for it.

use std::net::Ipv4Addr;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::objects::Object;

pub const SCHEDULER_MESSAGE: &str = "0/1 nodes are available: 1 node(s) didn't match Pod's node affinity/selector.";

/// Unless a test says otherwise, a container's fate follows from the tag of its image.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Ready,
    /// Runs, but fails its probe: a tag that begins with `unready`.
    Unready,
    /// A tag that begins with `crash`.
    CrashLoop,
    /// A tag that begins with `missing`.
    MissingImage,
    /// The whole pod finds no node: a nodeSelector with the value `nowhere`.
    Unschedulable,
    /// Has ended for good, with this code. A Job's container does so at once: with 1 for `crash`, or else with 0,
    /// unless it is `unready`.
    Exited(i32),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct State {
    pub fate: Fate,
    pub restarts: u32,
}

impl From<Fate> for State {
    fn from(fate: Fate) -> Self {
        Self { fate, restarts: if fate == Fate::CrashLoop { 3 } else { 0 } }
    }
}

impl Fate {
    pub(super) fn of_containers(pod: &Value, given: Option<Self>) -> Vec<Self> {
        let selector = pod["spec"]["nodeSelector"].as_object();
        let nowhere = selector.is_some_and(|labels| labels.values().any(|value| value == "nowhere"));
        let given = given.or(nowhere.then_some(Self::Unschedulable));
        let by_image = |container: &Value| {
            let tag = container.text("/image").rsplit(':').next().unwrap_or_default();
            let words = [("unready", Self::Unready), ("crash", Self::CrashLoop), ("missing", Self::MissingImage)];
            words.into_iter().find(|(word, _)| tag.starts_with(word)).map_or(Self::Ready, |(_, fate)| fate)
        };
        let of_a_job = pod.items("/metadata/ownerReferences").iter().any(|owner| owner["kind"] == "Job");
        let own = |container| match by_image(container) {
            Self::Ready if of_a_job => Self::Exited(0),
            Self::CrashLoop if pod["spec"]["restartPolicy"] == "Never" => Self::Exited(1),
            fate => fate,
        };
        pod.items("/spec/containers").iter().map(|container| given.unwrap_or_else(|| own(container))).collect()
    }
}

pub(super) fn unschedulable(pod: &Value) -> Value {
    let mut scheduled = condition(pod, "PodScheduled", false, "Unschedulable");
    scheduled["message"] = SCHEDULER_MESSAGE.into();
    json!({"conditions": [scheduled]})
}

pub(super) fn on_node(pod: &Value, states: &[State], address: Ipv4Addr) -> Value {
    let fates: Vec<Fate> = states.iter().map(|state| state.fate).collect();
    let phase = match fates.iter().all(|fate| matches!(fate, Fate::Exited(_))) {
        true if fates.iter().all(|fate| *fate == Fate::Exited(0)) => "Succeeded",
        true => "Failed",
        false if fates.contains(&Fate::MissingImage) => "Pending",
        false => "Running",
    };
    let ready = fates.iter().all(|fate| *fate == Fate::Ready);
    let own = [("PodScheduled", true), ("Initialized", true), ("ContainersReady", ready), ("Ready", ready)];
    let mut conditions = own.map(|(kind, holds)| condition(pod, kind, holds, "ContainersNotReady")).to_vec();
    let is_foreign = |condition: &&Value| own.iter().all(|(kind, _)| condition["type"] != *kind);
    conditions.extend(pod.items("/status/conditions").iter().filter(is_foreign).cloned());
    let started = pod["status"]["startTime"].as_str().map_or_else(now, str::to_owned);
    let containers = pod.items("/spec/containers").iter().zip(states);
    json!({
        "phase": phase,
        "startTime": started,
        "hostIP": "127.0.0.1",
        "podIP": address,
        "podIPs": [{"ip": address}],
        "conditions": conditions,
        "containerStatuses": containers.map(|(spec, state)| container(spec, *state, &started)).collect::<Vec<_>>(),
    })
}

fn container(spec: &Value, State { fate, restarts }: State, started: &str) -> Value {
    let waiting = |reason: &str, message: String| json!({"waiting": {"reason": reason, "message": message}});
    let state = match fate {
        Fate::CrashLoop => waiting("CrashLoopBackOff", format!("back-off 10s restarting container {}", spec["name"])),
        Fate::MissingImage => waiting("ImagePullBackOff", format!("Back-off pulling image {}", spec["image"])),
        Fate::Exited(code) => {
            json!({"terminated": {"exitCode": code, "reason": if code == 0 { "Completed" } else { "Error" }}})
        }
        _ => json!({"running": {"startedAt": started}}),
    };
    let crashed = fate == Fate::CrashLoop;
    json!({
        "name": spec["name"],
        "image": spec["image"],
        "imageID": "",
        "ready": fate == Fate::Ready,
        "started": state["running"].is_object(),
        "restartCount": restarts,
        "state": state,
        "lastState": if crashed { json!({"terminated": {"exitCode": 1, "reason": "Error"}}) } else { json!({}) },
    })
}

/// The transition time moves only when the status does.
fn condition(pod: &Value, kind: &str, holds: bool, reason_if_not: &str) -> Value {
    let (old, status) = (pod.condition(kind), if holds { "True" } else { "False" });
    let since = if old["status"] == status { old["lastTransitionTime"].clone() } else { now().into() };
    json!({"type": kind, "status": status, "lastTransitionTime": since, "reason": if holds { "" } else { reason_if_not }})
}

fn now() -> String {
    format!("{:.0}", Timestamp::now())
}
