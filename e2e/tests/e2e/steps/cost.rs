//! No path, reply or file takes the operator past the chart's memory limit, or stops anything but its own policy.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use futures::future::join_all;
use futures::{StreamExt, stream};
use ondelete_e2e::process::{run, scratch};

use super::*;

const LEASE: Kind = Kind("coordination.k8s.io/v1", "Lease");
/// Generous for a debug build. It only turns a hang into a failure.
const CPU_SECONDS: u32 = 120;

fn memory_limit() -> u64 {
    let values = from_yaml(&std::fs::read_to_string(repository("deploy/chart/values.yaml")).unwrap());
    let mebibytes: u64 = values[0].text("/resources/limits/memory").strip_suffix("Mi").unwrap().parse().unwrap();
    mebibytes << 20
}

/// The kernel holds the process to that limit, and to `CPU_SECONDS`.
fn caps() -> [String; 2] {
    [format!("--data={}", memory_limit()), format!("--cpu={CPU_SECONDS}")]
}

async fn capped_operator(t: &Scenario) -> Operator {
    let operator = operator(t, &["--leader-elect"]).await;
    run(Command::new("prlimit").arg(format!("--pid={}", operator.id())).args(caps())).await.success();
    operator.wait_for_log("leading").await;
    operator
}

/// It answers its probe, and renews a Lease that it has never lost.
async fn assert_unharmed(t: &Scenario, operator: &Operator) {
    assert_eq!(operator.get("/healthz").await.0, 200);
    let before = t.get(LEASE, "ondelete").await;
    let is_renewed = |lease: &Value| lease["spec"]["renewTime"] != before["spec"]["renewTime"];
    let lease = t.wait_for(LEASE, "ondelete", "renewed", is_renewed).await;
    assert_eq!(lease["spec"]["leaseTransitions"], 0);
    assert!(operator.is_running());
}

fn gate(expect: Value) -> Value {
    json!({"gates": [step("ask", json!({"pods": "All", "http": {"expect": expect}}))]})
}

fn picking(path: &str) -> Value {
    gate(json!({"jsonPath": path}))
}

fn rows() -> Answer {
    Answer::Json((0..8000).map(|row| json!({"index": format!("logs-{row}"), "state": "STARTED"})).collect())
}

#[test]
fn what_is_past_a_limit_is_told_the_limit_while_other_policies_roll() {
    scenario(async |t| {
        let operator = capped_operator(t).await;
        let unions = format!("${}", "[*,*,*,*,*,*,*,*,*,*,*,*,*,*,*,*,*,*,*,*]".repeat(6));
        let hidden_depth = format!("$['{}']{}{}", ")".repeat(30), "[?@".repeat(24), "]".repeat(24));
        let bits = Answer::Text(200, (0..50_000).map(|number| format!("{number:b}")).collect());
        let tiny_objects = Answer::Text(200, format!("[{}0]", r#"{"":{"":0}},"#.repeat(87_000)));
        let cases = [
            ("search", picking("$[?count($..[?@.state == 'X']) > 0]"), rows(), "InvalidSpec", "costs too much"),
            ("unions", picking(&unions), Answer::Text(200, "[[[[[[0]]]]]]".into()), "InvalidSpec", "than 16 times"),
            ("nested", picking(&hidden_depth), rows(), "InvalidSpec", "8 deep at most"),
            ("regex", gate(json!({"matches": "1[01]{9000}2"})), bits, "GateFailed", "limit of 20 million operations"),
            ("endless", picking("$"), Answer::Endless, "GateFailed", "longer than 1 MiB"),
            ("objects", picking("$.ok"), tiny_objects, "GateFailed", "$.ok yields nothing"),
        ];
        let _refused = join_all(cases.map(async |(name, spec, answer, reason, words)| {
            let db = members(t, name, 2, spec).await;
            db.answer("ask", answer);
            t.set_image(name, "app:2").await;
            t.wait_for_message(name, reason, words).await;
            db
        }))
        .await;

        let judged = gate(json!({"jsonPath": r"$[?match(@.index, '\\w+-\\d+')]", "count": {"min": 8000}}));
        let bystander = members(t, "bystander", 2, judged).await;
        bystander.answer("ask", rows());
        t.set_image("bystander", "app:2").await;
        t.wait_until_done("bystander").await;
        assert_eq!(t.removals().await, ["bystander-1", "bystander-0"]);
        assert_unharmed(t, &operator).await;
    });
}

#[test]
fn a_file_past_a_limit_is_told_the_limit() {
    scenario(async |t| {
        let laughs: String =
            (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9))).collect();
        let file = scratch("files").join("policy.yaml");
        for (text, limit) in [
            (" ".repeat(17 << 20), "limit of 16 MiB"),
            (format!("a0: &a0 x\n{laughs}"), "limit of 500000 values"),
            ("- ".repeat(100_000), "limit of 128 levels"),
        ] {
            std::fs::write(&file, text).unwrap();
            let mut plan = product::command(Path::new("prlimit"), &t.kubeconfig, &[]);
            let output = run(plan.args(caps()).arg(product::binary()).args(["plan", "db", "-f"]).arg(&file)).await;
            assert!(output.code == Some(2) && output.stderr.contains(limit), "{output:?}");
        }
    });
}

#[test]
fn pods_that_stall_in_mid_reply_hold_up_only_their_own_policy() {
    scenario(async |t| {
        let patient = json!({"gates": [step("ask", json!({"pods": "All", "timeout": "1h"}))]});
        let stalled = members(t, "stalled", 8, patient).await;
        stalled.answer("ask", Answer::Slow(" ".repeat(900_000).into(), Duration::from_secs(3600)));
        let bystander = members(t, "bystander", 2, picking("$[7999]")).await;
        bystander.answer("ask", rows());
        operator(t, &[]).await;
        stalled.wait_until_asked("ask", 8).await;
        t.set_image("bystander", "app:2").await;
        t.wait_until_done("bystander").await;
    });
}

fn peak_memory(operator: &Operator) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", operator.id())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<u64>().unwrap() << 10
}

#[test]
fn eighty_policies_that_each_ask_eight_pods_for_a_large_reply_stay_within_the_memory_limit() {
    scenario_on(Cluster::Private, async |t| {
        let reply = json!({"ok": true, "log": "x".repeat(900_000)}).to_string();
        let answer = Answer::Slow(reply.into(), Duration::from_secs(3));
        let sets = stream::iter(0..80).map(async |number| {
            let db = members(t, &format!("db{number}"), 8, picking("$.ok")).await;
            db.answer("ask", answer.clone());
            db
        });
        let all: Vec<Members> = sets.buffered(8).collect().await;
        let operator = operator(t, &[]).await;
        let have_passed = async || t.list(POLICY).await.iter().all(|policy| policy.holds("ChecksPassing"));
        until("every policy's check to pass", have_passed).await;
        assert!(all.iter().all(|db| db.asked("ask").len() == 8), "a pod was asked again");
        let peak = peak_memory(&operator);
        println!("peak memory: {} MiB", peak >> 20);
        assert!(peak < memory_limit(), "{} MiB", peak >> 20);
    });
}
