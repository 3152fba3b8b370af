//! Finds out which role each pod has, by its labels or by a probe.
//!
//! A pod has one role or none. Its role is unclear if a probe fails, or says neither yes nor no.

use futures::{StreamExt, stream};

use super::check::Asked;
use super::context::{PODS_AT_ONCE, StepContext};
use super::error::StepError;
use super::pods::LivePod;
use super::probe::Patience;
use super::probe_error::ProbeError;
use super::response::Judged;
use crate::api;
use crate::cluster::pod_lists::pods_of;
use crate::cluster::slim::PodDetails;
use crate::cluster::{ApiError, Cluster};
use crate::model::SetView;
use crate::plan::{Roles, StepScope};
use crate::policy::{DEFAULT_TIMEOUT, Probe, Role, RoleTest, SpecError, compile_role_for_clean_up, size_variables};

/// Why a pod's role is unclear.
#[derive(Debug, thiserror::Error)]
pub enum RoleError {
    #[error("it is not there")]
    PodGone,
    #[error(transparent)]
    Invalid(SpecError),
    #[error("role {role}: {error}")]
    Probe { role: String, error: ProbeError },
    #[error("role {role}: the answer meets both expect and deny ({said})")]
    Ambiguous { role: String, said: String },
}

/// What to do about a pod whose role is unclear.
#[derive(Clone, Copy, PartialEq)]
pub enum Unclear {
    Fail,
    /// Where one pod is to be chosen, another will do.
    PassOver,
}

/// The roles of a policy, whether it is valid or not.
pub enum RoleTable<'a> {
    Compiled(&'a [Role]),
    /// `[clean-up-is-owed]` The policy is invalid, so each role is compiled by itself. A faulty role fails only the
    /// pods that are tested for it.
    OfInvalidPolicy(Vec<Result<Role, SpecError>>),
}

impl<'a> RoleTable<'a> {
    /// The fallback that stands in for an invalid policy has no roles, while its spec may have some.
    pub fn new(compiled: &'a [Role], written: &[api::Role]) -> Self {
        if compiled.is_empty() {
            Self::OfInvalidPolicy(written.iter().map(compile_role_for_clean_up).collect())
        } else {
            Self::Compiled(compiled)
        }
    }

    /// The last role that matches wins, so they are tested from the last.
    fn last_first(&self) -> Vec<Result<&Role, &SpecError>> {
        match self {
            Self::Compiled(roles) => roles.iter().rev().map(Ok).collect(),
            Self::OfInvalidPolicy(roles) => roles.iter().rev().map(Result::as_ref).collect(),
        }
    }
}

