//! Each reason with its conditions and message; the modes, `[one-policy-per-set]` and `spec.release`.

use super::*;

#[test]
fn each_reason_has_its_condition_and_says_what_is_in_the_way() {
    type Row = (&'static str, &'static str, &'static [&'static str], fn(&mut World));
    let rows: [Row; 15] = [
        ("UpToDate", READY, &[], |world| world.recreate(1, Ready)),
        ("Replacing", RECONCILING, &["db-1"], |_| {}),
        ("NotObserved", RECONCILING, &["db"], |world| world.set().generation += 1),
        ("PodUnavailable", RECONCILING, &["db-0", "maxUnavailable"], |world| world.vanish(0)),
        ("DisruptionBudget", RECONCILING, &["db-1", BUDGET], |world| world.budget_refuses = true),
        ("Paused", RECONCILING, &["paused: false"], |world| world.edit(json!({"paused": true}))),
        ("Partitioned", RECONCILING, &["partition 2"], |world| world.edit(json!({"partition": 2}))),
        ("AwaitingRemoval", RECONCILING, &["db-1"], |world| world.edit(json!({"mode": "StatusOnly"}))),
        ("AwaitingRelease", RECONCILING, &["ondelete.dev/release", "7"], |world| world.edit(json!({"release": "7"}))),
        ("StaleRevision", RECONCILING, &["currentRevision"], |world| {
            world.edit(json!({"mode": "Observe"}));
            world.recreate(1, Ready);
        }),
        ("TargetNotFound", RECONCILING, &["StatefulSet db"], |world| world.sets.clear()),
        ("NotOnDelete", STALLED, &["statefulset db -n shop", r#""type":"OnDelete","rollingUpdate":null"#], |world| {
            world.set().strategy = "RollingUpdate".into();
        }),
        ("Conflict", STALLED, &["other"], |world| world.add_neighbour("other", Mode::Manage)),
        ("InvalidSpec", STALLED, &["brokenAfter"], |world| world.edit(json!({"brokenAfter": "soon"}))),
        ("Forbidden", STALLED, &["list pods"], |world| world.denied = Some("list pods".into())),
    ];
    for (reason, condition, phrases, arrange) in rows {
        let mut world = World::of(&[New(Ready), Old(Ready)]);
        arrange(&mut world);
        let plan = world.settle();
        plan.says(reason, phrases);
        assert!(plan.status.holds(condition), "{reason}");
        assert_eq!(world.removed.is_empty(), !matches!(reason, "Replacing" | "AwaitingRelease"), "{reason}");
    }
}

#[test]
fn an_invalid_spec_names_its_field_and_loses_no_memory() {
    for (field, value) in [
        ("maxUnavailable", json!(0)),
        ("maxUnavailable", json!("0%")),
        ("maxUnavailable", json!("150%")),
        ("partition", json!(-1)),
        ("minReadySeconds", json!(-1)),
        ("brokenAfter", json!("-5s")),
        ("progressDeadline", json!("0s")),
        ("progressDeadline", json!("600")),
        ("targetRef", json!(null)),
    ] {
        let mut world = World::outdated(2);
        let before = world.settle().status;
        world.recreate(1, Ready);
        world.edit(json!({field: value}));
        let plan = world.step();
        plan.says("InvalidSpec", &[field]);
        assert_eq!((plan.actions, plan.status.turns, plan.status.rollout), (vec![], before.turns, before.rollout));
    }
}

#[test]
fn a_policy_that_cannot_be_read_does_nothing() {
    let mut world = World::outdated(2);
    world.policy.unreadable =
        Some(Box::new(Unreadable { error: "unknown variant Drain".into(), ..Default::default() }));
    world.settle().says("InvalidSpec", &["unknown variant Drain"]);
    assert_eq!(world.removed, NONE);
}

#[test]
fn no_pod_goes_from_a_set_that_is_being_deleted_or_has_an_unknown_strategy() {
    let changes: [fn(&mut SetView); 2] = [|set| set.deleting = true, |set| set.strategy = "Recreate".into()];
    for change in changes {
        let mut world = World::of(&[Old(Crashing)]);
        change(world.set());
        assert_eq!(world.plan().actions, []);
    }
}

