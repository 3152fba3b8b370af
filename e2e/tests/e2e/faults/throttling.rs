//! The API server asks for a pause, with `Retry-After`.

use std::collections::HashSet;
use std::time::Duration;

use ondelete_e2e::proxy::{Call, Fault};

use super::*;
use crate::steps::{members, plain};

/// Longer than any first pause of the operator's own.
const SECONDS: u64 = 2;

/// Throttles the first request of each of these kinds.
fn throttle_once(proxy: &Proxy, kinds: &[&str]) {
    let mut left: HashSet<String> = kinds.iter().map(|kind| kind.to_string()).collect();
    proxy.inject(move |call| left.remove(&call.kind()).then_some(Fault::Throttle(SECONDS)));
}

async fn assert_each_waited(proxy: &Proxy, kinds: &[&str]) {
    for kind in kinds {
        let calls = eventually(&format!("{kind} to be sent again"), async || {
            let calls: Vec<Call> = proxy.calls().into_iter().filter(|call| call.kind() == *kind).collect();
            (calls.len() > 1).then_some(calls)
        })
        .await;
        let pause = calls[1].at - calls[0].at;
        assert!(pause >= Duration::from_secs(SECONDS), "{kind} came again after {pause:?}");
    }
}

#[test]
fn a_throttled_list_or_watch_waits_as_long_as_it_is_told() {
    scenario(async |t| {
        let kinds = ["list pods", "watch statefulsets", "watch rolloutpolicies"];
        let proxy = proxy(t).await;
        throttle_once(&proxy, &kinds);
        proxy.operator(t, &[]).await;
        assert_each_waited(&proxy, &kinds).await;
        assert_eq!(proxy.calls().iter().filter(|call| call.kind() == "list statefulsets").count(), 1);
        roll_a_bystander(t).await;
    });
}

#[test]
fn a_throttled_read_or_write_waits_as_long_as_it_is_told() {
    scenario(async |t| {
        let kinds = ["get statefulsets", POLICY_STATUS, EVICTION, SET_STATUS];
        let (proxy, _) = settled_behind_proxy(t, 1).await;
        throttle_once(&proxy, &kinds);
        t.set_image("db", "app:2").await;
        finishes(t, "db").await;
        assert_each_waited(&proxy, &kinds).await;
    });
}

#[test]
fn a_throttled_dry_run_of_an_eviction_blames_no_budget() {
    scenario(async |t| {
        let _db = members(t, "db", 1, json!({"hooks": {"beforePod": [plain("drain")]}})).await;
        let proxy = proxy(t).await;
        proxy.operator(t, &[]).await;
        t.wait_until_done("db").await;
        throttle_once(&proxy, &[EVICTION]);
        t.set_image("db", "app:2").await;
        finishes(t, "db").await;
        assert!(proxy.faulted()[0].query.contains("dryRun"));
        assert_each_waited(&proxy, &[EVICTION]).await;
        for call in proxy.calls() {
            let written = call.body.to_string();
            assert!(!written.contains("DisruptionBudget") && !written.contains("Too many requests"), "{written}");
        }
    });
}
