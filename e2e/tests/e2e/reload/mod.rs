//! Restarts after a change of configuration, and the commands that go with them.

mod bad_input;
mod changes;
mod commands;
mod covered;
mod covered_faults;
mod deploy_tools;
mod doctor;
mod downtime;
mod kinds;
mod rights;
mod scope;
mod upgrade;

use std::fs;

use ondelete_e2e::identity::shipped_rules;
use ondelete_e2e::objects::from_yaml;
use ondelete_e2e::process::{run, scratch};
use ondelete_e2e::*;

use crate::common::*;

const DEPLOYMENT: Kind = Kind("apps/v1", "Deployment");
const DAEMON_SET: Kind = Kind("apps/v1", "DaemonSet");
const REPLICA_SET: Kind = Kind("apps/v1", "ReplicaSet");
const CONFIG_MAP: Kind = Kind("v1", "ConfigMap");
const SECRET: Kind = Kind("v1", "Secret");

const AUTO: &str = "reloader.stakater.com/auto";
const RECORD: &str = "/metadata/annotations/ondelete.dev~1config-record";
const FOLLOWING: &str = "following ConfigMaps and Secrets";
const QUICK: [&str; 2] = ["--reload-delay=100ms", "--reload-min-interval=0s"];

/// The shipped rules, and those that deploy/components/reload adds.
fn rules_for_reloads() -> Vec<Value> {
    [shipped_rules(), identity::component_rules("reload")].concat()
}

async fn launch(t: &Scenario, account: &str, arguments: &[&str]) -> Operator {
    let identity = t.identity(account, &rules_for_reloads()).await;
    t.launch(&identity.kubeconfig, &[&["--watch-namespace", &t.namespace, "--reload"], arguments].concat()).await
}

async fn reloader(t: &Scenario, arguments: &[&str]) -> Operator {
    let operator = launch(t, "operator", arguments).await;
    operator.wait_for_log(FOLLOWING).await;
    operator
}

/// A ConfigMap or Secret with the one key `value`.
fn source(kind: Kind, name: &str, value: &str) -> Value {
    let field = if kind == SECRET { "stringData" } else { "data" };
    json!({"apiVersion": "v1", "kind": kind.1, "metadata": {"name": name}, field: {"value": value}})
}

/// It has opted in, and takes its environment from `from`. It has no pod, or as a DaemonSet no node.
fn workload(t: &Scenario, kind: Kind, name: &str, from: (Kind, &str)) -> Value {
    let reference = if from.0 == SECRET { "secretRef" } else { "configMapRef" };
    let container = json!({"name": "main", "image": "app:1", "envFrom": [{reference: {"name": from.1}}]});
    let spec = json!({
        "replicas": 0,
        "selector": {"matchLabels": {"app": name}},
        "template": {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}},
    });
    let pool = json!({"replicas": null, "template": {"spec": {"nodeSelector": {"pool": t.namespace}}}});
    let spec = if kind == DAEMON_SET { merged(spec, pool) } else { spec };
    json!({"apiVersion": kind.0, "kind": kind.1, "metadata": {"name": name, "annotations": {AUTO: "true"}}, "spec": spec})
}

/// An OnDelete set called `db` with three Ready pods, which take their environment from the Secret `login`.
async fn database(t: &Scenario, annotations: Value) -> Value {
    t.apply(source(SECRET, "login", "first")).await;
    let container = json!({"name": "main", "image": "app:1", "envFrom": [{"secretRef": {"name": "login"}}]});
    let spec = merged(parallel(), json!({"template": {"spec": {"containers": [container]}}}));
    let set = with_annotations(stateful_set("db", 3, spec), annotations);
    t.apply(set.clone()).await;
    t.wait_for_pods("db").await;
    set
}

/// Gives `db` a policy that covers `Config`, and waits until that is Ready.
async fn cover(t: &Scenario, spec: Value) {
    t.apply(policy("db", merged(json!({"covers": ["Config"]}), spec))).await;
    t.wait_until_done("db").await;
}

