//! A policy that covers `Config` delivers new content with no write to its set.

use super::*;

const STALE_PODS: &str = "ondelete_statefulset_stale_config_pods";

#[test]
fn every_pod_gets_the_content_though_the_template_is_put_back_and_wait_knows_when() {
    scenario(async |t| {
        let manifest = database(t, json!({AUTO: "true"})).await;
        t.apply(policy("db", json!({"covers": ["Config"], "partition": 2}))).await;
        let operator = reloader(t, &QUICK).await;
        t.wait_until_done("db").await;

        t.apply(source(SECRET, "login", "second")).await;
        assert_eq!(t.cli(&["wait", "db", "--timeout=0"]).await.code, Some(1));
        t.wait_for_message("db", "Partitioned", "Secret login").await;
        operator.wait_for_metric(STALE_PODS, &[("statefulset", "db")], Some(2.0)).await;
        t.request("PUT", &t.path(SET, "db"), &manifest).await;

        let status = t.cli(&["status", "db", "-o", "json"]).await.success();
        assert_eq!(status.matches("\"staleConfig\"").count(), 2, "{status}");
        assert_has(&t.cli(&["status", "db"]).await.success(), &["1/3 updated", "available, stale: Secret login"]);
        let doctor = t.cli(&["doctor", "db"]).await;
        assert_has(&doctor.stdout, &["Secret login makes db-0, db-1 stale", r#""partition":0"#]);
        assert!(!doctor.stdout.contains("no record"), "{doctor:?}");
        t.change_policy("db", json!({"partition": 0, "paused": true})).await;
        assert_has(&t.cli(&["plan", "db"]).await.success(), &["1. evict db-1 (stale: Secret login)"]);

        t.change_policy("db", json!({"paused": false})).await;
        assert_has(&t.cli(&["wait", "db"]).await.success(), &["3/3", "finds none stale"]);
        assert_eq!(t.removals().await, ["db-2", "db-1", "db-0"]);
        assert_eq!((writes_to_sets(t).await, t.corrections().await.len()), (0, 0));
        operator.wait_for_metric(STALE_PODS, &[("statefulset", "db")], Some(0.0)).await;
        assert_has(&t.cli(&["history", "db"]).await.success(), &["Config", "new content of Secret login"]);
        assert_has(&t.cli(&["doctor", "db"]).await.success(), &["finds no pod stale"]);
    });
}

#[test]
fn a_change_during_downtime_is_delivered_once_also_to_a_set_that_was_created_again() {
    scenario(async |t| {
        let manifest = database(t, json!({})).await;
        let operator = reloader(t, &[]).await;
        cover(t, json!({})).await;
        operator.kill();

        t.apply(source(SECRET, "login", "second")).await;
        let too_early = t.cli(&["wait", "db", "--timeout=0"]).await;
        assert_eq!(too_early.code, Some(1));
        assert_has(&too_early.stderr, &["yet to judge the last write to Secret login"]);
        let viewer = t.identity("viewer", &shipped_rules()).await;
        let unaware = run(&product::command(product::binary(), &viewer.kubeconfig, &["wait", "db"])).await;
        assert_has(&unaware.stderr, &["not allowed to get secrets", "versions are not compared"]);
        t.kubectl(&["delete", "sts/db", "--cascade=orphan"]).await.success();

        let operator = reloader(t, &[]).await;
        t.wait_for_reason("db", "TargetNotFound").await;
        t.apply(manifest).await;
        t.cli(&["wait", "db"]).await.success();
        operator.kill();
        reloader(t, &[]).await;
        rotate(t, "second").await;
        roll_a_bystander(t).await;
        t.wait_until_done("db").await;
        assert_eq!(t.removals().await, ["db-2", "db-1", "db-0", "bystander-1", "bystander-0"]);
    });
}

#[test]
fn a_change_in_mid_rollout_reaches_the_pods_that_were_already_replaced() {
    scenario(async |t| {
        database(t, json!({})).await;
        reloader(t, &[]).await;
        cover(t, json!({"partition": 1})).await;
        rotate(t, "second").await;
        t.wait_for_reason("db", "Partitioned").await;
        rotate(t, "third").await;
        t.change_policy("db", json!({"partition": 0})).await;
        t.wait_until_done("db").await;
        assert_eq!(t.removals().await, ["db-2", "db-1", "db-2", "db-1", "db-0"]);
    });
}

#[test]
fn bad_content_gets_one_pod_and_putting_the_old_back_replaces_only_that() {
    scenario(async |t| {
        database(t, json!({})).await;
        reloader(t, &[]).await;
        cover(t, json!({"brokenAfter": "1s"})).await;
        wait_until_no_pod_is_in_doubt(t).await;
        let healthy = t.get(POD, "db-2").await;
        t.kubelet.set_fate(healthy.uid(), Fate::Ready);
        t.kubelet.set_fate("db-2", Fate::CrashLoop);
        rotate(t, "bad").await;
        let crashes =
            |pod: &Value| pod.uid() != healthy.uid() && pod.container_status("main").number("/restartCount") > 0;
        let failing = t.wait_for(POD, "db-2", "crashing", crashes).await;
        t.kubelet.set_fate(failing.uid(), Fate::CrashLoop);
        t.kubelet.clear_fate("db-2");

        rotate(t, "first").await;
        t.cli(&["wait", "db"]).await.success();
        assert_eq!(t.removals().await, ["db-2", "db-2"]);
    });
}

/// A pod that has only just started is in doubt until its content has been seen once more.
async fn wait_until_no_pod_is_in_doubt(t: &Scenario) {
    let time = |text: &str| text.parse::<jiff::Timestamp>().unwrap().as_second();
    let pods = t.list(POD).await;
    let newest = pods.iter().map(|pod| time(pod.container_status("main").text("/state/running/startedAt"))).max();
    let seen = |policy: &Value| time(policy.text("/status/config/sets/0/resources/0/spans/0/until"));
    t.wait_for(POLICY, "db", "sure of each pod", |policy| Some(seen(policy) - 5) >= newest).await;
}

#[test]
fn a_hold_on_the_set_keeps_its_stale_pods_until_it_is_lifted() {
    scenario(async |t| {
        database(t, json!({"ondelete.dev/hold-reload": "true"})).await;
        reloader(t, &[]).await;
        cover(t, json!({})).await;
        rotate(t, "second").await;
        t.wait_for_message("db", "PodHeld", "ondelete.dev/hold-reload-").await;
        roll_a_bystander(t).await;
        t.kubectl(&["annotate", "sts/db", "ondelete.dev/hold-reload-"]).await.success();
        t.wait_until_done("db").await;
        assert_eq!(t.removals().await, ["bystander-1", "bystander-0", "db-2", "db-1", "db-0"]);
    });
}

#[test]
fn annotations_count_again_once_the_policy_no_longer_covers_the_set() {
    scenario(async |t| {
        database(t, json!({AUTO: "true"})).await;
        t.apply(policy("db", json!({"covers": ["Config"]}))).await;
        reloader(t, &QUICK).await;
        restart_a_bystander(t).await;
        assert_eq!(writes_to_sets(t).await, 0);
        t.change_policy("db", json!({"covers": null})).await;
        recorded(t, SET, "db").await;
        assert!(t.wait_until_done("db").await["status"]["config"].is_null());
    });
}

#[test]
fn doctor_names_a_change_from_before_the_policy_covered_it() {
    scenario(async |t| {
        database(t, json!({})).await;
        // Times are cut to seconds, so it is written until that is after every pod's start.
        let count = std::cell::Cell::new(0);
        until("a change that is newer than the pods", async || {
            t.apply(source(SECRET, "login", &count.replace(count.get() + 1).to_string())).await;
            t.cli(&["doctor", "db"]).await.stdout.contains("3 of 3 running pods are older")
        })
        .await;
        reloader(t, &[]).await;
        cover(t, json!({})).await;
        assert_has(&t.cli(&["doctor", "db"]).await.stdout, &["began to follow it only afterwards"]);
        assert_eq!(t.removals().await.len(), 0);
    });
}
