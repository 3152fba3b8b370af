//! `[no-silent-wait]`, and that no stall is false.

use super::*;

#[test]
fn a_pod_that_does_not_come_back_stalls_the_rollout_until_it_recovers() {
    let mut world = World::outdated(3);
    world.settle();
    world.vanish(2);
    world.wait(599).says("Replacing", &["db-2"]);
    world.wait(1).says(STALL, &["10m", "db-2"]);
    world.wait(3600);
    assert_eq!((&world.removed, &world.milestones), (&vec![2], &vec![Milestone::Stalled]));
    world.recreate(2, Ready);
    world.step().says("Replacing", &["db-1"]);
}

#[test]
fn a_bad_revision_stops_by_itself_and_the_stall_quotes_the_cause() {
    for (state, cause) in [(Crashing, CRASH), (PullFailing, NO_IMAGE), (Unschedulable, NO_NODE), (Unready, "not Ready")]
    {
        let mut world = World::outdated(3);
        world.settle();
        world.recreate(2, state);
        world.wait(600).says(STALL, &["db-2", cause]);
        assert_eq!(world.removed, [2]);
    }
}

#[test]
fn an_updated_pending_pod_keeps_every_ready_pod() {
    let mut world = World::of(&[Old(Ready), New(Unschedulable), Old(Ready)]);
    world.wait(600).says(STALL, &["db-1", NO_NODE]);
    assert_eq!(world.removed, NONE);
}

#[test]
fn standbys_that_are_never_ready_are_named_and_nothing_goes() {
    let mut world = World::of(&[Old(Unready), Old(Ready), Old(Unready)]);
    world.wait(600).says(STALL, &["db-0", "db-2"]);
    assert_eq!(world.removed, NONE);
}

#[test]
fn a_stall_quotes_the_failed_create_event_even_if_it_comes_late() {
    let mut world = World::of(&[Old(Ready), Empty]);
    world.wait(700).says(STALL, &["db-1"]);
    world.failed_create = Some("exceeded quota: cpu".into());
    world.wait(300).says(STALL, &["db-1", "exceeded quota: cpu"]);
}

#[test]
fn a_departing_pod_does_not_make_the_events_of_an_empty_slot_be_read_without_pause() {
    let mut world = World::of(&[Old(Ready), Empty, Old(Ready)]);
    world.set().replicas = 2;
    let plan = world.wait(900);
    assert!(plan.wake_at.unwrap() > world.now + seconds(10));
}

#[test]
fn a_stall_names_the_finalizer_of_a_pod_that_will_not_go() {
    for replicas in [3, 2] {
        let mut world = World::outdated(3);
        world.settle();
        world.set().replicas = replicas;
        world.pod(2).finalizers = ["example.com/backup".to_owned()].into();
        world.wait(600).says(STALL, &["db-2", "example.com/backup"]);
    }
}

#[test]
fn a_bad_revision_is_quoted_although_a_disruption_budget_refuses_the_next_pod() {
    let mut world = World::of(&[New(Ready), Old(Ready), Old(Ready)]);
    world.settle();
    world.recreate(2, Crashing);
    world.budget_refuses = true;
    world.edit(json!({"maxUnavailable": 2}));
    world.wait(600).says(STALL, &[BUDGET, "db-2", CRASH]);
}

