//! Pods that a scale-down drops.

use super::*;

fn five() -> World {
    let hand_over = call("hand-over", json!({"whenRole": "leader", "handOver": true}));
    let resume = call("resume", json!({"always": true, "pods": "Others"}));
    let mut world = World::up_to_date(5).with_steps(json!({
        "covers": ["ScaleDowns"],
        "roles": [role("leader")],
        "gates": [call("green", json!({"causes": ["ScaleDown"]})), plain("for-the-rest")],
        "hooks": {
            "beforePod": [plain("drain"), hand_over],
            "afterPod": [resume, plain("warm")],
            "beforeScaleDown": [plain("move-data"), call("leave", json!({"deadline": "2h"}))],
            "afterScaleDown": [plain("forget")],
            "cancelScaleDown": [plain("rejoin")],
        },
    }));
    world.app.successor = Some("db-0");
    world.settle().says("UpToDate", &[]);
    world
}

#[test]
fn members_leave_one_at_a_time_highest_first_and_a_leader_hands_over() {
    let mut world = five().with(json!({"maxUnavailable": 3, "order": "Ascending", "partition": 5}));
    world.app.roles = vec![("db-4", "leader")];
    world.scale(3);
    world.attempt(Attempt::Delete, 4).unwrap_err();
    world.settle().says("ScalingDown", &["db-4"]);
    assert_eq!(world.acts(), ["hand-over db-4", "db-4 steps down", "move-data db-4", "leave db-4", "remove db-4"]);
    world.evict(3).unwrap_err();

    world.vanish(4);
    world.settle();
    assert_eq!(world.acts(), ["forget", "resume", "move-data db-3", "leave db-3", "remove db-3"]);
    world.vanish(3);
    world.settle().says("UpToDate", &[]);
    assert_eq!(world.acts(), ["forget"]);
    assert!(world.milestones.iter().all(|milestone| !matches!(milestone, Milestone::StepPassedOver { .. })));
}

#[test]
fn departing_pods_count_as_members() {
    let mut world = five();
    world.app.hanging = vec!["leave"];
    world.scale(3);
    world.wait(3600).says("ScalingDown", &["running hook leave for db-4"]);
    let members = &world.app.unanswered[0].scope.members;
    assert_eq!(
        members.iter().map(|member| (member.replicas, member.departing)).collect::<Vec<_>>(),
        [(5, false), (5, false), (5, false), (5, true), (5, true)]
    );
    assert_eq!(world.policy.status.targets[0].available_replicas, 3);
}

#[test]
fn a_member_that_is_down_holds_a_scale_down_but_one_that_departs_gets_its_hooks() {
    let mut world = five();
    world.turn(1, Unready);
    world.scale(4);
    world.settle().says("ScalingDown", &["would exceed maxUnavailable"]);

    let mut world = five();
    world.turn(3, Unschedulable);
    world.turn(4, Crashing);
    world.scale(3);
    world.attempt(Attempt::Delete, 4).unwrap_err();
    world.wait(32);
    assert_eq!(world.acts(), ["move-data db-4", "leave db-4", "remove db-4"]);
}

#[test]
fn a_slot_that_comes_back_is_cancelled_once_the_hook_in_flight_has_ended() {
    let mut world = five();
    world.app.roles = vec![("db-4", "leader")];
    world.app.hanging = vec!["leave"];
    world.scale(3);
    world.settle();
    world.log();
    world.scale(5);
    world.settle();
    assert_eq!(world.acts(), [""; 0]);
    world.release();
    world.settle().says("UpToDate", &[]);
    assert_eq!(world.acts(), ["rejoin db-4", "resume db-4"]);
}

#[test]
fn a_delete_that_the_controller_sends_just_after_a_cancel_is_refused() {
    let mut world = five();
    world.scale(4);
    world.set().replicas = 5;
    world.set().generation += 1;
    world.attempt(Attempt::Delete, 4).unwrap_err();
    world.scale(5);
    world.attempt(Attempt::Delete, 4).unwrap();
}

