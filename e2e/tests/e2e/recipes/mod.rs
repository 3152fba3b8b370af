//! The shipped recipes on real servers. Each cluster begins with its highest pod as the leader, which a bare policy
//! takes first.

pub mod etcd;
pub mod redis;

use ondelete_e2e::recipe::{Client, Outcome, Witness};
use ondelete_e2e::*;

/// Rolls the set of the policy's name while `client` writes.
async fn roll(t: &Scenario, policy: Value, client: impl Client) -> Outcome {
    let name = policy.name().to_owned();
    t.apply(policy).await;
    t.wait_until_done(&name).await;
    let witness = Witness::start(client).await;
    let revision = t.change_template(&name, json!({"metadata": {"annotations": {"release": "2"}}})).await;
    t.wait_until_rolled(&name, &revision).await;
    let outcome = witness.finish().await;
    println!("{name}: removed {}, {outcome}", t.removals().await.join(" "));
    assert_eq!(outcome.leaders[0], format!("{name}-2"));
    outcome
}

async fn assert_leader_went_first(t: &Scenario, outcome: &Outcome) {
    assert_eq!(t.removals().await.first(), outcome.leaders.first());
}

fn pod_ip() -> Value {
    json!({"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}})
}

async fn create_members(t: &Scenario, name: &str, containers: Value) {
    let spec = json!({"podManagementPolicy": "Parallel", "template": {"spec": {"containers": containers}}});
    t.create_set(name, 3, spec).await;
}
