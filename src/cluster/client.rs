//! Single requests: each has a timeout, is never retried, and has no body logged.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use http::{Method, Request, header};
use http_body_util::BodyExt;
use kube::core::Status;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tracing::debug;

use super::ApiError;
use super::members::Listing;
use super::resource::Address;

pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// A page is held whole while it is decoded, so this bounds memory.
pub const PAGE_SIZE: usize = 250;
/// For ConfigMaps and Secrets: even their metadata may hold a copy of all their content.
pub const SMALL_PAGE_SIZE: u32 = 20;

#[derive(Clone)]
pub struct Cluster {
    pub(super) client: kube::Client,
    /// By namespace.
    listings: Arc<Mutex<HashMap<String, Listing>>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verb {
    Get,
    List,
    ListMetadata,
    Create,
    Update,
    /// Answered with the metadata alone.
    UpdateQuietly,
    Patch,
    StrategicPatch,
    Delete,
}

#[derive(Deserialize)]
pub(super) struct Page<T> {
    pub metadata: Cursor,
    pub items: Option<Vec<T>>,
}

#[derive(Deserialize)]
pub(super) struct Cursor {
    pub r#continue: Option<String>,
}

impl Cluster {
    pub(super) fn new(config: kube::Config) -> Result<Self, kube::Error> {
        Ok(Self { client: config.try_into()?, listings: Arc::default() })
    }

    pub(super) fn listings(&self) -> MutexGuard<'_, HashMap<String, Listing>> {
        self.listings.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// That of the kubeconfig's context, or of the pod.
    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    pub async fn get<T: DeserializeOwned>(&self, address: Address) -> Result<Option<T>, ApiError> {
        match self.request(Verb::Get, address, None, REQUEST_TIMEOUT).await {
            Err(error) if error.is_not_found() => Ok(None),
            reply => reply.map(Some),
        }
    }

    /// A consistent read of the whole collection.
    pub async fn list<T: DeserializeOwned>(&self, address: Address) -> Result<Vec<T>, ApiError> {
        self.pages(Verb::List, address.with("limit", PAGE_SIZE)).await
    }

    pub async fn names(&self, address: Address) -> Result<Vec<String>, ApiError> {
        #[derive(Deserialize)]
        struct Object {
            metadata: Named,
        }
        #[derive(Deserialize)]
        struct Named {
            name: String,
        }
        let objects: Vec<Object> = self.pages(Verb::ListMetadata, address.with("limit", SMALL_PAGE_SIZE)).await?;
        Ok(objects.into_iter().map(|object| object.metadata.name).collect())
    }

    async fn pages<T: DeserializeOwned>(&self, verb: Verb, first: Address) -> Result<Vec<T>, ApiError> {
        let (mut items, mut next) = (Vec::new(), Some(first.clone()));
        while let Some(address) = next {
            let page: Page<T> = self.request(verb, address, None, REQUEST_TIMEOUT).await?;
            items.extend(page.items.into_iter().flatten());
            next = page
                .metadata
                .r#continue
                .filter(|token| !token.is_empty())
                .map(|token| first.clone().with("continue", token));
        }
        Ok(items)
    }

    pub(super) async fn request<T: DeserializeOwned>(
        &self,
        verb: Verb,
        address: Address,
        body: Option<&Value>,
        timeout: Duration,
    ) -> Result<T, ApiError> {
        const JSON: &str = "application/json";
        let (method, right, content_type, accept) = match verb {
            Verb::Get => (Method::GET, "get", JSON, JSON),
            Verb::List => (Method::GET, "list", JSON, JSON),
            Verb::ListMetadata => {
                (Method::GET, "list", JSON, "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1")
            }
            Verb::Create => (Method::POST, "create", JSON, JSON),
            Verb::Update => (Method::PUT, "update", JSON, JSON),
            Verb::UpdateQuietly => {
                (Method::PUT, "update", JSON, "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1")
            }
            Verb::Patch => (Method::PATCH, "patch", "application/merge-patch+json", JSON),
            Verb::StrategicPatch => (Method::PATCH, "patch", "application/strategic-merge-patch+json", JSON),
            Verb::Delete => (Method::DELETE, "delete", JSON, JSON),
        };
        let access = || address.access(right);
        // The server is told too, so that it does not go on with a request that we have given up.
        let uri = address.clone().with("timeout", format!("{}ms", timeout.as_millis())).uri();
        let request = Request::builder()
            .method(method)
            .uri(uri)
            .header(header::CONTENT_TYPE, content_type)
            .header(header::ACCEPT, accept)
            .body(body.map(|body| body.to_string().into_bytes()).unwrap_or_default().into())
            .map_err(|error| ApiError::Unreachable(error.to_string()))?;
        let exchange = async {
            let (head, body) = self.client.send(request).await?.into_parts();
            Ok((head.status, body.collect().await?.to_bytes()))
        };
        let sent = Instant::now();
        let (code, reply) = tokio::time::timeout(timeout, exchange)
            .await
            .map_err(|_| ApiError::Unreachable(format!("no answer within {} seconds", timeout.as_secs())))?
            .map_err(|error| ApiError::from_kube(&error, access()))?;
        debug!(code = code.as_u16(), bytes = reply.len(), took = ?sent.elapsed(), "{}", access());
        if code.is_success() {
            return serde_json::from_slice(&reply).map_err(|error| ApiError::unreadable(&error));
        }
        let plain = || Status { message: String::from_utf8_lossy(&reply).into_owned(), ..Status::default() };
        let status = Status { code: code.as_u16(), ..serde_json::from_slice(&reply).unwrap_or_else(|_| plain()) };
        Err(ApiError::from_status(&status, access()))
    }
}
