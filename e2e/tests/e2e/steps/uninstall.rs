//! The operator is gone while clean-up is owed.

use ondelete_e2e::process::run;

use super::*;

const NAMESPACE: Kind = Kind("v1", "Namespace");

/// The line of a file that begins so.
fn documented(file: &str, beginning: &str) -> String {
    let text = std::fs::read_to_string(repository(file)).unwrap();
    let line = text.lines().map(str::trim).find(|line| line.starts_with(beginning));
    line.unwrap_or_else(|| panic!("{file} has no {beginning}")).to_owned()
}

async fn in_a_shell(t: &Scenario, line: &str) -> String {
    let script = format!("kubectl() {{ \"$KUBECTL\" \"$@\"; }}; {line}");
    let mut shell = product::command("/bin/sh".as_ref(), &t.kubeconfig, &["-c", &script]);
    run(shell.env("KUBECTL", tools::kubectl().path())).await.success()
}

#[test]
fn the_documented_command_frees_a_namespace_that_owed_clean_up_blocks() {
    scenario(async |t| {
        let hooks = json!({"beforePod": [plain("drain")], "afterPod": [step("undrain", json!({"always": true}))]});
        let db = members(t, "db", 1, json!({"hooks": hooks})).await;
        db.answer("drain", Answer::Hang);
        t.apply(policy("idle", json!({}))).await;
        let operator = operator(t, &[]).await;
        t.set_image("db", "app:2").await;
        db.wait_until_asked("drain", 1).await;
        operator.kill();

        let owing = in_a_shell(t, &documented("docs/install.md", "kubectl get rolloutpolicies")).await;
        let ours: Vec<&str> = owing.lines().filter(|line| line.starts_with(&t.namespace)).collect();
        assert_eq!(ours, [format!(r#"{} db ["ondelete.dev/clean-up"]"#, t.namespace)]);

        t.delete(NAMESPACE, &t.namespace).await;
        let is_blocked = |namespace: &Value| namespace["status"].to_string().contains("ondelete.dev/clean-up");
        t.wait_for(NAMESPACE, &t.namespace, "blocked by the finalizer", is_blocked).await;

        let remedy = documented("docs/install.md", "kubectl patch rolloutpolicy");
        assert_eq!(remedy, documented("deploy/chart/templates/NOTES.txt", "kubectl patch rolloutpolicy"));
        in_a_shell(t, &remedy.replace("NAMESPACE", &t.namespace).replace("NAME", "db")).await;
        let is_gone = async || t.try_get(NAMESPACE, &t.namespace).await.is_err_and(|refusal| refusal.code == 404);
        until("the namespace to go", is_gone).await;
    });
}
