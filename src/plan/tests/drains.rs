//! Evictions by others.

use super::*;
use crate::api::Cause;

/// `db-0` leads, and hands over to `db-1`.
fn covered(world: World) -> World {
    let hand_over = call("hand-over", json!({"whenRole": "leader", "handOver": true}));
    let mut world = world.with_steps(json!({
        "covers": ["Drains"],
        "roles": [role("leader")],
        "gates": [call("green", json!({"recheck": true}))],
        "hooks": {"beforePod": [plain("drain"), hand_over], "afterStart": [plain("unseal")], "afterPod": [always("undrain")]},
    }));
    world.app.roles = vec![("db-0", "leader")];
    world.app.successor = Some("db-1");
    world
}

fn settled(replicas: usize) -> World {
    let mut world = covered(World::up_to_date(replicas));
    world.settle().says("UpToDate", &[]);
    world
}

#[test]
fn the_leader_hands_over_and_only_the_drainer_removes_it() {
    let mut world = settled(3);
    world.ask_twice(0).says("Draining", &["db-0 may go"]);
    world.evict(0).unwrap();
    world.settle();
    world.recreate(0, Ready);
    world.settle().says("UpToDate", &[]);
    let story = ["drain db-0", "hand-over db-0", "db-0 steps down", "admit db-0", "unseal db-0", "undrain db-0"];
    assert_eq!(world.acts(), story);
    assert_eq!(world.policy.drains, []);
}

#[test]
fn one_request_begins_no_hook() {
    let mut world = settled(3);
    world.evict(0).unwrap_err();
    world.settle().says("Draining", &["asked for again"]);
    world.wait(31).says("UpToDate", &[]);
    assert_eq!(world.acts(), [""; 0]);
}

#[test]
fn a_drain_that_is_given_up_is_cleaned_up_only_once_no_eviction_can_land() {
    let mut world = settled(3);
    world.ask_twice(2);
    world.wait(59);
    assert_eq!(world.acts(), ["drain db-2"]);
    world.wait(2).says("UpToDate", &[]);
    assert_eq!(world.acts(), ["undrain db-2"]);
    assert!(world.milestones.contains(&Milestone::DrainGivenUp { slot: "db-2".into() }));
}

#[test]
fn a_pod_that_an_abandoned_drain_has_left_unready_is_not_removed() {
    let mut world = settled(3);
    world.ask_twice(2);
    world.turn(2, Unready);
    world.wait(700).says(STALL, &["db-2 is not Ready since its hooks ran"]);
    assert_eq!(world.removed, NONE);
}

#[test]
fn a_failing_gate_holds_the_drain_until_it_is_skipped() {
    let mut world = settled(3);
    world.app.failing = vec!["green"];
    assert!(!world.drain(2, 125));
    world.settle().says(STALL, &["gate green holds back db-2", "ondelete skip rop/db green", "the drain of db-2"]);
    assert!(world.evict(2).unwrap_err().contains("gate green holds back db-2"));
    world.policy.skips = vec![format!("{}/green", world.pod(2).uid)];
    assert!(world.drain(2, 2));
}

#[test]
fn a_gate_that_turns_red_withdraws_the_grant_and_the_slot_stays_reserved() {
    let mut world = settled(3);
    world.ask_twice(2);
    world.app.failing = vec!["green"];
    world.wait(4);
    world.evict(2).unwrap_err();
    world.wait(20);
    assert_eq!(world.policy.status.turns.len(), 1);
    assert_eq!(world.ran("undrain db-2"), 0);
    world.app.failing.clear();
    assert!(world.drain(2, 4));
}

#[test]
fn leadership_that_comes_back_withdraws_the_grant() {
    let mut world = settled(3);
    world.ask_twice(0);
    world.app.roles = vec![("db-0", "leader")];
    world.wait(4);
    assert!(world.drain(0, 12));
    assert_eq!(world.ran("db-0 steps down"), 2);
}

