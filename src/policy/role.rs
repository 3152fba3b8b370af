//! A [`Role`] names a kind of pod, such as a leader. Its [`RoleTest`] says whether a pod has it.

use std::collections::BTreeMap;

use kube::core::{Selector, SelectorExt};
use serde_json::json;

use super::context::Context;
use super::error::require;
use super::{Probe, SpecError};
use crate::api;

/// A compiled role.
#[derive(Debug)]
pub struct Role {
    pub name: String,
    pub test: RoleTest,
}

#[derive(Debug)]
pub enum RoleTest {
    Labels(Selector),
    /// Its `expect` means yes, and its `deny` means no.
    Probe(Probe),
}

/// Compiles one role of a policy that is invalid as a whole.
///
/// `[clean-up-is-owed]` Owed hooks still look for pods by role. A selector is taken as it is, since even a faulty one
/// can be matched.
pub fn compile_role_for_clean_up(role: &api::Role) -> Result<Role, SpecError> {
    if let (Some(selector), None, None) = (&role.selector, &role.http, &role.exec) {
        return Ok(Role { name: role.name.clone(), test: RoleTest::Labels(selector.into()) });
    }
    Role::compile(role, &mut Context::standalone(&json!(role)))
}

impl Role {
    /// Whether these labels give a pod the role. They never do for a role that has a probe.
    pub fn matches_labels(&self, labels: &BTreeMap<String, String>) -> bool {
        match &self.test {
            RoleTest::Labels(selector) => selector.matches(labels),
            RoleTest::Probe(_) => false,
        }
    }

    pub(super) fn compile(role: &api::Role, context: &mut Context) -> Result<Self, SpecError> {
        match RoleTest::compile(role, context) {
            Ok(test) => Ok(Self { name: role.name.clone(), test }),
            Err(error) => Err(error.within(format!("role {}", role.name))),
        }
    }
}

impl RoleTest {
    fn compile(role: &api::Role, context: &mut Context) -> Result<Self, SpecError> {
        match (&role.selector, &role.http, &role.exec) {
            (Some(selector), None, None) => {
                selector.check()?;
                Ok(Self::Labels(selector.into()))
            }
            (None, Some(http), None) => Self::of_probe(Probe::http(http, context)?, &http.reading),
            (None, None, Some(exec)) => Self::of_probe(Probe::exec(exec, context)?, &exec.reading),
            _ => Err(SpecError::rule("it needs exactly one of selector, http and exec")),
        }
    }

    fn of_probe(probe: Probe, reading: &api::Reading) -> Result<Self, SpecError> {
        require(reading.expect.is_some() && reading.deny.is_some(), "a probe needs both expect and deny")?;
        require(reading.capture.is_empty(), "a probe can't capture")?;
        Ok(Self::Probe(probe))
    }
}
