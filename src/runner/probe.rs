//! Sends a probe, which is an `http` or `exec` action, to one pod.

use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use super::allowance::Share;
use super::attempt::Attempt;
use super::disclosed::PASSWORDS_KEPT_FOR;
use super::intake::Intake;
use super::pods::LivePod;
use super::probe_error::ProbeError;
use super::response::Response;
use super::secrets::Secrets;
use super::tokens::{self, Holder};
use super::transport::{self, TlsTarget, TransportError};
use super::{PodAccess, StepRunner, request, tls};
use crate::api::{SecretKey, SecretSource, Variables};
use crate::cluster::exec::KUBELET_DIAL;
use crate::cluster::slim::PodDetails;
use crate::policy::{Code, ExecProbe, HttpProbe, Login, Probe};

/// How long to wait for a pod.
#[derive(Clone, Copy)]
pub struct Patience {
    pub timeout: Duration,
    /// Another pod will be asked if this one proves to be unreached, so that proof is worth waiting for.
    pub has_fallback: bool,
}

/// The way to one pod.
pub struct Sender<'a> {
    pub runner: &'a StepRunner,
    pub policy_uid: &'a str,
    pub share: &'a Share,
    pub live: &'a LivePod<'a>,
    pub patience: Patience,
}

impl<'a> Sender<'a> {
    /// Sends a probe, and waits for the response.
    pub async fn send(&self, probe: &Probe, variables: &Variables) -> Result<Response<'a>, ProbeError> {
        let mut response = self.send_by_kind(probe, variables).await?;
        for form in self.runner.disclosed.to_pods_of(self.policy_uid) {
            response.secrets.hide_form(&form);
        }
        Ok(response)
    }

    async fn send_by_kind(&self, probe: &Probe, variables: &Variables) -> Result<Response<'a>, ProbeError> {
        match probe {
            Probe::Http(http) => match &http.login {
                Some(login) => self.request_logged_in(http, login, variables).await,
                None => self.request(http, variables, &Variables::new()).await,
            },
            Probe::Exec(exec) => {
                let attempt = Attempt::begin(self.patience.timeout);
                limit_command(self.run_command(exec, variables, &attempt), &attempt, self.patience).await
            }
        }
    }

    fn pod(&self) -> Result<&'a PodDetails, ProbeError> {
        self.live.pod.as_deref().ok_or(ProbeError::PodGone)
    }

    fn namespace(&self) -> &'a str {
        &self.live.member.set.namespace
    }

    /// A request that was refused has had no effect, so it is safe to send it once more with a new token.
    async fn request_logged_in(
        &self,
        http: &HttpProbe,
        login: &Login,
        variables: &Variables,
    ) -> Result<Response<'a>, ProbeError> {
        let holder = Holder::new(&self.pod()?.uid, login);
        let tokens = match self.runner.tokens.of(&holder) {
            Some(tokens) => tokens,
            None => self.log_in(login, &holder).await?,
        };
        let response = self.request(http, variables, &tokens).await?;
        if !matches!(response.code, Code::Http(401 | 403)) {
            return Ok(response);
        }
        // It may hold room that the login needs.
        drop(response);
        self.request(http, variables, &self.log_in(login, &holder).await?).await
    }

    async fn log_in(&self, Login { request, .. }: &Login, holder: &Holder) -> Result<Variables, ProbeError> {
        self.runner.tokens.forget(holder);
        let variables = self.live.variables();
        let failed = |error: ProbeError| ProbeError::Login(Box::new(error));
        let response = self.request(request, &variables, &Variables::new()).await.map_err(failed)?;
        self.runner.disclosed.note(self.policy_uid, response.secrets.long_forms(), PASSWORDS_KEPT_FOR);
        let tokens = response.into_tokens(self.share, &request.reading, &variables).await;
        let tokens = tokens.map_err(|error| failed(with_its_password(error, request)))?;
        let mut issued = Secrets::new(&self.runner.cluster, self.namespace());
        tokens.values().for_each(|token| issued.hide(token));
        self.runner.disclosed.note(self.policy_uid, issued.long_forms(), tokens::KEPT_FOR);
        self.runner.tokens.keep(holder.clone(), tokens.clone());
        Ok(tokens)
    }

    async fn request(
        &self,
        http: &HttpProbe,
        variables: &Variables,
        tokens: &Variables,
    ) -> Result<Response<'a>, ProbeError> {
        let attempt = Attempt::begin(self.patience.timeout);
        let exchange = self.exchange(http, variables, tokens, &attempt);
        attempt.limit(exchange).await.unwrap_or_else(|| Err(timed_out(&attempt, self.patience)))
    }

    async fn exchange(
        &self,
        http: &HttpProbe,
        variables: &Variables,
        tokens: &Variables,
        attempt: &Attempt,
    ) -> Result<Response<'a>, ProbeError> {
        let pod = self.pod()?;
        let ip = pod.ip.ok_or(ProbeError::NoAddress)?;
        let address = SocketAddr::new(ip, pod.port(&http.port)?);
        let mut secrets = Secrets::new(&self.runner.cluster, self.namespace());
        let request = request::build(http, address, variables, tokens, &mut secrets).await?;
        if !http.secret_variables.is_empty() {
            self.runner.disclosed.note(self.policy_uid, secrets.long_forms(), PASSWORDS_KEPT_FOR);
        }
        tokens.values().for_each(|token| secrets.hide(token));
        let mut tls_target = None;
        if let Some(tls) = &http.tls {
            let server_name = match &tls.server_name {
                Some(name) => name.expand(variables)?,
                None => ip.to_string(),
            };
            let config = tls::client_config(&tls.source, &mut secrets).await?;
            tls_target = Some(TlsTarget { config, server_name });
        }
        require_leadership(self.runner)?;
        let mut intake = Intake::new(self.share, attempt);
        let status = match self.runner.pod_access {
            PodAccess::Direct => transport::exchange(address, tls_target, request, Some(&mut intake)).await?,
            PodAccess::PortForward => {
                let opened = self.runner.cluster.port_forward(self.namespace(), &pod.name, address.port()).await;
                let forwarded = opened.map_err(TransportError::from)?;
                // The API server may have taken its time.
                require_leadership(self.runner)?;
                transport::exchange_forwarded(forwarded, tls_target, request, &mut intake).await?
            }
        };
        Ok(Response { code: Code::Http(status.into()), text: intake.finish(), stderr: String::new(), secrets })
    }

    async fn run_command(
        &self,
        exec: &ExecProbe,
        variables: &Variables,
        attempt: &Attempt,
    ) -> Result<Response<'a>, ProbeError> {
        let Self { runner, live, .. } = *self;
        let pod = self.pod()?;
        // Owed clean-up comes from the status, and has not been checked against this process's flags.
        if !runner.capabilities.exec {
            return Err(ProbeError::ExecNotAllowed);
        }
        let container = match &exec.container {
            Some(name) => pod.container(name)?,
            None => pod.main_container(&live.member.set, live.main_container),
        };
        let mut command = Vec::new();
        for argument in &exec.command {
            command.push(argument.expand(variables)?);
        }
        require_leadership(runner)?;
        attempt.note_sent();
        let mut running = runner.cluster.exec(self.namespace(), &pod.name, container, &command).await?;
        let mut intake = Intake::new(self.share, attempt);
        while let Some(chunk) = running.stdout().await? {
            intake.push(chunk).await?;
        }
        let finished = running.finish().await?;
        Ok(Response {
            code: Code::Exit(finished.exit_code),
            text: intake.finish(),
            stderr: String::from_utf8_lossy(&finished.stderr).into_owned(),
            secrets: Secrets::new(&runner.cluster, self.namespace()),
        })
    }
}

/// Servers refuse a password in many ways, and the reply to a login is never quoted.
fn with_its_password(error: ProbeError, login: &HttpProbe) -> ProbeError {
    let Some(SecretSource { secret_key_ref: SecretKey { name, key } }) = login.secret_variables.values().next() else {
        return error;
    };
    ProbeError::Unexpected(format!("{error}; check the user, and the password in key {key} of Secret {name}"))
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

/// A hook can change as much as a write, so it is fenced like one.
fn require_leadership(runner: &StepRunner) -> Result<(), ProbeError> {
    match runner.writer.fence.allowance() {
        Some(_) => Ok(()),
        None => Err(ProbeError::NotLeader),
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
