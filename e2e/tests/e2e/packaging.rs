//! The kustomize base, the chart and the workflows.

use std::fs;
use std::path::Path;
use std::process::Command;

use ondelete_e2e::objects::from_yaml;
use ondelete_e2e::process::{run, run_blocking, scratch};
use ondelete_e2e::product::{binary, command, http_get};
use ondelete_e2e::*;

use crate::common::*;

const DEPLOYMENT: Kind = Kind("apps/v1", "Deployment");
const CRD: Kind = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition");
const CRD_NAME: &str = "rolloutpolicies.ondelete.dev";
const WEBHOOK: &str = "ValidatingWebhookConfiguration";
const MONITORING: &str =
    "monitoring.serviceMonitor.enabled=true,monitoring.alerts.enabled=true,monitoring.dashboard.enabled=true";

fn path(path: &str) -> String {
    repository(path).display().to_string()
}

fn helm(kubeconfig: &Path, arguments: &[&str]) -> Command {
    command(&tools::helm().path(), kubeconfig, arguments)
}

fn render_chart(values: &str) -> anyhow::Result<Vec<Value>> {
    let arguments = ["template", "ondelete", &path("deploy/chart"), "-n", "ondelete-system", "--set", values];
    Ok(from_yaml(&run_blocking(&helm(&scratch("helm").join("no-cluster"), &arguments))?))
}

fn render_kustomization(folder: &str) -> Vec<Value> {
    from_yaml(&run_blocking(tools::kubectl().command().args(["kustomize", folder])).unwrap())
}

/// A user's overlay, beside a copy of deploy/, since kustomize takes only relative paths.
fn overlay(kustomization: Value) -> String {
    let folder = scratch("overlay");
    run_blocking(Command::new("cp").arg("-RL").arg(path("deploy")).arg(&folder)).unwrap();
    fs::write(folder.join("kustomization.yaml"), kustomization.to_string()).unwrap();
    folder.display().to_string()
}

/// The objects in order, without the labels of a release. Flags and variables differ, and are tested by running them.
fn comparable(mut objects: Vec<Value>) -> Vec<Value> {
    fn strip(value: &mut Value) {
        if let Value::Object(fields) = value {
            let ignored = ["args", "imagePullPolicy", "env"];
            fields.retain(|key, _| !key.starts_with("app.kubernetes.io/") && !ignored.contains(&key.as_str()));
            fields.values_mut().for_each(strip);
            fields.retain(|key, value| key != "labels" || *value != json!({}));
        } else if let Value::Array(items) = value {
            items.iter_mut().for_each(strip);
        }
    }
    objects.retain(|object| object["kind"] != "Namespace");
    objects.iter_mut().for_each(strip);
    objects.sort_by_key(|object| format!("{} {}", object["kind"], object.name()));
    objects
}

#[test]
fn the_chart_and_kustomize_give_the_same_objects_and_rules() {
    for (base, scope) in [("deploy/base", ""), ("deploy/namespace-only", ",watchNamespaces={ondelete-system}")] {
        let user = json!({"namespace": "ondelete-system", "resources": [base], "components": ["deploy/monitoring"]});
        let kustomized = comparable(render_kustomization(&overlay(user)));
        let charted = comparable(render_chart(&format!("crd.install=false,{MONITORING}{scope}")).unwrap());
        assert_eq!(charted.len(), kustomized.len(), "{base}");
        for (charted, kustomized) in charted.iter().zip(&kustomized) {
            assert_eq!(charted, kustomized, "{base}");
        }
        assert_eq!(charted.iter().any(|object| object.text("/kind").starts_with("Cluster")), scope.is_empty());
    }
}

fn named<'a>(objects: &'a [Value], kind: &str, name: &str) -> &'a Value {
    let found = objects.iter().find(|object| object["kind"] == kind && object.name() == name);
    found.unwrap_or_else(|| panic!("no {kind} {name}"))
}

fn has_flag(deployment: &Value, flag: &str) -> bool {
    deployment.items("/spec/template/spec/containers/0/args").contains(&json!(flag))
}

