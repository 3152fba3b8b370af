//! `[evidence-is-fresh]`: no pod goes on an old answer.

use super::*;

#[test]
fn a_retry_of_an_eviction_asks_the_gates_again() {
    for shape in SHAPES {
        for hooks in [json!({}), json!({"beforePod": [plain("flush")]})] {
            let mut world = World::store_of(shape, &[Old(Ready); 3]).with_hooks(hooks);
            world.evictions_fail = true;
            world.wait(20);
            world.app.failing = vec!["whole"];
            world.wait(25);
            world.evictions_fail = false;
            world.wait(120).says("GateFailed", &[]);
            assert_eq!(world.removed, NONE, "{shape:?}");
        }
    }
}

#[test]
fn a_pod_that_is_elected_while_its_eviction_fails_goes_last() {
    for shape in SHAPES {
        let mut world = World::store_of(shape, &[Old(Ready); 3]);
        world.evictions_fail = true;
        world.wait(45);
        world.elect(2);
        world.evictions_fail = false;
        world.finishes();
        assert_eq!((world.step_downs(), world.removed), (1, vec![1, 0, 2]), "{shape:?}");
    }
}

#[test]
fn two_turns_do_not_spend_one_spare_member() {
    for shape in SHAPES {
        let hooks = json!({"beforePod": [call("flush", json!({"delay": "2s"}))]});
        let steps = json!({"maxUnavailable": 2, "gates": [plain("one-can-be-spared")], "hooks": hooks});
        let mut world = World::shaped(shape, &[Old(Ready); 5]).with_steps(steps);
        world.wait(60);
        assert_eq!(world.sequence(&["one-can-be-spared", "remove"]), ["one-can-be-spared", "remove"], "{shape:?}");
        let mut has_another_spare = world.clone();
        world.vanish(4);
        world.app.failing = vec!["one-can-be-spared"];
        world.wait(60);
        assert_eq!(world.removed, [4], "{shape:?}");
        has_another_spare.vanish(4);
        has_another_spare.wait(60);
        assert_eq!(has_another_spare.removed, [4, 3], "{shape:?}");
    }
}

#[test]
fn only_a_gate_with_recheck_is_asked_after_the_before_hooks() {
    for (recheck, removed) in [(true, vec![]), (false, vec![1])] {
        let gates = [call("whole", json!({"recheck": recheck}))];
        let mut world =
            World::outdated(2).with_steps(json!({"gates": gates, "hooks": {"beforePod": [plain("drain")]}}));
        world.app.hanging = vec!["drain"];
        world.settle();
        world.app.failing = vec!["whole"];
        world.release();
        world.wait(120);
        assert_eq!(world.removed, removed);
    }
}

#[test]
fn an_answer_is_as_old_as_its_question() {
    let mut world = World::outdated(2).with_steps(json!({"gates": [plain("whole")]}));
    world.app.slowness = seconds(8);
    world.settle();
    // A slow answer counts only once it has confirmed the one before.
    assert_eq!(world.sequence(&["whole", "remove"]), ["whole", "whole", "remove"]);
}

#[test]
fn a_turn_that_has_waited_with_no_hook_run_asks_its_gates_again() {
    let mut world = World::store_of(Shape::Parallel, &[Old(Ready); 3]);
    while world.policy.status.turns.is_empty() {
        world.step();
    }
    world.turn(1, Unready);
    world.wait(10);
    world.turn(1, Ready);
    world.app.failing = vec!["whole"];
    world.wait(60).says("GateFailed", &[]);
    assert_eq!(world.removed, NONE);
}

#[test]
fn a_role_that_was_read_without_the_gates_does_not_stand_for_them_once_they_are_old() {
    for shape in SHAPES {
        let mut world = World::store_of(shape, &[Old(Ready); 3]);
        while world.policy.status.turns.is_empty() {
            world.step();
        }
        world.turn(1, Unready);
        world.wait(4);
        world.turn(1, Ready);
        while !world.observations.results.keys().any(|key| key.starts_with("last/")) {
            world.step();
        }
        world.app.failing = vec!["whole"];
        world.pass(4);
        world.wait(60);
        assert_eq!(world.removed, NONE, "{shape:?}");
    }
}

#[test]
fn a_hook_that_was_skipped_does_not_excuse_the_gates_of_a_turn_that_has_waited() {
    let mut world =
        World::store_of(Shape::Parallel, &[Old(Ready); 3]).with_hooks(json!({"beforePod": [plain("drain")]}));
    while world.policy.status.turns.is_empty() {
        world.step();
    }
    world.policy.skips = vec!["1/drain".into()];
    world.turn(1, Unready);
    world.wait(10);
    world.turn(1, Ready);
    world.app.failing = vec!["whole"];
    world.wait(60).says("GateFailed", &[]);
    assert_eq!(world.removed, NONE);
}

#[test]
fn the_gates_are_asked_again_if_another_pod_goes_down_as_the_turn_opens() {
    let mut world = World::store_of(Shape::Parallel, &[Old(Ready), New(Ready), New(Ready), New(Ready), Old(Ready)]);
    world.edit(json!({"maxUnavailable": 2}));
    while world.policy.status.turns.is_empty() {
        world.step();
    }
    world.vanish(2);
    world.app.failing = vec!["whole"];
    world.wait(60);
    assert_eq!(world.removed, NONE);
}
