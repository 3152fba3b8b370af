//! `ondelete restart pod/NAME` annotates one pod, so that the operator gives it a turn.

use jiff::Timestamp;
use serde_json::json;

use crate::api::{HOLD_ANNOTATION, Mode, RESTART_ANNOTATION};
use crate::cli::inventory::{FoundPod, FoundSet};
use crate::cli::names::Name;
use crate::cli::report::Report;
use crate::cli::wait::{self, Verdict, WaitOptions};
use crate::cli::{Failure, Session, output};
use crate::cluster::ApiError;
use crate::cluster::resource::PODS;
use crate::model::Restart;
use crate::plan::{HeldBy, Observations, Slot, Target};

/// Waits for the pod's turn if there are `wait` options.
pub async fn restart(
    mut session: Session,
    name: &str,
    skip_gates: bool,
    wait: Option<&WaitOptions>,
) -> Result<(), Failure> {
    let found = session.find_pod(name).await?;
    let report = Report::of(&found.set, Timestamp::now());
    let targets = Target::survey_all(&found.set.snapshot, &Observations::default(), Timestamp::now());
    let refuse = |why: String| Failure::No(format!("{name} is not restarted: {why}"));
    let slot = slot_of(&found, &report, &targets).map_err(refuse)?;

    let value = if skip_gates { Restart::SKIP_GATES } else { Restart::WHOLE_TURN };
    // The UID keeps the request from a replacement that has come since the read: [restart-once].
    let patch = json!({"metadata": {"uid": found.pod.uid, "annotations": {RESTART_ANNOTATION: value}}});
    if let Err(error) = session.writer.patch(PODS.named(&session.namespace, name), &patch).await {
        if matches!(error, ApiError::Unreachable(_)) {
            output::note("warning: the request may have arrived all the same; look before you ask again");
        }
        return Err(error.into());
    }
    output::line(&format!("{name}: restart requested"))?;
    for warning in warnings(&found, slot) {
        output::note(&format!("warning: {warning}"));
    }

    let Some(options) = wait else { return Ok(()) };
    let set = Name::Set(report.kind, report.name);
    let withdraw = format!("kubectl annotate pod {name} -n {} {RESTART_ANNOTATION}-", session.namespace);
    let uid = found.pod.uid.clone();
    let slot = slot.name.clone();
    let mut turn = AwaitedTurn { pod: name.to_owned(), uid, slot, old_stall: report.stalled, request_stands: true };
    match wait::until(session, &set, options, |sets, reports| turn.judge(sets.first()?, reports.first()?)).await {
        Err(Failure::No(why)) if turn.request_stands => {
            Err(Failure::No(format!("{why}\nthe request still stands; to withdraw it: {withdraw}")))
        }
        outcome => outcome,
    }
}

/// The pod's slot, or why a request would not be carried out.
///
/// Such a request is refused and not left on the pod, where it would go off at a time that nobody has chosen.
fn slot_of<'a>(found: &FoundPod, report: &Report, targets: &'a [Target<'a>]) -> Result<&'a Slot<'a>, String> {
    let FoundPod { pod, set: FoundSet { workload, snapshot, .. } } = found;
    let policy = &snapshot.policy;
    let set = &workload.set;
    if policy.is_implied() {
        return Err(format!("{:?} {} has no RolloutPolicy\ncreate one, and ask again", set.kind, set.name));
    }
    if policy.spec.mode != Mode::Manage {
        let mode = policy.spec.mode;
        return Err(format!("policy {} is in mode {mode:?}, which removes nothing\nset mode: Manage", policy.name));
    }
    if policy.deleting {
        return Err(format!("policy {} is being deleted", policy.name));
    }
    if report.rolls_nothing() || !set.on_delete() {
        return Err(format!("policy {} can't act: {}: {}", policy.name, report.reason, report.message));
    }
    if pod.terminating {
        return Err("it is terminating already".to_owned());
    }
    if set.template_asks_restart {
        return Err(format!(
            "the pod template of {} has {RESTART_ANNOTATION}\ntake it off the pods, and then out of the template",
            set.name
        ));
    }
    let mut slots = targets.iter().flat_map(|target| &target.slots);
    let Some(slot) = slots.find(|slot| slot.pod.is_some_and(|occupant| occupant.uid == pod.uid)) else {
        return Err("it is leaving in a scale-down".to_owned());
    };
    match slot.held_by {
        Some(HeldBy::Partition) => Err(format!("it is within partition {}\nlower that first", policy.spec.partition)),
        Some(HeldBy::Annotation) => Err(format!(
            "it is held by {HOLD_ANNOTATION}\nfirst run: kubectl annotate pod {} -n {} {HOLD_ANNOTATION}-",
            pod.name, set.namespace
        )),
        // The request gives the pod another cause, which that annotation does not hold.
        Some(HeldBy::Reload) | None => Ok(slot),
    }
}