#[test]
fn a_grant_ends_by_itself_and_never_outlasts_the_budget() {
    let mut world = settled(3);
    world.ask_twice(2);
    let mut unattended = world.clone();
    unattended.pass(16);
    unattended.evict(2).unwrap_err();
    world.turn(1, Unready);
    assert!(world.evict(2).unwrap_err().contains("would exceed maxUnavailable"));
}

#[test]
fn an_ordered_set_admits_no_eviction_above_a_pod_that_has_failed() {
    let mut world = settled(3).ordered().with(json!({"maxUnavailable": 2}));
    world.ask_twice(2);
    world.turn(1, Unready);
    assert!(world.evict(2).unwrap_err().contains("OrderedReady would not re-create db-2"));
}

#[test]
fn of_two_pods_the_follower_goes_first_and_the_other_waits_until_it_is_back() {
    let mut world = settled(3);
    for _ in 0..2 {
        world.evict(0).unwrap_err();
        world.evict(2).unwrap_err();
        world.wait(5);
    }
    world.evict(0).unwrap_err();
    world.evict(2).unwrap();
    assert!(!world.drain(0, 3));
    world.recreate(2, Ready);
    assert!(world.drain(0, 2));
}

#[test]
fn an_open_turn_becomes_a_drain() {
    let mut world = covered(World::outdated(3));
    world.app.hanging = vec!["drain"];
    world.settle();
    world.evict(2).unwrap_err();
    world.release();
    world.settle();
    assert_eq!(world.policy.status.turns[0].cause, Cause::Drain);
    world.evict(2).unwrap();
    assert_eq!(world.acts(), ["drain db-2", "admit db-2"]);
}

#[test]
fn a_turn_that_lacks_a_gate_of_drains_is_begun_anew() {
    let mut world = covered(World::outdated(3));
    world.edit_steps(json!({"gates": [call("capacity", json!({"causes": ["Drain"]}))]}));
    world.app.hanging = vec!["drain"];
    world.app.failing = vec!["capacity"];
    world.settle();
    world.evict(2).unwrap_err();
    world.release();
    assert!(!world.drain(2, 4));
    assert_eq!(world.ran("undrain db-2"), 1);
    assert_eq!(world.removed, NONE);
}

#[test]
fn nothing_that_paces_a_rollout_holds_a_drain() {
    let closed = json!([{"schedule": "0 0 1 6 *", "duration": "1h"}]);
    for pacing in [json!({"paused": true}), json!({"partition": 3}), json!({"windows": closed})] {
        let mut world = covered(World::outdated(3));
        world.edit_steps(pacing.clone());
        world.edit_steps(json!({"hooks": {"beforeRollout": [plain("backup")], "afterRollout": [always("unsilence")]}}));
        world.settle();
        assert!(world.drain(1, 3), "{pacing}");
        world.recreate(1, Ready);
        world.settle();
        assert_eq!(world.acts(), ["backup", "admit db-1", "unsilence"], "{pacing}");
        assert!(world.milestones.contains(&Milestone::EvictionGranted { slot: "db-1".into(), updates: true }));
    }
}

#[test]
fn a_disruption_budget_that_would_refuse_keeps_the_leader_from_handing_over() {
    let mut world = settled(3);
    world.budget_refuses = true;
    assert!(!world.drain(0, 4));
    assert_eq!(world.acts(), [""; 0]);
    assert!(world.evict(0).unwrap_err().contains(BUDGET));
}

#[test]
fn a_pod_in_which_nothing_runs_is_admitted_at_once() {
    let mut world = settled(3);
    world.turn(1, Crashing);
    world.turn(2, Unready);
    world.evict(1).unwrap();
    world.evict(2).unwrap_err();
}

#[test]
fn an_eviction_that_only_claims_to_be_the_operators_is_refused_and_begins_nothing() {
    let mut world = settled(3);
    world.attempt(Attempt::OwnEviction, 0).unwrap_err();
    assert_eq!(world.policy.drains, []);
}

