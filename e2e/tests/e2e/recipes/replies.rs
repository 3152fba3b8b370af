//! The roles and gates of recipes, on replies that three healthy members never give.

use ondelete_e2e::members::{Answer, Members, PORT};
use ondelete_e2e::recipe::shipped;

use super::*;
use crate::steps::{assert_has, members};

fn proxy_error() -> Answer {
    Answer::Text(503, "upstream connect error or disconnect/reset before headers".into())
}

/// The recipe's spec, for the mock's port.
fn spec_for_the_mock(recipe: &str, port: u16) -> Value {
    let spec = merged(shipped(recipe)["spec"].take(), json!({"targetRef": {"name": "db"}, "container": null}));
    spec.to_string().replace(&format!(r#""port":{port}"#), &format!(r#""port":{PORT}"#)).parse().unwrap()
}

fn streaming_to(names: [&str; 2]) -> Answer {
    Answer::Json(json!({"replication": names.map(|name| json!({"application_name": name, "state": "streaming"}))}))
}

fn patronis_role(pod: &str) -> Answer {
    let body = json!({"state": "running", "patroni": {"version": "3.0.2", "scope": "db"}});
    Answer::Text(if pod == "db-0" { 200 } else { 503 }, body.to_string())
}

/// A whole Patroni cluster, whose leader db-0 has this role.
async fn patroni(t: &Scenario, role: &str) -> Members {
    let db = members(t, "db", 3, spec_for_the_mock("patroni", 8008)).await;
    let replica = json!({"role": "replica", "lag": 0});
    db.on("leader", |asked| patronis_role(&asked.pod));
    db.answer("patroni", streaming_to(["db-1", "db-2"]));
    db.answer("cluster", Answer::Json(json!({"members": [{"role": role}, replica, replica]})));
    db
}

#[test]
fn a_backup_client_does_not_stand_in_for_a_patroni_replica() {
    scenario(async |t| {
        let db = patroni(t, "leader").await;
        db.answer("patroni", streaming_to(["db-1", "pg_receivewal"]));
        t.operator().await;
        t.set_image("db", "app:2").await;
        let held = t.wait_for_message("db", "GateFailed", "replicas-streaming").await;
        assert_has(held.message(), &["yields 1 values, below the min of 2"]);
    });
}

#[test]
fn a_patroni_standby_cluster_passes_the_gates() {
    scenario(async |t| {
        let _db = patroni(t, "standby_leader").await;
        t.operator().await;
        t.wait_for(POLICY, "db", "passing its checks", |policy| policy.holds("ChecksPassing")).await;
    });
}

#[test]
fn a_proxys_own_error_does_not_make_patronis_leader_a_replica() {
    scenario(async |t| {
        let db = patroni(t, "leader").await;
        db.on("leader", |asked| if asked.pod == "db-0" { proxy_error() } else { patronis_role(&asked.pod) });
        t.operator().await;
        t.set_image("db", "app:2").await;
        t.wait_for_message("db", "RoleUnknown", "db-0").await;
        assert!(t.removals().await.is_empty());
    });
}

#[test]
fn a_proxys_own_error_does_not_make_vaults_active_node_a_standby() {
    scenario(async |t| {
        let role = merged(spec_for_the_mock("vault", 8200)["roles"][0].take(), json!({"http": {"tls": null}}));
        let db = members(t, "db", 3, json!({"roles": [role]})).await;
        db.on("v1", |asked| match asked.pod.as_str() {
            "db-0" => Answer::Text(429, json!({"sealed": false, "standby": true}).to_string()),
            "db-1" => Answer::Text(503, json!({"sealed": true, "standby": true}).to_string()),
            _ => proxy_error(),
        });
        t.operator().await;
        t.set_image("db", "app:2").await;
        t.wait_for_message("db", "RoleUnknown", "db-2").await;
        assert!(t.removals().await.is_empty());
    });
}
