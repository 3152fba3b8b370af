//! The flags that narrow reloads, and the limit on their rate.

use std::time::Duration;

use super::*;

const NAMESPACE: Kind = Kind("v1", "Namespace");

#[test]
fn namespaces_and_resources_that_the_flags_leave_out_get_no_restart_and_policies_go_on_there() {
    scenario_on(Cluster::Private, async |t| {
        let identity = t.identity("operator", &[]).await;
        let namespaces =
            from_yaml(&fs::read_to_string(repository("deploy/components/reload-namespaces/rbac.yaml")).unwrap());
        t.grant(&identity, Scope::Cluster, &[&rules_for_reloads(), namespaces[0].items("/rules")].concat()).await;
        let label = async |name: &str| {
            let metadata = json!({"name": name, "labels": {"team": "db"}});
            t.apply(json!({"apiVersion": NAMESPACE.0, "kind": NAMESPACE.1, "metadata": metadata})).await;
        };
        let write = async |value: &str| {
            for (namespace, name, labels) in [
                ("chosen", "labelled", json!({"reload": "yes"})),
                ("chosen", "plain", json!({})),
                ("ignored", "in-ignored", json!({"reload": "yes"})),
                ("default", "in-unlabelled", json!({"reload": "yes"})),
            ] {
                let api = t.within(namespace);
                api.apply(merged(source(SECRET, name, value), json!({"metadata": {"labels": labels}}))).await;
                api.apply(workload(t, DEPLOYMENT, name, (SECRET, name))).await;
            }
        };
        label("chosen").await;
        label("ignored").await;
        write("1").await;
        let flags = [
            "--reload",
            "--namespace-selector=team:*",
            "--namespaces-to-ignore=other,ignored",
            "--resource-label-selector=reload:yes",
        ];
        t.launch(&identity.kubeconfig, &[&flags[..], &QUICK].concat()).await;
        t.within("chosen").wait_for(DEPLOYMENT, "labelled", "on record", |web| !web.text(RECORD).is_empty()).await;
        database(t, json!({})).await;
        cover(t, json!({})).await;
        write("2").await;
        rotate(t, "second").await;
        t.wait_until_done("db").await;
        wait_for_restarts(t, "labelled", 1).await;
        assert_eq!((stampings(t).await.len(), t.removals().await.len()), (1, 3));
        let elsewhere = |request: &audit::Request| request.resource == "deployments" && request.name.starts_with("in-");
        assert_eq!(t.landed(elsewhere).await.len(), 0);

        label("default").await;
        recorded(t, DEPLOYMENT, "in-unlabelled").await;
        write("3").await;
        wait_for_restarts(t, "in-unlabelled", 1).await;
    });
}

#[test]
fn an_unknown_kind_or_a_bad_selector_stops_the_start() {
    scenario(async |t| {
        for (flag, expected) in [
            ("--reload-workloads=deployments,jobs", "possible values: deployments, statefulsets"),
            ("--reload-kinds=secret", "possible values: configmaps, secrets, secretproviderclasses"),
            ("--namespace-selector=team=a b", "is not a label selector"),
            ("--resource-label-selector=in (a", "is not a label selector"),
            ("--namespaces-to-ignore=a b", "separate several with commas"),
            ("--reload-on-create=maybe", "not a boolean"),
        ] {
            let output = t.cli(&["run", "--reload", "--listen=127.0.0.1:0", flag]).await;
            assert_eq!(output.code, Some(2), "{flag}");
            assert_has(&output.stderr, &[flag.split('=').next().unwrap(), expected]);
        }
    });
}

#[test]
fn under_the_rate_limit_workloads_take_turns_and_are_not_read_while_they_wait() {
    scenario(async |t| {
        let names = ["a", "b", "c", "d"];
        t.apply(source(CONFIG_MAP, "shared", "0")).await;
        reloader(t, &[&QUICK[..], &["--reload-max-per-minute=2"]].concat()).await;
        for name in names {
            follow(t, workload(t, DEPLOYMENT, name, (CONFIG_MAP, "shared"))).await;
        }
        let before = t.requests().await.len();
        let mut changes = 0;
        wait::within(Duration::from_secs(180), "the restarts of two minutes", async || {
            changes += 1;
            t.apply(source(CONFIG_MAP, "shared", &changes.to_string())).await;
            (stampings(t).await.len() >= names.len()).then_some(())
        })
        .await;
        assert_eq!(sorted(stampings(t).await.into_iter().map(|request| request.name).collect()), names);
        // A conflict with the Deployment's controller costs one more read.
        let requests = t.requests().await.split_off(before);
        let reads = requests.iter().filter(|request| request.resource == "configmaps" && request.verb == "get").count();
        assert!(reads <= 3 * names.len(), "{reads} reads for {changes} changes");
    });
}
