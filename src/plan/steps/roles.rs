//! Asks the pods for their roles, and gives each slot the rank of its role: `[order-by-role]`.

use jiff::SignedDuration;

use super::request::{ANY_AGE, Roles, StepScope, Task, state_key};
use crate::api::Variables;
use crate::plan::{Draft, Reason, Target};
use crate::policy::CompiledPolicy;

/// The key under which the roles of the pods, as they are now, are kept.
pub fn key(draft: &Draft, targets: &[Target]) -> String {
    format!("roles/{}", state_key(draft, targets))
}

/// Ranks the slots. An old result is enough to choose whose gates to ask, since the roles are read again with those.
pub fn read(draft: &mut Draft, targets: &mut [Target]) -> Result<(), Reason> {
    let build = |draft: &Draft| (Task::Roles, StepScope::new(draft, targets, None, &Variables::new()));
    let Some(result) = draft.request_step(&key(draft, targets), ANY_AGE, build) else {
        return Err(Reason::Checking { before: None, soak: SignedDuration::ZERO });
    };
    if let Some(failure) = &result.failure {
        return Err(Reason::RoleUnknown { pod: failure.step.clone(), error: failure.error.clone() });
    }
    assign(draft.spec, targets, &result.roles);
    Ok(())
}

/// A slot in its turn keeps the rank that it began with. So does one whose hand-over was never confirmed.
pub fn assign(spec: &CompiledPolicy, targets: &mut [Target], roles: &Roles) {
    for slot in targets.iter_mut().flat_map(|target| &mut target.slots) {
        let rank = spec.rank(slot.pod.and_then(|pod| role_of(roles, &pod.uid)));
        match slot.turn {
            Some(turn) if turn.rests => slot.rank = slot.rank.max(rank),
            _ if slot.free() => slot.rank = rank,
            _ => {}
        }
    }
}

fn role_of<'r>(roles: &'r Roles, pod_uid: &str) -> Option<&'r str> {
    roles.get(pod_uid)?.as_ref().ok()?.as_deref()
}
