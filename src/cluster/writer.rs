//! The one place that changes the cluster.

use jiff::Timestamp;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use super::client::{REQUEST_TIMEOUT, Verb};
use super::resource::{self, Address, EVENTS, PODS, POLICIES, Resource, STATEFUL_SETS};
use super::slim::Slim;
use super::{ApiError, Cluster, Fence};
use crate::api::{API_VERSION, FINALIZER, POLICY_KIND, PolicyStatus, Removal, Time};
use crate::model::{PodView, Policy, SetView};
use crate::plan::PodRemoval;
use crate::text::excerpt;

pub const FIELD_MANAGER: &str = "ondelete";

#[derive(Clone)]
pub struct Writer {
    cluster: Cluster,
    pub fence: Fence,
}

/// What the API server does with a field of the status that the installed CRD lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StatusWrite {
    /// It drops the field in silence. A removal waits for this write, so the server is spared a strict second reading.
    Lenient,
    /// It refuses the whole write: see [`ApiError::is_unknown_field`].
    Strict,
    /// It answers as for `Strict`, and stores nothing.
    StrictDryRun,
}

#[derive(Clone, Debug)]
pub struct Event {
    /// An object reference.
    pub about: Value,
    pub warning: bool,
    pub reason: &'static str,
    pub message: String,
}

impl Event {
    pub fn on(
        resource: &Resource,
        namespace: &str,
        name: &str,
        uid: &str,
        reason: &'static str,
        message: String,
    ) -> Self {
        let about = json!({"apiVersion": resource.api_version(), "kind": resource.kind, "namespace": namespace, "name": name, "uid": uid});
        Self { about, warning: false, reason, message }
    }

    pub fn on_policy(policy: &Policy, reason: &'static str, message: String) -> Self {
        Self::on(POLICIES, &policy.namespace, &policy.name, &policy.uid, reason, message)
    }

    pub fn on_set(set: &SetView, reason: &'static str, message: String) -> Self {
        Self::on(resource::of_kind(set.kind), &set.namespace, &set.name, &set.uid, reason, message)
    }

    pub fn on_pod(namespace: &str, pod: &PodView, reason: &'static str, message: String) -> Self {
        Self::on(PODS, namespace, &pod.name, &pod.uid, reason, message)
    }

    /// The namespace of the object that it is about.
    pub fn namespace(&self) -> &str {
        self.about["namespace"].as_str().unwrap_or_default()
    }

    /// The name of the object that it is about.
    pub fn name(&self) -> &str {
        self.about["name"].as_str().unwrap_or_default()
    }

    pub fn warning(self) -> Self {
        Self { warning: true, ..self }
    }
}

impl Writer {
    pub fn new(cluster: Cluster, fence: Fence) -> Self {
        Self { cluster, fence }
    }

    async fn write<T: DeserializeOwned>(&self, verb: Verb, address: Address, body: &Value) -> Result<T, ApiError> {
        let timeout = self.fence.allowance().ok_or(ApiError::NotSent)?.min(REQUEST_TIMEOUT);
        let address = if verb == Verb::Delete { address } else { address.with("fieldManager", FIELD_MANAGER) };
        self.cluster.request(verb, address, Some(body), timeout).await
    }

    /// Fails with a conflict unless `policy` is the stored one, which so proves to have been up to date.
    ///
    /// Gives the policy as it is now stored. After a dry run that is `policy` itself.
    pub async fn store_status(
        &self,
        policy: &Policy,
        status: &PolicyStatus,
        how: StatusWrite,
    ) -> Result<Policy, ApiError> {
        let mut whole = policy.unreadable.as_ref().map(|stored| stored.unread.clone()).unwrap_or_default();
        if let Value::Object(fields) = json!(status) {
            whole.extend(fields);
        }
        let body = json!({
            "apiVersion": API_VERSION,
            "kind": POLICY_KIND,
            "metadata": {"name": policy.name, "uid": policy.uid, "resourceVersion": policy.resource_version},
            "status": whole,
        });
        let address = POLICIES.named(&policy.namespace, &policy.name).sub("status");
        let address = match how {
            StatusWrite::Lenient => address.with("fieldValidation", "Ignore"),
            StatusWrite::Strict => address.with("fieldValidation", "Strict"),
            StatusWrite::StrictDryRun => address.with("fieldValidation", "Strict").with("dryRun", "All"),
        };
        let stored: Value = self.write(Verb::UpdateQuietly, address, &body).await?;
        if how == StatusWrite::StrictDryRun {
            return Ok(policy.clone());
        }
        let version = stored["metadata"]["resourceVersion"]
            .as_str()
            .ok_or_else(|| ApiError::Unreadable("it has no resource version".into()))?;
        Ok(Policy { resource_version: version.to_owned(), status: status.clone(), ..policy.clone() })
    }

