//! Several sets under one policy.

use super::*;

#[test]
fn sets_go_one_at_a_time_in_the_listed_order_and_then_by_name() {
    let spec = json!({"maxUnavailable": "100%", "setOrder": ["d", "absent", "b"]});
    let mut world = World::fleet(&["a", "b", "c", "d"], 2).with(spec);
    world.wait(4);
    assert_eq!(world.waves(), ["d-0 d-1", "b-0 b-1", "a-0 a-1", "c-0 c-1"]);
    world.settle().says("UpToDate", &[]);
}

#[test]
fn of_two_single_pod_sets_one_always_serves_and_each_is_corrected_when_it_is_verified() {
    let mut world = World::fleet(&["a", "b"], 1);
    assert_eq!(world.waves(), ["a-0", "b-0"]);
    assert_eq!(world.log(), ["remove a-0", "correct", "remove b-0", "correct"]);
}

#[test]
fn a_set_that_has_begun_is_finished_before_an_earlier_one_that_changes_later() {
    let mut world = World::fleet(&["a", "b"], 2);
    world.at("a").template("a");
    assert_eq!(world.going(), "b-1");
    world.at("a").template("c");
    assert_eq!(world.waves(), ["b-1", "b-0", "a-1", "a-0"]);
}

#[test]
fn a_broken_pod_of_a_later_set_goes_first_and_does_not_begin_its_set() {
    let mut world = World::fleet(&["a", "b"], 2);
    world.at("b").turn(0, HalfCrashing);
    world.pass(31);
    assert_eq!(world.waves(), ["b-0", "a-1", "a-0", "b-1"]);
}

#[test]
fn the_partition_applies_to_each_set() {
    let mut world = World::fleet(&["a", "b"], 2).with(json!({"partition": 1}));
    assert_eq!(world.waves(), ["a-1", "b-1"]);
    world.settle().says("Partitioned", &["2 outdated pods"]);
}

#[test]
fn a_pod_that_a_quota_keeps_out_holds_the_other_sets_and_the_stall_quotes_it() {
    let mut world = World::fleet(&["a", "b", "c"], 3).with(json!({"maxUnavailable": 3}));
    world.settle();
    [1, 2].into_iter().for_each(|ordinal| world.at("a").recreate(ordinal, Ready));
    world.vanish(0);
    world.failed_create = Some("exceeded quota: cpu".into());
    world.wait(600).says("ProgressDeadlineExceeded", &["a-0", "exceeded quota: cpu"]);
    assert_eq!(world.going(), "");
}

#[test]
fn no_ready_pod_goes_while_another_set_is_not_whole() {
    type Harm = fn(&mut World);
    let rows: [(Harm, &str, &str); 5] = [
        (|world| world.turn(0, Unready), "PodUnavailable", "waits for set b"),
        (|world| world.vanish(0), "PodUnavailable", "b-0 has not been created"),
        (|world| world.set().replicas = 1, "PodUnavailable", "b-1 has yet to leave"),
        (|world| world.set().generation += 1, "NotObserved", "of b"),
        (|world| world.set().strategy = "RollingUpdate".into(), "NotOnDelete", "statefulset b"),
    ];
    for (harm, reason, phrase) in rows {
        let mut world = World::fleet(&["a", "b"], 2).with(json!({"maxUnavailable": 2}));
        harm(world.at("b"));
        world.wait(60).says(reason, &[phrase]);
        assert_eq!(world.removed, NONE);
    }
}

#[test]
fn in_status_only_mode_a_set_is_corrected_whatever_the_others_do() {
    let mut world = World::fleet(&["a", "b"], 1).with(json!({"mode": "StatusOnly"}));
    world.at("a").set().strategy = "RollingUpdate".into();
    world.at("b").recreate(0, Ready);
    world.settle();
    assert_eq!((&*world.sets[0].current_revision, &*world.sets[1].current_revision), ("a", "b"));
}

#[test]
fn overlapping_selectors_are_a_conflict() {
    let mut world = World::fleet(&["a", "b"], 1);
    world.at("b").set().labels.insert("tier".into(), "hot".into());
    let other = world.clone().with(json!({"selector": {"matchLabels": {"tier": "hot"}}})).policy;
    world.neighbours.push(Policy { name: "hot".into(), uid: "hot-uid".into(), ..other });
    world.settle().says("Conflict", &["policy hot also targets b"]);
    assert_eq!(world.removed, NONE);
}

#[test]
fn a_selector_that_is_empty_or_matches_nothing_is_named() {
    World::fleet(&[], 1).settle().says("TargetNotFound", &["selector"]);
    World::fleet(&["a"], 1).with(json!({"selector": {}})).is_invalid("selector");
}

#[test]
fn a_name_in_set_order_that_matches_no_set_is_pointed_out() {
    let mut world = World::fleet(&["cold", "warm"], 1).with(json!({"setOrder": ["warn", "cold"]}));
    let ready = world.settle().status.condition(crate::api::READY).cloned().unwrap();
    assert!(ready.message.ends_with("; setOrder names warn, which the selector does not match"), "{ready:?}");
    World::outdated(1).with(json!({"setOrder": ["db"]})).is_invalid("setOrder needs a selector");
}
