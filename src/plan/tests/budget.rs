//! `[within-budget]` and `[lower-slots-first]`: which Ready pods go, and how many at a time.

use super::*;

#[test]
fn a_restart_replaces_each_pod_once_and_in_order() {
    for (order, waves) in [("Descending", [[2], [1], [0]]), ("Ascending", [[0], [1], [2]])] {
        for ordered_ready in [false, true] {
            let mut world = World::up_to_date(3).with(json!({"order": order}));
            world.set().ordered_ready = ordered_ready;
            world.settle();
            world.template("restarted");
            assert_eq!(world.roll(), waves, "{order}");
            world.plan().says("UpToDate", &[]);
            assert_eq!(world.corrections, 1);
        }
    }
}

#[test]
fn updated_pods_are_never_removed() {
    let mut world = World::of(&[New(Ready), Old(Ready), New(Crashing), New(Unschedulable)]);
    world.edit(json!({"maxUnavailable": "100%", "replaceUnready": true}));
    assert_eq!(world.roll(), [[1]]);
}

#[test]
fn a_percentage_is_rounded_down_and_never_below_one() {
    for (replicas, amount, together) in [
        (3, json!("20%"), 1),
        (7, json!("25%"), 1),
        (8, json!("25%"), 2),
        (5, json!("99%"), 4),
        (5, json!(2), 2),
        (2, json!(9), 2),
    ] {
        let mut world = World::outdated(replicas).with(json!({"maxUnavailable": amount}));
        let waves = world.roll();
        assert_eq!(waves.iter().map(Vec::len).max(), Some(together), "{amount} of {replicas}");
        assert_eq!(world.removed.len(), replicas);
    }
}

#[test]
fn a_full_budget_with_delete_removes_every_pod_together() {
    let mut world = World::outdated(4).with(json!({"maxUnavailable": "100%", "removal": "Delete"}));
    world.budget_refuses = true;
    assert_eq!(world.roll(), [[0, 1, 2, 3]]);
}

#[test]
fn every_kind_of_unavailable_slot_uses_up_the_budget() {
    for content in [Empty, Old(Unready), Old(Terminating), New(Unready), New(Crashing), New(Terminating)] {
        for (budget, removes) in [(1, vec![]), (2, vec![3]), (3, vec![3, 2])] {
            let contents = [content, Old(Ready), Old(Ready), Old(Ready), New(Ready)];
            let world = World::of(&contents).with(json!({"maxUnavailable": budget}));
            assert_eq!(world.plan().removes(), removes, "{content:?} with a budget of {budget}");
        }
    }
}

#[test]
fn a_slot_frees_up_without_waiting_for_a_batch() {
    let mut world = World::outdated(5).with(json!({"maxUnavailable": 2}));
    assert_eq!(world.step().removes(), [4, 3]);
    world.recreate(3, Ready);
    assert_eq!(world.step().removes(), [2]);
}

#[test]
fn a_removal_counts_before_any_cache_shows_it() {
    let mut world = World::outdated(3);
    world.step();
    world.pod(2).terminating = false;
    world.wait(120).says("Replacing", &["db-2"]);
    assert_eq!(world.removed, [2]);
}

#[test]
fn a_pod_that_stays_ready_while_it_terminates_holds_its_slot() {
    let mut world = World::outdated(3);
    world.step();
    world.restart_operator();
    assert!(world.pod(2).ready);
    world.wait(120).says("Replacing", &["db-2"]);
    assert_eq!(world.removed, [2]);
}

#[test]
fn the_next_removal_waits_out_min_ready_seconds_in_full() {
    let mut world = World::outdated(3);
    world.set().min_ready_seconds = 60;
    world.step();
    // The pod's own record of this moment is cut to the second.
    world.now += SignedDuration::from_millis(900);
    world.recreate(2, Ready);
    world.now += SignedDuration::from_millis(59_999);
    world.settle();
    assert_eq!(world.removed, [2]);
    world.wait(1);
    assert_eq!(world.removed, [2, 1]);
}

#[test]
fn outdated_pods_within_min_ready_seconds_count_against_the_budget() {
    let mut world = World::outdated(3).with(json!({"minReadySeconds": 300, "replaceUnready": true}));
    (0..3).for_each(|ordinal| world.create(ordinal, "a", Ready));
    world.wait(299).says("PodUnavailable", &["minReadySeconds"]);
    assert_eq!(world.removed, NONE);
}

#[test]
fn under_ordered_ready_no_running_pod_goes_above_an_unavailable_slot() {
    for (contents, parallel, ordered) in [
        ([New(Unready), Old(Ready), Old(Ready)], vec![2, 1], vec![]),
        ([Empty, New(Ready), Old(Ready)], vec![2], vec![]),
        ([New(Unready), Old(HalfCrashing), New(Ready)], vec![1], vec![]),
        ([New(Unready), Old(Crashing), New(Ready)], vec![1], vec![1]),
        ([Old(Ready), Old(Ready), New(Unready)], vec![1, 0], vec![1, 0]),
    ] {
        let world = World::of(&contents).with(json!({"maxUnavailable": 3}));
        assert_eq!(world.plan().removes(), parallel, "Parallel {contents:?}");
        assert_eq!(world.ordered().plan().removes(), ordered, "OrderedReady {contents:?}");
    }
}

#[test]
fn under_ordered_ready_a_removal_just_planned_holds_the_slots_above() {
    let mut world = World::outdated(3).ordered().with(json!({"maxUnavailable": 3, "order": "Ascending"}));
    assert_eq!(world.roll(), [[0], [1], [2]]);
}

#[test]
fn a_pause_and_a_partition_keep_even_broken_pods() {
    for (fields, reason) in [(json!({"paused": true}), "Paused"), (json!({"partition": 2}), "PodUnavailable")] {
        let mut world = World::of(&[Old(Crashing), Old(Ready)]).with(fields).with(json!({"maxUnavailable": 2}));
        world.wait(60).says(reason, &[]);
        assert_eq!(world.removed, NONE);
    }
}

#[test]
fn lowering_the_partition_lets_the_rollout_go_on() {
    let mut world = World::outdated(3).with(json!({"partition": 9, "order": "Ascending"}));
    assert_eq!(world.roll().concat(), NONE);
    world.edit(json!({"partition": 1}));
    assert_eq!(world.roll(), [[1], [2]]);
    world.edit(json!({"partition": 0}));
    assert_eq!(world.roll(), [[0]]);
}