/// Writes the Secret `login`, and waits until the policy has seen that.
async fn rotate(t: &Scenario, value: &str) {
    let secret = t.apply(source(SECRET, "login", value)).await;
    t.wait_until_judged("db", &secret).await;
}

/// The operator's writes to the spec or the metadata of a set.
async fn writes_to_sets(t: &Scenario) -> usize {
    t.landed(|request| request.is_write() && request.resource == "statefulsets").await.len()
}

fn with_spec(workload: Value, spec: Value) -> Value {
    merged(workload, json!({"spec": spec}))
}

fn with_annotations(mut workload: Value, annotations: Value) -> Value {
    workload["metadata"]["annotations"] = annotations;
    workload
}

/// Applies a workload, and waits until the operator has a record of it.
async fn follow(t: &Scenario, workload: Value) {
    let workload = t.apply(workload).await;
    recorded(t, Kind("apps/v1", workload.text("/kind")), workload.name()).await;
}

async fn recorded(t: &Scenario, kind: Kind<'_>, name: &str) -> Value {
    t.wait_for(kind, name, "on record", |workload| !workload.text(RECORD).is_empty()).await
}

/// The writes of the operator that changed a template, in order.
async fn stampings(t: &Scenario) -> Vec<audit::Request> {
    let mut requests = t.requests().await;
    requests.retain(|request| {
        request.account != "cli" && request.succeeded() && request.body["spec"]["template"].is_object()
    });
    requests
}

async fn restarts(t: &Scenario, name: &str) -> usize {
    stampings(t).await.iter().filter(|request| request.name == name).count()
}

async fn wait_for_restarts(t: &Scenario, name: &str, count: usize) {
    until(&format!("restart {count} of {name}"), async || restarts(t, name).await >= count).await;
    assert_eq!(restarts(t, name).await, count, "{name}");
}

/// Has the operator restart another workload twice: its chance to do what a test claims that it never does.
async fn restart_a_bystander(t: &Scenario) {
    let before = restarts(t, "bystander").await;
    if before == 0 {
        t.apply(source(CONFIG_MAP, "bystander", "0")).await;
        follow(t, workload(t, DEPLOYMENT, "bystander", (CONFIG_MAP, "bystander"))).await;
    }
    for count in [before + 1, before + 2] {
        t.apply(source(CONFIG_MAP, "bystander", &count.to_string())).await;
        wait_for_restarts(t, "bystander", count).await;
    }
}

/// The Events on a workload that have this reason, each as its type and message.
async fn told(t: &Scenario, name: &str, reason: &str) -> Vec<String> {
    let events = t.list(EVENT).await;
    let own = events.iter().filter(|event| event["involvedObject"]["name"] == name && event["reason"] == reason);
    own.map(|event| format!("{}: {}", event.text("/type"), event.text("/message"))).collect()
}

async fn assert_told_once(t: &Scenario, name: &str, reason: &str, parts: &[&str]) {
    until(&format!("{reason} on {name}"), async || !told(t, name, reason).await.is_empty()).await;
    let events = told(t, name, reason).await;
    assert_eq!(events.len(), 1, "{name}: {events:?}");
    assert_has(&events[0], parts);
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

async fn rolled_out(t: &Scenario, name: &str) -> Value {
    t.wait_for(DEPLOYMENT, name, "rolled out", |deployment| {
        let counts = ["replicas", "updatedReplicas", "availableReplicas"];
        deployment.is_observed()
            && counts.map(|count| deployment.number(&format!("/status/{count}")))
                == [deployment.number("/spec/replicas"); 3]
    })
    .await
}

/// One run of real kubectl over all these objects, in order.
async fn kubectl_apply(t: &Scenario, flags: &[&str], objects: &[Value]) {
    let file = scratch("manifest").join("list.json");
    fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()).unwrap();
    t.kubectl(&[&["apply", "--validate=false", "-f", file.to_str().unwrap()], flags].concat()).await.success();
}
