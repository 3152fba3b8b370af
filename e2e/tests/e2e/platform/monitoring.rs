//! The alerts and panels about limits, approvals and notifications, on a real Prometheus.

use ondelete_e2e::members::Answer;

use super::*;
use crate::monitoring::{alerts_without_delay, dashboard_queries, is_for_platform_teams};
use crate::steps::{members, plain};

#[test]
fn the_alerts_for_a_platform_team_fire_and_clear() {
    scenario(async |t| {
        let receiver = Receiver::start(Behaviour::Fail).await;
        let operator = operator(t, &["--notify-url", &receiver.url]).await;
        let job =
            json!({"job_name": "ondelete", "honor_labels": true, "static_configs": [{"targets": [operator.address]}]});
        let prometheus = t.prometheus(json!([job]), alerts_without_delay()).await;

        let checkpoint = json!({"name": "canary", "after": 1, "approval": true});
        fleet(t, &["db"], 2, json!({"checkpoints": [checkpoint]})).await;
        t.set_image("db", "app:2").await;
        t.wait_for_reason("db", "AwaitingApproval").await;
        let cache = members(t, "cache", 1, json!({})).await;
        cache.answer("green", Answer::Status(503));
        t.change_policy("cache", json!({"gates": [plain("green")]})).await;
        on_call(t, &["freeze", "--reason=incident"]).await.success();
        limit_here(t, json!({"maxConcurrent": 1, "selector": {"matchLabels": {"tier": "a b"}}})).await;

        let alerts = [
            r#"alertname="OnDeleteApprovalWaiting", policy="db""#.to_owned(),
            r#"alertname="OnDeleteChecksFailing", policy="cache""#.to_owned(),
            format!(r#"alertname="OnDeleteFreezeWithoutEnd", limit="ondelete-freeze-{}""#, t.namespace),
            format!(r#"alertname="OnDeleteLimitInvalid", limit="{}""#, t.namespace),
            r#"alertname="OnDeleteNotificationsUndelivered""#.to_owned(),
        ];
        let firing = alerts.map(|labels| format!(r#"ALERTS{{alertstate="firing", {labels}}}"#));
        for query in firing.iter().chain(dashboard_queries(t).iter().filter(|query| is_for_platform_teams(query))) {
            prometheus.wait_for_data(query).await;
        }
        let metrics = operator.metrics().await;
        Process::spawn_with_input(prometheus::promtool().args(["check", "metrics"]), metrics.as_bytes())
            .finish()
            .await
            .success();

        t.cli(&["approve", "db"]).await.success();
        cache.answer("green", Answer::Status(200));
        on_call(t, &["freeze", "--reason=incident", "--for=1h"]).await.success();
        limit_here(t, json!({"maxConcurrent": 1})).await;
        receiver.behave(Behaviour::Accept);
        for query in firing {
            prometheus.wait_for_data(&format!("absent({query})")).await;
        }
    });
}
