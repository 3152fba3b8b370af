//! The limit on restarts in a minute, and the [`Line`] of the workloads that wait for one. Pure.
//!
//! A workload that is *called* has one of the minute's restarts set aside for it, until it has used that or has found
//! that it needs none. While any workload waits, no other is called past it.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};

use jiff::{SignedDuration, Timestamp};

use super::workload::WorkloadId;

const MINUTE: SignedDuration = SignedDuration::from_secs(60);

pub struct Line {
    per_minute: usize,
    /// The restarts of the last minute, the oldest first.
    recent: VecDeque<Timestamp>,
    waiting: BTreeSet<Waiter>,
    called: HashSet<WorkloadId>,
    calls: u64,
    /// The number of each workload's last call.
    last_calls: HashMap<WorkloadId, u64>,
}

/// Its fields are in the order by which the line is sorted.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Waiter {
    since: Timestamp,
    /// One change makes many wait from the same moment. They keep the order that they had the last time.
    last_call: Option<u64>,
    id: WorkloadId,
}

impl Line {
    pub fn new(per_minute: usize) -> Self {
        Self {
            per_minute,
            recent: VecDeque::new(),
            waiting: BTreeSet::new(),
            called: HashSet::new(),
            calls: 0,
            last_calls: HashMap::new(),
        }
    }

    fn has_room(&mut self, now: Timestamp) -> bool {
        self.recent.retain(|restart| *restart + MINUTE > now);
        self.recent.len() + self.called.len() < self.per_minute
    }

    fn set_aside(&mut self, id: &WorkloadId) {
        self.called.insert(id.clone());
        self.calls += 1;
        self.last_calls.insert(id.clone(), self.calls);
    }

    /// Whether the workload is called. If not, it is in line from now on. `since` is when its change was noticed.
    pub fn ask(&mut self, id: &WorkloadId, since: Timestamp, now: Timestamp) -> bool {
        if self.called.contains(id) {
            return true;
        }
        if self.waiting.is_empty() && self.has_room(now) {
            self.set_aside(id);
            return true;
        }
        if self.waiting.iter().all(|waiter| waiter.id != *id) {
            self.waiting.insert(Waiter { since, last_call: self.last_calls.get(id).copied(), id: id.clone() });
        }
        false
    }

    /// Calls those that have waited longest, as far as there is room.
    pub fn call(&mut self, now: Timestamp) -> Vec<WorkloadId> {
        let mut called: Vec<WorkloadId> = Vec::new();
        while self.has_room(now)
            && let Some(Waiter { id, .. }) = self.waiting.pop_first()
        {
            self.set_aside(&id);
            called.push(id);
        }
        called
    }

    /// When time alone makes room for one that waits.
    pub fn next_call(&self) -> Option<Timestamp> {
        self.recent.front().filter(|_| !self.waiting.is_empty()).map(|oldest| *oldest + MINUTE)
    }

    /// Counts a restart that has landed, or may have.
    pub fn note_restart(&mut self, id: &WorkloadId, now: Timestamp) {
        self.called.remove(id);
        self.recent.push_back(now);
    }

    /// Frees what was set aside for the workload, if anything.
    pub fn dismiss(&mut self, id: &WorkloadId) {
        self.called.remove(id);
    }

    /// The workload no longer exists.
    pub fn forget(&mut self, id: &WorkloadId) {
        self.dismiss(id);
        self.last_calls.remove(id);
        self.waiting.retain(|waiter| waiter.id != *id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reload::workload::WorkloadKind;

    fn id(name: &str) -> WorkloadId {
        WorkloadId { namespace: "apps".into(), kind: WorkloadKind::Deployment, name: name.into() }
    }

    #[test]
    fn workloads_that_always_ask_take_turns_within_the_limit() {
        let all: Vec<WorkloadId> = (0..7).map(|number| id(&number.to_string())).collect();
        let mut line = Line::new(3);
        let mut served = Vec::new();
        for second in 0..600 {
            let now = Timestamp::from_second(second).unwrap();
            let mut called = line.call(now);
            if called.is_empty() {
                called.extend(all.iter().filter(|id| line.ask(id, now, now)).cloned());
            }
            for id in called {
                line.note_restart(&id, now);
                served.push(id);
            }
        }
        assert_eq!(served, all.iter().cycle().take(30).cloned().collect::<Vec<_>>());
    }

    #[test]
    fn room_that_one_does_not_use_goes_to_the_next_in_line_and_not_to_a_newcomer() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let now = at(5);
        let mut line = Line::new(1);
        assert_eq!(
            [("a", 0), ("c", 2), ("b", 1), ("b", 4)].map(|(name, since)| line.ask(&id(name), at(since), now)),
            [true, false, false, false]
        );
        line.dismiss(&id("a"));
        assert!(!line.ask(&id("d"), at(3), now));
        assert_eq!(line.call(now), [id("b")]);
        line.note_restart(&id("b"), now);
        assert_eq!((line.call(now), line.next_call()), (vec![], Some(now + MINUTE)));
        assert_eq!(line.call(now + MINUTE), [id("c")]);
    }
}
