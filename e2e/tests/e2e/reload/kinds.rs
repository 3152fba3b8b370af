//! CronJobs, Argo Rollouts and the Secrets Store CSI driver. The last two have their CRDs here, and no controller.

use ondelete_e2e::proxy::{Fault, Proxy};

use super::*;

const CRON_JOB: Kind = Kind("batch/v1", "CronJob");
const JOB: Kind = Kind("batch/v1", "Job");
const ROLLOUT: Kind = Kind("argoproj.io/v1alpha1", "Rollout");
const CLASS: Kind = Kind("secrets-store.csi.x-k8s.io/v1", "SecretProviderClass");
const MOUNT: Kind = Kind("secrets-store.csi.x-k8s.io/v1", "SecretProviderClassPodStatus");

/// The operator's account, with the rights of one more component.
async fn identity_with(t: &Scenario, component: &str) -> Identity {
    t.identity("operator", &[rules_for_reloads(), identity::component_rules(component)].concat()).await
}

async fn start(t: &Scenario, component: &str, flags: &[&str]) -> Operator {
    let arguments = [&["--watch-namespace", &t.namespace, "--reload"], &QUICK[..], flags].concat();
    let operator = t.launch(&identity_with(t, component).await.kubeconfig, &arguments).await;
    operator.wait_for_log(FOLLOWING).await;
    operator
}

async fn install(t: &Scenario, kind: Kind<'_>, plural: &str) {
    let crd = fs::read_to_string(repository(&format!("e2e/tests/e2e/fixtures/crds/{plural}.yaml"))).unwrap();
    t.plane.install_as(kind, &crd).await;
}

fn cron_job(t: &Scenario, name: &str, annotations: Value, suspend: bool) -> Value {
    let mut template = workload(t, DEPLOYMENT, name, (SECRET, "login"))["spec"]["template"].take();
    template["spec"]["restartPolicy"] = json!("Never");
    let spec = json!({"schedule": "0 0 30 2 *", "suspend": suspend, "jobTemplate": {"spec": {"template": template}}});
    let metadata = json!({"name": name, "annotations": annotations});
    json!({"apiVersion": CRON_JOB.0, "kind": CRON_JOB.1, "metadata": metadata, "spec": spec})
}

#[test]
fn one_change_starts_one_job_of_an_annotated_cron_job_that_is_not_suspended() {
    scenario(async |t| {
        let longest = "r".repeat(52);
        t.apply(source(SECRET, "login", "1")).await;
        t.apply(cron_job(t, &longest, json!({AUTO: "true"}), false)).await;
        t.apply(cron_job(t, "hook", json!({AUTO: "true"}), true)).await;
        t.apply(cron_job(t, "unasked", json!({}), false)).await;
        let proxy = Proxy::start(t, &identity_with(t, "reload-cron-jobs").await).await;
        let flags = ["--reload", "--auto-reload-all", "--reload-workloads=deployments,cronjobs"];
        proxy.operator(t, &[&flags[..], &QUICK].concat()).await.wait_for_log(FOLLOWING).await;
        recorded(t, CRON_JOB, &longest).await;
        let hook = recorded(t, CRON_JOB, "hook").await;

        proxy.inject_at(1, Fault::LoseReply, |call| call.resource == "jobs");
        t.apply(source(SECRET, "login", "2")).await;
        assert_told_once(t, &longest, "ConfigChanged", &["Started Job", "Secret login"]).await;
        assert_eq!(proxy.faulted().len(), 1);
        t.wait_for(CRON_JOB, "hook", "past the change", |now| now.text(RECORD) != hook.text(RECORD)).await;
        assert_has(&t.cli(&["doctor", "cronjob/hook"]).await.stdout, &["It is suspended"]);
        t.patch(CRON_JOB, "hook", json!({"spec": {"suspend": false}})).await;
        restart_a_bystander(t).await;

        let jobs = t.list(JOB).await;
        assert_eq!(jobs.iter().map(|job| job.text("/metadata/ownerReferences/0/name")).collect::<Vec<_>>(), [&longest]);
        assert_has(&t.cli(&["doctor", &format!("job/{}", jobs[0].name())]).await.stderr, &["is never restarted"]);
    });
}

#[test]
fn a_job_is_not_started_again_while_the_patch_of_its_cron_job_is_refused() {
    scenario(async |t| {
        t.apply(source(SECRET, "login", "1")).await;
        t.apply(cron_job(t, "report", json!({AUTO: "true"}), false)).await;
        let proxy = Proxy::start(t, &identity_with(t, "reload-cron-jobs").await).await;
        let flags = ["--reload", "--reload-workloads=cronjobs"];
        proxy.operator(t, &[&flags[..], &QUICK].concat()).await.wait_for_log(FOLLOWING).await;
        recorded(t, CRON_JOB, "report").await;

        proxy.inject(|call| (call.verb == "patch" && call.resource == "cronjobs").then_some(Fault::Refuse(403)));
        t.apply(source(SECRET, "login", "2")).await;
        until("a second try", async || proxy.faulted().len() >= 2).await;
        proxy.heal();
        assert_told_once(t, "report", "ConfigChanged", &["Started Job"]).await;
        assert_eq!(proxy.calls().iter().filter(|call| call.resource == "jobs").count(), 1);
    });
}

