//! `[attempts-end-with-their-pod]` and `[turns-follow-their-pod]`: no debt is lost, or paid too early.

use super::*;

fn draining(shape: Shape, drain: serde_json::Value) -> World {
    World::shaped(shape, &[Old(Ready); 3]).with_hooks(json!({"beforePod": [drain], "afterPod": [always("undrain")]}))
}

fn silencing() -> World {
    let hooks = json!({"beforeRollout": [plain("silence")], "afterRollout": [always("unsilence")]});
    World::outdated(2).with_steps(json!({"gates": [plain("whole")], "hooks": hooks}))
}

#[test]
fn the_clean_up_is_last_when_someone_evicts_a_pod_during_its_before_hooks() {
    for shape in SHAPES {
        for drain in both_kinds("drain") {
            let mut world = draining(shape, drain);
            world.app.hanging = vec!["drain"];
            world.settle();
            world.recreate(2, Ready);
            world.wait(20);
            assert_eq!(world.sequence(&["drain", "undrain"]), ["drain"], "{shape:?}");
            world.release();
            world.settle();
            assert_eq!(world.sequence(&["drain", "undrain"])[..2], ["drain", "undrain"], "{shape:?}");
        }
    }
}

#[test]
fn an_after_hook_for_one_pod_never_counts_for_the_next() {
    for list in ["afterStart", "afterPod"] {
        for unseal in both_kinds("unseal") {
            let mut world = World::outdated(1).with_hooks(json!({list: [unseal]}));
            world.app.hanging = vec!["unseal"];
            world.settle();
            world.recreate(0, Ready);
            world.settle();
            world.recreate(0, Ready);
            world.wait(5);
            assert_eq!(world.ran("unseal db-0"), 1);
            world.release();
            world.settle().says("UpToDate", &[]);
            assert_eq!(world.ran("unseal db-0"), 2, "{list}");
        }
    }
}

#[test]
fn a_turn_outlives_a_set_that_is_created_again_over_its_pods() {
    for shape in SHAPES {
        let mut world = draining(shape, plain("drain"));
        world.settle();
        world.vanish(2);
        let set = world.sets.remove(0);
        world.wait(20);
        world.sets.push(SetView { uid: "second-uid".into(), ..set });
        world.pods.iter_mut().for_each(|pod| pod.owner = "second-uid".into());
        world.wait(20);
        assert_eq!(world.sequence(&["remove", "undrain"]), ["remove"], "{shape:?}");
        world.recreate(2, Ready);
        world.settle();
        assert_eq!(world.sequence(&["remove", "undrain"]), ["remove", "undrain", "remove"], "{shape:?}");
    }
}

#[test]
fn a_turn_outlives_its_set_leaving_the_selector_and_no_other_begins_meanwhile() {
    let hooks = json!({"beforePod": [plain("drain")], "afterPod": [always("undrain")]});
    let mut world = World::fleet(&["a", "b"], 2).with_hooks(hooks);
    assert_eq!(world.going(), "a-1");
    world.at("a").set().labels.clear();
    world.wait(60);
    assert_eq!(world.going(), "a-1");
    assert_eq!(world.waves(), ["a-1", "b-1", "b-0"]);
    assert_eq!(world.ran("undrain a-1"), 1);
}

#[test]
fn a_clean_up_for_a_slot_that_is_gone_is_dropped_with_a_warning() {
    let mut world = draining(Shape::Parallel, plain("drain"));
    world.settle();
    world.set().replicas = 2;
    world.vanish(2);
    assert_eq!(world.going(), "db-1");
    assert!(matches!(&world.milestones[..], [Milestone::StepPassedOver { step, .. }] if step == "undrain"));
}

#[test]
fn a_pod_that_we_removed_gets_its_after_hooks_in_any_mode() {
    for mode in ["Observe", "StatusOnly"] {
        let mut world =
            World::outdated(2).with_hooks(json!({"afterStart": [plain("unseal")], "afterPod": [job("join")]}));
        world.settle();
        world.edit(json!({"mode": mode}));
        world.recreate(1, Unready);
        world.settle();
        world.turn(1, Ready);
        world.settle().says("AwaitingRemoval", &[]);
        assert_eq!(world.log(), ["remove db-1", "unseal db-1", "join db-1"]);
    }
}

