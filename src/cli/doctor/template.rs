//! Checks whether a new pod template would reach the pods at all.

use serde_json::json;

use super::Finding;
use super::evidence::Evidence;
use crate::api::{API_VERSION, Coverage, Mode, POLICY_KIND};
use crate::cli::report::Report;
use crate::reload::workload::WorkloadId;

/// The first thing that holds a new template back.
pub(super) fn check(evidence: &Evidence) -> Option<Finding> {
    if evidence.workload.spec["paused"] == true {
        return Some(Finding {
            text: "The Deployment is paused, so no new template reaches its pods.".into(),
            fix: format!("kubectl rollout resume {}", evidence.workload_args()),
        });
    }
    if let Some(finding) = held_by_partition(evidence) {
        return Some(finding);
    }
    let report = evidence.report.as_ref()?;
    match (&report.policy, report.mode) {
        (Some(policy), Some(Mode::Manage)) => held_by_policy(evidence, report, policy),
        (Some(_), Some(Mode::StatusOnly)) => left_to_others(evidence, report),
        _ => unmanaged(evidence, report),
    }
}

/// A check that fails will hold the next template back.
pub(super) fn failing_check(evidence: &Evidence) -> Option<Finding> {
    let report = evidence.report.as_ref()?;
    let (policy, failure) = report.policy.as_ref().zip(report.failed_check.as_ref())?;
    Some(Finding {
        text: format!("ChecksPassing is false for policy {policy}. {failure}"),
        fix: format!("ondelete check {}", evidence.workload_args()),
    })
}

/// This is the partition of a RollingUpdate StatefulSet, not that of a policy.
fn held_by_partition(evidence: &Evidence) -> Option<Finding> {
    let workload = evidence.workload;
    let partition = workload.spec["updateStrategy"]["rollingUpdate"]["partition"].as_i64().unwrap_or(0);
    let updated = workload.status["updatedReplicas"].as_i64().unwrap_or(0);
    let replicas = workload.spec["replicas"].as_i64().unwrap_or(1);
    if partition <= 0 || updated >= replicas {
        return None;
    }
    let patch = r#"{"spec":{"updateStrategy":{"rollingUpdate":{"partition":0}}}}"#;
    Some(Finding {
        text: format!("Its partition of {partition} holds the new template back from the pods below it."),
        fix: format!("kubectl patch {} -p '{patch}'", evidence.workload_args()),
    })
}

fn held_by_policy(evidence: &Evidence, report: &Report, policy: &str) -> Option<Finding> {
    let outdated = outdated_pods(report);
    if outdated == 0 && !report.rolls_nothing() {
        return None;
    }
    let Report { reason, message, .. } = report;
    let text = format!("Policy {policy} holds a new template back (outdated pods: {outdated}). {reason}: {message}");
    Some(Finding { text, fix: to_go_on(evidence, report) })
}

/// The command that ends the policy's wait, or else shows it.
pub(super) fn to_go_on(evidence: &Evidence, report: &Report) -> String {
    let workload = evidence.workload_args();
    let policy = report.policy.as_deref().unwrap_or_default();
    match report.reason.as_str() {
        "Paused" => format!("ondelete resume {workload}"),
        "AwaitingApproval" => format!("ondelete approve {workload}"),
        "Partitioned" => patch_policy(evidence.id, policy, r#""partition":0"#),
        _ => format!("ondelete status {workload}"),
    }
}

fn left_to_others(evidence: &Evidence, report: &Report) -> Option<Finding> {
    let outdated = outdated_pods(report);
    if outdated == 0 {
        return None;
    }
    let text =
        format!("It is OnDelete, and its policy leaves the removal of pods to others (outdated pods: {outdated}).");
    Some(Finding { text, fix: format!("ondelete status {}", evidence.workload_args()) })
}

/// The set has no policy, or one that only observes.
fn unmanaged(evidence: &Evidence, report: &Report) -> Option<Finding> {
    let outdated = outdated_pods(report);
    if outdated == 0 && !evidence.wishes.opts_in(false) {
        return None;
    }
    let text = format!(
        "It is OnDelete and no RolloutPolicy manages it, so a new template restarts no pod (outdated pods: {outdated})."
    );
    let fix = match &report.policy {
        Some(policy) => patch_policy(evidence.id, policy, r#""mode":"Manage""#),
        None => create_policy(evidence.id),
    };
    Some(Finding { text, fix })
}

fn outdated_pods(report: &Report) -> usize {
    report.pods.iter().filter(|pod| pod.outdated).count()
}

fn create_policy(id: &WorkloadId) -> String {
    let manifest = json!({
        "apiVersion": API_VERSION,
        "kind": POLICY_KIND,
        "metadata": {"name": id.name},
        "spec": {"targetRef": {"kind": id.kind.resource().kind, "name": id.name}},
    });
    format!("echo '{manifest}' | kubectl apply -n {} -f -", id.namespace)
}

/// The command that has the set's policy cover `Config`, if it has a policy. It keeps what else that covers.
pub(super) fn to_cover_config(evidence: &Evidence) -> Option<String> {
    let report = evidence.report.as_ref()?;
    let covers = json!([report.covers.as_slice(), &[Coverage::Config]].concat());
    Some(patch_policy(evidence.id, report.policy.as_ref()?, &format!(r#""covers":{covers}"#)))
}

fn patch_policy(id: &WorkloadId, policy: &str, field: &str) -> String {
    format!(r#"kubectl patch rop/{policy} -n {} --type merge -p '{{"spec":{{{field}}}}}'"#, id.namespace)
}
