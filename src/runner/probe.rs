//! Sends a probe, which is an `http` or `exec` action, to one pod.
//!
//! What comes back is a [`Response`]. It may hold secrets, so it is judged here and never passed on.

use std::net::SocketAddr;
use std::time::Duration;

use super::StepRunner;
use super::pods::{LivePod, Pod, PodError};
use super::request::{self, RequestError};
use super::secrets::Secrets;
use super::tls::{self, TlsError};
use super::transport::{self, LARGEST_RESPONSE, TlsTarget, TransportError};
use crate::api::Variables;
use crate::cluster::exec::ExecError;
use crate::policy::{Capability, Captures, Code, ExecProbe, Expectation, HttpProbe, Mismatch, Probe, VariableError};
use crate::text::printable;

/// How much of the end of stderr an error quotes.
const QUOTED_STDERR: usize = 200;

/// Why a probe of one pod failed.
#[derive(Debug, thiserror::Error)]
pub enum ProbeError {
    #[error("it is not there")]
    PodGone,
    #[error("it has no IP address")]
    NoAddress,
    #[error("no answer within {0:?}")]
    TimedOut(Duration),
    #[error("this process no longer leads")]
    NotLeader,
    #[error("{}", Capability::Exec)]
    ExecNotAllowed,
    #[error("{0}")]
    ExecNotStarted(String),
    #[error("{0}")]
    ExecBroken(String),
    #[error(transparent)]
    Pod(#[from] PodError),
    #[error(transparent)]
    Variable(#[from] VariableError),
    #[error(transparent)]
    Request(#[from] RequestError),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(transparent)]
    Transport(#[from] TransportError),
    /// The response is not the expected one. The values of Secrets have been taken out of this text.
    #[error("{0}")]
    Unexpected(String),
    #[error(transparent)]
    Capture(Mismatch),
    #[error("capture {0} would put a Secret's value in the status")]
    CapturesSecret(String),
}

impl ProbeError {
    /// Whether the pod could not be reached. Nothing was delivered then, so another pod may be tried in its place.
    pub fn is_unreached(&self) -> bool {
        match self {
            Self::PodGone | Self::NoAddress | Self::ExecNotStarted(_) => true,
            Self::Transport(error) => error.is_unreached(),
            _ => false,
        }
    }
}

impl From<ExecError> for ProbeError {
    fn from(error: ExecError) -> Self {
        match error {
            ExecError::Unreached(text) => Self::ExecNotStarted(text),
            ExecError::Broken(text) => Self::ExecBroken(text),
        }
    }
}

/// What a pod sent back.
pub struct Response<'a> {
    code: Code,
    /// The body, or stdout.
    text: String,
    stderr: String,
    /// The Secrets that went into the probe, which the pod may have echoed.
    secrets: Secrets<'a>,
}

/// Sends a probe, and waits for the response.
pub async fn send<'a>(
    runner: &'a StepRunner,
    probe: &Probe,
    live: &LivePod<'a>,
    variables: &Variables,
    timeout: Duration,
) -> Result<Response<'a>, ProbeError> {
    let pod = live.pod.as_ref().ok_or(ProbeError::PodGone)?;
    let namespace = &live.member.set.namespace;
    let attempt = async {
        match probe {
            Probe::Http(http) => send_request(runner, http, namespace, pod, variables).await,
            Probe::Exec(exec) => run_command(runner, exec, namespace, pod, variables).await,
        }
    };
    tokio::time::timeout(timeout, attempt).await.unwrap_or(Err(ProbeError::TimedOut(timeout)))
}

async fn send_request<'a>(
    runner: &'a StepRunner,
    http: &HttpProbe,
    namespace: &'a str,
    pod: &Pod,
    variables: &Variables,
) -> Result<Response<'a>, ProbeError> {
    let ip = pod.ip().ok_or(ProbeError::NoAddress)?;
    let address = SocketAddr::new(ip, pod.port(&http.port)?);
    let mut secrets = Secrets::new(&runner.cluster, namespace);
    let request = request::build(http, address, variables, &mut secrets).await?;
    let mut tls_target = None;
    if let Some(tls) = &http.tls {
        let server_name = match &tls.server_name {
            Some(name) => name.expand(variables)?,
            None => ip.to_string(),
        };
        let config = tls::client_config(&tls.source, &mut secrets).await?;
        tls_target = Some(TlsTarget { config, server_name });
    }
    require_leadership(runner)?;
    let response = transport::exchange(address, tls_target, request).await?;
    Ok(Response { code: Code::Http(response.status.into()), text: response.body, stderr: String::new(), secrets })
}

async fn run_command<'a>(
    runner: &'a StepRunner,
    exec: &ExecProbe,
    namespace: &'a str,
    pod: &Pod,
    variables: &Variables,
) -> Result<Response<'a>, ProbeError> {
    // Owed clean-up comes from the status, and has not been checked against this process's flags.
    if !runner.capabilities.exec {
        return Err(ProbeError::ExecNotAllowed);
    }
    let container = pod.container(exec.container.as_deref())?;
    let mut command = Vec::new();
    for argument in &exec.command {
        command.push(argument.expand(variables)?);
    }
    require_leadership(runner)?;
    let finished = runner.cluster.exec(namespace, &pod.metadata.name, container, &command, LARGEST_RESPONSE).await?;
    Ok(Response {
        code: Code::Exit(finished.exit_code),
        text: String::from_utf8_lossy(&finished.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&finished.stderr).into_owned(),
        secrets: Secrets::new(&runner.cluster, namespace),
    })
}

/// A hook can change as much as a write, so it is fenced like one.
fn require_leadership(runner: &StepRunner) -> Result<(), ProbeError> {
    match runner.writer.fence.allowance() {
        Some(_) => Ok(()),
        None => Err(ProbeError::NotLeader),
    }
}

impl Response<'_> {
    pub fn meets(&self, expectation: &Expectation, variables: &Variables) -> Result<(), ProbeError> {
        let text = match expectation.judge(self.code, &self.text, variables) {
            Ok(()) => return Ok(()),
            // The fault lies with the expectation, so stderr would not explain it.
            Err(Mismatch::Expression(error)) => error.to_string(),
            Err(mismatch) => self.with_stderr(&mismatch),
        };
        Err(ProbeError::Unexpected(self.secrets.redact(text)))
    }

    /// Captured variables are stored in the status, so one that holds a Secret's value is refused.
    pub fn capture(&self, captures: &Captures, variables: &Variables) -> Result<Variables, ProbeError> {
        let captured = captures.take(&self.text, variables).map_err(ProbeError::Capture)?;
        for (name, value) in &captured {
            if self.secrets.appear_in(value) {
                return Err(ProbeError::CapturesSecret(name.clone()));
            }
        }
        Ok(captured)
    }

    fn with_stderr(&self, mismatch: &Mismatch) -> String {
        let stderr = printable(self.stderr.trim());
        if stderr.is_empty() {
            return mismatch.to_string();
        }
        let start = stderr.ceil_char_boundary(stderr.len().saturating_sub(QUOTED_STDERR));
        format!("{mismatch} (stderr: {})", &stderr[start..])
    }
}
