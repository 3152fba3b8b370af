//! The binary under test, as an operator and as a command line; and kubectl.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock};

use anyhow::Context;
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::identity::{Scope, all_rights, shipped_rules};
use crate::process::{Output, Process, run, run_blocking, scratch};
use crate::{Scenario, eventually, repository, tools, until};

/// `ONDELETE_BIN`, or else a build of the checkout.
pub fn binary() -> &'static Path {
    static BINARY: LazyLock<anyhow::Result<PathBuf>> = LazyLock::new(|| match std::env::var_os("ONDELETE_BIN") {
        Some(given) => std::fs::canonicalize(given).context("ONDELETE_BIN"),
        None => build(&[]),
    });
    BINARY.as_ref().unwrap_or_else(|error| panic!("no ondelete binary: {error:#}"))
}

/// Builds ondelete with further arguments for cargo, and gives a copy that no later build replaces.
pub fn build(arguments: &[&str]) -> anyhow::Result<PathBuf> {
    let mut cargo = Command::new(cargo());
    let built = run_build(cargo.args(["build", "--bin", "ondelete"]).args(arguments).current_dir(repository("")))?;
    let copy = scratch("bin").join("ondelete");
    copy_program(&built, &copy)?;
    Ok(copy)
}

/// The cargo that runs this process, if one does.
pub fn cargo() -> OsString {
    std::env::var_os("CARGO").unwrap_or("cargo".into())
}

/// Runs a `cargo build` with no time limit, and gives the path of the program that it built.
pub(crate) fn run_build(build: &mut Command) -> anyhow::Result<PathBuf> {
    forget_this_package(build);
    let messages = run_blocking(build.arg("--message-format=json-render-diagnostics"))?;
    let executable = |line: &str| Some(serde_json::from_str::<Value>(line).ok()?["executable"].as_str()?.into());
    messages.lines().rev().find_map(executable).context("cargo named no executable")
}

/// Removes the variables that cargo set for this process. Build scripts watch them, and would run again.
pub fn forget_this_package(build: &mut Command) {
    let inherited = std::env::vars_os().filter_map(|(key, _)| key.into_string().ok());
    for key in inherited.filter(|key| key.starts_with("CARGO_PKG_") || key.starts_with("CARGO_MANIFEST_")) {
        build.env_remove(key);
    }
}

/// Another process does the writing: a file that a forked child of ours held open could not be run.
pub(crate) fn copy_program(from: &Path, to: &Path) -> anyhow::Result<()> {
    run_blocking(Command::new("cp").arg(from).arg(to))?;
    Ok(())
}

/// A command that knows no cluster but the one in `kubeconfig`.
pub fn command(program: &Path, kubeconfig: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.args(arguments).env("KUBECONFIG", kubeconfig).env("KUBECACHEDIR", kubeconfig.with_file_name("cache"));
    for key in ["KUBERNETES_SERVICE_HOST", "HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"] {
        command.env_remove(key);
    }
    command
}

/// A running `ondelete run`. It lasts until the scenario ends, also if this handle is dropped.
#[derive(Clone)]
pub struct Operator {
    process: Arc<Process>,
    /// Where it serves metrics and probes.
    pub address: String,
}

impl std::ops::Deref for Operator {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl Operator {
    pub fn logs(&self) -> String {
        self.stderr()
    }

    pub async fn wait_for_log(&self, text: &str) {
        until(&format!("the operator to log {text:?}"), async || self.logs().contains(text)).await;
    }

    pub async fn wait_until_ready(&self) {
        until("the operator to be ready", async || self.get("/readyz").await.0 == 200).await;
    }

    /// The status code and the body.
    pub async fn get(&self, path: &str) -> (u16, String) {
        http_get(&self.address, path).await.unwrap_or_else(|error| panic!("GET {path}: {error:#}"))
    }

    pub async fn metrics(&self) -> String {
        self.get("/metrics").await.1
    }

    /// The value of the first series that has all of `labels`.
    pub async fn metric(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        self.metrics().await.lines().find_map(|line| {
            let (series, value) = line.rsplit_once(' ')?;
            let parts: Vec<&str> = series.split(['{', ',', '}']).collect();
            let labelled = labels.iter().all(|(key, value)| parts.contains(&format!("{key}={value:?}").as_str()));
            if parts[0] == name && labelled { value.parse().ok() } else { None }
        })
    }

