//! What a policy does when the installed CRD is too old for its status.
//!
//! A turn whose cause the CRD dropped could not be resumed by another process: `[cluster-is-the-only-memory]`. So once
//! the API server has refused such a status, only the causes of the first format count, and the policy says why.

use jiff::SignedDuration;

use super::observations::REFUSED_STATUS;
use super::{Action, Draft, Reason, ReasonClass};
use crate::api::Cause;

const LONGEST_PAUSE: SignedDuration = SignedDuration::from_secs(10);

/// Stalls the policy while a pod waits for the new CRD, and keeps trying whether that has come.
pub fn overrule(draft: &mut Draft, reason: Reason) -> Reason {
    let Some(refused) = &draft.observations.refused_status else { return reason };
    let Some((cause, pod)) = first_waiting(draft) else { return reason };
    draft.wanted.push(REFUSED_STATUS.to_owned());
    draft.act_at(refused.retry_at(LONGEST_PAUSE), Action::DryRunStatus(Box::new(refused.value.clone())));
    if reason.class() == ReasonClass::Stalled { reason } else { Reason::CrdOutdated { cause, pod } }
}

fn first_waiting(draft: &Draft) -> Option<(Cause, String)> {
    let waiting = draft.snapshot.members().filter(|(_, pod)| !pod.terminating).filter_map(|(set, pod)| {
        let cause = Cause::all_for(pod, set, draft.spec).into_iter().find(|cause| !cause.is_default())?;
        Some((cause, &pod.name))
    });
    waiting.min_by_key(|(_, name)| *name).map(|(cause, name)| (cause, name.clone()))
}
