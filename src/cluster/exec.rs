//! Runs a command in a container, as `kubectl exec` does.

use http::StatusCode;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use kube::api::AttachParams;
use kube::client::UpgradeConnectionError::ProtocolSwitch;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::resource::PODS;
use super::{ApiError, Cluster, root_cause};

/// How much of the end of stderr is kept.
const STDERR_TAIL: usize = 4096;

/// A command that has run to its end.
pub struct Finished {
    pub exit_code: i32,
    pub stdout: Vec<u8>,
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
    /// Runs a command to its end. It fails once its output passes `limit` bytes.
    pub async fn exec(
        &self,
        namespace: &str,
        pod: &str,
        container: &str,
        command: &[String],
        limit: usize,
    ) -> Result<Finished, ExecError> {
        let pods: kube::Api<Pod> = kube::Api::namespaced(self.client.clone(), namespace);
        let started = pods.exec(pod, command, &AttachParams::default().container(container)).await;
        let mut process = started.map_err(|error| unreached(&error, namespace, pod))?;
        let no_output = || broken("exec has no output");
        let stdout = process.stdout().ok_or_else(no_output)?;
        let stderr = process.stderr().ok_or_else(no_output)?;
        let status = process.take_status().ok_or_else(no_output)?;
        // The stream stalls unless both pipes are drained.
        let (stdout, stderr) = futures::try_join!(whole(stdout, limit), async { Ok(tail(stderr).await) })?;
        let status = status.await.ok_or_else(|| broken("exec ended without an exit code"))?;
        Ok(Finished { exit_code: exit_code(&status)?, stdout, stderr })
    }
}

fn unreached(error: &kube::Error, namespace: &str, pod: &str) -> ExecError {
    if let kube::Error::UpgradeConnection(ProtocolSwitch(StatusCode::FORBIDDEN)) = error {
        let access = PODS.named(namespace, pod).sub("exec").access("get and create");
        return ExecError::Unreached(ApiError::Forbidden(access).to_string());
    }
    ExecError::Unreached(format!("exec did not start: {}", root_cause(error)))
}

fn broken(what: &str) -> ExecError {
    ExecError::Broken(what.to_owned())
}

async fn whole(pipe: impl AsyncRead + Unpin, limit: usize) -> Result<Vec<u8>, ExecError> {
    let mut bytes = Vec::new();
    pipe.take(limit as u64 + 1).read_to_end(&mut bytes).await.map_err(|_| broken("exec broke off"))?;
    if bytes.len() > limit {
        return Err(broken("the output is longer than 1 MiB"));
    }
    Ok(bytes)
}

async fn tail(mut pipe: impl AsyncRead + Unpin) -> Vec<u8> {
    let mut bytes: Vec<u8> = Vec::with_capacity(2 * STDERR_TAIL);
    while pipe.read_buf(&mut bytes).await.is_ok_and(|count| count > 0) {
        bytes.drain(..bytes.len().saturating_sub(STDERR_TAIL));
    }
    bytes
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
    Err(ExecError::Broken(format!("exec failed: {why}")))
}
