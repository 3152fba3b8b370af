//! A policy's spec, checked and parsed.

use std::sync::LazyLock;

use jiff::SignedDuration;

use super::Policy;
use crate::api::{Amount, PolicySpec};
use crate::policy::*;

pub struct Settings<'a> {
    pub spec: &'a PolicySpec,
    pub max_unavailable: Amount,
    pub partition: usize,
    pub broken_after: SignedDuration,
    pub progress_deadline: SignedDuration,
    pub checkpoints: Vec<Checkpoint>,
    pub windows: Windows,
    pub hooks_digest: String,
}

impl<'a> Settings<'a> {
    /// Pods with no role have rank 0, and go first.
    pub fn rank(&self, role: Option<&str>) -> usize {
        self.spec.roles.iter().position(|known| Some(known.name.as_str()) == role).map_or(0, |index| index + 1)
    }

    pub fn role(&self, rank: usize) -> Option<&'a str> {
        Some(&self.spec.roles.get(rank.checked_sub(1)?)?.name)
    }

    /// For those who only look: an invalid policy must not hide its set.
    pub fn or_default(policy: &'a Policy) -> Self {
        static DEFAULT: LazyLock<PolicySpec> = LazyLock::new(PolicySpec::default);
        Self::of(policy, Capabilities::ALL).unwrap_or_else(|_| Self::new(&DEFAULT, CompiledPolicy::fallback()))
    }

    fn new(spec: &'a PolicySpec, c: CompiledPolicy) -> Self {
        Self {
            spec,
            max_unavailable: c.max_unavailable,
            partition: c.partition,
            broken_after: c.broken_after,
            progress_deadline: c.progress_deadline.duration,
            checkpoints: c.checkpoints,
            windows: c.windows,
            hooks_digest: c.hooks_digest,
        }
    }

    /// Repeats the schema's checks: a policy may come from a file, or from under an older schema.
    pub fn of(policy: &'a Policy, lacking: Capabilities) -> Result<Self, String> {
        if let Some(unreadable) = &policy.unreadable {
            return Err(SpecError::Unreadable(unreadable.error.clone()).to_string());
        }
        Ok(Self::new(&policy.spec, compile(&policy.spec, lacking).map_err(|error| error.to_string())?))
    }
}
