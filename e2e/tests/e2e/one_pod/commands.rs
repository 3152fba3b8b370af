//! `ondelete restart pod/NAME`, and what `status`, `plan` and `skip` make of one pod.

use super::*;
use crate::cli::{assert_fails, assert_no_writes};

/// Both streams.
fn printed(output: &Output) -> String {
    format!("{}{}", output.stdout, output.stderr)
}

#[test]
fn restart_sets_the_annotation_and_wait_lasts_until_the_turn_is_over() {
    scenario(async |t| {
        let db = settled_members(t, 2, gate_and_hooks()).await;
        let set = fingerprint(t, "db").await;
        db.answer("whole", Answer::Status(503));
        db.answer("undrain", Answer::Status(503));
        let output = t.cli(&["restart", "pod/db-1"]).await;
        assert!(output.code == Some(0) && !printed(&output).contains("outdated"), "{output:?}");
        assert_eq!(annotation(&t.get(POD, "db-1").await, RESTART), Some("true"));
        assert_eq!(annotation(&t.get(POD, "db-0").await, RESTART), None);
        t.wait_for_reason("db", "GateFailed").await;

        t.kubelet.hold_termination("db-1", Hold::Unready);
        let command = t.spawn(&t.cli_command(&["restart", "pod/db-1", "--skip-gates", "--wait"]).await);
        let old = t.wait_for(POD, "db-1", "removed", Object::is_terminating).await;
        assert_eq!(annotation(&old, RESTART), Some("skip-gates"));

        // By its third attempt, the last hook has failed for a while with the new pod Ready.
        t.kubelet.release("db-1");
        db.wait_until_asked("undrain", 3).await;
        assert!(command.is_running(), "it ended in mid-turn: {:?}", command.output());

        db.answer("undrain", Answer::Status(200));
        command.finish().await.success();
        assert!(t.get(POLICY, "db").await.items("/status/turns").is_empty());
        assert_eq!(t.removals().await, ["db-1"]);
        assert_set_is_untouched(t, "db", &set).await;
    });
}

#[test]
fn restart_says_that_a_pod_is_outdated_and_waits_for_that_pod_alone() {
    scenario(async |t| {
        settled(t, 2, parallel(), closed_window()).await;
        let revision = t.set_image("db", "app:2").await;
        t.wait_for_reason("db", "OutsideWindow").await;
        let output = t.cli(&["restart", "pod/db-0", "--wait"]).await;
        assert!(output.code == Some(0) && printed(&output).contains("outdated"), "{output:?}");
        let new = t.get(POD, "db-0").await;
        assert!(new.holds("Ready") && new.revision() == revision, "{new}");
        assert_eq!(t.removals().await, ["db-0"]);
    });
}

#[test]
fn restart_says_whether_an_unready_pod_gets_its_before_hooks() {
    scenario(async |t| {
        let db = settled_members(t, 2, drain_and_undrain()).await;
        db.answer("drain", Answer::Status(503));
        annotate(t, "db-1", RESTART, "true").await;
        db.wait_until_asked("drain", 1).await;
        t.set_fate("db-1", Fate::Unready).await;
        t.wait_for(POD, "db-1", "unready", |pod| !pod.holds("Ready")).await;
        let drained = printed(&t.cli(&["restart", "pod/db-1"]).await);
        assert!(drained.contains("still gets its before-hooks") && !drained.contains("without"), "{drained}");

        t.set_fate("db-0", Fate::Unready).await;
        t.wait_for(POD, "db-0", "unready", |pod| !pod.holds("Ready")).await;
        assert_has(&printed(&t.cli(&["restart", "pod/db-0"]).await), &["without gates and before-hooks"]);
    });
}

#[test]
fn restart_refuses_a_pod_that_would_not_be_restarted() {
    scenario(async |t| {
        let refuses = async |pod: &str, why: &str| {
            assert_fails(&t.cli(&["restart", pod]).await, 1, &[why]);
            assert_fails(&t.cli(&["restart", pod, "--skip-gates", "--wait"]).await, 1, &[why]);
        };
        t.create_set("db", 2, parallel()).await;
        refuses("pod/db-1", "no RolloutPolicy").await;
        let bare = json!({"containers": [{"name": "main", "image": "app:1"}]});
        t.apply(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "bare"}, "spec": bare})).await;
        refuses("pod/bare", "bare").await;

        for mode in ["Observe", "StatusOnly"] {
            t.apply(policy("db", json!({"mode": mode}))).await;
            refuses("pod/db-1", mode).await;
        }
        t.apply(policy("db", json!({"mode": "Manage", "partition": 1}))).await;
        assert_fails(&t.cli(&["restart", "pod/db-7"]).await, 2, &["db-7", "not found"]);
        assert_fails(&t.cli(&["restart", "db", "--skip-gates"]).await, 2, &["pod/NAME"]);
        refuses("pod/db-0", "partition").await;
        annotate(t, "db-1", HOLD, "true").await;
        refuses("pod/db-1", "held").await;
        assert_no_writes(t).await;
    });
}

