//! `[hand-overs-are-confirmed]`: a leader goes only once another pod leads.

use super::*;

fn with_until() -> serde_json::Value {
    call("hand-over", json!({"whenRole": "leader", "until": {"http": {"port": 80}}}))
}

#[test]
fn a_leader_that_has_stepped_down_stays_until_another_is_elected() {
    for shape in SHAPES {
        for hook in [hand_over(), with_until()] {
            let mut world = World::last_of_store(shape).with_hooks(json!({"beforePod": [hook]}));
            world.app.successor = None;
            world.wait(100).says("HookRunning", &["hand-over"]);
            world.restart_operator();
            world.wait(2000).says("HookFailed", &["hand-over"]);
            assert_eq!((world.step_downs(), &world.removed), (1, &vec![]), "{shape:?}");
            world.elect(2);
            world.wait(30);
            assert_eq!((world.step_downs(), world.removed), (1, vec![0]), "{shape:?}");
        }
    }
}

#[test]
fn a_pause_does_not_confirm_a_hand_over() {
    let mut world = World::last_of_store(Shape::Parallel);
    world.app.successor = None;
    world.wait(10);
    world.edit(json!({"paused": true}));
    world.wait(60);
    world.edit(json!({"paused": false}));
    world.wait(60);
    assert_eq!(world.removed, NONE);
}

#[test]
fn a_leader_that_is_elected_again_during_a_later_hook_hands_over_again() {
    for shape in SHAPES {
        for (hook, later) in [hand_over(), with_until()].into_iter().zip(both_kinds("flush")) {
            let mut world = World::last_of_store(shape).with_hooks(json!({"beforePod": [hook, later]}));
            world.app.hanging = vec!["flush"];
            world.settle();
            world.elect(0);
            world.release();
            world.wait(5);
            assert_eq!((world.step_downs(), world.removed), (2, vec![0]), "{shape:?}");
        }
    }
}

#[test]
fn a_follower_that_is_elected_during_its_hooks_goes_last() {
    let mut world = World::store_of(Shape::Parallel, &[Old(Ready); 3]);
    world.edit_steps(json!({"hooks": {"beforePod": [hand_over(), plain("flush")]}}));
    world.app.hanging = vec!["flush"];
    world.settle();
    world.elect(2);
    world.release();
    assert_eq!(world.roll(), [[1], [0], [2]]);
    assert_eq!(world.ran("db-2 steps down"), 1);
}

#[test]
fn the_only_member_goes_without_a_hand_over() {
    for shape in SHAPES {
        let mut world = World::store_of(shape, &[Old(Ready)]);
        assert_eq!(world.roll(), [[0]], "{shape:?}");
        assert_eq!(world.step_downs(), 0);
        world.settle().says("UpToDate", &[]);
    }
}

#[test]
fn the_only_member_that_regains_its_role_runs_that_roles_hooks_but_no_hand_over() {
    for shape in SHAPES {
        let checkpoint = call("checkpoint", json!({"whenRole": "leader"}));
        let hooks = json!({"beforePod": [plain("drain"), checkpoint, hand_over(), plain("flush")]});
        let mut world = World::store_of(shape, &[Old(Ready)]).with_hooks(hooks);
        world.app.hanging = vec!["drain"];
        world.settle();
        world.app.roles.clear();
        world.release();
        world.app.hanging = vec!["flush"];
        world.settle();
        world.elect(0);
        world.release();
        world.wait(5);
        let expected = ["drain", "flush", "checkpoint", "remove"];
        assert_eq!(world.sequence(&expected), expected, "{shape:?}");
        assert_eq!(world.step_downs(), 0, "{shape:?}");
    }
}

#[test]
fn a_hook_that_does_not_apply_is_never_on_record() {
    let mut world = World::store_of(Shape::Parallel, &[Old(Ready); 3]);
    let turn = world.settle().status.turns.remove(0);
    assert_eq!((&turn.hooks.done, &turn.hooks.started), (&vec![], &vec![]));
    assert_eq!(hooks_passed_by(world.snapshot().spec(), &turn), ["hand-over"]);
}

#[test]
fn a_leader_that_dies_in_its_hand_over_goes_as_broken() {
    let mut world = World::last_of_store(Shape::Parallel);
    world.app.successor = None;
    world.restart(0);
    world.settle();
    world.turn(0, HalfCrashing);
    world.wait(700);
    assert_eq!(world.removed, [0]);
}

#[test]
fn a_turn_that_cannot_read_its_role_is_given_up_and_cleaned_up() {
    let hooks = json!({"beforePod": [plain("drain"), hand_over()], "afterPod": [always("undrain")]});
    let mut world = World::last_of_store(Shape::Parallel).with_hooks(hooks);
    world.app.hanging = vec!["drain"];
    world.settle();
    world.app.failing = vec!["db-0"];
    world.release();
    world.wait(60).says("RoleUnknown", &["db-0"]);
    assert_eq!(world.sequence(&["drain", "undrain", "remove"]), ["drain", "undrain"]);
}

#[test]
fn a_hand_over_that_was_sent_is_not_passed_over_while_the_other_pods_are_away() {
    for shape in SHAPES {
        let mut world = World::last_of_store(shape);
        world.app.successor = None;
        world.wait(10);
        world.vanish(1);
        world.vanish(2);
        world.wait(5);
        world.recreate(1, Ready);
        world.recreate(2, Ready);
        world.wait(60);
        assert_eq!(world.removed, NONE, "{shape:?}");
        world.elect(1);
        world.wait(30);
        assert_eq!(world.removed, [0], "{shape:?}");
    }
}