#[test]
fn covers_needs_the_mode_manage_and_a_pod_that_has_gone_still_gets_its_hooks() {
    let mut world = settled(3);
    assert!(world.drain(2, 3));
    world.edit(json!({"mode": "Observe"}));
    world.recreate(2, Ready);
    world.settle().says("InvalidSpec", &["covers needs mode Manage"]);
    assert_eq!(world.ran("unseal db-2"), 1);
    world.evict(1).unwrap();
}

#[test]
fn a_request_outlasts_a_set_that_is_created_again_over_its_pods() {
    let mut world = settled(3);
    world.evict(2).unwrap_err();
    let sets = std::mem::take(&mut world.sets);
    world.settle();
    world.sets = sets;
    world.template("c");
    world.settle().says("Draining", &["db-2"]);
    assert!(!world.removed.contains(&2));
}

#[test]
fn a_turn_that_only_keeps_a_record_does_not_void_a_grant() {
    let mut world = covered(World::of(&[Old(Ready), New(Ready), New(Ready)]));
    world.app.failing = vec!["hand-over"];
    world.settle();
    world.edit(json!({"paused": true}));
    world.settle();
    assert!(world.policy.status.turns[0].is_given_up());
    assert!(world.drain(2, 3));
}

#[test]
fn gates_that_take_longer_than_a_dry_run_counts_still_lead_to_a_grant() {
    let mut world = settled(3);
    world.app.hanging = vec!["drain"];
    world.ask_twice(2);
    world.app.hanging = vec!["green"];
    for request in std::mem::take(&mut world.app.unanswered) {
        world.answer(&request);
    }
    assert!(!world.drain(2, 3));
    assert_eq!(world.app.unanswered.len(), 1);
    let question = world.app.unanswered.remove(0);
    world.answer(&question);
    world.settle();
    world.evict(2).unwrap();
}

#[test]
fn an_unready_pod_that_still_leads_hands_over_and_a_follower_goes_without_steps() {
    for (ordinal, hand_overs) in [(0, 1), (2, 0)] {
        let probe = json!({"port": 80, "expect": {"status": [200]}, "deny": {"status": [503]}});
        let mut world = settled(3).with(json!({"roles": [{"name": "leader", "http": probe}]}));
        world.turn(ordinal, Unready);
        world.wait(120);
        assert!(world.drain(ordinal, 30));
        assert_eq!(world.ran("db-0 steps down"), hand_overs);
        assert_eq!(world.ran(&format!("drain db-{ordinal}")), hand_overs);
    }
}

#[test]
fn a_pod_that_a_hook_has_stopped_is_not_admitted_before_its_other_hooks() {
    let mut world = settled(3);
    world.app.hanging = vec!["drain"];
    world.ask_twice(2);
    world.turn(2, Crashing);
    assert!(!world.drain(2, 2));
    world.release();
    assert!(world.drain(2, 2));
}

#[test]
fn with_no_hook_every_gate_is_asked_while_a_grant_stands() {
    let mut world = World::up_to_date(3).with_steps(json!({"covers": ["Drains"], "gates": [plain("green")]}));
    world.evict(2).unwrap_err();
    world.settle().says("Draining", &["db-2 may go"]);
    world.app.failing = vec!["green"];
    world.wait(4);
    world.evict(2).unwrap_err();
}

#[test]
fn in_an_ordered_set_no_lower_pod_begins_a_turn_under_a_grant() {
    let mut world = World::up_to_date(3).with(json!({"covers": ["Drains"], "maxUnavailable": 2}));
    world.set().ordered_ready = true;
    world.evict(2).unwrap_err();
    world.pod(1).restart = Some(Restart::WholeTurn);
    world.settle();
    assert_eq!(world.removed, NONE);
    world.evict(2).unwrap();
}

#[test]
fn a_pod_that_fails_within_the_budget_voids_the_gates_answer_behind_a_grant() {
    let mut world = settled(5).with(json!({"maxUnavailable": 2}));
    world.ask_twice(2);
    world.turn(1, Unready);
    assert!(world.evict(2).unwrap_err().contains("waits for its gates"));
    world.wait(4);
    world.evict(2).unwrap();
}
