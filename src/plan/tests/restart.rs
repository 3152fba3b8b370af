//! The cause `Requested`, for a pod that is Ready.

use super::*;
use crate::api::Cause;

impl World {
    pub fn restart(&mut self, ordinal: usize) {
        self.pod(ordinal).restart = Some(Restart::WholeTurn);
    }

    pub fn restart_without_gates(&mut self, ordinal: usize) {
        self.pod(ordinal).restart = Some(Restart::SkipGates);
    }

    /// With a gate, and a hook of each kind.
    pub fn with_every_step(self) -> Self {
        self.with_steps(json!({"gates": [plain("whole")]})).with_hooks(json!({
            "beforeRollout": [plain("freeze")],
            "beforePod": [plain("drain")],
            "afterStart": [plain("unseal")],
            "afterPod": [always("join")],
            "afterRollout": [always("thaw")],
        }))
    }
}

#[test]
fn a_restart_is_one_whole_turn_and_no_rollout() {
    let mut world = World::up_to_date(3).with_every_step();
    world.settle().says("UpToDate", &[]);
    world.restart(1);
    let plan = world.settle();
    plan.says("Replacing", &["replacing db-1 for its restart"]);
    assert_eq!(plan.status.turns[0].cause, Cause::Requested);
    assert_eq!(world.log(), ["whole db-1", "dry run db-1", "drain db-1", "remove db-1"]);
    world.recreate(1, Ready);
    let plan = world.wait(600);
    plan.says("UpToDate", &[]);
    assert_eq!(world.log(), ["unseal db-1", "join db-1"]);
    assert_eq!((plan.status.rollout, world.milestones), (None, vec![]));
}

#[test]
fn a_restart_leaves_the_record_of_the_last_rollout_alone() {
    let mut world = World::outdated(2).with_every_step();
    world.roll();
    let finished = world.policy.status.rollout.clone();
    world.restart(1);
    assert_eq!(world.roll(), [[1]]);
    assert_eq!(world.policy.status.rollout, finished);
}

#[test]
fn a_restart_goes_before_outdated_pods() {
    let mut world = World::of(&[New(Ready), Old(Ready), Old(Ready), Old(Ready)]);
    world.restart(0);
    world.restart(1);
    assert_eq!(world.roll(), [[1], [0], [3], [2]]);
}

#[test]
fn of_several_restarts_the_leader_goes_last() {
    let mut world = World::up_to_date(3).with_steps(json!({"roles": [role("leader")]}));
    world.app.roles = vec![("db-2", "leader")];
    (0..3).for_each(|ordinal| world.restart(ordinal));
    assert_eq!(world.roll(), [[1], [0], [2]]);
}

#[test]
fn a_restart_keeps_to_the_budget_with_or_without_gates() {
    for restart in [Restart::WholeTurn, Restart::SkipGates] {
        let mut world = World::of(&[New(Ready), New(Ready), New(Unready)]);
        world.pod(0).restart = Some(restart);
        world.settle().says("PodUnavailable", &["removing db-0 would exceed maxUnavailable (1)"]);
        world.wait(600).says("ProgressDeadlineExceeded", &["db-2"]);
        world.turn(2, Ready);
        assert_eq!(world.roll(), [[0]]);
    }
}

#[test]
fn a_failing_gate_holds_a_restart_unless_it_is_skipped() {
    let mut world = World::up_to_date(3).with_every_step();
    world.app.failing = vec!["whole"];
    world.restart(2);
    world.wait(60).says("GateFailed", &["holds back db-2"]);
    world.log();
    world.restart_without_gates(0);
    world.settle();
    assert_eq!(world.log(), ["dry run db-0", "drain db-0", "remove db-0"]);
}

#[test]
fn a_restart_is_asked_the_gates_of_each_set_too() {
    let mut world = World::outdated(3).with_steps(json!({"gates": [call("whole", json!({"each": "Set"}))]}));
    world.settle();
    world.restart(0);
    world.recreate(2, Ready);
    world.roll();
    assert_eq!((world.ran("whole db-0"), world.ran("whole db-1")), (1, 1), "db-1 is the subject at the end");
}

