//! Asks the pods for their roles, and gives each slot the rank of its role: `[order-by-role]`.

use jiff::SignedDuration;

use super::request::{FRESH, Roles, StepScope, Task, state_key};
use crate::api::Variables;
use crate::plan::slots::Place;
use crate::plan::{Draft, Reason, Target};
use crate::policy::CompiledPolicy;

/// The key under which the roles of the pods, as they are now, are kept.
pub fn key(draft: &Draft, targets: &[Target]) -> String {
    format!("roles/{}", state_key(draft, targets))
}

/// Ranks the slots. An old result is enough to choose whose gates to ask, but a turn begins only on a fresh one.
pub fn read(draft: &mut Draft, targets: &mut [Target], good_for: SignedDuration) -> Result<(), Reason> {
    if draft.spec.roles.is_empty() {
        return Ok(());
    }
    let key = key(draft, targets);
    let roles = request(draft, targets, &key, good_for)?;
    assign(draft.spec, targets, roles);
    Ok(())
}

/// A slot in its turn keeps the rank that it began with.
pub fn assign(spec: &CompiledPolicy, targets: &mut [Target], roles: &Roles) {
    for slot in targets.iter_mut().flat_map(|target| &mut target.slots) {
        if slot.free() {
            slot.rank = spec.rank(slot.pod.and_then(|pod| role_of(roles, &pod.uid)));
        }
    }
}

/// The subject's rank after its before-hooks. A pod that they have made unready need not answer.
pub fn rank_after_hooks(draft: &mut Draft, targets: &[Target], subject: Place) -> Result<usize, Reason> {
    let slot = &targets[subject];
    let is_asked = slot.can_answer() && !draft.spec.roles.is_empty();
    let Some(pod) = slot.pod.filter(|_| is_asked) else { return Ok(0) };
    let roles = request(draft, targets, &format!("roles-after-hooks/{}", pod.uid), FRESH)?;
    Ok(draft.spec.rank(role_of(roles, &pod.uid)))
}

fn role_of<'r>(roles: &'r Roles, pod_uid: &str) -> Option<&'r str> {
    roles.get(pod_uid)?.as_ref().ok()?.as_deref()
}

fn request<'a>(
    draft: &mut Draft<'a>,
    targets: &[Target],
    key: &str,
    good_for: SignedDuration,
) -> Result<&'a Roles, Reason> {
    let build = |draft: &Draft| (Task::Roles, StepScope::new(draft, targets, None, &Variables::new()));
    let Some(result) = draft.request_step(key, good_for, build) else {
        return Err(Reason::Checking { before: None, soak: SignedDuration::ZERO });
    };
    match &result.failure {
        Some(failure) => Err(Reason::RoleUnknown { pod: failure.step.clone(), error: failure.error.clone() }),
        None => Ok(&result.roles),
    }
}
