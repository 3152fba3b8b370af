//! Finds the sources that a pod template uses.
//!
//! Each use is a [`Reference`] to a source or to one of its keys, and the [`Way`] says how it reaches the container.

use serde_json::{Value, json};

use super::source::{SourceId, SourceKind};

/// One use of a source.
#[derive(Clone, Debug, PartialEq)]
pub struct Reference {
    pub source: SourceId,
    /// `None` for the whole of it.
    pub key: Option<String>,
    /// The pod starts without it.
    pub optional: bool,
    pub way: Way,
    /// The container that uses it, which may be an init container.
    pub container: String,
}

/// How a container gets the content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Way {
    Environment,
    Volume,
    /// A mount of one file, which the kubelet never updates.
    SubPath,
}

/// The elements of a list in an object. A list that is missing has none.
pub fn items<'a>(object: &'a Value, list: &str) -> impl Iterator<Item = &'a Value> + Clone + use<'a> {
    object[list].as_array().into_iter().flatten()
}

/// Every use of a source: the ConfigMaps, then the Secrets, and then the SecretProviderClasses.
pub fn references(template: &Value) -> Vec<Reference> {
    let pod = &template["spec"];
    let mut found = Vec::new();
    for (kind, field) in [(SourceKind::ConfigMap, "configMap"), (SourceKind::Secret, "secret")] {
        for (container, name) in containers(pod) {
            let user = User { way: Way::Environment, container: name };
            for variable in items(container, "env") {
                found.extend(read(kind, &variable["valueFrom"][format!("{field}KeyRef")], user));
            }
            for bulk in items(container, "envFrom") {
                found.extend(read(kind, &bulk[format!("{field}Ref")], user));
            }
        }
        for volume in items(pod, "volumes") {
            let users = mounts(pod, volume);
            for source in items(&volume["projected"], "sources").chain([volume]) {
                for user in &users {
                    found.extend(read(kind, &source[field], *user));
                }
            }
        }
    }
    for volume in items(pod, "volumes") {
        let class = json!({"name": volume["csi"]["volumeAttributes"]["secretProviderClass"]});
        for user in mounts(pod, volume) {
            found.extend(read(SourceKind::SecretProviderClass, &class, user));
        }
    }
    found
}

/// Who uses a source, and how.
#[derive(Clone, Copy)]
struct User<'a> {
    way: Way,
    container: &'a str,
}

/// Each container with its name, the init containers last.
fn containers(pod: &Value) -> impl Iterator<Item = (&Value, &str)> {
    let all = items(pod, "containers").chain(items(pod, "initContainers"));
    all.map(|container| (container, container["name"].as_str().unwrap_or_default()))
}

/// The mounts of a volume. The kubelet does not even read the source of one that no container mounts.
fn mounts<'a>(pod: &'a Value, volume: &Value) -> Vec<User<'a>> {
    let mut users = Vec::new();
    for (container, name) in containers(pod) {
        for mount in items(container, "volumeMounts").filter(|mount| mount["name"] == volume["name"]) {
            let partial = mount.get("subPath").is_some() || mount.get("subPathExpr").is_some();
            users.push(User { way: if partial { Way::SubPath } else { Way::Volume }, container: name });
        }
    }
    users
}

/// Reads a selector such as `secretKeyRef`. It gives a reference for each key that it names, or one for the whole.
fn read(kind: SourceKind, selector: &Value, user: User) -> Vec<Reference> {
    let name = selector["name"].as_str().or(selector["secretName"].as_str()).unwrap_or_default();
    if name.is_empty() {
        return Vec::new();
    }
    let reference = |key: Option<&str>| Reference {
        source: SourceId { kind, name: name.to_owned() },
        key: key.map(str::to_owned),
        optional: selector["optional"] == true,
        way: user.way,
        container: user.container.to_owned(),
    };
    let keys = items(selector, "items").chain([selector]).filter_map(|item| item["key"].as_str());
    let of_keys: Vec<Reference> = keys.map(|key| reference(Some(key))).collect();
    if of_keys.is_empty() { vec![reference(None)] } else { of_keys }
}
