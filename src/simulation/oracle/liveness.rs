//! The checks on a cluster that has settled: every wait is explained, and the rollout can finish.
//!
//! For the second, this module plays a person who fixes the template and then does what the policy's status asks for,
//! and no more. That the rollout then finishes is no safety rule, so those failures are labelled `liveness`.

use super::truth::{TargetSet, Truth, is_valid, targets};
use super::{safety, status};
use crate::api::{Mode, READY, RECONCILING, STALLED};
use crate::model::Policy;
use crate::simulation::catalog::windows::WindowEntry;
use crate::simulation::history::{Edit, Event, Health, NodeChange, Template};
use crate::simulation::run::Run;
use crate::simulation::world::cluster::Cluster;
use crate::simulation::world::pod::Pod;
use crate::simulation::world::set::Set;
use crate::simulation::{Verdict, require};

/// This is enough for an approval and a window before every pod.
const MAX_WAITS: usize = 40;
/// No history draws this template, so it is a new revision for any set, and ends a replacement loop.
const UNUSED_TEMPLATE: Template = Template::good(9);

/// Returns the reason of the policy's Ready condition, or an empty string if it has none.
pub(super) fn ready_reason(policy: &Policy) -> &str {
    policy.status.condition(READY).map_or("", |ready| &ready.reason)
}

/// Returns the token that `ondelete approve` would write, if the policy waits at a checkpoint that needs one.
pub fn awaited_approval(policy: &Policy) -> Option<String> {
    let rollout = policy.status.open_rollout()?;
    let checkpoint = rollout.checkpoint.as_ref().filter(|checkpoint| checkpoint.approval)?;
    Some(format!("{}/{}", rollout.id, checkpoint.name))
}

/// Checks the status of each policy in a cluster in which nothing has changed for longer than the progress deadline.
pub fn check_no_silent_wait(cluster: &Cluster) -> Verdict {
    for policy in &cluster.policies {
        let is_current = policy.status.observed_generation == Some(policy.generation);
        require(is_current, "[no-silent-wait] the status is of an earlier spec")?;
        require(!policy.deleting, "[clean-up-is-owed] a deletion is held past every deadline")?;
        let reason = ready_reason(policy);
        require(
            is_wait_explained(policy, cluster),
            &format!("[no-silent-wait] {} rests at {reason} and is not stalled", policy.name),
        )?;
        require(
            has_conflict(policy, cluster) == (reason == "Conflict"),
            "[one-policy-per-set] Conflict is not reported just when there is one",
        )?;
        check_requests_do_not_wait(policy, cluster)?;
    }
    Ok(())
}

/// Only a pause or a hold asks a restart to wait. No window or checkpoint does, and no gate if the gates are skipped.
fn check_requests_do_not_wait(policy: &Policy, cluster: &Cluster) -> Verdict {
    if policy.spec.paused {
        return Ok(());
    }
    let truth = Truth::of(cluster, Vec::new());
    let message = policy.status.condition(READY).map_or("", |ready| &ready.message);
    for target in truth.target_sets(policy) {
        for pod in target.pods_to_restart() {
            let reason = ready_reason(policy);
            require(policy.status.holds(STALLED), &format!("[no-silent-wait] a request waits at {reason}"))?;
            let waits_for_a_gate = message.contains(&format!("holds back {}", target.set.slot_name(pod.ordinal)));
            require(!(waits_for_a_gate && target.skips_gates(pod)), "liveness: a gate holds a pod that skips gates")?;
        }
    }
    Ok(())
}

/// Checks that a policy says `PodHeld` if nothing else is left to wait for. Every step must pass by now.
pub fn check_holds_are_reported(cluster: &Cluster) -> Verdict {
    let truth = Truth::of(cluster, Vec::new());
    for policy in &cluster.policies {
        let spec = &policy.spec;
        let may_act = spec.mode == Mode::Manage && !spec.paused && is_valid(policy) && !has_conflict(policy, cluster);
        let is_at_rest = |target: TargetSet| {
            target.is_whole() && target.pods_to_replace().chain(target.pods_to_restart()).next().is_none()
        };
        if may_act && truth.target_sets(policy).all(is_at_rest) && has_hold_that_matters(policy, cluster) {
            let reason = ready_reason(policy);
            require(reason == "PodHeld", &format!("[held-pods-stay] only a hold is left, and the reason is {reason}"))?;
        }
    }
    Ok(())
}

/// Whether a hold annotation is all that keeps a pod from going.
fn has_hold_that_matters(policy: &Policy, cluster: &Cluster) -> bool {
    let truth = Truth::of(cluster, Vec::new());
    truth.target_sets(policy).any(|target| {
        let mut held = target.pods_in_slots().filter(|pod| pod.hold.is_some() && !target.is_below_partition(pod));
        held.any(|pod| target.is_outdated(pod) || target.is_requested(pod))
    })
}

