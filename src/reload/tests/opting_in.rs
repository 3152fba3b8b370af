//! Which annotations and references make a change count.

use serde_json::{Value, json};

use super::world::{AUTO, CONFIG, Pairs, SECRET, World, in_full, pod, uses_both};

/// Restarts after an edit of the ConfigMap, of the Secret, and of a Secret that is not referenced.
fn restarts(world: &mut World) -> [usize; 3] {
    world.create("secret/db-2", "first");
    assert_eq!(world.settle(), 0);
    [CONFIG, SECRET, "secret/db-2"].map(|name| world.restarts_after_edit(name))
}

#[test]
fn each_annotation_selects_its_resources_on_the_workload_or_its_template() {
    let table: &[(Pairs, [usize; 3])] = &[
        (&[], [0, 0, 0]),
        (&[AUTO], [1, 1, 0]),
        (&[("configmap.R/auto", "true")], [1, 0, 0]),
        (&[("secret.R/auto", "true")], [0, 1, 0]),
        (&[("configmap.R/reload", "app")], [1, 0, 0]),
        (&[("configmap.R/reload", "db")], [0, 0, 0]),
        (&[("secret.R/reload", "db")], [0, 1, 0]),
        (&[("secret.R/reload", " other , db ,, db-.+ ")], [0, 1, 1]),
        (&[("secret.R/reload", "db-[0-9]")], [0, 0, 1]),
        (&[("secret.R/reload", "d|2,b.*")], [0, 0, 0]),
        (&[("configmap.R/auto", "true"), ("secret.R/reload", "db-.")], [1, 0, 1]),
        (&[("R/auto", "false"), ("secret.R/reload", "db")], [0, 1, 0]),
        (&[AUTO, ("configmaps.exclude.R/reload", "other, app")], [0, 1, 0]),
        (&[AUTO, ("secrets.exclude.R/reload", "db,app")], [1, 0, 0]),
        (&[AUTO, ("secrets.exclude.R/reload", "d.*")], [1, 1, 0]),
        (&[("secret.R/reload", "db.*"), ("secrets.exclude.R/reload", "db")], [0, 0, 1]),
        (&[("R/search", "true")], [0, 0, 0]),
    ];
    for (annotations, expected) in table {
        let mut own = World::new(annotations, uses_both(), &[]);
        assert_eq!(restarts(&mut own), *expected, "{annotations:?}");
        assert!(own.notices.iter().all(|notice| !notice.warning), "{:?}", own.notices);

        let mut inherited = World::unseen(annotations, uses_both(), &[]);
        let moved = std::mem::replace(&mut inherited.workload["metadata"]["annotations"], json!({}));
        inherited.change_template(|template| template["metadata"]["annotations"] = moved);
        assert_eq!(restarts(&mut inherited), *expected, "on the template: {annotations:?}");
    }
}