#[test]
fn argo_rollouts_are_picked_up_when_their_crd_appears_and_restart_by_their_strategy() {
    scenario_on(Cluster::Private, async |t| {
        let flags = ["--reload-workloads=deployments,argorollouts", "--reload-strategy=env-vars"];
        let operator = start(t, "reload-argo-rollouts", &flags).await;
        restart_a_bystander(t).await;
        install(t, ROLLOUT, "rollouts").await;
        t.apply(source(SECRET, "login", "1")).await;
        let mut canary = workload(t, ROLLOUT, "canary", (SECRET, "login"));
        let containers = canary["spec"]["template"]["spec"]["containers"].as_array_mut().unwrap();
        containers[0]["env"] = json!([{"name": "MODE", "value": "fast"}]);
        containers.insert(0, json!({"name": "proxy", "image": "proxy:1"}));
        t.apply(canary.clone()).await;
        let in_place = json!({AUTO: "true", "reloader.stakater.com/rollout-strategy": "restart"});
        t.apply(with_annotations(workload(t, ROLLOUT, "in-place", (SECRET, "login")), in_place)).await;
        recorded(t, ROLLOUT, "canary").await;
        let before = recorded(t, ROLLOUT, "in-place").await;

        t.apply(source(SECRET, "login", "2")).await;
        let restarted = t.wait_for(ROLLOUT, "in-place", "restarted", |now| now["spec"]["restartAt"].is_string()).await;
        assert_eq!(restarted["spec"]["template"], before["spec"]["template"]);
        wait_for_restarts(t, "canary", 1).await;
        let mut stamped = t.get(ROLLOUT, "canary").await;
        let variable = stamped["spec"]["template"]["spec"]["containers"][1]["env"].as_array_mut().unwrap().pop();
        assert_eq!((&variable.unwrap()["name"], &stamped["spec"]), (&json!("STAKATER_LOGIN_SECRET"), &canary["spec"]));
        assert_eq!(operator.logs().matches("the Rollout CRD is not installed").count(), 1);
        assert_has(&t.cli(&["doctor", "rollout/canary"]).await.success(), &["Secret login"]);
    });
}

#[test]
fn a_rotation_by_the_csi_driver_restarts_each_workload_once_even_across_downtime() {
    scenario_on(Cluster::Private, async |t| {
        let flags = ["--reload-kinds=configmaps,secretproviderclasses"];
        let operator = start(t, "reload-secrets-store", &flags).await;
        install(t, CLASS, "secretproviderclasses").await;
        install(t, MOUNT, "secretproviderclasspodstatuses").await;
        let mount = async |pod: &str, version: &str, path: &str| {
            let objects = json!([{"id": "secret/password", "version": version}]);
            let status = json!({"secretProviderClassName": "vault", "targetPath": path, "objects": objects});
            t.apply(json!({"apiVersion": MOUNT.0, "kind": MOUNT.1, "metadata": {"name": pod}, "status": status})).await;
        };
        t.apply(json!({"apiVersion": CLASS.0, "kind": CLASS.1, "metadata": {"name": "vault"}})).await;
        mount("one", "v1", "/a").await;
        mount("two", "v1", "/a").await;
        let csi = json!({"driver": "secrets-store.csi.k8s.io", "volumeAttributes": {"secretProviderClass": "vault"}});
        let container =
            json!({"name": "main", "image": "app:1", "volumeMounts": [{"name": "keys", "mountPath": "/keys"}]});
        let pod = json!({"containers": [container], "volumes": [{"name": "keys", "csi": csi}]});
        follow(t, with_spec(workload(t, DEPLOYMENT, "web", (SECRET, "none")), json!({"template": {"spec": pod}})))
            .await;

        mount("two", "v1", "/b").await;
        mount("new", "v2", "/a").await;
        restart_a_bystander(t).await;
        assert_eq!(restarts(t, "web").await, 0);
        mount("one", "v2", "/a").await;
        assert_told_once(t, "web", "ConfigChanged", &["SecretProviderClass vault"]).await;
        mount("two", "v2", "/b").await;
        restart_a_bystander(t).await;
        assert_eq!(restarts(t, "web").await, 1);

        operator.kill();
        mount("new", "v3", "/a").await;
        start(t, "reload-secrets-store", &flags).await;
        wait_for_restarts(t, "web", 2).await;
    });
}
