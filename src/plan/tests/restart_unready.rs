//! The cause `Requested`, for a pod that is not Ready.

use super::*;

impl World {
    /// The pod's exporter crash-loops, and its database serves.
    fn fail_sidecar(&mut self, ordinal: usize) {
        self.turn(ordinal, SidecarCrashing);
    }
}

#[test]
fn a_pod_whose_sidecar_fails_gets_all_its_steps() {
    for content in [New(Ready), Old(Ready)] {
        let mut world = World::of(&[New(Ready), content]).with_steps(json!({"gates": [plain("whole")]}));
        world.edit_steps(json!({"hooks": {"beforePod": [call("hand-over", json!({"whenRole": "leader"}))]}, "roles": [role("leader")]}));
        world.app.roles = vec![("db-1", "leader")];
        world.fail_sidecar(1);
        world.pass(3600);
        world.restart(1);
        let plan = world.settle();
        assert_eq!(world.log(), ["whole db-1", "dry run db-1", "hand-over db-1", "remove db-1"], "{content:?}");
        assert_eq!(plan.status.turns[0].role.as_deref(), Some("leader"));
    }
}

#[test]
fn a_pod_whose_main_container_is_down_gets_only_the_after_hooks() {
    let mut world = World::of(&[New(Ready), New(Unready)]).with_every_step();
    world.app.failing = vec!["whole"];
    world.restart(1);
    assert_eq!(world.roll(), [[1]]);
    assert_eq!(world.log()[..3], ["remove db-1", "unseal db-1", "join db-1"]);
}

#[test]
fn a_pod_that_has_only_just_failed_keeps_its_steps_for_a_while() {
    let mut world = World::up_to_date(2).with_every_step();
    world.turn(1, Unready);
    world.restart(1);
    world.wait(5).says("PodUnavailable", &["db-1 has only just failed"]);
    let mut recovers = world.clone();
    recovers.turn(1, Ready);
    recovers.settle();
    assert_eq!(recovers.ran("drain db-1"), 1);
    let mut impatient = world.clone();
    impatient.restart_without_gates(1);
    assert_eq!(impatient.roll(), [[1]]);
    world.wait(120);
    assert_eq!(world.log(), ["remove db-1"]);
}

#[test]
fn other_slots_count_against_it_unless_the_gates_are_skipped() {
    let mut world = World::of(&[New(Ready), New(Unready), New(Unready)]);
    world.restart(1);
    world.settle().says("PodUnavailable", &["removing db-1 would exceed maxUnavailable (1): db-2"]);
    world.restart_without_gates(1);
    let plan = world.step();
    assert_eq!(plan.removals().map(|removal| removal.by).collect::<Vec<_>>(), [Removal::Evict]);
}

#[test]
fn skipping_the_gates_does_not_waive_the_budget_for_a_pod_that_serves() {
    let mut world = World::of(&[New(Ready), New(Ready), New(Unready)]);
    world.fail_sidecar(1);
    world.restart_without_gates(1);
    world.wait(300).says("PodUnavailable", &["removing db-1 would exceed"]);
}

#[test]
fn a_request_does_not_keep_the_fix_from_pods_whose_sidecars_fail() {
    for (ordered, order) in [(false, [[1], [0]]), (true, [[0], [1]])] {
        let world = World::outdated(2).with_steps(json!({"roles": [role("leader")], "gates": [plain("whole")]}));
        let mut world = if ordered { world.ordered() } else { world };
        world.edit_steps(json!({"hooks": {"beforePod": [plain("drain")]}}));
        world.app.roles = vec![("db-0", "leader")];
        for ordinal in [0, 1] {
            world.fail_sidecar(ordinal);
            world.restart(ordinal);
        }
        world.pass(3600);
        assert_eq!(world.roll(), order);
        assert_eq!(["drain db-0", "drain db-1"].map(|entry| world.ran(entry)), [1, 1]);
    }
}

#[test]
fn the_stall_of_a_broken_pod_does_not_undo_before_rollout_for_a_restart() {
    let mut world = World::of(&[Old(Unready), Old(HalfCrashing)]).ordered().with_every_step();
    world.edit(json!({"maxUnavailable": 2}));
    world.wait(700).says("ProgressDeadlineExceeded", &["OrderedReady would not re-create db-1"]);
    world.restart(0);
    world.settle();
    assert_eq!(world.log(), ["freeze", "remove db-0"]);
}

#[test]
fn a_paused_restart_does_not_keep_the_rollout_from_its_clean_up() {
    let hooks = json!({"beforeRollout": [plain("freeze")], "afterRollout": [always("thaw")]});
    let mut world = World::outdated(1).with_hooks(hooks);
    world.settle();
    world.recreate(0, Unready);
    world.edit(json!({"paused": true}));
    world.restart(0);
    world.wait(60).says("Paused", &["the restart of db-0"]);
    assert_eq!(world.ran("thaw"), 1);
}

#[test]
fn a_pod_with_nothing_running_is_deleted_if_the_gates_are_skipped() {
    let mut world = World::of(&[New(Unready), New(Crashing)]).ordered();
    world.budget_refuses = true;
    world.restart_without_gates(1);
    assert_eq!(world.roll(), [[1]]);
}

#[test]
fn ordered_ready_keeps_a_running_pod_that_it_would_not_re_create() {
    let mut world = World::of(&[New(Unready), New(Unready)]).ordered();
    world.restart_without_gates(1);
    world.settle().says("PodUnavailable", &["OrderedReady would not re-create db-1"]);
    world.restart_without_gates(0);
    assert_eq!(world.roll(), [[0], [1]]);
}

