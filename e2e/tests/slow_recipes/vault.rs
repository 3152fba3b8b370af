//! Vault with Raft storage, TLS, and three of five keys to unseal.

use std::collections::HashSet;
use std::fs;

use ondelete_e2e::process::scratch;
use ondelete_e2e::recipe::Client;
use ondelete_e2e::*;

use crate::members::{Members, alone, from_conda, patiently, readable_copy};

const FOUNDER: usize = 1;

#[test]
#[ignore = "slow: installs and starts three Vault servers"]
fn each_node_is_unsealed_and_the_active_one_goes_last() {
    alone(async |t| {
        let members = managed(t).await;
        members.roll_gracefully(t, "Vault", Vault(members.clone())).await;
    });
}

#[test]
#[ignore = "slow: installs and starts three Vault servers"]
fn a_node_is_unsealed_after_a_delete_by_hand_and_after_a_restart_of_its_container() {
    alone(async |t| {
        let members = managed(t).await;
        t.change_policy("vault", json!({"covers": ["NewPods"]})).await;
        t.wait_until_done("vault").await;

        let old = t.get(POD, "vault-0").await;
        t.kubectl(&["delete", "pod", "vault-0", "--wait=false"]).await.success();
        t.wait_for(POD, "vault-0", "replaced", |pod| pod.uid() != old.uid() && pod.holds("Ready")).await;
        t.play("vault-2", "vault", Script::exit_once(Exit::OomKilled)).await;
        let is_back = |pod: &Value| pod.container_status("vault")["restartCount"] == 1 && pod.holds("Ready");
        t.wait_for(POD, "vault-2", "restarted", is_back).await;
        t.wait_until_done("vault").await;
        for ordinal in 0..3 {
            assert_eq!(members.get(ordinal, "/v1/sys/seal-status").await.unwrap()["sealed"], false);
        }
        assert_eq!(t.events("vault", "TurnBegan").await.len(), 2);
    });
}

/// A whole cluster under the recipe.
async fn managed(t: &Scenario) -> Members {
    let mut members = Members::new(t, "vault", 8210);
    let certificate = start(t, &members).await;
    let keys = form_cluster(&mut members, &certificate).await;
    post(&members, FOUNDER, "sys/mounts/numbers", json!({"type": "kv"})).await;

    let unseal = |index: usize| json!({"key": keys[index]}).to_string();
    for (name, data) in [
        ("vault-tls", json!({"ca.crt": certificate})),
        ("vault-rollout", json!({"token": token_as_the_recipe_says(&members).await})),
        ("vault-unseal", json!({"first": unseal(0), "second": unseal(1), "third": unseal(2)})),
    ] {
        t.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data})).await;
    }
    members.manage(t, "vault").await;
    members
}

/// Gives the servers' certificate.
async fn start(t: &Scenario, members: &Members) -> String {
    let mut names = members.addresses.map(|address| address.to_string()).to_vec();
    names.push(format!("vault.{}.svc", t.namespace));
    let tls = scratch("vault-tls");
    let signed = rcgen::generate_simple_self_signed(names).expect("a certificate");
    fs::write(tls.join("tls.crt"), signed.cert.pem()).unwrap();
    fs::write(tls.join("tls.key"), signed.signing_key.serialize_pem()).unwrap();
    let program = readable_copy(&from_conda("vault", "2.0.1").path().canonicalize().unwrap());
    let image = Image::default().env("VAULT", &program.to_string_lossy()).env("TLS", &tls.to_string_lossy());
    members.start(t, image, include_str!("servers/vault.sh"), "/v1/sys/health?standbyok=true").await;
    for ordinal in 0..3 {
        patiently("Vault to listen", async || members.get(ordinal, "/v1/sys/seal-status").await.is_some()).await;
    }
    signed.cert.pem()
}

/// Gives the unseal keys, and leaves the root token in `members`.
async fn form_cluster(members: &mut Members, certificate: &str) -> Vec<Value> {
    let secrets = post(members, FOUNDER, "sys/init", json!({"secret_shares": 5, "secret_threshold": 3})).await;
    members.token = Some(secrets.text("/root_token").into());
    let leader = format!("https://{}:8200", members.addresses[FOUNDER]);
    for ordinal in [FOUNDER, 0, 2] {
        if ordinal != FOUNDER {
            let join = json!({"leader_api_addr": leader, "leader_ca_cert": certificate});
            post(members, ordinal, "sys/storage/raft/join", join).await;
        }
        for key in &secrets.items("/keys")[..3] {
            post(members, ordinal, "sys/unseal", json!({"key": key})).await;
        }
        patiently("an active node", async || members.get(FOUNDER, "/v1/sys/health").await.is_some()).await;
    }
    patiently("three voters", async || {
        let state = members.get(FOUNDER, "/v1/sys/storage/raft/autopilot/state").await;
        state.is_some_and(|state| state.items("/data/voters").len() == 3)
    })
    .await;
    secrets.items("/keys").to_vec()
}

/// A token with just the rights that the recipe's comment lists.
async fn token_as_the_recipe_says(members: &Members) -> String {
    let recipe = fs::read_to_string(repository("recipes/vault.yaml")).unwrap();
    let comments = recipe.lines().filter_map(|line| line.strip_prefix('#')).map(str::trim);
    let rules: Vec<&str> = comments.filter(|line| line.starts_with("path ")).collect();
    post(members, FOUNDER, "sys/policies/acl/rollout", json!({"policy": rules.join("\n")})).await;
    let rights = json!({"policies": ["rollout"], "no_default_policy": true});
    post(members, FOUNDER, "auth/token/create", rights).await.text("/auth/client_token").into()
}

async fn post(members: &Members, ordinal: usize, path: &str, body: Value) -> Value {
    members.ask(ordinal, "POST", &format!("/v1/{path}"), body).await.unwrap_or_else(|| panic!("{path} failed"))
}

struct Vault(Members);

impl Client for Vault {
    /// To each member in turn: a standby passes it on.
    async fn write(&self, number: u64) -> bool {
        let path = format!("/v1/numbers/{number}");
        self.0.ask(number as usize % 3, "POST", &path, json!({"number": number})).await.is_some()
    }

    async fn stored(&self) -> Option<HashSet<u64>> {
        let list = self.0.get(0, "/v1/numbers?list=true").await?;
        list.items("/data/keys").iter().map(|key| key.as_str()?.parse().ok()).collect()
    }

    async fn leader(&self) -> Option<String> {
        self.0.claimant("/v1/sys/health", |_, _| true).await
    }
}
