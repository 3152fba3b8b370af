//! Something is missing: the operator says what, and heals when it is there.

use ondelete_e2e::identity::shipped_rules;
use ondelete_e2e::*;

fn shipped_rules_without(resource: &str, verb: &str) -> Vec<Value> {
    let mut rules = shipped_rules();
    for rule in rules.iter_mut().filter(|rule| rule.items("/resources").contains(&json!(resource))) {
        rule["verbs"].as_array_mut().unwrap().retain(|granted| granted != verb);
    }
    rules.retain(|rule| !rule.items("/verbs").is_empty());
    rules
}

#[test]
fn a_missing_target_is_named_and_other_policies_roll() {
    scenario(async |t| {
        t.apply(policy("late", json!({}))).await;
        t.apply(policy("huge", json!({"brokenAfter": "9999999999h"}))).await;
        t.create_set("db", 2, json!({})).await;
        t.apply(policy("db", json!({}))).await;
        t.operator().await;
        t.wait_for_message("late", "TargetNotFound", "StatefulSet late").await;
        assert!(t.wait_for_message("huge", "InvalidSpec", "brokenAfter").await.holds("Stalled"));
        t.set_image("db", "app:2").await;
        t.wait_until_done("db").await;

        t.create_set("late", 1, json!({})).await;
        t.wait_until_done("late").await;
    });
}

#[test]
fn the_patch_in_the_message_switches_a_set_to_on_delete() {
    scenario(async |t| {
        t.create_set("db", 1, json!({"updateStrategy": null})).await;
        t.apply(policy("db", json!({}))).await;
        t.operator().await;
        let stalled = t.wait_for_reason("db", "NotOnDelete").await;
        let command = stalled.message().split_once("kubectl ").unwrap().1.replace('\'', "");
        t.kubectl(&command.split(' ').collect::<Vec<_>>()).await.success();
        t.wait_until_done("db").await;
    });
}

#[test]
fn each_missing_permission_is_named_and_heals_when_granted() {
    scenario(async |t| {
        t.create_set("db", 1, json!({})).await;
        t.apply(policy("db", json!({}))).await;
        let identity = t.identity("operator", &[]).await;
        let lacks =
            [("pods", "watch"), ("pods/eviction", "create"), ("statefulsets", "get"), ("statefulsets/status", "patch")];
        for (round, (resource, verb)) in lacks.into_iter().enumerate() {
            t.grant(&identity, Scope::Namespace(&t.namespace), &shipped_rules_without(resource, verb)).await;
            t.set_image("db", &format!("app:{}", round + 2)).await;
            let operator = t.launch(&identity.kubeconfig, &["--watch-namespace", &t.namespace]).await;
            let names_it = |policy: &Value| policy.message().contains(&format!("{verb} {resource} "));
            let stalled = t.wait_for(POLICY, "db", "naming the permission", names_it).await;
            assert!(stalled.reason() == "Forbidden" && stalled.holds("Stalled"));

            t.grant(&identity, Scope::Namespace(&t.namespace), &shipped_rules()).await;
            t.wait_until_done("db").await;
            operator.kill();
        }
        let refused = t.requests().await.iter().filter(|request| request.code == Some(403)).count();
        assert!(refused < 60, "a hot loop: {refused} refusals");
    });
}

#[test]
fn without_the_crd_or_a_server_the_operator_says_so_and_waits() {
    scenario_on(Cluster::PrivateWithoutCrd, async |t| {
        t.create_set("db", 2, json!({})).await;
        let identity = t.identity("operator", &[]).await;
        t.grant(&identity, Scope::Cluster, &shipped_rules()).await;
        t.plane.stop_api_server();
        let operator = t.launch(&identity.kubeconfig, &[]).await;
        operator.wait_for_log("can't be reached").await;
        assert_eq!(operator.get("/healthz").await.0, 200);

        t.plane.restart_api_server().await;
        operator.wait_for_log("ondelete crd | kubectl apply").await;
        assert_eq!(operator.get("/readyz").await.0, 503);

        t.plane.install_crd().await;
        operator.wait_until_ready().await;
        t.apply(policy("db", json!({}))).await;
        t.set_image("db", "app:2").await;
        t.wait_until_done("db").await;
        assert_eq!(operator.logs().matches("CRD is not installed").count(), 1);

        operator.signal(Signal::SIGTERM);
        assert_eq!(operator.finish().await.code, Some(0));
    });
}
