//! procedures/redis-sentinel.yaml.

mod charts;
mod server;

use std::fs;

use charts::{Chart, PASSWORD};
use ondelete_e2e::*;
use server::Redis;

use crate::harness::{Server, Trial, heavy, light, measure_bare, patiently, secret, under_writes};
use crate::situations;

async fn three(t: &Scenario) -> Redis {
    Redis::start(t, 3, Chart::None).await
}

#[test]
fn three_members_as_in_redis_ha_of_which_two_must_stay() {
    light(async |t| {
        let redis = Redis::start(t, 3, Chart::RedisHa).await;
        let trial = Trial::begin(t, &redis).await;
        trial.prove().await;

        t.scale("redis", 1).await;
        trial.wait_for_policy("a refusal", |policy| policy.message().contains("gate keeps-a-quorum holds back")).await;
        trial.assert_members(2).await;
    });
}

#[test]
#[ignore = "slow: five Sentinels each take their time to find the others"]
fn five_members_as_in_bitnamis_chart_with_a_password_that_is_wrong_at_first() {
    heavy(async |t| {
        let redis = Redis::start(t, 5, Chart::Bitnami).await;
        let trial = Trial::without_a_policy(t, &redis).await;
        fs::write(redis.pki.path("redis-password"), "former-sesame").unwrap();
        trial.assert_mistake_is_named(json!({}), "WRONGPASS").await;
        fs::write(redis.pki.path("redis-password"), PASSWORD).unwrap();
        trial.wait_for_checks("True").await;
        trial.prove().await;
    });
}

#[test]
fn with_a_crashing_sidecar_in_every_pod_the_master_still_fails_over_and_goes_last() {
    light(async |t| {
        let redis = Redis::start(t, 3, Chart::RedisHaWithTls).await;
        situations::roll_past_crashing_exporters(t, &redis).await;
    });
}

#[test]
fn a_sentinel_that_comes_back_with_a_new_id_holds_the_rollout_until_the_others_are_reset() {
    light(async |t| {
        let redis = three(t).await;
        let trial = Trial::begin(t, &redis).await;
        fs::write(t.kubelet.data_folder("redis-1").join("forgetful"), "").unwrap();
        let reset = async {
            t.wait_for_message("redis", "GateFailed", "run SENTINEL RESET mymaster").await;
            assert_eq!(t.removals().await, ["redis-1"]);
            for ordinal in 0..3 {
                eventually("a reset", async || redis.ask_sentinel(ordinal, "SENTINEL RESET mymaster").await).await;
            }
        };
        let (outcome, ()) = tokio::join!(trial.roll(), reset);
        trial.assert_graceful(&outcome).await;
    });
}

#[test]
fn it_serves_while_a_native_sidecar_keeps_every_pod_unready() {
    light(async |t| situations::serve_beside_crashing_proxies(t, "redis", Placement::Native, three).await);
}

#[test]
fn a_rotated_secret_reaches_every_pod_while_the_manifest_is_put_back_again_and_again() {
    light(async |t| {
        let redis = three(t).await;
        let identity = t.webhook_identity("operator").await;
        let rules = [webhook::namespace_rules(), identity::component_rules("reload")].concat();
        t.grant(&identity, Scope::Namespace(&t.namespace), &rules).await;
        let trial = Trial::with_flags(t, &redis, &identity, &["--reload"]).await;
        trial.apply(json!({"covers": ["Config"]})).await;
        t.patch(SET, "redis", json!({"metadata": {"annotations": {"reloader.stakater.com/auto": "true"}}})).await;
        let set = t.get(SET, "redis").await;
        let metadata = json!({"name": "redis", "annotations": set["metadata"]["annotations"]});
        let manifest = json!({"apiVersion": SET.0, "kind": SET.1, "metadata": metadata, "spec": set["spec"]});

        let rotate = async {
            let rotated = t.apply(secret("redis", json!({"app": "second-sesame"}))).await;
            t.wait_until_judged("redis", &rotated).await;
            patiently("the end of the rollout", async || {
                t.request("PUT", &t.path(SET, "redis"), &manifest).await;
                t.get(POLICY, "redis").await.holds("Ready")
            })
            .await;
        };
        trial.assert_graceful(&under_writes(&redis, rotate).await).await;
        for ordinal in 0..3 {
            assert_eq!(redis.ask(ordinal, "AUTH app second-sesame").await.as_deref(), Some("OK"));
            assert_eq!(redis.ask(ordinal, "AUTH app first-sesame").await, None);
        }
        let writes = t.requests().await.into_iter().filter(|request| request.is_write());
        assert_eq!(writes.filter(|request| request.resource.starts_with("statefulsets")).count(), 0);
        trial.assert_never_shown(&redis.secrets()).await;
    });
}

#[test]
fn a_restart_of_the_master_fails_over_first() {
    light(async |t| situations::restart_the_leader(t, &three(t).await).await);
}

#[test]
fn a_drain_of_the_masters_node_fails_over_once() {
    light(async |t| situations::drain_gracefully(t, "redis", three).await);
}

#[test]
#[ignore = "a measurement"]
fn a_drain_with_only_a_disruption_budget() {
    heavy(async |t| situations::drain_under_a_budget(t, "redis", three).await);
}

#[test]
#[ignore = "a measurement"]
fn under_a_bare_policy() {
    // Sentinel asks the master for its replicas every 10 s. One that it misses is lost when that master goes.
    heavy(async |t| measure_bare(t, &three(t).await, json!({"minReadySeconds": 15})).await);
}

#[test]
#[ignore = "a measurement"]
fn under_the_procedure_with_the_same_members() {
    heavy(async |t| Trial::begin(t, &three(t).await).await.roll_gracefully().await);
}

#[test]
#[ignore = "a measurement"]
fn a_failover_without_the_pause_loses_writes() {
    heavy(async |t| {
        let redis = three(t).await;
        let trial = Trial::without_a_policy(t, &redis).await;
        let command = ["redis-cli", "-e", "-p", "26379", "sentinel", "failover", "mymaster"];
        let is_a_replica = json!({"exec": {"command": ["redis-cli", "role"], "expect": {"matches": "^slave"}}});
        let hook =
            json!({"name": "fail-over", "whenRole": "master", "exec": {"command": command}, "until": is_a_replica});
        trial.apply(json!({"hooks": {"beforePod": [hook]}})).await;
        assert_ne!(trial.roll().await.lost, 0);
    });
}
