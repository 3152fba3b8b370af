//! recipes/redis.yaml. Each new pod has a new address, as in a real cluster.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use futures::future::join_all;
use ondelete_e2e::process::{run, scratch};
use ondelete_e2e::recipe::{Client, shipped};
use ondelete_e2e::tools::Debian;
use ondelete_e2e::*;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::sync::Mutex;

use super::{
    assert_leader_went_first, create_members, drain_gracefully, drain_under_a_budget, pod_ip, roll,
    roll_past_crashing_exporters,
};
use crate::common::exporter;

/// Sentinel is a mode of the same program.
const PACKAGES: Debian = Debian(&["redis-server", "redis-tools"]);
const TIMEOUT: Duration = Duration::from_secs(1);

#[test]
fn the_recipe_fails_over_once_and_loses_no_write() {
    scenario(async |t| {
        t.operator_with_actions().await;
        let outcome = roll(t, shipped("redis"), start(t).await).await;
        outcome.assert_graceful(&t.removals().await);
    });
}

#[test]
fn with_a_crashing_sidecar_in_every_pod_the_master_still_fails_over_and_goes_last() {
    scenario(async |t| {
        t.operator_with_actions().await;
        roll_past_crashing_exporters(t, shipped("redis"), start(t).await).await;
    });
}

#[test]
fn a_master_that_announces_another_address_fails_over_too() {
    scenario(async |t| {
        t.operator_with_actions().await;
        let services = [0, 1, 2].map(|ordinal| t.kubelet.fix_address(&format!("service-{ordinal}")).to_string());
        let redis = start_announcing(t, &services).await;
        assert_eq!(redis.master_address().await.as_ref(), Some(&services[2]));
        roll_past_crashing_exporters(t, shipped("redis"), redis).await;
    });
}

#[test]
fn a_sentinel_that_comes_back_with_a_new_id_holds_the_rollout_until_the_others_are_reset() {
    scenario(async |t| {
        t.operator_with_actions().await;
        let redis = start(t).await;
        fs::write(t.kubelet.data_folder("redis-1").join("forgetful"), "").unwrap();
        t.apply(shipped("redis")).await;
        let revision = t.change_template("redis", exporter("exporter:2")).await;
        t.wait_for_message("redis", "GateFailed", "run SENTINEL RESET mymaster").await;
        assert_eq!(t.removals().await, ["redis-1"]);

        assert_eq!(redis.ask_sentinels("SENTINEL RESET mymaster").await.len(), 3);
        t.wait_until_rolled("redis", &revision).await;
        assert_eq!(t.removals().await, ["redis-1", "redis-0", "redis-2"]);
    });
}

#[test]
#[ignore = "a measurement for docs/recipes.md"]
fn a_bare_policy_takes_the_master_first() {
    scenario(async |t| {
        t.operator().await;
        // Sentinel asks the master for its replicas every 10 s. One that it misses is lost when that master goes.
        let bare = policy("redis", json!({"minReadySeconds": 15}));
        let outcome = roll(t, bare, start(t).await).await;
        assert_leader_went_first(t, &outcome).await;
    });
}

#[test]
#[ignore = "a measurement for docs/recipes.md"]
fn a_failover_without_the_pause_loses_writes() {
    scenario(async |t| {
        t.operator_with_actions().await;
        let mut recipe = shipped("redis");
        recipe["spec"]["hooks"]["beforePod"][1]["exec"]["command"] =
            json!(["redis-cli", "-e", "-p", "26379", "sentinel", "failover", "mymaster"]);
        assert_ne!(roll(t, recipe, start(t).await).await.lost, 0);
    });
}

#[test]
fn a_drain_of_the_masters_node_moves_leadership_once_and_loses_no_write() {
    scenario(async |t| drain_gracefully(t, "redis", start).await);
}

#[test]
#[ignore = "a measurement for docs/disruptions.md"]
fn a_drain_with_only_a_disruption_budget_takes_the_master() {
    scenario(async |t| drain_under_a_budget(t, "redis", start).await);
}

/// Creates the set `redis`, in which redis-2 is the master.
pub async fn start(t: &Scenario) -> Redis {
    start_announcing(t, &[]).await
}

