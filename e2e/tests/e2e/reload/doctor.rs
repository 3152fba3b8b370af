//! `ondelete doctor`, with no operator. Where its fix is a whole command, that is run, and must end the finding.

use std::time::Duration;

use super::*;

/// One pod, and no annotations.
fn plain(t: &Scenario, kind: Kind, name: &str, from: (Kind, &str)) -> Value {
    with_annotations(with_spec(workload(t, kind, name, from), json!({"replicas": 1})), json!({}))
}

fn mounting(t: &Scenario, name: &str, mount: Value) -> Value {
    let mount = merged(json!({"name": "config", "mountPath": "/etc/app"}), mount);
    let pod = json!({
        "containers": [{"name": "main", "image": "app:1", "volumeMounts": [mount]}],
        "volumes": [{"name": "config", "configMap": {"name": "settings"}}],
    });
    with_spec(plain(t, DEPLOYMENT, name, (CONFIG_MAP, "settings")), json!({"template": {"spec": pod}}))
}

/// Kubernetes keeps times to the second, so only a later second is later.
async fn let_the_pods_age(t: &Scenario, count: usize) {
    until("the pods", async || t.list(POD).await.iter().filter(|pod| pod.holds("Ready")).count() == count).await;
    let second = jiff::Timestamp::now().as_second();
    let next = jiff::Timestamp::from_second(second).unwrap() + Duration::from_secs(1);
    until("the next second", async || jiff::Timestamp::now() >= next).await;
}

/// Expects one finding, and gives its fix.
async fn finding(t: &Scenario, target: &str, parts: &[&str]) -> String {
    let output = t.cli(&["doctor", target]).await;
    println!("{}{}", output.stdout, output.stderr);
    assert!(output.code == Some(1) && output.stderr.contains("1 finding"), "{output:?}");
    assert_has(&output.stdout, parts);
    output.stdout.lines().last().unwrap().trim().into()
}

/// Pastes a command into a shell.
async fn paste(t: &Scenario, line: &str) {
    let kubectl = tools::kubectl().path();
    let script = format!("kubectl() {{ \"$KUBECTL\" \"$@\"; }}; ondelete() {{ \"$ONDELETE\" \"$@\"; }}; {line}");
    let mut shell = product::command("/bin/sh".as_ref(), &t.kubeconfig, &["-c", &script]);
    run(shell.env("KUBECTL", kubectl).env("ONDELETE", product::binary())).await.success();
}

async fn assert_healthy(t: &Scenario, target: &str) {
    assert_has(&t.cli(&["doctor", target]).await.success(), &["no running pod is older", "Nothing found."]);
}

#[test]
fn it_tells_why_running_pods_lack_a_change() {
    scenario(async |t| {
        let frozen = |value| merged(source(SECRET, "frozen", value), json!({"immutable": true}));
        for source in [source(CONFIG_MAP, "settings", "1"), source(SECRET, "gone", "1"), frozen("1")] {
            t.apply(source).await;
        }
        t.apply(plain(t, DEPLOYMENT, "variables", (CONFIG_MAP, "settings"))).await;
        t.apply(mounting(t, "volume", json!({}))).await;
        t.apply(mounting(t, "sub-path", json!({"subPath": "value"}))).await;
        t.apply(plain(t, DEPLOYMENT, "immutable", (SECRET, "frozen"))).await;
        t.apply(plain(t, DEPLOYMENT, "missing", (SECRET, "gone"))).await;
        let_the_pods_age(t, 5).await;
        t.patch(CONFIG_MAP, "settings", json!({"metadata": {"labels": {"no": "content"}}})).await;
        assert_healthy(t, "deploy/variables").await;

        t.apply(source(CONFIG_MAP, "settings", "2")).await;
        t.delete(SECRET, "gone").await;
        t.delete(SECRET, "frozen").await;
        t.apply(frozen("2")).await;
        finding(t, "deploy/volume", &["ConfigMap settings (volume)", "don't read them again"]).await;
        finding(t, "deploy/sub-path", &["ConfigMap settings (subPath)", "never updates"]).await;
        finding(t, "deploy/immutable", &["Secret frozen", "immutable", "a new name"]).await;
        finding(t, "deploy/missing", &["Secret gone is missing", "kubectl create secret generic gone"]).await;
        let parts = ["ConfigMap settings (environment)", "1 of 1 running pods", "only at the start", AUTO];
        paste(t, &finding(t, "deploy/variables", &parts).await).await;
        rolled_out(t, "variables").await;
        assert_healthy(t, "deploy/variables").await;
    });
}

#[test]
fn it_tells_what_holds_a_new_template_back() {
    scenario(async |t| {
        t.apply(source(CONFIG_MAP, "settings", "1")).await;
        let cases = [
            (DEPLOYMENT, "paused", json!({"paused": true}), "is paused"),
            (SET, "partitioned", json!({"updateStrategy": {"rollingUpdate": {"partition": 1}}}), "partition of 1"),
            (SET, "alone", json!({"updateStrategy": {"type": "OnDelete", "rollingUpdate": null}}), "no RolloutPolicy"),
        ];
        for (kind, name, ..) in &cases {
            t.apply(plain(t, *kind, name, (CONFIG_MAP, "settings"))).await;
        }
        let_the_pods_age(t, 3).await;
        for (kind, name, spec, text) in &cases {
            let template = json!({"template": {"metadata": {"annotations": {"new": "template"}}}});
            t.patch(*kind, name, json!({"spec": merged(spec.clone(), template)})).await;
            t.wait_for(*kind, name, "observed", Object::is_observed).await;
            paste(t, &finding(t, &format!("{}/{name}", kind.1.to_lowercase()), &[text]).await).await;
        }
        t.operator().await;
        t.wait_until_done("alone").await;
        t.kubectl(&["rollout", "status", "sts/partitioned"]).await.success();
        for target in ["deploy/paused", "partitioned", "alone"] {
            assert_healthy(t, target).await;
        }
    });
}

#[test]
fn it_tells_of_no_operator_a_pause_period_and_a_policy_that_cannot_act() {
    scenario(async |t| {
        t.apply(source(CONFIG_MAP, "settings", "1")).await;
        let annotations = json!({AUTO: "true", "deployment.reloader.stakater.com/pause-period": "1h"});
        t.apply(with_annotations(workload(t, DEPLOYMENT, "web", (CONFIG_MAP, "settings")), annotations)).await;
        finding(t, "deploy/web", &["no operator with --reload has seen it"]).await;

        reloader(t, &QUICK).await;
        recorded(t, DEPLOYMENT, "web").await;
        t.apply(source(CONFIG_MAP, "settings", "2")).await;
        t.wait_for(DEPLOYMENT, "web", "waiting", |web| web.text(RECORD).contains("pendingSince")).await;
        paste(t, &finding(t, "deploy/web", &["waiting out", "pause-period"]).await).await;
        wait_for_restarts(t, "web", 1).await;
        assert_healthy(t, "deploy/web").await;

        t.create_set("db", 1, json!({})).await;
        t.apply(policy("db", json!({"windows": [{"schedule": "0 0 30 2 *", "duration": "1h"}]}))).await;
        finding(t, "db", &["InvalidSpec", "never fires"]).await;
    });
}
