//! When a policy gets a place, keeps it and gives it up.

use super::*;

fn with_a_balancer(world: World) -> World {
    world.with_hooks(json!({"beforeRollout": [plain("stop-balancer")], "afterRollout": [always("start-balancer")]}))
}

#[test]
fn a_rollout_begins_only_with_a_place_and_gives_it_back_at_its_end() {
    let mut world = limited(World::outdated(2));
    world.settle().says("Checking", &["asking for a place in limit databases"]);
    assert_eq!(world.removed, NONE);
    world.serve().says("Replacing", &[]);
    assert_eq!(world.roll(), [[1], [0]]);
    assert_eq!(world.holders("databases"), ["db"]);
    world.serve().says("UpToDate", &[]);
    assert_eq!(world.holders("databases"), [""; 0]);
}

#[test]
fn a_queued_policy_names_only_its_neighbours_writes_nothing_and_never_stalls() {
    let mut world = World::outdated(2);
    world.limit("databases", json!({"maxConcurrent": 2, "reason": "Holiday traffic"}));
    world.occupy("databases", "shop", "cache");
    world.occupy("databases", "billing", "ledger");
    let plan = world.serve();
    plan.says("Queued", &["limit databases", "Holiday traffic", "cache"]);
    assert!(!json!(plan.status).to_string().contains("ledger"));

    let writes = world.status_writes;
    world.vacate("databases", "cache");
    world.occupy("databases", "shop", "search");
    world.wait(80_000).says("Queued", &[]);
    assert_eq!((world.status_writes, world.removed.len()), (writes, 0));
}

#[test]
fn a_limit_applies_by_namespace_label_and_time() {
    for (spec, applies) in [
        (json!({"namespaces": ["billing"]}), false),
        (json!({"namespaces": ["billing", "shop"]}), true),
        (json!({"selector": {"matchLabels": {"tier": "web"}}}), false),
        (json!({"selector": {"matchLabels": {"tier": "data"}}}), true),
        (json!({"until": "2030-01-01T01:00:00Z"}), false),
        (json!({"until": "2030-01-01T01:00:01Z"}), true),
    ] {
        let mut world = World::outdated(1);
        world.policy.labels.insert("tier".into(), "data".into());
        let mut freeze = spec.clone();
        freeze["maxConcurrent"] = json!(0);
        world.limit("freeze", freeze);
        assert_eq!(world.settle().reason.code() == "Frozen", applies, "{spec}");
    }
}

#[test]
fn each_wait_that_was_asked_for_gives_the_place_up() {
    type Ask = fn(&mut World);
    let waits: [(&str, Ask); 6] = [
        ("Paused", |world| world.edit(json!({"paused": true}))),
        ("Partitioned", |world| world.edit(json!({"partition": 1}))),
        ("PodHeld", |world| world.pod(0).hold = Some(Hold::Asked)),
        ("Soaking", |world| world.edit_steps(json!({"checkpoints": [{"name": "a", "after": 1, "wait": "1h"}]}))),
        ("AwaitingApproval", |world| {
            world.edit_steps(json!({"checkpoints": [{"name": "a", "after": 1, "approval": true}]}))
        }),
        ("OutsideWindow", |world| world.edit(json!({"windows": [{"schedule": "0 9 * * *", "duration": "1h"}]}))),
    ];
    for (reason, ask) in waits {
        let mut world = limited(World::outdated(2));
        world.serve();
        ask(&mut world);
        world.serve();
        assert_eq!(world.holders("databases"), ["db"], "{reason}: its turn is still open");
        world.recreate(1, Ready);
        world.serve().says(reason, &[]);
        assert_eq!(world.holders("databases"), [""; 0], "{reason}");
    }
}

#[test]
fn a_place_outlasts_a_stall_a_freeze_and_a_new_revision() {
    let mut world = limited(World::outdated(3)).with_steps(json!({"gates": [plain("green")]}));
    world.serve();
    world.app.failing = vec!["green"];
    world.recreate(2, Ready);
    for _ in 0..6 {
        world.wait(101);
        world.serve();
    }
    world.serve().says(STALL, &["green"]);
    world.freeze();
    world.serve().says(STALL, &["limit freeze", "gate green"]);
    world.drop_limit("freeze");
    world.template("c");
    world.serve();
    assert_eq!(world.holders("databases"), ["db"]);
}

