//! A policy that covers `Config`, with a resource that is missing or can't be read.

use super::*;

#[test]
fn a_missing_secret_is_named_and_no_pod_goes_until_it_is_back() {
    scenario(async |t| {
        database(t, json!({})).await;
        reloader(t, &[]).await;
        cover(t, json!({})).await;
        t.delete(SECRET, "login").await;
        t.wait_for_message("db", "ConfigMissing", "Secret login is missing").await;
        t.apply(source(SECRET, "login", "first")).await;
        t.wait_until_done("db").await;

        t.delete(SECRET, "login").await;
        t.set_image("db", "app:2").await;
        t.wait_for_reason("db", "ConfigMissing").await;
        roll_a_bystander(t).await;
        assert_has(&t.cli(&["doctor", "db"]).await.stdout, &["Secret login is missing"]);
        t.apply(source(SECRET, "login", "first")).await;
        t.wait_until_done("db").await;
        assert_eq!(t.removals().await, ["bystander-1", "bystander-0", "db-2", "db-1", "db-0"]);
    });
}

#[test]
fn an_operator_that_lacks_the_flag_the_kind_or_the_right_says_so_and_loses_no_change() {
    scenario(async |t| {
        database(t, json!({})).await;
        let operator = reloader(t, &[]).await;
        cover(t, json!({})).await;
        operator.kill();
        t.apply(source(SECRET, "login", "second")).await;

        let operator = launch(t, "operator", &["--reload-kinds=configmaps"]).await;
        t.wait_for_message("db", "ConfigUnreadable", "Secret login can't be read: the operator runs without secrets")
            .await;
        operator.kill();
        let identity = t.identity("blind", &shipped_rules()).await;
        let operator = t.launch(&identity.kubeconfig, &["--watch-namespace", &t.namespace]).await;
        t.wait_for_message("db", "InvalidSpec", "--reload").await;
        operator.kill();

        // It may get the Secret, and would never hear of its next change.
        let get = json!({"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]});
        let identity = t.identity("deaf", &[shipped_rules(), vec![get]].concat()).await;
        t.change_policy("db", json!({"paused": true})).await;
        t.launch(&identity.kubeconfig, &["--watch-namespace", &t.namespace, "--reload"]).await;
        t.wait_for(POLICY, "db", "unable to watch", |policy| policy.message().contains("not allowed to list secrets"))
            .await;
        t.change_policy("db", json!({"paused": false})).await;
        t.wait_for_reason("db", "ConfigUnreadable").await;
        roll_a_bystander(t).await;

        t.grant(&identity, Scope::Namespace(&t.namespace), &rules_for_reloads()).await;
        t.wait_until_done("db").await;
        assert_eq!(t.removals().await, ["bystander-1", "bystander-0", "db-2", "db-1", "db-0"]);
    });
}
