//! `[drained-pods-stay-ours]`: a pod that our hooks have made unready is not left that way.

use super::*;

/// The hook `drain` has made db-2 unready, and `flush` has yet to answer.
fn left_unready(shape: Shape) -> World {
    let hooks = json!({"beforePod": [plain("drain"), plain("flush")], "afterPod": [always("undrain")]});
    let mut world = World::shaped(shape, &[Old(Ready); 3]).with_hooks(hooks);
    world.app.hanging = vec!["flush"];
    world.settle();
    world.turn(2, Unready);
    world.wait(5);
    world
}

#[test]
fn a_pod_that_our_hook_made_unready_is_replaced_whatever_has_come_between() {
    type Interruption = (&'static str, fn(&mut World), fn(&mut World));
    let interruptions: [Interruption; 5] = [
        ("pause", |world| world.edit(json!({"paused": true})), |world| world.edit(json!({"paused": false}))),
        ("mode", |world| world.edit(json!({"mode": "Observe"})), |world| world.edit(json!({"mode": "Manage"}))),
        ("revert", |world| world.template("a"), |_| ()),
        ("template", |world| world.template("c"), |_| ()),
        ("edit", |world| world.edit_steps(json!({"hooks": {"beforePod": [plain("other")]}})), |_| ()),
    ];
    for shape in SHAPES {
        for (name, begin, end) in interruptions {
            let mut world = left_unready(shape);
            begin(&mut world);
            world.settle();
            world.release();
            world.wait(20);
            world.restart_operator();
            world.wait(300);
            end(&mut world);
            world.wait(60);
            assert_eq!(world.removed, [2], "{shape:?} {name}");
        }
    }
}

#[test]
fn the_status_says_why_a_pod_that_is_not_outdated_goes() {
    let mut world = left_unready(Shape::Parallel);
    world.template("a");
    world.release();
    world.wait(60).says("Replacing", &["db-2 (left unready by its hooks)"]);
}

#[test]
fn a_pod_that_recovers_from_our_hook_after_a_revert_stays() {
    let mut world = left_unready(Shape::Parallel);
    world.template("a");
    world.release();
    world.wait(10);
    world.turn(2, Ready);
    world.wait(300).says("UpToDate", &[]);
    assert_eq!(world.removed, NONE);
}

#[test]
fn a_stopped_pod_that_cannot_take_its_clean_up_is_replaced_and_the_new_one_gets_it() {
    for shape in SHAPES {
        let mut world = left_unready(shape);
        world.app.failing = vec!["undrain"];
        world.edit(json!({"paused": true}));
        world.release();
        world.wait(60);
        world.edit(json!({"paused": false}));
        world.wait(20);
        assert_eq!(world.removed, [2], "{shape:?}");
        world.app.failing.clear();
        world.log();
        world.recreate(2, Ready);
        world.settle();
        assert_eq!(world.sequence(&["undrain", "drain"]), ["undrain", "drain"], "{shape:?}");
    }
}

#[test]
fn the_only_pod_is_replaced_although_the_clean_up_of_the_rollout_needs_it() {
    let before = [plain("drain"), plain("flush")];
    let hooks = json!({"beforeRollout": [plain("freeze")], "beforePod": before, "afterRollout": [always("thaw")]});
    let mut world = World::outdated(1).with_hooks(hooks);
    world.app.hanging = vec!["flush"];
    world.settle();
    world.turn(0, Unready);
    world.app.failing = vec!["thaw"];
    world.edit(json!({"paused": true}));
    world.release();
    world.wait(60);
    world.edit(json!({"paused": false}));
    world.wait(20);
    assert_eq!(world.removed, [0]);
}

#[test]
fn a_pod_whose_probe_notices_the_drain_only_after_a_revert_is_replaced() {
    let mut world = World::outdated(2).with_hooks(json!({"beforePod": [plain("drain"), plain("flush")]}));
    world.app.hanging = vec!["flush"];
    world.settle();
    world.template("a");
    world.release();
    world.wait(5).says("UpToDate", &[]);
    world.turn(1, Unready);
    world.wait(60);
    assert_eq!(world.removed, [1]);
}

#[test]
fn a_hook_for_a_role_runs_again_once_it_has_been_undone() {
    let before = [call("fence", json!({"whenRole": "leader"})), plain("flush")];
    let hooks = json!({"beforePod": before, "afterPod": [always("unfence")]});
    let mut world = World::last_of_store(Shape::Parallel).with_hooks(hooks);
    world.app.hanging = vec!["flush"];
    world.settle();
    world.turn(0, Unready);
    world.edit(json!({"paused": true}));
    world.release();
    world.wait(5);
    world.edit(json!({"paused": false}));
    world.wait(5);
    assert_eq!(world.sequence(&["fence", "unfence", "remove"]), ["fence", "unfence", "fence", "remove"]);
}

#[test]
fn a_pod_whose_only_container_our_hook_has_stopped_is_replaced_after_a_revert() {
    for shape in SHAPES {
        let mut world = left_unready(shape);
        world.turn(2, Crashing);
        world.app.failing = vec!["undrain"];
        world.template("a");
        world.release();
        world.wait(120);
        assert_eq!(world.removed, [2], "{shape:?}");
    }
}

/// The turn of db-2 fails at `flush`, and so does its clean-up.
fn failing_twice() -> World {
    let hooks = json!({
        "beforeRollout": [plain("silence")],
        "beforePod": [plain("drain"), plain("flush")],
        "afterPod": [always("undrain")],
        "afterRollout": [always("unsilence")],
    });
    let mut world = World::outdated(3).with_hooks(hooks);
    world.app.failing = vec!["flush", "undrain"];
    world.settle();
    world
}

#[test]
fn the_clean_up_of_the_rollout_waits_for_that_of_a_pod_which_may_yet_take_it() {
    let mut world = failing_twice();
    world.wait(700).says("HookFailed", &["flush"]);
    assert!(world.ran("undrain db-2") > 0);
    assert_eq!(world.ran("unsilence"), 0);
}

#[test]
fn the_rollout_is_cleaned_up_while_a_stopped_pod_fails_both_its_hook_and_its_clean_up() {
    let mut world = failing_twice();
    world.turn(2, Unready);
    world.template("a");
    world.wait(700).says("HookFailed", &["flush"]);
    assert_eq!(world.ran("unsilence"), 1);
}

#[test]
fn a_stopped_pod_that_recovers_in_its_turn_must_pass_the_gates_after_all() {
    for shape in SHAPES {
        let hooks = json!({"beforePod": [plain("drain"), plain("flush")]});
        let mut world = World::shaped(shape, &[Old(Ready); 3]);
        world.edit_steps(json!({"gates": [plain("whole")], "hooks": hooks}));
        world.app.failing = vec!["flush"];
        world.settle();
        world.turn(2, Unready);
        world.app.failing.push("whole");
        assert!(world.wait(700).status.turns[0].is_preparing(&world.pod(2).uid), "{shape:?}");
        world.turn(2, Ready);
        world.restart_operator();
        world.app.failing = vec!["whole"];
        world.wait(60);
        assert_eq!(world.removed, NONE, "{shape:?}");
        world.app.failing.clear();
        world.finishes();
    }
}
