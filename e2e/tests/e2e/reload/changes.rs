//! One change, one restart.

use std::time::Duration;

use super::*;

fn nginx(t: &Scenario, image: &str) -> Value {
    let env = json!([
        {"name": "GREETING", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "value"}}},
        {"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "login", "key": "value"}}},
    ]);
    let containers = json!([{"name": "nginx", "image": image, "env": env}]);
    let spec = json!({"replicas": 3, "template": {"spec": {"containers": containers}}});
    with_annotations(
        with_spec(workload(t, DEPLOYMENT, "nginx", (SECRET, "login")), spec),
        json!({"configmap.reloader.stakater.com/reload": "settings", "secret.reloader.stakater.com/reload": "login"}),
    )
}

async fn replica_sets(t: &Scenario) -> usize {
    let deployment = rolled_out(t, "nginx").await;
    t.list(REPLICA_SET).await.iter().filter(|set| set.belongs_to(&deployment)).count()
}

#[test]
fn editing_a_config_map_a_secret_or_both_gives_one_new_replica_set() {
    scenario(async |t| {
        let settings = |value| source(CONFIG_MAP, "settings", value);
        let login = |value| source(SECRET, "login", value);
        let operator = reloader(t, &["--reload-min-interval=0s"]).await;
        kubectl_apply(t, &[], &[settings("1"), login("1"), nginx(t, "nginx:1.27")]).await;
        recorded(t, DEPLOYMENT, "nginx").await;
        assert_eq!(replica_sets(t).await, 1);

        let edits = [vec![settings("2")], vec![login("2")], vec![settings("3"), login("3")]];
        for (count, edit) in (1..).zip(edits) {
            kubectl_apply(t, &[], &edit).await;
            wait_for_restarts(t, "nginx", count).await;
            assert_eq!(replica_sets(t).await, count + 1);
        }
        until("three Events", async || told(t, "nginx", "ConfigChanged").await.len() == 3).await;
        let causes = ["ConfigMap settings", "ConfigMap settings, Secret login", "Secret login"];
        let expected = causes.map(|cause| format!("Normal: Restarted because {cause} changed"));
        assert_eq!(sorted(told(t, "nginx", "ConfigChanged").await), expected);
        let labels = [("namespace", t.namespace.as_str()), ("kind", "Deployment")];
        assert_eq!(operator.metric("ondelete_config_restarts_total", &labels).await, Some(3.0));
        assert!(stampings(t).await.iter().all(|request| !request.body.text(RECORD).is_empty()));
    });
}

#[test]
fn a_rotated_secret_rolls_a_managed_set_in_order_and_warns_of_an_unmanaged_one() {
    scenario(async |t| {
        t.apply(source(SECRET, "login", "1")).await;
        t.apply(policy("db", json!({}))).await;
        reloader(t, &QUICK).await;
        for (name, replicas) in [("db", 3), ("alone", 1)] {
            let spec = json!({"replicas": replicas, "updateStrategy": {"type": "OnDelete"}});
            follow(t, with_spec(workload(t, SET, name, (SECRET, "login")), spec)).await;
            t.wait_for_pods(name).await;
        }
        t.wait_until_done("db").await;
        let before = t.get(SET, "db").await;

        t.apply(source(SECRET, "login", "2")).await;
        wait_for_restarts(t, "db", 1).await;
        t.wait_until_done("db").await;
        let after = t.get(SET, "db").await;
        assert!(
            is_corrected(t, "db").await && after["status"]["updateRevision"] != before["status"]["currentRevision"]
        );
        assert_told_once(t, "alone", "NoPodWillRestart", &["Warning", "no pod will restart"]).await;
        assert_eq!(t.removals().await, ["db-2", "db-1", "db-0"]);
        assert_eq!(t.corrections().await, ["db"]);
        assert!(told(t, "db", "NoPodWillRestart").await.is_empty());
    });
}

#[test]
fn twenty_workloads_restart_together_and_those_over_the_rate_in_the_next_minute() {
    scenario(async |t| {
        t.apply(source(SECRET, "bundle", "1")).await;
        let names: Vec<String> = (10..33).map(|number| format!("app-{number}")).collect();
        let workloads = || names.iter().zip([DEPLOYMENT, SET, DAEMON_SET].into_iter().cycle());
        for (name, kind) in workloads() {
            t.apply(workload(t, kind, name, (SECRET, "bundle"))).await;
        }
        reloader(t, &[QUICK[0], "--reload-max-per-minute=20"]).await;
        for (name, kind) in workloads() {
            recorded(t, kind, name).await;
        }

        let next_minute = jiff::Timestamp::now() + Duration::from_secs(60);
        t.apply(source(SECRET, "bundle", "2")).await;
        for count in [20, 23] {
            let restarted = |event: &&Value| event["reason"] == "ConfigChanged";
            until("the restarts", async || t.list(EVENT).await.iter().filter(restarted).count() >= count).await;
        }
        let stampings = stampings(t).await;
        assert_eq!(stampings.iter().filter(|request| request.received_at < next_minute).count(), 20);
        assert_eq!(sorted(stampings.into_iter().map(|request| request.name).collect()), names);
    });
}

#[test]
fn a_renewal_waits_for_a_sets_window_and_touches_no_cron_job_and_no_other_secret() {
    scenario(async |t| {
        for name in ["certificate", "unrelated"] {
            t.apply(source(SECRET, name, "1")).await;
        }
        let uses_it = |kind, name| workload(t, kind, name, (SECRET, "certificate"));
        let pod =
            merged(uses_it(SET, "report")["spec"]["template"].take(), json!({"spec": {"restartPolicy": "Never"}}));
        let report = t.apply(json!({
            "apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "report", "annotations": {AUTO: "true"}},
            "spec": {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": {"template": pod}}},
        }));
        let report = report.await;
        let night = (jiff::Timestamp::now() + Duration::from_secs(12 * 3600)).strftime("0 %H * * *").to_string();
        t.apply(policy("db", json!({"windows": [{"schedule": night, "duration": "1h"}]}))).await;
        reloader(t, &QUICK).await;
        follow(t, with_spec(uses_it(SET, "db"), json!({"replicas": 1, "updateStrategy": {"type": "OnDelete"}}))).await;
        follow(t, uses_it(DEPLOYMENT, "web")).await;
        t.wait_until_done("db").await;

        for name in ["certificate", "unrelated"] {
            t.apply(source(SECRET, name, "2")).await;
        }
        wait_for_restarts(t, "web", 1).await;
        t.wait_for_reason("db", "OutsideWindow").await;
        restart_a_bystander(t).await;
        assert!(t.removals().await.is_empty());
        assert_eq!(t.get(Kind("batch/v1", "CronJob"), "report").await.version(), report.version());
        let requests = t.requests().await;
        assert!(!requests.iter().any(|request| request.resource.ends_with("jobs") || request.name == "unrelated"));
    });
}
