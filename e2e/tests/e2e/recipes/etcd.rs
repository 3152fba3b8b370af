//! recipes/etcd.yaml.

use std::collections::HashSet;
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::join_all;
use ondelete_e2e::recipe::{Client, shipped};
use ondelete_e2e::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{assert_leader_went_first, create_members, pod_ip, roll, roll_past_crashing_exporters};

const MEMBERS: [&str; 3] = ["etcd-0", "etcd-1", "etcd-2"];
const WRITE_TIMEOUT: Duration = Duration::from_secs(1);

#[test]
fn the_recipe_moves_leadership_once_and_loses_no_write() {
    scenario(async |t| {
        t.operator().await;
        let outcome = roll(t, shipped("etcd"), start(t).await).await;
        outcome.assert_graceful(&t.removals().await);
    });
}

#[test]
fn with_a_crashing_sidecar_in_every_pod_the_leader_still_hands_over_and_goes_last() {
    scenario(async |t| {
        t.operator().await;
        roll_past_crashing_exporters(t, shipped("etcd"), start(t).await).await;
    });
}

#[test]
#[ignore = "a measurement for docs/recipes.md"]
fn a_bare_policy_takes_the_leader_first() {
    scenario(async |t| {
        t.operator().await;
        let outcome = roll(t, policy("etcd", json!({})), start(t).await).await;
        assert_leader_went_first(t, &outcome).await;
    });
}

/// Creates the set `etcd`, in which etcd-2 leads.
pub async fn start(t: &Scenario) -> Etcd {
    t.kubelet.install("etcd", Image::default().with(&tools::etcd().command()).env("ETCD_UNSUPPORTED_ARCH", "arm64"));
    // Fixed addresses stand for the pods' DNS names.
    let etcd = Etcd { addresses: MEMBERS.map(|pod| t.kubelet.fix_address(pod)), in_use: AtomicUsize::new(0) };
    let peers: Vec<_> = MEMBERS.iter().zip(etcd.addresses).map(|(pod, ip)| format!("{pod}=http://{ip}:2380")).collect();
    let container = json!({
        "name": "etcd",
        "image": "etcd:3",
        "env": [pod_ip(), {"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
        "command": ["etcd"],
        "args": [
            "--name=$(POD_NAME)",
            "--listen-client-urls=http://$(POD_IP):2379",
            "--advertise-client-urls=http://$(POD_IP):2379",
            "--listen-peer-urls=http://$(POD_IP):2380",
            "--initial-advertise-peer-urls=http://$(POD_IP):2380",
            format!("--initial-cluster={}", peers.join(",")),
            // A busy machine, or a member that comes back, must not cause an election.
            "--election-timeout=3000",
            "--pre-vote",
        ],
        "readinessProbe": {"httpGet": {"port": 2379, "path": "/health"}, "periodSeconds": 1, "timeoutSeconds": 5},
    });
    create_members(t, "etcd", vec![container]).await;
    until("etcd-2 to lead", async || etcd.make_leader(2).await.is_some()).await;
    etcd
}

/// Stays with one member until that fails.
pub struct Etcd {
    addresses: [Ipv4Addr; 3],
    in_use: AtomicUsize,
}

impl Etcd {
    async fn call(&self, member: usize, path: &str, body: Value) -> Option<Value> {
        let mut stream = TcpStream::connect((self.addresses[member], 2379)).await.ok()?;
        let body = body.to_string();
        let mut reply = String::new();
        let request = format!("POST /v3/{path} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        stream.write_all(request.as_bytes()).await.ok()?;
        stream.read_to_string(&mut reply).await.ok()?;
        serde_json::from_str(reply.strip_prefix("HTTP/1.0 200")?.split_once("\r\n\r\n")?.1).ok()
    }

    async fn status(&self, member: usize) -> Option<Value> {
        tokio::time::timeout(WRITE_TIMEOUT, self.call(member, "maintenance/status", json!({}))).await.ok()?
    }

    /// Of those that claim to lead, the one of the latest term.
    async fn leading_member(&self) -> Option<usize> {
        let statuses = join_all((0..3).map(|member| self.status(member))).await;
        let term = |member: &usize| statuses[*member].as_ref()?.text("/raftTerm").parse::<u64>().ok();
        let claims = |status: &Value| status["leader"] == status["header"]["member_id"];
        let latest = (0..3).filter_map(|member| term(&member)).max();
        (0..3).find(|member| term(member) == latest && statuses[*member].as_ref().is_some_and(claims))
    }

    async fn make_leader(&self, member: usize) -> Option<()> {
        let target = json!({"targetID": self.status(member).await?["header"]["member_id"]});
        self.call(self.leading_member().await?, "maintenance/transfer-leadership", target).await?;
        (self.leading_member().await? == member).then_some(())
    }
}

impl Client for Etcd {
    async fn write(&self, number: u64) -> bool {
        let member = self.in_use.load(Ordering::Relaxed);
        let put = self.call(member, "kv/put", json!({"key": BASE64_STANDARD.encode(number.to_string())}));
        let acknowledged = matches!(tokio::time::timeout(WRITE_TIMEOUT, put).await, Ok(Some(_)));
        if !acknowledged {
            self.in_use.store((member + 1) % 3, Ordering::Relaxed);
        }
        acknowledged
    }

    async fn stored(&self) -> Option<HashSet<u64>> {
        let all = self.call(0, "kv/range", json!({"key": "AA==", "range_end": "AA=="})).await?;
        let number =
            |entry: &Value| String::from_utf8(BASE64_STANDARD.decode(entry.text("/key")).ok()?).ok()?.parse().ok();
        all.items("/kvs").iter().map(number).collect()
    }

    async fn leader(&self) -> Option<String> {
        Some(MEMBERS[self.leading_member().await?].into())
    }
}
