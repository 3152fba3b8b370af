//! The API requests of a turn, and of a policy that is settled.

use std::collections::BTreeMap;
use std::time::Duration;

use ondelete_e2e::audit::Request;
use ondelete_e2e::members::Members;
use ondelete_e2e::wait::within;
use ondelete_e2e::{Cluster, LIMIT, Object, POLICY, Scenario, Value, json, limit, merged, policy, scenario_on};

use crate::installation::install;
use crate::memory::peak_mib;
use crate::pods::{gate_and_hooks, realistic_set, starting_in};
use crate::report::Report;
use crate::rollouts::{PATIENCE, QUIET, counted_requests};

const REPLICAS: usize = 20;
const REPLICAS_OF_OTHERS: usize = 3;

pub fn measure(report: &mut Report) {
    scenario_on(Cluster::Private, async |t| {
        let (_service, replica) = install(t).await;
        let _members = Members::serve(t, "db", REPLICAS).await;
        t.apply(selected(realistic_set("db", REPLICAS))).await;

        t.apply(policy("db", json!({}))).await;
        let bare = per_pod(t, "db", image(2)).await;
        report.add("API requests per replaced pod, set of 20, no steps", bare, "", Some(7.0));
        t.apply(policy("db", merged(gate_and_hooks(), json!({"covers": ["Drains"]})))).await;
        let with_steps = per_pod(t, "db", image(3)).await;
        report.add("The same with one gate and two hooks", with_steps, "", Some(20.0));
        let peak = peak_mib(&replica.operator);
        report.add("Peak memory, one small set, with the webhook", peak, "MiB", Some(18.0));
        report.memory.push((REPLICAS, peak));

        let with_slow_pods = per_pod(t, "db", starting_in(Duration::from_secs(2))).await;
        report.add("Requests with those steps, if each pod takes 2 s to start", with_slow_pods, "", None);
        report.add("Requests in 31 s while settled, with steps, covers and a limit", settled(t).await, "", Some(0.0));
    });
    scenario_on(Cluster::Private, async |t| among_many_sets(t, report).await);
}

async fn among_many_sets(t: &Scenario, report: &mut Report) {
    let _installation = install(t).await;
    let _members = Members::serve(t, "db", REPLICAS).await;
    t.apply(selected(realistic_set("db", REPLICAS))).await;
    let mut by_labels = policy("all", gate_and_hooks());
    by_labels["spec"] = merged(gate_and_hooks(), json!({"selector": {"matchLabels": {"tier": "data"}}}));
    t.apply(by_labels).await;
    let alone = per_pod(t, "all", image(2)).await;
    for sets in [30, 100] {
        for name in (1..sets).map(|index| format!("other{index}")) {
            t.apply(selected(realistic_set(&name, REPLICAS_OF_OTHERS))).await;
        }
        t.wait_for(POLICY, "all", "over all sets", |policy| policy.items("/status/targets").len() == sets).await;
        let requests = per_pod(t, "all", image(sets)).await;
        report.add(&format!("Requests with those steps among {sets} selected sets"), requests, "", None);
        report.add("That, against the set alone", requests / alone, "times", Some(1.5));
    }
}

fn selected(set: Value) -> Value {
    merged(set, json!({"metadata": {"labels": {"tier": "data"}}}))
}

fn image(tag: usize) -> Value {
    json!({"spec": {"containers": [{"name": "main", "image": format!("app:{tag}")}]}})
}

/// Rolls the set `db` to this template.
async fn per_pod(t: &Scenario, policy: &str, template: Value) -> f64 {
    t.wait_until_done(policy).await;
    let before = counted_requests(t).await.len();
    let revision = t.change_template("db", template).await;
    within(PATIENCE, "the rollout to finish", async || {
        tokio::time::sleep(Duration::from_millis(500)).await;
        let policy = t.get(POLICY, policy).await;
        (policy.holds("Ready") && policy.text("/status/settledRevision").contains(&revision)).then_some(())
    })
    .await;
    let requests = counted_requests(t).await.split_off(before);
    print_profile(&requests);
    requests.len() as f64 / REPLICAS as f64
}

fn print_profile(requests: &[Request]) {
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    for request in requests {
        *counts.entry(format!("{} {}", request.verb, request.resource)).or_default() += 1;
    }
    eprintln!("The requests for {REPLICAS} pods: {counts:?}");
}

async fn settled(t: &Scenario) -> f64 {
    t.apply(limit("one", json!({"maxConcurrent": 1}))).await;
    t.wait_for(LIMIT, "one", "heeded", Object::is_observed).await;
    let mut spec = merged(gate_and_hooks(), json!({"covers": ["Drains", "ScaleDowns", "NewPods", "Config"]}));
    spec["gates"][0]["causes"] = json!(["Outdated", "Drain", "ScaleDown", "Config"]);
    t.apply(policy("db", spec)).await;
    t.wait_until_done("db").await;
    // The webhook's configuration has just changed, and the way in is tried once more for that.
    tokio::time::sleep(Duration::from_secs(15)).await;
    let before = counted_requests(t).await.len();
    tokio::time::sleep(QUIET).await;
    (counted_requests(t).await.len() - before) as f64
}
