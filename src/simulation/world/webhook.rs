//! The way of other people's removals through the operator's webhook, which is the real [`admission::judge`].
//!
//! It reads live, and any replica answers, so neither a crash nor a frozen watch touches it.

use std::sync::Arc;

use super::server::Server;
use crate::model::{Compiled, Policy, Snapshot, Workload};
use crate::plan::admission::{self, Attempt, Verdict};
use crate::policy::Capabilities;
use crate::simulation::oracle::disruptions;

#[derive(Default)]
pub struct Webhook {
    /// Evictions then pass unasked, and the controller's deletes fail.
    pub is_away: bool,
    /// By the policy's generation. To compile for each request would take most of the run.
    compiled: Option<(i64, Compiled)>,
}

impl Webhook {
    fn compile(&mut self, policy: &Policy) -> Compiled {
        self.compiled.take_if(|(generation, _)| *generation != policy.generation);
        let (_, compiled) = self.compiled.get_or_insert_with(|| (policy.generation, policy.compile(Capabilities::ALL)));
        compiled.clone()
    }
}

impl Server {
    /// Lets the drainers and the sets' controllers ask for what they want gone. Returns whether one has finished.
    pub fn send_removals_of_others(&mut self) -> Result<bool, String> {
        let mut any_finished = self.run_drainers()?;
        let sets = self.cluster.sets.iter_mut();
        let surplus: Vec<String> = sets.flat_map(|set| std::mem::take(&mut set.unsent_deletes)).collect();
        for pod_name in surplus {
            any_finished |= self.delete_for_the_controller(&pod_name)?;
        }
        Ok(any_finished)
    }

    /// The webhook is asked before the PodDisruptionBudget. Returns whether the pod has gone.
    pub(super) fn evict_for_a_drainer(&mut self, pod_name: &str, pod_uid: &str) -> Result<bool, String> {
        let is_asked = !self.webhook.is_away;
        if is_asked && !self.webhook_admits(Attempt::Eviction, pod_name, None) {
            self.oracle.refusals.note(pod_uid, &self.cluster);
            return Ok(false);
        }
        if self.store().refuses_eviction(pod_uid, &self.cluster) {
            return Ok(false);
        }
        self.trace(format_args!("    a drainer evicts {pod_uid}"));
        if !is_asked {
            self.reach("an eviction passed while the webhook was away");
        }
        let is_ours = is_asked && disruptions::answers_for_eviction(&self.cluster, pod_uid);
        self.let_go(pod_uid, is_ours)?;
        Ok(true)
    }

    fn delete_for_the_controller(&mut self, pod_name: &str) -> Result<bool, String> {
        let Some(pod_uid) = self.cluster.uid_of_staying_pod(pod_name) else { return Ok(false) };
        // A webhook that is away may be unable to narrow its entry, so this fails whatever the policy says by now.
        if self.webhook.is_away {
            self.reach("a delete failed while the webhook was away");
            return Ok(false);
        }
        if !self.webhook_admits(Attempt::Delete, pod_name, None) {
            self.reach("held a pod against its controller");
            return Ok(false);
        }
        self.trace(format_args!("    the controller deletes {pod_uid}"));
        if self.cluster.sets[0].view.replicas == 0 {
            self.reach("a scale to zero was not held");
        }
        let is_ours = disruptions::answers_for_delete(&self.cluster, &pod_uid);
        self.let_go(&pod_uid, is_ours)?;
        Ok(true)
    }

    /// A removal that the operator answers for is judged like one of its own.
    fn let_go(&mut self, pod_uid: &str, is_ours: bool) -> Result<(), String> {
        if is_ours {
            self.check_admission(pod_uid)?;
            self.terminate(pod_uid);
        } else if let Some(pod) = self.cluster.pod_mut(pod_uid) {
            pod.terminate();
        }
        self.follow_the_pods();
        Ok(())
    }

    /// A refusal may put a request on record, which is a write to the policy.
    pub(super) fn webhook_admits(&mut self, attempt: Attempt, pod_name: &str, pod_uid: Option<&str>) -> bool {
        let snapshot = self.live_snapshot();
        let verdict = admission::judge(&snapshot, attempt, pod_name, pod_uid, self.cluster.now);
        let Verdict::Refuse { record, .. } = verdict else { return true };
        self.trace(format_args!("    the webhook refuses {attempt:?} of {pod_name}"));
        if let Some(request) = record {
            let drains = &mut self.cluster.write_main_policy().drains;
            drains.retain(|earlier| earlier.pod_uid != request.pod_uid);
            drains.push(request);
        }
        false
    }

    fn live_snapshot(&mut self) -> Snapshot {
        let policy: Arc<Policy> = self.cluster.policies[0].clone();
        let compiled = self.webhook.compile(&policy);
        let mut workloads: Vec<Workload> = Vec::new();
        for set in self.cluster.sets.iter().filter(|set| !set.orphaned && policy.follows(&set.view)) {
            let pods = set.pods.iter().map(|pod| pod.view.clone()).collect();
            workloads.push(Workload { set: set.view.clone(), pods });
        }
        let snapshot = Snapshot::new(policy, compiled, workloads, std::iter::empty());
        Snapshot { nodes: self.cluster.nodes.clone(), ..snapshot }
    }
}
