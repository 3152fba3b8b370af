//! What a restart writes into the pod template. Pure.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::Strategy;
use super::decide::Situation;
use super::record::STAMP_ANNOTATION;
use super::source::SourceId;
use super::usage::Reference;

/// The names of the stamps, and the strategic merge patch of the template that writes them.
pub fn stamp(situation: &Situation, references: &[Reference], sources: &[SourceId]) -> (Vec<String>, Value) {
    let Situation { workload, key, now, .. } = situation;
    // A resource version is never used twice, so neither is a stamp. It holds nothing of the content.
    let value = key.digest([workload.metadata.uid.as_str(), &workload.metadata.resource_version, &now.to_string()]);
    if situation.options.reload_strategy == Strategy::Annotations {
        return (vec![STAMP_ANNOTATION.into()], json!({"metadata": {"annotations": {STAMP_ANNOTATION: value}}}));
    }
    let first = workload.containers().next().and_then(|container| container["name"].as_str()).unwrap_or_default();
    let mut variables: BTreeMap<&str, BTreeSet<String>> = BTreeMap::new();
    for source in sources {
        let user = references
            .iter()
            .filter(|reference| reference.source == *source)
            .find_map(|reference| reference.container.as_deref());
        variables.entry(user.unwrap_or(first)).or_default().insert(variable(source));
    }
    let env = |names: &BTreeSet<String>| -> Value {
        names.iter().map(|name| json!({"name": name, "value": value})).collect()
    };
    // The API server puts containers in the order in which a patch names them.
    let in_order = workload.containers().filter_map(|container| variables.get_key_value(container["name"].as_str()?));
    let containers: Value = in_order.map(|(container, names)| json!({"name": container, "env": env(names)})).collect();
    (variables.into_values().flatten().collect(), json!({"spec": {"containers": containers}}))
}

fn variable(source: &SourceId) -> String {
    let words: Vec<&str> =
        source.name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    format!("STAKATER_{}_{}", words.join("_"), source.kind.lower_case()).to_uppercase()
}
