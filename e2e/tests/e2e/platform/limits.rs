//! RolloutLimits with places.

use super::*;

#[test]
fn rollouts_take_their_turns_in_order_of_waiting_and_cost_nothing_meanwhile() {
    scenario(async |t| {
        let names = ["first", "z", "m", "a"];
        operator(t, &[]).await;
        fleet(t, &names, 2, json!({})).await;
        let since = limit_here(t, json!({"maxConcurrent": 1, "reason": "Holiday traffic"})).await.version();

        t.kubelet.hold_termination("first-1", Hold::StillReady);
        t.set_image("first", "app:2").await;
        t.wait_for_reason("first", "Replacing").await;
        for name in &names[1..] {
            t.set_image(name, "app:2").await;
            let queued = t.wait_for_reason(name, "Queued").await;
            assert_has(queued.message(), &[&t.namespace, "Holiday traffic", "were first"]);
        }
        assert_has(&t.cli(&["status", "a"]).await.success(), &["Queued", "Holiday traffic"]);
        assert_has(&t.kubectl(&["get", "rolloutlimit", &t.namespace]).await.success(), &["1/1", "Holiday traffic"]);

        let waiting_since = t.requests().await.len();
        t.kubelet.hold_termination("m-1", Hold::StillReady);
        t.kubelet.release("first-1");
        t.wait_for_reason("m", "Replacing").await;
        let is_for_the_last = |request: &&audit::Request| request.name == "a" || request.uri.contains("app%3Da&");
        assert_eq!(t.requests().await[waiting_since..].iter().filter(is_for_the_last).count(), 0);
        t.kubelet.release("m-1");
        all_done(t, &names).await;
        assert_eq!(t.removals().await, ["first-1", "first-0", "z-1", "z-0", "m-1", "m-0", "a-1", "a-0"]);
        assert_eq!(most_rolling_at_once(t, &names, since).await, 1);
        wait_until_free(t, &t.namespace).await;
    });
}

#[test]
fn a_broken_template_on_twenty_sets_breaks_two_pods_and_its_revert_reaches_them_during_a_freeze() {
    scenario(async |t| {
        let names: Vec<String> = (0..20).map(|index| format!("db{index}")).collect();
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        operator(t, &[]).await;
        fleet(t, &names, 2, json!({"brokenAfter": "1s", "maxUnavailable": 1})).await;
        limit_here(t, json!({"maxConcurrent": 2})).await;

        set_images(t, &names, "app:crash").await;
        for name in &names[..2] {
            t.change_policy(name, json!({"progressDeadline": "1s"})).await;
            t.wait_for_message(name, "ProgressDeadlineExceeded", "CrashLoopBackOff").await;
        }
        for name in &names[2..] {
            t.wait_for_reason(name, "Queued").await;
        }
        assert_eq!(t.removals().await, ["db0-1", "db1-1"]);

        on_call(t, &["freeze", "--reason", "bad image"]).await.success();
        set_images(t, &names[..2], "app:1").await;
        all_done(t, &names[..2]).await;
        wait_until_free(t, &t.namespace).await;
        for name in &names[2..] {
            t.wait_for_message(name, "Frozen", "bad image").await;
        }
        set_images(t, &names[2..], "app:1").await;
        all_done(t, &names).await;
        assert_eq!(sorted(t.removals().await), ["db0-1", "db0-1", "db1-1", "db1-1"]);
    });
}

