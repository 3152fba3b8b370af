//! Soaks and approvals.

use super::*;

fn canary(world: World) -> World {
    world.with_checkpoint(json!({"name": "canary", "after": 1, "approval": true}))
}

#[test]
fn a_canary_waits_for_a_person_through_a_restart_with_no_stall_and_no_writes() {
    let mut world = canary(World::outdated(3).with(json!({"maxUnavailable": 3})));
    assert_eq!(world.waves(), ["db-2"]);
    let writes = world.status_writes;
    world.restart_operator();
    world.wait(86_400).says("AwaitingApproval", &["canary", "ondelete approve rop/db"]);
    assert_eq!(world.status_writes, writes);
    world.approve("1/canary");
    assert_eq!(world.waves(), ["db-0 db-1"]);
}

#[test]
fn checkpoints_give_the_stages_and_a_percentage_rounds_up() {
    let stages = json!([
        {"name": "start", "after": 0, "approval": true},
        {"name": "half", "after": "50%", "wait": "30m", "approval": true},
        {"name": "end", "after": "100%", "approval": true},
    ]);
    let mut world = World::outdated(5).with(json!({"maxUnavailable": 5, "checkpoints": stages}));
    world.settle().says("AwaitingApproval", &["start"]);
    world.approve("1/start");
    assert_eq!(world.waves(), ["db-2 db-3 db-4"]);
    world.wait(1799).says("Soaking", &["half"]);
    world.wait(1).says("AwaitingApproval", &["half"]);
    world.approve("1/half");
    assert_eq!(world.waves(), ["db-0 db-1"]);
    world.settle().says("UpToDate", &[]);
}

#[test]
fn pods_of_a_set_that_has_not_changed_are_no_canaries() {
    let stages = json!([
        {"name": "canary", "after": 1, "approval": true},
        {"name": "half", "after": "50%", "approval": true},
    ]);
    let mut world = World::fleet(&["a", "b"], 4).with(json!({"maxUnavailable": "100%", "checkpoints": stages}));
    (0..4).for_each(|ordinal| world.at("a").recreate(ordinal, Ready));
    let stops = crate::plan::preview::preview(&world.snapshot(), &Default::default(), world.now).unwrap().stops;
    assert_eq!(stops.iter().map(|stop| stop.checkpoints.len()).collect::<Vec<_>>(), [0, 1, 1, 0]);
    assert_eq!(world.waves(), ["b-3"]);
    world.approve("1/canary");
    assert_eq!(world.waves(), ["b-2"]);
    world.approve("1/half");
    assert_eq!(world.waves(), ["b-0 b-1"]);
}

#[test]
fn the_primary_is_kept_until_a_person_chooses() {
    let world = World::outdated(3).with_checkpoint(json!({"name": "primary", "after": 2, "approval": true}));
    let mut world = world.with_steps(json!({"roles": [role("leader")]}));
    world.app.roles = vec![("db-2", "leader")];
    assert_eq!(world.waves(), ["db-1", "db-0"]);
    world.approve("1/primary");
    assert_eq!(world.waves(), ["db-2"]);
}

#[test]
fn a_soak_survives_a_restart_and_starts_again_when_its_pod_fails() {
    for (flaps, left) in [(false, 40), (true, 100)] {
        let mut world = World::outdated(2).with_checkpoint(json!({"name": "soak", "after": 1, "wait": "100s"}));
        world.waves();
        world.wait(60);
        world.restart_operator();
        if flaps {
            world.turn(1, Unready);
            world.turn(1, Ready);
        }
        world.wait(left - 1).says("Soaking", &["soak"]);
        world.wait(1).says("Replacing", &["db-0"]);
    }
}

#[test]
fn an_approval_does_not_pass_a_canary_that_is_down() {
    let mut world = canary(World::outdated(3).with(json!({"maxUnavailable": 3})));
    world.waves();
    world.turn(2, Crashing);
    world.approve("1/canary");
    world.wait(600).says("ProgressDeadlineExceeded", &["db-2", CRASH]);
    assert_eq!(world.removed, [2]);
}

#[test]
fn an_approval_never_opens_a_later_rollout_even_of_the_same_revision() {
    let mut world = canary(World::outdated(3));
    world.waves();
    world.approve("1/canary");
    assert_eq!(world.going(), "db-1");
    world.template("c");
    world.recreate(1, Ready);
    world.settle().says("AwaitingApproval", &["\"1/canary\", not \"2/canary\""]);
    world.template("b");
    world.settle().says("AwaitingApproval", &["\"1/canary\", not \"3/canary\""]);
    assert_eq!(world.removed, [2, 1]);
}

#[test]
fn an_approval_that_is_there_before_the_rollout_or_names_something_else_opens_nothing() {
    for approval in ["1/canary", "2/other", "canary", "true", ""] {
        let mut world = canary(World::outdated(2));
        world.approve(approval);
        assert_eq!(world.waves(), ["db-1"], "{approval}");
        world.settle().says("AwaitingApproval", &["the approval on record"]);
    }
}

#[test]
fn only_going_back_to_the_last_finished_revision_passes_the_checkpoints() {
    let mut world = World::up_to_date(2).with_checkpoint(json!({"name": "start", "after": 0, "approval": true}));
    world.settle();
    world.template("c");
    world.settle();
    world.approve("1/start");
    assert_eq!(world.going(), "db-1");
    world.recreate(1, Ready);
    world.template("a");
    world.settle().says("AwaitingApproval", &[]);
    world.template("b");
    assert_eq!(world.waves(), ["db-1"]);
    world.settle().says("UpToDate", &[]);
}

