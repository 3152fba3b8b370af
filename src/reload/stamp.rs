//! Builds the [`Stamp`] that a restart writes into the pod template. Pure.
//!
//! Any change to the template makes the workload's controller replace its pods. The strategy says whether that change
//! is an annotation or an environment variable. An Argo Rollout may ask for `spec.restartAt` instead.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::Strategy;
use super::decide::Situation;
use super::record::STAMP_ANNOTATION;
use super::source::SourceId;
use super::usage::{Reference, items};
use super::wishes::Wishes;
use super::workload::WorkloadKind;
use crate::api::Time;

/// The change to a workload that restarts it.
pub struct Stamp {
    /// The annotation or the variables that it writes.
    pub names: Vec<String>,
    /// A patch of the spec: a merge patch for an Argo Rollout, and a strategic one for the other kinds.
    pub spec: Value,
}

/// The stamp for a restart because these sources have changed.
pub fn stamp(situation: &Situation, wishes: &Wishes, references: &[Reference], sources: &[SourceId]) -> Stamp {
    let Situation { id, workload, key, now, .. } = situation;
    if id.kind == WorkloadKind::Rollout && wishes.restarts_in_place {
        return Stamp { names: Vec::new(), spec: json!({"restartAt": Time::rounded(*now)}) };
    }
    // A resource version is never used twice, so neither is a stamp. It holds nothing of the content.
    let value = key.digest([workload.metadata.uid.as_str(), &workload.metadata.resource_version, &now.to_string()]);
    match situation.options.reload_strategy {
        Strategy::Annotations => Stamp {
            names: vec![STAMP_ANNOTATION.into()],
            spec: json!({"template": {"metadata": {"annotations": {STAMP_ANNOTATION: value}}}}),
        },
        Strategy::EnvVars => in_variables(situation, references, sources, &value),
    }
}

/// Sets one variable for each source, in the first container that uses it, or else in the first of all.
fn in_variables(situation: &Situation, references: &[Reference], sources: &[SourceId], value: &str) -> Stamp {
    let workload = situation.workload;
    let names: Vec<&str> = workload.containers().map(name_of).collect();
    let mut variables: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
    for source in sources {
        let uses = references.iter().filter(|reference| reference.source == *source);
        let user = uses.map(|reference| reference.container.as_str()).find(|user| names.contains(user));
        variables.entry(user.or(names.first().copied()).unwrap_or_default()).or_default().insert(variable(source));
    }
    // The API server puts containers in the order in which a patch names them, so the patch keeps their order.
    let mut containers: Vec<Value> = Vec::new();
    for container in workload.containers() {
        let own = variables.get(name_of(container)).into_iter().flatten();
        let env: Vec<Value> = own.map(|name| json!({"name": name, "value": value})).collect();
        if situation.id.kind == WorkloadKind::Rollout {
            containers.push(with_variables(container, env));
        } else if !env.is_empty() {
            containers.push(json!({"name": container["name"], "env": env}));
        }
    }
    let spec = json!({"template": {"spec": {"containers": containers}}});
    Stamp { names: variables.into_values().flatten().collect(), spec }
}

fn name_of(entry: &Value) -> &str {
    entry["name"].as_str().unwrap_or_default()
}

/// A merge patch replaces a list, so it must have each container whole.
fn with_variables(container: &Value, variables: Vec<Value>) -> Value {
    let mut whole = container.clone();
    if !variables.is_empty() {
        let others = items(container, "env").filter(|old| variables.iter().all(|new| name_of(new) != name_of(old)));
        whole["env"] = others.chain(&variables).cloned().collect();
    }
    whole
}

/// The name that Stakater Reloader gives the variable, such as `STAKATER_DB_SECRET`.
fn variable(source: &SourceId) -> String {
    let words: Vec<&str> =
        source.name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    format!("STAKATER_{}_{}", words.join("_"), source.kind.lower_case()).to_uppercase()
}
