//! Three real members as a StatefulSet, and the rollout that each recipe has to get right.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use http_body_util::BodyExt;
use hyper_util::rt::TokioIo;
use ondelete_e2e::process::{run_blocking, scratch};
use ondelete_e2e::recipe::{Client, Witness, shipped};
use ondelete_e2e::tools::Tool;
use ondelete_e2e::wait::within;
use ondelete_e2e::*;
use tokio::net::TcpStream;

const NOBODY: u32 = 65534;

/// One cluster at a time: side by side, they would starve each other into elections.
pub fn alone(test: impl AsyncFnOnce(&Scenario)) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    // Built first, so that the compiler does not compete with the servers.
    product::binary();
    scenario(test);
}

pub async fn patiently(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    within(Duration::from_secs(400), what, async || holds().await.then_some(())).await;
}

pub fn from_conda(program: &'static str, version: &str) -> Tool {
    let proof = version.to_owned();
    let version = version.to_owned();
    Tool { program, package: program, version, probe: &["--version"], proof, release: None }
}

/// The servers refuse to run as root, and another user may not be able to enter root's cache.
pub fn readable_copy(folder: &Path) -> PathBuf {
    let copy = scratch("installed").join("root");
    let cp = |flags: &str| run_blocking(Command::new("cp").arg(flags).arg(folder).arg(&copy));
    cp("-alT").or_else(|_| cp("-aT")).expect("the folder is copied");
    copy
}

#[derive(Clone)]
pub struct Members {
    set: &'static str,
    pub addresses: [Ipv4Addr; 3],
    port: u16,
    pub token: Option<String>,
}

impl Members {
    /// `port` is the one that `ask` uses.
    pub fn new(t: &Scenario, set: &'static str, port: u16) -> Self {
        let addresses = [0, 1, 2].map(|ordinal| t.kubelet.fix_address(&format!("{set}-{ordinal}")));
        Self { set, addresses, port, token: None }
    }

    pub fn name(&self, ordinal: usize) -> String {
        format!("{}-{ordinal}", self.set)
    }

    /// Creates the set. Each pod runs `script`, and is Ready when `ready_path` answers well.
    pub async fn start(&self, t: &Scenario, image: Image, script: &str, ready_path: &str) {
        t.kubelet.install(self.set, image);
        let field = |name, path| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}});
        let container = json!({
            "name": self.set,
            "image": format!("{}:1", self.set),
            "command": ["nice", "sh", "-c", script.replace('$', "$$")],
            "env": [field("POD_NAME", "metadata.name"), field("POD_IP", "status.podIP")],
            "securityContext": {"runAsUser": NOBODY},
            "readinessProbe": {"httpGet": {"port": self.port, "path": ready_path}, "periodSeconds": 1, "timeoutSeconds": 10},
        });
        let pod = json!({"terminationGracePeriodSeconds": 120, "containers": [container]});
        t.apply(stateful_set(self.set, 3, json!({"podManagementPolicy": "Parallel", "template": {"spec": pod}}))).await;
    }

    /// Starts the operator with the shipped recipe, once all pods are Ready.
    pub async fn manage(&self, t: &Scenario, recipe: &str) {
        patiently("three Ready pods", async || t.get(SET, self.set).await.number("/status/readyReplicas") == 3).await;
        t.operator_with_actions().await;
        t.apply(shipped(recipe)).await;
        t.wait_until_done(self.set).await;
    }

    /// Changes the image while `client` writes, and checks how the rollout went.
    pub async fn roll_gracefully(&self, t: &Scenario, label: &str, client: impl Client) {
        let witness = Witness::start(client).await;
        let container = json!({"name": self.set, "image": format!("{}:2", self.set)});
        let revision = t.change_template(self.set, json!({"spec": {"containers": [container]}})).await;
        t.wait_until_rolled(self.set, &revision).await;
        let outcome = witness.finish().await;
        let removals = t.removals().await;
        println!("{label}: removed {}; {outcome}", removals.join(", "));
        outcome.assert_graceful(&removals);
        assert_ne!(outcome.leaders[0], self.name(0), "the first pod goes last under any policy");
    }

    /// The body of a 2xx answer; null if it is not JSON.
    pub async fn ask(&self, ordinal: usize, method: &str, path: &str, body: Value) -> Option<Value> {
        let address = format!("{}:{}", self.addresses[ordinal], self.port);
        let mut request = http::Request::builder().method(method).uri(path).header("host", &address);
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let request = request.header("content-type", "application/json").body(body).expect("a valid request");
        let exchange = async {
            let stream = TokioIo::new(TcpStream::connect(&address).await.ok()?);
            let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await.ok()?;
            tokio::spawn(connection);
            let response = sender.send_request(request).await.ok().filter(|response| response.status().is_success())?;
            Some(serde_json::from_slice(&response.collect().await.ok()?.to_bytes()).unwrap_or_default())
        };
        tokio::time::timeout(Duration::from_secs(60), exchange).await.ok()?
    }

    pub async fn get(&self, ordinal: usize, path: &str) -> Option<Value> {
        self.ask(ordinal, "GET", path, Value::Null).await
    }

    /// The one member that claims to lead, in its answer at `path`.
    pub async fn claimant(&self, path: &str, claims: impl Fn(&str, &Value) -> bool) -> Option<String> {
        let answers = futures::future::join_all((0..3).map(|ordinal| self.get(ordinal, path))).await;
        let named = answers.into_iter().enumerate().filter_map(|(ordinal, answer)| Some((self.name(ordinal), answer?)));
        let mut claimants = named.filter(|(name, answer)| claims(name, answer)).map(|(name, _)| name);
        claimants.next().filter(|_| claimants.next().is_none())
    }
}
