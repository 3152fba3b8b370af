//! `restart` and `wait` on workloads that Kubernetes rolls by itself.

use super::*;

#[test]
fn restart_and_wait_follow_a_deployment_and_a_daemon_set() {
    scenario(async |t| {
        t.add_node("a", json!({})).await;
        t.apply(source(CONFIG_MAP, "settings", "1")).await;
        t.apply(with_spec(workload(t, DEPLOYMENT, "web", (CONFIG_MAP, "settings")), json!({"replicas": 1}))).await;
        t.apply(workload(t, DAEMON_SET, "agent", (CONFIG_MAP, "settings"))).await;
        for (kind, name, target) in [(DEPLOYMENT, "web", "deploy/web"), (DAEMON_SET, "agent", "ds/agent")] {
            let done = format!("{name} is rolled out: 1/1 updated, 1 available\n");
            assert_eq!(t.cli(&["wait", target]).await.success(), done);
            assert_eq!(t.cli(&["restart", target, "--wait"]).await.success(), format!("{name} restarted\n{done}"));
            let mut pods = t.list(POD).await;
            pods.retain(|pod| pod["metadata"]["labels"]["app"] == name && !pod.is_terminating());
            let is_new = |pod: &Value| pod["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"].is_string();
            assert!(pods.len() == 1 && is_new(&pods[0]) && pods[0].holds("Ready"), "{pods:?}");

            let crash =
                json!({"spec": {"template": {"spec": {"containers": [{"name": "main", "image": "app:crash"}]}}}});
            t.patch_strategically(kind, name, crash).await;
            let output = t.cli(&["wait", target, "--timeout=1s"]).await;
            assert!(output.code == Some(1) && output.stderr.contains("timed out"), "{output:?}");
        }

        t.patch(DEPLOYMENT, "web", json!({"spec": {"progressDeadlineSeconds": 1}})).await;
        let stalled = t.cli(&["wait", "deploy/web"]).await;
        assert!(stalled.code == Some(1) && stalled.stderr.contains("stalled: web"), "{stalled:?}");
        t.patch(DEPLOYMENT, "web", json!({"spec": {"paused": true}})).await;
        let paused = t.cli(&["restart", "deploy/web"]).await;
        let advice = format!("kubectl rollout resume deploy/web -n {}", t.namespace);
        assert!(paused.code == Some(1) && paused.stderr.contains(&advice), "{paused:?}");
    });
}
