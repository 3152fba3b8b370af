//! Which notifications are stored, and until when.

use std::collections::BTreeSet;

use super::*;
use crate::api::NotificationEvent::{self, *};

fn notifying(mut world: World) -> World {
    world.notifies = true;
    world
}

fn events(world: &World) -> Vec<NotificationEvent> {
    world.policy.status.notifications.iter().map(|notification| notification.event).collect()
}

#[test]
fn each_event_is_told_once_under_an_id_of_its_own_and_quotes_no_reply() {
    let mut world = notifying(World::outdated(2))
        .with_steps(json!({"gates": [plain("green")]}))
        .with_checkpoint(json!({"name": "canary", "after": 1, "approval": true}));
    world.roll();
    for paused in [true, false] {
        world.edit(json!({"paused": paused}));
        world.restart_operator();
        world.settle();
    }
    world.app.failing = vec!["green"];
    world.approve("1/canary");
    world.wait(2000).says(STALL, &["connection refused"]);
    world.app.failing.clear();
    world.wait(20);
    world.roll();
    assert_eq!(events(&world), [Started, ApprovalNeeded, Stalled, Recovered, Finished]);

    let stored = &world.policy.status.notifications;
    assert_eq!(stored.iter().map(|notification| &notification.id).collect::<BTreeSet<_>>().len(), 5);
    assert!(stored[1].message.ends_with("run: ondelete approve rop/db -n shop"), "{}", stored[1].message);
    assert_eq!(stored[2].reason, STALL);
    assert!(stored[2].message.contains("gate green") && !json!(stored).to_string().contains("refused"));
}

#[test]
fn a_rollout_starts_when_it_may_and_one_that_is_taken_back_before_is_not_told_of() {
    let mut world = notifying(World::outdated(2));
    world.freeze();
    world.settle();
    world.template("a");
    world.settle().says("UpToDate", &[]);
    world.template("c");
    world.settle();
    world.recreate(0, Ready);
    world.settle().says("Frozen", &[]);
    assert_eq!(events(&world), []);
    world.drop_limit("freeze");
    world.roll();
    assert_eq!(events(&world), [Started, Finished]);
}

#[test]
fn a_stall_that_a_pause_ends_is_no_all_clear() {
    let mut world = notifying(World::outdated(2));
    world.settle();
    world.recreate(1, Crashing);
    world.wait(700).says(STALL, &[]);
    world.edit(json!({"paused": true}));
    world.settle();
    let message = &world.policy.status.notifications.last().unwrap().message;
    assert_eq!(message, "rollout 1 is no longer stalled; its reason is now Paused, with 1 of 2 pods available");
}

#[test]
fn none_is_stored_without_a_receiver_or_for_a_policy_that_only_observes() {
    for mut world in [World::outdated(1), notifying(World::outdated(1)).with(json!({"mode": "Observe"}))] {
        world.settle();
        world.recreate(0, Ready);
        world.set().current_revision = "b".into();
        world.settle().says("UpToDate", &[]);
        assert_eq!(events(&world), []);
    }
}

#[test]
fn one_stays_until_it_is_delivered_for_a_day_and_among_the_newest_32() {
    let mut world = notifying(World::outdated(1));
    world.roll();
    world.observations.delivered.push(world.policy.status.notifications[0].id.clone());
    world.wait(24 * 3600 - 1);
    assert_eq!(events(&world), [Finished]);
    world.wait(1);
    assert_eq!(events(&world), []);

    for revision in 2..=20 {
        world.pass(1);
        world.template(&revision.to_string());
        world.roll();
    }
    let stored = &world.policy.status.notifications;
    assert_eq!(stored.len(), 32);
    assert!(stored[0].message.starts_with("rollout 5 has started"), "{}", stored[0].message);
}
