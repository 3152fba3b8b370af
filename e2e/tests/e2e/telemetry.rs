//! Events, metrics, and silence.

use ondelete_e2e::*;

use crate::common::*;

#[test]
fn each_removal_correction_stall_and_finish_is_one_event() {
    scenario(async |t| {
        settled(t, 3, json!({}), json!({})).await;
        t.kubelet.hold_termination("db-2", Hold::Unready);
        t.set_image("db", "app:2").await;
        // The deadline is short only while the pod is held, so that a slow machine can't add a stall.
        t.change_policy("db", json!({"progressDeadline": "1s"})).await;
        t.wait_for_message("db", "ProgressDeadlineExceeded", "db-2 is terminating").await;
        t.change_policy("db", json!({"progressDeadline": "10m"})).await;
        t.kubelet.release("db-2");
        t.wait_until_done("db").await;
        roll_a_bystander(t).await;

        let corrections = t.landed(audit::Request::is_correction).await;
        for (reason, kind, count) in [
            ("PodRemoved", "Normal", 3),
            ("ProgressDeadlineExceeded", "Warning", 1),
            ("StatusCorrected", "Normal", corrections.iter().filter(|write| write.name == "db").count().max(1)),
            ("RolloutFinished", "Normal", 1),
        ] {
            let events = t.events("db", reason).await;
            assert_eq!(events.len(), count, "{reason}");
            assert!(events.iter().all(|event| event["type"] == kind), "{reason}");
        }
        let removals = t.events("db", "PodRemoved").await;
        for pod in ["db-0", "db-1", "db-2"] {
            assert!(removals.iter().any(|event| event.text("/message").contains(pod)), "{pod}");
        }
        assert!(t.kubectl(&["describe", "rop", "db"]).await.success().contains("PodRemoved"));
    });
}

#[test]
fn settled_and_waiting_policies_cause_no_requests() {
    scenario(async |t| {
        t.create_set("paused", 2, json!({})).await;
        t.set_image("paused", "app:2").await;
        t.apply(policy("paused", json!({"paused": true}))).await;
        let operator = settled(t, 2, json!({}), json!({})).await;
        t.wait_for_reason("paused", "Paused").await;
        let count = async || {
            let requests = t.requests().await;
            requests.iter().filter(|request| request.verb != "watch" && request.resource != "leases").count()
        };
        let before = count().await;

        // Changes that mean nothing to a policy. Then a set without one ripens, which shows that the operator kept up.
        for name in ["db", "paused"] {
            let note = json!({"metadata": {"annotations": {"note": "touched"}}});
            t.patch(POD, &format!("{name}-0"), note.clone()).await;
            t.patch(SET, name, note.clone()).await;
            t.patch(POLICY, name, note).await;
        }
        t.create_set("unmanaged", 1, json!({"minReadySeconds": 3})).await;
        t.set_image("unmanaged", "app:2").await;
        t.roll_by_hand("unmanaged").await;
        operator
            .wait_for_metric("ondelete_statefulset_stale_revision", &[("statefulset", "unmanaged")], Some(1.0))
            .await;
        assert_eq!(count().await, before);
    });
}

#[test]
fn a_restart_rewrites_nothing() {
    scenario(async |t| {
        let first = settled(t, 2, json!({}), json!({})).await;
        t.set_image("db", "app:2").await;
        let done = t.wait_until_done("db").await;
        first.signal(Signal::SIGTERM);
        first.finish().await.success();

        let second = t.operator().await;
        second.wait_for_metric("ondelete_policy_state", &[("policy", "db"), ("reason", "UpToDate")], Some(1.0)).await;
        assert_eq!(t.get(POLICY, "db").await.version(), done.version());
        assert_eq!(t.corrections().await, ["db"]);
    });
}

#[test]
fn metrics_follow_a_rollout_and_go_with_their_objects() {
    scenario(async |t| {
        let operator = settled(t, 3, json!({}), json!({"partition": 1})).await;
        let set = [("namespace", t.namespace.as_str()), ("statefulset", "db")];
        let state = |reason| [("namespace", t.namespace.as_str()), ("policy", "db"), ("reason", reason)];
        let expect = async |name: &str, labels: &[(&str, &str)], value: Option<f64>| {
            operator.wait_for_metric(&format!("ondelete_{name}"), labels, value).await;
        };
        assert_eq!(operator.get("/healthz").await.0, 200);
        expect("leader", &[], Some(1.0)).await;
        expect("build_info", &[], Some(1.0)).await;

        t.set_image("db", "app:2").await;
        expect("policy_state", &state("Partitioned"), Some(1.0)).await;
        expect("policy_state", &state("UpToDate"), None).await;
        expect("statefulset_outdated_pods", &set, Some(1.0)).await;
        expect("statefulset_revision_mismatch", &set, Some(1.0)).await;
        expect("statefulset_stale_revision", &set, Some(0.0)).await;

        t.change_policy("db", json!({"partition": 0})).await;
        expect("policy_state", &state("UpToDate"), Some(1.0)).await;
        expect("statefulset_outdated_pods", &set, Some(0.0)).await;
        expect("statefulset_revision_mismatch", &set, Some(0.0)).await;
        expect("pod_removals_total", &[("policy", "db"), ("result", "removed")], Some(3.0)).await;
        until("each correction to be counted", async || {
            let landed = t.landed(audit::Request::is_correction).await.len().max(1);
            operator.metric("ondelete_status_corrections_total", &[("result", "corrected")]).await
                == Some(landed as f64)
        })
        .await;
        expect("rollout_duration_seconds_count", &[], Some(1.0)).await;
        assert!(operator.metric("ondelete_reconcile_duration_seconds_count", &[]).await > Some(0.0));
        assert!(operator.metric("process_resident_memory_bytes", &[]).await > Some(0.0));

        t.delete(POLICY, "db").await;
        t.delete(SET, "db").await;
        until("the series to go", async || !operator.metrics().await.contains("=\"db\"")).await;
    });
}
