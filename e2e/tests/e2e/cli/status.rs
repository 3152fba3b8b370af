//! `ondelete status`

use super::*;
use crate::common::*;

#[test]
fn the_table_tells_fresh_stale_and_outdated_sets_apart_without_an_operator() {
    scenario(async |t| {
        let empty = t.cli(&["status"]).await;
        assert_has(&empty.stderr, &["No OnDelete sets", &t.namespace]);
        assert_eq!(empty.success(), "");
        assert_eq!(rows(&t.cli(&["status", "-o", "json"]).await.success()).concat(), r#"{"items": []}"#);

        t.create_set("fresh", 1, json!({})).await;
        t.create_set("rolling", 1, json!({"updateStrategy": {"type": "RollingUpdate"}})).await;
        t.create_set("outdated", 2, json!({})).await;
        t.set_image("outdated", "app:2").await;
        stale_set(t, "stale", 1).await;
        let expected = [
            "NAME MODE UPDATED AVAILABLE REASON",
            "fresh - 1/1 1/1 UpToDate",
            "outdated - 0/2 2/2 AwaitingRemoval",
            "stale - 1/1 1/1 StaleRevision",
        ];
        assert_eq!(rows(&t.cli(&["status"]).await.success()), expected);
        let list = &objects::from_yaml(&t.cli(&["status", "-o", "yaml"]).await.success())[0];
        let verdicts: Vec<Value> = list
            .items("/items")
            .iter()
            .map(|set| json!([set["name"], set["verified"], set["staleRevision"]]))
            .collect();
        assert_eq!(json!(verdicts), json!([["fresh", true, false], ["outdated", false, false], ["stale", true, true]]));
        assert_has(&t.cli(&["status", "stale"]).await.success(), &["(behind)", "ondelete repair stale"]);
        assert_no_writes(t).await;
    });
}

#[test]
fn one_set_is_shown_pod_by_pod_with_why_it_waits() {
    scenario(async |t| {
        settled(t, 2, json!({}), json!({"partition": 1})).await;
        let old = t.get(POD, "db-0").await.revision().to_owned();
        let new = t.set_image("db", "app:2").await;
        let message = t.wait_for_reason("db", "Partitioned").await.message().to_owned();

        let report = status_json(t, "db").await;
        let expected = json!({
            "namespace": t.namespace, "name": "db", "verified": false, "staleRevision": false, "currentRevision": old,
            "updateRevision": new, "replicas": 2, "updatedReplicas": 1, "reason": "Partitioned", "message": message,
        });
        assert_eq!(merged(report.clone(), expected), report);
        let pod = |pod: &Value| json!([pod["name"], pod["revision"], pod["outdated"], pod["available"]]);
        let pods: Vec<Value> = report.items("/pods").iter().map(pod).collect();
        assert_eq!(pods, [json!(["db-0", old, true, true]), json!(["db-1", new, false, true])]);
        for name in ["sts/db", "statefulsets.apps/db", "rop/db"] {
            assert_eq!(status_json(t, name).await, report);
        }
        let text = t.cli(&["status", "db"]).await.success();
        assert_has(&text, &["policy db, Manage", "1/2 updated", &message, "\ndb-0 ", "held by partition", "\ndb-1 "]);
    });
}

#[test]
fn a_refusal_that_only_the_operator_met_is_passed_on() {
    scenario(async |t| {
        settled(t, 2, json!({}), json!({})).await;
        t.apply(disruption_budget("strict", "db", json!({"maxUnavailable": 0}))).await;
        t.wait_for(BUDGET, "strict", "observed", Object::is_observed).await;
        t.set_image("db", "app:2").await;
        t.wait_for_reason("db", "DisruptionBudget").await;
        assert_has(&t.cli(&["status", "db"]).await.success(), &["DisruptionBudget: ", "strict"]);
    });
}

#[test]
fn a_watch_in_a_pipe_prints_one_plain_line_for_each_change() {
    scenario(async |t| {
        t.create_set("db", 2, json!({})).await;
        let watch = start(t, &["status", "db", "--watch"]).await;
        wait_for_output(&watch, "db: 2/2 updated, 2 available: UpToDate").await;
        t.set_image("db", "app:2").await;
        wait_for_output(&watch, "db: 0/2 updated, 2 available: AwaitingRemoval").await;
        t.roll_by_hand("db").await;
        wait_for_output(&watch, "db: 2/2 updated, 2 available: StaleRevision").await;
        t.delete(SET, "db").await;
        wait_for_output(&watch, "db is gone").await;
        let text = watch.stdout();
        assert!(!text.contains(['\x1b', '\r']) && rows(&text).windows(2).all(|pair| pair[0] != pair[1]), "{text}");
    });
}

#[test]
fn a_policy_whose_target_is_missing_is_listed_apart_from_the_sets() {
    scenario_on(Cluster::Private, async |t| {
        t.apply(policy("typo", json!({}))).await;
        let watch = start(t, &["status", "-A", "--watch"]).await;
        wait_for_output(&watch, "default/rop/typo: TargetNotFound: there is no StatefulSet typo").await;
        t.create_set("db", 1, json!({})).await;
        t.apply(policy("db", json!({}))).await;
        t.apply(policy("none", json!({"targetRef": null, "selector": {"matchLabels": {"of": "none"}}}))).await;
        wait_for_output(&watch, "default/rop/none: TargetNotFound").await;

        let listed = rows(&t.cli(&["status", "-A"]).await.success());
        assert_eq!(
            listed[2..],
            ["default rop/none Manage - - TargetNotFound", "default rop/typo Manage - - TargetNotFound"]
        );
        let data = status_json(t, "-A").await;
        assert_eq!((data.items("/items").len(), data.text("/policiesWithoutTarget/1/policy")), (1, "typo"));
    });
}
