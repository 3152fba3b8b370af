//! The first stage. The cache says whether there is work, and a live read says what it is: `[act-on-a-live-read]`.

use std::sync::Arc;

use jiff::Timestamp;

use super::act::LIVE_READ_TTL;
use super::config::ConfigNews;
use super::memory::Memory;
use super::{Cache, ECHO, Flow, LASTING_REFUSAL, Live, Now, Pause, Reply, Request, RequestError, Response};
use super::{Run, Stage, State, follow_up, put_off, store};
use crate::backoff::after;
use crate::model::{Policy, Snapshot};
use crate::plan::{Action, Plan, RemovalOutcome, plan};

/// Plans on the cache, and decides whether that plan will do.
pub fn begin(memory: &mut Memory, cache: &impl Cache, now: Now) -> State {
    memory.steps.collect(&mut memory.observations);
    let Some(snapshot) = cached_snapshot(memory, cache) else {
        memory.forget();
        return State::Over(Pause::UntilChanged);
    };
    let policy = &snapshot.policy;
    if snapshot.is_edited() {
        memory.observations.budget_changed();
    }
    let recheck_at = forget_unconfirmed_removals(memory, &snapshot, now.wall);
    memory.observations.sightings.note(&snapshot, now.wall);
    let plan = plan(&snapshot, &memory.observations, now.wall);
    if let Some(until) = give_way_to_the_controller(memory, &plan, now) {
        return State::Over(memory.succeed(Some(until), now));
    }

    let cache_is_behind = memory.stale_reads > 0;
    let config_due_at = next_reading_of_config(memory, &snapshot, &plan, now);
    let reads_config = config_due_at.is_some_and(|due_at| due_at <= now.wall);
    let has_news = store::writes(policy, &plan);
    let may_put_off = has_news && !cache_is_behind && !reads_config;
    let store_at = may_put_off.then(|| put_off::until(memory, &policy.status, &plan, now)).flatten();
    let writes = has_news && store_at.is_none();
    let recheck_at = [recheck_at, config_due_at.filter(|_| !reads_config), store_at].into_iter().flatten().min();
    let reads_live = cache_is_behind || reads_config || plan.acts() || (writes && plan.needs_live_read(&policy.status));
    // A status write that comes back through the watch proves the policies as well as reading them would.
    let reads_policies = reads_live && (cache_is_behind || !writes);
    let reads_limits = snapshot.limits.are_heeded() && (cache_is_behind || plan.begins_a_turn(&policy.status));
    State::Busy(Box::new(Run {
        stage: if reads_live { Stage::Read } else { Stage::Store },
        snapshot,
        plan: Arc::new(plan),
        cached: None,
        read_at: None,
        reads_limits,
        policies_proven: reads_policies,
        puts_off_the_write: store_at.is_some(),
        recheck_at,
        news: Vec::new(),
    }))
}

fn next_reading_of_config(memory: &mut Memory, cached: &Snapshot, plan: &Plan, now: Now) -> Option<Timestamp> {
    if !cached.policy.follows_config() || cached.compiled.is_err() {
        memory.config = ConfigNews::default();
        return None;
    }
    memory.config.next_reading(plan.reads_config, now)
}

/// The read counts from its request, since a reply may be old when it arrives.
pub fn request(run: &mut Run, now: Now) -> Flow {
    run.read_at = Some(now);
    Flow::Send(Request::ReadLive {
        policy: run.snapshot.policy.clone(),
        known: run.snapshot.workloads.clone(),
        with_policies: run.policies_proven,
        with_limits: run.reads_limits,
    })
}

/// Plans again, on what was read.
pub fn receive(memory: &mut Memory, run: &mut Run, response: Response, now: Now) -> Flow {
    // The status write that follows a read takes as long again.
    if run.read_at.is_some_and(|read_at| now.since(read_at) > LIVE_READ_TTL / 2) {
        memory.observations.api_slow_at = Some(now.wall);
    }
    let cached = &run.snapshot;
    let refusal_has_lasted = memory.failures >= LASTING_REFUSAL || memory.stale_reads > LASTING_REFUSAL;
    let live = match response {
        Ok(Reply::Live(live)) => live_snapshot(memory, cached, live),
        Err(RequestError::Forbidden(access)) if refusal_has_lasted => {
            // The count stays up, so that each later reconcile reads again and believes a refusal at once.
            memory.stale_reads = memory.stale_reads.max(LASTING_REFUSAL);
            Some(Snapshot { denied: Some(access), ..cached.clone() })
        }
        other => return Flow::End(memory.fail(&other.err().unwrap_or_else(RequestError::unexpected), now)),
    };
    let Some(live) = live else { return Flow::End(memory.succeed(None, now)) };
    // The sets may have been read before this edit, and so before a revert that its author made first.
    if live.policy.generation != cached.policy.generation {
        memory.latest = Some(live.policy);
        return read_again(memory, now);
    }

    memory.observations.sightings.note(&live, now.wall);
    let on_live = plan(&live, &memory.observations, now.wall);
    let on_cache = || plan(&Snapshot { config: live.config.clone(), ..cached.clone() }, &memory.observations, now.wall);
    let cache_agrees = are_alike(&live, cached) || on_cache().status == on_live.status;
    let on_live = follow_up::join(on_live, &live, &memory.observations, now.wall);
    // [freezes-hold] The cache has not foreseen this turn. The next reconcile reads the limits for it.
    if live.limits.are_heeded() && !run.reads_limits && on_live.begins_a_turn(&live.policy.status) {
        return read_again(memory, now);
    }
    memory.stale_reads = if cache_agrees { 0 } else { memory.stale_reads.saturating_add(1) };
    if live.policy.resource_version != cached.policy.resource_version {
        memory.latest = Some(live.policy.clone());
    }
    run.cached = Some(std::mem::replace(&mut run.snapshot, live));
    run.plan = Arc::new(on_live);
    Flow::Go(Stage::Store)
}

