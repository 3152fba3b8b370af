//! The kustomize base, the chart and the workflows.

mod installs;
mod manifests;
mod workflows;

use std::fs;
use std::path::Path;
use std::process::Command;

use ondelete_e2e::objects::from_yaml;
use ondelete_e2e::process::{run_blocking, scratch};
use ondelete_e2e::product::{binary, command};
use ondelete_e2e::*;

const DEPLOYMENT: Kind = Kind("apps/v1", "Deployment");
const CRD: Kind = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition");

fn path(path: &str) -> String {
    repository(path).display().to_string()
}

fn helm(kubeconfig: &Path, arguments: &[&str]) -> Command {
    command(&tools::helm().path(), kubeconfig, arguments)
}

/// A user's overlay, beside a copy of deploy/, since kustomize takes only relative paths.
fn overlay(kustomization: Value) -> String {
    let folder = scratch("overlay");
    run_blocking(Command::new("cp").arg("-RL").arg(path("deploy")).arg(&folder)).unwrap();
    fs::write(folder.join("kustomization.yaml"), kustomization.to_string()).unwrap();
    folder.display().to_string()
}
