//! The maintenance windows that a random policy can have.
//!
//! A [`WindowEntry`] holds a cron line and the same schedule as numbers, so the oracle needs no cron parser.

use jiff::Timestamp;

use crate::api::{PolicySpec, Window};
use crate::simulation::seconds;

/// A window that opens `offset` seconds into each `period` of the Unix clock, and stays open for `duration` seconds.
#[derive(Clone, Copy, Debug)]
pub struct WindowEntry {
    schedule: &'static str,
    time_zone: Option<&'static str>,
    period: i64,
    offset: i64,
    duration: i64,
}

/// A history starts at 46:40 past the hour. Each window lasts longer than the progress deadline.
pub const WINDOWS: [WindowEntry; 4] = [
    WindowEntry { schedule: "* * * * *", time_zone: None, period: 60, offset: 0, duration: 45 },
    WindowEntry { schedule: "1-59/2 * * * *", time_zone: None, period: 120, offset: 60, duration: 40 },
    WindowEntry { schedule: "46 * * * *", time_zone: None, period: 3600, offset: 46 * 60, duration: 50 },
    WindowEntry {
        schedule: "16 * * * *",
        time_zone: Some("Asia/Kolkata"),
        period: 3600,
        offset: 46 * 60,
        duration: 70,
    },
];

impl WindowEntry {
    /// Finds the entry from which the window of a spec was made, if the spec has one.
    pub fn of(spec: &PolicySpec) -> Option<&'static Self> {
        let window = spec.windows.first()?;
        WINDOWS.iter().find(|entry| entry.schedule == window.schedule)
    }

    pub fn to_spec(self) -> Window {
        let duration = format!("{}s", self.duration).as_str().into();
        Window { schedule: self.schedule.into(), duration, time_zone: self.time_zone.map(str::to_owned) }
    }

    fn last_opening(&self, now: Timestamp) -> Timestamp {
        let elapsed = (now.as_second() - self.offset) % self.period;
        Timestamp::constant(now.as_second() - elapsed, 0)
    }

    pub fn next_opening(&self, now: Timestamp) -> Timestamp {
        self.last_opening(now) + seconds(self.period)
    }

    /// Returns when the window closes, if it is open.
    pub fn open_until(&self, now: Timestamp) -> Option<Timestamp> {
        let closes = self.last_opening(now) + seconds(self.duration);
        (now < closes).then_some(closes)
    }

    pub fn is_closed(&self, now: Timestamp) -> bool {
        self.open_until(now).is_none()
    }
}
