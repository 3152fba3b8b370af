//! One policy under limits and freezes. The [`World`] gives its places as the keeper would.

use serde_json::Value;

use super::*;
use crate::api::{Applicant, Holder, Installation};
use allotment::{Own, allot, ended};

impl World {
    /// Adds a limit, or edits the one of that name.
    pub fn limit(&mut self, name: &str, spec: Value) {
        let mut limits = self.limits.all().to_vec();
        let earlier = limits.extract_if(.., |limit| limit.name == name).next().unwrap_or_default();
        let spec = serde_json::from_value(spec).unwrap();
        limits.push(Arc::new(Limit {
            name: name.into(),
            spec,
            generation: earlier.generation + 1,
            ..Limit::clone(&earlier)
        }));
        self.limits = Limits::of(limits);
    }

    pub fn freeze(&mut self) {
        self.limit("freeze", json!({"maxConcurrent": 0, "reason": "Incident 12"}));
    }

    pub fn drop_limit(&mut self, name: &str) {
        self.limits = Limits::of(self.limits.all().iter().filter(|limit| limit.name != name).cloned());
    }

    fn edit_limit(&mut self, name: &str, edit: impl Fn(&mut Limit)) {
        let mut limits = self.limits.all().to_vec();
        edit(Arc::make_mut(limits.iter_mut().find(|limit| limit.name == name).unwrap()));
        self.limits = Limits::of(limits);
    }

    /// A policy that this world does not have takes a place, and keeps it until `vacate`.
    fn occupy(&mut self, limit: &str, namespace: &str, name: &str) {
        let now = Time(self.now);
        let applicant =
            Applicant { namespace: namespace.into(), name: name.into(), uid: name.into(), since: now, attempt: 0 };
        self.edit_limit(limit, |limit| {
            limit.status.holders.push(Holder { applicant: applicant.clone(), given_at: now });
            let namespaces = vec![namespace.to_owned()];
            limit.status.installations.push(Installation {
                namespaces,
                renewed_at: now,
                observed_generation: 99,
                error: None,
            });
        });
    }

    fn vacate(&mut self, limit: &str, name: &str) {
        self.edit_limit(limit, |limit| limit.status.holders.retain(|holder| holder.applicant.name != name));
    }

    /// Plans and allots until neither has anything left to do.
    #[track_caller]
    fn serve(&mut self) -> Plan {
        for _ in 0..10 {
            let plan = self.settle();
            let policies = [Arc::new(self.policy.clone())];
            let own = Own { namespaces: &["shop".to_owned()], policies: &policies, confirmed: &[] };
            let mut confirmed = ended(self.limits.all(), &own, self.now);
            confirmed.retain(|holder| holder.uid == self.policy.uid);
            let writes = allot(self.limits.all(), &Own { confirmed: &confirmed, ..own }, self.now).writes;
            if writes.is_empty() {
                return plan;
            }
            for (limit, status) in writes {
                self.edit_limit(&limit.name, |limit| limit.status = status.clone());
            }
        }
        panic!("the keeper does not come to rest");
    }

    fn holders(&self, limit: &str) -> Vec<&str> {
        let limit = self.limits.all().iter().find(|known| known.name == limit).unwrap();
        limit.status.holders.iter().map(|holder| holder.applicant.name.as_str()).collect()
    }
}

fn limited(mut world: World) -> World {
    world.limit("databases", json!({"maxConcurrent": 1, "reason": "Holiday traffic"}));
    world
}

fn with_a_balancer(world: World) -> World {
    world.with_hooks(json!({"beforeRollout": [plain("stop-balancer")], "afterRollout": [always("start-balancer")]}))
}

