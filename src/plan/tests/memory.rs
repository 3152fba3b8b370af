//! `[cluster-is-the-only-memory]` and `[act-on-a-live-read]`.

use super::*;

/// The operator has stored the removal of db-2, and died before it heard back.
fn killed_after_storing() -> World {
    let mut world = World::outdated(3);
    let plan = world.plan();
    assert_eq!(plan.removes(), [2]);
    world.store(&plan);
    world
}

#[test]
fn a_rollout_survives_a_kill_after_any_request() {
    for requests in 0..=2 {
        let mut world = World::outdated(5).with(json!({"maxUnavailable": 2}));
        for round in 0..20 {
            let plan = world.plan();
            world.store(&plan);
            // Every other process lives long enough to send all.
            let sent = if round % 2 == 0 { requests } else { plan.actions.len() };
            plan.actions.iter().take(sent).for_each(|action| world.act(action));
            world.restart_operator();
            let down: Vec<usize> = world.pods.iter().filter(|pod| pod.terminating).map(ordinal).collect();
            assert!(down.len() <= 2, "{down:?}");
            down.last().into_iter().for_each(|ordinal| world.recreate(*ordinal, Ready));
        }
        world.plan().says("UpToDate", &[]);
        assert_eq!((world.removed, world.corrections), (vec![4, 3, 2, 1, 0], 1));
    }
}

#[test]
fn a_removal_that_may_have_been_sent_is_repeated_before_any_other() {
    let world = killed_after_storing().with(json!({"order": "Ascending"}));
    assert_eq!(world.plan().removes(), [2]);
}

#[test]
fn a_removal_on_record_is_not_repeated_once_the_rules_forbid_it() {
    let changes: [fn(&mut World); 5] = [
        |world| world.turn(0, Unready),
        |world| world.edit(json!({"paused": true})),
        |world| world.edit(json!({"mode": "Observe"})),
        |world| world.template("a"),
        |world| world.add_neighbour("other", Mode::Manage),
    ];
    for (row, change) in changes.into_iter().enumerate() {
        let mut world = killed_after_storing();
        change(&mut world);
        let plan = world.wait(60);
        assert_eq!((world.removed, plan.status.turns), (vec![], vec![]), "row {row}");
    }
}

#[test]
fn a_removal_that_may_still_land_keeps_its_slot_for_a_while() {
    let mut world = killed_after_storing();
    world.template("a");
    world.create(0, "b", Ready);
    world.wait(29);
    assert_eq!(world.removed, NONE);
    world.wait(1);
    assert_eq!(world.removed, [0]);
}

#[test]
fn a_removal_that_was_withdrawn_frees_its_slot_at_once() {
    let mut world = killed_after_storing();
    let uid = world.pod(2).uid.clone();
    world.observations.note_removal(&Default::default(), &uid, RemovalOutcome::Withdrawn, world.now);
    world.template("a");
    world.settle().says("UpToDate", &[]);
}

#[test]
fn a_new_process_knows_the_replacements_of_the_last() {
    let mut world = killed_after_storing();
    world.recreate(2, Unready);
    world.template("c");
    world.pass(60);
    assert!(world.plan().removals().all(|removal| removal.broken));
    assert_eq!(world.roll(), [[2], [1], [0]]);
}

#[test]
fn a_restart_does_not_reset_the_progress_deadline() {
    let mut world = World::outdated(2);
    world.budget_refuses = true;
    world.wait(500);
    world.restart_operator();
    world.wait(100).says("ProgressDeadlineExceeded", &[BUDGET]);
}

#[test]
fn a_restart_does_not_clear_a_stall() {
    let mut world = World::outdated(2);
    world.budget_refuses = true;
    world.wait(600);
    world.restart_operator();
    assert!(world.step().status.holds(STALLED));
    world.settle().says("ProgressDeadlineExceeded", &[BUDGET]);
    assert_eq!(world.milestones, [Milestone::Stalled]);
}

