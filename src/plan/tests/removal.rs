//! `[remove-by-uid]`, `[no-replacement-loop]`, disruption budgets, and removals that fail.

use super::*;

#[test]
fn a_removal_names_the_pod_by_uid_and_goes_the_way_of_the_spec() {
    for (fields, by) in [(json!({}), Removal::Evict), (json!({"removal": "Delete"}), Removal::Delete)] {
        let mut world = World::outdated(2).with(fields);
        let pod = Arc::new(world.pod(1).clone());
        assert_eq!(
            world.plan().actions,
            [Action::Remove(PodRemoval {
                pod,
                by,
                cause: crate::api::Cause::Outdated,
                broken: false,
                evictions_ahead: 0
            })]
        );
    }
}

#[test]
fn a_budget_of_zero_is_named_and_delete_goes_past_it() {
    let mut world = World::outdated(3);
    world.budget_refuses = true;
    world.wait(60).says("DisruptionBudget", &["db-2", BUDGET]);
    assert_eq!(world.removed, NONE);
    world.edit(json!({"removal": "Delete"}));
    world.wait(30);
    assert_eq!(world.roll(), [[2], [1], [0]]);
}

#[test]
fn evict_follows_a_disruption_budget_that_is_tighter_than_max_unavailable() {
    let mut world = World::outdated(4).with(json!({"maxUnavailable": 3}));
    assert_eq!(world.clone().with(json!({"removal": "Delete"})).roll(), [vec![1, 2, 3], vec![0]]);
    for ordinal in [3, 2, 1, 0] {
        world.budget_refuses = false;
        world.observations.budget_changed();
        for _ in 0..3 {
            let plan = world.plan();
            world.store(&plan);
            for action in &plan.actions {
                world.budget_refuses = world.pods.iter().any(|pod| pod.terminating);
                world.act(action);
            }
        }
        assert_eq!(world.removed.last(), Some(&ordinal));
        world.recreate(ordinal, Ready);
    }
    world.settle().says("UpToDate", &[]);
    assert_eq!(world.removed, [3, 2, 1, 0]);
}

#[test]
fn a_change_of_the_disruption_budget_is_followed_at_once() {
    let mut world = World::outdated(2);
    world.budget_refuses = true;
    world.wait(100);
    world.budget_refuses = false;
    world.observations.budget_changed();
    world.settle();
    assert_eq!(world.removed, [1]);
}

#[test]
fn a_forbidden_removal_stalls_at_once_and_heals() {
    let mut world = World::outdated(2);
    world.removal_failure = Some(RemovalOutcome::Refused(Refusal::Forbidden("create pods/eviction".into())));
    world.settle().says("Forbidden", &["create pods/eviction"]);
    world.wait(3600);
    assert_eq!(world.milestones, [Milestone::Stalled]);
    world.removal_failure = None;
    world.wait(30).says("Replacing", &["db-1"]);
}

#[test]
fn a_removal_that_keeps_failing_holds_its_slot_and_stalls_once() {
    let mut world = World::outdated(3);
    world.removal_failure = Some(RemovalOutcome::Uncertain("the request timed out".into()));
    world.wait(700).says("ProgressDeadlineExceeded", &["db-2", "the request timed out"]);
    assert_eq!(world.milestones, [Milestone::Stalled]);
    assert_eq!(world.observations.removals.len(), 1, "no other pod was tried");
    world.removal_failure = None;
    world.wait(10).says("Replacing", &[]);
    assert_eq!(world.removed, [2]);
}

/// Brings db-2 back on the old revision, this many times.
fn relapse(world: &mut World, times: usize) -> Plan {
    for _ in 0..times {
        world.settle();
        assert!(world.pod(2).terminating);
        world.create(2, "a", Unready);
        world.settle();
        world.restart_operator();
        world.turn(2, Ready);
    }
    world.settle()
}

#[test]
fn a_slot_that_comes_back_outdated_three_times_stalls_the_policy() {
    let mut world = World::outdated(3);
    relapse(&mut world, 2).says("Replacing", &[]);
    relapse(&mut world, 1).says("ReplacementLoop", &["db-2"]);
    world.wait(3600).says("ReplacementLoop", &[]);
    assert_eq!(world.removed, [2, 2, 2]);
}

#[test]
fn a_replacement_loop_ends_with_a_new_template_or_an_updated_pod() {
    let cures: [fn(&mut World); 2] = [|world| world.template("c"), |world| world.recreate(2, Ready)];
    for cure in cures {
        let mut world = World::outdated(3);
        relapse(&mut world, 3);
        cure(&mut world);
        world.roll();
        world.plan().says("UpToDate", &[]);
    }
}

#[test]
fn replacements_overtaken_by_new_templates_are_no_loop() {
    let mut world = World::outdated(3);
    for revision in ["c", "b", "c", "b", "d"] {
        world.settle();
        world.recreate(2, Ready);
        world.template(revision);
    }
    assert_eq!(world.roll(), [[2], [1], [0]]);
}
