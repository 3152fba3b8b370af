//! The one place that moves a stored turn on. Only its hooks keep their own record.

use jiff::Timestamp;

use crate::api::{Cause, Phase, Step, Time, Turn};
use crate::model::PodView;

/// One change to a turn.
pub enum Transition<'t> {
    /// To `Preparing`: at the start, or again because the removal was never sent.
    Prepare,
    /// A hook has passed for a pod that is still there. Its waits count from the last such hook.
    HookPassed,
    /// To `Removing`. If the pod is the turn's own replacement, it takes the turn over with all that is owed.
    Remove { pod: &'t PodView, revision: &'t str, zone: Option<&'t str>, cause: Cause, without_steps: bool },
    /// The webhook may admit the eviction of a pod whose removal is on record.
    Grant { until: Time, among: &'t str },
    /// An eviction that was admitted a moment ago may still land, so the wait for that begins anew.
    WithdrawGrant,
    /// A drainer waits for the pod, so the removal is left to it.
    BecomeDrain,
    /// To `CleaningUp`, with these hooks ahead of what is owed: the slot of a scale-down has come back.
    Cancel { hooks: &'t [Step] },
    /// To `Replacing`: someone else has removed the pod during its before-hooks.
    RemovedByOthers,
    /// The slot of a DaemonSet may be that of a node that has left, or turns out not to be.
    NodeMayBeGone(bool),
    /// The replacement is Ready, and waits out `minReadySeconds`.
    ReplacementReady { since: Timestamp },
    /// The after-hooks are about another replacement from now on.
    NewReplacement { pod_uid: &'t str },
    /// The set has been created again over its pods.
    NewSet { uid: &'t str },
    /// The rollout has a new revision, so what this turn brings back says nothing about it.
    ForgetRevision,
    /// The pod is not removed after all. To `CleaningUp`, or at once to `Resume` if there is nothing to undo.
    GiveUp,
    /// Back to `Replacing`: the pod that had taken the turn over counts as its replacement again.
    Resume,
    /// To `CleaningUp`, since no pod will take the slot.
    AbandonReplacement,
}

impl Turn {
    /// Writes a transition into the stored form, which every release must be able to read.
    pub fn apply(&mut self, transition: Transition, now: Timestamp) {
        match transition {
            Transition::Prepare => self.phase = Some(Phase::Preparing),
            Transition::HookPassed => self.removal_at = Time(now),
            Transition::Remove { pod, revision, zone, cause, without_steps } => {
                if self.pod_uid != pod.uid {
                    self.repeated = true;
                    self.hooks.done.clear();
                }
                self.pod_uid.clone_from(&pod.uid);
                self.revision = revision.to_owned();
                self.zone = zone.map(str::to_owned);
                self.cause = cause;
                self.broken = without_steps;
                self.granted_until = None;
                self.phase = None;
                self.removal_at = Time(now);
            }
            Transition::Grant { until, among } => {
                self.granted_until = Some(until);
                among.clone_into(&mut self.granted_among);
            }
            Transition::WithdrawGrant => {
                self.granted_until = None;
                self.granted_among.clear();
                self.removal_at = Time(now);
            }
            Transition::BecomeDrain => self.cause = Cause::Drain,
            Transition::Cancel { hooks } => {
                self.hooks.owed.splice(..0, hooks.iter().cloned());
                self.phase = Some(Phase::CleaningUp);
            }
            Transition::RemovedByOthers => {
                self.phase = None;
                self.removal_at = Time(now);
            }
            Transition::NodeMayBeGone(true) => self.vanished_at = self.vanished_at.or(Some(Time(now))),
            Transition::NodeMayBeGone(false) => self.vanished_at = None,
            Transition::ReplacementReady { since } => self.ready_at = Some(Time(since)),
            Transition::NewReplacement { pod_uid } => self.replacement_uid = pod_uid.to_owned(),
            Transition::NewSet { uid } => uid.clone_into(&mut self.set_uid),
            Transition::ForgetRevision => self.revision.clear(),
            Transition::GiveUp if self.repeated && !self.ran_before_hooks_on(&self.pod_uid) => {
                self.apply(Transition::Resume, now);
            }
            Transition::Resume => {
                self.revision.clear();
                self.repeated = false;
                self.phase = None;
                // With no pod that leaves, the one in the slot is the replacement.
                self.replacement_uid = std::mem::take(&mut self.pod_uid);
            }
            Transition::GiveUp => {
                self.revision.clear();
                self.phase = Some(Phase::CleaningUp);
            }
            Transition::AbandonReplacement => self.phase = Some(Phase::CleaningUp),
        }
    }
}
