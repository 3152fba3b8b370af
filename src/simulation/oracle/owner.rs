//! The fourth question about harm: once the faults stop, does the rollout finish, or stall with a remedy that works?
//!
//! This module plays the store's owner, who reads the policy's message, does what it says, and no more.

use super::liveness::ready_reason;
use super::{disruptions, harm};
use crate::api::{AmountText, Mode, READY, STALLED};
use crate::plan::SkipScope;
use crate::simulation::catalog::steps::{GATE, HAND_OVER};
use crate::simulation::catalog::store::{DRAIN, FORGET, LEAVE, MOST_MEMBERS, MOVE_DATA, REJOIN, UNDRAIN, UNSEAL};
use crate::simulation::history::{Edit, Event, Health, RestartValue, StoreEvent, Template};
use crate::simulation::run::Run;
use crate::simulation::world::pod::{MAIN_CONTAINER, Pod};
use crate::simulation::world::set::NAMESPACE;
use crate::simulation::{Verdict, require};

/// This is enough for two remedies for each member.
const MOST_REMEDIES: u8 = 14;
/// A departing member may need a skip for each of its hooks.
const MOST_REMEDIES_FOR_SCALE_DOWNS: u8 = 8;

/// Words of a message, and what following them does. That gives false if it would change nothing.
type Remedy = (&'static str, fn(&mut Run, &str) -> bool);

/// The owner tries what is gentlest first.
const REMEDIES: [Remedy; 15] = [
    ("Secret login is missing", bring_back_the_secret),
    ("scale back up", scale_back_up),
    ("by hand and skip each", decommission_by_hand),
    ("Secret keys", create_the_secret),
    ("spec.container", name_the_main_container),
    ("unhealthyPodEvictionPolicy: AlwaysAllow", allow_unhealthy_evictions),
    ("fix or revert the template", fix_the_template),
    ("fix or revert the change of configuration", fix_the_content),
    ("--skip-gates", restart_without_gates),
    ("will not recover", restart),
    ("raise maxUnavailable", raise_the_budget),
    ("is past help, delete it", delete_the_pod),
    ("mend", mend),
    ("loosen the PodDisruptionBudget", drop_the_disruption_budget),
    ("ondelete skip", skip),
];

pub fn check_it_finishes(run: &mut Run, faults_persist: bool) -> Verdict {
    stop_faults(run, faults_persist)?;
    run.settle()?;
    harm::check_at_rest(run.server.store(), &run.server.cluster)?;
    run.apply(Event::Edit(Edit::Mode(Mode::Manage)))?;
    run.apply(Event::Edit(Edit::Paused(false)))?;
    if run.server.cluster.sets[0].view.replicas == 0 {
        run.apply(Event::Scale(MOST_MEMBERS))?;
    }
    let more = if run.server.store().kind.covers.scale_downs { MOST_REMEDIES_FOR_SCALE_DOWNS } else { 0 };
    for _ in 0..MOST_REMEDIES + more {
        run.settle()?;
        harm::check_at_rest(run.server.store(), &run.server.cluster)?;
        let policy = run.server.cluster.main_policy();
        let reason = ready_reason(policy).to_owned();
        if reason == "UpToDate" {
            disruptions::check_all_is_over(run.server.store(), &run.server.cluster, run.server.drainers.len())?;
            run.server.oracle.contents.check_delivered(policy, &run.server.truth_for(policy))?;
            return harm::check_no_effect_is_left(run.server.store());
        }
        require(policy.status.holds(STALLED), &format!("finish: it rests at {reason}, and is not stalled"))?;
        let message = policy.status.condition(READY).map(|ready| ready.message.clone()).unwrap_or_default();
        let followed = REMEDIES.iter().find(|(words, follow)| message.contains(words) && follow(run, &message));
        let (words, _) = followed.ok_or(format!("finish: {reason} names no remedy that is left to try"))?;
        run.server.trace(format_args!("the owner follows {words:?}"));
        run.server.reach(words);
        run.server.follow_the_pods();
    }
    Err("finish: the remedies do not end the stall".into())
}

/// What is wrong with a template stays so. If `faults_persist`, so does what is wrong with an outdated pod.
fn stop_faults(run: &mut Run, faults_persist: bool) -> Verdict {
    for event in [StoreEvent::ElectionsFail(false), StoreEvent::SlowHandOver(0), StoreEvent::LeavingFails(false)] {
        run.apply(Event::Store(event))?;
    }
    for index in 0..run.server.cluster.sets.len() {
        for event in [Event::Orphan(false), Event::Label(true), Event::SlowTermination(false)] {
            run.apply_to_set(event, index)?;
        }
    }
    run.apply(Event::Edit(Edit::Invalid(false)))?;
    let pods = run.server.cluster.sets.iter_mut().flat_map(|set| &mut set.pods);
    for pod in pods.filter(|pod| pod.hold.is_some()) {
        pod.set_hold(None);
    }
    heal_pods(run, faults_persist);
    run.server.follow_the_pods();
    Ok(())
}

/// Gives each pod the health of its template. Returns whether that has changed any.
fn heal_pods(run: &mut Run, spare_outdated: bool) -> bool {
    let now = run.now();
    let blocked: Vec<String> = run
        .server
        .store()
        .members
        .iter()
        .filter(|member| member.is_blocked(run.server.store().kind))
        .map(|member| member.pod_uid.clone())
        .collect();
    let mut changed = false;
    for set in &mut run.server.cluster.sets {
        for index in 0..set.pods.len() {
            let persists = spare_outdated && !set.has_present_template(&set.pods[index]);
            let pod = &mut set.pods[index];
            let is_only_blocked = pod.health == Health::Unready && blocked.contains(&pod.view.uid);
            if pod.health != pod.template_health && !is_only_blocked && (!persists || pod.health == Health::Rebooting) {
                pod.set_health(pod.template_health, now);
                changed = true;
            }
        }
    }
    changed
}

/// The pod whose name, or that of its slot, stands between these words in the message.
fn pod_named<'r>(run: &'r mut Run, message: &str, before: &str, after: &str) -> Option<&'r mut Pod> {
    let is_named = |name: &str| message.contains(&format!("{before}{name}{after}"));
    run.server.cluster.sets.iter_mut().find_map(|set| {
        let index =
            set.pods.iter().position(|pod| is_named(&pod.view.name) || is_named(&set.slot_name(pod.ordinal)))?;
        Some(&mut set.pods[index])
    })
}

