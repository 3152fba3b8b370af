//! Turns that overlap, and steps among many sets.

use super::*;

#[test]
fn a_gate_with_overlap_lets_the_before_hooks_of_a_whole_budget_run_at_once() {
    scenario(async |t| {
        let gates = [step("flushed", json!({"overlap": true}))];
        let spec = json!({"maxUnavailable": 3, "gates": gates, "hooks": {"beforePod": [plain("drain")]}});
        let db = members(t, "db", 5, spec).await;
        let drain = db.hold("drain");
        operator(t, &[]).await;
        t.set_image("db", "app:2").await;
        db.wait_until_asked("drain", 3).await;
        assert_eq!(t.get(POLICY, "db").await.items("/status/turns").len(), 3);
        assert_eq!(t.removals().await, [""; 0]);
        drop(drain);
        t.wait_until_done("db").await;
        assert_eq!(db.asked("drain").len(), 5);
    });
}

#[test]
fn the_pods_of_all_selected_sets_come_in_one_list_and_a_stranger_in_it_counts_for_nothing() {
    scenario(async |t| {
        let create = async |name: &str, zone: &str, tier: &str, selected: bool| {
            let labels = json!({"app": null, "zone": zone, "tier": tier});
            let container =
                json!({"name": "main", "image": "app:1", "ports": [{"name": "api", "containerPort": PORT}]});
            let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
            let set = stateful_set(name, 1, json!({"selector": {"matchLabels": labels}, "template": template}));
            t.apply(merged(set, json!({"metadata": {"labels": {"selected": selected.to_string()}}}))).await;
            t.wait_for_pods(name).await;
        };
        let hot = Members::serve(t, "hot", 1).await;
        let cold = Members::serve(t, "cold", 1).await;
        create("hot", "a", "hot", true).await;
        create("cold", "b", "cold", true).await;
        create("stranger", "a", "cold", false).await;
        t.set_fate("stranger-0", Fate::Unready).await;
        let spec = json!({"targetRef": null, "selector": {"matchLabels": {"selected": "true"}}});
        t.apply(policy("all", merged(spec, json!({"gates": [step("whole", json!({"pods": "All"}))]})))).await;
        operator(t, &[]).await;
        t.wait_until_done("all").await;

        let before = t.requests().await.len();
        let env = json!({"spec": {"containers": [{"name": "main", "env": [{"name": "NEW", "value": "1"}]}]}});
        t.change_template("hot", env).await;
        t.wait_until_done("all").await;
        assert_eq!(t.removals().await, ["hot-0"]);
        assert!(!hot.asked("whole").is_empty() && !cold.asked("whole").is_empty());
        let mut lists = t.requests().await.split_off(before);
        lists.retain(|request| request.verb == "list" && request.resource == "pods");
        assert!(!lists.is_empty());
        assert!(lists.iter().all(|list| list.uri.contains("hot") && list.uri.contains("cold")), "{lists:?}");
    });
}

#[test]
fn no_more_pods_are_drained_at_once_than_a_disruption_budget_will_let_go() {
    scenario(async |t| {
        let db = members(t, "db", 5, json!({"maxUnavailable": 4, "hooks": {"beforePod": [plain("drain")]}})).await;
        t.apply(disruption_budget("db", "db", json!({"maxUnavailable": 2}))).await;
        t.apply(disruption_budget("of-others", "others", json!({"maxUnavailable": 0}))).await;
        t.wait_for(BUDGET, "db", "counted", |budget| budget["status"]["disruptionsAllowed"] == 2).await;
        let drain = db.hold("drain");
        operator(t, &[]).await;
        t.set_image("db", "app:2").await;
        until("the third pod to be tried again", async || {
            let requests = t.requests().await;
            requests.iter().filter(|request| request.is_dry_run() && request.name == "db-2").count() >= 2
        })
        .await;
        db.wait_until_asked("drain", 2).await;
        assert_eq!(t.get(POLICY, "db").await.items("/status/turns").len(), 2);
        drop(drain);
        t.wait_until_done("db").await;
    });
}