/// Whether the policy is done, waits because its spec says so, or reports that it is stalled.
fn is_wait_explained(policy: &Policy, cluster: &Cluster) -> bool {
    let spec = &policy.spec;
    match ready_reason(policy) {
        "UpToDate" => status::check_ready(&Truth::of(cluster, Vec::new()), &policy.uid).is_ok(),
        "Paused" => spec.paused,
        "Partitioned" => spec.partition > 0,
        "PodHeld" => has_hold_that_matters(policy, cluster) && !policy.status.holds(STALLED),
        "AwaitingApproval" => awaited_approval(policy).is_some_and(|token| policy.approved != Some(token)),
        "OutsideWindow" => WindowEntry::of(spec).is_some_and(|window| window.is_closed(cluster.now)),
        "AwaitingRemoval" => spec.mode != Mode::Manage,
        "StaleRevision" => spec.mode == Mode::Observe,
        _ => policy.status.holds(STALLED) && !policy.status.holds(RECONCILING),
    }
}

/// Whether the policy would act, but has a rival on one of its sets.
fn has_conflict(policy: &Policy, cluster: &Cluster) -> bool {
    let would_act = is_valid(policy) && policy.spec.mode != Mode::Observe;
    let mut sets = cluster.sets.iter().filter(|set| targets(policy, set));
    would_act && sets.any(|set| safety::check_sole_manager(policy, &cluster.policies, set).is_err())
}

/// Takes away every cause to wait, and checks that the rollout and every restart finish and leave nothing behind.
pub fn check_rollout_finishes(run: &mut Run, crash_loops_persist: bool) -> Verdict {
    unblock_policy(run)?;
    lift_holds(&mut run.server.cluster);
    fix_workloads(&mut run.server.cluster, crash_loops_persist);
    for _ in 0..MAX_WAITS {
        run.settle()?;
        if !end_one_wait(run)? {
            break;
        }
    }

    let server = &run.server;
    let policy = server.cluster.main_policy();
    let reason = ready_reason(policy);
    require(reason == "UpToDate", &format!("liveness: the rollout does not finish: {reason}"))?;
    server.oracle.check_cleaned_up(&server.cluster)?;
    status::check_ready(&server.truth_for(policy), &policy.uid)?;
    let is_closed = policy.status.turns.is_empty() && policy.status.open_rollout().is_none();
    require(is_closed, "liveness: the rollout is left open")?;
    require(run.operator.main_policy_timer().is_none(), "liveness: a finished policy keeps a timer")
}

/// Makes the main policy valid and free to act, with at least one set and no rival.
fn unblock_policy(run: &mut Run) -> Verdict {
    for edit in [Edit::Mode(Mode::Manage), Edit::Paused(false), Edit::Partition(0), Edit::Invalid(false)] {
        run.apply(Event::Edit(edit))?;
    }
    run.apply(Event::Rival(None))?;
    run.apply(Event::BudgetRefuses(false))?;
    let cluster = &run.server.cluster;
    if !cluster.sets.iter().any(|set| targets(cluster.main_policy(), set)) {
        run.apply(Event::Label(true))?;
    }
    Ok(())
}

fn lift_holds(cluster: &mut Cluster) {
    let pods = cluster.sets.iter_mut().flat_map(|set| &mut set.pods);
    for pod in pods.filter(|pod| pod.hold.is_some()) {
        pod.set_hold(None);
    }
}

/// Gives each set a good template, and each pod the health of its own template. The pods of a bad template stay bad,
/// because replacing them is the operator's job.
fn fix_workloads(cluster: &mut Cluster, crash_loops_persist: bool) {
    for set in &mut cluster.sets {
        set.slow_termination = false;
        set.mislabels = false;
        if set.template.health != Health::Ready {
            set.set_template(Template::good(1));
        }
        for index in 0..set.pods.len() {
            let pod = &set.pods[index];
            let keeps_crashing = crash_loops_persist && pod.crashes() && !set.has_present_template(pod);
            if keeps_crashing || set.is_on_a_dead_node(pod) {
                continue;
            }
            let pod = &mut set.pods[index];
            if pod.health != pod.template_health {
                pod.set_health(pod.template_health, cluster.now);
            }
        }
    }
}