#[test]
fn a_rollout_begins_only_with_a_place_and_gives_it_back_at_its_end() {
    let mut world = limited(World::outdated(2));
    world.settle().says("Checking", &["asking for a place in limit databases"]);
    assert_eq!(world.removed, NONE);
    world.serve().says("Replacing", &[]);
    assert_eq!(world.roll(), [[1], [0]]);
    assert_eq!(world.holders("databases"), ["db"]);
    world.serve().says("UpToDate", &[]);
    assert_eq!(world.holders("databases"), [""; 0]);
}

#[test]
fn a_queued_policy_names_only_its_neighbours_writes_nothing_and_never_stalls() {
    let mut world = World::outdated(2);
    world.limit("databases", json!({"maxConcurrent": 2, "reason": "Holiday traffic"}));
    world.occupy("databases", "shop", "cache");
    world.occupy("databases", "billing", "ledger");
    let plan = world.serve();
    plan.says("Queued", &["limit databases", "Holiday traffic", "cache"]);
    assert!(!json!(plan.status).to_string().contains("ledger"));

    let writes = world.status_writes;
    world.vacate("databases", "cache");
    world.occupy("databases", "shop", "search");
    world.wait(80_000).says("Queued", &[]);
    assert_eq!((world.status_writes, world.removed.len()), (writes, 0));
}

#[test]
fn a_limit_applies_by_namespace_label_and_time() {
    for (spec, applies) in [
        (json!({"namespaces": ["billing"]}), false),
        (json!({"namespaces": ["billing", "shop"]}), true),
        (json!({"selector": {"matchLabels": {"tier": "web"}}}), false),
        (json!({"selector": {"matchLabels": {"tier": "data"}}}), true),
        (json!({"until": "2030-01-01T01:00:00Z"}), false),
        (json!({"until": "2030-01-01T01:00:01Z"}), true),
    ] {
        let mut world = World::outdated(1);
        world.policy.labels.insert("tier".into(), "data".into());
        let mut freeze = spec.clone();
        freeze["maxConcurrent"] = json!(0);
        world.limit("freeze", freeze);
        assert_eq!(world.settle().reason.code() == "Frozen", applies, "{spec}");
    }
}

#[test]
fn a_freeze_ends_by_itself_at_its_time() {
    let mut world = World::outdated(1);
    world.limit("freeze", json!({"maxConcurrent": 0, "until": "2030-01-01T03:00:00Z"}));
    world.wait(7199).says("Frozen", &["limit freeze", "until 2030-01-01T03:00:00Z"]);
    world.wait(1);
    assert_eq!(world.removed, [0]);
}

#[test]
fn each_wait_that_was_asked_for_gives_the_place_up() {
    type Ask = fn(&mut World);
    let waits: [(&str, Ask); 6] = [
        ("Paused", |world| world.edit(json!({"paused": true}))),
        ("Partitioned", |world| world.edit(json!({"partition": 1}))),
        ("PodHeld", |world| world.pod(0).hold = Some(Hold::Asked)),
        ("Soaking", |world| world.edit_steps(json!({"checkpoints": [{"name": "a", "after": 1, "wait": "1h"}]}))),
        ("AwaitingApproval", |world| {
            world.edit_steps(json!({"checkpoints": [{"name": "a", "after": 1, "approval": true}]}))
        }),
        ("OutsideWindow", |world| world.edit(json!({"windows": [{"schedule": "0 9 * * *", "duration": "1h"}]}))),
    ];
    for (reason, ask) in waits {
        let mut world = limited(World::outdated(2));
        world.serve();
        ask(&mut world);
        world.serve();
        assert_eq!(world.holders("databases"), ["db"], "{reason}: its turn is still open");
        world.recreate(1, Ready);
        world.serve().says(reason, &[]);
        assert_eq!(world.holders("databases"), [""; 0], "{reason}");
    }
}

#[test]
fn a_place_outlasts_a_stall_a_freeze_and_a_new_revision() {
    let mut world = limited(World::outdated(3)).with_steps(json!({"gates": [plain("green")]}));
    world.serve();
    world.app.failing = vec!["green"];
    world.recreate(2, Ready);
    for _ in 0..6 {
        world.wait(101);
        world.serve();
    }
    world.serve().says(STALL, &["green"]);
    world.freeze();
    world.serve().says(STALL, &["limit freeze", "gate green"]);
    world.drop_limit("freeze");
    world.template("c");
    world.serve();
    assert_eq!(world.holders("databases"), ["db"]);
}

