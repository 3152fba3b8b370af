//! One container of each pod crash-loops, and another runs.

use super::leadership::{Leadership, with_hand_over};
use super::*;

fn impatient() -> Value {
    json!({"brokenAfter": "1s", "progressDeadline": "5s"})
}

/// Three pods with an exporter beside the database, which db-0 leads, under a running operator.
async fn with_exporters(t: &Scenario, set_spec: Value, policy_spec: Value) -> Members {
    let db = Members::serve(t, "db", 3).await;
    Leadership::of(&db, "db-0").passes_on(&db, "hand-over", Some("db-1"));
    let main = json!({"name": "main", "image": "app:1", "ports": [{"name": "api", "containerPort": PORT}]});
    let containers = json!([main, {"name": "exporter", "image": "exporter:1"}]);
    t.create_set("db", 3, merged(set_spec, json!({"template": {"spec": {"containers": containers}}}))).await;
    t.apply(policy("db", policy_spec)).await;
    operator(t, &[]).await;
    t.wait_until_done("db").await;
    db
}

/// The container never runs again, so a budget sees no healthy pod at any time.
async fn fail_under_a_budget(t: &Scenario, container: &str) {
    for pod in ["db-0", "db-1", "db-2"] {
        t.play(pod, container, Stage::BackOff).await;
    }
    t.apply(disruption_budget("quorum", "db", json!({"maxUnavailable": 1}))).await;
    t.wait_for(BUDGET, "quorum", "observed", Object::is_observed).await;
}

#[test]
fn crashing_exporters_excuse_no_gate_and_no_hand_over() {
    scenario(async |t| {
        let steps = merged(with_hand_over(json!({"handOver": true})), json!({"gates": [plain("whole")]}));
        let db = with_exporters(t, parallel(), merged(steps, json!({"brokenAfter": "1s"}))).await;
        db.answer("whole", Answer::Status(503));
        crash_loop_everywhere(t, "db", "exporter").await;
        t.change_template("db", exporter("exporter:2")).await;
        t.wait_for_message("db", "GateFailed", "whole").await;
        assert!(t.removals().await.is_empty());

        db.answer("whole", Answer::Status(200));
        t.wait_until_done("db").await;
        assert_eq!(t.removals().await, ["db-2", "db-1", "db-0"]);
        assert_eq!(db.pods_asked("hand-over"), ["db-0"]);
    });
}

#[test]
fn under_ordered_ready_pods_with_crashing_exporters_go_lowest_first_and_hand_over() {
    scenario(async |t| {
        let spec = merged(with_hand_over(json!({"handOver": true})), json!({"brokenAfter": "1s"}));
        let db = with_exporters(t, json!({}), spec).await;
        let leadership = Leadership::of(&db, "db-0");
        db.on("hand-over", move |asked| {
            leadership.pass_to(Some(if asked.pod == "db-0" { "db-1" } else { "db-0" }));
            Answer::Status(200)
        });
        crash_loop_everywhere(t, "db", "exporter").await;
        t.change_template("db", exporter("exporter:2")).await;
        t.wait_until_done("db").await;
        assert_eq!(t.removals().await, ["db-0", "db-1", "db-2"]);
        assert_eq!(db.pods_asked("hand-over"), ["db-0", "db-1"]);
    });
}

#[test]
fn crashing_databases_get_their_fix_past_a_budget_once_the_main_container_is_named() {
    scenario(async |t| {
        let _db = with_exporters(t, parallel(), impatient()).await;
        fail_under_a_budget(t, "main").await;
        t.set_image("db", "app:2").await;
        t.wait_for_message("db", "ProgressDeadlineExceeded", "spec.container").await;
        assert!(t.removals().await.is_empty());

        t.change_policy("db", json!({"container": "main"})).await;
        t.wait_until_done("db").await;
        assert_eq!(sorted(t.removals().await), ["db-0", "db-1", "db-2"]);
    });
}

#[test]
fn serving_databases_get_their_fix_once_the_budget_allows_unhealthy_pods_to_go() {
    scenario(async |t| {
        let _db = with_exporters(t, parallel(), merged(impatient(), json!({"container": "main"}))).await;
        fail_under_a_budget(t, "exporter").await;
        t.change_template("db", exporter("exporter:2")).await;
        t.wait_for_message("db", "ProgressDeadlineExceeded", "unhealthyPodEvictionPolicy: AlwaysAllow").await;
        assert!(t.removals().await.is_empty());

        t.patch(BUDGET, "quorum", json!({"spec": {"unhealthyPodEvictionPolicy": "AlwaysAllow"}})).await;
        t.wait_until_done("db").await;
        assert_eq!(t.removals().await, ["db-2", "db-1", "db-0"]);
    });
}
