//! `[clean-up-is-owed]`.

use super::*;

type Upset = (&'static str, fn(&mut World));

const UPSETS: [Upset; 7] = [
    ("reverted", |world| world.template("a")),
    ("paused", |world| world.edit(json!({"paused": true}))),
    ("observing", |world| world.edit(json!({"mode": "Observe"}))),
    ("deleted", |world| world.policy.deleting = true),
    ("edited", |world| world.edit_steps(json!({"hooks": {}}))),
    ("invalid", |world| world.edit(json!({"maxUnavailable": 0}))),
    ("contested", |world| world.add_neighbour("other", Mode::Manage)),
];

fn excluding(replicas: usize) -> World {
    World::outdated(replicas).with_hooks(json!({
        "beforePod": [plain("exclude"), plain("drain")],
        "afterPod": [plain("join"), always("include")],
    }))
}

/// Stopped in the second before-hook of `db-1`.
fn stuck() -> World {
    let mut world = excluding(2);
    world.app.failing = vec!["drain"];
    world.settle();
    assert!(world.policy.has_finalizer());
    world
}

#[test]
fn the_finalizer_is_held_from_before_the_first_hook_until_the_clean_up() {
    let mut world = excluding(1);
    while world.ran("exclude db-0") == 0 {
        let held = world.policy.has_finalizer();
        assert!(!world.step().status.holds(READY));
        assert!(held || world.ran("exclude db-0") == 0);
    }
    world.roll();
    assert_eq!((world.ran("include db-0"), world.policy.has_finalizer()), (1, false));
}

#[test]
fn a_turn_that_is_given_up_is_cleaned_up_even_by_a_new_process() {
    for (name, upset) in UPSETS {
        let mut world = stuck();
        upset(&mut world);
        world.restart_operator();
        world.settle();
        let outcome = (world.ran("include db-1"), world.ran("join db-1"), world.policy.has_finalizer());
        assert_eq!(outcome, (1, 0, false), "{name}");
    }
}

#[test]
fn a_rollout_that_is_given_up_is_cleaned_up() {
    for (name, upset) in UPSETS {
        let hooks = json!({"beforeRollout": [plain("freeze")], "afterRollout": [plain("report"), always("thaw")]});
        let mut world = World::outdated(2).with_hooks(hooks).with_steps(json!({"gates": [plain("whole")]}));
        world.app.failing = vec!["whole"];
        world.settle();
        upset(&mut world);
        world.settle();
        assert_eq!((world.ran("thaw"), world.ran("report"), world.policy.has_finalizer()), (1, 0, false), "{name}");
    }
}

#[test]
fn a_removal_that_a_crash_left_unsent_is_cleaned_up_once_it_cannot_land() {
    for (name, upset) in UPSETS {
        let mut world = excluding(2);
        world.crash_before_a_removal();
        upset(&mut world);
        world.wait(30);
        if world.removed.is_empty() {
            assert_eq!((world.ran("include db-1"), world.policy.has_finalizer()), (1, false), "{name}");
        } else {
            assert_eq!(name, "edited");
        }
    }
}

#[test]
fn after_a_revert_the_policy_is_not_ready_while_clean_up_is_owed() {
    let mut world = stuck();
    world.app.hanging = vec!["include"];
    world.template("a");
    world.settle().says("HookRunning", &["include"]);
    world.release();
    world.settle().says("UpToDate", &[]);
}

#[test]
fn a_drain_that_never_finishes_is_cleaned_up_at_its_deadline() {
    let mut world = stuck();
    world.wait(600).says("HookFailed", &["drain"]);
    assert_eq!((world.ran("include db-1"), world.removed.len()), (1, 0));
}

#[test]
fn an_eviction_that_is_refused_after_all_is_cleaned_up() {
    let mut world = stuck();
    world.app.failing = vec![];
    world.budget_refuses = true;
    world.wait(5).says("DisruptionBudget", &[]);
    assert_eq!((world.ran("include db-1"), world.ran("exclude db-1")), (1, 1));
}

#[test]
fn clean_up_waits_for_the_hook_that_it_undoes() {
    let mut world = excluding(2);
    world.app.hanging = vec!["exclude"];
    world.settle();
    world.edit(json!({"paused": true}));
    world.wait(5);
    assert_eq!(world.ran("include db-1"), 0);
    world.release();
    world.settle();
    assert_eq!(world.ran("include db-1"), 1);
}

#[test]
fn a_pod_that_is_late_gets_its_clean_up_at_the_deadline_and_its_other_hooks_when_it_is_back() {
    let mut world = excluding(1);
    world.settle();
    world.recreate(0, Unready);
    world.log();
    world.wait(600).says("ProgressDeadlineExceeded", &["db-0"]);
    assert_eq!(world.log(), ["include db-0"]);
    world.turn(0, Ready);
    world.settle();
    assert_eq!(world.log(), ["join db-0", "correct"]);
}

#[test]
fn clean_up_that_fails_is_retried_and_holds_its_slot() {
    let mut world = excluding(2);
    world.app.failing = vec!["include"];
    world.settle();
    world.recreate(1, Ready);
    world.settle().says("HookRunning", &["retrying hook include", "connection refused"]);
    assert_eq!(world.removed, [1]);
    world.app.failing.clear();
    world.wait(1);
    assert_eq!(world.removed, [1, 0]);
}

#[test]
fn clean_up_past_its_deadline_is_sent_once_for_each_try_and_holds_the_correction() {
    let mut world = excluding(1);
    world.app.failing = vec!["include"];
    world.roll();
    world.wait(600).says("HookFailed", &["include"]);
    world.log();
    world.wait(20);
    assert_eq!(world.log(), ["include db-0", "include db-0"]);
}

#[test]
fn clean_up_holds_a_deletion_only_until_its_deadline() {
    let mut world = stuck();
    world.app.failing = vec!["drain", "include"];
    world.policy.deleting = true;
    world.wait(599);
    assert!(world.policy.has_finalizer());
    world.wait(1);
    assert!(!world.policy.has_finalizer());
    assert!(world.milestones.iter().any(|milestone| matches!(milestone, Milestone::StepPassedOver { .. })));
}

#[test]
fn clean_up_never_holds_back_a_broken_pod() {
    let mut world = excluding(2);
    world.app.failing = vec!["include"];
    world.settle();
    world.recreate(1, Ready);
    world.turn(0, HalfCrashing);
    world.wait(31);
    assert_eq!(world.removed, [1, 0]);
}

#[test]
fn a_pod_hook_that_fails_for_good_also_brings_the_clean_up_of_the_rollout() {
    for list in ["beforePod", "afterStart", "afterPod"] {
        let hooks = json!({"beforeRollout": [plain("freeze")], list: [plain("bad")], "afterRollout": [always("thaw")]});
        let mut world = World::outdated(2).with_hooks(hooks);
        world.app.failing = vec!["bad"];
        world.roll();
        world.wait(600).says("HookFailed", &["bad"]);
        assert_eq!((world.ran("thaw"), world.policy.has_finalizer()), (1, false), "{list}");
        world.app.failing.clear();
        world.wait(10);
        world.roll();
        assert_eq!((world.ran("freeze"), world.ran("thaw"), world.corrections), (2, 2, 1), "{list}");
    }
}

#[test]
fn clean_up_that_is_dropped_is_not_sent_as_well() {
    let mut world = stuck();
    world.app.failing = vec!["drain", "include"];
    world.policy.deleting = true;
    world.settle();
    world.pass(600);
    world.settle();
    assert_eq!((world.ran("include db-1"), world.policy.has_finalizer()), (1, false));
}

#[test]
fn a_rollout_that_is_upset_after_its_last_removal_is_cleaned_up() {
    let switched: Upset = ("switched", |world| world.set().strategy = "RollingUpdate".into());
    for (name, upset) in UPSETS.into_iter().chain([switched]) {
        let hooks = json!({"beforeRollout": [plain("freeze")], "afterRollout": [always("thaw")]});
        let mut world = World::outdated(1).with_hooks(hooks);
        world.settle();
        upset(&mut world);
        world.roll();
        assert_eq!((world.ran("thaw"), world.policy.has_finalizer()), (1, false), "{name}");
    }
}
