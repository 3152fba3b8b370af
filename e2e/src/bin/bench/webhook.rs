//! How quickly the webhook answers for a pod that no policy covers, and what a drain waits for after its grant.

use std::time::{Duration, Instant};

use ondelete_e2e::watch::watch;
use ondelete_e2e::webhook::{Replica, Reviewer};
use ondelete_e2e::{Cluster, Object, POD, POLICY, Scenario, json, policy, scenario_on};

use crate::report::Report;

const REQUESTS: usize = 3_000;
const PAUSE: Duration = Duration::from_millis(10);
const DRAINS: usize = 20;

pub fn measure(report: &mut Report) {
    scenario_on(Cluster::Private, async |t| {
        let (_service, replica) = t.operator_with_webhook(&[]).await;
        t.create_set("other", 3, json!({})).await;
        t.create_set("db", 3, json!({})).await;
        t.apply(policy("db", json!({"covers": ["Drains"]}))).await;
        t.wait_until_done("db").await;
        // The operator looks at its configuration once more for the new policy.
        tokio::time::sleep(Duration::from_secs(2)).await;
        measure_answers(t, &replica, report).await;
        measure_grants(t, report).await;
    });
}

async fn measure_answers(t: &Scenario, replica: &Replica, report: &mut Report) {
    let mut reviewer = Reviewer::over(t.connect_to_webhook(replica.port).await).await;
    let before = t.requests().await.len();
    let mut ticks = tokio::time::interval(PAUSE);
    let mut times: Vec<Duration> = Vec::new();
    for _ in 0..REQUESTS {
        ticks.tick().await;
        let sent = Instant::now();
        assert!(reviewer.admits(&t.namespace, "other-1").await);
        times.push(sent.elapsed());
    }
    times.sort_unstable();
    let slowest = times[REQUESTS * 99 / 100].as_secs_f64() * 1000.0;
    report.add("Webhook, uncovered pod, 99th percentile at 100 a second", slowest, "ms", Some(5.0));

    let requests = t.requests().await.split_off(before);
    // The operator tries the way in after a change of its configuration, whether or not any request comes.
    let caused = requests.iter().filter(|request| request.name != "ondelete_probe" && request.verb != "watch");
    report.add("API requests for those answers", caused.count() as f64, "", Some(0.0));
}

/// The drainer here tries again the moment that a watch shows the grant.
async fn measure_grants(t: &Scenario, report: &mut Report) {
    let mut refused: usize = 0;
    let mut times: Vec<Duration> = Vec::new();
    for _ in 0..DRAINS {
        let pod = t.get(POD, "db-2").await;
        let (sender, mut grants) = tokio::sync::mpsc::unbounded_channel();
        let _watch = watch(t, POLICY, move |change| {
            let turn = &change.object["status"]["turns"][0];
            if turn["podUid"] == pod.uid() && turn["grantedUntil"].is_string() {
                _ = sender.send(Instant::now());
            }
        });
        t.try_evict("db-2").await.expect_err("the first try is refused");
        let granted_at = grants.recv().await.expect("a grant");
        match t.try_evict("db-2").await {
            Ok(_) => times.push(granted_at.elapsed()),
            Err(_) => refused += 1,
        }
        t.wait_for(POLICY, "db", "through with the drain", |policy| policy.holds("Ready")).await;
    }
    times.sort_unstable();
    report.add("Tries that were refused after their grant, of 20", refused as f64, "", Some(0.0));
    let median = times.get(times.len() / 2).copied().unwrap_or_default();
    report.add("Grant to eviction, for a drainer that tries at once", median.as_secs_f64() * 1000.0, "ms", None);
}
