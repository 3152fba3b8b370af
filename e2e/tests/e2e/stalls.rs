//! A wait that nobody asked for says what it waits for, and clears by itself.

use ondelete_e2e::*;

use crate::common::*;

const QUOTA: Kind = Kind("v1", "ResourceQuota");

#[test]
fn a_pod_that_a_quota_refuses_stalls_with_the_failed_create_event() {
    scenario(async |t| {
        settled(t, 2, json!({}), json!({"progressDeadline": "2s"})).await;
        let hard = json!({"pods": "1"});
        t.apply(json!({"apiVersion": "v1", "kind": QUOTA.1, "metadata": {"name": "tight"}, "spec": {"hard": hard}}))
            .await;
        t.wait_for(QUOTA, "tight", "counted", |quota| quota["status"]["used"]["pods"] == "2").await;
        t.set_image("db", "app:2").await;
        let stalled = t.wait_for_message("db", "ProgressDeadlineExceeded", "exceeded quota: tight").await;
        assert_eq!(standing(&stalled), ["Stalled"]);
        assert!(stalled.message().contains("db-1 has not been created"), "{}", stalled.message());
        assert_eq!(t.removals().await, ["db-1"]);

        t.delete(QUOTA, "tight").await;
        assert_eq!(standing(&t.wait_until_done("db").await), ["Ready"]);
        assert_eq!(t.removals().await, ["db-1", "db-0"]);
    });
}

#[test]
fn a_pod_that_will_not_go_stalls_with_its_finalizer_and_is_never_forced() {
    scenario(async |t| {
        settled(t, 2, json!({}), json!({"progressDeadline": "1s"})).await;
        t.patch(POD, "db-1", json!({"metadata": {"finalizers": ["example.com/backup"]}})).await;
        t.set_image("db", "app:2").await;
        t.wait_for_message("db", "ProgressDeadlineExceeded", "example.com/backup").await;
        assert_eq!(t.removals().await, ["db-1"]);

        t.patch(POD, "db-1", json!({"metadata": {"finalizers": null}})).await;
        t.wait_until_done("db").await;
        assert_eq!(t.removals().await, ["db-1", "db-0"]);
    });
}

#[test]
fn the_release_that_brings_a_fix_does_not_meet_the_old_stall() {
    scenario(async |t| {
        settled(t, 2, json!({}), json!({"progressDeadline": "1s"})).await;
        t.set_image("db", "app:crash").await;
        t.wait_for_reason("db", "ProgressDeadlineExceeded").await;
        t.change_policy("db", json!({"release": "2"})).await;
        let seen = t.wait_for(POLICY, "db", "observed", Object::is_observed).await;
        assert_eq!((seen.reason(), standing(&seen)), ("AwaitingRelease", vec!["Reconciling"]));
    });
}

#[test]
fn a_slot_that_comes_back_outdated_three_times_is_given_up() {
    scenario(async |t| {
        settled(t, 2, json!({}), json!({"brokenAfter": "0s"})).await;
        let mut pod = t.get(POD, "db-1").await;
        let old_label = json!({"metadata": {"labels": {"controller-revision-hash": pod.revision()}}});
        // The present pod is Ready and its replacements are not, which leaves time to rewrite their label.
        t.kubelet.set_fate(pod.uid(), Fate::Ready);
        t.kubelet.set_fate("db-1", Fate::Unready);
        t.set_image("db", "app:2").await;
        for _ in 0..3 {
            t.wait_for(POD, "db-1", "replaced", |new| new.uid() != pod.uid()).await;
            pod = t.patch(POD, "db-1", old_label.clone()).await;
        }
        assert_eq!(standing(&t.wait_for_message("db", "ReplacementLoop", "db-1").await), ["Stalled"]);
        assert_eq!(t.removals().await, ["db-1"; 3]);

        t.kubelet.clear_fate("db-1");
        t.set_image("db", "app:3").await;
        t.wait_until_done("db").await;
    });
}

#[test]
fn nothing_is_removed_from_a_set_that_its_controller_has_not_seen() {
    scenario_on(Cluster::Private, async |t| {
        settled(t, 2, json!({}), json!({"paused": true})).await;
        t.set_image("db", "app:2").await;
        t.plane.controller_manager().signal(Signal::SIGSTOP);
        t.kubectl(&["set", "image", "sts/db", "main=app:1"]).await.success();
        t.change_policy("db", json!({"paused": false})).await;
        t.wait_for_reason("db", "NotObserved").await;

        t.plane.controller_manager().signal(Signal::SIGCONT);
        t.wait_until_done("db").await;
        assert!(t.removals().await.is_empty());
    });
}
