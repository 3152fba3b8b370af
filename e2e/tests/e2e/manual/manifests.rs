//! The whole manifests: the API server must take each, and the operator must accept those that are its own.

use std::net::TcpListener;

use ondelete_e2e::identity::all_rights;
use ondelete_e2e::webhook::Service;
use ondelete_e2e::*;

use super::blocks::{Example, Sort, examples};

#[test]
fn the_api_server_and_the_operator_accept_every_manifest() {
    // Limits and procedures have no namespace, and would reach other tests.
    scenario_on(Cluster::Private, async |t| {
        let prometheus = TcpListener::bind("127.0.0.1:0").unwrap();
        let service = Service::start().await;
        start_an_operator_with_every_feature(t, &service, &prometheus).await;

        let mut applied = Vec::new();
        for (number, example) in examples(Sort::Manifests).into_iter().enumerate() {
            let api = t.within(&namespace_of(&example).unwrap_or(format!("example-{number}")));
            api.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": api.namespace}})).await;
            for object in with_what_it_needs(&example) {
                let answer = api.try_apply(object).await;
                let stored = answer.unwrap_or_else(|refusal| panic!("{}: {}", example.location, refusal.message));
                applied.push((example.location.clone(), stored));
            }
        }
        for (location, object) in &applied {
            assert_accepted(t, location, object).await;
        }
    });
}

async fn start_an_operator_with_every_feature(t: &Scenario, service: &Service, prometheus: &TcpListener) {
    let identity = t.identity("operator", &[]).await;
    t.grant(&identity, Scope::Cluster, &all_rights()).await;
    let webhook = format!("--admission-url=https://127.0.0.1:{}", service.port);
    let prometheus = format!("--prometheus-url=http://{}", prometheus.local_addr().unwrap());
    let flags = ["--allow-exec", "--allow-jobs", "--reload", &webhook, &prometheus];
    let replica = t.launch_replica(&identity.kubeconfig, &flags).await;
    service.route_to(&[&replica]);
}

fn namespace_of(example: &Example) -> Option<String> {
    example.documents.iter().map(Object::namespace).find(|namespace| !namespace.is_empty()).map(str::to_owned)
}

/// Only a policy makes the operator judge a procedure, and some of a policy's faults show only beside its set.
fn with_what_it_needs(example: &Example) -> Vec<Value> {
    let of_kind = |kind: Kind| example.documents.iter().filter(|object| object["kind"] == kind.1).collect::<Vec<_>>();
    let mut objects = example.documents.clone();
    if of_kind(POLICY).is_empty() {
        objects.extend(of_kind(PROCEDURE).into_iter().map(policy_that_uses));
    }
    if of_kind(SET).is_empty() {
        let sets: Vec<Value> = objects.iter().filter(|object| object["kind"] == POLICY.1).map(set_for).collect();
        objects.splice(..0, sets);
    }
    objects
}

fn policy_that_uses(procedure: &Value) -> Value {
    let mut values = json!({});
    for parameter in procedure.items("/spec/parameters").iter().filter(|parameter| parameter["default"].is_null()) {
        values[parameter.text("/name")] = json!("example");
    }
    policy(procedure.name(), json!({"procedure": {"kind": PROCEDURE.1, "name": procedure.name(), "with": values}}))
}

/// It has no pods, so that no step is sent anywhere.
fn set_for(policy: &Value) -> Value {
    let name = policy["spec"]["targetRef"]["name"].as_str().unwrap_or(policy.name());
    let labels = &policy["spec"]["selector"]["matchLabels"];
    merged(stateful_set(name, 0, json!({})), json!({"metadata": {"labels": labels}}))
}

async fn assert_accepted(t: &Scenario, location: &str, object: &Value) {
    let (kind, wanted) = match object.text("/kind") {
        "RolloutPolicy" => (POLICY, "UpToDate"),
        "RolloutLimit" => (LIMIT, "Accepted"),
        _ => return,
    };
    let is_judged = |object: &Value| {
        let is_final = object.reason() == wanted || object.reason() == "InvalidSpec" || object.holds("Stalled");
        object.is_observed() && is_final
    };
    let what = format!("accepted, from {location}");
    let judged = t.within(object.namespace()).wait_for(kind, object.name(), &what, is_judged).await;
    assert_eq!(judged.reason(), wanted, "{location}: {}", judged.message());
}
