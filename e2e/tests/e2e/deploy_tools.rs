//! Real Helm and kubectl get a true answer, and so does Argo CD's health check in a real Lua interpreter.

use std::fs;
use std::process::Command;

use ondelete_e2e::process::{run, scratch};
use ondelete_e2e::*;

use crate::common::*;

const ONE_ROLLOUT: [&str; 2] = ["db-1", "db-0"];

/// Installs or upgrades the example chart as `db`, keeping the values of the release before.
fn upgrade(t: &Scenario, arguments: &[&str]) -> Command {
    let mut helm = product::command(&tools::helm().path(), &t.kubeconfig, &["upgrade", "--install", "db"]);
    helm.arg(repository("examples/chart")).args(["--reuse-values", "--set=replicas=2"]).args(arguments);
    let home = scratch("helm");
    helm.envs(["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"].map(|key| (key, &home)));
    helm.env("HELM_NAMESPACE", &t.namespace);
    helm
}

/// Without waiting: the tool has just said that it is done.
async fn assert_finished(t: &Scenario, image: &str) {
    let set = t.get(SET, "db").await;
    let pods = t.list(POD).await;
    assert!(set.is_observed() && is_corrected(t, "db").await, "{}", set["status"]);
    let pods: Vec<&Value> = pods.iter().filter(|pod| pod.belongs_to(&set)).collect();
    assert_eq!(pods.len(), 2);
    for pod in pods {
        assert_eq!((pod.revision(), pod.text("/spec/containers/0/image")), (set.text("/status/updateRevision"), image));
        assert!(pod.holds("Ready") && !pod.is_terminating(), "{}", pod.name());
    }
}

#[test]
fn helm_returns_only_after_the_last_pod_is_verified() {
    scenario(async |t| {
        t.operator().await;
        run(&upgrade(t, &["--wait", "--set=image=app:1"])).await.success();
        assert_finished(t, "app:1").await;

        t.kubelet.hold_termination("db-0", Hold::StillReady);
        let helm = t.spawn(&upgrade(t, &["--wait", "--set=image=app:2"]));
        t.wait_for(POD, "db-0", "terminating", Object::is_terminating).await;
        roll_a_bystander(t).await;
        assert!(helm.is_running());
        t.kubelet.release("db-0");
        helm.finish().await.success();
        assert_finished(t, "app:2").await;
    });
}

#[test]
fn helm_does_not_take_the_ready_of_the_release_before() {
    scenario(async |t| {
        let operator = t.operator().await;
        run(&upgrade(t, &["--wait", "--set=image=app:1"])).await.success();
        operator.kill();
        let output = run(&upgrade(t, &["--wait", "--timeout=3s", "--set=image=app:2"])).await;
        assert!(t.get(POLICY, "db").await.holds("Ready"));
        assert!(output.code == Some(1) && output.stderr.contains("RolloutPolicy"), "{output:?}");

        // The legacy wait reads no policy.
        run(&upgrade(t, &["--wait=legacy"])).await.success();
        assert_eq!(t.get(POD, "db-1").await.text("/spec/containers/0/image"), "app:1");
    });
}

#[test]
fn helm_fails_on_a_stalled_rollout_and_passes_on_the_release_that_fixes_it() {
    scenario(async |t| {
        t.operator().await;
        run(&upgrade(t, &["--wait", "--set=image=app:1,policy.brokenAfter=0s"])).await.success();

        let output =
            run(&upgrade(t, &["--wait", "--timeout=1h", "--set=image=app:crash,policy.progressDeadline=2s"])).await;
        assert!(output.code == Some(1) && output.stderr.contains("RolloutPolicy"), "{output:?}");
        t.wait_for_message("db", "ProgressDeadlineExceeded", "CrashLoopBackOff").await;

        run(&upgrade(t, &["--wait", "--set=image=app:2,policy.progressDeadline=10m"])).await.success();
        assert_finished(t, "app:2").await;
        assert_eq!(t.removals().await, ["db-1", "db-1", "db-0"]);
    });
}

