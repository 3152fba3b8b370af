//! Operators that serve the admission webhook, behind a stand-in for their Service.

use std::path::Path;
use std::sync::Arc;

use http_body_util::BodyExt;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::api::{Answer, Kind};
use crate::identity::{component_rules, shipped_rules};
use crate::plane::free_port;
use crate::watch::Task;
use crate::{Api, Identity, Object, Operator, POD, SET, Scenario, Scope, until};

pub const CONFIGURATION: Kind = Kind("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");

/// One operator process, and the port of its webhook.
#[derive(Clone)]
pub struct Replica {
    pub operator: Operator,
    pub port: u16,
}

impl Replica {
    /// Sends a request until this replica has admitted one more for that entry of its configuration.
    async fn wait_until_it_answers(&self, entry: &str, send: impl AsyncFn()) {
        let labels = [("entry", entry), ("result", "admitted")];
        let count = async || self.operator.metric("ondelete_admission_requests_total", &labels).await;
        let before = count().await;
        until(&format!("{entry} to reach the webhook"), async || {
            send().await;
            count().await > before
        })
        .await;
    }
}

/// The address that the API server calls. Each connection goes to the next replica that takes it.
pub struct Service {
    pub port: u16,
    replicas: watch::Sender<Vec<u16>>,
    _forwarder: Task,
}

impl Service {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let port = listener.local_addr().expect("its address").port();
        let replicas = watch::Sender::new(Vec::new());
        Self { port, _forwarder: Task::spawn(forward(listener, replicas.subscribe())), replicas }
    }

    /// It also ends the connections that are open.
    pub fn route_to(&self, replicas: &[&Replica]) {
        self.replicas.send_replace(replicas.iter().map(|replica| replica.port).collect());
    }

    /// The flags of an operator outside a cluster. Its configuration is named after the scenario's namespace.
    pub fn flags(&self, t: &Scenario) -> Vec<String> {
        vec![
            format!("--admission-url=https://127.0.0.1:{}", self.port),
            format!("--admission-configuration={}", t.namespace),
            format!("--watch-namespace={}", t.namespace),
        ]
    }

    /// Starts an operator with those flags and these. It gets no request until it is routed to.
    pub async fn replica(&self, t: &Scenario, kubeconfig: &Path, arguments: &[&str]) -> Replica {
        let flags = self.flags(t);
        let flags: Vec<&str> = flags.iter().map(String::as_str).collect();
        t.launch_replica(kubeconfig, &[&flags, arguments].concat()).await
    }
}

async fn forward(listener: TcpListener, mut replicas: watch::Receiver<Vec<u16>>) {
    let mut connections = JoinSet::new();
    for turn in 0_usize.. {
        tokio::select! {
            biased;
            Ok(()) = replicas.changed() => connections.shutdown().await,
            Ok((client, _)) = listener.accept() => {
                let mut ports = replicas.borrow().clone();
                let first = turn.checked_rem(ports.len()).unwrap_or_default();
                ports.rotate_left(first);
                connections.spawn(pass_on(client, ports));
            }
        }
    }
}

async fn pass_on(mut client: TcpStream, ports: Vec<u16>) -> std::io::Result<()> {
    for port in ports {
        if let Ok(mut replica) = TcpStream::connect(("127.0.0.1", port)).await {
            client.set_nodelay(true)?;
            replica.set_nodelay(true)?;
            return tokio::io::copy_bidirectional(&mut client, &mut replica).await.map(drop);
        }
    }
    Ok(())
}

/// The rights across the cluster of an operator that applies its own configuration, and reads the nodes.
pub fn cluster_rules() -> Vec<Value> {
    let configurations = json!({
        "apiGroups": ["admissionregistration.k8s.io"],
        "resources": ["validatingwebhookconfigurations"],
        "verbs": ["get", "list", "watch", "create", "patch"],
    });
    vec![configurations, json!({"apiGroups": [""], "resources": ["nodes"], "verbs": ["list", "watch"]})]
}

impl Scenario {
    /// An account with the rights for all steps, and for a webhook outside a cluster.
    pub async fn webhook_identity(&self, name: &str) -> Identity {
        let identity = self.identity(name, &namespace_rules()).await;
        self.grant(&identity, Scope::Cluster, &cluster_rules()).await;
        identity
    }

    /// Starts an operator whose webhook listens on a free port, and waits until it has a certificate.
    pub async fn launch_replica(&self, kubeconfig: &Path, arguments: &[&str]) -> Replica {
        let port = free_port();
        let listen = format!("--admission-listen=127.0.0.1:{port}");
        let operator = self.launch(kubeconfig, &[&[listen.as_str()], arguments].concat()).await;
        operator.wait_until_ready().await;
        operator.wait_for_log("serves a new certificate").await;
        Replica { operator, port }
    }

