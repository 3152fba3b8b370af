//! A mock application: an HTTP server on the address of each pod of a set, which keeps a record of its requests.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, bail};
use futures::{StreamExt, stream};
use http::{HeaderMap, Request, Response, header};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Bytes, Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use jiff::Timestamp;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use crate::watch::Task;
use crate::{Scenario, until};

/// Each pod has an address of its own, so all can use the same ports.
pub const PORT: u16 = 18080;
pub const TLS_PORT: u16 = 18443;

#[derive(Clone, Debug)]
pub struct Asked {
    pub pod: String,
    pub method: String,
    /// With its query.
    pub path: String,
    pub headers: HeaderMap,
    pub body: String,
    pub at: Timestamp,
}

impl Asked {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    /// The first segment of the path.
    pub fn route(&self) -> &str {
        self.path.split(['/', '?']).nth(1).unwrap_or_default()
    }
}

#[derive(Clone, Debug)]
pub enum Answer {
    Status(u16),
    Json(Value),
    Text(u16, String),
    Redirect(&'static str),
    /// The text comes at once, and its end only after this time.
    Slow(Bytes, Duration),
    /// A 200 that comes once the sender of this channel is dropped.
    Held(watch::Receiver<()>),
    Endless,
    Hang,
    HangUp,
}

type Handler = Arc<dyn Fn(&Asked) -> Answer + Send + Sync>;

#[derive(Default)]
struct Shared {
    routes: Mutex<HashMap<String, Handler>>,
    asked: Mutex<Vec<Asked>>,
}

/// A route that was given no answer says 200.
pub struct Members {
    shared: Arc<Shared>,
    addresses: Vec<(String, Ipv4Addr)>,
    servers: Vec<(String, Task)>,
}

impl Members {
    /// Call it before the set is created.
    pub async fn serve(t: &Scenario, set: &str, replicas: usize) -> Self {
        let pods = (0..replicas).map(|ordinal| format!("{set}-{ordinal}"));
        let addresses = pods.map(|pod| (pod.clone(), t.kubelet.fix_address(&pod))).collect();
        Self::serve_at(addresses).await
    }

    /// For pods whose addresses no kubelet has given.
    pub async fn serve_at(addresses: Vec<(String, Ipv4Addr)>) -> Self {
        let mut members = Self { shared: Arc::default(), addresses, servers: Vec::new() };
        members.listen(PORT, None).await;
        members
    }

    pub async fn serve_tls(&mut self, config: rustls::ServerConfig) {
        self.listen(TLS_PORT, Some(Arc::new(config).into())).await;
    }

    async fn listen(&mut self, port: u16, tls: Option<TlsAcceptor>) {
        for (pod, address) in &self.addresses {
            let listener = TcpListener::bind((*address, port)).await.expect("the pod's port is free");
            let server = accept(listener, tls.clone(), pod.clone(), self.shared.clone());
            self.servers.push((pod.clone(), Task::spawn(server)));
        }
    }

    /// This pod refuses connections from now on.
    pub fn close(&mut self, pod: &str) {
        self.servers.retain(|(name, _)| name != pod);
    }

    pub fn on(&self, route: &str, handler: impl Fn(&Asked) -> Answer + Send + Sync + 'static) {
        self.shared.routes.lock().unwrap().insert(route.into(), Arc::new(handler));
    }

    pub fn answer(&self, route: &str, answer: Answer) {
        self.on(route, move |_| answer.clone());
    }

    /// The route keeps its answers back until the result is dropped.
    pub fn hold(&self, route: &str) -> watch::Sender<()> {
        let hold = watch::Sender::new(());
        self.answer(route, Answer::Held(hold.subscribe()));
        hold
    }

    pub fn all_asked(&self) -> Vec<Asked> {
        self.shared.asked.lock().unwrap().clone()
    }

    pub fn asked(&self, route: &str) -> Vec<Asked> {
        self.all_asked().into_iter().filter(|asked| asked.route() == route).collect()
    }

    pub fn pods_asked(&self, route: &str) -> Vec<String> {
        self.asked(route).into_iter().map(|asked| asked.pod).collect()
    }

    pub async fn wait_until_asked(&self, route: &str, times: usize) {
        until(&format!("/{route} to be asked {times} times"), async || self.asked(route).len() >= times).await;
    }

    pub fn forget_requests(&self) {
        self.shared.asked.lock().unwrap().clear();
    }
}

async fn accept(listener: TcpListener, tls: Option<TlsAcceptor>, pod: String, shared: Arc<Shared>) {
    while let Ok((socket, _)) = listener.accept().await {
        let tls = tls.clone();
        let pod = pod.clone();
        let shared = shared.clone();
        tokio::spawn(async move {
            match tls {
                Some(tls) => converse(tls.accept(socket).await?, &pod, &shared).await,
                None => converse(socket, &pod, &shared).await,
            }
        });
    }
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin, pod: &str, shared: &Shared) -> Result<()> {
    let service = service_fn(|request| respond(request, pod, shared));
    Ok(http1::Builder::new().serve_connection(TokioIo::new(stream), service).await?)
}

type Body = UnsyncBoxBody<Bytes, std::convert::Infallible>;

async fn respond(request: Request<Incoming>, pod: &str, shared: &Shared) -> Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let asked = Asked {
        pod: pod.into(),
        method: head.method.to_string(),
        path: head.uri.to_string(),
        headers: head.headers,
        body: String::from_utf8_lossy(&body.collect().await?.to_bytes()).into(),
        at: Timestamp::now(),
    };
    let handler = shared.routes.lock().unwrap().get(asked.route()).cloned();
    let answer = handler.map_or(Answer::Status(200), |handler| handler(&asked));
    shared.asked.lock().unwrap().push(asked);
    let text = |code: u16, text: String| Response::builder().status(code).body(Full::from(text).boxed_unsync());
    Ok(match answer {
        Answer::Status(code) => text(code, String::new()),
        Answer::Json(value) => text(200, value.to_string()),
        Answer::Text(code, body) => text(code, body),
        Answer::Redirect(path) => Response::builder().status(307).header(header::LOCATION, path).body(Body::default()),
        Answer::Slow(text, time) => {
            let end = stream::once(tokio::time::sleep(time)).map(|()| Bytes::new());
            let chunks = stream::iter([text]).chain(end).map(|chunk| Ok(Frame::data(chunk)));
            Response::builder().body(StreamBody::new(chunks).boxed_unsync())
        }
        Answer::Held(mut hold) => {
            _ = hold.changed().await;
            text(200, String::new())
        }
        Answer::Endless => {
            let chunks = stream::repeat_with(|| Ok(Frame::data(Bytes::from_static(&[b' '; 16384]))));
            Response::builder().body(StreamBody::new(chunks).boxed_unsync())
        }
        Answer::Hang => std::future::pending().await,
        Answer::HangUp => bail!("the test asked for no reply"),
    }?)
}
