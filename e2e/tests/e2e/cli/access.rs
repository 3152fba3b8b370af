//! The commands with few rights, and on a cluster that has no CRD.

use ondelete_e2e::process::run;

use super::*;
use crate::common::*;

async fn cli_as(identity: &Identity, arguments: &[&str]) -> Output {
    run(&product::command(product::binary(), &identity.kubeconfig, arguments)).await
}

#[test]
fn rights_to_the_sets_and_pods_of_one_namespace_are_enough() {
    scenario(async |t| {
        stale_set(t, "db", 1).await;
        let read = json!({"apiGroups": ["", "apps"], "resources": ["pods", "statefulsets"], "verbs": ["get", "list", "watch"]});
        let user = t.identity("user", std::slice::from_ref(&read)).await;
        assert_has(&cli_as(&user, &["status"]).await.success(), &["StaleRevision"]);
        let wait = cli_as(&user, &["wait", "db"]).await;
        assert_has(&wait.stderr, &["warning", "rolloutpolicies"]);
        assert_has(&wait.success(), &["db is verified"]);
        assert_fails(&cli_as(&user, &["status", "-A"]).await, 2, &["not allowed to list", "use -n"]);
        let refused = cli_as(&user, &["repair", "db"]).await;
        assert!(refused.code == Some(2) && refused.stderr.contains("patch statefulsets/status"), "{refused:?}");

        let write = json!({"apiGroups": ["apps"], "resources": ["statefulsets/status"], "verbs": ["patch"]});
        t.grant(&user, Scope::Namespace(&t.namespace), &[read, write]).await;
        assert_has(&cli_as(&user, &["repair", "db"]).await.success(), &["corrected"]);
    });
}

#[test]
fn history_gives_the_way_back_without_the_right_to_list_pods() {
    scenario(async |t| {
        settled(t, 1, json!({}), json!({})).await;
        t.set_image("db", "app:2").await;
        t.wait_until_done("db").await;
        let resources = ["rolloutpolicies", "statefulsets", "controllerrevisions"];
        let read = json!({"apiGroups": ["ondelete.dev", "apps"], "resources": resources, "verbs": ["get", "list"]});
        let shown = cli_as(&t.identity("user", &[read]).await, &["history", "db"]).await.success();
        assert_has(&shown, &["--to-revision=1", "pods were not checked", "check that the data can go back"]);
    });
}

#[test]
fn a_missing_permission_is_named() {
    scenario(async |t| {
        let nobody = t.identity("nobody", &[]).await;
        for command in bad_input::COMMANDS {
            assert_fails(&cli_as(&nobody, &[command, "db"]).await, 2, &["not allowed to", &t.namespace, "ask for"]);
        }
    });
}

#[test]
fn a_whole_cluster_without_the_crd_can_be_audited_and_repaired() {
    scenario_on(Cluster::PrivateWithoutCrd, async |t| {
        stale_set(t, "db", 1).await;
        t.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}})).await;
        let shop = t.within("shop");
        shop.create_set("db", 2, json!({})).await;
        shop.set_image("db", "app:2").await;

        let table = rows(&t.cli(&["status", "-A"]).await.success());
        assert_eq!(table[1..], ["default db - 1/1 1/1 StaleRevision", "shop db - 0/2 2/2 AwaitingRemoval"]);
        let audit = t.cli(&["repair", "--all", "-A", "--dry-run"]).await;
        assert_eq!(audit.stderr, "");
        assert_has(&audit.success(), &["default/db: would correct", "shop/db: skipped", "would correct 1, skipped 1"]);
        assert_has(&t.cli(&["plan", "db", "-n", "shop"]).await.success(), &["1. evict db-1"]);
        assert_fails(&t.cli(&["pause", "db"]).await, 2, &["no RolloutPolicy"]);

        let wait = start(t, &["wait", "db", "-n", "shop"]).await;
        wait_for_output(&wait, "0/2 updated").await;
        shop.roll_by_hand("db").await;
        wait.finish().await.success();
        assert_no_writes(t).await;

        assert_has(&t.cli(&["repair", "--all", "-A"]).await.success(), &["corrected 2, skipped 0"]);
        assert!(has_true_status(&t.get(SET, "db").await) && has_true_status(&shop.get(SET, "db").await));
    });
}
