//! One HTTP exchange on a connection of its own: no proxy, no redirect, and a cap on the reply.

use std::sync::Arc;
use std::time::Duration;

use http::Request;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Bytes;
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, ToSocketAddrs};
use tokio_rustls::TlsConnector;

use super::Fault;
use crate::cluster::root_cause;

pub const LARGEST_REPLY: usize = 1 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// The status code and the body.
pub async fn exchange(
    address: impl ToSocketAddrs,
    tls: Option<(ClientConfig, String)>,
    request: Request<Full<Bytes>>,
) -> Result<(u16, String), Fault> {
    let connected = tokio::time::timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await;
    let stream = connected
        .unwrap_or_else(|elapsed| Err(elapsed.into()))
        .map_err(|error| Fault::Unreached(format!("can't connect: {}", error.kind())))?;
    let Some((config, name)) = tls else { return send(stream, request).await };
    let name = ServerName::try_from(name).map_err(|_| "tls.serverName is not a host's name".to_owned())?;
    let stream = TlsConnector::from(Arc::new(config)).connect(name, stream).await;
    send(stream.map_err(|error| Fault::Unreached(format!("TLS failed: {error}")))?, request).await
}

async fn send(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    request: Request<Full<Bytes>>,
) -> Result<(u16, String), Fault> {
    let broken = |error: &(dyn std::error::Error + 'static)| format!("no proper reply: {}", root_cause(error));
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.map_err(|error| broken(&error))?;
    let reply = async {
        let (head, body) = sender.send_request(request).await.map_err(|error| broken(&error))?.into_parts();
        let body = Limited::new(body, LARGEST_REPLY).collect().await.map_err(|error| {
            match error.is::<LengthLimitError>() {
                true => "the reply is longer than 1 MiB".to_owned(),
                false => broken(error.as_ref()),
            }
        })?;
        Ok((head.status.as_u16(), String::from_utf8_lossy(&body.to_bytes()).into_owned()))
    };
    // The connection must be driven meanwhile. If it fails, the reply says so.
    let drive = async {
        let _ = connection.await;
        std::future::pending().await
    };
    tokio::select! {
        reply = reply => reply,
        never = drive => never,
    }
}