/// The same, with members that announce these addresses in place of their pods'.
async fn start_announcing(t: &Scenario, services: &[String]) -> Redis {
    let peers = scratch("peers");
    let image = Image::default().with(&PACKAGES.command("redis-server")).with(&cli_for_the_own_pod().await);
    t.kubelet.install("redis", image.env("PEERS", &peers.to_string_lossy()).env("SERVICES", &services.join(" ")));
    let container = |name: &str, probe: &str| {
        json!({
            "name": name,
            "image": "redis:7",
            "env": [pod_ip()],
            "command": ["sh", repository("e2e/tests/e2e/recipes/servers/redis.sh"), name],
            "readinessProbe": {
                "exec": {"command": ["sh", "-c", probe]},
                "periodSeconds": 1,
                "timeoutSeconds": 5,
            },
        })
    };
    let in_service = "redis-cli info replication | grep -q -e role:master -e master_link_status:up";
    let containers = vec![container("redis", in_service), container("sentinel", "redis-cli -e -p 26379 ping")];
    create_members(t, "redis", 3, containers).await;
    let redis = Redis { peers, master: Mutex::default() };
    until("each Sentinel to know all members", async || {
        let views = redis.ask_sentinels("INFO sentinel").await;
        views.iter().filter(|view| view.iter().any(|line| line.ends_with("slaves=2,sentinels=3"))).count() == 3
    })
    .await;
    redis
}

/// Pods here have no localhost of their own, so this redis-cli defaults to the pod's address.
async fn cli_for_the_own_pod() -> Command {
    let real = PACKAGES.command("redis-cli");
    let path = scratch("bin").join("redis-cli");
    let script = format!("#!/bin/sh\nexec '{}' -h \"$POD_IP\" \"$@\"\n", real.get_program().display());
    // Another process does the writing: a file that a forked child of ours held open could not be run.
    run(Command::new("sh").args(["-c", r#"printf %s "$1" > "$0" && chmod +x "$0""#]).arg(&path).arg(script))
        .await
        .success();
    Command::new(path)
}

/// As Sentinel's guide for clients has it: ask for the master, check its role, and stay until that fails.
pub struct Redis {
    peers: PathBuf,
    master: Mutex<Option<Connection>>,
}

impl Redis {
    async fn ask_sentinels(&self, command: &str) -> Vec<Vec<String>> {
        let addresses = fs::read_dir(&self.peers).unwrap().map(|file| file.unwrap().file_name().into_string().unwrap());
        let asked = addresses.map(|address| async move { Connection::open(&address, 26379).await?.ask(command).await });
        join_all(asked).await.into_iter().flatten().collect()
    }

    /// The one that two Sentinels name.
    async fn master_address(&self) -> Option<String> {
        let named = self.ask_sentinels("SENTINEL get-master-addr-by-name mymaster").await;
        named.iter().find(|one| named.iter().filter(|other| other == one).count() >= 2)?.first().cloned()
    }

    async fn ask_master(&self, command: &str) -> Option<Vec<String>> {
        let mut kept = self.master.lock().await;
        let mut master = match kept.take() {
            Some(master) => master,
            None => {
                let mut named = Connection::open(&self.master_address().await?, 6379).await?;
                (named.ask("ROLE").await?[0] == "master").then_some(named)?
            }
        };
        let reply = master.ask(command).await?;
        *kept = Some(master);
        Some(reply)
    }
}

impl Client for Redis {
    async fn write(&self, number: u64) -> bool {
        self.ask_master(&format!("SADD numbers {number}")).await.is_some()
    }

    async fn stored(&self) -> Option<HashSet<u64>> {
        self.ask_master("SMEMBERS numbers").await?.iter().map(|number| number.parse().ok()).collect()
    }

    async fn leader(&self) -> Option<String> {
        let pod = fs::read_to_string(self.peers.join(self.master_address().await?)).ok()?;
        pod.strip_suffix('\n').map(str::to_owned)
    }
}

struct Connection(BufReader<TcpStream>);

impl Connection {
    async fn open(address: &str, port: u16) -> Option<Self> {
        Some(Self(BufReader::new(TcpStream::connect((address, port)).await.ok()?)))
    }

    /// The lines of all values in the reply. None for an error.
    async fn ask(&mut self, command: &str) -> Option<Vec<String>> {
        self.0.write_all(format!("{command}\r\n").as_bytes()).await.ok()?;
        let mut lines = Vec::new();
        let mut values_left = 1;
        while values_left > 0 {
            values_left -= 1;
            match self.line().await?.split_at_checked(1)? {
                ("*", count) => values_left += count.parse::<usize>().ok()?,
                ("+" | ":", value) => lines.push(value.into()),
                ("$", length) => {
                    let mut bytes_left = length.parse::<usize>().ok()? + 2;
                    while bytes_left > 0 {
                        lines.push(self.line().await?);
                        bytes_left -= lines.last()?.len() + 2;
                    }
                }
                _ => return None,
            }
        }
        Some(lines)
    }

    async fn line(&mut self) -> Option<String> {
        let mut line = String::new();
        tokio::time::timeout(TIMEOUT, self.0.read_line(&mut line)).await.ok()?.ok()?;
        line.strip_suffix("\r\n").map(str::to_owned)
    }
}
