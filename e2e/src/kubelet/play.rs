//! How a test gives scripts to containers, other than by their template.

use serde_json::Value;

use super::player::Given;
use super::script::Script;
use super::spec::{self, Role};
use super::{Kubelet, Orders};
use crate::objects::Object;
use crate::{POD, Scenario, until};

impl Orders {
    /// A script for the pod's UID comes before one for its name.
    pub(super) fn script_of(&self, pod: &Value, container: &str) -> Option<&Given> {
        let given_to = |key: &str| self.scripts.get(key)?.get(container);
        given_to(pod.uid()).or_else(|| given_to(pod.name()))
    }
}

impl Kubelet {
    /// Overrides the template's script, and does not wait. A UID means that one pod; a name also means its
    /// replacements, which start the script afresh.
    pub fn set_script(&self, name_or_uid: &str, container: &str, script: impl Into<Script>) {
        self.give(name_or_uid, &[container], &script.into());
    }

    /// Gives the script's serial number.
    fn give(&self, name_or_uid: &str, containers: &[&str], script: &Script) -> u64 {
        let mut serial = 0;
        self.order(|orders| {
            orders.last_serial += 1;
            serial = orders.last_serial;
            let scripts = orders.scripts.entry(name_or_uid.into()).or_default();
            for container in containers {
                scripts.insert((*container).into(), Given { serial, script: script.clone() });
            }
        });
        serial
    }
}

impl Scenario {
    /// Gives a script, or a single stage, to a container of the present pod of this name, not of its replacement.
    /// Waits until the API server has the first stage, and gives the pod as it is a moment later.
    pub async fn play(&self, pod: &str, container: &str, script: impl Into<Script>) -> Value {
        let present = self.wait_for_kubelet(pod).await;
        assert!(playable(&present).contains(&container), "{pod} has no container {container} that keeps running");
        self.play_in(&present, &[container], &script.into()).await
    }

    /// The same for all its containers at once, as when its node reboots.
    pub async fn play_all(&self, pod: &str, script: impl Into<Script>) -> Value {
        let present = self.wait_for_kubelet(pod).await;
        self.play_in(&present, &playable(&present), &script.into()).await
    }

    async fn wait_for_kubelet(&self, pod: &str) -> Value {
        self.wait_for(POD, pod, "on a node", |pod| !pod.items("/status/containerStatuses").is_empty()).await
    }

    async fn play_in(&self, pod: &Value, containers: &[&str], script: &Script) -> Value {
        let serial = self.kubelet.give(pod.uid(), containers, script);
        let is_shown = async || self.kubelet.host.shown.lock().unwrap().get(pod.uid()) >= Some(&serial);
        until(&format!("{} to show {script:?}", pod.name()), is_shown).await;
        self.get(POD, pod.name()).await
    }
}

/// The names of the containers that can follow a script.
fn playable(pod: &Value) -> Vec<&str> {
    let mut containers = spec::containers(pod);
    containers.retain(|(_, role)| *role != Role::Init);
    containers.into_iter().map(|(spec, _)| spec.text("/name")).collect()
}
