//! A bad revision stops by itself, and its fix reaches the pods that it broke.

use ondelete_e2e::*;

use crate::common::*;

fn impatient() -> Value {
    json!({"brokenAfter": "1s", "progressDeadline": "2s"})
}

#[test]
fn a_crashing_revision_stops_at_one_pod_and_its_fix_rolls_unaided() {
    scenario(async |t| {
        settled(t, 3, json!({}), impatient()).await;
        t.set_image("db", "app:crash").await;
        let stalled = t.wait_for_message("db", "ProgressDeadlineExceeded", "CrashLoopBackOff").await;
        assert_eq!(standing(&stalled), ["Stalled"]);
        assert_eq!(t.removals().await, ["db-2"]);

        t.set_image("db", "app:2").await;
        t.wait_until_done("db").await;
        assert_eq!(t.removals().await, ["db-2", "db-2", "db-1", "db-0"]);
    });
}

#[test]
fn reverting_a_missing_image_replaces_only_the_pod_that_failed() {
    scenario(async |t| {
        settled(t, 3, json!({}), impatient()).await;
        t.set_image("db", "app:missing").await;
        t.wait_for_message("db", "ProgressDeadlineExceeded", "ImagePullBackOff").await;
        t.set_image("db", "app:1").await;
        t.wait_until_done("db").await;
        assert_eq!(t.removals().await, ["db-2", "db-2"]);
    });
}

#[test]
fn an_unschedulable_pod_stalls_with_the_schedulers_message_until_the_selector_is_fixed() {
    scenario(async |t| {
        settled(t, 2, json!({}), impatient()).await;
        t.change_template("db", json!({"spec": {"nodeSelector": {"pool": "nowhere"}}})).await;
        t.wait_for_message("db", "ProgressDeadlineExceeded", kubelet::SCHEDULER_MESSAGE).await;
        t.change_template("db", json!({"spec": {"nodeSelector": {"pool": "storage"}}})).await;
        t.wait_until_done("db").await;
        assert_eq!(t.removals().await, ["db-1", "db-1", "db-0"]);
    });
}

#[test]
fn an_own_replacement_that_never_became_ready_gets_the_fix_from_the_next_process() {
    scenario(async |t| {
        let first = settled(t, 2, json!({}), impatient()).await;
        t.set_image("db", "app:unready").await;
        t.wait_for_message("db", "ProgressDeadlineExceeded", "db-1 is not Ready").await;
        first.kill();
        t.set_image("db", "app:2").await;
        t.operator().await;
        t.wait_until_done("db").await;
        assert_eq!(t.removals().await, ["db-1", "db-1", "db-0"]);
    });
}

#[test]
fn a_pod_that_was_crashing_already_goes_first() {
    scenario(async |t| {
        settled(t, 3, parallel(), impatient()).await;
        t.set_fate("db-0", Fate::CrashLoop).await;
        t.set_image("db", "app:2").await;
        t.wait_until_done("db").await;
        assert_eq!(t.removals().await, ["db-0", "db-2", "db-1"]);
    });
}

#[test]
fn pods_with_a_crashing_sidecar_are_replaced_one_after_the_other() {
    scenario(async |t| {
        let with_sidecar = |image| json!({"spec": {"containers": [{"name": "sidecar", "image": image}]}});
        t.create_set("db", 2, parallel()).await;
        t.change_template("db", with_sidecar("proxy:crash")).await;
        for name in ["db-0", "db-1"] {
            t.delete(POD, name).await;
            t.wait_for(POD, name, "half running", |pod| pod.items("/status/containerStatuses").len() == 2).await;
        }
        t.change_template("db", with_sidecar("proxy:2")).await;
        t.kubelet.hold_termination("db-0", Hold::Unready);
        t.apply(policy("db", merged(impatient(), json!({"brokenAfter": "0s"})))).await;
        t.operator().await;
        t.wait_for_message("db", "ProgressDeadlineExceeded", "db-0 is terminating").await;
        assert_eq!(t.removals().await, ["db-0"]);

        t.kubelet.release("db-0");
        t.wait_until_done("db").await;
        assert_eq!(t.removals().await, ["db-0", "db-1"]);
    });
}

#[test]
fn a_running_unready_pod_is_left_alone_unless_replace_unready_is_set() {
    scenario(async |t| {
        settled(t, 3, parallel(), impatient()).await;
        t.set_fate("db-1", Fate::Unready).await;
        t.set_image("db", "app:2").await;
        t.wait_for_message("db", "ProgressDeadlineExceeded", "db-1 is not Ready and may be recovering").await;
        assert!(t.removals().await.is_empty());

        t.change_policy("db", json!({"replaceUnready": true})).await;
        t.wait_until_done("db").await;
        assert_eq!(t.removals().await, ["db-1", "db-2", "db-0"]);
    });
}

#[test]
fn a_pause_spares_even_a_broken_pod() {
    scenario(async |t| {
        settled(t, 2, parallel(), json!({"brokenAfter": "0s", "paused": true})).await;
        t.set_fate("db-0", Fate::CrashLoop).await;
        t.set_image("db", "app:2").await;
        t.wait_for_reason("db", "Paused").await;
        roll_a_bystander(t).await;
        assert_eq!(t.removals().await, ["bystander-1", "bystander-0"]);
    });
}

#[test]
fn ordered_ready_keeps_a_pod_that_would_not_be_created_again() {
    scenario(async |t| {
        settled(t, 3, json!({}), json!({"maxUnavailable": 2})).await;
        t.set_fate("db-0", Fate::Unready).await;
        t.set_image("db", "app:2").await;
        t.wait_for_message("db", "PodUnavailable", "OrderedReady would not re-create db-2").await;
        assert!(t.removals().await.is_empty());

        t.set_fate("db-0", Fate::Ready).await;
        t.wait_until_done("db").await;
        assert_eq!(sorted(t.removals().await), ["db-0", "db-1", "db-2"]);
    });
}
