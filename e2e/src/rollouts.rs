//! The steps that most tests of a rollout share.

use serde_json::{Value, json};

use crate::objects::slots;
use crate::{Api, EVENT, Fate, Object, POD, POLICY, SET, Scenario, eventually, stateful_set};

impl Api {
    /// Creates a [`stateful_set`] and waits until its pods are Ready.
    pub async fn create_set(&self, name: &str, replicas: usize, spec: Value) -> Value {
        self.apply(stateful_set(name, replicas, spec)).await;
        self.wait_for_pods(name).await
    }

    /// Waits until the set's controller counts a Ready pod in every slot, and gives the set.
    pub async fn wait_for_pods(&self, set: &str) -> Value {
        self.wait_for(SET, set, "full of Ready pods", |set| {
            let counts = ["/status/replicas", "/status/readyReplicas"].map(|count| set.number(count));
            set.is_observed() && counts == [set.number("/spec/replicas"); 2]
        })
        .await
    }

    /// Changes the image of the container `main`, and gives the new update revision.
    pub async fn set_image(&self, set: &str, image: &str) -> String {
        self.change_template(set, json!({"spec": {"containers": [{"name": "main", "image": image}]}})).await
    }

    /// Merges into the pod template, waits until the set is observed, and gives the new update revision.
    pub async fn change_template(&self, set: &str, template: Value) -> String {
        self.patch_strategically(SET, set, json!({"spec": {"template": template}})).await;
        self.wait_for(SET, set, "observed", Object::is_observed).await.text("/status/updateRevision").into()
    }

    /// Deletes a pod by hand, and gives its replacement once that is Ready.
    pub async fn replace_pod(&self, name: &str) -> Value {
        let old = self.delete(POD, name).await;
        self.wait_for(POD, name, "replaced", |pod| pod.uid() != old.uid() && pod.holds("Ready")).await
    }

    /// Replaces each pod in turn, as a person or another operator would.
    pub async fn roll_by_hand(&self, set: &str) {
        for slot in slots(&self.get(SET, set).await).iter().rev() {
            self.replace_pod(slot).await;
        }
    }

    pub async fn change_policy(&self, name: &str, spec: Value) {
        self.patch(POLICY, name, json!({"spec": spec})).await;
    }

    /// Waits for this reason, given for the present generations of the policy and its sets, and gives the policy.
    pub async fn wait_for_reason(&self, policy: &str, reason: &str) -> Value {
        self.wait_for_message(policy, reason, "").await
    }

    /// The same, with a message that contains `text`.
    pub async fn wait_for_message(&self, policy: &str, reason: &str, text: &str) -> Value {
        eventually(&format!("policy {policy} to say {reason} {text}"), async || {
            let policy = self.try_get(POLICY, policy).await.ok()?;
            (policy.is_observed() && policy.reason() == reason && policy.message().contains(text)).then_some(())?;
            for target in policy.items("/status/targets") {
                let set =
                    self.try_get(crate::Kind("apps/v1", target.text("/kind")), target.text("/name")).await.ok()?;
                (set["metadata"]["generation"] == target["observedGeneration"]).then_some(())?;
            }
            Some(policy)
        })
        .await
    }

    /// Waits until the policy is UpToDate with the present template.
    pub async fn wait_until_done(&self, policy: &str) -> Value {
        self.wait_for_reason(policy, "UpToDate").await
    }

    /// Waits until the policy has judged the present version of this ConfigMap or Secret.
    pub async fn wait_until_judged(&self, policy: &str, source: &Value) -> Value {
        self.wait_for(POLICY, policy, "aware of the change", |policy| {
            let mut resources = policy.items("/status/config/sets").iter().flat_map(|set| set.items("/resources"));
            resources.any(|resource| resource["resourceVersion"] == source["metadata"]["resourceVersion"])
        })
        .await
    }

    /// The Events on a policy that have this reason.
    pub async fn events(&self, policy: &str, reason: &str) -> Vec<Value> {
        let mut events = self.list(EVENT).await;
        events.retain(|event| {
            let subject = &event["involvedObject"];
            subject["kind"] == POLICY.1 && subject["name"] == policy && event["reason"] == reason
        });
        events.sort_by_key(Object::version);
        events
    }
}

impl Scenario {
    /// Changes the fate of the present pod of this name, not of its replacement, and waits until its readiness shows it.
    pub async fn set_fate(&self, name: &str, fate: Fate) {
        let present = self.wait_for(POD, name, "there", |_| true).await;
        self.kubelet.set_fate(present.uid(), fate);
        let shows = |pod: &Value| pod.uid() != present.uid() || pod.holds("Ready") == (fate == Fate::Ready);
        self.wait_for(POD, name, &format!("{fate:?}"), shows).await;
    }
}