#[test]
fn the_unready_pod_goes_first_since_it_fills_the_budget() {
    let mut world = World::up_to_date(3);
    world.fail_sidecar(0);
    world.restart(0);
    world.restart_without_gates(2);
    assert_eq!(world.roll(), [[0], [2]]);
}

#[test]
fn a_replacement_that_is_stuck_can_be_restarted_within_its_turn() {
    let mut world = World::outdated(2).with_every_step();
    world.settle();
    world.recreate(1, Crashing);
    world.wait(120).says("Replacing", &[CRASH]);
    world.restart(1);
    assert_eq!(world.roll(), [[1], [0]]);
    assert_eq!(["drain db-1", "unseal db-1", "join db-1"].map(|entry| world.ran(entry)), [1, 2, 1]);
}

#[test]
fn a_replacement_whose_sidecar_fails_pays_its_clean_up_and_gets_a_turn_of_its_own() {
    let mut world = World::outdated(1).with_every_step();
    world.settle();
    world.recreate(0, Ready);
    world.fail_sidecar(0);
    world.settle();
    world.log();
    world.restart(0);
    world.settle();
    assert_eq!(world.log(), ["join db-0", "whole db-0", "dry run db-0", "drain db-0", "remove db-0"]);
}

#[test]
fn a_pod_that_recovers_before_its_removal_is_sent_gets_its_steps() {
    let mut world = World::up_to_date(2).with_every_step();
    world.turn(1, Unready);
    world.pass(3600);
    world.restart(1);
    world.crash_before_a_removal();
    world.turn(1, Ready);
    world.wait(60);
    assert_eq!(world.log(), ["whole db-1", "dry run db-1", "drain db-1", "remove db-1"]);
}

/// The hook `drain` has made db-1 unready, and `hand-over` has yet to answer.
fn drained(restart: Restart) -> World {
    let hooks = json!({"beforePod": [plain("drain"), plain("hand-over")], "afterPod": [always("undrain")]});
    let mut world = World::up_to_date(3).with_hooks(hooks);
    world.app.hanging = vec!["hand-over"];
    world.pod(1).restart = Some(restart);
    world.settle();
    world.turn(1, Unready);
    world
}

#[test]
fn a_pod_that_its_own_hook_made_unready_does_not_get_past_the_budget() {
    let mut world = drained(Restart::SkipGates);
    world.turn(0, Unready);
    world.release();
    world.wait(50);
    assert_eq!(world.ran("undrain db-1"), 1);
    world.turn(1, Ready);
    world.wait(300).says("PodUnavailable", &["removing db-1 would exceed"]);
    assert_eq!(world.removed, NONE);
}

#[test]
fn a_pod_that_its_own_hook_made_unready_does_not_get_past_a_hook_that_fails() {
    for restart in [Restart::WholeTurn, Restart::SkipGates] {
        let mut world = drained(restart);
        world.app.failing = vec!["hand-over"];
        world.release();
        world.wait(3600).says("HookFailed", &["hand-over for db-1"]);
        assert_eq!(world.removed, NONE);
        world.policy.skips = vec![format!("{}/hand-over", world.pod(1).uid)];
        assert_eq!(world.roll(), [[1]]);
        world.plan().says("UpToDate", &[]);
    }
}

#[test]
fn a_request_does_not_keep_the_fix_from_a_set_of_broken_pods() {
    let steps = json!({"roles": [role("leader")], "hooks": {"beforePod": [plain("drain")]}});
    let mut world = World::outdated(3).ordered().with_steps(steps);
    world.app.roles = vec![("db-0", "leader")];
    (0..3).for_each(|ordinal| world.fail_sidecar(ordinal));
    world.pass(3600);
    world.restart(0);
    assert_eq!(world.roll(), [[0], [1], [2]]);
    assert_eq!(world.ran("drain db-0"), 1);
}

#[test]
fn a_moment_of_failure_counts_as_that_although_a_sidecar_has_failed_for_long() {
    for content in [New(Ready), Old(Ready)] {
        let mut world = World::of(&[New(Ready), content]).with_every_step();
        world.app.failing = vec!["whole"];
        world.fail_sidecar(1);
        world.restart(1);
        world.wait(300).says("GateFailed", &[]);
        world.pod(1).containers = None;
        world.wait(20);
        world.restart_operator();
        world.wait(20);
        assert_eq!(world.removed, NONE, "{content:?}");
        world.wait(20);
        assert_eq!(world.removed, [1], "{content:?}");
    }
}

#[test]
fn a_moment_of_failure_does_not_waive_the_budget_for_a_request_that_was_waiting() {
    let mut world = World::of(&[New(Unready), New(Ready), New(Ready)]);
    world.restart_without_gates(1);
    world.settle().says("PodUnavailable", &["removing db-1 would exceed"]);
    world.turn(1, Unready);
    world.wait(20).says("PodUnavailable", &["db-1 has only just failed"]);
    world.wait(20);
    assert_eq!(world.removed, [1]);
}

#[test]
fn the_wait_of_a_pod_that_has_just_failed_is_not_hidden_by_a_window() {
    let window = json!({"windows": [{"schedule": "0 12 * * *", "duration": "1h"}]});
    let mut world = World::outdated(2).with_every_step().with_steps(window);
    world.turn(0, Unready);
    world.restart(0);
    world.settle().says("PodUnavailable", &["db-0 has only just failed"]);
}
