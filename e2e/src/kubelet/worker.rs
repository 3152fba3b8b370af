//! The life of one pod, from scheduling to its last delete.

use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::{Semaphore, watch};

use super::{Fate, Hold, Orders, status};
use crate::api::{Api, POD, Refusal};
use crate::objects::Object;

pub(super) struct Worker {
    pub api: Api,
    pub node: String,
    pub requests: Arc<Semaphore>,
    pub address: Ipv4Addr,
    /// The fates in the last status that was written.
    pub reported: Vec<Fate>,
}

impl Worker {
    pub async fn run(mut self, mut pod: watch::Receiver<Arc<Value>>, mut orders: watch::Receiver<Arc<Orders>>) {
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
                else => return,
            }
        }
    }

    async fn step(&mut self, pod: &Value, orders: &Orders) -> Result<(), Refusal> {
        let given = orders.fates.get(pod.uid()).or(orders.fates.get(pod.name()));
        let fates = Fate::of_containers(pod, given.copied());
        if pod.text("/spec/nodeName").is_empty() {
            return match fates.contains(&Fate::Unschedulable) {
                true => self.report(pod, fates).await,
                false => self.bind(pod, orders).await,
            };
        }
        if !pod.is_terminating() {
            return self.report(pod, fates).await;
        }
        let stopping = fates.iter().map(|fate| if *fate == Fate::Ready { Fate::Unready } else { *fate }).collect();
        match orders.holds.get(pod.name()) {
            Some(Hold::StillReady) => Ok(()),
            Some(Hold::Unready) => self.report(pod, stopping).await,
            // Only a finalizer keeps it now.
            None if pod.number("/metadata/deletionGracePeriodSeconds") == 0 => self.report(pod, stopping).await,
            None => {
                let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid()}});
                self.api.try_request("DELETE", &self.api.path(POD, pod.name()), &options).await.map(drop)
            }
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

    async fn report(&mut self, pod: &Value, fates: Vec<Fate>) -> Result<(), Refusal> {
        if fates != self.reported {
            let status = match pod.text("/spec/nodeName") {
                "" => status::unschedulable(pod),
                _ => status::on_node(pod, &fates, self.address),
            };
            let patch = json!({"metadata": {"resourceVersion": pod.version().to_string()}, "status": status});
            self.api.try_patch(POD, &format!("{}/status", pod.name()), patch).await?;
            self.reported = fates;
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
