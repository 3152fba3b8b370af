//! What the operator may learn of Secrets, and what it lets out.

use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD as BASE64;
use ondelete_e2e::process::run_blocking;
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, SHA512, digest};

use super::*;

/// The value, and the beginnings of its usual digests.
fn telltales(value: &str) -> Vec<String> {
    let mut forms = vec![value.to_owned(), BASE64.encode(value)];
    for text in [value.to_owned(), base64::prelude::BASE64_STANDARD.encode(value), format!("value={value}")] {
        for algorithm in [&SHA1_FOR_LEGACY_USE_ONLY, &SHA256, &SHA512] {
            let sum = digest(algorithm, text.as_bytes());
            forms.push(sum.as_ref()[..6].iter().map(|byte| format!("{byte:02x}")).collect());
            forms.push(BASE64.encode(&sum.as_ref()[..9]));
        }
    }
    forms
}

#[test]
fn no_value_and_no_unkeyed_digest_gets_out_even_at_trace_level() {
    scenario(async |t| {
        let values = ["first-hunter2-password", "second-hunter2-password"];
        // kubectl copies the value into an annotation too.
        kubectl_apply(t, &[], &[source(SECRET, "login", values[0])]).await;
        let arguments = [QUICK[0], "--log-level=trace"];
        let operator = reloader(t, &arguments).await;
        follow(t, workload(t, DEPLOYMENT, "web", (SECRET, "login"))).await;
        kubectl_apply(t, &[], &[source(SECRET, "login", values[1])]).await;
        assert_told_once(t, "web", "ConfigChanged", &["Secret login"]).await;

        let doctor = t.cli(&["doctor", "deploy/web"]).await;
        t.apply(with_annotations(workload(t, SET, "db", (SECRET, "login")), json!({}))).await;
        t.patch(SET, "db", json!({"spec": {"updateStrategy": {"type": "OnDelete", "rollingUpdate": null}}})).await;
        cover(t, json!({})).await;
        let mut public = format!("{}{}{}{doctor:?}", operator.logs(), operator.stdout(), operator.metrics().await);
        for request in t.requests().await.iter().filter(|request| request.resource != "secrets") {
            public += &format!("{} {} {}", request.uri, request.body, request.response);
        }
        assert_has(
            &public,
            &["config-record", "config-digest", "ondelete_config_restarts_total", "Secret login", "spans"],
        );
        let key = t.get(SECRET, "ondelete-reload-key").await.text("/data/key").to_owned();
        for telltale in values.into_iter().flat_map(telltales).chain([key]) {
            assert!(!public.contains(&telltale), "{telltale} got out");
        }

        // Whatever its recipe, a digest without the key would be the same again.
        let items = |web: &Value| serde_json::from_str::<Value>(web.text(RECORD)).unwrap()["items"].to_string();
        let old = t.get(DEPLOYMENT, "web").await;
        operator.kill();
        t.delete(SECRET, "ondelete-reload-key").await;
        reloader(t, &arguments).await;
        let new = t.wait_for(DEPLOYMENT, "web", "recorded anew", |web| web.text(RECORD) != old.text(RECORD)).await;
        assert!(items(&new).contains("secret/login") && items(&new) != items(&old));
    });
}

#[test]
fn without_the_flag_no_secret_is_asked_for_and_the_shipped_rules_allow_none() {
    scenario(async |t| {
        t.apply(source(SECRET, "login", "1")).await;
        t.apply(workload(t, SET, "web", (SECRET, "login"))).await;
        t.operator().await;
        t.apply(source(SECRET, "login", "2")).await;
        roll_a_bystander(t).await;
        let requests = t.requests().await;
        let asks_for = |resource: &str| requests.iter().any(|request| request.resource == resource);
        assert_eq!(["pods", "secrets", "configmaps"].map(asks_for), [true, false, false]);
        assert_eq!(t.get(SET, "web").await.text(RECORD), "");

        let operator = t.existing_identity(&t.namespace, "operator").await;
        let answer = operator.api.try_request("GET", &t.collection(SECRET), &Value::Null).await;
        assert_eq!(answer.unwrap_err().code, 403);
    });
}

/// Each rule with the kind and name of its role, and whether the operator runs with `--reload`.
fn grants(yaml: &str) -> (Vec<String>, bool) {
    let objects = from_yaml(yaml);
    let rules = objects.iter().flat_map(|role| {
        role.items("/rules").iter().map(move |rule| format!("{} {} {rule}", role["kind"], role.name()))
    });
    let mut arguments = objects.iter().flat_map(|object| object.items("/spec/template/spec/containers/0/args"));
    (sorted(rules.collect()), arguments.any(|argument| argument == "--reload"))
}

#[test]
fn the_chart_value_and_the_component_give_the_same_rules_and_flag() {
    let folder = scratch("overlay");
    run_blocking(Command::new("cp").arg("-RL").arg(repository("deploy")).arg(&folder)).unwrap();
    for (base, scope) in [("deploy/base", ""), ("deploy/namespace-only", ",watchNamespaces={ondelete-system}")] {
        let built_in = "deployments,statefulsets,daemonsets";
        for (names, more) in [
            (&[][..], String::new()),
            (&["reload"], String::new()),
            (&["reload", "reload-argo-rollouts"], format!(",reload.workloads={{{built_in},argorollouts}}")),
            (&["reload", "reload-cron-jobs"], format!(",reload.workloads={{{built_in},cronjobs}}")),
            (&["reload", "reload-secrets-store"], ",reload.kinds={configmaps,secrets,secretproviderclasses}".into()),
            (&["reload", "reload-namespaces"], ",reload.namespaceSelector=team:db".into()),
        ] {
            let enabled = !names.is_empty();
            let components: Vec<String> = names.iter().map(|name| format!("deploy/components/{name}")).collect();
            let overlay = json!({"namespace": "ondelete-system", "resources": [base], "components": components});
            fs::write(folder.join("kustomization.yaml"), overlay.to_string()).unwrap();
            let kustomized = grants(&run_blocking(tools::kubectl().command().arg("kustomize").arg(&folder)).unwrap());
            let values = format!("crd.install=false,reload.enabled={enabled}{scope}{more}");
            let arguments = ["template", "ondelete", "deploy/chart", "-n", "ondelete-system", "--set", &values];
            let mut template = product::command(&tools::helm().path(), &folder.join("no-cluster"), &arguments);
            assert_eq!(grants(&run_blocking(template.current_dir(&folder)).unwrap()), kustomized, "{base} {names:?}");
            assert_eq!((kustomized.0.concat().contains("secrets"), kustomized.1), (enabled, enabled), "{base}");
        }
    }
}
