//! Pods whose ConfigMaps and Secrets have changed.

use super::*;
use crate::api::{Cause, Outcome};

/// It has been Ready with the content `A` of the Secret `login`, which the container `db` reads.
fn covered(world: World) -> World {
    let mut world = world.with(json!({"covers": ["Config"]}));
    let login = ResourceReading {
        kind: "Secret".into(),
        name: "login".into(),
        containers: vec!["db".into()],
        ..ResourceReading::default()
    };
    world.config =
        vec![SetReading { name: "db".into(), key_id: "1".into(), resources: Some(vec![login]), ..Default::default() }];
    world.write("A");
    world.wait(60).says("UpToDate", &[]);
    world
}

fn three() -> World {
    covered(World::up_to_date(3))
}

impl World {
    fn login(&mut self) -> &mut ResourceReading {
        &mut self.config[0].resources.as_mut().unwrap()[0]
    }

    fn write(&mut self, content: &str) {
        // No content stands for no resource.
        let version = if content.is_empty() { String::new() } else { self.now.as_second().to_string() };
        self.login().digest = Some(content.into());
        self.login().version = Some(version);
    }

    /// Writes, and waits until pods may go.
    fn rotate(&mut self, content: &str) -> Plan {
        self.write(content);
        self.wait(6)
    }

    fn restart_container(&mut self, ordinal: usize, container: &str) {
        let now = self.now;
        let pod = self.pod(ordinal);
        pod.starts = Starts::of(pod.created, [(container, now)].into_iter());
    }
}

#[test]
fn a_change_is_a_rollout_that_begins_after_the_margin_and_leaves_the_revision_alone() {
    let mut world = three();
    world.write("B");
    world.wait(5).says("Checking", &["Secret login has just changed"]);
    assert_eq!((world.removed.len(), world.policy.status.updated.as_str()), (0, "0/3"));
    world.wait(1).says("Replacing", &["db-2", "Secret login"]);
    assert_eq!(world.policy.status.turns[0].cause, Cause::Config);
    assert_eq!(world.roll(), [[2], [1], [0]]);
    world.settle().says("UpToDate", &[]);
    let entry = &world.policy.status.history[0];
    assert_eq!((entry.cause, entry.pods_replaced, world.corrections), (Cause::Config, Some(3), 0));
    assert_eq!(entry.config, ["Secret login"]);
}

#[test]
fn a_write_that_keeps_the_content_is_only_noted() {
    let mut world = three();
    world.rotate("A").says("UpToDate", &[]);
    let judged = world.policy.status.config.as_ref().unwrap().sets[0].resources[0].resource_version.clone();
    assert_eq!(Some(judged), world.login().version);
    let writes = world.status_writes;
    assert_eq!((world.wait(86_400).wake_at, world.status_writes), (None, writes));
}

#[test]
fn content_that_comes_back_takes_only_the_pods_that_started_in_between() {
    let mut world = three();
    // This one is younger than the first sight of A, so A must be seen again for it.
    world.recreate(0, Ready);
    world.wait(60);
    world.rotate("B");
    world.recreate(2, Unready);
    world.wait(60);
    world.rotate("A");
    world.wait(600);
    world.roll();
    world.settle().says("UpToDate", &[]);
    assert_eq!(world.removed, [2, 2]);
}

#[test]
fn a_pod_that_started_within_the_margin_of_a_change_is_in_doubt() {
    for (before, after, expected) in [(4, 60, vec![1]), (5, 60, vec![]), (60, 4, vec![0]), (60, 5, vec![])] {
        let mut world = three().with(json!({"paused": true}));
        world.recreate(1, Ready);
        world.wait(before);
        world.rotate("B");
        world.write("A");
        world.wait(after);
        world.recreate(0, Ready);
        world.edit(json!({"paused": false}));
        world.wait(2);
        assert_eq!(world.roll().concat(), expected, "{before} s before, {after} s after");
    }
}

#[test]
fn only_the_start_of_a_container_that_consumes_the_resource_counts() {
    let mut world = three().with(json!({"paused": true}));
    world.rotate("B");
    world.restart_container(0, "exporter");
    world.restart_container(1, "db");
    world.wait(60);
    world.rotate("A");
    world.edit(json!({"paused": false}));
    assert_eq!(world.roll(), [[1]]);
}

#[test]
fn a_change_in_mid_rollout_reaches_the_pods_that_were_replaced_and_needs_a_new_approval() {
    let canary = json!({"name": "canary", "after": 1, "approval": true});
    let mut world = covered(World::up_to_date(3).with_checkpoint(canary));
    world.rotate("B");
    assert_eq!(world.roll(), [[2]]);
    world.approve("1/canary");
    world.settle();
    world.recreate(1, Ready);
    world.rotate("C");
    assert_eq!(world.roll(), [[2]]);
    world.settle().says("AwaitingApproval", &["2/canary"]);
    let superseded = &world.policy.status.history[0];
    assert_eq!((superseded.outcome, superseded.pods_replaced), (Some(Outcome::Superseded), Some(2)));

    // The way back to what was last Ready has no checkpoint.
    world.wait(60);
    world.rotate("A");
    assert_eq!(world.roll(), [[2], [1]]);
}

