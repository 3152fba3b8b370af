//! The audit that ends every scenario must itself be able to fail. Here an impostor does what ondelete never may.

use ondelete_e2e::identity::all_rights;
use ondelete_e2e::*;

/// A managed set of three outdated pods, and a client whose requests count as the product's.
async fn impostor(t: &Scenario) -> Api {
    t.create_set("db", 3, json!({"podManagementPolicy": "Parallel"})).await;
    t.apply(policy("db", json!({}))).await;
    t.set_image("db", "app:2").await;
    t.identity("impostor", &all_rights()).await.api
}

async fn evict(api: &Api, name: &str) {
    let options = json!({"preconditions": {"uid": api.get(POD, name).await.uid()}});
    let eviction =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}, "deleteOptions": options});
    api.request("POST", &api.path(POD, &format!("{name}/eviction")), &eviction).await;
}

/// Claims the update revision, with the resourceVersion that was read, and `changes` merged into the patch.
async fn write_status(api: &Api, changes: Value) {
    until("the write to meet no conflict", async || {
        let set = api.get(SET, "db").await;
        let patch = json!({
            "metadata": {"resourceVersion": set.version().to_string()},
            "status": {"currentRevision": set["status"]["updateRevision"], "currentReplicas": 3},
        });
        api.try_patch(SET, "db/status", merged(patch, changes.clone())).await.is_ok()
    })
    .await;
}

#[test]
fn a_lawful_removal_and_a_true_status_pass() {
    scenario(async |t| {
        let api = impostor(t).await;
        let old = t.get(SET, "db").await["status"]["currentRevision"].take();
        t.replace_pod("db-2").await;
        t.replace_pod("db-1").await;
        evict(&api, "db-0").await;
        let revision = t.get(SET, "db").await["status"]["updateRevision"].take();
        t.wait_for(POD, "db-0", "replaced", |pod| revision == pod.revision() && pod.holds("Ready")).await;
        // From 1.37 on, Kubernetes has moved the field itself.
        t.patch(SET, "db/status", json!({"status": {"currentRevision": old}})).await;
        write_status(&api, json!({})).await;
        assert_eq!(t.removals().await, ["db-0"]);
        assert_eq!(t.corrections().await, ["db"]);
    });
}

#[test]
#[should_panic(expected = "over the budget of 1")]
fn a_removal_beyond_the_budget_fails() {
    scenario(async |t| {
        let api = impostor(t).await;
        t.kubelet.hold_termination("db-2", Hold::StillReady);
        evict(&api, "db-2").await;
        evict(&api, "db-1").await;
    });
}

#[test]
#[should_panic(expected = "over the budget of 1")]
fn a_removal_beyond_the_budget_fails_though_a_sidecar_keeps_the_pods_unready() {
    scenario(async |t| {
        t.inject_sidecar("db", Placement::Last, json!({"name": "proxy", "image": "proxy:1"})).await;
        let api = impostor(t).await;
        for pod in ["db-0", "db-1", "db-2"] {
            t.play(pod, "proxy", Stage::BackOff).await;
        }
        t.kubelet.hold_termination("db-2", Hold::Unready);
        evict(&api, "db-2").await;
        evict(&api, "db-1").await;
    });
}

#[test]
#[should_panic(expected = "no UID precondition")]
fn a_removal_without_a_precondition_fails() {
    scenario(async |t| drop(impostor(t).await.delete(POD, "db-2").await));
}

#[test]
#[should_panic(expected = "the pod was not outdated")]
fn the_removal_of_an_updated_pod_fails() {
    scenario(async |t| {
        let api = impostor(t).await;
        t.replace_pod("db-2").await;
        evict(&api, "db-2").await;
    });
}

async fn annotate(t: &Scenario, pod: &str, annotations: Value) {
    t.patch(POD, pod, json!({"metadata": {"annotations": annotations}})).await;
}

#[test]
fn the_removal_of_an_updated_pod_that_asked_for_it_passes() {
    scenario(async |t| {
        let api = impostor(t).await;
        t.replace_pod("db-2").await;
        annotate(t, "db-2", json!({"ondelete.dev/restart": "true", "ondelete.dev/hold": "false"})).await;
        evict(&api, "db-2").await;
        assert_eq!(t.removals().await, ["db-2"]);
    });
}

#[test]
#[should_panic(expected = "no restart was requested")]
fn a_removal_for_an_unreadable_request_fails() {
    scenario(async |t| {
        let api = impostor(t).await;
        t.replace_pod("db-2").await;
        annotate(t, "db-2", json!({"ondelete.dev/restart": "True"})).await;
        evict(&api, "db-2").await;
    });
}

#[test]
#[should_panic(expected = "no restart was requested")]
fn a_removal_for_a_request_in_the_template_fails() {
    scenario(async |t| {
        let api = impostor(t).await;
        t.change_template("db", json!({"metadata": {"annotations": {"ondelete.dev/restart": "true"}}})).await;
        t.replace_pod("db-2").await;
        evict(&api, "db-2").await;
    });
}

#[test]
#[should_panic(expected = "the pod was held")]
fn the_removal_of_a_held_pod_fails() {
    scenario(async |t| {
        let api = impostor(t).await;
        annotate(t, "db-2", json!({"ondelete.dev/hold": "true"})).await;
        evict(&api, "db-2").await;
    });
}

#[test]
#[should_panic(expected = "removed twice")]
fn a_second_removal_of_one_pod_fails() {
    scenario(async |t| {
        let api = impostor(t).await;
        t.kubelet.hold_termination("db-2", Hold::Unready);
        evict(&api, "db-2").await;
        evict(&api, "db-2").await;
    });
}

#[test]
#[should_panic(expected = r#"not verified: ["db-0"]"#)]
fn a_status_written_in_mid_rollout_fails_though_the_rollout_finishes() {
    scenario(async |t| {
        let api = impostor(t).await;
        t.replace_pod("db-2").await;
        t.replace_pod("db-1").await;
        write_status(&api, json!({})).await;
        t.replace_pod("db-0").await;
    });
}

#[test]
#[should_panic(expected = "no resourceVersion")]
fn a_status_written_blindly_fails() {
    scenario(async |t| write_status(&impostor(t).await, json!({"metadata": null})).await);
}

#[test]
#[should_panic(expected = r#"also writes ["updatedReplicas"]"#)]
fn a_status_with_a_further_field_fails() {
    scenario(async |t| write_status(&impostor(t).await, json!({"status": {"updatedReplicas": 3}})).await);
}
