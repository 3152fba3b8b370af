//! What is a change: edits, deletions and returns, and rollouts that carry one.

use serde_json::{Value, json};

use super::world::{AUTO, CONFIG, SECRET, World, id, pod, uses_both};

fn uses_key(optional: bool) -> Value {
    let selector = json!({"name": "db", "key": "a", "optional": optional});
    pod(json!({"env": [{"name": "A", "valueFrom": {"secretKeyRef": selector}}]}))
}

fn optional_secret() -> Value {
    pod(json!({"envFrom": [{"secretRef": {"name": "db", "optional": true}}, {"configMapRef": {"name": "app"}}]}))
}

#[test]
fn only_content_counts() {
    type Change = fn(&mut World);
    let table: [(&str, Change, usize); 7] = [
        ("an annotation", |world| world.mark(CONFIG, "note", "x"), 0),
        ("made immutable", |world| world.touch(CONFIG, |source| source["immutable"] = json!(true)), 0),
        ("the same value", |world| world.set(CONFIG, "a", "first"), 0),
        ("a new empty key", |world| world.set(CONFIG, "c", ""), 1),
        ("a key removed", |world| world.remove_key(CONFIG, "b"), 1),
        ("binary data", |world| world.touch(CONFIG, |source| source["binaryData"]["c"] = json!("AP8=")), 1),
        ("a mebibyte", |world| world.set(CONFIG, "a", &"x".repeat(1 << 20)), 1),
    ];
    for (name, change, expected) in table {
        let mut world = World::automatic();
        change(&mut world);
        assert_eq!((world.settle(), world.writes), (expected, 1 + expected), "{name}");
        assert!(world.record().unwrap().len() < 400);
    }
}

#[test]
fn a_crash_restarts_nothing_and_a_change_during_it_restarts_once() {
    let mut world = World::automatic();
    world.crash();
    assert_eq!((world.settle(), world.writes), (0, 1));
    world.crash();
    assert_eq!(world.restarts_after_edit(SECRET), 1);
    assert_eq!(world.said("ConfigChanged")[0].message, "Restarted because Secret db changed");
    world.crash();
    assert_eq!(world.settle(), 0);
}

#[test]
fn a_deletion_restarts_nothing_and_a_return_restarts_if_the_content_differs() {
    for pod in [uses_both(), optional_secret(), uses_key(false), uses_key(true)] {
        for (value, expected) in [("first", 0), ("second", 1)] {
            for deletion_is_seen in [true, false] {
                let mut world = World::new(&[AUTO], pod.clone(), &[]);
                world.delete(SECRET);
                if deletion_is_seen {
                    assert_eq!(world.settle(), 0, "{pod}");
                    world.crash();
                }
                world.create(SECRET, value);
                world.touch(SECRET, |source| source["immutable"] = json!(true));
                assert_eq!(world.settle(), expected, "{value} {pod}");
            }
        }
    }
}

#[test]
fn a_resource_that_appears_restarts_unless_the_pods_were_waiting_for_it() {
    let listed = ("secret.R/reload", "db");
    let table = [
        (AUTO, optional_secret(), 1),
        (AUTO, uses_key(true), 1),
        (listed, pod(json!({})), 1),
        (AUTO, uses_both(), 0),
        (AUTO, uses_key(false), 0),
        (listed, uses_key(false), 0),
    ];
    for (annotation, pod, expected) in table {
        let mut world = World::unseen(&[annotation], pod.clone(), &[]);
        world.delete(SECRET);
        assert_eq!(world.settle(), 0);
        world.create(SECRET, "first");
        assert_eq!(world.settle(), expected, "{annotation:?} {pod}");
        assert_eq!(world.restarts_after_edit(SECRET), 1);
    }
}

#[test]
fn an_awaited_resource_that_appears_during_downtime_restarts_only_if_edited_since() {
    for edits in [0, 1] {
        let mut world = World::unseen(&[AUTO], uses_both(), &[]);
        world.delete(SECRET);
        world.settle();
        world.crash();
        world.create(SECRET, "first");
        world.idle(60);
        (0..edits).for_each(|_| world.edit(SECRET));
        assert_eq!(world.settle(), edits);
    }
}

