//! Installs, upgrades and uninstalls on a real control plane.

use ondelete_e2e::process::run;

use super::replicas::{restrict, roll_with};
use super::*;

const CRD_NAME: &str = "rolloutpolicies.ondelete.dev";

async fn roll_with_installed_operator(t: &Scenario, home: &str, deployment: &str, name: &str) {
    roll_with(t, binary(), home, deployment, name).await;
}

/// Asks as `user`, with the arguments of `kubectl auth can-i`.
async fn may(t: &Scenario, user: &str, question: &str) -> bool {
    let arguments: Vec<&str> = ["auth", "can-i", "--as", user].into_iter().chain(question.split(' ')).collect();
    let answer = t.kubectl(&arguments).await;
    assert!(["yes", "no"].iter().any(|word| answer.stdout.starts_with(word)), "{answer:?}");
    answer.code == Some(0)
}

async fn assert_uninstalled_without_harm(t: &Scenario, home: &str, deployment: &str, name: &str) {
    assert_eq!(t.within(home).try_get(DEPLOYMENT, deployment).await.unwrap_err().code, 404);
    let namespace = t.get(Kind("v1", "Namespace"), &t.namespace).await;
    for kept in [namespace, t.get(CRD, CRD_NAME).await, t.get(POLICY, name).await, t.get(SET, name).await] {
        assert!(!kept.is_terminating(), "{} {}", kept["kind"], kept.name());
    }
    assert_eq!(t.get(SET, name).await.number("/status/readyReplicas"), 2);
}

/// An operator with only Roles finds out by a refused watch that limits are out of its reach.
async fn assert_nothing_was_forbidden(t: &Scenario) {
    let mut forbidden: Vec<_> = t.requests().await.into_iter().filter(|request| request.code == Some(403)).collect();
    forbidden.retain(|request| {
        t.is_private() || (request.verb.as_str(), request.resource.as_str()) != ("watch", "rolloutlimits")
    });
    assert!(forbidden.is_empty(), "{forbidden:#?}");
}

#[test]
fn the_namespace_only_overlay_rolls_a_set_in_its_own_namespace() {
    scenario(async |t| {
        restrict(t, &t.namespace).await;
        let overlay = overlay(json!({"namespace": t.namespace, "resources": ["deploy/namespace-only"]}));
        t.kubectl(&["apply", "-k", &overlay]).await.success();
        roll_with_installed_operator(t, &t.namespace, "ondelete", "db").await;
        assert_nothing_was_forbidden(t).await;

        let account = format!("system:serviceaccount:{}:ondelete", t.namespace);
        assert!(!may(t, &account, "list pods --all-namespaces").await);
        assert!(!may(t, &account, "update leases/another").await);
        t.kubectl(&["delete", "-k", &overlay]).await.success();
        assert_uninstalled_without_harm(t, &t.namespace, "ondelete", "db").await;
    });
}

#[test]
fn the_chart_rolls_a_set_with_roles_in_the_listed_namespaces() {
    scenario(async |t| {
        let home = format!("{}-home", t.namespace);
        let other = format!("{}-other", t.namespace);
        restrict(t, &home).await;
        restrict(t, &other).await;
        let values = format!("crd.install=false,watchNamespaces={{{},{other}}}", t.namespace);
        let install = ["install", "team", &path("deploy/chart"), "-n", &home, "--set", &values];
        run(&helm(&t.kubeconfig, &install)).await.success();
        roll_with_installed_operator(t, &home, "team-ondelete", "db").await;
        assert_nothing_was_forbidden(t).await;

        let account = format!("system:serviceaccount:{home}:team-ondelete");
        assert!(may(t, &account, &format!("delete pods -n {other}")).await);
        assert!(!may(t, &account, &format!("delete pods -n {home}")).await);
        assert!(!may(t, &account, "create leases").await);
        run(&helm(&t.kubeconfig, &["uninstall", "team", "-n", &home])).await.success();
        assert_uninstalled_without_harm(t, &home, "team-ondelete", "db").await;
    });
}

#[test]
fn helm_and_kustomize_install_upgrade_and_uninstall_for_a_whole_cluster() {
    scenario_on(Cluster::PrivateWithoutCrd, async |t| {
        let helm = async |arguments: &[&str]| {
            run(&helm(&t.kubeconfig, &[arguments, &["-n", "operators"]].concat())).await.success()
        };
        // An earlier release, whose CRD has another short name.
        let earlier = format!("{}/deploy/chart", overlay(json!({})));
        let crd = format!("{earlier}/files/rolloutpolicies.yaml");
        fs::write(&crd, fs::read_to_string(&crd).unwrap().replace("- rop\n", "- old\n")).unwrap();
        let short_name = async || t.get(CRD, CRD_NAME).await.text("/spec/names/shortNames/0").to_owned();

        restrict(t, "operators").await;
        helm(&["install", "ondelete", &earlier]).await;
        assert_eq!(short_name().await, "old");
        helm(&["upgrade", "ondelete", &path("deploy/chart"), "--wait"]).await;
        assert_eq!(short_name().await, "rop");
        roll_with_installed_operator(t, "operators", "ondelete", "db").await;
        helm(&["uninstall", "ondelete"]).await;
        assert_uninstalled_without_harm(t, "operators", "ondelete", "db").await;

        t.kubectl(&["apply", "--server-side", "-k", &path("crds")]).await.success();
        t.kubectl(&["apply", "-k", &path("deploy/base")]).await.success();
        roll_with_installed_operator(t, "ondelete-system", "ondelete", "cache").await;
        assert_nothing_was_forbidden(t).await;

        for role in ["view", "edit", "admin"] {
            t.kubectl(&["create", "rolebinding", role, "--clusterrole", role, "--user", role]).await.success();
            let question = if role == "view" { "list rolloutpolicies" } else { "create rolloutpolicies" };
            until(&format!("{role} to {question}"), async || may(t, role, question).await).await;
        }
        assert!(may(t, "admin", "list rolloutpolicies").await);
        assert!(!may(t, "admin", "create rolloutlimits").await);
        assert!(!may(t, "view", "create rolloutpolicies").await);
        assert!(!may(t, "admin", "update rolloutpolicies --subresource=status").await);
        for question in ["get secrets", "create pods --subresource=exec", "patch statefulsets", "create leases"] {
            assert!(!may(t, "system:serviceaccount:ondelete-system:ondelete", question).await, "{question}");
        }

        t.kubectl(&["delete", "--wait=false", "-k", &path("deploy/base")]).await.success();
        assert_uninstalled_without_harm(t, "ondelete-system", "ondelete", "cache").await;
    });
}
