//! `[unready-pods]` and `[no-failing-revision]`: a pod that is not Ready may be serving, or recovering.

use super::*;

#[test]
fn crashing_exporters_do_not_take_a_store_past_its_gate() {
    for shape in SHAPES {
        let mut world = World::store_of(shape, &[Old(SidecarCrashing); 3]);
        world.app.failing = vec!["whole"];
        world.wait(300).says("GateFailed", &["whole"]);
        assert_eq!((world.step_downs(), world.removed), (0, vec![]), "{shape:?}");
    }
}

#[test]
fn with_crashing_exporters_the_followers_go_first_and_the_leader_hands_over() {
    for shape in [Shape::Parallel, Shape::DaemonSet, Shape::Selector] {
        let mut world = World::store_of(shape, &[Old(SidecarCrashing); 3]);
        assert_eq!(world.roll(), [[2], [1], [0]], "{shape:?}");
        assert_eq!(world.sequence(&["remove", "hand-over"]), ["remove", "remove", "hand-over", "remove"]);
    }
}

#[test]
fn under_ordered_ready_impaired_pods_go_lowest_first_and_each_leader_hands_over() {
    let mut world = World::store_of(Shape::OrderedReady, &[Old(SidecarCrashing); 3]);
    assert_eq!(world.going(), "db-0");
    world.app.successor = Some("db-0");
    assert_eq!(world.roll(), [[0], [1], [2]]);
    assert_eq!(["db-0 steps down", "db-1 steps down"].map(|entry| world.ran(entry)), [1, 1]);
}

#[test]
fn an_impaired_pod_waits_until_a_dead_one_is_back() {
    for shape in SHAPES {
        // An OrderedReady set creates no pod above the impaired one, so there a budget of two lets that go.
        for budget in if shape == Shape::OrderedReady { 1..=1 } else { 1..=2 } {
            let mut world = World::store_of(shape, &[Old(SidecarCrashing), Old(Crashing), Old(Ready)]);
            world.edit(json!({"maxUnavailable": budget}));
            world.wait(120);
            world.recreate(1, Unready);
            world.wait(120);
            assert_eq!(world.removed, [1], "{shape:?} {budget}");
            world.turn(1, Ready);
            world.settle();
            assert_eq!(world.removed[..2], [1, 0], "{shape:?} {budget}");
        }
    }
}

#[test]
fn one_exit_of_a_sidecar_does_not_condemn_a_pod_that_has_long_been_recovering() {
    for shape in SHAPES {
        let mut world = World::shaped(shape, &[Old(Unready), Old(Ready), Old(Ready)]);
        world.wait(3600);
        let exited = ContainerState::Exited { at: Some(world.now), loops: false };
        world.pod(0).containers.as_mut().unwrap().all[1] = Container::regular("exporter", Some(exited));
        world.wait(10);
        world.turn(0, Unready);
        world.wait(3600);
        assert_eq!(world.removed, NONE, "{shape:?}");
    }
}

#[test]
fn a_sidecar_that_crashes_for_long_does_not_condemn_a_database_that_is_recovering() {
    let mut world = World::of(&[Old(SidecarCrashing), Old(Ready)]);
    world.pod(0).containers.as_mut().unwrap().all[0] = Container::regular("db", Some(ContainerState::Running));
    world.wait(3600);
    assert_eq!(world.removed, NONE);
}

#[test]
fn a_pod_whose_first_container_crashes_keeps_its_steps_while_it_claims_a_role() {
    let mut world = World::last_of_store(Shape::Parallel);
    world.turn(0, SidecarCrashing);
    world.set().containers = ["exporter".into(), "db".into()].into();
    world.app.failing = vec!["whole"];
    world.wait(120).says("GateFailed", &[]);
    world.app.failing.clear();
    world.wait(20);
    assert_eq!((world.step_downs(), world.removed), (1, vec![0]));
}

#[test]
fn a_pod_that_is_starting_is_not_fed_to_a_failing_revision() {
    for shape in SHAPES {
        for state in [Creating, PullFailing, Unschedulable, SidecarCrashing] {
            let mut world = World::shaped(shape, &[Old(Ready); 3]).with(json!({"maxUnavailable": 1}));
            world.settle();
            world.recreate(2, Crashing);
            world.wait(700);
            world.turn(1, state);
            world.edit(json!({"maxUnavailable": 3}));
            world.wait(700).says(STALL, &[world.slot(2), CRASH]);
            assert_eq!(world.removed, [2], "{shape:?} {state:?}");
        }
    }
}

#[test]
fn a_crash_looping_pod_still_goes_to_a_failing_revision() {
    let mut world = World::of(&[Old(Ready), Old(Crashing), New(Crashing)]);
    world.settle();
    assert_eq!(world.removed, [1]);
}

#[test]
fn a_pod_that_has_long_been_unready_gets_its_time_after_a_reboot() {
    for state in [Unready, SidecarCrashing] {
        let mut world = World::store_of(Shape::Parallel, &[Old(state), Old(Ready), Old(Ready)]);
        world.app.failing = vec!["whole"];
        world.wait(300);
        world.turn(0, Creating);
        world.wait(29);
        assert_eq!(world.removed, NONE, "{state:?}");
        world.wait(2);
        assert_eq!(world.removed, [0], "{state:?}");
    }
}

#[test]
fn a_role_that_an_unready_pod_has_claimed_outlasts_an_unclear_answer() {
    let mut world = World::store_of(Shape::Parallel, &[Old(Unready), New(Ready), New(Ready)]);
    world.edit(json!({"replaceUnready": true}));
    world.app.failing = vec!["whole"];
    world.wait(60).says("GateFailed", &[]);
    world.app.failing.push("db-0");
    world.wait(30);
    assert_eq!(world.removed, NONE);
    world.wait(30);
    assert_eq!(world.removed, [0]);
}

#[test]
fn a_new_process_does_not_take_a_moment_of_a_crash_loop_for_available() {
    for (others, corrections, removed) in [(Old(Ready), 0, vec![1]), (New(Ready), 1, vec![])] {
        let mut world = World::of(&[New(Ready), others]);
        world.pod(0).restarted_at = Some(world.now);
        world.wait(9).says("PodUnavailable", &["db-0 has a container that keeps restarting"]);
        assert_eq!((world.corrections, &world.removed), (0, &vec![]));
        world.wait(1);
        assert_eq!((world.corrections, world.removed), (corrections, removed));
    }
}

#[test]
fn one_unclear_answer_to_a_new_process_does_not_cost_a_leader_its_steps() {
    for (unclear_for, removed) in [(5, vec![]), (20, vec![0])] {
        let mut world = World::store_of(Shape::Parallel, &[Old(Unready), New(Ready), New(Ready)]);
        world.edit(json!({"replaceUnready": true}));
        world.app.failing = vec!["whole"];
        world.wait(60).says("GateFailed", &[]);
        world.restart_operator();
        world.app.failing.push("db-0");
        world.wait(unclear_for);
        world.app.failing.pop();
        world.wait(60);
        assert_eq!(world.removed, removed);
    }
}
