//! Sends single requests. Each has a timeout, is never retried, and has no body logged.
//!
//! kube's own way to send has no timeout, and logs a body that it can't decode, which may be a Secret. So only its
//! transport is used.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use http::StatusCode;
use http_body_util::BodyExt;
use kube::api::ListParams;
use kube::core::Status;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tracing::debug;

use super::ApiError;
use super::members::Listing;
use super::request::Request;
use super::resource::Address;

pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// A page is held whole while it is decoded, so this bounds memory.
pub const PAGE_SIZE: u32 = 250;
/// For ConfigMaps and Secrets: even their metadata may hold a copy of all their content.
pub const SMALL_PAGE_SIZE: u32 = 20;

/// A client of one API server. Clones share their connections.
#[derive(Clone)]
pub struct Cluster {
    pub(super) client: kube::Client,
    /// How pods are best listed, by namespace.
    listings: Arc<Mutex<HashMap<String, Listing>>>,
}

/// One reply to a list.
#[derive(Deserialize)]
pub(super) struct Page<T> {
    metadata: PageMetadata,
    items: Option<Vec<T>>,
}

#[derive(Deserialize)]
struct PageMetadata {
    r#continue: Option<String>,
}

impl<T> Page<T> {
    /// Moves its items to the end of `all`. Returns the token of the next page, if there is one.
    pub fn append_to(self, all: &mut Vec<T>) -> Option<String> {
        all.extend(self.items.unwrap_or_default());
        self.metadata.r#continue.filter(|token| !token.is_empty())
    }
}

impl Cluster {
    pub(super) fn new(config: kube::Config) -> Result<Self, kube::Error> {
        Ok(Self { client: config.try_into()?, listings: Arc::default() })
    }

    pub(super) fn listings(&self) -> MutexGuard<'_, HashMap<String, Listing>> {
        self.listings.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The namespace of the kubeconfig's context, or of the pod that this runs in.
    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// Reads one object. `None` if it does not exist.
    pub async fn get<T: DeserializeOwned>(&self, address: Address) -> Result<Option<T>, ApiError> {
        self.get_within(address, REQUEST_TIMEOUT).await
    }

    pub(super) async fn get_within<T: DeserializeOwned>(
        &self,
        address: Address,
        timeout: Duration,
    ) -> Result<Option<T>, ApiError> {
        let read = async { self.send(Request::get(address)?, timeout).await };
        match read.await {
            Ok(object) => Ok(Some(object)),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Reads a whole collection, as it was at one moment.
    pub async fn list<T: DeserializeOwned>(&self, address: Address) -> Result<Vec<T>, ApiError> {
        self.all_pages(PAGE_SIZE, |params| Request::list(address.clone(), params)).await
    }

    /// Lists the names in a collection, without the content of its objects.
    pub async fn names(&self, address: Address) -> Result<Vec<String>, ApiError> {
        #[derive(Deserialize)]
        struct Object {
            metadata: Named,
        }
        #[derive(Deserialize)]
        struct Named {
            name: String,
        }
        let request = |params: &ListParams| Request::list_metadata(address.clone(), params);
        let objects: Vec<Object> = self.all_pages(SMALL_PAGE_SIZE, request).await?;
        Ok(objects.into_iter().map(|object| object.metadata.name).collect())
    }

    async fn all_pages<T: DeserializeOwned>(
        &self,
        page_size: u32,
        request: impl Fn(&ListParams) -> Result<Request, ApiError>,
    ) -> Result<Vec<T>, ApiError> {
        let mut items = Vec::new();
        let mut params = ListParams::default().limit(page_size);
        loop {
            let page: Page<T> = self.send(request(&params)?, REQUEST_TIMEOUT).await?;
            params.continue_token = page.append_to(&mut items);
            if params.continue_token.is_none() {
                return Ok(items);
            }
        }
    }

    /// Sends a request once, and decodes the reply. The timeout covers the whole body.
    pub(super) async fn send<T: DeserializeOwned>(&self, request: Request, timeout: Duration) -> Result<T, ApiError> {
        let access = request.access();
        let request = request.into_http(timeout)?.map(Into::into);
        let exchange = async {
            let (head, body) = self.client.send(request).await?.into_parts();
            Ok((head.status, body.collect().await?.to_bytes()))
        };
        let sent = Instant::now();
        let (code, reply) = match tokio::time::timeout(timeout, exchange).await {
            Ok(Ok(answer)) => answer,
            Ok(Err(error)) => return Err(ApiError::from_kube(&error, access)),
            Err(_) => return Err(ApiError::Unreachable(format!("no answer within {} seconds", timeout.as_secs()))),
        };
        debug!(code = code.as_u16(), bytes = reply.len(), took = ?sent.elapsed(), "{access}");
        if !code.is_success() {
            return Err(ApiError::from_status(&status_of(code, &reply), access));
        }
        serde_json::from_slice(&reply).map_err(|error| ApiError::unreadable(&error))
    }
}

/// A proxy in front of the API server may refuse in plain text, and not with a `Status`.
fn status_of(code: StatusCode, reply: &[u8]) -> Status {
    let plain = |_| Status { message: String::from_utf8_lossy(reply).into_owned(), ..Status::default() };
    let status = serde_json::from_slice(reply).unwrap_or_else(plain);
    Status { code: code.as_u16(), ..status }
}
