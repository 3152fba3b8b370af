//! An operator whose memory and processor time are read from /proc.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use ondelete_e2e::plane::free_port;
use ondelete_e2e::product::{binary, command};
use ondelete_e2e::wait::within;
use ondelete_e2e::{Plane, Process, Signal, json, until};

pub const PATIENCE: Duration = Duration::from_secs(900);

/// The Lease outlasts the time for which the benchmark freezes the operator or stops the API server.
const LEASE: [&str; 2] = ["--leader-elect", "--lease-duration=1h"];

pub struct Measured(pub Process);

impl Measured {
    /// As the administrator, whose requests the audit log leaves out, as it does those of the bare loop.
    pub fn start(plane: &Plane, arguments: &[&str]) -> Self {
        let arguments = [&["run", "--listen", "127.0.0.1:0"], &LEASE[..], arguments].concat();
        Self(Process::spawn(&command(binary(), &plane.admin_kubeconfig("default"), &arguments)))
    }

    pub fn start_with_webhook(plane: &Plane) -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        Self::start(plane, &[&format!("--admission-url=https://{address}"), &format!("--admission-listen={address}")])
    }

    /// Asking the API server in place of the log would load the very machine that is measured.
    pub async fn until_logged(&self, wanted: impl Fn(&str) -> bool, count: usize) {
        within(PATIENCE, "lines in the operator's log", async || {
            assert!(self.0.is_running(), "the operator ended: {}", self.0.stderr());
            tokio::time::sleep(Duration::from_millis(300)).await;
            (self.0.stderr().lines().filter(|line| wanted(line)).count() >= count).then_some(())
        })
        .await;
    }

    pub async fn until_ready(&self, policies: usize) {
        self.until_logged(|line| line.contains("UpToDate"), policies).await;
    }

    /// Ends it so that the next one need not wait for the Lease.
    pub async fn stop(self) {
        self.0.signal(Signal::SIGTERM);
        until("the operator to stop", async || !self.0.is_running()).await;
    }

    /// Restarts the API server, and waits until the operator has listed everything again.
    pub async fn relist(&self, plane: &Plane) {
        // A watch could resume from its last version, unless the cluster has moved on without it.
        self.0.signal(Signal::SIGSTOP);
        plane.stop_api_server();
        let key = BASE64_STANDARD.encode("/moved-on");
        plane.etcd().request("POST", "/v3/kv/put", &json!({"key": key})).await;
        plane.restart_api_server_within(PATIENCE).await;
        self.0.signal(Signal::SIGCONT);
        for resource in ["\"pods\"", "\"statefulsets\"", "\"rolloutpolicies\""] {
            for words in ["listing again", "watching again"] {
                self.until_logged(|line| line.contains(words) && line.contains(resource), 1).await;
            }
        }
        self.until_idle().await;
    }

    /// Every policy is looked at after a list, and no line of the log says when that is over.
    async fn until_idle(&self) {
        within(PATIENCE, "the operator to be idle", async || {
            let before = self.cpu_seconds();
            tokio::time::sleep(Duration::from_secs(1)).await;
            (self.cpu_seconds() - before < 0.02).then_some(())
        })
        .await;
    }

    pub fn peak_mib(&self) -> f64 {
        peak_mib(&self.0)
    }

    /// Of its main thread, which does all the work.
    pub fn cpu_seconds(&self) -> f64 {
        proc(&self.0, "schedstat").split(' ').next().and_then(|time| time.parse::<f64>().ok()).expect("nanoseconds")
            / 1e9
    }
}

fn proc(process: &Process, file: &str) -> String {
    std::fs::read_to_string(format!("/proc/{}/{file}", process.id())).expect("a file of /proc")
}

/// The most that was ever resident, the program's own pages included.
pub fn peak_mib(process: &Process) -> f64 {
    let status = proc(process, "status");
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).expect("VmHWM");
    line.trim_end_matches("kB").trim().parse::<f64>().expect("a size") / 1024.0
}
