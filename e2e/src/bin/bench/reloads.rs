//! Many workloads on one ConfigMap that keeps changing, and many policies that cover `Config`.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use ondelete_e2e::audit::Request;
use ondelete_e2e::identity::{component_rules, shipped_rules};
use ondelete_e2e::wait::within;
use ondelete_e2e::{
    Api, Cluster, Kind, Object, POLICY, Plane, Scenario, Scope, Value, json, policy, scenario_on, stateful_set,
};

use crate::fleet::each;
use crate::memory::Measured;
use crate::report::Report;
use crate::rollouts::{PATIENCE, QUIET, count_requests, until_ready};

const COUNT: usize = 200;
/// At the default rate, this is long enough for three rounds of 120 restarts.
const CHANGING_FOR: Duration = Duration::from_secs(140);
const DEPLOYMENT: Kind = Kind("apps/v1", "Deployment");

pub fn measure(report: &mut Report) {
    scenario_on(Cluster::Private, async |t| {
        let identity = t.identity("operator", &[]).await;
        t.grant(&identity, Scope::Cluster, &[shipped_rules(), component_rules("reload")].concat()).await;
        t.launch(&identity.kubeconfig, &["--reload"]).await;
        settled_policies(t, report).await;
        one_shared_source(t, report).await;
    });
    tokio::runtime::Runtime::new().expect("a runtime").block_on(unrelated_secrets(report));
}

fn source(kind: &str, name: &str, value: &str) -> Value {
    let field = if kind == "Secret" { "stringData" } else { "data" };
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, field: {"value": value}})
}

fn template(reference: &str, name: &str) -> Value {
    json!({"spec": {"containers": [{"name": "main", "image": "app:1", "envFrom": [{reference: {"name": name}}]}]}})
}

async fn add_covered_sets(api: &Api, replicas: usize) {
    for name in (0..COUNT).map(|index| format!("db{index}")) {
        api.apply(source("Secret", &name, "first")).await;
        api.apply(stateful_set(&name, replicas, json!({"template": template("secretRef", &name)}))).await;
        api.apply(policy(&name, json!({"covers": ["Config"]}))).await;
    }
}

async fn settled_policies(t: &Scenario, report: &mut Report) {
    add_covered_sets(t, 1).await;
    until_ready(t, "db", COUNT, 1, Instant::now()).await;
    // Each content is read once more, five seconds after a pod has started with it.
    tokio::time::sleep(Duration::from_secs(10)).await;
    let before = count_requests(t).await;
    tokio::time::sleep(QUIET).await;
    let requests = count_requests(t).await - before;
    report.add("Requests in 31 s while 200 policies that cover Config are settled", requests as f64, "", Some(0.0));
}

async fn one_shared_source(t: &Scenario, report: &mut Report) {
    t.apply(source("ConfigMap", "shared", "0")).await;
    for name in (0..COUNT).map(|index| format!("web{index}")) {
        let mut template = template("configMapRef", "shared");
        template["metadata"] = json!({"labels": {"app": name}});
        let metadata = json!({"name": name, "annotations": {"reloader.stakater.com/auto": "true"}});
        let spec = json!({"replicas": 0, "selector": {"matchLabels": {"app": name}}, "template": template});
        t.apply(json!({"apiVersion": DEPLOYMENT.0, "kind": DEPLOYMENT.1, "metadata": metadata, "spec": spec})).await;
    }
    within(PATIENCE, "a record on each workload", async || {
        let is_on_record = |web: &Value| web.is_observed() && web.to_string().contains("config-record");
        t.list(DEPLOYMENT).await.iter().all(is_on_record).then_some(())
    })
    .await;

    let before = t.requests().await.len();
    let start = Instant::now();
    while start.elapsed() < CHANGING_FOR {
        t.apply(source("ConfigMap", "shared", &start.elapsed().as_millis().to_string())).await;
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    let mut requests = t.requests().await.split_off(before);
    requests.retain(|request| request.verb != "watch");
    let is_a_restart = |request: &&Request| request.succeeded() && request.body["spec"]["template"].is_object();
    let mut counts: HashMap<String, usize> = (0..COUNT).map(|index| (format!("web{index}"), 0)).collect();
    let mut widest: usize = 0;
    for restart in requests.iter().filter(is_a_restart) {
        *counts.entry(restart.name.clone()).or_default() += 1;
        widest = widest.max(counts[&restart.name] - counts.values().min().unwrap_or(&0));
    }
    let restarts: usize = counts.values().sum();
    report.add("200 workloads on one ConfigMap that changes each second: restarts in 140 s", restarts as f64, "", None);
    report.add("The most that one workload's restarts were ahead of another's", widest as f64, "", Some(1.0));
    report.add("Requests for each of those restarts", requests.len() as f64 / restarts as f64, "", Some(6.0));
}

/// This needs no audit, which would keep each Secret.
async fn unrelated_secrets(report: &mut Report) {
    let plane = Plane::start().await;
    plane.install_crd().await;
    let api = plane.admin("default");
    add_covered_sets(&api, 0).await;
    let peak = async || {
        for stored in api.list(POLICY).await {
            api.patch(POLICY, &format!("{}/status", stored.name()), json!({"status": null})).await;
        }
        let operator = Measured::start(&plane, &["--reload"]);
        operator.until_logged(|line| line.contains("following ConfigMaps"), 1).await;
        operator.until_ready(COUNT).await;
        // The end of the lists makes each policy read once more.
        tokio::time::sleep(Duration::from_secs(10)).await;
        let peak = operator.peak_mib();
        operator.stop().await;
        peak
    };
    let before = peak().await;
    add_secrets(&api).await;
    let added = peak().await - before;
    report.add(
        "Added peak memory, 2,000 unrelated Secrets of 100 KiB, with 200 policies that cover Config",
        added,
        "MiB",
        Some(20.0),
    );
}

/// The first hundred also hold the copy that `kubectl apply` leaves in their metadata.
async fn add_secrets(api: &Api) {
    let secrets = api.collection(Kind("v1", "Secret"));
    let content = "s".repeat(100 * 1024);
    let add = async |index: usize| {
        let annotations = (index < 100).then(|| json!({"kubectl.kubernetes.io/last-applied-configuration": content}));
        let metadata = json!({"name": format!("other-{index:04}"), "annotations": annotations});
        api.request("POST", &secrets, &json!({"metadata": metadata, "stringData": {"key": content}})).await;
    };
    each(0..2000, add).await;
}
