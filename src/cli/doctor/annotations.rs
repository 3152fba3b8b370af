//! Checks the annotations that ask for reloads, and the record that the operator keeps on the workload.

use super::evidence::Evidence;
use super::{Finding, template};
use crate::reload::annotations::{HOLD, MATCH, PAUSE_PERIOD, SEARCH};
use crate::reload::cron_job;
use crate::reload::source::SourceKind;
use crate::reload::workload::{Stored, WorkloadKind};

/// What keeps the annotations from having their effect.
pub(super) fn check(evidence: &Evidence) -> Vec<Finding> {
    let mut findings = invalid_annotations(evidence);
    // A source that could not be read may be the one that matches.
    if !evidence.is_incomplete() {
        findings.extend(unmatched_expressions(evidence));
        findings.extend(unmatched_search(evidence).filter(|_| evidence.covered().is_none()));
    }
    if evidence.wishes.hold {
        findings.push(Finding {
            text: format!("Restarts are held by {HOLD}."),
            fix: annotate(evidence, &format!("{HOLD}-")),
        });
    }
    if evidence.covered().is_none() {
        findings.extend(check_record(evidence));
    }
    if evidence.id.kind == WorkloadKind::CronJob
        && cron_job::is_suspended(evidence.workload)
        && evidence.wishes.opts_in(false)
    {
        findings.push(Finding {
            text: "It is suspended, so no change starts a Job.".into(),
            fix: format!(r#"kubectl patch {} -p '{{"spec":{{"suspend":false}}}}'"#, evidence.workload_args()),
        });
    }
    findings
}

fn invalid_annotations(evidence: &Evidence) -> Vec<Finding> {
    let mut findings: Vec<Finding> = Vec::new();
    for problem in &evidence.wishes.problems {
        // `kubectl annotate` can't reach an annotation of the pod template.
        let on_template = !evidence.workload.metadata.annotations.contains_key(&problem.annotation);
        let fix = if on_template {
            format!("kubectl edit {}", evidence.workload_args())
        } else {
            annotate(evidence, &problem.fix)
        };
        findings.push(Finding { text: format!("The {}", problem.text), fix });
    }
    findings
}

fn unmatched_expressions(evidence: &Evidence) -> Vec<Finding> {
    let mut findings: Vec<Finding> = Vec::new();
    for kind in SourceKind::ALL {
        for listed in evidence.wishes.listed(kind).iter().filter(|listed| listed.pattern.is_some()) {
            let matched = evidence.present_sources().any(|(id, _)| id.kind == kind && listed.matches(&id.name));
            if !matched {
                findings.push(Finding {
                    text: format!("The expression {:?} matches the whole name of no {kind:?}.", listed.text),
                    fix: format!("kubectl get {} -n {}", kind.resource().plural, evidence.id.namespace),
                });
            }
        }
    }
    findings
}

fn unmatched_search(evidence: &Evidence) -> Option<Finding> {
    if !SourceKind::ALL.into_iter().any(|kind| evidence.wishes.searches(kind))
        || evidence.present_sources().any(|(_, source)| source.matches())
    {
        return None;
    }
    let source = match evidence.present_sources().next() {
        Some((id, _)) => evidence.source_args(id),
        None => "configmap/NAME".into(),
    };
    Some(Finding {
        text: format!("It has {SEARCH}, but nothing that it references has {MATCH}."),
        fix: format!("kubectl annotate {source} {MATCH}=true"),
    })
}

fn check_record(evidence: &Evidence) -> Option<Finding> {
    let record = match evidence.workload.record() {
        Stored::Ours(record) => record,
        Stored::Absent if evidence.wishes.opts_in(false) => return Some(never_seen(evidence.id.kind)),
        _ => return None,
    };
    if record.stripped || record.stamps.iter().any(|stamp| !evidence.workload.has_stamp(stamp)) {
        return Some(stamp_stripped(evidence));
    }
    if evidence.wishes.hold {
        return None;
    }
    let since = record.pending_since?;
    Some(Finding {
        text: format!("A restart has been waiting out {PAUSE_PERIOD} since {since:.0}."),
        fix: annotate(evidence, &format!("{PAUSE_PERIOD}-")),
    })
}

fn never_seen(kind: WorkloadKind) -> Finding {
    let text = "It asks for restarts, but ondelete has left no record on it: no operator with --reload has seen it, \
                or that operator's flags leave out its kind or its namespace.";
    let mut fix =
        "helm upgrade ondelete deploy/chart -n ondelete-system --reuse-values --set reload.enabled=true".to_owned();
    let further = match kind {
        WorkloadKind::Rollout => Some("argorollouts"),
        WorkloadKind::CronJob => Some("cronjobs"),
        _ => None,
    };
    if let Some(further) = further {
        fix.push_str(&format!(" --set 'reload.workloads={{deployments,statefulsets,daemonsets,{further}}}'"));
    }
    Finding { text: text.into(), fix }
}

fn stamp_stripped(evidence: &Evidence) -> Finding {
    let what = "The stamp of the last restart was stripped from the template, by a deploy tool or an owning operator.";
    let restart = format!("ondelete restart {}", evidence.workload_args());
    let remedy = match template::to_cover_config(evidence) {
        Some(command) => format!("With covers: [Config], its policy needs no stamp for later changes: {command}"),
        None if evidence.report.is_some() => "A RolloutPolicy with covers: [Config] needs no stamp.".to_owned(),
        None => "Make that tool leave it alone, or use --reload-strategy env-vars.".to_owned(),
    };
    Finding { text: format!("{what} {remedy}"), fix: restart }
}

fn annotate(evidence: &Evidence, change: &str) -> String {
    format!("kubectl annotate {} --overwrite {change}", evidence.workload_args())
}
