//! The one place that changes the cluster. The [`Writer`] sends nothing unless its [`Fence`] allows it.

use k8s_openapi::api::policy::v1::Eviction;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{self as meta, DeleteOptions, ObjectMeta};
use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use super::client::REQUEST_TIMEOUT;
use super::request::Request;
use super::resource::{Address, EVENTS, LIMITS, PODS, POLICIES, STATEFUL_SETS};
use super::slim::Slim;
use super::{ApiError, Cluster, Event, Fence};
use crate::api::{API_VERSION, FINALIZER, LimitStatus, POLICY_KIND, PolicyStatus, Removal, SKIP_ANNOTATION};
use crate::model::{DrainRequest, Limit, PodView, Policy, SetView};
use crate::plan::PodRemoval;

/// The name that our writes have in `managedFields`.
pub const FIELD_MANAGER: &str = "ondelete";

/// A client that may write.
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

impl Writer {
    pub fn new(cluster: Cluster, fence: Fence) -> Self {
        Self { cluster, fence }
    }

    /// The timeout ends with the Lease at the latest, so that no write lands while another process leads.
    async fn send<T: DeserializeOwned>(&self, request: Request) -> Result<T, ApiError> {
        let allowance = self.fence.allowance().ok_or(ApiError::NotSent)?;
        self.cluster.send(request, allowance.min(REQUEST_TIMEOUT)).await
    }

    async fn send_ignoring_reply(&self, request: Request) -> Result<(), ApiError> {
        self.send::<IgnoredAny>(request).await?;
        Ok(())
    }

    /// Replaces a policy's status. Returns the policy as it is now stored, which after a dry run is `policy` itself.
    ///
    /// `[status-before-action]` This fails with a conflict unless `policy` is the stored one. So a write that lands
    /// proves that the plan was made from the latest policy.
    pub async fn store_status(
        &self,
        policy: &Policy,
        status: &PolicyStatus,
        how: StatusWrite,
    ) -> Result<Policy, ApiError> {
        let dry_run = how == StatusWrite::StrictDryRun;
        let validation = if how == StatusWrite::Lenient { "Ignore" } else { "Strict" };
        let address = POLICIES.named(&policy.namespace, &policy.name).sub("status").with("fieldValidation", validation);
        let request = Request::update(address, &post_params(dry_run), &with_status(policy, status))?;
        let stored: Value = self.send(request.metadata_only()).await?;
        if dry_run {
            return Ok(policy.clone());
        }
        let Some(version) = stored["metadata"]["resourceVersion"].as_str() else {
            return Err(ApiError::Unreadable("it has no resource version".into()));
        };
        Ok(Policy { resource_version: version.to_owned(), status: status.clone(), ..policy.clone() })
    }

    /// Fails with a conflict unless `limit` is the stored one, so two installations never give the same place.
    pub async fn store_limit_status(&self, limit: &Limit, status: &LimitStatus) -> Result<(), ApiError> {
        let mut patch = json!({"metadata": {"resourceVersion": limit.resource_version}, "status": status});
        if let Some(fields) = patch["status"].as_object_mut().filter(|_| limit.status_is_unreadable) {
            fields.remove("holders");
            fields.remove("waiters");
        }
        self.patch(LIMITS.cluster_wide(&limit.name).sub("status"), &patch).await
    }

    /// Adds or removes our finalizer, and leaves those of others. Returns the policy as it is now stored.
    pub async fn set_finalizer(&self, policy: &Policy, held: bool) -> Result<Option<Policy>, ApiError> {
        let mut finalizers = policy.finalizers.clone();
        finalizers.retain(|finalizer| finalizer != FINALIZER);
        if held {
            finalizers.push(FINALIZER.to_owned());
        }
        self.patch_metadata(policy, json!({"finalizers": finalizers})).await
    }

    /// Replaces the entries of the skip annotation. Returns the policy as it is now stored.
    pub async fn set_skips(&self, policy: &Policy, skips: &[String]) -> Result<Option<Policy>, ApiError> {
        let value = (!skips.is_empty()).then(|| skips.join(","));
        self.patch_metadata(policy, json!({"annotations": {SKIP_ANNOTATION: value}})).await
    }

    /// Removes the annotations of these requests. Returns the policy as it is now stored.
    pub async fn forget_drains(&self, policy: &Policy, drains: &[DrainRequest]) -> Result<Option<Policy>, ApiError> {
        let annotations: Value = drains.iter().map(|drain| (drain.key(), Value::Null)).collect();
        self.patch_metadata(policy, json!({"annotations": annotations})).await
    }

    /// Fails with a conflict unless `policy` is the stored one.
    async fn patch_metadata(&self, policy: &Policy, mut metadata: Value) -> Result<Option<Policy>, ApiError> {
        metadata["resourceVersion"] = json!(policy.resource_version);
        let patch = json!({"metadata": metadata});
        let address = POLICIES.named(&policy.namespace, &policy.name);
        let request = Request::patch(address, &patch_params(), &Patch::Merge(&patch))?;
        let stored: Slim<Policy> = self.send(request).await?;
        Ok(stored.view)
    }

    pub async fn create(&self, collection: Address, object: &impl Serialize) -> Result<(), ApiError> {
        self.send_ignoring_reply(Request::create(collection, &post_params(false), object)?).await
    }

    /// Deletes an object, and all that it owns.
    pub async fn delete(&self, address: Address) -> Result<(), ApiError> {
        self.send_ignoring_reply(Request::delete(address, &DeleteParams::foreground())?).await
    }

