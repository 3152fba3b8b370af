//! What happens in a pod's turn, and in which order.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::*;

#[test]
fn each_list_runs_in_its_place_and_the_leader_goes_last() {
    scenario(async |t| {
        let named = |name: &str| step(name, json!({"http": {"path": format!("/{name}/$(POD_NAME)")}}));
        let hooks = json!({
            "beforeRollout": [plain("open")],
            "beforePod": [named("drain"), merged(named("hand-over"), json!({"whenRole": "leader"}))],
            "afterStart": [named("unseal")],
            "afterPod": [merged(named("undrain"), json!({"always": true}))],
            "afterRollout": [step("close", json!({"always": true}))],
        });
        let spec = json!({"roles": [probed_role("leader")], "gates": [named("whole")], "hooks": hooks});
        let db = members(t, "db", 3, spec).await;
        db.on("leader", |asked| yes_if(asked.pod == "db-1"));
        operator(t, &[]).await;
        t.wait_for(POLICY, "db", "checked", |policy| policy.holds("ChecksPassing")).await;
        db.forget_requests();

        t.set_image("db", "app:2").await;
        t.wait_until_done("db").await;
        let asked = db.all_asked().into_iter().filter(|asked| asked.route() != "leader");
        let mut story: Vec<_> = asked.map(|asked| (asked.at, asked.path)).collect();
        story.extend(t.requests().await.into_iter().filter_map(|request| {
            let what = match request.resource.as_str() {
                "pods/eviction" if request.is_dry_run() => "try",
                "pods/eviction" => "evict",
                _ if request.is_correction() => "correct",
                _ => return None,
            };
            Some((request.received_at, format!("{what} {}", request.name)))
        }));
        story.sort();
        let mut story: Vec<String> = story.into_iter().map(|(_, what)| what).collect();
        // Questions and the correction may be repeated. Hooks and evictions may not.
        story.dedup_by(|a, b| a == b && ["/whole", "try", "correct"].iter().any(|start| a.starts_with(start)));
        let turn = |pod: &str, more: &str| {
            format!("/whole/{pod}, try {pod}, /drain/{pod}, {more}evict {pod}, /unseal/{pod}, /undrain/{pod}")
        };
        let turns = [turn("db-2", ""), turn("db-0", ""), turn("db-1", "/hand-over/db-1, ")].join(", ");
        assert_eq!(story.join(", "), format!("/open, {turns}, /close, /whole/db-1, correct db"));
        assert_eq!(db.pods_asked("drain"), ["db-2", "db-0", "db-1"]);
    });
}

