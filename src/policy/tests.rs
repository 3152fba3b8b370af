//! Tests of whole specs, and of steps that are compiled apart from theirs.

use serde_json::{Value, json};

use super::*;

const NO_CAPABILITIES: Capabilities =
    Capabilities { exec: false, jobs: false, prometheus: false, admission: false, reload: false };

/// Compiles these fields, together with a target.
fn compile_json(mut spec: Value, capabilities: Capabilities) -> Result<CompiledPolicy, SpecError> {
    spec["targetRef"] = json!({"name": "db"});
    compile(&serde_json::from_value(spec).unwrap(), capabilities)
}

fn verdict(spec: Value, capabilities: Capabilities) -> Result<(), String> {
    compile_json(spec, capabilities).map(drop).map_err(|error| error.to_string())
}

#[test]
fn each_mistake_names_its_step() {
    let get = |path: &str| json!({"port": 80, "path": path});
    let capturing = json!({"name": "a", "http": {"port": 80, "capture": {"ID": "$.id"}}});
    for (spec, error) in [
        (json!({"gates": [{"name": "a", "http": get("/$(POD_NAM)")}]}), "step a: $(POD_NAM) has no value here"),
        (json!({"hooks": {"beforeRollout": [{"name": "a", "http": get("/$(POD_NAME)")}]}}), "step a: $(POD_NAME) has"),
        (
            json!({"hooks": {"afterPod": [capturing], "beforePod": [{"name": "b", "http": get("/$(ID)")}]}}),
            "step b: $(ID)",
        ),
        (
            json!({"hooks": {"afterPod": [capturing], "afterRollout": [{"name": "b", "http": get("/$(ID)")}]}}),
            "step b: $(ID)",
        ),
        (json!({"gates": [capturing], "hooks": {"afterPod": [capturing]}}), "two steps are named a"),
        (json!({"gates": [{"name": "a", "http": get("@evil/")}]}), "step a: path must begin with /"),
        (json!({"gates": [{"name": "a", "delay": "1s", "http": get("/")}]}), "step a: it needs exactly one action"),
        (json!({"gates": [{"name": "a", "role": "x", "http": get("/")}]}), "step a: there is no role x"),
        (json!({"gates": [{"name": "a", "job": {"fromCronJob": "j"}}]}), "step a: job has no place in gates"),
        (
            json!({"hooks": {"afterRollout": [{"name": "a", "pods": "Subject", "http": get("/")}]}}),
            "step a: a rollout-wide",
        ),
        (json!({"roles": [{"name": "r", "http": {"port": 80, "expect": {}}}]}), "role r: a probe needs both"),
        (json!({"successorRole": "r"}), "successorRole: there is no role r"),
    ] {
        let said = verdict(spec, Capabilities::ALL).unwrap_err();
        assert!(said.starts_with(error), "{said}");
    }
    let in_order = json!({"hooks": {"beforeRollout": [capturing], "afterPod": [{"name": "b", "http": get("/$(ID)")}]}});
    assert_eq!(verdict(in_order, Capabilities::ALL), Ok(()));
}

#[test]
fn an_action_that_is_switched_off_names_its_flag() {
    for (step, flag) in [
        (json!({"name": "a", "exec": {"command": ["true"]}}), "--allow-exec"),
        (json!({"name": "a", "job": {"fromCronJob": "j"}}), "--allow-jobs"),
        (json!({"name": "a", "prometheus": {"query": "up"}}), "--prometheus-url"),
    ] {
        let spec = json!({"hooks": {"afterPod": [step]}});
        assert_eq!(verdict(spec.clone(), Capabilities::ALL), Ok(()));
        assert!(verdict(spec, NO_CAPABILITIES).unwrap_err().ends_with(flag));
    }
}

