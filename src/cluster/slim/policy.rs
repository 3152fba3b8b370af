//! Decodes a RolloutPolicy, even one that a later version has written.
//!
//! A spec or status that can't be decoded makes the policy [`Unreadable`]. The fields that were not understood are
//! kept, so that a status write does not lose them.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Metadata, View};
use crate::api::{APPROVED_ANNOTATION, Coverage, PolicySpec, PolicyStatus, SKIP_ANNOTATION};
use crate::cluster::resource::{POLICIES, Resource};
use crate::model::{DrainRequest, Policy, Unreadable};
use crate::policy::Lookup;
use crate::text::excerpt;

/// Never fails: one policy that can't be read must not fail the list that it is in.
impl View for Policy {
    const RESOURCE: &'static Resource = POLICIES;
    type Spec = Value;
    type Status = Value;

    fn of(metadata: Metadata, spec: Value, status: Value) -> Option<Self> {
        let Decoded { spec, status, unreadable } = decode(&spec, &status);
        let skips = match metadata.annotations.get(SKIP_ANNOTATION) {
            Some(skips) => skips.split(',').map(|skip| skip.trim().to_owned()).collect(),
            None => Default::default(),
        };
        let drains = metadata.annotations.iter().filter_map(|(key, value)| DrainRequest::from_annotation(key, value));
        Some(Self {
            drains: drains.collect(),
            created: metadata.creation_timestamp.unwrap_or_default(),
            namespace: metadata.namespace,
            name: metadata.name,
            uid: metadata.uid,
            resource_version: metadata.resource_version,
            generation: metadata.generation,
            deleting: metadata.deletion_timestamp.is_some(),
            finalizers: metadata.finalizers,
            labels: metadata.labels,
            approved: metadata.annotations.get(APPROVED_ANNOTATION).map(|approval| excerpt(approval, 100)),
            skips,
            spec,
            status,
            unreadable: unreadable.map(Box::new),
            procedure: Lookup::Unread,
        })
    }
}

struct Decoded {
    spec: PolicySpec,
    status: PolicyStatus,
    unreadable: Option<Unreadable>,
}

fn decode(stored_spec: &Value, stored_status: &Value) -> Decoded {
    let stored_fields = || stored_status.as_object().cloned().unwrap_or_default();
    let status = match Option::<PolicyStatus>::deserialize(stored_status) {
        Ok(status) => status.unwrap_or_default(),
        Err(error) => {
            // The conditions are read by themselves, so that they keep their times.
            let status = PolicyStatus {
                observed_generation: field(stored_status, "observedGeneration"),
                conditions: field(stored_status, "conditions"),
                ..PolicyStatus::default()
            };
            let unreadable = Unreadable { error: error.to_string(), in_status: true, unread: stored_fields() };
            return Decoded { spec: claim(stored_spec), status, unreadable: Some(unreadable) };
        }
    };
    match PolicySpec::deserialize(stored_spec) {
        Ok(spec) => Decoded { spec, status, unreadable: None },
        Err(error) => {
            let understood = json!(status);
            let mut unread = stored_fields();
            unread.retain(|field, _| understood.get(field).is_none());
            let unreadable = Unreadable { error: error.to_string(), in_status: false, unread };
            Decoded { spec: claim(stored_spec), status, unreadable: Some(unreadable) }
        }
    }
}

/// `[one-policy-per-set]` An unreadable policy still claims its sets, so the fields that say which are read alone.
fn claim(spec: &Value) -> PolicySpec {
    let covers: Vec<Value> = field(spec, "covers");
    PolicySpec {
        target_ref: field(spec, "targetRef"),
        selector: field(spec, "selector"),
        mode: field(spec, "mode"),
        covers: covers.iter().filter_map(|coverage| Coverage::deserialize(coverage).ok()).collect(),
        ..PolicySpec::default()
    }
}