    /// One operator, whose webhook the API server reaches.
    pub async fn operator_with_webhook(&self, arguments: &[&str]) -> (Service, Replica) {
        let service = Service::start().await;
        let identity = self.webhook_identity("operator").await;
        let replica = service.replica(self, &identity.kubeconfig, &[&["--allow-exec"], arguments].concat()).await;
        service.route_to(&[&replica]);
        self.wait_until_reached().await;
        (service, replica)
    }

    /// Waits until the controller's delete of this pod would meet this replica.
    pub async fn wait_until_deletes_reach(&self, replica: &Replica, pod: &str) {
        let controller = self.plane.controller(&self.namespace);
        let dry_run = json!({"dryRun": ["All"]});
        let delete = async || _ = controller.try_request("DELETE", &self.path(POD, pod), &dry_run).await;
        replica.wait_until_it_answers("deletes", delete).await;
    }

    /// Waits until an eviction would meet this replica. Until then, a connection to another may be cut in mid-request,
    /// and the API server would let that eviction pass.
    pub async fn wait_until_evictions_reach(&self, replica: &Replica, pod: &str) {
        let path = self.path(POD, &format!("{pod}/eviction?dryRun=All"));
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
        replica.wait_until_it_answers("evictions", async || _ = self.try_request("POST", &path, &eviction).await).await;
    }

    /// A connection straight to a port, which trusts what the API server does.
    pub async fn connect_to_webhook(&self, port: u16) -> TlsStream<TcpStream> {
        let stored: ValidatingWebhookConfiguration =
            serde_json::from_value(self.get(CONFIGURATION, &self.namespace).await).expect("a configuration");
        let bundle =
            stored.webhooks.and_then(|mut entries| entries.remove(0).client_config.ca_bundle).expect("a bundle");
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(&bundle.0).flatten());
        #[allow(deprecated, reason = "it takes the one provider that is built in")]
        let config = rustls::ClientConfig::builder().with_root_certificates(roots).with_no_client_auth();
        let socket = TcpStream::connect(("127.0.0.1", port)).await.expect("the webhook listens");
        socket.set_nodelay(true).expect("a socket");
        let name = ServerName::try_from("127.0.0.1").expect("an address");
        TlsConnector::from(Arc::new(config)).connect(name, socket).await.expect("a trusted certificate")
    }
}

impl Api {
    /// One try, by name, as `kubectl drain` makes it.
    pub async fn try_evict(&self, pod: &str) -> Answer {
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
        self.try_request("POST", &self.path(POD, &format!("{pod}/eviction")), &eviction).await
    }

    pub async fn reaches_the_webhook(&self) -> bool {
        self.try_evict("ondelete_probe").await.is_err_and(|refusal| refusal.message.contains("is reached"))
    }

    /// Waits until an eviction in this namespace meets the webhook.
    pub async fn wait_until_reached(&self) {
        until("the webhook to be reached", async || self.reaches_the_webhook().await).await;
    }

    pub async fn scale(&self, set: &str, replicas: usize) {
        self.patch(SET, set, json!({"spec": {"replicas": replicas}})).await;
        self.wait_for(SET, set, "observed", Object::is_observed).await;
    }
}

/// Sends reviews straight to a webhook, as the API server would.
pub struct Reviewer(SendRequest<String>);

impl Reviewer {
    pub async fn over(stream: TlsStream<TcpStream>) -> Self {
        let (sender, connection) = handshake(TokioIo::new(stream)).await.expect("an HTTP connection");
        tokio::spawn(connection);
        Self(sender)
    }

    /// The status code, and the body of the answer.
    pub async fn post(&mut self, path: &str, body: String) -> (u16, String) {
        let request = http::Request::post(path).header("host", "127.0.0.1").body(body).expect("a valid request");
        self.0.ready().await.expect("an open connection");
        let response = self.0.send_request(request).await.expect("an answer");
        let code = response.status().as_u16();
        let body = response.collect().await.expect("a whole answer").to_bytes();
        (code, String::from_utf8_lossy(&body).into_owned())
    }

    /// Whether an eviction of this pod is admitted.
    pub async fn admits(&mut self, namespace: &str, pod: &str) -> bool {
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
        let request =
            json!({"uid": "1", "namespace": namespace, "name": pod, "operation": "CREATE", "object": eviction});
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
        let answer: Value = self.post("/evictions", review.to_string()).await.1.parse().expect("a review");
        answer["response"]["allowed"] == true
    }
}

/// What an operator with the webhook needs in its namespace, with the right to run commands.
pub fn namespace_rules() -> Vec<Value> {
    let secrets =
        json!({"apiGroups": [""], "resources": ["secrets"], "verbs": ["get", "list", "watch", "create", "patch"]});
    let leases = json!({"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["create"]});
    [shipped_rules(), component_rules("exec"), vec![secrets, leases]].concat()
}