/// What the person who asks may not expect.
fn warnings(found: &FoundPod, slot: &Slot) -> Vec<String> {
    let pod = &found.pod;
    let set = &found.set.workload.set;
    let policy = &found.set.snapshot.policy;
    let mut warnings: Vec<String> = Vec::new();
    if pod.is_outdated(set) {
        warnings.push(format!("{} is outdated, and comes back on revision {}", pod.name, set.update_revision));
    }
    let in_spec = found.set.snapshot.spec().container.as_deref();
    if slot.is_stopped_by_hooks() {
        warnings.push(format!("{} is not ready since its hooks ran, so it still gets its before-hooks", pod.name));
    } else if !pod.main_container_ready(set, in_spec) {
        warnings.push(format!("unless {} recovers first, it goes without gates and before-hooks", pod.name));
        if let Some(main) = pod.main_container(set, in_spec).filter(|main| !main.named) {
            let remedy = "spec.container in the policy names another";
            warnings.push(format!("its main container is taken to be {}; {remedy}", main.container.name));
        }
    }
    if policy.spec.paused {
        warnings.push(format!("its policy is paused; run: ondelete resume rop/{} -n {}", policy.name, set.namespace));
    }
    warnings
}

/// The turn that `--wait` waits for. The rest of a rollout does not matter to it.
struct AwaitedTurn {
    pod: String,
    uid: String,
    slot: String,
    /// The policy has been stalled since before the request, which may be the very cure.
    old_stall: bool,
    /// When it was last seen, the pod was there and had the annotation.
    request_stands: bool,
}

impl AwaitedTurn {
    fn judge(&mut self, found: &FoundSet, report: &Report) -> Option<Verdict> {
        let name = &self.pod;
        let mut pods = found.snapshot.members().filter(|(_, pod)| pod.uid == self.uid && !pod.terminating);
        self.request_stands = pods.any(|(set, pod)| pod.asks_restart(set));
        if self.request_stands && report.mode != Some(Mode::Manage) {
            return Some(Verdict::No(format!("{name} no longer has a policy in mode Manage")));
        }
        let targets = Target::survey_all(&found.snapshot, &Observations::default(), Timestamp::now());
        let target = targets.iter().find(|target| target.set.uid == found.workload.set.uid)?;
        let Some(slot) = target.slots.iter().find(|slot| slot.name == self.slot) else {
            // A DaemonSet's empty slot has no name unless a turn knows it.
            let may_come_back = target.slots.iter().any(|slot| slot.pod.is_none());
            return (!may_come_back).then(|| Verdict::No(format!("{name} has left its set")));
        };
        match slot.occupant() {
            Some(pod) if pod.uid != self.uid && !slot.down() => {
                return Some(Verdict::Yes(vec![format!("{name} has been replaced: {} is available", pod.name)]));
            }
            Some(pod) if pod.uid == self.uid && !self.request_stands && !slot.busy() => {
                return Some(Verdict::No(format!("the request to restart {name} was withdrawn")));
            }
            _ => {}
        }
        self.old_stall &= report.stalled;
        (report.stalled && !self.old_stall).then(|| Verdict::No(format!("stalled: {}", report.summary())))
    }
}
