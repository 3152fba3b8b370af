//! `[order-by-role]`: who goes when.

use super::*;

fn led_by(leader: &'static str, world: World) -> World {
    let mut world = world.with_steps(json!({"roles": [role("standby"), role("leader")]}));
    world.app.roles = vec![(leader, "leader")];
    world
}

#[test]
fn pods_with_no_role_go_first_and_each_role_waits_for_those_before_it() {
    let mut world = led_by("db-3", World::outdated(4).with(json!({"maxUnavailable": 4})));
    world.app.roles.push(("db-1", "standby"));
    assert_eq!(world.roll(), [vec![0, 2], vec![1], vec![3]]);
}

#[test]
fn roles_are_read_afresh_before_each_turn() {
    let mut world = led_by("db-0", World::outdated(3));
    world.settle();
    world.app.roles = vec![("db-1", "leader")];
    world.roll();
    assert_eq!(world.removed, [2, 0, 1]);
}

#[test]
fn a_role_that_moves_while_a_gate_fails_changes_who_goes() {
    let mut world = led_by("db-0", World::outdated(3)).with_steps(json!({"gates": [plain("whole")]}));
    world.app.failing = vec!["whole"];
    world.wait(60).says("GateFailed", &["db-2"]);
    world.app.failing = vec![];
    world.app.roles = vec![("db-2", "leader")];
    world.wait(10);
    assert_eq!(world.removed, [1]);
}

#[test]
fn a_ready_pod_with_no_clear_role_holds_the_rollout_until_it_answers() {
    let mut world = led_by("db-1", World::outdated(3));
    world.app.failing = vec!["db-0"];
    world.settle().says("RoleUnknown", &["db-0", "status 500"]);
    world.wait(600).says("ProgressDeadlineExceeded", &["the role of db-0 is unclear"]);
    assert_eq!(world.removed, NONE);
    world.app.failing.clear();
    world.wait(10).says("Replacing", &["db-2"]);
}

#[test]
fn pods_that_the_partition_holds_do_not_keep_the_leader_waiting() {
    let mut world = led_by("db-2", World::outdated(3).with(json!({"partition": 1})));
    assert_eq!(world.roll(), [[1], [2]]);
    world.settle().says("Partitioned", &[]);
}

#[test]
fn a_replica_in_a_long_recovery_is_left_alone_and_the_leader_waits_for_it() {
    let world = World::of(&[Old(Ready), Old(Unready), New(Ready)]).with(json!({"maxUnavailable": 2}));
    let mut world = led_by("db-0", world);
    world.wait(500).says("PodUnavailable", &["the turn of db-0 has not come", "db-1"]);
    assert_eq!(world.removed, NONE);
    world.turn(1, Ready);
    assert_eq!(world.roll(), [[1], [0]]);
}

#[test]
fn the_leader_goes_last_and_only_its_turn_has_the_hooks_of_its_role() {
    let of_the_leader = |name| call(name, json!({"whenRole": "leader"}));
    let mut world = led_by("db-1", World::outdated(3)).with_hooks(json!({"afterPod": [of_the_leader("announce")]}));
    assert_eq!(world.roll(), [[2], [0], [1]]);
    assert_eq!(world.log(), ["remove db-2", "remove db-0", "remove db-1", "announce db-1", "correct"]);
}

#[test]
fn a_pod_that_gains_a_role_during_its_hooks_keeps_its_life() {
    let hooks = json!({"beforePod": [plain("drain")], "afterPod": [always("undrain")]});
    let mut world = led_by("db-0", World::outdated(2)).with_hooks(hooks);
    world.app.hanging = vec!["drain"];
    world.settle();
    world.app.roles = vec![("db-1", "leader")];
    world.release();
    world.settle();
    assert_eq!(
        world.log(),
        ["dry run db-1", "drain db-1", "undrain db-1", "dry run db-0", "drain db-0", "remove db-0"]
    );
}
