//! The series about sets and policies. They are worked out from the cache at each scrape, so none outlives its object.

use std::collections::HashMap;
use std::fmt::Write;

use jiff::Timestamp;

use crate::api::{Mode, READY, SetKind};
use crate::cluster::cache::Cache;
use crate::cluster::resource::PODS;
use crate::model::Policy;
use crate::plan::{Observations, Settings, Target};

struct Family {
    name: &'static str,
    help: &'static str,
    lines: String,
}

impl Family {
    fn new(name: &'static str, help: &'static str) -> Self {
        Self { name, help, lines: String::new() }
    }

    fn add(&mut self, labels: &[(&str, &str)], value: usize) {
        let escape = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        let labels: Vec<String> = labels.iter().map(|(name, text)| format!("{name}=\"{}\"", escape(text))).collect();
        let _ = writeln!(self.lines, "{}{{{}}} {value}", self.name, labels.join(","));
    }
}

pub fn write(text: &mut String, cache: &Cache) {
    let mut stale =
        Family::new("ondelete_statefulset_stale_revision", "1 when verified but currentRevision is behind.");
    let mut mismatch = Family::new("ondelete_statefulset_revision_mismatch", "1 when the two revisions differ.");
    let mut outdated = Family::new("ondelete_statefulset_outdated_pods", "Pods that still need replacing.");
    let mut daemons = Family::new("ondelete_daemonset_outdated_pods", "Pods that still need replacing.");
    let mut state = Family::new("ondelete_policy_state", "1 for the policy's current reason.");
    let now = Timestamp::now();
    for held in cache.namespaces() {
        let mut keepers: HashMap<String, &Policy> = HashMap::new();
        for policy in held.policies() {
            if let Some(ready) = policy.status.condition(READY) {
                state.add(&[("namespace", &policy.namespace), ("policy", &policy.name), ("reason", &ready.reason)], 1);
            }
            keepers.extend(held.targets_of(policy).iter().map(|set| (set.uid.clone(), policy)));
        }
        for set in held.sets().filter(|set| set.on_delete() && cache.has(PODS, &set.namespace)) {
            let (workload, implied) = (held.workload(set), Policy::implied(set, Mode::Observe));
            let settings = Settings::or_default(keepers.get(&set.uid).copied().unwrap_or(&implied));
            let target = Target::survey(&workload, &settings, &[], &Observations::default(), now);
            if set.kind == SetKind::DaemonSet {
                let count = target.count(|slot| slot.needs_removal());
                workload
                    .set
                    .observed()
                    .then(|| daemons.add(&[("namespace", &set.namespace), ("daemonset", &set.name)], count));
                continue;
            }
            let labels = [("namespace", set.namespace.as_str()), ("statefulset", &set.name)];
            stale.add(&labels, usize::from(target.verified() && set.revisions_differ()));
            mismatch.add(&labels, usize::from(set.revisions_differ()));
            outdated.add(&labels, target.count(|slot| slot.needs_removal()));
        }
    }
    for Family { name, help, lines } in [stale, mismatch, outdated, daemons, state] {
        if !lines.is_empty() {
            let _ = write!(text, "# HELP {name} {help}\n# TYPE {name} gauge\n{lines}");
        }
    }
}
