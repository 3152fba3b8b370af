//! Runs the pods of an installed Deployment as plain processes, through rollouts.

use std::sync::Arc;

use ondelete_e2e::process::run;
use ondelete_e2e::product::http_get;

use super::*;
use crate::common::*;

/// What a pod's container runs.
pub trait Program {
    /// The entry point with no arguments, which reaches the cluster with a service account's token.
    fn command(&self, t: &Scenario, token: &str, namespace: &str) -> Command;

    /// Looks at the process once it is ready.
    fn check(&self, _process: &Process) {}
}

impl Program for Path {
    fn command(&self, t: &Scenario, token: &str, namespace: &str) -> Command {
        command(self, &t.plane.kubeconfig(&t.plane.url(), token, namespace), &[])
    }
}

pub async fn restrict(t: &Scenario, namespace: &str) {
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    t.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace, "labels": labels}})).await;
    assert_restricted(t, namespace).await;
}

async fn assert_restricted(t: &Scenario, namespace: &str) {
    let pods = format!("{}?dryRun=All", t.within(namespace).collection(POD));
    let plain = json!({"metadata": {"name": "plain"}, "spec": {"containers": [{"name": "main", "image": "app:1"}]}});
    until("a plain pod to be refused", async || {
        t.try_request("POST", &pods, &plain).await.is_err_and(|refusal| refusal.message.contains("restricted"))
    })
    .await;
}

/// Does what a kubelet would for a container: its arguments, variables and token, with a free loopback port.
async fn start_container(t: &Scenario, program: &(impl Program + ?Sized), pod: &Value) -> (Arc<Process>, String) {
    let container = &pod["spec"]["containers"][0];
    assert!(container.get("command").is_none(), "the pod must leave the image's entry point alone");
    let identity = t.existing_identity(pod.namespace(), pod.text("/spec/serviceAccountName")).await;
    let address = format!("127.0.0.1:{}", plane::free_port());
    let declared = format!("127.0.0.1:{}", container.number("/ports/0/containerPort"));
    let mut arguments: Vec<String> = serde_json::from_value(container["args"].clone()).unwrap();
    let mut command = program.command(t, &identity.token, pod.namespace());
    for variable in container.items("/env") {
        let value = match variable.text("/valueFrom/fieldRef/fieldPath") {
            "" => variable.text("/value"),
            "status.podIP" => "127.0.0.1",
            field => pod.text(&format!("/{}", field.replace('.', "/"))),
        };
        command.env(variable.text("/name"), value);
        for argument in &mut arguments {
            *argument = argument.replace(&format!("$({})", variable.text("/name")), value).replace(&declared, &address);
        }
    }
    let process = t.spawn(command.args(arguments).env("HOSTNAME", pod.name()));
    for probe in ["/livenessProbe/httpGet/path", "/readinessProbe/httpGet/path"] {
        until(probe, async || {
            assert!(process.is_running(), "the operator ended");
            http_get(&address, container.text(probe)).await.is_ok_and(|(code, _)| code == 200)
        })
        .await;
    }
    program.check(&process);
    (process, pod.name().to_owned())
}

/// Runs both pods of the Deployment in `home`, and has each in turn lead a rollout of the new set `name`.
pub async fn roll_with(t: &Scenario, program: &(impl Program + ?Sized), home: &str, deployment: &str, name: &str) {
    assert_restricted(t, home).await;
    let home = t.within(home);
    let mut replicas = Vec::new();
    let pods = eventually("two pods to be admitted", async || {
        let mut pods = home.list(POD).await;
        pods.retain(|pod| pod.name().starts_with(deployment) && !pod.is_terminating());
        (pods.len() == 2).then_some(pods)
    });
    for pod in pods.await {
        replicas.push(start_container(t, program, &pod).await);
    }

    let rights = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    let restricted = json!({
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [{"name": "main", "image": "app:1", "securityContext": rights}],
    });
    t.create_set(name, 2, json!({"template": {"spec": restricted}})).await;
    t.apply(policy(name, json!({}))).await;
    t.audit.catch_up_on_policies().await;
    for image in ["app:2", "app:3"] {
        t.set_image(name, image).await;
        t.wait_until_done(name).await;
        assert!(is_corrected(t, name).await);
        let lease = home.get(Kind("coordination.k8s.io/v1", "Lease"), deployment).await;
        let leader = replicas.iter().position(|(_, pod)| lease.text("/spec/holderIdentity").starts_with(pod));
        let (process, _) = replicas.remove(leader.expect("a pod holds the Lease"));
        process.signal(Signal::SIGTERM);
        process.finish().await.success();
    }
    assert_eq!(t.removals().await.iter().filter(|pod| pod.starts_with(name)).count(), 4);
}

/// Installs the chart in the scenario's namespace, and has `program` roll a set there.
pub async fn roll_with_chart(t: &Scenario, program: &(impl Program + ?Sized)) {
    restrict(t, &t.namespace).await;
    let values = format!("crd.install=false,watchNamespaces={{{}}}", t.namespace);
    run(&helm(&t.kubeconfig, &["install", "ondelete", &path("deploy/chart"), "--set", &values])).await.success();
    roll_with(t, program, &t.namespace, "ondelete", "db").await;
}
