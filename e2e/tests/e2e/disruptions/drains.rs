//! Evictions by others.

use ondelete_e2e::objects::slots;

use super::*;

#[test]
fn kubectl_drain_takes_the_leader_after_its_hand_over() {
    scenario(async |t| {
        let (_service, replica) = t.operator_with_webhook(&[]).await;
        let node = t.add_node("a", json!({})).await;
        t.kubelet.place("db-0", &node);
        let (db, _) = led_by(t, "db-0", 3, covering_drains()).await;
        t.kubelet.place("db-0", &t.kubelet.node);

        t.kubectl(&["drain", &node, "--dry-run=server"]).await.success();
        assert_eq!(t.get(POLICY, "db").await["metadata"]["annotations"], Value::Null, "a dry run was recorded");

        let drained = t.kubectl(&["drain", &node]).await;
        assert_has(&drained.stderr, &["RolloutPolicy db: db-0 waits for its turn"]);
        drained.success();
        t.wait_until_done("db").await;
        assert_eq!(story_of(&db, &HOOKS), ["drain db-0", "hand-over db-0", "unseal db-0", "undrain db-0"]);
        assert_eq!(db.asked("green").last().unwrap().path, "/green?for=Drain");
        assert!(t.removals().await.is_empty());
        wait_for_event(t, "TurnBegan", "Drain").await;
        wait_for_event(t, "PodDrained", "db-0").await;
        replica.operator.wait_for_metric("ondelete_turns_total", &[("cause", "Drain")], Some(1.0)).await;
        replica.operator.wait_for_metric("ondelete_admission_reachable", &[], Some(1.0)).await;
        t.wait_for(POLICY, "db", "rid of the request", |policy| policy["metadata"]["annotations"].is_null()).await;
    });
}

#[test]
fn a_failing_gate_holds_a_drain_until_it_is_skipped_and_a_delete_is_never_held() {
    scenario(async |t| {
        let (_service, replica) = t.operator_with_webhook(&[]).await;
        let (db, _) = led_by(t, "db-0", 3, merged(covering_drains(), json!({"progressDeadline": "3s"}))).await;
        db.answer("green", Answer::Status(503));
        until("the refusal to name the stall", async || {
            refusal(t, "db-2").await.contains("ondelete skip rop/db green")
        })
        .await;
        assert!(replica.operator.metric("ondelete_drain_waiting_seconds", &[]).await >= Some(2.0));

        assert_has(&t.cli(&["status", "db"]).await.success(), &["drain requested", "gate green holds back db-2"]);
        let report: Value = t.cli(&["status", "db", "-o", "json"]).await.success().parse().unwrap();
        assert_eq!(report["pods"][2]["cause"], "Drain");
        assert_has(
            &t.cli(&["plan", "db"]).await.success(),
            &["It also covers Drains", "let the drainer evict db-2 (drain requested)"],
        );
        t.replace_pod("db-1").await;

        refusal(t, "db-2").await;
        assert_has(&t.cli(&["skip", "rop/db", "green"]).await.success(), &["the turn of db-2"]);
        drain(t, "db-2").await;
        t.wait_until_done("db").await;
    });
}

#[test]
fn a_drainer_that_gives_up_leaves_its_pod_cleaned_up_and_one_that_asks_once_begins_no_hook() {
    scenario(async |t| {
        let _webhook = t.operator_with_webhook(&[]).await;
        let (db, _) = led_by(t, "db-0", 3, covering_drains()).await;
        let once = members(t, "once", 2, json!({"covers": ["Drains"], "hooks": {"beforePod": [plain("drain")]}})).await;
        t.wait_until_done("once").await;
        let pod = t.get(POD, "db-2").await;
        let hold = db.hold("drain");
        refusal(t, "once-0").await;
        refusal(t, "db-2").await;
        refusal(t, "db-2").await;
        t.wait_for_message("once", "Draining", "asked for again").await;
        db.wait_until_asked("drain", 1).await;
        // With no grant, the clean-up need not wait for an eviction that may still land.
        db.answer("green", Answer::Status(503));
        drop(hold);

        db.wait_until_asked("undrain", 1).await;
        t.wait_until_done("db").await;
        t.wait_until_done("once").await;
        assert_eq!(t.get(POD, "db-2").await.uid(), pod.uid());
        assert!(once.all_asked().is_empty());
    });
}

