//! The record and the stamp: what they hold, and what happens when others meddle with them.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::world::{AUTO, CONFIG, SECRET, STRATEGIES, World, Write, pod, uses_both};
use crate::cluster::FIELD_MANAGER;
use crate::reload::key::Key;
use crate::reload::record::{Entry, Record};
use crate::reload::workload::WorkloadKind;

/// Clusters hold records like this one, so it must never be edited to suit the code.
const RECORD: &str = r#"{"key":"6f0c3d16b4ddda9b66e6",
    "items":{"configmap/app":["68a15fc5cb40b92f8f0c",2],"secret/db/a":["0abe83698b762380d2df",1],"secret/gone":["",0]},
    "recordedAt":"2025-12-01T10:00:00.5Z","restartedAt":"2025-12-01T09:00:00Z","stamps":["STAKATER_DB_SECRET"],
    "stripped":true,"pendingSince":"2025-12-01T11:00:00Z","told":["0123456789abcdef0123"]}"#;

#[test]
fn a_record_of_the_first_release_is_read_whole() {
    let item = |name: &str, digest: &str, keys| (name.to_owned(), Entry(digest.into(), keys));
    let expected = Record {
        key: "6f0c3d16b4ddda9b66e6".into(),
        items: [
            item("configmap/app", "68a15fc5cb40b92f8f0c", 2),
            item("secret/db/a", "0abe83698b762380d2df", 1),
            item("secret/gone", "", 0),
        ]
        .into(),
        recorded_at: Some("2025-12-01T10:00:00.5Z".parse().unwrap()),
        restarted_at: Some("2025-12-01T09:00:00Z".parse().unwrap()),
        stamps: vec!["STAKATER_DB_SECRET".into()],
        stripped: true,
        pending_since: Some("2025-12-01T11:00:00Z".parse().unwrap()),
        told: vec!["0123456789abcdef0123".into()],
    };
    assert_eq!(serde_json::from_str::<Record>(RECORD).unwrap(), expected);
    assert_eq!(json!(expected), serde_json::from_str::<Value>(RECORD).unwrap());
    let with_a_later_field = RECORD.replacen('{', r#"{"later":[1],"#, 1);
    assert_eq!(serde_json::from_str::<Record>(&with_a_later_field).unwrap(), expected);
}

#[test]
fn digests_of_the_first_release_still_tell_changed_from_unchanged() {
    let pod = pod(json!({
        "envFrom": [{"configMapRef": {"name": "app"}}],
        "env": [
            {"name": "A", "valueFrom": {"secretKeyRef": {"name": "db", "key": "a"}}},
            {"name": "STAKATER_DB_SECRET", "value": "x"},
        ],
    }));
    for edited in [None, Some(SECRET), Some(CONFIG)] {
        let mut world = World::unseen(&[AUTO], pod.clone(), &[]);
        world.write_record(Some(RECORD), FIELD_MANAGER);
        edited.iter().for_each(|name| world.edit(name));
        assert_eq!(world.settle(), edited.iter().count(), "{edited:?}");
    }
}

#[test]
fn each_strategy_writes_its_stamp_and_nothing_else_for_every_kind() {
    for kind in WorkloadKind::ALL.into_iter().filter(|kind| *kind != WorkloadKind::CronJob) {
        for strategy in STRATEGIES {
            let mut world = World::unseen(&[AUTO], uses_both(), &[strategy]);
            world.id.kind = kind;
            assert_eq!((world.settle(), world.restarts_after_edit(SECRET), world.writes), (0, 1, 2));
            let mut expected = json!({"spec": uses_both()});
            let stamp = &world.stamps()[0];
            if strategy.ends_with("env-vars") {
                expected["spec"]["containers"][0]["env"] = json!([{"name": "STAKATER_DB_SECRET", "value": stamp}]);
            } else {
                expected["metadata"] = json!({"annotations": {"ondelete.dev/config-digest": stamp}});
            }
            assert_eq!(*world.template(), expected);
        }
    }
}

#[test]
fn a_variable_goes_to_the_container_that_uses_the_resource_and_containers_keep_their_order() {
    let long = "x".repeat(245);
    let name = format!("my-tls.{long}");
    let source = format!("secret/my-tls.{long}");
    let pod = json!({
        "initContainers": [{"name": "init", "envFrom": [{"secretRef": {"name": name}}]}],
        "containers": [{"name": "web"}, {"name": "agent", "volumeMounts": [{"name": "files", "subPath": "a"}]}],
        "volumes": [{"name": "files", "configMap": {"name": "app"}}],
    });
    let mut world = World::unseen(&[AUTO], pod, &["--reload-strategy=env-vars"]);
    world.create(&source, "first");
    world.settle();
    world.edit(&source);
    world.edit(CONFIG);
    world.run(1);
    world.idle(1);
    // The API server puts containers in the order in which a patch names them.
    let patch = world.decision().patch.unwrap();
    let containers = patch["spec"]["template"]["spec"]["containers"].as_array().unwrap();
    let named: Value =
        containers.iter().map(|container| json!([container["name"], container["env"][0]["name"]])).collect();
    let variable = format!("STAKATER_MY_TLS_{}_SECRET", long.to_uppercase());
    assert_eq!(named, json!([["web", variable], ["agent", "STAKATER_APP_CONFIGMAP"]]));
}

#[test]
fn content_that_comes_back_gets_a_new_stamp() {
    for strategy in STRATEGIES {
        let mut world = World::new(&[AUTO], uses_both(), &[strategy]);
        let mut stamps = BTreeSet::new();
        for value in ["second", "first", "second", "first"] {
            world.set(SECRET, "a", value);
            assert_eq!(world.settle(), 1);
            stamps.extend(world.stamps());
        }
        assert_eq!(stamps.len(), 4);
    }
}

#[test]
fn a_failed_write_or_a_lost_reply_still_makes_one_restart() {
    for write in [Write::Fails, Write::LosesReply] {
        let mut world = World::automatic();
        world.edit(SECRET);
        world.run(1);
        world.idle(1);
        world.reconcile(write);
        world.settle();
        assert_eq!(world.restarts.len(), 1, "{write:?}");
    }
}

#[test]
fn digests_depend_on_the_key_and_the_workload_and_no_value_is_shown() {
    let digest = |key: u8, name: &str| {
        let mut world = World::unseen(&[AUTO], uses_both(), &[]);
        world.key = Key::new(&[key; 32]);
        world.id.name = name.into();
        world.settle();
        world.set(SECRET, "a", "swordfish");
        assert_eq!(world.settle(), 1);
        assert!(!format!("{} {:?} {:?}", world.workload, world.notices, world.decision()).contains("swordfish"));
        serde_json::from_str::<Record>(&world.record().unwrap()).unwrap().items[SECRET].0.clone()
    };
    assert_eq!(BTreeSet::from([digest(1, "web"), digest(1, "web"), digest(2, "web"), digest(1, "api")]).len(), 3);
}

#[test]
fn losing_the_key_restarts_nothing() {
    let mut world = World::automatic();
    world.key = Key::new(&[2; 32]);
    world.crash();
    assert_eq!((world.settle(), world.restarts_after_edit(SECRET)), (0, 1));
}

#[test]
fn an_undo_is_not_undone() {
    let mut world = World::automatic();
    let record = world.record();
    let template = world.template().clone();
    world.restarts_after_edit(SECRET);
    world.change_template(|present| *present = template);
    world.write_record(record.as_deref(), "kubectl");
    assert_eq!((world.settle(), world.said("StampRemoved").len()), (0, 0));
    assert_eq!(world.restarts_after_edit(SECRET), 1);
}

#[test]
fn an_unreadable_record_is_replaced_without_a_restart() {
    for text in ["", "{", "null", r#"{"items":{"secret/db":7}}"#] {
        let mut world = World::automatic();
        world.write_record(Some(text), FIELD_MANAGER);
        assert_eq!((world.settle(), world.restarts_after_edit(SECRET)), (0, 1), "{text}");
    }
}

#[test]
fn a_stripped_stamp_warns_once_and_only_a_new_change_stamps_again() {
    for strategy in STRATEGIES {
        for record_goes_too in [false, true] {
            let mut world = World::new(&[AUTO], uses_both(), &[strategy]);
            for round in 1..=2 {
                assert_eq!(world.restarts_after_edit(SECRET), 1);
                world.strip_stamps();
                if record_goes_too {
                    world.write_record(None, "owner");
                }
                assert_eq!(world.settle(), 0);
                world.crash();
                assert_eq!((world.settle(), world.said("StampRemoved").len()), (0, round), "{strategy}");
            }
        }
    }
}

#[test]
fn a_workload_that_is_created_anew_inherits_nothing() {
    let mut world = World::automatic();
    world.edit(SECRET);
    world.workload["metadata"]["uid"] = json!("uid-2");
    world.write_record(None, "kubectl");
    assert_eq!(world.settle(), 0);
}
