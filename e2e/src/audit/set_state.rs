//! One StatefulSet or DaemonSet just before a write.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde_json::Value;

use super::Evidence;
use crate::objects::{Object, slots};

pub(super) struct SetState<'a> {
    pub policy: Option<&'a Value>,
    evidence: &'a Evidence,
    set: &'a Value,
    pods: Vec<&'a Value>,
    version: u64,
    now: Timestamp,
}

impl<'a> SetState<'a> {
    pub fn before(evidence: &'a Evidence, set: &'a Value, version: u64, now: Timestamp) -> Self {
        let governs = |policy: &&Value| targets(policy, set) && policy["spec"]["mode"] != "Observe";
        let pods = evidence.pods.before(version).filter(|pod| pod.belongs_to(set)).collect();
        Self { policy: evidence.policies.before(version).find(governs), evidence, set, pods, version, now }
    }

    pub fn update_revision(&self) -> &str {
        if !is_daemon_set(self.set) {
            return self.set.text("/status/updateRevision");
        }
        let own = self.evidence.revisions.before(self.version).filter(|revision| revision.belongs_to(self.set));
        own.max_by_key(|revision| revision.number("/revision")).map_or("", Object::revision)
    }

    /// What a percentage is of.
    pub fn size(&self) -> i64 {
        self.set.number(if is_daemon_set(self.set) { "/status/desiredNumberScheduled" } else { "/spec/replicas" })
    }

    pub fn is_available(&self, pod: &Value) -> bool {
        let asked =
            self.policy.into_iter().chain([self.set]).map(|object| object.number("/spec/minReadySeconds")).max();
        let since = pod.condition("Ready").text("/lastTransitionTime").parse::<Timestamp>();
        let ripe =
            |seconds| seconds == 0 || since.is_ok_and(|since| since.as_second() + seconds <= self.now.as_second());
        pod.holds("Ready") && !pod.is_terminating() && asked.is_none_or(ripe)
    }

    /// Its main container is ready, and another has crashed. Between two crashes the pod may be Ready.
    pub fn is_impaired(&self, pod: &Value) -> bool {
        let main = self.main_container(pod);
        let mut statuses = pod.items("/status/containerStatuses").iter();
        let has_crashed = |status: &Value| !status["lastState"]["terminated"].is_null();
        let other_has_crashed = statuses.any(|status| status["name"] != main && has_crashed(status));
        pod.container_status(main)["ready"] == true && other_has_crashed && !pod.is_terminating()
    }

    fn main_container<'p>(&'p self, pod: &'p Value) -> &'p str {
        let names = [
            self.policy.map_or("", |policy| policy.text("/spec/container")),
            pod.text("/metadata/annotations/kubectl.kubernetes.io~1default-container"),
            self.set.text("/spec/template/spec/containers/0/name"),
        ];
        names.into_iter().find(|name| !pod.container_status(name).is_null()).unwrap_or_default()
    }

    /// It is not Ready, and the policy has a turn on record that says that its own hooks are to blame.
    pub fn was_left_unready(&self, pod: &Value) -> bool {
        let mut turns = self.policy.into_iter().flat_map(|policy| policy.items("/status/turns"));
        !pod.holds("Ready") && turns.any(|turn| turn["podUid"] == pod.uid() && turn["cause"] == "LeftUnready")
    }

    /// The policy covers `Config`, and has a change on record that came after the pod, or just before it. No change is
    /// younger than five seconds.
    pub fn is_stale(&self, pod: &Value) -> bool {
        let second = |time: &Value| time.as_str()?.parse::<Timestamp>().ok().map(|time| time.as_second());
        let covering = self.policy.filter(|policy| policy.items("/spec/covers").contains(&"Config".into()));
        let changed = covering.and_then(|policy| second(&policy["status"]["config"]["changedAt"]));
        let created = second(&pod["metadata"]["creationTimestamp"]);
        changed
            .zip(created)
            .is_some_and(|(changed, created)| created < changed + 5 && changed + 5 <= self.now.as_second())
    }

