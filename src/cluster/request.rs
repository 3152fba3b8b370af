//! Turns an [`Address`] and a verb into a [`Request`], which the `Cluster` then sends.
//!
//! kube builds the URL, the method and the headers. What it has no parameter for is added to the query here.

use std::time::Duration;

use http::{HeaderValue, header};
use kube::api::{
    ApiResource, DeleteParams, DynamicObject, GetParams, ListParams, Patch, PatchParams, PostParams, WatchParams,
};
use kube::core::request::Error as BuildError;
use kube::core::{GroupVersionKind, Resource as _};
use serde::Serialize;
use serde_json::Value;

use super::ApiError;
use super::resource::Address;
use crate::text::escape_for_url;

const JSON: &str = "application/json";
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";

type Http = http::Request<Vec<u8>>;

/// A request that has not been sent yet.
pub(super) struct Request {
    http: Http,
    address: Address,
    /// As RBAC names it.
    verb: &'static str,
}

impl Request {
    pub fn get(address: Address) -> Result<Self, ApiError> {
        let http = collection(&address)?.get(name(&address), &GetParams::default());
        Self::new("get", address, http)
    }

    pub fn get_metadata(address: Address) -> Result<Self, ApiError> {
        Ok(Self::get(address)?.metadata_only())
    }

    pub fn list(address: Address, params: &ListParams) -> Result<Self, ApiError> {
        let http = collection(&address)?.list(params);
        Self::new("list", address, http)
    }

    pub fn list_metadata(address: Address, params: &ListParams) -> Result<Self, ApiError> {
        let http = collection(&address)?.list_metadata(params);
        Self::new("list", address, http)
    }

    pub fn watch(address: Address, params: &WatchParams, version: &str) -> Result<Self, ApiError> {
        let http = collection(&address)?.watch(params, version);
        let mut request = Self::new("watch", address, http)?;
        // The server may compress each event by itself, and the client would unpack only the first.
        request.http.headers_mut().insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        Ok(request)
    }

    /// Posts to a collection, or to a subresource of one object.
    pub fn create(address: Address, params: &PostParams, object: &impl Serialize) -> Result<Self, ApiError> {
        let collection = collection(&address)?;
        let body = encode(object)?;
        let http = match address.subresource {
            Some(subresource) => collection.create_subresource(subresource, name(&address), params, body),
            None => collection.create(params, body),
        };
        Self::new("create", address, http)
    }

    pub fn update(address: Address, params: &PostParams, object: &impl Serialize) -> Result<Self, ApiError> {
        let collection = collection(&address)?;
        let body = encode(object)?;
        let http = match address.subresource {
            Some(subresource) => collection.replace_subresource(subresource, name(&address), params, body),
            None => collection.replace(name(&address), params, body),
        };
        Self::new("update", address, http)
    }

    pub fn patch(address: Address, params: &PatchParams, patch: &Patch<&Value>) -> Result<Self, ApiError> {
        let collection = collection(&address)?;
        let http = match address.subresource {
            Some(subresource) => collection.patch_subresource(subresource, name(&address), params, patch),
            None => collection.patch(name(&address), params, patch),
        };
        Self::new("patch", address, http)
    }

    pub fn delete(address: Address, params: &DeleteParams) -> Result<Self, ApiError> {
        let http = collection(&address)?.delete(name(&address), params);
        Self::new("delete", address, http)
    }

    fn new(verb: &'static str, address: Address, http: Result<Http, BuildError>) -> Result<Self, ApiError> {
        let mut http = http.map_err(|error| match error {
            BuildError::Validation(why) => cannot_exist(why),
            error => not_built(error),
        })?;
        http.headers_mut().entry(header::ACCEPT).or_insert(HeaderValue::from_static(JSON));
        Ok(Self { http, address, verb })
    }

    /// Asks the server to answer with the metadata alone.
    pub fn metadata_only(mut self) -> Self {
        self.http.headers_mut().insert(header::ACCEPT, HeaderValue::from_static(METADATA_ONLY));
        self
    }