#[test]
fn a_restart_waits_for_no_window_and_no_checkpoint() {
    let window = json!({"windows": [{"schedule": "0 12 * * *", "duration": "1h"}]});
    let approval = json!({"checkpoints": [{"name": "start", "after": 0, "approval": true}]});
    for (spec, reason) in [(window, "OutsideWindow"), (approval, "AwaitingApproval")] {
        let mut world = World::outdated(3).with_steps(spec);
        world.settle().says(reason, &[]);
        world.restart(0);
        assert_eq!(world.roll(), [[0]]);
        world.plan().says(reason, &[]);
    }
}

#[test]
fn a_broken_pod_that_waits_for_a_window_holds_a_restart_only_by_the_budget() {
    let window = json!({"windows": [{"schedule": "0 12 * * *", "duration": "1h"}]});
    let mut world = World::of(&[Old(Crashing), New(Ready), New(Ready)]).with_steps(window);
    world.restart(2);
    world.settle().says("PodUnavailable", &["removing db-2 would exceed"]);
    world.edit(json!({"maxUnavailable": 2}));
    assert_eq!(world.roll(), [[2]]);
}

#[test]
fn a_restart_behind_a_broken_pod_names_what_that_pod_waits_for() {
    let window = json!({"windows": [{"schedule": "0 12 * * *", "duration": "1h"}]});
    let approval = json!({"checkpoints": [{"name": "start", "after": 0, "approval": true}]});
    for (spec, remedy) in [(window, "the next window opens"), (approval, "ondelete approve")] {
        let mut world = World::of(&[Old(Crashing), New(Ready), New(Ready)]).with_steps(spec);
        world.restart(2);
        world.settle().says("PodUnavailable", &["removing db-2 would exceed", remedy]);
        world.wait(601).says("ProgressDeadlineExceeded", &["removing db-2 would exceed", remedy]);
    }
}

#[test]
fn a_pause_and_a_partition_hold_a_restart() {
    for (spec, reason) in [(json!({"paused": true}), "Paused"), (json!({"partition": 1}), "Partitioned")] {
        let mut world = World::up_to_date(2).with(spec);
        world.restart_without_gates(0);
        world.wait(3600).says(reason, &["the restart of db-0"]);
        assert_eq!(world.removed, NONE);
    }
}

#[test]
fn only_a_policy_that_manages_restarts() {
    for mode in ["StatusOnly", "Observe"] {
        let mut world = World::up_to_date(2).with(json!({"mode": mode}));
        world.restart(0);
        world.wait(60).says("UpToDate", &["db-0 asks for a restart, which needs a policy in mode Manage"]);
        assert_eq!(world.removed, NONE);
    }
}

#[test]
fn before_rollout_runs_first_for_an_outdated_pod() {
    let mut world = World::outdated(1).with_every_step();
    world.restart(0);
    world.roll();
    let before = ["freeze", "whole db-0", "dry run db-0", "drain db-0", "remove db-0"];
    let after = ["unseal db-0", "join db-0", "thaw", "whole db-0", "correct"];
    assert_eq!(world.log(), [before, after].concat());
}

#[test]
fn a_pod_that_turns_outdated_in_its_hooks_starts_over_with_before_rollout() {
    let mut world = World::up_to_date(1).with_every_step();
    world.app.hanging = vec!["drain"];
    world.restart(0);
    world.settle();
    world.log();
    world.template("c");
    world.release();
    world.settle();
    assert_eq!(world.log(), ["join db-0", "freeze", "whole db-0", "drain db-0", "remove db-0"]);
}

#[test]
fn a_restart_does_not_cut_into_a_hook_of_the_rollout() {
    for hook in ["freeze", "thaw"] {
        let mut world = World::of(&[New(Ready), Old(Ready)]).with_every_step();
        world.app.hanging = vec![hook];
        world.roll();
        world.restart(0);
        world.wait(60).says("HookRunning", &[hook]);
        assert!(!world.removed.contains(&0));
        world.release();
        assert_eq!(world.roll()[0], [0]);
    }
}