#[test]
fn a_changed_checksum_rolls_the_set_once_and_an_unchanged_one_not_at_all() {
    scenario(async |t| {
        t.operator().await;
        run(&upgrade(t, &["--wait", "--set=image=app:1"])).await.success();
        for _ in 0..2 {
            run(&upgrade(t, &["--wait", "--set=config.LOG_LEVEL=debug"])).await.success();
            assert_finished(t, "app:1").await;
            assert_eq!(t.removals().await, ONE_ROLLOUT);
        }
    });
}

#[test]
fn after_a_pause_and_a_resume_helm_sets_paused_without_a_conflict() {
    scenario(async |t| {
        let is_paused = async || t.get(POLICY, "db").await["spec"]["paused"].take();
        run(&upgrade(t, &["--set=image=app:1"])).await.success();
        assert_eq!(t.cli(&["pause", "db"]).await.stderr, "");
        t.cli(&["resume", "db"]).await.success();
        run(&upgrade(t, &["--set=policy.paused=true"])).await.success();
        assert_eq!(is_paused().await, true);

        // From here on Helm owns the field.
        t.cli(&["resume", "db"]).await.success();
        assert_eq!(is_paused().await, false);
        run(&upgrade(t, &["--set=policy.paused=false"])).await.success();
        let warning = t.cli(&["pause", "db"]).await.stderr;
        assert!(warning.contains("helm sets spec.paused too"), "{warning}");
        assert_eq!(is_paused().await, true);
        t.cli(&["resume", "db"]).await.success();
        run(&upgrade(t, &["--set=policy.paused=true"])).await.success();
        assert_eq!(is_paused().await, true);

        // The released `resume` left its claim behind.
        let path = format!("{}?fieldManager=ondelete", t.path(POLICY, "db"));
        t.request("PATCH", &path, &json!({"spec": {"paused": false}})).await;
        for command in ["pause", "resume"] {
            t.cli(&[command, "db"]).await.success();
        }
        run(&upgrade(t, &["--set=policy.paused=true"])).await.success();
    });
}

#[test]
fn kubectl_wait_follows_the_ready_condition() {
    scenario(async |t| {
        settled(t, 2, json!({}), json!({"paused": true})).await;
        t.set_image("db", "app:2").await;
        t.wait_for_reason("db", "Paused").await;
        let early = t.kubectl(&["wait", "--for=condition=Ready", "rop/db", "--timeout=1s"]).await;
        assert!(early.code == Some(1) && early.stderr.contains("timed out"), "{early:?}");

        t.change_policy("db", json!({"paused": false})).await;
        t.kubectl(&["wait", "--for=condition=Ready", "rop/db", "--timeout=1h"]).await.success();
        assert_finished(t, "app:2").await;
    });
}

#[test]
fn kubectl_rollout_restart_and_undo_each_roll_the_set_once() {
    scenario(async |t| {
        settled(t, 2, json!({}), json!({})).await;
        let first = t.get(POD, "db-0").await;
        for (verb, rollouts) in [("restart", 1), ("undo", 2)] {
            t.kubectl(&["rollout", verb, "sts/db"]).await.success();
            t.wait_until_done("db").await;
            assert_finished(t, "app:1").await;
            assert_eq!(t.removals().await, ONE_ROLLOUT.repeat(rollouts));
        }
        assert_eq!(t.get(POD, "db-0").await.revision(), first.revision());
    });
}

/// The script as it lands in Argo CD's ConfigMap.
async fn installed_health_check(t: &Scenario) -> String {
    let folder = scratch("argocd");
    std::os::unix::fs::symlink(repository("deploy/argocd"), folder.join("ondelete")).unwrap();
    let config =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "argocd-cm"}, "data": {"a": "b"}});
    fs::write(folder.join("argocd.yaml"), config.to_string()).unwrap();
    fs::write(
        folder.join("kustomization.yaml"),
        "{namespace: argocd, resources: [argocd.yaml], components: [ondelete]}",
    )
    .unwrap();
    let built = objects::from_yaml(&t.kubectl(&["kustomize", folder.to_str().unwrap()]).await.success());
    let [config] = &built[..] else { panic!("{built:?}") };
    assert_eq!((config.name(), config.text("/data/a")), ("argocd-cm", "b"));
    config.text("/data/resource.customizations.health.ondelete.dev_RolloutPolicy").into()
}

