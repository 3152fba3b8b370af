//! Generates the CustomResourceDefinitions.
//!
//! The schema is derived from the types and then narrowed. One type serves every list of steps and every probe, but
//! each place in the schema shows only the fields that it takes.

use kube::CustomResourceExt;
use serde_json::{Value, json};

use super::{ACTIONS, CHECKS_PASSING, RolloutLimit, RolloutPolicy, RolloutProcedure, StepList};

/// The two actions that probe a pod, and how their schemas differ.
const PROBES: [ProbeSchema; 2] = [
    ProbeSchema { action: "http", required: "port", foreign_code: "exitCodes" },
    ProbeSchema { action: "exec", required: "command", foreign_code: "status" },
];

struct ProbeSchema {
    action: &'static str,
    required: &'static str,
    /// The field of `expect` and `deny` that belongs to the other action.
    foreign_code: &'static str,
}

/// The CRD of policies, as JSON.
pub fn crd() -> Value {
    let mut crd = json!(RolloutPolicy::crd());
    let version = &mut crd["spec"]["versions"][0];
    let checks = format!(".status.conditions[?(@.type==\"{CHECKS_PASSING}\")].status");
    version["additionalPrinterColumns"] = json!([
        {"name": "Target", "type": "string", "jsonPath": ".status.target"},
        {"name": "Mode", "type": "string", "jsonPath": ".spec.mode"},
        {"name": "Updated", "type": "string", "jsonPath": ".status.updated"},
        {"name": "Ready", "type": "string", "jsonPath": ready("status")},
        {"name": "Reason", "type": "string", "jsonPath": ready("reason")},
        {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
        {"name": "Checks", "type": "string", "jsonPath": checks},
        {"name": "Message", "type": "string", "jsonPath": ready("message"), "priority": 1},
    ]);
    let schema = &mut version["schema"]["openAPIV3Schema"];
    // Without a status, Helm takes a policy that nobody has seen as done.
    schema["properties"]["status"]["default"] = json!({"observedGeneration": -1});
    narrow_spec(schema, &["requires"]);
    crd
}

/// The CRD of procedures, as JSON.
pub fn procedure_crd() -> Value {
    let mut crd = json!(RolloutProcedure::crd());
    let version = &mut crd["spec"]["versions"][0];
    version["additionalPrinterColumns"] = json!([
        {"name": "Description", "type": "string", "jsonPath": ".spec.description"},
        {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
    ]);
    narrow_spec(&mut version["schema"]["openAPIV3Schema"], &[]);
    crd
}

/// The CRD of limits, as JSON.
fn limit_crd() -> Value {
    let mut crd = json!(RolloutLimit::crd());
    let version = &mut crd["spec"]["versions"][0];
    version["additionalPrinterColumns"] = json!([
        {"name": "Max", "type": "integer", "jsonPath": ".spec.maxConcurrent"},
        {"name": "Taken", "type": "string", "jsonPath": ".status.taken"},
        {"name": "Until", "type": "string", "jsonPath": ".spec.until"},
        {"name": "Ready", "type": "string", "jsonPath": ready("status")},
        {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
        {"name": "Reason", "type": "string", "jsonPath": ".spec.reason"},
        {"name": "Message", "type": "string", "jsonPath": ready("message"), "priority": 1},
    ]);
    drop_nullable(&mut version["schema"]["openAPIV3Schema"]);
    crd
}

/// The path of one field of the condition Ready.
fn ready(field: &str) -> String {
    format!(".status.conditions[?(@.type==\"Ready\")].{field}")
}

/// No step of this kind has the fields in `foreign`.
fn narrow_spec(schema: &mut Value, foreign: &[&str]) {
    drop_nullable(schema);
    let spec = &mut schema["properties"]["spec"]["properties"];
    for list in StepList::ALL {
        let steps = match list {
            StepList::Gates => &mut spec["gates"],
            hooks => &mut spec["hooks"]["properties"][hooks.name()],
        };
        narrow_step(&mut steps["items"], &[list.foreign_fields(), foreign].concat());
    }
    narrow_role(&mut spec["roles"]["items"]);
    narrow_login(&mut spec["connection"]["properties"]["login"]);
}

fn narrow_login(login: &mut Value) {
    let [http, _] = &PROBES;
    remove_field(login, "deny");
    narrow_expectations(http, login);
    login["required"] = json!([http.required, "capture"]);
}

fn narrow_role(role: &mut Value) {
    for probe in &PROBES {
        let schema = &mut role["properties"][probe.action];
        remove_field(schema, "capture");
        narrow_expectations(probe, schema);
        schema["required"] = json!([probe.required, "expect", "deny"]);
    }
}

fn narrow_step(step: &mut Value, foreign: &[&str]) {
    for field in foreign {
        remove_field(step, field);
    }
    narrow_check(step);
    for pointer in ["/properties/until", "/properties/anyOf/items"] {
        if let Some(nested) = step.pointer_mut(pointer) {
            narrow_check(nested);
        }
    }
}

fn narrow_check(check: &mut Value) {
    for probe in &PROBES {
        let schema = &mut check["properties"][probe.action];
        remove_field(schema, "deny");
        narrow_expectations(probe, schema);
    }
    let actions: Vec<&str> = ACTIONS.into_iter().filter(|action| check["properties"].get(action).is_some()).collect();
    let present: Vec<String> = actions.iter().map(|action| format!("has(self.{action})")).collect();
    check["x-kubernetes-validations"] = json!([{
        "rule": format!("[{}].exists_one(set, set)", present.join(", ")),
        "message": format!("needs exactly one of {}", actions.join(", ")),
    }]);
}

fn narrow_expectations(probe: &ProbeSchema, schema: &mut Value) {
    for pointer in ["/properties/expect", "/properties/deny"] {
        if let Some(expectation) = schema.pointer_mut(pointer) {
            remove_field(expectation, probe.foreign_code);
        }
    }
}

fn remove_field(schema: &mut Value, field: &str) {
    if let Some(fields) = schema["properties"].as_object_mut() {
        fields.remove(field);
    }
}

/// The API server then reads `field: null`, which templates often produce, as an absent field.
fn drop_nullable(schema: &mut Value) {
    match schema {
        Value::Object(fields) => {
            fields.remove("nullable");
            fields.values_mut().for_each(drop_nullable);
        }
        Value::Array(items) => {
            items.retain(|item| !item.is_null());
            items.iter_mut().for_each(drop_nullable);
        }
        _ => {}
    }
}

/// All three, as one stream of YAML.
pub fn crds_yaml() -> Result<String, serde_saphyr::ser::Error> {
    Ok(format!("{}---\n{}---\n{}", yaml(&crd())?, yaml(&procedure_crd())?, yaml(&limit_crd())?))
}

/// The text of a file in `crds/`.
fn yaml(crd: &Value) -> Result<String, serde_saphyr::ser::Error> {
    let yaml = serde_saphyr::to_string(crd)?;
    Ok(format!("# Generated by `ondelete crd`. Do not edit.\n{yaml}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shipped_crds_match_the_types() {
        let shipped = [
            include_str!("../../crds/rolloutpolicies.yaml"),
            include_str!("../../crds/rolloutprocedures.yaml"),
            include_str!("../../crds/rolloutlimits.yaml"),
        ];
        assert!(shipped.join("---\n") == crds_yaml().unwrap(), "run: crds/generate");
    }

    #[test]
    fn each_fits_the_annotation_that_a_plain_kubectl_apply_writes() {
        for crd in [crd(), procedure_crd(), limit_crd()] {
            let size = crd.to_string().len();
            assert!(size < 256 << 10, "{size}");
        }
    }

    #[test]
    fn every_field_is_described_and_every_input_is_bounded() {
        fn check(path: &str, schema: &Value) {
            if path.starts_with(".spec") {
                let bounded = match schema["type"].as_str() {
                    Some("string") => schema.get("maxLength").or(schema.get("enum")).is_some(),
                    Some("array") => schema.get("maxItems").is_some(),
                    _ => true,
                };
                assert!(bounded, "{path} has no bound");
            }
            for (name, field) in schema["properties"].as_object().into_iter().flatten() {
                assert!(field["description"].is_string(), "{path}.{name} has no description");
                check(&format!("{path}.{name}"), field);
            }
            if let Some(items) = schema.get("items") {
                check(&format!("{path}[]"), items);
            }
        }
        for crd in [crd(), procedure_crd(), limit_crd()] {
            check("", &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]);
        }
    }
}
