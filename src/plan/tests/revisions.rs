//! `[new-revision-new-rollout]`, and the pods of a revision that was given up.

use super::*;

fn approval(name: &str, after: serde_json::Value) -> serde_json::Value {
    json!({"name": name, "after": after, "approval": true})
}

#[test]
fn a_ready_pod_that_fails_its_after_hook_goes_first_after_a_revert() {
    for shape in SHAPES {
        for join in both_kinds("join") {
            let mut world = World::shaped(shape, &[Old(Ready); 3]).with_hooks(json!({"afterPod": [join]}));
            world.settle();
            world.recreate(2, Ready);
            world.settle();
            world.app.failing = vec!["join"];
            world.recreate(1, Ready);
            world.wait(30);
            world.template("a");
            world.wait(30);
            assert_eq!(world.removed, [2, 1, 1], "{shape:?}");
            world.app.failing.clear();
            world.finishes();
            assert_eq!(world.removed, [2, 1, 1, 2], "{shape:?}");
        }
    }
}

#[test]
fn a_replacement_that_crashes_outside_a_window_stalls_and_a_revert_reaches_it_at_once() {
    for shape in SHAPES {
        let window = json!({"windows": [{"schedule": "0 1 * * *", "duration": "1m"}]});
        let mut world = World::shaped(shape, &[Old(Ready); 3]).with(window);
        world.wait(120);
        world.recreate(2, Ready);
        world.wait(120).says("OutsideWindow", &[]);
        world.turn(2, Crashing);
        world.wait(700).says(STALL, &[CRASH, "revert"]);
        world.template("a");
        assert_eq!(world.roll(), [[2]], "{shape:?}");
    }
}

#[test]
fn a_new_template_in_mid_turn_needs_a_new_approval() {
    for shape in SHAPES {
        for drain in both_kinds("drain") {
            let mut world = World::shaped(shape, &[Old(Ready); 3]).with_hooks(json!({"beforePod": [drain]}));
            world = world.with_checkpoint(approval("start", json!(0)));
            world.settle();
            world.approve("1/start");
            world.app.hanging = vec!["drain"];
            world.settle().says("HookRunning", &[]);
            world.template("c");
            world.release();
            world.wait(60).says("AwaitingApproval", &["2/start"]);
            assert_eq!(world.removed, NONE, "{shape:?}");
        }
    }
}

#[test]
fn a_second_revision_gets_its_own_before_rollout() {
    let mut world = World::outdated(3).with_hooks(json!({"beforeRollout": [job("back-up")]}));
    world = world.with_checkpoint(approval("canary", json!(1)));
    assert_eq!(world.roll(), [[2]]);
    world.template("c");
    assert_eq!(world.roll(), [[2]]);
    assert_eq!(world.sequence(&["back-up", "remove"]), ["back-up", "remove", "back-up", "remove"]);
}

#[test]
fn no_approval_or_skip_counts_after_the_status_was_lost() {
    let mut world = World::outdated(2).with_steps(json!({"gates": [plain("whole")]}));
    world = world.with_checkpoint(approval("start", json!(0)));
    world.approve("1/start");
    world.policy.skips = vec!["2/whole".into()];
    world.app.failing = vec!["whole"];
    world.wait(60).says("AwaitingApproval", &["3/start"]);
    world.approve("3/start");
    world.settle().says("GateFailed", &[]);
}

#[test]
fn the_order_in_which_one_upgrade_writes_its_sets_does_not_decide() {
    let mut world = World::fleet(&["a", "b"], 2).with(json!({"setOrder": ["b", "a"]}));
    world.at("a").template("a");
    world.at("b").template("a");
    world.settle().says("UpToDate", &[]);
    world.at("a").template("c");
    world.wait(1);
    world.at("b").template("c");
    world.wait(4);
    assert_eq!(world.waves(), ["b-1", "b-0", "a-1", "a-0"]);
}

#[test]
fn a_set_whose_pods_were_replaced_in_any_way_counts_for_its_checkpoint() {
    type Replace = fn(&mut World, usize);
    let ways: [Replace; 3] = [
        |world, ordinal| world.turn(ordinal, Crashing),
        |world, ordinal| world.restart(ordinal),
        |world, ordinal| world.recreate(ordinal, Ready),
    ];
    for (row, replace) in ways.into_iter().enumerate() {
        let mut world = World::fleet(&["a", "b"], 2).with_checkpoint(approval("look", json!("EachSet")));
        world.edit(json!({"paused": true}));
        world.settle();
        (0..2).for_each(|ordinal| replace(world.at("a"), ordinal));
        world.wait(60);
        world.edit(json!({"paused": false}));
        assert!(world.waves().iter().all(|wave| !wave.contains("b-")), "row {row}");
        world.settle().says("AwaitingApproval", &["look"]);
    }
}

#[test]
fn a_revert_stops_an_after_hook_whose_job_hangs() {
    let mut world = World::outdated(2).with_hooks(json!({"afterPod": [job("join")]}));
    world.app.hanging = vec!["join"];
    world.settle();
    world.recreate(1, Ready);
    world.wait(700).says("HookFailed", &["join"]);
    world.template("a");
    world.settle();
    assert_eq!(world.ran("stop the Job"), 1);
    world.app.failing = vec!["join"];
    world.release();
    assert_eq!(world.going(), "db-1");
}
