//! The operator is killed after each request, while its rollouts share one place.

use std::collections::BTreeSet;

use ondelete_e2e::proxy::Call;

use super::*;

/// Rolls both sets again and again. Each time, one more request of the operator behind `proxy` is its last.
async fn kill_after_each_request(t: &Scenario, proxy: &Proxy, mut operator: Operator, sets: [(&Api, &str); 2]) {
    let since = t.get(LIMIT, &t.namespace).await.version();
    let mut rollouts: i64 = 0;
    let mut change = async || {
        rollouts += 1;
        // Each set is the first to ask in every other round.
        for index in [rollouts % 2, 1 - rollouts % 2] {
            let (api, name) = sets[index as usize];
            api.set_image(name, &format!("app:r{rollouts}")).await;
        }
        rollouts
    };
    let finish = async |id: i64| {
        for (api, name) in sets {
            let policy = api.wait_until_done(name).await;
            let history = policy.items("/status/history");
            let ids: Vec<i64> = history.iter().map(|entry| entry.number("/id")).collect();
            assert_eq!(ids, (1..=id).rev().take(10).collect::<Vec<i64>>(), "{name}");
            assert!(
                history.iter().all(|entry| entry["outcome"] == "Finished" && entry["podsReplaced"] == 2),
                "{history:?}"
            );
        }
        wait_until_free(t, &t.namespace).await;
    };
    proxy.inject(|_| None);
    finish(change().await).await;
    let kinds: BTreeSet<String> = proxy.calls().iter().filter(|call| call.verb != "watch").map(Call::kind).collect();
    let expected = ["patch rolloutlimits/status", "list rolloutlimits", "list rolloutpolicies", "create pods/eviction"];
    assert!(expected.iter().all(|kind| kinds.contains(*kind)), "{kinds:?}");

    for kind in kinds {
        for nth in 1.. {
            let counted = kind.clone();
            proxy.inject_at(nth, Fault::Cut, move |call| call.kind() == counted);
            let id = change().await;
            if !proxy.strikes_during(finish(id)).await {
                assert!(nth > 1, "no kill after {kind}");
                break;
            }
            operator.kill();
            proxy.heal();
            operator = proxy.operator(t, &[]).await;
            finish(id).await;
        }
    }
    assert_eq!(most_rolling_at_once(t, &sets.map(|(_, name)| name), since).await, 1);
}

#[test]
fn a_kill_after_any_request_keeps_the_limit_its_places_and_the_history() {
    scenario(async |t| {
        let proxy = Proxy::start(t, &heeding(t, &shipped_rules()).await).await;
        let operator = proxy.operator(t, &[]).await;
        fleet(t, &["a", "b"], 2, json!({})).await;
        limit_here(t, json!({"maxConcurrent": 1})).await;
        kill_after_each_request(t, &proxy, operator, [(t, "a"), (t, "b")]).await;
    });
}

#[test]
fn the_same_holds_for_two_installations_that_share_the_limit() {
    scenario_on(Cluster::Private, async |t| {
        let billing = t.within("billing");
        billing.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "billing"}})).await;
        let other = t.identity("other", &[]).await;
        t.grant(&other, Scope::Namespace("billing"), &shipped_rules()).await;
        t.grant(&other, Scope::Cluster, &limit_rules()).await;
        t.launch(&other.kubeconfig, &["--watch-namespace=billing"]).await;
        let proxy = Proxy::start(t, &heeding(t, &shipped_rules()).await).await;
        let operator = proxy.operator(t, &[]).await;
        fleet(t, &["a"], 2, json!({})).await;
        fleet(&billing, &["b"], 2, json!({})).await;
        limit_here(t, json!({"maxConcurrent": 1, "namespaces": null})).await;
        kill_after_each_request(t, &proxy, operator, [(t, "a"), (&billing, "b")]).await;
        assert_has(&t.cli(&["freeze", "-A", "--reason=both"]).await.success(), &["acknowledged for 2 policies"]);
    });
}
