//! When a policy that covers `Config` must read that. No cache has the content, so a watch can only say that it may
//! have changed.

use jiff::{SignedDuration, Timestamp};

use super::Now;
use crate::backoff::after;

/// A resource that is rewritten without end is read no more often than this, unless a plan needs a live read anyway.
const SHORTEST_REST: SignedDuration = SignedDuration::from_secs(1);

#[derive(Default)]
pub struct ConfigNews {
    /// How often a watch has told of a change.
    told: u64,
    /// What `told` was when the present reconcile began.
    told_at_the_start: u64,
    /// The last reading that the stored status rests on.
    last: Option<LastReading>,
}

struct LastReading {
    told: u64,
    at: Now,
}

impl ConfigNews {
    pub fn tell(&mut self) {
        self.told += 1;
    }

    /// Call it when a reconcile begins. Gives the time for the next reading, if one is needed.
    pub fn next_reading(&mut self, plan_needs_one: bool, now: Now) -> Option<Timestamp> {
        self.told_at_the_start = self.told;
        let Some(last) = &self.last else { return Some(now.wall) };
        let rest = (SHORTEST_REST - now.since(last.at)).max(SignedDuration::ZERO);
        (plan_needs_one || last.told != self.told).then(|| after(now.wall, rest))
    }

    /// The stored status now rests on the reading of this reconcile.
    pub fn note_stored(&mut self, read_at: Now) {
        self.last = Some(LastReading { told: self.told_at_the_start, at: read_at });
    }

    /// Whether to forget it would cost a reading.
    pub fn is_worth_keeping(&self) -> bool {
        self.last.is_some()
    }
}
