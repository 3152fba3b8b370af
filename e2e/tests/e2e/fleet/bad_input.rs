//! Each mistake is refused at apply or named in the status, and nothing is removed on a guess.

use super::*;

fn window(more: Value) -> Value {
    json!({"windows": [merged(json!({"schedule": "* * * * *", "duration": "1h"}), more)]})
}

fn checkpoints(list: &[(&str, Value)]) -> Value {
    let each = list.iter().map(|(name, after)| json!({"name": name, "after": after, "wait": "1s"}));
    json!({"checkpoints": each.collect::<Value>()})
}

#[test]
fn a_bad_window_or_checkpoint_is_an_invalid_spec() {
    scenario(async |t| {
        t.create_set("db", 2, parallel()).await;
        t.set_image("db", "app:2").await;
        t.operator().await;
        for (spec, words) in [
            (window(json!({"schedule": "at night"})), "five fields"),
            (window(json!({"schedule": "0 25 * * *"})), "0 25 * * *"),
            (window(json!({"schedule": "0 0 30 2 *"})), "never fires"),
            (window(json!({"timeZone": "Europe/Berln"})), "Europe/Berln"),
            (window(json!({"duration": "0s"})), "longer than 0s"),
            (checkpoints(&[("late", json!(2)), ("early", json!(1))]), "out of order"),
            (checkpoints(&[("late", json!("90%")), ("early", json!("10%"))]), "out of order"),
            (checkpoints(&[("twin", json!(1)), ("twin", json!(2))]), "used twice"),
            (checkpoints(&[("zonal", json!("EachZone"))]), "needs a topologyKey"),
        ] {
            t.apply(policy("db", spec)).await;
            let policy = t.wait_for_message("db", "InvalidSpec", words).await;
            assert_eq!(standing(&policy), ["Stalled"]);
        }
        assert!(t.removals().await.is_empty());
        t.apply(policy("db", window(json!({})))).await;
        t.wait_until_done("db").await;
    });
}

#[test]
fn the_schema_refuses_what_it_can_tell() {
    scenario(async |t| {
        for (policy, words) in [
            (group_policy("db", json!({"targetRef": {"name": "db"}})), "selector"),
            (group_policy("db", json!({"selector": {"matchLabels": null}})), "selector"),
            (agent_policy(json!({"partition": 1})), "partition"),
            (policy("db", window(json!({"duration": "4"}))), "duration"),
            (policy("db", checkpoints(&[("a", json!("150%"))])), "after"),
            (policy("db", checkpoints(&[("a", json!(-1))])), "after"),
            (policy("db", json!({"checkpoints": [{"name": "a", "after": 1}]})), "needs wait, or approval"),
        ] {
            let refusal = t.try_apply(policy.clone()).await.expect_err(&policy.to_string());
            assert_in_order(&refusal.message, &[words]);
        }
    });
}

#[test]
fn a_selector_rolls_nothing_while_it_misses_overlaps_or_picks_a_rolling_update_set() {
    scenario(async |t| {
        t.apply(group_policy("store", json!({"paused": true}))).await;
        t.operator().await;
        t.wait_for_reason("store", "TargetNotFound").await;
        create_group(t, "store", &["left", "right"], 1).await;
        t.set_image("left", "app:2").await;

        let any_group =
            json!({"matchLabels": null, "matchExpressions": [{"key": "rollout-group", "operator": "Exists"}]});
        t.apply(group_policy("all", json!({"selector": any_group}))).await;
        t.change_policy("store", json!({"paused": false})).await;
        t.wait_for_message("store", "Conflict", "policy all").await;
        t.wait_for_message("all", "Conflict", "policy store").await;
        assert_in_order(&says(t, "status").await, &["left", "Conflict", "right", "Conflict"]);

        t.patch(SET, "right", json!({"spec": {"updateStrategy": {"type": "RollingUpdate"}}})).await;
        t.delete(POLICY, "all").await;
        t.wait_for_message("store", "NotOnDelete", "right").await;
        assert!(t.removals().await.is_empty());

        t.patch(SET, "right", json!({"metadata": {"labels": null}})).await;
        t.wait_until_done("store").await;
        assert_eq!(t.removals().await, ["left-0"]);
    });
}
