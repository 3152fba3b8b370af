//! Builds the [`Stamp`] that a restart writes into the pod template. Pure.
//!
//! Any change to the template makes the workload's controller replace its pods. The strategy says whether that change
//! is an annotation or an environment variable.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::Strategy;
use super::decide::Situation;
use super::record::STAMP_ANNOTATION;
use super::source::SourceId;
use super::usage::Reference;
use super::workload::Workload;

/// The change to the template that restarts a workload.
pub struct Stamp {
    /// The annotation or the variables that it writes.
    pub names: Vec<String>,
    /// A strategic merge patch of the template.
    pub template: Value,
}

/// The stamp for a restart because these sources have changed.
pub fn stamp(situation: &Situation, references: &[Reference], sources: &[SourceId]) -> Stamp {
    let Situation { workload, key, now, .. } = situation;
    // A resource version is never used twice, so neither is a stamp. It holds nothing of the content.
    let value = key.digest([workload.metadata.uid.as_str(), &workload.metadata.resource_version, &now.to_string()]);
    match situation.options.reload_strategy {
        Strategy::Annotations => Stamp {
            names: vec![STAMP_ANNOTATION.into()],
            template: json!({"metadata": {"annotations": {STAMP_ANNOTATION: value}}}),
        },
        Strategy::EnvVars => in_variables(workload, references, sources, &value),
    }
}

/// Sets one variable for each source, in the first container that uses it, or else in the first of all.
fn in_variables(workload: &Workload, references: &[Reference], sources: &[SourceId], value: &str) -> Stamp {
    let first = workload.containers().next().and_then(|container| container["name"].as_str()).unwrap_or_default();
    let mut variables: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
    for source in sources {
        let mut uses = references.iter().filter(|reference| reference.source == *source);
        let user = uses.find_map(|reference| reference.container.as_deref());
        variables.entry(user.unwrap_or(first)).or_default().insert(variable(source));
    }
    // The API server puts containers in the order in which a patch names them, so the patch keeps their order.
    let mut containers = Vec::new();
    for container in workload.containers().filter_map(|container| container["name"].as_str()) {
        if let Some(names) = variables.get(container) {
            let env: Value = names.iter().map(|name| json!({"name": name, "value": value})).collect();
            containers.push(json!({"name": container, "env": env}));
        }
    }
    Stamp { names: variables.into_values().flatten().collect(), template: json!({"spec": {"containers": containers}}) }
}

/// The name that Stakater Reloader gives the variable, such as `STAKATER_DB_SECRET`.
fn variable(source: &SourceId) -> String {
    let words: Vec<&str> =
        source.name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    format!("STAKATER_{}_{}", words.join("_"), source.kind.lower_case()).to_uppercase()
}