#[test]
fn two_nodes_are_drained_at_once_during_a_rollout_and_the_budget_holds() {
    scenario(async |t| {
        let _webhook = t.operator_with_webhook(&[]).await;
        let nodes = [t.add_node("a", json!({})).await, t.add_node("b", json!({})).await];
        for (pod, node) in [("db-0", 0), ("db-1", 1), ("db-4", 1)] {
            t.kubelet.place(pod, &nodes[node]);
        }
        let (db, _) = led_by(t, "db-0", 5, merged(covering_drains(), json!({"minReadySeconds": 1}))).await;
        let set = t.get(SET, "db").await;
        let pods = slots(&set);
        pods.iter().for_each(|pod| t.kubelet.place(pod, &t.kubelet.node));

        let hold = db.hold("drain");
        t.set_image("db", "app:2").await;
        db.wait_until_asked("drain", 1).await;
        let drains = nodes.map(|node| t.spawn(&t.kubectl_command(&["drain", &node])));
        t.wait_for_message("db", "Draining", "db-0, db-1, db-4").await;
        drop(hold);
        for drain in drains {
            drain.finish().await.success();
        }
        t.wait_until_done("db").await;
        let one_at_a_time: BTreeSet<Vec<String>> = pods.iter().map(|pod| vec![pod.clone()]).collect();
        assert_eq!(outages(t, &pods, set.version()).await, one_at_a_time);
        assert_eq!(sorted(db.pods_asked("unseal")), pods, "each pod is replaced once");
        assert_eq!(sorted(t.removals().await), ["db-2", "db-3"]);
    });
}

#[test]
fn with_a_set_for_each_zone_only_one_zone_is_ever_short() {
    scenario(async |t| {
        let _webhook = t.operator_with_webhook(&[]).await;
        let mut nodes = Vec::new();
        let mut pods = Vec::new();
        for zone in ["a", "b"] {
            let node = t.add_node(zone, json!({})).await;
            let set = merged(stateful_set(zone, 3, parallel()), json!({"metadata": {"labels": {"group": "db"}}}));
            slots(&set)[..2].iter().for_each(|pod| t.kubelet.place(pod, &node));
            pods.extend(slots(&set));
            nodes.push(node);
            t.apply(set).await;
            t.wait_for_pods(zone).await;
        }
        pods.iter().for_each(|pod| t.kubelet.place(pod, &t.kubelet.node));
        let spec = json!({"targetRef": null, "selector": {"matchLabels": {"group": "db"}}, "covers": ["Drains"], "maxUnavailable": 2, "minReadySeconds": 1, "paused": true});
        t.apply(policy("db", spec)).await;
        let since = t.wait_until_done("db").await.version();
        for zone in ["a", "b"] {
            t.set_image(zone, "app:2").await;
        }

        let drains: Vec<_> = nodes.iter().map(|node| t.spawn(&t.kubectl_command(&["drain", node]))).collect();
        t.wait_for_reason("db", "Draining").await;
        // Or the first pod may be back before its drainer has evicted the second.
        pods.iter().for_each(|pod| t.kubelet.hold_termination(pod, Hold::Unready));
        t.change_policy("db", json!({"paused": false})).await;
        let leaving = async || t.list(POD).await.iter().filter(|pod| pod.is_terminating()).count();
        until("two pods to be leaving together", async || leaving().await >= 2).await;
        pods.iter().for_each(|pod| t.kubelet.release(pod));
        for drain in drains {
            drain.finish().await.success();
        }
        t.wait_until_done("db").await;
        let outages = outages(t, &pods, since).await;
        assert!(outages.iter().all(|down| down.len() <= 2 && down[0][..1] == down[down.len() - 1][..1]), "{outages:?}");
        assert!(outages.iter().any(|down| down.len() == 2), "the budget was not used: {outages:?}");
    });
}

#[test]
fn a_pod_on_a_cordoned_node_or_in_a_drain_is_the_last_choice_as_successor() {
    scenario(async |t| {
        let _webhook = t.operator_with_webhook(&[]).await;
        let node = t.add_node("a", json!({})).await;
        t.kubelet.place("db-1", &node);
        let (db, _) = led_by(t, "db-0", 4, covering_drains()).await;
        t.kubectl(&["cordon", &node]).await.success();
        let hold = db.hold("drain");
        refusal(t, "db-0").await;
        refusal(t, "db-0").await;
        db.wait_until_asked("drain", 1).await;
        refusal(t, "db-2").await;
        t.wait_for_message("db", "Draining", "db-0, db-2").await;
        drop(hold);
        drain(t, "db-0").await;
        assert_eq!(db.asked("hand-over")[0].path, "/hand-over?to=db-3");
    });
}

#[test]
fn pods_that_need_no_turn_are_admitted_at_once() {
    scenario(async |t| {
        let _webhook = t.operator_with_webhook(&[]).await;
        t.create_set("other", 1, json!({})).await;
        let (db, _) = led_by(t, "db-0", 3, covering_drains()).await;
        t.set_fate("db-1", Fate::CrashLoop).await;
        for pod in ["other-0", "db-1"] {
            t.try_evict(pod).await.unwrap();
        }
        assert_eq!(t.try_evict("db-7").await.unwrap_err().code, 404);
        assert_eq!(story_of(&db, &HOOKS), [""; 0]);
    });
}

#[test]
fn without_the_webhook_the_policy_names_the_flag() {
    scenario(async |t| {
        t.operator().await;
        t.create_set("db", 1, json!({})).await;
        t.apply(policy("db", json!({"covers": ["Drains"]}))).await;
        t.wait_for_message("db", "InvalidSpec", "--admission-listen").await;
    });
}