#[test]
fn a_slot_that_comes_back_after_its_pod_has_gone_is_not_forgotten() {
    let mut world = five();
    world.scale(4);
    world.settle();
    world.log();
    world.scale(5);
    world.recreate(4, Ready);
    world.settle().says("UpToDate", &[]);
    assert_eq!(world.acts(), ["rejoin db-4"]);
}

#[test]
fn what_was_begun_is_cancelled_after_a_pause_and_an_edit_have_ended_the_turn() {
    let mut world = five();
    world.app.failing = vec!["leave"];
    world.scale(4);
    world.settle();
    world.edit_steps(json!({"paused": true, "hooks": {}, "covers": []}));
    world.restart_operator();
    world.wait(60);
    world.log();
    world.scale(5);
    world.settle().says("UpToDate", &[]);
    assert_eq!(world.acts(), ["rejoin db-4"]);
}

#[test]
fn a_member_that_has_left_its_cluster_is_not_asked_again_after_a_long_wait() {
    let mut world = five();
    world.app.hanging = vec!["leave"];
    world.scale(4);
    world.settle();
    world.turn(1, Unready);
    world.release();
    world.wait(120);
    assert_eq!(world.acts(), ["move-data db-4", "leave db-4"]);
    world.app.failing = vec!["green", "db-4"];
    world.turn(1, Ready);
    world.settle();
    assert_eq!(world.acts(), ["remove db-4"]);
}

#[test]
fn a_pod_that_goes_early_stalls_the_policy_and_is_not_forgotten() {
    let mut world = five();
    world.app.failing = vec!["leave"];
    world.scale(3);
    world.settle();
    let uid = world.pod(4).uid.clone();
    world.vanish(4);
    world
        .wait(100)
        .says("ScaleDownIncomplete", &["db-4 has gone without its hooks leave, forget", "skip rop/db leave"]);
    assert_eq!(world.ran("forget") + world.ran("move-data db-3"), 0);

    world.app.failing.clear();
    world.policy.skips = vec![format!("{uid}/leave"), format!("{uid}/forget")];
    world.settle();
    assert_eq!(world.ran("forget"), 0);
    assert_eq!(world.removed, [3]);
}

#[test]
fn a_pod_that_went_while_no_operator_ran_is_noticed() {
    let mut world = five();
    world.scale(4);
    world.vanish(4);
    world.settle().says("ScaleDownIncomplete", &["db-4", "move-data, leave, forget"]);
    world.scale(5);
    world.recreate(4, Ready);
    world.settle().says("UpToDate", &[]);
}

#[test]
fn a_slot_that_never_had_a_pod_is_no_member() {
    let mut world = five();
    world.scale(7);
    world.settle();
    world.scale(5);
    world.settle().says("UpToDate", &[]);
}

#[test]
fn a_scale_to_zero_and_a_deletion_hold_nothing() {
    let changes: [fn(&mut World); 3] =
        [|world| world.scale(0), |world| world.set().deleting = true, |world| world.policy.deleting = true];
    for change in changes {
        let mut world = five();
        world.scale(4);
        change(&mut world);
        world.attempt(Attempt::Delete, 4).unwrap();
        world.settle();
        assert_eq!(world.acts(), ["admit db-4"]);
        assert!(world.policy.status.turns.is_empty());
    }
}

#[test]
fn members_that_do_not_come_back_from_a_stop_stall_the_policy() {
    let mut world = five();
    world.scale(0);
    for ordinal in 0..5 {
        world.vanish(ordinal);
    }
    world.settle().says("UpToDate", &[]);
    world.scale(4);
    for ordinal in 0..4 {
        world.create(ordinal, "b", Ready);
    }
    world.settle().says("ScaleDownIncomplete", &["db-4"]);
    assert_eq!(world.acts(), [""; 0]);
}

