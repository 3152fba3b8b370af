//! A real etcd, API server and controller manager, on loopback.

use std::fs;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::api::Api;
use crate::process::{Process, scratch};
use crate::tools;
use crate::wait::{PATIENCE, within};

const CONTROLLERS: &str = "statefulset,daemonset,deployment,replicaset,disruption,garbagecollector,namespace,job,\
                           resourcequota,clusterrole-aggregation";

pub struct Plane {
    pub port: u16,
    /// The API server's self-signed certificate, and its key.
    pub certificate: rcgen::CertifiedKey<rcgen::KeyPair>,
    admin_token: String,
    controller_token: String,
    folder: PathBuf,
    etcd_url: String,
    api_server_command: Command,
    api_server: Mutex<(Process, Timestamp)>,
    controller_manager: Option<Process>,
    etcd: Process,
}

impl Plane {
    /// Starts a control plane that does not have the CRD yet.
    pub async fn start() -> Self {
        let mut etcd = tools::etcd().command();
        let mut api_server = tools::api_server().command();
        let mut controller_manager = tools::controller_manager().command();
        let folder = scratch("plane");
        let file = |name: &str, content: &str| {
            fs::write(folder.join(name), content).expect("the file is written");
            folder.join(name).display().to_string()
        };

        let [clients, peers] = [free_port(), free_port()].map(|port| format!("http://127.0.0.1:{port}"));
        etcd.current_dir(&folder).args(["--unsafe-no-fsync", "--data-dir=etcd", "--name=local"]).args([
            format!("--listen-client-urls={clients}"),
            format!("--advertise-client-urls={clients}"),
            format!("--listen-peer-urls={peers}"),
            format!("--initial-advertise-peer-urls={peers}"),
            format!("--initial-cluster=local={peers}"),
        ]);
        // The lone member elects itself sooner.
        etcd.args(["--heartbeat-interval=20", "--election-timeout=200"]);
        // The benchmark's largest fleet needs more than the default of 2 GiB.
        etcd.arg("--quota-backend-bytes=8589934592");
        if cfg!(target_arch = "aarch64") {
            etcd.env("ETCD_UNSUPPORTED_ARCH", "arm64");
        }
        let etcd = Process::spawn(&etcd);

        let certificate = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).expect("a certificate");
        let signer = rcgen::KeyPair::generate().expect("a key");
        let port = free_port();
        let [admin_token, controller_token] =
            std::array::from_fn(|_| format!("{:032x}", u128::from_le_bytes(random())));
        // The webhook knows the controller by this name.
        let tokens = format!(
            "{admin_token},admin,admin,system:masters\n\
             {controller_token},system:kube-controller-manager,controller,system:masters\n"
        );
        api_server.args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--authorization-mode=RBAC",
            "--disable-admission-plugins=ServiceAccount",
            "--service-account-issuer=https://localhost",
            "--audit-log-maxsize=100000",
            // The stand-in kubelet speaks WebSocket and no SPDY.
            "--feature-gates=TranslateStreamCloseWebsocketRequests=false",
        ]);
        api_server.args([
            format!("--etcd-servers={clients}"),
            format!("--secure-port={port}"),
            format!("--tls-cert-file={}", file("tls.crt", &certificate.cert.pem())),
            format!("--tls-private-key-file={}", file("tls.key", &certificate.signing_key.serialize_pem())),
            format!("--token-auth-file={}", file("tokens", &tokens)),
            format!("--service-account-key-file={}", file("signer.pub", &signer.public_key_pem())),
            format!("--service-account-signing-key-file={}", file("signer.key", &signer.serialize_pem())),
            format!("--audit-policy-file={}", file("audit-policy.json", &audit_policy().to_string())),
            format!("--audit-log-path={}", file("audit.log", "")),
        ]);
        let mut plane = Self {
            port,
            certificate,
            admin_token,
            controller_token,
            folder,
            etcd_url: clients,
            api_server: Mutex::new((Process::spawn(&api_server), Timestamp::now())),
            api_server_command: api_server,
            controller_manager: None,
            etcd,
        };
        plane.wait_until_ready(PATIENCE).await;

        controller_manager.arg("--kubeconfig").arg(plane.kubeconfig(&plane.url(), &plane.controller_token, "default"));
        controller_manager.args([
            "--secure-port=0",
            "--leader-elect=false",
            "--kube-api-qps=500",
            "--kube-api-burst=500",
        ]);
        plane.controller_manager = Some(Process::spawn(controller_manager.arg(format!("--controllers={CONTROLLERS}"))));
        plane
    }

    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    /// A client of etcd's JSON gateway.
    pub fn etcd(&self) -> Api {
        let config = kube::Config::new(self.etcd_url.parse().expect("a valid URL"));
        Api { client: config.try_into().expect("a client"), namespace: String::new() }
    }

    pub fn admin(&self, namespace: &str) -> Api {
        self.api(&self.admin_token, namespace)
    }

    /// A client with the controller manager's name and rights.
    pub fn controller(&self, namespace: &str) -> Api {
        self.api(&self.controller_token, namespace)
    }

    pub fn api(&self, token: &str, namespace: &str) -> Api {
        let mut config = kube::Config::new(self.url().parse().expect("a valid URL"));
        config.root_cert = Some(vec![self.certificate.cert.der().to_vec()]);
        config.auth_info.token = Some(token.to_owned().into());
        config.default_retry = false;
        Api { client: config.try_into().expect("a client"), namespace: namespace.into() }
    }

    pub fn admin_kubeconfig(&self, namespace: &str) -> PathBuf {
        self.kubeconfig(&self.url(), &self.admin_token, namespace)
    }

    /// Writes a kubeconfig. `server` is [`Self::url`], or a proxy in front of it.
    pub fn kubeconfig(&self, server: &str, token: &str, namespace: &str) -> PathBuf {
        let authority = BASE64_STANDARD.encode(self.certificate.cert.pem());
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "local",
            "clusters": [{"name": "local", "cluster": {"server": server, "certificate-authority-data": authority}}],
            "users": [{"name": "local", "user": {"token": token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "local", "namespace": namespace}}],
        });
        let path = scratch("client").join("kubeconfig");
        fs::write(&path, config.to_string()).expect("the kubeconfig is written");
        path
    }

    pub fn audit_log(&self) -> PathBuf {
        self.folder.join("audit.log")
    }

    pub fn controller_manager(&self) -> &Process {
        self.controller_manager.as_ref().expect("started with the plane")
    }

    pub fn stop_api_server(&self) {
        self.api_server.lock().unwrap().0.kill();
    }

    /// Kills the API server, if it runs, and starts it again on the same port.
    pub async fn restart_api_server(&self) {
        self.restart_api_server_within(PATIENCE).await;
    }

    /// The same for a cluster so large that its API server takes longer to start.
    pub async fn restart_api_server_within(&self, patience: Duration) {
        self.stop_api_server();
        *self.api_server.lock().unwrap() = (Process::spawn(&self.api_server_command), Timestamp::now());
        self.wait_until_ready(patience).await;
    }

    /// Restarts the API server so that it turns a WebSocket into SPDY, as it does by default from 1.30 on. The stand-in
    /// kubelet can run no command then.
    pub async fn translate_exec_streams(&self) {
        let mut command = Command::new(self.api_server_command.get_program());
        command.args(self.api_server_command.get_args());
        command.arg("--feature-gates=TranslateStreamCloseWebsocketRequests=true");
        self.stop_api_server();
        *self.api_server.lock().unwrap() = (Process::spawn(&command), Timestamp::now());
        self.wait_until_ready(PATIENCE).await;
    }

    /// None while it is stopped.
    pub fn api_server_started_at(&self) -> Option<Timestamp> {
        let server = self.api_server.lock().unwrap();
        server.0.is_running().then_some(server.1)
    }

    async fn wait_until_ready(&self, patience: Duration) {
        let api = self.admin("");
        within(patience, "the API server to be ready", async || {
            assert!(self.etcd.is_running(), "etcd ended:\n{}", self.etcd.stderr());
            let running = self.api_server_started_at().is_some();
            assert!(running, "the API server ended:\n{}", self.api_server.lock().unwrap().0.stderr());
            api.try_request("GET", "/readyz", &Value::Null).await.ok()
        })
        .await;
    }
}

impl Drop for Plane {
    fn drop(&mut self) {
        self.stop_api_server();
        self.etcd.kill();
        let _ = fs::remove_dir_all(&self.folder);
    }
}

/// Only ondelete runs as a ServiceAccount here, so the log holds its requests and no others.
fn audit_policy() -> Value {
    let product = ["system:serviceaccounts"];
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitManagedFields": true,
        "rules": [
            {"level": "Metadata", "userGroups": product, "verbs": ["get", "list", "watch"]},
            {"level": "RequestResponse", "userGroups": product},
            {"level": "None"},
        ],
    })
}

/// A free loopback port below those that the system hands out, so that no outgoing connection takes it meanwhile.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| u16::from_le_bytes(random()).into());
    std::iter::repeat_with(|| 12_000 + NEXT.fetch_add(1, Ordering::Relaxed) % 20_000)
        .take(20_000)
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .expect("a free port")
}

pub(crate) fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    ring::rand::SecureRandom::fill(&ring::rand::SystemRandom::new(), &mut bytes).expect("random bytes");
    bytes
}
