//! The kustomize base, the chart, the image, the crate and the workflows.

mod cargo_install;
mod image;
mod installs;
mod manifests;
mod replicas;
mod workflows;

use std::fs;
use std::path::{Path, PathBuf};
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

/// `ondelete` must list each file of procedures/, and print it as it is.
fn assert_has_the_procedures(ondelete: impl Fn() -> Command) {
    let nowhere = scratch("nowhere");
    let procedures = |arguments: &[&str]| {
        let mut command = ondelete();
        command.arg("procedures").args(arguments).env("KUBECONFIG", nowhere.join("absent")).current_dir(&nowhere);
        run_blocking(&command).unwrap()
    };
    let table = procedures(&[]);
    let names: Vec<&str> = table.lines().skip(1).filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(names.len(), fs::read_dir(repository("procedures")).unwrap().count(), "{table}");
    for name in names {
        let file = fs::read_to_string(repository(&format!("procedures/{name}.yaml"))).unwrap();
        assert_eq!(procedures(&[name, "-o", "yaml"]), file);
    }
}
