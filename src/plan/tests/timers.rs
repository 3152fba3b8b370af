//! Waiting costs no writes, and ends at the moment that the plan names.

use super::*;

#[test]
fn a_settled_policy_asks_for_no_timer_and_no_write() {
    let mut world = World::outdated(3);
    world.roll();
    let stored = world.policy.status.clone();
    world.pass(86_400);
    world.restart_operator();
    let plan = world.plan();
    assert_eq!((plan.status, plan.actions, plan.milestones, plan.wake_at), (stored, vec![], vec![], None));
}

#[test]
fn a_wait_writes_nothing_but_its_stall() {
    let waits: [fn(&mut World); 5] = [
        |_| {},
        |world| world.vanish(0),
        |world| world.turn(0, Unready),
        |world| world.budget_refuses = true,
        |world| world.sets.clear(),
    ];
    for (row, arrange) in waits.into_iter().enumerate() {
        let mut world = World::outdated(3);
        arrange(&mut world);
        // A refused removal stays on record for this long.
        world.wait(if world.budget_refuses { 30 } else { 0 });
        let before = world.status_writes;
        for _ in 0..200 {
            world.pass(7);
            world.settle();
        }
        assert_eq!((world.status_writes - before, world.milestones), (1, vec![Milestone::Stalled]), "row {row}");
    }
}

#[test]
fn the_plan_changes_at_wake_at_and_not_before() {
    // A span that begins at a pod's own time takes a second more, since that time is cut to seconds.
    type Row = (&'static str, i64, fn(&mut World));
    let rows: [Row; 6] = [
        ("progressDeadline", 600_000, |world| world.turn(0, Unready)),
        ("brokenAfter", 31_000, |world| world.turn(0, Crashing)),
        ("minReadySeconds", 61_000, |world| {
            world.set().min_ready_seconds = 60;
            world.recreate(0, Ready);
        }),
        ("the earlier of two", 11_000, |world| {
            world.set().min_ready_seconds = 10;
            world.turn(0, Crashing);
            world.recreate(1, Ready);
        }),
        ("a refusal", 250, |world| world.budget_refuses = true),
        ("an error", 250, |world| world.removal_failure = Some(RemovalOutcome::Uncertain("reset".into()))),
    ];
    for (name, millis, arrange) in rows {
        let mut world = World::outdated(3);
        arrange(&mut world);
        let waiting = world.settle();
        let moment = world.now + SignedDuration::from_millis(millis);
        assert_eq!(waiting.wake_at, Some(moment), "{name}");
        let unchanged = |plan: Plan| plan.status == waiting.status && plan.actions.is_empty();
        world.now = moment - SignedDuration::from_nanos(1);
        assert!(unchanged(world.plan()), "{name}");
        world.now = moment;
        assert!(!unchanged(world.plan()), "{name}");
    }
}

#[test]
fn a_stall_that_only_the_cluster_can_end_asks_for_no_timer() {
    assert_eq!(World::of(&[New(Crashing)]).wait(600).wake_at, None);
}

#[test]
fn retries_of_a_refused_eviction_slow_down_to_a_bound() {
    let mut world = World::outdated(1);
    world.budget_refuses = true;
    let mut tries = Vec::new();
    while tries.len() < 11 {
        let moment = world.settle().wake_at.unwrap();
        tries.extend(world.observations.removals.values().map(|answer| answer.at));
        tries.dedup();
        world.now = moment;
    }
    let pauses: Vec<i128> = tries.windows(2).map(|pair| pair[1].duration_since(pair[0]).as_millis()).collect();
    assert_eq!(pauses, [250, 500, 1000, 2000, 4000, 8000, 16_000, 30_000, 30_000, 30_000]);
}