fn request_restart(run: &mut Run, message: &str, flag: &str, value: RestartValue) -> bool {
    let named = pod_named(run, message, "ondelete restart pod/", &format!(" -n {NAMESPACE}{flag}"));
    let Some(pod) = named.filter(|pod| pod.restart != Some(value) && pod.restart != Some(RestartValue::SkipGates))
    else {
        return false;
    };
    pod.set_restart(Some(value));
    true
}

fn restart(run: &mut Run, message: &str) -> bool {
    request_restart(run, message, "", RestartValue::WholeTurn)
}

fn restart_without_gates(run: &mut Run, message: &str) -> bool {
    request_restart(run, message, " --skip-gates", RestartValue::SkipGates)
}

fn delete_the_pod(run: &mut Run, message: &str) -> bool {
    pod_named(run, message, "if ", " is past help").map(Pod::terminate).is_some()
}

/// Ends the faults that have persisted. A pod of a bad template can't be mended.
fn mend(run: &mut Run, _: &str) -> bool {
    heal_pods(run, false)
}

fn skip(run: &mut Run, message: &str) -> bool {
    let policy = run.server.cluster.main_policy();
    let is_named =
        |step: &&str| message.contains(&format!("hook {step} ")) || message.contains(&format!("gate {step} "));
    let steps = [GATE, HAND_OVER, DRAIN, UNSEAL, UNDRAIN, MOVE_DATA, LEAVE, FORGET, REJOIN];
    let Some(step) = steps.into_iter().find(is_named) else { return false };
    let restarts = run.server.cluster.sets.iter().flat_map(|set| &set.pods).filter(|pod| pod.restart.is_some());
    let mut scopes: Vec<SkipScope> = policy.status.turns.iter().map(SkipScope::of_turn).collect();
    scopes.extend(restarts.map(|pod| SkipScope::Pod(pod.view.uid.clone())));
    let of_drains = policy.drains.iter().map(|drain| &drain.pod_uid);
    let of_departures = policy.status.departures().map(|departure| &departure.pod_uid);
    let of_arrivals = policy.status.arrivals().map(|arrival| &arrival.pod_uid);
    scopes.extend(of_drains.chain(of_departures).chain(of_arrivals).cloned().map(SkipScope::Pod));
    scopes.push(SkipScope::Rollout);
    let mut entries: Vec<String> = scopes.iter().filter_map(|scope| scope.entry(&policy.status, step)).collect();
    entries.retain(|entry| !policy.skips.contains(entry));
    if entries.is_empty() {
        return false;
    }
    run.server.cluster.write_main_policy().skips.extend(entries);
    if step == REJOIN {
        take_back_by_hand(run);
    } else {
        run.server.store_mut().waived.push(step);
    }
    true
}

