//! The rules for the turn of a pod whose restart was requested. [`super::safety`] judges its removal.
//!
//! A restart is outside the rollout's schedule, so no rule of [`super::order`] applies to it. It gets all the steps if
//! its main container is ready, and only the after-hooks if not. The [`RestartLog`] follows one policy's restarts.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::PolicyRecord;
use super::order::{NewTurn, StatusWrite, is_under_way};
use super::steps::StepLog;
use crate::api::{Each, Mode, Phase, Step, Turn};
use crate::simulation::catalog::windows::WindowEntry;
use crate::simulation::milestones::Milestones;
use crate::simulation::world::pod::Pod;
use crate::simulation::{Verdict, require};

/// The turns of one policy that began for a request.
#[derive(Default)]
pub struct RestartLog {
    /// When the last turn of a pod began, by the pod's UID, if that turn was a restart.
    began: BTreeMap<String, Timestamp>,
    slots: BTreeSet<String>,
}

impl RestartLog {
    /// Takes in a turn that begins, whatever its cause.
    pub fn note_new_turn(&mut self, new: &NewTurn) {
        if new.target.is_requested(new.pod) {
            self.began.insert(new.turn.pod_uid.clone(), new.write.truth.now);
            self.slots.insert(new.turn.slot.clone());
        } else {
            self.began.remove(&new.turn.pod_uid);
        }
    }

    pub fn began_as_restart(&self, pod_uid: &str) -> bool {
        self.began.contains_key(pod_uid)
    }

    pub fn has_restarted(&self, slot: &str) -> bool {
        self.slots.contains(slot)
    }

    /// Checks that each restart has passed its before-hooks when its removal goes on record, and its after-hooks when
    /// it ends.
    pub fn check_hooks(&self, write: &StatusWrite, steps: &StepLog, reached: &mut Milestones) -> Verdict {
        let hooks = &write.policy.spec.hooks;
        for stored in &write.policy.status.turns {
            let Some(began) = self.began.get(&stored.pod_uid) else {
                continue;
            };
            let has_passed = |hook| steps.hook_passed_at(write.policy, Some(&stored.slot), hook) >= Some(*began);
            if goes_on_record(write, stored) {
                // The pod may have lost its role by the time that such a hook was due.
                for hook in required(&hooks.before_pod).filter(|hook| hook.when_role.is_none()) {
                    require(has_passed(hook), "[order-of-a-turn] a restart went past a before-hook")?;
                    reached.insert("a restart passed its before-hooks");
                }
            }
            if is_completed(write, stored) {
                for hook in required(&hooks.after_start).chain(required(&hooks.after_pod)) {
                    require(has_passed(hook), "[order-of-a-turn] a restart ended without an after-hook")?;
                    reached.insert("a restart passed its after-hooks");
                }
            }
        }
        Ok(())
    }
}

/// Returns the hooks that the application must see pass. It never sees a delay.
fn required(hooks: &[Step]) -> impl Iterator<Item = &Step> {
    hooks.iter().filter(|hook| !hook.optional && hook.delay.is_none())
}

/// Whether the write ends the before-hooks of a stored turn, and puts the removal of its pod on record.
fn goes_on_record(write: &StatusWrite, stored: &Turn) -> bool {
    let is_on_record = write.status.turns.iter().any(|turn| turn.pod_uid == stored.pod_uid && turn.phase.is_none());
    let had_its_steps = write.pod_of(stored).is_some_and(|(_, pod)| pod.serves() && !pod.view.terminating);
    stored.phase == Some(Phase::Preparing) && is_on_record && had_its_steps
}

/// Whether the write ends a stored turn with a replacement that stays, under a policy that still runs its hooks.
fn is_completed(write: &StatusWrite, stored: &Turn) -> bool {
    let manages = write.policy.spec.mode == Mode::Manage && !write.policy.deleting;
    let ends = stored.phase.is_none() && write.status.turns.iter().all(|turn| turn.slot != stored.slot);
    let has_replacement = write.target_sets().any(|target| {
        let stays = |pod: &Pod| !target.is_outdated(pod) && !target.is_requested(pod);
        let mut in_slot = target.pods_in_slots().filter(|pod| target.set.slot_name(pod.ordinal) == stored.slot);
        in_slot.any(|pod| pod.view.uid != stored.pod_uid && stays(pod))
    });
    manages && ends && has_replacement
}

