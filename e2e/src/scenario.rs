//! The frame of every end-to-end test: a namespace, a kubelet, and an audit that can't be skipped.

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, resume_unwind};
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use futures::FutureExt;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::audit::{Audit, Request};
use crate::{Api, Identity, Kubelet, Object, POD, POLICY, Plane, Process};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cluster {
    /// One control plane serves all such tests of a process.
    Shared,
    /// For a test that restarts servers or leaves its namespace. The kubelet and the audit cover all namespaces.
    Private,
    PrivateWithoutCrd,
    /// Has the CRD of the last release, until the test calls [`Plane::upgrade_crd`].
    PrivateWithReleasedCrd,
}

/// It is also the administrator's [`Api`] for its namespace.
pub struct Scenario {
    pub api: Api,
    pub kubelet: Kubelet,
    pub audit: Audit,
    /// The administrator's. Give ondelete that of an [`Identity`] instead, or it escapes the audit.
    pub kubeconfig: PathBuf,
    pub(crate) cli_identity: OnceCell<Identity>,
    processes: Mutex<Vec<Arc<Process>>>,
    cluster: Cluster,
    pub plane: Arc<Plane>,
}

/// Runs a test in a namespace of its own, and fails it if ondelete broke a safety rule.
pub fn scenario(test: impl AsyncFnOnce(&Scenario)) {
    scenario_on(Cluster::Shared, test);
}

pub fn scenario_on(cluster: Cluster, test: impl AsyncFnOnce(&Scenario)) {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().expect("a runtime");
    runtime.block_on(async {
        let scenario = Scenario::start(cluster).await;
        let outcome = AssertUnwindSafe(test(&scenario)).catch_unwind().await;
        let processes = scenario.processes.lock().unwrap().clone();
        processes.iter().for_each(|process| process.kill());
        let mut violations = scenario.audit.evidence().await.violations();
        if processes.iter().any(|process| process.stderr().contains("panicked at")) {
            violations.push("a process panicked".into());
        }
        if outcome.is_err() || !violations.is_empty() {
            scenario.print_state(&processes).await;
        }
        assert!(violations.is_empty(), "the safety audit failed:\n{}", violations.join("\n"));
        outcome.unwrap_or_else(|panic| resume_unwind(panic));
    });
}

impl Scenario {
    async fn start(cluster: Cluster) -> Self {
        static SHARED: OnceCell<Arc<Plane>> = OnceCell::const_new();
        static COUNT: AtomicUsize = AtomicUsize::new(1);
        let start_plane = async || {
            let plane = Plane::start().await;
            match cluster {
                Cluster::Shared | Cluster::Private => plane.install_crd().await,
                Cluster::PrivateWithReleasedCrd => plane.install_released_crd().await,
                Cluster::PrivateWithoutCrd => {}
            }
            Arc::new(plane)
        };
        let (plane, namespace) = match cluster {
            Cluster::Shared => (
                SHARED.get_or_init(start_plane).await.clone(),
                format!("test-{:03}", COUNT.fetch_add(1, Ordering::Relaxed)),
            ),
            _ => (start_plane().await, "default".into()),
        };
        let api = plane.admin(&namespace);
        api.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})).await;
        let scope = api.within(if cluster == Cluster::Shared { &namespace } else { "" });
        Self {
            audit: Audit::start(plane.clone(), &scope),
            kubelet: Kubelet::start(&plane, &scope, &format!("node-{namespace}")).await,
            kubeconfig: plane.admin_kubeconfig(&namespace),
            cli_identity: OnceCell::new(),
            processes: Mutex::default(),
            api,
            cluster,
            plane,
        }
    }

    pub fn is_private(&self) -> bool {
        self.cluster != Cluster::Shared
    }

    /// Starts a process that ends with the scenario, and whose log is shown if that fails.
    pub fn spawn(&self, command: &Command) -> Arc<Process> {
        let process = Arc::new(Process::spawn(command));
        self.processes.lock().unwrap().push(process.clone());
        process
    }

    /// All that ondelete has asked of the API server so far.
    pub async fn requests(&self) -> Vec<Request> {
        self.audit.requests().await
    }

    /// The pods that ondelete has removed, in order.
    pub async fn removals(&self) -> Vec<String> {
        self.landed(Request::is_removal).await.into_iter().map(|request| request.name).collect()
    }

    /// The sets whose status ondelete has corrected, in order, once for each revision: a write that the set's
    /// controller had under way may undo a correction. The audit fails any repeat that was not needed.
    pub async fn corrections(&self) -> Vec<String> {
        let mut writes = self.landed(Request::is_correction).await;
        let mut seen = HashSet::new();
        writes.retain(|write| seen.insert((write.name.clone(), write.body["status"].to_string())));
        writes.into_iter().map(|write| write.name).collect()
    }

    pub async fn landed(&self, is_wanted: fn(&Request) -> bool) -> Vec<Request> {
        self.requests().await.into_iter().filter(|request| is_wanted(request) && request.succeeded()).collect()
    }

    async fn print_state(&self, processes: &[Arc<Process>]) {
        for process in processes {
            eprintln!("--- process {}\n{}{}", process.id(), process.stdout(), process.stderr());
        }
        self.kubelet.print_logs();
        let list = async |kind| self.try_request("GET", &self.collection(kind), &Value::Null).await.unwrap_or_default();
        for policy in list(POLICY).await.items("/items") {
            eprintln!("--- policy {}\n{}", policy.name(), policy["status"]);
        }
        for pod in list(POD).await.items("/items").iter().take(50) {
            let ready = pod.holds("Ready");
            let terminating = pod.is_terminating();
            eprintln!("--- pod {} {} ready={ready} terminating={terminating}", pod.name(), pod.revision());
        }
        eprintln!("--- removed {:?}, corrected {:?}", self.removals().await, self.corrections().await);
    }
}

impl std::ops::Deref for Scenario {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}
