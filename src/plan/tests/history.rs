//! What the history says of rollouts, and of the turns that have other causes.

use serde_json::Value;

use super::*;
use crate::api::HistoryEntry;

/// Each entry as its id or cause, its outcome, and the pods that it replaced.
fn outline(world: &World) -> Vec<String> {
    let line = |entry: &Arc<HistoryEntry>| {
        let name = entry.id.map_or(format!("{:?} {}", entry.cause, entry.pod), |id| id.to_string());
        format!("{name} {:?} {}", entry.outcome.unwrap(), json!(entry.pods_replaced))
    };
    world.policy.status.history.iter().map(line).collect()
}

fn newest(world: &World) -> Value {
    json!(world.policy.status.history[0])
}

#[test]
fn an_entry_says_from_what_to_what_and_what_it_took() {
    let mut world = World::outdated(2)
        .with_steps(json!({"gates": [plain("green"), plain("lag")], "hooks": {"afterPod": [plain("warm")]}}))
        .with_checkpoint(json!({"name": "canary", "after": 1, "approval": true}));
    world.set().images = Images::of([("db", "db:2"), ("exporter", "exporter:1")].into_iter());
    for pod in &mut world.pods {
        pod.images = Images::of([("proxy", "mesh:1"), ("db", "db:1"), ("exporter", "exporter:1")].into_iter());
    }
    world.app.failing = vec!["lag"];
    world.wait(700).says(STALL, &[]);
    world.policy.skips = ["1/lag", "1/warm", "1/unknown"].map(String::from).into();
    world.roll();
    world.pass(20);
    world.approve("1/canary");
    world.roll();
    let set = json!({
        "name": "db", "fromRevision": "a", "fromGood": true, "toRevision": "b",
        "fromImages": {"db": "db:1"}, "toImages": {"db": "db:2"},
    });
    let expected = json!({
        "id": 1, "cause": "Outdated", "sets": [set], "startedAt": "2030-01-01T01:00:00Z", "finishedAt": "2030-01-01T01:12:00Z",
        "outcome": "Finished", "podsReplaced": 2, "stalledSeconds": 100, "approvals": ["canary"], "skips": ["lag", "warm"],
    });
    assert_eq!(newest(&world), expected);
    assert_eq!(world.policy.status.under_way, []);
}

#[test]
fn a_revert_supersedes_a_rollout_and_does_not_call_its_revision_verified() {
    let mut world = World::outdated(3);
    world.settle();
    world.recreate(2, Crashing);
    world.wait(700);
    world.template("a");
    world.roll();
    assert_eq!(outline(&world), ["2 Finished 1", "1 Superseded 1"]);
    assert_eq!(newest(&world)["sets"], json!([{"name": "db", "fromRevision": "b", "toRevision": "a"}]));
    assert_eq!(world.policy.status.history[1].stalled_seconds, 100);
}

#[test]
fn a_first_revision_that_never_ran_is_not_good() {
    for (state, is_good) in [(Crashing, false), (Ready, true)] {
        let mut world = World::of(&[Old(state)]);
        world.roll();
        assert_eq!(world.policy.status.history[0].sets[0].from_good, is_good);
    }
}

#[test]
fn pods_that_others_replace_count_and_those_that_a_scale_adds_or_drops_do_not() {
    for replicas in [2, 5] {
        let mut world = World::outdated(3).with(json!({"mode": "StatusOnly"}));
        world.settle();
        world.scale(replicas);
        (replicas..3).for_each(|ordinal| world.vanish(ordinal));
        (0..replicas).for_each(|ordinal| world.recreate(ordinal, Ready));
        world.settle();
        assert_eq!(outline(&world), [format!("1 Finished {}", replicas.min(3))]);
    }
}

#[test]
fn restarts_drains_and_scale_downs_appear_unless_the_pod_stays() {
    let mut world =
        World::up_to_date(3).with_steps(json!({"covers": ["Drains", "ScaleDowns"], "gates": [call("green", json!({"causes": ["Requested", "ScaleDown"]}))]}));
    world.settle();
    world.restart_without_gates(0);
    world.roll();
    assert_eq!(newest(&world)["skips"], json!(["green"]));
    assert!(world.drain(1, 5));
    world.settle();
    world.recreate(1, Ready);
    world.settle();
    world.evict(0).unwrap_err();
    assert_eq!(world.settle().status.turns.len(), 1);
    world.wait(120).says("UpToDate", &[]);
    world.scale(2);
    world.settle();
    world.vanish(2);
    world.settle().says("UpToDate", &[]);
    assert_eq!(outline(&world), ["ScaleDown db-2 Finished 0", "Drain db-1 Finished 1", "Requested db-0 Finished 1"]);
    assert_eq!(world.policy.status.under_way, []);
}

#[test]
fn ten_entries_are_kept_and_restarts_leave_the_last_three_rollouts() {
    let mut world = World::up_to_date(1);
    let ids = |world: &World| -> Vec<i64> { world.policy.status.history.iter().filter_map(|entry| entry.id).collect() };
    for revision in 1..=12 {
        world.template(&revision.to_string());
        world.roll();
    }
    assert_eq!(ids(&world), [12, 11, 10, 9, 8, 7, 6, 5, 4, 3]);
    for _ in 0..12 {
        world.restart(0);
        world.roll();
    }
    assert_eq!((ids(&world), world.policy.status.history.len()), (vec![12, 11, 10], 10));
}

#[test]
fn a_rollout_that_an_earlier_release_began_gets_an_entry_with_no_guess() {
    let mut world = World::outdated(2);
    world.settle();
    world.policy.status.under_way.clear();
    world.roll();
    assert_eq!(outline(&world), ["1 Finished null"]);
}

#[test]
fn a_crd_that_drops_the_history_is_not_written_to_again() {
    let mut world = World::outdated(2);
    world.notifies = true;
    for ordinal in [1, 0] {
        world.settle();
        world.policy.status.under_way.clear();
        world.policy.status.notifications.clear();
        assert_eq!(world.plan().status, world.policy.status);
        world.recreate(ordinal, Ready);
    }
    world.settle().says("UpToDate", &[]);
    world.policy.status.history.clear();
    world.policy.status.notifications.clear();
    assert_eq!(world.plan().status, world.policy.status);
}
