//! The [`StepContext`]: what the steps of one request share.
//!
//! The subject is the pod whose turn it is. The successor is another pod, which a hook may hand the subject's work to.

use tokio::time::Instant;
use tracing::debug;

use super::error::StepError;
use super::pods::{self, LivePod};
use super::roles::{RoleTable, Unclear, has_roles_by_label};
use super::trial::Transcript;
use super::{RecentPods, StepRunner};
use crate::api::{Coverage, StepCause, Variables};
use crate::cluster::{ApiError, read};
use crate::plan::{Member, StepResult, StepScope};
use crate::policy::{CAUSE_VARIABLE, Step, size_variables};

/// How many pods are probed at one time.
pub const PODS_AT_ONCE: usize = 8;

/// The hooks after a scale-down have no pod to take these from, so its turn keeps them.
const OUTLAST_THE_POD: [&str; 3] = ["SET_NAME", "POD_IP", "NODE_NAME"];

/// The state of one request while it runs.
pub struct StepContext<'a> {
    pub runner: &'a StepRunner,
    pub scope: &'a StepScope,
    /// One for each of `scope.members`, in the same order. Other code names a pod by its index here.
    pub pods: Vec<LivePod<'a>>,
    recent: &'a RecentPods,
    pub role_table: RoleTable<'a>,
    pub variables: Variables,
    /// When the oldest answer that the result rests on was asked for: `[evidence-is-fresh]`.
    pub asked_at: Instant,
    /// What the planner will be told.
    pub result: StepResult,
    /// What each pod has answered, if a person tries the steps.
    pub transcript: Option<Transcript>,
}

impl<'a> StepContext<'a> {
    /// Reads the pods, and gives the variables their values.
    pub async fn read(runner: &'a StepRunner, scope: &'a StepScope, recent: &'a RecentPods) -> Result<Self, ApiError> {
        // [evidence-is-fresh] A label that tells a role is an answer, and may have moved a moment ago.
        let pods = match pods::recall(scope, recent).filter(|_| !has_roles_by_label(scope)) {
            Some(pods) => pods,
            None => pods::read(&runner.cluster, scope, recent).await?,
        };
        let mut variables = Variables::from([
            ("NAMESPACE".into(), scope.policy.namespace.clone()),
            (CAUSE_VARIABLE.into(), format!("{:?}", StepCause::from(scope.cause))),
        ]);
        variables.extend(size_variables(pods.len()));
        variables.extend(scope.captured.clone());
        let mut result = StepResult::default();
        if let Some(subject) = scope.subject {
            variables.extend(pods[subject].variables());
        } else {
            let of_its_set = pods.iter().find(|pod| scope.captured.get("SET_NAME") == Some(&pod.member.set.name));
            variables.extend(of_its_set.or(pods.first()).map(LivePod::rollout_variables).unwrap_or_default());
        }
        if scope.subject.is_some_and(|subject| pods[subject].member.departing) {
            result.captured = variables
                .iter()
                .filter(|(name, _)| OUTLAST_THE_POD.contains(&name.as_str()))
                .map(|(name, value)| (name.clone(), value.clone()))
                .collect();
        }
        let role_table = RoleTable::new(&scope.compiled.roles, &scope.compiled.roles_for_clean_up);
        Ok(Self {
            runner,
            scope,
            pods,
            recent,
            role_table,
            variables,
            asked_at: Instant::now(),
            result,
            transcript: None,
        })
    }

    /// Labels and addresses may have changed.
    pub async fn read_pods_again(&mut self) -> Result<(), ApiError> {
        self.pods = pods::read(&self.runner.cluster, self.scope, self.recent).await?;
        Ok(())
    }

    /// The indices of the pods that are wanted.
    pub fn pods_where(&self, wanted: impl Fn(&LivePod) -> bool) -> Vec<usize> {
        (0..self.pods.len()).filter(|index| wanted(&self.pods[*index])).collect()
    }

    pub fn is_subject(&self, index: usize) -> bool {
        self.scope.subject == Some(index)
    }

    /// Makes variables known to the later steps of this request, and to the planner.
    pub fn keep(&mut self, captured: Variables) {
        self.variables.extend(captured.clone());
        self.result.captured.extend(captured);
    }

    pub fn successor_name(&self) -> Option<&str> {
        self.variables.get("SUCCESSOR_NAME").map(String::as_str)
    }

    /// Chooses another available pod, an updated one if any, or else an impaired one. An earlier choice stands for as
    /// long as it qualifies. A pod that is about to be drained itself is the last choice.
    pub async fn choose_successor(&mut self) -> Result<(), StepError> {
        let mut qualified = self.qualified_successors(|member| member.serving).await;
        if !qualified.as_ref().is_ok_and(|pods| !pods.is_empty()) {
            qualified = self.qualified_successors(|member| member.second_choice && !member.serving).await;
        }
        let qualified = qualified.map_err(|error| StepError::NoSuccessorWithRole(Box::new(error)))?;

        let mut candidates: Vec<&LivePod> = qualified.into_iter().map(|index| &self.pods[index]).collect();
        let cordoned = self.cordoned_nodes().await;
        let goes_next =
            |pod: &LivePod| pod.member.draining || cordoned.iter().any(|node| pod.node_name() == Some(node));
        if !candidates.iter().all(|pod| goes_next(pod)) {
            candidates.retain(|pod| !goes_next(pod));
        }
        let earlier_choice = candidates.iter().find(|pod| Some(pod.name()) == self.successor_name());
        let updated = candidates.iter().find(|pod| pod.member.updated);
        let successor = earlier_choice.or(updated).or(candidates.first()).ok_or(StepError::NoSuccessor)?;
        self.keep(Variables::from([
            ("SUCCESSOR_NAME".into(), successor.name().into()),
            ("SUCCESSOR_IP".into(), successor.address().unwrap_or_default()),
        ]));
        Ok(())
    }

    /// The right to list nodes is optional, and the choice is safe without it.
    async fn cordoned_nodes(&self) -> Vec<String> {
        if !self.scope.policy.covers(Coverage::Drains) {
            return Vec::new();
        }
        read::cordoned_nodes(&self.runner.cluster).await.unwrap_or_default()
    }

    async fn qualified_successors(&self, wanted: fn(&Member) -> bool) -> Result<Vec<usize>, StepError> {
        let mut others = self.pods_where(|pod| wanted(pod.member) && !pod.member.departing && pod.address().is_some());
        others.retain(|index| !self.is_subject(*index));
        let role = self.scope.compiled.successor_role.as_deref();
        self.narrow_to_role(others, role, Unclear::PassOver).await
    }

    /// Logs an attempt, and counts it in the metrics.
    pub fn record_attempt(&self, step: &Step, outcome: &Result<(), StepError>) {
        let policy = &self.scope.policy;
        let result = if outcome.is_ok() { "passed" } else { "failed" };
        debug!(namespace = policy.namespace, policy = policy.name, step = step.name, result, "asked");
        let labels = [policy.namespace.as_str(), &policy.name, &step.name, result];
        self.runner.metrics.step_attempts.with_label_values(&labels).inc();
    }
}