    /// The right that it needs.
    pub fn access(&self) -> String {
        self.address.access(self.verb)
    }

    /// What it has in common with a repeat of itself.
    pub fn identity(&self) -> String {
        format!("{} {} {:?}", self.verb, self.http.uri().path(), self.address.query)
    }

    /// The server is told of the timeout, so that it does not go on with a request that we have given up.
    pub fn into_http(mut self, timeout: Duration) -> Result<Http, ApiError> {
        let address = self.address.with("timeout", format!("{}ms", timeout.as_millis()));
        let ours = address.query.iter().map(|(parameter, value)| format!("{parameter}={}", escape_for_url(value)));
        let kubes = self.http.uri().query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty());
        let pairs: Vec<String> = kubes.map(str::to_owned).chain(ours).collect();
        let uri = format!("{}?{}", self.http.uri().path(), pairs.join("&"));
        *self.http.uri_mut() = uri.parse().map_err(not_built)?;
        Ok(self.http)
    }
}

fn collection(address: &Address) -> Result<kube::core::Request, ApiError> {
    let namespace = address.namespace.as_deref();
    // kube refuses these as the name of an object, but lets them into the path as a namespace.
    if let Some(dots @ ("." | "..")) = namespace {
        return Err(cannot_exist(format!("A namespace may not be '{dots}'")));
    }
    let kind = GroupVersionKind::gvk(address.resource.group, address.resource.version, address.resource.kind);
    let resource = ApiResource::from_gvk_with_plural(&kind, address.resource.plural);
    Ok(kube::core::Request::new(DynamicObject::url_path(&resource, namespace)))
}

fn name(address: &Address) -> &str {
    address.name.as_deref().unwrap_or_default()
}

fn encode(object: &impl Serialize) -> Result<Vec<u8>, ApiError> {
    serde_json::to_vec(object).map_err(not_built)
}

/// A pod template may refer to a name that no object can have. To a caller that object is simply missing.
fn cannot_exist(message: String) -> ApiError {
    ApiError::Refused { code: 404, message, by_budget: false, retry_after: None }
}

fn not_built(error: impl ToString) -> ApiError {
    ApiError::Unreachable(error.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::resource::{NODES, PODS, POLICIES};

    fn line(request: Result<Request, ApiError>) -> String {
        let http = request.unwrap().into_http(Duration::from_secs(2)).unwrap();
        format!("{} {}", http.method(), http.uri())
    }

    #[test]
    fn names_and_values_stay_text() {
        let address = PODS.named("a/b", "b?c").sub("eviction").with("labelSelector", "a=b&c");
        assert_eq!(
            line(Request::create(address, &PostParams::default(), &())),
            "POST /api/v1/namespaces/a%2Fb/pods/b%3Fc/eviction?labelSelector=a%3Db%26c&timeout=2000ms"
        );
    }

    #[test]
    fn a_name_that_could_change_the_path_is_missing_without_a_request() {
        for (namespace, name) in [("..", "db"), (".", "db"), ("apps", ".."), ("apps", "a/b?c"), ("apps", "")] {
            let error = Request::get(PODS.named(namespace, name)).err().expect("it is refused");
            assert!(error.is_not_found(), "{namespace}/{name}: {error}");
        }
    }

    #[test]
    fn kubes_parameters_and_ours_share_the_query() {
        let list = Request::list(NODES.within(None).labelled("a in (b)"), &ListParams::default().limit(5));
        assert_eq!(line(list), "GET /api/v1/nodes?limit=5&labelSelector=a%20in%20%28b%29&timeout=2000ms");

        let status = POLICIES.named("apps", "db").sub("status").with("fieldValidation", "Strict");
        let dry_run = PostParams { dry_run: true, field_manager: None };
        assert_eq!(
            line(Request::update(status, &dry_run, &())),
            "PUT /apis/ondelete.dev/v1/namespaces/apps/rolloutpolicies/db/status\
             ?dryRun=All&fieldValidation=Strict&timeout=2000ms"
        );
    }
}