    /// Deletes an object that owns nothing, without the wait for the garbage collector.
    pub async fn delete_at_once(&self, address: Address) -> Result<(), ApiError> {
        self.send_ignoring_reply(Request::delete(address, &DeleteParams::background())?).await
    }

    /// Evicts or deletes a pod.
    ///
    /// `[remove-by-uid]` The request names the pod's UID, so it can't hit a replacement. It leaves the pod its own
    /// grace period.
    pub async fn remove(&self, namespace: &str, removal: &PodRemoval, dry_run: bool) -> Result<(), ApiError> {
        let pod = &removal.pod;
        let address = PODS.named(namespace, &pod.name);
        let request = match removal.by {
            Removal::Evict => {
                Request::create(address.sub("eviction"), &post_params(dry_run), &eviction(namespace, pod, dry_run))?
            }
            Removal::Delete => {
                // [within-budget] A broken pod may go past the budget only as it was seen: it may have started since.
                let as_seen = removal.broken && !dry_run;
                let preconditions = Preconditions {
                    uid: Some(pod.uid.clone()),
                    resource_version: as_seen.then(|| pod.resource_version.clone()),
                };
                let params = DeleteParams { dry_run, preconditions: Some(preconditions), ..DeleteParams::default() };
                // kube marks a dry run in the body alone. An audit log without bodies would show a real deletion.
                let address = if dry_run { address.with("dryRun", "All") } else { address };
                Request::delete(address, &params)?
            }
        };
        self.send_ignoring_reply(request).await
    }

    /// Marks a StatefulSet's update revision as its current one.
    ///
    /// `[correct-only-when-verified]` This writes two fields and nothing else, and only to the version that was read.
    pub async fn correct(&self, set: &SetView) -> Result<(), ApiError> {
        let patch = json!({
            "metadata": {"resourceVersion": set.resource_version},
            "status": {"currentRevision": set.update_revision, "currentReplicas": set.replicas},
        });
        self.patch(STATEFUL_SETS.named(&set.namespace, &set.name).sub("status"), &patch).await
    }

    /// Sends a dry run of an eviction, for a pod that need not exist.
    pub async fn dry_run_eviction(&self, namespace: &str, name: &str) -> Result<(), ApiError> {
        let pod = PodView { name: name.to_owned(), ..PodView::default() };
        let address = PODS.named(namespace, name).sub("eviction");
        self.send_ignoring_reply(Request::create(address, &post_params(true), &eviction(namespace, &pod, true))?).await
    }

    /// Applies our fields of an object on the server's side, and leaves those of others. Returns it as it is stored.
    pub async fn apply<T: DeserializeOwned>(&self, address: Address, object: &Value) -> Result<T, ApiError> {
        self.apply_as(FIELD_MANAGER, address, object).await
    }

    /// The same under another name, whose fields can be given up by themselves.
    pub async fn apply_as<T: DeserializeOwned>(
        &self,
        manager: &str,
        address: Address,
        object: &Value,
    ) -> Result<T, ApiError> {
        self.send(Request::patch(address, &PatchParams::apply(manager).force(), &Patch::Apply(object))?).await
    }

    /// Applies a JSON merge patch.
    pub async fn patch(&self, address: Address, patch: &Value) -> Result<(), ApiError> {
        self.send_ignoring_reply(Request::patch(address, &patch_params(), &Patch::Merge(patch))?).await
    }

    /// Applies a JSON merge patch. Returns the object as it is stored.
    pub async fn merge<T: DeserializeOwned>(&self, address: Address, patch: &Value) -> Result<T, ApiError> {
        self.send(Request::patch(address, &patch_params(), &Patch::Merge(patch))?).await
    }

    /// The same for a strategic merge patch, which merges lists such as `containers` and `env` by name.
    pub async fn merge_by_name<T: DeserializeOwned>(&self, address: Address, patch: &Value) -> Result<T, ApiError> {
        self.send(Request::patch(address, &patch_params(), &Patch::Strategic(patch))?).await
    }

    /// Stores an Event.
    pub async fn record(&self, event: &Event) -> Result<(), ApiError> {
        self.create(EVENTS.within(Some(event.namespace())), &event.to_object(Timestamp::now())).await
    }
}

fn post_params(dry_run: bool) -> PostParams {
    PostParams { dry_run, field_manager: Some(FIELD_MANAGER.to_owned()) }
}

fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() }
}

/// The body of a status write. Stored fields that this version could not read are written back as they were.
fn with_status(policy: &Policy, status: &PolicyStatus) -> Value {
    let mut whole = policy.unreadable.as_ref().map(|stored| stored.unread.clone()).unwrap_or_default();
    if let Value::Object(fields) = json!(status) {
        whole.extend(fields);
    }
    json!({
        "apiVersion": API_VERSION,
        "kind": POLICY_KIND,
        "metadata": {"name": policy.name, "uid": policy.uid, "resourceVersion": policy.resource_version},
        "status": whole,
    })
}

fn eviction(namespace: &str, pod: &PodView, dry_run: bool) -> Eviction {
    let options = DeleteOptions {
        preconditions: Some(meta::Preconditions { uid: Some(pod.uid.clone()), resource_version: None }),
        dry_run: dry_run.then(|| vec!["All".to_owned()]),
        ..DeleteOptions::default()
    };
    let metadata =
        ObjectMeta { name: Some(pod.name.clone()), namespace: Some(namespace.to_owned()), ..ObjectMeta::default() };
    Eviction { metadata, delete_options: Some(options) }
}
