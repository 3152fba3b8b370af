//! `ondelete wait`

use super::*;
use crate::common::*;

#[test]
fn without_an_operator_it_passes_once_the_last_pod_is_replaced_by_hand() {
    scenario(async |t| {
        t.create_set("db", 2, json!({})).await;
        let revision = t.set_image("db", "app:2").await;
        assert_fails(&t.cli(&["wait", "db", "--timeout", "0"]).await, 1, &["0/2 updated", "no RolloutPolicy"]);
        let late = t.cli(&["wait", "db", "--timeout", "1s"]).await;
        assert!(late.code == Some(1) && late.stderr.contains("timed out: db: 0/2"), "{late:?}");

        let wait = start(t, &["wait", "db"]).await;
        t.replace_pod("db-1").await;
        wait_for_output(&wait, "1/2 updated, 2 available").await;
        assert!(wait.is_running() && wait.stdout().is_empty());
        t.replace_pod("db-0").await;
        assert_has(&wait.finish().await.success(), &["db is verified", &revision, "ondelete repair"]);
        assert_no_writes(t).await;
    });
}

#[test]
fn the_ready_of_the_previous_generation_does_not_pass() {
    scenario(async |t| {
        let operator = settled(t, 2, json!({}), json!({})).await;
        t.cli(&["wait", "db", "--timeout", "0"]).await.success();
        operator.kill();
        t.set_image("db", "app:2").await;
        assert_fails(&t.cli(&["wait", "db", "--timeout", "0"]).await, 1, &["0/2 updated"]);
        // Even with all else in order, the policy's Ready is still about the generation before.
        t.roll_by_hand("db").await;
        t.cli(&["repair", "db"]).await.success();
        assert!(t.get(POLICY, "db").await.holds("Ready"));
        let wait = start(t, &["wait", "rop/db"]).await;
        wait_for_output(&wait, "the operator has not reported").await;
        assert!(wait.is_running());

        t.operator().await;
        assert_has(&wait.finish().await.success(), &["db is verified"]);
    });
}

#[test]
fn a_stall_ends_it_early_but_not_the_stall_of_the_previous_generation() {
    scenario(async |t| {
        let operator = settled(t, 2, json!({}), json!({"brokenAfter": "0s"})).await;
        t.set_image("db", "app:crash").await;
        let wait = start(t, &["wait", "db", "--timeout", "1h"]).await;
        wait_for_output(&wait, "CrashLoopBackOff").await;
        t.change_policy("db", json!({"progressDeadline": "1s"})).await;
        let output = wait.finish().await;
        assert_eq!(output.code, Some(1));
        assert_has(output.stderr.lines().last().unwrap(), &["stalled", "db-1", "CrashLoopBackOff"]);

        operator.kill();
        t.set_image("db", "app:2").await;
        assert!(t.get(POLICY, "db").await.holds("Stalled"));
        let wait = start(t, &["wait", "db"]).await;
        wait_for_output(&wait, "0/2 updated").await;
        t.change_policy("db", json!({"progressDeadline": "10m"})).await;
        t.operator().await;
        wait.finish().await.success();
        assert!(is_corrected(t, "db").await);
    });
}

#[test]
fn a_permission_that_the_operator_goes_on_lacking_ends_it() {
    scenario(async |t| {
        let operator = settled(t, 1, json!({}), json!({})).await;
        operator.kill();
        let mut rules = identity::shipped_rules();
        rules.retain(|rule| !rule.items("/resources").contains(&json!("pods/eviction")));
        let identity = t.identity("weak-operator", &rules).await;
        t.launch(&identity.kubeconfig, &["--watch-namespace", &t.namespace]).await;
        t.set_image("db", "app:2").await;
        let output = t.cli(&["wait", "db", "--timeout", "1h"]).await;
        assert_eq!(output.code, Some(1));
        assert_has(output.stderr.lines().last().unwrap(), &["stalled", "Forbidden", "pods/eviction"]);
    });
}

#[test]
fn equal_revisions_do_not_pass_while_a_pod_runs_another() {
    scenario(async |t| {
        t.create_set("db", 2, json!({})).await;
        t.set_image("db", "app:2").await;
        t.replace_pod("db-1").await;
        assert_eq!(t.set_image("db", "app:1").await, t.get(SET, "db").await["status"]["currentRevision"]);
        assert_fails(&t.cli(&["wait", "db", "--timeout", "0"]).await, 1, &["1/2 updated", "db-1"]);
    });
}

#[test]
fn a_set_that_is_deleted_meanwhile_is_not_found() {
    scenario(async |t| {
        t.create_set("db", 1, json!({})).await;
        t.set_image("db", "app:2").await;
        let wait = start(t, &["wait", "db"]).await;
        wait_for_output(&wait, "0/1 updated").await;
        t.delete(SET, "db").await;
        let output = wait.finish().await;
        assert!(output.code == Some(2) && output.stderr.contains("db was not found"), "{output:?}");
    });
}

#[test]
fn it_outlasts_a_restart_of_the_api_server_and_never_passes_a_set_that_is_not_observed() {
    scenario_on(Cluster::Private, async |t| {
        settled(t, 2, json!({}), json!({"paused": true})).await;
        t.plane.controller_manager().signal(Signal::SIGSTOP);
        t.kubectl(&["set", "image", "sts/db", "main=app:2"]).await.success();
        let wait = start(t, &["wait", "db"]).await;
        wait_for_output(&wait, "NotObserved").await;
        t.plane.controller_manager().signal(Signal::SIGCONT);
        wait_for_output(&wait, "Paused").await;

        t.plane.stop_api_server();
        wait_for_output(&wait, "trying again").await;
        t.plane.restart_api_server().await;
        t.change_policy("db", json!({"paused": false})).await;
        assert_has(&wait.finish().await.success(), &["db is verified"]);
        assert_eq!(t.removals().await, ["db-1", "db-0"]);
    });
}
