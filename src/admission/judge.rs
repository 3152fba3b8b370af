//! Answers one review: from the cache if no policy covers its pod, and else from a live read.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tracing::{debug, warn};

use super::Webhook;
use super::review::{Entry, PROBE, PROBE_ANSWER, Request};
use crate::api::Coverage;
use crate::cluster::resource::POLICIES;
use crate::cluster::{ApiError, Fence, Writer, read};
use crate::model::{DrainRequest, Nodes, Policy, Snapshot, Workload};
use crate::plan::admission::{self, Attempt, Verdict};
use crate::policy::Capabilities;

/// The API server waits for ten seconds, and then lets an eviction pass. It also bounds the age of the live read.
const ANSWER_WITHIN: Duration = Duration::from_secs(4);
const LIVE_READS_AT_ONCE: usize = 16;
const RESULTS: [&str; 4] = ["admitted", "refused", "error", "invalid"];

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("the operator has yet to read the policies")]
    Starting,
    #[error("the API server has not answered within {} seconds", ANSWER_WITHIN.as_secs())]
    Slow,
}

pub struct Judge {
    webhook: Arc<Webhook>,
    /// The standby must record a request too, or a drain that keeps reaching it would never begin.
    unfenced: Writer,
    live_reads: Semaphore,
}

/// What the cache has on a covered pod.
struct Covered {
    policy: Arc<Policy>,
    workloads: Vec<Workload>,
    nodes: Arc<Nodes>,
}

impl Judge {
    pub fn new(webhook: Arc<Webhook>) -> Self {
        for entry in Entry::ALL {
            for result in RESULTS {
                webhook.metrics.admission_requests.with_label_values(&[entry.name(), result]);
            }
        }
        let unfenced = Writer::new(webhook.cluster.clone(), Fence::default());
        Self { webhook, unfenced, live_reads: Semaphore::new(LIVE_READS_AT_ONCE) }
    }

    pub fn count(&self, entry: Entry, result: &str) {
        self.webhook.metrics.admission_requests.with_label_values(&[entry.name(), result]).inc();
    }

    /// Every fault is a refusal.
    pub async fn answer(&self, entry: Entry, request: &Request) -> Value {
        if request.name == PROBE {
            return request.answer(Some(PROBE_ANSWER));
        }
        let outcome = tokio::time::timeout(ANSWER_WITHIN, self.refusal(entry, request)).await;
        let (result, refusal) = match outcome.unwrap_or(Err(Fault::Slow)) {
            Ok(None) => ("admitted", None),
            Ok(Some(why)) => ("refused", Some(why)),
            Err(fault) => {
                warn!(namespace = ?request.namespace, pod = ?request.name, "a removal is refused for now: {fault}");
                ("error", Some(format!("it is not known whether this pod may go: {fault}")))
            }
        };
        debug!(namespace = ?request.namespace, pod = ?request.name, entry = entry.name(), result, "reviewed");
        self.count(entry, result);
        request.answer(refusal.as_deref())
    }

    /// `None` admits the request.
    async fn refusal(&self, entry: Entry, request: &Request) -> Result<Option<String>, Fault> {
        let Some(attempt) = request.attempt(entry).filter(|_| !request.is_dry_run()) else { return Ok(None) };
        let Some(covered) = self.look_up(attempt, request)? else { return Ok(None) };
        let _permit = self.live_reads.acquire().await;
        let Some(snapshot) = self.read_live(covered).await? else { return Ok(None) };
        match admission::judge(&snapshot, attempt, &request.name, request.pod_uid(), Timestamp::now()) {
            Verdict::Admit => Ok(None),
            Verdict::Refuse { why, record } => {
                if let Some(drain) = record {
                    self.record(&snapshot.policy, &drain).await?;
                }
                Ok(Some(format!("RolloutPolicy {}: {why}", snapshot.policy.name)))
            }
        }
    }

    /// `None` if the cache is enough to admit the request.
    fn look_up(&self, attempt: Attempt, request: &Request) -> Result<Option<Covered>, Fault> {
        let namespaces = &self.webhook.namespaces;
        if !namespaces.is_empty() && !namespaces.contains(&request.namespace) {
            return Ok(None);
        }
        let cache = self.webhook.watched.cache();
        if !cache.has(POLICIES, &request.namespace) {
            return Err(Fault::Starting);
        }
        let Some(namespace) = cache.namespace(&request.namespace) else { return Ok(None) };
        let set = namespace.set_of_pod(&request.name);
        let name_of_its_set = request.name.rsplit_once('-').map(|(name, _ordinal)| name);
        for policy in namespace.shared_policies().filter(|policy| policy.covers_removals()) {
            if !cache.covers(policy) && cache.denied(policy).is_none() {
                return Err(Fault::Starting);
            }
            let covers = |coverage: Coverage| set.is_some_and(|set| policy.covers_in(coverage, set));
            let set_is_away = set.is_none_or(|set| set.deleting)
                && policy.names_covered_for_scale_downs().any(|name| Some(name) == name_of_its_set);
            let needs_a_look = if attempt.is_a_delete() { set_is_away } else { covers(Coverage::Drains) };
            if !covers(Coverage::ScaleDowns) && !needs_a_look {
                continue;
            }
            let is_on_record = request.pod_uid().is_some_and(|uid| admission::is_own_removal(policy, uid));
            if attempt == Attempt::OwnEviction && is_on_record {
                return Ok(None);
            }
            let workloads = namespace.targets_of(policy).iter().map(|set| namespace.workload(set)).collect();
            return Ok(Some(Covered { policy: policy.clone(), workloads, nodes: cache.nodes.clone() }));
        }
        Ok(None)
    }

    /// The controller's delete comes before any cache has the new count. `None` if the policy is gone.
    async fn read_live(&self, Covered { policy, workloads, nodes }: Covered) -> Result<Option<Snapshot>, ApiError> {
        let cluster = &self.webhook.cluster;
        let (live, workloads) = futures::try_join!(
            read::policy(cluster, &policy.namespace, &policy.name),
            read::workloads_of(cluster, &policy, &workloads)
        )?;
        let Some(live) = live else { return Ok(None) };
        let compiled = live.compile(Capabilities::ALL);
        Ok(Some(Snapshot { nodes, ..Snapshot::new(Arc::new(live), compiled, workloads, std::iter::empty()) }))
    }

    async fn record(&self, policy: &Policy, drain: &DrainRequest) -> Result<(), ApiError> {
        let patch = json!({"metadata": {"annotations": {drain.key(): drain.value()}}});
        self.unfenced.patch(POLICIES.named(&policy.namespace, &policy.name), &patch).await
    }
}
