//! `[hooks-resolve-first]`: no turn begins that its hooks could not end.

use super::*;

fn unseal(more: serde_json::Value) -> serde_json::Value {
    let mut hook = call("unseal", more);
    hook["http"] = json!({"port": 80, "bodyFrom": {"secretKeyRef": {"name": "keys", "key": "first"}}});
    hook
}

fn without_its_secret(mut world: World, list: &str, hook: serde_json::Value) -> World {
    world.app.unresolved = vec!["unseal"];
    world.with_hooks(json!({list: [hook]}))
}

#[test]
fn a_hook_that_cannot_be_resolved_keeps_every_pod_until_that_is_mended() {
    for shape in SHAPES {
        for list in ["beforeRollout", "beforePod", "afterStart", "afterPod", "afterRollout"] {
            for mut hook in [unseal(json!({})), job("unseal")] {
                if list.ends_with("Rollout") && hook.get("http").is_some() {
                    hook["pods"] = json!("Any");
                }
                let mut world = without_its_secret(World::shaped(shape, &[Old(Ready); 2]), list, hook);
                let plan = world.wait(60);
                plan.says("PreflightFailed", &["unseal", "Secret keys"]);
                assert!(plan.status.holds(STALLED) && !plan.status.holds(crate::api::CHECKS_PASSING));
                assert_eq!(world.log(), [""; 0], "{shape:?} {list}");
                world.app.unresolved.clear();
                world.finishes();
            }
        }
    }
}

#[test]
fn an_optional_or_skipped_hook_does_not_count() {
    let mut optional = without_its_secret(World::outdated(2), "afterStart", unseal(json!({"optional": true})));
    optional.finishes();
    let mut skipped = without_its_secret(World::outdated(2), "afterStart", unseal(json!({})));
    skipped.settle().says("PreflightFailed", &["ondelete skip"]);
    skipped.policy.skips = vec!["1/unseal".into()];
    skipped.finishes();
}

#[test]
fn no_broken_pod_is_held() {
    let mut world = without_its_secret(World::of(&[Old(Crashing), Old(Ready)]), "afterStart", unseal(json!({})));
    world.settle();
    assert_eq!(world.removed, [0]);
}

#[test]
fn a_requested_restart_is_held_too() {
    let mut world = without_its_secret(World::up_to_date(2), "afterStart", unseal(json!({})));
    world.restart(0);
    world.wait(60).says("PreflightFailed", &["db-0"]);
    assert_eq!(world.removed, NONE);
}

#[test]
fn the_clean_up_of_the_rollout_is_paid_although_an_earlier_turn_never_ends() {
    let hooks = json!({"beforeRollout": [plain("silence")], "afterStart": [job("unseal")], "afterRollout": [always("unsilence")]});
    let mut world =
        World::of(&[Old(Unready), Old(Ready), Old(Ready)]).with_hooks(hooks).with(json!({"maxUnavailable": 2}));
    world.settle();
    world.app.unresolved = vec!["unseal"];
    world.turn(0, Ready);
    world.wait(599).says("PreflightFailed", &[]);
    assert_eq!(world.ran("unsilence"), 0);
    world.wait(1);
    assert_eq!(world.ran("unsilence"), 1);
}
