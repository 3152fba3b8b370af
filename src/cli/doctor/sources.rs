//! Checks that each ConfigMap and Secret is there, has the keys that are used, and is no newer than the pods.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::evidence::{Evidence, SourceState};
use super::{Diagnosis, Finding, template};
use crate::cli::report::Report;
use crate::reload::annotations::{AUTO, IGNORE};
use crate::reload::source::{Source, SourceId, SourceKind};
use crate::reload::usage::{Reference, Way};
use crate::text::some_of;

const IMMUTABLE_NOTE: &str = "; immutable: to change it, create one under a new name, \
                              since a node may keep serving its cached copy of the old";

/// Adds a line of facts for each source, and what is wrong with it.
pub(super) fn check(evidence: &Evidence, diagnosis: &mut Diagnosis) {
    if evidence.sources.is_empty() {
        diagnosis.facts.push("It uses no ConfigMap or Secret.".into());
    }
    let references = evidence.workload.references();
    for (id, state) in &evidence.sources {
        let uses: Vec<&Reference> = references.iter().filter(|reference| reference.source == *id).collect();
        let check = SourceCheck { evidence, id, uses };
        let fact = match state {
            SourceState::Forbidden { access } => format!("not checked: not allowed to {access}"),
            SourceState::Missing => check.missing(&mut diagnosis.findings),
            SourceState::Present(source) => check.present(source, &mut diagnosis.findings),
        };
        diagnosis.facts.push(format!("{id} ({}): {fact}", check.ways()));
    }
}

/// One source, and how the workload uses it.
struct SourceCheck<'a> {
    evidence: &'a Evidence<'a>,
    id: &'a SourceId,
    /// Empty if only an annotation lists the source.
    uses: Vec<&'a Reference>,
}

