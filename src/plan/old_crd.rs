//! What a policy does when the installed CRD is too old for its status.
//!
//! A turn whose cause the CRD dropped could not be resumed by another process: `[cluster-is-the-only-memory]`. So once
//! the API server has refused such a status, only the causes of the first format count, and the policy says why. A
//! rollout that needs a place in a limit waits too, since its request would be dropped.

use jiff::SignedDuration;

use super::observations::REFUSED_STATUS;
use super::slots::all_slots;
use super::{Action, Draft, Reason, ReasonClass, Target};
use crate::api::Cause;

const LONGEST_PAUSE: SignedDuration = SignedDuration::from_secs(10);

/// Stalls the policy while a pod waits for the new CRD, and keeps trying whether that has come.
pub fn overrule(draft: &mut Draft, targets: &[Target], reason: Reason) -> Reason {
    let Some(refused) = &draft.observations.refused_status else { return reason };
    let waiting = all_slots(targets).find_map(|slot| Some((slot.unstorable_cause?, slot.pod?.name.clone())));
    let without_a_place = || {
        let next = all_slots(targets).max_by_key(|slot| slot.needs_update()).filter(|_| draft.request_is_unstorable)?;
        Some((Cause::Outdated, next.name.clone()))
    };
    let Some((cause, pod)) = waiting.or_else(without_a_place) else { return reason };
    draft.wanted.push(REFUSED_STATUS.to_owned());
    draft.act_at(refused.retry_at(LONGEST_PAUSE), Action::DryRunStatus(Box::new(refused.value.clone())));
    if reason.class() == ReasonClass::Stalled { reason } else { Reason::CrdOutdated { cause, pod } }
}
