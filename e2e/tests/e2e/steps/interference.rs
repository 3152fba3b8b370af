//! Somebody else takes the pod or its set away in mid-turn.

use super::*;

fn drained_by(hook: Value) -> Value {
    json!({"hooks": {"beforePod": [hook], "afterPod": [step("undrain", json!({"always": true}))]}})
}

/// As a drain of its node would. It waits until the replacement is Ready.
async fn evict_by_hand(t: &Scenario, name: &str) {
    let old = t.get(POD, name).await;
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
    t.request("POST", &t.path(POD, &format!("{name}/eviction")), &eviction).await;
    t.wait_for(POD, name, "replaced", |pod| pod.uid() != old.uid() && pod.holds("Ready")).await;
}

#[test]
fn clean_up_waits_for_a_request_that_outlasts_its_evicted_pod() {
    scenario(async |t| {
        let db = members(t, "db", 2, drained_by(step("drain", json!({"pods": "Others", "timeout": "5m"})))).await;
        let reply = db.hold("drain");
        operator(t, &[]).await;
        t.set_image("db", "app:2").await;
        db.wait_until_asked("drain", 1).await;
        evict_by_hand(t, "db-1").await;
        roll_a_bystander(t).await;
        assert!(db.asked("undrain").is_empty(), "the clean-up has overtaken its hook");

        drop(reply);
        t.wait_until_done("db").await;
        assert_eq!(story_of(&db, &["drain", "undrain"]), ["drain db-0", "undrain db-1", "drain db-1", "undrain db-0"]);
        assert_eq!(removals_of(t, "db").await, ["db-0"]);
    });
}

#[test]
fn clean_up_waits_until_the_job_of_an_evicted_pod_has_stopped() {
    scenario(async |t| {
        t.apply(cron_job("drain", "app:unready")).await;
        let db = members(t, "db", 2, drained_by(job_step("drain"))).await;
        operator(t, &ALLOW_ALL).await;
        t.set_image("db", "app:2").await;
        let runs_the_job = |pod: &Value| pod.name().starts_with("drain-") && pod["status"]["phase"] == "Running";
        let worker = eventually("the Job's pod", async || t.list(POD).await.into_iter().find(runs_the_job)).await;
        t.kubelet.hold_termination(worker.name(), Hold::Unready);
        t.apply(cron_job("drain", "app:1")).await;
        evict_by_hand(t, "db-1").await;
        t.wait_for(POD, worker.name(), "told to stop", Object::is_terminating).await;
        roll_a_bystander(t).await;
        assert!(db.asked("undrain").is_empty(), "the clean-up has overtaken its hook");

        t.kubelet.release(worker.name());
        t.wait_until_done("db").await;
        assert_eq!(db.pods_asked("undrain"), ["db-1", "db-0"]);
        assert_eq!(removals_of(t, "db").await, ["db-0"]);
    });
}

/// Deletes the set but not its pods, and gives what would create it again.
async fn orphan(t: &Scenario) -> Value {
    let set = t.get(SET, "db").await;
    t.kubectl(&["delete", "statefulset", "db", "--cascade=orphan"]).await.success();
    t.wait_for_reason("db", "TargetNotFound").await;
    stateful_set("db", 2, set["spec"].clone())
}

fn outlives_its_set(stuck_at: &str) {
    scenario(async |t| {
        let after_pod = [plain("verify"), step("undrain", json!({"always": true}))];
        let hooks = json!({"beforePod": [plain("drain"), plain("flush")], "afterPod": after_pod});
        let db = members(t, "db", 2, json!({"hooks": hooks})).await;
        db.answer(stuck_at, Answer::Status(503));
        operator(t, &[]).await;
        t.set_image("db", "app:2").await;
        db.wait_until_asked(stuck_at, 1).await;
        let set = orphan(t).await;
        t.apply(set).await;
        t.wait_for_message("db", "HookRunning", &format!("hook {stuck_at} for db-1")).await;

        db.answer(stuck_at, Answer::Status(200));
        t.wait_until_done("db").await;
        assert_eq!(story_of(&db, &["drain", "undrain"]), ["drain db-1", "undrain db-1", "drain db-0", "undrain db-0"]);
        assert_eq!(t.removals().await, ["db-1", "db-0"]);
    });
}

#[test]
fn a_turn_goes_on_when_its_set_is_created_anew_before_the_removal() {
    outlives_its_set("flush");
}

#[test]
fn a_turn_goes_on_when_its_set_is_created_anew_after_the_removal() {
    outlives_its_set("verify");
}

#[test]
fn the_clean_up_of_a_pod_that_was_scaled_away_still_knows_its_name_and_ordinal() {
    scenario(async |t| {
        let path = "/undrain/$(POD_NAME)/$(POD_ORDINAL)";
        let undrain = step("undrain", json!({"always": true, "pods": "Any", "http": {"path": path}}));
        let db = members(t, "db", 2, json!({"hooks": {"beforePod": [plain("drain")], "afterPod": [undrain]}})).await;
        db.on("drain", |asked| yes_if(asked.pod == "db-0"));
        operator(t, &[]).await;
        t.set_image("db", "app:2").await;
        db.wait_until_asked("drain", 1).await;
        t.patch(SET, "db", json!({"spec": {"replicas": 1}})).await;

        t.wait_until_done("db").await;
        let paths: Vec<String> = db.asked("undrain").into_iter().map(|asked| asked.path).collect();
        assert_eq!(paths, ["/undrain/db-1/1", "/undrain/db-0/0"]);
    });
}
