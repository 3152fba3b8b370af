//! No turn begins while one of its hooks names something that is not there.

use super::*;

fn secret(data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}, "stringData": data})
}

/// A set under a running operator, whose turns have a drain and then this hook in `list`.
async fn with_hook(t: &Scenario, list: &str, hook: Value) -> Members {
    let db = members(t, "db", 2, json!({"hooks": {"beforePod": [plain("drain")], list: [hook]}})).await;
    operator(t, &ALLOW_ALL).await;
    db
}

async fn assert_nothing_begins(t: &Scenario, db: &Members, words: &str) {
    let policy = t.wait_for_message("db", "PreflightFailed", words).await;
    assert_eq!(standing(&policy), ["Stalled"]);
    assert!(db.all_asked().is_empty());
    assert!(t.removals().await.is_empty());
}

async fn assert_rolls(t: &Scenario) {
    t.wait_until_done("db").await;
    assert_eq!(t.removals().await, ["db-1", "db-0"]);
}

fn admin_container() -> Value {
    json!({"name": "admin", "image": "admin:1", "ports": [{"name": "admin", "containerPort": PORT}]})
}

fn on_the_admin_port() -> Value {
    step("unseal", json!({"http": {"port": "admin"}}))
}

#[test]
fn a_missing_secret_or_key_holds_every_pod_until_it_is_there() {
    scenario(async |t| {
        let unseal = step("unseal", json!({"http": {"method": "POST", "bodyFrom": secret_key("keys", "first")}}));
        let db = with_hook(t, "afterStart", unseal).await;
        let says_so = |policy: &Value| policy.condition("ChecksPassing").text("/message").contains("no Secret keys");
        t.wait_for(POLICY, "db", "failing its checks", says_so).await;
        t.set_image("db", "app:2").await;
        assert_nothing_begins(t, &db, "hook unseal for db-1 could not run: there is no Secret keys").await;

        t.apply(secret(json!({"second": "the other key"}))).await;
        assert_nothing_begins(t, &db, "Secret keys has no key first").await;

        t.apply(secret(json!({"first": "the right key"}))).await;
        assert_rolls(t).await;
    });
}

#[test]
fn a_missing_container_holds_every_pod_until_the_template_has_it() {
    scenario(async |t| {
        t.kubelet.on_exec(async |_| Output { code: Some(0), stdout: String::new(), stderr: String::new() });
        let warm = json!({"name": "warm", "exec": {"container": "admin", "command": ["warm"]}});
        let db = with_hook(t, "afterPod", warm).await;
        t.set_image("db", "app:2").await;
        assert_nothing_begins(t, &db, "the template of db: it has no container admin").await;

        t.change_template("db", json!({"spec": {"containers": [admin_container()]}})).await;
        assert_rolls(t).await;
    });
}

#[test]
fn a_port_that_the_new_template_drops_holds_every_pod_until_it_is_back() {
    scenario(async |t| {
        let db = with_hook(t, "afterPod", plain("verify")).await;
        let with_port = |name: &str| {
            let container = json!({"name": "main", "image": "app:2", "ports": [{"name": name, "containerPort": PORT}]});
            json!({"spec": {"containers": [container]}})
        };
        t.change_template("db", with_port("web")).await;
        assert_nothing_begins(t, &db, "the template of db: it has no port named api").await;

        t.change_template("db", with_port("api")).await;
        assert_rolls(t).await;
    });
}

#[test]
fn a_port_of_an_injected_sidecar_is_not_missed_in_the_template() {
    scenario(async |t| {
        t.inject_sidecar("db", Placement::Last, admin_container()).await;
        let db = with_hook(t, "afterStart", on_the_admin_port()).await;
        t.set_image("db", "app:2").await;
        assert_rolls(t).await;
        assert_eq!(db.pods_asked("unseal"), ["db-1", "db-0"]);
    });
}

#[test]
fn a_missing_cron_job_holds_every_pod_until_it_is_there() {
    scenario(async |t| {
        let db = with_hook(t, "afterRollout", job_step("report")).await;
        t.set_image("db", "app:2").await;
        assert_nothing_begins(t, &db, "there is no CronJob report").await;

        t.apply(cron_job("report", "app:1")).await;
        assert_rolls(t).await;
    });
}

#[test]
fn a_hook_that_is_skipped_holds_no_pod() {
    scenario(async |t| {
        let db = with_hook(t, "afterStart", on_the_admin_port()).await;
        t.set_image("db", "app:2").await;
        assert_nothing_begins(t, &db, "use `ondelete skip`").await;

        t.cli(&["skip", "db", "unseal"]).await.success();
        assert_rolls(t).await;
    });
}
