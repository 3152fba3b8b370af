//! The shipped alerts, ServiceMonitor and dashboard, against promtool and a real Prometheus.

use std::fs;

use ondelete_e2e::objects::from_yaml;
use ondelete_e2e::process::{run_blocking, scratch};
use ondelete_e2e::prometheus::promtool;
use ondelete_e2e::*;

use crate::common::*;

fn read(path: &str) -> String {
    fs::read_to_string(repository(path)).unwrap()
}

fn spec(file: &str) -> Value {
    from_yaml(&read(&format!("deploy/monitoring/{file}")))[0]["spec"].clone()
}

/// The groups of rules. The unit tests cover how long each alert waits.
pub fn alerts_without_delay() -> Value {
    let mut groups = spec("alerts.yaml")["groups"].take();
    groups[0]["rules"].as_array_mut().unwrap().iter_mut().for_each(|rule| rule["for"] = json!("1s"));
    groups
}

fn dashboard() -> Value {
    serde_json::from_str(&read("deploy/monitoring/dashboard.json")).unwrap()
}

fn expand(t: &Scenario, query: &Value) -> String {
    query.text("/expr").replace("$namespace", &t.namespace).replace("$__rate_interval", "5m")
}

pub fn dashboard_queries(t: &Scenario) -> Vec<String> {
    dashboard()
        .items("/panels")
        .iter()
        .flat_map(|panel| panel.items("/targets"))
        .map(|query| expand(t, query))
        .collect()
}

/// These get their data in `platform::monitoring`.
pub fn is_for_platform_teams(query: &str) -> bool {
    ["ondelete_limit_", "ondelete_notifications_", "Queued"].iter().any(|part| query.contains(part))
}

#[test]
fn the_alerts_pass_their_unit_tests() {
    let folder = scratch("alerts");
    fs::write(folder.join("rules.yaml"), spec("alerts.yaml").to_string()).unwrap();
    fs::write(folder.join("tests.yaml"), read("deploy/monitoring/alerts.test.yaml")).unwrap();
    for arguments in [["check", "rules", "rules.yaml"], ["test", "rules", "tests.yaml"]] {
        run_blocking(promtool().args(arguments).current_dir(&folder)).unwrap();
    }
}

#[test]
fn each_alert_has_a_runbook_and_each_stall_an_alert() {
    let alerts = spec("alerts.yaml");
    let rules = alerts.items("/groups/0/rules");
    for rule in rules {
        let name = rule.text("/alert");
        assert_eq!(rule["annotations"]["runbook"], format!("docs/runbooks.md#{}", name.to_lowercase()));
        assert!(read("docs/runbooks.md").contains(&format!("\n## {name}\n")), "{name}");
    }

    let reasons = read("docs/reasons.md");
    let table = reasons.split("\n## ").find(|section| section.starts_with("Stalls")).unwrap();
    let stalls = table.lines().filter_map(|row| row.strip_prefix("| `")?.split('`').next());
    let stalled = rules.iter().find(|rule| rule["alert"] == "OnDeletePolicyStalled").unwrap();
    let alerted = stalled.text("/expr").split('"').nth(1).unwrap().split('|');
    assert_eq!(sorted(alerted.map(String::from).collect()), sorted(stalls.map(String::from).collect()));
}

#[test]
fn prometheus_alerts_on_a_stale_revision_and_fills_the_dashboard() {
    scenario(async |t| {
        stale_set(t, "db", 2).await;
        t.create_set("waiting", 2, parallel()).await;
        t.set_image("waiting", "app:2").await;
        t.apply(policy("waiting", json!({"paused": true}))).await;
        let leader = t.operator_with(&["--leader-elect"]).await;
        leader.wait_for_metric("ondelete_leader", &[], Some(1.0)).await;
        let standby = t.operator_with(&["--leader-elect"]).await;

        // The job that the Prometheus Operator makes of the ServiceMonitor, with fixed addresses for discovery.
        let endpoint = &spec("service-monitor.yaml")["endpoints"][0];
        let job = json!({
            "job_name": "ondelete",
            "honor_labels": endpoint["honorLabels"],
            "metrics_path": endpoint["path"],
            "static_configs": [{
                "targets": [leader.address, standby.address],
                "labels": {"namespace": "ondelete-system", "service": "ondelete"},
            }],
        });
        let prometheus = t.prometheus(json!([job]), alerts_without_delay()).await;

        prometheus.wait_for_data("count(ondelete_statefulset_stale_revision == 1) == 2").await;
        let stale = r#"ALERTS{alertname="OnDeleteStaleRevision", alertstate="firing"}"#;
        let firing = prometheus.wait_for_data(stale).await;
        assert_eq!(firing.len(), 1, "{firing:?}");
        assert_eq!(firing[0].labels["namespace"], t.namespace);
        assert_eq!(firing[0].labels["statefulset"], "db");

        t.apply(policy("db", json!({}))).await;
        t.wait_until_done("db").await;
        prometheus.wait_for_data(&format!("absent({stale})")).await;
        t.set_image("db", "app:3").await;
        t.wait_until_done("db").await;

        let dashboard = dashboard();
        for query in dashboard_queries(t).iter().filter(|query| !is_for_platform_teams(query)) {
            // These operators serve no webhook, so its queries need only be valid.
            if ["ondelete_admission_", "ondelete_drain_"].iter().any(|prefix| query.contains(prefix)) {
                prometheus.wait_for_data(&format!("({query}) or vector(0)")).await;
                continue;
            }
            prometheus.wait_for_data(query).await;
        }
        // Two replicas report each set and policy, and they count once.
        for (title, value) in [("Leaders", 1), ("OnDelete sets", 2), ("Outdated pods", 2), ("Policies by reason", 1)] {
            let panel = dashboard.items("/panels").iter().find(|panel| panel["title"] == title).unwrap();
            prometheus.wait_for_data(&format!("({}) == {value}", expand(t, &panel["targets"][0]))).await;
        }

        for operator in [&leader, &standby] {
            let metrics = operator.metrics().await;
            Process::spawn_with_input(promtool().args(["check", "metrics"]), metrics.as_bytes())
                .finish()
                .await
                .success();
        }

        let no_leader = r#"ALERTS{alertname="OnDeleteNoLeader", alertstate="firing", service="ondelete"}"#;
        prometheus.wait_for_data(&format!("absent({no_leader})")).await;
        standby.kill();
        leader.kill();
        prometheus.wait_for_data(no_leader).await;
    });
}
