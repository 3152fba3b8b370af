//! An operator whose memory and processor time are read from /proc.

use std::time::Duration;

use ondelete_e2e::product::{binary, command};
use ondelete_e2e::wait::within;
use ondelete_e2e::{Plane, Process};

pub const PATIENCE: Duration = Duration::from_secs(900);

pub struct Measured(pub Process);

impl Measured {
    /// As the administrator, whose requests the audit log leaves out, as it does those of the bare loop.
    pub fn start(plane: &Plane, arguments: &[&str]) -> Self {
        let arguments = [&["run", "--listen", "127.0.0.1:0"], arguments].concat();
        Self(Process::spawn(&command(binary(), &plane.admin_kubeconfig("default"), &arguments)))
    }

    /// Asking the API server in place of the log would load the very machine that is measured.
    pub async fn until_logged(&self, wanted: impl Fn(&str) -> bool, count: usize) {
        within(PATIENCE, "lines in the operator's log", async || {
            assert!(self.0.is_running(), "the operator ended: {}", self.0.stderr());
            (self.0.stderr().lines().filter(|line| wanted(line)).count() >= count).then_some(())
        })
        .await;
    }

    pub async fn until_ready(&self, policies: usize) {
        self.until_logged(|line| line.contains("UpToDate"), policies).await;
    }

    fn proc(&self, file: &str) -> String {
        std::fs::read_to_string(format!("/proc/{}/{file}", self.0.id())).expect("a file of /proc")
    }

    /// The most that was ever resident, the program's own pages included.
    pub fn peak_mib(&self) -> f64 {
        let status = self.proc("status");
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).expect("VmHWM");
        line.trim_end_matches("kB").trim().parse::<f64>().expect("a size") / 1024.0
    }

    /// Of its main thread, which does all the work.
    pub fn cpu_seconds(&self) -> f64 {
        self.proc("schedstat").split(' ').next().and_then(|time| time.parse::<f64>().ok()).expect("nanoseconds") / 1e9
    }
}
