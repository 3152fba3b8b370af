//! `[order-of-a-turn]` and `[hook-runs-at-least-once]`: hooks that fail, or outlive a process.

use super::*;

fn draining(replicas: usize) -> World {
    World::outdated(replicas).with_hooks(json!({"beforePod": [plain("drain")]}))
}

#[test]
fn the_steps_of_a_rollout_come_in_order() {
    let mut world = World::outdated(1).with_steps(json!({"gates": [plain("whole")]})).with_hooks(json!({
        "beforeRollout": [plain("freeze")],
        "beforePod": [plain("drain"), plain("flush")],
        "afterStart": [plain("unseal")],
        "afterPod": [plain("join")],
        "afterRollout": [plain("thaw")],
    }));
    world.settle();
    assert_eq!(world.log(), ["freeze", "whole db-0", "dry run db-0", "drain db-0", "flush db-0", "remove db-0"]);
    world.recreate(0, Unschedulable);
    world.settle();
    assert_eq!(world.log(), [""; 0]);
    world.turn(0, Unready);
    world.settle();
    assert_eq!(world.log(), ["unseal db-0"]);
    world.turn(0, Ready);
    world.settle().says("UpToDate", &[]);
    assert_eq!(world.log(), ["join db-0", "thaw", "whole db-0", "correct"]);
}

#[test]
fn no_hook_runs_for_an_eviction_that_would_be_refused() {
    let mut world = draining(2);
    world.budget_refuses = true;
    world.wait(60).says("DisruptionBudget", &[BUDGET]);
    assert_eq!(world.ran("drain db-1"), 0);
}

#[test]
fn no_hook_runs_unless_the_policy_manages() {
    for mode in ["StatusOnly", "Observe"] {
        let mut world = draining(2).with(json!({"mode": mode}));
        world.wait(60).says("AwaitingRemoval", &[]);
        assert_eq!(world.log(), [""; 0]);
    }
}

#[test]
fn the_safety_rules_are_asked_again_after_the_before_hooks() {
    let mut world = draining(3);
    world.app.hanging = vec!["drain"];
    world.settle().says("HookRunning", &["running hook drain for db-2"]);
    world.turn(0, Unready);
    world.release();
    world.settle().says("PodUnavailable", &["db-0"]);
    assert_eq!(world.wait(30).status.turns, []);
    assert_eq!(world.removed, NONE);
}

#[test]
fn a_pod_that_its_own_hook_made_unready_is_not_broken_and_still_goes() {
    let mut world = draining(2).with(json!({"replaceUnready": true}));
    world.app.hanging = vec!["drain"];
    world.settle();
    world.turn(1, Unready);
    world.wait(120);
    assert_eq!(world.removed, NONE);
    world.release();
    world.settle();
    assert_eq!(world.removed, [1]);
}

#[test]
fn turns_overlap_only_if_every_pod_hook_acts_on_its_subject() {
    for (pods, waves) in [("Subject", 1), ("Others", 2), ("All", 2), ("Any", 2)] {
        let hooks = json!({"afterPod": [call("join", json!({"pods": pods}))]});
        let mut world = World::outdated(2).with(json!({"maxUnavailable": 2})).with_hooks(hooks);
        assert_eq!(world.roll().len(), waves, "{pods}");
    }
}

#[test]
fn a_delay_after_each_pod_spaces_the_removals_across_a_restart() {
    let mut world = World::outdated(2).with_hooks(json!({"afterPod": [call("warm-up", json!({"delay": "20m"}))]}));
    world.settle();
    world.recreate(1, Ready);
    world.wait(700).says("HookRunning", &["warm-up"]);
    world.restart_operator();
    world.wait(499);
    assert_eq!(world.removed, [1]);
    world.wait(1);
    assert_eq!(world.removed, [1, 0]);
}

#[test]
fn a_new_process_resumes_at_the_same_step_with_the_same_job() {
    let mut world = World::outdated(1).with_hooks(json!({"beforePod": [plain("drain"), job("snapshot")]}));
    world.app.hanging = vec!["snapshot"];
    world.wait(5);
    world.restart_operator();
    world.release();
    world.settle();
    assert_eq!(world.log(), ["dry run db-0", "drain db-0", "snapshot db-0", "snapshot db-0", "remove db-0"]);
    assert_eq!(world.app.jobs[0], world.app.jobs[1]);
}

#[test]
fn a_job_that_fails_is_followed_by_a_new_one_after_a_pause() {
    let mut world = World::outdated(1).with_hooks(json!({"beforePod": [job("snapshot")]}));
    world.app.failing = vec!["snapshot"];
    world.wait(9).says("HookRunning", &["retrying hook snapshot"]);
    assert_eq!(world.app.jobs.len(), 1);
    world.wait(1);
    assert_ne!(world.app.jobs[0], world.app.jobs[1]);
}

#[test]
fn a_hook_past_its_deadline_stalls_the_policy_until_a_later_try_passes() {
    let mut world = draining(2);
    world.app.failing = vec!["drain"];
    world.wait(599).says("HookRunning", &["retrying hook drain for db-1", "connection refused"]);
    let plan = world.wait(1);
    plan.says("HookFailed", &["drain", "connection refused", "ondelete skip"]);
    assert!(plan.status.holds(STALLED) && plan.status.turns.is_empty());
    world.wait(60).says("HookFailed", &[]);
    world.app.failing.clear();
    world.wait(10).says("Replacing", &["db-1"]);
    assert_eq!(world.milestones, [Milestone::Stalled]);
}

#[test]
fn a_failing_hook_is_passed_over_if_it_is_optional_or_skipped() {
    for (optional, skips) in [(true, vec![]), (false, vec!["1/drain".to_owned()])] {
        let hooks = json!({"beforePod": [call("drain", json!({"optional": optional}))]});
        let mut world = World::outdated(2).with_hooks(hooks);
        world.app.failing = vec!["drain"];
        world.step();
        world.policy.skips = skips;
        assert_eq!(world.roll(), [[1], [0]]);
    }
}

#[test]
fn a_removal_that_a_crash_left_unsent_long_ago_starts_again_from_the_gates() {
    let mut world = World::outdated(2).with_steps(json!({"gates": [plain("whole")]}));
    world.crash_before_a_removal();
    world.app.failing = vec!["whole"];
    world.pass(3600);
    world.settle();
    assert_eq!(world.removed, NONE);
}

#[test]
fn under_ordered_ready_a_lower_turn_waits_until_the_higher_pod_has_gone() {
    let mut world = draining(2).ordered().with(json!({"maxUnavailable": 2}));
    world.settle();
    assert_eq!(world.removed, [1, 0]);
}

#[test]
fn no_hook_is_sent_to_a_failed_replacement_that_goes_in_the_same_plan() {
    let mut world = World::outdated(1).with_hooks(json!({"afterStart": [plain("unseal")]}));
    world.settle();
    world.recreate(0, HalfCrashing);
    world.template("c");
    world.pass(31);
    world.settle();
    assert_eq!(world.log(), ["remove db-0", "remove db-0"]);
}
