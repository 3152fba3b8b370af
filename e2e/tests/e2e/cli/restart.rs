//! `ondelete restart`

use super::*;
use crate::common::*;

#[test]
fn each_restart_replaces_every_pod_once_and_can_wait_for_that() {
    scenario(async |t| {
        settled(t, 2, json!({}), json!({})).await;
        assert_has(&t.cli(&["restart", "db", "--wait"]).await.success(), &["db restarted", "db is verified"]);
        assert_eq!(t.removals().await, ["db-1", "db-0"]);
        let set = t.get(SET, "db").await;
        assert!(is_corrected(t, "db").await);
        assert!(set["spec"]["template"]["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"].is_string());

        assert_eq!(t.cli(&["restart", "rop/db"]).await.success(), "db restarted\n");
        t.wait_until_done("db").await;
        assert_eq!(t.removals().await, ["db-1", "db-0"].repeat(2));
    });
}

#[test]
fn it_warns_when_nothing_will_replace_the_pods() {
    scenario(async |t| {
        t.create_set("db", 1, json!({})).await;
        let unmanaged = t.cli(&["restart", "db"]).await;
        assert!(unmanaged.code == Some(0) && unmanaged.stderr.contains("no Manage policy"), "{unmanaged:?}");
        t.apply(policy("db", json!({"paused": true}))).await;
        let advice = format!("ondelete resume rop/db -n {}", t.namespace);
        assert_has(&t.cli(&["restart", "db"]).await.stderr, &[&advice]);
        assert_has(&t.cli(&["status", "db"]).await.success(), &["(policy db, Manage, paused)"]);
        t.change_policy("db", json!({"paused": false, "partition": 1})).await;
        assert_has(&t.cli(&["restart", "db"]).await.stderr, &["partition 1 keeps"]);
        t.apply(merged(policy("db", json!({})), json!({"metadata": {"name": "rival"}}))).await;
        assert_has(&t.cli(&["restart", "db"]).await.stderr, &["can't act: Conflict"]);
    });
}
