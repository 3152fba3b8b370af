//! `ondelete.dev/hold` leaves a pod out of a rollout.

use super::*;

#[test]
fn a_held_pod_stays_outdated_with_no_stall_until_the_hold_is_removed() {
    scenario(async |t| {
        settled(t, 3, parallel(), json!({})).await;
        let held = annotate(t, "db-1", HOLD, "true").await;
        t.set_image("db", "app:2").await;
        t.wait_for_reason("db", "PodHeld").await;
        assert_eq!(t.removals().await, ["db-2", "db-0"]);

        // The bystander's two pods take longer than this deadline.
        t.change_policy("db", json!({"progressDeadline": "1s"})).await;
        t.wait_for_reason("db", "PodHeld").await;
        roll_a_bystander(t).await;
        let waiting = t.get(POLICY, "db").await;
        assert_eq!(waiting.reason(), "PodHeld");
        assert_eq!(standing(&waiting), ["Reconciling"]);
        assert_eq!(t.get(POD, "db-1").await.uid(), held.uid());
        assert_eq!(t.get(SET, "db").await["status"]["currentRevision"], held.revision());

        remove_annotation(t, "db-1", HOLD).await;
        t.wait_until_done("db").await;
        wait_for_true_status(t, "db").await;
        assert_eq!(removals_of(t, "db").await, ["db-2", "db-0", "db-1"]);
    });
}

#[test]
fn a_held_pod_stays_even_if_it_is_broken() {
    scenario(async |t| {
        settled(t, 2, parallel(), json!({"brokenAfter": "0s"})).await;
        annotate(t, "db-0", HOLD, "true").await;
        t.set_fate("db-0", Fate::CrashLoop).await;
        t.set_image("db", "app:2").await;
        roll_a_bystander(t).await;
        assert!(removals_of(t, "db").await.is_empty());

        annotate(t, "db-0", HOLD, "false").await;
        t.wait_until_done("db").await;
        assert_eq!(removals_of(t, "db").await, ["db-0", "db-1"]);
    });
}

#[test]
fn a_hold_that_comes_in_mid_turn_keeps_the_pod_and_pays_its_clean_up() {
    scenario(async |t| {
        let db = settled_members(t, 1, drain_and_undrain()).await;
        db.answer("drain", Answer::Status(503));
        t.set_image("db", "app:2").await;
        t.wait_for_message("db", "HookRunning", "retrying hook drain").await;
        annotate(t, "db-0", HOLD, "true").await;
        db.answer("drain", Answer::Status(200));
        db.wait_until_asked("undrain", 1).await;
        t.wait_for_reason("db", "PodHeld").await;
        assert!(t.removals().await.is_empty());
    });
}
