//! The gauges about sets, policies and limits.
//!
//! The [`CacheCollector`] works them out from the cache at each scrape, so no series outlives its object. A [`Scrape`]
//! holds one [`Family`] of series for each name.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use prometheus::core::{Collector, Desc};
use prometheus::proto::{Gauge, LabelPair, Metric, MetricFamily, MetricType};

use crate::api::{CHECKS_PASSING, Coverage, Mode, READY, SetConfig, SetKind};
use crate::cluster::cache::{Cache, Namespace};
use crate::cluster::resource::PODS;
use crate::cluster::watch::Watched;
use crate::model::{Limit, Policy, Workload};
use crate::plan::config::stale_resources;
use crate::plan::{Slot, Target};
use crate::policy::CompiledPolicy;

const STALE_CONFIG: &str = "Pods that may lack the present content of a ConfigMap or Secret, if a policy covers that.";
const DAEMON_SET: [&str; 2] = ["namespace", "daemonset"];
const STATEFUL_SET: [&str; 2] = ["namespace", "statefulset"];

/// Reads the cache when Prometheus asks.
pub struct CacheCollector {
    watched: Arc<Watched>,
    /// Each scrape fills a copy of this.
    empty: Scrape,
    descs: Vec<Desc>,
}

impl CacheCollector {
    pub fn new(watched: Arc<Watched>) -> prometheus::Result<Self> {
        let empty = Scrape::new()?;
        let descs = empty.clone().finish().into_iter().map(|(desc, _)| desc).collect();
        Ok(Self { watched, empty, descs })
    }
}

impl Collector for CacheCollector {
    fn desc(&self) -> Vec<&Desc> {
        self.descs.iter().collect()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let mut scrape = self.empty.clone();
        scrape.add_all(&self.watched.cache(), Timestamp::now());
        scrape.finish().into_iter().map(gauges).collect()
    }
}

#[derive(Clone)]
struct Scrape {
    stale_revision: Family<2>,
    revision_mismatch: Family<2>,
    outdated_pods: Family<2>,
    outdated_daemons: Family<2>,
    stale_config_pods: Family<2>,
    stale_config_daemons: Family<2>,
    policy_state: Family<3>,
    checks_passing: Family<2>,
    drain_waiting: Family<2>,
    undelivered: Family<2>,
    limit_places: Family<1>,
    limit_holders: Family<1>,
    limit_valid: Family<1>,
    freeze_open_ended: Family<1>,
}

impl Scrape {
    fn new() -> prometheus::Result<Self> {
        Ok(Self {
            stale_revision: Family::new(
                "ondelete_statefulset_stale_revision",
                "1 when verified but currentRevision is behind.",
                STATEFUL_SET,
            )?,
            revision_mismatch: Family::new(
                "ondelete_statefulset_revision_mismatch",
                "1 when the two revisions differ.",
                STATEFUL_SET,
            )?,
            outdated_pods: Family::new(
                "ondelete_statefulset_outdated_pods",
                "Pods that still need replacing.",
                STATEFUL_SET,
            )?,
            outdated_daemons: Family::new(
                "ondelete_daemonset_outdated_pods",
                "Pods that still need replacing.",
                DAEMON_SET,
            )?,
            stale_config_pods: Family::new("ondelete_statefulset_stale_config_pods", STALE_CONFIG, STATEFUL_SET)?,
            stale_config_daemons: Family::new("ondelete_daemonset_stale_config_pods", STALE_CONFIG, DAEMON_SET)?,
            policy_state: Family::new(
                "ondelete_policy_state",
                "1 for the policy's current reason.",
                ["namespace", "policy", "reason"],
            )?,
            checks_passing: Family::new(
                "ondelete_policy_checks_passing",
                "1 when ChecksPassing is true, 0 when it is false.",
                ["namespace", "policy"],
            )?,
            drain_waiting: Family::new(
                "ondelete_drain_waiting_seconds",
                "How long the oldest eviction that is still asked for has been refused.",
                ["namespace", "policy"],
            )?,
            undelivered: Family::new(
                "ondelete_notifications_undelivered",
                "Notifications that wait for the receiver, if there are any.",
                ["namespace", "policy"],
            )?,
            limit_places: Family::new("ondelete_limit_places", "The places of a limit; 0 for a freeze.", ["limit"])?,
            limit_holders: Family::new("ondelete_limit_holders", "The places that are taken.", ["limit"])?,
            limit_valid: Family::new("ondelete_limit_valid", "0 if the limit can't be understood.", ["limit"])?,
            freeze_open_ended: Family::new(
                "ondelete_freeze_open_ended",
                "1 for a freeze with no end, 0 for one that has an end.",
                ["limit"],
            )?,
        })
    }

