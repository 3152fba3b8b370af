//! Asks one pod for its role, by itself.

use jiff::SignedDuration;

use super::request::{FRESH, StepResult, StepScope, Task};
use crate::api::Variables;
use crate::backoff::after;
use crate::model::PodView;
use crate::plan::slots::{Place, places};
use crate::plan::{Draft, Observations, Reason, Target};
use crate::policy::{CompiledPolicy, RoleTest};

/// A pod in trouble may gain a role, or lose it, with no change to its status.
const PROBE_EVERY: SignedDuration = SignedDuration::from_secs(10);
const PROBE_AGAIN_AFTER: SignedDuration = SignedDuration::from_secs(1);

/// A role, none, or why that is unclear.
pub type Answer<'a> = Result<Option<&'a str>, &'a str>;

/// What a result says of this pod.
pub fn answer<'a>(result: &'a StepResult, pod: &PodView) -> Answer<'a> {
    match (result.roles.get(&pod.uid), &result.failure) {
        (Some(role), _) => role.as_ref().map(Option::as_deref).map_err(String::as_str),
        (None, Some(failure)) => Err(&failure.error),
        (None, None) => Ok(None),
    }
}

/// The result, once there is one.
pub fn ask<'a>(
    draft: &mut Draft<'a>,
    targets: &[Target],
    place: Place,
    key: &str,
    good_for: SignedDuration,
) -> Result<&'a StepResult, Reason> {
    let build = |draft: &Draft| request(draft, targets, place);
    draft.request_step(key, good_for, build).ok_or_else(|| Reason::checking(&targets[place]))
}

pub fn request(draft: &Draft, targets: &[Target], place: Place) -> (Task, StepScope) {
    let task = Task::Subject { gates: Vec::new(), hooks: Vec::new() };
    (task, StepScope::new(draft, targets, Some(place), &Variables::new()))
}

const PROBE: &str = "serves/";

fn probe_key(pod: &PodView) -> String {
    format!("{PROBE}{}", pod.uid)
}

/// Where the last clear answer to a probe is kept. `None` for the key of any other request.
pub fn clear_answer_key(key: &str) -> Option<String> {
    key.starts_with(PROBE).then(|| format!("clear/{key}"))
}

/// The same for the first answer, clear or not.
pub fn first_answer_key(key: &str) -> Option<String> {
    key.starts_with(PROBE).then(|| format!("first/{key}"))
}

/// The role that a probe last found in a pod that is not Ready. A label may outlast the role, so it does not count.
///
/// A yes stands until a clear no, or until the answers have been unclear for `brokenAfter`.
pub fn probed_role<'a>(observations: &'a Observations, spec: &CompiledPolicy, pod: &PodView) -> Option<&'a str> {
    let key = probe_key(pod);
    let last = observations.results.get(&key)?;
    let clear = observations.results.get(&clear_answer_key(&key)?)?;
    if last.at.duration_since(clear.at) > spec.broken_after + PROBE_EVERY {
        return None;
    }
    let role = answer(&clear.value, pod).ok()??;
    spec.roles.iter().any(|known| known.name == role && matches!(known.test, RoleTest::Probe(_))).then_some(role)
}

/// Keeps asking each pod whose health depends on its role: `[unready-pods]`.
pub fn probe_unready_pods(draft: &mut Draft, targets: &[Target]) {
    for place in places(targets) {
        let slot = &targets[place];
        let Some(pod) = slot.pod.filter(|_| slot.may_have_a_role && slot.needs_removal() && !slot.held()) else {
            continue;
        };
        let key = probe_key(pod);
        draft.wanted.extend(clear_answer_key(&key));
        draft.wanted.extend(first_answer_key(&key));
        _ = ask(draft, targets, place, &key, PROBE_EVERY);
        if let Some(last) = draft.observations.results.get(&key) {
            draft.wake_at(after(last.at, PROBE_EVERY + SignedDuration::from_secs(1)));
        }
    }
}

/// A pod that something runs in goes as broken only just after it has failed to claim a role.
pub fn has_just_been_probed(draft: &mut Draft, targets: &[Target], place: Place) -> Result<(), Reason> {
    let slot = &targets[place];
    let Some(pod) = slot.pod.filter(|_| slot.may_have_a_role && !slot.waives_budget()) else { return Ok(()) };
    let key = probe_key(pod);
    if is_too_early_to_tell(draft, &key) {
        _ = ask(draft, targets, place, &key, PROBE_AGAIN_AFTER);
        draft.wake_at(after(draft.now, PROBE_AGAIN_AFTER));
        return Err(Reason::checking(slot));
    }
    match ask(draft, targets, place, &key, FRESH)?.failure {
        // It is the API server that has failed, so the pod was never asked.
        Some(_) => Err(Reason::checking(slot)),
        None => Ok(()),
    }
}

/// Whether the pod's only answers are a few unclear ones. A new process does not know what the last one has heard.
fn is_too_early_to_tell(draft: &Draft, key: &str) -> bool {
    let results = &draft.observations.results;
    let kept = |key: Option<String>| results.get(&key?);
    let Some((first, last)) = kept(first_answer_key(key)).zip(results.get(key)) else { return false };
    kept(clear_answer_key(key)).is_none() && last.at.duration_since(first.at) < draft.spec.broken_after.min(PROBE_EVERY)
}
