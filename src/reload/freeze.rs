//! Puts restarts off during a freeze: `[freezes-hold]`. A workload's record stays as it is, so no change is lost.

use jiff::Timestamp;

use super::schedule::Reloader;
use super::workload::WorkloadId;
use crate::cluster::{ApiError, read};
use crate::model::{Labels, Limits};

/// Why a restart must wait.
pub struct PutOff {
    pub why: String,
    pub until: Option<Timestamp>,
}

impl Reloader {
    /// The cache can hold a restart back, but only a live read lets it go.
    pub(super) async fn freeze(&self, id: &WorkloadId, now: Timestamp) -> Result<Option<PutOff>, ApiError> {
        let cached = self.policies.cache().limits();
        let put_off = self.put_off_under(cached.as_ref(), id, now);
        if put_off.is_some() || !cached.is_some_and(|limits| limits.are_heeded()) {
            return Ok(put_off);
        }
        match read::limits(&self.cluster).await {
            Ok(live) => Ok(self.put_off_under(Some(&live), id, now)),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// `limits` is `None` until they have been looked for.
    pub(super) fn put_off_under(&self, limits: Option<&Limits>, id: &WorkloadId, now: Timestamp) -> Option<PutOff> {
        let limits = match limits {
            None | Some(Limits::Unreadable(_)) => {
                return Some(PutOff { why: "the limits have not been read".to_owned(), until: None });
            }
            Some(limits) => limits,
        };
        let labels: Option<Labels> = self.managing_policy(id).map(|policy| policy.labels.clone());
        let freeze = limits.freeze(&id.namespace, labels.as_ref(), now)?;
        Some(PutOff { why: format!("limit {} freezes it", freeze.name), until: freeze.until() })
    }
}
