//! The turn that `ondelete.dev/restart` asks for: its steps, what holds it, and what does not.

use super::*;

/// The `cause` in every version of this pod's stored turn, without repeats. None stands for a turn with no such field.
async fn stored_causes(t: &Scenario, pod: &Value) -> Vec<Option<Value>> {
    let policies = t.audit.evidence().await.policies;
    let turns = policies.versions_of("db").into_iter().flat_map(|policy| policy.items("/status/turns"));
    let own = turns.filter(|turn| turn["podUid"] == pod.uid());
    let mut causes: Vec<Option<Value>> = own.map(|turn| turn.get("cause").cloned()).collect();
    causes.dedup();
    causes
}

#[test]
fn a_requested_pod_gets_a_whole_turn_and_nothing_else_changes() {
    scenario(async |t| {
        let spec = json!({
            "roles": [{"name": "leader", "selector": {"matchLabels": {"statefulset.kubernetes.io/pod-name": "db-1"}}}],
            "gates": [plain("whole")],
            "hooks": {
                "beforeRollout": [plain("open")],
                "beforePod": [plain("drain"), step("hand-over", json!({"whenRole": "leader"}))],
                "afterPod": [plain("verify"), step("undrain", json!({"always": true}))],
                "afterRollout": [plain("close")],
            },
        });
        let db = settled_members(t, 3, spec).await;
        let set = fingerprint(t, "db").await;
        let others = [t.get(POD, "db-0").await, t.get(POD, "db-2").await];
        db.answer("whole", Answer::Status(503));
        db.answer("verify", Answer::Status(503));

        let old = annotate(t, "db-1", RESTART, "true").await;
        assert_eq!(standing(&t.wait_for_reason("db", "GateFailed").await), ["Reconciling"]);
        assert!(hooks_sent(&db).is_empty() && t.removals().await.is_empty());

        // The new pod is Ready, and the turn is not over.
        db.answer("whole", Answer::Status(200));
        let waiting = t.wait_for_message("db", "HookRunning", "retrying hook verify").await;
        assert_eq!(standing(&waiting), ["Reconciling"]);

        db.answer("verify", Answer::Status(200));
        let new = wait_until_restarted(t, &old).await;
        assert_eq!(hooks_sent(&db), ["db-1 drain", "db-1 hand-over", "db-1 verify", "db-1 undrain"]);
        assert_eq!(stored_causes(t, &old).await, [Some(json!("Requested"))]);
        assert_eq!(new.revision(), old.revision());
        assert_eq!(annotation(&new, RESTART), None);

        let removals = t.landed(audit::Request::is_removal).await;
        assert_eq!(t.removals().await, ["db-1"]);
        assert_eq!(removals[0].resource, "pods/eviction");
        assert!(db.asked("hand-over").iter().all(|asked| asked.at < removals[0].received_at));
        assert!(db.asked("verify").iter().all(|asked| asked.at > removals[0].received_at));
        for other in others {
            assert_eq!(t.get(POD, other.name()).await.uid(), other.uid());
        }
        assert_set_is_untouched(t, "db", &set).await;
        for policy in t.audit.evidence().await.policies.versions_of("db") {
            assert!(policy.items("/status/turns").is_empty() || !policy.holds("Ready"), "{}", policy["status"]);
        }
    });
}

#[test]
fn a_requested_pod_goes_before_outdated_ones_and_comes_back_updated() {
    scenario(async |t| {
        let spec = json!({"paused": true, "hooks": {"beforeRollout": [plain("open")], "beforePod": [plain("drain")]}});
        let db = settled_members(t, 3, spec).await;
        let revision = t.set_image("db", "app:2").await;
        let outdated = t.get(POD, "db-2").await;
        let requested = annotate(t, "db-0", RESTART, "true").await;
        t.change_policy("db", json!({"paused": false})).await;

        assert_eq!(wait_until_restarted(t, &requested).await.revision(), revision);
        assert_eq!(t.removals().await, ["db-0", "db-2", "db-1"]);
        let routes: Vec<String> = db.all_asked().iter().map(|asked| asked.route().into()).collect();
        assert_eq!(routes, ["open", "drain", "drain", "drain"]);
        assert_eq!(stored_causes(t, &requested).await, [Some(json!("Requested"))]);
        assert_eq!(stored_causes(t, &outdated).await, [None]);
        wait_for_true_status(t, "db").await;
    });
}

#[test]
fn a_pause_a_partition_a_hold_and_another_mode_each_keep_a_request_waiting() {
    scenario(async |t| {
        let sets = [
            ("paused", json!({"paused": true})),
            ("partitioned", json!({"partition": 1})),
            ("held", json!({})),
            ("unmanaged", json!({"mode": "StatusOnly"})),
        ];
        t.operator().await;
        for (set, spec) in &sets {
            t.create_set(set, 2, parallel()).await;
            t.apply(policy(set, spec.clone())).await;
            t.wait_until_done(set).await;
        }
        annotate(t, "held-0", HOLD, "true").await;
        let mut requested: Vec<Value> = Vec::new();
        for (set, _) in &sets {
            requested.push(annotate(t, &format!("{set}-0"), RESTART, "skip-gates").await);
        }
        roll_a_bystander(t).await;
        assert_eq!(t.removals().await, ["bystander-1", "bystander-0"]);

        t.change_policy("paused", json!({"paused": false})).await;
        t.change_policy("partitioned", json!({"partition": 0})).await;
        remove_annotation(t, "held-0", HOLD).await;
        t.change_policy("unmanaged", json!({"mode": "Manage"})).await;
        for old in &requested {
            wait_until_restarted(t, old).await;
        }
        for (set, _) in &sets {
            assert_eq!(removals_of(t, set).await, [format!("{set}-0")]);
        }
    });
}

