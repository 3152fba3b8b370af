//! The safety rules, stated apart from the product's own code.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde_json::Value;

use super::{History, Request};
use crate::objects::{Object, slots};

/// What the product asked for, and the states that the cluster went through.
pub struct Evidence {
    pub requests: Vec<Request>,
    pub pods: History,
    pub sets: History,
    pub policies: History,
}

impl Evidence {
    pub fn violations(&self) -> Vec<String> {
        let mut removed = HashSet::new();
        let mut violations = Vec::new();
        // A request that is turned away at the door, as by RBAC, is logged without its body.
        for request in self.requests.iter().filter(|request| request.succeeded() || !request.body.is_null()) {
            let verdict = if request.is_removal() {
                self.check_removal(request, &mut removed)
            } else if request.is_correction() {
                self.check_correction(request)
            } else {
                continue;
            };
            if let Err(error) = verdict {
                violations.push(format!("{} {} {}: {error}", request.verb, request.resource, request.name));
            }
        }
        violations
    }

    fn check_removal<'a>(&self, request: &'a Request, removed: &mut HashSet<&'a str>) -> Result<()> {
        let options = request.delete_options();
        let uid = options.text("/preconditions/uid");
        ensure!(!uid.is_empty(), "no UID precondition");
        ensure!(options["gracePeriodSeconds"].is_null(), "overrides the pod's grace period");
        if !request.succeeded() {
            return Ok(());
        }
        ensure!(removed.insert(uid), "the pod was removed twice");
        let version = self.pods.deletion_of(uid).context("no watch saw the pod go")?;
        let pod = self.pods.before(version).find(|pod| pod.uid() == uid).context("no watch saw the pod")?;
        let set = self.sets.before(version).find(|set| pod.belongs_to(set)).context("the pod belongs to no set")?;
        ensure!(pod.revision() != set.text("/status/updateRevision"), "the pod was not outdated");
        let scene = self.scene(set, version, request.received_at);
        let policy =
            scene.policy.filter(|policy| policy["spec"]["mode"] == "Manage").context("no policy manages the set")?;
        if pod.holds("Ready") {
            let down = scene.slots_without(|other| other.uid() != uid && scene.is_available(other));
            let budget = budget(&policy["spec"]["maxUnavailable"], set.number("/spec/replicas"));
            ensure!(down.len() as i64 <= budget, "left {down:?} unavailable, over the budget of {budget}");
        }
        Ok(())
    }

    fn check_correction(&self, request: &Request) -> Result<()> {
        let read = request.body.version();
        ensure!(read != 0, "no resourceVersion");
        let fields = request.body["status"].as_object().into_iter().flat_map(|status| status.keys());
        let others: Vec<_> =
            fields.filter(|field| !["currentRevision", "currentReplicas"].contains(&field.as_str())).collect();
        ensure!(others.is_empty(), "also writes {others:?}");
        if !request.succeeded() {
            return Ok(());
        }
        let (written, version) = (&request.response, request.response.version());
        ensure!(version != read, "the status was right already");
        let set = self.sets.before(version).find(|set| set.uid() == written.uid()).context("no watch saw the set")?;
        self.scene(set, version, request.received_at).verify().map_err(|why| anyhow::anyhow!("not verified: {why}"))?;
        let is_true = written["status"]["currentRevision"] == set["status"]["updateRevision"]
            && written.number("/status/currentReplicas") == set.number("/spec/replicas");
        ensure!(is_true, "wrote false values: {}", request.body["status"]);
        Ok(())
    }

    fn scene<'a>(&'a self, set: &'a Value, version: u64, now: Timestamp) -> Scene<'a> {
        let governs = |policy: &&Value| {
            policy.namespace() == set.namespace()
                && policy.text("/spec/targetRef/name") == set.name()
                && policy["spec"]["mode"] != "Observe"
        };
        let pods = self.pods.before(version).filter(|pod| pod.belongs_to(set)).collect();
        Scene { set, pods, policy: self.policies.before(version).find(governs), now }
    }
}

/// One set just before a write.
struct Scene<'a> {
    set: &'a Value,
    pods: Vec<&'a Value>,
    policy: Option<&'a Value>,
    now: Timestamp,
}

impl Scene<'_> {
    fn is_available(&self, pod: &Value) -> bool {
        let asked =
            self.policy.into_iter().chain([self.set]).map(|object| object.number("/spec/minReadySeconds")).max();
        let since = pod.condition("Ready").text("/lastTransitionTime").parse::<Timestamp>();
        let ripe =
            |seconds| seconds == 0 || since.is_ok_and(|since| since.as_second() + seconds <= self.now.as_second());
        pod.holds("Ready") && !pod.is_terminating() && asked.is_none_or(ripe)
    }

    fn slots_without(&self, counts: impl Fn(&Value) -> bool) -> Vec<String> {
        let filled: HashSet<&str> = self.pods.iter().filter(|pod| counts(pod)).map(|pod| pod.name()).collect();
        slots(self.set).into_iter().filter(|slot| !filled.contains(slot.as_str())).collect()
    }

    fn verify(&self) -> Result<()> {
        let revision = self.set.text("/status/updateRevision");
        ensure!(self.set.text("/spec/updateStrategy/type") == "OnDelete", "the set is not OnDelete");
        ensure!(self.set.is_observed() && !revision.is_empty(), "the set is not observed");
        ensure!(!self.set.is_terminating(), "the set is being deleted");
        let lacking = self.slots_without(|pod| self.is_available(pod) && pod.revision() == revision);
        ensure!(lacking.is_empty(), "{lacking:?} hold no updated, available pod");
        ensure!(self.pods.len() == slots(self.set).len(), "a pod is departing");
        Ok(())
    }
}

fn budget(amount: &Value, replicas: i64) -> i64 {
    let text = amount.as_str().map_or_else(|| amount.to_string(), str::to_owned);
    match text.strip_suffix('%') {
        Some(percent) => (replicas * percent.parse().unwrap_or(0) / 100).max(1),
        None => text.parse().unwrap_or(0),
    }
}