#[test]
fn every_wait_that_the_spec_did_not_ask_for_stalls() {
    type Wait = (&'static str, fn(&mut World));
    let waits: [Wait; 4] = [
        ("NotObserved", |world| world.set().generation += 1),
        ("TargetNotFound", |world| world.sets.clear()),
        ("PodUnavailable", |world| world.turn(0, Unready)),
        ("DisruptionBudget", |world| world.budget_refuses = true),
    ];
    for (reason, arrange) in waits {
        let mut world = World::outdated(2).with(json!({"progressDeadline": "90s"}));
        arrange(&mut world);
        world.wait(89).says(reason, &[]);
        world.wait(1).says(STALL, &["90s"]);
    }
}

#[test]
fn a_wait_that_the_spec_asks_for_never_stalls_and_is_not_counted_later() {
    for (fields, reason) in [
        (json!({"paused": true}), "Paused"),
        (json!({"partition": 2}), "Partitioned"),
        (json!({"mode": "StatusOnly"}), "AwaitingRemoval"),
        (json!({"mode": "Observe"}), "AwaitingRemoval"),
    ] {
        let mut world = World::outdated(2).with(fields);
        let plan = world.wait(86_400);
        plan.says(reason, &[]);
        assert_eq!(plan.wake_at, None);
        world.edit(json!({"paused": false, "partition": 0, "mode": "Manage"}));
        world.wait(599).says("Replacing", &[]);
        assert_eq!(world.milestones, []);
    }
}

#[test]
fn min_ready_seconds_longer_than_the_deadline_is_no_stall() {
    for revision in ["a", "b"] {
        let mut world = World::outdated(2).with(json!({"minReadySeconds": 900}));
        world.create(0, revision, Ready);
        world.wait(910).says("Replacing", &["db-1"]);
        assert_eq!(world.milestones, [], "{revision}");
    }
}

#[test]
fn a_wait_that_ended_while_the_operator_was_down_is_no_stall() {
    let mut world = World::of(&[Old(Unready), Old(Ready)]);
    world.settle();
    world.turn(0, Ready);
    world.pass(3600);
    world.restart_operator();
    world.step().says("Replacing", &["db-1"]);
}

#[test]
fn a_slow_rollout_that_keeps_moving_never_stalls() {
    let mut world = World::outdated(3);
    for ordinal in [2, 1, 0] {
        world.wait(590);
        world.recreate(ordinal, Unready);
        world.wait(590);
        world.turn(ordinal, Ready);
    }
    world.settle().says("UpToDate", &[]);
    assert!(!world.milestones.contains(&Milestone::Stalled));
}

#[test]
fn a_flapping_pod_is_no_progress() {
    let mut world = World::of(&[New(Ready), Old(Ready), New(Crashing)]);
    for state in [Unready, Ready].repeat(5) {
        world.wait(60);
        world.turn(0, state);
    }
    world.settle().says(STALL, &["db-2"]);
}

#[test]
fn a_new_template_clears_the_stall_before_it_is_observed() {
    let mut world = World::of(&[Old(Ready), New(Unready)]);
    world.wait(600).says(STALL, &[]);
    world.set().generation += 1;
    world.settle().says("NotObserved", &[]);
    world.template("c");
    world.wait(599).says("PodUnavailable", &[]);
    world.wait(1).says(STALL, &[]);
}

#[test]
fn turns_that_are_given_up_again_and_again_stall_once_and_recover() {
    let hooks = json!({"beforePod": [call("drain", json!({"delay": "20s"}))], "afterPod": [always("undrain")]});
    let mut world = World::outdated(2).with_hooks(hooks);
    // Each eviction passes its dry run, and is refused once the hook has run.
    for _ in 0..200 {
        world.budget_refuses = !world.policy.status.turns.is_empty();
        world.wait(5);
    }
    assert!(world.ran("undrain db-1") > 3);
    world.settle().says(STALL, &["db-1"]);
    assert_eq!((world.removed.len(), &world.milestones), (0, &vec![Milestone::Stalled]));
    world.budget_refuses = false;
    world.wait(60).says("Replacing", &["db-1"]);
}

#[test]
fn hooks_that_outlast_the_progress_deadline_are_no_stall() {
    let slow = |name| json!([call(name, json!({"delay": "15m"}))]);
    let hooks = json!({"beforeRollout": slow("freeze"), "beforePod": slow("drain"), "afterPod": slow("warm")});
    let mut world = World::outdated(1).with_steps(json!({"hooks": hooks, "gates": [plain("green")]}));
    world.wait(1800);
    world.recreate(0, Ready);
    world.wait(900).says("UpToDate", &[]);
    assert!(!world.milestones.contains(&Milestone::Stalled));
}