/// Restarts one pod of a rollout that waits with `reason`, and sees the others go on waiting.
async fn passes_the_wait(t: &Scenario, spec: Value, reason: &str) {
    settled(t, 2, parallel(), spec).await;
    wait_until_restarted(t, &annotate(t, "db-0", RESTART, "true").await).await;

    let revision = t.set_image("db", "app:2").await;
    t.wait_for_reason("db", reason).await;
    let old = annotate(t, "db-0", RESTART, "true").await;
    assert_eq!(replacement_of(t, &old).await.revision(), revision);
    let waits_again = |policy: &Value| policy.reason() == reason && policy["status"]["updated"] == "1/2";
    t.wait_for(POLICY, "db", "waiting again", waits_again).await;
    assert_eq!(t.removals().await, ["db-0", "db-0"]);
}

#[test]
fn a_request_waits_for_no_window_and_opens_none() {
    scenario(async |t| passes_the_wait(t, closed_window(), "OutsideWindow").await);
}

#[test]
fn a_request_waits_for_no_checkpoint_and_approves_none() {
    let spec = json!({"checkpoints": [{"name": "start", "after": 0, "approval": true}]});
    scenario(async |t| passes_the_wait(t, spec, "AwaitingApproval").await);
}

#[test]
fn skip_gates_asks_no_gate_and_runs_the_hooks() {
    scenario(async |t| {
        let db = settled_members(t, 2, gate_and_hooks()).await;
        db.answer("whole", Answer::Status(503));
        let old = annotate(t, "db-1", RESTART, "skip-gates").await;
        wait_until_restarted(t, &old).await;
        assert!(db.asked("whole").is_empty(), "{:#?}", db.asked("whole"));
        assert_eq!(hooks_sent(&db), ["db-1 drain", "db-1 undrain"]);
        assert_eq!(stored_causes(t, &old).await, [Some(json!("Requested"))]);

        // It was for that pod alone.
        annotate(t, "db-1", RESTART, "true").await;
        t.wait_for_reason("db", "GateFailed").await;
        assert_eq!(t.removals().await, ["db-1"]);
    });
}

#[test]
fn requests_keep_to_the_budget_even_with_skip_gates() {
    scenario(async |t| {
        settled(t, 3, parallel(), json!({})).await;
        t.set_fate("db-0", Fate::Unready).await;
        let first = annotate(t, "db-1", RESTART, "true").await;
        let second = annotate(t, "db-2", RESTART, "skip-gates").await;
        roll_a_bystander(t).await;
        assert!(removals_of(t, "db").await.is_empty());

        // The audit fails the scenario if the two are down together.
        t.set_fate("db-0", Fate::Ready).await;
        replacement_of(t, &first).await;
        wait_until_restarted(t, &second).await;
        assert_eq!(sorted(removals_of(t, "db").await), ["db-1", "db-2"]);
    });
}

#[test]
fn an_unready_pod_is_restarted_and_gets_the_steps_only_if_its_main_container_is_ready() {
    scenario(async |t| {
        t.inject_sidecar("db", Placement::First, json!({"name": "exporter", "image": "app:1"})).await;
        let db = settled_members(t, 2, gate_and_hooks()).await;
        t.play("db-1", "exporter", Stage::Unready).await;
        wait_until_restarted(t, &annotate(t, "db-1", RESTART, "true").await).await;
        assert!(!db.asked("whole").is_empty());
        assert_eq!(hooks_sent(&db), ["db-1 drain", "db-1 undrain"]);

        db.forget_requests();
        db.answer("whole", Answer::Status(503));
        t.play("db-0", "main", Stage::Unready).await;
        wait_until_restarted(t, &annotate(t, "db-0", RESTART, "true").await).await;
        assert!(db.asked("drain").is_empty());
        assert_eq!(t.removals().await, ["db-1", "db-0"]);
    });
}

#[test]
fn a_main_container_that_fails_for_a_moment_keeps_its_steps() {
    scenario(async |t| {
        t.inject_sidecar("db", Placement::First, json!({"name": "exporter", "image": "app:1"})).await;
        let db = settled_members(t, 2, merged(gate_and_hooks(), json!({"brokenAfter": "1h"}))).await;
        db.answer("whole", Answer::Status(503));
        t.play("db-1", "exporter", Stage::Unready).await;
        let old = annotate(t, "db-1", RESTART, "true").await;
        t.wait_for_reason("db", "GateFailed").await;
        t.play("db-1", "main", Stage::Unready).await;
        t.wait_for_message("db", "PodUnavailable", "db-1 has only just failed").await;
        t.play("db-1", "main", Stage::Normal).await;
        db.answer("whole", Answer::Status(200));
        wait_until_restarted(t, &old).await;
        assert_eq!(hooks_sent(&db), ["db-1 drain", "db-1 undrain"]);
    });
}

#[test]
fn a_request_that_is_taken_back_in_mid_turn_removes_nothing_and_pays_its_clean_up() {
    scenario(async |t| {
        let db = settled_members(t, 2, drain_and_undrain()).await;
        db.answer("drain", Answer::Status(503));
        annotate(t, "db-1", RESTART, "true").await;
        t.wait_for_message("db", "HookRunning", "retrying hook drain").await;
        remove_annotation(t, "db-1", RESTART).await;
        t.wait_until_done("db").await;
        assert_eq!(hooks_sent(&db), ["db-1 drain", "db-1 undrain"]);
        assert!(t.removals().await.is_empty());
    });
}
