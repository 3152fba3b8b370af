//! `[correct-only-when-verified]` and `[work-from-pods]`: when `currentRevision` is written, and that it is never
//! believed.

use super::*;

#[test]
fn the_status_is_corrected_once_when_the_set_is_verified() {
    for (mode, replicas) in [("Manage", 2), ("StatusOnly", 6), ("Manage", 0)] {
        let mut world = World::of(&vec![New(Ready); replicas]).with(json!({"mode": mode}));
        let read = Arc::new(world.set().clone());
        let plan = world.step();
        assert_eq!(plan.actions, [Action::Correct(read)], "{mode}");
        assert!(!plan.status.holds(READY), "Ready must wait for the write");
        world.wait(3600).says("UpToDate", &[]);
        assert_eq!((world.corrections, world.removed), (1, vec![]));
    }
}

#[test]
fn a_set_that_is_not_verified_is_neither_corrected_nor_ready() {
    type Flaw = (&'static str, fn(&mut World));
    let flaws: [Flaw; 10] = [
        ("not OnDelete", |world| world.set().strategy = "RollingUpdate".into()),
        ("not observed", |world| world.set().generation += 1),
        ("being deleted", |world| world.set().deleting = true),
        ("an empty slot", |world| world.vanish(0)),
        ("an outdated pod", |world| world.create(0, "a", Ready)),
        ("an unready pod", |world| world.turn(0, Unready)),
        ("a terminating pod", |world| world.turn(0, Terminating)),
        ("a pod within minReadySeconds", |world| world.set().min_ready_seconds = 7200),
        ("a departing pod", |world| world.set().replicas = 1),
        ("no replicas, but pods", |world| world.set().replicas = 0),
    ];
    for (flaw, apply) in flaws {
        for (mode, current) in [("Manage", "a"), ("Manage", "b"), ("StatusOnly", "a"), ("StatusOnly", "b")] {
            let mut world = World::up_to_date(2).with(json!({"mode": mode}));
            world.set().current_revision = current.into();
            apply(&mut world);
            let plan = world.plan();
            assert!(!plan.corrects() && !plan.status.holds(READY), "{flaw}, {mode}, {current}");
        }
    }
}

#[test]
fn a_status_that_is_right_already_is_not_written() {
    assert_eq!(World::up_to_date(3).plan().actions, []);
}

#[test]
fn a_correction_that_is_undone_is_made_again() {
    let mut world = World::of(&[New(Ready)]);
    world.settle();
    world.set().current_revision = "a".into();
    world.settle().says("UpToDate", &[]);
    assert_eq!(world.corrections, 2);
}

#[test]
fn pods_deleted_by_hand_lead_to_one_correction_after_the_last() {
    let mut world = World::outdated(6).with(json!({"mode": "StatusOnly"}));
    for ordinal in 0..6 {
        world.settle().says("AwaitingRemoval", &[&format!("db-{ordinal}")]);
        world.turn(ordinal, Terminating);
        world.settle();
        world.recreate(ordinal, Unready);
        world.settle();
        assert_eq!(world.corrections, 0);
        world.turn(ordinal, Ready);
    }
    world.settle().says("UpToDate", &[]);
    assert_eq!((world.corrections, world.removed), (1, vec![]));
}

#[test]
fn a_pause_does_not_hold_the_correction_back() {
    World::of(&[New(Ready)]).with(json!({"paused": true})).settle().says("UpToDate", &[]);
}

#[test]
fn a_partitioned_set_is_not_corrected() {
    let mut world = World::outdated(3).with(json!({"partition": 1}));
    assert_eq!(world.roll(), [[2], [1]]);
    assert_eq!(world.corrections, 0);
}

#[test]
fn a_failed_correction_is_reported_and_tried_again() {
    for (refusal, reason, phrase) in [
        (Refusal::Forbidden("patch statefulsets/status".into()), "Forbidden", "patch statefulsets/status"),
        (Refusal::Other("a webhook denied it".into()), "ProgressDeadlineExceeded", "a webhook denied it"),
    ] {
        let mut world = World::of(&[New(Ready)]);
        world.correction_failure = Some(refusal);
        world.wait(600).says(reason, &[phrase]);
        world.correction_failure = None;
        world.wait(10).says("UpToDate", &[]);
    }
}

#[test]
fn after_a_revert_equal_revisions_do_not_hide_an_outdated_pod() {
    let mut world = World::of(&[Old(Ready), Old(Ready), New(Ready)]);
    world.template("a");
    assert!(!world.plan().status.holds(READY));
    assert_eq!(world.roll(), [[2]]);
    world.plan().says("UpToDate", &[]);
    assert_eq!(world.corrections, 0);
}