#[test]
fn a_restart_may_cure_the_last_gate_of_a_rollout() {
    let mut world = World::outdated(2).with_steps(json!({"gates": [plain("whole")]}));
    world.settle();
    world.recreate(1, Ready);
    world.settle();
    world.app.failing = vec!["whole"];
    world.recreate(0, Ready);
    world.settle().says("GateFailed", &["after the last pod"]);
    world.restart_without_gates(1);
    world.settle();
    assert_eq!((&world.removed, world.corrections), (&vec![1, 0, 1], 0));
    world.app.failing.clear();
    world.recreate(1, Ready);
    world.wait(10).says("UpToDate", &[]);
}

#[test]
fn a_withdrawn_request_pays_its_clean_up_and_removes_nothing() {
    let mut world = World::up_to_date(2).with_every_step();
    world.app.hanging = vec!["drain"];
    world.restart(1);
    world.settle();
    world.pod(1).restart = None;
    world.release();
    world.settle().says("UpToDate", &[]);
    assert_eq!((world.ran("join db-1"), world.removed), (1, vec![]));
}

#[test]
fn a_restart_happens_once_although_the_operator_dies() {
    let mut world = World::up_to_date(2).with_every_step();
    world.restart(1);
    world.crash_before_a_removal();
    assert_eq!(world.roll(), [[1]]);
    world.restart_operator();
    world.wait(600).says("UpToDate", &[]);
    assert_eq!((world.ran("drain db-1"), world.removed), (1, vec![1]));
}

#[test]
fn a_request_in_the_template_is_none() {
    let approval = json!({"checkpoints": [{"name": "start", "after": 0, "approval": true}]});
    let mut world = World::of(&[New(Ready), Old(Ready)]).with_steps(approval);
    world.set().template_asks_restart = true;
    world.restart(0);
    world.restart(1);
    world.wait(60).says("AwaitingApproval", &["the pod template of db has ondelete.dev/restart"]);
    assert_eq!(world.removed, NONE);
}

