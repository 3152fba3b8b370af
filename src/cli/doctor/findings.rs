//! What is wrong with a workload's configuration, from what was read. Pure.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use crate::api::Mode;
use crate::cli::report::Report;
use crate::reload::annotations::{AUTO, HOLD, IGNORE, MATCH, PAUSE_PERIOD, SEARCH, Wishes};
use crate::reload::record::Record;
use crate::reload::source::{Source, SourceId, SourceKind};
use crate::reload::usage::{Reference, Way};
use crate::reload::workload::{Stored, Workload, WorkloadId};

pub struct Case<'a> {
    pub id: &'a WorkloadId,
    pub workload: &'a Workload,
    /// Each is there, missing, or may not be read.
    pub sources: BTreeMap<SourceId, Result<Option<Source>, String>>,
    /// When each running pod started.
    pub pods: Vec<Timestamp>,
    /// Of an OnDelete set.
    pub report: Option<Report>,
}

pub struct Finding {
    pub text: String,
    /// The command that fixes it.
    pub fix: String,
}

fn finding(text: impl Into<String>, fix: String) -> Finding {
    Finding { text: text.into(), fix }
}

/// A line of facts for each resource, and the findings.
pub fn examine(case: &Case) -> (Vec<String>, Vec<Finding>) {
    let (wishes, references) = (case.workload.wishes(), case.workload.references());
    let (mut facts, mut findings): (Vec<String>, Vec<Finding>) = Default::default();
    for (id, read) in &case.sources {
        let uses: Vec<&Reference> = references.iter().filter(|reference| reference.source == *id).collect();
        let state = match read {
            Err(error) => format!("not checked: {error}"),
            Ok(None) => case.missing(id, &uses, &mut findings),
            Ok(Some(source)) => case.present(id, source, &uses, &wishes, &mut findings),
        };
        facts.push(format!("{id} ({}): {state}", ways(&uses)));
    }
    facts.extend(facts.is_empty().then(|| "It uses no ConfigMap or Secret.".into()));
    case.annotations(&wishes, &mut findings);
    // First, since no restart helps until it is mended.
    findings.splice(..0, case.held_template(&wishes));
    (facts, findings)
}

fn ways(uses: &[&Reference]) -> String {
    let ways: BTreeSet<Way> = uses.iter().map(|reference| reference.way).collect();
    let names = ways.iter().map(|way| match way {
        Way::Environment => "environment",
        Way::Volume => "volume",
        Way::SubPath => "subPath",
    });
    if uses.is_empty() { "listed, not referenced".into() } else { names.collect::<Vec<&str>>().join(", ") }
}

