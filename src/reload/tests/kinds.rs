//! Argo Rollouts, CronJobs, and the Secrets Store CSI driver.

use serde_json::json;

use super::world::{AUTO, Pairs, SECRET, World, Write, pod, uses_both};
use crate::reload::workload::WorkloadKind;

const CLASS: &str = "secretproviderclass/vault";

fn rollout(annotations: &[(&str, &str)]) -> World {
    let mut world = World::unseen(annotations, uses_both(), &[]);
    world.id.kind = WorkloadKind::Rollout;
    world
}

#[test]
fn an_argo_rollout_restarts_in_place_only_if_it_asks_to() {
    for (strategy, in_place, warnings) in [("restart", true, 0), ("rollout", false, 0), ("Restart", false, 1)] {
        let mut world = rollout(&[AUTO, ("R/rollout-strategy", strategy)]);
        assert_eq!((world.settle(), world.restarts_after_edit(SECRET)), (0, 1));
        assert_eq!(world.workload["spec"]["restartAt"] == json!(world.restarts[0].0), in_place);
        assert_eq!((world.stamps().is_empty(), world.notices.len()), (in_place, 1 + warnings), "{strategy}");
    }
}

#[test]
fn an_argo_rollout_that_borrows_its_template_is_never_given_one() {
    for (strategy, expected) in [("rollout", (0, 1)), ("restart", (1, 0))] {
        let mut world = rollout(&[("secret.R/reload", "db"), ("R/rollout-strategy", strategy)]);
        world.workload["spec"] = json!({"workloadRef": {"kind": "Deployment", "name": "web"}});
        world.settle();
        assert_eq!((world.restarts_after_edit(SECRET), world.said("BadAnnotation").len()), expected);
        assert!(world.template().is_null());
    }
}

fn cron_job(annotations: &[(&str, &str)], flags: &[&str]) -> World {
    let mut world = World::unseen(annotations, uses_both(), flags).into_cron_job();
    assert_eq!(world.settle(), 0);
    world
}

#[test]
fn each_change_starts_one_job_whatever_write_fails() {
    let mut world = cron_job(&[AUTO], &["--reload-delay=0s"]);
    let spec = world.workload["spec"].clone();
    for (count, value) in (1..).zip(["second", "first", "second"]) {
        world.set(SECRET, "a", value);
        for write in [Write::Fails, Write::LosesReply] {
            world.reconcile(write);
            world.crash();
            world.idle(60);
        }
        assert_eq!((world.settle(), world.jobs.len()), (0, count));
    }
    assert_eq!(world.workload["spec"], spec);
    let job = world.jobs.values().next().unwrap();
    assert_eq!((&job["spec"], &job["metadata"]["labels"]), (&spec["jobTemplate"]["spec"], &json!({"app": "web"})));
}

#[test]
fn a_cron_job_needs_its_own_annotation() {
    let mut world = cron_job(&[], &["--auto-reload-all"]);
    assert_eq!((world.restarts_after_edit(SECRET), world.writes), (0, 0));
}

#[test]
fn a_suspended_cron_job_is_not_started_then_or_afterwards() {
    let mut world = cron_job(&[AUTO], &[]);
    world.workload["spec"]["suspend"] = json!(true);
    assert_eq!(world.restarts_after_edit(SECRET), 0);
    world.workload["spec"]["suspend"] = json!(false);
    assert_eq!((world.settle(), world.jobs.len()), (0, 0));
    assert_eq!((world.restarts_after_edit(SECRET), world.jobs.len()), (1, 1));
}

#[test]
fn a_job_waits_for_a_scheduled_one_that_must_run_alone() {
    for (policy, at_once) in [("Allow", 1), ("Forbid", 0), ("Replace", 0)] {
        let mut world = cron_job(&[AUTO], &[]);
        world.workload["spec"]["concurrencyPolicy"] = json!(policy);
        world.workload["status"] = json!({"active": [{"name": "web-1"}]});
        assert_eq!(world.restarts_after_edit(SECRET), at_once, "{policy}");
        world.workload["status"] = json!({});
        assert_eq!(world.settle(), 1 - at_once, "{policy}");
    }
}

