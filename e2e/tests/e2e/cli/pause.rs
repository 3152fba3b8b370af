//! `ondelete pause` and `ondelete resume`

use super::*;
use crate::common::*;

#[test]
fn a_pause_holds_the_rollout_until_it_is_resumed() {
    scenario(async |t| {
        settled(t, 2, json!({}), json!({})).await;
        assert_eq!(t.cli(&["pause", "db"]).await.success(), "policy db paused\n");
        assert_eq!(t.cli(&["pause", "rop/db"]).await.success(), "policy db is paused already\n");
        t.set_image("db", "app:2").await;
        t.wait_for_reason("db", "Paused").await;
        assert!(t.removals().await.is_empty());

        assert_eq!(t.cli(&["resume", "db"]).await.success(), "policy db resumed\n");
        t.wait_until_done("db").await;
        assert_eq!(t.cli(&["resume", "db"]).await.success(), "policy db was not paused\n");
    });
}

#[test]
fn a_set_leads_to_the_policy_that_governs_it_whatever_its_name() {
    scenario(async |t| {
        t.create_set("db", 1, json!({})).await;
        assert_fails(&t.cli(&["pause", "db"]).await, 2, &["has no RolloutPolicy", "create one"]);
        t.apply(policy("db", json!({"mode": "Observe"}))).await;
        t.apply(policy("real", json!({"targetRef": {"name": "db"}}))).await;
        assert_eq!(t.cli(&["pause", "db"]).await.success(), "policy real paused\n");
        assert_eq!(t.get(POLICY, "real").await["spec"]["paused"], true);
        assert_eq!(t.get(POLICY, "db").await["spec"]["paused"], false);
    });
}
