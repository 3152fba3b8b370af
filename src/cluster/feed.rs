//! The two requests that fill a store: a page of a list, and a watch from a resource version.
//!
//! kube's watcher hides `Retry-After`, and does not list again when a watch is refused with a 410.

use std::time::Duration;

use futures::stream::BoxStream;
use futures::{AsyncBufReadExt, StreamExt, TryStreamExt};
use http_body_util::BodyExt;
use kube::api::{ListParams, WatchEvent, WatchParams};
use serde::de::DeserializeOwned;

use super::client::{Page, no_answer, refusal};
use super::request::Request;
use super::resource::Address;
use super::slim::{Slim, View};
use super::{ApiError, Cluster, root_cause};

/// A little more than the server itself allows a request.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(75);
/// The server ends a watch after 290 seconds. One that is silent for longer has lost its connection.
pub const LONGEST_WATCH: Duration = Duration::from_secs(295);

pub type Events<T> = BoxStream<'static, Result<WatchEvent<T>, ApiError>>;

fn address<T: View>(scope: Option<&str>) -> Address {
    let all = T::RESOURCE.within(scope);
    if T::LABELS.is_empty() { all } else { all.labelled(T::LABELS) }
}

impl Cluster {
    pub(super) async fn page<T: View>(
        &self,
        scope: Option<&str>,
        continue_token: Option<String>,
    ) -> Result<Page<Slim<T>>, ApiError> {
        let params = ListParams { continue_token, ..ListParams::default().limit(T::PAGE_SIZE) };
        let list = if T::METADATA_ONLY { Request::list_metadata } else { Request::list };
        self.send(list(address::<T>(scope), &params)?, ANSWER_TIMEOUT).await
    }

    /// Opens a watch of what has happened since `version`.
    pub(super) async fn events<T: View>(
        &self,
        scope: Option<&str>,
        version: &str,
    ) -> Result<Events<Slim<T>>, ApiError> {
        self.watch(address::<T>(scope), version, T::METADATA_ONLY).await
    }

    pub(super) async fn watch<T: DeserializeOwned>(
        &self,
        address: Address,
        version: &str,
        metadata_only: bool,
    ) -> Result<Events<T>, ApiError> {
        let request = Request::watch(address, &WatchParams::default(), version)?;
        let request = if metadata_only { request.metadata_only() } else { request };
        let access = request.access();
        let request = request.into_http(LONGEST_WATCH)?.map(Into::into);
        let open = async {
            let failed = |error| ApiError::from_kube(&error, access.clone());
            let (head, body) = self.client.send(request).await.map_err(failed)?.into_parts();
            if !head.status.is_success() {
                let reply = body.collect().await.map_err(failed)?.to_bytes();
                return Err(refusal(&head, &reply, access.clone()));
            }
            Ok(body)
        };
        let body = tokio::time::timeout(ANSWER_TIMEOUT, open).await.map_err(|_| no_answer(ANSWER_TIMEOUT))??;
        let lines = body.into_data_stream().map_err(std::io::Error::other).into_async_read().lines();
        Ok(lines.map(|line| decode(&line.map_err(|error| ApiError::Unreachable(root_cause(&error)))?)).boxed())
    }
}

fn decode<T: DeserializeOwned>(line: &str) -> Result<WatchEvent<T>, ApiError> {
    serde_json::from_str(line).map_err(|error| match error.is_eof() {
        true => ApiError::Unreachable("a watch ended within an event".into()),
        false => ApiError::unreadable(&error),
    })
}
