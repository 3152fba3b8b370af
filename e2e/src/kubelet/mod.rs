//! A stand-in for the scheduler and the kubelet. It starts no container: it reports what one would do.

mod status;
mod worker;

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};
pub use status::{Fate, SCHEDULER_MESSAGE};
use tokio::sync::{Semaphore, watch::Sender};
use worker::{Worker, next_address};

use crate::api::{Api, POD};
use crate::objects::Object;
use crate::watch::{Task, watch};

/// How a pod behaves while its termination is held.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hold {
    StillReady,
    Unready,
}

/// What the test asked for, by pod name. A fate may also be given by UID.
#[derive(Clone, Default)]
struct Orders {
    fates: HashMap<String, Fate>,
    holds: HashMap<String, Hold>,
    nodes: HashMap<String, String>,
}

pub struct Kubelet {
    /// The Node that pods are bound to, unless they are placed.
    pub node: String,
    orders: Sender<Arc<Orders>>,
    _watch: Task,
}

impl Kubelet {
    /// Serves the pods that `api` sees: those of its namespace, or all.
    pub async fn start(api: &Api, node: &str) -> Self {
        api.apply(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": node}})).await;
        let orders = Sender::new(Arc::default());
        let requests = Arc::new(Semaphore::new(16));
        let mut workers: HashMap<String, (Sender<Arc<Value>>, Task)> = HashMap::new();
        let (client, home, given) = (api.clone(), node.to_owned(), orders.clone());
        let watch = watch(api, POD, move |change| {
            let (uid, mut pod) = (change.object.uid().to_owned(), change.object);
            // The bulk of a pod, and of no use here.
            pod["metadata"]["managedFields"].take();
            if change.gone {
                workers.remove(&uid);
            } else if let Some((latest, _)) = workers.get(&uid) {
                latest.send_replace(Arc::new(pod));
            } else {
                let worker = Worker {
                    api: client.within(pod.namespace()),
                    node: home.clone(),
                    requests: requests.clone(),
                    address: pod.text("/status/podIP").parse().unwrap_or_else(|_| next_address()),
                    reported: Vec::new(),
                };
                let latest = Sender::new(Arc::new(pod));
                let task = Task::spawn(worker.run(latest.subscribe(), given.subscribe()));
                workers.insert(uid, (latest, task));
            }
        });
        Self { node: node.into(), orders, _watch: watch }
    }

    /// Overrides the images. A UID means that one pod; a name also means its replacements.
    pub fn set_fate(&self, name_or_uid: &str, fate: Fate) {
        self.order(|orders| orders.fates.insert(name_or_uid.into(), fate));
    }

    pub fn clear_fate(&self, name_or_uid: &str) {
        self.order(|orders| orders.fates.remove(name_or_uid));
    }

    /// Once deleted, a pod of this name stays until it is released.
    pub fn hold_termination(&self, pod: &str, hold: Hold) {
        self.order(|orders| orders.holds.insert(pod.into(), hold));
    }

    pub fn release(&self, pod: &str) {
        self.order(|orders| orders.holds.remove(pod));
    }

    /// Binds future pods of this name to `node`.
    pub fn place(&self, pod: &str, node: &str) {
        self.order(|orders| orders.nodes.insert(pod.into(), node.into()));
    }

    fn order<T>(&self, change: impl FnOnce(&mut Orders) -> T) {
        self.orders.send_modify(|orders| drop(change(Arc::make_mut(orders))));
    }
}
