//! What a whole policy may cost, and what becomes of a costly one that is already stored.

use serde_json::{Value, json};

use super::expression::Expression;
use super::json_path::JsonPath;
use super::*;
use crate::api::Variables;

const QUADRATIC: &str = "$[?count($..[?@.state == 'X']) > 0]";

fn compile_json(mut spec: Value) -> Result<CompiledPolicy, String> {
    spec["targetRef"] = json!({"name": "db"});
    compile(&serde_json::from_value(spec).unwrap(), Capabilities::ALL).map_err(|error| error.to_string())
}

fn http(mut reading: Value) -> Value {
    reading["port"] = json!(80);
    json!({"name": "a", "http": reading})
}

fn judge_stored(reading: Value, reply: &str, variables: &Variables) -> Verdict {
    let step = compile_stored_step(&serde_json::from_value(http(reading)).unwrap()).unwrap();
    let Action::Check(Check { action: CheckAction::Probe(probe), .. }) = step.action else { panic!("no probe") };
    probe.reading().judge(Code::Http(200), reply, variables)
}

fn rows(count: usize) -> String {
    json!(vec![json!({"state": "X"}); count]).to_string()
}

#[test]
fn a_costly_path_is_invalid_wherever_it_stands() {
    let expect = json!({"jsonPath": QUADRATIC});
    for spec in [
        json!({"gates": [http(json!({"expect": expect}))]}),
        json!({"gates": [{"name": "a", "anyOf": [{"exec": {"command": ["ask"], "expect": expect}}]}]}),
        json!({"roles": [http(json!({"expect": {}, "deny": expect}))]}),
        json!({"hooks": {"beforePod": [http(json!({"capture": {"X": QUADRATIC.replace('X', "$(POD_NAME)")}}))]}}),
    ] {
        let said = compile_json(spec).unwrap_err();
        assert!(said.contains("costs too much on a large reply") && said.contains("use count"), "{said}");
    }
}

#[test]
fn the_patterns_of_a_policy_have_one_limit() {
    let gate = |number| json!({"name": format!("g{number}"), "anyOf": vec![json!({"http": {"port": 80, "expect": {"matches": r"\w{40}"}}}); 8]});
    assert!(compile_json(json!({"gates": [gate(0)]})).is_ok());
    let said = compile_json(json!({"gates": (0..16).map(gate).collect::<Value>()})).unwrap_err();
    assert!(said.contains("more than the limit of 8 MiB"), "{said}");
}

#[test]
fn owed_clean_up_with_a_costly_path_is_still_paid_or_names_the_limit() {
    let judge = |reply: &str| judge_stored(json!({"expect": {"jsonPath": QUADRATIC}}), reply, &Variables::new());
    assert_eq!(judge(&rows(100)).expected, Ok(Variables::new()));
    let said = judge(&rows(8000)).expected.unwrap_err().to_string();
    assert_eq!(said, format!("{QUADRATIC} takes more than the limit of 20 million operations on this reply"));
}

#[test]
fn a_deny_that_cannot_be_judged_is_not_a_no() {
    let verdict = judge_stored(json!({"expect": {}}), "", &Variables::new());
    assert_eq!(verdict.denied, Ok(false));
    let role = http(json!({"expect": {}, "deny": {"jsonPath": QUADRATIC}}));
    let role = compile_role_for_clean_up(&serde_json::from_value(role).unwrap()).unwrap();
    let RoleTest::Probe(probe) = role.test else { panic!("no probe") };
    let verdict = probe.reading().judge(Code::Http(200), &rows(8000), &Variables::new());
    assert!(matches!(verdict.denied, Err(Mismatch::Exhausted(_))), "{verdict:?}");
}

#[test]
fn a_variable_cannot_take_a_path_past_the_limits() {
    let said = |path: String, value: String| {
        let reply = format!("{}0{}", r#"{"a":"#.repeat(100), "}".repeat(100));
        let verdict = judge_stored(json!({"capture": {"Y": path}}), &reply, &Variables::from([("X".into(), value)]));
        verdict.expected.unwrap_err().to_string()
    };
    assert!(said("$.a$(X)".into(), "..a".repeat(20)).contains("limit of 20 million operations"));
    assert!(said(format!("$['{}']", "$(X)".repeat(20)), "x".repeat(1024)).contains("limit of 16 KiB"));
}

fn assert_cheap(path: &str) {
    let known = template::mentioned_names(path).map(|name| (name.to_owned(), "1".to_owned())).collect();
    let compiled = Expression::<JsonPath>::compile(path, &known).unwrap();
    assert_eq!(compiled.check_cost(), Ok(()));
}

#[test]
fn the_paths_of_the_first_release_stay_valid() {
    [
        "$.members[?@.lag == 0]",
        "$.json.path",
        "$[?$.leader && $.leader == $.header.member_id]",
        "$[?$.leader && $.leader != $.header.member_id]",
        "$.members[?@.name == '$(SUCCESSOR_NAME)'].ID",
        "$[?@.node != '$(POD_NAME)' && @.node != '-']",
        "$[?$.status == 'yellow' && $.number_of_nodes >= $(REPLICAS) && $.initializing_shards == 0 \
         && $.relocating_shards == 0 && $.delayed_unassigned_shards == 0 && $.number_of_in_flight_fetch == 0]",
        "$.replication[?@.state == 'streaming']",
        "$.members[?@.role == 'leader' || @.lag <= 1048576]",
        "$[2][*]",
        "$[?@.flags == 'slave' && @['master-link-status'] == 'ok']",
        "$[?$.flags == 'master' && $.ip != '$(POD_IP)']",
        "$[?@.healthy == true].failure_tolerance",
        "$[?$.is_self == false && $.leader_address != '']",
    ]
    .into_iter()
    .for_each(assert_cheap);
}
