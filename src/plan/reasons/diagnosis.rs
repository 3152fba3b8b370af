//! What is really behind a missed deadline, and what its owner can do about it: `[no-silent-wait]`.

use jiff::{SignedDuration, Timestamp};

use super::{Absence, Blocker, ConfigWait, LimitWait, Reason};
use crate::api::READY;
use crate::backoff::after;
use crate::plan::slots::{Route, all_slots};
use crate::plan::{Draft, Slot, Target, clock, config};

const BEFORE_THE_WINDOW: &str = "before that: ";

/// The remedy for new pods that fail.
pub(in crate::plan) fn take_back(draft: &Draft) -> &'static str {
    match config::is_settled(&draft.status, draft.snapshot) {
        true => "fix or revert the template",
        false => "fix or revert the change of configuration or template",
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Diagnosis {
    /// Where the wait itself would blame the wrong thing.
    pub real_cause: Option<String>,
    pub remedy: String,
    /// The remedy quotes the message before, with whatever notes that had.
    pub quotes_earlier: bool,
}

impl Diagnosis {
    /// `since` is the last progress.
    pub(in crate::plan) fn of(draft: &Draft, targets: &[Target], wait: &Reason, since: Timestamp) -> Self {
        if matches!(
            wait,
            Reason::OutsideWindow { .. } | Reason::Limited(LimitWait::Frozen(_) | LimitWait::Queued { .. }, None)
        ) {
            return Self { real_cause: None, remedy: earlier_cause(draft), quotes_earlier: true };
        }
        let (real_cause, remedies) = match hidden_cause(draft, targets, wait, since) {
            Some((cause, remedy)) => (Some(cause), vec![remedy]),
            None => (None, remedies(draft, targets, wait)),
        };
        Self { real_cause, remedy: format!("to go on: {}", remedies.join(", or ")), quotes_earlier: false }
    }
}

/// Nothing is asked outside a window or without a place, so the last message is all that is known.
fn earlier_cause(draft: &Draft) -> String {
    let message = draft.snapshot.policy.status.condition(READY).map_or("", |ready| &ready.message);
    let cause = message.split_once(BEFORE_THE_WINDOW).or(message.split_once(": ")).map_or(message, |(_, rest)| rest);
    format!("{BEFORE_THE_WINDOW}{cause}")
}

/// A cause and its remedy, for a wait in which every step seems to go well.
fn hidden_cause(draft: &Draft, targets: &[Target], wait: &Reason, since: Timestamp) -> Option<(String, String)> {
    if let Some(slot) = all_slots(targets).find(|slot| !slot.available() && clock::is_ahead(slot, draft.now)) {
        return Some((format!("{} {}", slot.name, Absence::ClockAhead), "set that clock right".to_owned()));
    }
    let nothing_is_down = all_slots(targets).all(|slot| slot.available() || slot.awaits_removal());
    let seems_well = match wait {
        Reason::Checking { .. } | Reason::HookRunning { error: None, .. } => true,
        Reason::Replacing { .. } | Reason::PodUnavailable(_) => nothing_is_down,
        _ => false,
    };
    if seems_well && draft.observations.api_slow_at.is_some() {
        let cause = "the API server answers too slowly for a removal to rest on what it has said";
        return Some((cause.to_owned(), "bring its answers down to two seconds".to_owned()));
    }
    // Each change of readiness makes the gates start again.
    let Reason::Checking { soak, .. } = wait else { return None };
    let pod = all_slots(targets).filter_map(Slot::occupant).max_by_key(|pod| pod.ready_changed)?;
    let has_cut_the_soak_short = draft.now < after(pod.ready_changed, *soak + SignedDuration::from_secs(2));
    if pod.ready_changed <= since || soak.is_zero() || !has_cut_the_soak_short {
        return None;
    }
    let cause = format!("{} keeps changing between Ready and not Ready, so the gates start again", pod.name);
    Some((cause, format!("mend {}", pod.name)))
}

fn remedies(draft: &Draft, targets: &[Target], wait: &Reason) -> Vec<String> {
    let policy = &draft.snapshot.policy;
    let skip = |step: &str| format!("run: ondelete skip rop/{} {step} -n {}", policy.name, policy.namespace);
    let only = |remedy: &str| vec![remedy.to_owned()];
    match wait {
        Reason::GateFailed { gate, before, .. } => {
            let suspects =
                || all_slots(targets).filter(|slot| slot.abandoned || (slot.unfinished() && slot.needs_removal()));
            let suspect = suspects().find(|slot| before.as_ref() == Some(&slot.name)).or(suspects().next());
            let is_for_another =
                |slot: &Slot| before.as_ref() == Some(&slot.name) && (slot.awaits_a_drainer() || !slot.stays());
            match suspect.filter(|slot| !slot.held() && !slot.skips_gates()) {
                _ if all_slots(targets).any(is_for_another) => vec!["mend what the gate checks".to_owned(), skip(gate)],
                Some(slot) => vec!["mend what the gate checks".to_owned(), past_the_gates(draft, slot)],
                None if draft.status.open_rollout().is_some_and(|rollout| rollout.last_slot.is_some()) => {
                    vec!["mend what the gate checks".to_owned(), take_back(draft).to_owned(), skip(gate)]
                }
                None => vec!["mend what the gate checks".to_owned(), skip(gate)],
            }
        }
        Reason::HookRunning { hook, .. } => vec!["mend what keeps the turn from ending".to_owned(), skip(hook)],
        Reason::RoleUnknown { .. } => only("mend that pod, or the role's probe"),
        Reason::DisruptionBudget { pod, .. } => for_a_refusal(draft, targets, pod),
        Reason::PodUnavailable(Blocker::Astray { .. }) => only("mend that slot's pod, or bring back its set"),
        Reason::PodUnavailable(Blocker::AskedOnce { .. }) => only("drain with a tool that tries again"),
        Reason::PodUnavailable(Blocker::TurnOfAnother(_)) => only("do what the status of that policy says"),
        Reason::Replacing { .. } | Reason::PodUnavailable(_) => for_pods(draft, targets),
        Reason::Checking { .. } => only("let the steps answer, or raise progressDeadline if they need longer"),
        Reason::Limited(LimitWait::Asking { .. }, _) => {
            only("let the operator patch rolloutlimits/status; its log says more")
        }
        Reason::Limited(_, Some(_)) => only("mend those pods, restart them, or loosen the limit"),
        Reason::Limited(..) => only("mend what keeps the operator from reading the limits"),
        Reason::Config(ConfigWait::Settling(_)) => only("stop what keeps rewriting it, or exclude it on the set"),
        Reason::Config(ConfigWait::Missing(_)) => only("bring it back, or take it out of the template"),
        Reason::Config(ConfigWait::Unreadable(_)) => only("let the operator read it, or exclude it on the set"),
        Reason::NotObserved { .. } => only("check that the controller manager runs"),
        Reason::TargetNotFound { .. } if draft.status.owes_clean_up() => {
            only("bring the set back, since clean-up is still owed and may need its pods")
        }
        Reason::TargetNotFound { .. } => only("create the set, or delete the policy"),
        Reason::StaleRevision { .. } => only("let the operator write the set's status"),
        _ => only("end that wait, or edit the policy"),
    }
}

fn restart(draft: &Draft, slot: &Slot) -> String {
    let pod = slot.pod.map_or(&slot.name, |pod| &pod.name);
    format!("ondelete restart pod/{pod} -n {}", draft.snapshot.policy.namespace)
}

fn past_the_gates(draft: &Draft, slot: &Slot) -> String {
    format!("if {} is at fault, run: {} --skip-gates", slot.name, restart(draft, slot))
}

fn for_a_refusal(draft: &Draft, targets: &[Target], pod: &str) -> Vec<String> {
    let Some(slot) = all_slots(targets).find(|slot| slot.pod.is_some_and(|own| own.name == pod)) else {
        return Vec::new();
    };
    let mut remedies: Vec<String> = Vec::new();
    if slot.broken() && slot.symptoms.in_trouble() && !slot.symptoms.main_named {
        remedies.push("name the main container in spec.container".to_owned());
    }
    if slot.ready() {
        remedies.extend(for_each_pod(draft, targets));
        remedies.push("loosen the PodDisruptionBudget or webhook that refuses".to_owned());
    } else {
        remedies.push("set unhealthyPodEvictionPolicy: AlwaysAllow in the PodDisruptionBudget".to_owned());
    }
    remedies
}

fn for_pods(draft: &Draft, targets: &[Target]) -> Vec<String> {
    let mut remedies = for_each_pod(draft, targets);
    let has_departing_slots = all_slots(targets).any(|slot| !slot.stays());
    if has_departing_slots && draft.snapshot.policy.spec.paused {
        remedies.push("resume the policy, so that the scale-down can finish".to_owned());
    } else if targets.iter().any(|target| !target.departing.is_empty()) {
        remedies.push("let the scale-down finish".to_owned());
    } else if all_slots(targets).any(|slot| slot.has_begun_to_leave() && !slot.busy()) {
        remedies.push("scale back up".to_owned());
    }
    let needs_the_fix =
        |slot: &Slot| slot.needs_removal() && !slot.held() && !slot.ready() && slot.route() != Route::Wait;
    // Such a pod of an OrderedReady set may be what all the others wait for.
    let is_short = |target: &Target| target.slots.iter().any(|slot| !slot.available() && !slot.impaired());
    let ordered =
        targets.iter().filter(|target| target.set.ordered_ready && is_short(target)).flat_map(|target| &target.slots);
    if let Some(slot) = ordered.chain(all_slots(targets)).find(|slot| needs_the_fix(slot)) {
        remedies.push("raise maxUnavailable".to_owned());
        remedies.push(format!("if {} is past help, delete it", slot.name));
    }
    if let Some(slot) = all_slots(targets).find(|slot| !slot.stays() && slot.held()) {
        remedies.push(format!("take the hold off {}", slot.name));
    }
    if remedies.is_empty() {
        remedies.push("mend what keeps the pod from being removed".to_owned());
    }
    remedies
}

/// The remedy for the first slot of each kind that is down.
fn for_each_pod(draft: &Draft, targets: &[Target]) -> Vec<String> {
    let first = |test: fn(&Slot) -> bool| all_slots(targets).find(|slot| !slot.available() && test(slot));
    let mut remedies: Vec<String> = Vec::new();
    if let Some(slot) = first(|slot| slot.updated()) {
        remedies.push(format!("mend {}", slot.name));
        remedies.push(take_back(draft).to_owned());
    }
    if let Some(slot) = first(|slot| slot.needs_removal() && slot.held()) {
        remedies.push(format!("mend {}, which is held", slot.name));
    }
    if let Some(slot) =
        first(|slot| slot.needs_removal() && !slot.held() && slot.route() == Route::Wait && slot.stays())
    {
        remedies.push(format!("if {} will not recover, run: {}", slot.name, restart(draft, slot)));
    }
    if let Some(slot) = first(|slot| slot.pod.is_some() && slot.occupant().is_none()) {
        remedies.push(format!("let {} finish terminating", slot.name));
    }
    if let Some(slot) = first(|slot| slot.pod.is_none() && slot.stays()) {
        remedies.push(format!("mend what keeps {} from being created", slot.name));
    }
    remedies
}