impl SourceCheck<'_> {
    fn ways(&self) -> String {
        if self.uses.is_empty() {
            return "listed, not referenced".into();
        }
        let ways: BTreeSet<Way> = self.uses.iter().map(|reference| reference.way).collect();
        let names: Vec<&str> = ways.into_iter().map(way_name).collect();
        names.join(", ")
    }

    /// Adds the findings on a source that does not exist, and returns its fact.
    fn missing(&self, findings: &mut Vec<Finding>) -> String {
        let Self { evidence, id, uses } = self;
        if !uses.is_empty() && uses.iter().all(|reference| reference.optional) {
            return "missing, and optional".into();
        }
        let effect = if uses.is_empty() { "an annotation lists it in vain" } else { "new pods can't start" };
        let namespace = &evidence.id.namespace;
        let fix = match id.kind {
            SourceKind::ConfigMap => format!("kubectl create configmap {} -n {namespace} --from-file=FILE", id.name),
            SourceKind::Secret => format!("kubectl create secret generic {} -n {namespace} --from-file=FILE", id.name),
            SourceKind::SecretProviderClass => format!("kubectl apply -n {namespace} -f FILE"),
        };
        let deletion = if evidence.wishes.opts_in(false) { " Deleting a resource never restarts a pod." } else { "" };
        findings.push(Finding { text: format!("{id} is missing: {effect}.{deletion}"), fix });
        "missing".into()
    }

    /// Adds the findings on a source that exists, and returns its fact.
    fn present(&self, source: &Source, findings: &mut Vec<Finding>) -> String {
        let id = self.id;
        let args = self.evidence.source_args(id);
        for key in self.missing_keys(source) {
            findings.push(Finding {
                text: format!("{id} has no key {key}: new pods can't start."),
                fix: format!("kubectl edit {args}"),
            });
        }
        for mark in source.unreadable_marks() {
            findings.push(Finding {
                text: format!("Annotation {mark} of {id} is neither true nor false."),
                fix: format!("kubectl annotate {args} --overwrite {mark}=true"),
            });
        }
        let is_followed = !source.is_ignored() && !self.evidence.wishes.excludes(id);
        let mut fact = match self.evidence.covered() {
            _ if id.kind == SourceKind::SecretProviderClass => "only a rotation by the driver counts".to_owned(),
            Some(report) if is_followed => self.ask_the_policy(report, source, findings),
            _ => self.compare_with_pods(source, findings),
        };
        if source.immutable {
            fact.push_str(IMMUTABLE_NOTE);
        }
        fact
    }

    fn missing_keys(&self, source: &Source) -> BTreeSet<&str> {
        let required = self.uses.iter().filter(|reference| !reference.optional);
        let keys = required.filter_map(|reference| reference.key.as_deref());
        keys.filter(|key| !source.has_key(key)).collect()
    }

    /// The policy goes by content, and so knows better than the times of the writes.
    fn ask_the_policy(&self, report: &Report, source: &Source, findings: &mut Vec<Finding>) -> String {
        let title = self.id.to_string();
        let args = self.evidence.workload_args();
        if report.unjudged.contains(&title) {
            let text = format!("The operator has yet to judge the last write to {title}. It may not be running.");
            findings.push(Finding { text, fix: format!("ondelete wait {args}") });
            return "newer than its policy's status".to_owned();
        }
        let stale = report.pods.iter().filter(|pod| pod.stale_config.contains(&title));
        let names: Vec<&str> = stale.map(|pod| pod.name.as_str()).collect();
        // The policy takes the first content that it sees for that of all pods.
        let was_too_late = report.never_changed.get(&title).is_some_and(|seen| self.last_change(source) <= Some(*seen));
        if names.is_empty() && was_too_late {
            return format!("its policy follows it; {}", self.compare_with_pods(source, findings));
        }
        if names.is_empty() {
            return "its policy follows it, and finds no pod stale".to_owned();
        }
        findings.push(Finding {
            text: format!("{title} makes {} stale. {}: {}", some_of(&names, ", "), report.reason, report.message),
            fix: template::to_go_on(self.evidence, report),
        });
        format!("{} of {} pods may lack its present content", names.len(), report.pods.len())
    }

    /// Adds a finding if a pod started before the source last changed, and returns the fact.
    fn compare_with_pods(&self, source: &Source, findings: &mut Vec<Finding>) -> String {
        const UP_TO_DATE: &str = "no running pod is older than its last change";
        let Some(changed) = self.last_change(source) else { return UP_TO_DATE.into() };
        let starts = &self.evidence.pod_starts;
        let older = starts.iter().filter(|started| **started < changed).count();
        if older == 0 {
            return UP_TO_DATE.into();
        }
        let count = format!("{older} of {} running pods are older than", starts.len());
        let why = self.why_not_updated(source);
        let advice = self.advice(source);
        let command = if source.immutable { "kubectl edit" } else { "ondelete restart" };
        findings.push(Finding {
            text: format!("{count} the last change of {} ({changed}). {why}{advice}", self.id),
            fix: format!("{command} {}", self.evidence.workload_args()),
        });
        format!("{count} its last change")
    }

    /// Only the keys that are used count. The key `None` stands for all of them.
    fn last_change(&self, source: &Source) -> Option<Timestamp> {
        let mut keys: Vec<Option<&str>> = self.uses.iter().map(|reference| reference.key.as_deref()).collect();
        if keys.is_empty() {
            keys.push(None);
        }
        let written = keys.into_iter().filter_map(|key| source.written_at(key));
        written.chain(source.metadata.creation_timestamp).max()
    }

    fn why_not_updated(&self, source: &Source) -> &'static str {
        match self.uses.iter().map(|reference| reference.way).find(|way| *way != Way::Volume) {
            Some(Way::SubPath) => "A subPath mount never updates.",
            Some(_) => "Environment variables are read only at the start.",
            None if source.immutable || self.uses.is_empty() => "They have not been restarted since.",
            None => "The mounted files do update, but most programs don't read them again.",
        }
    }

    fn advice(&self, source: &Source) -> String {
        let wishes = &self.evidence.wishes;
        let automatic = wishes.lists(self.id)
            || wishes.is_automatic(self.id.kind, false)
            || (wishes.searches(self.id.kind) && source.matches());
        if source.immutable {
            " It is immutable: give the new content a new name, and reference that.".into()
        } else if source.is_ignored() {
            format!(" It has {IGNORE}, so it restarts nothing.")
        } else if wishes.excludes(self.id) {
            " The workload excludes it from restarts.".into()
        } else if self.evidence.covered().is_some() {
            " Its policy began to follow it only afterwards, and replaces them next time.".into()
        } else if automatic {
            String::new()
        } else if self.evidence.report.is_some() {
            " With covers: [Config] in a policy of mode Manage, `ondelete run --reload` replaces them next time.".into()
        } else {
            format!(" With the annotation {AUTO}=true, `ondelete run --reload` restarts them next time.")
        }
    }
}

fn way_name(way: Way) -> &'static str {
    match way {
        Way::Environment => "environment",
        Way::Volume => "volume",
        Way::SubPath => "subPath",
    }
}