#[test]
fn a_canary_that_fails_in_its_soak_takes_a_place_again() {
    for (state, seconds) in [(Crashing, 0), (Unready, 601)] {
        let mut world = limited(World::outdated(2)).with_checkpoint(json!({"name": "soak", "after": 1, "wait": "1h"}));
        world.serve();
        world.recreate(1, Ready);
        world.serve().says("Soaking", &[]);
        world.turn(1, state);
        world.wait(seconds);
        world.serve();
        assert_eq!(world.holders("databases"), ["db"], "{state:?}");
    }
}

#[test]
fn a_policy_that_cannot_roll_keeps_nobody_from_a_place() {
    let mut world = limited(World::outdated(2));
    world.occupy("databases", "shop", "cache");
    world.serve().says("Queued", &[]);
    world.set().strategy = "RollingUpdate".into();
    world.vacate("databases", "cache");
    world.serve().says("NotOnDelete", &[]);
    assert_eq!(world.holders("databases"), [""; 0]);

    for mode in ["Observe", "StatusOnly"] {
        let mut world = limited(World::outdated(2)).with(json!({"mode": mode}));
        world.freeze();
        world.serve().says("AwaitingRemoval", &[]);
        assert_eq!(world.policy.status.place_request, None);
    }
}

#[test]
fn places_are_given_all_or_none_and_one_held_in_vain_goes_back() {
    let mut world = limited(World::outdated(2));
    world.serve();
    world.limit("shop", json!({"maxConcurrent": 1}));
    world.occupy("shop", "shop", "cache");
    let since = world.policy.status.place_request.as_ref().unwrap().since;
    world.recreate(1, Ready);
    world.wait(10);
    world.serve().says("Queued", &["limit shop"]);
    assert_eq!(world.holders("databases"), [""; 0]);
    assert_eq!(world.policy.status.place_request.as_ref().unwrap().since, since, "it keeps its position");

    world.vacate("shop", "cache");
    world.serve().says("Replacing", &["db-0"]);
    assert_eq!([world.holders("databases"), world.holders("shop")], [["db"], ["db"]]);
}

#[test]
fn a_lowered_limit_stops_those_that_came_last() {
    let mut world = World::outdated(2);
    world.limit("databases", json!({"maxConcurrent": 2}));
    world.occupy("databases", "shop", "cache");
    world.serve().says("Replacing", &[]);
    world.limit("databases", json!({"maxConcurrent": 1}));
    world.recreate(1, Ready);
    world.serve().says("Queued", &[]);
    assert_eq!(world.removed, [1]);
}

#[test]
fn a_silent_installation_stops_using_its_places_long_before_they_lapse() {
    let mut world = limited(World::outdated(2));
    world.serve();
    world.pass(300);
    world.recreate(1, Ready);
    world.settle().says("Checking", &["asking for a place"]);
    world.serve().says("Replacing", &["db-0"]);

    let mut world = limited(World::outdated(1));
    world.occupy("databases", "billing", "ledger");
    world.pass(599);
    world.serve().says("Queued", &[]);
    world.pass(1);
    world.serve().says("Replacing", &[]);
}

