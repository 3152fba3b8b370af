//! However a turn ends, what its hooks have begun is undone.

use futures::future::join_all;

use super::*;

const FINALIZER: &str = "ondelete.dev/clean-up";

fn hooks(last_before: Value) -> Value {
    json!({"hooks": {
        "beforeRollout": [plain("open")],
        "beforePod": [plain("drain"), last_before],
        "afterPod": [plain("verify"), step("undrain", json!({"always": true}))],
        "afterRollout": [plain("announce"), step("close", json!({"always": true}))],
    }})
}

/// Leaves the turn of the set's last pod drained, and retrying the hook `wait`.
async fn in_mid_turn(t: &Scenario, name: &str, wait: Value) -> Members {
    let db = members(t, name, 2, hooks(step("wait", wait))).await;
    db.answer("wait", Answer::Status(503));
    assert!(t.wait_until_done(name).await.items("/metadata/finalizers").is_empty());
    t.set_image(name, "app:2").await;
    db.wait_until_asked("wait", 1).await;
    db
}

fn story(db: &Members) -> Vec<String> {
    db.all_asked().iter().map(|asked| asked.route().to_owned()).filter(|route| route != "wait").collect()
}

async fn wait_until_released(t: &Scenario, name: &str) {
    until(&format!("policy {name} to lose its finalizer"), async || match t.try_get(POLICY, name).await {
        Ok(policy) => policy.items("/metadata/finalizers").is_empty(),
        Err(refusal) => refusal.code == 404,
    })
    .await;
}

#[test]
fn a_revert_pause_edit_or_deletion_in_mid_turn_runs_only_the_clean_up() {
    scenario(async |t| {
        operator(t, &[]).await;
        join_all(["reverted", "paused", "edited", "invalid", "observed", "deleted"].map(async |name| {
            let db = in_mid_turn(t, name, json!({})).await;
            assert_eq!(t.get(POLICY, name).await["metadata"]["finalizers"], json!([FINALIZER]));
            match name {
                "reverted" => _ = t.set_image(name, "app:1").await,
                "paused" => t.change_policy(name, json!({"paused": true})).await,
                "edited" => t.change_policy(name, json!({"hooks": null})).await,
                "invalid" => t.change_policy(name, json!({"successorRole": "nobody"})).await,
                "observed" => t.change_policy(name, json!({"mode": "Observe"})).await,
                _ => _ = t.delete(POLICY, name).await,
            }
            wait_until_released(t, name).await;
            assert_eq!(story(&db), ["open", "drain", "undrain", "close"], "{name}");
            assert_eq!(db.pods_asked("undrain"), [format!("{name}-1")]);
            if name == "edited" {
                t.wait_until_done(name).await;
            } else {
                assert!(removals_of(t, name).await.is_empty(), "{name}");
            }
        }))
        .await;
        assert_eq!(t.try_get(POLICY, "deleted").await.unwrap_err().code, 404);
        t.wait_until_done("reverted").await;
    });
}

#[test]
fn a_refusal_or_a_missed_deadline_runs_the_clean_up() {
    scenario(async |t| {
        operator(t, &[]).await;
        let refused = async {
            let db = in_mid_turn(t, "refused", json!({})).await;
            t.apply(disruption_budget("quorum", "refused", json!({"maxUnavailable": 0}))).await;
            t.wait_for(BUDGET, "quorum", "observed", Object::is_observed).await;
            db.answer("wait", Answer::Status(200));
            db.wait_until_asked("undrain", 1).await;
            t.wait_for_message("refused", "DisruptionBudget", "quorum").await;
            assert_eq!(story(&db), ["open", "drain", "undrain"]);
            assert!(removals_of(t, "refused").await.is_empty());
            t.delete(BUDGET, "quorum").await;
            t.wait_until_done("refused").await;
            wait_until_released(t, "refused").await;
        };
        let late_hook = async {
            let db = in_mid_turn(t, "late", json!({"deadline": "3s"})).await;
            db.wait_until_asked("undrain", 1).await;
            assert!(t.wait_for_message("late", "HookFailed", "hook wait for late-1").await.holds("Stalled"));
            assert!(db.asked("verify").is_empty() && removals_of(t, "late").await.is_empty());
            db.answer("wait", Answer::Status(200));
            t.wait_until_done("late").await;
            assert_eq!(db.pods_asked("drain"), db.pods_asked("undrain"));
        };
        let late_pod = async {
            let db = members(t, "unready", 2, merged(hooks(plain("wait")), json!({"progressDeadline": "5s"}))).await;
            t.set_image("unready", "app:unready").await;
            db.wait_until_asked("undrain", 1).await;
            assert_eq!(story(&db)[..3], ["open", "drain", "undrain"]);
            assert_eq!(removals_of(t, "unready").await, ["unready-1"]);
        };
        let hopeless = async {
            let undrain = step("undrain", json!({"always": true, "deadline": "2s"}));
            let spec = json!({"hooks": {"beforePod": [plain("wait")], "afterPod": [undrain]}});
            let db = members(t, "hopeless", 1, spec).await;
            ["wait", "undrain"].iter().for_each(|route| db.answer(route, Answer::Status(503)));
            t.set_image("hopeless", "app:2").await;
            db.wait_until_asked("wait", 1).await;
            assert!(t.delete(POLICY, "hopeless").await.is_terminating());
            wait_until_released(t, "hopeless").await;
            assert!(!db.asked("undrain").is_empty());
            until("a Warning", async || !t.events("hopeless", "StepPassedOver").await.is_empty()).await;
        };
        tokio::join!(refused, late_hook, late_pod, hopeless);
    });
}

#[test]
fn a_pod_that_its_drain_has_left_unready_is_replaced_after_a_pause_or_a_revert() {
    scenario(async |t| {
        operator(t, &[]).await;
        join_all(["paused", "reverted"].map(async |name| {
            let db = members(t, name, 2, merged(hooks(plain("wait")), json!({"brokenAfter": "1s"}))).await;
            let drained = format!("{name}-1");
            db.answer("wait", Answer::Status(503));
            t.set_image(name, "app:2").await;
            db.wait_until_asked("wait", 1).await;
            t.set_fate(&drained, Fate::Unready).await;
            match name {
                "paused" => t.change_policy(name, json!({"paused": true})).await,
                _ => _ = t.set_image(name, "app:1").await,
            }
            db.wait_until_asked("undrain", 1).await;
            db.answer("wait", Answer::Status(200));
            t.change_policy(name, json!({"paused": false})).await;
            t.wait_until_done(name).await;
            assert_eq!(removals_of(t, name).await[0], drained);
        }))
        .await;
    });
}
