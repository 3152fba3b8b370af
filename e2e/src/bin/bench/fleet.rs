//! Latency and memory among 10,000 pods in one namespace.

use std::ops::Range;

use futures::{StreamExt, stream};
use ondelete_e2e::objects::slots;
use ondelete_e2e::wait::within;
use ondelete_e2e::{Api, Object, POD, POLICY, Plane, SET, Signal, Value, json, policy};

use crate::latency::Subject;
use crate::memory::{Measured, PATIENCE};
use crate::pods::{pod_of, ready, realistic_set};
use crate::report::Report;

pub const PODS_PER_SET: usize = 10;
/// It sorts in the middle of the others. That matters, since etcd counts the keys that follow those it is asked for.
const NAME: &str = "db";

pub async fn measure(report: &mut Report) {
    let plane = Plane::start().await;
    plane.install_crd().await;
    let api = plane.admin("default");
    let fleet = Fleet { plane: &plane, api: &api };
    let mut subject = Subject::create(&api, NAME).await;

    let operator = fleet.start(0..0).await;
    let idle = operator.peak_mib();
    operator.stop().await;

    fleet.grow(0..1000).await;
    let operator = fleet.start(0..1000).await;
    let (floor, own) = subject.medians(&operator.0).await;
    report.add("The floor, with 10,000 other pods in the namespace", floor, "ms", None);
    report.add("Ready to next removal, with 10,000 other pods in the namespace", own, "ms", None);
    operator.relist(&plane).await;
    let peak = operator.peak_mib();
    report.add("Peak memory, 1,000 policies over 10,000 pods, with start-up and a relist", peak, "MiB", Some(43.0));
    operator.stop().await;

    fleet.set_strategy(0..1000, json!({"type": "RollingUpdate"})).await;
    let among_others = fleet.start(0..0).await.peak_mib();
    report.add("Added peak memory, 10,000 pods of 1,000 RollingUpdate sets", among_others - idle, "MiB", Some(5.0));
}

pub struct Fleet<'a> {
    pub plane: &'a Plane,
    pub api: &'a Api,
}

fn name(index: usize) -> String {
    format!("{}{index}", ["cache", "store"][index % 2])
}

pub async fn each(indices: Range<usize>, work: impl AsyncFn(usize)) {
    stream::iter(indices).for_each_concurrent(12, |index| work(index)).await;
}

impl Fleet<'_> {
    /// The controller gives each set its revision. The pods are then made directly, which is several times quicker.
    pub async fn grow(&self, sets: Range<usize>) {
        eprintln!("Growing the fleet to {} pods.", sets.end * PODS_PER_SET);
        let api = self.api;
        each(sets.clone(), async |index| {
            _ = api.request("POST", &api.collection(SET), &realistic_set(&name(index), 0)).await
        })
        .await;
        self.until_each(sets.clone(), Object::is_observed).await;
        self.plane.controller_manager().signal(Signal::SIGSTOP);
        each(sets.clone(), async |index| {
            let set = api.patch(SET, &name(index), json!({"spec": {"replicas": PODS_PER_SET}})).await;
            for ordinal in 0..PODS_PER_SET {
                let pod = api.request("POST", &api.collection(POD), &pod_of(&set, ordinal)).await;
                api.patch(POD, &format!("{}/status", pod.name()), ready()).await;
            }
        })
        .await;
        self.plane.controller_manager().signal(Signal::SIGCONT);
        self.until_each(sets.clone(), Object::is_observed).await;
        for index in sets {
            within(PATIENCE, "a set to be whole", async || self.is_whole_or_mend(index).await.then_some(())).await;
        }
    }

    /// A controller that hears of the pods before it hears of the new `replicas` deletes some, and no kubelet runs.
    async fn is_whole_or_mend(&self, index: usize) -> bool {
        let api = self.api;
        let set = self.api.get(SET, &name(index)).await;
        let counts = ["/status/updatedReplicas", "/status/readyReplicas"].map(|count| set.number(count));
        if counts == [PODS_PER_SET as i64; 2] {
            return true;
        }
        for slot in slots(&set) {
            let Ok(pod) = api.try_get(POD, &slot).await else { continue };
            if pod.is_terminating() {
                api.request("DELETE", &api.path(POD, &slot), &json!({"gracePeriodSeconds": 0})).await;
            } else if !pod.holds("Ready") {
                api.patch(POD, &format!("{slot}/status"), ready()).await;
            }
        }
        false
    }

    async fn until_each(&self, sets: Range<usize>, holds: impl Fn(&Value) -> bool) {
        for index in sets {
            within(PATIENCE, "the controller to catch up", async || {
                self.api.try_get(SET, &name(index)).await.ok().filter(&holds)
            })
            .await;
        }
    }

    async fn set_strategy(&self, sets: Range<usize>, strategy: Value) {
        each(sets.clone(), async |index| {
            _ = self.api.patch(SET, &name(index), json!({"spec": {"updateStrategy": strategy}})).await
        })
        .await;
        self.until_each(sets, Object::is_observed).await;
    }

    pub async fn add_policies(&self, sets: Range<usize>) {
        let api = self.api;
        let policies = api.collection(POLICY);
        each(sets, async |index| _ = api.request("POST", &policies, &policy(&name(index), json!({}))).await).await;
    }

    /// Leaves only new policies, for the set of 20 and for these.
    async fn renew_policies(&self, sets: Range<usize>) {
        let api = self.api;
        let old = api.list(POLICY).await;
        each(0..old.len(), async |index| _ = api.delete(POLICY, old[index].name()).await).await;
        api.apply(policy(NAME, json!({}))).await;
        self.add_policies(sets).await;
    }

    /// Starts an operator on new policies, and waits until it has made each Ready.
    async fn start(&self, sets: Range<usize>) -> Measured {
        self.renew_policies(sets.clone()).await;
        let operator = Measured::start(self.plane, &[]);
        operator.until_ready(sets.len() + 1).await;
        operator
    }
}