#[test]
fn the_chart_and_the_component_give_the_same_webhook() {
    let user = json!({"resources": ["deploy/base"], "components": ["deploy/components/admission"]});
    let kustomized = render_kustomization(&overlay(user));
    let charted = render_chart("crd.install=false,admission.enabled=true").unwrap();
    for objects in [&kustomized, &charted] {
        for flag in ["--admission-listen=$(POD_IP):9443", "--admission-service=ondelete-admission"] {
            assert!(has_flag(named(objects, "Deployment", "ondelete"), flag), "{flag}");
        }
        // The ServiceMonitor selects by this label.
        let labels = &named(objects, "Service", "ondelete-admission")["metadata"]["labels"];
        assert_ne!(labels["app.kubernetes.io/name"], "ondelete");

        // An upgrade must not claim what the operator writes.
        assert!(named(objects, "Secret", "ondelete-admission-tls").get("data").is_none());
        let entries = named(objects, WEBHOOK, "ondelete").items("/webhooks");
        assert_eq!(entries.len(), 1);
        assert!(entries[0].get("matchConditions").is_none() && entries[0].pointer("/clientConfig/caBundle").is_none());
        assert_eq!(entries[0]["failurePolicy"], "Ignore");

        let rule = json!({
            "apiGroups": ["admissionregistration.k8s.io"],
            "resources": ["validatingwebhookconfigurations"],
            "resourceNames": ["ondelete"],
            "verbs": ["get", "patch"],
        });
        assert_eq!(named(objects, "ClusterRole", "ondelete-admission")["rules"], json!([rule]));
    }
    assert_eq!(comparable(charted), comparable(kustomized));
}

#[test]
fn the_chart_and_the_component_give_the_same_port_forward() {
    let user = json!({"resources": ["deploy/base"], "components": ["deploy/components/port-forward"]});
    let kustomized = render_kustomization(&overlay(user));
    let charted = render_chart("crd.install=false,steps.podAccess=port-forward").unwrap();
    for objects in [&kustomized, &charted] {
        assert!(has_flag(named(objects, "Deployment", "ondelete"), "--pod-access=port-forward"));
    }
    assert_eq!(comparable(charted), comparable(kustomized));
}

#[test]
fn the_chart_and_the_component_give_the_same_right_to_heed_limits() {
    let base = ["deploy/namespace-only"];
    let user = json!({"namespace": "ondelete-system", "resources": base, "components": ["deploy/components/limits"]});
    let charted = render_chart("crd.install=false,watchNamespaces={ondelete-system},limits=true").unwrap();
    named(&charted, "ClusterRoleBinding", "ondelete-heeds-limits");
    assert_eq!(comparable(charted), comparable(render_kustomization(&overlay(user))));
}

#[test]
fn the_chart_takes_the_receivers_url_from_a_secret() {
    let objects = render_chart("crd.install=false,notifications.secretName=chat").unwrap();
    let variables = named(&objects, "Deployment", "ondelete").items("/spec/template/spec/containers/0/env");
    let from_the_secret = json!({"secretKeyRef": {"name": "chat", "key": "url"}});
    assert!(variables.contains(&json!({"name": "ONDELETE_NOTIFY_URL", "valueFrom": from_the_secret})));
}

#[test]
fn the_webhook_follows_the_operator_to_its_namespace() {
    for (base, namespace, home) in [
        ("deploy/base", Some("operators"), "operators"),
        ("deploy/namespace-only", Some("shop"), "shop"),
        ("deploy/namespace-only", None, "default"),
    ] {
        let user = json!({"namespace": namespace, "resources": [base], "components": ["deploy/components/admission"]});
        let objects = render_kustomization(&overlay(user));
        for (kind, name, field) in [
            ("Deployment", "ondelete", "/metadata/namespace"),
            ("Service", "ondelete-admission", "/metadata/namespace"),
            ("Secret", "ondelete-admission-tls", "/metadata/namespace"),
            ("ClusterRoleBinding", "ondelete-admission", "/subjects/0/namespace"),
            (WEBHOOK, "ondelete", "/webhooks/0/clientConfig/service/namespace"),
        ] {
            assert_eq!(named(&objects, kind, name).text(field), home, "{base}: {kind}");
        }
    }
}

#[test]
fn the_chart_has_no_webhook_unless_asked() {
    let plain = render_chart("crd.install=false").unwrap();
    assert!(!json!(plain).to_string().contains("admission"));
    assert_eq!(render_chart("crd.install=false,admission.certManager.enabled=true").unwrap(), plain);
}

