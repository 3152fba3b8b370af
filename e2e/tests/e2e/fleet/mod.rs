//! Several sets, zones, checkpoints, windows and DaemonSets.

mod audit;
mod bad_input;
mod daemon_sets;
mod manifests;
mod schedule;
mod sets;
mod zones;

use ondelete_e2e::identity::{all_rights, shipped_rules};
use ondelete_e2e::members::{Members, PORT};
use ondelete_e2e::objects::from_yaml;
use ondelete_e2e::*;

use crate::common::*;

const ZONE: &str = "topology.kubernetes.io/zone";
const DAEMON_SET: Kind = Kind("apps/v1", "DaemonSet");

fn shipped(path: &str) -> String {
    std::fs::read_to_string(repository(path)).unwrap()
}

/// Parallel sets with the label `rollout-group: GROUP`.
async fn create_group(t: &Scenario, group: &str, sets: &[&str], replicas: usize) {
    for set in sets {
        let labels = json!({"metadata": {"labels": {"rollout-group": group}}});
        t.apply(merged(stateful_set(set, replicas, parallel()), labels)).await;
    }
    for set in sets {
        t.wait_for_pods(set).await;
    }
}

fn group_policy(group: &str, spec: Value) -> Value {
    policy(group, merged(json!({"targetRef": null, "selector": {"matchLabels": {"rollout-group": group}}}), spec))
}

async fn set_images(t: &Scenario, sets: &[&str], image: &str) {
    for set in sets {
        t.set_image(set, image).await;
    }
}

/// The set `db`, with its pods dealt over a node in each of `zones`. The node of `none` lacks the label.
async fn spread_set(t: &Scenario, replicas: usize, zones: &[&str]) {
    for (first, zone) in zones.iter().enumerate() {
        let node = t.add_node(zone, if *zone == "none" { json!({}) } else { json!({ZONE: zone}) }).await;
        (first..replicas).step_by(zones.len()).for_each(|ordinal| t.kubelet.place(&format!("db-{ordinal}"), &node));
    }
    t.create_set("db", replicas, parallel()).await;
}

/// Gives leave to read Nodes, as deploy/components/zones does.
async fn allow_nodes(t: &Scenario, identity: &Identity) {
    t.grant(identity, Scope::Cluster, from_yaml(&shipped("deploy/components/zones/rbac.yaml"))[0].items("/rules"))
        .await;
}

async fn zoned_operator(t: &Scenario) -> Operator {
    allow_nodes(t, &t.identity("operator", &[]).await).await;
    t.operator().await
}

/// The DaemonSet `agent`, on the nodes that the test adds.
async fn apply_agent(t: &Scenario, image: &str) {
    let pod = json!({"nodeSelector": {"pool": t.namespace}, "containers": [{"name": "main", "image": image}]});
    let spec = json!({"replicas": null, "serviceName": null, "template": {"spec": pod}});
    t.apply(merged(stateful_set("agent", 0, spec), json!({"kind": "DaemonSet"}))).await;
    t.wait_for(DAEMON_SET, "agent", "observed", Object::is_observed).await;
}

async fn wait_for_agents(t: &Scenario, ready: i64) {
    t.wait_for(DAEMON_SET, "agent", "on its nodes", |set| set.number("/status/numberReady") == ready).await;
}

fn agent_policy(spec: Value) -> Value {
    policy("agent", merged(json!({"targetRef": {"kind": "DaemonSet"}}), spec))
}

async fn wait_for_removals(t: &Scenario, count: usize) -> Vec<String> {
    let enough = async || Some(t.removals().await).filter(|removed| removed.len() >= count);
    eventually(&format!("{count} removals"), enough).await
}

/// What a command prints, with one space between the cells of a table.
async fn says(t: &Scenario, command: &str) -> String {
    let text = t.cli(&command.split(' ').collect::<Vec<_>>()).await.success();
    println!("$ ondelete {command}\n{text}");
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n").collect()
}

/// Why a command answers no.
async fn declines(t: &Scenario, command: &str) -> String {
    let output = t.cli(&command.split(' ').collect::<Vec<_>>()).await;
    println!("$ ondelete {command}\n{}", output.stderr);
    assert_eq!(output.code, Some(1), "{output:?}");
    output.stderr
}

#[track_caller]
fn assert_in_order(text: &str, parts: &[&str]) {
    parts.iter().fold(text, |rest, part| match rest.split_once(part) {
        Some((_, rest)) => rest,
        None => panic!("no {part:?} in its place in:\n{text}"),
    });
}
