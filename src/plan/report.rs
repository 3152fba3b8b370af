//! The parts of the status that are for readers.

use super::slots::{Slot, Target};
use super::{Draft, Milestone, Reason, ReasonClass, Settings, Snapshot};
use crate::api::{Condition, PolicySpec, READY, RECONCILING, STALLED, SetKind, TargetStatus, Time};
use crate::text::excerpt;

/// Also the limit of an Event's note.
pub const LONGEST_MESSAGE: usize = 1024;

pub fn describe_target(spec: &PolicySpec) -> String {
    spec.target_ref
        .as_ref()
        .map_or("StatefulSet that the selector matches".into(), |target| format!("{:?} {}", target.kind, target.name))
}

pub fn targets(draft: &mut Draft, settings: &Settings, targets: &[Target]) {
    let number = |count: usize| i32::try_from(count).unwrap_or(i32::MAX);
    let status = &mut draft.status;
    status.targets = targets
        .iter()
        .map(|target| TargetStatus {
            kind: target.set.kind,
            name: target.set.name.clone(),
            uid: target.set.uid.clone(),
            observed_generation: target.set.generation,
            update_revision: target.set.update_revision.clone(),
            replicas: number(target.total),
            updated_replicas: number(target.count(Slot::updated)),
            available_replicas: number(target.count(|slot| slot.available)),
        })
        .collect();
    let updated: usize = targets.iter().map(|target| target.count(Slot::updated)).sum();
    let replicas: usize = targets.iter().map(|target| target.total).sum();
    status.updated = format!("{updated}/{replicas}");
    status.target = match &settings.spec.target_ref {
        Some(target) if target.kind == SetKind::DaemonSet => format!("ds/{}", target.name),
        Some(target) => target.name.clone(),
        None => format!("{} set{}", targets.len(), if targets.len() == 1 { "" } else { "s" }),
    };
}

pub fn conditions(draft: &mut Draft, reason: &Reason) {
    let standing = reason.class();
    let stalled_before = draft.status.condition(STALLED).filter(|stalled| stalled.status == "True");
    if standing == ReasonClass::Stalled && stalled_before.is_none_or(|stalled| stalled.reason != reason.code()) {
        draft.milestones.push(Milestone::Stalled);
    }
    let message =
        format!("{reason}{}{}", hidden_approval(draft, reason).unwrap_or_default(), likely_typos(draft.snapshot));
    for (kind, holds) in [
        (READY, standing == ReasonClass::Done),
        (RECONCILING, matches!(standing, ReasonClass::Asked | ReasonClass::Waiting)),
        (STALLED, standing == ReasonClass::Stalled),
    ] {
        let message = if holds || kind == READY { &message } else { "" };
        set_condition(draft, kind, if holds { "True" } else { "False" }, reason.code(), message);
    }
    draft.status.observed_generation = Some(draft.snapshot.policy.generation);
}

/// A failed hook stays the reason until its next try, which a checkpoint may hold back.
fn hidden_approval(draft: &Draft, reason: &Reason) -> Option<String> {
    let rollout = draft.status.open_rollout().filter(|_| matches!(reason, Reason::HookFailed { .. }))?;
    let checkpoint = &rollout.checkpoint.as_ref().filter(|checkpoint| checkpoint.approval)?.name;
    let policy = &draft.snapshot.policy;
    (policy.approved != Some(format!("{}/{checkpoint}", rollout.id))).then(|| {
        let command = format!("ondelete approve rop/{} -n {}", policy.name, policy.namespace);
        format!("; checkpoint {checkpoint} also needs an approval; run: {command}")
    })
}

/// Notes to end a message with, or nothing. Without them, a typo would only make a rollout slow, or change its order.
pub fn likely_typos(snapshot: &Snapshot) -> String {
    let notes = [unlabelled_node(snapshot), unmatched_set(snapshot)];
    notes.into_iter().flatten().map(|note| format!("; {note}")).collect()
}

fn unlabelled_node(snapshot: &Snapshot) -> Option<String> {
    let key = snapshot.policy.spec.topology_key.as_ref()?;
    let nodes = snapshot.workloads.iter().flat_map(|workload| &workload.pods).map(|pod| &pod.node);
    let lacks_it = |node: &&String| snapshot.nodes.get(*node).is_some_and(|labels| !labels.contains_key(key));
    Some(format!("node {} lacks the label {key}, so each pod on such a node goes alone", nodes.filter(lacks_it).min()?))
}

fn unmatched_set(snapshot: &Snapshot) -> Option<String> {
    let is_unmatched = |name: &&String| snapshot.workloads.iter().all(|workload| workload.set.name != **name);
    let name = snapshot.policy.spec.set_order.iter().find(is_unmatched).filter(|_| !snapshot.workloads.is_empty())?;
    Some(format!("setOrder names {name}, which the selector does not match"))
}

pub fn set_condition(draft: &mut Draft, kind: &str, status: &str, reason: &str, message: &str) {
    let unchanged = draft.status.condition(kind).filter(|earlier| earlier.status == status);
    let condition = Condition {
        kind: kind.to_owned(),
        status: status.to_owned(),
        reason: reason.to_owned(),
        message: excerpt(message, LONGEST_MESSAGE),
        observed_generation: draft.snapshot.policy.generation,
        last_transition_time: unchanged.map_or(Time::rounded(draft.now), |earlier| earlier.last_transition_time),
    };
    match draft.status.conditions.iter_mut().find(|earlier| earlier.kind == kind) {
        Some(earlier) => *earlier = condition,
        None => draft.status.conditions.push(condition),
    }
}
