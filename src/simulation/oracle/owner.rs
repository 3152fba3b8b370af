//! The fourth question about harm: once the faults stop, does the rollout finish, or stall with a remedy that works?
//!
//! This module plays the store's owner, who reads the policy's message, does what it says, and no more.

use super::harm;
use super::liveness::ready_reason;
use crate::api::{AmountText, Mode, READY, STALLED};
use crate::simulation::history::{Edit, Event, Health, RestartValue, StoreEvent, Template};
use crate::simulation::run::Run;
use crate::simulation::world::pod::MAIN_CONTAINER;
use crate::simulation::{Verdict, require};

/// This is enough for two remedies for each member.
const MOST_REMEDIES: u8 = 14;

/// Words of a message, and what following them does. That gives false if it would change nothing.
type Remedy = (&'static str, fn(&mut Run, &str) -> bool);

const REMEDIES: [Remedy; 7] = [
    ("--skip-gates", restart_without_gates),
    ("spec.container", name_the_main_container),
    ("unhealthyPodEvictionPolicy: AlwaysAllow", allow_unhealthy_evictions),
    ("Secret keys", create_the_secret),
    ("replaceUnready", replace_unready),
    ("fix or revert the template", fix_the_template),
    ("raise maxUnavailable", raise_the_budget),
];

pub fn check_it_finishes(run: &mut Run, faults_persist: bool) -> Verdict {
    stop_faults(run, faults_persist)?;
    run.settle()?;
    harm::check_at_rest(run.server.store(), &run.server.cluster)?;
    run.apply(Event::Edit(Edit::Mode(Mode::Manage)))?;
    run.apply(Event::Edit(Edit::Paused(false)))?;
    for _ in 0..MOST_REMEDIES {
        run.settle()?;
        harm::check_at_rest(run.server.store(), &run.server.cluster)?;
        let policy = run.server.cluster.main_policy();
        let reason = ready_reason(policy).to_owned();
        if reason == "UpToDate" {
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
    for event in [StoreEvent::ElectionsFail(false), StoreEvent::SlowHandOver(0)] {
        run.apply(Event::Store(event))?;
    }
    for index in 0..run.server.cluster.sets.len() {
        for event in [Event::Orphan(false), Event::Label(true), Event::SlowTermination(false)] {
            run.apply_to_set(event, index)?;
        }
        let now = run.now();
        let set = &mut run.server.cluster.sets[index];
        for pod in 0..set.pods.len() {
            let persists = faults_persist && !set.has_present_template(&set.pods[pod]);
            let pod = &mut set.pods[pod];
            if pod.health != pod.template_health && (!persists || pod.health == Health::Rebooting) {
                pod.set_health(pod.template_health, now);
            }
        }
    }
    run.server.follow_the_pods();
    Ok(())
}

fn restart_without_gates(run: &mut Run, message: &str) -> bool {
    let mut pods = run.server.cluster.sets.iter_mut().flat_map(|set| &mut set.pods);
    let named = pods.find(|pod| message.contains(&format!("ondelete restart pod/{} ", pod.view.name)));
    let Some(pod) = named.filter(|pod| pod.restart != Some(RestartValue::SkipGates)) else { return false };
    pod.set_restart(Some(RestartValue::SkipGates));
    true
}

fn name_the_main_container(run: &mut Run, _: &str) -> bool {
    run.server.cluster.edit_spec("container", MAIN_CONTAINER.into())
}

fn allow_unhealthy_evictions(run: &mut Run, _: &str) -> bool {
    !std::mem::replace(&mut run.server.store_mut().evicts_unhealthy, true)
}

fn create_the_secret(run: &mut Run, _: &str) -> bool {
    !std::mem::replace(&mut run.server.store_mut().has_secret, true)
}

fn replace_unready(run: &mut Run, _: &str) -> bool {
    run.server.cluster.edit_spec("replaceUnready", true.into())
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

fn raise_the_budget(run: &mut Run, _: &str) -> bool {
    let members = run.server.store().members.len() as i64;
    let AmountText::Number(budget) = run.server.cluster.main_policy().spec.max_unavailable else { return false };
    budget < members && run.server.cluster.edit_spec("maxUnavailable", (budget + 1).into())
}
