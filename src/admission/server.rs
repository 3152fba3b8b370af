//! Serves the webhook over TLS. A client that is slow, or sends too much, holds up no other.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::{HeaderValue, Method, Response, StatusCode, header};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::identity::Identity;
use super::judge::Judge;
use super::review::{Entry, Request};

/// For the handshake, for the head of the first request, and for each body.
const PATIENCE: Duration = Duration::from_secs(3);
/// The API server closes an idle connection after 90 seconds. If this side did, a request could be lost with it.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const LARGEST_HEAD: usize = 16 << 10;
/// The API server itself takes no object over 3 MiB.
const LARGEST_BODY: usize = 4 << 20;
/// Only a few bodies above this size are read at one time, which bounds the memory that they take.
const USUAL_BODY: u64 = 64 << 10;
const LARGE_BODIES_AT_ONCE: usize = 4;

/// Why a request is not answered with a review.
#[derive(Debug, thiserror::Error)]
enum Invalid {
    #[error("the body is over the limit of {} MiB", LARGEST_BODY >> 20)]
    TooLarge,
    #[error("the body has not come within {} seconds", PATIENCE.as_secs())]
    TooSlow,
    #[error("the body was cut short")]
    CutShort,
    #[error("the body is no AdmissionReview: see line {}, column {}", .0.line(), .0.column())]
    Malformed(#[from] serde_json::Error),
}

impl Invalid {
    fn code(&self) -> StatusCode {
        match self {
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::TooSlow => StatusCode::REQUEST_TIMEOUT,
            Self::CutShort | Self::Malformed(_) => StatusCode::BAD_REQUEST,
        }
    }
}

struct Server {
    acceptor: TlsAcceptor,
    judge: Judge,
    large_bodies: Semaphore,
}

pub async fn serve(listener: TcpListener, identity: Arc<Identity>, judge: Judge) {
    #[allow(deprecated, reason = "it takes the one provider that is built in, as the Kubernetes client does")]
    let tls = rustls::ServerConfig::builder().with_no_client_auth().with_cert_resolver(identity);
    let server =
        Arc::new(Server { acceptor: Arc::new(tls).into(), judge, large_bodies: Semaphore::new(LARGE_BODIES_AT_ONCE) });
    loop {
        match listener.accept().await {
            Ok((stream, _)) => _ = tokio::spawn(server.clone().converse(stream)),
            // The process has most likely run out of file descriptors.
            Err(_) => sleep(Duration::from_millis(100)).await,
        }
    }
}

impl Server {
    async fn converse(self: Arc<Self>, stream: TcpStream) {
        _ = stream.set_nodelay(true);
        let Ok(Ok(stream)) = timeout(PATIENCE, self.acceptor.accept(stream)).await else { return };
        let has_asked = AtomicBool::new(false);
        let service = service_fn(|request| {
            has_asked.store(true, Ordering::Relaxed);
            let server = self.clone();
            async move { Ok::<_, Infallible>(server.respond(request).await) }
        });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT).max_buf_size(LARGEST_HEAD);
        let mut connection = std::pin::pin!(http.serve_connection(TokioIo::new(stream), service));
        if timeout(PATIENCE, &mut connection).await.is_err() && has_asked.load(Ordering::Relaxed) {
            _ = connection.await;
        }
    }

    async fn respond(&self, request: http::Request<Incoming>) -> Response<String> {
        let name = request.uri().path().trim_start_matches('/');
        let entry = Entry::ALL.into_iter().find(|entry| entry.name() == name);
        let Some(entry) = entry.filter(|_| request.method() == Method::POST) else {
            return refuse(StatusCode::NOT_FOUND, "post an AdmissionReview to /evictions or /deletes");
        };
        match timeout(PATIENCE, self.read(request.into_body())).await.unwrap_or(Err(Invalid::TooSlow)) {
            Ok(review) => {
                let mut response = Response::new(self.judge.answer(entry, &review).await.to_string());
                response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
                response
            }
            Err(invalid) => {
                self.judge.count(entry, "invalid");
                refuse(invalid.code(), &invalid.to_string())
            }
        }
    }

    async fn read(&self, body: Incoming) -> Result<Request, Invalid> {
        let size = body.size_hint();
        if size.lower() > LARGEST_BODY as u64 {
            return Err(Invalid::TooLarge);
        }
        let is_usual = size.upper().is_some_and(|size| size <= USUAL_BODY);
        let _permit = if is_usual { None } else { self.large_bodies.acquire().await.ok() };
        match Limited::new(body, LARGEST_BODY).collect().await {
            Ok(body) => Ok(Request::parse(&body.to_bytes())?),
            Err(error) if error.is::<LengthLimitError>() => Err(Invalid::TooLarge),
            Err(_) => Err(Invalid::CutShort),
        }
    }
}

fn refuse(code: StatusCode, why: &str) -> Response<String> {
    let mut response = Response::new(format!("{why}\n"));
    *response.status_mut() = code;
    response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    response
}
