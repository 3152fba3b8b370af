//! `ondelete history`

use super::*;

/// Runs the command that `history` prints, as it stands.
async fn undo(t: &Scenario, name: &str) {
    let shown = t.cli(&["history", name]).await.success();
    let command = shown.lines().find_map(|line| line.trim().strip_prefix("kubectl ")).expect(&shown);
    t.kubectl(&command.split(' ').collect::<Vec<&str>>()).await.success();
}

#[test]
fn the_undo_that_it_prints_leads_past_two_bad_revisions_to_the_good_one() {
    scenario(async |t| {
        settled(t, 2, parallel(), json!({"brokenAfter": "1s"})).await;
        assert_has(&t.cli(&["history", "db"]).await.stderr, &["no history"]);
        let good = t.set_image("db", "app:2").await;
        t.wait_until_done("db").await;
        t.cli(&["restart", "pod/db-0", "--wait"]).await.success();
        t.wait_until_done("db").await;
        for bad in ["app:crash", "other:crash"] {
            let revision = t.set_image("db", bad).await;
            t.wait_for(POD, "db-1", "broken", |pod| pod.revision() == revision).await;
        }

        let shown = t.cli(&["history", "rop/db"]).await.success();
        assert_has(
            &shown,
            &["(under way)", "Superseded", "Requested", "(app:1 -> app:2)", &format!("good revision, {good}")],
        );
        undo(t, "db").await;
        let policy = t.wait_until_done("db").await;
        for pod in t.list(POD).await {
            assert_eq!((pod.revision(), pod.text("/spec/containers/0/image")), (good.as_str(), "app:2"));
        }

        let data: Value = serde_json::from_str(&t.cli(&["history", "db", "-o", "json"]).await.success()).unwrap();
        assert_eq!(data["history"], policy["status"]["history"]);
        let outline = |entry: &Value| format!("{} {} {}", entry["id"], entry.text("/cause"), entry.text("/outcome"));
        let expected = [
            "4 Outdated Finished",
            "3 Outdated Superseded",
            "2 Outdated Superseded",
            "null Requested Finished",
            "1 Outdated Finished",
        ];
        assert_eq!(data.items("/history").iter().map(outline).collect::<Vec<_>>(), expected);
        assert_eq!(data["undo"], json!([{"set": "db", "revision": good, "note": "its template is back at that"}]));
    });
}

#[test]
fn the_undo_mends_pods_that_failed_late_during_a_freeze_and_is_never_turned_round() {
    scenario(async |t| {
        operator(t, &[]).await;
        fleet(t, &["db"], 2, json!({"brokenAfter": "1s"})).await;
        t.set_image("db", "app:2").await;
        t.wait_until_done("db").await;
        for pod in ["db-0", "db-1"] {
            t.play(pod, "main", kubelet::Stage::BackOff).await;
        }
        t.wait_for(POLICY, "db", "down", |policy| policy["status"]["targets"][0]["availableReplicas"] == 0).await;
        on_call(t, &["freeze", "--reason=incident"]).await.success();
        let downgrade = "(app:2), so check that the data can go back";
        assert_has(&t.cli(&["history", "db"]).await.success(), &[downgrade]);
        t.set_image("db", "app:3").await;
        t.wait_for_message("db", "Frozen", "failing pods wait too").await;
        let shown = t.cli(&["history", "db"]).await.success();
        assert_has(&shown, &[downgrade, "0 of 2 pods are Ready now. If that one was sound", "--to-revision=2"]);

        undo(t, "db").await;
        t.wait_until_done("db").await;
        assert!(t.list(POD).await.iter().all(|pod| pod.text("/spec/containers/0/image") == "app:1"));
        let shown = t.cli(&["history", "db"]).await.success();
        assert!(shown.contains("its template is back at that") && !shown.contains("kubectl"), "{shown}");
    });
}

#[test]
fn it_warns_of_a_good_revision_whose_pods_fail_now() {
    scenario(async |t| {
        settled(t, 2, parallel(), json!({})).await;
        let second = t.set_image("db", "app:2").await;
        t.wait_until_done("db").await;
        t.change_policy("db", json!({"paused": true})).await;
        let history = async |image: &str| {
            t.set_image("db", image).await;
            let is_its_entry = |policy: &Value| policy["status"]["underWay"][0]["sets"][0]["toImages"]["main"] == image;
            t.wait_for(POLICY, "db", "under way", is_its_entry).await;
            t.cli(&["history", "db"]).await.success()
        };
        assert!(!history("app:3").await.contains("Caution"));

        for pod in ["db-0", "db-1"] {
            t.play(pod, "main", kubelet::Stage::Unready).await;
        }
        t.wait_for(POLICY, "db", "down", |policy| policy["status"]["targets"][0]["availableReplicas"] == 0).await;
        assert_has(&history("app:4").await, &[&format!("{second} may be good no longer: 0 of its 2 pods")]);
    });
}

#[test]
fn a_daemon_set_has_a_way_back_too() {
    scenario(async |t| {
        const DAEMON_SET: Kind = Kind("apps/v1", "DaemonSet");
        let pool = json!({"metadata": {"labels": {"history": t.namespace}}});
        t.patch(NODE, &format!("node-{}", t.namespace), pool).await;
        let placed = json!({"template": {"spec": {"nodeSelector": {"history": t.namespace}, "tolerations": [{"operator": "Exists"}]}}});
        let set = stateful_set("agent", 1, merged(placed, json!({})));
        t.apply(merged(set, json!({"kind": "DaemonSet", "spec": {"replicas": null, "serviceName": null}}))).await;
        t.apply(policy("agent", json!({"targetRef": {"kind": "DaemonSet"}}))).await;
        t.operator().await;
        t.wait_for(POLICY, "agent", "Ready", |policy| policy.holds("Ready") && policy["status"]["updated"] == "1/1")
            .await;
        let image = json!({"spec": {"template": {"spec": {"containers": [{"name": "main", "image": "app:2"}]}}}});
        t.patch_strategically(DAEMON_SET, "agent", image).await;
        t.wait_until_done("agent").await;

        undo(t, "ds/agent").await;
        let policy = t.wait_until_done("agent").await;
        assert_eq!(policy["status"]["history"][0]["sets"][0]["toImages"], json!({"main": "app:1"}));
    });
}
