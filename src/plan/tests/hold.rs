//! `[held-pods-stay]`, for the annotation `ondelete.dev/hold`.

use super::*;

#[test]
fn a_held_pod_is_left_out_for_as_long_as_it_takes() {
    let mut world = World::outdated(3);
    world.pod(1).hold = Some(Hold::Asked);
    assert_eq!(world.roll(), [[2], [0]]);
    let plan = world.wait(86_400);
    plan.says("PodHeld", &["holds back db-1", "kubectl annotate pod db-1 -n shop ondelete.dev/hold-"]);
    assert!(plan.status.holds(RECONCILING));
    assert_eq!(world.corrections, 0);
    world.pod(1).hold = None;
    assert_eq!(world.roll(), [[1]]);
    world.plan().says("UpToDate", &[]);
}

#[test]
fn a_hold_on_an_updated_pod_changes_nothing() {
    let mut world = World::up_to_date(2);
    world.pod(0).hold = Some(Hold::Asked);
    world.settle().says("UpToDate", &[]);
}

#[test]
fn a_hold_keeps_a_broken_pod_and_outranks_a_restart() {
    let mut world = World::of(&[Old(Crashing), New(Ready)]).with(json!({"maxUnavailable": 2}));
    world.pod(0).hold = Some(Hold::Asked);
    world.pod(1).hold = Some(Hold::Asked);
    world.restart_without_gates(1);
    world.wait(300);
    assert_eq!(world.removed, NONE);
}

#[test]
fn a_held_pod_that_is_down_counts_against_the_budget() {
    let mut world = World::of(&[Old(Unready), Old(Ready)]);
    world.pod(0).hold = Some(Hold::Asked);
    world.settle().says("PodUnavailable", &["removing db-1 would exceed"]);
}

#[test]
fn an_unknown_value_holds() {
    let mut world = World::outdated(1);
    world.pod(0).hold = Hold::parse("no");
    world.wait(60).says("PodHeld", &[r#"db-0 has ondelete.dev/hold: "no""#, r#""true" and "false""#]);
    assert_eq!(world.removed, NONE);
}

#[test]
fn a_hold_in_mid_turn_pays_all_clean_up() {
    let mut world = World::outdated(1).with_every_step();
    world.app.hanging = vec!["drain"];
    world.settle();
    world.log();
    world.pod(0).hold = Some(Hold::Asked);
    world.release();
    world.settle().says("PodHeld", &[]);
    assert_eq!(world.log(), ["join db-0", "thaw"]);
    assert!(!world.policy.has_finalizer());
}

#[test]
fn a_removal_on_record_is_not_sent_for_a_pod_that_is_held_since() {
    let mut world = World::outdated(1);
    world.crash_before_a_removal();
    world.pod(0).hold = Some(Hold::Asked);
    world.wait(60).says("PodHeld", &[]);
    assert_eq!(world.removed, NONE);
}

#[test]
fn a_hold_ends_the_stall_of_the_pod_whose_hook_fails() {
    let mut world = World::outdated(1).with_hooks(json!({"beforePod": [plain("drain")]}));
    world.app.failing = vec!["drain"];
    world.wait(601).says("HookFailed", &[]);
    world.pod(0).hold = Some(Hold::Asked);
    world.settle().says("PodHeld", &[]);
}