#[test]
fn a_set_that_is_deleted_without_its_pods_goes_on_holding_them() {
    let mut world = five();
    world.app.hanging = vec!["leave"];
    world.scale(3);
    world.settle();
    world.set().deleting = true;
    world.set().orphaning = true;
    world.settle();
    world.attempt(Attempt::Delete, 3).unwrap_err();
    world.sets.clear();
    world.settle();
    let verdict = |attempt| admission::judge(&world.snapshot(), attempt, "db-3", None, world.now);
    assert_ne!(verdict(Attempt::DeleteOfAnOrphan), Verdict::Admit);
    // The garbage collector may have the controller's name.
    assert_eq!(verdict(Attempt::Delete), Verdict::Admit);
}

#[test]
fn a_member_that_has_begun_to_leave_counts_against_the_budget_without_a_turn() {
    let mut world = five().with(json!({"covers": ["ScaleDowns", "Drains"]}));
    world.app.hanging = vec!["leave"];
    world.scale(4);
    world.settle();
    world.edit(json!({"paused": true}));
    world.release();
    world.wait(60);
    assert!(!world.drain(1, 130));
    world.settle().says(STALL, &["db-4 has begun to leave", "resume the policy"]);
}

#[test]
fn a_cancel_runs_its_hooks_as_they_were_last_written() {
    let mut world = five();
    world.app.failing = vec!["leave"];
    world.scale(4);
    world.settle();
    world.edit_steps(json!({"hooks": {"beforeScaleDown": [plain("leave")], "cancelScaleDown": [plain("mended")]}}));
    world.scale(5);
    world.wait(60).says("UpToDate", &[]);
    assert_eq!((world.ran("rejoin db-4"), world.ran("mended db-4")), (0, 1));
}

#[test]
fn a_cancel_that_can_no_longer_run_is_reported() {
    let mut world = five();
    world.app.failing = vec!["leave"];
    world.scale(4);
    world.settle();
    world.edit(json!({"covers": ["Drains"]}));
    world.vanish(4);
    world.wait(60);
    let is_reported =
        |milestone: &Milestone| matches!(milestone, Milestone::StepPassedOver { step, .. } if step == "rejoin");
    assert!(world.milestones.iter().any(is_reported));
}

#[test]
fn clean_up_for_a_pod_that_went_just_before_its_slot_runs_if_that_comes_back() {
    let hooks =
        json!({"beforePod": [plain("drain")], "afterPod": [always("undrain")], "beforeScaleDown": [plain("leave")]});
    let mut world = World::up_to_date(4).with_steps(json!({"covers": ["ScaleDowns"], "hooks": hooks}));
    world.pod(3).restart = Some(Restart::WholeTurn);
    world.settle();
    world.scale(3);
    world.vanish(3);
    world.settle().says("ScaleDownIncomplete", &["db-3"]);
    world.scale(4);
    world.recreate(3, Ready);
    world.settle().says("UpToDate", &[]);
    assert_eq!(world.ran("undrain db-3"), 1);
}

#[test]
fn a_set_that_deletes_its_claims_is_not_covered() {
    let mut world = five();
    world.set().deletes_claims_when_scaled = true;
    world.scale(4);
    world.settle().says("InvalidSpec", &["whenScaled: Delete"]);
    world.attempt(Attempt::Delete, 4).unwrap();
}

#[test]
fn a_scale_down_goes_before_a_rollout_and_its_pods_are_not_updated() {
    let mut world = five();
    world.template("c");
    world.scale(4);
    world.settle();
    world.vanish(4);
    assert_eq!(world.roll(), [[3], [2], [1], [0]]);
    world.settle().says("UpToDate", &[]);
}

#[test]
fn a_controller_that_has_yet_to_see_the_cancel_does_not_get_the_pod() {
    let mut world = five();
    world.scale(4);
    world.attempt(Attempt::Delete, 4).unwrap_err();
    world.set().replicas = 5;
    world.set().generation += 1;
    world.attempt(Attempt::Delete, 4).unwrap_err();
    world.turn(4, Crashing);
    world.attempt(Attempt::Delete, 4).unwrap();
}