fn field<'a, T: Deserialize<'a> + Default>(object: &'a Value, name: &str) -> T {
    T::deserialize(&object[name]).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::super::Slim;
    use super::*;
    use crate::api::Cause;
    use crate::policy::{Capabilities, compile_stored_step};

    /// Clusters hold policies like this one, so it must never be edited to suit the code.
    const FIRST_FORMAT: &str = include_str!("first-format.json");
    /// The same goes for these.
    const REQUESTED_RESTART: &str = include_str!("requested-restart.json");
    const LEFT_UNREADY: &str = include_str!("left-unready.json");
    const COVERED: &str = include_str!("covered.json");
    const WITH_PROCEDURE: &str = include_str!("with-procedure.json");
    const WITH_CONFIG: &str = include_str!("with-config.json");
    const WITH_HISTORY: &str = include_str!("with-history.json");

    /// Defaults may be added, and nothing may be lost.
    fn assert_within(stored: &Value, read: &Value, path: &str) {
        match stored {
            Value::Object(fields) => {
                fields.iter().for_each(|(key, field)| assert_within(field, &read[key], &format!("{path}.{key}")));
            }
            Value::Array(items) => (0..items.len()).for_each(|at| assert_within(&items[at], &read[at], path)),
            _ => assert_eq!(stored, read, "{path}"),
        }
    }

    #[test]
    fn a_policy_of_the_first_format_is_read_whole() {
        let stored: Value = serde_json::from_str(FIRST_FORMAT).unwrap();
        let policy = serde_json::from_str::<Slim<Policy>>(FIRST_FORMAT).unwrap().view.unwrap();
        assert_eq!(policy.unreadable, None);
        assert_within(&stored["spec"], &json!(policy.spec), "spec");
        assert_within(&stored["status"], &json!(policy.status), "status");
        assert_eq!(policy.approved.as_deref(), Some("2/canary"));
        assert_eq!(policy.skips, ["2/green", "2/drain"]);
    }

    #[test]
    fn the_first_format_is_written_back_with_no_new_field() {
        let stored: Value = serde_json::from_str(FIRST_FORMAT).unwrap();
        let status = serde_json::from_str::<Slim<Policy>>(FIRST_FORMAT).unwrap().view.unwrap().status;
        assert_eq!(status.turns[0].cause, Cause::Outdated);
        assert!(!status.outgrows_first_format());
        assert_eq!(paths(&json!(status), false), paths(&stored["status"], false));
    }

    #[test]
    fn a_requested_restart_is_read_whole() {
        let stored: Value = serde_json::from_str(REQUESTED_RESTART).unwrap();
        let policy = serde_json::from_str::<Slim<Policy>>(REQUESTED_RESTART).unwrap().view.unwrap();
        assert_eq!(json!(policy.status), stored["status"]);
        assert_eq!(policy.status.turns[0].cause, Cause::Requested);
        assert_eq!(policy.skips, ["0b1c7a52-6f0e-4c1d-9d3a-5e8f2a7b4c60/drain"]);
        assert!(PolicyStatus { turns: Vec::new(), ..policy.status.clone() }.outgrows_first_format());
        assert!(PolicyStatus { hook_failure: None, ..policy.status }.outgrows_first_format());
    }

    #[test]
    fn a_hand_over_a_stopped_clock_and_a_pod_left_unready_are_read_whole() {
        let stored: Value = serde_json::from_str(LEFT_UNREADY).unwrap();
        let policy = serde_json::from_str::<Slim<Policy>>(LEFT_UNREADY).unwrap().view.unwrap();
        assert_eq!(policy.unreadable, None);
        assert_within(&stored["spec"], &json!(policy.spec), "spec");
        assert_eq!(json!(policy.status), stored["status"]);
        assert_eq!(policy.status.turns[0].cause, Cause::LeftUnready);
        assert!(policy.status.turns[0].began_stopped);
        assert!(policy.status.outgrows_first_format());
    }

    #[test]
    fn a_drain_a_scale_down_and_a_new_pod_are_read_whole() {
        let stored: Value = serde_json::from_str(COVERED).unwrap();
        let policy = serde_json::from_str::<Slim<Policy>>(COVERED).unwrap().view.unwrap();
        assert_within(&stored["spec"], &json!(policy.spec), "spec");
        assert_eq!(json!(policy.status), stored["status"]);
        let [drain] = policy.drains.as_slice() else { panic!("one drain") };
        assert_eq!(json!({drain.key(): drain.value()}), stored["metadata"]["annotations"]);
        assert!(drain.is_repeated() && policy.status.turns[0].grants(&drain.pod_uid, drain.last));

        let without_turns = PolicyStatus { turns: Vec::new(), ..policy.status };
        assert!(PolicyStatus { new_pods: None, ..without_turns.clone() }.outgrows_first_format());
        assert!(PolicyStatus { scale_downs: Vec::new(), ..without_turns }.outgrows_first_format());
    }

    #[test]
    fn a_procedure_and_clean_up_that_logs_in_are_read_whole() {
        let stored: Value = serde_json::from_str(WITH_PROCEDURE).unwrap();
        let policy = serde_json::from_str::<Slim<Policy>>(WITH_PROCEDURE).unwrap().view.unwrap();
        assert_within(&stored["spec"], &json!(policy.spec), "spec");
        assert_eq!(json!(policy.status), stored["status"]);

        // The copy in the status comes to the same steps and the same digest, so an upgrade is no edit.
        let compiled = policy.compile(Capabilities::ALL).unwrap();
        assert_eq!(compiled.procedure, policy.status.procedure);
        let owed = compile_stored_step(&policy.status.turns[0].hooks.owed[0]).unwrap();
        assert_eq!(owed, *compiled.hooks.after_pod[0]);
    }

    #[test]
    fn a_request_for_a_place_a_history_and_a_notification_are_read_whole() {
        let stored: Value = serde_json::from_str(WITH_HISTORY).unwrap();
        let status = serde_json::from_str::<Slim<Policy>>(WITH_HISTORY).unwrap().view.unwrap().status;
        assert_eq!(json!(status), stored["status"]);
        assert!(status.outgrows_first_format());
        assert!(!PolicyStatus { place_request: None, ..status }.outgrows_first_format());
    }

    #[test]
    fn a_record_of_the_configuration_and_its_rollout_are_read_whole() {
        let stored: Value = serde_json::from_str(WITH_CONFIG).unwrap();
        let policy = serde_json::from_str::<Slim<Policy>>(WITH_CONFIG).unwrap().view.unwrap();
        assert_eq!(json!(policy.status), stored["status"]);
        assert!(policy.covers(Coverage::Config) && !policy.status.open_rollout().unwrap().is_behind(&policy.status));
        assert!(PolicyStatus { turns: Vec::new(), ..policy.status }.outgrows_first_format());
    }

    #[test]
    fn a_policy_of_a_later_release_still_covers_what_this_one_knows() {
        let later = COVERED.replace(r#""ScaleDowns", "NewPods""#, r#""Reboots""#);
        let policy = serde_json::from_str::<Slim<Policy>>(&later).unwrap().view.unwrap();
        assert!(policy.unreadable.is_some() && policy.covers(Coverage::Drains));
    }

    /// The path of each field of an object, or of each property of a schema. Free-form fields are not entered.
    fn paths(value: &Value, is_schema: bool) -> BTreeSet<String> {
        let item = if is_schema { value.get("items") } else { value.get(0) };
        let value = item.unwrap_or(value);
        let fields = if is_schema { &value["properties"] } else { value };
        let mut all = BTreeSet::new();
        for (name, field) in fields.as_object().into_iter().flatten() {
            all.insert(name.clone());
            if name != "owed" && name != "variables" {
                // A turn and the rollout keep the progress of their hooks in one form.
                let prefix = |path: String| if path.starts_with("hooks.") { path } else { format!("{name}.{path}") };
                all.extend(paths(field, is_schema).into_iter().map(prefix));
            }
        }
        all
    }

    /// An old CRD drops any other new field in silence. Teach it to `outgrows_first_format`, and then list it here.
    #[test]
    fn each_new_field_of_the_status_is_one_that_an_old_crd_is_checked_for() {
        let crd = json!(crate::api::crd());
        let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"];
        let first: Value = serde_json::from_str(FIRST_FORMAT).unwrap();
        let mut new: Vec<String> = paths(schema, true).difference(&paths(&first["status"], false)).cloned().collect();
        // These come and go as a whole.
        let wholes = [
            "config.",
            "history.",
            "newPods.",
            "notifications.",
            "placeRequest.",
            "procedure.",
            "scaleDowns.",
            "underWay.",
        ];
        new.retain(|path| !wholes.iter().any(|whole| path.starts_with(whole)));
        // `outgrows_first_format` says why some are not checked.
        assert_eq!(
            new,
            [
                "config",
                "history",
                "hookFailure.cause",
                "newPods",
                "notifications",
                "placeRequest",
                "procedure",
                "rollout.cause",
                "rollout.configChangedAt",
                "scaleDowns",
                "turns.beganStopped",
                "turns.cause",
                "turns.grantedAmong",
                "turns.grantedUntil",
                "underWay",
                "waiting.stoppedAt"
            ]
        );
    }
}
