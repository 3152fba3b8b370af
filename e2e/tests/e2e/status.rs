//! Correcting `currentRevision`, and the modes that do and don't.

use ondelete_e2e::*;

use crate::common::*;

#[test]
fn kubernetes_leaves_the_revision_stale_and_the_operator_corrects_it() {
    scenario(async |t| {
        stale_set(t, "db", 3).await;
        let stale = t.get(SET, "db").await;
        assert_ne!(stale["status"]["currentRevision"], stale["status"]["updateRevision"]);
        assert!(stale["status"]["currentReplicas"].is_null());

        t.apply(policy("db", json!({}))).await;
        t.operator().await;
        assert_eq!(standing(&t.wait_until_done("db").await), ["Ready"]);
        assert!(is_corrected(t, "db").await);
        assert_eq!(t.corrections().await, ["db"]);
        assert!(t.removals().await.is_empty());
    });
}

#[test]
fn status_only_waits_for_the_last_pod_and_removes_none() {
    scenario(async |t| {
        settled(t, 3, json!({}), json!({"mode": "StatusOnly"})).await;
        t.set_image("db", "app:2").await;
        t.wait_for_message("db", "AwaitingRemoval", "3 outdated pods").await;
        t.replace_pod("db-0").await;
        t.replace_pod("db-2").await;
        t.wait_for_message("db", "AwaitingRemoval", "1 outdated pod to be deleted: db-1").await;
        assert!(t.corrections().await.is_empty());

        t.replace_pod("db-1").await;
        t.wait_until_done("db").await;
        assert!(is_corrected(t, "db").await);
        assert_eq!(t.corrections().await, ["db"]);
        assert!(t.removals().await.is_empty());
    });
}

#[test]
fn an_updated_pod_that_is_not_ready_holds_the_correction_back() {
    scenario(async |t| {
        stale_set(t, "db", 2).await;
        t.set_fate("db-1", Fate::Unready).await;
        t.apply(policy("db", json!({"mode": "StatusOnly"}))).await;
        t.operator().await;
        t.wait_for_message("db", "PodUnavailable", "db-1").await;
        assert!(t.corrections().await.is_empty());

        t.set_fate("db-1", Fate::Ready).await;
        t.wait_until_done("db").await;
        assert_eq!(t.corrections().await, ["db"]);
    });
}

#[test]
fn observe_says_what_manage_would_do_and_touches_nothing() {
    scenario(async |t| {
        settled(t, 2, json!({}), json!({"mode": "Observe"})).await;
        t.set_image("db", "app:2").await;
        t.wait_for_message("db", "AwaitingRemoval", "Manage would remove db-1 next").await;
        t.roll_by_hand("db").await;
        assert!(!t.wait_for_reason("db", "StaleRevision").await.holds("Ready"));
        assert!(!t.requests().await.iter().any(|request| request.is_removal() || request.is_correction()));

        t.change_policy("db", json!({"mode": "StatusOnly"})).await;
        t.wait_until_done("db").await;
        assert_eq!(t.corrections().await, ["db"]);
    });
}

#[test]
fn a_set_without_a_policy_is_measured_but_not_written_to() {
    scenario(async |t| {
        stale_set(t, "db", 2).await;
        let operator = t.operator().await;
        operator.wait_for_metric("ondelete_statefulset_stale_revision", &[("statefulset", "db")], Some(1.0)).await;
        roll_a_bystander(t).await;
        assert_eq!(t.corrections().await, ["bystander"]);
    });
}

#[test]
fn repair_unmanaged_corrects_only_verified_sets_that_have_no_policy() {
    scenario(async |t| {
        stale_set(t, "stale", 2).await;
        stale_set(t, "observed", 1).await;
        t.apply(policy("observed", json!({"mode": "Observe"}))).await;
        t.create_set("halfway", 2, json!({})).await;
        t.set_image("halfway", "app:2").await;
        t.replace_pod("halfway-1").await;

        t.operator_with(&["--repair-unmanaged"]).await;
        wait_for_true_status(t, "stale").await;
        t.wait_for_reason("observed", "StaleRevision").await;
        assert_eq!(t.corrections().await, ["stale"]);

        t.replace_pod("halfway-0").await;
        wait_for_true_status(t, "halfway").await;
        assert_eq!(t.corrections().await, ["stale", "halfway"]);
        assert!(t.removals().await.is_empty());
    });
}

#[test]
fn a_correction_that_is_undone_is_made_again() {
    scenario(async |t| {
        stale_set(t, "db", 2).await;
        let old = t.get(SET, "db").await["status"]["currentRevision"].take();
        t.apply(policy("db", json!({}))).await;
        t.operator().await;
        t.wait_until_done("db").await;

        t.patch(SET, "db/status", json!({"status": {"currentRevision": old}})).await;
        wait_for_true_status(t, "db").await;
        t.wait_until_done("db").await;
        assert!(t.landed(audit::Request::is_correction).await.len() >= 2);
    });
}

#[test]
fn a_set_of_no_replicas_is_corrected() {
    scenario(async |t| {
        settled(t, 0, json!({}), json!({})).await;
        let revision = t.set_image("db", "app:2").await;
        t.wait_until_done("db").await;
        assert_eq!(t.get(SET, "db").await["status"]["currentRevision"], revision);
    });
}

#[test]
fn the_correction_does_not_depend_on_the_controller_counting_the_last_pod() {
    scenario_on(Cluster::Private, async |t| {
        settled(t, 1, json!({}), json!({})).await;
        t.set_image("db", "app:unready").await;
        t.wait_for(SET, "db", "updated", |set| set.number("/status/updatedReplicas") == 1).await;
        t.wait_for(POD, "db-0", "running", |pod| pod.text("/status/phase") == "Running").await;
        t.plane.controller_manager().signal(Signal::SIGSTOP);
        t.set_fate("db-0", Fate::Ready).await;
        t.wait_until_done("db").await;
        let set = t.get(SET, "db").await;
        assert!(has_true_status(&set) && set.number("/status/availableReplicas") == 0, "{}", set["status"]);
    });
}