#[test]
fn a_slot_that_comes_back_is_a_member_before_it_has_a_pod_again() {
    let mut world = five();
    world.scale(4);
    world.vanish(4);
    world.settle();
    world.scale(5);
    world.settle();
    world.scale(4);
    world.settle().says("ScaleDownIncomplete", &["db-4"]);
}

#[test]
fn a_cancel_that_has_not_run_outlasts_another_loss_of_the_slot() {
    for replicas in [4, 0] {
        let mut world = five();
        world.scale(4);
        world.settle();
        world.app.failing = vec!["rejoin"];
        world.scale(5);
        world.vanish(4);
        world.settle();
        world.scale(replicas);
        world.wait(700);
        world.log();
        world.app.failing.clear();
        world.scale(5);
        world.recreate(4, Ready);
        world.settle().says("UpToDate", &[]);
        assert_eq!(world.acts(), ["rejoin db-4"], "{replicas}");
    }
}

#[test]
fn a_member_is_not_forgotten_while_a_new_set_has_yet_to_adopt_its_pod() {
    let mut world = five();
    world.app.hanging = vec!["leave"];
    world.scale(4);
    world.settle();
    world.turn(1, Unready);
    world.release();
    world.wait(120);
    world.set().uid = "another-uid".into();
    world.set().observed_generation = 0;
    world.settle();
    assert_eq!(world.ran("forget"), 0);
}

#[test]
fn an_unpaid_cancel_is_kept_although_its_hook_was_edited_away() {
    let mut world = five();
    world.scale(4);
    world.settle();
    world.app.failing = vec!["rejoin"];
    world.scale(5);
    world.vanish(4);
    world.settle();
    world.edit_steps(json!({"hooks": {"beforeScaleDown": [plain("leave")]}}));
    world.scale(4);
    world.settle();
    world.log();
    world.app.failing.clear();
    world.scale(5);
    world.recreate(4, Ready);
    world.settle().says("UpToDate", &[]);
    assert_eq!(world.acts(), ["rejoin db-4"]);
}

#[test]
fn a_pod_whose_hooks_are_through_is_still_held_to_the_budget() {
    let mut world = five();
    world.evictions_fail = true;
    world.scale(4);
    world.settle();
    world.turn(1, Unready);
    assert!(world.attempt(Attempt::Delete, 4).unwrap_err().contains("would exceed maxUnavailable"));
    world.turn(1, Ready);
    world.attempt(Attempt::Delete, 4).unwrap();
}

#[test]
fn a_member_that_was_taken_back_in_has_not_begun_to_leave_when_its_slot_goes_again() {
    let mut world = five();
    world.app.hanging = vec!["leave", "rejoin"];
    world.scale(4);
    world.settle();
    world.scale(6);
    world.create(5, "b", Ready);
    world.settle();
    world.scale(4);
    world.settle();
    world.release();
    world.wait(60);
    assert_eq!((world.ran("rejoin db-4"), &world.removed[..]), (1, &[5][..]));
}

#[test]
fn a_rollout_that_an_incomplete_scale_down_holds_up_pays_its_clean_up() {
    let hooks = json!({
        "beforeRollout": [plain("silence")],
        "afterRollout": [always("unsilence")],
        "beforeScaleDown": [plain("leave")],
    });
    for first in [Old(Ready), New(Ready)] {
        let world = World::of(&[first, New(Ready), New(Ready), Old(Ready)]);
        let mut world = world.with_steps(json!({"covers": ["ScaleDowns"], "hooks": hooks}));
        world.settle();
        world.edit(json!({"maxUnavailable": 2}));
        world.scale(3);
        world.vanish(3);
        world.wait(1300).says("ScaleDownIncomplete", &["db-3"]);
        assert_eq!(world.acts(), ["silence", "remove db-3", "unsilence"]);
    }
}