#[test]
fn the_chart_names_and_narrows_the_webhook() {
    let admission = "admission.enabled=true,admission.configurationName=team,admission.evictionFailurePolicy=Fail";
    let objects = render_chart(&format!("crd.install=false,{admission},watchNamespaces={{shop,billing}}")).unwrap();
    let entry = &named(&objects, WEBHOOK, "team")["webhooks"][0];
    let watched = json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": ["shop", "billing"]});
    assert_eq!(entry["namespaceSelector"], json!({"matchExpressions": [watched]}));
    assert_eq!(entry["failurePolicy"], "Fail");
    assert_eq!(named(&objects, "ClusterRole", "ondelete-admission")["rules"][0]["resourceNames"], json!(["team"]));
    assert!(has_flag(named(&objects, "Deployment", "ondelete"), "--admission-configuration=team"));
}

#[test]
fn with_cert_manager_the_pods_mount_the_certificate_and_may_touch_no_secret() {
    let values = "crd.install=false,admission.enabled=true,admission.certManager.enabled=true";
    let objects = render_chart(values).unwrap();
    assert!(
        objects.iter().all(|object| object["kind"] != "Secret" && !object["rules"].to_string().contains("secrets"))
    );

    let serving = named(&objects, "Certificate", "ondelete-admission-serving");
    assert_eq!(serving["spec"]["dnsNames"], json!(["ondelete-admission.ondelete-system.svc"]));
    let annotations = &named(&objects, WEBHOOK, "ondelete")["metadata"]["annotations"];
    assert_eq!(annotations["cert-manager.io/inject-ca-from"], "ondelete-system/ondelete-admission-serving");
    let deployment = named(&objects, "Deployment", "ondelete");
    let pod = &deployment["spec"]["template"]["spec"];
    assert_eq!(pod.text("/volumes/0/secret/secretName"), serving.text("/spec/secretName"));
    let folder = pod.text("/containers/0/volumeMounts/0/mountPath");
    assert!(has_flag(deployment, &format!("--admission-cert-dir={folder}")));

    let issuer = named(&objects, "Issuer", serving.text("/spec/issuerRef/name"));
    let authority = named(&objects, "Certificate", "ondelete-admission-ca");
    assert_eq!(issuer.text("/spec/ca/secretName"), authority.text("/spec/secretName"));
    assert!(named(&objects, "Issuer", authority.text("/spec/issuerRef/name"))["spec"]["selfSigned"].is_object());

    let own = render_chart(&format!("{values},admission.certManager.issuerRef.name=internal")).unwrap();
    assert_eq!(named(&own, "Certificate", "ondelete-admission-serving").text("/spec/issuerRef/name"), "internal");
    assert_eq!(own.iter().filter(|object| object["apiVersion"] == "cert-manager.io/v1").count(), 1);
}

#[test]
fn the_chart_has_the_crds_and_version_of_the_binary() {
    let objects = render_chart("image.repository=example/ondelete").unwrap();
    let of_kind = |kind: Kind| objects.iter().find(|object| object["kind"] == kind.1).unwrap();
    // Helm writes 0.0 as 0.
    let crds = from_yaml(&run_blocking(Command::new(binary()).arg("crd")).unwrap().replace(".0\n", "\n"));
    let charted = objects.iter().filter(|object| object["kind"] == CRD.1).map(|crd| &crd["spec"]);
    assert_eq!((crds.len(), charted.eq(crds.iter().map(|crd| &crd["spec"]))), (3, true));

    let version = run_blocking(Command::new(binary()).arg("--version")).unwrap();
    let image = of_kind(DEPLOYMENT).text("/spec/template/spec/containers/0/image");
    assert_eq!(image, format!("example/{}", version.trim().replace(' ', ":")));
}

#[test]
fn the_chart_refuses_bad_values_by_name() {
    for (values, named) in [
        ("watchNamespace={a}", "watchNamespace"),
        ("watchNamespaces=a", "watchNamespaces"),
        ("watchNamespaces={a,a}", "watchNamespaces"),
        ("watchNamespaces[0]=", "watchNamespaces"),
        ("replicas=two", "replicas"),
        ("log.level=loud", "level"),
        ("image.repository=", "repository"),
        ("admission.enable=true", "enable"),
        ("admission.evictionFailurePolicy=fail", "evictionFailurePolicy"),
        ("admission.configurationName=", "configurationName"),
        ("admission.certManager.issuerRef.kind=Issuer", "issuerRef"),
    ] {
        let error = render_chart(values).expect_err(values).to_string();
        assert!(error.contains("schema") && error.contains(named), "{values}: {error}");
    }
}

