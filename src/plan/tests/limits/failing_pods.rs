//! Which failing pods pass a limit, and what is said of those that do not.

use super::*;

#[test]
fn a_revert_reaches_its_own_broken_replacement_during_a_freeze_and_no_other_pod() {
    for (state, first) in [(Crashing, None), (SidecarCrashing, None), (Unready, None), (Crashing, Some(Ready))] {
        let mut world = World::outdated(3).with_checkpoint(json!({"name": "soak", "after": 1, "wait": "1h"}));
        world.policy.status.settled_revision = Some("a".into());
        world.settle();
        world.recreate(2, first.unwrap_or(state));
        world.settle();
        world.turn(2, state);
        world.freeze();
        world.wait(60);
        world.template("a");
        let plan = world.wait(60);
        assert_eq!(world.removed, [2, 2], "{state:?}: {}", plan.reason);
    }

    let mut world = World::of(&[Old(Ready), Old(Crashing)]);
    world.freeze();
    world.wait(60).says("Frozen", &[]);
    assert_eq!(world.removed, NONE);
}

/// Its pods fail only when the rollout from `a` to `b` has finished.
fn failing_late(state: world::State) -> World {
    let mut world = World::outdated(2);
    world.roll();
    world.turn(0, state);
    world.turn(1, state);
    world.wait(60);
    world.removed.clear();
    world
}

#[test]
fn a_revert_reaches_pods_that_failed_after_their_rollout_had_finished() {
    for (state, is_frozen) in [(Crashing, true), (SidecarCrashing, true), (Crashing, false)] {
        let mut world = limited(failing_late(state));
        world.occupy("databases", "shop", "cache");
        if is_frozen {
            world.freeze();
        }
        world.template("a");
        world.roll();
        world.settle().says("UpToDate", &[]);
        assert!(!world.policy.status.history[0].sets[0].from_good, "{state:?}");
    }
}

#[test]
fn a_freeze_holds_a_template_that_was_taken_back_and_is_applied_again() {
    let mut world = failing_late(Crashing);
    world.freeze();
    world.template("a");
    world.roll();
    world.removed.clear();
    world.turn(0, SidecarCrashing);
    world.template("b");
    world.wait(60);
    world.wait(60).says("Frozen", &["failing pods wait too: db-0"]);
    assert_eq!(world.removed, NONE);
}

#[test]
fn a_freeze_keeps_a_pod_that_still_serves_from_all_but_a_revert() {
    for (state, template, goes) in
        [(SidecarCrashing, "c", false), (SidecarCrashing, "a", true), (Crashing, "c", true), (Ready, "a", false)]
    {
        let mut world = World::outdated(3);
        world.freeze();
        world.settle();
        // Someone else has deleted it.
        world.recreate(2, Ready);
        world.wait(60);
        world.turn(2, state);
        world.wait(60);
        world.template(template);
        world.wait(60);
        assert_eq!(world.removed == [2], goes, "{state:?} to {template}");
    }
}

#[test]
fn a_revert_passes_a_freeze_until_the_crashed_sidecar_has_run_for_ten_seconds() {
    for (seconds, goes) in [(9, true), (11, false)] {
        let mut world = failing_late(SidecarCrashing);
        world.freeze();
        world.turn(0, Ready);
        world.wait(60);
        world.turn(1, Ready);
        world.settle();
        world.wait(seconds);
        world.template("a");
        world.settle();
        assert_eq!(world.removed == [1], goes, "after {seconds} s: {:?}", world.removed);
    }
}

#[test]
fn a_stall_for_failing_pods_that_a_limit_holds_ends_when_they_are_mended() {
    let mut world = World::outdated(2);
    world.freeze();
    world.settle().says("Frozen", &[]);
    world.turn(1, Crashing);
    world.wait(60);
    world.wait(601).says(STALL, &["db-1"]);
    world.turn(1, Ready);
    world.wait(601).says("Frozen", &[]);
    assert!(!world.policy.status.holds(STALLED));
    assert_eq!(world.removed, NONE);
}

#[test]
fn a_limit_that_holds_a_new_template_from_failing_pods_names_them_and_stalls() {
    for state in [Crashing, SidecarCrashing] {
        let mut world = failing_late(state);
        world.freeze();
        world.template("c");
        world.settle().says("Frozen", &["failing pods wait too: db-0, db-1", "ondelete restart pod/db-0 -n shop"]);
        world.wait(601).says(STALL, &["limit freeze", "db-0, db-1", "loosen the limit"]);
        assert_eq!(world.removed, NONE);
        world.restart(0);
        world.wait(60);
        assert_eq!(world.removed, [0], "{state:?}");
    }
}
