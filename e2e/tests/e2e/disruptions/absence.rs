//! What each entry does while no replica answers.

use super::*;

#[test]
fn evictions_pass_and_only_the_controllers_deletes_in_covered_sets_wait() {
    scenario(async |t| {
        let (service, replica) = t.operator_with_webhook(&[]).await;
        t.create_set("db-other", 2, json!({})).await;
        let (db, _) =
            led_by(t, "db-0", 4, merged(covering_scale_downs(), json!({"covers": ["Drains", "ScaleDowns"]}))).await;
        t.wait_until_deletes_reach(&replica, "db-0").await;

        service.route_to(&[]);
        replica.operator.wait_for_metric("ondelete_admission_reachable", &[], Some(0.0)).await;
        replica.operator.kill();
        t.try_evict("db-1").await.unwrap();
        t.replace_pod("db-2").await;
        t.scale("db-other", 1).await;
        t.wait_for_pods("db-other").await;
        t.scale("db", 3).await;
        let is_refused = |event: &Value| {
            event["reason"] == "FailedDelete" && event.text("/message").contains("deletes.ondelete.dev")
        };
        until("the controller's delete to fail", async || t.list(EVENT).await.iter().any(is_refused)).await;
        assert!(!t.get(POD, "db-3").await.is_terminating());

        let replica = service.replica(t, &t.webhook_identity("operator").await.kubeconfig, &[]).await;
        service.route_to(&[&replica]);
        t.wait_until_done("db").await;
        assert_eq!(db.pods_asked("leave"), ["db-3"]);
    });
}

#[test]
fn with_the_failure_policy_fail_only_the_evictions_of_covered_sets_wait() {
    scenario(async |t| {
        let (_service, replica) = t.operator_with_webhook(&["--admission-eviction-failure-policy=Fail"]).await;
        t.create_set("other", 1, json!({})).await;
        let _db = led_by(t, "db-0", 2, covering_drains()).await;
        replica.operator.wait_for_metric("ondelete_admission_reachable", &[], Some(1.0)).await;
        t.wait_for(CONFIGURATION, &t.namespace, "narrowed", |stored| stored["webhooks"].to_string().contains("/db"))
            .await;
        replica.operator.kill();
        let dry_run = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "db-1"}, "deleteOptions": {"dryRun": ["All"]}});
        until("the eviction to fail", async || {
            t.try_request("POST", &t.path(POD, "db-1/eviction"), &dry_run)
                .await
                .is_err_and(|refusal| refusal.code == 500)
        })
        .await;
        t.try_evict("other-0").await.unwrap();
    });
}