#[test]
fn the_clean_up_of_a_role_is_owed_once_its_hook_has_run() {
    let for_the_leader = |name, always| call(name, json!({"whenRole": "leader", "always": always}));
    let hooks = json!({"beforePod": [for_the_leader("freeze", false)], "afterPod": [for_the_leader("thaw", true)]});
    let mut world = World::store_of(Shape::Parallel, &[Old(Ready); 3]).with_hooks(hooks);
    world.settle();
    world.elect(1);
    world.finishes();
    assert_eq!(["freeze db-1", "thaw db-1"].map(|entry| world.ran(entry)), [1, 1]);
    assert_eq!(world.sequence(&["freeze", "thaw"]), ["freeze", "thaw"]);
}

#[test]
fn a_stall_pays_the_clean_up_of_the_rollout_and_does_not_keep_repeating_before_rollout() {
    let mut world = silencing();
    world.app.failing = vec!["whole"];
    world.wait(700).says(STALL, &["whole"]);
    assert_eq!(world.sequence(&["silence", "unsilence"]), ["silence", "unsilence"]);
    world.wait(3000);
    assert!(world.ran("silence") <= 6, "{}", world.ran("silence"));
    world.app.failing.clear();
    world.wait(600);
    assert!(world.sequence(&["silence", "unsilence", "remove"]).windows(2).any(|pair| pair == ["silence", "remove"]));
    world.finishes();
    assert_eq!(world.ran("silence"), world.ran("unsilence"));
}

#[test]
fn a_closed_window_pays_the_clean_up_of_the_rollout_and_a_checkpoint_does_not() {
    let window = json!({"windows": [{"schedule": "0 1 * * *", "duration": "1m"}]});
    let checkpoint = json!({"checkpoints": [{"name": "canary", "after": 1, "approval": true}]});
    for (schedule, reason, paid) in [(window, "OutsideWindow", 1), (checkpoint, "AwaitingApproval", 0)] {
        let mut world = silencing().with_steps(schedule);
        world.wait(120);
        world.recreate(1, Ready);
        world.wait(3600).says(reason, &[]);
        assert_eq!(world.ran("unsilence"), paid);
    }
}

#[test]
fn a_value_that_is_to_be_restored_is_not_captured_again() {
    let mut save = call("save", json!({"whenRole": "leader"}));
    save["http"]["capture"] = json!({"OLD": "$.mode"});
    let restore = call("restore", json!({"always": true, "http": {"port": 80, "path": "/mode/$(OLD)"}}));
    let hooks = json!({"beforePod": [save, hand_over(), plain("flush")], "afterPod": [restore]});
    let mut world = World::last_of_store(Shape::Parallel).with_hooks(hooks);
    world.app.captures.insert("OLD".into(), "all".into());
    world.app.hanging = vec!["flush"];
    world.settle();
    world.app.captures.insert("OLD".into(), "none".into());
    world.elect(0);
    world.release();
    let turn = world.wait(5).status.turns.remove(0);
    assert_eq!((world.ran("save db-0"), &*turn.hooks.variables["OLD"]), (2, "all"));
}

#[test]
fn a_hook_that_is_skipped_or_passed_over_in_flight_does_not_land_after_its_clean_up() {
    for optional in [true, false] {
        for mut drain in both_kinds("drain") {
            drain["optional"] = json!(optional);
            let is_a_job = drain.get("job").is_some();
            let mut world = draining(Shape::Parallel, drain);
            world.app.hanging = vec!["drain"];
            world.settle();
            world.policy.skips = if optional { vec![] } else { vec!["1/drain".into()] };
            world.wait(if optional { 610 } else { 10 });
            assert_eq!((world.ran("stop the Job"), &world.removed), (usize::from(is_a_job), &vec![]));
            world.release();
            assert_eq!(world.going(), "db-2");
        }
    }
}

#[test]
fn a_new_process_waits_out_a_request_of_the_last_before_it_cleans_up() {
    let mut world = draining(Shape::Parallel, call("drain", json!({"timeout": "20s"})));
    world.app.hanging = vec!["drain"];
    world.wait(5);
    world.restart_operator();
    world.template("a");
    world.wait(14);
    assert_eq!(world.ran("undrain db-2"), 0);
    world.wait(1).says("UpToDate", &[]);
    assert_eq!(world.ran("undrain db-2"), 1);
}

#[test]
fn a_policy_waits_for_the_clean_up_of_the_one_that_had_its_set() {
    let mut earlier = draining(Shape::Selector, plain("drain"));
    earlier.app.hanging = vec!["drain"];
    earlier.settle();
    let mut world = World::outdated(3);
    world.neighbours.push(Policy { name: "earlier".into(), ..earlier.policy });
    world.wait(60).says("PodUnavailable", &["policy earlier has yet to finish its hooks in db"]);
    world.neighbours[0].status.turns.clear();
    assert_eq!(world.going(), "db-2");
}

