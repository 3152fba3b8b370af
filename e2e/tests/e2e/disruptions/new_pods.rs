//! Pods that start without a turn. None of this needs the webhook.

use super::*;

#[test]
fn no_start_is_missed_while_the_operator_is_away() {
    scenario(async |t| {
        let after_pod = [step("undrain", json!({"always": true})), plain("warm")];
        let unseal = step("unseal", json!({"http": {"path": "/unseal?for=$(CAUSE)"}}));
        let db = members(t, "db", 4, json!({})).await;
        t.scale("db", 3).await;
        t.wait_for_pods("db").await;
        t.change_policy(
            "db",
            json!({"covers": ["NewPods"], "paused": true, "hooks": {"afterStart": [unseal], "afterPod": after_pod}}),
        )
        .await;
        let operator = t.operator().await;
        t.wait_until_done("db").await;
        assert!(db.all_asked().is_empty());

        operator.kill();
        t.replace_pod("db-0").await;
        t.play("db-1", "main", Script::exit_once(Exit::OomKilled)).await;
        t.wait_for(POD, "db-1", "restarted", |pod| {
            pod.holds("Ready") && pod.container_status("main")["restartCount"] == 1
        })
        .await;
        t.scale("db", 4).await;
        t.wait_for_pods("db").await;
        let operator = t.operator().await;
        t.wait_until_done("db").await;
        assert_eq!(
            sorted(story_of(&db, &HOOKS)),
            ["unseal db-0", "unseal db-1", "unseal db-3", "warm db-0", "warm db-3"]
        );
        assert_eq!(db.asked("unseal")[0].path, "/unseal?for=NewPod");
        operator.wait_for_metric("ondelete_turns_total", &[("cause", "NewPod")], Some(3.0)).await;
    });
}

#[test]
fn a_hook_that_fails_for_a_new_pod_is_shown_and_can_be_skipped() {
    scenario(async |t| {
        let db = members(t, "db", 2, json!({})).await;
        t.change_policy(
            "db",
            json!({"covers": ["NewPods"], "hooks": {"afterStart": [step("unseal", json!({"deadline": "1s"}))]}}),
        )
        .await;
        t.operator().await;
        t.wait_until_done("db").await;
        db.answer("unseal", Answer::Status(500));
        t.replace_pod("db-0").await;
        t.wait_for_message("db", "HookFailed", "db-0 is a new pod").await;
        assert_has(&t.cli(&["status", "db"]).await.success(), &["unseal (failing)"]);
        t.cli(&["skip", "pod/db-0", "unseal"]).await.success();
        t.wait_until_done("db").await;
    });
}
