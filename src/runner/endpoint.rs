//! A server outside the pods that the administrator has named by its URL: Prometheus, or the receiver of notifications.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use http::request::Builder;
use http::uri::{Authority, PathAndQuery};
use http::{Method, Request, Uri, header};
use http_body_util::Full;
use hyper::body::Bytes;
use percent_encoding::percent_decode_str;

use super::tls::{self, TlsError};
use super::transport::{self, TlsTarget, TransportError};

/// It may hold a user and a password, or a token. So it can't be printed.
#[derive(Clone)]
pub struct Endpoint(Uri);

/// Why a post brought no answer. None of these names the server.
#[derive(Debug, thiserror::Error)]
pub enum PostError {
    #[error("the request can't be sent")]
    Malformed(#[from] http::Error),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error("TLS failed; its certificate may not be trusted, or may be for another name")]
    Handshake,
    #[error(transparent)]
    Transport(TransportError),
}

impl std::fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Endpoint")
    }
}

impl Endpoint {
    /// `None` unless it is an http or https URL with a host.
    pub fn parse(text: &str) -> Option<Self> {
        let url: Uri = text.parse().ok()?;
        let is_http = matches!(url.scheme_str(), Some("http" | "https"));
        let host = url.host().filter(|host| !host.is_empty())?;
        // A port that is out of range would be taken for none.
        let has_a_valid_port = url.port().is_some() || url.authority()?.as_str().ends_with(host);
        (is_http && has_a_valid_port).then_some(Self(url))
    }

    pub(super) fn url(&self) -> &Uri {
        &self.0
    }

    pub(super) fn address(&self) -> (&str, u16) {
        // An IPv6 address is in brackets.
        let host = self.0.host().unwrap_or_default().trim_matches(['[', ']']);
        (host, self.0.port_u16().unwrap_or(if self.is_secure() { 443 } else { 80 }))
    }

    fn is_secure(&self) -> bool {
        self.0.scheme_str() == Some("https")
    }

    pub(super) fn tls(&self) -> Result<Option<TlsTarget>, TlsError> {
        if !self.is_secure() {
            return Ok(None);
        }
        Ok(Some(TlsTarget { config: tls::system_config()?, server_name: self.address().0.to_owned() }))
    }

    /// A request with its host and its credentials.
    pub(super) fn request(&self, method: Method, path: &str) -> Builder {
        let authority = self.0.authority().map_or("", Authority::as_str);
        let (credentials, host_and_port) = authority.rsplit_once('@').unwrap_or(("", authority));
        let request = Request::builder().method(method).uri(path).header(header::HOST, host_and_port);
        if credentials.is_empty() {
            return request;
        }
        let credentials: Vec<u8> = percent_decode_str(credentials).collect();
        request.header(header::AUTHORIZATION, format!("Basic {}", BASE64.encode(credentials)))
    }

    /// Gives the status of the answer. Its body is not read, so one without end costs nothing.
    pub async fn post_json(&self, body: &str) -> Result<u16, PostError> {
        let path = self.0.path_and_query().map_or("/".to_owned(), PathAndQuery::to_string);
        let request = self.request(Method::POST, &path).header(header::CONTENT_TYPE, "application/json");
        let request = request.header(header::USER_AGENT, concat!("ondelete/", env!("CARGO_PKG_VERSION")));
        let request = request.body(Full::new(Bytes::from(body.to_owned())))?;
        match transport::exchange(self.address(), self.tls()?, request, None).await {
            Ok(status) => Ok(status),
            Err(TransportError::Handshake(_)) => Err(PostError::Handshake),
            Err(error) => Err(PostError::Transport(error)),
        }
    }
}