#[test]
fn a_canary_that_fails_in_its_soak_takes_a_place_again() {
    for (state, seconds) in [(Crashing, 0), (Unready, 601)] {
        let mut world = limited(World::outdated(2)).with_checkpoint(json!({"name": "soak", "after": 1, "wait": "1h"}));
        world.serve();
        world.recreate(1, Ready);
        world.serve().says("Soaking", &[]);
        world.turn(1, state);
        world.wait(seconds);
        world.serve();
        assert_eq!(world.holders("databases"), ["db"], "{state:?}");
    }
}

#[test]
fn a_policy_that_cannot_roll_keeps_nobody_from_a_place() {
    let mut world = limited(World::outdated(2));
    world.occupy("databases", "shop", "cache");
    world.serve().says("Queued", &[]);
    world.set().strategy = "RollingUpdate".into();
    world.vacate("databases", "cache");
    world.serve().says("NotOnDelete", &[]);
    assert_eq!(world.holders("databases"), [""; 0]);

    for mode in ["Observe", "StatusOnly"] {
        let mut world = limited(World::outdated(2)).with(json!({"mode": mode}));
        world.freeze();
        world.serve().says("AwaitingRemoval", &[]);
        assert_eq!(world.policy.status.place_request, None);
    }
}

#[test]
fn places_are_given_all_or_none_and_one_held_in_vain_goes_back() {
    let mut world = limited(World::outdated(2));
    world.serve();
    world.limit("shop", json!({"maxConcurrent": 1}));
    world.occupy("shop", "shop", "cache");
    let since = world.policy.status.place_request.as_ref().unwrap().since;
    world.recreate(1, Ready);
    world.wait(10);
    world.serve().says("Queued", &["limit shop"]);
    assert_eq!(world.holders("databases"), [""; 0]);
    assert_eq!(world.policy.status.place_request.as_ref().unwrap().since, since, "it keeps its position");

    world.vacate("shop", "cache");
    world.serve().says("Replacing", &["db-0"]);
    assert_eq!([world.holders("databases"), world.holders("shop")], [["db"], ["db"]]);
}

#[test]
fn a_lowered_limit_stops_those_that_came_last() {
    let mut world = World::outdated(2);
    world.limit("databases", json!({"maxConcurrent": 2}));
    world.occupy("databases", "shop", "cache");
    world.serve().says("Replacing", &[]);
    world.limit("databases", json!({"maxConcurrent": 1}));
    world.recreate(1, Ready);
    world.serve().says("Queued", &[]);
    assert_eq!(world.removed, [1]);
}

#[test]
fn a_silent_installation_stops_using_its_places_long_before_they_lapse() {
    let mut world = limited(World::outdated(2));
    world.serve();
    world.pass(300);
    world.recreate(1, Ready);
    world.settle().says("Checking", &["asking for a place"]);
    world.serve().says("Replacing", &["db-0"]);

    let mut world = limited(World::outdated(1));
    world.occupy("databases", "billing", "ledger");
    world.pass(599);
    world.serve().says("Queued", &[]);
    world.pass(1);
    world.serve().says("Replacing", &[]);
}

#[test]
fn only_a_long_wait_for_a_place_pays_the_rollouts_clean_up() {
    let mut world =
        limited(with_a_balancer(World::outdated(2))).with_checkpoint(json!({"name": "a", "after": 1, "wait": "1s"}));
    world.serve();
    world.recreate(1, Ready);
    world.serve().says("Soaking", &[]);
    world.occupy("databases", "shop", "cache");
    world.wait(590).says("Queued", &[]);
    assert_eq!(world.ran("start-balancer"), 0);
    world.wait(20).says("Queued", &[]);
    assert_eq!(world.ran("start-balancer"), 1);
}
