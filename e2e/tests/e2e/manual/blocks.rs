//! Finds every YAML block of the manual, and tells what sort it is. A block of no known sort fails the tests.

use std::fs;

use ondelete_e2e::objects::from_yaml;
use ondelete_e2e::*;

use super::pages::{self, Block};

const OTHER_LANGUAGES: [&str; 4] = ["sh", "console", "text", "json"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sort {
    Manifests,
    ChartValues,
    Kustomization,
    ArgoApplication,
    FluxKustomization,
}

pub struct Example {
    pub location: String,
    pub documents: Vec<Value>,
}

pub fn examples(sort: Sort) -> Vec<Example> {
    let blocks = pages::all(&repository("")).into_iter().flat_map(|page| page.blocks);
    let mut examples = Vec::new();
    for block in blocks.filter(is_yaml) {
        let example = Example { documents: from_yaml(&block.text), location: block.location };
        if sort_of(&example) == sort {
            examples.push(example);
        }
    }
    assert!(!examples.is_empty(), "the manual has no example of {sort:?}");
    examples
}

/// YAML must not get past the tests under another name.
fn is_yaml(block: &Block) -> bool {
    let Block { location, language, text } = block;
    if language == "yaml" {
        return true;
    }
    assert!(OTHER_LANGUAGES.contains(&language.as_str()), "{location}: a block in {language:?} would not be tested");
    let has_manifest = text.contains("apiVersion:") || text.contains("\"apiVersion\"");
    assert!(!has_manifest, "{location}: put the manifest in a yaml block, so that it is tested");
    false
}

fn sort_of(example: &Example) -> Sort {
    match example.documents.as_slice() {
        [first, ..] if first["kind"].is_string() => Sort::Manifests,
        [only] if only["resources"].is_array() || only["patches"].is_array() => Sort::Kustomization,
        [only] if only["spec"]["ignoreDifferences"].is_array() => Sort::ArgoApplication,
        [only] if only["spec"]["healthChecks"].is_array() => Sort::FluxKustomization,
        [only] if has_a_chart_value(only) => Sort::ChartValues,
        _ => panic!("{}: this YAML is of no known sort; make it a whole manifest", example.location),
    }
}

fn has_a_chart_value(document: &Value) -> bool {
    let defaults = from_yaml(&fs::read_to_string(repository("deploy/chart/values.yaml")).unwrap()).remove(0);
    document.as_object().is_some_and(|values| values.keys().any(|key| defaults.get(key).is_some()))
}
