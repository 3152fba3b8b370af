//! Drains, scale-downs and new pods, against a mock application and the real webhook.

mod absence;
mod bad_input;
mod certificates;
mod drains;
mod failover;
mod installed;
mod new_pods;
mod scale_downs;

use std::collections::BTreeSet;

use ondelete_e2e::members::{Answer, Members};
use ondelete_e2e::webhook::{CONFIGURATION, Replica, Service};
use ondelete_e2e::*;

use crate::common::*;
use crate::steps::leadership::Leadership;
use crate::steps::{assert_has, members, plain, probed_role, step, story_of};

const HOOKS: [&str; 9] = ["drain", "hand-over", "unseal", "undrain", "leave", "forget", "rejoin", "resume", "warm"];

fn hand_over() -> Value {
    step(
        "hand-over",
        json!({"whenRole": "leader", "handOver": true, "http": {"path": "/hand-over?to=$(SUCCESSOR_NAME)"}}),
    )
}

fn covering_drains() -> Value {
    json!({
        "covers": ["Drains"],
        "roles": [probed_role("leader")],
        "gates": [step("green", json!({"recheck": true, "http": {"path": "/green?for=$(CAUSE)"}}))],
        "hooks": {
            "beforePod": [plain("drain"), hand_over()],
            "afterStart": [plain("unseal")],
            "afterPod": [step("undrain", json!({"always": true}))],
        },
    })
}

fn covering_scale_downs() -> Value {
    let forget = json!({"http": {"path": "/forget?pod=$(POD_NAME)&ip=$(POD_IP)&of=$(REPLICAS)"}});
    json!({
        "covers": ["ScaleDowns"],
        "roles": [probed_role("leader")],
        "gates": [step("green", json!({"causes": ["ScaleDown"], "http": {"path": "/green?of=$(REPLICAS)"}}))],
        "hooks": {
            "beforePod": [plain("drain"), hand_over()],
            "afterPod": [step("resume", json!({"always": true, "pods": "Any", "causes": ["ScaleDown"]}))],
            "beforeScaleDown": [plain("leave")],
            "afterScaleDown": [step("forget", forget)],
            "cancelScaleDown": [plain("rejoin")],
        },
    })
}

/// The set `db` under a settled policy. The pod that is named leads, and hands over to `db-1`.
async fn led_by(t: &Scenario, leader: &'static str, replicas: usize, spec: Value) -> (Members, Leadership) {
    let db = members(t, "db", replicas, spec).await;
    let leadership = Leadership::of(&db, leader);
    leadership.passes_on(&db, "hand-over", Some("db-1"));
    t.wait_until_done("db").await;
    (db, leadership)
}

/// The message of one refusal, which must be one that drainers retry.
async fn refusal(t: &Scenario, pod: &str) -> String {
    let refusal = t.try_evict(pod).await.expect_err("the eviction is refused");
    assert_eq!(refusal.code, 429, "{}", refusal.message);
    refusal.message
}

/// Tries until the eviction is admitted, more often than a real drainer.
async fn drain(t: &Scenario, pod: &str) {
    until(&format!("{pod} to be evicted"), async || match t.try_evict(pod).await {
        Ok(_) => true,
        Err(refusal) if refusal.code == 429 => false,
        Err(refusal) => panic!("a drainer would give up: {refusal:?}"),
    })
    .await;
}

async fn wait_for_event(t: &Scenario, reason: &str, text: &str) {
    until(&format!("the Event {reason}"), async || {
        t.events("db", reason).await.iter().any(|event| event.text("/message").contains(text))
    })
    .await;
}

/// Each group of these pods that has been out of service together since that version.
async fn outages(t: &Scenario, pods: &[String], since: u64) -> BTreeSet<Vec<String>> {
    let history = t.audit.evidence().await.pods;
    let versions = pods.iter().flat_map(|pod| history.versions_of(pod)).map(Object::version);
    let down_after = |version: u64| {
        let serving: Vec<&Value> =
            history.before(version + 1).filter(|pod| pod.holds("Ready") && !pod.is_terminating()).collect();
        pods.iter().filter(|name| serving.iter().all(|pod| pod.name() != *name)).cloned().collect::<Vec<String>>()
    };
    versions.filter(|version| *version > since).map(down_after).filter(|down| !down.is_empty()).collect()
}
