//! `[fix-reaches-broken-pods]`, and that other unready pods are left alone.

use super::*;

/// The policy has removed db-2, and its replacement is in this state.
fn replaced_by(state: State) -> World {
    let mut world = World::outdated(3);
    world.settle();
    world.recreate(2, state);
    world.settle();
    world
}

#[test]
fn a_pod_that_cannot_run_is_broken_after_broken_after() {
    for state in [Crashing, HalfCrashing, PullFailing, Unschedulable] {
        let mut world = World::outdated(3).with(json!({"brokenAfter": "90s"}));
        world.turn(0, state);
        world.wait(89).says("PodUnavailable", &["db-0"]);
        assert_eq!(world.removed, NONE, "{state:?}");
        world.wait(2);
        assert_eq!(world.removed, [0], "{state:?}");
    }
}

#[test]
fn a_terminating_pod_is_not_broken() {
    let mut world = World::of(&[Old(Crashing), Old(Ready)]);
    world.pod(0).terminating = true;
    assert_eq!(world.plan().actions, []);
}

#[test]
fn a_corrected_template_reaches_the_failing_replacement_first() {
    for state in [Crashing, HalfCrashing, Unschedulable, Unready] {
        let mut world = replaced_by(state);
        world.wait(10);
        world.template("c");
        world.wait(19);
        assert_eq!(world.removed, [2], "{state:?}");
        world.wait(2);
        assert_eq!(world.roll(), [[2], [1], [0]], "{state:?}");
        world.plan().says("UpToDate", &[]);
    }
}

#[test]
fn a_revert_replaces_only_the_pod_that_failed_to_pull() {
    let mut world = replaced_by(PullFailing);
    world.template("a");
    world.wait(29);
    assert_eq!(world.removed, [2]);
    world.wait(2);
    assert_eq!(world.roll(), [[2]]);
    world.plan().says("UpToDate", &[]);
}

#[test]
fn a_replacement_that_was_once_available_is_left_alone() {
    for operator_saw_it in [true, false] {
        let mut world = replaced_by(Unready);
        world.edit(json!({"partition": 2}));
        world.turn(2, Ready);
        if operator_saw_it {
            world.settle();
        }
        world.pass(10);
        world.turn(2, Unready);
        world.template("c");
        world.wait(3600);
        assert_eq!(world.removed, [2], "seen: {operator_saw_it}");
    }
}

#[test]
fn a_replacement_that_was_ready_but_never_available_is_broken() {
    let mut world = replaced_by(Unready).with(json!({"minReadySeconds": 60}));
    world.wait(100);
    world.turn(2, Ready);
    world.wait(20);
    world.turn(2, Unready);
    world.template("c");
    world.wait(31);
    assert_eq!(world.removed, [2, 2]);
}

#[test]
fn an_unready_pod_that_someone_else_replaced_is_left_alone() {
    let mut world = World::of(&[Old(Ready), Old(Ready), New(Unready)]);
    world.settle();
    world.template("c");
    world.wait(3600);
    assert_eq!(world.removed, NONE);
}

#[test]
fn a_crashing_pod_goes_first_and_no_ready_pod_until_it_is_available() {
    let mut world = World::of(&[Old(Crashing), Old(Ready), Old(Ready)]);
    world.settle();
    world.recreate(0, Unready);
    world.wait(120);
    assert_eq!(world.removed, [0]);
    world.turn(0, Ready);
    assert_eq!(world.roll(), [[2], [1]]);
}

#[test]
fn broken_pods_that_still_run_go_one_after_the_other_from_the_lowest() {
    let world = World::of(&[Old(Ready), Old(HalfCrashing), Old(HalfCrashing), Old(Ready)]);
    assert_eq!(world.clone().roll(), [[1], [2], [3], [0]]);
    assert_eq!(world.ordered().roll(), [[1], [2], [3], [0]]);
}

#[test]
fn a_broken_pod_that_runs_waits_for_slots_that_are_down_and_not_broken() {
    for (budget, removes) in [(1, vec![]), (2, vec![0]), (3, vec![0, 1])] {
        for content in [Empty, New(Unready), Old(Unready)] {
            let world = World::of(&[Old(HalfCrashing), Old(HalfCrashing), content, Old(Ready)]);
            assert_eq!(
                world.with(json!({"maxUnavailable": budget})).plan().removes(),
                removes,
                "{content:?}, {budget}"
            );
        }
    }
}

#[test]
fn a_broken_pod_with_nothing_running_is_deleted_whatever_the_budget() {
    let plan = World::of(&[New(Unready), Old(HalfCrashing), Old(Crashing), Old(Unschedulable), Old(Ready)]).plan();
    assert_eq!(plan.removes(), [2, 3]);
    assert!(plan.removals().all(|removal| removal.by == Removal::Delete && removal.broken));
}

#[test]
fn a_broken_pod_goes_although_another_is_departing() {
    for state in [Crashing, HalfCrashing] {
        let mut world = World::of(&[Old(state), Old(Ready), Old(Ready)]).ordered();
        world.set().replicas = 2;
        assert_eq!(world.roll(), [[0]], "{state:?}");
    }
}

#[test]
fn running_unready_pods_are_left_alone_unless_replace_unready() {
    let mut world = World::of(&[Old(Unready); 4]).with(json!({"maxUnavailable": 2}));
    world.wait(600).says("ProgressDeadlineExceeded", &["db-0", "replaceUnready"]);
    assert_eq!(world.removed, NONE);
    world.edit(json!({"replaceUnready": true}));
    assert_eq!(world.roll(), [[0, 1], [2, 3]]);
}

#[test]
fn under_a_quorum_budget_only_broken_pods_with_nothing_running_go() {
    for (state, removed, reason, phrase) in
        [(Crashing, vec![0, 1], "Replacing", "db-0"), (HalfCrashing, vec![], "DisruptionBudget", BUDGET)]
    {
        let mut world = World::of(&[Old(state), Old(state), Old(Ready)]);
        world.budget_refuses = true;
        world.wait(599).says(reason, &[phrase]);
        world.wait(1).says("ProgressDeadlineExceeded", &[phrase]);
        assert_eq!(world.removed, removed);
    }
}

#[test]
fn a_refused_pod_is_deleted_once_nothing_in_it_runs() {
    let mut world = World::of(&[Old(HalfCrashing), Old(Ready)]);
    world.budget_refuses = true;
    world.wait(120);
    world.turn(0, Crashing);
    world.wait(30);
    assert_eq!(world.removed, [0]);
}

#[test]
fn a_refused_eviction_does_not_forget_that_a_pod_is_a_replacement() {
    let mut world = replaced_by(Unready);
    world.budget_refuses = true;
    world.template("c");
    world.wait(120).says("DisruptionBudget", &["db-2"]);
    world.budget_refuses = false;
    world.restart_operator();
    assert_eq!(world.plan().removes(), [2]);
}

#[test]
fn a_fix_reaches_the_broken_pod_that_keeps_higher_slots_empty() {
    let mut world = World::of(&[Old(HalfCrashing), Empty, Old(Ready)]).ordered();
    world.settle();
    assert_eq!(world.removed, [0]);

    let mut parallel = World::of(&[Old(HalfCrashing), Empty, Old(Ready)]);
    parallel.settle();
    assert_eq!(parallel.removed, NONE);
}

#[test]
fn a_policy_that_is_being_deleted_removes_nothing() {
    let mut world = World::of(&[Old(Crashing), Old(Ready)]);
    world.policy.deleting = true;
    assert_eq!(world.plan().actions, []);
}
