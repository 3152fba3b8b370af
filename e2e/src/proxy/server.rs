//! Passes requests on, or fails them as the test has asked.

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use futures::stream::{self, StreamExt};
use http::{Request, Response, StatusCode, header};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Bytes, Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use rustls::pki_types::PrivatePkcs8KeyDer;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::watch::Receiver;
use tokio_rustls::TlsAcceptor;

use super::{Call, Fault, Shared};
use crate::Plane;

type Body = UnsyncBoxBody<Bytes, kube::Error>;

/// With the API server's own certificate, which its kubeconfigs trust.
#[expect(deprecated, reason = "ring is the one provider in this build, and loopback needs no post-quantum keys")]
pub fn tls(plane: &Plane) -> TlsAcceptor {
    let key = PrivatePkcs8KeyDer::from(plane.certificate.signing_key.serialize_der());
    let chain = vec![plane.certificate.cert.der().clone()];
    let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key.into()));
    Arc::new(config.expect("a usable certificate")).into()
}

pub async fn serve(listener: TcpListener, tls: TlsAcceptor, upstream: kube::Client, shared: Arc<Shared>) {
    while let Ok((socket, _)) = listener.accept().await {
        let _ = socket.set_nodelay(true);
        let handshake = tls.accept(socket);
        let upstream = upstream.clone();
        let shared = shared.clone();
        let service = service_fn(move |request| {
            // In a task of its own, so that a request goes on to land when its sender dies.
            let answer = tokio::spawn(answer(request, upstream.clone(), shared.clone()));
            async { answer.await? }
        });
        tokio::spawn(async move {
            let Ok(stream) = handshake.await else { return };
            let _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service).with_upgrades().await;
        });
    }
}

/// An error breaks the connection.
async fn answer(mut request: Request<Incoming>, upstream: kube::Client, shared: Arc<Shared>) -> Result<Response<Body>> {
    let upgrade = hyper::upgrade::on(&mut request);
    let (mut head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    let call = Call::new(&head, &body);
    let mut healed = shared.healed.subscribe();
    // A watch is open from its request on, however late the API server answers.
    let expired = shared.expired.subscribe();
    let fault = judge(&shared, &call)?;
    let record_fault = || shared.ledger.lock().unwrap().faulted.push(call.clone());
    if let Some(Fault::Refuse(code)) = fault {
        record_fault();
        return refusal(code, 1);
    }
    if let Some(Fault::Throttle(seconds)) = fault {
        record_fault();
        return refusal(429, seconds);
    }
    head.headers.remove(header::HOST);
    let mut response = upstream.send(Request::from_parts(head, body.to_vec().into())).await?;
    if let Some(Fault::Delay(time)) = fault {
        record_fault();
        tokio::time::sleep(time).await;
    } else if let Some(fault) = fault {
        record_fault();
        if fault != Fault::LoseReply {
            healed.changed().await?;
        }
        ensure!(fault == Fault::HoldReply, "the reply is lost");
    }
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        tokio::spawn(splice(upgrade, hyper::upgrade::on(&mut response)));
    }
    let is_stream = call.verb == "watch" && response.status().is_success();
    Ok(response.map(|body| if is_stream { events(body, call.resource, &shared, expired) } else { body.boxed_unsync() }))
}

fn judge(shared: &Shared, call: &Call) -> Result<Option<Fault>> {
    let mut ledger = shared.ledger.lock().unwrap();
    if ledger.cut {
        bail!("the line is cut");
    }
    let fault = ledger.rule.as_mut().and_then(|rule| rule(call));
    ledger.cut = fault == Some(Fault::Cut);
    ledger.calls.push(call.clone());
    Ok(fault)
}

/// A watch's stream, in whole lines, so that an expiry never lands inside an event.
fn events(body: kube::client::Body, resource: String, shared: &Shared, mut expired: Receiver<u16>) -> Body {
    let frozen = shared.frozen.subscribe();
    let mut partial = Vec::new();
    let lines = body.into_data_stream().then(move |chunk| {
        let lines = chunk.map(|chunk| {
            partial.extend_from_slice(&chunk);
            let end = partial.iter().rposition(|byte| *byte == b'\n').map_or(0, |newline| newline + 1);
            partial.drain(..end).collect::<Bytes>()
        });
        let mut frozen = frozen.clone();
        let resource = resource.clone();
        async move {
            let _ = frozen.wait_for(|frozen| !frozen.contains(&resource)).await;
            lines
        }
    });
    let expiry = Box::pin(async move { expired.changed().await.map_or(410, |()| *expired.borrow()) });
    let frames = stream::unfold(Some((lines.boxed(), expiry)), async |open| {
        let (mut lines, mut expiry) = open?;
        tokio::select! {
            biased;
            code = &mut expiry => Some((Ok(format!("{}\n", json!({"type": "ERROR", "object": status(code)})).into()), None)),
            next = lines.next() => Some((next?, Some((lines, expiry)))),
        }
    });
    StreamBody::new(frames.map(|lines| lines.map(Frame::data))).boxed_unsync()
}

fn refusal(code: u16, seconds: u64) -> Result<Response<Body>> {
    let response = Response::builder().status(code);
    // The API server throttles in plain text.
    let (response, text) = match code {
        429 => (response.header(header::RETRY_AFTER, seconds), "Too many requests".to_owned()),
        _ => (response.header(header::CONTENT_TYPE, "application/json"), status(code).to_string()),
    };
    Ok(response.body(Full::from(text).map_err(|never: Infallible| match never {}).boxed_unsync())?)
}

fn status(code: u16) -> Value {
    let reason = match code {
        409 => "Conflict",
        410 => "Expired",
        _ => "InternalError",
    };
    let message = format!("injected {code}");
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message})
}

/// Joins the two halves of a WebSocket, as for `pods/exec`.
async fn splice(client: OnUpgrade, server: OnUpgrade) -> Result<()> {
    let (client, server) = tokio::try_join!(client, server)?;
    tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut TokioIo::new(server)).await?;
    Ok(())
}
