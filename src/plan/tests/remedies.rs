//! `[no-silent-wait]`: a stall stays until there is progress, names its real cause, and names a remedy that works.

use super::*;

/// Checks that the policy stalls with these words, and finishes once they are followed.
#[track_caller]
fn follow(mut world: World, words: &[&str], remedy: impl FnOnce(&mut World)) {
    world.wait(700).says(STALL, words);
    remedy(&mut world);
    world.finishes();
}

fn gated(shape: Shape) -> World {
    World::shaped(shape, &[Old(Ready); 3]).with_steps(json!({"gates": [plain("whole")]}))
}

#[test]
fn naming_the_main_container_takes_a_fix_past_a_disruption_budget() {
    for shape in SHAPES {
        let mut world = World::shaped(shape, &[Old(HalfCrashing); 3]);
        world.budget_refuses = true;
        follow(world, &["spec.container"], |world| world.edit(json!({"container": "db"})));
    }
}

#[test]
fn an_impaired_pod_honours_a_disruption_budget_until_that_allows_unhealthy_pods() {
    let mut world = World::of(&[Old(SidecarCrashing); 3]).with(json!({"container": "db"}));
    world.budget_refuses = true;
    follow(world, &["unhealthyPodEvictionPolicy: AlwaysAllow"], |world| world.budget_refuses = false);
}

#[test]
fn a_pod_that_makes_a_gate_fail_is_restarted_past_it_after_a_revert() {
    for shape in SHAPES {
        let mut world = gated(shape);
        world.settle();
        world.app.failing = vec!["whole"];
        world.recreate(2, Ready);
        world.wait(700).says(STALL, &["fix or revert the template"]);
        world.template("a");
        follow(world, &["ondelete restart pod/db-2 -n shop --skip-gates"], |world| {
            world.restart_without_gates(2);
            assert_eq!(world.going(), "db-2");
            world.app.failing.clear();
        });
    }
}

#[test]
fn a_gate_can_be_skipped() {
    let mut world = gated(Shape::Parallel);
    world.app.failing = vec!["whole"];
    follow(world, &["ondelete skip rop/db whole -n shop"], |world| world.policy.skips = vec!["1/whole".into()]);
}

#[test]
fn a_failing_template_can_be_reverted() {
    for state in [Crashing, HalfCrashing, SidecarCrashing, PullFailing, Unschedulable, Unready] {
        let mut world = gated(Shape::Parallel);
        world.settle();
        world.recreate(2, state);
        follow(world, &["fix or revert the template"], |world| world.template("a"));
    }
}

#[test]
fn a_pod_that_will_not_recover_can_be_restarted() {
    let world = World::of(&[Old(Unready), Old(Ready)]);
    follow(world, &["ondelete restart pod/db-0 -n shop"], |world| world.restart(0));
}

#[test]
fn a_fix_that_the_budget_keeps_out_gets_in_with_a_larger_one_or_by_hand() {
    let world = World::of(&[Old(HalfCrashing), New(Unready), Old(Ready)]);
    let mends_the_other = |world: &mut World| {
        world.settle();
        world.recreate(0, Ready);
        world.turn(1, Ready);
    };
    follow(world.clone(), &["raise maxUnavailable"], |world| {
        world.edit(json!({"maxUnavailable": 2}));
        assert_eq!(world.going(), "db-0");
        mends_the_other(world);
    });
    follow(world, &["if db-0 is past help, delete it"], mends_the_other);
}

