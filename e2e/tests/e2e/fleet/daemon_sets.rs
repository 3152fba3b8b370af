//! DaemonSets, under the real DaemonSet controller.

use super::*;

const OUTDATED: &str = "ondelete_daemonset_outdated_pods";

/// The nodes of the pods that ondelete has removed, in order.
async fn nodes_rolled(t: &Scenario) -> Vec<String> {
    let removed = t.removals().await;
    let pods = t.audit.evidence().await.pods;
    removed.iter().map(|pod| pods.versions_of(pod).last().unwrap().text("/spec/nodeName").to_owned()).collect()
}

#[test]
fn twenty_nodes_roll_and_roll_back_with_one_that_is_dead_and_one_that_joins() {
    scenario(async |t| {
        let mut nodes = Vec::new();
        for number in 0..20 {
            nodes.push(t.add_node(&format!("n{number:02}"), json!({})).await);
        }
        apply_agent(t, "app:1").await;
        wait_for_agents(t, 20).await;
        let half = json!({"name": "half", "after": 10, "approval": true});
        t.apply(agent_policy(json!({"maxUnavailable": 4, "order": "Ascending", "checkpoints": [half]}))).await;
        let operator = t.operator().await;
        let labels = [("daemonset", "agent")];
        t.wait_until_done("agent").await;
        operator.wait_for_metric(OUTDATED, &labels, Some(0.0)).await;

        let dead = nodes.remove(3);
        t.kill_node(&dead).await;
        t.wait_for_message("agent", "PodUnavailable", &dead).await;
        apply_agent(t, "app:2").await;
        t.wait_for_reason("agent", "AwaitingApproval").await;
        assert_eq!(sorted(nodes_rolled(t).await), nodes[..10]);
        operator.wait_for_metric(OUTDATED, &labels, Some(10.0)).await;
        assert_in_order(&says(t, "status ds/agent").await, &["DaemonSet", "10/20 updated", "NODE", &dead]);
        assert_in_order(&says(t, "plan ds/agent").await, &["checkpoint half", &nodes[10], &nodes[18], &dead]);

        let joined = t.add_node("n20", json!({})).await;
        wait_for_agents(t, 20).await;
        says(t, "approve ds/agent").await;
        operator.wait_for_metric(OUTDATED, &labels, Some(1.0)).await;
        wait_for_agents(t, 20).await;
        t.wait_for_message("agent", "PodUnavailable", &dead).await;
        assert_eq!(sorted(nodes_rolled(t).await), nodes);
        assert_in_order(&declines(t, "wait ds/agent --timeout 0").await, &[&dead]);

        // The older ControllerRevision is the newest again, and the dead node's pod has it already.
        apply_agent(t, "app:1").await;
        wait_for_removals(t, 39).await;
        t.revive_node(&dead).await;
        assert_in_order(&says(t, "wait ds/agent --timeout 90s").await, &["agent is verified: 21/21"]);
        t.wait_until_done("agent").await;
        nodes.push(joined);
        assert_eq!(sorted(nodes_rolled(t).await.split_off(19)), nodes);
        assert!(t.list(POD).await.iter().all(|pod| pod.text("/spec/containers/0/image") == "app:1"));
        assert!(t.requests().await.iter().all(|request| !request.resource.starts_with("daemonsets/")));
        assert_in_order(&says(t, "status").await, &["ds/agent Manage 21/21 21/21 UpToDate"]);
    });
}

#[test]
fn a_daemon_set_rolls_by_zone_and_finishes_once_its_dead_node_is_deleted() {
    scenario(async |t| {
        let mut nodes = Vec::new();
        for (name, zone) in [("n0", "a"), ("n1", "b"), ("n2", "a"), ("n3", "b")] {
            nodes.push(t.add_node(name, json!({ZONE: zone})).await);
        }
        apply_agent(t, "app:1").await;
        wait_for_agents(t, 4).await;
        t.kill_node(&nodes[2]).await;
        wait_for_agents(t, 3).await;
        apply_agent(t, "app:2").await;
        t.apply(agent_policy(json!({"maxUnavailable": "100%", "topologyKey": ZONE}))).await;
        zoned_operator(t).await;
        t.wait_for_message("agent", "PodUnavailable", "waits for zone a").await;
        assert_eq!(nodes_rolled(t).await, nodes[..1]);

        // No pod garbage collector runs here, so the test removes the pod of the node that has gone.
        t.delete(NODE, &nodes[2]).await;
        let orphan = t.list(POD).await.into_iter().find(|pod| pod["spec"]["nodeName"] == nodes[2]).unwrap();
        t.request("DELETE", &t.path(POD, orphan.name()), &json!({"gracePeriodSeconds": 0})).await;
        t.wait_until_done("agent").await;
        assert_eq!(nodes_rolled(t).await.len(), 3);
    });
}

#[test]
fn a_hook_is_told_the_name_of_the_node() {
    scenario(async |t| {
        let node = t.add_node("a", json!({})).await;
        apply_agent(t, "app:1").await;
        wait_for_agents(t, 1).await;
        apply_agent(t, "app:2").await;
        let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "app:1"}]});
        let spec =
            json!({"schedule": "@yearly", "suspend": true, "jobTemplate": {"spec": {"template": {"spec": pod}}}});
        t.apply(json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "hook"}, "spec": spec})).await;
        let hook = |name: &str| json!([{"name": name, "job": {"fromCronJob": "hook"}}]);
        t.apply(agent_policy(json!({"hooks": {"beforePod": hook("drain"), "afterPod": hook("uncordon")}}))).await;
        let identity = t.identity("operator", &all_rights()).await;
        t.launch(&identity.kubeconfig, &["--watch-namespace", &t.namespace, "--allow-jobs"]).await;
        t.wait_until_done("agent").await;

        let jobs = t.list(Kind("batch/v1", "Job")).await;
        let variables = jobs.iter().flat_map(|job| job.items("/spec/template/spec/containers/0/env"));
        let told: Vec<_> = variables.filter(|variable| variable["name"] == "NODE_NAME").collect();
        assert_eq!(told.iter().map(|variable| variable.text("/value")).collect::<Vec<_>>(), [&node, &node]);
    });
}
