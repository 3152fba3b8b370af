//! Sends single requests. Each has a timeout, and has no body logged. Only a read is ever sent again, after the short
//! wait that the server has asked for.
//!
//! kube's own way to send has no timeout, and logs a body that it can't decode, which may be a Secret. So only its
//! transport is used.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::StatusCode;
use http::response::Parts;
use http_body_util::BodyExt;
use jiff::Timestamp;
use kube::api::ListParams;
use kube::core::{PartialObjectMeta, Status};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tracing::debug;

use super::ApiError;
use super::request::Request;
use super::resource::Address;
use super::throttle::{Holds, retry_after};

pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a read waits for a server that throttles. Whoever waits longer should give up its place meanwhile.
const READ_PATIENCE: Duration = Duration::from_secs(3);
/// A page is held whole while it is decoded, so this bounds memory.
const PAGE_SIZE: u32 = 250;
/// For ConfigMaps and Secrets: even their metadata may hold a copy of all their content.
pub const SMALL_PAGE_SIZE: u32 = 20;

/// A client of one API server. Clones share their connections.
#[derive(Clone)]
pub struct Cluster {
    pub(super) client: kube::Client,
    holds: Arc<Holds>,
}

/// One reply to a list.
#[derive(Deserialize)]
pub(super) struct Page<T> {
    metadata: PageMetadata,
    items: Option<Vec<T>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PageMetadata {
    resource_version: Option<String>,
    r#continue: Option<String>,
}

impl<T> Page<T> {
    /// The moment that the list shows, from which a watch can go on.
    pub fn version(&self) -> Option<String> {
        self.metadata.resource_version.clone().filter(|version| !version.is_empty())
    }

    /// Moves its items to the end of `all`. Returns the token of the next page, if there is one.
    pub fn append_to(self, all: &mut Vec<T>) -> Option<String> {
        all.extend(self.items.unwrap_or_default());
        self.metadata.r#continue.filter(|token| !token.is_empty())
    }
}

impl Cluster {
    pub(super) fn new(config: kube::Config) -> Result<Self, kube::Error> {
        Ok(Self { client: config.try_into()?, holds: Arc::default() })
    }

    /// The namespace of the kubeconfig's context, or of the pod that this runs in.
    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// Reads one object. `None` if it does not exist.
    pub async fn get<T: DeserializeOwned>(&self, address: Address) -> Result<Option<T>, ApiError> {
        or_missing(self.read(|| Request::get(address.clone())).await)
    }

    /// The resource version of one object, without its content. `None` if it does not exist.
    pub async fn version(&self, address: Address) -> Result<Option<String>, ApiError> {
        let read = self.read::<PartialObjectMeta<()>>(|| Request::get_metadata(address.clone())).await;
        Ok(or_missing(read)?.and_then(|object| object.metadata.resource_version))
    }

    /// Reads a whole collection, as it was at one moment.
    pub async fn list<T: DeserializeOwned>(&self, address: Address) -> Result<Vec<T>, ApiError> {
        self.list_in_pages_of(PAGE_SIZE, address).await
    }

    pub(super) async fn list_in_pages_of<T: DeserializeOwned>(
        &self,
        page_size: u32,
        address: Address,
    ) -> Result<Vec<T>, ApiError> {
        self.all_pages(page_size, |params| Request::list(address.clone(), params)).await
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
            let page: Page<T> = self.read(|| request(&params)).await?;
            params.continue_token = page.append_to(&mut items);
            if params.continue_token.is_none() {
                return Ok(items);
            }
        }
    }

    async fn read<T: DeserializeOwned>(&self, request: impl Fn() -> Result<Request, ApiError>) -> Result<T, ApiError> {
        let give_up_at = Instant::now() + READ_PATIENCE;
        loop {
            let error = match self.send(request()?, REQUEST_TIMEOUT).await {
                Ok(read) => return Ok(read),
                Err(error) => error,
            };
            match error.retry_after() {
                Some(wait) if Instant::now() + wait < give_up_at => tokio::time::sleep(wait).await,
                _ => return Err(error),
            }
        }
    }

    /// Sends a request once, unless the server has asked not to see it yet.
    pub(super) async fn send<T: DeserializeOwned>(&self, request: Request, timeout: Duration) -> Result<T, ApiError> {
        let identity = request.identity();
        self.holds.check(&identity)?;
        self.send_now(request, timeout).await.inspect_err(|error| self.holds.note(identity, error))
    }

    /// Sends a request once, and decodes the reply. The timeout covers the whole body.
    pub(super) async fn send_now<T: DeserializeOwned>(
        &self,
        request: Request,
        timeout: Duration,
    ) -> Result<T, ApiError> {
        let access = request.access();
        let request = request.into_http(timeout)?.map(Into::into);
        let exchange = async {
            let (head, body) = self.client.send(request).await?.into_parts();
            Ok((head, body.collect().await?.to_bytes()))
        };
        let sent = Instant::now();
        let (head, reply) = match tokio::time::timeout(timeout, exchange).await {
            Ok(Ok(answer)) => answer,
            Ok(Err(error)) => return Err(ApiError::from_kube(&error, access)),
            Err(_) => return Err(no_answer(timeout)),
        };
        debug!(code = head.status.as_u16(), bytes = reply.len(), took = ?sent.elapsed(), "{access}");
        if !head.status.is_success() {
            return Err(refusal(&head, &reply, access));
        }
        serde_json::from_slice(&reply).map_err(|error| ApiError::unreadable(&error))
    }
}

/// Gives None for an object that does not exist.
pub(super) fn or_missing<T>(read: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match read {
        Ok(object) => Ok(Some(object)),
        Err(error) if error.is_not_found() => Ok(None),
        Err(error) => Err(error),
    }
}

pub(super) fn no_answer(timeout: Duration) -> ApiError {
    ApiError::Unreachable(format!("no answer within {} seconds", timeout.as_secs()))
}

pub(super) fn refusal(head: &Parts, reply: &[u8], access: String) -> ApiError {
    let wait = retry_after(&head.headers, Timestamp::now());
    ApiError::from_status(&status_of(head.status, reply), access).with_retry_after(wait)
}

/// A proxy in front of the API server may refuse in plain text, and not with a `Status`.
fn status_of(code: StatusCode, reply: &[u8]) -> Status {
    let plain = |_| Status { message: String::from_utf8_lossy(reply).into_owned(), ..Status::default() };
    let status = serde_json::from_slice(reply).unwrap_or_else(plain);
    Status { code: code.as_u16(), ..status }
}