    /// Its set has been scaled down past it, under a policy that covers that.
    pub fn is_departing(&self, pod: &Value) -> bool {
        let covers = self.policy.is_some_and(|policy| policy.items("/spec/covers").contains(&"ScaleDowns".into()));
        covers && self.size() > 0 && self.slots().iter().all(|slot| slot != pod.name())
    }

    pub fn departing(&self) -> impl Iterator<Item = &'a Value> {
        self.pods.iter().copied().filter(|pod| self.is_departing(pod))
    }

    pub fn slots_without(&self, counts: impl Fn(&Value) -> bool) -> Vec<String> {
        let slot_of =
            |pod: &&'a Value| pod.text(if is_daemon_set(self.set) { "/spec/nodeName" } else { "/metadata/name" });
        let filled: HashSet<&str> = self.pods.iter().filter(|pod| counts(pod)).map(slot_of).collect();
        self.slots().into_iter().filter(|slot| !filled.contains(slot.as_str())).collect()
    }

    /// A DaemonSet's are the nodes that have its pod, and the untainted ones that its `nodeSelector` picks.
    fn slots(&self) -> Vec<String> {
        if !is_daemon_set(self.set) {
            return slots(self.set);
        }
        let is_slot = |node: &&Value| {
            let picked = has_labels(node, &self.set["spec"]["template"]["spec"]["nodeSelector"]);
            (picked && node.items("/spec/taints").is_empty())
                || self.pods.iter().any(|pod| pod.text("/spec/nodeName") == node.name())
        };
        self.evidence.nodes.before(self.version).filter(is_slot).map(|node| node.name().to_owned()).collect()
    }

    /// An empty slot lies where its last pod ran.
    pub fn zone(&self, slot: &str, key: &str) -> Option<&'a str> {
        let mut pods = self.evidence.pods.versions_of(slot);
        pods.retain(|pod| pod.version() < self.version && pod.belongs_to(self.set));
        let last_node = pods.iter().map(|pod| pod.text("/spec/nodeName")).rfind(|node| !node.is_empty());
        let name = if is_daemon_set(self.set) { slot } else { last_node? };
        self.evidence.nodes.before(self.version).find(|node| node.name() == name)?["metadata"]["labels"][key].as_str()
    }

    pub fn verify(&self) -> Result<()> {
        let revision = self.update_revision();
        ensure!(self.set.text("/spec/updateStrategy/type") == "OnDelete", "the set is not OnDelete");
        ensure!(self.set.is_observed() && !revision.is_empty(), "the set is not observed");
        ensure!(!self.set.is_terminating(), "the set is being deleted");
        let lacking = self.slots_without(|pod| self.is_available(pod) && pod.revision() == revision);
        ensure!(lacking.is_empty(), "{lacking:?} hold no updated, available pod");
        ensure!(self.pods.len() == self.slots().len(), "a pod is departing");
        Ok(())
    }
}

/// The items of a list carry no `kind`, but only a DaemonSet lacks `replicas`.
fn is_daemon_set(set: &Value) -> bool {
    set["spec"]["replicas"].is_null()
}

pub(super) fn targets(policy: &Value, set: &Value) -> bool {
    let selector = &policy["spec"]["selector"];
    let picks = match selector {
        Value::Null => policy.text("/spec/targetRef/name") == set.name(),
        _ => {
            has_labels(set, &selector["matchLabels"])
                && selector.items("/matchExpressions").iter().all(|expression| meets(set, expression))
        }
    };
    picks
        && policy.namespace() == set.namespace()
        && (policy.text("/spec/targetRef/kind") == "DaemonSet") == is_daemon_set(set)
}

fn has_labels(object: &Value, labels: &Value) -> bool {
    labels.as_object().into_iter().flatten().all(|(key, value)| object["metadata"]["labels"][key] == *value)
}

fn meets(object: &Value, expression: &Value) -> bool {
    let value = &object["metadata"]["labels"][expression.text("/key")];
    match expression.text("/operator") {
        "In" => expression.items("/values").contains(value),
        "NotIn" => !expression.items("/values").contains(value),
        operator => value.is_null() == (operator == "DoesNotExist"),
    }
}
