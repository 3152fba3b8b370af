//! One zone at a time.

use super::*;

fn spread(zones: &[&str]) -> World {
    World::outdated(zones.len()).zoned(zones).with(json!({"maxUnavailable": "100%"}))
}

#[test]
fn zones_go_by_name_and_a_pod_whose_node_lacks_the_label_goes_alone() {
    assert_eq!(spread(&["y", "x", "", "y", "x", ""]).waves(), ["db-1 db-4", "db-0 db-3", "db-5", "db-2"]);
}

#[test]
fn the_order_is_broken_then_set_then_zone_then_role_then_ordinal() {
    let mut world = World::fleet(&["a", "b"], 4).zoned(&["x", "x", "y", "y"]);
    world.edit_steps(json!({"roles": [role("leader")], "setOrder": ["b"]}));
    world.app.roles = vec![("b-1", "leader")];
    world.at("a").turn(2, Crashing);
    world.wait(31);
    assert_eq!(world.waves(), ["a-2", "b-3", "b-2", "b-0", "b-1", "a-1", "a-0", "a-3"]);
}

#[test]
fn a_zone_that_has_begun_is_finished_although_the_leader_moves_into_it() {
    let mut world = World::outdated(4).zoned(&["x", "x", "y", "y"]).with_steps(json!({"roles": [role("leader")]}));
    assert_eq!(world.going(), "db-1");
    world.app.roles = vec![("db-0", "leader")];
    assert_eq!(world.waves(), ["db-1", "db-0", "db-3", "db-2"]);
}

#[test]
fn a_leader_within_the_partition_does_not_put_its_zone_last() {
    let mut world = spread(&["x", "x", "y"]).with_steps(json!({"roles": [role("leader")], "partition": 1}));
    world.app.roles = vec![("db-0", "leader")];
    assert_eq!(world.waves(), ["db-1", "db-2"]);
}

#[test]
fn a_pod_that_is_down_in_another_zone_or_an_unknown_one_holds_the_rollout() {
    let mut world = spread(&["x", "y"]);
    world.turn(1, Unready);
    world.settle().says("PodUnavailable", &["db-0 waits for zone y", "db-1"]);
    world.vanish(1);
    world.settle().says("PodUnavailable", &["the unknown zone of db-1"]);
    assert_eq!(world.removed, NONE);
}

#[test]
fn a_slot_keeps_its_zone_while_its_replacement_has_no_node() {
    let mut world = spread(&["x", "x", "x", "y"]).with(json!({"maxUnavailable": 2}));
    assert_eq!(world.going(), "db-1 db-2");
    world.recreate(2, Unschedulable);
    world.recreate(1, Ready);
    world.restart_operator();
    assert_eq!(world.waves(), ["db-0"]);
}

#[test]
fn a_failing_gate_holds_the_next_zone_and_never_passes_by_default() {
    let mut world = spread(&["x", "y"]).with_steps(json!({"gates": [call("errors", json!({"each": "Zone"}))]}));
    assert_eq!(world.going(), "db-0");
    world.app.failing = vec!["errors"];
    world.recreate(0, Ready);
    world.settle().says("GateFailed", &["errors holds back db-1"]);
    world.wait(3600).says("ProgressDeadlineExceeded", &["gate errors"]);
    assert_eq!(world.removed, [0]);
}