/// Checks that a turn of the rollout does not begin ahead of a requested pod that could be asked.
pub fn check_requests_go_first(new: &NewTurn) -> Verdict {
    if !new.keeps_the_order() {
        return Ok(());
    }
    let turns = &new.write.status.turns;
    let has_begun = |pod: &Pod| turns.iter().any(|turn| turn.pod_uid == pod.view.uid && is_under_way(turn));
    let mut requested = new.write.target_sets().flat_map(|target| target.pods_to_restart());
    let one_waits = requested.any(|pod| pod.serves() && !has_begun(pod));
    require(!one_waits, "[order-of-a-turn] an outdated pod went before a requested one")
}

/// Checks that the steps let the turn of a requested pod begin.
pub fn check_new_turn(new: &NewTurn, record: &PolicyRecord, steps: &StepLog, reached: &mut Milestones) -> Verdict {
    note_circumstances(new, record, reached);
    let goes_as_broken = !new.pod.serves() && record.is_broken(new.target, new.pod);
    // A clean-up that must come before `beforeRollout` may be waiting for this very pod to be replaced.
    let is_stopped = !new.pod.serves() && new.pod.may_be_left_unready();
    if new.target.is_outdated(new.pod) && !goes_as_broken && !is_stopped {
        check_before_rollout(new, steps, reached)?;
    }
    if !new.pod.serves() {
        let may_have_hooks = new.pod.may_be_left_unready() || new.turn.phase.is_none();
        return require(may_have_hooks, "[order-of-a-turn] before-hooks for a pod that serves nobody");
    }
    let has_before_hooks = !new.write.policy.spec.hooks.before_pod.is_empty();
    let prepares = new.turn.phase == Some(Phase::Preparing);
    require(prepares == has_before_hooks, "[order-of-a-turn] a requested pod that serves got no before-hooks")?;
    check_gates(new, steps, reached)?;
    check_role(new, steps, reached)
}

fn check_before_rollout(new: &NewTurn, steps: &StepLog, reached: &mut Milestones) -> Verdict {
    let policy = new.write.policy;
    for hook in required(&policy.spec.hooks.before_rollout) {
        let has_passed = steps.hook_passed_at(policy, None, hook).is_some();
        require(has_passed, "[order-of-a-turn] an outdated pod was restarted before beforeRollout")?;
        reached.insert("a restart began after beforeRollout");
    }
    Ok(())
}

/// Every gate is due, whatever its `each`.
fn check_gates(new: &NewTurn, steps: &StepLog, reached: &mut Milestones) -> Verdict {
    for gate in new.write.policy.spec.gates.iter().filter(|gate| !gate.optional) {
        let just_passed = steps.has_gate_just_passed(gate, new);
        if new.target.skips_gates(new.pod) {
            if !just_passed {
                reached.insert("a restart skipped a gate");
            }
            continue;
        }
        require(just_passed, "[gates-pass-first] a restart began, and a gate has not just passed")?;
        reached.insert(match gate.each {
            Some(Each::Set | Each::Zone) => "a restart began behind a gate of a set or zone",
            Some(Each::Pod) | None => "a restart began behind a gate",
        });
    }
    Ok(())
}

fn check_role(new: &NewTurn, steps: &StepLog, reached: &mut Milestones) -> Verdict {
    // A turn that is taken over keeps the role that it has on record.
    if new.write.policy.spec.roles.is_empty() || new.continues_stored_turn() {
        return Ok(());
    }
    require(steps.has_role_just_been_read(new), "[order-by-role] a restart began on a role that was not just read")?;
    if new.turn.role.is_some() {
        reached.insert("the leader's restart began");
    }
    Ok(())
}

fn note_circumstances(new: &NewTurn, record: &PolicyRecord, reached: &mut Milestones) {
    let policy = new.write.policy;
    if WindowEntry::of(&policy.spec).is_some_and(|window| window.is_closed(new.write.truth.now)) {
        reached.insert("a restart began outside a window");
    }
    if policy.status.open_rollout().is_some_and(|rollout| rollout.checkpoint.is_some()) {
        reached.insert("a restart began at a checkpoint");
    }
    if record.progress.is_elsewhere(new) {
        reached.insert("a restart began outside the rollout's set or zone");
    }
    if new.continues_stored_turn() {
        reached.insert("a restart took over a turn");
    }
}
