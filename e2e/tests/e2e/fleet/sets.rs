//! Policies with a selector.

use super::*;

fn sets_of(pods: &[String]) -> Vec<&str> {
    pods.iter().map(|pod| pod.rsplit_once('-').unwrap().0).collect()
}

#[test]
fn three_sets_of_twenty_roll_one_at_a_time_each_all_at_once() {
    scenario(async |t| {
        let sets = ["cold", "hot", "warm"];
        create_group(t, "store", &sets, 20).await;
        set_images(t, &sets, "app:2").await;
        t.apply(group_policy("store", json!({"maxUnavailable": "100%", "setOrder": ["warm"]}))).await;
        let plan = says(t, "plan rop/store").await;
        assert_in_order(
            &plan,
            &["20 unavailable", "set warm\n1. evict warm-19", "set cold", "set hot", "60. evict hot-0"],
        );

        t.kubelet.hold_termination("warm-19", Hold::StillReady);
        t.kubelet.hold_termination("cold-19", Hold::StillReady);
        t.operator().await;
        t.wait_for(SET, "warm", "all but replaced", |set| set.number("/status/updatedReplicas") == 19).await;
        assert_eq!(sets_of(&t.removals().await), ["warm"; 20]);

        t.kubelet.release("warm-19");
        wait_for_true_status(t, "warm").await;
        assert_eq!(wait_for_removals(t, 40).await.len(), 40);
        assert_in_order(
            &says(t, "status rop/store").await,
            &["cold Manage", "hot Manage 0/20 20/20", "warm Manage 20/20"],
        );
        assert_in_order(&says(t, "status hot").await, &["sets cold, hot, warm"]);
        for command in ["status", "approve"] {
            assert_in_order(&t.cli(&[command, "store"]).await.stderr, &["not found", "rop/store"]);
        }
        assert_in_order(&declines(t, "wait rop/store --timeout 0").await, &["not done", "cold"]);

        t.kubelet.release("cold-19");
        assert_in_order(&says(t, "wait rop/store --timeout 90s").await, &["cold is verified", "hot is", "warm is"]);
        assert_eq!(sets_of(&t.removals().await), [["warm"; 20], ["cold"; 20], ["hot"; 20]].concat());
        for set in sets {
            wait_for_true_status(t, set).await;
        }
    });
}

#[test]
fn the_set_per_zone_recipe_tries_one_pod_and_then_takes_a_zone_at_a_time() {
    scenario(async |t| {
        let sets = ["zone-a", "zone-b", "zone-c"];
        create_group(t, "ingester", &sets, 3).await;
        set_images(t, &sets, "app:2").await;
        t.apply_yaml(&shipped("recipes/set-per-zone.yaml")).await;
        let plan = says(t, "plan rop/ingester").await;
        assert_in_order(&plan, &["1. ", "canary", "2. ", "3. ", "settle", "set zone-b", "settle", "set zone-c"]);
        t.operator().await;
        t.wait_until_done("ingester").await;

        let removed = t.removals().await;
        assert_eq!(sets_of(&removed), sets.map(|set| [set; 3]).concat());
        let requests = t.requests().await;
        let removals: Vec<_> = requests.iter().filter(|request| request.is_removal() && request.succeeded()).collect();
        for next in [1, 3, 6] {
            let quiet = removals[next].received_at.duration_since(removals[next - 1].received_at);
            assert!(quiet.as_secs() >= 10, "{} went after {quiet}", removed[next]);
        }
    });
}

#[test]
fn a_gate_for_each_set_is_asked_before_its_first_pod_only() {
    scenario(async |t| {
        let left = Members::serve(t, "left", 2).await;
        let right = Members::serve(t, "right", 2).await;
        create_group(t, "store", &["left", "right"], 2).await;
        set_images(t, &["left", "right"], "app:2").await;
        right.on("whole", |asked| members::Answer::Status(if asked.pod == "right-1" { 503 } else { 200 }));
        let gate = json!({"name": "whole", "each": "Set", "pods": "Subject", "http": {"port": PORT, "path": "/whole"}});
        // With this, a gate that was asked before the second pod of a set would never pass.
        left.on("whole", |asked| members::Answer::Status(if asked.pod == "left-0" { 503 } else { 200 }));
        t.apply(group_policy("store", json!({"gates": [gate]}))).await;
        t.operator().await;
        t.wait_for_message("store", "GateFailed", "holds back right-1").await;
        assert_eq!(t.removals().await, ["left-1", "left-0"]);

        left.answer("whole", members::Answer::Status(200));
        right.answer("whole", members::Answer::Status(200));
        t.wait_until_done("store").await;
    });
}
