//! The life of one pod, from scheduling to its last delete.

use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, sleep_until};

use super::lifecycle::Status;
use super::runtime::Runtime;
use super::{Fate, Hold, Host, Orders, status};
use crate::api::{Api, BUDGET, POD, Refusal};
use crate::objects::Object;

pub(super) struct Worker {
    pub api: Api,
    pub node: String,
    pub requests: Arc<Semaphore>,
    pub host: Arc<Host>,
    pub runtime: Runtime,
    /// What the last status that was written says.
    pub reported: Option<Report>,
    /// When a script next moves on.
    pub alarm: Option<Instant>,
}

/// What a pod's status says.
#[derive(PartialEq)]
pub(super) enum Report {
    Unschedulable,
    OnNode(Vec<Status>),
}

impl Worker {
    pub async fn run(mut self, mut pod: watch::Receiver<Arc<Value>>, mut orders: watch::Receiver<Arc<Orders>>) {
        let mut states = self.runtime.processes.changes();
        loop {
            let permit = self.requests.clone().acquire_owned().await;
            let latest = pod.borrow_and_update().clone();
            let given = orders.borrow_and_update().clone();
            let outcome = self.step(&latest, &given).await;
            if outcome.is_ok() && given.scripts.contains_key(latest.uid()) {
                self.host.shown.lock().unwrap().insert(latest.uid().into(), given.last_serial);
            }
            drop((permit, latest, given));
            // After a conflict or a 404, the watch brings the newer state.
            if outcome.is_err_and(|refusal| ![404, 409].contains(&refusal.code)) {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
            let alarm = self.alarm.take();
            tokio::select! {
                Ok(()) = pod.changed() => {}
                Ok(()) = orders.changed() => {}
                Ok(()) = states.changed() => {}
                () = sleep_until(alarm.unwrap_or_else(Instant::now)), if alarm.is_some() => {}
                else => return,
            }
        }
    }

    async fn step(&mut self, pod: &Value, orders: &Orders) -> Result<(), Refusal> {
        if pod.text("/spec/nodeName").is_empty() {
            return match Fate::of_pod(pod, orders.fate_of(pod)) {
                Some(Fate::Unschedulable) => self.report(pod, Report::Unschedulable).await,
                _ => self.bind(pod, orders).await,
            };
        }
        if orders.dead_nodes.contains(pod.text("/spec/nodeName")) {
            // Nothing confirms a termination there.
            return self.report(pod, Report::OnNode(self.runtime.unreachable(pod))).await;
        }
        let statuses = self.runtime.sync(pod, orders).await?;
        if !pod.is_terminating() {
            self.report(pod, Report::OnNode(statuses)).await?;
            self.alarm = self.runtime.note_shown();
            return Ok(());
        }
        let stopping = Report::OnNode(statuses.into_iter().map(Status::unready).collect());
        let grace = pod.number("/metadata/deletionGracePeriodSeconds");
        match orders.holds.get(pod.name()) {
            Some(Hold::StillReady) => Ok(()),
            Some(Hold::Unready) => self.report(pod, stopping).await,
            None if !self.runtime.processes.stop(Duration::from_secs(grace as u64)) => self.report(pod, stopping).await,
            // Only a finalizer keeps it now.
            None if grace == 0 => self.report(pod, stopping).await,
            None => {
                if pod.holds("DisruptionTarget") {
                    self.let_budgets_notice(pod).await?;
                }
                let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid()}});
                self.api.try_request("DELETE", &self.api.path(POD, pod.name()), &options).await.map(drop)
            }
        }
    }

    /// Budgets note an eviction by name. If the pod is back before their controller has seen it go, which no real
    /// kubelet is quick enough for, they count the new one as disrupted for two minutes.
    async fn let_budgets_notice(&self, pod: &Value) -> Result<(), Refusal> {
        let notes_it = |budget: &Value| budget["status"]["disruptedPods"].get(pod.name()).is_some();
        loop {
            let budgets = self.api.try_request("GET", &self.api.collection(BUDGET), &Value::Null).await?;
            if !budgets.items("/items").iter().any(notes_it) {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    async fn bind(&self, pod: &Value, orders: &Orders) -> Result<(), Refusal> {
        // This is how a DaemonSet asks for a node.
        let required = "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution";
        let pinned = pod.pointer(&format!("{required}/nodeSelectorTerms/0/matchFields/0/values/0"));
        let node = pinned.and_then(Value::as_str).unwrap_or(orders.nodes.get(pod.name()).unwrap_or(&self.node));
        let binding =
            json!({"metadata": {"name": pod.name(), "uid": pod.uid()}, "target": {"kind": "Node", "name": node}});
        self.api.try_request("POST", &self.api.path(POD, &format!("{}/binding", pod.name())), &binding).await.map(drop)
    }

    async fn report(&mut self, pod: &Value, report: Report) -> Result<(), Refusal> {
        if self.reported.as_ref() != Some(&report) {
            let status = match &report {
                Report::Unschedulable => status::unschedulable(pod),
                Report::OnNode(statuses) => status::on_node(pod, statuses, self.runtime.address),
            };
            let patch = json!({"metadata": {"resourceVersion": pod.version().to_string()}, "status": status});
            self.api.try_patch(POD, &format!("{}/status", pod.name()), patch).await?;
            self.reported = Some(report);
        }
        Ok(())
    }
}

/// A loopback address of its own for each pod. The random start keeps processes that run side by side apart.
pub(super) fn next_address() -> Ipv4Addr {
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| (u32::from_le_bytes(crate::plane::random()) >> 9).into());
    let count = NEXT.fetch_add(1, Ordering::Relaxed);
    Ipv4Addr::new(127, (1 + count / 250 / 256) as u8, (count / 250) as u8, (1 + count % 250) as u8)
}