#[test]
fn a_limit_that_cannot_be_understood_holds_what_it_may_match_and_says_why() {
    scenario(async |t| {
        operator(t, &[]).await;
        fleet(t, &["db"], 1, json!({})).await;
        let selector = json!({"matchExpressions": [{"key": "tier", "operator": "In"}]});
        let bad = limit_here(t, json!({"maxConcurrent": 5, "selector": selector})).await;
        assert_eq!(bad.reason(), "InvalidSpec");
        assert_has(bad.message(), &["tier", "need values"]);
        t.set_image("db", "app:2").await;
        t.wait_for_message("db", "Frozen", "need values").await;

        for (spec, field) in [
            (json!({}), "maxConcurrent"),
            (json!({"maxConcurrent": -1}), "maxConcurrent"),
            (json!({"maxConcurrent": 0, "until": "tomorrow"}), "until"),
            (json!({"maxConcurrent": 0, "namespaces": ["shop,billing"]}), "namespaces"),
            (json!({"maxConcurrent": 0, "selector": {}}), "selector"),
        ] {
            assert_has(&t.try_apply(limit("refused", spec)).await.unwrap_err().message, &[field]);
        }

        let mended = limit_here(t, json!({"maxConcurrent": 0, "selector": {"matchLabels": {"tier": "data"}}})).await;
        assert!(mended.holds("Ready"));
        t.wait_until_done("db").await;
        t.patch(POLICY, "db", json!({"metadata": {"labels": {"tier": "data"}}})).await;
        t.set_image("db", "app:3").await;
        t.wait_for_reason("db", "Frozen").await;
        t.patch(POLICY, "db", json!({"metadata": {"labels": null}})).await;
        t.wait_until_done("db").await;
    });
}

#[test]
fn limits_fail_closed_on_a_frozen_watch_an_error_and_a_lost_right() {
    scenario(async |t| {
        let identity = heeding(t, &shipped_rules()).await;
        let proxy = Proxy::start(t, &identity).await;
        let operator = proxy.operator(t, &[]).await;
        fleet(t, &["db"], 1, json!({})).await;

        proxy.inject(|call| (call.kind() == "list rolloutlimits").then_some(Fault::Refuse(500)));
        t.set_image("db", "app:2").await;
        t.wait_for_reason("db", "LimitsUnreadable").await;
        proxy.freeze("rolloutlimits");
        t.apply(limit(&t.namespace, json!({"maxConcurrent": 0, "namespaces": [t.namespace]}))).await;
        proxy.inject(|_| None);
        t.wait_for_reason("db", "Frozen").await;
        proxy.heal();

        t.grant(&identity, Scope::Cluster, &[]).await;
        operator.kill();
        proxy.operator(t, &[]).await;
        t.wait_for_message("db", "Forbidden", "rolloutlimits").await;
        assert_eq!(t.removals().await, [""; 0]);
        t.delete(LIMIT, &t.namespace).await;
        t.grant(&identity, Scope::Cluster, &limit_rules()).await;
        t.wait_until_done("db").await;
    });
}

#[test]
fn a_deleted_policy_and_a_silent_installation_lose_their_places() {
    scenario(async |t| {
        let identity = heeding(t, &shipped_rules()).await;
        let operator = launch(t, &identity, &[]).await;
        fleet(t, &["stuck", "db"], 1, json!({})).await;
        limit_here(t, json!({"maxConcurrent": 1})).await;
        t.set_image("stuck", "app:crash").await;
        t.wait_for_reason("stuck", "Replacing").await;
        t.set_image("db", "app:2").await;
        t.wait_for_reason("db", "Queued").await;
        operator.kill();
        t.delete(POLICY, "stuck").await;

        let renewed = |ago: i64| {
            let at = jiff::Timestamp::now() - jiff::SignedDuration::from_secs(ago);
            json!([{"namespaces": ["elsewhere"], "observedGeneration": 1, "renewedAt": at}])
        };
        let status = format!("{}/status", t.namespace);
        let mut taken = t.get(LIMIT, &t.namespace).await["status"]["holders"].take();
        let other = merged(taken[0].clone(), json!({"namespace": "elsewhere", "name": "other", "uid": "other"}));
        taken.as_array_mut().unwrap().push(other);
        t.patch(LIMIT, &status, json!({"status": {"holders": taken, "installations": renewed(0)}})).await;
        launch(t, &identity, &[]).await;
        t.wait_for(LIMIT, &t.namespace, "left to the other", |limit| holders(limit) == ["other"]).await;
        assert_eq!(t.removals().await, ["stuck-0"]);

        t.patch(LIMIT, &status, json!({"status": {"installations": renewed(597)}})).await;
        t.wait_until_done("db").await;
    });
}
