//! Faults of the control plane itself, each on a private one.

use super::*;

/// Starts a rollout, and keeps it at its first pod until the kubelet releases that.
async fn hold_in_mid_rollout(t: &Scenario) -> Value {
    t.kubelet.hold_termination("db-2", Hold::Unready);
    t.set_image("db", "app:2").await;
    t.wait_for(POD, "db-2", "terminating", Object::is_terminating).await;
    t.wait_for_reason("db", "Replacing").await
}

#[test]
fn a_rollout_outlasts_a_restart_of_the_api_server() {
    scenario_on(Cluster::Private, async |t| {
        let operator = settled(t, 3, parallel(), json!({})).await;
        hold_in_mid_rollout(t).await;
        t.plane.stop_api_server();
        operator.wait_for_log("can't be reached").await;
        t.kubelet.release("db-2");
        t.plane.restart_api_server().await;
        finishes(t, "db").await;
        assert_eq!(t.removals().await, ["db-2", "db-1", "db-0"]);
        operator.wait_until_ready().await;
    });
}

#[test]
fn a_policy_that_cannot_be_decoded_stalls_alone_and_keeps_its_status() {
    scenario_on(Cluster::Private, async |t| {
        // As a later version's CRD would, this one lets in what the operator does not know.
        let crd = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition");
        let name = "rolloutpolicies.ondelete.dev";
        let mut versions = t.get(crd, name).await["spec"]["versions"].take();
        let fields = &mut versions[0]["schema"]["openAPIV3Schema"]["properties"];
        fields["spec"]["properties"]["order"]["enum"].take();
        fields["status"]["properties"]["novelty"] = json!({"type": "string"});
        t.patch(crd, name, json!({"spec": {"versions": versions}})).await;
        let sideways = json!({"order": "Sideways"});
        until("the loose schema to apply", async || t.try_apply(policy("odd", sideways.clone())).await.is_ok()).await;

        settled(t, 3, parallel(), json!({})).await;
        assert!(t.wait_for_reason("odd", "InvalidSpec").await.holds("Stalled"));
        let before = hold_in_mid_rollout(t).await["status"].take();
        t.change_policy("db", sideways).await;
        t.wait_for_message("db", "InvalidSpec", "Sideways").await;
        t.patch(POLICY, "db/status", json!({"status": {"novelty": "kept"}})).await;
        t.change_policy("db", json!({"order": "Inwards"})).await;
        t.kubelet.release("db-2");
        roll_a_bystander(t).await;
        let stalled = t.wait_for_message("db", "InvalidSpec", "Inwards").await;
        assert_eq!(standing(&stalled), ["Stalled"]);
        assert_eq!(stalled["status"]["novelty"], "kept");
        assert_eq!(stalled.items("/status/turns").len(), 1);
        for field in ["turns", "rollout", "target", "updated"] {
            assert_eq!(stalled["status"][field], before[field], "{field}");
        }
        assert_eq!(stalled["status"]["targets"][0]["updateRevision"], before["targets"][0]["updateRevision"]);
        assert_eq!(t.removals().await, ["db-2", "bystander-1", "bystander-0"]);

        t.change_policy("db", json!({"order": "Descending"})).await;
        finishes(t, "db").await;
        assert_eq!(t.get(POLICY, "db").await["status"]["rollout"]["id"], before["rollout"]["id"]);
    });
}
