//! Policies with a `topologyKey`.

use super::*;

#[test]
fn three_zones_of_twenty_roll_one_at_a_time_each_all_at_once() {
    scenario(async |t| {
        spread_set(t, 60, &["a", "b", "c"]).await;
        t.set_image("db", "app:2").await;
        t.apply(policy("db", json!({"topologyKey": ZONE, "maxUnavailable": "100%"}))).await;
        let zones = async || -> Vec<usize> {
            t.removals().await.iter().map(|pod| pod["db-".len()..].parse::<usize>().unwrap() % 3).collect()
        };
        t.kubelet.hold_termination("db-57", Hold::StillReady);
        zoned_operator(t).await;
        t.wait_for(SET, "db", "all but done with a zone", |set| set.number("/status/updatedReplicas") == 19).await;
        assert_eq!(zones().await, [0; 20]);

        t.kubelet.release("db-57");
        t.wait_until_done("db").await;
        assert_eq!(zones().await, [[0; 20], [1; 20], [2; 20]].concat());
    });
}

#[test]
fn a_pod_whose_node_lacks_the_label_is_named_and_goes_alone_and_a_zone_gate_is_asked_once() {
    scenario(async |t| {
        let db = Members::serve(t, "db", 6).await;
        spread_set(t, 6, &["a", "b", "none"]).await;
        t.set_image("db", "app:2").await;
        db.on("whole", |asked| {
            members::Answer::Status(if ["db-0", "db-1"].contains(&&*asked.pod) { 503 } else { 200 })
        });
        let gate =
            json!({"name": "whole", "each": "Zone", "pods": "Subject", "http": {"port": PORT, "path": "/whole"}});
        let settle = json!({"name": "settle", "after": "EachZone", "approval": true});
        let spec = json!({"topologyKey": ZONE, "maxUnavailable": "100%", "gates": [gate], "checkpoints": [settle]});
        t.apply(policy("db", spec)).await;
        let blind = t.cli(&["plan", "db"]).await;
        assert!(blind.code != Some(0) && blind.stdout.is_empty() && blind.stderr.contains("list nodes"), "{blind:?}");
        allow_nodes(t, &t.existing_identity(&t.namespace, "cli").await).await;
        let order = ["zone a\ngate", "db-3\n2. evict db-0", "settle", "zone b", "db-4", "db-1", "unknown zone", "db-5"];
        assert_in_order(&says(t, "plan db").await, &order);

        zoned_operator(t).await;
        for (checkpoint, removed) in [("settle needs", 2), ("settle#2", 4)] {
            t.wait_for_message("db", "AwaitingApproval", checkpoint).await;
            assert_eq!(t.removals().await.len(), removed);
            assert_in_order(&says(t, "status db").await, &["next checkpoint settle", "POD ZONE", "db-0 a", "db-2 -"]);
            t.kubelet.hold_termination("db-5", Hold::StillReady);
            says(t, "approve db").await;
        }
        wait_for_removals(t, 5).await;
        t.change_policy("db", json!({"checkpoints": null})).await;
        let named = format!("node {}-none lacks the label {ZONE}", t.namespace);
        t.wait_for_message("db", "Replacing", &named).await;
        assert_eq!(sorted(t.removals().await), ["db-0", "db-1", "db-3", "db-4", "db-5"]);
        assert_in_order(&says(t, "status db").await, &[&named]);

        db.answer("whole", members::Answer::Status(200));
        t.kubelet.release("db-5");
        assert_in_order(t.wait_until_done("db").await.message(), &[&named]);
        t.patch(NODE, &format!("{}-none", t.namespace), json!({"metadata": {"labels": {ZONE: "c"}}})).await;
        t.wait_for(POLICY, "db", "rid of that note", |policy| !policy.message().contains("lacks")).await;
    });
}

#[test]
fn nodes_are_watched_only_while_a_policy_needs_them_and_that_takes_a_right() {
    scenario(async |t| {
        spread_set(t, 2, &["a", "b"]).await;
        t.apply(policy("db", json!({}))).await;
        let operator = t.operator().await;
        t.wait_until_done("db").await;
        let of_nodes = async || t.requests().await.into_iter().filter(|request| request.resource == "nodes");
        assert_eq!(of_nodes().await.count(), 0);

        t.change_policy("db", json!({"topologyKey": ZONE})).await;
        t.wait_for_message("db", "Forbidden", "nodes").await;
        t.set_image("db", "app:2").await;
        roll_a_bystander(t).await;
        assert_eq!(t.removals().await, ["bystander-1", "bystander-0"]);
        assert_eq!(operator.get("/readyz").await.0, 200);
        assert_in_order(&declines(t, "wait db").await, &["stalled", "nodes"]);

        allow_nodes(t, &t.identity("operator", &shipped_rules()).await).await;
        t.wait_until_done("db").await;
        assert_eq!(t.removals().await[2..], ["db-0", "db-1"]);
        let is_watching = async || of_nodes().await.any(|request| request.verb == "watch" && !request.ended);
        until("a watch of the nodes", is_watching).await;
        t.change_policy("db", json!({"topologyKey": null})).await;
        until("that watch to end", async || !is_watching().await).await;
    });
}
