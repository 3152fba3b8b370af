//! The operator's part of the ValidatingWebhookConfiguration.
//!
//! In a cluster, the manifests ship the entry for evictions. The operator adds what they can't know: the certificate to
//! trust, and an entry for deletes that names the covered sets. Outside a cluster it applies all of it.

use std::collections::BTreeSet;

use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{ValidatingWebhook, ValidatingWebhookConfiguration};
use serde::Deserialize;
use serde_json::{Value, json};

use super::AdmissionOptions;
use super::review::{CONTROLLERS, Entry, PROBE};
use crate::api::{Coverage, SetKind};
use crate::cluster::cache::Cache;

/// An expression may have 100,000 characters. Past this many sets, it names their namespaces.
const MOST_SETS: usize = 500;

/// The configuration as the API server has it.
#[derive(Deserialize)]
pub struct Stored(ValidatingWebhookConfiguration);

impl Stored {
    pub fn version(&self) -> Option<String> {
        self.0.metadata.resource_version.clone()
    }

    pub fn evictions(&self) -> Option<&ValidatingWebhook> {
        self.0.webhooks.iter().flatten().find(|entry| entry.name == name_of(Entry::Evictions))
    }

    /// The certificates that the API server trusts, in PEM.
    pub fn trusted(&self) -> String {
        let bundle = self.evictions().and_then(|entry| entry.client_config.ca_bundle.as_ref());
        bundle.map(|bundle| String::from_utf8_lossy(&bundle.0).into_owned()).unwrap_or_default()
    }
}

pub fn name_of(entry: Entry) -> String {
    format!("{}.ondelete.dev", entry.name())
}

/// The pods of the sets that have some coverage.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scope {
    /// As `namespace/name`.
    sets: BTreeSet<String>,
    /// Those in which any pod may be covered.
    namespaces: BTreeSet<String>,
}

impl Scope {
    pub fn of(cache: &Cache, coverages: &[Coverage]) -> Self {
        let mut scope = Self::default();
        for namespace in cache.namespaces() {
            for policy in namespace.policies().filter(|policy| policy.covers_removals()) {
                let sets = namespace.targets_of(policy);
                let is_away = |name: &&str| sets.iter().all(|set| set.name != *name || set.deleting);
                for name in policy.names_covered_for_scale_downs().filter(is_away) {
                    scope.sets.insert(format!("{}/{name}", policy.namespace));
                }
                for set in sets {
                    if !coverages.iter().any(|coverage| policy.covers_in(*coverage, &set)) {
                        continue;
                    }
                    match set.kind {
                        SetKind::StatefulSet => scope.sets.insert(format!("{}/{}", set.namespace, set.name)),
                        // Its name may be cut short in those of its pods.
                        SetKind::DaemonSet => scope.namespaces.insert(set.namespace.clone()),
                    };
                }
            }
        }
        if scope.sets.len() > MOST_SETS {
            let sets = std::mem::take(&mut scope.sets);
            scope.namespaces.extend(sets.iter().filter_map(|set| Some(set.split_once('/')?.0.to_owned())));
        }
        scope
    }

    /// A JSON list of names is also one in CEL. The deletion of a whole collection has no name, and never matches.
    fn expression(&self) -> String {
        let set = "request.namespace + '/' + request.name.substring(0, request.name.lastIndexOf('-'))";
        let sets = json!(self.sets);
        let namespaces = json!(self.namespaces);
        format!(
            "has(request.name) && request.name.contains('-') && (request.namespace in {namespaces} || {set} in {sets})"
        )
    }
}

/// All that the configuration depends on, besides the flags.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Wanted {
    pub evictions: Scope,
    pub deletes: Scope,
}

impl Wanted {
    pub fn of(cache: &Cache) -> Self {
        Self {
            evictions: Scope::of(cache, &[Coverage::Drains, Coverage::ScaleDowns]),
            deletes: Scope::of(cache, &[Coverage::ScaleDowns]),
        }
    }

    /// The object to apply. `evictions` is that entry in full, as it is shipped or as [`own_entry`] gives it.
    /// `bundle` is `None` if cert-manager keeps that.
    pub fn to_apply(&self, options: &AdmissionOptions, evictions: &Value, bundle: Option<String>) -> Value {
        let mut whole = evictions.clone();
        let mut own_part = if options.admission_url.is_some() { whole.clone() } else { json!({"name": whole["name"]}) };
        if let Some(bundle) = bundle {
            let bundle = json!(ByteString(bundle.into_bytes()));
            own_part["clientConfig"]["caBundle"] = bundle.clone();
            whole["clientConfig"]["caBundle"] = bundle;
        }
        // Otherwise the operator's absence would abort every drain in the cluster, that of its own node too.
        if whole["failurePolicy"] == "Fail" {
            let expression = format!("request.name == '{PROBE}' || ({})", self.evictions.expression());
            own_part["matchConditions"] = json!([{"name": "covered-sets", "expression": expression}]);
        }
        let mut entries = vec![own_part];
        if self.deletes != Scope::default() {
            entries.push(self.deletes_entry(options, whole));
        }
        json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": options.admission_configuration},
            "webhooks": entries,
        })
    }

    /// It is reached as the other entry is. Only what it names must wait while the operator is away.
    fn deletes_entry(&self, options: &AdmissionOptions, mut entry: Value) -> Value {
        entry["name"] = json!(name_of(Entry::Deletes));
        entry["rules"] = rules("DELETE", "pods");
        entry["failurePolicy"] = json!("Fail");
        entry["matchConditions"] = json!([
            {"name": "statefulset-controller", "expression": format!("request.userInfo.username in {}", json!(CONTROLLERS))},
            {"name": "covered-sets", "expression": self.deletes.expression()},
            {"name": "not-terminating", "expression": "!has(oldObject.metadata.deletionTimestamp)"},
        ]);
        match url_of(options, Entry::Deletes) {
            Some(url) => entry["clientConfig"]["url"] = json!(url),
            None => entry["clientConfig"]["service"]["path"] = json!(format!("/{}", Entry::Deletes.name())),
        }
        entry
    }
}

fn url_of(options: &AdmissionOptions, entry: Entry) -> Option<String> {
    options.admission_url.as_ref().map(|origin| format!("{origin}{}", entry.name()))
}

fn rules(operation: &str, resource: &str) -> Value {
    json!([{"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation], "resources": [resource], "scope": "Namespaced"}])
}

/// The entry for evictions, outside a cluster. `None` inside one. `namespaces` is empty for all.
pub fn own_entry(options: &AdmissionOptions, namespaces: &[String]) -> Option<Value> {
    let mut entry = json!({
        "name": name_of(Entry::Evictions),
        "clientConfig": {"url": url_of(options, Entry::Evictions)?},
        "rules": rules("CREATE", "pods/eviction"),
        "admissionReviewVersions": ["v1"],
        "sideEffects": "NoneOnDryRun",
        "timeoutSeconds": 10,
        "failurePolicy": options.admission_eviction_failure_policy.as_deref().unwrap_or("Ignore"),
    });
    if !namespaces.is_empty() {
        let is_watched = json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": namespaces});
        entry["namespaceSelector"] = json!({"matchExpressions": [is_watched]});
    }
    Some(entry)
}
