//! Further nodes, and their death. No node controller runs, so this sets the taints that one would.

use serde_json::{Value, json};

use crate::{NODE, Scenario, merged};

impl Scenario {
    /// All tests share the nodes, so each has the namespace in its name, and in its label `pool`. Gives that name.
    pub async fn add_node(&self, suffix: &str, labels: Value) -> String {
        let name = format!("{}-{suffix}", self.namespace);
        let labels = merged(labels, json!({"pool": self.namespace}));
        self.apply(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}})).await;
        self.patch(NODE, &name, json!({"spec": {"taints": null}})).await;
        // One stand-in serves the commands of all nodes.
        let status = self.get(NODE, &self.kubelet.node).await["status"].take();
        self.patch(NODE, &format!("{name}/status"), json!({"status": status})).await;
        name
    }

    /// Its pods turn unready, and never finish terminating.
    pub async fn kill_node(&self, name: &str) {
        self.kubelet.order(|orders| orders.dead_nodes.insert(name.into()));
        let taints = ["NoSchedule", "NoExecute"]
            .map(|effect| json!({"key": "node.kubernetes.io/unreachable", "effect": effect}));
        self.patch(NODE, name, json!({"spec": {"taints": taints}})).await;
    }

    pub async fn revive_node(&self, name: &str) {
        self.patch(NODE, name, json!({"spec": {"taints": null}})).await;
        self.kubelet.order(|orders| orders.dead_nodes.remove(name));
    }
}