/// An owner who skips a cancel does its work.
fn take_back_by_hand(run: &mut Run) {
    let set = run.server.cluster.sets[0].clone();
    for member in run.server.store_mut().members.iter_mut().filter(|member| set.has_slot(member.ordinal)) {
        member.seat.take_back();
    }
}

/// The member that the message says has gone without its hooks.
fn gone_early(run: &Run, message: &str) -> Option<usize> {
    let members = &run.server.store().members;
    members.iter().position(|member| message.contains(&format!("{} has gone without", member.slot)))
}

fn scale_back_up(run: &mut Run, message: &str) -> bool {
    let store = run.server.store();
    let Some(member) = gone_early(run, message).filter(|_| store.kind.covers.owner_scales_back) else { return false };
    let replicas = store.members[member].ordinal + 1;
    run.server.cluster.sets[0].scale(replicas);
    true
}

/// Does the work of the hooks, and skips the one that the message's command names.
fn decommission_by_hand(run: &mut Run, message: &str) -> bool {
    let Some(member) = gone_early(run, message) else { return false };
    let policy = run.server.cluster.main_policy();
    let slot = &run.server.store().members[member].slot;
    let is_named = |step: &&str| message.contains(&format!("ondelete skip rop/{} {step} ", policy.name));
    let Some(step) = [MOVE_DATA, LEAVE, FORGET].into_iter().find(is_named) else { return false };
    let Some(departure) = policy.status.departures().find(|departure| departure.slot == *slot) else { return false };
    let entry = SkipScope::Pod(departure.pod_uid.clone()).entry(&policy.status, step);
    let Some(entry) = entry.filter(|entry| !policy.skips.contains(entry)) else { return false };
    run.server.cluster.write_main_policy().skips.push(entry);
    run.server.store_mut().members[member].seat.forget();
    true
}

fn name_the_main_container(run: &mut Run, _: &str) -> bool {
    run.server.cluster.edit_spec("container", MAIN_CONTAINER.into())
}

fn allow_unhealthy_evictions(run: &mut Run, _: &str) -> bool {
    !std::mem::replace(&mut run.server.store_mut().evicts_unhealthy, true)
}

fn drop_the_disruption_budget(run: &mut Run, _: &str) -> bool {
    std::mem::take(&mut run.server.store_mut().kind.has_disruption_budget)
}

fn create_the_secret(run: &mut Run, _: &str) -> bool {
    !std::mem::replace(&mut run.server.store_mut().has_secret, true)
}

/// Only a template that is at fault is fixed, or one that a faulty pod has.
fn fix_the_template(run: &mut Run, _: &str) -> bool {
    let mut changed = false;
    for set in &mut run.server.cluster.sets {
        let has_a_faulty_pod = set.pods.iter().any(|pod| set.has_present_template(pod) && pod.health != Health::Ready);
        if set.template.health != Health::Ready || set.template == Template::NEVER_IN_STEP || has_a_faulty_pod {
            set.set_template(Template::good(set.template.number.max(Template::NEVER_IN_STEP.number) + 1));
            changed = true;
        }
    }
    changed
}

/// Bad content is mended first, and the template only if that was not it.
fn fix_the_content(run: &mut Run, message: &str) -> bool {
    let now = run.now();
    let mut changed = false;
    for set in run.server.cluster.sets.iter_mut().filter(|set| set.secret.content().health != Health::Ready) {
        set.secret.write(Template::INITIAL, now);
        changed = true;
    }
    changed || fix_the_template(run, message)
}

fn bring_back_the_secret(run: &mut Run, _: &str) -> bool {
    let missing = run.server.cluster.sets.iter_mut().filter(|set| set.secret.is_missing);
    missing.map(|set| set.secret.set_missing(false)).count() > 0
}

fn raise_the_budget(run: &mut Run, _: &str) -> bool {
    let members = run.server.store().members.len() as i64;
    let AmountText::Number(budget) = run.server.cluster.main_policy().spec.max_unavailable else { return false };
    budget < members && run.server.cluster.edit_spec("maxUnavailable", (budget + 1).into())
}
