//! What installs the steps.

use std::fs;
use std::process::Command;

use ondelete_e2e::process::{run_blocking, scratch};

use super::*;

/// The operator's rules, and those of its flags that concern steps.
fn grants(yaml: &str) -> (Vec<String>, Vec<String>) {
    let objects = from_yaml(yaml);
    let rules = objects.iter().filter(|object| object.name() == "ondelete").flat_map(|role| role.items("/rules"));
    let arguments = objects.iter().flat_map(|object| object.items("/spec/template/spec/containers/0/args"));
    let flags = arguments.map(|argument| argument.text("").to_owned()).filter(|flag| flag.starts_with("--allow"));
    (sorted(rules.map(Value::to_string).collect()), sorted(flags.collect()))
}

#[test]
fn a_chart_value_and_its_component_give_the_same_rules_and_flags() {
    let folder = scratch("overlay");
    run_blocking(Command::new("cp").arg("-RL").arg(repository("deploy")).arg(&folder)).unwrap();
    let kustomize = |base: &str, components: Value| {
        let overlay = json!({"namespace": "ondelete-system", "resources": [base], "components": components});
        fs::write(folder.join("kustomization.yaml"), overlay.to_string()).unwrap();
        grants(&run_blocking(tools::kubectl().command().arg("kustomize").arg(&folder)).unwrap())
    };
    let helm = tools::helm().path();
    for (base, scope) in [("deploy/base", ""), ("deploy/namespace-only", ",watchNamespaces={ondelete-system}")] {
        let (bare_rules, _) = kustomize(base, json!([]));
        for (name, flags) in [("exec", &["--allow-exec"][..]), ("jobs", &["--allow-jobs"]), ("secrets", &[])] {
            let kustomized = kustomize(base, json!([format!("deploy/components/{name}")]));
            let values = format!("crd.install=false,steps.{name}=true{scope}");
            let arguments = ["template", "ondelete", "deploy/chart", "-n", "ondelete-system", "--set", &values];
            let mut template = product::command(&helm, &folder.join("no-cluster"), &arguments);
            assert_eq!(grants(&run_blocking(template.current_dir(&folder)).unwrap()), kustomized, "{base} {name}");
            assert!(kustomized.0.len() > bare_rules.len() && kustomized.1 == flags, "{base} {name}: {kustomized:?}");
        }
    }
}

/// A client-side apply copies the whole object into an annotation, which may hold 256 KiB.
#[test]
fn the_crd_fits_a_client_side_apply() {
    scenario_on(Cluster::PrivateWithoutCrd, async |t| {
        t.kubectl(&["apply", "-k", &repository("crds").display().to_string()]).await.success();
        let crd =
            t.get(Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition"), "rolloutpolicies.ondelete.dev").await;
        assert_has(
            crd.text("/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration"),
            &["afterRollout"],
        );
    });
}