#[test]
fn a_freeze_lets_the_open_turn_finish_and_pays_the_rollouts_clean_up() {
    let hooks = json!({
        "beforeRollout": [plain("stop-balancer")],
        "beforePod": [plain("drain")],
        "afterRollout": [always("start-balancer")],
    });
    let mut world = World::outdated(2).with_hooks(hooks);
    world.app.hanging = vec!["drain"];
    world.settle();
    world.freeze();
    world.release();
    world.settle().says("Replacing", &[]);
    assert_eq!((world.removed.clone(), world.ran("start-balancer")), (vec![1], 0));
    world.recreate(1, Ready);
    world.wait(80_000).says("Frozen", &["Incident 12"]);
    assert_eq!((world.removed.clone(), world.ran("start-balancer")), (vec![1], 1));

    world.drop_limit("freeze");
    assert_eq!(world.roll(), [[0]]);
    assert_eq!([world.ran("stop-balancer"), world.ran("start-balancer")], [2, 2]);
}

#[test]
fn only_a_long_wait_for_a_place_pays_the_rollouts_clean_up() {
    let mut world =
        limited(with_a_balancer(World::outdated(2))).with_checkpoint(json!({"name": "a", "after": 1, "wait": "1s"}));
    world.serve();
    world.recreate(1, Ready);
    world.serve().says("Soaking", &[]);
    world.occupy("databases", "shop", "cache");
    world.wait(590).says("Queued", &[]);
    assert_eq!(world.ran("start-balancer"), 0);
    world.wait(20).says("Queued", &[]);
    assert_eq!(world.ran("start-balancer"), 1);
}

#[test]
fn a_freeze_holds_no_restart_drain_or_scale_down() {
    let mut world = World::outdated(4).with_steps(json!({"covers": ["Drains", "ScaleDowns"]}));
    world.freeze();
    world.settle().says("Frozen", &[]);
    world.restart(0);
    assert_eq!(world.roll(), [[0]]);
    assert!(world.drain(1, 5));
    world.settle();
    world.recreate(1, Ready);
    world.scale(3);
    world.settle();
    world.vanish(3);
    world.settle().says("Frozen", &[]);
    assert_eq!(world.removed, [0, 3]);
}

#[test]
fn a_revert_reaches_its_own_broken_replacement_during_a_freeze_and_no_other_pod() {
    for (state, first) in [(Crashing, None), (SidecarCrashing, None), (Unready, None), (Crashing, Some(Ready))] {
        let mut world = World::outdated(3).with_checkpoint(json!({"name": "soak", "after": 1, "wait": "1h"}));
        world.policy.status.settled_revision = Some("a".into());
        world.settle();
        world.recreate(2, first.unwrap_or(state));
        world.settle();
        world.turn(2, state);
        world.freeze();
        world.wait(60);
        world.template("a");
        let plan = world.wait(60);
        assert_eq!(world.removed, [2, 2], "{state:?}: {}", plan.reason);
    }

    let mut world = World::of(&[Old(Ready), Old(Crashing)]);
    world.freeze();
    world.wait(60).says("Frozen", &[]);
    assert_eq!(world.removed, NONE);
}

/// Its pods fail only when the rollout from `a` to `b` has finished.
fn failing_late(state: world::State) -> World {
    let mut world = World::outdated(2);
    world.roll();
    world.turn(0, state);
    world.turn(1, state);
    world.wait(60);
    world.removed.clear();
    world
}

#[test]
fn a_revert_reaches_pods_that_failed_after_their_rollout_had_finished() {
    for (state, is_frozen) in [(Crashing, true), (SidecarCrashing, true), (Crashing, false)] {
        let mut world = limited(failing_late(state));
        world.occupy("databases", "shop", "cache");
        if is_frozen {
            world.freeze();
        }
        world.template("a");
        world.roll();
        world.settle().says("UpToDate", &[]);
        assert!(!world.policy.status.history[0].sets[0].from_good, "{state:?}");
    }
}

#[test]
fn a_freeze_holds_a_template_that_was_taken_back_and_is_applied_again() {
    let mut world = failing_late(Crashing);
    world.freeze();
    world.template("a");
    world.roll();
    world.removed.clear();
    world.turn(0, SidecarCrashing);
    world.template("b");
    world.wait(60);
    world.wait(60).says("Frozen", &["failing pods wait too: db-0"]);
    assert_eq!(world.removed, NONE);
}

