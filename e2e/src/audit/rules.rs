//! The safety rules, stated apart from the product's own code.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::set_state::{SetState, targets};
use super::{History, Request};
use crate::objects::Object;

/// What the product asked for, and the states that the cluster went through.
pub struct Evidence {
    pub requests: Vec<Request>,
    pub pods: History,
    pub sets: History,
    pub policies: History,
    pub daemon_sets: History,
    pub revisions: History,
    pub nodes: History,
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
        let mut sets = self.sets.before(version).chain(self.daemon_sets.before(version));
        let set = sets.find(|set| pod.belongs_to(set)).context("the pod belongs to no set")?;
        let state = SetState::before(self, set, version, request.received_at);
        let has_cause = pod.revision() != state.update_revision()
            || asks_for_restart(pod, set)
            || state.was_left_unready(pod)
            || state.is_stale(pod)
            || state.is_departing(pod);
        ensure!(has_cause, "the pod was not outdated, and no restart was requested");
        ensure!(!is_held(pod), "the pod was held");
        let policy =
            state.policy.filter(|policy| policy["spec"]["mode"] == "Manage").context("no policy manages the set")?;
        let is_impaired = state.is_impaired(pod);
        if !pod.holds("Ready") && !is_impaired {
            return Ok(());
        }
        // Pods that serve beside a failing sidecar don't count against each other.
        let serves = |other: &Value| state.is_available(other) || (is_impaired && state.is_impaired(other));
        let mut down = state.slots_without(|other| other.uid() != uid && serves(other));
        let departing = state.departing().filter(|other| other.uid() == uid || !serves(other));
        down.extend(departing.map(|other| other.name().to_owned()));
        let budget = budget(&policy["spec"]["maxUnavailable"], state.size());
        ensure!(down.len() as i64 <= budget, "left {down:?} unavailable, over the budget of {budget}");

        let key = policy.text("/spec/topologyKey");
        if !key.is_empty() && down.len() > 1 {
            let zones: HashSet<Option<&str>> = down.iter().map(|slot| state.zone(slot, key)).collect();
            ensure!(zones.len() == 1 && !zones.contains(&None), "left {down:?} unavailable, in more than one zone");
        }
        for other in self.sets.before(version).filter(|other| other.uid() != set.uid() && targets(policy, other)) {
            let state = SetState::before(self, other, version, request.received_at);
            let down = state.slots_without(|pod| state.is_available(pod) || (is_impaired && state.is_impaired(pod)));
            ensure!(down.is_empty(), "{down:?} of another set were unavailable");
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
        let written = &request.response;
        let version = request.response.version();
        ensure!(version != read, "the status was right already");
        let set = self.sets.before(version).find(|set| set.uid() == written.uid()).context("no watch saw the set")?;
        SetState::before(self, set, version, request.received_at)
            .verify()
            .map_err(|why| anyhow::anyhow!("not verified: {why}"))?;
        let is_true = written["status"]["currentRevision"] == set["status"]["updateRevision"]
            && written.number("/status/currentReplicas") == set.number("/spec/replicas");
        ensure!(is_true, "wrote false values: {}", request.body["status"]);
        Ok(())
    }
}

/// An annotation that an updated pod has from its set's template is no request.
fn asks_for_restart(pod: &Value, set: &Value) -> bool {
    const RESTART: &str = "/metadata/annotations/ondelete.dev~1restart";
    let value = pod.text(RESTART);
    ["true", "skip-gates"].contains(&value) && value != set["spec"]["template"].text(RESTART)
}

/// Any value but "false" holds, also one that can't be read.
fn is_held(pod: &Value) -> bool {
    pod["metadata"]["annotations"]["ondelete.dev/hold"].as_str().is_some_and(|value| value != "false")
}

fn budget(amount: &Value, replicas: i64) -> i64 {
    let text = amount.as_str().map_or_else(|| amount.to_string(), str::to_owned);
    match text.strip_suffix('%') {
        Some(percent) => (replicas * percent.parse().unwrap_or(0) / 100).max(1),
        None => text.parse().unwrap_or(0),
    }
}