#[test]
fn a_key_that_comes_just_after_its_reference_restarts_nothing() {
    let mut world = World::unseen(&[AUTO], uses_key(false), &[]);
    world.remove_key(SECRET, "a");
    world.run(1);
    assert_eq!(world.restarts_after_edit(SECRET), 0);
}

#[test]
fn pods_that_restarted_without_an_optional_resource_get_it_when_it_returns_unchanged() {
    let mut world = World::new(&[AUTO], optional_secret(), &[]);
    world.delete(SECRET);
    assert_eq!(world.restarts_after_edit(CONFIG), 1);
    world.create(SECRET, "first");
    assert_eq!(world.settle(), 1);
}

#[test]
fn a_change_waits_while_a_required_resource_is_missing_even_one_that_is_not_followed() {
    let table: [&[(&str, &str)]; 4] = [
        &[AUTO],
        &[("configmap.R/auto", "true")],
        &[("R/search", "true")],
        &[AUTO, ("secrets.exclude.R/reload", "db")],
    ];
    for annotations in table {
        let mut world = World::unseen(annotations, uses_both(), &[]);
        world.mark(CONFIG, "R/match", "true");
        world.settle();
        world.delete(SECRET);
        assert_eq!(world.restarts_after_edit(CONFIG), 0, "{annotations:?}");
        assert_eq!(world.said("ConfigMissing").len(), 1);
        world.create(SECRET, "first");
        assert_eq!(world.settle(), 1, "{annotations:?}");
        assert_eq!(world.restarts[0].1, [id(CONFIG)]);
    }
}

#[test]
fn removing_a_key_restarts_only_if_pods_can_start_without_it() {
    for (optional, expected) in [(true, (1, 0)), (false, (0, 1))] {
        let mut world = World::new(&[AUTO], uses_key(optional), &[]);
        world.remove_key(SECRET, "a");
        assert_eq!((world.settle(), world.said("ConfigMissing").len()), expected);
    }
}

#[test]
fn listing_a_resource_keeps_a_change_of_its_key() {
    let mut world = World::new(&[AUTO], uses_key(false), &[]);
    world.annotate("secret.R/reload", Some("db"));
    assert_eq!(world.restarts_after_edit(SECRET), 1);
}

#[test]
fn deleted_matches_of_an_expression_do_not_crowd_out_those_that_exist() {
    let mut world = World::unseen(&[("secret.R/reload", "cert-.*")], pod(json!({})), &[]);
    let old: Vec<String> = (0..201).map(|number| format!("secret/cert-{number}")).collect();
    old.iter().for_each(|name| world.create(name, "first"));
    assert_eq!((world.settle(), world.said("TooManyResources").len()), (0, 1));
    old.iter().for_each(|name| world.delete(name));
    world.create("secret/cert-new", "first");
    assert_eq!((world.settle(), world.restarts_after_edit("secret/cert-new")), (0, 1));
}

#[test]
fn a_rollout_carries_a_change_only_if_it_surely_came_later() {
    let table = [
        ("edit image", 0),
        ("edit wait image", 0),
        ("edit wait image crash", 0),
        ("edit wait reference crash", 0),
        ("edit image crash", 1),
        ("image edit", 1),
        ("image wait edit crash", 1),
        ("edit wait image wait other", 1),
        // Removing a key leaves no time behind.
        ("image wait remove crash", 1),
        ("add wait image wait remove", 1),
    ];
    for (steps, expected) in table {
        let mut world = World::automatic();
        world.create("secret/extra", "first");
        for step in steps.split(' ') {
            match step {
                "edit" => world.edit(CONFIG),
                "other" => world.edit(SECRET),
                "add" => world.set(CONFIG, "c", "first"),
                "remove" => world.remove_key(CONFIG, "b"),
                "image" => world.new_image(),
                "reference" => world.change_template(|template| {
                    template["spec"]["volumes"] = json!([{"name": "extra", "secret": {"secretName": "extra"}}]);
                }),
                "wait" => world.idle(5),
                "crash" => world.crash(),
                _ => unreachable!("{step}"),
            }
        }
        assert_eq!(world.settle(), expected, "{steps}");
        assert_eq!(world.restarts_after_edit(CONFIG), 1, "{steps}");
    }
}