    /// None waits for the series to go.
    pub async fn wait_for_metric(&self, name: &str, labels: &[(&str, &str)], value: Option<f64>) {
        until(&format!("{name}{labels:?} to be {value:?}"), async || self.metric(name, labels).await == value).await;
    }
}

pub async fn http_get(address: &str, path: &str) -> anyhow::Result<(u16, String)> {
    let mut stream = TcpStream::connect(address).await?;
    // HTTP/1.0, so that the body is not chunked.
    stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: {address}\r\n\r\n").as_bytes()).await?;
    let mut response = String::new();
    stream.read_to_string(&mut response).await?;
    let (head, body) = response.split_once("\r\n\r\n").context("no end of the headers")?;
    Ok((head.split(' ').nth(1).context("no status code")?.parse()?, body.into()))
}

impl Scenario {
    /// Starts the operator on this namespace, with the shipped rules as a Role, and waits until it is ready.
    pub async fn operator(&self) -> Operator {
        self.operator_with(&[]).await
    }

    pub async fn operator_with(&self, arguments: &[&str]) -> Operator {
        let identity = self.identity("operator", &shipped_rules()).await;
        let operator =
            self.launch(&identity.kubeconfig, &[&["--watch-namespace", &self.namespace], arguments].concat()).await;
        operator.wait_until_ready().await;
        operator
    }

    /// The same for all namespaces, with the shipped rules as a ClusterRole.
    pub async fn cluster_operator(&self, arguments: &[&str]) -> Operator {
        assert!(self.is_private(), "a cluster-wide operator would act in other tests: use a private cluster");
        let identity = self.identity("cluster-operator", &[]).await;
        self.grant(&identity, Scope::Cluster, &shipped_rules()).await;
        let operator = self.launch(&identity.kubeconfig, arguments).await;
        operator.wait_until_ready().await;
        operator
    }

    /// Starts `ondelete run` on a free port with just these arguments, and waits only until it listens.
    pub async fn launch(&self, kubeconfig: &Path, arguments: &[&str]) -> Operator {
        self.launch_program(binary(), kubeconfig, arguments).await
    }

    /// The same with another build, such as the [released](crate::released::binary) one.
    pub async fn launch_program(&self, program: &Path, kubeconfig: &Path, arguments: &[&str]) -> Operator {
        let arguments = [&["run", "--listen", "127.0.0.1:0"], arguments].concat();
        let process = self.spawn(&command(program, kubeconfig, &arguments));
        let address = eventually("the operator to listen", async || {
            assert!(process.is_running(), "the operator ended");
            let log = process.stderr();
            let line = log.split_inclusive('\n').find(|line| line.contains("listening") && line.ends_with('\n'))?;
            let port = line.split_once("127.0.0.1:")?.1.split(|c: char| !c.is_ascii_digit()).next()?;
            Some(format!("127.0.0.1:{port}"))
        })
        .await;
        Operator { process, address }
    }

    /// An `ondelete` command, audited, with all rights in this namespace, or everywhere on a private cluster.
    pub async fn cli_command(&self, arguments: &[&str]) -> Command {
        let identity = self.cli_identity.get_or_init(async || {
            let identity = self.identity("cli", &all_rights()).await;
            if self.is_private() {
                self.grant(&identity, Scope::Cluster, &all_rights()).await;
            }
            identity
        });
        command(binary(), &identity.await.kubeconfig, arguments)
    }

    pub async fn cli(&self, arguments: &[&str]) -> Output {
        run(&self.cli_command(arguments).await).await
    }

    /// Real kubectl, as the administrator, in this namespace.
    pub fn kubectl_command(&self, arguments: &[&str]) -> Command {
        static KUBECTL: LazyLock<PathBuf> = LazyLock::new(|| tools::kubectl().path());
        let mut kubectl = command(&KUBECTL, &self.kubeconfig, arguments);
        // Before 1.30 it would speak SPDY, which the stand-in kubelet does not.
        kubectl.env("KUBECTL_REMOTE_COMMAND_WEBSOCKETS", "true");
        kubectl
    }

    pub async fn kubectl(&self, arguments: &[&str]) -> Output {
        run(&self.kubectl_command(arguments)).await
    }
}
