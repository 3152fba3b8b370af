//! Reads one set's pods live, without having the server decode the rest of a crowded namespace.
//!
//! Before Kubernetes 1.31, or on an old etcd, a list by label decodes every pod of the namespace. Where that proves
//! slow, the list starts at the set's name instead, since a StatefulSet's pods are stored next to each other. The
//! [`Listing`] of a namespace remembers which way works there.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use kube::api::ListParams;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::client::{PAGE_SIZE, Page, REQUEST_TIMEOUT};
use super::request::Request;
use super::resource::PODS;
use super::{ApiError, Cluster};
use crate::api::SetKind;
use crate::model::SetView;

/// What is known of listing pods in a namespace.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Listing {
    /// A list by label has been slow there.
    ByName,
    /// The server would not list by name.
    ByLabelOnly,
}

impl Cluster {
    /// Reads a set's pods as they were at one moment. The result may hold other pods too.
    pub async fn pods_of<T: DeserializeOwned>(&self, set: &SetView, name: fn(&T) -> &str) -> Result<Vec<T>, ApiError> {
        let by_label = || self.list(PODS.within(Some(&set.namespace)).labelled(&set.selector));
        let known = self.listings().get(&set.namespace).copied();
        if set.kind != SetKind::StatefulSet || known == Some(Listing::ByLabelOnly) {
            return by_label().await;
        }
        if known.is_none() {
            let slow = Duration::from_millis(250 + 5 * set.replicas as u64);
            if let Ok(pods) = tokio::time::timeout(slow, by_label()).await {
                return pods;
            }
            self.listings().entry(set.namespace.clone()).or_insert(Listing::ByName);
        }
        match self.pods_by_name(set, name).await {
            Err(error) if matches!(error.code(), Some(400 | 422)) => {
                self.listings().insert(set.namespace.clone(), Listing::ByLabelOnly);
                by_label().await
            }
            pods => pods,
        }
    }

    async fn pods_by_name<T: DeserializeOwned>(&self, set: &SetView, name: fn(&T) -> &str) -> Result<Vec<T>, ApiError> {
        // A digit follows the set's name in the name of each pod, and the colon sorts just after the nine.
        let mut token = token_starting_at(&format!("{}-0", set.name));
        let end = format!("{}-:", set.name);
        // One more than the set has, so that the first page usually shows where the set ends.
        let mut limit = u32::try_from(set.replicas + 1).unwrap_or(PAGE_SIZE).min(PAGE_SIZE);
        let mut pods = Vec::new();
        loop {
            let params = ListParams::default().limit(limit).continue_token(&token);
            let request = Request::list(PODS.within(Some(&set.namespace)), &params)?;
            let page: Page<T> = self.send(request, REQUEST_TIMEOUT).await?;
            let Some(next) = page.append_to(&mut pods) else { return Ok(pods) };
            if pods.last().is_some_and(|last| name(last) >= end.as_str()) {
                return Ok(pods);
            }
            token = next;
            limit = (limit * 2).min(PAGE_SIZE);
        }
    }
}

/// Builds the token that the server itself hands out to continue a list at the latest revision. Its form is not
/// promised, so a server may refuse it.
fn token_starting_at(name: &str) -> String {
    let token = json!({"v": "meta.k8s.io/v1", "rv": -1, "start": name});
    URL_SAFE_NO_PAD.encode(token.to_string())
}
