//! Sends a probe, which is an `http` or `exec` action, to one pod.
//!
//! What comes back may hold secrets, so it is judged here, and only the [`Judged`] outcome is passed on.

use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use super::StepRunner;
use super::allowance::Share;
use super::attempt::Attempt;
use super::intake::{Intake, TooLong};
use super::pods::{LivePod, Pod, PodError};
use super::request::{self, RequestError};
use super::secrets::Secrets;
use super::tls::{self, TlsError};
use super::transport::{self, TlsTarget, TransportError};
use crate::api::Variables;
use crate::cluster::exec::{ExecError, KUBELET_DIAL};
use crate::policy::{Capability, Code, ExecProbe, HttpProbe, Mismatch, Probe, VariableError, Verdict};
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
    /// The time ran out before anything was sent.
    #[error("no connection within {0:?}")]
    NotConnected(Duration),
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
    #[error("the output {0}")]
    OutputTooLong(#[from] TooLong),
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
    #[error("capture {0} would put a Secret's value in the status")]
    CapturesSecret(String),
}

impl ProbeError {
    /// Whether the pod could not be reached. Nothing was delivered then, so another pod may be tried in its place.
    pub fn is_unreached(&self) -> bool {
        match self {
            Self::PodGone | Self::NoAddress | Self::NotConnected(_) | Self::ExecNotStarted(_) => true,
            Self::Transport(error) => error.is_unreached(),
            _ => false,
        }
    }

    pub fn has_sent_nothing(&self) -> bool {
        let was_never_built = matches!(self, Self::Pod(_) | Self::Variable(_) | Self::Request(_) | Self::Tls(_));
        was_never_built || matches!(self, Self::NotLeader | Self::ExecNotAllowed) || self.is_unreached()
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

/// How long to wait for a pod.
#[derive(Clone, Copy)]
pub struct Patience {
    pub timeout: Duration,
    /// Another pod will be asked if this one proves to be unreached, so that proof is worth waiting for.
    pub has_fallback: bool,
}

/// What a pod's response comes to.
pub struct Judged {
    /// What was captured, if the response meets `expect`.
    pub expected: Result<Variables, ProbeError>,
    /// Whether it meets `deny`.
    pub denied: bool,
}

/// What a pod sent back, but for the body or stdout.
struct Response<'a> {
    code: Code,
    stderr: String,
    /// The Secrets that went into the probe, which the pod may have echoed.
    secrets: Secrets<'a>,
}

/// Sends a probe, waits for the response, and judges it.
pub async fn ask(
    runner: &StepRunner,
    share: &Share,
    probe: &Probe,
    live: &LivePod<'_>,
    variables: &Variables,
    patience: Patience,
) -> Result<Judged, ProbeError> {
    let pod = live.pod.as_ref().ok_or(ProbeError::PodGone)?;
    let namespace = &live.member.set.namespace;
    let attempt = Attempt::begin(patience.timeout);
    let mut intake = Intake::new(share, &attempt);
    let response = match probe {
        Probe::Http(http) => {
            let request = send_request(runner, http, namespace, pod, variables, &mut intake);
            attempt.limit(request).await.unwrap_or_else(|| Err(timed_out(&attempt, patience)))?
        }
        Probe::Exec(exec) => {
            let command = run_command(runner, exec, live, variables, &mut intake);
            limit_command(command, &attempt, patience).await?
        }
    };
    let verdict = if probe.reading().reads_text() {
        let (reading, code, variables) = (probe.reading().clone(), response.code, variables.clone());
        share.judge(intake.finish(), move |text| reading.judge(code, text, &variables)).await
    } else {
        probe.reading().judge(response.code, "", variables)
    };
    response.explain(verdict)
}

fn timed_out(attempt: &Attempt, Patience { timeout, .. }: Patience) -> ProbeError {
    if attempt.has_sent() { ProbeError::TimedOut(timeout) } else { ProbeError::NotConnected(timeout) }
}

/// A kubelet that drops connections looks like a command that hangs. Only the API server can tell them apart, once it
/// has given up on the kubelet. A command that ends meanwhile is still too late.
async fn limit_command<T>(
    command: impl Future<Output = Result<T, ProbeError>>,
    attempt: &Attempt,
    patience: Patience,
) -> Result<T, ProbeError> {
    let mut command = pin!(command);
    if let Some(outcome) = attempt.limit(&mut command).await {
        return outcome;
    }
    if patience.has_fallback
        && let Ok(Err(error)) = tokio::time::timeout(KUBELET_DIAL.saturating_sub(patience.timeout), command).await
        && error.is_unreached()
    {
        return Err(error);
    }
    Err(timed_out(attempt, patience))
}

async fn send_request<'a>(
    runner: &'a StepRunner,
    http: &HttpProbe,
    namespace: &'a str,
    pod: &Pod,
    variables: &Variables,
    intake: &mut Intake<'_>,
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
    let status = transport::exchange(address, tls_target, request, intake).await?;
    Ok(Response { code: Code::Http(status.into()), stderr: String::new(), secrets })
}

