//! A cluster under its procedure, with an operator.

use std::{env, fs};

use ondelete_e2e::objects::from_yaml;
use ondelete_e2e::wait::within;
use ondelete_e2e::webhook::{Replica, Service, cluster_rules};
use ondelete_e2e::*;

use super::{PATIENCE, Server, patiently, phase};

pub struct Trial<'a, S> {
    pub t: &'a Scenario,
    pub server: &'a S,
    /// The name of the set, and of its policy.
    pub set: &'static str,
    pub replica: Replica,
    _service: Service,
}

impl<'a, S: Server> Trial<'a, S> {
    /// Waits for the cluster, and applies the procedure. Its checks must pass.
    pub async fn begin(t: &'a Scenario, server: &'a S) -> Self {
        let trial = Self::without_a_policy(t, server).await;
        phase(trial.set, "checks", trial.apply(json!({}))).await;
        trial
    }

    /// Waits for the cluster, and starts an operator that has the webhook and may run commands and read Secrets.
    pub async fn without_a_policy(t: &'a Scenario, server: &'a S) -> Self {
        Self::with_flags(t, server, &t.webhook_identity("operator").await, &[]).await
    }

    /// The same, with further flags for the operator.
    pub async fn with_flags(t: &'a Scenario, server: &'a S, identity: &Identity, flags: &[&str]) -> Self {
        if is_a_draft() {
            let verbs = ["get", "list", "watch"];
            let read = json!({"apiGroups": ["ondelete.dev"], "resources": ["rolloutprocedures"], "verbs": verbs});
            t.grant(identity, Scope::Cluster, &[cluster_rules(), vec![read]].concat()).await;
            t.within("").apply(Self::procedure()).await;
        }
        let service = Service::start().await;
        let replica = service.replica(t, &identity.kubeconfig, &[&["--allow-exec"], flags].concat()).await;
        service.route_to(&[&replica]);
        t.wait_until_reached().await;
        let trial = Self { t, server, set: server.members().set, replica, _service: service };
        phase(trial.set, "start", trial.settle()).await;
        trial
    }

    /// The phases after the checks.
    pub async fn prove(&self) {
        phase(self.set, "refusal", self.refuse_a_second_member()).await;
        phase(self.set, "roll", self.roll_gracefully()).await;
        let hooks = &Self::procedure()["spec"]["hooks"];
        if hooks.get("beforeScaleDown").or(hooks.get("afterScaleDown")).is_some() {
            phase(self.set, "scale-down", self.scale_down_to(self.server.members().count() - 1)).await;
        }
        self.assert_never_shown(&self.server.secrets()).await;
    }

    /// The policy as the server's owner would write it, with `changes` merged into its spec.
    pub fn policy(&self, changes: Value) -> Value {
        let kind = is_a_draft().then_some("RolloutProcedure");
        let spec = merged(self.server.policy(), json!({"procedure": {"name": S::PROCEDURE, "kind": kind}}));
        policy(self.set, merged(spec, changes))
    }

    /// Applies that policy, and waits until its checks pass.
    pub async fn apply(&self, changes: Value) {
        self.t.apply(self.policy(changes)).await;
        self.wait_for_checks("True").await;
    }

    /// The checks must fail with `text`, and a rollout must not begin. It leaves the policy paused on outdated pods.
    pub async fn assert_mistake_is_named(&self, changes: Value, text: &str) {
        self.t.apply(self.policy(changes)).await;
        self.t.change_policy(self.set, json!({"paused": null})).await;
        let message = self.wait_for_checks("False").await;
        assert!(message.contains(text), "{message}");
        self.release().await;
        self.wait_for_refusal(&["GateFailed", "RoleUnknown"]).await;
        self.t.change_policy(self.set, json!({"paused": true})).await;
        self.wait_for_policy("the pause", |policy| policy.reason() == "Paused").await;
    }

    /// Gives the message of `ChecksPassing`, once it has this status for the present spec.
    pub async fn wait_for_checks(&self, status: &str) -> String {
        let mut shown = String::new();
        within(PATIENCE, &format!("ChecksPassing to be {status}"), async || {
            let policy = self.observed_policy().await?;
            let checks = policy.condition("ChecksPassing");
            let message = checks.text("/message");
            if checks["status"] == "False" && shown != message {
                println!("{}: ChecksPassing is False: {message}", self.set);
                shown = message.into();
            }
            let is_current = checks["observedGeneration"] == policy["metadata"]["generation"];
            (is_current && checks["status"] == status).then(|| message.into())
        })
        .await
    }

    /// Waits until `holds` is true of the policy, and gives it. What it says meanwhile is printed.
    pub async fn wait_for_policy(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let mut shown = String::new();
        within(PATIENCE, what, async || {
            let policy = self.observed_policy().await?;
            if shown != policy.message() && env::var_os("ONDELETE_E2E_VERBOSE").is_some() {
                shown = policy.message().into();
                println!("{}: {:.1} {}: {shown}", self.set, jiff::Timestamp::now(), policy.reason());
            }
            holds(&policy).then_some(policy)
        })
        .await
    }

    /// Waits until the policy is UpToDate with the set as it is now.
    pub async fn wait_until_done(&self) {
        let generation = self.t.get(SET, self.set).await.number("/metadata/generation");
        self.wait_for_policy("the policy to be UpToDate", |policy| {
            policy.reason() == "UpToDate" && policy.number("/status/targets/0/observedGeneration") >= generation
        })
        .await;
    }

    /// Waits until the cluster is whole. Its highest pod then leads, if that can be arranged.
    pub async fn settle(&self) {
        let members = self.server.members();
        patiently("a whole cluster", async || self.server.is_whole().await).await;
        patiently("the highest pod to lead", async || self.server.promote(members.highest()).await).await;
        patiently("a whole cluster", async || self.server.is_whole().await).await;
        members.wait_until_ready(self.t).await;
    }

    /// Makes every pod outdated.
    pub async fn release(&self) {
        let release = self.t.get(SET, self.set).await.number("/metadata/generation").to_string();
        self.t.change_template(self.set, json!({"metadata": {"annotations": {"release": release}}})).await;
    }

    /// None of these texts is in the operator's log, in an Event or in the policy.
    pub async fn assert_never_shown(&self, secrets: &[String]) {
        let requests = self.t.requests().await;
        let statuses = requests.iter().map(|request| request.body["status"].to_string()).collect();
        let events = Value::from(self.t.list(EVENT).await).to_string();
        let policy = self.t.get(POLICY, self.set).await.to_string();
        let log = self.replica.operator.logs();
        for (place, text) in [("the log", log), ("an Event", events), ("a status", statuses), ("the policy", policy)] {
            for secret in secrets {
                assert!(!text.contains(secret), "{place} shows {secret}");
            }
        }
    }

    /// None until its status is about its present spec. A stall fails the test.
    async fn observed_policy(&self) -> Option<Value> {
        let policy = Some(self.t.get(POLICY, self.set).await).filter(Object::is_observed)?;
        assert!(!policy.holds("Stalled"), "the policy stalled: {}: {}", policy.reason(), policy.message());
        Some(policy)
    }

    fn procedure() -> Value {
        let path = repository(&format!("procedures/{}.yaml", S::PROCEDURE));
        from_yaml(&fs::read_to_string(path).expect("the procedure's file")).remove(0)
    }
}

/// The procedure then comes from its file, so that an edit of it needs no new build of the operator.
fn is_a_draft() -> bool {
    env::var_os("ONDELETE_E2E_DRAFT").is_some_and(|value| value == "1")
}
