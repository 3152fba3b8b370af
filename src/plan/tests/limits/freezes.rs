//! What a freeze stops, and what goes on.

use super::*;

#[test]
fn a_freeze_ends_by_itself_at_its_time() {
    let mut world = World::outdated(1);
    world.limit("freeze", json!({"maxConcurrent": 0, "until": "2030-01-01T03:00:00Z"}));
    world.wait(7199).says("Frozen", &["limit freeze", "until 2030-01-01T03:00:00Z"]);
    world.wait(1);
    assert_eq!(world.removed, [0]);
}

#[test]
fn a_freeze_lets_the_open_turn_finish_and_pays_the_rollouts_clean_up() {
    let hooks = json!({
        "beforeRollout": [plain("stop-balancer")],
        "beforePod": [plain("drain")],
        "afterRollout": [always("start-balancer")],
    });
    let mut world = World::outdated(2).with_hooks(hooks);
    world.app.hanging = vec!["drain"];
    world.settle();
    world.freeze();
    world.release();
    world.settle().says("Replacing", &[]);
    assert_eq!((world.removed.clone(), world.ran("start-balancer")), (vec![1], 0));
    world.recreate(1, Ready);
    world.wait(80_000).says("Frozen", &["Incident 12"]);
    assert_eq!((world.removed.clone(), world.ran("start-balancer")), (vec![1], 1));

    world.drop_limit("freeze");
    assert_eq!(world.roll(), [[0]]);
    assert_eq!([world.ran("stop-balancer"), world.ran("start-balancer")], [2, 2]);
}

#[test]
fn a_freeze_holds_no_restart_drain_or_scale_down() {
    let mut world = World::outdated(4).with_steps(json!({"covers": ["Drains", "ScaleDowns"]}));
    world.freeze();
    world.settle().says("Frozen", &[]);
    world.restart(0);
    assert_eq!(world.roll(), [[0]]);
    assert!(world.drain(1, 5));
    world.settle();
    world.recreate(1, Ready);
    world.scale(3);
    world.settle();
    world.vanish(3);
    world.settle().says("Frozen", &[]);
    assert_eq!(world.removed, [0, 3]);
}

#[test]
fn a_failed_hook_names_the_freeze_that_holds_its_next_try() {
    let mut world = World::outdated(2).with_hooks(json!({"beforePod": [plain("drain")]}));
    world.app.failing = vec!["drain"];
    world.settle();
    world.wait(600).says("HookFailed", &[]);
    world.freeze();
    world.app.failing.clear();
    world.wait(600).says("HookFailed", &["its next try waits", "limit freeze"]);
    assert_eq!(world.removed, NONE);
}
