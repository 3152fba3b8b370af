//! The counters and histograms that the operator updates as it works, and the registry that a scrape reads.

use std::collections::HashMap;

use prometheus::core::Collector;
use prometheus::{Histogram, HistogramOpts, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, TextEncoder};
use tokio::sync::Notify;

use crate::api::Cause;
use crate::cluster::Fence;
use crate::cluster::cache::Cache;
use crate::model::Policy;

const REMOVAL_RESULTS: [&str; 3] = ["removed", "refused", "error"];
const CAUSES: [Cause; 7] = [
    Cause::Outdated,
    Cause::Requested,
    Cause::LeftUnready,
    Cause::Drain,
    Cause::ScaleDown,
    Cause::NewPod,
    Cause::Config,
];

/// The metrics of one process.
pub struct Metrics {
    registry: Registry,
    pod_removals: IntCounterVec,
    turns: IntCounterVec,
    pub admission_requests: IntCounterVec,
    /// It has no labels, and is a vector so that it can be absent.
    pub admission_reachable: IntGaugeVec,
    /// Signalled at each scrape, for a metric that costs a request.
    pub scraped: Notify,
    pub step_attempts: IntCounterVec,
    pub config_restarts: IntCounterVec,
    pub status_corrections: IntCounterVec,
    pub notifications: IntCounterVec,
    pub rollout_duration: Histogram,
    pub reconcile_duration: Histogram,
    leader: IntGauge,
    fence: Fence,
}

impl Metrics {
    /// Registers every metric. The fence tells whether this process leads.
    pub fn new(fence: Fence) -> prometheus::Result<Self> {
        let registry = Registry::new();
        let counter = |name: &str, help: &str, labels: &[&str]| {
            add(&registry, IntCounterVec::new(Opts::new(name, help), labels)?)
        };
        let histogram = |name: &str, help: &str, buckets: &[f64]| {
            add(&registry, Histogram::with_opts(HistogramOpts::new(name, help).buckets(buckets.to_vec()))?)
        };
        let build = Opts::new("ondelete_build_info", "The version of the operator.")
            .const_label("version", env!("CARGO_PKG_VERSION"));
        add(&registry, IntGauge::with_opts(build)?)?.set(1);
        #[cfg(target_os = "linux")]
        registry.register(Box::new(prometheus::process_collector::ProcessCollector::for_self()))?;
        let metrics = Self {
            pod_removals: counter(
                "ondelete_pod_removals_total",
                "Attempts to remove a pod.",
                &["namespace", "policy", "result"],
            )?,
            turns: counter("ondelete_turns_total", "Turns that have begun.", &["namespace", "policy", "cause"])?,
            admission_requests: counter(
                "ondelete_admission_requests_total",
                "Requests to the admission webhook.",
                &["entry", "result"],
            )?,
            scraped: Notify::new(),
            admission_reachable: add(
                &registry,
                IntGaugeVec::new(
                    Opts::new("ondelete_admission_reachable", "1 if the API server has just reached the webhook."),
                    &[],
                )?,
            )?,
            step_attempts: counter(
                "ondelete_step_attempts_total",
                "Attempts at a gate or hook.",
                &["namespace", "policy", "step", "result"],
            )?,
            config_restarts: counter(
                "ondelete_config_restarts_total",
                "Restarts after a ConfigMap or Secret changed.",
                &["namespace", "kind"],
            )?,
            status_corrections: counter(
                "ondelete_status_corrections_total",
                "Attempts to correct a set's status.",
                &["result"],
            )?,
            notifications: counter(
                "ondelete_notifications_total",
                "Notifications that were delivered or dropped, and tries that failed.",
                &["result"],
            )?,
            rollout_duration: histogram(
                "ondelete_rollout_duration_seconds",
                "Time from the first outdated pod to Ready.",
                &[10.0, 30.0, 60.0, 180.0, 600.0, 1800.0, 3600.0, 14400.0, 86400.0],
            )?,
            reconcile_duration: histogram(
                "ondelete_reconcile_duration_seconds",
                "Time of one reconcile of a policy, with its requests.",
                &[0.001, 0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0],
            )?,
            leader: add(&registry, IntGauge::new("ondelete_leader", "1 while this process is the one that writes.")?)?,
            registry,
            fence,
        };
        // A series that exists from the start lets `increase` see its first step.
        for result in ["corrected", "conflict", "error"] {
            metrics.status_corrections.with_label_values(&[result]);
        }
        Ok(metrics)
    }

    /// Counts one attempt. The series of the other results are created too, at zero.
    pub fn count_removal(&self, namespace: &str, policy: &str, result: &str) {
        for each in REMOVAL_RESULTS {
            self.pod_removals.with_label_values(&[namespace, policy, each]).inc_by(u64::from(each == result));
        }
    }

    /// Counts one turn. The series of the other causes are created too, at zero.
    pub fn count_turn(&self, policy: &Policy, cause: Cause) {
        for each in CAUSES {
            let labels = [policy.namespace.as_str(), &policy.name, &format!("{each:?}")];
            self.turns.with_label_values(&labels).inc_by(u64::from(each == cause));
        }
    }

    /// Adds a collector that could not be built when the metrics were.
    pub(super) fn register(&self, collector: impl Collector + 'static) -> prometheus::Result<()> {
        self.registry.register(Box::new(collector))
    }

    /// Removes the series of each policy that the cache no longer has.
    pub(super) fn forget_deleted_policies(&self, cache: &Cache) {
        for counter in [&self.pod_removals, &self.turns, &self.step_attempts] {
            for series in counter.collect().iter().flat_map(|family| family.get_metric()) {
                let labels: HashMap<&str, &str> =
                    series.get_label().iter().map(|label| (label.name(), label.value())).collect();
                let label = |name: &str| labels.get(name).copied().unwrap_or_default();
                let policy = cache.namespace(label("namespace")).and_then(|held| held.policy(label("policy")));
                if policy.is_none() {
                    let _ = counter.remove(&labels);
                }
            }
        }
    }

    /// The text of a scrape. The cache must not be locked, since the gauges read it.
    pub(super) fn render(&self) -> prometheus::Result<String> {
        self.leader.set(self.fence.allowance().is_some().into());
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }
}

fn add<T: Collector + Clone + 'static>(registry: &Registry, collector: T) -> prometheus::Result<T> {
    registry.register(Box::new(collector.clone()))?;
    Ok(collector)
}