#[test]
fn the_first_mistake_is_the_one_that_is_named() {
    let mistakes = [
        ("setOrder", json!(["a"]), "setOrder needs a selector"),
        ("minReadySeconds", json!(-1), "minReadySeconds must not be negative"),
        ("roles", json!([{"name": "r", "selector": {}}]), "role r: selector may not be empty"),
        ("successorRole", json!("s"), "successorRole: there is no role s"),
        ("gates", json!([{"name": "g", "delay": "1s", "timeout": "0s"}]), "step g: timeout must be longer than 0s"),
        ("progressDeadline", json!("0"), "progressDeadline must be longer than 0s"),
        ("maxUnavailable", json!("0%"), "maxUnavailable must be a number from 1"),
        ("partition", json!(-1), "partition must not be negative"),
        ("brokenAfter", json!("1d"), r#"brokenAfter: "1d" is not a duration"#),
        ("checkpoints", json!([{"name": "c", "after": 1}]), "checkpoint c: it needs wait, or approval: true"),
        ("windows", json!([{"schedule": "* *", "duration": "1h"}]), r#"windows: schedule "* *" needs five fields"#),
    ];
    for (index, (_, _, error)) in mistakes.iter().enumerate() {
        let this_and_later = mistakes[index..].iter().map(|(field, value, _)| (*field, value.clone()));
        let said = verdict(this_and_later.collect(), Capabilities::ALL).unwrap_err();
        assert!(said.starts_with(error), "{said}");
    }
}

#[test]
fn a_coverage_that_cannot_work_names_what_it_lacks() {
    let gate = |causes: &[&str]| json!({"name": "a", "causes": causes, "http": {"port": 80}});
    let unguarded = json!({"covers": ["ScaleDowns"], "gates": [gate(&[])]});
    assert!(verdict(unguarded, Capabilities::ALL).unwrap_err().starts_with("no gate guards ScaleDowns"));
    assert_eq!(verdict(json!({"covers": ["ScaleDowns"], "gates": [gate(&["ScaleDown"])]}), Capabilities::ALL), Ok(()));

    for coverage in ["Drains", "ScaleDowns"] {
        assert!(verdict(json!({"covers": [coverage]}), NO_CAPABILITIES).unwrap_err().contains("--admission-listen"));
    }
    assert_eq!(verdict(json!({"covers": ["NewPods"]}), NO_CAPABILITIES), Ok(()));

    let to_the_subject = json!({"hooks": {"afterScaleDown": [{"name": "a", "pods": "Subject", "http": {"port": 80}}]}});
    assert!(verdict(to_the_subject, Capabilities::ALL).unwrap_err().starts_with("step a: the pod is gone"));
}

#[test]
fn a_value_must_be_captured_for_each_cause_that_can_arise() {
    let spec = |covers: &[&str]| {
        let capture = json!({"port": 80, "capture": {"ID": "$.id"}});
        json!({
            "covers": covers,
            "gates": [{"name": "a", "causes": ["Outdated", "Requested"], "http": capture}],
            "hooks": {"beforePod": [{"name": "b", "http": {"port": 80, "path": "/$(ID)"}}]},
        })
    };
    assert_eq!(verdict(spec(&[]), Capabilities::ALL), Ok(()));
    let said = verdict(spec(&["Drains"]), Capabilities::ALL).unwrap_err();
    assert!(said.starts_with("step b: $(ID) has no value for the cause Drain"), "{said}");
}

fn stored(step: Value) -> Result<Step, SpecError> {
    compile_stored_step(&serde_json::from_value(step).unwrap())
}

#[test]
fn a_stored_step_needs_nothing_of_its_policy() {
    let step = stored(json!({
        "name": "undrain",
        "whenRole": "gone",
        "role": "gone",
        "pods": "Others",
        "exec": {"command": ["undrain", "$(ID)"], "expect": {"jsonPath": "$[$(N)]", "min": "$(N)"}},
    }));
    let step = step.unwrap();
    assert!(step.mentions("ID") && !step.mentions("POD_NAME"));
    assert!(step.asks_other_pods());
}

#[test]
fn a_stored_step_that_cannot_run_is_an_error() {
    let error = stored(json!({"name": "a"})).unwrap_err();
    assert_eq!(error.to_string(), "step a: it needs exactly one action");
}

#[test]
fn the_until_of_a_job_keeps_the_short_timeout() {
    let step = stored(json!({"name": "a", "job": {"fromCronJob": "j"}, "until": {"http": {"port": 80}}})).unwrap();
    assert_eq!(step.timeout.as_secs(), 600);
    assert_eq!(step.until.unwrap().timeout.as_secs(), 30);
}

#[test]
fn a_faulty_selector_still_gives_a_role_for_clean_up() {
    let role = json!({"name": "r", "selector": {"matchExpressions": [{"key": "a", "operator": "NotIn"}]}});
    assert!(verdict(json!({"roles": [role]}), Capabilities::ALL).is_err());
    let role = compile_role_for_clean_up(&serde_json::from_value(role).unwrap()).unwrap();
    assert!(role.matches_labels(&Default::default()));
}

#[test]
fn an_edit_outside_the_hooks_changes_only_the_fingerprint() {
    let hooks = json!({"afterPod": [{"name": "a", "delay": "1s"}]});
    let before = compile_json(json!({"hooks": hooks}), Capabilities::ALL).unwrap();
    let after = compile_json(json!({"hooks": hooks, "paused": true}), Capabilities::ALL).unwrap();
    assert_ne!(before.fingerprint, after.fingerprint);
    assert_eq!(before.hooks_digest, after.hooks_digest);
}

#[test]
fn the_fallback_has_no_steps_and_counts_no_pod_as_broken() {
    let fallback = CompiledPolicy::fallback();
    assert_eq!(fallback.steps().count(), 0);
    assert!(fallback.broken_after.as_hours() > 1_000_000);
}
