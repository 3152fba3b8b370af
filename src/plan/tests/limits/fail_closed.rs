//! Limits that can't be read, and requests that can't be stored.

use super::*;

#[test]
fn limits_that_cannot_be_read_hold_a_rollout_and_no_restart() {
    let mut world = World::outdated(2);
    world.limits = Limits::Unreadable(LimitsError::Other("status 500".into()));
    world.settle().says("LimitsUnreadable", &["status 500"]);
    world.wait(601).says(STALL, &["status 500"]);
    world.limits = Limits::Unreadable(LimitsError::Forbidden);
    world.settle().says("Forbidden", &["rolloutlimits"]);
    world.restart(0);
    assert_eq!(world.roll(), [[0]]);
    world.limits = Limits::None;
    assert_eq!(world.roll(), [[1]]);
}

#[test]
fn a_new_process_without_the_right_keeps_holding_what_a_limit_held() {
    let mut world = World::outdated(1);
    world.freeze();
    world.settle();
    world.restart_operator();
    world.limits = Limits::OutOfReach;
    world.wait(60).says("Forbidden", &["pause and resume"]);
    for paused in [true, false] {
        assert_eq!(world.removed, NONE);
        world.edit(json!({"paused": paused}));
        world.settle();
    }
    assert_eq!(world.removed, [0]);
}

#[test]
fn a_crd_that_cannot_store_the_request_stalls_the_rollout() {
    let mut world = limited(World::outdated(1));
    let refused = world.plan().status;
    assert!(refused.outgrows_first_format());
    world.observations.note_refused_status(refused, world.now);
    let plan = world.settle();
    plan.says("CrdOutdated", &["upgrade the CRD"]);
    assert!(!plan.status.outgrows_first_format() && world.removed.is_empty());
}