#[test]
fn two_policies_on_one_set_neither_remove_nor_correct() {
    for content in [Old(Ready), Old(Crashing), New(Ready)] {
        for (own, other) in [("Manage", Mode::Manage), ("Manage", Mode::StatusOnly), ("StatusOnly", Mode::Manage)] {
            let mut world = World::of(&[content]).with(json!({"mode": own}));
            world.add_neighbour("other", other);
            let plan = world.step();
            plan.says("Conflict", &["other"]);
            assert_eq!(plan.actions, []);
            world.neighbours.clear();
            assert!(!world.plan().status.holds(STALLED));
        }
    }
}

#[test]
fn observers_and_policies_of_other_sets_are_no_conflict() {
    let mut world = World::outdated(1);
    world.add_neighbour("elsewhere", Mode::Manage);
    world.neighbours[0].spec.target_ref.as_mut().unwrap().name = "cache".into();
    world.add_neighbour("trial", Mode::Observe);
    assert_eq!(world.plan().removes(), [0]);
    world.add_neighbour("other", Mode::Manage);
    world.with(json!({"mode": "Observe"})).plan().says("AwaitingRemoval", &[]);
}

#[test]
fn a_set_that_is_only_observed_is_not_repaired_as_unmanaged() {
    let mut world = World::of(&[New(Ready)]);
    world.policy = Policy::implied(&world.sets[0], Mode::StatusOnly);
    assert!(world.plan().corrects());
    world.add_neighbour("trial", Mode::Observe);
    assert!(!world.plan().corrects());
}

#[test]
fn observe_says_what_manage_would_do_and_does_nothing() {
    for (contents, reason, phrase) in [
        ([Old(Ready), Old(Ready)], "AwaitingRemoval", "would remove db-1"),
        ([Old(Crashing), Old(Ready)], "AwaitingRemoval", "would remove db-0"),
        ([Old(Ready), New(Crashing)], "AwaitingRemoval", CRASH),
        ([New(Ready), New(Ready)], "StaleRevision", "StatusOnly"),
    ] {
        let mut world = World::of(&contents).with(json!({"mode": "Observe"}));
        let plan = world.wait(3600);
        plan.says(reason, &[phrase]);
        assert_eq!((world.removed, world.corrections, plan.status.turns), (vec![], 0, vec![]));
    }
}

#[test]
fn status_only_leaves_even_a_broken_pod() {
    assert_eq!(World::of(&[Old(Crashing)]).with(json!({"mode": "StatusOnly"})).plan().actions, []);
}

#[test]
fn ready_needs_the_release_on_the_set() {
    for (found, reason) in [(None, "AwaitingRelease"), (Some("6"), "AwaitingRelease"), (Some("7"), "UpToDate")] {
        let mut world = World::up_to_date(1).with(json!({"release": "7"}));
        world.set().release = found.map(String::from);
        world.wait(3600).says(reason, &[]);
    }
}

#[test]
fn an_awaited_release_outranks_an_older_stall() {
    let stalls: [fn(&mut World); 2] =
        [|world| world.turn(0, Crashing), |world| world.set().strategy = "RollingUpdate".into()];
    for stall in stalls {
        let mut world = World::up_to_date(1);
        stall(&mut world);
        assert!(world.wait(600).status.holds(STALLED));
        world.edit(json!({"release": "7"}));
        world.settle().says("AwaitingRelease", &[]);
    }
}

#[test]
fn a_transition_time_moves_only_with_the_status_of_its_condition() {
    let mut world = World::outdated(1);
    let start = Time(world.now);
    let moved = |plan: Plan| {
        [READY, RECONCILING, STALLED].map(|kind| plan.status.condition(kind).unwrap().last_transition_time != start)
    };
    assert_eq!(moved(world.wait(600)), [false, true, true]);
}

#[test]
fn text_from_the_cluster_is_cut_and_made_printable() {
    let mut world = World::of(&[New(Crashing)]);
    world.pod(0).trouble = Some("\x1b[2J\n".repeat(10_000).into());
    let message = world.plan().status.condition(READY).unwrap().message.clone();
    assert!(message.starts_with("db-0") && message.len() <= 1024 && !message.contains(char::is_control));
}
