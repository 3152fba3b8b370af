//! Says which workload to reconcile next.
//!
//! The [`Queue`] has an [`Entry`] for each workload that has been woken. A reconcile takes the entry's [`State`] and
//! gives it back at its end, so no workload is reconciled twice at once.
//!
//! One source may have hundreds of workloads. So after its change, a workload is not even read until a restart could
//! follow: the delay and the least interval have passed, and the [`Line`] has called it. Only a change that
//! could be gone by then is read at once.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use jiff::Timestamp;
use tokio::time::Instant;
use tracing::warn;

use super::ReloadOptions;
use super::decide::Memory;
use super::line::Line;
use super::reconcile::State;
use super::source::{SourceId, SourceKind};
use super::workload::{WorkloadId, WorkloadKind};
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
    /// The sources that have changed since then.
    changed: BTreeSet<SourceId>,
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

    pub fn source_changed(&mut self, id: &WorkloadId, source: &SourceId, now: Timestamp) {
        let entry = self.entry(id);
        entry.changed_at.get_or_insert(now);
        if entry.changed.insert(source.clone()) {
            self.plan_the_read(id);
        }
    }

    fn plan_the_read(&mut self, id: &WorkloadId) {
        let Some(entry) = self.entries.get_mut(id) else { return };
        let Some((state, changed_at)) = entry.state.as_ref().zip(entry.changed_at) else { return };
        if !entry.changed.iter().all(|source| can_wait(id, source, &state.memory)) {
            return self.wake(id, Instant::now());
        }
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
            entry.changed.clear();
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
        self.plan_the_read(id);
        self.file(id);
    }
}

/// Whether a later read would find all that one now would.
fn can_wait(id: &WorkloadId, source: &SourceId, memory: &Memory) -> bool {
    // A CronJob may be suspended only for now, and a version of a class may be gone only for now.
    if id.kind == WorkloadKind::CronJob || source.kind == SourceKind::SecretProviderClass {
        return memory.pending_since.is_some() && has_a_baseline(source, memory);
    }
    has_a_baseline(source, memory)
}

/// The first read of a source gives its baseline, which would swallow an edit before it.
fn has_a_baseline(source: &SourceId, memory: &Memory) -> bool {
    memory.record.as_ref().is_some_and(|record| record.has_content_of(source))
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
    use crate::reload::tests::world::{id, options};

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

    fn with_a_record(workload: &WorkloadId) -> Queue {
        let items =
            r#"{"items": {"secret/db/a": ["1", 1], "secret/gone": ["", 0], "secretproviderclass/c": ["1", 1]}}"#;
        let mut queue = Queue::new(&options(&[]));
        queue.entry(workload).state.as_mut().unwrap().memory.record = serde_json::from_str(items).unwrap();
        queue
    }

    #[test]
    fn a_change_that_a_later_read_could_miss_is_read_at_once() {
        let cron_job = WorkloadId { kind: WorkloadKind::CronJob, ..web() };
        let table = [
            (web(), "secret/db", false),
            (web(), "secret/new", true),
            (web(), "secret/gone", true),
            (web(), "secretproviderclass/c", true),
            (cron_job, "secret/db", true),
        ];
        for (workload, source, is_read) in table {
            let mut queue = with_a_record(&workload);
            queue.source_changed(&workload, &id("secret/db"), Timestamp::now());
            queue.source_changed(&workload, &id(source), Timestamp::now());
            assert_eq!(queue.take_due(&mut Line::new(0)).is_some(), is_read, "{source}");
        }
    }

    #[test]
    fn a_workload_in_line_is_not_read_until_it_is_called() {
        let mut queue = with_a_record(&web());
        let mut line = Line::new(1);
        let now = Timestamp::now();
        let long_ago = now - Duration::from_secs(10);
        line.note_restart(&web(), now);
        for _ in 0..3 {
            queue.source_changed(&web(), &id("secret/db"), long_ago);
            assert!(queue.take_due(&mut line).is_none() && queue.next_due().is_none());
        }
        assert_eq!(line.call(now + Duration::from_secs(60)), [web()]);
        queue.wake(&web(), Instant::now());
        assert_eq!(queue.take_due(&mut line).unwrap().1.memory.pending_since, Some(long_ago));
    }
}