async fn run_command<'a>(
    runner: &'a StepRunner,
    exec: &ExecProbe,
    live: &'a LivePod<'_>,
    variables: &Variables,
    intake: &mut Intake<'_>,
) -> Result<Response<'a>, ProbeError> {
    // Owed clean-up comes from the status, and has not been checked against this process's flags.
    if !runner.capabilities.exec {
        return Err(ProbeError::ExecNotAllowed);
    }
    let pod = live.pod.as_ref().ok_or(ProbeError::PodGone)?;
    let namespace = &live.member.set.namespace;
    let container = match &exec.container {
        Some(name) => pod.container(name)?,
        None => pod.main_container(&live.member.set, live.main_container),
    };
    let mut command = Vec::new();
    for argument in &exec.command {
        command.push(argument.expand(variables)?);
    }
    require_leadership(runner)?;
    intake.attempt.note_sent();
    let mut running = runner.cluster.exec(namespace, &pod.metadata.name, container, &command).await?;
    while let Some(chunk) = running.stdout().await? {
        intake.push(chunk).await?;
    }
    let finished = running.finish().await?;
    Ok(Response {
        code: Code::Exit(finished.exit_code),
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
    fn explain(&self, Verdict { expected, denied }: Verdict) -> Result<Judged, ProbeError> {
        let denied = denied.map_err(|mismatch| self.unexpected(&mismatch))?;
        let expected = expected.map_err(|mismatch| self.unexpected(&mismatch));
        Ok(Judged { expected: expected.and_then(|captured| self.without_secrets(captured)), denied })
    }

    fn unexpected(&self, mismatch: &Mismatch) -> ProbeError {
        let text = match mismatch {
            // The fault lies with the policy, so stderr would not explain it.
            Mismatch::Expression(_) | Mismatch::Exhausted(_) => mismatch.to_string(),
            _ => self.with_stderr(mismatch),
        };
        ProbeError::Unexpected(self.secrets.redact(text))
    }

    /// Captured variables are stored in the status, so one that holds a Secret's value is refused.
    fn without_secrets(&self, captured: Variables) -> Result<Variables, ProbeError> {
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

#[cfg(test)]
mod tests {
    use super::*;

    /// What a step with `timeout: 3s` makes of a command that ends so after that many seconds.
    async fn outcome(seconds: u64, end: Result<(), ProbeError>, has_fallback: bool) -> ProbeError {
        let patience = Patience { timeout: Duration::from_secs(3), has_fallback };
        let attempt = Attempt::begin(patience.timeout);
        attempt.note_sent();
        let command = async {
            tokio::time::sleep(Duration::from_secs(seconds)).await;
            end
        };
        limit_command(command, &attempt, patience).await.unwrap_err()
    }

    #[tokio::test(start_paused = true)]
    async fn a_silent_command_is_unreached_only_on_the_word_of_the_api_server() {
        let away = || Err(ProbeError::ExecNotStarted("error dialing backend".into()));
        assert!(outcome(30, away(), true).await.is_unreached());
        for late in
            [outcome(30, away(), false).await, outcome(10, Ok(()), true).await, outcome(600, away(), true).await]
        {
            assert!(matches!(late, ProbeError::TimedOut(_)), "{late}");
        }
    }
}