    fn add_all(&mut self, cache: &Cache, now: Timestamp) {
        // Of all a spec, only minReadySeconds bears on these figures. So none is compiled while the cache is locked.
        let mut spec = CompiledPolicy::fallback();
        for limit in cache.limits().unwrap_or_default().all().iter().filter(|limit| limit.is_in_force(now)) {
            self.add_limit(limit);
        }
        for held in cache.namespaces() {
            for policy in held.policies() {
                if let Some(ready) = policy.status.condition(READY) {
                    self.policy_state.add([&policy.namespace, &policy.name, &ready.reason], 1);
                }
                if let Some(checks) =
                    policy.status.condition(CHECKS_PASSING).filter(|checks| checks.status != "Unknown")
                {
                    self.checks_passing.add([&policy.namespace, &policy.name], usize::from(checks.status == "True"));
                }
                if !policy.status.notifications.is_empty() {
                    self.undelivered.add([&policy.namespace, &policy.name], policy.status.notifications.len());
                }
                if policy.covers(Coverage::Drains) {
                    let oldest = policy.drains.iter().filter(|drain| drain.stands(now)).map(|drain| drain.first).min();
                    let seconds = oldest.map_or(0, |first| now.duration_since(first).as_secs());
                    self.drain_waiting.add([&policy.namespace, &policy.name], seconds.try_into().unwrap_or_default());
                }
            }
            let policies = policies_by_set(held);
            for set in held.sets() {
                // Until its pods are listed, a set would seem to have none.
                if set.on_delete() && cache.has(PODS, &set.namespace) {
                    let min_ready = policies.get(&set.uid).map_or(0, |policy| policy.spec.min_ready_seconds);
                    spec.min_ready = SignedDuration::from_secs(min_ready.into());
                    let workload = held.workload(set);
                    self.add_set(&Target::of_pods(&workload, &spec, now));
                    if let Some(record) = policies.get(&set.uid).and_then(|policy| policy.status.config_of(&set.name)) {
                        self.add_config(&workload, record);
                    }
                }
            }
        }
    }

    fn add_set(&mut self, target: &Target) {
        let set = target.set;
        let labels = [set.namespace.as_str(), &set.name];
        let outdated = target.count(Slot::needs_update);
        match set.kind {
            SetKind::StatefulSet => {
                self.stale_revision.add(labels, usize::from(target.verified() && set.revisions_differ()));
                self.revision_mismatch.add(labels, usize::from(set.revisions_differ()));
                self.outdated_pods.add(labels, outdated);
            }
            SetKind::DaemonSet if set.observed() => self.outdated_daemons.add(labels, outdated),
            SetKind::DaemonSet => {}
        }
    }

    fn add_config(&mut self, Workload { set, pods }: &Workload, record: &SetConfig) {
        let stale = pods.iter().filter(|pod| !pod.terminating && !stale_resources(pod, record).is_empty()).count();
        match set.kind {
            SetKind::StatefulSet => self.stale_config_pods.add([&set.namespace, &set.name], stale),
            SetKind::DaemonSet => self.stale_config_daemons.add([&set.namespace, &set.name], stale),
        }
    }

