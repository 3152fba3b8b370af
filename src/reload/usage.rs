//! Finds the ConfigMaps and Secrets that a pod template references.

use serde_json::Value;

use super::source::{SourceId, SourceKind};

#[derive(Clone, Debug, PartialEq)]
pub struct Reference {
    pub source: SourceId,
    /// None for the whole of it.
    pub key: Option<String>,
    pub optional: bool,
    pub way: Way,
    /// The container that uses it, unless that is an init container, or none does.
    pub container: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Way {
    Environment,
    Volume,
    SubPath,
}

pub fn items<'a>(object: &'a Value, list: &str) -> impl Iterator<Item = &'a Value> + Clone + use<'a> {
    object[list].as_array().into_iter().flatten()
}

pub fn references(template: &Value) -> Vec<Reference> {
    let pod = &template["spec"];
    let main = items(pod, "containers").map(|container| (container, container["name"].as_str()));
    let containers = main.chain(items(pod, "initContainers").map(|container| (container, None)));
    let mut found: Vec<Reference> = Vec::new();
    let mut add = |kind: SourceKind, selector: &Value, way: Way, container: Option<&str>| {
        let Some(name) = selector["name"].as_str().or(selector["secretName"].as_str()).filter(|name| !name.is_empty())
        else {
            return;
        };
        let keys: Vec<&str> =
            items(selector, "items").chain([selector]).filter_map(|item| item["key"].as_str()).collect();
        found.extend(keys.iter().map(Some).chain(keys.is_empty().then_some(None)).map(|key| Reference {
            source: SourceId { kind, name: name.to_owned() },
            key: key.map(|key| (*key).to_owned()),
            optional: selector["optional"] == true,
            way,
            container: container.map(str::to_owned),
        }));
    };
    for (kind, field) in [(SourceKind::ConfigMap, "configMap"), (SourceKind::Secret, "secret")] {
        for (container, name) in containers.clone() {
            items(container, "env")
                .for_each(|entry| add(kind, &entry["valueFrom"][format!("{field}KeyRef")], Way::Environment, name));
            items(container, "envFrom")
                .for_each(|entry| add(kind, &entry[format!("{field}Ref")], Way::Environment, name));
        }
        for volume in items(pod, "volumes") {
            let mut mounts: Vec<(Way, Option<&str>)> = Vec::new();
            for (container, name) in containers.clone() {
                let of_this_volume = items(container, "volumeMounts").filter(|mount| mount["name"] == volume["name"]);
                let partial = |mount: &Value| mount.get("subPath").or(mount.get("subPathExpr")).is_some();
                mounts.extend(
                    of_this_volume.map(|mount| (if partial(mount) { Way::SubPath } else { Way::Volume }, name)),
                );
            }
            mounts.extend(mounts.is_empty().then_some((Way::Volume, None)));
            for selector in items(&volume["projected"], "sources").chain([volume]).map(|source| &source[field]) {
                mounts.iter().for_each(|(way, container)| add(kind, selector, *way, *container));
            }
        }
    }
    found
}