#[test]
fn an_unknown_value_restarts_nothing() {
    let mut world = World::up_to_date(2);
    world.pod(1).restart = Restart::parse("yes");
    world
        .wait(60)
        .says("UpToDate", &[r#"db-1 has ondelete.dev/restart: "yes""#, r#""true", "skip-gates" and "false""#]);
    assert_eq!(world.removed, NONE);
}

#[test]
fn a_skip_names_one_pod_and_ends_with_its_turn() {
    let mut world = World::outdated(3).with_steps(json!({"gates": [plain("whole")]}));
    world.app.failing = vec!["whole"];
    world.restart(0);
    world.settle();
    world.policy.skips = vec![format!("{}/whole", world.pod(0).uid)];
    assert_eq!(world.roll(), [[0]]);
    world.plan().says("GateFailed", &["db-2"]);

    world.policy.skips.push("1/whole".into());
    world.restart(0);
    world.settle().says("GateFailed", &["db-0"]);
}

#[test]
fn the_stall_of_a_failed_hook_ends_with_its_request() {
    let mut world = World::outdated(2).with(json!({"partition": 1})).with_hooks(json!({"beforePod": [plain("drain")]}));
    world.roll();
    world.app.failing = vec!["drain"];
    world.restart(1);
    world.wait(601).says("HookFailed", &["drain for db-1"]);
    world.pod(1).restart = None;
    world.settle().says("Partitioned", &[]);
}

#[test]
fn only_a_restart_without_gates_goes_past_a_replacement_loop() {
    let mut world = World::of(&[New(Ready), New(Ready), Old(Ready)]);
    for _ in 0..3 {
        world.settle();
        world.create(2, "a", Ready);
    }
    world.restart(1);
    world.restart_without_gates(0);
    assert_eq!(world.roll(), [[0]]);
    world.plan().says("ReplacementLoop", &[]);
}

#[test]
fn each_restart_is_progress() {
    let mut world = World::outdated(4);
    world.settle();
    world.recreate(3, Ready);
    world.settle();
    world.recreate(2, Ready);
    world.settle();
    world.restart(3);
    world.restart(2);
    for ordinal in [1, 3, 2, 0] {
        world.wait(400).says("Replacing", &[]);
        world.recreate(ordinal, Ready);
    }
    world.settle().says("UpToDate", &[]);
    assert!(!world.milestones.contains(&Milestone::Stalled));
}

#[test]
fn under_an_old_crd_a_restart_waits_and_the_rollout_goes_on() {
    let mut world = World::of(&[New(Ready), Old(Ready)]);
    world.restart(0);
    let refused = world.plan().status;
    assert!(refused.outgrows_first_format());
    world.observations.note_refused_status(refused, world.now);
    assert_eq!(world.roll(), [[1]]);
    world.wait(60).says("CrdOutdated", &["the restart of db-0", "upgrade the CRD"]);
    assert_eq!(world.corrections, 1);
    world.observations.refused_status = None;
    assert_eq!(world.roll(), [[0]]);
}

#[test]
fn the_preview_has_the_restart_first_and_before_any_checkpoint() {
    let checkpoints = json!({"checkpoints": [{"name": "canary", "after": 2, "approval": true}]});
    let mut world = World::of(&[New(Ready), Old(Ready), Old(Ready), Old(Ready)]).with_steps(checkpoints);
    world.restart(0);
    world.pod(2).hold = Some(Hold::Asked);
    let preview = preview::preview(&world.snapshot(), &Roles::new(), world.now).unwrap();
    let stops: Vec<_> =
        preview.stops.iter().map(|stop| (stop.pod.as_str(), stop.cause, stop.checkpoints.len())).collect();
    assert_eq!(stops, [("db-0", Cause::Requested, 0), ("db-3", Cause::Outdated, 0), ("db-1", Cause::Outdated, 1)]);
    assert_eq!(preview.held_by_annotation, ["db-2"]);
}

/// The rollout has stalled, because the hook `verify` fails on the new db-1.
fn unverified() -> World {
    let hooks = json!({"beforePod": [plain("drain")], "afterPod": [plain("verify"), always("undrain")]});
    let mut world = World::outdated(2).with_steps(json!({"gates": [plain("whole")], "hooks": hooks}));
    world.app.failing = vec!["verify"];
    world.settle();
    world.recreate(1, Ready);
    world.wait(601).says("HookFailed", &["verify for db-1"]);
    world.log();
    world
}

#[test]
fn a_restart_may_cure_an_after_hook_that_has_failed() {
    let mut world = unverified();
    world.restart(1);
    world.settle();
    assert_eq!(world.log(), ["whole db-1", "dry run db-1", "drain db-1", "remove db-1"]);
    world.app.failing.clear();
    assert_eq!(world.roll(), [[1], [0]]);
    assert_eq!(world.log()[..2], ["verify db-1", "undrain db-1"]);
}

#[test]
fn a_withdrawn_request_leaves_a_failed_after_hook_in_force() {
    for stopped_at in ["whole", "drain"] {
        let mut world = unverified();
        world.app.hanging = vec![stopped_at];
        world.restart(1);
        world.settle();
        world.pod(1).restart = None;
        world.release();
        world.wait(601).says("HookFailed", &["verify for db-1"]);
        assert_eq!(world.ran("undrain db-1"), world.ran("drain db-1"), "{stopped_at}");
        assert_eq!(world.removed, [1], "{stopped_at}");
        world.app.failing.clear();
        world.wait(10);
        assert_eq!(world.removed, [1, 0], "{stopped_at}");
    }
}

#[test]
fn a_skip_ends_with_a_request_that_is_withdrawn() {
    let mut world = World::up_to_date(1).with_every_step().with(json!({"paused": true}));
    world.restart(0);
    world.policy.skips = vec!["1/whole".into(), format!("{}/drain", world.pod(0).uid)];
    world.settle();
    assert_eq!(world.policy.skips.len(), 2);
    world.pod(0).restart = None;
    world.settle();
    assert_eq!(world.policy.skips, ["1/whole"]);
}
