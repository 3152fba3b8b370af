//! Reads Secrets for one attempt, and keeps their values out of whatever that attempt reports.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::Deserialize;

use crate::api::SecretSource;
use crate::cluster::Cluster;
use crate::cluster::resource::SECRETS;

pub struct Secrets<'a> {
    cluster: &'a Cluster,
    namespace: &'a str,
    read: BTreeMap<String, BTreeMap<String, String>>,
    /// Each form in which a value could come back.
    hidden: Vec<String>,
}

impl<'a> Secrets<'a> {
    pub fn new(cluster: &'a Cluster, namespace: &'a str) -> Self {
        Self { cluster, namespace, read: BTreeMap::new(), hidden: Vec::new() }
    }

    pub async fn source(&mut self, source: &SecretSource) -> Result<Vec<u8>, String> {
        self.value(&source.secret_key_ref.name, &source.secret_key_ref.key).await
    }

    pub async fn value(&mut self, name: &str, key: &str) -> Result<Vec<u8>, String> {
        #[derive(Deserialize)]
        struct Secret {
            #[serde(default)]
            data: BTreeMap<String, String>,
        }
        if !self.read.contains_key(name) {
            let secret: Option<Secret> = self
                .cluster
                .get(SECRETS.named(self.namespace, name))
                .await
                .map_err(|error| format!("Secret {name}: {error}"))?;
            self.read.insert(name.to_owned(), secret.ok_or_else(|| format!("there is no Secret {name}"))?.data);
        }
        let encoded = self
            .read
            .get(name)
            .and_then(|data| data.get(key))
            .ok_or_else(|| format!("Secret {name} has no key {key}"))?;
        let value = BASE64.decode(encoded).map_err(|_| format!("key {key} of Secret {name} can't be decoded"))?;
        self.hidden.push(encoded.clone());
        self.hide(&String::from_utf8_lossy(&value));
        Ok(value)
    }

    /// A server may echo a part: the token of a header, or one string of a JSON body.
    pub fn hide(&mut self, value: &str) {
        let escaped = serde_json::Value::from(value.trim()).to_string();
        let parts = value.split(|c: char| c.is_whitespace() || c == '"').filter(|part| part.len() >= 8);
        self.hidden.extend(
            [value.trim(), escaped.trim_matches('"')]
                .into_iter()
                .chain(parts)
                .filter(|form| !form.is_empty())
                .map(str::to_owned),
        );
    }

    pub fn reveals(&self, text: &str) -> bool {
        self.hidden.iter().any(|form| !form.is_empty() && text.contains(form))
    }

    pub fn redact(&self, text: String) -> String {
        let mut forms: Vec<&String> = self.hidden.iter().filter(|form| !form.is_empty()).collect();
        forms.sort_by_key(|form| std::cmp::Reverse(form.len()));
        forms.into_iter().fold(text, |text, form| text.replace(form, "***"))
    }
}
