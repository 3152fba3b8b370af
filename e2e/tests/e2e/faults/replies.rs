//! The API server answers one kind of request with an error, or late.

use std::time::Duration;

use ondelete_e2e::proxy::{Call, Fault};

use super::*;

const KINDS: [&str; 5] = [EVICTION, POLICY_STATUS, SET_STATUS, "get statefulsets", "list pods"];

/// Each kind of request fails for a set of its own.
fn victim(index: usize) -> String {
    format!("victim{index}")
}

fn hits(call: &Call, index: usize) -> bool {
    call.kind() == KINDS[index] && (call.name.starts_with(&victim(index)) || call.scope().contains(&victim(index)))
}

fn is_outlasted(code: u16) {
    scenario(async |t| {
        let proxy = proxy(t).await;
        let victims = 0..KINDS.len();
        proxy.operator(t, &[]).await;
        for name in victims.clone().map(victim) {
            t.create_set(&name, 1, json!({})).await;
            t.apply(policy(&name, json!({}))).await;
            t.wait_until_done(&name).await;
        }
        proxy.inject(move |call| (0..KINDS.len()).any(|index| hits(call, index)).then_some(Fault::Refuse(code)));
        for name in victims.clone().map(victim) {
            t.set_image(&name, "app:2").await;
        }
        let refusals = |index| proxy.faulted().iter().filter(|call| hits(call, index)).count();
        until("each request to be tried again", async || victims.clone().all(|index| refusals(index) > 1)).await;
        roll_a_bystander(t).await;
        for index in victims.clone() {
            assert!(refusals(index) < 25, "a hot loop: {} times {}", refusals(index), KINDS[index]);
        }
        assert_eq!(t.corrections().await, ["bystander"]);

        proxy.heal();
        for name in victims.map(victim) {
            finishes(t, &name).await;
        }
    });
}

#[test]
fn conflicts_are_outlasted_without_a_hot_loop() {
    is_outlasted(409);
}

#[test]
fn throttling_is_outlasted_without_a_hot_loop() {
    is_outlasted(429);
}

#[test]
fn server_errors_are_outlasted_without_a_hot_loop() {
    is_outlasted(500);
}

#[test]
fn a_live_read_that_arrives_late_is_no_grounds_for_a_removal() {
    scenario(async |t| {
        t.create_set("db", 2, parallel()).await;
        t.set_image("db", "app:2").await;
        let proxy = proxy(t).await;
        proxy.operator(t, &[]).await;
        // The policy comes after the fault, so that no read is under way that the fault would miss.
        proxy.inject(|call| (call.kind() == "list pods").then_some(Fault::HoldReply));
        t.apply(policy("db", json!({}))).await;
        proxy.wait_for_fault().await;
        t.set_fate("db-0", Fate::Unready).await;
        // The delay is the fault: longer than a read stays good, and shorter than the request's timeout.
        tokio::time::sleep(Duration::from_secs(5)).await;
        proxy.heal();
        let settles = async || t.get(POLICY, "db").await.message().contains("db-0");
        until("the policy to name the pod that failed", settles).await;
        assert!(t.removals().await.is_empty());

        t.set_fate("db-0", Fate::Ready).await;
        finishes(t, "db").await;
    });
}

#[test]
fn a_slow_list_of_pods_is_never_replaced_by_a_token_of_our_own() {
    scenario(async |t| {
        let (proxy, _) = settled_behind_proxy(t, 2).await;
        proxy.inject_at(1, Fault::HoldReply, |call| call.kind() == "list pods");
        t.set_image("db", "app:2").await;
        finishes(t, "db").await;
        let lists: Vec<Call> = proxy.calls().into_iter().filter(|call| call.kind() == "list pods").collect();
        assert!(lists.len() > 1);
        assert!(lists.iter().all(|list| !list.scope().is_empty() && !list.query.contains("continue=")), "{lists:?}");
    });
}

#[test]
fn the_stall_names_an_api_server_that_is_too_slow_and_a_quicker_one_ends_it() {
    scenario(async |t| {
        let (proxy, _) = settled_behind_proxy(t, 2).await;
        t.change_policy("db", json!({"progressDeadline": "5s"})).await;
        t.wait_until_done("db").await;
        proxy.inject(|_| Some(Fault::Delay(Duration::from_millis(2600))));
        t.set_image("db", "app:2").await;
        let stalled = t.wait_for_reason("db", "ProgressDeadlineExceeded").await;
        assert!(stalled.message().contains("the API server answers too slowly"), "{}", stalled.message());
        assert!(t.removals().await.is_empty());

        proxy.heal();
        finishes(t, "db").await;
    });
}
