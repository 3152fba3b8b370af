//! A [`Probe`] is an HTTP request or a command for one pod. Its [`Reading`] says what to make of the response.

use std::sync::Arc;

use http::HeaderName;
use http::uri::PathAndQuery;

use super::context::Context;
use super::error::require;
use super::expectation::{Captures, Expectation};
use super::expression::Expression;
use super::json_path::JsonPath;
use super::pattern::Pattern;
use super::template::{Syntax, Template};
use super::{Capability, SpecError};
use crate::api::{self, AmountText, BasicAuth, SecretSource};

/// A compiled `http` or `exec`.
#[derive(Debug)]
pub enum Probe {
    Http(Box<HttpProbe>),
    Exec(Box<ExecProbe>),
}

/// A request to the pod's own address.
#[derive(Debug)]
pub struct HttpProbe {
    pub port: Port,
    pub method: String,
    pub path: Template,
    pub body: Content,
    pub headers: Vec<Header>,
    pub basic_auth: Option<BasicAuth>,
    /// None for plain HTTP.
    pub tls: Option<Tls>,
    pub reading: Arc<Reading>,
}

/// A command to run in the pod.
#[derive(Debug)]
pub struct ExecProbe {
    pub container: Option<String>,
    pub command: Vec<Template>,
    pub reading: Arc<Reading>,
}

#[derive(Debug)]
pub enum Port {
    Number(u16),
    /// The name of a container's port.
    Named(String),
}

/// Where a body or a header's value comes from.
#[derive(Debug)]
pub enum Content {
    Text(Template),
    Secret(SecretSource),
}

#[derive(Debug)]
pub struct Header {
    pub name: HeaderName,
    /// The name in the user's own case, for messages.
    pub written_name: String,
    pub value: Content,
}

#[derive(Debug)]
pub struct Tls {
    /// The Secrets to use, and whether to verify the server.
    pub source: api::Tls,
    pub server_name: Option<Template>,
}

/// What to make of a response.
#[derive(Debug)]
pub struct Reading {
    pub(super) expect: Expectation,
    /// Only the probe of a role has one.
    pub(super) deny: Option<Expectation>,
    pub(super) captures: Captures,
}

impl Reading {
    fn expectations(&self) -> impl Iterator<Item = &Expectation> {
        std::iter::once(&self.expect).chain(&self.deny)
    }

    pub(super) fn patterns(&self) -> impl Iterator<Item = &Expression<Pattern>> {
        self.expectations().filter_map(Expectation::pattern)
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &Expression<JsonPath>> {
        self.expectations().filter_map(Expectation::path).chain(self.captures.paths())
    }

    /// The memory that its regular expressions keep.
    fn pattern_bytes(&self) -> usize {
        let of_patterns = self.patterns().map(|pattern| pattern.sample().bytes());
        let of_paths = self.paths().map(|path| path.sample().pattern_bytes());
        of_patterns.chain(of_paths).sum()
    }
}

impl Probe {
    pub fn reading(&self) -> &Arc<Reading> {
        match self {
            Self::Http(http) => &http.reading,
            Self::Exec(exec) => &exec.reading,
        }
    }

    /// The name and the key of each Secret that it reads.
    pub fn secret_keys(&self) -> Vec<(&str, &str)> {
        let Self::Http(http) = self else { return Vec::new() };
        let mut sources: Vec<&SecretSource> = Vec::new();
        for content in http.headers.iter().map(|header| &header.value).chain([&http.body]) {
            if let Content::Secret(source) = content {
                sources.push(source);
            }
        }
        if let Some(Tls { source: tls, .. }) = &http.tls {
            sources.extend([&tls.ca, &tls.cert, &tls.key].into_iter().flatten());
        }
        let references = sources.into_iter().map(|source| &source.secret_key_ref);
        let mut keys: Vec<(&str, &str)> = references.map(|key| (key.name.as_str(), key.key.as_str())).collect();
        if let Some(auth) = &http.basic_auth {
            keys.extend(auth.username.is_none().then_some((auth.secret_name.as_str(), "username")));
            keys.push((&auth.secret_name, auth.password_key.as_deref().unwrap_or("password")));
        }
        keys
    }

    pub(super) fn names_objects(&self) -> bool {
        match self {
            Self::Http(http) => matches!(http.port, Port::Named(_)) || !self.secret_keys().is_empty(),
            Self::Exec(exec) => exec.container.is_some(),
        }
    }

