//! The `prometheus` action.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use http::{Request, Uri, header};
use http_body_util::Full;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::secrets::Secrets;
use super::{Fault, StepRunner, tls, transport};
use crate::api::Variables;
use crate::api::{Prometheus, Tls};
use crate::policy::expect::Bounds;
use crate::policy::variables::{Place, expand};
use crate::text::escape_for_url;
use crate::text::excerpt;

#[derive(Clone, Debug)]
pub struct Server(Uri);

impl Server {
    pub fn parse(text: &str) -> Result<Self, String> {
        let usable = |url: &Uri| {
            matches!(url.scheme_str(), Some("http" | "https")) && url.host().is_some() && url.query().is_none()
        };
        text.parse().ok().filter(usable).map(Self).ok_or_else(|| "expected a URL such as http://prometheus:9090".into())
    }
}

pub async fn check(asker: &StepRunner, action: &Prometheus, variables: &Variables) -> Result<(), String> {
    let Server(url) = asker.prometheus.as_ref().ok_or("prometheus needs the operator to run with --prometheus-url")?;
    let query = escape_for_url(&expand(&action.query, variables, Place::PromQl)?);
    let authority = url.authority().map_or("", |authority| authority.as_str());
    let (credentials, host_and_port) = authority.rsplit_once('@').unwrap_or(("", authority));
    let mut request = Request::get(format!("{}/api/v1/query?query={query}", url.path().trim_end_matches('/')))
        .header(header::HOST, host_and_port);
    if !credentials.is_empty() {
        let token = BASE64.encode(percent_decode_str(credentials).collect::<Vec<u8>>());
        request = request.header(header::AUTHORIZATION, format!("Basic {token}"));
    }
    let request = request.body(Full::default()).map_err(|error| format!("the query can't be sent: {error}"))?;
    let (host, secure) = (url.host().unwrap_or_default().trim_matches(['[', ']']), url.scheme_str() == Some("https"));
    let tls = match secure {
        true => {
            Some((tls::client_config(&Tls::default(), &mut Secrets::new(&asker.cluster, "")).await?, host.to_owned()))
        }
        false => None,
    };
    let port = url.port_u16().unwrap_or(if secure { 443 } else { 80 });
    let reply = transport::exchange((host, port), tls, request).await;
    let (status, text) = reply.map_err(|fault| format!("Prometheus: {}", Fault::into_text(fault)))?;
    judge(status, &text, Bounds::new(action.min.as_ref(), action.max.as_ref(), variables)?)
}

fn judge(status: u16, text: &str, bounds: Bounds) -> Result<(), String> {
    let reply: Value = serde_json::from_str(text).unwrap_or_default();
    let result = &reply["data"]["result"];
    let samples: Vec<&Value> = match (status, reply["data"]["resultType"].as_str()) {
        (200, Some("vector")) => result.as_array().into_iter().flatten().map(|series| &series["value"][1]).collect(),
        (200, Some("scalar")) => vec![&result[1]],
        (200, _) => return Err("the query yields neither an instant vector nor a scalar".into()),
        (400, _) => {
            return Err(format!(
                "Prometheus refused the query: {}",
                excerpt(reply["error"].as_str().unwrap_or_default(), 200)
            ));
        }
        _ => return Err(format!("Prometheus answered HTTP status {status}")),
    };
    if samples.is_empty() {
        return Err("the query yields no sample".into());
    }
    samples.into_iter().try_for_each(|sample| {
        let number: f64 = sample.as_str().and_then(|text| text.parse().ok()).unwrap_or(f64::NAN);
        // The value is left out: it changes all the time, and each new message is a write.
        bounds.check(number).map_err(|fault| format!("a sample is {fault}"))
    })
}
