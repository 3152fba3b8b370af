//! Runs a command in a container.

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

pub struct Finished {
    pub exit_code: i32,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

pub enum ExecError {
    /// The command has not started.
    Unreached(String),
    Broken(String),
}

impl Cluster {
    pub async fn exec(
        &self,
        namespace: &str,
        pod: &str,
        container: &str,
        command: &[String],
        limit: usize,
    ) -> Result<Finished, ExecError> {
        let pods: kube::Api<Pod> = kube::Api::namespaced(self.client.clone(), namespace);
        let mut process =
            pods.exec(pod, command, &AttachParams::default().container(container)).await.map_err(|error| {
                let access = PODS.named(namespace, pod).sub("exec").access("get and create");
                ExecError::Unreached(match error {
                    kube::Error::UpgradeConnection(ProtocolSwitch(StatusCode::FORBIDDEN)) => {
                        ApiError::Forbidden(access).to_string()
                    }
                    error => format!("exec did not start: {}", root_cause(&error)),
                })
            })?;
        let broken = |what: &str| ExecError::Broken(what.to_owned());
        let (Some(stdout), Some(stderr), Some(status)) = (process.stdout(), process.stderr(), process.take_status())
        else {
            return Err(broken("exec has no output"));
        };
        let head = async {
            let mut bytes: Vec<u8> = Vec::new();
            stdout.take(limit as u64 + 1).read_to_end(&mut bytes).await.map_err(|_| broken("exec broke off"))?;
            if bytes.len() > limit { Err(broken("the output is longer than 1 MiB")) } else { Ok(bytes) }
        };
        // The stream stalls unless both pipes are drained.
        let (stdout, stderr) = futures::try_join!(head, async { Ok(tail(stderr).await) })?;
        let exit_code = exit_code(&status.await.ok_or_else(|| broken("exec ended without an exit code"))?)?;
        Ok(Finished { exit_code, stdout, stderr })
    }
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
    let code = causes
        .find(|cause| cause.reason.as_deref() == Some("ExitCode"))
        .and_then(|cause| cause.message.as_ref()?.parse().ok());
    code.ok_or_else(|| {
        ExecError::Broken(format!("exec failed: {}", status.message.as_deref().unwrap_or("no reason was given")))
    })
}