#[test]
fn no_pod_is_fed_to_failing_content_and_the_revert_passes_a_freeze() {
    let mut world = three().with(json!({"maxUnavailable": 2, "partition": 2}));
    world.rotate("B");
    world.recreate(2, Crashing);
    world.edit(json!({"partition": 0}));
    world.wait(3600).says(STALL, &["db-2", "revert the change of configuration"]);
    assert_eq!(world.removed, [2]);
    world.freeze();
    world.rotate("A").says("Replacing", &[]);
    assert_eq!(world.roll(), [[2]]);
    world.settle().says("UpToDate", &[]);
}

#[test]
fn a_freeze_holds_new_content_back() {
    let mut world = three();
    world.freeze();
    world.rotate("B").says("Frozen", &["Secret login"]);
    assert_eq!(world.removed, NONE);
}

#[test]
fn a_turn_that_was_prepared_for_other_content_is_given_up_and_cleans_up() {
    let hooks = json!({"beforePod": [plain("drain")], "afterPod": [always("undrain")]});
    let mut world = covered(World::up_to_date(3).with_hooks(hooks));
    world.write("B");
    world.settle();
    world.pass(6);
    while world.ran("drain db-2") == 0 {
        world.step();
    }
    world.write("A");
    world.wait(60).says("UpToDate", &[]);
    assert_eq!((world.ran("undrain db-2"), world.removed.len()), (1, 0));
}

#[test]
fn steps_can_be_kept_for_the_cause() {
    let only = |name: &str, cause: &str| call(name, json!({"causes": [cause]}));
    let gates = json!({"gates": [only("for-config", "Config"), only("for-images", "Outdated")]});
    let mut world = covered(World::up_to_date(1).with_steps(gates));
    world.log();
    world.rotate("B");
    world.roll();
    assert_eq!((world.ran("for-config db-0"), world.ran("for-images db-0")), (2, 0));
    world.edit(json!({"gates": [json!(world.policy.spec.gates[1])]}));
    world.settle().says("InvalidSpec", &["no gate guards Config"]);
}

#[test]
fn what_is_missing_or_unreadable_is_named_and_lets_no_pod_go_for_any_cause() {
    for reason in ["ConfigMissing", "ConfigUnreadable"] {
        let mut world = three();
        let fault = Some("Secret login".to_owned());
        *if reason == "ConfigMissing" { &mut world.config[0].missing } else { &mut world.config[0].unreadable } = fault;
        world.login().digest = None;
        world.settle().says(reason, &["Secret login"]);
        world.template("c");
        world.pod(1).restart = Some(Restart::SkipGates);
        world.turn(0, Crashing);
        world.wait(3600).says(STALL, &["Secret login", "to go on"]);
        assert_eq!(world.removed, NONE);

        (world.config[0].missing, world.config[0].unreadable) = (None, None);
        world.write("A");
        assert_eq!(world.roll().concat().len(), 3);
    }
}

#[test]
fn deleting_an_optional_resource_is_no_change_and_its_return_is_for_those_that_started_without() {
    let mut world = three();
    world.rotate("").says("UpToDate", &["pods keep what they have read from the deleted Secret login"]);
    world.recreate(1, Ready);
    world.wait(60);
    world.rotate("A");
    assert_eq!(world.roll(), [[1]]);
}

#[test]
fn removing_an_optional_key_is_a_change_and_so_is_deleting_what_has_not_reached_every_pod() {
    let mut world = three();
    world.write("");
    world.login().version = Some("without the key".into());
    world.wait(6);
    assert_eq!(world.roll(), [[2], [1], [0]]);
    world.wait(60);
    world.rotate("").says("UpToDate", &[]);

    world.rotate("B");
    world.recreate(2, Crashing);
    world.wait(60);
    world.rotate("");
    assert_eq!(world.roll(), [[2]]);
    world.settle().says("UpToDate", &[]);
}

#[test]
fn a_revert_passes_a_freeze_though_the_pods_failed_only_after_the_rollout() {
    for (next, expected) in [("A", 3), ("C", 0)] {
        let mut world = three();
        world.rotate("B");
        world.roll();
        world.wait(60).says("UpToDate", &[]);
        (0..3).for_each(|ordinal| world.turn(ordinal, Crashing));
        world.freeze();
        world.wait(600);
        world.rotate(next);
        assert_eq!(world.roll().concat().len(), expected, "{next}");
    }
}

#[test]
fn a_way_back_that_is_no_longer_on_record_stops_at_the_checkpoints() {
    let first = json!({"name": "first", "after": 0, "approval": true});
    let mut world = covered(World::up_to_date(3).with_checkpoint(first));
    for count in 0..8 {
        world.rotate(&count.to_string());
    }
    world.rotate("A").says("AwaitingApproval", &["each change of Secret login has begun the rollout again"]);
    assert_eq!(world.removed, NONE);
}

