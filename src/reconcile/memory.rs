//! What a reconciler keeps from one reconcile to the next.
//!
//! A crash loses all of it. That costs a repeated request, and never safety: `[cluster-is-the-only-memory]`.

use std::collections::VecDeque;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::config::ConfigNews;
use super::steps::RunningSteps;
use super::{News, Notice, Now, Pause, RequestError};
use crate::backoff::Backoff;
use crate::model::{Compiled, Policy};
use crate::plan::{BadAnnotation, Observations};
use crate::policy::Capabilities;

const LONGEST_PAUSE: SignedDuration = SignedDuration::from_secs(10);
/// Another writer has come first, which is routine.
const AFTER_A_RACE: Backoff = Backoff { first: SignedDuration::from_millis(20), longest: LONGEST_PAUSE };
const AFTER_AN_ERROR: Backoff = Backoff { first: SignedDuration::from_millis(320), longest: LONGEST_PAUSE };
const WHILE_THE_CACHE_IS_BEHIND: Backoff = Backoff { first: SignedDuration::from_millis(640), longest: LONGEST_PAUSE };

pub struct Memory {
    capabilities: Capabilities,
    /// The last policy that was compiled, and what came of it.
    compiled: Option<(Arc<Policy>, Compiled)>,
    pub observations: Observations,
    pub steps: RunningSteps,
    pub config: ConfigNews,
    /// The policy as it was last written or read, until the cache has caught up.
    pub latest: Option<Arc<Policy>>,
    /// How many reconciles in a row have found the cache behind. While it is, nothing rests on it.
    pub stale_reads: u32,
    /// Since when a correction has waited for the set's controller.
    pub giving_way_since: Option<Now>,
    /// Since when a write of the status has been put off.
    pub unstored_since: Option<Now>,
    /// How many reconciles in a row have failed.
    pub failures: u32,
    last_error: Option<String>,
    /// The server has asked this reconcile for a pause that ends then.
    pub throttled_until: Option<Timestamp>,
    /// Those that have had their Warning.
    pub bad_annotations: Vec<BadAnnotation>,
    /// What the driver has yet to be given.
    pub notices: VecDeque<Notice>,
}

impl Memory {
    pub fn new(capabilities: Capabilities) -> Self {
        Self {
            capabilities,
            compiled: None,
            observations: Observations::default(),
            steps: RunningSteps::default(),
            config: ConfigNews::default(),
            latest: None,
            stale_reads: 0,
            giving_way_since: None,
            unstored_since: None,
            failures: 0,
            last_error: None,
            throttled_until: None,
            bad_annotations: Vec::new(),
            notices: VecDeque::new(),
        }
    }

    /// The policy is gone, and its steps are stopped.
    pub fn forget(&mut self) {
        let forgotten = std::mem::replace(self, Self::new(self.capabilities));
        self.notices.extend(forgotten.steps.into_requests().map(Notice::CancelStep));
    }

    /// The policy has nothing to wait for. At a start, a whole fleet of these is in the queue, so each must be small.
    pub fn settle(&mut self) {
        self.notices.shrink_to_fit();
        // Most policies have no expression and no schedule. Compiling those again costs less than keeping them.
        self.compiled.take_if(|(policy, _)| !policy.spec.has_steps() && policy.spec.windows.is_empty());
    }

    /// Whether it holds nothing that is worth keeping a reconciler for.
    pub fn is_empty(&self) -> bool {
        self.latest.is_none()
            && self.compiled.is_none()
            && !self.config.is_worth_keeping()
            && self.observations.is_empty()
            && self.bad_annotations.is_empty()
    }

    /// Compiles the policy, unless its spec is the last one that was compiled.
    pub fn compile(&mut self, policy: &Arc<Policy>) -> Compiled {
        let compiled = match self.compiled.take() {
            Some((known, compiled)) if Arc::ptr_eq(&known, policy) || known.has_the_spec_of(policy) => compiled,
            _ => policy.compile(self.capabilities),
        };
        self.compiled = Some((policy.clone(), compiled.clone()));
        compiled
    }

    /// Gives news of a policy to the driver.
    pub fn tell(&mut self, policy: &Arc<Policy>, news: impl IntoIterator<Item = News>) {
        self.notices.extend(news.into_iter().map(|news| Notice::Tell { policy: policy.clone(), news }));
    }

    /// Ends a reconcile that has not failed. A cache that is behind may bring no change, so it is not waited for.
    pub fn succeed(&mut self, wake_at: Option<Timestamp>, now: Now) -> Pause {
        self.failures = 0;
        self.last_error = None;
        let earlier_stale_reads = self.stale_reads.checked_sub(1);
        let read_again_at = earlier_stale_reads.map(|earlier| WHILE_THE_CACHE_IS_BEHIND.retry_at(now.wall, earlier));
        wake_at.into_iter().chain(read_again_at).min().map_or(Pause::UntilChanged, Pause::Until)
    }

    /// Ends a reconcile whose read or write has failed.
    pub fn fail(&mut self, error: &RequestError, now: Now) -> Pause {
        let earlier_failures = self.failures;
        self.failures = self.failures.saturating_add(1);
        let backoff = match error {
            RequestError::Conflict(_) | RequestError::NotFound(_) => {
                // Someone else has changed the policy. If the watch does not bring that, a live read will.
                if earlier_failures > 0 {
                    self.stale_reads = self.stale_reads.saturating_add(1);
                }
                AFTER_A_RACE
            }
            // The next plan does without the field, and says so in the status.
            RequestError::UnknownField(_) => AFTER_A_RACE,
            RequestError::NotSent => AFTER_AN_ERROR,
            RequestError::Forbidden(_)
            | RequestError::Refused(_)
            | RequestError::Throttled { .. }
            | RequestError::Uncertain(_) => {
                if self.last_error.replace(error.to_string()) != Some(error.to_string()) {
                    self.notices.push_back(Notice::Failed(error.clone()));
                }
                AFTER_AN_ERROR
            }
        };
        Pause::AfterFailure(backoff.retry_at(now.wall, earlier_failures))
    }
}