impl Case<'_> {
    /// As kubectl and ondelete both take it.
    fn target(&self) -> String {
        format!("{}/{} -n {}", self.id.kind.resource().kind.to_lowercase(), self.id.name, self.id.namespace)
    }

    fn source(&self, id: &SourceId) -> String {
        format!("{}/{} -n {}", id.kind.lower_case(), id.name, self.id.namespace)
    }

    fn missing(&self, id: &SourceId, uses: &[&Reference], findings: &mut Vec<Finding>) -> String {
        if !uses.is_empty() && uses.iter().all(|reference| reference.optional) {
            return "missing, and optional".into();
        }
        let effect = if uses.is_empty() { "an annotation lists it in vain" } else { "new pods can't start" };
        let kind = if id.kind == SourceKind::Secret { "secret generic" } else { "configmap" };
        findings.push(finding(
            format!("{id} is missing: {effect}."),
            format!("kubectl create {kind} {} -n {} --from-file=FILE", id.name, self.id.namespace),
        ));
        "missing".into()
    }

    fn present(
        &self,
        id: &SourceId,
        source: &Source,
        uses: &[&Reference],
        wishes: &Wishes,
        findings: &mut Vec<Finding>,
    ) -> String {
        let required =
            uses.iter().filter(|reference| !reference.optional).filter_map(|reference| reference.key.as_deref());
        for key in required.filter(|key| !source.has_key(key)).collect::<BTreeSet<&str>>() {
            findings.push(finding(
                format!("{id} has no key {key}: new pods can't start."),
                format!("kubectl edit {}", self.source(id)),
            ));
        }
        for mark in source.unreadable_marks() {
            let fix = format!("kubectl annotate {} --overwrite {mark}=true", self.source(id));
            findings.push(finding(format!("Annotation {mark} of {id} is neither true nor false."), fix));
        }
        let keys = uses.iter().map(|reference| reference.key.as_deref()).chain(uses.is_empty().then_some(None));
        let changed = keys.filter_map(|key| source.written_at(key)).chain(source.metadata.creation_timestamp).max();
        let older = self.pods.iter().filter(|started| Some(**started) < changed).count();
        let renaming =
            "to change it, create one under a new name, since a node may keep serving its cached copy of the old";
        let immutable = if source.immutable { format!("; immutable: {renaming}") } else { String::new() };
        let Some(changed) = changed.filter(|_| older > 0) else {
            return format!("no running pod is older than its last change{immutable}");
        };

        let count = format!("{older} of {} running pods are older than", self.pods.len());
        let why = match uses.iter().map(|reference| reference.way).find(|way| *way != Way::Volume) {
            Some(Way::SubPath) => "A subPath mount never updates.",
            Some(_) => "Environment variables are read only at the start.",
            None if source.immutable || uses.is_empty() => "They have not been restarted since.",
            None => "The mounted files do update, but most programs don't read them again.",
        };
        let automatic = wishes.lists(id) || wishes.is_automatic(id.kind, false) || (wishes.search && source.matches());
        let advice = match () {
            () if source.immutable => " It is immutable: give the new content a new name, and reference that.".into(),
            () if source.is_ignored() => format!(" It has {IGNORE}, so it restarts nothing."),
            () if wishes.excludes(id) => " The workload excludes it from restarts.".into(),
            () if automatic => String::new(),
            () => format!(" With the annotation {AUTO}=true, `ondelete run --reload` restarts them next time."),
        };
        let fix = if source.immutable {
            format!("kubectl edit {}", self.target())
        } else {
            format!("ondelete restart {}", self.target())
        };
        findings.push(finding(format!("{count} the last change of {id} ({changed}). {why}{advice}"), fix));
        format!("{count} its last change{immutable}")
    }

    fn annotations(&self, wishes: &Wishes, findings: &mut Vec<Finding>) {
        let annotate = |change: &str| format!("kubectl annotate {} --overwrite {change}", self.target());
        for problem in &wishes.problems {
            let on_template = !self.workload.metadata.annotations.contains_key(&problem.annotation);
            let fix = if on_template { format!("kubectl edit {}", self.target()) } else { annotate(&problem.fix) };
            findings.push(finding(format!("The {}", problem.text), fix));
        }
        let unchecked = self.sources.values().any(Result::is_err);
        let present = || self.sources.iter().filter_map(|(id, read)| Some((id, read.as_ref().ok()?.as_ref()?)));
        for kind in SourceKind::ALL {
            let in_vain = wishes.listed(kind).iter().filter(|listed| listed.pattern.is_some() && !unchecked);
            for listed in in_vain.filter(|listed| !present().any(|(id, _)| id.kind == kind && listed.matches(&id.name)))
            {
                let text = format!("The expression {:?} matches the whole name of no {kind:?}.", listed.text);
                findings
                    .push(finding(text, format!("kubectl get {} -n {}", kind.resource().plural, self.id.namespace)));
            }
        }
        if wishes.search && !unchecked && !present().any(|(_, source)| source.matches()) {
            let source = present().next().map_or("configmap/NAME".into(), |(id, _)| self.source(id));
            findings.push(finding(
                format!("It has {SEARCH}, but nothing that it references has {MATCH}."),
                format!("kubectl annotate {source} {MATCH}=true"),
            ));
        }
        if wishes.hold {
            findings.push(finding(format!("Restarts are held by {HOLD}."), annotate(&format!("{HOLD}-"))));
        }
        match self.workload.record() {
            Stored::Ours(record)
                if record.stripped || record.stamps.iter().any(|stamp| !self.workload.has_stamp(stamp)) =>
            {
                let text = "The stamp of the last restart was stripped from the template, by a deploy tool or an owning operator. \
                            Make that tool leave it alone, or use --reload-strategy env-vars.";
                findings.push(finding(text, format!("ondelete restart {}", self.target())));
            }
            Stored::Ours(Record { pending_since: Some(since), .. }) if !wishes.hold => {
                let text = format!("A restart has been waiting out {PAUSE_PERIOD} since {since:.0}.");
                findings.push(finding(text, annotate(&format!("{PAUSE_PERIOD}-"))));
            }
            Stored::Absent if wishes.opts_in(false) => {
                let text = "It asks for restarts, but ondelete has left no record on it: no operator with --reload has seen it.";
                findings.push(finding(
                    text,
                    "helm upgrade ondelete deploy/chart -n ondelete-system --reuse-values --set reload.enabled=true"
                        .into(),
                ));
            }
            _ => {}
        }
    }

    fn held_template(&self, wishes: &Wishes) -> Option<Finding> {
        let (spec, status, target) = (&self.workload.spec, &self.workload.status, self.target());
        if spec["paused"] == true {
            return Some(finding(
                "The Deployment is paused, so no new template reaches its pods.",
                format!("kubectl rollout resume {target}"),
            ));
        }
        let partition = spec["updateStrategy"]["rollingUpdate"]["partition"].as_i64().unwrap_or(0);
        if partition > 0 && status["updatedReplicas"].as_i64().unwrap_or(0) < spec["replicas"].as_i64().unwrap_or(1) {
            let fix = format!(
                r#"kubectl patch {target} -p '{{"spec":{{"updateStrategy":{{"rollingUpdate":{{"partition":0}}}}}}}}'"#
            );
            return Some(finding(
                format!("Its partition of {partition} holds the new template back from the pods below it."),
                fix,
            ));
        }
        let report = self.report.as_ref()?;
        let outdated = report.pods.iter().filter(|pod| pod.outdated).count();
        match (&report.policy, report.mode) {
            (Some(policy), Some(Mode::Manage)) => (outdated > 0 || report.rolls_nothing()).then(|| {
                let fix = match report.reason.as_str() {
                    "Paused" => format!("ondelete resume {target}"),
                    "AwaitingApproval" => format!("ondelete approve {target}"),
                    "Partitioned" => self.patch_policy(policy, r#""partition":0"#),
                    _ => format!("ondelete status {target}"),
                };
                finding(format!("Policy {policy} holds a new template back (outdated pods: {outdated}). {}: {}", report.reason, report.message), fix)
            }),
            (Some(_), Some(Mode::StatusOnly)) => (outdated > 0).then(|| {
                let text = format!("It is OnDelete, and its policy leaves the removal of pods to others (outdated pods: {outdated}).");
                finding(text, format!("ondelete status {target}"))
            }),
            (policy, _) => (outdated > 0 || wishes.opts_in(false)).then(|| {
                let WorkloadId { namespace, kind, name } = self.id;
                let manifest = serde_json::json!({
                    "apiVersion": crate::api::API_VERSION,
                    "kind": crate::api::POLICY_KIND,
                    "metadata": {"name": name},
                    "spec": {"targetRef": {"kind": kind.resource().kind, "name": name}},
                });
                let create = || format!("echo '{manifest}' | kubectl apply -n {namespace} -f -");
                let text = format!("It is OnDelete and no RolloutPolicy manages it, so a new template restarts no pod (outdated pods: {outdated}).");
                finding(text, policy.as_ref().map_or_else(create, |policy| self.patch_policy(policy, r#""mode":"Manage""#)))
            }),
        }
    }

    fn patch_policy(&self, policy: &str, field: &str) -> String {
        format!(r#"kubectl patch rop/{policy} -n {} --type merge -p '{{"spec":{{{field}}}}}'"#, self.id.namespace)
    }
}