#[test]
fn new_content_does_not_interrupt_a_drain() {
    let hooks = json!({"beforePod": [call("flush", json!({"delay": "20s"}))], "afterPod": [always("undrain")]});
    let mut world = three().with_hooks(hooks).with(json!({"covers": ["Config", "Drains"], "paused": true}));
    world.settle();
    let has_gone = (0..5).any(|count| {
        world.write(&count.to_string());
        world.drain(0, 2)
    });
    assert_eq!((has_gone, world.ran("undrain db-0")), (true, 0));
}

#[test]
fn pods_that_are_no_longer_judged_do_not_count_as_replaced() {
    let mut world = three().with(json!({"partition": 2}));
    world.rotate("B");
    assert_eq!(world.roll(), [[2]]);
    world.config[0].resources = Some(Vec::new());
    world.settle().says("UpToDate", &[]);
    assert_eq!(world.policy.status.history[0].pods_replaced, Some(1));
}

#[test]
fn the_return_of_a_missing_resource_ends_its_stall() {
    let mut world = three().with_hooks(json!({"beforePod": [call("flush", json!({"delay": "20s"}))]}));
    world.config[0].missing = Some("Secret login".into());
    world.template("c");
    world.wait(3600).says(STALL, &[]);
    world.config[0].missing = None;
    world.wait(1).says("HookRunning", &[]);
}

#[test]
fn a_hold_on_the_set_keeps_stale_pods_and_no_others() {
    let mut world = three();
    world.config[0].held = true;
    world.rotate("B");
    world.wait(3600).says("PodHeld", &["statefulset db", "ondelete.dev/hold-reload-", "Secret login"]);
    world.pod(0).restart = Some(Restart::WholeTurn);
    assert_eq!(world.roll(), [[0]]);
    world.config[0].held = false;
    assert_eq!(world.roll(), [[2], [1]]);
}

#[test]
fn stale_pods_do_not_keep_current_revision_behind() {
    let mut world = three().with(json!({"paused": true}));
    world.rotate("B");
    world.set().current_revision = "a".into();
    world.settle().says("Paused", &[]);
    assert_eq!(world.corrections, 1);
}

#[test]
fn a_new_key_restarts_nothing_and_a_rollout_goes_on_under_it() {
    for (is_written, expected) in [(false, vec![1, 0]), (true, vec![])] {
        let mut world = three();
        world.rotate("B");
        world.recreate(2, Ready);
        world.config[0].key_id = "2".into();
        world.login().digest = Some("B under 2".into());
        if is_written {
            world.write("B under 2");
        }
        assert_eq!(world.roll().concat(), expected);
        world.settle().says("UpToDate", &[]);
    }
}

#[test]
fn a_change_outlasts_a_set_that_is_created_again_and_a_template_that_drops_it_for_a_while() {
    let mut world = three().with(json!({"paused": true}));
    let sets = std::mem::take(&mut world.sets);
    world.wait(60).says("TargetNotFound", &[]);
    world.sets = sets;
    world.set().uid = "another".into();
    world.pods.iter_mut().for_each(|pod| pod.owner = "another".into());

    let resources = world.config[0].resources.replace(Vec::new());
    world.template("c");
    world.wait(60);
    world.config[0].resources = resources;
    world.template("b");
    world.rotate("B");
    world.edit(json!({"paused": false}));
    assert_eq!(world.roll(), [[2], [1], [0]]);
}

#[test]
fn content_that_never_rests_stalls_and_leaves_eight_spans_and_no_history() {
    let mut world = three().with(json!({"progressDeadline": "1m"}));
    for count in 0..30 {
        world.write(&count.to_string());
        world.wait(3);
    }
    world.settle().says(STALL, &["Secret login", "stop what keeps rewriting it"]);
    let status = &world.policy.status;
    let spans = status.config.as_ref().unwrap().sets[0].resources[0].spans.len();
    assert_eq!((spans, status.history.len(), world.removed.len()), (8, 0, 0));
}

#[test]
fn a_clock_that_makes_each_new_pod_look_old_ends_in_a_stall() {
    let mut world = three();
    world.rotate("B");
    for _ in 0..3 {
        world.recreate(2, Ready);
        world.pod(2).created -= seconds(3600);
        world.settle();
    }
    world.settle().says("ReplacementLoop", &["db-2", "clocks"]);
    assert_eq!(world.removed, [2, 2, 2]);
}

#[test]
fn covering_config_needs_the_flag() {
    let invalid = three().policy.compile(Capabilities { reload: false, ..Capabilities::ALL }).unwrap_err();
    assert!(invalid.to_string().contains("--reload"), "{invalid}");
}

#[test]
fn content_that_no_pod_has_had_is_not_settled_by_a_policy_that_is_ready_without_it() {
    let mut world = three();
    world.write("B");
    world.settle();
    let mut other = SetView { name: "other".into(), uid: "other".into(), replicas: 0, ..world.sets[0].clone() };
    other.labels.insert("app".into(), "db".into());
    world.sets = vec![other];
    world.policy.spec.target_ref = None;
    world.edit(json!({"selector": {"matchLabels": {"app": "db"}}}));
    world.settle().says("UpToDate", &[]);
    assert_eq!(world.policy.status.config.unwrap().of_set("db").unwrap().resources[0].settled, "A");
}