fn to_lua(value: &Value) -> String {
    let table = |entries: Vec<String>| format!("{{{}}}", entries.join(","));
    match value {
        Value::Null => "nil".into(),
        Value::Array(items) => table(items.iter().map(to_lua).collect()),
        Value::Object(fields) => {
            table(fields.iter().map(|(key, value)| format!("[{key:?}]={}", to_lua(value))).collect())
        }
        scalar => scalar.to_string(),
    }
}

/// Runs the script without Lua's libraries, which Argo CD withholds by default.
async fn health(script: &str, policy: &Value) -> String {
    let program = format!(
        "local check = setfenv(assert(loadstring([==[{script}]==])), {{obj = {}, ipairs = ipairs}})
         getmetatable('').__index = nil
         local health = check()
         io.write(health.status, ' ', health.message)",
        to_lua(policy)
    );
    run(tools::lua().args(["-e", &program])).await.success()
}

#[test]
fn the_argo_cd_health_check_follows_a_policy_through_its_life() {
    scenario(async |t| {
        let script = installed_health_check(t).await;
        let expect = async |policy: Value, start: &str| {
            let health = health(&script, &policy).await;
            assert!(health.starts_with(start), "expected {start}, got {health}");
        };
        t.create_set("db", 2, json!({})).await;
        expect(t.apply(policy("db", json!({}))).await, "Progressing waiting for").await;
        t.operator().await;
        expect(t.wait_until_done("db").await, "Healthy UpToDate: every pod").await;

        let edited = t.patch(POLICY, "db", json!({"spec": {"paused": true, "release": "2"}})).await;
        assert!(edited.holds("Ready"));
        expect(edited, "Progressing waiting for").await;
        expect(t.wait_for_reason("db", "AwaitingRelease").await, "Progressing AwaitingRelease").await;
        t.patch(SET, "db", json!({"metadata": {"annotations": {"ondelete.dev/release": "2"}}})).await;

        t.set_image("db", "app:crash").await;
        expect(t.wait_for_reason("db", "Paused").await, "Suspended Paused").await;
        let mut frozen = t.get(POLICY, "db").await;
        frozen["status"]["conditions"][0]["reason"] = json!("Frozen");
        expect(frozen, "Suspended Frozen").await;
        t.change_policy("db", json!({"paused": false, "partition": 2})).await;
        expect(t.wait_for_reason("db", "Partitioned").await, "Suspended Partitioned").await;
        let hold = |value: &str| json!({"metadata": {"annotations": {"ondelete.dev/hold": value}}});
        t.patch(POD, "db-1", hold("true")).await;
        t.change_policy("db", json!({"partition": 1})).await;
        expect(t.wait_for_reason("db", "PodHeld").await, "Suspended PodHeld").await;
        t.change_policy("db", json!({"partition": 2})).await;
        t.wait_for_reason("db", "Partitioned").await;
        t.patch(POD, "db-1", hold("false")).await;
        t.change_policy("db", json!({"partition": 0})).await;
        expect(t.wait_for_reason("db", "Replacing").await, "Progressing Replacing: replacing db-1").await;
        t.change_policy("db", json!({"progressDeadline": "1s"})).await;
        expect(t.wait_for_reason("db", "ProgressDeadlineExceeded").await, "Degraded ProgressDeadlineExceeded").await;

        let fixed = t.patch(POLICY, "db", json!({"spec": {"release": "3"}})).await;
        assert!(fixed.holds("Stalled"));
        expect(fixed, "Progressing waiting for").await;
    });
}
