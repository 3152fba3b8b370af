//! What installs the leave to read Nodes.

use std::process::Command;

use ondelete_e2e::process::{run_blocking, scratch};

use super::*;

#[test]
fn the_chart_value_and_the_component_let_the_operator_read_nodes_in_any_installation() {
    scenario(async |t| {
        let folder = scratch("overlay");
        run_blocking(Command::new("cp").arg("-RL").arg(repository("deploy")).arg(&folder)).unwrap();
        let kustomize = |home: &str, base: &str| {
            let overlay = json!({"namespace": home, "resources": [base], "components": ["deploy/components/zones"]});
            std::fs::write(folder.join("kustomization.yaml"), overlay.to_string()).unwrap();
            run_blocking(tools::kubectl().command().arg("kustomize").arg(&folder)).unwrap()
        };
        let chart = |home: &str, values: &str| {
            let arguments = ["template", "ondelete", "deploy/chart", "-n", home, "--set", values];
            let mut helm = product::command(&tools::helm().path(), &folder.join("no-cluster"), &arguments);
            run_blocking(helm.current_dir(&folder)).unwrap()
        };
        assert!(!chart("off", "zones=false").contains("ondelete-zones"));
        for (home, yaml) in [
            ("base", kustomize("base", "deploy/base")),
            ("confined", kustomize("confined", "deploy/namespace-only")),
            ("chart", chart("chart", "zones=true")),
            ("confined-chart", chart("confined-chart", "zones=true,watchNamespaces={db}")),
        ] {
            let objects = from_yaml(&yaml);
            for object in objects.iter().filter(|object| object.name() == "ondelete-zones") {
                t.apply(object.clone()).await;
            }
            let account = objects.iter().find(|object| object["kind"] == "ServiceAccount").unwrap();
            assert_eq!(account.namespace(), home);
            let may = async |verb: &str| {
                let user = format!("system:serviceaccount:{home}:{}", account.name());
                let review = json!({"spec": {"user": user, "resourceAttributes": {"verb": verb, "resource": "nodes"}}});
                let reviews = t.collection(Kind("authorization.k8s.io/v1", "SubjectAccessReview"));
                t.request("POST", &reviews, &review).await["status"]["allowed"] == true
            };
            until(&format!("{home} to read nodes"), async || may("list").await && may("watch").await).await;
            assert!(!may("patch").await, "{home}");
        }
    });
}
