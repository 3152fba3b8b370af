//! Serves `/metrics`, `/healthz` and `/readyz`.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderValue, Response, StatusCode, header};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tracing::warn;

use super::Metrics;
use super::gauges::CacheCollector;
use crate::cluster::watch::Watched;

const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
/// These two keep a client that never finishes its request from holding on to memory.
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
const LARGEST_REQUEST: usize = 16 * 1024;

/// Answers scrapes and probes for as long as the process runs.
pub async fn serve(listener: TcpListener, metrics: Arc<Metrics>, watched: Arc<Watched>) {
    if let Err(error) = CacheCollector::new(watched.clone()).and_then(|collector| metrics.register(collector)) {
        warn!("the metrics about sets and policies are left out: {error}");
    }
    let mut server = http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT).max_buf_size(LARGEST_REQUEST);
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // The process has most likely run out of file descriptors.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let metrics = metrics.clone();
        let watched = watched.clone();
        let service = service_fn(move |request| {
            let response = answer(request.uri().path(), &metrics, &watched);
            std::future::ready(Ok::<_, Infallible>(response))
        });
        tokio::spawn(server.serve_connection(TokioIo::new(stream), service));
    }
}

fn scrape(metrics: &Metrics, watched: &Watched) -> prometheus::Result<String> {
    metrics.scraped.notify_one();
    metrics.forget_deleted_policies(&watched.cache());
    metrics.render()
}

fn answer(path: &str, metrics: &Metrics, watched: &Watched) -> Response<String> {
    let (code, body) = match path {
        "/healthz" => (StatusCode::OK, "ok\n".into()),
        "/readyz" if watched.cache().filled() => (StatusCode::OK, "ok\n".into()),
        "/readyz" => (StatusCode::SERVICE_UNAVAILABLE, "the caches are not filled yet; the log says why\n".into()),
        "/metrics" => match scrape(metrics, watched) {
            Ok(text) => (StatusCode::OK, text),
            Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n")),
        },
        _ => (StatusCode::NOT_FOUND, "try /metrics, /healthz or /readyz\n".into()),
    };
    let mut response = Response::new(body);
    *response.status_mut() = code;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(CONTENT_TYPE));
    response
}
