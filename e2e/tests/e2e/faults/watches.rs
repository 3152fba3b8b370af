//! A watch is frozen while something happens that only it would have shown.

use ondelete_e2e::proxy::Fault;

use super::*;

#[test]
fn a_crash_that_the_pod_watch_hides_stops_the_next_removal() {
    scenario(async |t| {
        let (proxy, _) = settled_behind_proxy(t, 3).await;
        proxy.freeze("pods");
        t.set_fate("db-0", Fate::Unready).await;
        t.set_image("db", "app:2").await;
        t.wait_for_message("db", "PodUnavailable", "db-0").await;
        assert!(t.removals().await.is_empty());

        t.set_fate("db-0", Fate::Ready).await;
        proxy.heal();
        finishes(t, "db").await;
    });
}

#[test]
fn a_crash_that_the_pod_watch_hides_stops_the_correction() {
    scenario(async |t| {
        stale_set(t, "db", 2).await;
        let proxy = proxy(t).await;
        proxy.operator(t, &[]).await;
        proxy.freeze("pods");
        t.set_fate("db-0", Fate::Unready).await;
        t.apply(policy("db", json!({}))).await;
        t.wait_for_message("db", "PodUnavailable", "db-0").await;
        assert!(t.corrections().await.is_empty());

        t.set_fate("db-0", Fate::Ready).await;
        proxy.heal();
        finishes(t, "db").await;
    });
}

#[test]
fn a_revert_that_the_set_watch_hides_costs_no_pod() {
    scenario(async |t| {
        let (proxy, _) = settled_behind_proxy(t, 2).await;
        t.change_policy("db", json!({"paused": true})).await;
        t.set_image("db", "app:2").await;
        t.wait_for_reason("db", "Paused").await;
        proxy.freeze("statefulsets");
        t.set_image("db", "app:1").await;
        t.change_policy("db", json!({"paused": false})).await;
        finishes(t, "db").await;
        assert!(t.removals().await.is_empty());

        proxy.heal();
        t.set_image("db", "app:3").await;
        finishes(t, "db").await;
    });
}

#[test]
fn a_pause_that_the_policy_watch_hides_is_obeyed() {
    scenario(async |t| {
        let (proxy, _) = settled_behind_proxy(t, 2).await;
        proxy.freeze("rolloutpolicies");
        t.change_policy("db", json!({"paused": true})).await;
        t.set_image("db", "app:2").await;
        t.wait_for_reason("db", "Paused").await;
        assert!(t.removals().await.is_empty());

        t.change_policy("db", json!({"paused": false})).await;
        proxy.heal();
        finishes(t, "db").await;
    });
}

#[test]
fn a_rival_that_the_policy_watch_hides_is_found_before_any_removal() {
    scenario(async |t| {
        let (proxy, _) = settled_behind_proxy(t, 2).await;
        proxy.freeze("rolloutpolicies");
        t.apply(policy("rival", json!({"targetRef": {"name": "db"}}))).await;
        t.set_image("db", "app:2").await;
        t.wait_for_message("db", "Conflict", "rival").await;
        assert!(t.removals().await.is_empty());

        t.delete(POLICY, "rival").await;
        proxy.heal();
        finishes(t, "db").await;
    });
}

#[test]
fn a_budget_that_opens_unseen_lets_the_rollout_go_on() {
    scenario(async |t| {
        let (proxy, _) = settled_behind_proxy(t, 2).await;
        t.apply(disruption_budget("guard", "db", json!({"minAvailable": 2}))).await;
        t.wait_for(BUDGET, "guard", "observed", Object::is_observed).await;
        proxy.freeze("poddisruptionbudgets");
        t.set_image("db", "app:2").await;
        t.wait_for_message("db", "DisruptionBudget", "guard").await;
        t.delete(BUDGET, "guard").await;
        finishes(t, "db").await;
    });
}

#[test]
fn a_revision_that_kubernetes_has_moved_itself_is_not_written_again() {
    scenario(async |t| {
        stale_set(t, "db", 2).await;
        let proxy = proxy(t).await;
        let operator = proxy.operator(t, &[]).await;
        proxy.freeze("statefulsets");
        // What the StatefulSet controller writes from 1.37 on.
        let revision = t.get(SET, "db").await["status"]["updateRevision"].take();
        t.patch(SET, "db/status", json!({"status": {"currentRevision": revision, "currentReplicas": 2}})).await;
        t.apply(policy("db", json!({}))).await;
        finishes(t, "db").await;

        let stale = "ondelete_statefulset_stale_revision";
        assert_eq!(operator.metric(stale, &[]).await, Some(1.0), "the cache is not behind");
        proxy.heal();
        operator.wait_for_metric(stale, &[], Some(0.0)).await;
        assert!(!t.requests().await.iter().any(|request| request.is_correction()));
    });
}

