//! A RolloutPolicy, as it is stored.

use super::SetView;
use crate::api::{FINALIZER, Mode, PolicySpec, PolicyStatus, SetKind, TargetRef};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    pub namespace: String,
    pub name: String,
    /// Empty for a policy that is only implied.
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub deleting: bool,
    pub finalizers: Vec<String>,
    /// The entries of its skip annotation.
    pub skips: Vec<String>,
    /// Its approval annotation.
    pub approved: Option<String>,
    /// Of an unreadable policy, only the target and the mode.
    pub spec: PolicySpec,
    pub status: PolicyStatus,
    pub unreadable: Option<Box<Unreadable>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Unreadable {
    pub error: String,
    /// It is the status that can't be read, so nothing is known of what is owed.
    pub in_status: bool,
    /// The fields of the stored status that were not read, so that reporting the error loses none of them.
    pub unread: serde_json::Map<String, serde_json::Value>,
}

impl Policy {
    /// Stands in where a set has no policy, so that one planner judges every set.
    pub fn implied(set: &SetView, mode: Mode) -> Self {
        let target = TargetRef { api_version: Default::default(), kind: set.kind, name: set.name.clone() };
        Self {
            namespace: set.namespace.clone(),
            spec: PolicySpec { target_ref: Some(target), mode, ..PolicySpec::default() },
            ..Self::default()
        }
    }

    pub fn has_finalizer(&self) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == FINALIZER)
    }

    pub fn kind(&self) -> SetKind {
        self.spec.target_ref.as_ref().map_or(SetKind::StatefulSet, |target| target.kind)
    }

    pub fn is_implied(&self) -> bool {
        self.uid.is_empty()
    }

    pub fn targets(&self, set: &SetView) -> bool {
        match (&self.spec.target_ref, &self.spec.selector) {
            (Some(target), _) => target.kind == set.kind && target.name == set.name,
            (None, Some(selector)) => {
                set.kind == SetKind::StatefulSet && selector.matches(&set.labels) && selector.check().is_ok()
            }
            (None, None) => false,
        }
    }
}
