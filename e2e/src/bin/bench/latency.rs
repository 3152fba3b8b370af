//! The time from one pod's Ready to the next one's removal, as one watch sees both.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use ondelete_e2e::watch::{Task, watch_labelled};
use ondelete_e2e::{Api, Object, POD, Process, Signal, json, until};

use crate::pods::{ready, realistic_set};

const REPLICAS: usize = 20;
const ROUNDS: usize = 5;
/// A pod takes this long to start, so that the work of its creation is over by then.
const START_UP: Duration = Duration::from_millis(120);

/// A set of 20, with a kubelet for it alone: the harness's would follow every pod of the namespace.
pub struct Subject {
    api: Api,
    name: &'static str,
    gaps: Arc<Mutex<Vec<Duration>>>,
    images: usize,
    _kubelet: Task,
}

impl Subject {
    pub async fn create(api: &Api, name: &'static str) -> Self {
        let gaps: Arc<Mutex<Vec<Duration>>> = Arc::default();
        let client = api.clone();
        let record = gaps.clone();
        let mut seen = HashSet::new();
        let mut last_ready = None::<Instant>;
        let kubelet = watch_labelled(api, POD, &format!("app={name}"), move |change| {
            let api = client.clone();
            let pod = change.object;
            if change.gone || !seen.insert((pod.uid().to_owned(), pod.holds("Ready"), pod.is_terminating())) {
                return;
            }
            if pod.is_terminating() {
                record.lock().unwrap().extend(last_ready.take().map(|ready| ready.elapsed()));
                let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid()}});
                tokio::spawn(async move { api.try_request("DELETE", &api.path(POD, pod.name()), &options).await });
            } else if pod.holds("Ready") {
                last_ready = Some(Instant::now());
            } else {
                tokio::spawn(async move {
                    tokio::time::sleep(START_UP).await;
                    api.patch(POD, &format!("{}/status", pod.name()), ready()).await
                });
            }
        });
        api.apply(realistic_set(name, REPLICAS)).await;
        api.wait_for_pods(name).await;
        Self { api: api.clone(), name, gaps, images: 1, _kubelet: kubelet }
    }

    /// The medians in milliseconds, of the bare loop and of the operator. They take turns, so that both meet the
    /// same machine; the operator is frozen while it is not its turn.
    pub async fn medians(&mut self, operator: &Process) -> (f64, f64) {
        let (mut bare, mut own): (Vec<Duration>, Vec<Duration>) = Default::default();
        for _ in 0..ROUNDS {
            operator.signal(Signal::SIGSTOP);
            bare.extend(self.roll(true).await);
            operator.signal(Signal::SIGCONT);
            self.api.wait_until_done(self.name).await;
            own.extend(self.roll(false).await);
            self.api.wait_until_done(self.name).await;
        }
        (median(bare), median(own))
    }

    async fn roll(&mut self, bare: bool) -> Vec<Duration> {
        self.gaps.lock().unwrap().clear();
        self.images += 1;
        let revision = self.api.set_image(self.name, &format!("app:{}", self.images)).await;
        let _loop = bare.then(|| bare_loop(&self.api, self.name, revision));
        until("every pod to go", async || self.gaps.lock().unwrap().len() == REPLICAS).await;
        tokio::time::sleep(START_UP * 2).await;
        self.api.wait_for_pods(self.name).await;
        // The first follows the change of template, not a pod's Ready.
        self.gaps.lock().unwrap().drain(..).skip(1).collect()
    }
}

fn median(mut gaps: Vec<Duration>) -> f64 {
    gaps.sort_unstable();
    gaps[gaps.len() / 2].as_secs_f64() * 1000.0
}

/// The floor: evicts the next pod on each Ready event, with no checks.
fn bare_loop(api: &Api, name: &'static str, revision: String) -> Task {
    let client = api.clone();
    let mut next = (0..REPLICAS).rev();
    let mut seen = HashSet::new();
    let mut evict = move || {
        let Some(ordinal) = next.next() else { return };
        let api = client.clone();
        let pod = format!("{name}-{ordinal}");
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
        tokio::spawn(async move { api.request("POST", &api.path(POD, &format!("{pod}/eviction")), &eviction).await });
    };
    evict();
    watch_labelled(api, POD, &format!("app={name}"), move |change| {
        let pod = change.object;
        if pod.revision() == revision && pod.holds("Ready") && seen.insert(pod.uid().to_owned()) {
            evict();
        }
    })
}
