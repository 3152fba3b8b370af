//! The second stage. The status is stored before anything is done on it: `[status-before-action]`.

use super::memory::Memory;
use super::{Flow, News, Notice, Now, Reply, Request, RequestError, Response, Run, Stage};
use crate::api::{Cause, PolicyStatus, READY};
use crate::model::{Policy, Snapshot};
use crate::plan::{BadAnnotation, Plan, bad_annotations};

/// Whether the plan has a status to write.
pub fn writes(policy: &Policy, plan: &Plan) -> bool {
    !policy.is_implied() && plan.status != policy.status
}

/// The plan is final from here on, so whatever it does not want is dropped.
pub fn request(memory: &mut Memory, run: &mut Run) -> Flow {
    if memory.stale_reads == 0 {
        memory.observations.retain(&run.snapshot.workloads);
    }
    memory.observations.keep_only(&run.plan.wanted);
    let cancelled = memory.steps.cancel_unwanted(&run.plan.wanted, &mut memory.observations);
    memory.notices.extend(cancelled.into_iter().map(Notice::CancelStep));
    run.news.extend(new_bad_annotations(memory, &run.snapshot).into_iter().map(News::BadAnnotation));

    if run.puts_off_the_write {
        return Flow::Go(Stage::Act(0));
    }
    let policy = run.snapshot.policy.clone();
    if !writes(&policy, &run.plan) {
        note_stored(memory, run);
        return Flow::Go(Stage::Act(0));
    }
    // A strict write costs the API server a second reading, and a removal waits for it. So it is the exception.
    let strict = run.plan.status.outgrows_first_format();
    Flow::Send(Request::StoreStatus { policy, plan: run.plan.clone(), strict })
}

/// No action follows a write that has failed.
pub fn receive(memory: &mut Memory, run: &mut Run, response: Response, now: Now) -> Flow {
    let stored = match response {
        Ok(Reply::Stored(stored)) => stored,
        other => {
            let error = other.err().unwrap_or_else(RequestError::unexpected);
            if matches!(error, RequestError::UnknownField(_)) {
                memory.observations.note_refused_status(run.plan.status.clone(), now.wall);
            }
            return Flow::End(memory.fail(&error, now));
        }
    };
    memory.latest = Some(stored);
    note_stored(memory, run);
    memory.tell(&run.snapshot.policy, news_of(&run.snapshot.policy, &run.plan));
    let earlier = open_turns(&run.snapshot.policy.status);
    for turn in open_turns(&run.plan.status).into_iter().filter(|turn| !earlier.contains(turn)) {
        run.news.push(News::TurnBegan { slot: turn.slot.to_owned(), cause: turn.cause });
    }
    if run.plan.acts() && !run.policies_proven { Flow::Go(Stage::Confirm(now)) } else { Flow::Go(Stage::Act(0)) }
}

/// The stored status is now that of the plan.
fn note_stored(memory: &mut Memory, run: &Run) {
    memory.unstored_since = None;
    if let Some(read_at) = run.read_at.filter(|_| run.snapshot.config.is_some()) {
        memory.config.note_stored(read_at);
    }
    pass_on_notifications(memory, &run.plan.status);
}

/// `stored` has none that were delivered, so those need not be remembered any longer.
fn pass_on_notifications(memory: &mut Memory, stored: &PolicyStatus) {
    memory.observations.delivered.clear();
    if !stored.notifications.is_empty() {
        memory.notices.push_back(Notice::Deliver(stored.notifications.clone()));
    }
}

/// What storing the plan's status has made true.
fn news_of(before: &Policy, plan: &Plan) -> Vec<News> {
    let mut news: Vec<News> = Vec::new();
    if let Some(ready) = plan.status.condition(READY)
        && before.status.condition(READY).is_none_or(|earlier| earlier.message != ready.message)
    {
        news.push(News::Progress(ready.clone()));
    }
    for milestone in &plan.milestones {
        news.push(News::Milestone { milestone: milestone.clone(), reason: Box::new(plan.reason.clone()) });
    }
    news
}

#[derive(PartialEq)]
struct OpenTurn<'s> {
    slot: &'s str,
    pod_uid: &'s str,
    cause: Cause,
}

fn open_turns(status: &PolicyStatus) -> Vec<OpenTurn<'_>> {
    // A turn that has gone back to waiting for its replacement names no pod.
    let turns = status.turns.iter().filter(|turn| !turn.is_given_up() && !turn.pod_uid.is_empty());
    let of_turns = turns.map(|turn| OpenTurn { slot: &turn.slot, pod_uid: &turn.pod_uid, cause: turn.cause });
    let of_arrivals = status.arrivals().map(|arrival| OpenTurn {
        slot: &arrival.slot,
        pod_uid: &arrival.pod_uid,
        cause: Cause::NewPod,
    });
    of_turns.chain(of_arrivals).collect()
}

/// Each gets one Warning, however many reconciles see it.
fn new_bad_annotations(memory: &mut Memory, snapshot: &Snapshot) -> Vec<BadAnnotation> {
    if snapshot.policy.is_implied() {
        return Vec::new();
    }
    let mut found = bad_annotations(snapshot);
    let known = std::mem::replace(&mut memory.bad_annotations, found.clone());
    found.retain(|bad| known.iter().all(|known| known.message != bad.message));
    found
}
