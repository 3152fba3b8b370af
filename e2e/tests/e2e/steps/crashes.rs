//! One write of a turn is the operator's last. A read changes nothing, so a kill after one is no new case.

use ondelete_e2e::proxy::{Fault, Proxy};

use super::*;

pub const STATUS: &str = "update rolloutpolicies/status";
pub const FINALIZER: &str = "patch rolloutpolicies";
pub const EVICTION: &str = "create pods/eviction";
const CREATE_JOB: &str = "create jobs";

fn spec(before: Value) -> Value {
    json!({"hooks": {"beforePod": before, "afterPod": [step("undrain", json!({"always": true}))]}})
}

pub async fn behind_proxy(t: &Scenario, spec: Value) -> (Members, Proxy, Operator) {
    let db = members(t, "db", 1, spec).await;
    let proxy = Proxy::start(t, &t.identity("operator", &rules_for_steps()).await).await;
    let operator = proxy.operator(t, &ALLOW_ALL).await;
    t.wait_until_done("db").await;
    (db, proxy, operator)
}

async fn finishes(t: &Scenario) {
    t.wait_until_done("db").await;
    t.wait_for(POLICY, "db", "released", |policy| policy.items("/metadata/finalizers").is_empty()).await;
}

/// Most of a turn is waiting, so each kind of request gets a scenario of its own, side by side.
pub fn side_by_side(kinds: &[&str], test: impl AsyncFn(&Scenario, &str) + Sync) {
    let test = &test;
    std::thread::scope(|threads| {
        for kind in kinds {
            threads.spawn(move || scenario(async |t| test(t, kind).await));
        }
    });
}

pub fn cut_after(proxy: &Proxy, kind: &str, nth: usize) {
    let kind = kind.to_owned();
    proxy.inject_at(nth, Fault::Cut, move |call| call.kind() == kind);
}

#[test]
fn a_kill_after_any_write_loses_no_clean_up_and_starts_no_second_job() {
    side_by_side(&[STATUS, FINALIZER, EVICTION, CREATE_JOB], async |t, kind| {
        t.apply(cron_job("backup", "app:1")).await;
        let (db, proxy, mut operator) = behind_proxy(t, spec(json!([plain("drain"), job_step("backup")]))).await;
        for nth in 1.. {
            db.forget_requests();
            cut_after(&proxy, kind, nth);
            t.set_image("db", &format!("app:r{nth}")).await;
            let struck = proxy.strikes_during(finishes(t)).await;
            if struck {
                eprintln!("killed after {kind} number {nth}");
                operator.kill();
                proxy.heal();
                operator = proxy.operator(t, &ALLOW_ALL).await;
                finishes(t).await;
            }
            let mut story: Vec<String> = db.all_asked().into_iter().map(|asked| asked.path).collect();
            story.dedup();
            assert_eq!(story, ["/drain", "/undrain"], "{kind} number {nth}");
            assert_eq!(t.list(JOB).await.len(), nth, "{kind} number {nth}");
            if !struck {
                assert!(nth > 1, "no kill after {kind}");
                assert_eq!(t.removals().await.len(), nth);
                break;
            }
        }
    });
}

#[test]
fn a_policy_that_is_deleted_while_no_operator_runs_still_gets_its_clean_up() {
    side_by_side(&[STATUS, FINALIZER, EVICTION], async |t, kind| {
        let spec = spec(json!([plain("drain")]));
        let (db, proxy, mut operator) = behind_proxy(t, spec.clone()).await;
        let mut drained = 0;
        for nth in 1.. {
            db.forget_requests();
            cut_after(&proxy, kind, nth);
            t.set_image("db", &format!("app:r{nth}")).await;
            if !proxy.strikes_during(finishes(t)).await {
                break;
            }
            eprintln!("killed after {kind} number {nth}");
            operator.kill();
            proxy.heal();
            t.delete(POLICY, "db").await;
            operator = proxy.operator(t, &[]).await;
            until("the policy to go", async || t.try_get(POLICY, "db").await.is_err()).await;
            if !db.asked("drain").is_empty() {
                drained += 1;
                assert_eq!(db.all_asked().last().unwrap().path, "/undrain", "{kind} number {nth}");
            }
            t.apply(policy("db", spec.clone())).await;
            finishes(t).await;
        }
        assert!(drained > 0, "no kill after {kind} came in mid-turn");
    });
}

#[test]
fn a_hook_that_was_cut_short_is_sent_again_and_those_before_it_are_not() {
    scenario(async |t| {
        let (db, proxy, operator) = behind_proxy(t, spec(json!([plain("drain"), plain("flush")]))).await;
        db.answer("flush", Answer::Hang);
        t.set_image("db", "app:2").await;
        db.wait_until_asked("flush", 1).await;
        operator.kill();
        db.answer("flush", Answer::Status(200));
        proxy.operator(t, &[]).await;
        finishes(t).await;
        let story: Vec<String> = db.all_asked().into_iter().map(|asked| asked.path).collect();
        assert_eq!(story, ["/drain", "/flush", "/flush", "/undrain"]);
    });
}
