//! Limits, freezes, the history and notifications. On the shared plane, each limit names its test's namespaces.

mod crashes;
mod freezes;
mod history;
mod limits;
mod monitoring;
mod notifications;

use ondelete_e2e::identity::shipped_rules;
use ondelete_e2e::objects::from_yaml;
use ondelete_e2e::proxy::{Fault, Proxy};
use ondelete_e2e::receiver::{Behaviour, Receiver};
use ondelete_e2e::*;

use crate::common::*;
use crate::steps::assert_has;

/// What deploy/components/limits adds to an installation that has only Roles.
fn limit_rules() -> Vec<Value> {
    let objects = from_yaml(&std::fs::read_to_string(repository("deploy/components/limits/rbac.yaml")).unwrap());
    objects[0].items("/rules").to_vec()
}

/// An account for an operator in this namespace that heeds limits.
async fn heeding(t: &Scenario, rules: &[Value]) -> Identity {
    let identity = t.identity("operator", rules).await;
    t.grant(&identity, Scope::Cluster, &limit_rules()).await;
    identity
}

async fn launch(t: &Scenario, identity: &Identity, arguments: &[&str]) -> Operator {
    let operator = t.launch(&identity.kubeconfig, &[&["--watch-namespace", &t.namespace], arguments].concat()).await;
    operator.wait_until_ready().await;
    operator
}

async fn operator(t: &Scenario, arguments: &[&str]) -> Operator {
    launch(t, &heeding(t, &shipped_rules()).await, arguments).await
}

/// Applies a limit that is named after the namespace and applies only there, and waits until it is heeded.
async fn limit_here(t: &Scenario, spec: Value) -> Value {
    t.apply(limit(&t.namespace, merged(json!({"namespaces": [t.namespace]}), spec))).await;
    t.wait_for(LIMIT, &t.namespace, "heeded", Object::is_observed).await
}

/// Runs a command with only the shipped role for those who freeze.
async fn on_call(t: &Scenario, arguments: &[&str]) -> Output {
    let roles = from_yaml(&std::fs::read_to_string(repository("deploy/base/user-roles.yaml")).unwrap());
    let role = roles.iter().find(|role| role.name() == "ondelete-limits").unwrap();
    let identity = t.identity("on-call", &[]).await;
    t.grant(&identity, Scope::Cluster, role.items("/rules")).await;
    process::run(&product::command(product::binary(), &identity.kubeconfig, arguments)).await
}

/// Sets with policies of the same names, which are up to date.
async fn fleet(api: &Api, names: &[&str], replicas: usize, spec: Value) {
    for name in names {
        api.apply(stateful_set(name, replicas, parallel())).await;
        api.apply(policy(name, spec.clone())).await;
    }
    all_done(api, names).await;
}

async fn all_done(api: &Api, names: &[&str]) {
    for name in names {
        api.wait_until_done(name).await;
    }
}

async fn set_images(api: &Api, names: &[&str], image: &str) {
    for name in names {
        api.set_image(name, image).await;
    }
}

fn holders(limit: &Value) -> Vec<&str> {
    limit.items("/status/holders").iter().map(|holder| holder.text("/name")).collect()
}

async fn wait_until_free(t: &Scenario, name: &str) {
    t.wait_for(LIMIT, name, "free", |limit| holders(limit).is_empty() && limit.items("/status/waiters").is_empty())
        .await;
}

/// The most of these sets that ever were between their first removal and their last pod's return.
async fn most_rolling_at_once(t: &Scenario, sets: &[&str], since: u64) -> usize {
    let history = t.audit.evidence().await.pods;
    let slots = sets.iter().flat_map(|set| [format!("{set}-0"), format!("{set}-1")]);
    let versions: Vec<u64> = slots
        .flat_map(|slot| history.versions_of(&slot).into_iter().map(Object::version).collect::<Vec<_>>())
        .collect();
    let rolling_after = |version: u64| {
        let is_rolling = |set: &&&str| {
            let own = history.before(version + 1).filter(|pod| pod["metadata"]["labels"]["app"] == **set);
            let serving: Vec<&Value> = own.filter(|pod| pod.holds("Ready") && !pod.is_terminating()).collect();
            serving.len() < 2 || serving[0].revision() != serving[1].revision()
        };
        sets.iter().filter(is_rolling).count()
    };
    versions.into_iter().filter(|version| *version > since).map(rolling_after).max().unwrap()
}
