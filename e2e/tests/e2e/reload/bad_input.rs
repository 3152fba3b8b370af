//! Each fault gets one Warning or is handled, and leaves other workloads alone.

use std::time::Duration;

use super::*;

#[test]
fn a_bad_annotation_or_a_missing_resource_gives_one_warning_and_leaves_the_rest_working() {
    scenario(async |t| {
        t.apply(source(SECRET, "login", "1")).await;
        let operator = reloader(t, &QUICK).await;
        let listed = "secret.reloader.stakater.com/reload";
        let cases = [
            ("mistyped", json!({"reloader.stakater.com/atuo": "true"}), "did you mean reloader.stakater.com/auto", 0),
            ("no-boolean", json!({AUTO: "yes"}), "neither true nor false", 0),
            ("expression", json!({listed: "(, log.n"}), "not a regular expression", 1),
            ("copied", json!({listed: "true"}), "treated as secret.reloader.stakater.com/auto", 1),
        ];
        for (name, annotations, ..) in &cases {
            t.apply(with_annotations(workload(t, DEPLOYMENT, name, (SECRET, "login")), annotations.clone())).await;
            assert_told_once(t, name, "BadAnnotation", &["Warning"]).await;
        }
        follow(t, workload(t, DEPLOYMENT, "early", (SECRET, "late"))).await;
        assert_told_once(t, "early", "ConfigMissing", &["Warning", "Secret late"]).await;

        t.apply(source(SECRET, "login", "2")).await;
        restart_a_bystander(t).await;
        t.apply(source(SECRET, "late", "1")).await;
        restart_a_bystander(t).await;
        for (name, _, text, count) in cases {
            assert_told_once(t, name, "BadAnnotation", &[text]).await;
            assert_eq!(restarts(t, name).await, count, "{name}");
        }
        assert_eq!((restarts(t, "early").await, told(t, "early", "ConfigMissing").await.len()), (0, 1));
        assert!(!operator.logs().contains("trying again"));
    });
}

#[test]
fn binary_data_a_secret_of_a_mebibyte_and_the_longest_name_each_restart() {
    scenario(async |t| {
        let longest = ["a".repeat(63), "b".repeat(63), "c".repeat(63), "d".repeat(61)].join(".");
        let cases = [("binary", CONFIG_MAP, "binary"), ("large", SECRET, "large"), ("long", SECRET, &longest)];
        let write = async |last: &str, bytes: &str| {
            let binary = json!({"data": null, "binaryData": {"value": bytes}});
            t.apply(merged(source(CONFIG_MAP, "binary", ""), binary)).await;
            let large = source(SECRET, "large", &("x".repeat((1 << 20) - 1) + last));
            t.apply(large).await;
            t.apply(source(SECRET, &longest, last)).await;
        };
        write("1", "AP/+").await;
        reloader(t, &[QUICK[0], "--reload-strategy=env-vars"]).await;
        for (name, kind, from) in cases {
            follow(t, with_spec(workload(t, DEPLOYMENT, name, (kind, from)), json!({"replicas": 1}))).await;
            rolled_out(t, name).await;
        }
        write("2", "AP//").await;
        for (name, ..) in cases {
            wait_for_restarts(t, name, 1).await;
            assert_has(rolled_out(t, name).await.text("/spec/template/spec/containers/0/env/0/name"), &["STAKATER_"]);
        }
    });
}

#[test]
fn a_secret_that_is_rewritten_without_end_restarts_once_an_interval() {
    scenario(async |t| {
        t.apply(source(SECRET, "restless", "0")).await;
        reloader(t, &[QUICK[0], "--reload-min-interval=3s"]).await;
        follow(t, workload(t, DEPLOYMENT, "web", (SECRET, "restless"))).await;
        let start = jiff::Timestamp::now();
        let mut count = 0;
        let rewrite = until("three restarts", async || {
            count += 1;
            t.apply(source(SECRET, "restless", &count.to_string())).await;
            restarts(t, "web").await >= 3
        });
        tokio::join!(rewrite, restart_a_bystander(t));
        for (earlier, request) in (0..).zip(stampings(t).await.iter().filter(|request| request.name == "web")) {
            assert!(request.received_at >= start + Duration::from_secs(3) * earlier, "restart {earlier}");
        }
    });
}
