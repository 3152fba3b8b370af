//! A policy's spec, checked and parsed.

use std::sync::LazyLock;

use jiff::SignedDuration;

use super::Policy;
use super::pace::Checkpoint;
use super::windows::Window;
use crate::api::{Amount, PolicySpec, Selector, SetKind};
use crate::policy::Lacking;
use crate::policy::validate_steps;

pub struct Settings<'a> {
    pub spec: &'a PolicySpec,
    pub max_unavailable: Amount,
    pub partition: usize,
    pub broken_after: SignedDuration,
    pub progress_deadline: SignedDuration,
    pub checkpoints: Vec<Checkpoint<'a>>,
    pub windows: Vec<Window>,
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
        Self::of(policy, Lacking::default()).unwrap_or(Self {
            spec: &DEFAULT,
            max_unavailable: Amount::Count(1),
            partition: 0,
            broken_after: SignedDuration::MAX / 2,
            progress_deadline: SignedDuration::from_mins(10),
            checkpoints: Vec::new(),
            windows: Vec::new(),
        })
    }

    /// Repeats the schema's checks: a policy may come from a file, or from under an older schema.
    pub fn of(policy: &'a Policy, lacking: Lacking) -> Result<Self, String> {
        if let Some(unreadable) = &policy.unreadable {
            return Err(format!("the stored policy can't be read: {}", unreadable.error));
        }
        let spec = &policy.spec;
        if spec.target_ref.is_some() == spec.selector.is_some() {
            return Err("it needs either targetRef, to name the set to roll, or selector".into());
        }
        spec.selector.iter().try_for_each(Selector::check).map_err(|error| error.to_string())?;
        if spec.selector.is_none() && !spec.set_order.is_empty() {
            return Err("setOrder needs a selector".into());
        }
        if policy.kind() == SetKind::DaemonSet && spec.partition != 0 {
            return Err("a DaemonSet has no partition".into());
        }
        if spec.min_ready_seconds < 0 {
            return Err("minReadySeconds must not be negative".into());
        }
        validate_steps(spec, lacking)?;
        let progress_deadline = spec.progress_deadline.parse("progressDeadline").map_err(|error| error.to_string())?;
        if progress_deadline.is_zero() {
            return Err("progressDeadline must be longer than 0s".into());
        }
        Ok(Self {
            spec,
            max_unavailable: spec.max_unavailable.parse().filter(|amount| amount.rounded_down(100) > 0).ok_or(
                "maxUnavailable must be a number from 1, or a percentage from 1% to 100%; to stop a rollout, set paused: true",
            )?,
            partition: usize::try_from(spec.partition).map_err(|_| "partition must not be negative")?,
            broken_after: spec.broken_after.parse("brokenAfter").map_err(|error| error.to_string())?,
            progress_deadline,
            checkpoints: Checkpoint::parse_all(spec)?,
            windows: spec.windows.iter().map(Window::parse).collect::<Result<_, _>>().map_err(|error| format!("windows: {error}"))?,
        })
    }
}
