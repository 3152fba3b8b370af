//! `ondelete pause` and `ondelete resume`

use super::*;
use crate::common::*;

#[test]
fn a_pause_holds_the_rollout_until_it_is_resumed() {
    scenario(async |t| {
        settled(t, 2, json!({}), json!({})).await;
        assert_eq!(t.cli(&["pause", "db"]).await.success(), "policy db paused\nit stops the rollouts of db\n");
        assert_eq!(
            t.cli(&["pause", "rop/db"]).await.success(),
            "policy db is paused already\nit stops the rollouts of db\n"
        );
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
        assert_eq!(t.cli(&["pause", "db"]).await.success(), "policy real paused\nit stops the rollouts of db\n");
        assert_eq!(t.get(POLICY, "real").await["spec"]["paused"], true);
        assert_eq!(t.get(POLICY, "db").await["spec"]["paused"], false);
    });
}

#[test]
fn a_pause_names_every_set_of_a_selector_and_warns_only_of_a_tool_that_sets_the_field() {
    scenario(async |t| {
        for name in ["a", "b", "c", "d"] {
            t.apply(merged(stateful_set(name, 0, json!({})), json!({"metadata": {"labels": {"of": "db"}}}))).await;
        }
        let file = process::scratch("policy").join("db.json");
        for (sets_it, warns) in [(json!(null), false), (json!(false), true)] {
            let spec = json!({"targetRef": null, "selector": {"matchLabels": {"of": "db"}}, "paused": sets_it});
            std::fs::write(&file, policy("db", spec).to_string()).unwrap();
            t.kubectl(&["apply", "-f", file.to_str().unwrap()]).await.success();
            let output = t.cli(&["pause", "b"]).await;
            assert_eq!(output.stderr.contains("may undo this"), warns, "{output:?}");
            assert_eq!(output.success(), "policy db paused\nit stops the rollouts of a, b, c, d\n");
            t.delete(POLICY, "db").await;
        }
    });
}
