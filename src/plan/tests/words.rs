//! Slots, belonging, outdated, available, departing and observed.

use super::*;

fn counts(plan: &Plan) -> (i32, i32, i32) {
    let target = &plan.status.targets[0];
    (target.replicas, target.updated_replicas, target.available_replicas)
}

#[test]
fn slots_begin_at_the_first_ordinal() {
    let mut world = World::of(&[Empty, Empty, Old(Ready), Old(Ready), Old(Ready)]).with(json!({"partition": 1}));
    world.set().first_ordinal = 2;
    world.set().replicas = 3;
    assert_eq!(world.roll(), [[4], [3]]);
    world.plan().says("Partitioned", &[]);
}

#[test]
fn ordinals_are_ordered_as_numbers() {
    assert_eq!(World::outdated(12).roll().concat(), [11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0]);
}

#[test]
fn a_pod_of_another_owner_neither_fills_a_slot_nor_is_removed() {
    for content in [Old(Ready), Old(Crashing), New(Ready)] {
        let mut world = World::of(&[New(Ready), content]);
        world.pod(1).owner = "an-earlier-db".into();
        let plan = world.plan();
        assert_eq!((counts(&plan), &plan.actions), ((2, 1, 1), &vec![]), "{content:?}");
    }
}

#[test]
fn a_pod_of_another_owner_is_not_departing() {
    let mut world = World::up_to_date(2);
    world.create(2, "a", Ready);
    world.pod(2).owner = "another".into();
    world.plan().says("UpToDate", &[]);
}

#[test]
fn any_label_but_the_update_revision_is_outdated() {
    for (label, removes) in [("b", vec![]), ("a", vec![0]), ("older", vec![0]), ("", vec![0])] {
        let mut world = World::up_to_date(1);
        world.pod(0).revision = label.into();
        assert_eq!(world.plan().removes(), removes, "{label:?}");
    }
}

#[test]
fn only_a_ready_pod_that_stays_is_available() {
    for (content, available) in [(New(Ready), 1), (Old(Ready), 1), (New(Unready), 0), (New(Terminating), 0), (Empty, 0)]
    {
        assert_eq!(counts(&World::of(&[content]).plan()).2, available, "{content:?}");
    }
}

#[test]
fn the_larger_min_ready_seconds_applies() {
    for (policy, set) in [(60, 0), (0, 60), (60, 10), (10, 60)] {
        let mut world = World::up_to_date(1).with(json!({"minReadySeconds": policy}));
        world.set().min_ready_seconds = set;
        world.recreate(0, Ready);
        assert_eq!(counts(&world.wait(59)).2, 0, "{policy} and {set}");
        assert_eq!(counts(&world.wait(2)).2, 1, "{policy} and {set}");
    }
}

#[test]
fn no_ready_pod_goes_while_one_is_departing() {
    for (first_ordinal, departing) in [(0, 3), (1, 0)] {
        for state in [Ready, Terminating] {
            let mut world = World::outdated(4).with(json!({"maxUnavailable": 3}));
            world.set().first_ordinal = first_ordinal;
            world.set().replicas = 3;
            world.turn(departing, state);
            world.settle().says("PodUnavailable", &[&format!("db-{departing}")]);
            assert_eq!(world.removed, NONE);
            world.vanish(departing);
            assert_eq!(world.plan().removes().len(), 3);
        }
    }
}

#[test]
fn nothing_goes_from_a_set_that_is_not_observed() {
    let changes: [fn(&mut SetView); 2] = [|set| set.generation += 1, |set| set.update_revision.clear()];
    for change in changes {
        let mut world = World::of(&[Old(Crashing), Old(Ready)]).with(json!({"maxUnavailable": 2}));
        change(world.set());
        world.settle().says("NotObserved", &["db"]);
        assert_eq!(world.removed, NONE);
    }
}

#[test]
fn the_status_counts_from_the_pods() {
    let mut world = World::of(&[Old(Ready), New(Unready), New(Ready), New(Terminating), Empty, New(Ready)]);
    world.set().replicas = 5;
    world.template("b");
    let plan = world.plan();
    assert_eq!(counts(&plan), (5, 2, 2));
    assert_eq!((plan.status.target.as_str(), plan.status.updated.as_str()), ("db", "2/5"));
    let target = &plan.status.targets[0];
    assert_eq!((target.name.as_str(), target.observed_generation, target.update_revision.as_str()), ("db", 2, "b"));
}

#[test]
fn an_absurd_number_of_replicas_is_counted_in_full() {
    let mut world = World::outdated(1).with(json!({"maxUnavailable": 50_000}));
    world.set().replicas = i32::MAX as usize;
    let plan = world.plan();
    assert_eq!((counts(&plan), plan.actions), ((i32::MAX, 0, 1), vec![]));
}
