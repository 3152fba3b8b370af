//! Reads one set's pods live, without having the server decode the rest of a crowded namespace.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::client::{PAGE_SIZE, Page, REQUEST_TIMEOUT, Verb};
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
    /// A consistent read. It may hold other pods too.
    ///
    /// Before Kubernetes 1.31, or on an old etcd, a list by label decodes every pod of the namespace. Where that
    /// proves slow, the list starts at the set's name instead: a StatefulSet's pods are stored next to each other.
    pub async fn pods_of<T: DeserializeOwned>(&self, set: &SetView, name: fn(&T) -> &str) -> Result<Vec<T>, ApiError> {
        let by_label = || self.list(PODS.within(Some(&set.namespace)).with("labelSelector", &set.selector));
        let known = self.listings().get(&set.namespace).copied();
        if set.kind != SetKind::StatefulSet || known == Some(Listing::ByLabelOnly) {
            return by_label().await;
        }
        if known.is_none() {
            let patience = Duration::from_millis(250 + 5 * set.replicas as u64);
            match tokio::time::timeout(patience, by_label()).await {
                Ok(pods) => return pods,
                Err(_) => self.listings().entry(set.namespace.clone()).or_insert(Listing::ByName),
            };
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
        // Its pods' names go on with a digit, and the colon comes after the nine.
        let (first, end) = (format!("{}-0", set.name), format!("{}-:", set.name));
        // The token that the server itself hands out for going on at the latest revision. Its form is not promised,
        // so a server may refuse it.
        let mut token = URL_SAFE_NO_PAD.encode(json!({"v": "meta.k8s.io/v1", "rv": -1, "start": first}).to_string());
        let (mut pods, mut limit): (Vec<T>, usize) = (Vec::new(), (set.replicas + 1).min(PAGE_SIZE));
        loop {
            let address = PODS.within(Some(&set.namespace)).with("limit", limit).with("continue", &token);
            let page: Page<T> = self.request(Verb::List, address, None, REQUEST_TIMEOUT).await?;
            pods.extend(page.items.into_iter().flatten());
            let past_the_set = pods.last().is_some_and(|last| name(last) >= end.as_str());
            match page.metadata.r#continue.filter(|next| !next.is_empty() && !past_the_set) {
                Some(next) => (token, limit) = (next, (limit * 2).min(PAGE_SIZE)),
                None => return Ok(pods),
            }
        }
    }
}