/// A pod's line in the table of `status`.
fn row<'a>(text: &'a str, pod: &str) -> &'a str {
    text.lines().find(|line| line.starts_with(&format!("{pod} "))).unwrap_or_else(|| panic!("no {pod} in:\n{text}"))
}

fn evictions(plan: &str) -> Vec<&str> {
    plan.lines().filter(|line| line.contains(". evict db-")).collect()
}

#[test]
fn status_and_plan_show_a_request_and_a_hold() {
    scenario(async |t| {
        t.create_set("db", 3, parallel()).await;
        t.apply(policy("db", json!({}))).await;
        annotate(t, "db-0", RESTART, "true").await;
        assert_has(row(&t.cli(&["status", "db"]).await.success(), "db-0"), &["restart requested"]);
        let plan = t.cli(&["plan", "db"]).await.success();
        assert_has(evictions(&plan).first().expect(&plan), &["db-0", "restart requested"]);

        annotate(t, "db-1", HOLD, "true").await;
        t.set_image("db", "app:2").await;
        let status = t.cli(&["status", "db"]).await.success();
        for (pod, words) in [("db-0", "restart requested"), ("db-1", "held")] {
            assert_has(row(&status, pod), &[words]);
            assert!(!row(&status, "db-2").contains(words), "{status}");
        }
        let plan = t.cli(&["plan", "db"]).await.success();
        let [first, second] = evictions(&plan)[..] else { panic!("not two evictions in:\n{plan}") };
        assert_has(first, &["db-0", "restart requested"]);
        assert!(second.contains("db-2") && !second.contains("requested"), "{plan}");
        assert!(plan.lines().any(|line| line.contains("db-1") && line.contains("held")), "{plan}");
        assert_no_writes(t).await;

        t.operator().await;
        t.wait_for_reason("db", "PodHeld").await;
        assert_eq!(t.removals().await, ["db-0", "db-2"]);
    });
}

/// Skips a step that fails with `reason`. The pod's own replacement must then meet that step again.
async fn skips_for_one_pod(t: &Scenario, step: &str, reason: &str) {
    let db = settled_members(t, 2, gate_and_hooks()).await;
    db.answer(step, Answer::Status(503));
    let old = annotate(t, "db-1", RESTART, "true").await;
    t.wait_for_message("db", reason, "503").await;
    t.cli(&["skip", "db", step]).await.success();
    let entry = format!("{}/{step}", old.uid());
    assert_eq!(annotation(&t.get(POLICY, "db").await, "ondelete.dev/skip"), Some(entry.as_str()));
    wait_until_restarted(t, &old).await;
    assert_eq!(db.pods_asked("undrain"), ["db-1"]);

    annotate(t, "db-1", RESTART, "true").await;
    t.wait_for_message("db", reason, "503").await;
    assert_eq!(t.removals().await, ["db-1"]);
}

#[test]
fn skip_passes_a_hook_for_the_requested_pod_and_for_no_later_one() {
    scenario(async |t| skips_for_one_pod(t, "drain", "HookRunning").await);
}

#[test]
fn skip_passes_a_gate_for_the_requested_pod_and_for_no_later_one() {
    scenario(async |t| skips_for_one_pod(t, "whole", "GateFailed").await);
}

#[test]
fn a_skip_does_not_outlive_a_request_that_is_withdrawn() {
    scenario(async |t| {
        let db = settled_members(t, 2, gate_and_hooks()).await;
        db.answer("whole", Answer::Status(503));
        let command = t.spawn(&t.cli_command(&["restart", "pod/db-1", "--wait"]).await);
        t.wait_for_reason("db", "GateFailed").await;
        t.cli(&["skip", "pod/db-1", "drain"]).await.success();
        assert!(annotation(&t.get(POLICY, "db").await, "ondelete.dev/skip").is_some());

        remove_annotation(t, "db-1", RESTART).await;
        let output = command.finish().await;
        assert!(output.code == Some(1) && output.stderr.contains("withdrawn"), "{output:?}");
        t.wait_for(POLICY, "db", "rid of the skip", |policy| annotation(policy, "ondelete.dev/skip").is_none()).await;

        db.answer("whole", Answer::Status(200));
        wait_until_restarted(t, &annotate(t, "db-1", RESTART, "true").await).await;
        assert_eq!(hooks_sent(&db), ["db-1 drain", "db-1 undrain"]);
    });
}

#[test]
fn a_wait_that_gives_up_says_that_the_request_still_stands() {
    scenario(async |t| {
        settled(t, 2, parallel(), json!({"paused": true})).await;
        let output = t.cli(&["restart", "pod/db-1", "--wait", "--timeout", "0"]).await;
        assert_eq!(output.code, Some(1));
        assert_has(&output.stderr, &["is paused", "still stands", "ondelete.dev/restart-"]);
    });
}
