//! An AdmissionReview: the little that is read of one, and its answer.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::cluster::FIELD_MANAGER;
use crate::plan::admission::Attempt;
use crate::text::excerpt;

/// Who the StatefulSet controller is, with and without credentials for each controller.
pub const CONTROLLERS: [&str; 2] =
    ["system:serviceaccount:kube-system:statefulset-controller", "system:kube-controller-manager"];
/// No pod can have this name. The leader tries to evict it, to see whether the webhook is reached.
pub const PROBE: &str = "ondelete_probe";
pub const PROBE_ANSWER: &str = "the webhook of ondelete is reached";
const LONGEST_MESSAGE: usize = 1200;

/// The two entries of the configuration.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Entry {
    Evictions,
    Deletes,
}

impl Entry {
    pub const ALL: [Self; 2] = [Self::Evictions, Self::Deletes];

    /// It is also the last part of its URL.
    pub fn name(self) -> &'static str {
        match self {
            Self::Evictions => "evictions",
            Self::Deletes => "deletes",
        }
    }
}

#[derive(Debug, Deserialize)]
struct Review {
    request: Request,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    uid: String,
    #[serde(default)]
    pub namespace: String,
    /// Empty when a whole collection is deleted.
    #[serde(default)]
    pub name: String,
    dry_run: Option<bool>,
    user_info: Option<User>,
    object: Option<Eviction>,
    old_object: Option<Pod>,
    options: Option<Options>,
}

#[derive(Debug, Deserialize)]
struct Pod {
    metadata: Option<Metadata>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    owner_references: Option<Vec<IgnoredAny>>,
}

#[derive(Debug, Deserialize)]
struct User {
    username: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Eviction {
    delete_options: Option<Options>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Options {
    dry_run: Option<Vec<String>>,
    field_manager: Option<String>,
    preconditions: Option<Preconditions>,
}

#[derive(Debug, Deserialize)]
struct Preconditions {
    uid: Option<String>,
}

impl Request {
    pub fn parse(body: &[u8]) -> serde_json::Result<Self> {
        serde_json::from_slice(body).map(|Review { request }| request)
    }

    /// Those of the request itself, and those within an Eviction.
    fn all_options(&self) -> impl Iterator<Item = &Options> {
        self.options.iter().chain(self.object.as_ref().and_then(|eviction| eviction.delete_options.as_ref()))
    }

    /// `kubectl drain --dry-run=server` says so only within the Eviction.
    pub fn is_dry_run(&self) -> bool {
        self.dry_run == Some(true)
            || self.all_options().any(|options| options.dry_run.iter().flatten().any(|mode| mode == "All"))
    }

    /// The UID that the pod must have for the request to take effect.
    pub fn pod_uid(&self) -> Option<&str> {
        self.all_options()
            .find_map(|options| options.preconditions.as_ref()?.uid.as_deref())
            .filter(|uid| !uid.is_empty())
    }

    /// `None` for a delete by anyone but the controller. That is the way out, and is never held.
    pub fn attempt(&self, entry: Entry) -> Option<Attempt> {
        let user = self.user_info.as_ref().and_then(|user| user.username.as_deref());
        let manager = self.options.as_ref().and_then(|options| options.field_manager.as_deref());
        match entry {
            Entry::Evictions if manager == Some(FIELD_MANAGER) => Some(Attempt::OwnEviction),
            Entry::Evictions => Some(Attempt::Eviction),
            Entry::Deletes if user.is_none_or(|user| !CONTROLLERS.contains(&user)) => None,
            Entry::Deletes if self.pod_has_no_owner() => Some(Attempt::DeleteOfAnOrphan),
            Entry::Deletes => Some(Attempt::Delete),
        }
    }

    fn pod_has_no_owner(&self) -> bool {
        let metadata = self.old_object.as_ref().and_then(|pod| pod.metadata.as_ref());
        metadata.is_some_and(|metadata| metadata.owner_references.as_ref().is_none_or(Vec::is_empty))
    }

    /// Drainers try again only after a 429, so every refusal is one.
    pub fn answer(&self, refusal: Option<&str>) -> Value {
        let mut response = json!({"uid": self.uid, "allowed": refusal.is_none()});
        if let Some(why) = refusal {
            response["status"] =
                json!({"code": 429, "reason": "TooManyRequests", "message": excerpt(why, LONGEST_MESSAGE)});
        }
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
    }
}
