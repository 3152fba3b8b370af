//! Injects sidecars as a service mesh does: by an admission webhook, since a pod's containers are fixed once it exists.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use super::spec;
use crate::objects::Object;
use crate::watch::Task;
use crate::{POD, Scenario, merged, until};

/// Where an injected sidecar goes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Placement {
    /// Before the template's containers.
    First,
    /// After them.
    Last,
    /// Before the init containers, as a native sidecar.
    Native,
}

#[derive(Clone)]
struct Injection {
    placement: Placement,
    container: Value,
}

impl Scenario {
    /// From now on, each new pod of this namespace with the label `app: SET` is born with `container`.
    /// The set's template and its revision stay as they are, and so do the pods that exist.
    pub async fn inject_sidecar(&self, set: &str, placement: Placement, container: Value) {
        let name = container.text("/name").to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let url = format!("https://{}/", listener.local_addr().expect("its address"));
        let server = Injection { placement, container }.serve(listener, crate::proxy::tls(&self.plane));
        let number = {
            let mut injectors = self.kubelet.injectors.lock().unwrap();
            injectors.push(Task::spawn(server));
            injectors.len()
        };
        self.apply(json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            // The API server calls webhooks in the order of these names.
            "metadata": {"name": format!("{}-injector-{number:03}", self.namespace)},
            "webhooks": [{
                "name": "injector.e2e.invalid",
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "timeoutSeconds": 30,
                "clientConfig": {"url": url, "caBundle": BASE64_STANDARD.encode(self.plane.certificate.cert.pem())},
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.namespace}},
                "objectSelector": {"matchLabels": {"app": set}},
                "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
            }],
        }))
        .await;

        let dry_run = format!("{}?dryRun=All", self.collection(POD));
        let trial = json!({
            "metadata": {"name": "injector-trial", "labels": {"app": set}},
            "spec": {"containers": [{"name": "injector-trial", "image": "app:1"}]},
        });
        until("the injector to be called", async || {
            let pod = self.request("POST", &dry_run, &trial).await;
            spec::containers(&pod).iter().any(|(spec, _)| spec["name"] == name)
        })
        .await;
    }
}

impl Injection {
    async fn serve(self, listener: TcpListener, tls: TlsAcceptor) {
        let mut connections = JoinSet::new();
        while let Ok((socket, _)) = listener.accept().await {
            while connections.try_join_next().is_some() {}
            connections.spawn(self.clone().converse(socket, tls.clone()));
        }
    }

    async fn converse(self, socket: TcpStream, tls: TlsAcceptor) -> Result<()> {
        let stream = TokioIo::new(tls.accept(socket).await?);
        let service = service_fn(|request: Request<Incoming>| self.review(request));
        Ok(http1::Builder::new().serve_connection(stream, service).await?)
    }

    async fn review(&self, request: Request<Incoming>) -> Result<Response<Full<Bytes>>> {
        let review: Value = serde_json::from_slice(&request.into_body().collect().await?.to_bytes())?;
        let patch = self.patch(&review["request"]["object"]);
        let answer = json!({
            "apiVersion": "admission.k8s.io/v1",
            "kind": "AdmissionReview",
            "response": {
                "uid": review["request"]["uid"],
                "allowed": true,
                "patchType": "JSONPatch",
                "patch": BASE64_STANDARD.encode(patch.to_string()),
            },
        });
        Ok(Response::builder().header("content-type", "application/json").body(answer.to_string().into())?)
    }

    fn patch(&self, pod: &Value) -> Value {
        let add = |path: &str, value: &Value| json!([{"op": "add", "path": path, "value": value}]);
        match self.placement {
            Placement::First => add("/spec/containers/0", &self.container),
            Placement::Last => add("/spec/containers/-", &self.container),
            Placement::Native => {
                let mut all: Vec<Value> = pod.items("/spec/initContainers").to_vec();
                all.insert(0, merged(self.container.clone(), json!({"restartPolicy": "Always"})));
                add("/spec/initContainers", &all.into())
            }
        }
    }
}
