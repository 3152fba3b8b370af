//! No fights with real kubectl and Helm. Each case has a Deployment of its name, and all read one ConfigMap.

use super::*;

const STRATEGIES: [&str; 2] = ["annotations", "env-vars"];

fn app(t: &Scenario, name: &str, image: &str) -> Value {
    let mut app = workload(t, DEPLOYMENT, name, (CONFIG_MAP, "settings"));
    let container = &mut app["spec"]["template"]["spec"]["containers"][0];
    container["image"] = json!(image);
    container["env"] = json!([{"name": "OWN", "value": "1"}]);
    app["spec"]["template"]["metadata"]["annotations"] = json!({"own": "1"});
    app
}

async fn stamp(t: &Scenario, name: &str) -> String {
    let template = &t.get(DEPLOYMENT, name).await["spec"]["template"];
    let variable =
        template.items("/spec/containers/0/env").iter().find(|env| env["name"] == "STAKATER_SETTINGS_CONFIGMAP");
    variable.map_or(template.text("/metadata/annotations/ondelete.dev~1config-digest"), |env| env.text("/value")).into()
}

/// Changes the ConfigMap, and waits for restart number `count` of each.
async fn change(t: &Scenario, names: &[&str], count: usize) {
    for name in names {
        recorded(t, DEPLOYMENT, name).await;
        rolled_out(t, name).await;
    }
    t.apply(source(CONFIG_MAP, "settings", &count.to_string())).await;
    for name in names {
        wait_for_restarts(t, name, count).await;
        rolled_out(t, name).await;
    }
}

async fn start(t: &Scenario, strategy: &str) {
    t.apply(source(CONFIG_MAP, "settings", "0")).await;
    reloader(t, &[QUICK[0], QUICK[1], "--reload-strategy", strategy]).await;
}

/// The first have kept their stamps, and the others have lost theirs. None is restarted for that, but for a change.
async fn assert_no_fight(t: &Scenario, kept: &[(&str, String)], stripped: &[&str]) {
    for name in stripped {
        assert_told_once(t, name, "StampRemoved", &["Warning", "not stamped again"]).await;
    }
    restart_a_bystander(t).await;
    for (name, before) in kept {
        assert_eq!(&stamp(t, name).await, before, "{name}");
        assert!(told(t, name, "StampRemoved").await.is_empty(), "{name}");
    }
    for name in stripped {
        assert_eq!((stamp(t, name).await, told(t, name, "StampRemoved").await.len()), (String::new(), 1), "{name}");
    }
    let names: Vec<&str> = kept.iter().map(|(name, _)| *name).chain(stripped.iter().copied()).collect();
    for name in &names {
        assert_eq!(restarts(t, name).await, 1, "{name}");
    }
    change(t, &names, 2).await;
}

async fn stamps<'a>(t: &Scenario, names: &[&'a str]) -> Vec<(&'a str, String)> {
    let mut stamps = Vec::new();
    for name in names {
        stamps.push((*name, stamp(t, name).await));
    }
    assert!(stamps.iter().all(|(_, stamp)| !stamp.is_empty()), "{stamps:?}");
    stamps
}

#[test]
fn kubectl_apply_keeps_the_marks_and_neither_an_undo_nor_a_stripped_stamp_is_fought() {
    for strategy in STRATEGIES {
        scenario(async |t| {
            start(t, strategy).await;
            kubectl_apply(t, &[], &["client", "nulled", "undone", "owned"].map(|name| app(t, name, "app:1"))).await;
            kubectl_apply(t, &["--server-side"], &[app(t, "server", "app:1")]).await;
            change(t, &["client", "server", "nulled", "undone", "owned"], 1).await;
            let mut kept = stamps(t, &["client", "server"]).await;

            let mut nulled = app(t, "nulled", "app:1");
            nulled["spec"]["template"]["metadata"]["annotations"] = Value::Null;
            nulled["spec"]["template"]["spec"]["containers"][0]["env"] = Value::Null;
            kubectl_apply(t, &[], &[app(t, "client", "app:2"), nulled]).await;
            kubectl_apply(t, &["--server-side"], &[app(t, "server", "app:2")]).await;
            t.kubectl(&["rollout", "undo", "deploy/undone"]).await.success();
            kept.push(("undone", String::new()));
            // An owning operator writes the whole object as it wants it, without the record too.
            t.request("PUT", &t.path(DEPLOYMENT, "owned"), &app(t, "owned", "app:1")).await;

            assert_told_once(t, "owned", "StampRemoved", &[]).await;
            assert_has(&t.cli(&["doctor", "deploy/owned"]).await.stdout, &["stripped"]);
            assert_no_fight(t, &kept, &["nulled", "owned"]).await;
        });
    }
}

/// Runs Helm on a release whose chart is one Deployment, of the same name.
async fn helm(t: &Scenario, name: &str, image: &str, arguments: &[&str]) {
    let chart = scratch("chart");
    let home = scratch("helm");
    fs::create_dir(chart.join("templates")).unwrap();
    fs::write(chart.join("Chart.yaml"), "apiVersion: v2\nname: app\nversion: 1.0.0\n").unwrap();
    fs::write(chart.join("templates/app.yaml"), app(t, name, image).to_string()).unwrap();
    let mut helm = product::command(&tools::helm().path(), &t.kubeconfig, arguments);
    helm.envs(["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"].map(|key| (key, &home)));
    helm.env("HELM_NAMESPACE", &t.namespace).arg(name);
    if arguments[0] != "rollback" {
        helm.arg(chart).arg("--disable-openapi-validation");
    }
    run(&helm).await.success();
    assert_eq!(t.get(DEPLOYMENT, name).await.text("/spec/template/spec/containers/0/image"), image);
}

#[test]
fn helm_upgrade_and_rollback_keep_the_marks_and_a_forced_replacement_is_not_fought() {
    for strategy in STRATEGIES {
        scenario(async |t| {
            start(t, strategy).await;
            let client_side = ["install", "--server-side=false"];
            tokio::join!(
                helm(t, "server", "app:1", &["install"]),
                helm(t, "client", "app:1", &client_side),
                helm(t, "forced", "app:1", &client_side),
            );
            change(t, &["server", "client", "forced"], 1).await;
            let kept = stamps(t, &["server", "client"]).await;

            let there_and_back = async |name| {
                helm(t, name, "app:2", &["upgrade"]).await;
                helm(t, name, "app:1", &["rollback"]).await;
            };
            let force = helm(t, "forced", "app:1", &["upgrade", "--force-replace"]);
            tokio::join!(there_and_back("server"), there_and_back("client"), force);
            assert_no_fight(t, &kept, &["forced"]).await;
        });
    }
}

#[test]
fn a_template_that_changes_after_the_resource_carries_the_change_and_one_before_it_does_not() {
    scenario(async |t| {
        t.apply(source(CONFIG_MAP, "settings", "0")).await;
        reloader(t, &["--reload-delay=4s"]).await;
        kubectl_apply(t, &[], &[app(t, "before", "app:1"), app(t, "after", "app:1")]).await;
        recorded(t, DEPLOYMENT, "before").await;
        let old = recorded(t, DEPLOYMENT, "after").await;

        let release = [app(t, "before", "app:2"), source(CONFIG_MAP, "settings", "1"), app(t, "after", "app:2")];
        kubectl_apply(t, &[], &release).await;
        wait_for_restarts(t, "before", 1).await;
        t.wait_for(DEPLOYMENT, "after", "recorded anew", |after| after.text(RECORD) != old.text(RECORD)).await;
        assert_eq!(restarts(t, "after").await, 0);
    });
}
