//! Roles, gates and hooks, against a mock application.

mod actions;
mod bad_input;
mod clean_up;
mod commands;
mod cost;
pub mod crashes;
mod evidence;
mod hand_over;
mod interference;
pub mod leadership;
mod manifests;
mod preflight;
pub mod secrets;
mod side_by_side;
mod sidecars;
mod turn;
mod uninstall;
mod unreachable;

use ondelete_e2e::identity::shipped_rules;
use ondelete_e2e::members::{Answer, Members, PORT};
use ondelete_e2e::objects::from_yaml;
use ondelete_e2e::*;

use crate::common::*;

const ALLOW_ALL: [&str; 2] = ["--allow-exec", "--allow-jobs"];
const JOB: Kind = Kind("batch/v1", "Job");

/// The shipped rules, and those that deploy/components adds.
pub fn rules_for_steps() -> Vec<Value> {
    let mut rules = shipped_rules();
    for component in ["exec", "jobs", "secrets"] {
        let path = repository(&format!("deploy/components/{component}/kustomization.yaml"));
        for patch in from_yaml(&std::fs::read_to_string(path).unwrap())[0].items("/patches") {
            let changes = from_yaml(patch.text("/patch")).remove(0);
            let added = changes.items("").iter().filter(|change| change["path"] == "/rules/-");
            rules.extend(added.map(|change| change["value"].clone()));
        }
    }
    rules
}

async fn operator(t: &Scenario, arguments: &[&str]) -> Operator {
    let identity = t.identity("operator", &rules_for_steps()).await;
    let operator = t.launch(&identity.kubeconfig, &[&["--watch-namespace", &t.namespace], arguments].concat()).await;
    operator.wait_until_ready().await;
    operator
}

/// A set of Ready pods, whose port `api` the mock serves, under a policy with this spec.
pub async fn members(t: &Scenario, name: &str, replicas: usize, spec: Value) -> Members {
    let members = Members::serve(t, name, replicas).await;
    let container = json!({"name": "main", "image": "app:1", "ports": [{"name": "api", "containerPort": PORT}]});
    t.create_set(name, replicas, merged(parallel(), json!({"template": {"spec": {"containers": [container]}}}))).await;
    t.apply(policy(name, spec)).await;
    members
}

/// A step that gets the route of its own name. `more` is merged into it.
pub fn step(name: &str, more: Value) -> Value {
    merged(json!({"name": name, "http": {"port": "api", "path": format!("/{name}")}}), more)
}

pub fn plain(name: &str) -> Value {
    step(name, json!({}))
}

pub fn probed_role(name: &str) -> Value {
    step(name, json!({"http": {"expect": {"status": [200]}, "deny": {"status": [503]}}}))
}

pub fn yes_if(holds: bool) -> Answer {
    Answer::Status(if holds { 200 } else { 503 })
}

pub async fn removals_of(t: &Scenario, set: &str) -> Vec<String> {
    t.removals().await.into_iter().filter(|pod| pod.rsplit_once('-').unwrap().0 == set).collect()
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

/// The routes that were asked, in order, each with its pod.
pub fn story_of(db: &Members, routes: &[&str]) -> Vec<String> {
    let asked = db.all_asked().into_iter().filter(|asked| routes.contains(&asked.route()));
    asked.map(|asked| format!("{} {}", asked.route(), asked.pod)).collect()
}

pub fn secret_key(name: &str, key: &str) -> Value {
    json!({"secretKeyRef": {"name": name, "key": key}})
}

fn job_step(name: &str) -> Value {
    json!({"name": name, "job": {"fromCronJob": name}})
}

pub fn cron_job(name: &str, image: &str) -> Value {
    let container = json!({"name": "main", "image": image, "env": [{"name": "OWN", "value": "kept"}]});
    let job = json!({"backoffLimit": 0, "template": {"spec": {"restartPolicy": "Never", "containers": [container]}}});
    let spec = json!({"schedule": "@yearly", "suspend": true, "jobTemplate": {"spec": job}});
    json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": name}, "spec": spec})
}
