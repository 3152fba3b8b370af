//! What a person sees of the steps, and can do about them.

use super::*;

#[test]
fn a_typo_shows_in_checks_passing_before_any_rollout() {
    scenario(async |t| {
        let db = members(t, "db", 2, json!({"mode": "Observe", "gates": [plain("helth")]})).await;
        db.answer("helth", Answer::Status(404));
        operator(t, &[]).await;
        let failing = |policy: &Value| policy.condition("ChecksPassing")["status"] == "False";
        let policy = t.wait_for(POLICY, "db", "failing its checks", failing).await;
        assert_eq!(policy.condition("ChecksPassing")["message"], "helth: db-1: HTTP status 404");
        assert_has(&t.cli(&["status", "db"]).await.success(), &["ChecksPassing is false: helth"]);
        let waited = t.cli(&["wait", "db"]).await;
        assert_has(&waited.stderr, &["warning: ChecksPassing is false: helth"]);
        waited.success();

        t.change_policy("db", json!({"gates": [plain("health")], "hooks": {"beforePod": [plain("drain")]}})).await;
        t.wait_for(POLICY, "db", "passing its checks", |policy| policy.holds("ChecksPassing")).await;
        t.wait_until_done("db").await;
        assert_eq!((db.asked("health").len(), db.asked("drain").len()), (1, 0));
    });
}

#[test]
fn plan_and_status_show_the_steps_and_skip_passes_one_for_one_rollout() {
    scenario(async |t| {
        let spec = json!({
            "roles": [{"name": "leader", "selector": {"matchLabels": {"statefulset.kubernetes.io/pod-name": "db-1"}}}],
            "gates": [plain("whole")],
            "hooks": {
                "beforePod": [plain("drain"), plain("flush"), step("hand-over", json!({"whenRole": "leader"}))],
                "afterPod": [step("undrain", json!({"always": true}))],
            },
        });
        let db = members(t, "db", 2, spec).await;
        ["whole", "flush"].iter().for_each(|route| db.answer(route, Answer::Status(503)));
        t.set_image("db", "app:2").await;
        let plan = t.cli(&["plan", "db"]).await.success();
        let (first, last) = plan.split_once("1. evict db-0").expect(&plan);
        assert_has(first, &["gate whole: GET :api/whole", "beforePod drain", "beforePod hand-over: skipped"]);
        assert_has(last, &["afterPod undrain", "beforePod hand-over: GET", "2. evict db-1 (leader)"]);
        assert!(db.all_asked().is_empty(), "{plan}");

        operator(t, &[]).await;
        t.wait_for_reason("db", "GateFailed").await;
        let unknown = t.cli(&["skip", "db", "hole"]).await;
        assert_eq!(unknown.code, Some(2));
        assert_has(&unknown.stderr, &["no step", "whole"]);
        t.cli(&["skip", "db", "whole"]).await.success();
        t.wait_for_message("db", "HookRunning", "retrying hook flush").await;
        assert_has(
            &t.cli(&["status", "db"]).await.success(),
            &["Hooks of db-0: drain (done), flush (", "hand-over (skipped)", "undrain (owed)"],
        );
        t.cli(&["skip", "db", "flush"]).await.success();
        t.wait_until_done("db").await;
        assert_eq!(db.pods_asked("undrain"), ["db-0", "db-1"]);
        assert_eq!(t.cli(&["skip", "db", "whole"]).await.code, Some(1));

        t.set_image("db", "app:3").await;
        t.wait_for_reason("db", "GateFailed").await;
        assert_eq!(t.removals().await, ["db-0", "db-1"]);
    });
}

#[test]
fn a_hook_that_does_not_apply_shows_as_skipped() {
    scenario(async |t| {
        let for_the_leader = |name: &str| step(name, json!({"whenRole": "leader"}));
        let spec = json!({
            "brokenAfter": "0s",
            "roles": [{"name": "leader", "selector": {"matchLabels": {"statefulset.kubernetes.io/pod-name": "db-0"}}}],
            "hooks": {"beforePod": [for_the_leader("resign"), plain("drain")], "afterPod": [for_the_leader("stand")]},
        });
        let db = members(t, "db", 3, spec).await;
        db.answer("drain", Answer::Status(503));
        t.set_fate("db-2", Fate::CrashLoop).await;
        t.set_image("db", "app:2").await;
        let plan = t.cli(&["plan", "db"]).await.success();
        let turns: Vec<&str> = plan.lines().map(str::trim).skip_while(|line| !line.starts_with("beforePod")).collect();
        let expected = [
            "beforePod resign: skipped, the pod can't answer",
            "beforePod drain: skipped, the pod can't answer",
            "1. delete db-2 (broken)",
            "afterPod stand: skipped, the pod can't answer",
            "beforePod resign: skipped, the pod is not leader",
            "beforePod drain: GET :api/drain",
            "2. evict db-1",
            "afterPod stand: skipped, the pod is not leader",
            "beforePod resign: GET :api/resign, if leader",
            "beforePod drain: GET :api/drain",
            "3. evict db-0 (leader)",
            "afterPod stand: GET :api/stand, if leader",
        ];
        assert!(turns.starts_with(&expected), "{plan}");

        operator(t, &[]).await;
        t.wait_for_message("db", "HookRunning", "retrying hook drain for db-1").await;
        let status = t.cli(&["status", "db"]).await.success();
        assert_has(&status, &["Hooks of db-1: resign (skipped), drain (failing), stand (skipped)"]);
    });
}

#[test]
fn repair_refuses_while_a_hook_is_owed() {
    scenario(async |t| {
        let hooks = json!({"beforePod": [plain("drain")], "afterPod": [step("undrain", json!({"always": true}))]});
        let db = members(t, "db", 1, json!({"hooks": hooks})).await;
        db.answer("undrain", Answer::Status(503));
        operator(t, &[]).await;
        t.set_image("db", "app:2").await;
        t.wait_for_message("db", "HookRunning", "retrying hook undrain").await;
        let refusal = t.cli(&["repair", "db"]).await;
        assert_eq!(refusal.code, Some(1));
        assert_has(&refusal.stderr, &["still has hooks to run"]);
        assert!(t.corrections().await.is_empty());
    });
}