#[test]
fn a_hand_over_is_sent_once_to_a_fit_successor_and_awaited() {
    scenario(async |t| {
        let hand_over = json!({
            "whenRole": "leader",
            "http": {"method": "POST", "body": r#"{"to": "$(SUCCESSOR_NAME)", "at": "$(SUCCESSOR_IP)"}"#},
            "until": {"http": {"port": "api", "path": "/follows"}},
        });
        let spec = json!({
            "roles": [probed_role("standby"), probed_role("leader")],
            "successorRole": "standby",
            "hooks": {"beforePod": [step("hand-over", hand_over)]},
        });
        let db = members(t, "db", 3, spec).await;
        let leader = Arc::new(Mutex::new("db-2"));
        let for_role = leader.clone();
        let for_until = leader.clone();
        db.on("follows", move |asked| yes_if(asked.pod != *for_until.lock().unwrap()));
        db.on("standby", |asked| yes_if(asked.pod == "db-1"));
        db.answer("leader", Answer::Status(500));
        operator(t, &[]).await;
        t.set_image("db", "app:2").await;
        t.wait_for_message("db", "RoleUnknown", "role leader: HTTP status 500").await;
        assert!(t.removals().await.is_empty());

        db.on("leader", move |asked| yes_if(asked.pod == *for_role.lock().unwrap()));
        db.wait_until_asked("follows", 4).await;
        assert_eq!(t.removals().await, ["db-0", "db-1"]);
        *leader.lock().unwrap() = "db-1";
        t.wait_until_done("db").await;
        let [sent] = &db.asked("hand-over")[..] else { panic!("{:?}", db.asked("hand-over")) };
        assert_eq!([&sent.pod, &sent.method, sent.header("content-type")], ["db-2", "POST", "application/json"]);
        assert_eq!(sent.body.parse::<Value>().unwrap(), json!({"to": "db-1", "at": t.kubelet.fix_address("db-1")}));
    });
}

#[test]
fn a_captured_value_is_escaped_and_lasts_for_its_turn_or_rollout() {
    scenario(async |t| {
        const ODD: &str = r#"../a "b"?c\"#;
        let restore = json!({"method": "PUT", "path": "/restore/$(ID)", "body": r#"{"id": "$(ID)", "n": $(SETTING)}"#});
        let hooks = json!({
            "beforeRollout": [step("save", json!({"http": {"capture": {"SETTING": "$.setting"}}}))],
            "beforePod": [step("identify", json!({"http": {"capture": {"ID": "$.id"}}}))],
            "afterPod": [step("restore", json!({"http": restore}))],
            "afterRollout": [step("reset", json!({"pods": "All", "http": {"path": "/reset?to=$(SETTING)"}}))],
        });
        let db = members(t, "db", 2, json!({"hooks": hooks})).await;
        db.answer("save", Answer::Json(json!({"setting": u64::MAX})));
        db.on("identify", |asked| Answer::Json(json!({"id": format!("{ODD}{}", asked.pod)})));
        operator(t, &[]).await;
        t.set_image("db", "app:2").await;
        t.wait_until_done("db").await;

        assert_eq!(db.pods_asked("restore"), ["db-1", "db-0"]);
        for sent in db.asked("restore") {
            assert_eq!(sent.path, format!("/restore/..%2Fa%20%22b%22%3Fc%5C{}", sent.pod));
            assert_eq!(sent.body.parse::<Value>().unwrap(), json!({"id": format!("{ODD}{}", sent.pod), "n": u64::MAX}));
        }
        assert_eq!(sorted(db.pods_asked("reset")), ["db-0", "db-1"]);
        assert_eq!(db.asked("reset")[0].path, format!("/reset?to={}", u64::MAX));
    });
}

#[test]
fn one_alternative_one_reachable_pod_or_an_optional_failure_is_enough() {
    scenario(async |t| {
        let either = ["green", "yellow"].map(|name| json!({"http": plain(name)["http"]}));
        let spec = json!({
            "gates": [{"name": "either", "pods": "Any", "anyOf": either}, step("nice", json!({"optional": true}))],
            "hooks": {"beforePod": [step("flush", json!({"optional": true})), step("tell", json!({"pods": "Any"}))]},
        });
        let mut db = members(t, "db", 3, spec).await;
        db.close("db-0");
        ["green", "yellow", "nice", "flush"].iter().for_each(|route| db.answer(route, Answer::Status(500)));
        operator(t, &[]).await;
        t.set_image("db", "app:2").await;
        t.wait_for_message("db", "GateFailed", "either holds back db-2: db-1: HTTP status 500; nor:").await;
        assert!(t.removals().await.is_empty());
        assert!(!db.pods_asked("green").contains(&"db-2".into()), "a no from one pod is not a reason to ask the next");

        db.answer("yellow", Answer::Status(200));
        t.wait_until_done("db").await;
        assert_eq!(db.pods_asked("tell"), ["db-1", "db-2", "db-1"]);
        for name in ["nice", "flush"] {
            let warns = |event: &Value| event["type"] == "Warning" && event.text("/message").contains(name);
            until("a Warning", async || t.events("db", "StepPassedOver").await.iter().any(warns)).await;
        }
    });
}

#[test]
fn a_break_restarts_stable_for_and_a_delay_holds_the_pod() {
    scenario(async |t| {
        let spec = json!({
            "gates": [step("calm", json!({"stableFor": "2s"}))],
            "hooks": {"beforePod": [plain("drain"), {"name": "settle", "delay": "1s"}]},
        });
        let db = members(t, "db", 1, spec).await;
        operator(t, &[]).await;
        t.wait_for(POLICY, "db", "checked", |policy| policy.holds("ChecksPassing")).await;
        db.forget_requests();
        let script = Mutex::new([true, false].into_iter());
        db.on("calm", move |_| yes_if(script.lock().unwrap().next().unwrap_or(true)));
        t.set_image("db", "app:2").await;
        t.wait_until_done("db").await;

        // Lower bounds only, which a slow machine can't break.
        let calm_again = db.asked("calm")[2].at;
        let drained = db.asked("drain")[0].at;
        let evicted = t.requests().await.into_iter().find(audit::Request::is_removal).unwrap().received_at;
        assert!(drained.duration_since(calm_again).as_secs() >= 2);
        assert!(evicted.duration_since(drained).as_secs() >= 1);
    });
}

#[test]
fn the_stall_names_the_pod_that_flaps_while_a_gate_soaks_and_mending_it_ends_the_stall() {
    scenario(async |t| {
        let spec = json!({"progressDeadline": "2s", "gates": [step("calm", json!({"stableFor": "4s"}))]});
        let _db = members(t, "db", 2, spec).await;
        operator(t, &[]).await;
        let flapping = [(Stage::Unready, Duration::from_millis(300)), (Stage::Normal, Duration::from_secs(2))];
        t.play("db-0", "main", Script::repeat(&flapping)).await;
        t.set_image("db", "app:2").await;
        t.wait_for_message("db", "ProgressDeadlineExceeded", "db-0 keeps changing between Ready and not Ready").await;
        assert!(t.removals().await.is_empty());

        t.play("db-0", "main", Stage::Normal).await;
        t.wait_until_done("db").await;
    });
}

#[test]
fn only_a_gate_with_recheck_holds_a_pod_by_failing_during_its_hooks() {
    scenario(async |t| {
        let gates = [plain("balanced"), step("whole", json!({"recheck": true}))];
        let db = members(t, "db", 1, json!({"gates": gates, "hooks": {"beforePod": [plain("drain")]}})).await;
        let reply = db.hold("drain");
        operator(t, &[]).await;
        t.set_image("db", "app:2").await;
        db.wait_until_asked("drain", 1).await;
        db.answer("balanced", Answer::Status(503));
        db.answer("whole", Answer::Status(503));
        drop(reply);
        t.wait_for_message("db", "GateFailed", "gate whole holds back db-0").await;
        assert!(t.removals().await.is_empty());

        db.answer("whole", Answer::Status(200));
        t.wait_for_message("db", "GateFailed", "gate balanced fails after the last pod").await;
        assert_eq!(t.removals().await, ["db-0"]);
    });
}
