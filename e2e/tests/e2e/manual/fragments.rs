//! The YAML blocks that are input for another tool.

use std::fs;
use std::process::Command;

use ondelete_e2e::objects::from_yaml;
use ondelete_e2e::process::{run_blocking, scratch};
use ondelete_e2e::*;

use super::blocks::{Sort, examples};

fn render_chart(values: &Value) -> anyhow::Result<Vec<Value>> {
    let folder = scratch("values");
    fs::write(folder.join("values.yaml"), values.to_string())?;
    let chart = repository("deploy/chart").display().to_string();
    let arguments = ["template", "ondelete", &chart, "--set=crd.install=false", "--values=values.yaml"];
    let mut helm = product::command(&tools::helm().path(), &folder.join("no-cluster"), &arguments);
    Ok(from_yaml(&run_blocking(helm.current_dir(&folder))?))
}

/// The overlay lies beside a checkout named `ondelete`, as the manual has it.
fn render_overlay(kustomization: &Value) -> anyhow::Result<Vec<Value>> {
    let folder = scratch("overlay");
    let (checkout, overlay) = (folder.join("ondelete"), folder.join("my-overlay"));
    fs::create_dir(&checkout)?;
    fs::create_dir(&overlay)?;
    run_blocking(Command::new("cp").arg("-RL").arg(repository("deploy")).arg(&checkout))?;
    fs::write(overlay.join("kustomization.yaml"), kustomization.to_string())?;
    Ok(from_yaml(&run_blocking(tools::kubectl().command().arg("kustomize").arg(&overlay))?))
}

/// A dry run, since these objects would reach other tests. It needs a namespace that exists.
async fn assert_valid(t: &Scenario, location: &str, mut objects: Vec<Value>) {
    for object in objects.iter_mut().filter(|object| !object.namespace().is_empty()) {
        object["metadata"]["namespace"] = json!(t.namespace);
    }
    let file = scratch("rendered").join("objects.json");
    fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()).unwrap();
    let file = format!("--filename={}", file.display());
    let flags = ["apply", "--server-side", "--force-conflicts", "--dry-run=server", "--validate=strict", &file];
    let output = t.kubectl(&flags).await;
    assert_eq!(output.code, Some(0), "{location}: {}", output.stderr);
}

#[test]
fn chart_values_change_the_chart_and_keep_it_valid() {
    scenario(async |t| {
        let plain = render_chart(&json!({})).unwrap();
        for example in examples(Sort::ChartValues) {
            let location = &example.location;
            let rendered = render_chart(&example.documents[0]).unwrap_or_else(|error| panic!("{location}: {error}"));
            assert!(rendered != plain, "{location}: these values change nothing");
            assert_valid(t, location, rendered).await;
        }
    });
}

#[test]
fn each_field_of_a_kustomization_has_an_effect_and_keeps_it_valid() {
    let base = json!({
        "resources": ["../ondelete/deploy/base"],
        "components": ["../ondelete/deploy/components/admission"],
    });
    scenario(async |t| {
        for example in examples(Sort::Kustomization) {
            let location = &example.location;
            let fragment = &example.documents[0];
            let whole = merged(base.clone(), fragment.clone());
            let rendered = render_overlay(&whole).unwrap_or_else(|error| panic!("{location}: {error}"));
            // kustomize says nothing of a patch or an image that matches no object.
            for field in fragment.as_object().unwrap().keys() {
                let without = render_overlay(&merged(whole.clone(), json!({field: null})));
                assert!(without.ok().as_ref() != Some(&rendered), "{location}: {field} changes nothing");
            }
            assert_valid(t, location, rendered).await;
        }
    });
}

/// The tests have no CRD of Argo CD, so this checks only what the block says of our objects.
#[test]
fn argo_cd_is_told_to_ignore_objects_that_the_chart_has() {
    let rendered = render_chart(&json!({"admission": {"enabled": true}})).unwrap();
    for example in examples(Sort::ArgoApplication) {
        for ignored in example.documents[0].items("/spec/ignoreDifferences") {
            let is_meant = |object: &Value| {
                let (group, _) = object.text("/apiVersion").split_once('/').unwrap_or_default();
                group == ignored.text("/group") && object["kind"] == ignored["kind"] && object.name() == ignored["name"]
            };
            assert!(rendered.iter().any(is_meant), "{}: the chart has no {ignored}", example.location);
        }
    }
}

/// The same goes for Flux.
#[test]
fn flux_is_told_to_wait_for_a_policy() {
    for example in examples(Sort::FluxKustomization) {
        for check in example.documents[0].items("/spec/healthChecks") {
            assert_eq!(Kind(check.text("/apiVersion"), check.text("/kind")), POLICY, "{}", example.location);
        }
    }
}
