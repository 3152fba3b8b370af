//! The checkpoints and windows that a random policy picks from, in numbers that the oracle can reckon with.

use std::fmt;

use jiff::Timestamp;

use super::seconds;
use crate::api::{AmountText, Checkpoint, PolicySpec, Window};

#[derive(Clone, Copy, PartialEq)]
pub enum After {
    Count(usize),
    Percent(usize),
    EachSet,
    EachZone,
}

pub struct CheckpointEntry {
    pub name: &'static str,
    pub after: After,
    pub wait_seconds: i64,
    pub approval: bool,
}

pub const CHECKPOINTS: [CheckpointEntry; 9] = [
    CheckpointEntry { name: "start", after: After::Count(0), wait_seconds: 0, approval: true },
    CheckpointEntry { name: "canary", after: After::Count(1), wait_seconds: 0, approval: true },
    CheckpointEntry { name: "pair", after: After::Count(2), wait_seconds: 6, approval: false },
    CheckpointEntry { name: "third", after: After::Percent(34), wait_seconds: 4, approval: true },
    // Longer than the progress deadline.
    CheckpointEntry { name: "half", after: After::Percent(50), wait_seconds: 25, approval: false },
    CheckpointEntry { name: "set-soak", after: After::EachSet, wait_seconds: 6, approval: false },
    CheckpointEntry { name: "set-look", after: After::EachSet, wait_seconds: 0, approval: true },
    CheckpointEntry { name: "zone-soak", after: After::EachZone, wait_seconds: 6, approval: false },
    CheckpointEntry { name: "zone-look", after: After::EachZone, wait_seconds: 0, approval: true },
];

pub fn entry_of(checkpoint: &Checkpoint) -> &'static CheckpointEntry {
    CHECKPOINTS.iter().find(|entry| entry.name == checkpoint.name).expect("a checkpoint of the timetable")
}

/// One bit for each of [`CHECKPOINTS`].
#[derive(Clone, Copy)]
pub struct CheckpointPick(pub u16);

impl CheckpointPick {
    fn picked(self) -> impl Iterator<Item = &'static CheckpointEntry> {
        CHECKPOINTS.iter().enumerate().filter(move |(bit, _)| self.0 >> bit & 1 == 1).map(|(_, entry)| entry)
    }

    pub fn checkpoints(self) -> Vec<Checkpoint> {
        let checkpoint = |entry: &CheckpointEntry| Checkpoint {
            name: entry.name.into(),
            after: match entry.after {
                After::Count(count) => AmountText::Number(count as i64),
                After::Percent(percent) => AmountText::Text(format!("{percent}%")),
                After::EachSet => AmountText::Text("EachSet".into()),
                After::EachZone => AmountText::Text("EachZone".into()),
            },
            wait: (entry.wait_seconds > 0).then(|| format!("{}s", entry.wait_seconds).as_str().into()),
            approval: entry.approval,
        };
        self.picked().map(checkpoint).collect()
    }
}

impl fmt::Debug for CheckpointPick {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.picked().map(|entry| entry.name)).finish()
    }
}

/// A window, and what its cron line comes to in seconds of the Unix clock.
#[derive(Clone, Copy, Debug)]
pub struct Opening {
    schedule: &'static str,
    time_zone: Option<&'static str>,
    period: i64,
    offset: i64,
    duration: i64,
}

/// A history starts at 46:40 past the hour. Each window lasts longer than the progress deadline.
pub const OPENINGS: [Opening; 4] = [
    Opening { schedule: "* * * * *", time_zone: None, period: 60, offset: 0, duration: 45 },
    Opening { schedule: "1-59/2 * * * *", time_zone: None, period: 120, offset: 60, duration: 40 },
    Opening { schedule: "46 * * * *", time_zone: None, period: 3600, offset: 46 * 60, duration: 50 },
    Opening { schedule: "16 * * * *", time_zone: Some("Asia/Kolkata"), period: 3600, offset: 46 * 60, duration: 70 },
];

impl Opening {
    pub fn of(spec: &PolicySpec) -> Option<&'static Self> {
        let window = spec.windows.first()?;
        OPENINGS.iter().find(|opening| opening.schedule == window.schedule)
    }

    pub fn window(&self) -> Window {
        let duration = format!("{}s", self.duration).as_str().into();
        Window { schedule: self.schedule.into(), duration, time_zone: self.time_zone.map(str::to_owned) }
    }

    fn last(&self, now: Timestamp) -> Timestamp {
        Timestamp::constant(now.as_second() - (now.as_second() - self.offset) % self.period, 0)
    }

    pub fn next(&self, now: Timestamp) -> Timestamp {
        self.last(now) + seconds(self.period)
    }

    /// When it closes, if it is open.
    pub fn open_until(&self, now: Timestamp) -> Option<Timestamp> {
        Some(self.last(now) + seconds(self.duration)).filter(|end| now < *end)
    }
}
