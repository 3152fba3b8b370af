//! Checkpoints and windows.

use jiff::{Timestamp, ToSpan};

use super::*;

async fn removed_at(t: &Scenario, pod: &str) -> Timestamp {
    t.requests().await.iter().find(|request| request.is_removal() && request.name == pod).unwrap().received_at
}

#[test]
fn a_soak_and_an_approval_survive_a_restart_and_no_approval_opens_a_later_rollout() {
    scenario(async |t| {
        let checkpoints =
            json!([{"name": "canary", "after": 1, "approval": true}, {"name": "half", "after": "50%", "wait": "1h"}]);
        let spec = json!({"maxUnavailable": "100%", "checkpoints": checkpoints});
        let operator = settled(t, 4, parallel(), spec).await;
        assert_in_order(&declines(t, "approve db").await, &["awaits no approval"]);
        t.set_image("db", "app:2").await;
        let waiting = t.wait_for_message("db", "AwaitingApproval", "ondelete approve rop/db").await;
        assert_eq!(standing(&waiting), ["Reconciling"]);
        assert_eq!(t.removals().await, ["db-3"]);
        assert_in_order(&says(t, "status db").await, &["next checkpoint canary", "AwaitingApproval"]);
        assert_in_order(&says(t, "plan db").await, &["canary", "evict db-2", "half: wait 1h", "evict db-1"]);
        assert_in_order(&declines(t, "wait db --timeout 1s").await, &["timed out", "ondelete approve"]);

        operator.kill();
        assert_in_order(&says(t, "approve rop/db").await, &["approved checkpoint canary"]);
        let operator = t.operator().await;
        let soaking = t.wait_for_message("db", "Soaking", "half").await;
        assert_in_order(&declines(t, "approve db").await, &["awaits no approval", "Soaking"]);
        assert_in_order(&says(t, "status db").await, &["next checkpoint half", "soaks until"]);

        // The edit makes the new process write, and the soak is still counted from its first start.
        operator.kill();
        let reached: Timestamp = soaking.text("/status/rollout/checkpoint/reachedAt").parse().unwrap();
        until("a later second", async || Timestamp::now() > reached + 2.seconds()).await;
        t.change_policy("db", json!({"brokenAfter": "7m"})).await;
        t.operator().await;
        assert_eq!(t.wait_for_reason("db", "Soaking").await.message(), soaking.message());
        assert_eq!(t.removals().await, ["db-3", "db-2"]);

        // Going back passes all checkpoints. The same revision, tried again, passes none.
        t.set_image("db", "app:1").await;
        t.wait_until_done("db").await;
        t.set_image("db", "app:2").await;
        let again = t.wait_for_message("db", "AwaitingApproval", "the approval on record").await;
        assert_eq!(again["status"]["rollout"]["revision"], waiting["status"]["rollout"]["revision"]);
        assert_eq!(t.removals().await.len(), 5);

        t.change_policy("db", json!({"checkpoints": [checkpoints[0]]})).await;
        says(t, "approve db").await;
        t.wait_until_done("db").await;
    });
}

#[test]
fn a_rollout_waits_for_its_window_and_begins_when_that_opens() {
    scenario(async |t| {
        let window_at = |opens: Timestamp| {
            let schedule = (opens + 9.hours()).strftime("%M %H * * *").to_string();
            json!({"windows": [{"schedule": schedule, "duration": "1h", "timeZone": "Asia/Tokyo"}]})
        };
        let minute_after = |time: Timestamp| Timestamp::from_second((time.as_second() / 60 + 1) * 60).unwrap();
        let far = minute_after(Timestamp::now() + 6.hours());
        settled(t, 2, parallel(), window_at(far)).await;
        t.set_image("db", "app:2").await;
        let waiting = t.wait_for_message("db", "OutsideWindow", &far.to_string()).await;
        assert_eq!(standing(&waiting), ["Reconciling"]);
        assert_in_order(&says(t, "status db").await, &["next window", "Asia/Tokyo", "OutsideWindow"]);
        assert_in_order(&says(t, "plan db").await, &["The next window opens", "Asia/Tokyo"]);
        assert_in_order(&declines(t, "wait db --timeout 0").await, &["next window opens", &far.to_string()]);

        let near = minute_after(Timestamp::now() + 3.seconds());
        t.change_policy("db", window_at(near)).await;
        t.wait_until_done("db").await;
        assert!(removed_at(t, "db-1").await >= near);
    });
}