/// Ends a reconcile whose read will not do. The next one begins at once, and reads everything live.
fn read_again(memory: &mut Memory, now: Now) -> Flow {
    memory.stale_reads = memory.stale_reads.saturating_add(1);
    Flow::End(memory.succeed(Some(now.wall), now))
}

/// Whether the cache has that version of a policy, or a later one. Versions that are no numbers can only be equal.
pub fn has_reached(cached: &Policy, known: &Policy) -> bool {
    match (cached.resource_version.parse::<u128>(), known.resource_version.parse::<u128>()) {
        (Ok(cached), Ok(known)) => cached >= known,
        _ => cached.resource_version == known.resource_version,
    }
}

fn cached_snapshot(memory: &mut Memory, cache: &impl Cache) -> Option<Snapshot> {
    let cached = cache.policy()?;
    memory.latest.take_if(|latest| has_reached(&cached, latest));
    let mut policy = memory.latest.clone().unwrap_or(cached);
    if let Some(name) = policy.spec.procedure_object() {
        let procedure = cache.procedure(name)?;
        policy = policy.with_procedure(procedure);
    }
    let compiled = memory.compile(&policy);
    cache.snapshot(policy, compiled)
}

/// `None` if the policy is gone, or if its sets were read by a spec that no longer holds. The watch brings either.
fn live_snapshot(memory: &mut Memory, cached: &Snapshot, live: Live) -> Option<Snapshot> {
    let limits = live.limits.unwrap_or_else(|| cached.limits.clone());
    let Some(policies) = live.policies else {
        let policy = cached.policy.clone().with_procedure(live.procedure);
        return Some(Snapshot {
            compiled: memory.compile(&policy),
            policy,
            workloads: live.workloads,
            limits,
            config: live.config,
            ..cached.clone()
        });
    };
    let policy = match policies.iter().find(|policy| policy.uid == cached.policy.uid) {
        Some(policy) => policy.clone(),
        None if cached.policy.is_implied() => cached.policy.clone(),
        None => return None,
    };
    let read_by = &cached.policy.spec;
    let has_other_sets = policy.spec.selector != read_by.selector || policy.spec.topology_key != read_by.topology_key;
    if has_other_sets || policy.spec.procedure_object() != read_by.procedure_object() {
        return None;
    }
    let policy = policy.with_procedure(live.procedure);
    let compiled = memory.compile(&policy);
    let snapshot = Snapshot::new(policy, compiled, live.workloads, policies.iter().map(Arc::as_ref));
    Some(Snapshot {
        nodes: cached.nodes.clone(),
        sets_with_pods: cached.sets_with_pods.clone(),
        denied: cached.denied.clone(),
        limits,
        config: live.config,
        notifies: cached.notifies,
        ..snapshot
    })
}

/// The planner is pure, so snapshots that are alike need no second plan.
fn are_alike(live: &Snapshot, cached: &Snapshot) -> bool {
    live.policy.resource_version == cached.policy.resource_version
        && live.policy.procedure == cached.policy.procedure
        && live.denied == cached.denied
        && live.rivals == cached.rivals
        && live.limits == cached.limits
        && live.workloads == cached.workloads
}

/// A controller that has yet to count the last pod is about to write the set's whole status, over any correction.
/// Gives the time until which that is waited for.
fn give_way_to_the_controller(memory: &mut Memory, plan: &Plan, now: Now) -> Option<Timestamp> {
    let races = plan.actions.iter().any(|action| matches!(action, Action::Correct(set) if set.counts_short));
    if !races {
        memory.giving_way_since = None;
        return None;
    }
    let since = *memory.giving_way_since.get_or_insert(now);
    let left = ECHO - now.since(since);
    left.is_positive().then(|| after(now.wall, left))
}

/// A removal that the pod watch has not shown in time is left to a live read. Gives the time to look again.
fn forget_unconfirmed_removals(memory: &mut Memory, cached: &Snapshot, now: Timestamp) -> Option<Timestamp> {
    let removals = &mut memory.observations.removals;
    removals.retain(|uid, removal| {
        let unshown = || cached.members().any(|(_, pod)| pod.uid == *uid && !pod.terminating);
        removal.value != RemovalOutcome::Removed || (now < after(removal.at, ECHO) && unshown())
    });
    let awaited = removals.values().filter(|removal| removal.value == RemovalOutcome::Removed);
    awaited.map(|removal| after(removal.at, ECHO)).min()
}