#[test]
fn a_failing_after_hook_does_not_undo_before_rollout_under_another_turn() {
    let hooks = json!({
        "beforeRollout": [plain("silence")],
        "beforePod": [call("drain", json!({"delay": "30s"}))],
        "afterPod": [call("join", json!({"deadline": "10s"}))],
        "afterRollout": [always("unsilence")],
    });
    let mut world =
        World::of(&[Old(Ready), Old(Ready), Old(Unready)]).with_hooks(hooks).with(json!({"maxUnavailable": 2}));
    world.app.failing = vec!["join"];
    world.wait(31);
    world.turn(2, Ready);
    world.recreate(1, Ready);
    world.wait(120);
    let sequence = world.sequence(&["silence", "unsilence", "remove"]);
    assert_eq!(sequence, ["silence", "remove", "remove", "unsilence"]);
}

#[test]
fn a_slot_that_comes_back_before_its_pod_has_left_keeps_its_clean_up() {
    let mut world = draining(Shape::Parallel, plain("drain"));
    world.settle();
    world.app.failing = vec!["undrain"];
    world.set().replicas = 2;
    world.wait(2);
    world.app.failing.clear();
    world.set().replicas = 3;
    world.recreate(2, Ready);
    world.wait(10);
    assert_eq!((world.ran("undrain db-2"), world.milestones), (1, vec![]));
}

#[test]
fn a_new_process_waits_out_a_retry_that_the_last_may_have_sent() {
    let mut world = draining(Shape::Parallel, call("drain", json!({"timeout": "20s"})));
    world.app.failing = vec!["drain"];
    world.wait(60);
    world.restart_operator();
    world.template("a");
    world.wait(19);
    assert_eq!(world.ran("undrain db-2"), 0);
    world.wait(2).says("UpToDate", &[]);
    assert_eq!(world.ran("undrain db-2"), 1);
}

#[test]
fn a_policy_waits_for_the_clean_up_of_the_rollout_of_one_that_now_only_observes() {
    let mut earlier = silencing();
    earlier.settle();
    earlier.edit(json!({"mode": "Observe"}));
    earlier.policy.status.turns.clear();
    let mut world = World::outdated(2);
    world.neighbours.push(Policy { name: "earlier".into(), ..earlier.policy });
    world.wait(60).says("PodUnavailable", &["policy earlier"]);
    world.neighbours[0].status.rollout_hooks = None;
    assert_eq!(world.going(), "db-1");
}

#[test]
fn a_policy_waits_for_the_after_hooks_of_the_one_that_had_its_set_but_not_for_a_pod_that_is_down() {
    for (replacement, removed) in [(Ready, vec![]), (Unready, vec![1])] {
        let mut earlier = World::shaped(Shape::Selector, &[Old(Ready); 3]);
        earlier.edit_steps(json!({"hooks": {"afterPod": [plain("verify")]}}));
        earlier.settle();
        let mut world = World::of(&[New(Ready), Old(Ready), New(replacement)]).with(json!({"maxUnavailable": 2}));
        world.neighbours.push(Policy { name: "earlier".into(), ..earlier.policy });
        world.wait(60);
        assert_eq!(world.removed, removed);
    }
}

#[test]
fn a_gate_that_fails_after_a_failed_hook_does_not_keep_repeating_before_rollout() {
    let hooks = json!({
        "beforeRollout": [plain("silence")],
        "beforePod": [call("drain", json!({"deadline": "10s"}))],
        "afterRollout": [always("unsilence")],
    });
    let mut world = silencing().with_hooks(hooks);
    world.app.failing = vec!["drain"];
    world.settle();
    world.app.failing = vec!["drain", "whole"];
    // The clean-up outlasts the pause between two tries.
    world.app.hanging = vec!["unsilence"];
    world.wait(30);
    world.release();
    world.wait(300).says("HookFailed", &[]);
    assert!(world.ran("silence") <= 3, "{}", world.ran("silence"));
}

#[test]
fn clean_up_that_an_invalid_policy_has_paid_to_one_replacement_does_not_count_for_the_next() {
    let mut world =
        World::outdated(1).with_hooks(json!({"beforePod": [plain("drain")], "afterPod": [always("undrain")]}));
    world.settle();
    world.recreate(0, Unready);
    world.settle();
    world.policy.spec.hooks.before_pod[0].hand_over = true;
    world.turn(0, Ready);
    world.wait(5).says("InvalidSpec", &[]);
    world.recreate(0, Ready);
    world.policy.spec.hooks.before_pod[0].hand_over = false;
    world.wait(5);
    assert_eq!(world.sequence(&["undrain"]), ["undrain"; 2]);
}
