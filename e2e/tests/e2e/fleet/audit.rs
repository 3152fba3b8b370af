//! The audit's rules for sets, zones and DaemonSets must be able to fail. Here an impostor breaks each.

use super::*;

/// Deletes pods that then stay terminating.
async fn remove_together(t: &Scenario, pods: &[&str]) {
    let api = t.identity("impostor", &all_rights()).await.api;
    for pod in pods {
        t.kubelet.hold_termination(pod, Hold::StillReady);
        let options = json!({"preconditions": {"uid": api.get(POD, pod).await.uid()}});
        api.request("DELETE", &api.path(POD, pod), &options).await;
    }
}

#[test]
#[should_panic(expected = r#"right-0: ["left-0"] of another set were unavailable"#)]
fn pods_of_two_sets_down_together_fail() {
    scenario(async |t| {
        create_group(t, "store", &["left", "right"], 1).await;
        set_images(t, &["left", "right"], "app:2").await;
        t.apply(group_policy("store", json!({}))).await;
        remove_together(t, &["left-0", "right-0"]).await;
    });
}

#[test]
#[should_panic(expected = "in more than one zone")]
fn pods_of_two_zones_down_together_fail() {
    scenario(async |t| {
        spread_set(t, 2, &["a", "b"]).await;
        t.set_image("db", "app:2").await;
        t.apply(policy("db", json!({"topologyKey": ZONE, "maxUnavailable": 2}))).await;
        remove_together(t, &["db-0", "db-1"]).await;
    });
}

async fn remove_two_agents(t: &Scenario, images: &[&str]) {
    t.add_node("a", json!({})).await;
    t.add_node("b", json!({})).await;
    t.apply(agent_policy(json!({}))).await;
    for image in images {
        apply_agent(t, image).await;
        wait_for_agents(t, 2).await;
    }
    remove_together(t, &t.list(POD).await.iter().map(Object::name).collect::<Vec<_>>()).await;
}

#[test]
#[should_panic(expected = "over the budget of 1")]
fn a_daemon_set_beyond_its_budget_fails() {
    scenario(async |t| remove_two_agents(t, &["app:1", "app:2"]).await);
}

#[test]
#[should_panic(expected = "the pod was not outdated")]
fn the_removal_of_a_daemon_pod_that_a_rollback_made_current_fails() {
    scenario(async |t| remove_two_agents(t, &["app:1", "app:2", "app:1"]).await);
}
