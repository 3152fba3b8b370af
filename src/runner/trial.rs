//! Tries a policy's steps for a person: asks each role and gate, resolves each hook, and goes on after a failure.

use std::sync::{Mutex, PoisonError};

use super::RecentPods;
use super::StepRunner;
use super::check::Asked;
use super::context::StepContext;
use super::error::StepError;
use super::roles::{RoleError, says_yes};
use crate::api::StepList;
use crate::cluster::ApiError;
use crate::plan::{PlannedHook, StepScope, is_only_for_scale_downs};
use crate::policy::{Action, Role, RoleTest, Step};

/// What came of one role or step, at one pod or as a whole.
#[derive(Debug)]
pub struct Finding {
    /// `role`, `gate`, or the name of a list of hooks.
    pub kind: &'static str,
    pub step: String,
    pub pod: Option<String>,
    pub outcome: Outcome,
    /// With the values of Secrets taken out.
    pub reply: Option<String>,
}

#[derive(Debug)]
pub enum Outcome {
    /// Whether the pod has the role.
    Role(bool),
    Passed,
    /// All that it names is there. It was not run.
    Resolved,
    /// Neither a pass nor a failure.
    Remark(String),
    Failed(String),
}

/// Which roles and steps to try.
#[derive(Clone, Copy)]
pub enum Selection<'a> {
    All,
    Named(&'a str),
}

/// What one pod has answered to a check.
pub struct Answer {
    pub pod: String,
    pub error: Option<String>,
    pub reply: Option<String>,
}

#[derive(Default)]
pub struct Transcript(Mutex<Vec<Answer>>);

impl Transcript {
    pub fn note(&self, answer: Answer) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(answer);
    }

    fn into_answers(self) -> Vec<Answer> {
        self.0.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Selection<'_> {
    fn has(self, name: &str) -> bool {
        match self {
            Self::All => true,
            Self::Named(own) => own == name,
        }
    }
}

impl StepRunner {
    /// It sends no hook, and waits for no soak.
    pub async fn try_steps(&self, scope: &StepScope, selection: Selection<'_>) -> Result<Vec<Finding>, ApiError> {
        let recent = RecentPods::default();
        let mut context = StepContext::read(self, scope, &recent).await?;
        context.transcript = Some(Transcript::default());
        let spec = &scope.compiled;
        let mut findings: Vec<Finding> = Vec::new();
        for role in spec.roles.iter().filter(|role| selection.has(&role.name)) {
            findings.extend(context.try_role(role).await);
        }
        let last_gate = spec.gates.iter().rposition(|gate| selection.has(&gate.name));
        for gate in spec.gates.iter().take(last_gate.map_or(0, |index| index + 1)) {
            if matches!(selection, Selection::All) && is_only_for_scale_downs(gate) {
                let hook = PlannedHook { step: gate.clone(), list: StepList::Gates };
                let resolved = Outcome::Remark("not asked: it is for scale-downs only; ask it with --step".into());
                findings.push(context.try_to_resolve("gate", hook, resolved).await);
            } else if selection.has(&gate.name) {
                findings.extend(context.try_gate(gate).await);
            } else if gate.captures() {
                // The gate that is wanted may need its value.
                context.try_gate(gate).await;
            }
        }
        for (list, hooks) in spec.hooks.lists() {
            for step in hooks.iter().filter(|hook| selection.has(&hook.name)) {
                let hook = PlannedHook { step: step.clone(), list };
                findings.push(context.try_to_resolve(list.name(), hook, Outcome::Resolved).await);
            }
        }
        Ok(findings)
    }
}

impl StepContext<'_> {
    /// A pod that is not Ready is asked too, since a rollout may have to. It need not give a clear answer.
    async fn try_role(&self, role: &Role) -> Vec<Finding> {
        let finding = |pod, outcome, reply| Finding { kind: "role", step: role.name.clone(), pod, outcome, reply };
        let mut findings: Vec<Finding> = Vec::new();
        for live in &self.pods {
            let (outcome, reply) = match (&live.pod, &role.test) {
                (None, _) => (Outcome::Remark("not asked: there is no pod".into()), None),
                (Some(pod), RoleTest::Labels(_)) => (Outcome::Role(role.matches_labels(&pod.labels)), None),
                (Some(_), RoleTest::Probe(probe)) => {
                    let Asked { judged, reply } = self.ask_for_role(probe, live).await;
                    let outcome = says_yes(&role.name, judged).map(Outcome::Role);
                    (outcome.unwrap_or_else(|error| unclear(error, live.member.ready)), reply)
                }
            };
            findings.push(finding(Some(live.name().into()), outcome, reply));
        }
        let summary = of_all_pods(&findings);
        findings.extend(summary.map(|outcome| finding(None, outcome, None)));
        findings
    }

    async fn try_gate(&mut self, gate: &Step) -> Vec<Finding> {
        let finding = |pod, outcome, reply| Finding { kind: "gate", step: gate.name.clone(), pod, outcome, reply };
        if matches!(gate.action, Action::Delay(_)) {
            return vec![finding(None, Outcome::Remark("not asked: it only waits".into()), None)];
        }
        let outcome = self.run_gate(gate).await;
        let mut answers = self.transcript.replace(Transcript::default()).unwrap_or_default().into_answers();
        // A pod that `Any` has passed over, or another alternative of `anyOf`, does not fail the gate.
        answers.retain(|answer| answer.error.is_none() || outcome.is_err());
        let mut findings: Vec<Finding> = Vec::new();
        for Answer { pod, error, reply } in answers {
            findings.push(finding(Some(pod), error.map_or(Outcome::Passed, Outcome::Failed), reply));
        }
        let is_told = findings.iter().any(|finding| matches!(finding.outcome, Outcome::Failed(_)));
        match outcome {
            Ok(()) if findings.is_empty() => findings.push(finding(None, Outcome::Passed, None)),
            Err(StepError::Role { pod, error }) => {
                findings.push(finding(Some(pod), Outcome::Failed(error.to_string()), None))
            }
            Err(error) if !is_told => findings.push(finding(None, Outcome::Failed(error.to_string()), None)),
            _ => {}
        }
        findings.sort_by_key(|finding| self.pods.iter().position(|pod| Some(pod.name()) == finding.pod.as_deref()));
        findings
    }

    async fn try_to_resolve(&mut self, kind: &'static str, hook: PlannedHook, if_resolved: Outcome) -> Finding {
        let step = hook.step.name.clone();
        let outcome =
            self.resolve_hooks(&[hook]).await.map_or_else(|failure| Outcome::Failed(failure.error), |()| if_resolved);
        Finding { kind, step, pod: None, outcome, reply: None }
    }
}

fn unclear(error: RoleError, is_ready: bool) -> Outcome {
    let why = match error {
        // The row names the role already.
        RoleError::Probe { error, .. } => error.to_string(),
        other => other.to_string(),
    };
    if is_ready { Outcome::Failed(why) } else { Outcome::Remark(format!("unclear, and the pod is not Ready: {why}")) }
}

/// What the answers for one role say together, if their rows do not show it.
fn of_all_pods(findings: &[Finding]) -> Option<Outcome> {
    let any = |wanted: fn(&Outcome) -> bool| findings.iter().any(|finding| wanted(&finding.outcome));
    if any(|outcome| matches!(outcome, Outcome::Role(true) | Outcome::Failed(_))) {
        None
    } else if any(|outcome| matches!(outcome, Outcome::Role(false))) {
        Some(Outcome::Remark("no pod has this role, so no hook for it would run".into()))
    } else {
        Some(Outcome::Failed("no pod has given a clear answer".into()))
    }
}
