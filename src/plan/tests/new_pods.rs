//! Pods that start without a turn.

use super::*;

fn covered(world: World) -> World {
    let mut world = world.with_steps(json!({
        "covers": ["NewPods"],
        "gates": [plain("green")],
        "hooks": {"afterStart": [plain("unseal")], "afterPod": [always("undrain"), plain("warm")]},
    }));
    world.settle();
    world
}

fn restart_container(world: &mut World, ordinal: usize, container: &str) {
    let run = world.now.as_second().to_string();
    let runs = ["db", "exporter"].map(|name| (name, if name == container { run.clone() } else { "0".to_owned() }));
    world.pod(ordinal).runs = Runs::of(runs.into_iter(), None);
}

fn running(mut world: World) -> World {
    for ordinal in 0..world.pods.len() {
        restart_container(&mut world, ordinal, "none");
    }
    covered(world)
}

#[test]
fn a_pod_that_someone_else_replaced_gets_its_hooks_but_no_clean_up() {
    let mut world = running(World::up_to_date(3));
    assert_eq!(world.acts(), [""; 0]);
    world.recreate(1, Unready);
    world.settle().says("PodUnavailable", &["db-1 is a new pod"]);
    assert_eq!(world.acts(), ["unseal db-1"]);
    world.turn(1, Ready);
    world.settle().says("UpToDate", &[]);
    assert_eq!(world.acts(), ["warm db-1"]);
}

#[test]
fn a_restart_of_the_main_container_gets_after_start_again_and_that_of_a_sidecar_nothing() {
    let mut world = running(World::up_to_date(3));
    restart_container(&mut world, 0, "exporter");
    restart_container(&mut world, 1, "db");
    world.restart_operator();
    world.settle().says("UpToDate", &[]);
    assert_eq!(world.acts(), ["unseal db-1"]);
}

#[test]
fn a_pod_that_was_sealed_when_the_policy_opted_in_is_unsealed() {
    let mut world = running(World::of(&[New(Ready), New(Unready), New(Ready)]));
    assert_eq!(world.acts(), ["unseal db-1"]);
}

#[test]
fn no_budget_gate_pause_or_other_turn_holds_the_hooks() {
    let mut world = running(World::outdated(3));
    assert_eq!(world.removed, [2]);
    world.edit(json!({"paused": true}));
    world.app.failing = vec!["green"];
    world.log();
    world.recreate(0, Unready);
    world.recreate(1, Unready);
    world.settle();
    assert_eq!(world.acts(), ["unseal db-0", "unseal db-1"]);
}

#[test]
fn the_replacement_of_a_turn_gets_its_hooks_once_for_each_start() {
    let mut world = running(World::of(&[New(Ready), New(Ready), Old(Ready)]));
    world.recreate(2, Unready);
    restart_container(&mut world, 2, "none");
    world.wait(1);
    restart_container(&mut world, 2, "db");
    world.settle();
    world.turn(2, Ready);
    world.settle().says("UpToDate", &[]);
    assert_eq!(world.acts(), ["remove db-2", "unseal db-2", "unseal db-2", "undrain db-2", "warm db-2", "correct"]);
}

#[test]
fn a_new_pod_counts_against_the_budget_until_its_hooks_have_run() {
    let mut world = running(World::up_to_date(3));
    world.app.hanging = vec!["warm"];
    world.recreate(0, Ready);
    world.pod(2).restart = Some(Restart::WholeTurn);
    world.settle();
    assert_eq!(world.removed, NONE);
    world.release();
    world.settle();
    assert_eq!(world.removed, [2]);
}

#[test]
fn an_outdated_pod_that_recovers_from_a_restart_is_not_taken_for_a_failed_replacement() {
    let mut world = running(World::up_to_date(3));
    world.turn(1, Unready);
    restart_container(&mut world, 1, "db");
    world.template("c");
    world.wait(300);
    assert_eq!(world.acts(), ["unseal db-1"]);
}

#[test]
fn a_revert_reaches_a_new_pod_whose_hook_fails() {
    let mut world = running(World::up_to_date(3));
    world.app.failing = vec!["warm"];
    world.create(0, "bad", Ready);
    world.wait(20);
    assert_eq!(world.removed, [0]);
}

fn with_scale_downs(replicas: usize) -> World {
    let mut world = running(World::up_to_date(replicas));
    let hooks =
        json!({"afterStart": [plain("unseal")], "afterPod": [plain("warm")], "beforeScaleDown": [plain("leave")]});
    world.edit_steps(json!({"covers": ["NewPods", "ScaleDowns"], "gates": [], "hooks": hooks}));
    world.settle().says("UpToDate", &[]);
    world
}

#[test]
fn a_scale_up_whose_hooks_fail_can_be_undone() {
    let mut world = with_scale_downs(3);
    world.app.failing = vec!["warm"];
    world.scale(5);
    world.create(3, "b", Ready);
    world.create(4, "b", Ready);
    world.wait(20);
    world.scale(3);
    for ordinal in [4, 3] {
        world.settle();
        assert!(world.pod(ordinal).terminating);
        world.vanish(ordinal);
    }
    world.settle().says("UpToDate", &[]);
}

#[test]
fn a_member_that_restarts_in_its_decommission_gets_after_start() {
    let mut world = with_scale_downs(4);
    world.app.hanging = vec!["leave"];
    world.scale(3);
    world.wait(1);
    restart_container(&mut world, 3, "db");
    world.wait(5);
    assert_eq!(world.ran("unseal db-3"), 1);
}

#[test]
fn a_member_that_has_left_gets_after_start_only_if_its_slot_comes_back() {
    let mut world = with_scale_downs(4);
    world.evictions_fail = true;
    world.scale(3);
    world.wait(1);
    restart_container(&mut world, 3, "db");
    world.wait(5);
    assert_eq!((world.ran("leave db-3"), world.ran("unseal db-3")), (1, 0));
    world.scale(4);
    world.wait(60).says("UpToDate", &[]);
    assert_eq!(world.ran("unseal db-3"), 1);
}
