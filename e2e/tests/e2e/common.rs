//! Beginnings and checks that several topics share. The set and its policy are both called `db`.

use ondelete_e2e::*;

pub fn parallel() -> Value {
    json!({"podManagementPolicy": "Parallel"})
}

/// A set that is up to date, under a policy and a running operator.
pub async fn settled(t: &Scenario, replicas: usize, set_spec: Value, policy_spec: Value) -> Operator {
    t.create_set("db", replicas, set_spec).await;
    t.apply(policy("db", policy_spec)).await;
    let operator = t.operator().await;
    t.wait_until_done("db").await;
    operator
}

/// A set whose pods are all replaced, while its `currentRevision` is still the old one.
pub async fn stale_set(t: &Scenario, name: &str, replicas: usize) {
    let before = t.create_set(name, replicas, parallel()).await;
    let revision = t.set_image(name, "app:2").await;
    t.roll_by_hand(name).await;
    let set = t
        .wait_for(SET, name, "counted as updated", |set| {
            ["updatedReplicas", "availableReplicas"]
                .iter()
                .all(|count| set["status"][count].as_u64().unwrap_or(0) == replicas as u64)
        })
        .await;
    assert_eq!(set["status"]["updateRevision"], revision);
    assert_eq!(set["status"]["currentRevision"], before["status"]["currentRevision"]);
}

pub fn has_true_status(set: &Value) -> bool {
    set["status"]["currentRevision"] == set["status"]["updateRevision"]
        && set.number("/status/currentReplicas") == set.number("/spec/replicas")
}

/// Without waiting. A correction counts even if the set's controller has undone it for a moment.
pub async fn is_corrected(t: &Scenario, name: &str) -> bool {
    let writes = t.landed(audit::Request::is_correction).await;
    let set = t.get(SET, name).await;
    let last = writes.iter().rfind(|write| write.name == name).map(|write| &write.response);
    has_true_status(&set) || last.is_some_and(|last| has_true_status(last) && last["spec"] == set["spec"])
}

pub async fn wait_for_true_status(t: &Scenario, name: &str) {
    t.wait_for(SET, name, "corrected", has_true_status).await;
}

/// Which of Ready, Reconciling and Stalled are True.
pub fn standing(policy: &Value) -> Vec<&'static str> {
    ["Ready", "Reconciling", "Stalled"].into_iter().filter(|kind| policy.holds(kind)).collect()
}

pub fn sorted(mut names: Vec<String>) -> Vec<String> {
    names.sort();
    names
}

/// Has the operator roll another set from start to finish: its chance to do what a test claims that it never does.
pub async fn roll_a_bystander(t: &Scenario) {
    t.create_set("bystander", 2, json!({"minReadySeconds": 1})).await;
    t.apply(policy("bystander", json!({}))).await;
    t.set_image("bystander", "app:2").await;
    t.wait_until_done("bystander").await;
}

/// The part of a template that has a sidecar called `exporter`.
pub fn exporter(image: &str) -> Value {
    json!({"spec": {"containers": [{"name": "exporter", "image": image}]}})
}

/// Has a container crash-loop in each present pod of a set, and waits until that has outlasted a `brokenAfter` of 1s.
/// With no probe, it is ready for a moment between two crashes.
pub async fn crash_loop_everywhere(t: &Scenario, set: &str, container: &str) {
    let pods = objects::slots(&t.get(SET, set).await);
    for pod in &pods {
        t.play(pod, container, Script::crash_loop()).await;
    }
    for pod in &pods {
        t.wait_for(POD, pod, "crash-looping", |pod| pod.container_status(container).number("/restartCount") >= 3).await;
    }
}