impl StepContext<'_> {
    /// The role of each member that the planner calls ready. The subject's is read last: `[evidence-is-fresh]`.
    pub async fn roles(&self) -> Roles {
        let ready = self.pods_where(|pod| pod.member.ready);
        let (subject, others): (Vec<usize>, Vec<usize>) = ready.into_iter().partition(|index| self.is_subject(*index));
        let mut found = self.roles_of(others).await;
        found.extend(self.roles_of(subject).await);
        let mut roles = Roles::new();
        for (index, role) in found {
            if let Some(uid) = &self.pods[index].member.uid {
                roles.insert(uid.clone(), role.map_err(|error| error.to_string()));
            }
        }
        roles
    }

    /// A role that a label tells may have moved since the pods were read.
    pub async fn read_labels_again(&mut self) -> Result<(), ApiError> {
        if has_roles_by_label(self.scope) {
            self.read_pods_again().await?;
        }
        Ok(())
    }

    pub async fn role_of(&self, index: usize) -> Result<Option<String>, RoleError> {
        let live = &self.pods[index];
        let pod = live.pod.as_ref().ok_or(RoleError::PodGone)?;
        for role in self.role_table.last_first() {
            let role = role.map_err(|error| RoleError::Invalid(error.clone()))?;
            let has_role = match &role.test {
                RoleTest::Labels(_) => role.matches_labels(&pod.labels),
                RoleTest::Probe(probe) => says_yes(&role.name, self.ask_for_role(probe, live).await.judged)?,
            };
            if has_role {
                return Ok(Some(role.name.clone()));
            }
        }
        Ok(None)
    }

    /// Keeps the pods that have the role, if one is named. It is an error if none has it.
    pub async fn narrow_to_role(
        &self,
        indices: Vec<usize>,
        role: Option<&str>,
        unclear: Unclear,
    ) -> Result<Vec<usize>, StepError> {
        let Some(wanted) = role else { return Ok(indices) };
        let mut holders = Vec::new();
        for (index, found) in self.roles_of(indices).await {
            match found {
                Ok(Some(role)) if role == wanted => holders.push(index),
                Err(error) if unclear == Unclear::Fail => {
                    return Err(StepError::Role { pod: self.pods[index].name().to_owned(), error });
                }
                Ok(_) | Err(_) => {}
            }
        }
        if holders.is_empty() {
            return Err(StepError::NoPodWithRole(wanted.to_owned()));
        }
        Ok(holders)
    }

    async fn roles_of(&self, indices: Vec<usize>) -> Vec<(usize, Result<Option<String>, RoleError>)> {
        let lookups = stream::iter(indices).map(|index| async move { (index, self.role_of(index).await) });
        lookups.buffered(PODS_AT_ONCE).collect().await
    }

    /// The variables are those of the pod that is probed, and not the subject's.
    pub async fn ask_for_role(&self, probe: &Probe, pod: &LivePod<'_>) -> Asked {
        let mut variables = pod.variables();
        variables.extend(size_variables(self.pods.len()));
        self.ask(probe, pod, &variables, Patience { timeout: DEFAULT_TIMEOUT, has_fallback: false }).await
    }
}

/// The roles of an invalid policy count too, since its clean-up goes by them.
pub fn has_roles_by_label(scope: &StepScope) -> bool {
    let compiled = &scope.compiled;
    compiled.roles.iter().any(|role| matches!(role.test, RoleTest::Labels(_)))
        || compiled.roles_for_clean_up.iter().any(|role| role.selector.is_some())
}

/// Whether the answer to a role's probe is a yes or a no.
pub fn says_yes(role: &str, judged: Result<Judged, ProbeError>) -> Result<bool, RoleError> {
    let unclear = |error| RoleError::Probe { role: role.to_owned(), error };
    let Judged { expected, denied, ambiguity } = judged.map_err(unclear)?;
    match expected {
        Ok(_) if denied => Err(RoleError::Ambiguous { role: role.to_owned(), said: ambiguity.unwrap_or_default() }),
        Ok(_) => Ok(true),
        Err(_) if denied => Ok(false),
        Err(error) => Err(unclear(error)),
    }
}

/// The roles as far as labels tell them. Probes are left out, since only the operator can reach the pods.
pub async fn roles_by_label(cluster: &Cluster, set: &SetView, roles: &[Role]) -> Result<Roles, ApiError> {
    let mut found = Roles::new();
    for pod in pods_of::<PodDetails>(cluster, &[set]).await? {
        let role = roles.iter().rfind(|role| role.matches_labels(&pod.labels));
        found.insert(pod.uid, Ok(role.map(|role| role.name.clone())));
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_faulty_role_of_an_invalid_policy_does_not_hide_the_others() {
        let written: Vec<api::Role> = serde_json::from_value(json!([
            {"name": "faulty", "http": {"port": 80, "expect": {"matches": "("}, "deny": {}}},
            {"name": "leader", "http": {"port": 80, "path": "/$(POD_NAME)", "expect": {}, "deny": {"status": [503]}}},
        ]))
        .unwrap();
        let table = RoleTable::new(&[], &written);
        let roles = table.last_first();
        assert_eq!(roles[0].unwrap().name, "leader");
        let error = roles[1].unwrap_err().to_string();
        assert!(error.starts_with("role faulty: matches is not a regular expression"), "{error}");
    }
}
