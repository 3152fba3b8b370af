//! Values that the annotations don't have, and an annotation in the wrong place.

use super::*;

async fn warnings(t: &Scenario) -> Vec<Value> {
    let mut events = t.list(EVENT).await;
    events.retain(|event| event["reason"] == "BadAnnotation");
    events
}

/// Waits for the Warning on this pod, and gives its message.
async fn warning_on(t: &Scenario, pod: &Value) -> String {
    let is_on_pod = |event: &Value| event["involvedObject"]["name"] == pod.name();
    let what = format!("a Warning on {}", pod.name());
    let event = eventually(&what, async || warnings(t).await.into_iter().find(is_on_pod)).await;
    assert_eq!(event["type"], "Warning");
    assert_eq!(event["involvedObject"]["kind"], "Pod");
    // `kubectl describe pod` finds its Events by the UID.
    assert_eq!(event["involvedObject"]["uid"], pod.uid());
    event.text("/message").into()
}

#[test]
fn an_unreadable_restart_removes_nothing_and_its_warning_lists_the_values() {
    scenario(async |t| {
        let values = ["True", "yes", "skip_gates", ""];
        settled(t, values.len(), parallel(), json!({})).await;
        for (ordinal, value) in values.into_iter().enumerate() {
            let pod = annotate(t, &format!("db-{ordinal}"), RESTART, value).await;
            assert_has(&warning_on(t, &pod).await, &[RESTART, "true", "skip-gates", "false"]);
        }
        roll_a_bystander(t).await;
        assert!(removals_of(t, "db").await.is_empty());

        wait_until_restarted(t, &annotate(t, "db-0", RESTART, "true").await).await;
        assert_eq!(removals_of(t, "db").await, ["db-0"]);
    });
}

#[test]
fn an_unreadable_hold_holds_and_its_warning_lists_the_values() {
    scenario(async |t| {
        let values = ["False", "no", ""];
        settled(t, values.len() + 1, parallel(), json!({})).await;
        for (ordinal, value) in values.into_iter().enumerate() {
            let pod = annotate(t, &format!("db-{ordinal}"), HOLD, value).await;
            assert_has(&warning_on(t, &pod).await, &[HOLD, "true", "false"]);
        }
        t.set_image("db", "app:2").await;
        t.wait_for_reason("db", "PodHeld").await;
        assert_eq!(t.removals().await, ["db-3"]);
    });
}

#[test]
fn false_is_the_same_as_no_annotation() {
    scenario(async |t| {
        settled(t, 2, parallel(), json!({})).await;
        annotate(t, "db-0", RESTART, "false").await;
        annotate(t, "db-1", HOLD, "false").await;
        // A request of db-0 would put it first, and a hold would keep db-1.
        t.set_image("db", "app:2").await;
        t.wait_until_done("db").await;
        assert_eq!(t.removals().await, ["db-1", "db-0"]);
        assert_eq!(warnings(t).await, [] as [Value; 0]);
    });
}

#[test]
fn a_restart_in_the_template_is_no_request() {
    scenario(async |t| {
        settled(t, 2, parallel(), json!({})).await;
        t.change_template("db", json!({"metadata": {"annotations": {RESTART: "true"}}})).await;
        t.wait_until_done("db").await;
        assert_eq!(annotation(&t.get(POD, "db-0").await, RESTART), Some("true"));
        roll_a_bystander(t).await;
        assert_eq!(t.get(POLICY, "db").await.reason(), "UpToDate");
        assert_eq!(removals_of(t, "db").await, ["db-1", "db-0"]);
    });
}
