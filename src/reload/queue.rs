//! Says which workload to reconcile next.
//!
//! The [`Queue`] has an [`Entry`] for each workload that has been woken. A reconcile takes the entry's [`State`] and
//! gives it back at its end, so no workload is reconciled twice at once.
//!
//! One source may have hundreds of workloads. So after its change, a workload is not even read until a restart could
//! follow: the delay and the least interval have passed, and the [`Line`] has called it.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use jiff::Timestamp;
use tokio::time::Instant;
use tracing::warn;

use super::ReloadOptions;
use super::line::Line;
use super::reconcile::State;
use super::workload::WorkloadId;
use crate::cluster::ApiError;

/// A source that is rewritten without end is read no more often than this.
const SHORTEST_REST: Duration = Duration::from_millis(500);
/// The rests after failures in a row. Jitter may double one, so the longest is 32 seconds.
const RESTS: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(250))
    .with_max_delay(Duration::from_secs(16))
    .with_jitter()
    .with_max_times(7);

/// A workload that has been called keeps that through so many failures. Most are a conflict with its controller.
const FAILURES_WHILE_CALLED: usize = 3;

/// The workloads that wait for a reconcile.
pub struct Queue {
    entries: HashMap<WorkloadId, Entry>,
    /// Those that are due at some time and are not being reconciled, the earliest first.
    waiting: BTreeSet<(Instant, WorkloadId)>,
    delay: Duration,
    min_interval: Duration,
}

#[derive(Default)]
struct Entry {
    /// `None` while a reconcile has it.
    state: Option<State>,
    /// Its key in `waiting`: the earlier of the next two.
    due: Option<Instant>,
    /// When to reconcile, whatever the line.
    wake_at: Option<Instant>,
    /// When to join the line, for a change of a source.
    ask_at: Option<Instant>,
    /// When a source first changed since the last reconcile began.
    changed_at: Option<Timestamp>,
    /// The versions of the workload that its watch has brought during a reconcile.
    versions: Vec<u64>,
    /// No reconcile starts before this.
    rests_until: Option<Instant>,
    failures: usize,
}

impl Queue {
    pub fn new(options: &ReloadOptions) -> Self {
        Self {
            entries: HashMap::new(),
            waiting: BTreeSet::new(),
            delay: options.reload_delay,
            min_interval: options.reload_min_interval,
        }
    }

    fn entry(&mut self, id: &WorkloadId) -> &mut Entry {
        self.entries.entry(id.clone()).or_insert_with(|| Entry { state: Some(State::default()), ..Entry::default() })
    }

    /// Asks for a reconcile at this moment, unless one is due earlier or the workload still rests then.
    pub fn wake(&mut self, id: &WorkloadId, at: Instant) {
        let entry = self.entry(id);
        entry.wake_at = Some(entry.wake_at.map_or(at, |earlier| earlier.min(at)));
        self.file(id);
    }

    /// Asks for a reconcile, unless this version of the workload is that of our own patch.
    pub fn workload_changed(&mut self, id: &WorkloadId, version: u64) {
        let entry = self.entry(id);
        match &entry.state {
            None => entry.versions.push(version),
            Some(state) if state.written == Some(version) => {}
            Some(_) => self.wake(id, Instant::now()),
        }
    }

    pub fn source_changed(&mut self, id: &WorkloadId, now: Timestamp) {
        let entry = self.entry(id);
        if entry.changed_at.is_none() {
            entry.changed_at = Some(now);
            self.plan_to_ask(id);
        }
    }

    fn plan_to_ask(&mut self, id: &WorkloadId) {
        let Some(entry) = self.entries.get_mut(id) else { return };
        let Some((state, changed_at)) = entry.state.as_ref().zip(entry.changed_at) else { return };
        let end = |start: Timestamp, span: Duration| start.saturating_add(span).unwrap_or(Timestamp::MAX);
        let last_restart = state.memory.record.as_ref().and_then(|record| record.restarted_at);
        let rested_at = last_restart.map(|last| end(last, self.min_interval));
        entry.ask_at = Some(instant_of(end(changed_at, self.delay).max(rested_at.unwrap_or_default())));
        self.file(id);
    }

    /// Gives an entry its place in `waiting`.
    fn file(&mut self, id: &WorkloadId) {
        let Some(entry) = self.entries.get_mut(id) else { return };
        if let Some(due) = entry.due.take() {
            self.waiting.remove(&(due, id.clone()));
        }
        let earliest = entry.wake_at.into_iter().chain(entry.ask_at).min().filter(|_| entry.state.is_some());
        entry.due = earliest.map(|at| entry.rests_until.map_or(at, |rested| rested.max(at)));
        self.waiting.extend(entry.due.map(|due| (due, id.clone())));
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.waiting.first().map(|(due, _)| *due)
    }

