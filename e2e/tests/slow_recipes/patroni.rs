//! PostgreSQL with Patroni, which keeps its state in an etcd of its own.

use std::collections::HashSet;
use std::path::PathBuf;

use ondelete_e2e::plane::free_port;
use ondelete_e2e::process::scratch;
use ondelete_e2e::recipe::Client;
use ondelete_e2e::tools::Debian;
use ondelete_e2e::*;
use tokio::process::Command;

use crate::members::{Members, alone, patiently, readable_copy};

const PACKAGES: Debian = Debian(&["patroni", "python3-etcd", "postgresql-15", "postgresql-client-15"]);

#[test]
#[ignore = "slow: installs and starts three PostgreSQL servers"]
fn the_leader_switches_over_once_and_goes_last() {
    alone(async |t| roll(t, "Patroni", false).await);
}

#[test]
#[ignore = "slow: installs and starts three PostgreSQL servers"]
fn the_same_recipe_serves_synchronous_mode() {
    alone(async |t| roll(t, "Patroni, synchronous", true).await);
}

async fn roll(t: &Scenario, label: &str, synchronous: bool) {
    let packages = readable_copy(&PACKAGES.root());
    let image = Image::default()
        .env("PACKAGES", &packages.to_string_lossy())
        .env("ETCD", &start_etcd(t))
        .env("SYNCHRONOUS", &synchronous.to_string());
    let members = Members::new(t, "postgres", 8008);
    members.start(t, image, include_str!("servers/patroni.sh"), "/readiness").await;
    let postgres = Postgres { members: members.clone(), packages };

    let streams = async |ordinal| {
        let leader = members.get(ordinal, "/leader").await.unwrap_or_default();
        leader.items("/replication").iter().filter(|replica| replica["state"] == "streaming").count() == 2
    };
    patiently("a whole cluster that the first pod does not lead", async || {
        if streams(0).await {
            members.ask(0, "POST", "/switchover", json!({"leader": members.name(0)})).await;
        }
        streams(1).await || streams(2).await
    })
    .await;
    postgres.sql("create table numbers (number bigint primary key)").await.expect("the table is created");

    members.manage(t, "patroni").await;
    members.roll_gracefully(t, label, postgres).await;
}

/// Gives its address.
fn start_etcd(t: &Scenario) -> String {
    let [clients, peers] = [free_port(), free_port()].map(|port| format!("127.0.0.1:{port}"));
    let mut etcd = tools::etcd().command();
    etcd.current_dir(scratch("patroni-etcd")).args(["--unsafe-no-fsync", "--name=local"]).args([
        format!("--listen-client-urls=http://{clients}"),
        format!("--advertise-client-urls=http://{clients}"),
        format!("--listen-peer-urls=http://{peers}"),
        format!("--initial-advertise-peer-urls=http://{peers}"),
        format!("--initial-cluster=local=http://{peers}"),
    ]);
    if cfg!(target_arch = "aarch64") {
        etcd.env("ETCD_UNSUPPORTED_ARCH", "arm64");
    }
    t.spawn(&etcd);
    clients
}

struct Postgres {
    members: Members,
    packages: PathBuf,
}

impl Postgres {
    /// Runs on whichever member takes writes.
    async fn sql(&self, statement: &str) -> Option<String> {
        let hosts = self.members.addresses.map(|address| address.to_string()).join(",");
        let mut psql = Command::new(self.packages.join("usr/lib/postgresql/15/bin/psql"));
        psql.env("LD_LIBRARY_PATH", self.packages.join(format!("usr/lib/{}-linux-gnu", std::env::consts::ARCH)));
        psql.args(["--no-psqlrc", "--tuples-only", "--no-align", "--command", statement]);
        psql.arg(format!("host={hosts} port=5432 user=postgres target_session_attrs=read-write connect_timeout=5"));
        let output = psql.kill_on_drop(true).output().await.expect("psql starts");
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

impl Client for Postgres {
    async fn write(&self, number: u64) -> bool {
        self.sql(&format!("insert into numbers values ({number})")).await.is_some()
    }

    async fn stored(&self) -> Option<HashSet<u64>> {
        self.sql("select number from numbers").await?.lines().map(|line| line.parse().ok()).collect()
    }

    async fn leader(&self) -> Option<String> {
        self.members.claimant("/primary", |_, _| true).await
    }
}
