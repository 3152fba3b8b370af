//! `ondelete freeze` and `ondelete thaw`

use super::*;
use crate::cli::assert_fails;

#[test]
fn a_freeze_lets_the_open_turn_finish_holds_the_next_and_no_restart() {
    scenario(async |t| {
        operator(t, &[]).await;
        fleet(t, &["db"], 3, json!({})).await;
        t.kubelet.hold_termination("db-2", Hold::StillReady);
        t.set_image("db", "app:2").await;
        t.wait_for(POD, "db-2", "terminating", Object::is_terminating).await;
        assert_fails(&on_call(t, &["freeze", "--reason=typo", "-n", "shpo"]).await, 2, &["no namespace shpo"]);

        let said = on_call(t, &["freeze", "--reason", "@here <!channel> \x1b[2J\nincident"]).await.success();
        let thaw = format!("ondelete thaw -n {}", t.namespace);
        assert_has(&said, &[&thaw, "acknowledged for 1 policy", &format!("open turns finish: {}/db-2", t.namespace)]);
        t.kubelet.release("db-2");
        t.wait_for_message("db", "Frozen", "(@here <!channel>  [2J incident)").await;
        for command in ["status", "plan"] {
            let shown = t.cli(&[command, "db"]).await.success();
            assert!(shown.contains("Frozen") && shown.contains("incident") && !shown.contains('\x1b'), "{shown}");
        }
        t.cli(&["restart", "pod/db-0", "--wait"]).await.success();
        t.wait_for_reason("db", "Frozen").await;
        assert_eq!(t.removals().await, ["db-2", "db-0"]);

        assert_has(&on_call(t, &["thaw"]).await.success(), &["deleted"]);
        t.wait_until_done("db").await;
        assert_has(&on_call(t, &["thaw"]).await.success(), &["was not frozen"]);
    });
}

#[test]
fn a_freeze_with_an_end_thaws_by_itself_and_none_for_another_reason_cuts_it_short() {
    scenario(async |t| {
        let name = format!("ondelete-freeze-{}", t.namespace);
        operator(t, &[]).await;
        fleet(t, &["db"], 1, json!({})).await;
        on_call(t, &["freeze", "--reason=first", "--for=2h"]).await.success();
        t.set_image("db", "app:2").await;
        t.wait_for_message("db", "Frozen", "until").await;
        on_call(t, &["freeze", "--reason=second"]).await.success();
        for reason in ["--reason=second", "--reason=first", "--reason=third"] {
            let shorter = on_call(t, &["freeze", reason, "--for=2s"]).await;
            assert_has(&shorter.stderr, &["already there (first; second)", "the later end"]);
            assert_has(&shorter.success(), &["until you run"]);
        }
        assert_eq!(
            t.get(LIMIT, &name).await["spec"],
            json!({"maxConcurrent": 0, "namespaces": [t.namespace], "reason": "first; second; third"})
        );
        on_call(t, &["freeze", "--reason=first; second; third", "--for=2s"]).await.success();
        t.wait_until_done("db").await;
        t.wait_for(LIMIT, &name, "ended", |limit| limit.reason() == "Ended").await;
    });
}

#[test]
fn a_freeze_puts_a_configuration_restart_off_until_the_thaw() {
    scenario(async |t| {
        let identity = heeding(t, &[shipped_rules(), identity::component_rules("reload")].concat()).await;
        launch(t, &identity, &["--reload", "--reload-delay=100ms", "--reload-min-interval=0s"]).await;
        let config = |value: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "db"}, "data": {"a": value}});
        let container = json!({"name": "main", "image": "app:1", "envFrom": [{"configMapRef": {"name": "db"}}]});
        let set = stateful_set("db", 1, json!({"template": {"spec": {"containers": [container]}}}));
        t.apply(config("1")).await;
        t.apply(merged(set, json!({"metadata": {"annotations": {"reloader.stakater.com/auto": "true"}}}))).await;
        t.apply(policy("db", json!({}))).await;
        let is_on_record = |set: &Value| set["metadata"]["annotations"]["ondelete.dev/config-record"].is_string();
        let before = t.wait_for(SET, "db", "on record", is_on_record).await;
        t.wait_until_done("db").await;

        on_call(t, &["freeze", "--reason=incident"]).await.success();
        t.apply(config("2")).await;
        until("the Event", async || t.list(EVENT).await.iter().any(|event| event["reason"] == "RestartPutOff")).await;
        assert_eq!(t.get(SET, "db").await["spec"], before["spec"]);
        on_call(t, &["thaw"]).await.success();
        t.wait_for(SET, "db", "stamped", |set| set["spec"] != before["spec"]).await;
        t.wait_until_done("db").await;
        assert_eq!(t.removals().await, ["db-0"]);
    });
}

