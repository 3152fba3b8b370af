//! Says which workload to reconcile next.
//!
//! The [`Queue`] has an [`Entry`] for each workload that has been woken. A reconcile takes the entry's [`State`] and
//! gives it back at its end, so no workload is reconciled twice at once.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use jiff::Timestamp;
use tokio::time::Instant;
use tracing::warn;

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

/// The workloads that wait for a reconcile.
#[derive(Default)]
pub struct Queue {
    entries: HashMap<WorkloadId, Entry>,
    /// Those that are due at some time and are not being reconciled, the earliest first.
    waiting: BTreeSet<(Instant, WorkloadId)>,
}

struct Entry {
    /// `None` while a reconcile has it.
    state: Option<State>,
    due: Option<Instant>,
    /// No reconcile starts before this.
    rests_until: Option<Instant>,
    failures: usize,
}

impl Queue {
    /// Asks for a reconcile at this moment, unless one is due earlier or the workload still rests then.
    pub fn wake(&mut self, id: &WorkloadId, mut at: Instant) {
        let new = || Entry { state: Some(State::default()), due: None, rests_until: None, failures: 0 };
        let entry = self.entries.entry(id.clone()).or_insert_with(new);
        if let Some(rests_until) = entry.rests_until {
            at = at.max(rests_until);
        }
        if let Some(due) = entry.due {
            at = at.min(due);
            self.waiting.remove(&(due, id.clone()));
        }
        entry.due = Some(at);
        if entry.state.is_some() {
            self.waiting.insert((at, id.clone()));
        }
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.waiting.first().map(|(due, _)| *due)
    }

    /// Takes a workload whose time has come. Its state must be given back.
    pub fn take_due(&mut self) -> Option<(WorkloadId, State)> {
        if self.next_due()? > Instant::now() {
            return None;
        }
        let (_, id) = self.waiting.pop_first()?;
        let entry = self.entries.get_mut(&id)?;
        entry.due = None;
        Some((id, entry.state.take()?))
    }

    /// Ends a reconcile. A workload that no longer exists is forgotten, unless it is due again.
    pub fn give_back(
        &mut self,
        id: &WorkloadId,
        state: State,
        outcome: Result<Option<Timestamp>, ApiError>,
        exists: bool,
    ) {
        let Some(entry) = self.entries.get_mut(id) else { return };
        entry.state = Some(state);
        entry.failures = if outcome.is_ok() { 0 } else { entry.failures + 1 };
        let rests_until = Instant::now() + rest_after(entry.failures);
        entry.rests_until = Some(rests_until);
        let asked_for = match outcome {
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
        let woken_meanwhile = entry.due.take();
        if let Some(at) = [woken_meanwhile, asked_for].into_iter().flatten().min() {
            self.wake(id, at);
        } else if !exists {
            self.entries.remove(id);
        }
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
    use crate::reload::workload::WorkloadKind;

    #[test]
    fn rests_grow_from_half_a_second_to_half_a_minute() {
        for (failures, shortest, longest) in [(0, 0.5, 0.5), (1, 0.5, 0.5), (3, 1.0, 2.0), (usize::MAX, 16.0, 32.0)] {
            let rest = rest_after(failures).as_secs_f64();
            assert!((shortest..=longest).contains(&rest), "{rest} after {failures}");
        }
    }

    #[test]
    fn a_wake_during_a_reconcile_waits_for_its_end_and_a_rest() {
        let id = WorkloadId { namespace: "apps".into(), kind: WorkloadKind::Deployment, name: "web".into() };
        let mut queue = Queue::default();
        let start = Instant::now();
        queue.wake(&id, start);
        let (_, state) = queue.take_due().unwrap();
        queue.wake(&id, start);
        assert_eq!(queue.next_due(), None);
        queue.give_back(&id, state, Ok(None), true);
        assert!(queue.next_due() >= Some(start + SHORTEST_REST));
    }
}
