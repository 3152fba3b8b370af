//! Many rollouts under one limit, and a freeze among many policies.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use ondelete_e2e::audit::Request;
use ondelete_e2e::wait::within;
use ondelete_e2e::watch::watch;
use ondelete_e2e::{
    Cluster, LIMIT, Object, POD, POLICY, Scenario, Value, json, limit, policy, scenario_on, stateful_set,
};

use crate::report::Report;
use crate::rollouts::{PATIENCE, QUIET, change_all, count_requests, create_all, until_ready};

const SETS: usize = 200;
const REPLICAS: usize = 3;
const PLACES: usize = 10;
const POLICIES: usize = 1000;

pub fn measure(report: &mut Report) {
    scenario_on(Cluster::Private, async |t| {
        t.cluster_operator(&["--leader-elect"]).await;
        let names = create_all(t, "many", SETS, REPLICAS, "1").await;
        under_a_limit(t, report, &names).await;
        under_a_freeze(t, report, &names).await;
    });
}

async fn under_a_limit(t: &Scenario, report: &mut Report, names: &[String]) {
    t.apply(limit("ten", json!({"maxConcurrent": PLACES}))).await;
    t.wait_for(LIMIT, "ten", "heeded", Object::is_observed).await;
    let rolling = Arc::new(Mutex::new(Rolling::default()));
    let shared = rolling.clone();
    let _watch = watch(t, POD, move |change| shared.lock().unwrap().note(&change.object));
    let before = t.requests().await.len();
    let start = Instant::now();
    change_all(t, names, "app:2").await;
    let finished = until_ready(t, "many", SETS, 2, start).await;
    let requests = t.requests().await.split_off(before);
    report.add("200 sets of 3 under a limit of 10: the last finishes after", finished[SETS - 1], "s", None);
    report.add("The most that were under way at once", rolling.lock().unwrap().most as f64, "", Some(PLACES as f64));
    report.add("Places that were given out of the order of waiting", out_of_order(&requests) as f64, "", Some(0.0));
    report.add("Requests for a policy while it was queued", while_queued(&requests) as f64, "", Some(0.0));
}

/// Follows the pods alone: a set is under way from its first removal until its last new pod is Ready.
#[derive(Default)]
struct Rolling {
    /// The updated pods that are Ready, of each set that has lost a pod.
    updated: HashMap<String, HashSet<String>>,
    most: usize,
}

impl Rolling {
    fn note(&mut self, pod: &Value) {
        let set = pod.text("/metadata/ownerReferences/0/name").to_owned();
        if pod.is_terminating() {
            self.updated.entry(set).or_default();
        } else if pod.holds("Ready") && pod.text("/spec/containers/0/image") == "app:2" {
            self.updated.entry(set).or_default().insert(pod.name().to_owned());
        }
        self.most = self.most.max(self.updated.values().filter(|pods| pods.len() < REPLICAS).count());
    }
}

/// Counts the policies that got a place after one that had begun to wait later. The first ten have not waited.
fn out_of_order(requests: &[Request]) -> usize {
    let writes = requests.iter().filter(|request| request.resource == "rolloutlimits/status" && request.succeeded());
    let mut seen: HashSet<&str> = HashSet::new();
    let holders =
        writes.flat_map(|write| write.body.items("/status/holders")).filter(|holder| seen.insert(holder.text("/uid")));
    let since: Vec<Timestamp> = holders.map(|holder| holder.text("/since").parse().expect("a time")).collect();
    assert_eq!(since.len(), SETS);
    since[PLACES..].windows(2).filter(|pair| pair[0] > pair[1]).count()
}

/// Counts the requests about a policy or its set between the write that says `Queued` and the write of its place.
fn while_queued(requests: &[Request]) -> usize {
    let mut queued: HashSet<&str> = HashSet::new();
    let mut served: HashSet<&str> = HashSet::new();
    let mut count: usize = 0;
    for request in requests.iter().filter(|request| request.succeeded()) {
        served.extend(request.body.items("/status/holders").iter().map(|holder| holder.text("/name")));
        count += usize::from(queued.contains(request.name.as_str()) && !served.contains(request.name.as_str()));
        if request.resource == "rolloutpolicies/status" && request.body.reason() == "Queued" {
            queued.insert(&request.name);
        }
    }
    assert!(queued.len() >= SETS / 2, "only {} were queued", queued.len());
    count
}

async fn under_a_freeze(t: &Scenario, report: &mut Report, names: &[String]) {
    let add = async |index: usize| {
        t.apply(stateful_set(&format!("idle{index}"), 0, json!({}))).await;
        t.apply(policy(&format!("idle{index}"), json!({}))).await;
    };
    stream::iter(SETS..POLICIES).for_each_concurrent(16, add).await;
    until_ready(t, "idle", POLICIES - SETS, 1, Instant::now()).await;
    t.cli(&["thaw", "-A"]).await.success();

    // The limit keeps most of them waiting, so the freeze has a status to write for each.
    change_all(t, names, "app:3").await;
    let start = Instant::now();
    t.cli(&["freeze", "-A", "--reason=benchmark"]).await.success();
    report.add(
        "A freeze among 1,000 policies, 200 of them rolling: acknowledged after",
        start.elapsed().as_secs_f64(),
        "s",
        Some(2.0),
    );

    within(PATIENCE, "the rollouts to be frozen", async || {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let is_still = t.list(POLICY).await.iter().all(|policy| ["Frozen", "UpToDate"].contains(&policy.reason()));
        (is_still && t.get(LIMIT, "ten").await.items("/status/holders").is_empty()).then_some(())
    })
    .await;
    tokio::time::sleep(Duration::from_secs(2)).await;
    let before = count_requests(t).await;
    tokio::time::sleep(QUIET).await;
    report.add(
        "Requests in 31 s while frozen, watches aside",
        (count_requests(t).await - before) as f64,
        "",
        Some(0.0),
    );
}
