//! Counts requests in the audit log. These run as scenarios, so a removal past the budget fails the benchmark.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use ondelete_e2e::audit::Request;
use ondelete_e2e::wait::within;
use ondelete_e2e::{Cluster, Object, POLICY, SET, Scenario, json, policy, scenario_on};

use crate::pods::realistic_set;
use crate::report::Report;

pub const PATIENCE: Duration = Duration::from_secs(900);
/// Longer than any pause between two of the operator's retries.
pub const QUIET: Duration = Duration::from_secs(31);

pub fn measure(report: &mut Report) {
    scenario_on(Cluster::Private, async |t| {
        t.cluster_operator(&["--leader-elect"]).await;
        let (_, finished) = roll(t, "many", 200, 3, "1").await;
        report.add("200 sets of 3 changed at once: the first finishes after", finished[0], "s", None);
        report.add("200 sets of 3 changed at once: the last finishes after", finished[199], "s", None);
        let (requests, finished) = roll(t, "large", 1, 1000, "10%").await;
        report.add("One set of 1,000 at 10%: finishes after", finished[0], "s", None);
        report.add("One set of 1,000 at 10%: requests per pod", requests, "", Some(8.0));
    });
}

/// All that the operator has sent, watches and the Lease aside.
pub async fn counted_requests(t: &Scenario) -> Vec<Request> {
    let mut requests = t.requests().await;
    requests.retain(|request| request.verb != "watch" && request.resource != "leases");
    requests
}

pub async fn count_requests(t: &Scenario) -> usize {
    counted_requests(t).await.len()
}

/// The requests per pod, and the seconds after which each set had finished, in order.
async fn roll(t: &Scenario, prefix: &str, sets: usize, replicas: usize, budget: &str) -> (f64, Vec<f64>) {
    let names = create_all(t, prefix, sets, replicas, budget).await;
    let before = count_requests(t).await;
    let start = Instant::now();
    change_all(t, &names, "app:2").await;
    let finished = until_ready(t, prefix, sets, 2, start).await;
    ((count_requests(t).await - before) as f64 / (sets * replicas) as f64, finished)
}

/// Gives the names of the sets, once their policies are Ready.
pub async fn create_all(t: &Scenario, prefix: &str, sets: usize, replicas: usize, budget: &str) -> Vec<String> {
    let names: Vec<String> = (0..sets).map(|index| format!("{prefix}{index}")).collect();
    for name in &names {
        t.apply(realistic_set(name, replicas)).await;
        t.apply(policy(name, json!({"maxUnavailable": budget}))).await;
    }
    until_ready(t, prefix, sets, 1, Instant::now()).await;
    names
}

pub async fn change_all(t: &Scenario, names: &[String], image: &str) {
    let change = json!({"spec": {"template": {"spec": {"containers": [{"name": "main", "image": image}]}}}});
    stream::iter(names)
        .for_each_concurrent(16, async |name| _ = t.patch_strategically(SET, name, change.clone()).await)
        .await;
}

pub async fn until_ready(t: &Scenario, prefix: &str, sets: usize, generation: i64, start: Instant) -> Vec<f64> {
    let mut finished: Vec<f64> = Vec::new();
    within(PATIENCE, "the policies to be Ready", async || {
        tokio::time::sleep(Duration::from_millis(800)).await;
        let policies = t.list(POLICY).await;
        let own = policies.iter().filter(|policy| policy.name().starts_with(prefix));
        let ready = own
            .filter(|policy| {
                policy.holds("Ready") && policy.number("/status/targets/0/observedGeneration") == generation
            })
            .count();
        finished.resize(ready, start.elapsed().as_secs_f64());
        (ready == sets).then_some(())
    })
    .await;
    finished
}
