//! The objects that the chart and kustomize render.

use super::*;

const WEBHOOK: &str = "ValidatingWebhookConfiguration";
const MONITORING: &str =
    "monitoring.serviceMonitor.enabled=true,monitoring.alerts.enabled=true,monitoring.dashboard.enabled=true";

fn render_chart(values: &str) -> anyhow::Result<Vec<Value>> {
    let arguments = ["template", "ondelete", &path("deploy/chart"), "-n", "ondelete-system", "--set", values];
    Ok(from_yaml(&run_blocking(&helm(&scratch("helm").join("no-cluster"), &arguments))?))
}

fn render_kustomization(folder: &str) -> Vec<Value> {
    from_yaml(&run_blocking(tools::kubectl().command().args(["kustomize", folder])).unwrap())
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
            "verbs": ["get", "list", "watch", "patch"],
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
