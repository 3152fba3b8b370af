//! Redis with Sentinel, and its client. Each new pod has a new address, as in a real cluster.

use std::cell::Cell;
use std::collections::HashSet;

use futures::future::join_all;
use ondelete_e2e::*;
use tokio_rustls::TlsConnector;

use super::charts::Chart;
use crate::harness::{Members, Pki, Resp, Server};

pub struct Redis {
    /// Their addresses are those of their Services.
    members: Members,
    chart: Chart,
    pub pki: Pki,
    tls: Option<TlsConnector>,
    master: Cell<Option<Resp>>,
}

impl Redis {
    /// The highest pod is the first master.
    pub async fn start(t: &Scenario, count: usize, chart: Chart) -> Self {
        let members = Members { set: "redis", ..Members::new(t, "service", count) };
        let pki = Pki::new(t, &members).await;
        chart.install(t, &members, &pki).await;
        let tls = chart.has_tls().then(|| pki.connector());
        Self { members, chart, pki, tls, master: Cell::default() }
    }

    pub async fn ask_sentinel(&self, ordinal: usize, command: &str) -> Option<String> {
        let password = self.chart.sentinel_password();
        Resp::open(self.members.addresses[ordinal], 26379, self.tls.as_ref(), password).await?.ask(command).await
    }

    async fn connect(&self, ordinal: usize) -> Option<Resp> {
        Resp::open(self.members.addresses[ordinal], 6379, self.tls.as_ref(), self.chart.password()).await
    }

    pub async fn ask(&self, ordinal: usize, command: &str) -> Option<String> {
        self.connect(ordinal).await?.ask(command).await
    }

    async fn announcer_of(&self, address: &str) -> Option<usize> {
        let announced = async |ordinal| self.ask(ordinal, "CONFIG GET replica-announce-ip").await;
        let is_it = |reply: String| reply.lines().last() == Some(address);
        self.members.claimant(async |ordinal| announced(ordinal).await.is_some_and(is_it)).await
    }

    /// The one that most of the Sentinels which answer name.
    async fn named_master(&self) -> Option<usize> {
        let ask = |ordinal| self.ask_sentinel(ordinal, "SENTINEL get-master-addr-by-name mymaster");
        let named: Vec<_> = join_all(self.members.ordinals().map(ask)).await.into_iter().flatten().collect();
        let most = named.iter().find(|one| 2 * named.iter().filter(|other| other == one).count() > named.len())?;
        self.announcer_of(most.lines().next()?).await
    }

    /// As Sentinel's guide for clients has it: ask for the master, check its role, and stay until that fails.
    async fn ask_master(&self, command: &str) -> Option<String> {
        let mut master = match self.master.take() {
            Some(master) => master,
            None => {
                let mut named = self.connect(self.named_master().await?).await?;
                named.ask("ROLE").await?.starts_with("master").then_some(named)?
            }
        };
        let reply = master.ask(command).await?;
        self.master.set(Some(master));
        Some(reply)
    }

    /// The values of one field in a Sentinel's list of `replicas` or `sentinels`.
    async fn known(&self, ordinal: usize, list: &str, field: &str) -> Option<Vec<String>> {
        let reply = self.ask_sentinel(ordinal, &format!("SENTINEL {list} mymaster")).await?;
        let lines: Vec<&str> = reply.lines().collect();
        Some(lines.chunks(2).filter(|pair| pair[0] == field).map(|pair| pair[1].into()).collect())
    }
}

impl Server for Redis {
    const PROCEDURE: &str = "redis-sentinel";

    fn members(&self) -> &Members {
        &self.members
    }

    async fn version(&self) -> String {
        let info = eventually("an answer", async || self.ask(0, "INFO server").await).await;
        let version = info.lines().find_map(|line| line.strip_prefix("redis_version:")).expect("a version");
        format!("{version} ({} members, chart {:?})", self.members.count(), self.chart)
    }

    fn policy(&self) -> Value {
        let [ca, cert, key] = ["ca.crt", "tls.crt", "tls.key"].map(|file| self.pki.path(file));
        match self.chart {
            Chart::RedisHaWithTls => json!({"procedure": {"with": {"caFile": ca, "certFile": cert, "keyFile": key}}}),
            _ => json!({}),
        }
    }

    fn secrets(&self) -> Vec<String> {
        vec!["sesame".into()]
    }

    async fn write(&self, number: u64) -> bool {
        self.ask_master(&format!("SADD numbers {number}")).await.is_some()
    }

    async fn stored(&self) -> Option<HashSet<u64>> {
        self.ask_master("SMEMBERS numbers").await?.lines().map(|number| number.parse().ok()).collect()
    }

    async fn leaders(&self) -> Option<Vec<usize>> {
        Some(vec![self.named_master().await?])
    }

    async fn is_whole(&self) -> bool {
        let sees_the_others = async |ordinal, list, field, good: &str| {
            let values = self.known(ordinal, list, field).await.unwrap_or_default();
            values.iter().filter(|value| *value == good).count() == self.members.highest()
        };
        let sees_all = async |ordinal| {
            sees_the_others(ordinal, "replicas", "master-link-status", "ok").await
                && sees_the_others(ordinal, "sentinels", "flags", "sentinel").await
        };
        self.members.all(sees_all).await
    }

    /// Every Sentinel that answers, and each that it knows.
    async fn listed(&self) -> Option<Vec<String>> {
        let mut listed = HashSet::new();
        for ordinal in self.members.ordinals() {
            let Some(addresses) = self.known(ordinal, "sentinels", "ip").await else { continue };
            listed.insert(self.members.name(ordinal));
            // Only a stable address tells a member that has left from the former pod of one that has not.
            let replicas =
                if self.chart == Chart::None { vec![] } else { self.known(ordinal, "replicas", "ip").await? };
            for address in [addresses, replicas].concat() {
                listed.insert(self.announcer_of(&address).await.map_or(address, |known| self.members.name(known)));
            }
        }
        Some(listed.into_iter().collect())
    }
}