    /// Takes a workload whose time has come. Its state must be given back.
    pub fn take_due(&mut self, line: &mut Line) -> Option<(WorkloadId, State)> {
        let now = Instant::now();
        while self.next_due()? <= now {
            let (_, id) = self.waiting.pop_first()?;
            let entry = self.entries.get_mut(&id)?;
            entry.due = None;
            entry.ask_at = None;
            let is_woken = entry.wake_at.take().is_some_and(|at| at <= now);
            // The line wakes one that must wait.
            if !is_woken && !line.ask(&id, entry.changed_at.unwrap_or_default(), Timestamp::now()) {
                continue;
            }
            let mut state = entry.state.take()?;
            let changed_at = entry.changed_at.take();
            state.memory.pending_since = state.memory.pending_since.or(changed_at);
            return Some((id, state));
        }
        None
    }

    /// Ends a reconcile. A workload that no longer exists is forgotten, unless it is due again.
    pub fn give_back(
        &mut self,
        id: &WorkloadId,
        state: State,
        outcome: Result<Option<Timestamp>, ApiError>,
        exists: bool,
        line: &mut Line,
    ) {
        let Some(entry) = self.entries.get_mut(id) else { return };
        let was_edited = entry.versions.drain(..).any(|version| Some(version) != state.written);
        entry.state = Some(state);
        entry.failures = if outcome.is_ok() { 0 } else { entry.failures + 1 };
        if entry.failures == 0 || entry.failures > FAILURES_WHILE_CALLED {
            line.dismiss(id);
        }
        let rests_until = Instant::now() + rest_after(entry.failures);
        entry.rests_until = Some(rests_until);
        let asked_for = match outcome {
            Ok(_) if was_edited => Some(rests_until),
            Ok(moment) => moment.map(instant_of),
            Err(error) => {
                // A single failure is most often a conflict, and not worth a line.
                if entry.failures == 2 {
                    let kind = id.kind.resource().kind;
                    warn!(namespace = id.namespace, kind, name = id.name, "{error}; trying again");
                }
                Some(rests_until)
            }
        };
        entry.wake_at = entry.wake_at.into_iter().chain(asked_for).min();
        if !exists && entry.wake_at.is_none() {
            self.entries.remove(id);
            line.forget(id);
            return;
        }
        self.plan_to_ask(id);
        self.file(id);
    }
}

fn rest_after(failures: usize) -> Duration {
    let rest = RESTS.build().take(failures).last();
    rest.unwrap_or_default().max(SHORTEST_REST)
}

/// A moment of the past becomes now.
pub fn instant_of(moment: Timestamp) -> Instant {
    let left: Duration = moment.duration_since(Timestamp::now()).try_into().unwrap_or_default();
    Instant::now() + left
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reload::tests::world::options;
    use crate::reload::workload::WorkloadKind;

    #[test]
    fn rests_grow_from_half_a_second_to_half_a_minute() {
        for (failures, shortest, longest) in [(0, 0.5, 0.5), (1, 0.5, 0.5), (3, 1.0, 2.0), (usize::MAX, 16.0, 32.0)] {
            let rest = rest_after(failures).as_secs_f64();
            assert!((shortest..=longest).contains(&rest), "{rest} after {failures}");
        }
    }

    fn web() -> WorkloadId {
        WorkloadId { namespace: "apps".into(), kind: WorkloadKind::Deployment, name: "web".into() }
    }

    #[test]
    fn a_wake_during_a_reconcile_waits_for_its_end_and_a_rest() {
        let mut queue = Queue::new(&options(&[]));
        let mut line = Line::new(1);
        let start = Instant::now();
        queue.wake(&web(), start);
        let (_, state) = queue.take_due(&mut line).unwrap();
        queue.wake(&web(), start);
        assert_eq!(queue.next_due(), None);
        queue.give_back(&web(), state, Ok(None), true, &mut line);
        assert!(queue.next_due() >= Some(start + SHORTEST_REST));
    }

    #[test]
    fn only_the_echo_of_its_own_patch_is_no_reason_to_read_a_workload() {
        for (during, afterwards, is_due) in [(7, 7, false), (8, 7, true), (7, 8, true)] {
            let mut queue = Queue::new(&options(&[]));
            let mut line = Line::new(1);
            queue.wake(&web(), Instant::now());
            let (_, mut state) = queue.take_due(&mut line).unwrap();
            state.written = Some(7);
            queue.workload_changed(&web(), during);
            queue.give_back(&web(), state, Ok(None), true, &mut line);
            queue.workload_changed(&web(), afterwards);
            assert_eq!(queue.next_due().is_some(), is_due);
        }
    }

    #[test]
    fn a_workload_in_line_is_not_read_until_it_is_called() {
        let mut queue = Queue::new(&options(&[]));
        let mut line = Line::new(1);
        let now = Timestamp::now();
        let long_ago = now - Duration::from_secs(10);
        line.note_restart(&web(), now);
        for _ in 0..3 {
            queue.source_changed(&web(), long_ago);
            assert!(queue.take_due(&mut line).is_none() && queue.next_due().is_none());
        }
        assert_eq!(line.call(now + Duration::from_secs(60)), [web()]);
        queue.wake(&web(), Instant::now());
        assert_eq!(queue.take_due(&mut line).unwrap().1.memory.pending_since, Some(long_ago));
    }
}
