//! A value that `beforeRollout` has captured reaches every hook that needs it, or that hook's turn does not begin.

use super::*;

/// The hook `verify` needs what `open` captures.
fn with_an_id(mut world: World, list: &str) -> World {
    let open = call("open", json!({"http": {"port": 80, "capture": {"ID": "$.id"}}}));
    let verify = call("verify", json!({"http": {"port": 80, "path": "/verify/$(ID)"}}));
    world.app.captures.insert("ID".into(), "first".into());
    world.with_hooks(json!({"beforeRollout": [open], list: [verify], "afterRollout": [always("close")]}))
}

#[test]
fn a_failing_after_hook_keeps_its_value_and_its_slot_once_the_rollout_has_been_cleaned_up() {
    for shape in SHAPES {
        for list in ["afterStart", "afterPod"] {
            let mut world = with_an_id(World::shaped(shape, &[Old(Ready); 3]), list);
            world.settle();
            world.app.captures.clear();
            world.app.failing = vec!["verify"];
            world.recreate(2, Ready);
            world.wait(700).says("HookFailed", &["verify"]);
            assert_eq!((world.ran("close"), &world.removed), (1, &vec![2]), "{shape:?} {list}");
            world.app.captures.insert("ID".into(), "second".into());
            world.app.failing.clear();
            world.finishes();
        }
    }
}

#[test]
fn an_open_turn_goes_on_with_the_new_value_once_before_rollout_has_run_again() {
    let mut world = with_an_id(World::outdated(3), "afterPod").with(json!({"maxUnavailable": 2}));
    world.settle();
    world.edit(json!({"paused": true}));
    assert_eq!(world.settle().status.turns[0].hooks.variables["ID"], "first");
    world.app.captures.insert("ID".into(), "second".into());
    world.edit(json!({"paused": false, "maxUnavailable": 3}));
    let status = world.settle().status;
    assert_eq!(status.rollout_hooks.unwrap().hooks.variables["ID"], "second");
    assert!(status.turns.iter().all(|turn| turn.hooks.variables.is_empty()));
}

#[test]
fn a_restart_does_not_begin_if_a_hook_needs_a_value_of_before_rollout() {
    for list in ["beforePod", "afterStart", "afterPod"] {
        let mut world = with_an_id(World::up_to_date(2), list);
        world.restart(0);
        world.wait(60).says("PreflightFailed", &["verify", "$(ID)", "ondelete skip"]);
        assert_eq!(world.removed, NONE);
        let uid = world.pod(0).uid.clone();
        world.policy.skips = vec![format!("{uid}/verify")];
        assert_eq!(world.going(), "db-0");
    }
}