#[test]
fn a_freeze_keeps_a_pod_that_still_serves_from_all_but_a_revert() {
    for (state, template, goes) in
        [(SidecarCrashing, "c", false), (SidecarCrashing, "a", true), (Crashing, "c", true), (Ready, "a", false)]
    {
        let mut world = World::outdated(3);
        world.freeze();
        world.settle();
        // Someone else has deleted it.
        world.recreate(2, Ready);
        world.wait(60);
        world.turn(2, state);
        world.wait(60);
        world.template(template);
        world.wait(60);
        assert_eq!(world.removed == [2], goes, "{state:?} to {template}");
    }
}

#[test]
fn a_stall_for_failing_pods_that_a_limit_holds_ends_when_they_are_mended() {
    let mut world = World::outdated(2);
    world.freeze();
    world.settle().says("Frozen", &[]);
    world.turn(1, Crashing);
    world.wait(60);
    world.wait(601).says(STALL, &["db-1"]);
    world.turn(1, Ready);
    world.wait(601).says("Frozen", &[]);
    assert!(!world.policy.status.holds(STALLED));
    assert_eq!(world.removed, NONE);
}

#[test]
fn a_failed_hook_names_the_freeze_that_holds_its_next_try() {
    let mut world = World::outdated(2).with_hooks(json!({"beforePod": [plain("drain")]}));
    world.app.failing = vec!["drain"];
    world.settle();
    world.wait(600).says("HookFailed", &[]);
    world.freeze();
    world.app.failing.clear();
    world.wait(600).says("HookFailed", &["its next try waits", "limit freeze"]);
    assert_eq!(world.removed, NONE);
}

#[test]
fn a_limit_that_holds_a_new_template_from_failing_pods_names_them_and_stalls() {
    for state in [Crashing, SidecarCrashing] {
        let mut world = failing_late(state);
        world.freeze();
        world.template("c");
        world.settle().says("Frozen", &["failing pods wait too: db-0, db-1", "ondelete restart pod/db-0 -n shop"]);
        world.wait(601).says(STALL, &["limit freeze", "db-0, db-1", "loosen the limit"]);
        assert_eq!(world.removed, NONE);
        world.restart(0);
        world.wait(60);
        assert_eq!(world.removed, [0], "{state:?}");
    }
}

#[test]
fn limits_that_cannot_be_read_hold_a_rollout_and_no_restart() {
    let mut world = World::outdated(2);
    world.limits = Limits::Unreadable(LimitsError::Other("status 500".into()));
    world.settle().says("LimitsUnreadable", &["status 500"]);
    world.wait(601).says(STALL, &["status 500"]);
    world.limits = Limits::Unreadable(LimitsError::Forbidden);
    world.settle().says("Forbidden", &["rolloutlimits"]);
    world.restart(0);
    assert_eq!(world.roll(), [[0]]);
    world.limits = Limits::None;
    assert_eq!(world.roll(), [[1]]);
}

#[test]
fn a_new_process_without_the_right_keeps_holding_what_a_limit_held() {
    let mut world = World::outdated(1);
    world.freeze();
    world.settle();
    world.restart_operator();
    world.limits = Limits::OutOfReach;
    world.wait(60).says("Forbidden", &["pause and resume"]);
    for paused in [true, false] {
        assert_eq!(world.removed, NONE);
        world.edit(json!({"paused": paused}));
        world.settle();
    }
    assert_eq!(world.removed, [0]);
}

#[test]
fn a_crd_that_cannot_store_the_request_stalls_the_rollout() {
    let mut world = limited(World::outdated(1));
    let refused = world.plan().status;
    assert!(refused.outgrows_first_format());
    world.observations.note_refused_status(refused, world.now);
    let plan = world.settle();
    plan.says("CrdOutdated", &["upgrade the CRD"]);
    assert!(!plan.status.outgrows_first_format() && world.removed.is_empty());
}
