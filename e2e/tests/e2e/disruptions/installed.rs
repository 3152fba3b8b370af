//! The webhook as the chart installs it, with the chart's own account. A Service of the type ExternalName leads the API
//! server to loopback.

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use ondelete_e2e::process::{run, scratch};
use ondelete_e2e::product::command;

use super::*;

fn helm(t: &Scenario, arguments: &[&str]) -> Command {
    command(&tools::helm().path(), &t.kubeconfig, arguments)
}

async fn install(t: &Scenario, service: &Service) -> Identity {
    let chart = repository("deploy/chart").display().to_string();
    let values = "crd.install=false,admission.enabled=true";
    run(&helm(t, &["install", "ondelete", &chart, "--set", values])).await.success();
    let on_loopback = json!({"type": "ExternalName", "externalName": "localhost", "clusterIP": null, "clusterIPs": null, "ipFamilies": null, "ipFamilyPolicy": null});
    t.patch(Kind("v1", "Service"), "ondelete-admission", json!({"spec": on_loopback})).await;
    let entry = json!({"name": "evictions.ondelete.dev", "clientConfig": {"service": {"port": service.port}}});
    t.patch_strategically(CONFIGURATION, "ondelete", json!({"webhooks": [entry]})).await;
    t.existing_identity(&t.namespace, "ondelete").await
}

#[test]
fn the_charts_rights_are_enough_and_uninstalling_leaves_nothing_that_blocks_a_delete() {
    scenario_on(Cluster::Private, async |t| {
        let service = Service::start().await;
        let identity = install(t, &service).await;
        let replica =
            t.launch_replica(&identity.kubeconfig, &["--admission-service=ondelete-admission", "--leader-elect"]).await;
        service.route_to(&[&replica]);
        let (db, _) =
            led_by(t, "db-0", 3, merged(covering_scale_downs(), json!({"covers": ["Drains", "ScaleDowns"]}))).await;
        t.wait_until_deletes_reach(&replica, "db-0").await;
        drain(t, "db-0").await;
        assert_eq!(db.pods_asked("hand-over"), ["db-0"]);

        db.answer("green", Answer::Status(503));
        t.scale("db", 2).await;
        t.wait_for_message("db", "ScalingDown", "gate green holds back db-2").await;
        run(&helm(t, &["uninstall", "ondelete"])).await.success();
        assert!(t.list(CONFIGURATION).await.is_empty());
        // The controller's back-off has grown meanwhile, and any change of the set cuts it short.
        t.scale("db", 1).await;
        t.wait_for_pods("db").await;
    });
}

#[test]
fn a_certificate_that_another_keeps_is_read_again_with_no_restart() {
    scenario_on(Cluster::Private, async |t| {
        let service = Service::start().await;
        let identity = install(t, &service).await;
        let folder = scratch("certificate");
        let renew = async || {
            let signed =
                rcgen::generate_simple_self_signed([format!("ondelete-admission.{}.svc", t.namespace)]).unwrap();
            std::fs::write(folder.join("tls.key"), signed.signing_key.serialize_pem()).unwrap();
            std::fs::write(folder.join("tls.crt"), signed.cert.pem()).unwrap();
            let entry = json!({"name": "evictions.ondelete.dev", "clientConfig": {"caBundle": BASE64_STANDARD.encode(signed.cert.pem())}});
            t.patch_strategically(CONFIGURATION, "ondelete", json!({"webhooks": [entry]})).await;
        };
        renew().await;
        let flags = ["--admission-service=ondelete-admission", "--admission-cert-dir", folder.to_str().unwrap()];
        let replica = t.launch_replica(&identity.kubeconfig, &flags).await;
        service.route_to(&[&replica]);
        t.wait_until_reached().await;

        renew().await;
        until("the new certificate", async || replica.operator.logs().matches("serves a new certificate").count() == 2)
            .await;
        service.route_to(&[&replica]);
        t.wait_until_reached().await;
        assert!(t.requests().await.iter().all(|request| request.resource != "secrets"));
    });
}

#[test]
fn with_the_charts_rights_it_watches_its_configuration_and_secret_and_mends_both() {
    scenario_on(Cluster::Private, async |t| {
        let service = Service::start().await;
        let identity = install(t, &service).await;
        let replica = t.launch_replica(&identity.kubeconfig, &["--admission-service=ondelete-admission"]).await;
        service.route_to(&[&replica]);
        t.wait_until_reached().await;

        let entry = json!({"name": "evictions.ondelete.dev", "clientConfig": {"caBundle": null}});
        t.patch_strategically(CONFIGURATION, "ondelete", json!({"webhooks": [entry]})).await;
        let is_trusted = |stored: &Value| stored["webhooks"][0]["clientConfig"]["caBundle"].is_string();
        t.wait_for(CONFIGURATION, "ondelete", "mended", is_trusted).await;
        let secret = Kind("v1", "Secret");
        t.patch(secret, "ondelete-admission-tls", json!({"data": null})).await;
        t.wait_for(secret, "ondelete-admission-tls", "filled", |stored| stored["data"]["tls.crt"].is_string()).await;

        let requests = t.requests().await;
        for resource in ["secrets", "validatingwebhookconfigurations"] {
            let mut watches = requests.iter().filter(|request| request.verb == "watch" && request.resource == resource);
            assert!(watches.any(|watch| watch.succeeded() && !watch.ended), "{resource}");
        }
    });
}
