//! One HTTP exchange on a connection of its own, with no proxy, no redirect, and a cap on the response.

use std::error::Error;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use http::Request;
use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, ToSocketAddrs};
use tokio_rustls::TlsConnector;

use super::intake::{Intake, TooLong};
use crate::cluster::port_forward::{ForwardError, Forwarded};
use crate::cluster::root_cause;

/// A reply that waits for its turn holds this much beside the allowance. It is also the limit of the headers.
const READ_BUFFER: usize = 32 << 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Why an exchange brought no response.
#[derive(Debug, thiserror::Error)]
pub enum TransportError {
    #[error("can't connect: {0}")]
    Connect(io::ErrorKind),
    #[error(transparent)]
    Forward(#[from] ForwardError),
    #[error("tls.serverName is not a host's name")]
    ServerName,
    #[error("TLS failed: {0}")]
    Handshake(io::Error),
    #[error("no proper reply: {0}")]
    Broken(String),
    #[error("the reply {0}")]
    TooLong(#[from] TooLong),
}

impl TransportError {
    /// Whether the server could not be reached, so that the request was never sent.
    pub fn is_unreached(&self) -> bool {
        matches!(self, Self::Connect(_) | Self::Forward(_) | Self::Handshake(_))
    }

    fn broken(error: &(dyn Error + 'static)) -> Self {
        Self::Broken(root_cause(error))
    }
}

/// How to secure a connection.
pub struct TlsTarget {
    pub config: ClientConfig,
    /// The name that the server's certificate must have.
    pub server_name: String,
}

/// Connects, sends the request, and reads the whole body into `intake` if there is one. Gives the status.
pub async fn exchange(
    address: impl ToSocketAddrs,
    tls: Option<TlsTarget>,
    request: Request<Full<Bytes>>,
    intake: Option<&mut Intake<'_>>,
) -> Result<u16, TransportError> {
    exchange_on(connect(address).await?, tls, request, intake).await
}

/// The same through the API server. A port that nothing listens on shows only once the stream is open.
pub async fn exchange_forwarded(
    Forwarded { stream, failure, tunnel: _tunnel }: Forwarded,
    tls: Option<TlsTarget>,
    request: Request<Full<Bytes>>,
    intake: &mut Intake<'_>,
) -> Result<u16, TransportError> {
    let outcome = exchange_on(stream, tls, request, Some(intake)).await;
    // The kubelet's words come before the end of the stream, and say more than that does.
    match (outcome, failure.now_or_never().flatten()) {
        (Err(_), Some(why)) if why.contains("connection refused") => {
            Err(TransportError::Connect(io::ErrorKind::ConnectionRefused))
        }
        (Err(TransportError::Broken(_)), Some(why)) => Err(TransportError::Broken(why)),
        (outcome, _) => outcome,
    }
}

async fn exchange_on(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    tls: Option<TlsTarget>,
    request: Request<Full<Bytes>>,
    intake: Option<&mut Intake<'_>>,
) -> Result<u16, TransportError> {
    let Some(tls) = tls else { return send(stream, request, intake).await };
    let server_name = ServerName::try_from(tls.server_name).map_err(|_| TransportError::ServerName)?;
    let connector = TlsConnector::from(Arc::new(tls.config));
    let stream = connector.connect(server_name, stream).await.map_err(TransportError::Handshake)?;
    send(stream, request, intake).await
}

async fn connect(address: impl ToSocketAddrs) -> Result<TcpStream, TransportError> {
    match tokio::time::timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await {
        Ok(Ok(stream)) => Ok(stream),
        Ok(Err(error)) => Err(TransportError::Connect(error.kind())),
        Err(_) => Err(TransportError::Connect(io::ErrorKind::TimedOut)),
    }
}

async fn send(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    request: Request<Full<Bytes>>,
    intake: Option<&mut Intake<'_>>,
) -> Result<u16, TransportError> {
    if let Some(intake) = &intake {
        intake.attempt.note_sent();
    }
    let handshake = http1::Builder::new().max_buf_size(READ_BUFFER).handshake(TokioIo::new(stream)).await;
    let (sender, connection) = handshake.map_err(|error| TransportError::broken(&error))?;
    // The connection must be driven meanwhile. If it fails, so does the response.
    let drive = async {
        let _ = connection.await;
        std::future::pending().await
    };
    tokio::select! {
        response = round_trip(sender, request, intake) => response,
        never = drive => never,
    }
}

async fn round_trip(
    mut sender: http1::SendRequest<Full<Bytes>>,
    request: Request<Full<Bytes>>,
    intake: Option<&mut Intake<'_>>,
) -> Result<u16, TransportError> {
    let response = sender.send_request(request).await.map_err(|error| TransportError::broken(&error))?;
    let status = response.status().as_u16();
    let Some(intake) = intake else { return Ok(status) };
    let mut chunks = response.into_body().into_data_stream();
    while let Some(chunk) = chunks.next().await {
        intake.push(&chunk.map_err(|error| TransportError::broken(&error))?).await?;
    }
    Ok(status)
}
