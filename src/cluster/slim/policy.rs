use serde::Deserialize;
use serde_json::Value;

use super::{Metadata, View};
use crate::api::{PolicySpec, PolicyStatus};
use crate::cluster::resource::{POLICIES, Resource};
use crate::plan::{Policy, Unreadable};

/// Never fails: one policy that can't be read must not fail the list that it is in.
impl View for Policy {
    const RESOURCE: &'static Resource = POLICIES;
    type Spec = Value;
    type Status = Value;

    fn of(metadata: Metadata, spec: Value, stored: Value) -> Option<Self> {
        let status = Option::<PolicyStatus>::deserialize(&stored).map(Option::unwrap_or_default);
        let (spec, status, unreadable) = match (PolicySpec::deserialize(&spec), status) {
            (Ok(spec), Ok(status)) => (spec, status, None),
            (Err(error), _) | (_, Err(error)) => {
                // It still claims its set (rule 9), and its conditions keep their times.
                let spec = PolicySpec {
                    target_ref: field(&spec, "targetRef"),
                    mode: field(&spec, "mode"),
                    ..Default::default()
                };
                let status = PolicyStatus {
                    observed_generation: field(&stored, "observedGeneration"),
                    conditions: field(&stored, "conditions"),
                    ..PolicyStatus::default()
                };
                (spec, status, Some(Box::new(Unreadable { error: error.to_string(), status: stored })))
            }
        };
        Some(Self {
            namespace: metadata.namespace,
            name: metadata.name,
            uid: metadata.uid,
            resource_version: metadata.resource_version,
            generation: metadata.generation,
            deleting: metadata.deletion_timestamp.is_some(),
            spec,
            status,
            unreadable,
        })
    }
}

fn field<'a, T: Deserialize<'a> + Default>(object: &'a Value, name: &str) -> T {
    T::deserialize(&object[name]).unwrap_or_default()
}
