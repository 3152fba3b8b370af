//! A drainer's wish to evict one pod, as the webhook has put it on record in an annotation of the policy.

use jiff::{SignedDuration, Timestamp};

use crate::api::DRAIN_ANNOTATION_PREFIX;
use crate::backoff::after;

/// The slowest of the usual drainers tries every ten seconds.
const GIVEN_UP_AFTER: SignedDuration = SignedDuration::from_secs(30);

/// The refusals of one pod's eviction.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DrainRequest {
    pub pod_uid: String,
    pub first: Timestamp,
    pub last: Timestamp,
}

impl DrainRequest {
    /// `None` for any other annotation. A value that can't be read counts as a request that was given up long ago.
    pub fn from_annotation(key: &str, value: &str) -> Option<Self> {
        let pod_uid = key.strip_prefix(DRAIN_ANNOTATION_PREFIX)?.to_owned();
        let times = value.split_once(',').and_then(|(first, last)| first.parse().ok().zip(last.parse().ok()));
        let (first, last) = times.unwrap_or_default();
        Some(Self { pod_uid, first, last })
    }

    /// Each pod has an annotation of its own, so that two replicas never overwrite each other's record.
    pub fn key(&self) -> String {
        format!("{DRAIN_ANNOTATION_PREFIX}{}", self.pod_uid)
    }

    pub fn value(&self) -> String {
        format!("{:.3},{:.3}", self.first, self.last)
    }

    /// When it is given up, unless it is repeated.
    pub fn lapses_at(&self) -> Timestamp {
        after(self.last, GIVEN_UP_AFTER)
    }

    /// A time far in the future would let it stand for ever.
    pub fn stands(&self, now: Timestamp) -> bool {
        now < self.lapses_at() && self.last < after(now, GIVEN_UP_AFTER)
    }

    /// Whether its sender is one that tries again.
    pub fn is_repeated(&self) -> bool {
        self.last != self.first
    }
}