    pub async fn set_finalizer(&self, policy: &Policy, held: bool) -> Result<Option<Policy>, ApiError> {
        let others = policy.finalizers.iter().map(String::as_str).filter(|finalizer| *finalizer != FINALIZER);
        let finalizers: Vec<&str> = others.chain(held.then_some(FINALIZER)).collect();
        let patch = json!({"metadata": {"resourceVersion": policy.resource_version, "finalizers": finalizers}});
        let stored: Slim<Policy> =
            self.write(Verb::Patch, POLICIES.named(&policy.namespace, &policy.name), &patch).await?;
        Ok(stored.view)
    }

    pub async fn create(&self, collection: Address, object: &Value) -> Result<(), ApiError> {
        self.write(Verb::Create, collection, object).await.map(|IgnoredAny| ())
    }

    /// With all that it owns.
    pub async fn delete(&self, address: Address) -> Result<(), ApiError> {
        let options = json!({"apiVersion": "v1", "kind": "DeleteOptions", "propagationPolicy": "Background"});
        self.write(Verb::Delete, address, &options).await.map(|IgnoredAny| ())
    }

    /// Rule 8: by UID, and with the pod's own grace period.
    pub async fn remove(&self, namespace: &str, removal: &PodRemoval, dry_run: bool) -> Result<(), ApiError> {
        let pod = &removal.pod;
        let mut options = json!({"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": {"uid": pod.uid}});
        if dry_run {
            options["dryRun"] = json!(["All"]);
        } else if removal.broken && removal.by == Removal::Delete {
            // It may go past the budget only as it was seen: it might have started since.
            options["preconditions"]["resourceVersion"] = json!(pod.resource_version);
        }
        let address = PODS.named(namespace, &pod.name);
        let address = if dry_run { address.with("dryRun", "All") } else { address };
        let _: IgnoredAny = match removal.by {
            Removal::Delete => self.write(Verb::Delete, address, &options).await?,
            Removal::Evict => {
                let metadata = json!({"name": pod.name, "namespace": namespace});
                let body = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, "deleteOptions": options});
                self.write(Verb::Create, address.sub("eviction"), &body).await?
            }
        };
        Ok(())
    }

    /// Rule 1: two fields and nothing else, with the resource version that was read.
    pub async fn correct(&self, set: &SetView) -> Result<(), ApiError> {
        let patch = json!({
            "metadata": {"resourceVersion": set.resource_version},
            "status": {"currentRevision": set.update_revision, "currentReplicas": set.replicas},
        });
        self.patch(STATEFUL_SETS.named(&set.namespace, &set.name).sub("status"), &patch).await
    }

    /// A JSON merge patch.
    pub async fn patch(&self, address: Address, patch: &Value) -> Result<(), ApiError> {
        self.write(Verb::Patch, address, patch).await.map(|IgnoredAny| ())
    }

    /// Merges lists such as `containers` and `env` by name.
    pub async fn patch_strategically(&self, address: Address, patch: &Value) -> Result<(), ApiError> {
        self.write(Verb::StrategicPatch, address, patch).await.map(|IgnoredAny| ())
    }

    pub async fn record(&self, event: &Event) -> Result<(), ApiError> {
        let (now, about) = (Timestamp::now(), &event.about);
        let name = about["name"].as_str().unwrap_or_default();
        let name = name[..name.floor_char_boundary(200)].trim_end_matches(['.', '-']);
        let body = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": format!("{name}.{:x}", now.as_nanosecond())},
            "involvedObject": about,
            "type": if event.warning { "Warning" } else { "Normal" },
            "reason": event.reason,
            "message": excerpt(&event.message, 1024),
            "source": {"component": FIELD_MANAGER},
            "firstTimestamp": Time::rounded(now),
            "lastTimestamp": Time::rounded(now),
            "count": 1,
        });
        self.create(EVENTS.within(about["namespace"].as_str()), &body).await
    }
}
