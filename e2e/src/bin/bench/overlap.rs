//! How many turns are open at once in a large set whose hooks and pods are slow.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use ondelete_e2e::members::{Answer, Members};
use ondelete_e2e::wait::within;
use ondelete_e2e::watch::watch;
use ondelete_e2e::{Cluster, Object, POD, POLICY, Scenario, Value, json, merged, policy, scenario_on};

use crate::installation::install;
use crate::pods::{gate_and_hooks, realistic_set, starting_in, step};
use crate::report::Report;
use crate::rollouts::PATIENCE;

const REPLICAS: usize = 300;
const BUDGET: usize = 30;
const SLOW: Duration = Duration::from_secs(2);
/// Pod by pod, the whole set would take ten minutes, and the peak comes within the first few turns.
const WITHOUT_OVERLAP: usize = 15;

/// The most that were seen at one moment.
#[derive(Default)]
struct Peaks {
    turns: usize,
    down: usize,
    is_up: HashMap<String, bool>,
}

pub fn measure(report: &mut Report) {
    scenario_on(Cluster::Private, async |t| {
        let _installation = install(t).await;
        let members = Members::serve(t, "db", REPLICAS).await;
        members.answer("before", Answer::Slow("".into(), SLOW));
        members.answer("after", Answer::Slow("".into(), SLOW));
        t.apply(realistic_set("db", REPLICAS)).await;
        t.wait_for_pods("db").await;

        let overlapping = json!({"gates": [merged(step("gate"), json!({"overlap": true}))]});
        let start = Instant::now();
        let peaks = roll(t, overlapping, 0).await;
        report.add_at_least("300 pods, a budget of 30, a gate with overlap: turns open at the peak", peaks.0, 24.0);
        report.add("The most pods that were down", peaks.1, "", Some(BUDGET as f64));
        report.add("That rollout finishes after", start.elapsed().as_secs_f64(), "s", None);

        let peaks = roll(t, json!({"hooks": {"beforePod": null}}), REPLICAS / 2).await;
        report.add("Turns open without overlap, and with no hook before the removal", peaks.0, "", None);
        report.add("The most pods that were down", peaks.1, "", Some(BUDGET as f64));

        let peaks = roll(t, json!({}), REPLICAS - WITHOUT_OVERLAP).await;
        report.add("Turns open without overlap, and with both hooks", peaks.0, "", None);
    });
}

/// Gives the most turns that were open, and the most pods that were down.
async fn roll(t: &Scenario, changes: Value, partition: usize) -> (f64, f64) {
    let spec = merged(gate_and_hooks(), json!({"maxUnavailable": BUDGET, "partition": partition}));
    t.apply(policy("db", merged(spec, changes))).await;
    let peaks: Arc<Mutex<Peaks>> = Arc::default();
    let shared = peaks.clone();
    let _turns = watch(t, POLICY, move |change| {
        let mut peaks = shared.lock().unwrap();
        peaks.turns = peaks.turns.max(change.object.items("/status/turns").len());
    });
    let shared = peaks.clone();
    let _pods = watch(t, POD, move |change| {
        let mut peaks = shared.lock().unwrap();
        let pod = change.object;
        peaks.is_up.insert(pod.name().to_owned(), pod.holds("Ready") && !pod.is_terminating());
        peaks.down = peaks.down.max(peaks.is_up.values().filter(|is_up| !**is_up).count());
    });
    let template = merged(starting_in(SLOW), json!({"metadata": {"labels": {"partition": partition.to_string()}}}));
    let revision = t.change_template("db", template).await;
    within(PATIENCE, "the rollout to end", async || {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let policy = t.get(POLICY, "db").await;
        let has_ended = ["UpToDate", "Partitioned"].contains(&policy.reason());
        (has_ended && policy["status"]["rollout"]["revision"] == revision).then_some(())
    })
    .await;
    let peaks = peaks.lock().unwrap();
    (peaks.turns as f64, peaks.down as f64)
}
