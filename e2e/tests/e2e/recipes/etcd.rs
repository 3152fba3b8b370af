//! recipes/etcd.yaml.

use std::collections::HashSet;
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::join_all;
use ondelete_e2e::recipe::{Client, Witness, shipped};
use ondelete_e2e::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{
    assert_leader_went_first, create_members, drain_gracefully, drain_under_a_budget, pod_ip, roll,
    roll_past_crashing_exporters,
};
use crate::common::sorted;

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

#[test]
fn a_drain_of_the_leaders_node_moves_leadership_once_and_loses_no_write() {
    scenario(async |t| drain_gracefully(t, "etcd", start).await);
}

#[test]
#[ignore = "a measurement for docs/disruptions.md"]
fn a_drain_with_only_a_disruption_budget_takes_the_leader() {
    scenario(async |t| drain_under_a_budget(t, "etcd", start).await);
}

/// Five members under the recipe, whose scale-downs are held.
async fn five_covered(t: &Scenario) -> (Etcd, webhook::Service) {
    let (service, replica) = t.operator_with_webhook(&[]).await;
    let etcd = start_with(t, 5).await;
    t.apply(merged(shipped("etcd"), json!({"spec": {"covers": ["ScaleDowns"]}}))).await;
    t.wait_until_done("etcd").await;
    t.wait_until_deletes_reach(&replica, "etcd-0").await;
    (etcd, service)
}

/// Each of the first `count` pods takes a write, and lists just those as members.
async fn assert_whole(etcd: &Etcd, count: usize) {
    let expected: Vec<String> = (0..count).map(name_of).collect();
    for member in 0..count {
        let list = etcd.call(member, "cluster/member/list", json!({})).await.unwrap();
        assert_eq!(sorted(list.items("/members").iter().map(|member| member.text("/name").into()).collect()), expected);
        assert!(
            etcd.call(member, "kv/put", json!({"key": "MA=="})).await.is_some(),
            "{} takes no write",
            name_of(member)
        );
    }
}

#[test]
fn a_scale_down_from_five_to_three_leaves_three_healthy_members() {
    scenario(async |t| {
        let (etcd, _service) = five_covered(t).await;
        let witness = Witness::start(etcd.again()).await;
        t.kubectl(&["scale", "sts/etcd", "--replicas=3"]).await.success();
        t.wait_until_done("etcd").await;
        let outcome = witness.finish().await;
        println!("etcd, from five to three: {outcome}");
        assert_eq!((outcome.lost, outcome.leaders.len()), (0, 2), "{outcome}");
        assert_whole(&etcd, 3).await;
    });
}

#[test]
fn a_scale_down_that_is_cancelled_half_way_leaves_a_whole_cluster() {
    scenario(async |t| {
        let (etcd, _service) = five_covered(t).await;
        let witness = Witness::start(etcd.again()).await;
        t.kubelet.hold_termination("etcd-3", Hold::Unready);
        t.kubectl(&["scale", "sts/etcd", "--replicas=3"]).await.success();
        t.wait_for(POD, "etcd-3", "terminating", Object::is_terminating).await;
        t.kubectl(&["scale", "sts/etcd", "--replicas=4"]).await.success();
        t.kubelet.release("etcd-3");
        t.wait_until_done("etcd").await;
        assert_eq!(witness.finish().await.lost, 0);
        assert_whole(&etcd, 4).await;
    });
}

fn name_of(member: usize) -> String {
    format!("etcd-{member}")
}

/// Creates the set `etcd`, in which etcd-2 leads.
pub async fn start(t: &Scenario) -> Etcd {
    start_with(t, 3).await
}

/// The same with any number of members, of which the highest leads.
async fn start_with(t: &Scenario, count: usize) -> Etcd {
    t.kubelet.install("etcd", Image::default().with(&tools::etcd().command()).env("ETCD_UNSUPPORTED_ARCH", "arm64"));
    // Fixed addresses stand for the pods' DNS names.
    let addresses: Vec<Ipv4Addr> = (0..count).map(|member| t.kubelet.fix_address(&name_of(member))).collect();
    let peers: Vec<_> =
        (0..count).map(|member| format!("{}=http://{}:2380", name_of(member), addresses[member])).collect();
    let etcd = Etcd { addresses, in_use: AtomicUsize::new(0) };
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
    create_members(t, "etcd", count, vec![container]).await;
    until("the highest to lead", async || etcd.make_leader(count - 1).await.is_some()).await;
    etcd
}

/// Stays with one member until that fails.
pub struct Etcd {
    addresses: Vec<Ipv4Addr>,
    in_use: AtomicUsize,
}

impl Etcd {
    /// Another client of the same cluster.
    fn again(&self) -> Self {
        Self { addresses: self.addresses.clone(), in_use: AtomicUsize::new(0) }
    }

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
        let members = || 0..self.addresses.len();
        let statuses = join_all(members().map(|member| self.status(member))).await;
        let term = |member: &usize| statuses[*member].as_ref()?.text("/raftTerm").parse::<u64>().ok();
        let claims = |status: &Value| status["leader"] == status["header"]["member_id"];
        let latest = members().filter_map(|member| term(&member)).max();
        members().find(|member| term(member) == latest && statuses[*member].as_ref().is_some_and(claims))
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
            self.in_use.store((member + 1) % self.addresses.len(), Ordering::Relaxed);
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
        self.leading_member().await.map(name_of)
    }
}
