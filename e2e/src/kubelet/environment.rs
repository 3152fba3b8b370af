//! What a container finds around it: the programs of its image, and its variables.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::api::{Api, Kind, Refusal};
use crate::objects::Object;

/// Stands for a container image: this machine's programs, and the variables that find further ones.
#[derive(Clone, Debug, Default)]
pub struct Image {
    variables: BTreeMap<String, String>,
}

impl Image {
    /// Puts the program's folder first on PATH, and takes over the command's variables.
    pub fn with(mut self, program: &Command) -> Self {
        let mut folders: Vec<String> = self.variables.remove("PATH").into_iter().collect();
        for (key, value) in program.get_envs() {
            self = self.env(&key.to_string_lossy(), &value.unwrap_or_default().to_string_lossy());
        }
        folders.extend(self.variables.remove("PATH"));
        if folders.is_empty() {
            folders.extend(std::env::var("PATH"));
        }
        let own = Path::new(program.get_program()).parent().expect("a program's path");
        self.env("PATH", &format!("{}:{}", own.display(), folders.join(":")))
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.variables.insert(name.into(), value.into());
        self
    }
}

pub(super) async fn variables(
    api: &Api,
    pod: &Value,
    container: &Value,
    image: &Image,
    folder: &Path,
) -> Result<BTreeMap<String, String>, Refusal> {
    let mut variables = image.variables.clone();
    variables.extend(["HOME", "POD_DATA"].map(|name| (name.to_owned(), folder.display().to_string())));
    variables.insert("HOSTNAME".into(), pod.name().into());
    for variable in container.items("/env") {
        let source = &variable["valueFrom"];
        let value = if let Some(reference) = source.get("fieldRef") {
            field(pod, reference.text("/fieldPath"))
        } else if let Some(reference) = source.get("secretKeyRef") {
            let encoded = key_of(api, "Secret", reference).await?;
            String::from_utf8_lossy(&BASE64_STANDARD.decode(encoded).expect("a Secret holds base64")).into_owned()
        } else if let Some(reference) = source.get("configMapKeyRef") {
            key_of(api, "ConfigMap", reference).await?
        } else {
            expand(variable.text("/value"), &variables)
        };
        variables.insert(variable.text("/name").into(), value);
    }
    Ok(variables)
}

async fn key_of(api: &Api, kind: &str, reference: &Value) -> Result<String, Refusal> {
    // Any code but 404, which would wait for the pod to change.
    let missing = || Refusal { code: 0, message: format!("no {kind} has {reference}") };
    let object = api.try_get(Kind("v1", kind), reference.text("/name")).await.map_err(|_| missing())?;
    object["data"][reference.text("/key")].as_str().map(str::to_owned).ok_or_else(missing)
}

/// The downward API: `metadata.name`, or `metadata.labels['key']`.
fn field(pod: &Value, path: &str) -> String {
    let (dotted, key) = path.split_once("['").map_or((path, None), |(map, key)| (map, key.strip_suffix("']")));
    dotted.split('.').chain(key).fold(pod, |value, step| &value[step]).as_str().unwrap_or_default().into()
}

/// `$(NAME)` stays as it is if the name is unknown, and `$$` is `$`.
pub(super) fn expand(template: &str, variables: &BTreeMap<String, String>) -> String {
    let mut text = String::new();
    let mut rest = template;
    while let Some((before, after)) = rest.split_once('$') {
        let reference = after.strip_prefix('(').and_then(|inner| inner.split_once(')'));
        let known = reference.and_then(|(name, after)| Some((variables.get(name)?.as_str(), after)));
        let (value, after) = known.unwrap_or(("$", after.strip_prefix('$').unwrap_or(after)));
        text.extend([before, value]);
        rest = after;
    }
    text + rest
}