#[test]
fn what_an_expired_watch_has_lost_is_found_by_a_new_list() {
    scenario(async |t| {
        let (proxy, operator) = settled_behind_proxy(t, 2).await;
        t.apply(policy("rival", json!({"targetRef": {"name": "db"}}))).await;
        t.wait_for_reason("db", "Conflict").await;
        for resource in ["pods", "statefulsets", "rolloutpolicies"] {
            proxy.freeze(resource);
        }
        t.delete(POLICY, "rival").await;
        t.set_image("db", "app:2").await;
        t.replace_pod("db-1").await;
        proxy.expire_watches();
        proxy.heal();
        finishes(t, "db").await;
        assert_eq!(t.removals().await, ["db-0"]);
        assert!(operator.logs().contains("the watch has expired"));
    });
}

#[test]
fn a_watch_that_is_refused_is_tried_again_with_pauses() {
    scenario(async |t| {
        let (proxy, operator) = settled_behind_proxy(t, 2).await;
        let codes = [("pods", 410), ("statefulsets", 429), ("rolloutpolicies", 500)];
        proxy.inject(move |call| {
            let (_, code) = codes.iter().find(|(resource, _)| call.verb == "watch" && call.resource == *resource)?;
            Some(Fault::Refuse(*code))
        });
        proxy.expire_watches();
        t.set_image("db", "app:2").await;
        // The set's own wait, which gives a hot loop the time to show.
        t.create_set("slow", 2, json!({"minReadySeconds": 2})).await;
        let refusals = |resource| proxy.faulted().iter().filter(|call| call.resource == resource).count();
        until("each watch to be tried again", async || codes.iter().all(|(resource, _)| refusals(*resource) > 1)).await;
        for (resource, _) in codes {
            assert!(refusals(resource) < 20, "a hot loop: {} watches of {resource}", refusals(resource));
        }

        proxy.heal();
        finishes(t, "db").await;
        operator.wait_until_ready().await;
    });
}

#[test]
fn a_watch_that_fails_resumes_and_lists_nothing() {
    scenario(async |t| {
        let watched =
            ["rolloutpolicies", "statefulsets", "pods", "daemonsets", "controllerrevisions", "poddisruptionbudgets"];
        t.create_set("db", 2, parallel()).await;
        t.apply(policy("db", json!({}))).await;
        let proxy = proxy(t).await;
        // On a busy machine a watch is still being opened when the others fail. Here one always is.
        proxy.inject(|call| (call.kind() == "watch daemonsets").then_some(Fault::HoldReply));
        let operator = proxy.operator(t, &[]).await;
        t.wait_until_done("db").await;
        // The operator is ready after its lists, which may be before its watches.
        for resource in watched {
            let watch = format!("watch {resource}");
            until(&watch, async || proxy.calls().iter().any(|call| call.kind() == watch)).await;
        }
        proxy.wait_for_fault().await;

        proxy.freeze("rolloutpolicies");
        t.apply(policy("unseen", json!({}))).await;
        proxy.inject(|call| (call.verb == "watch").then_some(Fault::Refuse(500)));
        proxy.fail_watches(500);
        // The look for limits is a watch too, and its refusal would prove nothing.
        until("a refused watch", async || proxy.faulted().iter().any(|call| watched.contains(&&*call.resource))).await;
        proxy.heal();
        // Only the event that was lost with the watch tells of this policy.
        t.wait_for(POLICY, "unseen", "looked at", |policy| !policy.message().is_empty()).await;
        for resource in watched {
            let recovered = format!("watching again resource={resource:?}");
            until(&recovered, async || operator.logs().contains(&recovered)).await;
        }
        assert_eq!(operator.logs().matches("watching again").count(), watched.len());
        // A live read asks for larger pages.
        let calls = proxy.calls();
        let fills_a_cache = |query: &str| query.split('&').any(|pair| pair == "limit=50");
        assert!(!calls.iter().any(|call| fills_a_cache(&call.query)), "{calls:?}");
    });
}
