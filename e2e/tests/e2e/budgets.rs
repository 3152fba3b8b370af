//! PodDisruptionBudgets.

use ondelete_e2e::*;

use crate::common::*;

async fn guard(t: &Scenario, spec: Value, allowed: i64) {
    t.apply(disruption_budget("quorum", "db", spec)).await;
    t.wait_for(BUDGET, "quorum", "counted", |budget| {
        budget.is_observed() && budget.number("/status/disruptionsAllowed") == allowed
    })
    .await;
}

#[test]
fn a_refused_eviction_names_the_budget_and_goes_on_when_that_allows() {
    scenario(async |t| {
        let operator = settled(t, 3, json!({}), json!({})).await;
        guard(t, json!({"maxUnavailable": 0}), 0).await;
        t.set_image("db", "app:2").await;
        assert_eq!(standing(&t.wait_for_message("db", "DisruptionBudget", "quorum").await), ["Reconciling"]);
        assert!(t.removals().await.is_empty());
        assert!(operator.metric("ondelete_pod_removals_total", &[("result", "refused")]).await >= Some(1.0));

        t.patch(BUDGET, "quorum", json!({"spec": {"maxUnavailable": 1}})).await;
        t.wait_until_done("db").await;
        assert_eq!(t.removals().await, ["db-2", "db-1", "db-0"]);
    });
}

#[test]
fn a_budget_of_zero_stalls_evictions_but_not_deletes() {
    scenario(async |t| {
        settled(t, 3, json!({}), json!({"progressDeadline": "1s"})).await;
        guard(t, json!({"maxUnavailable": 0}), 0).await;
        t.set_image("db", "app:2").await;
        t.wait_for_message("db", "ProgressDeadlineExceeded", "quorum").await;

        t.change_policy("db", json!({"removal": "Delete"})).await;
        t.wait_until_done("db").await;
        assert_eq!(t.removals().await, ["db-2", "db-1", "db-0"]);
    });
}

#[test]
fn evictions_follow_a_budget_that_is_tighter_than_max_unavailable() {
    scenario(async |t| {
        settled(t, 3, parallel(), json!({"maxUnavailable": 3})).await;
        guard(t, json!({"maxUnavailable": 1}), 1).await;
        let names = ["db-0", "db-1", "db-2"];
        names.iter().for_each(|name| t.kubelet.hold_termination(name, Hold::Unready));
        t.set_image("db", "app:2").await;
        let is_refused = |request: &audit::Request| request.is_removal() && request.code == Some(429);
        until("a refusal", async || t.requests().await.iter().any(is_refused)).await;
        assert_eq!(t.removals().await.len(), 1);

        names.iter().for_each(|name| t.kubelet.release(name));
        t.wait_until_done("db").await;
        assert_eq!(sorted(t.removals().await), names);
    });
}

#[test]
fn delete_at_a_hundred_percent_takes_all_pods_together() {
    scenario(async |t| {
        settled(t, 3, parallel(), json!({"maxUnavailable": "100%", "removal": "Delete"})).await;
        guard(t, json!({"maxUnavailable": 1}), 1).await;
        let names = ["db-0", "db-1", "db-2"];
        names.iter().for_each(|name| t.kubelet.hold_termination(name, Hold::Unready));
        t.set_image("db", "app:2").await;
        until("all pods to terminate", async || t.list(POD).await.iter().all(Object::is_terminating)).await;

        names.iter().for_each(|name| t.kubelet.release(name));
        t.wait_until_done("db").await;
        assert_eq!(sorted(t.removals().await), names);
    });
}

#[test]
fn a_lost_quorum_does_not_keep_the_fix_from_pods_that_run_nothing() {
    scenario(async |t| {
        settled(t, 3, parallel(), json!({"brokenAfter": "0s"})).await;
        t.set_fate("db-0", Fate::CrashLoop).await;
        t.set_fate("db-1", Fate::CrashLoop).await;
        guard(t, json!({"minAvailable": 2}), 0).await;
        t.set_image("db", "app:2").await;
        t.wait_until_done("db").await;

        let requests = t.requests().await;
        let removals = requests.iter().filter(|request| request.is_removal() && request.succeeded());
        let ways = sorted(removals.map(|request| format!("{} {}", request.name, request.resource)).collect());
        assert_eq!(ways, ["db-0 pods", "db-1 pods", "db-2 pods/eviction"]);
    });
}
