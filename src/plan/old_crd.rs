//! What a policy does when the installed CRD is too old for its status.
//!
//! A turn whose cause the CRD dropped could not be resumed by another process: `[cluster-is-the-only-memory]`. So once
//! the API server has refused such a status, only the causes of the first format count, and the policy says why.

use jiff::SignedDuration;

use super::observations::REFUSED_STATUS;
use super::slots::all_slots;
use super::{Action, Draft, Reason, ReasonClass, Target};

const LONGEST_PAUSE: SignedDuration = SignedDuration::from_secs(10);

/// Stalls the policy while a pod waits for the new CRD, and keeps trying whether that has come.
pub fn overrule(draft: &mut Draft, targets: &[Target], reason: Reason) -> Reason {
    let Some(refused) = &draft.observations.refused_status else { return reason };
    let waiting = all_slots(targets).find_map(|slot| Some((slot.unstorable_cause?, slot.pod?.name.clone())));
    let Some((cause, pod)) = waiting else { return reason };
    draft.wanted.push(REFUSED_STATUS.to_owned());
    draft.act_at(refused.retry_at(LONGEST_PAUSE), Action::DryRunStatus(Box::new(refused.value.clone())));
    if reason.class() == ReasonClass::Stalled { reason } else { Reason::CrdOutdated { cause, pod } }
}
