//! A restart of the leader of a real cluster, with the shipped recipe and under writes.

use ondelete_e2e::recipe::{Client, Witness, shipped};

use super::*;
use crate::recipes::{etcd, redis};

async fn restarts_the_leader(t: &Scenario, set: &str, client: impl Client) {
    t.apply(shipped(set)).await;
    t.wait_until_done(set).await;
    let before = fingerprint(t, set).await;
    let leader = format!("{set}-2");
    let old = t.get(POD, &leader).await;
    let witness = Witness::start(client).await;
    assert_eq!(witness.leader().await, leader);

    // The server gets no signal while its pod is held, so nothing but the recipe's hook can have moved the role.
    t.kubelet.hold_termination(&leader, Hold::StillReady);
    let command = t.spawn(&t.cli_command(&["restart", &format!("pod/{leader}"), "--wait"]).await);
    t.wait_for(POD, &leader, "removed", Object::is_terminating).await;
    let successor = witness.leader().await;
    assert_ne!(successor, leader, "the leader was removed with no hand-over");

    t.kubelet.release(&leader);
    command.finish().await.success();
    wait_until_restarted(t, &old).await;
    let outcome = witness.finish().await;
    println!("{set}: {outcome}");
    assert_eq!(outcome.lost, 0, "acknowledged writes are lost: {outcome}");
    assert_eq!(t.removals().await, [leader.as_str()]);
    assert_eq!(outcome.leaders, [leader, successor]);
    assert_set_is_untouched(t, set, &before).await;
}

#[test]
fn etcds_leader_hands_over_first_and_no_write_is_lost() {
    scenario(async |t| {
        t.operator().await;
        restarts_the_leader(t, "etcd", etcd::start(t).await).await;
    });
}

#[test]
fn the_redis_master_fails_over_first_and_no_write_is_lost() {
    scenario(async |t| {
        t.operator_with_actions().await;
        restarts_the_leader(t, "redis", redis::start(t).await).await;
    });
}