    pub(super) fn http(http: &api::Http, context: &mut Context) -> Result<Self, SpecError> {
        let port = compile_port(&http.port)?;
        let path = compile_path(http.path.as_deref().unwrap_or("/"), context)?;
        let body = compile_body(http, context)?;
        let headers = http.headers.iter().map(|header| compile_header(header, context));
        let headers = headers.collect::<Result<_, _>>()?;
        let tls = compile_tls(http, context)?;
        let has_exit_codes = http.reading.expectations().any(|expect| !expect.exit_codes.is_empty());
        require(!has_exit_codes, "http has status, not exitCodes")?;
        Ok(Self::Http(Box::new(HttpProbe {
            port,
            method: http.method.as_deref().unwrap_or("GET").to_owned(),
            path,
            body,
            headers,
            basic_auth: http.basic_auth.clone(),
            tls,
            reading: compile_reading(&http.reading, context)?,
        })))
    }

    pub(super) fn exec(exec: &api::Exec, context: &mut Context) -> Result<Self, SpecError> {
        context.require_capability(Capability::Exec)?;
        require(!exec.command.is_empty(), "exec needs a command")?;
        let mut command = Vec::new();
        for argument in &exec.command {
            command.push(Template::compile(argument, Syntax::Command, &context.known)?);
        }
        let has_status = exec.reading.expectations().any(|expect| !expect.status.is_empty());
        require(!has_status, "exec has exitCodes, not status")?;
        let reading = compile_reading(&exec.reading, context)?;
        Ok(Self::Exec(Box::new(ExecProbe { container: exec.container.clone(), command, reading })))
    }
}

fn compile_port(port: &AmountText) -> Result<Port, SpecError> {
    match port {
        AmountText::Number(number @ 1..=65535) => Ok(Port::Number(*number as u16)),
        AmountText::Text(name) if !name.is_empty() => Ok(Port::Named(name.clone())),
        _ => Err(SpecError::rule("port must be a name, or a number from 1 to 65535")),
    }
}

fn compile_path(text: &str, context: &Context) -> Result<Template, SpecError> {
    let path = Template::parse(text, Syntax::Url);
    let sample = path.expand(&context.known)?;
    require(sample.starts_with('/'), "path must begin with /")?;
    require(sample.parse::<PathAndQuery>().is_ok(), "path has a character that must be percent-encoded")?;
    Ok(path)
}

fn compile_body(http: &api::Http, context: &Context) -> Result<Content, SpecError> {
    match (&http.body, &http.body_from) {
        (Some(_), Some(_)) => Err(SpecError::rule("it can't have both body and bodyFrom")),
        (None, Some(source)) => Ok(Content::Secret(source.clone())),
        (text, None) => {
            let text = text.as_deref().unwrap_or_default();
            Ok(Content::Text(Template::compile(text, Syntax::Body, &context.known)?))
        }
    }
}

fn compile_header(header: &api::Header, context: &Context) -> Result<Header, SpecError> {
    let Ok(name) = header.name.parse() else {
        return Err(SpecError::rule(format!("{:?} is not a header's name", header.name)));
    };
    let value = match (&header.value, &header.value_from) {
        (Some(text), None) => Content::Text(Template::compile(text, Syntax::Plain, &context.known)?),
        (None, Some(source)) => Content::Secret(source.clone()),
        _ => return Err(SpecError::rule("a header needs one of value and valueFrom")),
    };
    Ok(Header { name, written_name: header.name.clone(), value })
}

fn compile_tls(http: &api::Http, context: &Context) -> Result<Option<Tls>, SpecError> {
    if !http.is_secure() {
        require(http.tls.is_none(), "tls needs the scheme HTTPS")?;
        return Ok(None);
    }
    let source = http.tls.clone().unwrap_or_default();
    require(source.cert.is_some() == source.key.is_some(), "tls needs both cert and key, or neither")?;
    let server_name = match &source.server_name {
        Some(name) => Some(Template::compile(name, Syntax::Plain, &context.known)?),
        None => None,
    };
    Ok(Some(Tls { source, server_name }))
}

/// What a probe captures is known to all that is compiled after it.
fn compile_reading(reading: &api::Reading, context: &mut Context) -> Result<Arc<Reading>, SpecError> {
    let compile = |expect| Expectation::compile(expect, &context.known);
    let expect = reading.expect.as_ref().map(compile).transpose()?;
    let deny = reading.deny.as_ref().map(compile).transpose()?;
    let captures = Captures::compile(&reading.capture, &context.known)?;
    context.learn(reading.capture.keys().map(String::as_str));
    let reading = Reading { expect: expect.unwrap_or_default(), deny, captures };
    // [clean-up-is-owed] An earlier release may have stored a costly path. It still runs, within the limit on effort.
    if !context.is_standalone() {
        reading.paths().try_for_each(Expression::check_cost)?;
        context.count_patterns(reading.pattern_bytes())?;
    }
    Ok(Arc::new(reading))
}
