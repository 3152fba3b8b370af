//! What a set follows under a policy that covers `Config`.

use serde_json::{Value, from_value, json};

use super::world::{CONFIG, Pairs, SECRET, World, id, pod, uses_both};
use crate::model::SetReading;
use crate::reload::reading::CoveredSet;
use crate::reload::source::Source;

/// `denied` names a source that can't be read.
fn read(world: &World, denied: Option<&str>) -> SetReading {
    let workload = from_value(world.workload.clone()).unwrap();
    let mut set = CoveredSet::new(world.id.clone(), &workload, world.sources.keys().cloned());
    for source in set.sources.clone() {
        let found: Option<Source> = world.sources.get(&source).map(|found| from_value(found.clone()).unwrap());
        let outcome = if denied.map(id) == Some(source.clone()) { Err("no") } else { Ok(found.as_ref()) };
        set.take(&world.key, &source, outcome);
    }
    set.finish(&world.key)
}

/// Each resource or key, with its consumers.
fn followed(world: &World) -> Vec<String> {
    let resources = read(world, None).resources.unwrap().into_iter();
    resources.map(|one| format!("{}/{}:{}", one.name, one.key.unwrap_or_default(), one.containers.join("+"))).collect()
}

fn one_key(optional: bool) -> Value {
    json!({"env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "db", "key": "a", "optional": optional}}}]})
}

#[test]
fn it_follows_all_that_is_referenced_or_listed_and_not_excluded_or_ignored() {
    let table: &[(Pairs, &[&str])] = &[
        (&[], &["app/:main", "db/:main"]),
        (&[("R/auto", "false"), ("R/search", "true")], &["app/:main", "db/:main"]),
        (&[("configmaps.exclude.R/reload", "app")], &["db/:main"]),
        (&[("secret.R/reload", "db.*,later")], &["app/:main", "db/:", "db-2/:", "later/:"]),
    ];
    for (annotations, expected) in table {
        let mut world = World::unseen(annotations, uses_both(), &[]);
        world.create("secret/db-2", "first");
        assert_eq!(followed(&world), *expected, "{annotations:?}");
        world.mark(SECRET, "R/ignore", "true");
        assert_eq!(followed(&world).len(), expected.len() - 1);
    }
}

#[test]
fn a_single_key_counts_alone_and_for_the_containers_that_use_it() {
    let mut spec = pod(one_key(false));
    spec["initContainers"] = json!([one_key(false)]);
    spec["initContainers"][0]["name"] = json!("setup");
    let mut world = World::unseen(&[], spec, &[]);
    assert_eq!(followed(&world), ["db/a:main+setup"]);
    let digest = |world: &World| read(world, None).resources.unwrap().remove(0).digest.unwrap();
    let first = digest(&world);
    world.set(SECRET, "b", "second");
    assert_eq!(digest(&world), first);
    world.edit(SECRET);
    assert_ne!(digest(&world), first);
}

#[test]
fn only_what_a_pod_needs_is_missing_whether_or_not_it_is_followed() {
    for (optional, expected) in [(false, (Some("key a of Secret db"), None)), (true, (None, Some("")))] {
        let mut world = World::unseen(&[], pod(one_key(optional)), &[]);
        world.remove_key(SECRET, "a");
        let reading = read(&world, None);
        assert_eq!((reading.missing.as_deref(), reading.resources.unwrap()[0].digest.as_deref()), expected);
    }
    let mut world = World::unseen(&[("configmaps.exclude.R/reload", "app")], uses_both(), &[]);
    world.delete(CONFIG);
    assert_eq!(read(&world, None).missing.as_deref(), Some("ConfigMap app"));
}

#[test]
fn what_can_not_be_read_is_named_unless_it_is_excluded() {
    let world = World::unseen(&[("configmaps.exclude.R/reload", "app")], uses_both(), &[]);
    assert_eq!(read(&world, Some(CONFIG)).unreadable, None);
    let reading = read(&world, Some(SECRET));
    assert_eq!(reading.unreadable.as_deref(), Some("Secret db can't be read: no"));
    assert_eq!(reading.resources.unwrap()[0].digest, None);
}
