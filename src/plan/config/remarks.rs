//! Adds to the message of a policy what its reason leaves out about the configuration.

use std::collections::BTreeSet;

use super::staleness::keeps_deleted_content;
use super::{fault, records};
use crate::api::{FollowedResource, SetConfig};
use crate::plan::slots::all_slots;
use crate::plan::{Draft, Reason, Slot, Target};
use crate::text::some_of;

/// So many changes in one unfinished rollout are hardly someone's tries at a fix.
const MANY_CHANGES: usize = 4;

pub fn remark(draft: &mut Draft, targets: &[Target], reason: &Reason) {
    let wait = match reason {
        Reason::ProgressDeadlineExceeded { wait, .. } => wait,
        reason => reason,
    };
    if matches!(wait, Reason::Config(_)) {
        return;
    }
    let stale: BTreeSet<String> = all_slots(targets).flat_map(|slot| slot.stale.clone()).collect();
    let resources = records(&draft.status, draft.snapshot).flat_map(SetConfig::followed);
    let restless = resources.filter(|resource| outruns_its_rollouts(resource)).map(FollowedResource::title);
    let restless: BTreeSet<String> = restless.filter(|title| stale.contains(title)).collect();
    let deleted = deleted_under_pods(draft, targets);

    let remarks = [
        list(stale).map(|names| format!("stale pods may lack the present content of {names}")),
        list(restless).map(|names| format!("each change of {names} has begun the rollout again before its end")),
        list(deleted).map(|names| format!("pods keep what they have read from the deleted {names}")),
        fault(draft).map(|fault| fault.to_string()),
    ];
    draft.remarks.extend(remarks.into_iter().flatten());
}

fn list(titles: BTreeSet<String>) -> Option<String> {
    (!titles.is_empty()).then(|| some_of(&Vec::from_iter(titles), ", "))
}

fn outruns_its_rollouts(resource: &FollowedResource) -> bool {
    let since_it_settled = resource.spans.iter().rev().take_while(|span| span.digest != resource.settled);
    since_it_settled.count() >= MANY_CHANGES
}

fn deleted_under_pods(draft: &Draft, targets: &[Target]) -> BTreeSet<String> {
    let mut titles: BTreeSet<String> = BTreeSet::new();
    for target in targets {
        let record = draft.status.config_of(&target.set.name);
        for resource in record.into_iter().flat_map(SetConfig::followed) {
            if target.slots.iter().filter_map(Slot::occupant).any(|pod| keeps_deleted_content(pod, resource)) {
                titles.insert(resource.title());
            }
        }
    }
    titles
}
