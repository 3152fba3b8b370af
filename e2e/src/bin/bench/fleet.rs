//! Latency, memory and processor time, as a cluster fills up.

use std::ops::Range;
use std::time::Duration;

use futures::{StreamExt, stream};
use ondelete_e2e::objects::slots;
use ondelete_e2e::wait::within;
use ondelete_e2e::{Api, Object, POD, POLICY, Plane, SET, Signal, Value, json, policy};

use crate::latency::Subject;
use crate::memory::{Measured, PATIENCE};
use crate::pods::{pod_of, ready, realistic_set};
use crate::report::Report;

const PODS_PER_SET: usize = 10;
const SETS_PER_FURTHER_NAMESPACE: usize = 100;
/// etcd counts the keys that follow those it is asked for, so it matters where a set's name sorts among the others.
const IN_THE_MIDDLE: &str = "db";
const IN_FRONT: &str = "app";

pub async fn measure(report: &mut Report, at_scale: bool, largest: Option<usize>) {
    let plane = Plane::start().await;
    plane.install_crd().await;
    let api = plane.admin("default");
    let fleet = Fleet { plane: &plane, api: &api };
    let mut subject = Subject::create(&api, IN_THE_MIDDLE).await;

    let operator = fleet.start(0..0, &[]).await;
    let idle = operator.peak_mib();
    let (floor, alone) = subject.medians(&operator.0).await;
    report.add("Ready to next removal, bare loop (the floor)", floor, "ms", None);
    report.add("Ready to next removal, set of 20", alone, "ms", None);
    report.add("That, against the floor", alone / floor, "times", Some(3.0));
    report.add("Peak memory, one small set, with its rollouts", operator.peak_mib(), "MiB", Some(16.0));
    report.memory.push((20, operator.peak_mib()));
    drop(operator);
    if !at_scale {
        return;
    }

    fleet.grow(0..100).await;
    let operator = fleet.start(0..100, &[]).await;
    let tenth = operator.cpu_seconds();
    report.memory.push((1000, operator.peak_mib()));
    drop(operator);
    fleet.grow(100..1000).await;
    let operator = fleet.start(0..1000, &[]).await;
    report.add("CPU time from start to Ready, 100 policies over 1,000 pods", tenth * 1000.0, "ms", None);
    report.add(
        "CPU time from start to Ready, 1,000 policies over 10,000 pods",
        operator.cpu_seconds() * 1000.0,
        "ms",
        None,
    );
    report.add("That, against a tenth of the fleet", operator.cpu_seconds() / tenth, "times", Some(12.0));
    let (crowded_floor, crowded) = subject.medians(&operator.0).await;
    report.add("The bare loop, with 10,000 other pods in the namespace", crowded_floor, "ms", None);
    report.add("Ready to next removal, with 10,000 other pods in the namespace", crowded, "ms", None);
    report.add("That, against the set alone", crowded / alone, "times", None);
    api.apply(policy(IN_FRONT, json!({}))).await;
    let (_, worst) = Subject::create(&api, IN_FRONT).await.medians(&operator.0).await;
    report.add("The same in the worst case: its name sorts before all others", worst / alone, "times", None);
    let peak = fleet.peak_after_relist(operator).await;
    report.add("Peak memory, 1,000 policies over 10,000 pods, with start-up and a relist", peak, "MiB", Some(43.0));
    report.memory.push((10_000, peak));

    fleet.set_strategy(0..1000, json!({"type": "RollingUpdate"})).await;
    let among_others = fleet.start(0..0, &[]).await.peak_mib();
    report.add("Added peak memory, 10,000 pods of 1,000 RollingUpdate sets", among_others - idle, "MiB", Some(5.0));

    let Some(pods) = largest.filter(|pods| *pods > 10_000) else { return };
    fleet.set_strategy(0..1000, json!({"type": "OnDelete", "rollingUpdate": null})).await;
    fleet.renew_policies(0..1000).await;
    fleet.grow_elsewhere(1000..pods / PODS_PER_SET).await;
    let operator = Measured::start(&plane, &[]);
    operator.until_ready(pods / PODS_PER_SET + 1).await;
    let peak = fleet.peak_after_relist(operator).await;
    report.add(
        &format!("Peak memory, {} policies over {pods} pods, with start-up and a relist", pods / PODS_PER_SET),
        peak,
        "MiB",
        None,
    );
    report.memory.push((pods, peak));
}

struct Fleet<'a> {
    plane: &'a Plane,
    api: &'a Api,
}

fn name(index: usize) -> String {
    format!("{}{index}", ["cache", "store"][index % 2])
}

pub async fn each(indices: Range<usize>, work: impl AsyncFn(usize)) {
    stream::iter(indices).for_each_concurrent(12, |index| work(index)).await;
}

impl Fleet<'_> {
    /// The controller gives each set its revision. The pods are then made directly, which is several times quicker.
    async fn grow(&self, sets: Range<usize>) {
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

    /// Adds sets with their policies in further namespaces. In one, each policy's live read would decode every pod.
    async fn grow_elsewhere(&self, sets: Range<usize>) {
        for first in sets.clone().step_by(SETS_PER_FURTHER_NAMESPACE) {
            let namespace = format!("fleet-{first}");
            let api = self.api.within(&namespace);
            api.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})).await;
            let elsewhere = Fleet { plane: self.plane, api: &api };
            let share = first..sets.end.min(first + SETS_PER_FURTHER_NAMESPACE);
            elsewhere.grow(share.clone()).await;
            elsewhere.add_policies(share).await;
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

    async fn add_policies(&self, sets: Range<usize>) {
        let api = self.api;
        let policies = api.collection(POLICY);
        each(sets, async |index| _ = api.request("POST", &policies, &policy(&name(index), json!({}))).await).await;
    }

    /// Leaves only new policies, for the set of 20 and for these.
    async fn renew_policies(&self, sets: Range<usize>) {
        let api = self.api;
        let old = api.list(POLICY).await;
        each(0..old.len(), async |index| _ = api.delete(POLICY, old[index].name()).await).await;
        api.apply(policy(IN_THE_MIDDLE, json!({}))).await;
        self.add_policies(sets).await;
    }

    /// Starts an operator on new policies, and waits until it has made each Ready.
    async fn start(&self, sets: Range<usize>, arguments: &[&str]) -> Measured {
        self.renew_policies(sets.clone()).await;
        let operator = Measured::start(self.plane, arguments);
        operator.until_ready(sets.len() + 1).await;
        operator
    }

    /// A restart of the API server makes the operator list everything again.
    async fn peak_after_relist(&self, operator: Measured) -> f64 {
        self.plane.restart_api_server().await;
        for resource in ["\"pods\"", "\"statefulsets\"", "\"rolloutpolicies\""] {
            operator.until_logged(|line| line.contains("watching again") && line.contains(resource), 1).await;
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
        operator.peak_mib()
    }
}