#[test]
fn each_kind_goes_by_the_template_unless_the_workload_chooses_for_it() {
    let exclusion = ("configmaps.exclude.R/reload", "other");
    let all = "--auto-reload-all";
    // The flags, the annotations of the workload and of its template, the restarts and the Warnings.
    type Row<'a> = (&'a [&'a str], Pairs<'a>, Pairs<'a>, [usize; 3], usize);
    let table: &[Row] = &[
        (&[], &[exclusion], &[AUTO], [1, 1, 0], 0),
        (&[], &[("configmaps.exclude.R/reload", "app")], &[AUTO], [0, 1, 0], 0),
        (&[], &[("deployment.R/pause-period", "1m")], &[AUTO], [1, 1, 0], 0),
        (&[], &[("ondelete.dev/hold-reload", "false")], &[AUTO], [1, 1, 0], 0),
        (&[], &[("secret.R/reload", "db")], &[("configmap.R/reload", "app")], [1, 1, 0], 0),
        (&[], &[("secret.R/auto", "false")], &[AUTO], [1, 0, 0], 0),
        (&[], &[("secret.R/reload", "db-2")], &[AUTO, ("configmaps.exclude.R/reload", "app")], [0, 0, 1], 0),
        (&[], &[("secret.R/reload", "db-2")], &[("secret.R/auto", "true")], [0, 0, 1], 1),
        (&[], &[("R/search", "true")], &[AUTO], [0, 0, 0], 1),
        (&[], &[("R/auto", "false")], &[("configmap.R/reload", "app")], [0, 0, 0], 1),
        (&[], &[AUTO], &[("secrets.exclude.R/reload", "db")], [1, 1, 0], 1),
        (&[all], &[exclusion], &[("R/auto", "false")], [0, 0, 0], 0),
        (&[all], &[], &[("secrets.exclude.R/reload", "db")], [1, 0, 0], 0),
        (&[all], &[("R/auto", "no")], &[], [0, 0, 0], 1),
        (&[all], &[], &[("R/auto", "no")], [0, 0, 0], 1),
        (&[all], &[("secret.R/auto", "off")], &[], [1, 0, 0], 1),
        (&[all], &[("R/auto", "")], &[], [1, 1, 0], 1),
    ];
    for (flags, own, of_template, expected, warnings) in table {
        let mut world = World::unseen(own, uses_both(), flags);
        for (key, value) in *of_template {
            world.change_template(|template| template["metadata"]["annotations"][in_full(key)] = json!(value));
        }
        let decision = world.decision();
        assert_eq!(decision.notices.len(), *warnings, "{own:?} {of_template:?}: {:?}", decision.notices);
        assert_eq!(restarts(&mut world), *expected, "{flags:?} {own:?} {of_template:?}");
    }
}

#[test]
fn a_volume_that_no_container_mounts_neither_counts_nor_blocks() {
    let mut spec = pod(json!({"envFrom": [{"secretRef": {"name": "db"}}]}));
    spec["volumes"] = json!([
        {"name": "spare", "configMap": {"name": "app"}},
        {"name": "all", "projected": {"sources": [{"configMap": {"name": "app"}}, {"secret": {"name": "gone"}}]}},
    ]);
    let mut world = World::new(&[AUTO], spec.clone(), &[]);
    assert_eq!((restarts(&mut world), world.said("ConfigMissing").len()), ([0, 1, 0], 0));
    assert_eq!(restarts(&mut World::new(&[("configmap.R/reload", "app")], spec, &[])), [1, 0, 0]);
}

#[test]
fn only_resources_with_the_selected_labels_count_and_gaining_them_restarts_nothing() {
    let mut world = World::new(&[AUTO], uses_both(), &["--resource-label-selector=reload:*"]);
    assert_eq!(restarts(&mut world), [0, 0, 0]);
    world.touch(SECRET, |secret| secret["metadata"]["labels"]["reload"] = json!("yes"));
    assert_eq!(restarts(&mut world), [0, 1, 0]);
}

#[test]
fn a_listed_resource_that_is_created_restarts_unless_the_flag_says_no() {
    for (flags, expected) in [(&[][..], 1), (&["--reload-on-create"], 1), (&["--reload-on-create=false"], 0)] {
        for name in ["later", "tls.example.com"] {
            let mut world = World::new(&[("secret.R/reload", name)], uses_both(), flags);
            let secret = format!("secret/{name}");
            world.create(&secret, "first");
            assert_eq!((world.settle(), world.restarts_after_edit(&secret)), (expected, 1), "{name} {flags:?}");
        }
    }
}

#[test]
fn flags_widen_and_narrow_what_counts() {
    let table: &[(&str, Pairs, [usize; 3])] = &[
        ("--auto-reload-all", &[], [1, 1, 0]),
        ("--auto-reload-all=true", &[], [1, 1, 0]),
        ("--auto-reload-all=false", &[], [0, 0, 0]),
        ("--auto-reload-all", &[("R/auto", "false")], [0, 0, 0]),
        ("--auto-reload-all", &[("secret.R/auto", "false")], [1, 0, 0]),
        ("--reload-kinds=configmaps", &[AUTO, ("secret.R/reload", "db.*")], [1, 0, 0]),
        ("--reload-kinds=secrets", &[AUTO], [0, 1, 0]),
    ];
    for (flag, annotations, expected) in table {
        assert_eq!(restarts(&mut World::new(annotations, uses_both(), &[flag])), *expected, "{flag} {annotations:?}");
    }
}

#[test]
fn marks_on_a_resource_select_it_or_leave_it_out() {
    let search = ("R/search", "true");
    let table: &[(_, Pairs, [usize; 2], usize)] = &[
        (search, &[("R/match", "true")], [1, 0], 0),
        (search, &[("R/match", "false")], [0, 0], 0),
        (search, &[("R/match", "yes")], [0, 0], 1),
        (search, &[("R/match", "true"), ("R/ignore", "true")], [0, 0], 0),
        (("configmap.R/auto", "true"), &[("R/match", "true")], [0, 0], 0),
        (AUTO, &[("R/ignore", " T ")], [0, 0], 0),
        (AUTO, &[("R/ignore", "false")], [1, 0], 0),
        (("secret.R/reload", "db,db-2"), &[("R/ignore", "true")], [0, 0], 0),
    ];
    for (annotation, marks, expected, warnings) in table {
        let mut world = World::unseen(&[*annotation], uses_both(), &[]);
        let names = [SECRET, "secret/db-2"];
        world.create(names[1], "first");
        marks.iter().for_each(|(key, value)| names.iter().for_each(|name| world.mark(name, key, value)));
        assert_eq!(world.settle(), 0);
        assert_eq!(names.map(|name| world.restarts_after_edit(name)), *expected, "{annotation:?} {marks:?}");
        assert_eq!(world.said("BadAnnotation").len(), *warnings, "{marks:?}");
    }
}

#[test]
fn booleans_are_read_as_go_reads_them() {
    let table = [
        (["1", "t", "T", "true", "True", "TRUE", " true\n"], (1, 0)),
        (["0", "f", "F", "false", "False", "FALSE", " false "], (0, 0)),
        (["yes", "on", "tRUE", "", "2", "\"true\"", "wahr ✓"], (0, 1)),
    ];
    for (values, expected) in table {
        for value in values {
            let mut world = World::new(&[("R/auto", value)], uses_both(), &[]);
            assert_eq!((world.restarts_after_edit(SECRET), world.said("BadAnnotation").len()), expected, "{value:?}");
        }
    }
}

#[test]
fn a_bad_annotation_warns_once_even_across_a_crash_and_the_rest_works() {
    let many = format!("db{}", ",x".repeat(100));
    let table = [
        ("secret.R/auto", "yes", "neither true nor false", 0),
        ("secret.R/reload", "(,db", "not a regular expression", 1),
        ("secret.R/reload", "x)|(db", "not a regular expression", 0),
        ("secret.R/reload", &many, "more than 100", 1),
        ("secret.R/reload", "true", "treated as secret.reloader.stakater.com/auto", 1),
        ("configmap.R/reload", "true", "treated as configmap.reloader.stakater.com/auto", 0),
        ("secrets.R/auto", "true", "did you mean secret.reloader.stakater.com/auto", 0),
        ("reloader.stakatr.com/auto", "true", "did you mean reloader.stakater.com/auto", 0),
        ("R/match", "true", "belongs on a ConfigMap or Secret", 0),
        ("deployment.R/pause-period", "soon", "not a duration", 0),
        ("deployment.R/pause-period", "-5m", "not a duration", 0),
        ("ondelete.dev/hold-reload", "maybe", "neither true nor false", 0),
    ];
    for (key, value, text, for_the_secret) in table {
        let mut world = World::new(&[("configmap.R/auto", "true"), (key, value)], uses_both(), &[]);
        world.crash();
        assert_eq!(restarts(&mut world), [1, for_the_secret, 0], "{key}={value}");
        let said = world.said("BadAnnotation");
        assert!(matches!(said[..], [one] if one.warning && one.message.contains(text)), "{key}={value}: {said:?}");
    }
}

#[test]
fn a_mistake_that_is_mended_and_made_again_warns_again() {
    let mut world = World::automatic();
    for (value, warnings) in [("yes", 1), ("true", 1), ("yes", 2)] {
        world.annotate("R/search", Some(value));
        world.settle();
        assert_eq!(world.said("BadAnnotation").len(), warnings);
    }
}

#[test]
fn every_kind_of_reference_counts_and_single_keys_count_alone() {
    for (source, field, name) in [(CONFIG, "configMap", "app"), (SECRET, "secret", "db")] {
        let name_in_volume = if source == SECRET { "secretName" } else { "name" };
        let env = json!({"env": [{"name": "A", "valueFrom": {format!("{field}KeyRef"): {"name": name, "key": "a"}}}]});
        let env_from = json!({"envFrom": [{format!("{field}Ref"): {"name": name}}]});
        let with = |list: &str, mut entry: Value| {
            entry["name"] = json!("it");
            json!({"containers": [{"name": "main", "volumeMounts": [{"name": "it"}]}], list: [entry]})
        };
        let items = json!([{"key": "a", "path": "a"}]);
        let table = [
            (pod(env.clone()), 0),
            (pod(env_from.clone()), 1),
            (with("initContainers", env.clone()), 0),
            (with("initContainers", env_from), 1),
            (with("volumes", json!({field: {name_in_volume: name}})), 1),
            (with("volumes", json!({field: {name_in_volume: name, "items": items}})), 0),
            (with("volumes", json!({"projected": {"sources": [{field: {"name": name}}]}})), 1),
            (with("volumes", json!({"projected": {"sources": [{field: {"name": name, "items": items}}]}})), 0),
        ];
        let listed = format!("{}.R/reload", field.to_lowercase());
        let cases = table.map(|(pod, other)| (AUTO, pod, other)).into_iter().chain([((&*listed, name), pod(env), 1)]);
        for (annotation, pod, for_the_other_key) in cases {
            let mut world = World::new(&[annotation], pod.clone(), &[]);
            assert_eq!(world.restarts_after_edit(source), 1, "{pod}");
            world.set(source, "b", "second");
            assert_eq!(world.settle(), for_the_other_key, "{annotation:?} {pod}");
        }
    }
}

#[test]
fn opting_in_writes_a_record_and_leaves_the_template_alone() {
    let mut world = World::new(&[], uses_both(), &[]);
    assert_eq!(world.writes, 0);
    let template = world.template().clone();
    for round in 1..=2 {
        world.edit(SECRET);
        world.annotate("R/auto", Some("true"));
        assert_eq!((world.settle(), world.record().is_some()), (0, true));
        world.annotate("R/auto", None);
        assert_eq!((world.settle(), world.record(), world.writes), (0, None, 2 * round));
    }
    assert_eq!(*world.template(), template);
}

#[test]
fn adding_a_reference_restarts_nothing_and_follows_it() {
    let mut world = World::new(&[AUTO], pod(json!({})), &[]);
    world.edit(SECRET);
    world.change_template(|template| template["spec"] = uses_both());
    assert_eq!((world.settle(), world.restarts_after_edit(SECRET)), (0, 1));
}
