//! The `prometheus` action: an instant query to the one [`Server`] that the operator was started with.

use std::time::Duration;

use http::Method;
use http_body_util::Full;

use super::StepRunner;
use super::allowance::Share;
use super::attempt::Attempt;
use super::endpoint::Endpoint;
use super::intake::Intake;
use super::tls::TlsError;
use super::transport::{self, TransportError};
use crate::api::Variables;
use crate::policy::{Capability, ExpressionError, Json, OutOfBounds, Query, Range, VariableError};
use crate::text::{escape_for_url, excerpt};

const LONGEST_REFUSAL: usize = 200;

/// Why a query has not passed.
#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    #[error("{}", Capability::Prometheus)]
    NoServer,
    #[error(transparent)]
    Variable(#[from] VariableError),
    #[error(transparent)]
    Bounds(#[from] ExpressionError),
    #[error("the query can't be sent: {0}")]
    Malformed(#[from] http::Error),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error("Prometheus: {0}")]
    Transport(#[from] TransportError),
    #[error("Prometheus: no answer within {0:?}")]
    TimedOut(Duration),
    #[error("Prometheus refused the query: {0}")]
    Refused(String),
    #[error("Prometheus answered HTTP status {0}")]
    Status(u16),
    #[error("the query yields neither an instant vector nor a scalar")]
    ResultType,
    #[error("the query yields no sample")]
    NoSample,
    /// The value is left out, because it changes all the time and each new message is a write.
    #[error("a sample is {0}")]
    Sample(#[from] OutOfBounds),
}

/// The URL of a Prometheus, which may hold a user and a password.
#[derive(Clone, Debug)]
pub struct Server(Endpoint);

#[derive(Debug, thiserror::Error)]
#[error("expected a URL such as http://prometheus:9090")]
pub struct InvalidUrl;

impl Server {
    pub fn parse(text: &str) -> Result<Self, InvalidUrl> {
        Endpoint::parse(text).filter(|endpoint| endpoint.url().query().is_none()).map(Self).ok_or(InvalidUrl)
    }

    async fn send(&self, query: &str, intake: &mut Intake<'_>) -> Result<u16, QueryError> {
        let Self(endpoint) = self;
        let prefix = endpoint.url().path().trim_end_matches('/');
        let path = format!("{prefix}/api/v1/query?query={}", escape_for_url(query));
        let request = endpoint.request(Method::GET, &path).body(Full::default())?;
        Ok(transport::exchange(endpoint.address(), endpoint.tls()?, request, Some(intake)).await?)
    }
}

/// Passes if the query has samples, and all of them are within its bounds.
pub async fn check(
    runner: &StepRunner,
    share: &Share,
    query: &Query,
    variables: &Variables,
    timeout: Duration,
) -> Result<(), QueryError> {
    let server = runner.prometheus.as_ref().ok_or(QueryError::NoServer)?;
    let text = query.text.expand(variables)?;
    let attempt = Attempt::begin(timeout);
    let mut intake = Intake::new(share, &attempt);
    let status = attempt.limit(server.send(&text, &mut intake)).await;
    let status = status.unwrap_or(Err(QueryError::TimedOut(timeout)))?;
    let range = query.bounds.resolve(variables)?;
    share.judge(intake.finish(), move |body| judge(status, body, range)).await
}

fn judge(status: u16, body: &str, range: Range) -> Result<(), QueryError> {
    let samples = samples_of(status, &Json::parse(body).unwrap_or(Json::Null))?;
    if samples.is_empty() {
        return Err(QueryError::NoSample);
    }
    for sample in samples {
        range.check(sample)?;
    }
    Ok(())
}

fn samples_of(status: u16, body: &Json) -> Result<Vec<f64>, QueryError> {
    match status {
        200 => {}
        400 => {
            let why = body.member("error").and_then(Json::as_str).unwrap_or_default();
            return Err(QueryError::Refused(excerpt(why, LONGEST_REFUSAL)));
        }
        status => return Err(QueryError::Status(status)),
    }
    let data = |name| body.member("data")?.member(name);
    match data("resultType").and_then(Json::as_str) {
        Some("vector") => {
            let all_series = data("result").map(Json::items).unwrap_or_default();
            Ok(all_series.iter().map(|series| value_of(series.member("value"))).collect())
        }
        Some("scalar") => Ok(vec![value_of(data("result"))]),
        _ => Err(QueryError::ResultType),
    }
}

/// A sample is a time and a number in quotes. One that can't be read is NaN, which is within no bounds.
fn value_of(sample: Option<&Json>) -> f64 {
    let text = sample.and_then(|sample| sample.items().get(1)?.as_str());
    text.unwrap_or_default().parse().unwrap_or(f64::NAN)
}
