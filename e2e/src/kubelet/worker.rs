//! The life of one pod, from scheduling to its last delete.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::{Semaphore, watch};

use super::container::Container;
use super::status::{self, State};
use super::{Fate, Hold, Host, Orders};
use crate::api::{Api, BUDGET, POD, Refusal};
use crate::objects::Object;
use crate::watch::Task;

pub(super) struct Worker {
    pub api: Api,
    pub node: String,
    pub requests: Arc<Semaphore>,
    pub address: Ipv4Addr,
    pub host: Arc<Host>,
    /// What the last status that was written says.
    pub reported: Vec<State>,
    pub processes: Processes,
}

/// The pod's containers that are real, by their place in its spec.
#[derive(Default)]
pub(super) struct Processes {
    supervisors: HashMap<usize, Task>,
    states: watch::Sender<HashMap<usize, State>>,
    /// The grace period, once they are to stop.
    stop: watch::Sender<Option<Duration>>,
}

impl Processes {
    /// True once all have ended.
    fn stop(&self, grace: Duration) -> bool {
        self.stop.send_replace(Some(grace));
        let states = self.states.borrow();
        self.supervisors.keys().all(|index| matches!(states.get(index), Some(State { fate: Fate::Exited(_), .. })))
    }
}

impl Worker {
    pub async fn run(mut self, mut pod: watch::Receiver<Arc<Value>>, mut orders: watch::Receiver<Arc<Orders>>) {
        let mut states = self.processes.states.subscribe();
        loop {
            let permit = self.requests.clone().acquire_owned().await;
            let (latest, given) = (pod.borrow_and_update().clone(), orders.borrow_and_update().clone());
            let outcome = self.step(&latest, &given).await;
            drop((permit, latest, given));
            // After a conflict or a 404, the watch brings the newer state.
            if outcome.is_err_and(|refusal| ![404, 409].contains(&refusal.code)) {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
            tokio::select! {
                Ok(()) = pod.changed() => {}
                Ok(()) = orders.changed() => {}
                Ok(()) = states.changed() => {}
                else => return,
            }
        }
    }

    async fn step(&mut self, pod: &Value, orders: &Orders) -> Result<(), Refusal> {
        let given = orders.fates.get(pod.uid()).or(orders.fates.get(pod.name()));
        let fates = Fate::of_containers(pod, given.copied());
        if pod.text("/spec/nodeName").is_empty() {
            return match fates.contains(&Fate::Unschedulable) {
                true => self.report(pod, fates.into_iter().map(State::from).collect()).await,
                false => self.bind(pod, orders).await,
            };
        }
        if orders.dead_nodes.contains(pod.text("/spec/nodeName")) {
            // The node controller takes readiness away, and nothing confirms a termination.
            return self.report(pod, fates.iter().map(|_| Fate::Unready.into()).collect()).await;
        }
        if !pod.is_terminating() {
            self.start_processes(pod, orders).await?;
        }
        let real = self.processes.states.borrow().clone();
        let state =
            |(index, fate): (usize, Fate)| real.get(&index).filter(|_| given.is_none()).copied().unwrap_or(fate.into());
        let states = fates.into_iter().enumerate().map(state);
        if !pod.is_terminating() {
            return self.report(pod, states.collect()).await;
        }
        let stopping =
            states.map(|state| if state.fate == Fate::Ready { State { fate: Fate::Unready, ..state } } else { state });
        let (stopping, grace) = (stopping.collect(), pod.number("/metadata/deletionGracePeriodSeconds"));
        match orders.holds.get(pod.name()) {
            Some(Hold::StillReady) => Ok(()),
            Some(Hold::Unready) => self.report(pod, stopping).await,
            None if !self.processes.stop(Duration::from_secs(grace as u64)) => self.report(pod, stopping).await,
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

    async fn start_processes(&mut self, pod: &Value, orders: &Orders) -> Result<(), Refusal> {
        for (index, spec) in pod.items("/spec/containers").iter().enumerate() {
            let waiting = !self.processes.supervisors.contains_key(&index);
            let Some(image) = orders.image_of(spec).filter(|_| waiting) else { continue };
            let folder = self.host.folder(pod.name());
            let container = Container::prepare(&self.api, pod, spec, image, self.address, folder).await?;
            let states = self.processes.states.clone();
            let report = move |state| states.send_modify(|states| _ = states.insert(index, state));
            report(Fate::Unready.into());
            let supervisor = container.supervise(report, self.processes.stop.subscribe(), self.host.started.clone());
            self.processes.supervisors.insert(index, Task::spawn(supervisor));
        }
        Ok(())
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

    async fn report(&mut self, pod: &Value, states: Vec<State>) -> Result<(), Refusal> {
        if states != self.reported {
            let status = match pod.text("/spec/nodeName") {
                "" => status::unschedulable(pod),
                _ => status::on_node(pod, &states, self.address),
            };
            let patch = json!({"metadata": {"resourceVersion": pod.version().to_string()}, "status": status});
            self.api.try_patch(POD, &format!("{}/status", pod.name()), patch).await?;
            self.reported = states;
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