#[test]
fn the_workflows_pass_actionlint() {
    let version = "1.7.12";
    let (system, processor) = tools::platform();
    let stem = format!("https://github.com/rhysd/actionlint/releases/download/v{version}/actionlint_{version}");
    let actionlint = tools::Tool {
        program: "actionlint",
        package: "actionlint",
        version: version.into(),
        probe: &["--version"],
        proof: version.into(),
        release: Some(tools::Release {
            url: format!("{stem}_{system}_{processor}.tar.gz"),
            sums: format!("{stem}_checksums.txt"),
            member: Some("actionlint".into()),
        }),
    };
    let workflows = fs::read_dir(repository(".github/workflows")).unwrap().map(|file| file.unwrap().path());
    let output = actionlint.command().args(workflows).current_dir(repository("")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}

async fn restrict(t: &Scenario, namespace: &str) {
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
async fn start_container(t: &Scenario, pod: &Value) -> (std::sync::Arc<Process>, String) {
    let container = &pod["spec"]["containers"][0];
    let identity = t.existing_identity(pod.namespace(), pod.text("/spec/serviceAccountName")).await;
    let kubeconfig = t.plane.kubeconfig(&t.plane.url(), &identity.token, pod.namespace());
    let address = format!("127.0.0.1:{}", plane::free_port());
    let declared = format!("127.0.0.1:{}", container.number("/ports/0/containerPort"));
    let mut arguments: Vec<String> = serde_json::from_value(container["args"].clone()).unwrap();
    let mut command = command(binary(), &kubeconfig, &[]);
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
    (process, pod.name().to_owned())
}

/// Runs both pods of the Deployment in `home`, and has each in turn lead a rollout of the new set `name`.
async fn roll_with_installed_operator(t: &Scenario, home: &str, deployment: &str, name: &str) {
    assert_restricted(t, home).await;
    let home = t.within(home);
    let mut replicas = Vec::new();
    let pods = eventually("two pods to be admitted", async || {
        let mut pods = home.list(POD).await;
        pods.retain(|pod| pod.name().starts_with(deployment) && !pod.is_terminating());
        (pods.len() == 2).then_some(pods)
    });
    for pod in pods.await {
        replicas.push(start_container(t, &pod).await);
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

/// Asks as `user`, with the arguments of `kubectl auth can-i`.
async fn may(t: &Scenario, user: &str, question: &str) -> bool {
    let arguments: Vec<&str> = ["auth", "can-i", "--as", user].into_iter().chain(question.split(' ')).collect();
    let answer = t.kubectl(&arguments).await;
    assert!(["yes", "no"].iter().any(|word| answer.stdout.starts_with(word)), "{answer:?}");
    answer.code == Some(0)
}

async fn assert_uninstalled_without_harm(t: &Scenario, home: &str, deployment: &str, name: &str) {
    assert_eq!(t.within(home).try_get(DEPLOYMENT, deployment).await.unwrap_err().code, 404);
    let namespace = t.get(Kind("v1", "Namespace"), &t.namespace).await;
    for kept in [namespace, t.get(CRD, CRD_NAME).await, t.get(POLICY, name).await, t.get(SET, name).await] {
        assert!(!kept.is_terminating(), "{} {}", kept["kind"], kept.name());
    }
    assert_eq!(t.get(SET, name).await.number("/status/readyReplicas"), 2);
}

/// An operator with only Roles finds out by a refused watch that limits are out of its reach.
async fn assert_nothing_was_forbidden(t: &Scenario) {
    let mut forbidden: Vec<_> = t.requests().await.into_iter().filter(|request| request.code == Some(403)).collect();
    forbidden.retain(|request| {
        t.is_private() || (request.verb.as_str(), request.resource.as_str()) != ("watch", "rolloutlimits")
    });
    assert!(forbidden.is_empty(), "{forbidden:#?}");
}

#[test]
fn the_namespace_only_overlay_rolls_a_set_in_its_own_namespace() {
    scenario(async |t| {
        restrict(t, &t.namespace).await;
        let overlay = overlay(json!({"namespace": t.namespace, "resources": ["deploy/namespace-only"]}));
        t.kubectl(&["apply", "-k", &overlay]).await.success();
        roll_with_installed_operator(t, &t.namespace, "ondelete", "db").await;
        assert_nothing_was_forbidden(t).await;

        let account = format!("system:serviceaccount:{}:ondelete", t.namespace);
        assert!(!may(t, &account, "list pods --all-namespaces").await);
        assert!(!may(t, &account, "update leases/another").await);
        t.kubectl(&["delete", "-k", &overlay]).await.success();
        assert_uninstalled_without_harm(t, &t.namespace, "ondelete", "db").await;
    });
}

#[test]
fn the_chart_rolls_a_set_with_roles_in_the_listed_namespaces() {
    scenario(async |t| {
        let home = format!("{}-home", t.namespace);
        let other = format!("{}-other", t.namespace);
        restrict(t, &home).await;
        restrict(t, &other).await;
        let values = format!("crd.install=false,watchNamespaces={{{},{other}}}", t.namespace);
        let install = ["install", "team", &path("deploy/chart"), "-n", &home, "--set", &values];
        run(&helm(&t.kubeconfig, &install)).await.success();
        roll_with_installed_operator(t, &home, "team-ondelete", "db").await;
        assert_nothing_was_forbidden(t).await;

        let account = format!("system:serviceaccount:{home}:team-ondelete");
        assert!(may(t, &account, &format!("delete pods -n {other}")).await);
        assert!(!may(t, &account, &format!("delete pods -n {home}")).await);
        assert!(!may(t, &account, "create leases").await);
        run(&helm(&t.kubeconfig, &["uninstall", "team", "-n", &home])).await.success();
        assert_uninstalled_without_harm(t, &home, "team-ondelete", "db").await;
    });
}

#[test]
fn helm_and_kustomize_install_upgrade_and_uninstall_for_a_whole_cluster() {
    scenario_on(Cluster::PrivateWithoutCrd, async |t| {
        let helm = async |arguments: &[&str]| {
            run(&helm(&t.kubeconfig, &[arguments, &["-n", "operators"]].concat())).await.success()
        };
        // An earlier release, whose CRD has another short name.
        let earlier = format!("{}/deploy/chart", overlay(json!({})));
        let crd = format!("{earlier}/files/rolloutpolicies.yaml");
        fs::write(&crd, fs::read_to_string(&crd).unwrap().replace("- rop\n", "- old\n")).unwrap();
        let short_name = async || t.get(CRD, CRD_NAME).await.text("/spec/names/shortNames/0").to_owned();

        restrict(t, "operators").await;
        helm(&["install", "ondelete", &earlier]).await;
        assert_eq!(short_name().await, "old");
        helm(&["upgrade", "ondelete", &path("deploy/chart"), "--wait"]).await;
        assert_eq!(short_name().await, "rop");
        roll_with_installed_operator(t, "operators", "ondelete", "db").await;
        helm(&["uninstall", "ondelete"]).await;
        assert_uninstalled_without_harm(t, "operators", "ondelete", "db").await;

        t.kubectl(&["apply", "--server-side", "-k", &path("crds")]).await.success();
        t.kubectl(&["apply", "-k", &path("deploy/base")]).await.success();
        roll_with_installed_operator(t, "ondelete-system", "ondelete", "cache").await;
        assert_nothing_was_forbidden(t).await;

        for role in ["view", "edit", "admin"] {
            t.kubectl(&["create", "rolebinding", role, "--clusterrole", role, "--user", role]).await.success();
            let question = if role == "view" { "list rolloutpolicies" } else { "create rolloutpolicies" };
            until(&format!("{role} to {question}"), async || may(t, role, question).await).await;
        }
        assert!(may(t, "admin", "list rolloutpolicies").await);
        assert!(!may(t, "admin", "create rolloutlimits").await);
        assert!(!may(t, "view", "create rolloutpolicies").await);
        assert!(!may(t, "admin", "update rolloutpolicies --subresource=status").await);
        for question in ["get secrets", "create pods --subresource=exec", "patch statefulsets", "create leases"] {
            assert!(!may(t, "system:serviceaccount:ondelete-system:ondelete", question).await, "{question}");
        }

        t.kubectl(&["delete", "--wait=false", "-k", &path("deploy/base")]).await.success();
        assert_uninstalled_without_harm(t, "ondelete-system", "ondelete", "cache").await;
    });
}