#[test]
fn each_other_stall_says_what_to_mend() {
    type Row = (&'static str, fn(&mut World), fn(&mut World));
    let rows: [Row; 7] = [
        ("loosen the PodDisruptionBudget", |world| world.budget_refuses = true, |world| world.budget_refuses = false),
        ("the role's probe", |world| world.app.failing = vec!["db-1"], |world| world.app.failing.clear()),
        ("let db-1 finish terminating", |world| world.turn(1, Terminating), |world| world.recreate(1, Ready)),
        ("keeps db-1 from being created", |world| world.vanish(1), |world| world.recreate(1, Ready)),
        ("let the scale-down finish", |world| world.set().replicas = 2, |world| world.vanish(2)),
        ("controller manager", |world| world.set().generation += 1, |world| world.template("b")),
        ("keeps the pod from being removed", |world| world.evictions_fail = true, |world| world.evictions_fail = false),
    ];
    for (words, harm, mend) in rows {
        let mut world = World::store_of(Shape::Parallel, &[Old(Ready); 3]);
        harm(&mut world);
        follow(world, &[words], mend);
    }
}

#[test]
fn a_missing_set_can_be_created() {
    let mut world = World::outdated(2);
    let set = world.sets.remove(0);
    follow(world, &["create the set, or delete the policy"], |world| world.sets.push(set));
}

#[test]
fn a_set_that_went_in_mid_turn_can_be_brought_back_for_its_clean_up() {
    let hooks = json!({"beforePod": [plain("drain")], "afterPod": [always("undrain")]});
    let mut world = World::outdated(2).with_hooks(hooks);
    world.app.failing = vec!["undrain"];
    world.settle();
    world.vanish(1);
    let set = world.sets.remove(0);
    follow(world, &["bring the set back"], |world| {
        world.sets.push(set);
        world.app.failing.clear();
        world.log();
        world.recreate(1, Ready);
        world.wait(60);
        assert_eq!(world.ran("undrain db-1"), 1);
    });
}

#[test]
fn a_moment_of_readiness_in_a_crash_loop_does_not_clear_a_stall() {
    for shape in SHAPES {
        let mut world = World::shaped(shape, &[Old(Ready); 3]);
        world.settle();
        world.recreate(2, Crashing);
        world.wait(700).says(STALL, &[]);
        for state in [Ready, Crashing].repeat(3) {
            world.turn(2, state);
            world.wait(3).says(STALL, &[world.slot(2)]);
        }
        assert_eq!((world.removed, world.milestones), (vec![2], vec![Milestone::Stalled]), "{shape:?}");
    }
}

#[test]
fn a_window_that_closes_on_a_failing_gate_does_not_clear_the_stall() {
    let mut world = gated(Shape::Parallel).with(json!({"windows": [{"schedule": "0 1 * * *", "duration": "15m"}]}));
    world.app.failing = vec!["whole"];
    world.wait(700).says(STALL, &["whole"]);
    world.wait(3600).says(STALL, &["next window", "whole"]);
    assert_eq!(world.milestones, [Milestone::Stalled]);
}

#[test]
fn a_window_stops_the_clock_and_does_not_reset_it() {
    let mut world = gated(Shape::Parallel).with(json!({"windows": [{"schedule": "0 * * * *", "duration": "6m"}]}));
    world.app.failing = vec!["whole"];
    world.wait(3599).says("OutsideWindow", &[]);
    world.wait(200).says("GateFailed", &[]);
    world.wait(60).says(STALL, &["whole"]);
}

#[test]
fn a_time_in_the_future_excuses_no_wait() {
    let mut world = World::outdated(2).with(json!({"minReadySeconds": 5}));
    world.settle();
    world.recreate(1, Ready);
    world.pod(1).ready_changed += seconds(86_400);
    follow(world, &["db-1", "clock"], |world| world.pod(1).ready_changed = world.now);
}

#[test]
fn a_stall_names_the_pod_that_flaps_while_a_gate_soaks() {
    let mut world = World::outdated(3).with_steps(json!({"gates": [call("whole", json!({"stableFor": "60s"}))]}));
    world.app.hanging = vec!["whole"];
    for state in [Unready, Ready].repeat(20) {
        world.turn(0, state);
        world.wait(20);
    }
    world.settle().says(STALL, &["db-0 keeps changing", "mend db-0"]);
    world.release();
    world.finishes();
}
