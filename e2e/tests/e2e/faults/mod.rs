//! Rollouts while things fail. Each test ends in a finished rollout, and the scenario's audit judges the way there.

mod crashes;
mod leader;
mod replies;
mod server;
mod throttling;
mod watches;

use ondelete_e2e::identity::shipped_rules;
use ondelete_e2e::proxy::Proxy;
use ondelete_e2e::*;

use crate::common::*;

const EVICTION: &str = "create pods/eviction";
const POLICY_STATUS: &str = "update rolloutpolicies/status";
const SET_STATUS: &str = "patch statefulsets/status";

async fn proxy(t: &Scenario) -> Proxy {
    Proxy::start(t, &t.identity("operator", &shipped_rules()).await).await
}

/// Like [`settled`], with the operator behind a proxy.
async fn settled_behind_proxy(t: &Scenario, replicas: usize) -> (Proxy, Operator) {
    t.create_set("db", replicas, parallel()).await;
    t.apply(policy("db", json!({}))).await;
    let proxy = proxy(t).await;
    let operator = proxy.operator(t, &[]).await;
    t.wait_until_done("db").await;
    (proxy, operator)
}

/// Waits for the policy's word that the rollout is over, and checks it against the set and the pods.
async fn finishes(t: &Scenario, name: &str) {
    t.wait_until_done(name).await;
    // The set's controller may write the old revision back once more.
    let set = t.wait_for(SET, name, "corrected", has_true_status).await;
    for slot in objects::slots(&set) {
        let pod = t.get(POD, &slot).await;
        assert_eq!(pod.revision(), set.text("/status/updateRevision"), "{slot}");
        assert!(pod.holds("Ready") && !pod.is_terminating(), "{slot} is not available");
    }
}
