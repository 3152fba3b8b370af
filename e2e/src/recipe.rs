//! What the tests of all recipes share: the policy as shipped, a client that keeps writing, and an eye on the leader.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::Value;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::identity::{component_rules, shipped_rules};
use crate::objects::{Object, from_yaml};
use crate::wait::within;
use crate::{Operator, POLICY, Scenario, repository};

/// Real servers take their time to start, three times over.
pub const PATIENCE: Duration = Duration::from_secs(600);

/// The policy in recipes/NAME.yaml.
pub fn shipped(name: &str) -> Value {
    let yaml = std::fs::read_to_string(repository(&format!("recipes/{name}.yaml"))).expect("the recipe's file");
    from_yaml(&yaml).into_iter().find(|object| object["kind"] == POLICY.1).expect("a policy in the recipe")
}

impl Scenario {
    /// An operator that may run commands and Jobs, with the shipped rights for them.
    pub async fn operator_with_actions(&self) -> Operator {
        let rules = [shipped_rules(), ["exec", "jobs", "secrets"].map(component_rules).concat()].concat();
        let identity = self.identity("operator", &rules).await;
        let arguments = ["--watch-namespace", &self.namespace, "--allow-exec", "--allow-jobs"];
        let operator = self.launch(&identity.kubeconfig, &arguments).await;
        operator.wait_until_ready().await;
        operator
    }

    /// Like `wait_until_done`, with patience for real servers.
    pub async fn wait_until_rolled(&self, policy: &str, revision: &str) {
        within(PATIENCE, &format!("policy {policy} to reach {revision}"), async || {
            let policy = self.get(POLICY, policy).await;
            assert!(!policy.holds("Stalled"), "the rollout stalled: {}", policy.message());
            let reached = policy.items("/status/targets").iter().any(|target| target["updateRevision"] == revision);
            (reached && policy.reason() == "UpToDate").then_some(())
        })
        .await;
    }
}

/// An application's view of a cluster.
pub trait Client: Send + Sync + 'static {
    /// Stores this number under a key of its own. True if the cluster acknowledged it.
    fn write(&self, number: u64) -> impl Future<Output = bool> + Send;
    /// All numbers that the cluster holds. None if it can't say now.
    fn stored(&self) -> impl Future<Output = Option<HashSet<u64>>> + Send;
    /// The name of the pod that leads. None if there is none, or no way to tell.
    fn leader(&self) -> impl Future<Output = Option<String>> + Send;
}

#[derive(Default)]
struct Seen {
    acknowledged: Vec<(u64, Instant)>,
    leaders: Vec<String>,
}

/// Writes one number after another, and notes each new leader.
pub struct Witness<C> {
    client: Arc<C>,
    seen: Arc<Mutex<Seen>>,
    stop: watch::Sender<bool>,
    tasks: [JoinHandle<()>; 2],
}

impl<C: Client> Witness<C> {
    /// Returns once a write has been acknowledged and a leader seen.
    pub async fn start(client: C) -> Self {
        let client = Arc::new(client);
        let seen = Arc::<Mutex<Seen>>::default();
        let stop = watch::Sender::new(false);
        let tasks = [
            tokio::spawn(keep_writing(client.clone(), seen.clone(), stop.subscribe())),
            tokio::spawn(follow_the_leader(client.clone(), seen.clone(), stop.subscribe())),
        ];
        let witness = Self { client, seen, stop, tasks };
        witness.wait_for_progress().await;
        witness
    }

    /// The pod that leads now. It waits while there is none.
    pub async fn leader(&self) -> String {
        within(PATIENCE, "a leader", async || self.client.leader().await).await
    }

    /// Waits for one more write, so that a pause at the very end counts, and reads everything back.
    pub async fn finish(self) -> Outcome {
        self.wait_for_progress().await;
        self.stop.send_replace(true);
        for task in self.tasks {
            task.await.expect("the client does not panic");
        }
        let stored = within(PATIENCE, "the writes to be read back", async || self.client.stored().await).await;
        let Seen { acknowledged, leaders } = std::mem::take(&mut *self.seen.lock().unwrap());
        Outcome {
            acknowledged: acknowledged.len(),
            lost: acknowledged.iter().filter(|(number, _)| !stored.contains(number)).count(),
            longest_pause: acknowledged.windows(2).map(|pair| pair[1].1 - pair[0].1).max().unwrap_or_default(),
            leaders,
        }
    }

    async fn wait_for_progress(&self) {
        let before = self.seen.lock().unwrap().acknowledged.len();
        within(PATIENCE, "a write to be acknowledged by a leader", async || {
            let leader = self.client.leader().await?;
            let seen = self.seen.lock().unwrap();
            (seen.acknowledged.len() > before && seen.leaders.last() == Some(&leader)).then_some(())
        })
        .await;
    }
}

async fn keep_writing(client: Arc<impl Client>, seen: Arc<Mutex<Seen>>, stop: watch::Receiver<bool>) {
    for number in (0..).take_while(|_| !*stop.borrow()) {
        if client.write(number).await {
            seen.lock().unwrap().acknowledged.push((number, Instant::now()));
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

async fn follow_the_leader(client: Arc<impl Client>, seen: Arc<Mutex<Seen>>, stop: watch::Receiver<bool>) {
    while !*stop.borrow() {
        if let Some(leader) = client.leader().await {
            let leaders = &mut seen.lock().unwrap().leaders;
            leaders.push(leader);
            leaders.dedup();
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub acknowledged: usize,
    /// Acknowledged, and not there at the end.
    pub lost: usize,
    /// Between two acknowledged writes.
    pub longest_pause: Duration,
    /// In the order in which they led.
    pub leaders: Vec<String>,
}

impl Outcome {
    /// Each of three members was replaced once, the leader last; leadership moved once; no write was lost.
    #[track_caller]
    pub fn assert_graceful(&self, removals: &[String]) {
        assert_eq!(self.lost, 0, "acknowledged writes are lost: {self}");
        assert_eq!((removals.len(), removals.iter().collect::<HashSet<_>>().len()), (3, 3), "removed {removals:?}");
        assert_eq!(removals.last(), self.leaders.first(), "the leader did not go last: {removals:?}, {self}");
        assert_eq!(self.leaders.len(), 2, "leadership did not move once: {self}");
    }
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { acknowledged, lost, longest_pause, leaders } = self;
        let leaders = leaders.join(" > ");
        let pause = longest_pause.as_secs_f64();
        write!(f, "leaders {leaders}, longest pause {pause:.2} s, lost {lost} of {acknowledged} writes")
    }
}
