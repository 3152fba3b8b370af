//! Runs a command in a container, as `kubectl exec` does.

use std::time::Duration;

use http::StatusCode;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use kube::api::{AttachParams, AttachedProcess};
use kube::client::UpgradeConnectionError::ProtocolSwitch;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::resource::PODS;
use super::{ApiError, Cluster, root_cause};

/// The API server gives up connecting to a kubelet after 30 seconds. This leaves it the time to say so.
pub const KUBELET_DIAL: Duration = Duration::from_secs(35);
/// How much of the end of stderr is kept.
const STDERR_TAIL: usize = 4096;
const CHUNK: usize = 8192;
/// How the API server's messages begin when it has opened no stream to the container. They have no reason or cause of
/// their own. If the words change, such a command only counts as one that may have run.
const NEVER_STARTED: [&str; 4] =
    ["error dialing backend", "error sending request", "unable to upgrade connection", "container not found"];

type Pipe = Box<dyn AsyncRead + Send + Unpin>;

/// A command whose output is being read. Dropping it closes the connection.
pub struct Running {
    process: AttachedProcess,
    stdout: Pipe,
    /// None after its end.
    stderr: Option<Pipe>,
    chunk: Vec<u8>,
    stderr_tail: Vec<u8>,
}

/// A command that has run to its end.
pub struct Finished {
    pub exit_code: i32,
    /// Only the end of it.
    pub stderr: Vec<u8>,
}

/// Why a command has no exit code.
#[derive(Debug, thiserror::Error)]
pub enum ExecError {
    /// The command has not started.
    #[error("{0}")]
    Unreached(String),
    /// The command may have run.
    #[error("{0}")]
    Broken(String),
}

impl Cluster {
    /// Starts a command.
    pub async fn exec(
        &self,
        namespace: &str,
        pod: &str,
        container: &str,
        command: &[String],
    ) -> Result<Running, ExecError> {
        let pods: kube::Api<Pod> = kube::Api::namespaced(self.client.clone(), namespace);
        let started = pods.exec(pod, command, &AttachParams::default().container(container)).await;
        let mut process = started.map_err(|error| failed_start(&error, namespace, pod))?;
        let stdout = Box::new(process.stdout().ok_or_else(no_output)?);
        let stderr: Pipe = Box::new(process.stderr().ok_or_else(no_output)?);
        Ok(Running { process, stdout, stderr: Some(stderr), chunk: vec![0; CHUNK], stderr_tail: Vec::new() })
    }
}

impl Running {
    /// The next part of stdout, or None at its end.
    pub async fn stdout(&mut self) -> Result<Option<&[u8]>, ExecError> {
        let count = loop {
            // The stream stalls unless both pipes are drained.
            tokio::select! {
                read = self.stdout.read(&mut self.chunk) => break read.map_err(|_| broken("exec broke off"))?,
                () = keep_tail(&mut self.stderr, &mut self.stderr_tail), if self.stderr.is_some() => {}
            }
        };
        Ok((count > 0).then(|| &self.chunk[..count]))
    }

    /// Waits for the exit code, after the end of stdout.
    pub async fn finish(mut self) -> Result<Finished, ExecError> {
        keep_tail(&mut self.stderr, &mut self.stderr_tail).await;
        let status = self.process.take_status().ok_or_else(no_output)?;
        let status = status.await.ok_or_else(|| broken("exec ended without an exit code"))?;
        Ok(Finished { exit_code: exit_code(&status)?, stderr: self.stderr_tail })
    }
}

/// Reads a pipe to its end. It loses nothing if it is dropped and called again.
async fn keep_tail(open: &mut Option<Pipe>, tail: &mut Vec<u8>) {
    let Some(pipe) = open else { return };
    tail.reserve(STDERR_TAIL);
    while pipe.read_buf(tail).await.is_ok_and(|count| count > 0) {
        tail.drain(..tail.len().saturating_sub(STDERR_TAIL));
    }
    *open = None;
}

/// Only a clear refusal proves that the command has not started. After a lost reply or a proxy's 504, it may have.
fn failed_start(error: &kube::Error, namespace: &str, pod: &str) -> ExecError {
    let is_refusal = match error {
        kube::Error::UpgradeConnection(ProtocolSwitch(StatusCode::FORBIDDEN)) => {
            let access = PODS.named(namespace, pod).sub("exec").access("get and create");
            return ExecError::Unreached(ApiError::Forbidden(access).to_string());
        }
        kube::Error::Api(status) => (400..500).contains(&status.code) || says_never_started(&status.message),
        _ => false,
    };
    let cause = root_cause(error);
    if is_refusal { not_started(&cause) } else { ExecError::Broken(format!("exec failed: {cause}")) }
}

fn says_never_started(message: &str) -> bool {
    let cause = message.trim_start_matches("Internal error occurred: ");
    NEVER_STARTED.iter().any(|words| cause.starts_with(words))
}

fn not_started(why: &str) -> ExecError {
    ExecError::Unreached(format!("exec did not start: {why}"))
}

fn no_output() -> ExecError {
    broken("exec has no output")
}

fn broken(what: &str) -> ExecError {
    ExecError::Broken(what.to_owned())
}

fn exit_code(status: &Status) -> Result<i32, ExecError> {
    if status.status.as_deref() == Some("Success") {
        return Ok(0);
    }
    let mut causes = status.details.iter().flat_map(|details| details.causes.iter().flatten());
    let cause = causes.find(|cause| cause.reason.as_deref() == Some("ExitCode"));
    if let Some(code) = cause.and_then(|cause| cause.message.as_ref()?.parse().ok()) {
        return Ok(code);
    }
    let why = status.message.as_deref().unwrap_or("no reason was given");
    // From Kubernetes 1.30 on, the API server accepts the stream before it connects to the kubelet.
    if says_never_started(why) {
        return Err(not_started(why));
    }
    Err(ExecError::Broken(format!("exec failed: {why}")))
}