    /// A limit that has ended has no series.
    fn add_limit(&mut self, limit: &Limit) {
        let name = [limit.name.as_str()];
        self.limit_places.add(name, limit.places());
        self.limit_holders.add(name, limit.status.holders.len());
        self.limit_valid.add(name, usize::from(limit.error.is_none()));
        if limit.is_a_freeze() {
            self.freeze_open_ended.add(name, usize::from(limit.until().is_none()));
        }
    }

    fn finish(self) -> Vec<(Desc, Vec<Metric>)> {
        vec![
            self.stale_revision.finish(),
            self.revision_mismatch.finish(),
            self.outdated_pods.finish(),
            self.outdated_daemons.finish(),
            self.stale_config_pods.finish(),
            self.stale_config_daemons.finish(),
            self.policy_state.finish(),
            self.checks_passing.finish(),
            self.drain_waiting.finish(),
            self.undelivered.finish(),
            self.limit_places.finish(),
            self.limit_holders.finish(),
            self.limit_valid.finish(),
            self.freeze_open_ended.finish(),
        ]
    }
}

/// The policy of each set that has one, by the set's UID.
fn policies_by_set(held: &Namespace) -> HashMap<String, &Policy> {
    let mut policies = HashMap::new();
    for policy in held.policies() {
        for set in held.targets_of(policy) {
            // One that acts comes before one that observes.
            if policy.spec.mode != Mode::Observe || !policies.contains_key(&set.uid) {
                policies.insert(set.uid.clone(), policy);
            }
        }
    }
    policies
}

/// The series of one gauge. They are built directly, since an `IntGaugeVec` takes several times the memory for each.
#[derive(Clone)]
struct Family<const LABELS: usize> {
    desc: Desc,
    series: Vec<Metric>,
}

impl<const LABELS: usize> Family<LABELS> {
    fn new(name: &str, help: &str, labels: [&str; LABELS]) -> prometheus::Result<Self> {
        let desc = Desc::new(name.into(), help.into(), labels.map(String::from).into(), HashMap::new())?;
        Ok(Self { desc, series: Vec::new() })
    }

    fn add(&mut self, labels: [&str; LABELS], value: usize) {
        let mut pairs = Vec::with_capacity(LABELS);
        for (name, text) in self.desc.variable_labels.iter().zip(labels) {
            let mut pair = LabelPair::default();
            pair.set_name(name.clone());
            pair.set_value(text.to_owned());
            pairs.push(pair);
        }
        let mut gauge = Gauge::default();
        gauge.set_value(value as f64);
        let mut series = Metric::from_label(pairs);
        series.set_gauge(gauge);
        self.series.push(series);
    }

    fn finish(self) -> (Desc, Vec<Metric>) {
        (self.desc, self.series)
    }
}

fn gauges((desc, series): (Desc, Vec<Metric>)) -> MetricFamily {
    let mut family = MetricFamily::default();
    family.set_name(desc.fq_name);
    family.set_help(desc.help);
    family.set_field_type(MetricType::GAUGE);
    family.set_metric(series);
    family
}

#[cfg(test)]
mod tests {
    use prometheus::TextEncoder;

    use super::*;

    #[test]
    fn a_series_keeps_the_order_of_its_labels_and_escapes_their_values() {
        let mut family = Scrape::new().unwrap().outdated_daemons;
        family.add(["apps", "a\"b\\c\nd"], 1200);
        let text = TextEncoder::new().encode_to_string(&[gauges(family.finish())]).unwrap();
        let expected = [
            "# HELP ondelete_daemonset_outdated_pods Pods that still need replacing.",
            "# TYPE ondelete_daemonset_outdated_pods gauge",
            r#"ondelete_daemonset_outdated_pods{namespace="apps",daemonset="a\"b\\c\nd"} 1200"#,
        ];
        assert_eq!(text.lines().collect::<Vec<&str>>(), expected);
    }
}
