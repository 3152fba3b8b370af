//! Each fails closed, is named in the status, and delays no other policy.

use futures::future::join_all;

use super::*;

fn http(more: Value) -> Value {
    step("bad", json!({"http": more}))
}

fn exec(more: Value) -> Value {
    json!({"name": "bad", "exec": merged(json!({"command": ["ask"]}), more)})
}

#[test]
fn a_step_that_gets_a_bad_answer_or_lacks_something_holds_only_its_own_rollout() {
    scenario(async |t| {
        t.kubelet.on_exec(async |call| match call.command[0].as_str() {
            "flood" => Output { code: Some(0), stdout: "x".repeat(2 << 20), stderr: String::new() },
            _ => std::future::pending().await,
        });
        t.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "empty"}})).await;
        t.apply(merged(cron_job("active", "app:1"), json!({"spec": {"suspend": false}}))).await;
        operator(t, &ALLOW_ALL).await;
        let fine = Answer::Status(200);
        let brief = |step: Value| merged(step, json!({"timeout": "1s"}));
        let picky = http(json!({"expect": {"jsonPath": "$.ok", "equals": true}}));
        let cases = [
            ("hangs", brief(plain("bad")), Answer::Hang, "no answer within 1s"),
            ("hangs-up", plain("bad"), Answer::HangUp, "no proper reply"),
            ("redirects", plain("bad"), Answer::Redirect("/elsewhere"), "HTTP status 307"),
            ("endless", plain("bad"), Answer::Endless, "longer than 1 MiB"),
            ("nonsense", picky.clone(), Answer::Text(200, "<html>".into()), "not JSON"),
            ("deep", picky.clone(), Answer::Text(200, "[".repeat(500_000)), "not JSON"),
            ("mistyped", picky, Answer::Json(json!({"ok": "true"})), r#"$.ok is "true", not true"#),
            (
                "no-tls",
                http(json!({"scheme": "HTTPS", "tls": {"insecureSkipVerify": true}})),
                fine.clone(),
                "TLS failed",
            ),
            ("no-secret", http(json!({"bodyFrom": secret_key("absent", "a")})), fine.clone(), "no Secret absent"),
            ("no-key", http(json!({"bodyFrom": secret_key("empty", "a")})), fine.clone(), "has no key a"),
            ("odd-name", http(json!({"bodyFrom": secret_key("empty?a", "a")})), fine.clone(), "no Secret empty?a"),
            ("no-port", http(json!({"port": "admin"})), fine.clone(), "no port named admin"),
            ("no-container", exec(json!({"container": "side"})), fine.clone(), "no container side"),
            ("exec-hangs", brief(exec(json!({}))), fine.clone(), "no answer within 1s"),
            ("exec-floods", exec(json!({"command": ["flood"]})), fine.clone(), "longer than 1 MiB"),
            (
                "no-cron-job",
                json!({"name": "bad", "job": {"fromCronJob": "absent"}}),
                fine.clone(),
                "no CronJob absent",
            ),
            ("unsuspended", json!({"name": "bad", "job": {"fromCronJob": "active"}}), fine, "not suspended"),
        ];
        let held = join_all(cases.map(async |(name, step, answer, error)| {
            let (spec, reason) = match step["job"].is_null() {
                true => (json!({"gates": [step]}), "GateFailed"),
                false => (json!({"hooks": {"beforePod": [step]}}), "PreflightFailed"),
            };
            let db = members(t, name, 1, spec).await;
            db.answer("bad", answer);
            t.set_image(name, "app:2").await;
            assert_has(t.wait_for_message(name, reason, error).await.message(), &[" bad ", &format!("{name}-0")]);
            db
        }))
        .await;

        // This one is still waiting for its answer when the bystander has finished.
        let stuck =
            members(t, "stuck", 1, json!({"hooks": {"beforePod": [step("bad", json!({"timeout": "1h"}))]}})).await;
        stuck.answer("bad", Answer::Hang);
        t.set_image("stuck", "app:2").await;
        stuck.wait_until_asked("bad", 1).await;
        let spec = json!({"gates": [plain("whole")], "hooks": {"beforePod": [plain("drain")]}});
        let _bystander = members(t, "bystander", 2, spec).await;
        t.set_image("bystander", "app:2").await;
        t.wait_until_done("bystander").await;
        assert_eq!(t.removals().await, ["bystander-1", "bystander-0"]);
        assert_eq!(stuck.asked("bad").len(), 1);
        assert!(held.iter().all(|db| db.asked("elsewhere").is_empty()) && t.list(JOB).await.is_empty());
    });
}

#[test]
fn a_bad_path_expression_or_variable_is_an_invalid_spec() {
    scenario(async |t| {
        let cases = [
            (json!({"expect": {"jsonPath": ".status"}}), "not an RFC 9535 JSONPath"),
            (json!({"capture": {"ID": "$["}}), "not an RFC 9535 JSONPath"),
            (json!({"expect": {"matches": "("}}), "not a regular expression"),
            (json!({"path": "/$(POD_NAM)"}), "$(POD_NAM) has no value"),
        ];
        let spec = |more: Value| json!({"hooks": {"afterPod": [http(more)]}});
        let db = members(t, "db", 1, spec(cases[0].0.clone())).await;
        operator(t, &[]).await;
        t.set_image("db", "app:2").await;
        for (more, error) in cases {
            t.change_policy("db", spec(more)).await;
            assert_has(t.wait_for_message("db", "InvalidSpec", error).await.message(), &["step bad"]);
        }
        assert!(db.all_asked().is_empty() && t.removals().await.is_empty());
        t.change_policy("db", spec(json!({}))).await;
        t.wait_until_done("db").await;
    });
}

#[test]
fn the_schema_refuses_a_malformed_step() {
    scenario(async |t| {
        let gate = |step: Value| json!({"gates": [step]});
        let before = |step: Value| json!({"hooks": {"beforePod": [step]}});
        for (spec, words) in [
            (gate(json!({"name": "a"})), &["spec.gates[0]", "exactly one of"][..]),
            (gate(step("a", json!({"delay": "1s"}))), &["spec.gates[0]", "exactly one of"]),
            (gate(json!({"name": "a", "anyOf": [{}]})), &["anyOf[0]", "exactly one of"]),
            (gate(job_step("a")), &["job"]),
            (gate(step("a", json!({"name": null}))), &["name"]),
            (gate(step("a", json!({"pods": "any"}))), &["pods", "Any"]),
            (gate(step("a", json!({"stableFor": "10"}))), &["stableFor"]),
            (gate(http(json!({"port": null}))), &["port"]),
            (gate(http(json!({"host": "elsewhere"}))), &["host"]),
            (gate(http(json!({"expect": {"exitCodes": [0]}}))), &["exitCodes"]),
            (
                gate(http(json!({"bodyFrom": {"secretKeyRef": {"namespace": "x", "name": "a", "key": "b"}}}))),
                &["namespace"],
            ),
            (before(step("a", json!({"always": true}))), &["always"]),
            (before(step("a", json!({"until": {}}))), &["until", "exactly one of"]),
            (json!({"hooks": {"beforePods": []}}), &["beforePods"]),
            (json!({"roles": [{"name": "a"}]}), &["spec.roles[0]", "exactly one of"]),
            (json!({"gates": (0..17).map(|n| plain(&format!("g{n}"))).collect::<Value>()}), &["spec.gates", "16"]),
        ] {
            let refusal = t.try_apply(policy("db", spec.clone())).await.expect_err(&spec.to_string());
            assert_has(&refusal.message, words);
        }
    });
}