#[test]
fn an_installation_with_only_roles_rolls_as_before_and_freeze_says_so() {
    scenario(async |t| {
        settled(t, 1, json!({}), json!({})).await;
        let output = on_call(t, &["freeze", "--reason=incident", "--timeout=1s"]).await;
        assert_eq!(output.code, Some(1));
        assert_has(
            &output.stderr,
            &["only Roles", &format!("{}/db is not frozen", t.namespace), "ondelete pause rop/db"],
        );
        t.set_image("db", "app:2").await;
        t.wait_until_done("db").await;

        assert_fails(
            &t.cli(&["freeze", "--reason=mine"]).await,
            2,
            &["not allowed to create rolloutlimits", "ondelete pause"],
        );
        assert_fails(&t.cli(&["freeze", "--reason=both", "-A", "-n", "shop"]).await, 2, &["-n and -A"]);
        for flags in [&["--reason= "][..], &["--reason=a", "--for=0"], &["--reason=a", "--for=1d"], &[]] {
            assert_eq!(t.cli(&[&["freeze"], flags].concat()).await.code, Some(2), "{flags:?}");
        }
    });
}

#[test]
fn under_the_released_crd_it_rolls_as_before_and_heeds_limits_once_they_are_installed() {
    scenario_on(Cluster::PrivateWithReleasedCrd, async |t| {
        let receiver = Receiver::start(Behaviour::Accept).await;
        t.cluster_operator(&["--notify-url", &receiver.url]).await;
        fleet(t, &["db"], 2, json!({})).await;
        let output = t.cli(&["freeze", "-A", "--reason=incident"]).await;
        assert_eq!(output.code, Some(1));
        assert_has(&output.stderr, &["CRD is not installed", "default/db is not frozen"]);
        t.set_image("db", "app:2").await;
        t.wait_until_done("db").await;
        receiver.wait_for_event("db", "Finished").await;
        assert_eq!(receiver.events("db"), ["Started", "Finished"]);
        let writes =
            async || t.requests().await.iter().filter(|request| request.name == "db" && request.is_write()).count();
        let before = writes().await;
        roll_a_bystander(t).await;
        assert!(writes().await <= before + 1, "a dropped history is not written again and again");
        assert_has(&t.cli(&["history", "db"]).await.stderr, &["no history", "CRD is too old"]);

        t.plane.install_limit_crd().await;
        t.cli(&["freeze", "-A", "--reason=incident", "--timeout=1h"]).await.success();
        t.cli(&["freeze", "--reason=too"]).await.success();
        assert_has(&t.cli(&["restart", "db"]).await.stderr, &["freezes rollouts"]);
        assert_has(&t.cli(&["doctor", "db"]).await.stderr, &["puts off rollouts and restarts"]);
        t.wait_for_reason("db", "Frozen").await;
        assert_has(&t.cli(&["thaw"]).await.success(), &["still freezes", "ondelete thaw -A"]);
        assert_fails(&t.cli(&["thaw"]).await, 1, &["ondelete thaw -A"]);
        t.apply(limit("databases", json!({"maxConcurrent": 1}))).await;
        t.cli(&["thaw", "-A"]).await.success();
        t.wait_for_reason("db", "CrdOutdated").await;
        assert_eq!(t.removals().await.iter().filter(|pod| pod.starts_with("db")).count(), 2);
        t.plane.upgrade_crd().await;
        t.wait_until_done("db").await;

        t.cli(&["freeze", "-A", "--reason=again"]).await.success();
        t.set_image("db", "app:4").await;
        t.wait_for_reason("db", "Frozen").await;
        t.delete(Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition"), "rolloutlimits.ondelete.dev").await;
        t.wait_until_done("db").await;
    });
}