/// Ends one of the waits that the rules leave to a person or to the calendar. Returns whether there was one.
fn end_one_wait(run: &mut Run) -> Result<bool, String> {
    let cluster = &run.server.cluster;
    let policy = cluster.main_policy();
    let reason = ready_reason(policy);
    let ready = policy.status.condition(READY);
    let lacks_approval = awaited_approval(policy).is_some_and(|token| policy.approved != Some(token));
    let asks_for_approval = lacks_approval && ready.is_some_and(|ready| ready.message.contains("ondelete approve"));
    let names_a_window = ready.is_some_and(|ready| ready.message.contains("the next window opens"));
    let set_to_revise = cluster.sets.iter().position(|set| targets(policy, set) && set.template != UNUSED_TEMPLATE);
    let has_unready_pod = cluster.sets.iter().any(|set| targets(policy, set) && has_unready_pod_on_live_node(set));
    let dead_node = cluster.sets[0].dead_nodes.iter().position(|dead| *dead);
    let past_help = ready.and_then(|ready| impaired_pod_to_delete(cluster, &ready.message));
    // A hook that has failed stays the reason until its next try, which needs a window.
    let may_need_window = names_a_window || reason == "HookFailed";

    if asks_for_approval {
        run.apply(Event::Approve)?;
    } else if reason == "ReplacementLoop"
        && let Some(set) = set_to_revise
    {
        run.apply_to_set(Event::Template(UNUSED_TEMPLATE), set)?;
    } else if has_unready_pod && !policy.spec.replace_unready {
        run.apply(Event::Edit(Edit::ReplaceUnready(true)))?;
    } else if let Some((set, pod)) = past_help {
        run.server.reach("deleted an impaired pod that held up its set");
        run.apply_to_set(Event::DeletePod(pod), set)?;
    } else if let Some(node) = dead_node {
        check_dead_nodes_only_use_budget(run)?;
        let change = if node % 2 == 0 { NodeChange::Leaves } else { NodeChange::Returns };
        run.apply(Event::Node(node, change))?;
    } else if may_need_window && let Some(window) = WindowEntry::of(&policy.spec) {
        let opens = window.next_opening(run.now());
        let wakes_in_time = run.operator.main_policy_timer().is_some_and(|moment| moment <= opens);
        require(wakes_in_time, "[windows-hold] no timer is set for the next window")?;
        run.server.advance_to(opens);
    } else {
        return Ok(false);
    }
    Ok(true)
}

/// Finds the pod that a stall says to delete, if it serves and keeps an `OrderedReady` set from mending a slot. The
/// operator may not take that one down as well.
fn impaired_pod_to_delete(cluster: &Cluster, message: &str) -> Option<(usize, usize)> {
    cluster.sets.iter().enumerate().filter(|(_, set)| set.view.ordered_ready).find_map(|(index, set)| {
        let is_named = |pod: &Pod| message.contains(&format!("if {} is past help", pod.view.name));
        let has_a_gap = set.slots().any(|ordinal| set.pod(ordinal).is_none_or(|pod| !pod.serves()));
        let pod = set.pods.iter().position(|pod| pod.health == Health::SidecarCrashing && is_named(pod))?;
        has_a_gap.then_some((index, pod))
    })
}

fn has_unready_pod_on_live_node(set: &Set) -> bool {
    pods_on_live_nodes(set).any(|pod| pod.health == Health::Unready)
}

fn pods_on_live_nodes(set: &Set) -> impl Iterator<Item = &Pod> {
    set.pods.iter().filter(|pod| !set.is_on_a_dead_node(pod))
}

/// Checks that all other pods have been updated, if the dead nodes leave room in the budget.
fn check_dead_nodes_only_use_budget(run: &mut Run) -> Verdict {
    let policy = run.server.cluster.main_policy();
    let spec = &policy.spec;
    // Zones, checkpoints, windows, roles and hooks each have their own reason to wait for a dead node.
    let has_only_a_budget = spec.topology_key.is_none()
        && spec.checkpoints.is_empty()
        && spec.windows.is_empty()
        && spec.roles.is_empty()
        && spec.hooks.around_a_pod().next().is_none();
    if !has_only_a_budget {
        return Ok(());
    }
    let truth = run.server.truth_for(policy);
    for target in truth.target_sets(policy) {
        let dead_nodes = target.set.dead_nodes.iter().filter(|dead| **dead).count();
        // An impaired pod counts against the others, and an updated one that crashes holds them all.
        let holds_back = |pod: &Pod| {
            pod.health == Health::SidecarCrashing || (!target.is_outdated(pod) && pod.view.trouble.is_some())
        };
        if dead_nodes < target.budget() && !target.set.pods.iter().any(holds_back) {
            let rest_is_updated = pods_on_live_nodes(target.set).all(|pod| !target.is_outdated(pod));
            require(rest_is_updated, "[within-budget] a dead node holds back the rest")?;
            run.server.oracle.reach("the rest rolled past a dead node");
        }
    }
    Ok(())
}
