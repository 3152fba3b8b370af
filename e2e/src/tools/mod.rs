//! The programs that tests need. To add one, describe it as a [`Tool`].

mod debian;
mod install;

use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Context;
pub use debian::Debian;
pub use install::{Release, cache, install_once};

use crate::process::run_blocking;

pub struct Tool {
    pub program: &'static str,
    /// The conda-forge package that has it.
    pub package: &'static str,
    pub version: String,
    /// A program on PATH is used only if these arguments make it print `proof`.
    pub probe: &'static [&'static str],
    pub proof: String,
    /// Its makers' own download, for machines without conda.
    pub release: Option<Release>,
}

impl Tool {
    /// Looks in the folder `ONDELETE_E2E_BIN`, then on PATH, and else installs the pinned version.
    pub fn path(&self) -> PathBuf {
        let given = env::var_os("ONDELETE_E2E_BIN").map(|folder| PathBuf::from(folder).join(self.program));
        given
            .filter(|path| path.is_file())
            .or_else(|| on_path(self.program).find(|path| self.is_real(path)))
            .unwrap_or_else(|| {
                self.install().unwrap_or_else(|error| panic!("can't install {}: {error:#}", self.program))
            })
    }

    pub fn command(&self) -> Command {
        Command::new(self.path())
    }

    fn is_real(&self, path: &PathBuf) -> bool {
        let mut probe = Command::new(path);
        run_blocking(probe.args(self.probe).env("KUBECONFIG", "/dev/null")).is_ok_and(|text| text.contains(&self.proof))
    }

    fn install(&self) -> anyhow::Result<PathBuf> {
        if let Some(conda) = ["micromamba", "mamba", "conda"].into_iter().flat_map(on_path).next() {
            let prefix = cache().join(format!("{}-{}", self.package, self.version));
            install_once(&prefix, || {
                let mut create = Command::new(conda);
                create.args([
                    "create",
                    "--quiet",
                    "--yes",
                    "--override-channels",
                    "--channel",
                    "conda-forge",
                    "--prefix",
                ]);
                run_blocking(create.arg(&prefix).arg(format!("{}={}", self.package, self.version))).map(drop)
            })?;
            return Ok(prefix.join("bin").join(self.program));
        }
        let release = self.release.as_ref().context("put it on PATH, or install micromamba")?;
        release.install(&cache().join(format!("{}-{}-release", self.program, self.version)))
    }
}

pub fn on_path(program: &str) -> impl Iterator<Item = PathBuf> {
    let folders: Vec<PathBuf> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    folders.into_iter().map(move |folder| folder.join(program)).filter(|path| path.is_file())
}

/// The system and processor, as Go projects name their downloads.
pub fn platform() -> (&'static str, &'static str) {
    let system = if env::consts::OS == "macos" { "darwin" } else { env::consts::OS };
    let processor = match env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    (system, processor)
}

pub fn etcd() -> Tool {
    let version = "3.4.16";
    let (system, processor) = platform();
    let folder = format!("https://github.com/etcd-io/etcd/releases/download/v{version}");
    let name = format!("etcd-v{version}-{system}-{processor}");
    Tool {
        program: "etcd",
        package: "etcd",
        version: version.into(),
        probe: &["--version"],
        proof: "etcd Version: 3.".into(),
        release: Some(Release {
            url: format!("{folder}/{name}.tar.gz"),
            sums: format!("{folder}/SHA256SUMS"),
            member: Some(format!("{name}/etcd")),
        }),
    }
}

pub fn api_server() -> Tool {
    kubernetes("kube-apiserver", "kubernetes-server", &["--version"], "Kubernetes")
}

pub fn controller_manager() -> Tool {
    kubernetes("kube-controller-manager", "kubernetes-server", &["--version"], "Kubernetes")
}

pub fn kubectl() -> Tool {
    kubernetes("kubectl", "kubernetes-client", &["version", "--client"], "Client Version:")
}

fn kubernetes(program: &'static str, package: &'static str, probe: &'static [&'static str], label: &str) -> Tool {
    let asked = env::var("ONDELETE_E2E_KUBERNETES").ok().filter(|version| !version.is_empty());
    let proof = format!("{label} v{}", asked.as_deref().unwrap_or("1."));
    let version = asked.unwrap_or("1.34.3".into());
    let (system, processor) = platform();
    let url = format!("https://dl.k8s.io/release/v{version}/bin/{system}/{processor}/{program}");
    let release = Some(Release { sums: format!("{url}.sha256"), url, member: None });
    Tool { program, package, version, probe, proof, release }
}

pub fn helm() -> Tool {
    let version = "4.2.0";
    let (system, processor) = platform();
    let url = format!("https://get.helm.sh/helm-v{version}-{system}-{processor}.tar.gz");
    Tool {
        program: "helm",
        package: "kubernetes-helm",
        version: version.into(),
        probe: &["version", "--short"],
        proof: "v4.".into(),
        release: Some(Release {
            sums: format!("{url}.sha256sum"),
            url,
            member: Some(format!("{system}-{processor}/helm")),
        }),
    }
}

/// 5.1 is the dialect of Argo CD's health checks.
pub fn lua() -> Command {
    Debian(&["lua5.1"]).command("lua5.1")
}