#[test]
fn a_set_that_is_created_again_after_its_pods_have_gone_inherits_no_turn() {
    let mut world = killed_after_storing();
    world.pods.clear();
    let set = world.sets.remove(0);
    world.settle();
    world.sets.push(set);
    world.set().uid = "second-uid".into();
    (0..3).for_each(|ordinal| world.create(ordinal, "a", Ready));
    world.turn(2, Unready);
    world.wait(3600);
    assert_eq!(world.removed, NONE);
}

#[test]
fn each_rollout_has_an_id_a_start_and_one_finish() {
    let mut world = World::up_to_date(1);
    assert_eq!(world.settle().status.rollout, None);
    for (id, revision) in [(1, "c"), (2, "d")] {
        let start = Time(world.now);
        world.template(revision);
        assert_eq!(world.wait(45).status.rollout.unwrap().finished_at, None);
        world.roll();
        let end = Time(world.now);
        let rollout = world.wait(60).status.rollout.unwrap();
        assert_eq!((rollout.id, rollout.started_at, rollout.finished_at), (id, start, Some(end)));
        assert_eq!(std::mem::take(&mut world.milestones), [Milestone::Finished { id, took: seconds(45) }]);
    }
}

#[test]
fn an_act_a_memory_or_a_verdict_needs_a_live_read() {
    type Row = (&'static str, World, fn(&mut World), bool);
    let paused = || World::outdated(2).with(json!({"paused": true}));
    let rows: [Row; 11] = [
        ("a removal", World::of(&[Old(Unready), Old(Ready)]), |world| world.turn(0, Ready), true),
        ("a correction", World::up_to_date(2), |world| world.set().current_revision = "a".into(), true),
        ("the end of a turn", World::outdated(2).with(json!({"partition": 1})), |world| world.recreate(1, Ready), true),
        ("a new rollout", paused(), |world| world.template("c"), true),
        ("Ready for a new generation", World::up_to_date(2), |world| world.edit(json!({"paused": true})), true),
        ("a missed deadline", World::outdated(2), |world| world.pass(600), true),
        ("a stall that goes on", World::outdated(2), |world| drop(world.wait(700)), false),
        ("nothing new while Ready", World::up_to_date(2), |world| world.pass(60), false),
        ("nothing new while waiting", World::outdated(2), |world| world.pass(60), false),
        ("no longer Ready", World::up_to_date(2), |world| world.turn(0, Unready), false),
        ("a new count", paused(), |world| world.recreate(0, Ready), false),
    ];
    for (name, mut world, change, needed) in rows {
        world.settle();
        change(&mut world);
        assert_eq!(world.plan().needs_live_read(&world.policy.status), needed, "{name}");
    }
}

#[test]
fn a_dry_run_needs_no_live_read() {
    let mut world = World::outdated(2);
    world.budget_refuses = true;
    world.now = world.settle().wake_at.unwrap();
    let plan = world.plan();
    assert!(matches!(plan.actions[..], [Action::DryRunRemoval(_)]));
    assert!(!plan.needs_live_read(&world.policy.status));
}

#[test]
fn a_refusal_frees_no_slot_while_an_earlier_try_may_still_land() {
    let refused = RemovalOutcome::Refused(Refusal::Other(BUDGET.into()));
    let rows = [
        vec![refused.clone()],
        vec![RemovalOutcome::Uncertain("timeout".into()), refused.clone()],
        vec![refused, RemovalOutcome::Allowed, RemovalOutcome::Withdrawn],
    ];
    for (row, outcomes) in rows.into_iter().enumerate() {
        let mut world = killed_after_storing();
        let uid = world.pod(2).uid.clone();
        for outcome in outcomes {
            record(&mut world.observations.removals, &uid, outcome, world.now);
        }
        world.template("a");
        world.create(0, "b", Ready);
        world.wait(29);
        assert_eq!(world.removed, NONE, "row {row}");
        world.wait(1);
        assert_eq!(world.removed, [0], "row {row}");
    }
}
