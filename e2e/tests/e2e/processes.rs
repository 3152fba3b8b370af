//! The stand-in kubelet with real processes.

use std::fs;

use ondelete_e2e::*;

async fn start(t: &Scenario, container: Value) {
    t.kubelet.install("shell", Image::default());
    let container = merged(json!({"name": "main", "image": "shell:1"}), container);
    t.apply(stateful_set("db", 1, json!({"template": {"spec": {"containers": [container]}}}))).await;
}

#[test]
fn a_process_is_probed_and_terminated_and_its_data_and_address_outlive_it() {
    scenario(async |t| {
        let address = t.kubelet.fix_address("db-0");
        let folder = t.kubelet.data_folder("db-0");
        let script = "trap 'echo ended >> log; exit' TERM; echo $(IP) >> log; touch up; while sleep 0.1; do :; done";
        let container = json!({
            "command": ["sh", "-c", script],
            "env": [{"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}],
            "securityContext": {"runAsUser": 65534},
            "readinessProbe": {"exec": {"command": ["rm", "up"]}, "periodSeconds": 1, "failureThreshold": 1000},
        });
        start(t, container).await;
        t.wait_for_pods("db").await;
        t.replace_pod("db-0").await;
        assert_eq!(fs::read_to_string(folder.join("log")).unwrap(), format!("{address}\nended\n{address}\n"));

        let output = t.kubectl(&["exec", "db-0", "--", "sh", "-c", "echo $IP; id -u >&2; exit 3"]).await;
        assert_eq!((output.code, output.stdout), (Some(3), format!("{address}\n")), "{}", output.stderr);
        assert!(output.stderr.lines().next().unwrap().parse::<u32>().unwrap() > 0);
    });
}

#[test]
fn a_process_that_ends_is_restarted_and_one_that_ignores_sigterm_is_killed() {
    scenario(async |t| {
        start(t, json!({"command": ["sh", "-c", "mkdir once && exit 1; trap '' TERM; touch deaf; sleep 600"]})).await;
        t.wait_for(POD, "db-0", "restarted", |pod| pod.number("/status/containerStatuses/0/restartCount") == 1).await;
        until("the trap", async || t.kubelet.data_folder("db-0").join("deaf").exists()).await;
        let old = t.request("DELETE", &t.path(POD, "db-0"), &json!({"gracePeriodSeconds": 1})).await;
        t.wait_for(POD, "db-0", "replaced", |pod| pod.uid() != old.uid()).await;
    });
}

#[test]
fn jobs_run_to_their_end() {
    scenario(async |t| {
        t.kubelet.install("shell", Image::default());
        for (name, image, program, end) in [
            ("a", "shell:1", "true", "Complete"),
            ("b", "shell:1", "false", "Failed"),
            ("c", "app:1", "unused", "Complete"),
            ("d", "app:crash", "unused", "Failed"),
        ] {
            let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": image, "command": [program]}]});
            let spec = json!({"backoffLimit": 0, "template": {"spec": pod}});
            t.apply(json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec})).await;
            t.wait_for(Kind("batch/v1", "Job"), name, end, |job| job.holds(end)).await;
        }
    });
}
