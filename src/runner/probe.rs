//! The two actions that ask one pod: `http` and `exec`.

use std::net::SocketAddr;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use http::{HeaderValue, Request, header};
use http_body_util::Full;

use super::pods::{LivePod, Pod};
use super::secrets::Secrets;
use super::transport::{self, LARGEST_REPLY};
use super::{Fault, StepRunner, tls};
use crate::api::Variables;
use crate::api::{Exec, Expect, Http, Reading};
use crate::cluster::exec::ExecError;
use crate::policy::expect::{Code, Expectation, capture};
use crate::policy::variables::{Place, expand, looks_like_json};
use crate::text::printable;

#[derive(Clone, Copy)]
pub enum Probe<'a> {
    Http(&'a Http),
    Exec(&'a Exec),
}

/// What a pod said. It is judged here, and never passed on.
pub struct Said<'a> {
    code: Code,
    text: String,
    stderr: String,
    secrets: Secrets<'a>,
}

impl<'a> Probe<'a> {
    pub fn of(http: &'a Option<Box<Http>>, exec: &'a Option<Box<Exec>>) -> Option<Self> {
        http.as_deref().map(Self::Http).or(exec.as_deref().map(Self::Exec))
    }

    pub fn reading(self) -> &'a Reading {
        match self {
            Self::Http(http) => &http.reading,
            Self::Exec(exec) => &exec.reading,
        }
    }

    pub async fn ask(
        self,
        asker: &'a StepRunner,
        actor: &'a LivePod<'a>,
        variables: &Variables,
        timeout: Duration,
    ) -> Result<Said<'a>, Fault> {
        let pod = actor.pod.as_ref().ok_or_else(|| Fault::Unreached("it is not there".into()))?;
        let namespace = &actor.member.set.namespace;
        let mut secrets = Secrets::new(&asker.cluster, namespace);
        let attempt = async {
            match self {
                Self::Http(http) => send(asker, http, pod, variables, &mut secrets).await,
                Self::Exec(exec) => run(asker, exec, namespace, pod, variables).await,
            }
        };
        let late = |_| Fault::Failed(format!("no answer within {timeout:?}"));
        let (code, text, stderr) = tokio::time::timeout(timeout, attempt).await.map_err(late)??;
        Ok(Said { code, text, stderr, secrets })
    }
}

impl Said<'_> {
    pub fn meets(&self, expect: Option<&Expect>, variables: &Variables) -> Result<(), String> {
        let verdict = Expectation::new(expect.unwrap_or(&Expect::default()), variables)?.judge(self.code, &self.text);
        let stderr = printable(self.stderr.trim());
        let end = &stderr[stderr.ceil_char_boundary(stderr.len().saturating_sub(200))..];
        verdict.map_err(|fault| {
            self.secrets.redact(if end.is_empty() { fault } else { format!("{fault} (stderr: {end})") })
        })
    }

    pub fn judge(&self, reading: &Reading, variables: &Variables) -> Result<Variables, String> {
        self.meets(reading.expect.as_ref(), variables)?;
        let captured = capture(&reading.capture, &self.text, variables)?;
        match captured.iter().find(|(_, value)| self.secrets.reveals(value)) {
            Some((name, _)) => Err(format!("capture {name} would put a Secret's value in the status")),
            None => Ok(captured),
        }
    }
}

type Raw = (Code, String, String);

async fn send(
    asker: &StepRunner,
    http: &Http,
    pod: &Pod,
    variables: &Variables,
    secrets: &mut Secrets<'_>,
) -> Result<Raw, Fault> {
    let ip = pod.ip().ok_or_else(|| Fault::Unreached("it has no IP address".into()))?;
    let address = SocketAddr::new(ip, pod.port(&http.port)?);
    let body = match &http.body_from {
        Some(source) => secrets.source(source).await?,
        None => expand(http.body.as_deref().unwrap_or_default(), variables, Place::Body)?.into_bytes(),
    };
    let is_json = looks_like_json(&String::from_utf8_lossy(&body));
    let path = expand(http.path.as_deref().unwrap_or("/"), variables, Place::Url)?;
    let request = Request::builder().method(http.method.as_deref().unwrap_or("GET")).uri(path).body(Full::from(body));
    let mut request = request.map_err(|error| format!("the request can't be made: {error}"))?;

    let mut headers: Vec<(&str, Vec<u8>)> =
        vec![("host", address.to_string().into()), ("user-agent", "ondelete".into())];
    headers.extend(is_json.then(|| ("content-type", "application/json".into())));
    if let Some(auth) = &http.basic_auth {
        let user = match &auth.username {
            Some(user) => user.clone().into_bytes(),
            None => secrets.value(&auth.secret_name, "username").await?,
        };
        let password = secrets.value(&auth.secret_name, auth.password_key.as_deref().unwrap_or("password")).await?;
        let token = BASE64.encode([user, password].join(&b':'));
        secrets.hide(&token);
        headers.push((header::AUTHORIZATION.as_str(), format!("Basic {token}").into()));
    }
    for header in &http.headers {
        let value = match &header.value_from {
            Some(source) => secrets.source(source).await?,
            None => expand(header.value.as_deref().unwrap_or_default(), variables, Place::Plain)?.into_bytes(),
        };
        headers.push((&header.name, value));
    }
    for (name, value) in headers {
        // A Secret made from a file often ends in a line break.
        let parsed = name.parse::<http::HeaderName>().ok().zip(HeaderValue::from_bytes(value.trim_ascii()).ok());
        let (name, value) = parsed.ok_or_else(|| format!("header {name} has a character that no header may have"))?;
        request.headers_mut().insert(name, value);
    }

    let mut secure = None;
    if http.is_secure() {
        let tls = http.tls.clone().unwrap_or_default();
        let name = tls.server_name.as_ref().map_or(Ok(ip.to_string()), |name| expand(name, variables, Place::Plain))?;
        secure = Some((tls::client_config(&tls, secrets).await?, name));
    }
    asker.still_leads()?;
    let (status, text) = transport::exchange(address, secure, request).await?;
    Ok((Code::Http(status.into()), text, String::new()))
}

async fn run(asker: &StepRunner, exec: &Exec, namespace: &str, pod: &Pod, variables: &Variables) -> Result<Raw, Fault> {
    // Owed clean-up comes from the status, and has not been checked against today's flags.
    if asker.lacking.exec {
        return Err("exec needs the operator to run with --allow-exec".to_owned().into());
    }
    let container = pod.container(exec.container.as_ref())?;
    let command: Vec<String> =
        exec.command.iter().map(|argument| expand(argument, variables, Place::Command)).collect::<Result<_, _>>()?;
    asker.still_leads()?;
    let finished =
        asker.cluster.exec(namespace, &pod.metadata.name, container, &command, LARGEST_REPLY).await.map_err(
            |error| match error {
                ExecError::Unreached(text) => Fault::Unreached(text),
                ExecError::Broken(text) => Fault::Failed(text),
            },
        )?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Ok((Code::Exit(finished.exit_code), text(&finished.stdout), text(&finished.stderr)))
}

impl StepRunner {
    /// A hook is as good as a write, so it is fenced like one.
    fn still_leads(&self) -> Result<(), String> {
        self.writer.fence.allowance().map(drop).ok_or_else(|| "this process no longer leads".into())
    }
}
