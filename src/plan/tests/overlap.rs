//! A gate with `overlap` does not wait for earlier removals. Every other rule still holds.

use super::*;

fn world(gates: serde_json::Value, before_pod: serde_json::Value) -> World {
    let steps = json!({"maxUnavailable": 3, "gates": gates, "hooks": {"beforePod": before_pod}});
    World::shaped(Shape::Parallel, &[Old(Ready); 5]).with_steps(steps)
}

fn overlapping(name: &str, recheck: bool) -> serde_json::Value {
    call(name, json!({"overlap": true, "recheck": recheck}))
}

#[test]
fn hooks_run_side_by_side_up_to_the_budget_only_if_every_gate_allows_that() {
    let cases = [
        (json!([overlapping("flushed", false)]), 3),
        (json!([overlapping("flushed", false), plain("one-can-be-spared")]), 1),
        (json!([plain("one-can-be-spared")]), 1),
    ];
    for (gates, open) in cases {
        let mut world = world(gates.clone(), json!([plain("drain")]));
        world.app.hanging = vec!["drain"];
        world.settle();
        assert_eq!((world.policy.status.turns.len(), world.removed), (open, vec![]), "{gates}");
    }
}

#[test]
fn a_gate_that_fails_still_holds_back_every_further_turn() {
    let mut world = world(json!([overlapping("flushed", false)]), json!([plain("drain")]));
    world.app.failing = vec!["flushed"];
    world.wait(60).says("GateFailed", &["flushed"]);
    assert_eq!(world.removed, NONE);
}

#[test]
fn with_recheck_two_turns_still_do_not_spend_one_spare_member() {
    for before_pod in [json!([plain("flush")]), json!([])] {
        let mut world = world(json!([overlapping("one-can-be-spared", true)]), before_pod.clone());
        world.wait(10);
        assert_eq!(world.removed, [4], "{before_pod}");
        world.vanish(4);
        world.app.failing = vec!["one-can-be-spared"];
        world.wait(60);
        assert_eq!(world.removed, [4], "{before_pod}");
    }
}
