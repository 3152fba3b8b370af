//! `ondelete plan`

use super::*;
use crate::common::*;

fn removals(plan: &str) -> Vec<&str> {
    plan.lines().filter_map(|line| Some(line.split_once(". ")?.1)).filter(|step| step.contains(" db-")).collect()
}

#[test]
fn the_operator_then_removes_the_pods_in_the_planned_order() {
    scenario(async |t| {
        t.create_set("db", 4, parallel()).await;
        t.apply(policy("db", json!({"order": "Ascending", "partition": 1, "brokenAfter": "0s"}))).await;
        t.set_fate("db-2", Fate::CrashLoop).await;
        t.set_image("db", "app:2").await;
        let plan = eventually("db-2 to count as broken", async || {
            Some(t.cli(&["plan", "db"]).await.success()).filter(|plan| plan.contains("(broken)"))
        })
        .await;
        assert_eq!(removals(&plan), ["delete db-2 (broken)", "evict db-1", "evict db-3"]);
        assert_has(&plan, &["held by the partition: db-0"]);
        assert_no_writes(t).await;

        t.operator().await;
        t.wait_for_reason("db", "Partitioned").await;
        assert_eq!(t.removals().await, ["db-2", "db-1", "db-3"]);
    });
}

#[test]
fn a_policy_on_standard_input_is_tried_without_being_applied() {
    scenario(async |t| {
        t.create_set("db", 2, json!({})).await;
        let plan = t.cli(&["plan", "db"]).await.success();
        assert_has(&plan, &["the default policy", "No pod is outdated"]);
        assert_eq!(removals(&plan), ["evict db-1", "evict db-0"]);

        let command = t.cli_command(&["plan", "db", "-f", "-"]).await;
        let with =
            async |policy: Value| Process::spawn_with_input(&command, format!("{policy:#}").as_bytes()).finish().await;
        let plan = with(policy("db", json!({"order": "Ascending", "removal": "Delete"}))).await.success();
        assert_eq!(removals(&plan), ["delete db-0", "delete db-1"]);
        assert_fails(&with(policy("db", json!({"maxUnavailible": 2}))).await, 2, &["maxUnavailible", "line "]);
        assert_fails(&with(policy("other", json!({}))).await, 2, &["no policy in the file targets"]);
        let elsewhere = merged(policy("db", json!({})), json!({"metadata": {"namespace": "elsewhere"}}));
        assert_fails(&with(elsewhere.clone()).await, 2, &["in namespace elsewhere"]);
        let here = t.cli_command(&["plan", "db", "-n", &t.namespace, "-f", "-"]).await;
        let mismatch = Process::spawn_with_input(&here, elsewhere.to_string().as_bytes()).finish().await;
        assert_fails(&mismatch, 2, &["pass -n elsewhere"]);
        assert_fails(&t.cli(&["plan", "db", "-f", "absent.yaml"]).await, 2, &["absent.yaml"]);
        assert_no_writes(t).await;
    });
}

#[test]
fn it_says_what_keeps_a_larger_budget_from_being_used_at_once() {
    scenario(async |t| {
        t.create_set("db", 3, json!({})).await;
        t.set_image("db", "app:2").await;
        for (overlap, why) in [(false, "gate idle has no overlap"), (true, "db is OrderedReady")] {
            let gates = [json!({"name": "idle", "overlap": overlap, "http": {"port": 80}})];
            let hooks = json!({"beforePod": [{"name": "flush", "http": {"port": 80}}]});
            t.apply(policy("db", json!({"maxUnavailable": 2, "gates": gates, "hooks": hooks}))).await;
            assert_has(&t.cli(&["plan", "db"]).await.success(), &["still leave one by one", why]);
        }
        assert_has(&t.cli(&["restart", "db-1"]).await.stderr, &["as pod/db-1"]);
    });
}
