//! A RolloutLimit, and what an installation knows of all of them.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Labels, Policy};
use crate::api::{LimitSpec, LimitStatus, includes};

/// A RolloutLimit.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Limit {
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    /// A field that can't be understood has its default, which matches the most.
    pub spec: LimitSpec,
    /// Why it can't be understood.
    pub error: Option<String>,
    pub status: LimitStatus,
    /// Nothing is known of its holders, so none may be written over.
    pub status_is_unreadable: bool,
}

/// What is known of the limits.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Limits {
    /// There is no CRD, or nobody has looked.
    #[default]
    None,
    /// This process has never had the right to read them, as in an installation with only Roles.
    OutOfReach,
    /// In the order of their names.
    Read(Arc<[Arc<Limit>]>),
    /// `[limits-fail-closed]`
    Unreadable(LimitsError),
}

/// Why the limits can't be read.
#[derive(Clone, Debug, PartialEq)]
pub enum LimitsError {
    Forbidden,
    Other(String),
}

impl Limit {
    /// One that can't be understood has none: `[limits-fail-closed]`.
    pub fn places(&self) -> usize {
        if self.error.is_some() { 0 } else { self.spec.max_concurrent.try_into().unwrap_or_default() }
    }

    pub fn is_a_freeze(&self) -> bool {
        self.places() == 0
    }

    pub fn until(&self) -> Option<Timestamp> {
        self.spec.until.map(|until| until.0)
    }

    pub fn is_in_force(&self, now: Timestamp) -> bool {
        self.until().is_none_or(|until| now < until)
    }

    pub fn applies_to(&self, policy: &Policy, now: Timestamp) -> bool {
        self.applies_in(&policy.namespace, Some(&policy.labels), now)
    }

    /// `labels` are those of a policy. No selector matches a workload that has none.
    pub fn applies_in(&self, namespace: &str, labels: Option<&Labels>, now: Timestamp) -> bool {
        let is_selected = match &self.spec.selector {
            Some(selector) => labels.is_some_and(|labels| selector.matches(labels)),
            None => true,
        };
        self.is_in_force(now) && includes(&self.spec.namespaces, namespace) && is_selected
    }
}

impl Limits {
    pub fn of(limits: impl IntoIterator<Item = Arc<Limit>>) -> Self {
        let mut limits: Vec<Arc<Limit>> = limits.into_iter().collect();
        limits.sort_by(|one, other| one.name.cmp(&other.name));
        Self::Read(limits.into())
    }

    /// Empty unless they have been read.
    pub fn all(&self) -> &[Arc<Limit>] {
        if let Self::Read(limits) = self { limits } else { &[] }
    }

    /// Whether a live read must show them before a turn begins.
    pub fn are_heeded(&self) -> bool {
        matches!(self, Self::Read(_) | Self::Unreadable(_))
    }

    /// Of the freezes that apply, the one that lasts longest.
    pub fn freeze(&self, namespace: &str, labels: Option<&Labels>, now: Timestamp) -> Option<&Arc<Limit>> {
        let freezes = self.all().iter().filter(|limit| limit.is_a_freeze() && limit.applies_in(namespace, labels, now));
        freezes.max_by_key(|freeze| freeze.until().unwrap_or(Timestamp::MAX))
    }
}