/// Its pods `a` and `b` have version 1 of the class.
fn mounting(annotations: &[(&str, &str)]) -> World {
    let mut spec = pod(json!({"volumeMounts": [{"name": "secrets"}]}));
    spec["volumes"] = json!([{"name": "secrets", "csi": {"volumeAttributes": {"secretProviderClass": "vault"}}}]);
    let mut world = World::unseen(annotations, spec, &["--reload-kinds=secretproviderclasses"]);
    world.create(CLASS, "");
    assert_eq!(mount(&mut world, "a", 1) + mount(&mut world, "b", 1), 0);
    world
}

/// Writes a pod's status as the driver does. Returns the restarts that follow.
fn mount(world: &mut World, pod: &'static str, version: u32) -> usize {
    let generation = world.mounts.get(pod).map_or(0, |mount| mount["metadata"]["generation"].as_i64().unwrap());
    let objects = json!([{"id": "password", "version": version.to_string()}]);
    world.mounts.insert(pod, json!({"metadata": {"generation": generation + 1}, "status": {"objects": objects}}));
    world.settle()
}

#[test]
fn a_rotation_restarts_once_however_many_pods_follow() {
    let mut world = mounting(&[AUTO]);
    assert_eq!(mount(&mut world, "b", 1), 0, "an update with the same versions");
    assert_eq!(mount(&mut world, "c", 2), 0, "a new pod");
    assert_eq!(mount(&mut world, "a", 2), 1);
    world.crash();
    world.mounts.remove("a");
    assert_eq!(world.settle() + mount(&mut world, "b", 2), 0);
    assert_eq!(mount(&mut world, "c", 1), 1, "a return to an earlier version");
}

#[test]
fn pods_that_all_came_with_a_new_version_need_no_restart() {
    let mut world = mounting(&[AUTO]);
    world.mounts.clear();
    assert_eq!(mount(&mut world, "c", 2) + mount(&mut world, "c", 2), 0);
    assert_eq!(world.restarts_after_edit(CLASS), 0, "an edit of the class itself");
}

#[test]
fn a_class_is_chosen_as_any_other_resource_is() {
    let table: &[(Pairs, Pairs, usize)] = &[
        (&[("secretproviderclass.R/auto", "true")], &[], 1),
        (&[("secretproviderclass.R/reload", "va.*")], &[], 1),
        (&[("secret.R/auto", "true")], &[], 0),
        (&[AUTO, ("secretproviderclasses.exclude.R/reload", "vault")], &[], 0),
        (&[AUTO], &[("R/ignore", "true")], 0),
        (&[("R/search", "true")], &[], 0),
        (&[("R/search", "true")], &[("R/match", "true")], 1),
    ];
    for (annotations, marks, expected) in table {
        let mut world = mounting(annotations);
        marks.iter().for_each(|(key, value)| world.mark(CLASS, key, value));
        assert_eq!((world.settle(), mount(&mut world, "a", 2)), (0, *expected), "{annotations:?} {marks:?}");
        assert_eq!(world.said("BadAnnotation").len(), 0);
    }
}

#[test]
fn a_stored_record_of_a_class_still_tells_a_known_version_from_a_new_one() {
    // Clusters hold records like this one, so it must never be edited to suit the code.
    const STORED: &str = r#"{
        "items": {"secretproviderclass/vault": ["61ac12cea2ee18a3c275,a4395acd938558067f69", 2]},
        "key": "6f0c3d16b4ddda9b66e6"
    }"#;
    for (version, restarts) in [(2, 0), (3, 1)] {
        let mut world = mounting(&[AUTO]);
        world.write_record(Some(STORED), "ondelete");
        world.crash();
        assert_eq!(mount(&mut world, "b", version), restarts);
    }
}