#[test]
fn there_are_five_quiet_minutes_between_sets_and_none_after_the_last() {
    let checkpoint = json!({"name": "settle", "after": "EachSet", "wait": "5m"});
    let mut world = World::fleet(&["a", "b", "c"], 2).with_checkpoint(checkpoint);
    for set in ["a", "b"] {
        assert_eq!(world.waves(), [format!("{set}-1"), format!("{set}-0")]);
        world.wait(299).says("Soaking", &["settle"]);
        world.wait(1);
    }
    assert_eq!(world.waves(), ["c-1", "c-0"]);
    world.settle().says("UpToDate", &[]);
}

#[test]
fn each_zone_needs_an_approval_of_its_own() {
    let world = World::outdated(4).zoned(&["x", "x", "y", "z"]).with(json!({"maxUnavailable": 4}));
    let mut world = world.with_checkpoint(json!({"name": "look", "after": "EachZone", "approval": true}));
    assert_eq!(world.waves(), ["db-0 db-1"]);
    world.approve("1/look");
    assert_eq!(world.waves(), ["db-2"]);
    world.approve("1/look#2");
    assert_eq!(world.waves(), ["db-3"]);
}

#[test]
fn a_broken_pod_waits_at_a_checkpoint_unless_it_is_a_failed_replacement() {
    let mut world = canary(World::of(&[Old(Crashing), New(Ready)]));
    world.wait(3600).says("AwaitingApproval", &[]);
    assert_eq!(world.removed, NONE);

    let mut world = World::outdated(2);
    world.settle();
    world.recreate(1, Crashing);
    world.edit(json!({"checkpoints": [{"name": "start", "after": 0, "approval": true}]}));
    world.template("c");
    world.wait(31);
    assert_eq!(world.waves(), ["db-1"]);
    world.settle().says("AwaitingApproval", &[]);
}

#[test]
fn a_checkpoint_does_not_wait_for_slots_that_a_broken_pod_keeps_empty() {
    let mut world = canary(World::of(&[Old(Crashing), Empty]).ordered());
    assert_eq!(world.going(), "db-0");
}

#[test]
fn an_empty_slot_above_broken_pods_lets_only_the_canary_pass() {
    let mut world = canary(World::of(&[Old(Crashing), Old(Crashing), Old(Crashing), Empty]).ordered());
    assert_eq!(world.waves(), ["db-0"]);
    world.wait(3600).says("AwaitingApproval", &[]);
}

#[test]
fn two_sets_with_slots_that_are_kept_empty_do_not_wait_for_each_other() {
    let mut world = canary(World::fleet(&["a", "b"], 2));
    for set in ["a", "b"] {
        world.at(set).set().ordered_ready = true;
        world.turn(0, Crashing);
        world.vanish(1);
    }
    world.pass(31);
    assert_eq!(world.going(), "a-0");
}

#[test]
fn a_fix_reaches_a_failed_canary_that_a_lower_broken_pod_holds_back() {
    let mut world = canary(World::outdated(2).ordered());
    world.settle();
    world.recreate(1, HalfCrashing);
    world.turn(0, Crashing);
    world.template("c");
    world.pass(31);
    assert_eq!(world.waves(), ["db-0", "db-1"]);
}

#[test]
fn a_turn_that_is_stuck_behind_a_broken_pod_does_not_hide_the_approval_that_this_needs() {
    let mut world = World::outdated(2).ordered();
    world.settle();
    world.edit(json!({"checkpoints": [{"name": "start", "after": 0, "approval": true}]}));
    world.turn(0, Crashing);
    world.vanish(1);
    world.wait(3600).says("AwaitingApproval", &["start"]);
    world.approve("1/start");
    assert_eq!(world.going(), "db-0");
}

#[test]
fn a_failed_hook_does_not_hide_the_approval_that_its_next_try_needs() {
    let mut world = canary(World::outdated(2)).with_hooks(json!({"beforeRollout": [plain("freeze")]}));
    world.app.failing = vec!["freeze"];
    world.wait(600).says("HookFailed", &["freeze"]);
    world.recreate(0, Ready);
    world.app.failing.clear();
    world.wait(60).says("HookFailed", &["freeze", "ondelete approve rop/db -n "]);
    world.approve("1/canary");
    assert_eq!(world.waves(), ["db-1"]);
}

#[test]
fn a_bad_checkpoint_is_named_and_nothing_goes() {
    let stop = |name, after| json!({"name": name, "after": after, "approval": true});
    for (checkpoints, phrase) in [
        (json!([stop("late", json!(2)), stop("early", json!(1))]), "early: it is out of order"),
        (json!([stop("late", json!("50%")), stop("early", json!("10%"))]), "early: it is out of order"),
        (json!([stop("same", json!(1)), stop("same", json!(2))]), "used twice"),
        (json!([stop("zone", json!("EachZone"))]), "needs a topologyKey"),
        (json!([stop("odd", json!("EachPod"))]), "after must be"),
        (json!([stop("odd", json!(-1))]), "after must be"),
        (json!([{"name": "idle", "after": 1}]), "needs wait"),
        (json!([{"name": "soak", "after": 1, "wait": "soon"}]), "wait"),
    ] {
        World::outdated(3).with(json!({"checkpoints": checkpoints})).is_invalid(phrase);
    }
}
