//! Pods that a scale-down drops.

use super::*;

async fn covered(t: &Scenario, leader: &'static str, replicas: usize) -> (Members, Service) {
    let (service, replica) = t.operator_with_webhook(&[]).await;
    let (db, _) = led_by(t, leader, replicas, covering_scale_downs()).await;
    t.wait_until_deletes_reach(&replica, "db-0").await;
    (db, service)
}

#[test]
fn departing_pods_are_held_and_leave_one_at_a_time_with_their_hooks() {
    scenario(async |t| {
        let (db, _service) = covered(t, "db-3", 4).await;
        t.apply(disruption_budget("db", "db", json!({"minAvailable": 4}))).await;
        let hold = db.hold("leave");
        t.kubectl(&["scale", "sts/db", "--replicas=2"]).await.success();
        t.wait_for_message("db", "ScalingDown", "running hook leave for db-3").await;
        assert_has(&refusal(t, "db-2").await, &["db-2 leaves in a scale-down"]);
        let plan = t.cli(&["plan", "db"]).await.success();
        assert_has(&plan, &["beforeScaleDown leave", "1. delete db-3 (departing in a scale-down", "2. delete db-2"]);
        assert_has(
            &t.cli(&["status", "db"]).await.success(),
            &["ScalingDown", "departing in a scale-down", "leave (running)"],
        );
        drop(hold);

        t.wait_until_done("db").await;
        let story =
            ["hand-over db-3", "leave db-3", "forget db-0", "resume db-0", "leave db-2", "forget db-0", "resume db-0"];
        assert_eq!(story_of(&db, &HOOKS), story);
        assert_eq!(db.asked("hand-over")[0].path, "/hand-over?to=db-0");
        assert_eq!(db.asked("forget")[0].path, format!("/forget?pod=db-3&ip={}&of=3", t.kubelet.fix_address("db-3")));
        assert_eq!(db.asked("green").last().unwrap().path, "/green?of=3");
        wait_for_event(t, "ScaledDown", "db-2").await;
    });
}

#[test]
fn an_ordered_set_is_held_too_and_a_cancel_keeps_the_same_pod() {
    scenario(async |t| {
        let (_service, replica) = t.operator_with_webhook(&[]).await;
        let db = Members::serve(t, "db", 3).await;
        Leadership::of(&db, "db-0");
        let container =
            json!({"name": "main", "image": "app:1", "ports": [{"name": "api", "containerPort": members::PORT}]});
        t.create_set("db", 3, json!({"template": {"spec": {"containers": [container]}}})).await;
        t.apply(policy("db", covering_scale_downs())).await;
        t.wait_until_deletes_reach(&replica, "db-0").await;
        let pod = t.get(POD, "db-2").await;

        let hold = db.hold("leave");
        t.scale("db", 1).await;
        db.wait_until_asked("leave", 1).await;
        t.scale("db", 3).await;
        wait_for_event(t, "ScaleDownCancelled", "db-2").await;
        drop(hold);
        t.wait_until_done("db").await;
        assert_eq!(story_of(&db, &HOOKS), ["leave db-2", "rejoin db-2", "resume db-0"]);
        assert_eq!(t.get(POD, "db-2").await.uid(), pod.uid());
    });
}

#[test]
fn a_pod_that_is_deleted_before_its_hooks_stalls_the_policy_until_they_are_skipped() {
    scenario(async |t| {
        let (db, _service) = covered(t, "db-0", 3).await;
        db.answer("leave", Answer::Status(500));
        t.scale("db", 2).await;
        db.wait_until_asked("leave", 1).await;
        t.delete(POD, "db-2").await;
        t.wait_for_message("db", "ScaleDownIncomplete", "db-2 has gone without its hooks leave, forget").await;
        db.wait_until_asked("resume", 1).await;
        for hook in ["leave", "forget"] {
            t.wait_for_message("db", "ScaleDownIncomplete", &format!("ondelete skip rop/db {hook}")).await;
            t.cli(&["skip", "rop/db", hook]).await.success();
        }
        t.wait_until_done("db").await;
        assert!(db.asked("forget").is_empty());
    });
}

#[test]
fn a_scale_to_zero_runs_no_hook_and_a_deleted_policy_holds_nothing() {
    scenario(async |t| {
        let (db, _service) = covered(t, "db-0", 3).await;
        t.scale("db", 0).await;
        until("every pod to go", async || t.list(POD).await.is_empty()).await;
        t.scale("db", 3).await;
        t.wait_until_done("db").await;
        assert_eq!(story_of(&db, &HOOKS), [""; 0]);

        db.answer("green", Answer::Status(503));
        t.scale("db", 2).await;
        t.wait_for_message("db", "ScalingDown", "gate green holds back db-2").await;
        t.delete(POLICY, "db").await;
        t.wait_for(CONFIGURATION, &t.namespace, "rid of the entry for deletes", |stored| {
            stored.items("/webhooks").len() == 1
        })
        .await;
        t.wait_for_pods("db").await;
    });
}

#[test]
fn a_set_that_is_created_again_over_its_pods_goes_on_with_its_scale_down() {
    scenario(async |t| {
        let (db, _service) = covered(t, "db-0", 5).await;
        db.answer("green", Answer::Status(503));
        t.scale("db", 3).await;
        t.wait_for_message("db", "ScalingDown", "gate green holds back db-4").await;
        let set = t.get(SET, "db").await;
        t.kubectl(&["delete", "statefulset", "db", "--cascade=orphan"]).await.success();
        t.wait_for_reason("db", "TargetNotFound").await;
        t.apply(stateful_set("db", 3, set["spec"].clone())).await;
        t.wait_for_message("db", "ScalingDown", "gate green holds back db-4").await;

        db.answer("green", Answer::Status(200));
        t.wait_until_done("db").await;
        assert_eq!(story_of(&db, &["leave"]), ["leave db-4", "leave db-3"]);
    });
}

#[test]
fn a_policy_that_could_lose_data_or_has_no_gate_for_it_is_invalid() {
    scenario(async |t| {
        let (_db, _service) = covered(t, "db-0", 2).await;
        t.patch(SET, "db", json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}})).await;
        t.wait_for_message("db", "InvalidSpec", "whenScaled: Delete").await;
        t.change_policy("db", json!({"gates": [plain("green")]})).await;
        t.wait_for_message("db", "InvalidSpec", "list ScaleDown in the causes of at least one").await;
    });
}
