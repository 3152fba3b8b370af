//! A gate with `overlap` does not wait for earlier removals. Every other rule still holds.

use super::*;

fn world(gates: serde_json::Value, before_pod: serde_json::Value) -> World {
    let steps = json!({"maxUnavailable": 3, "gates": gates, "hooks": {"beforePod": before_pod}});
    World::shaped(Shape::Parallel, &[Old(Ready); 5]).with_steps(steps)
}

fn overlapping(name: &str) -> serde_json::Value {
    call(name, json!({"overlap": true}))
}

#[test]
fn hooks_run_side_by_side_up_to_the_budget_only_if_every_gate_allows_that() {
    let cases = [
        (json!([overlapping("flushed")]), 3),
        (json!([overlapping("flushed"), plain("one-can-be-spared")]), 1),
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
    let mut world = world(json!([overlapping("flushed")]), json!([plain("drain")]));
    world.app.failing = vec!["flushed"];
    world.wait(60).says("GateFailed", &["flushed"]);
    assert_eq!(world.removed, NONE);
}

#[test]
fn a_gate_cannot_both_overlap_and_guard_the_removal() {
    let mut world = world(json!([overlapping("spare")]), json!([]));
    world.policy.spec.gates[0].recheck = true;
    world.wait(10).says("InvalidSpec", &["spare", "overlap and recheck"]);
}

#[test]
fn no_pod_begins_to_leave_while_another_may_be_handing_over_to_it() {
    for gates in [json!([overlapping("flushed")]), json!([])] {
        let steps = json!({"maxUnavailable": 2, "gates": gates});
        let mut world = World::store_of(Shape::Parallel, &[Old(Ready); 3]).with_steps(steps);
        world.pod(0).restart = Some(Restart::WholeTurn);
        world.app.hanging = vec!["hand-over"];
        world.wait(10).says("HookRunning", &["hand-over"]);
        assert_eq!((world.policy.status.turns.len(), &world.removed), (1, &vec![]), "{gates}");
    }
}
