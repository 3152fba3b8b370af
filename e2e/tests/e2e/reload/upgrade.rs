//! Today's operator takes over the records that the released one has left.

use super::*;

#[test]
fn neither_the_upgrade_nor_the_move_to_a_policy_that_covers_config_restarts_anything() {
    scenario(async |t| {
        database(t, json!({AUTO: "true"})).await;
        t.apply(policy("db", json!({}))).await;
        t.apply(source(CONFIG_MAP, "spare", "1")).await;
        // The release followed a volume that no container mounts.
        let mut web = workload(t, DEPLOYMENT, "web", (SECRET, "login"));
        web["spec"]["template"]["spec"]["volumes"] = json!([{"name": "spare", "configMap": {"name": "spare"}}]);
        let identity = t.identity("operator", &rules_for_reloads()).await;
        let arguments = [&["--watch-namespace", &t.namespace, "--reload"], &QUICK[..]].concat();
        let old = t.launch_program(released::binary(), &identity.kubeconfig, &arguments).await;
        follow(t, web).await;
        recorded(t, SET, "db").await;
        t.apply(source(SECRET, "login", "second")).await;
        wait_for_restarts(t, "web", 1).await;
        wait_for_restarts(t, "db", 1).await;
        t.wait_until_done("db").await;
        old.kill();

        reloader(t, &QUICK).await;
        t.apply(source(CONFIG_MAP, "spare", "2")).await;
        restart_a_bystander(t).await;
        cover(t, json!({})).await;
        t.patch(SET, "db", json!({"metadata": {"annotations": {AUTO: null}}})).await;
        restart_a_bystander(t).await;
        assert_eq!((restarts(t, "web").await, restarts(t, "db").await, t.removals().await.len()), (1, 1, 3));

        // Both still follow the Secret, each in its own way.
        let writes = writes_to_sets(t).await;
        rotate(t, "third").await;
        wait_for_restarts(t, "web", 2).await;
        t.wait_until_done("db").await;
        assert_eq!((t.removals().await.len(), writes_to_sets(t).await), (6, writes));
    });
}
