//! Slots that are nodes.

use super::*;

fn agents(nodes: usize) -> World {
    World::daemon_set(&vec![Old(Ready); nodes])
}

#[test]
fn a_daemon_set_rolls_by_node_within_its_budget_and_has_no_status_to_correct() {
    let mut world = agents(5).with(json!({"maxUnavailable": "50%", "order": "Ascending"}));
    assert_eq!(world.waves(), ["db-0 db-1", "db-2 db-3", "db-4"]);
    world.settle().says("UpToDate", &[]);
    assert_eq!(world.corrections, 0);
}

#[test]
fn pods_on_dead_nodes_only_use_up_budget() {
    let contents = [vec![Old(Ready); 180], vec![Old(Unready); 20]].concat();
    let mut world = World::daemon_set(&contents).with(json!({"maxUnavailable": 50}));
    assert_eq!(world.roll().iter().map(Vec::len).collect::<Vec<_>>(), [30; 6]);
    world.wait(600).says("ProgressDeadlineExceeded", &["node-180"]);
}

#[test]
fn pods_that_are_outdated_again_before_they_are_available_are_not_removed_together() {
    let mut world = agents(4);
    world.set().min_ready_seconds = 60;
    (0..4).for_each(|node| world.recreate(node, Ready));
    world.template("c");
    world.wait(60);
    assert_eq!(world.removed, NONE);
    world.wait(1);
    assert_eq!(world.removed, [3]);
}

#[test]
fn a_node_that_joins_uses_up_budget_until_its_pod_is_available() {
    let mut world = agents(2);
    world.set().replicas = 3;
    world.settle().says("PodUnavailable", &["new node"]);
    world.recreate(2, Unready);
    world.settle().says("PodUnavailable", &["node-2"]);
    world.turn(2, Ready);
    assert_eq!(world.waves(), ["db-1", "db-0"]);
}

#[test]
fn a_node_that_leaves_in_its_turn_is_cleaned_up_and_frees_the_budget() {
    let undrain = call("undrain", json!({"always": true, "pods": "Any"}));
    let mut world = agents(2).with_hooks(json!({"beforePod": [plain("drain")], "afterPod": [undrain]}));
    assert_eq!(world.going(), "db-1");
    world.vanish(1);
    world.wait(60).says("Replacing", &["node-1"]);
    world.set().replicas = 1;
    world.wait(9).says("Replacing", &["node-1"]);
    world.wait(1);
    assert_eq!(world.ran("undrain"), 1);
    assert_eq!(world.waves(), ["db-0"]);
    world.settle().says("UpToDate", &[]);
}

#[test]
fn another_node_that_leaves_does_not_free_the_slot_of_a_turn() {
    let mut world = agents(3);
    assert_eq!(world.going(), "db-2");
    world.vanish(2);
    world.vanish(0);
    world.set().replicas = 2;
    world.wait(60).says("Replacing", &["node-2"]);
    assert_eq!(world.removed, [2]);
}

#[test]
fn zones_and_checkpoints_apply_and_a_partition_is_refused() {
    let world = agents(4).zoned(&["x", "y", "x", "y"]).with(json!({"maxUnavailable": 4}));
    let mut world = world.with_checkpoint(json!({"name": "look", "after": "EachZone", "approval": true}));
    assert_eq!(world.waves(), ["db-0 db-2"]);
    world.approve("1/look");
    assert_eq!(world.waves(), ["db-1 db-3"]);
    agents(2).with(json!({"partition": 1})).is_invalid("no partition");
}

#[test]
fn the_leader_waits_for_an_empty_slot_that_may_be_another_node_than_its_turn_has_on_record() {
    let mut world = World::store_of(Shape::DaemonSet, &[Old(Ready), New(Ready), New(Ready)]).with_hooks(json!({}));
    world.edit(json!({"maxUnavailable": 2}));
    assert_eq!(world.going(), "db-0");
    world.vanish(0);
    world.vanish(2);
    world.set().replicas = 2;
    world.create(1, "a", Ready);
    world.elect(1);
    world.wait(5).says("Replacing", &["node-0"]);
    assert_eq!(world.removed, [0]);
}
